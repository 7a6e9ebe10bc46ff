"""The words by which a sentence thanks, approves, objects or asks. Each pattern reads lower-case text.

English is covered most fully, and other languages by their commonest forms. Without a cue, structure decides.
"""

from __future__ import annotations

import re


def any_of(*alternatives: str, unspaced: str = "") -> re.Pattern[str]:
    """Matches one of the alternatives as whole words, or `unspaced` anywhere, for scripts that have no spaces."""
    return re.compile(rf"\b(?:{'|'.join(alternatives)})\b" + (f"|{unspaced}" if unspaced else ""))


def _set(words: str) -> frozenset[str]:
    return frozenset(words.split())


_THANKS = """
    thank thanks grateful appreciate appreciated appreciation welcome pleasure glad happy delighted pleased thrilled
    cheers bye goodbye farewell luck wishes wishing likewise anytime kudos sorry apologies apologize acknowledged
    gracias placer adiós igualmente merci plaisir revoir danke dank gern gerne tschüss obrigado obrigada prazer tchau
    suerte sorte grazie prego piacere arrivederci bedankt dziękuję teşekkürler teşekkür terima
    удачи спасибо благодарю свидания شكرا
"""
_GOOD = "good great excellent nice fine lovely wonderful fantastic brilliant amazing awesome superb solid perfect"
_RIGHT = """
    correct correctly confirm confirms confirmed confirming verified approve approved accepted agree agrees agreed
    agreement concur consensus lgtm accurate solved resolved successfully correcto correcta comprobado aprobado
    perfecto acuerdo correcte approuvé parfait korrekt richtig stimmt erledigt perfekt correto aprovado perfeito
    corretto approvato perfetto klopt верно правильно согласен terminée terminada completada abgeschlossen concluída
"""
_IS_GOOD = "(?:{})".format("|".join(_GOOD.split()))
_VERY = r"(?:(?:all|now|very|so|just|much|both|indeed|\w+ly) ){0,3}"

CLOSING_WORDS = _set(f"""
    {_THANKS} {_GOOD} {_RIGHT} done complete completed finished indeed absolutely exactly consistent free further assist
    assistance forward ready well hesitate else final conclusion know care terminate context match
    trabajo trabalho travail arbeit lavoro
""")  # fmt: skip
"""A reply that winds down holds one of these. Looking for them is far quicker than reading it."""

