"""The words by which a sentence thanks, approves, objects or asks. `remark` holds the rules that use them.

Each pattern reads one sentence in lower case, without emphasis. English is covered most fully; the larger European
and Asian languages have their commonest forms.
"""

from __future__ import annotations

import re


def _any(*alternatives: str, unspaced: str = "") -> re.Pattern[str]:
    return re.compile(rf"\b(?:{'|'.join(alternatives)})\b" + (f"|{unspaced}" if unspaced else ""))


def _set(words: str) -> frozenset[str]:
    return frozenset(words.split())


def _choice(words: frozenset[str]) -> str:
    return f"(?:{'|'.join(sorted(words))})"


_THANKS = _set("""
    thank thanks thankful grateful gratitude appreciate appreciated appreciation welcome pleasure glad happy delighted
    pleased thrilled cheers bye goodbye farewell luck wishes wishing regards likewise anytime congratulations kudos
    gracias placer adiós igualmente agradezco merci plaisir revoir danke dank gern gerne tschüss wiedersehen
    obrigado obrigada prazer tchau grazie prego piacere arrivederci bedankt спасибо благодарю пожалуйста свидания
""")
_GOOD = _set("""
    good great excellent nice fine lovely wonderful fantastic brilliant amazing awesome outstanding superb splendid
    terrific impressive solid perfect beautiful helpful exceptional stellar
""")
_RIGHT = _set("""
    correct correctly confirm confirms confirmed confirming verified validated approve approved accepted agree agrees
    agreed agreement concur lgtm accurate accurately solved resolved successfully
    correcto correcta comprobado confirmado confirmo aprobado resuelto perfecto acuerdo correcte confirmé vérifié
    approuvé parfait exact korrekt richtig stimmt bestätigt erledigt genehmigt einverstanden perfekt correto correta
    aprovado perfeito corretto confermato approvato perfetto klopt верно правильно подтверждаю согласен
""")
_WORK = (
    r"(?:job|work|teamwork|team|efforts?|collaboration|discussion|service|draft|version|revision|rewrite|solutions?"
    r"|answer|results?|summary|analysis|explanation|breakdown|review|piece|story|poem|post|script|code|stuff|one|crew)"
)
_VERY = r"(?:(?:all|now|very|so|quite|just|much|both|also|indeed|\w+ly) )*"

CLOSING_WORDS = _THANKS | _GOOD | _RIGHT | _set("""
    done complete completed finished indeed absolutely exactly consistent free further assist assistance forward ready
    well hesitate else final conclusion
""")  # fmt: skip
"""A long reply that winds down holds one of these. Looking for them is far quicker than reading it."""

OFFER = _any(
    r"let (?:me|us) know(?! wh(?:ich|ether|at)| your| how m)|feel free|hesitate|reach out|just (?:ask|say the word)",
    r"next one(?=\W*$| when)",
    r"(?:await\w*|waiting for) (?:\w+ )?(?:further|next|new) \w+|on standby|signing off|ready and waiting",
    r"standing by|at your (?:service|disposal)|no (?:further|more|other) (?:questions|inquiries|requests|tasks)",
    r"(?:if|should|whenever|when) (?:you(?:'d| have| need| require| want| would| ever)|there|any\w*|more)\b.{0,40}"
    r"\b(?:any\w*|more|further|other|another|additional|new|help|assistance|arises?|comes? up|available)",
    r"(?:anything|something) (?:else|more|further)",
    r"any (?:other|more|further|additional|new) (?:\w+ )?(?:quest|prob|task|req)\w+",
    r"how (?:else )?(?:can|may) (?:i|we) (?:\w+ )?(?:help|assist)|what (?:else\b|.{0,40}\bnext(?=\?))|is there another",
    r"(?:here|ready|available) (?:to (?:help|assist|tackle)|for (?:the |a |any |your )?(?:next|more|new|other"
    r"|another|further)|if|when\w*)",
    r"(?<!here is )(?<!here's )(?:next|another|new|future|more) (?:\w+ )?(?:tasks?|problems?|questions?"
    r"|challenges?)(?!:| is)|(?:until|when|once|if) (?:a new|the next|another) (?:task|problem|question)",
    r"(?:message|reply|response|input) (?:\w+ ){0,3}(?:blank|empty)|(?:blank|empty) (?:message|reply|response)",
    r"(?:didn't|did not|haven't|have not) (?:\w+ )?(?:come through|type|typed|send|sent|enter|entered|received? any)",
    r"(?:don't|do not|do you) have any (?:\w+ )?(?:questions|comments|concerns)",
    r"para ayudar\w*|algo más|no dudes?|n'hésite\w*|autre chose|weitere fragen|zur verfügung|обращайтесь",
    unspaced="随时|其他问题|其他需要|いつでも|お気軽に|언제든",
)
"""More help, or readiness for a task that nobody has. Its "if", "please" and "?" leave nothing open."""