OFFER = any_of(
    r"let (?:me|us) know(?! wh(?:ich|ether)| your| how m)|feel free|hesitate|reach out",
    r"(?:if|should|whenever|when) (?:you|there|any\w*|more)\b.{0,40}\b(?:any\w*|more|further|other|additional|help)",
    r"(?:anything|something) (?:else|more|further)|stand(?:ing)? by|how (?:else )?(?:can|may) (?:i|we)",
    r"(?:any|no|next|another|new|further) (?:\w+ )?(?:questions?|tasks?|requests?|inquiries|instructions?|input)",
    r"(?:next|another|new|more) (?:\w+ )?(?:problems?|challenges?|puzzles?)(?!:| is)|what .{0,40}\bnext(?=\?)",
    r"(?:here|ready|available) (?:to (?:help|assist)|if|when\w*)|(?:blank|empty) (?:message|reply|response)",
    r"(?:message|reply|response|input) (?:\w+ ){0,4}(?:blank|empty|cut off|come through)",
    r"para ayudar\w*|algo más|no dudes?|otra pregunta|n'hésite\w*|autre chose|weitere fragen|zur verfügung",
    r"mais alguma|à disposição|altre domande|обращайтесь|дайте знать",
    r"autres? questions?|si besoin|keine weiteren|si necesitas|se precisar",
    unspaced="随时|隨時|其他[问問需]|还有什么|いつでも|お気軽に|[他何]にも?.{0,8}(?:あれば|ありまし)|お知らせください|お尋ね"
    "|ございましたら|ございますか|언제든|질문이 있|궁금한|필요하시면"
    "|(?:如果|如有|若)[^。]{0,12}(?:需要|需求|[问問][题題])",
)
"""More help, or readiness for a task that nobody has. Its "if", "please" and "?" leave nothing open."""
COURTESY = any_of(
    *_THANKS.split(),
    r"look(?:ing)? forward|take care|all the best|any time|(?:you|me) too|same (?:here|to you)|see you|keep (?:it )?up",
    r"have an? \w+ (?:\w+ )?(?:day|one|evening|week|weekend|time|trip)|hope (?:th|you|it)\w*|no problem",
    r"^(?:will do|got it|understood|sure|ok|okay|enjoy)(?: thing)?(?=\W*$)|that(?:'s| is) kind",
    r"de nada|hasta luego|de rien|bonne journée|à bientôt|schönen tag|не за что|cảm ơn",
    r"até (?:mais|logo|a próxima)|agrade[çz]c?o|fico feliz|me alegr\w+|wiedersehen|freut mich|je vous souhaite",
    unspaced="[谢謝][谢謝]|感[谢謝]|多谢|不客[气氣]|再[见見]|辛苦|愉快|高兴|祝[你您]|ありがとう|どういたしまして|こちらこそ"
    "|不用客|お過ごし|お祈り|おかげ|덕분|바랍니다|보내세요|期待|下次|承知|お楽しみ|お疲れ|감사|고맙|천만에|수고|ขอบคุณ|धन्यवाद",
)
VERDICT = any_of(
    *_RIGHT.split(),
    rf"^{_VERY}(?:{_IS_GOOD}|done|completed?|finished|exactly|indeed|absolutely|right|better)(?=\W*$| to )",
    rf"{_IS_GOOD},? (?:\w+ ){{0,2}}(?:job|work|team\w*|efforts?|collaboration|service|draft|revision|point|idea|crew)",
    rf"(?:is|are|'s|'re|been|was|looks?|sounds?|reads?|works?) {_VERY}(?:an? )?{_VERY}"
    rf"(?:{_IS_GOOD}|done|completed?|finished|right|sound|consistent|final|better|improved|beautiful|closed)",
    r"^(?:indeed|absolutely|exactly)|well (?:done|put|said)|(?:i|we) (?:love|like)",
    r"that(?:'s| is) all|(?:that|it|this) work(?:s|ed)|task complet\w+",
    r"same (?:\w+ )?(?:answer|result|conclusion|opinion)|(?:answers?|results?|solutions?|they|which) match\w*",
    r"no (?:\w+ ){0,2}(?:issues|errors|changes|objections?|comments|action)|nothing (?:\w+ )?to (?:add|change)",
    r"ready to (?:go|publish|merge|send)|go with (?:it|this|that)|(?:answer|result) (?:stands|is indeed)",
    r"(?:buen|excelente|gran|bom|ótimo|ottimo|buon|bon|beau) (?:trabajo|trabalho|lavoro|travail)|bien hecho",
    r"(?:mucho|muito|bem|viel) (?:mejor|melhor|besser)|(?:gute|tolle) arbeit|gut gemacht|très bien|отличн\w+",
    unspaced="(?<!不)正[确確]|没错|没有?问题|已完成|完成了|(?<!不)同意|无需修改|很好|很棒|不错|正しい|問題ありません|完了"
    "|结束|良くなり|終了|承認|素晴らし|맞습니다|완료|훌륭|좋습니다|승인",
)
"""Work is praised, or called correct or done."""
SCORE = re.compile(r"\b(?:scor|rat|grad)(?:e|ing)\b[^\d\n]{0,20}\d+(?:\.\d)? ?(?:/|out of) ?(?:5|10|100)\b")
"""A reviewer's mark, which is a verdict and no figure."""
NO_VERDICT = any_of(
    r"^(?:once|if|when|until)|^thank.{0,30}\bfor|(?<!happy )(?<!glad )to (?:confirm|ensure|make sure)|whether"
)