COURTESY = _any(
    _choice(_THANKS),
    r"(?:look|looking) forward|take care|all the best|any time|(?:you|me) too|same (?:here|to you)|see you",
    r"have an? \w+ (?:\w+ )?(?:day|one|evening|night|week|weekend|time|trip)|(?:i )?hope (?:th|you|it)\w*",
    r"until (?:the )?next|^until then(?=\W*$)|keep (?:it )?up|safe travels|talk (?:to you )?soon",
    r"^(?:will do|got it|acknowledged|understood|affirmative|sure thing|of course|fair enough)(?=\W*$)",
    r"no problem|no worries|that(?:'s| is) (?:\w+ )?kind|kind words|means a lot|^enjoy|sorry|apolog\w+",
    r"(?:good|great|fair|excellent) (?:point|catch|question|idea|suggestion)s?",
    r"de nada|hasta luego|de rien|je vous en prie|bonne journée|à bientôt|schönen tag|bitte schön|di niente|не за что",
    unspaced="谢谢|感谢|多谢|不客气|不用谢|再见|辛苦|愉快|高兴|ありがとう|どういたしまして|こちらこそ|お疲れ|감사|고맙|천만에",
)
PRAISE = _any(
    rf"{_choice(_GOOD)},? (?:\w+ ){{0,2}}{_WORK}|^{_VERY}{_choice(_GOOD)}(?=\W*$| to )",
    rf"(?:this|that|it|these|{_WORK})(?:'s| is| are| was| were| has been) {_VERY}(?:an? )?{_VERY}{_choice(_GOOD)}",
    r"(?:well|nicely|beautifully) (?:done|put|said|written|explained)|(?:i|we) (?:\w+ly )?(?:love|like)|bravo",
    r"(?:buen|excelente|gran|bom|ótimo|ottimo|buon|bon|beau|excellent) (?:trabajo|trabalho|lavoro|travail)|bien hecho",
    r"(?:gute|tolle|super) arbeit|gut gemacht|bien joué|отличн\w+|молодц\w+",
    unspaced="很好|很棒|太好了|不错|素晴らし|훌륭",
)
VERDICT = _any(
    _choice(_RIGHT),
    rf"(?:looks?|sounds?|reads?|seems?) {_VERY}(?:{_choice(_GOOD)}|right|well|better|ok|okay)|(?:all|is) good",
    r"good to go|that(?:'s| is| will be) all|that will do|we have (?:now )?(?:completed|finished)|consensus",
    rf"(?:is|are|'s|'re|been|was|as) {_VERY}(?:done|completed?|finished|settled|right|sound|valid|consistent|final)",
    rf"^{_VERY}(?:done|completed?|finished|perfect|exactly|precisely|indeed|absolutely|right)(?=\W*$)",
    r"(?:task|job|work) (?:done|complete\w*)",
    r"(?:that|it|this) work(?:s|ed)|checks out|spot on|(?:tests?|checks?) pass(?:ed)?|what (?:i|we) (?:needed|wanted)",
    r"(?:the )?same (?:\w+ )?(?:answer|result|conclusion|figure|total)|corroborat\w+|(?:it|reasoning|logic) holds",
    r"(?:answers?|results?|solutions?|they|which|both) (?:match|align)\w*|i love it|is indeed|^(?:very|so) true",
    r"(?:match\w*|aligns? with|lines? up with|same as) (?:\S+ ){1,3}(?:answer|result|solution|output|calculation)s?",
    r"you(?:'ve| have) (?:\w+ )?(?:addressed|incorporated)|(?:task|mission) (?:is )?accomplished",
    r"(?:would not|wouldn't) change|wrapped (?:\w+ ){0,2}up|(?:answer|conclusion|result) stands",
    r"no (?:\w+ ){0,2}(?:issues|errors|changes|edits|objections|concerns|comments|notes)",
    r"nothing (?:\w+ )?to (?:add|change|fix)",
    r"(?:let's|we'll) go with (?:it|this|that)",
    r"ship it|ready to (?:go|ship|publish|merge|print|send)|meets (?:all )?the|(?:that|this) (?:concludes|wraps)",
    unspaced="(?<!不)正确|没错|没有?问题|已完成|完成了|同意|通过|正しい|正解|合って|問題ありません|完了|承認|맞습니다|정확|완료",
)
"""A result is called correct, or the work done."""
THE_ANSWER = _any(r"answer|result|solution|boxed")
"""To call a figure that a colleague gave by this name is to confirm it."""
SECONDS_IT = _any(
    rf"^(?:(?:that|this|your \w+)(?:'s| is) )?(?:exactly )?{_VERY}(?:correct|right|accurate)(?=\W*$)",
)
"""A reply that opens so goes on to explain the result that it has accepted."""
FEEDBACK = _any(r"feedback|review|critique|suggestions?|notes|comments")
UNDECIDED = _any(r"^(?:once|if|when|until)|(?<!happy )(?<!glad )(?<!pleased )to (?:confirm|ensure|make sure)|whether")