THE_WORK = any_of(
    r"i|we|you|me|us|let's|my|our|your|everyone|team\w*|each other|problems?|tasks?|approach\w*|methods?|answers?",
    r"results?|code|script|reasoning|calculat\w+|\w*check\w*|verif\w+|feedback|draft|revis\w+|solutions?|always",
    r"discussion|conversation|collaborat\w+|clear(?:ly)?|concise|vivid\w*|effective\w*|captur\w+|beautifully",
    r"^(?:it|this)(?:'s| also)? \w+|ich|wir|ihnen|deine?|je|nous|vous|usted|tus?|você|я|мы|вы|вам|ваш\w*",
    unspaced="[您你我私]|[对對][话話]|任[务務]",
)
"""Such a sentence reflects on the team or its work, and adds nothing to the subject."""
PRESENTING = any_of(r"here(?:'s| is| are)|(?:answer|result|it) is(?= \w)|how about", unspaced=r"[:：](?!\d)|[\"“「]")

HARMLESS = any_of(
    r"^as an ai\b[^,]*, but|^.*\b(?:next time|in the future|going forward|gladly)",
    r"no further \w+",
    r"(?:no|without|any) (?:\w+ ){0,2}(?:errors?|mistakes?|issues?|discrepanc\w+|concerns?|doubts?|need)",
    r"not only\b.{0,99}\bbut|for (?:catching|spotting|pointing out|finding|fixing)\b[^,;]*|next speaker.*",
    r"(?:i|we) could(?! not|n't)(?= help| be| work)|you should (?:now|be able)|^no(?=, (?:that|thank|nothing|i don))",
    r"(?:let's|let me|(?:i|we)(?:'ll| will| can)|shall we) (?:now |\w+ly )?(?:summari[sz]e|recap|terminate|be|keep"
    r"|remain|stay|conclude|close|end|wrap|consider th|assume|wait|step back|strive|continue to|go with|help"
    r"|assist)\w*",
)
"""Wording that only looks like one of the patterns below."""
INABILITY = any_of(
    r"(?:i|we)(?:'m| am| was)? (?:\w+ )?(?:could not|couldn't|cannot|can't|unable)",
    r"(?:i|we) (?:\w+ )?(?:do|did)(?: not|n't) (?:have|know)",
    r"no (?:pude|puedo)|ne peux pas|não (?:consegui|posso)|не (?:удалось|могу)",
    unspaced="我[无無]法|できません",
)
FAILURE = any_of(
    r"(?:i|we) (?:\w+ )?(?:lack|failed)|unable to|(?:not|n't) (?:able to|find)|unfortunately|no access",
    r"not (?:be )?(?:found|attached)|lo siento|désolée?|leider|purtroppo",
    unspaced=f"{INABILITY.pattern}|[无無]法|抱歉|找不到|申し訳|죄송|수 없",
)
OBJECTION = any_of(
    r"wrong|incorrect\w*|flaw\w*|missing|lacks|disagree\w*|(?:an?|one|some) (?:\w+ )?(?:mistake|error|bug|issue|slip)",
    r"(?:not|\w+n't|cannot) (?:\w+ ){0,2}(?:correct|right|complete|done|agree|approved?|accept|ready|work|sure)",
    r"^no(?=,|\W*$)",
    r"(?:is |'s |^)too \w+|a bit|needs? (?:more|some|work)|(?:should|could) be|however|but|though|yet|still|instead",
    r"pero|sin embargo|falta|(?<!até )(?<!algo )mais|cependant|aber|jedoch|nicht|fehlt",
    r"porém|mas|però|tuttavia|но|однако",
    unspaced="但|不过|然而|错误|不对|不正确|不同意|缺少|しかし|ただ[、し]|ですが|間違|하지만|그러나|다만",
)
PROMISE = any_of(
    r"(?:i|we)(?:'ll| will| shall| need to| must| should|(?:'m|'re| am| are) (?:going|about) to) \w+|let me|let's",
    r"(?:i|we)(?:'m|'re| am| are) (?:now )?(?:working|searching|checking|running)|^(?:thinking|working|on it)(?=\W*$)",
    r"next steps?|in progress|go ahead|(?:one|a) moment|give (?:me|us) (?:a|some|\d)\w*",
    r"will be (?:ready|done) (?:soon|shortly)|enseguida|ahora mismo|tout de suite|ich (?:\w+ ){1,2}(?:gleich|sofort)",
    r"voy a|vamos a|je vais|nous allons|ich werde|wir werden|vou|сейчас|^\w{3,}(?:[aei]ré|[ei]rò|[ei]rai|arei)",
    unspaced="我将|我会|我马上|我这就|接下来|下一步|让我|稍等|これから|お待ち|겠습니다",
)
REQUEST = any_of(
    r"please|kindly|(?:can|could|would|will) you|you (?:should|must)|(?:i|we) (?:need|want|would like)",
    r"^(?:and )?(?:now|next),? (?!(?:it|that|this|we|i|you)\b)\w+|a?waiting (?:for|on|your)",
    r"^(?:make|add|remove|fix|change|rewrite|revise|shorten|try|check|verify|write|give|use|say|consider)",
    r"propos\w+|(?:i|we)(?: would|'d)? (?:suggest|prefer)|i(?: would|'d)? recommend",
    r"(?:i|we) (?:could|would|can) (?:accept|offer|consider)",
    r"por favor|propongo|veuillez|bitte(?! schön| sehr)|schlage|könnte|per favore|пожалуйста|предлагаю",
    unspaced=r"[?？؟]\W*$|请|請|(?<!的)建议|ください|提案|주세요|보세요",
)
"""Someone is asked to act, to answer or to weigh a proposal."""
ORDER = re.compile(r"^(?:@?\w+ ?[,:，] ?(?:please|kindly|you (?:should|must)|请)|please (?!.*\byou))")
"""A request that is addressed to a colleague."""
NO_SOLUTION = any_of(
    r"(?:not (?:\w+ )?enough|insufficient|missing|lack\w*) (?:\w+ ){0,2}(?:information|data)|unsolvable",
    r"(?:cannot|can't|not possible to|impossible to) (?:be )?(?:\w+ly )?(?:determin|solv|calculat|comput)\w*",
)
NO_FIGURE = "no solution"
"""To a puzzle, finding that it has no solution is an answer like any figure."""
REFUSAL = any_of(
    r"won't|will not|not going to|decline|refuse|regrettably|(?:not |im)possible|without\b.{1,80}\b(?:no|not|cannot)",
    r"no\b.{1,80}\bwithout|(?:is|are|remains?) (?:still )?(?:missing|unknown)|no (?:es posible|se puede)",
)
BLANK_MESSAGE = any_of(
    r"blank|empty|messages?|mensaje|mensagem|messaggio|nachricht|сообщени[ея]",
    unspaced="消息|信息|收到|输入|メッセージ|메시지",
)
NEXT_STEP = any_of(r"^(?:now|next|then)")