APPRAISAL = _any(
    _choice(_GOOD),
    r"clear(?:ly)?|concise|vivid\w*|engaging|compelling|effective\w*|thorough\w*|elegant\w*|strong\w*|catchy|memorable",
    r"captur\w+|convey\w*|evo[kc]\w+|resonat\w+|flows?|polished|well|nicely|beautifully|perfectly|valuable|rewarding",
    r"collaborat\w+|teamwork|together|confiden\w+|reassuring|accuracy|clarity|satisfying|demonstrat\w+|reinforc\w+",
    r"improve(?:d|ments?)|now \w+s|striking|relatable|appealing|revised|coherent|enhanc\w+",
)
"""Beside a verdict, such a sentence gives the reasons for it."""
DESCRIBES_IT = re.compile(r"it(?:'s| is) (?!actually|in fact|not\b)[a-z]+(?:,| and) ")
"""The same, for a list of qualities that `APPRAISAL` may lack: "It's short, odd and personal"."""
ABOUT_THE_TEAM = _any(
    r"i|we|you|me|us|let's|my|our|your|everyone|team\w*|each other|problems?|tasks?|exercise|approach\w*|methods?",
    r"answers?|results?|code|script|reasoning|logic\w*|calculat\w+|comput\w+|\w*check\w*|verif\w+|steps?|process",
    r"feedback|draft|revision|learn\w*|practice|mistakes|errors|important|always|discussion|conversation|solutions?",
    r"^(?:it|this) (?:also )?(?!is|was)\w+s",
)
"""Such a sentence reflects on the work, and adds nothing to it."""
ADDRESSED = _any(r"thanks?|it|this|that|sorry|apolog\w+|glad|hope|appreciated?|(?:good|best of) luck|feel free")
ADDITION = re.compile(r"(?:additionally|in addition|furthermore|moreover|another|building on|also|one more)\b")

HARMLESS = _any(
    r"(?:no|without|any|nor|free of) (?:\w+ ){0,2}(?:errors?|mistakes?|issues?|discrepanc\w+|concerns?|bugs?"
    r"|doubts?|inconsistenc\w+|need)(?: or \w+)?",
    r"have no (?:objections?|changes|edits|comments|questions|suggestions|doubts?)",
    r"(?:yet|but) (?:\w+ly )?(?:clear|effective|elegant|powerful|complete|thorough|warm|correct)",
    r"(?:(?:have|see|found) no|(?:do not|don't) have any(?:thing)?) (?:further|more|other|additional|else)",
    r"nothing (?:\w+ )?(?:wrong|missing)|not only\b.*\bbut",
    r"(?:can't|cannot|couldn't|could not) (?:agree more|wait|have done)",
    r"(?:for (?:catching|spotting|pointing out|finding|fixing|correcting)|able to (?:resolve|fix|correct|catch)"
    r"|(?:we|i|you)(?:'ve| have)? (?:resolved|fixed|corrected|caught))\b[^,;]*|(?:suggested )?next speaker.*",
    r"(?:i|we|let)(?:'ll| will|'s)\b[^,;]*\b(?:next time|in the future|going forward)",
    r"(?:i|we) could be|(?:(?<=glad )|(?<=happy )|(?<=pleased ))(?:that )?(?:i|we) could",
    r"you should (?:now|be able)|^no(?=, (?:that|thank|nothing))",
    r"(?:shall|can) we (?:conclude|close|end).*",
    r"(?:let's|let us|let me|(?:i|we)(?:'ll| will| shall| should| can|(?:'d| would) like to)"
    r"|(?:suggest|propose|recommend)(?: that)? we) (?:now |\w+ly |all |proceed (?:to|with) )*"
    r"(?:summari[sz]e|recap|restate|reiterate|terminate|be|keep|remain|stay|thank|express|commend"
    r"|conclud(?:e|ing)|clos(?:e|ing)|end(?:ing)?|wrap|stand by|consider (?:this|it|the)|call it|finali[sz]e"
    r"|sign off|mark (?:this|it|the)|continue to|move (?:on|forward)(?! to| with)"
    r"|go with (?:it|this|that)|let \w+ (?:confirm|finali[sz]e)|maintain|carry|celebrate"
    r"|await|wait for|look forward|help|assist|do (?:my|our) best)",
)
"""Wording that only looks like one of the patterns below."""

FAULT = _any(
    r"wrong|incorrect\w*|mistaken|flaw\w*|missing|lacks|discrepanc\w+|inconsisten\w+|disagree\w*",
    r"(?:an?|one|two|some|several|are|has|found) (?:\w+ )?(?:mistake|error|bug|issue|typo|slip)s?",
    r"(?:mistake|error|bug)s? in|omissions?|you (?:forgot|missed|overlooked)|(?:room|areas?) for improvement",
    r"mismatch\w*|differs?|concerns?|concerned|doubts?|unclear|unsure|reject\w*|^no(?=\W*$|,)",
    r"(?:not|never|\w+n't|cannot) (?:\w+ ){0,2}(?:correct\w*|right|accurate|complete\w*|done|finished|agree|approved?"
    r"|accept\w*|confirm\w*|verif\w+|match|sure|convinced|ready|good|valid|work|solved|resolved|happy|pass)",
    r"(?:(?:is|are|'s|bit|far|much|still) |^)too \w+|needs? (?:more|some|work|to be)|(?:should|could) be (?!\W*\d)\w+",
    r"incorrect[oa]|falta|no (?:es|está)|erreur|faux|n'est pas|falsch|fehler|fehlt|nicht|errado|sbagliato|ошибка",
    r"неверно",
    unspaced="错误|不对|不正确|不同意|缺少|間違|(?<!問題あり)ません",
)
CONTRAST = _any(
    r"however|but|though|although|yet|still|instead|except",
    r"pero|sin embargo|todavía|mais|cependant|aber|jedoch|porém|mas|però|tuttavia|но|однако",
    unspaced="但|不过|然而|しかし|ただ[、し]|ですが|하지만|그러나",
)
CONCESSION = re.compile(r"(?:although|though|while)\b[^,]*, |.*\bbut (?!thank)")
"""The part of a sentence that the rest outweighs."""
CORRECTION = _any(r"should (?:be|read)|actually|in fact|rather than|(?:correct|right) \w+ is", unspaced=r", not \w")
"""An objection that says what is right."""
NO_SOLUTION = _any(
    r"(?:not (?:\w+ ){0,2}enough|insufficient|missing|incomplete|lack(?:s|ing)?(?: of)?) (?:\w+ ){0,2}(?:information"
    r"|data|details?|quantity|values?)",
    r"(?:information|data) (?:\w+ )?(?:is|was) (?:\w+ )?(?:insufficient|missing|incomplete)|missing from the problem",
    r"(?:cannot|can't|not possible to|impossible to|no way to) (?:be )?(?:\w+ly )?(?:determin|solv|calculat|comput"
    r"|answer|(?:give|provide) an? (?:\w+ )?(?:answer|number|solution))\w*",
    r"unsolvable|unanswerable|underdetermined|no (?:unique|definitive) (?:answer|solution)",
    r"(?:problem|question) (?:\w+ )?(?:does not|doesn't) (?:specify|provide|give|state|say)",
    r"(?:is|are) not (?:given|specified|stated)",
)
"""To a puzzle, this is an answer like any figure."""
NO_ACCESS = _any(r"(?:no|not|\w+n't|without) (?:\w+ ){0,2}(?:access|attached|uploaded|permission|credentials)")
MISHAP = _any(r"fail\w*|errors?|refus\w+|denied|block\w+|crash\w*|broken?")
FAILURE = _any(
    r"(?:i|we) (?:\w+ )?(?:could not|couldn't|cannot|can't|(?:do|did)(?: not|n't) (?:have|know|find)|have no"
    r"|found no\w*|failed)",
    r"unable to|(?:not|n't) able to|unfortunately|(?:could not|couldn't) be|not (?:be )?found|unavailable",
    r"giv(?:e|ing) up|(?:not|\w+n't) (?:been )?(?:attached|uploaded)|came up empty|wish (?:i|we) had better news",
    r"for trying|(?:nice|good) try|anyway|no luck|timed out",
    r"no (?:pude|puedo|pudimos)|lo siento|désolée?|pas pu|leider|não consegui|purtroppo|к сожалению|не удалось",
    unspaced="无法|抱歉|找不到|失败|できません|申し訳|죄송",
)
PROPOSAL = _any(
    r"propos\w+|(?:i|we)(?: would|'d| \w+ly)? (?:suggest|recommend|prefer|urge|insist)|counter-?offer",
    r"(?:how|what) about",
    r"(?:i|we)(?: would|'d| could| can| might) (?:\w+ )?(?:accept|offer|consider|pay|do|go|come|meet|settle|support"
    r"|rather)",
    r"we (?:could|might)|(?:maybe|perhaps) we|what if|(?:am|are|'m|'re) (?:willing|open|prepared) to",
    r"(?:provided|on condition) that|as long as|in (?:return|exchange)",
    r"propongo|sugiero|podría|suggère|pourrais|schlage|vorschlag|könnte|proponho|предлагаю",
    unspaced="建议|提议|提案|제안",
)
PROMISE = _any(
    r"(?:i|we)(?:'ll| will| shall| need to| must| should| have to|(?:'m|'re| am| are) (?:going|about) to) \w+|let me",
    r"let's|let us",
    r"(?:i|we)(?:'m|'re| am| are) (?:now |currently )?"
    r"(?!going in|looking|hoping|wishing|standing|signing|closing|ending)\w+ing",
    r"(?:working|starting) (?:on it|now)|^on it|^(?:thinking|working|checking|searching)(?=\W*$)|next steps?",
    r"in progress|go ahead|(?:one|a) moment|shortly|to ?do:",
    r"voy a|vamos a|je vais|nous allons|ich werde|wir werden|vou|сейчас",
    unspaced="我将|我会|接下来|下一步|让我|稍等|これから|お待ち",
)
GOOD_INTENTION = _any(
    r"^(?:if|should|whenever)|future|always|strive|endeavou?r|ready|eager|gladly|whatever|momentum|collaborat\w+"
)
"""A promise with one of these is of nothing to be done here."""
REQUEST = _any(
    r"please|kindly|(?:can|could|would|will) you|you (?:should|must)|(?:i|we)(?: also)? (?:need|want|would like)",
    r"i'd like",
    r"^(?:and )?(?:now|next),? (?!(?:it|that|this|we|i|everything|you|time)\b)\w+|one more thing|your turn|over to you",
    r"^(?:make|add|remove|fix|change|rewrite|revise|shorten|try|check|verify|run|write|give|send|translate|update)",
    r"^(?:use|cut|drop|say|consider|replace|include|mention|avoid|tighten|expand)",
    r"por favor|ahora|s'il (?:vous|te) plaît|veuillez|maintenant|bitte(?! schön| sehr)|jetzt|per favore|теперь",
    unspaced=r"[?？؟]\W*$|请|ください|주세요",
)
ASKS_FOR_REVIEW = _any(
    r"check|verif\w+|confirm\w*|review|agree|correct|feedback|thoughts|think|look|compare|help|clear"
)
PLAN = _any(r"plan|roadmap|plano|план", unspaced="计划|計画|계획")
STEPS_TO_COME = re.compile(r"(?:\bwill|'ll|\bnext steps|\bfollowing steps)\b.*:$")
HERE_IS = _any(r"here(?:'s| is| are)")
PRESENTING = _any(
    HERE_IS.pattern,
    r"(?:answer|result|version|translation) (?:is|reads|would be)|actually",
    unspaced=r"[:：](?!\d)|[\"“「]",
)
NEGATION = _any(
    r"no|not|never|nothing|none|cannot|\w+n't|without|sorry|nicht|kein\w*|pas|não|non|не", unspaced="[不没未]"
)
INTERJECTION = re.compile(
    rf"(?:thanks|thank you|{_choice(_GOOD)}|correct|agreed|indeed|absolutely|exactly|yes|sure|ok|okay|sorry|gracias"
    r"|merci|danke)"
    r"(?:,| [—–-]) (?=\S+ \S+ \S)(?!(?:\S+ ){0,3}for )"
)
"""A courtesy that only opens a sentence: "Thanks, it is Canberra"."""