PLAN = any_of(r"plan|outline|roadmap|план", unspaced="计划|計画|계획")
GROUNDWORK = any_of(r"plan|outline|notes|facts|findings|options")
A_FIGURE = any_of(r"how (?:many|much)|calculate|compute|solve|evaluate|simplify", unspaced="[?？؟]")
A_FILE = any_of(r"plot|chart|png|file")
A_DEAL = any_of(r"negotiat\w+|bargain\w*|haggl\w+|agree on|(?:split|divide|share) .{0,40}(?:between|among)")
ACCEPTS = any_of(r"accept\w*|deal|agreed|approved?|confirm\w*|settled|works for (?:me|us)|go with|agreement")
A_COURTESY = any_of(r"thank[- ]you|greeting|farewell|toast|apology|congratulat\w+")
NAMES_A_REVIEWER = re.compile(r"[ck]riti[ckq]|review|revis[oe]u?r|editor|evaluat|feedback")
NAMES_A_WRITER = re.compile(r"writer|translat|summar")
NAMES_A_PREPARER = re.compile(r"planner|research|manager|coordinat|orchestrat")
NAMES_A_BROWSER = re.compile(r"surfer|browser")
"""Agents are named in English even where the chat is not."""
RAW_PAGE = re.compile(r"Address: \S+\n")
"""How AutoGen's text browser heads a page."""