ASKS_FOR_COURTESY = _any(
    r"thank[- ]you|thanking|greeting|farewell|toast|card|note|letter|e-?mail|apology|congratulat\w+"
)
"""A task whose result may itself be thanks or good wishes."""

ASKS_FOR_A_FIGURE = re.compile(
    r"(?s)\A(?=.*(?:\d|\b(?:two|three|four|five|six|ten|twice|half)\b))"
    r"(?=.*(?:\?|\b(?:calculate|compute|solve|evaluate|find the)\b))|how (?:many|much)\b"
)
"""A puzzle: a task whose result is short and definite."""

ASKS_FOR_A_DEAL = _any(r"negotiat\w+|bargain\w*|haggl\w+|agree on|(?:split|divide|share) .{0,40}(?:between|among)")
ACCEPTS = _any(r"accept\w*|deal|agreed|approved?|confirm\w*|settled|works for (?:me|us)|go with|agreement")
"""Parties to a deal grant many a point before one of them says this."""

ASKS_HOW = _any(r"how (?:to|do i|can i)|(?:sample|example) code")
"""A task whose result may be code that nobody runs."""

CONTROL_WORDS = re.compile(r"\bTERMINATE\b|\bUPDATE CONTEXT\b")
"""What AutoGen's own prompts tell a model to say."""
INTRODUCTIONS = "Hello everyone. We have assembled a great team today"
SIGN_OFF = re.compile(r"(?:(?<=[.!?。])|\n)[ *`]{0,4}TERMINATE[.!*`]{0,4}\Z")
STOP_WORD = re.compile(r"\W*(?:END|STOP|EXIT|FINISH|[A-Z]+(?:_[A-Z]+)+)\W*")
"""A whole reply that looks like a team's own stop word."""
NO_OUTPUT = re.compile(
    r"(?:You MUST NOT install any packages[^.]*\.)?\W*(?:none|null|ok|done|success|terminate)?\W*", re.IGNORECASE
)
"""Output that tells nothing. The sentence is a retrieval proxy's, in place of running pip."""
PROD = _any(
    r"(?:reply|respond|say|return|type|typing|write|can now) (?:(?:me|only|just|with|the|word) )*\W?terminate",
    r"^(?:please )?(?:continue|go on|proceed|keep (?:going|solving|working))(?=\W*$| if| until| \w+ the (?:problem"
    r"|task))",
    r"no code (?:\w+ ){0,8}(?:execute|run)|no code blocks found|markdown-encoded code block|group chat manager",
)
"""A proxy's fixed line, which a recording does not mark as one."""