CONTROL_WORDS = re.compile(r"\bTERMINATE\b|\bUPDATE CONTEXT\b|\A\W*[A-Z]+(?:_[A-Z]+)+\W*\Z")
"""What AutoGen's own prompts tell a model to say, or a whole reply that looks like a team's own stop word."""
INTRODUCTIONS = "Hello everyone. We have assembled a great team today"
SIGN_OFF = re.compile(r"(?:(?<=[.!?。])|\n|\A)[ *`]{0,4}TERMINATE[.!*`]{0,4}\Z")
NOTICE = re.compile(
    r"(?:successfully )?transfer(?:red)? to [\w-]+(?:\.?$|, adopting the role)|digraph execution is complete"
    r"|user interrupted$|update context|no code blocks found|there is no code from the last"
    r"|(?:please )?(?:continue|go on|proceed)(?:\W*$|\. if | (?:solving|working))|reply\W+terminate\W+(?:if|when)"
)
"""How a message opens that a framework or a proxy sends by itself. A recording does not mark it."""
NO_OUTPUT = re.compile(r"(?:You MUST NOT install any packages[^.]*\.)?\s*(?:None|null)?")
"""Output that tells nothing. The sentence is a retrieval proxy's, in place of running pip."""

SMALL_TALK = _set(_THANKS) | _set("""
    a about above absolutely actually add additional after afternoon again ahead all along already alright also always
    am an and another any anyone anything apologise appears are around as ask assist assistance at away awesome back
    be because been before begin being best better both bravo brilliant but by can care certainly collaboration come
    complete completed confusion continue could d day dear definitely delight did do does doing don done each effort
    else enjoy enough even evening ever every everybody everyone everything excellent fantastic feel fine finished
    folks for forward free friend from further get give given go going good got great had has have having he hear
    hello help helped helpful her here hesitate hey hi his hope how i if in inconvenience indeed into is it its job
    just keep kind kindly later let like ll look looking lot love lovely m made make many may me message mine mistake
    misunderstanding more morning most much my need needed next nice night no not noted nothing now of oh ok okay on
    once one only or other our out over perfect please posted problem proceed proceeding proud question questions
    quite re ready really rest right s said same say see seems she shortly should so some something soon sounds speak
    started starting still such sure t take talk task team teamwork than that the their them then there therefore
    these they think this those through time to today together too truly understood up us use ve very want was way we
    week weekend well were what when whenever where which while who will with wonderful work working worries would yes
    you your yours yourself
    al con de del el en es la las lo los muchas muy nada para por que se su todo todos tu un una y à au avec beaucoup
    ce des du est et je le les nous pour tout très une vous alle auch das dem den der die dir ein eine für ich ihnen
    ist mit sehr sie und vielen wir zu com da e em muito o os di il è и в вам все всем за это я agradezco también tú
    ti te sido ha saludo ayuda buen
    cuídate día hasta luego mucho pronto tengas aide bonne journée bitte ebenfalls einen geschehen nochmals schönen
    tag
""")  # fmt: skip
"""Manners and grammar."""
FILLER = SMALL_TALK | CLOSING_WORDS | _set("""
    agent answer approach assistant calculate calculated calculation chat check checked checking code conclude
    conversation discussion draft execute executed execution feedback input method output process provide provided
    reached recap request response result review run script solution solve step success summary support verification
    verify worked
""")  # fmt: skip
"""Those, and talk about the work. These words bring no news."""