FILLER = CLOSING_WORDS | _set("""
    a about above across actually add additional after again ahead all along already alright also always am an and
    another any anyone anything appears are around as ask at away back be because been before being below best better
    between both but by came can care certainly come comes could d day definitely did do does doing don each either
    enough even ever every everybody everyone everything feel for from get give given glad go going got had has have
    having he hear hello help helped her here hey hi his hope how i if in into is it its just keep kind know let like ll
    look looked looking looks lot m made make makes many matter may me more most much my need needed needs next noted
    nothing now of oh ok okay on once one only or other our out over overall own please quite re really right s said
    same say see seems she should so some something sounds stands still such sure t take than that the their them then
    there therefore these they think this those through thus time to today together too truly understood up us ve very
    want was way we were what when where which while who will with would yes you your yours yourself
    agent analysis answer approach arrived assistant calculate calculated calculation chat check checked checking code
    collaboration colleague computation conclude conversation crew detailed discussion draft effort everyone execute
    executed execution expected explanation feedback folks input job logic match matches method output problem process
    provide provided question reached reasoning recap request requirement response result review revision run ran script
    solution solve solving speaker step success successful summary support task team teamwork text verification verify
    thinking searching since objection finalize proceed fun thing work worked working decision status verdict
    al con de del el en es ha he la las lo los mucho muchas muy nuevo para por que se su todo todos tu un una y
    à au avec beaucoup c ce des du est et j je l le les nous pour tout très une vous
    alle auch das dem den der die dir ein eine für ich ihnen ist mit sehr sie und vielen wir zu
    com da e em muito o os di il è и в вам все всем за это я
""")  # fmt: skip
"""Grammar, and talk about the work. No result is made of these alone, unless it is the first reply to a question."""
