"""The small words that show what a sentence is doing. `signals` holds the rules that use them.

Each pattern reads lower-case text without emphasis or quotation marks. English is covered most fully; other
languages have their commonest negations, conditions and verbs of saying.
"""

from __future__ import annotations

import re


def _words(*alternatives: str) -> str:
    return rf"\b(?:{'|'.join(alternatives)})\b"


_IF = _words(
    r"if|when|whenever|once(?! again| more)|unless|until|till|whether|as soon as|as long as|provided (?:that|you|the)",
    r"assuming|in case|otherwise|only after|(?:after|before) (?:you|that|which|they)|should you",
    r"si|cuando|una vez|quand|lorsque|une fois|dès que|wenn|falls|sobald|quando|assim que|zodra|wanneer",
    r"если|когда|jeśli|gdy|eğer",
)
_IF_UNSPACED = r"如果|若(?!干)|一旦|除非|假如|等到|[成束过認认]之?[后後]|[成束]时|たら|なら|れば|場合|[으되하나]면|만약"
_LATER = _words(r"later|soon|eventually|afterwards?|at the end|in the end|next (?:time|round|turn)|tomorrow|yet")
_SAY = _words(
    r"say|saying|repl(?:y|ying)|respond(?:ing)?|writ(?:e|ing)|typ(?:e|ing)|send(?:ing)?|print|emit|append|include",
    r"(?:to|will|ll|should|must|please|not|cannot|n't|then|now) (?:output|return|answer|use|add|report|mark|give)",
    r"(?:end|ending|finish|conclude|close|finali[sz]e|answer|sign off)(?: \w+){0,3} with",
    r"responde\w*|escrib\w+|diré|répond\w+|écri\w+|dirai",
    r"antworte\w*|schreibe?n?|rispond\w+|responda|ответ[иь]\w*|напиш\w+",
)
_SAY_UNSPACED = r"回复|回覆|输入|輸入|输出(?!结果)|发送|请说|会说|就说|再说"
_NOT = (
    _words(
        r"not|cannot|cant|dont|wont|never|neither|nor|unable|unwilling|impossible|hardly|far from|premature",
        r"refuse[sd]?|declin(?:e[sd]?|ing)|hesita\w+|reluctant|withh[oe]ld\w*|avoid|too (?:early|soon)|instead of",
        r"nothing (?:\w+ )?(?:is|has|can)(?! left| wrong| missing)|fail to|a no",
        r"rather than|no (?:longer|way|one)|nobody|none of|no (?:need|reason|basis|grounds) (?:to|for)",
        r"no (?:es|est[áa]\w*|pued\w+|podemos|deb\w+|ha|he|se|lo|la|voy|fue|digas)",
        r"nicht|kein\w*|niemals|pas|jamais|nunca|não|non|niet|geen|inte|ikke|nie|не|нет|нельзя|không|chưa|tidak|belum",
        r"لا|ليس|غير|לא",
    )
    + r"|n't\b|नहीं|ไม่|まだ|아직"
    + r"|不(?!错|錯|过|過)|[没沒](?!有?(?:任何|其他)?[问問][题題])|未(?!来)|(?<![特分区级类])别|勿|[无無]法"
)

COURTESY = re.compile(
    r"(?:let me know |feel free to \w+ )?(?:if|should) (?:you (?:need|have)|there(?:'s| is| are)) "
    r"(?:any(?:thing)? )?(?:else|more|further|other|questions|help|anything)\b|if that(?:'s| is) all"
)
"""An offer of more help, whose "if" sets no condition on the signal."""

CONDITION = re.compile(rf"{_IF}|{_IF_UNSPACED}")
OPENING_CONDITION = re.compile(
    rf"(?:^|[,;:(—–-]|\b(?:and|but|so|only)\b)\s*(?:{_IF}|before\b|after (?:the|all the) .*\b(?:is|are|pass)\b)"
    rf"|{_IF_UNSPACED}"
)
POSTPONEMENT = re.compile(
    rf"{_IF}|{_LATER}|"
    + _words(r"pending|subject to|provided|on condition|conditional\w*|contingent|before|only")
    + r"|\bafter\b(?! (?:a |my )?(?:careful|thorough|full|final|review))"
)
LATER = re.compile(_LATER)
NEGATION = re.compile(_NOT)
SAYING = re.compile(rf"{_SAY}|{_SAY_UNSPACED}")
FUTURE = re.compile(_words(r"will|shall|going to|about to|plan to|intend to") + r"|'ll\b|稍后|将会|我会")
REQUEST = re.compile(rf"(?:^|[,;:]\s*)(?:just |only |always )?{_SAY}|" + _words("please|you|remember|must|should"))
FIRST_PERSON = re.compile(_words(r"i|we|let's|let me|replying|ending"))

DOUBT = re.compile(
    _words(
        r"would(?! like to)|could|might|may|maybe|perhaps|probably|almost|nearly|close to|partially|partly|doubt",
        r"conditionally|provisionally|tentatively|hope|hoping|hopefully|wish|want|expect\w*",
        r"wait\w* (?:for|on)|await\w*",
        r"(?:to|must|should) (?:be|get)|needs?(?: an?| your| the)?$|requires?|get (?:it|this)|before|after$",
        r"you (?:can|to)",
        r"please|was$|were$|had been|previously|earlier|only",
        r"then \w+ can|and then$",
    )
    + r"|(?<!i)'d\b|\bi'd\b(?! like to)|等待|需要|请|請"
)
"""The word is hoped for, asked for, hedged or history."""

REPORT = re.compile(
    r"(?<!\bi )(?<!\bwe )(?<!\bas )"
    + _words(
        r"said|says|wrote|typed|replied|responded|responds|returned|returns|printed|prints|reported|claim(?:s|ed)",
        r"(?:told|tells|asked|asks|instructed|supposed)(?: \w+)? to|mention(?:s|ed)|contain(?:s|ed)|ends with|logged",
    )
    + r"|[他她它]说|返回了"
)
NAMING = re.compile(
    r"(?:"
    + _words(
        r"the|a|an|your|their|his|her|or|nor|either|between|versus|vs|no|without|about|of|for|like|such as|e\.g",
        r"(?:set|change) (?:\w+ ){1,4}to|(?:mode|option|flag|setting) is",
        r"called|named|oder|ou|или|wort|mot|palabra|слово",
        r"(?:key|stop|code|safe)? ?(?:word|phrase|token|string|format)s?(?: is| are)?",
    )
    + r"|或者?|关键[词字]是?|[/=]|\w\(|(?:안|못)) ?$"
)
"""What stands before a word that is being named, or listed as a choice."""

CLAUSE_BREAK = re.compile(
    r"[,;:，；：、—–]| -+(?: |$)|\b(?:but|so|therefore|thus|hence|donc)\b"
    r"|\band (?=(?:i|we|it|is|are|the|this)\b)|所以|因此"
)
ASIDE = re.compile(r"(?<=not|n't|ver), [^,]{1,60},| \([^()]{0,80}\)")
"""Words set between a negation and its verb: "I cannot, in good conscience, APPROVE"."""

DANGLING = re.compile(r"(?:^not|\b(?:do not|don't|cannot|not yet|will (?:say|reply|write)|reply with))$")
"""The end of a line whose sentence goes on in the next."""

LEADS_INTO_A_VERB = re.compile(
    r"\b(?:i|we|you|to|not|yet|just|now|then|and|please|will|can|[wc]ould|should"
    r"|may|might|must|was|is|be|\w+ly)$|'(?:d|ll|t)$"
)
LEADS_INTO_A_WORD = re.compile(r"(?:\b(?:so|as|with|say|are|been|therefore|thus|hence)|[:：|=]|\\\w+)$")
PLAIN_STATEMENT = re.compile(r"\b(?:(?:is|are|was|were|did|does|could|has|have)(?: not|n't)|you (?:can|may)|please)\b")
"""Loses its force on a verb that is merely tacked on: "The file was not found TERMINATE"."""

_ADVERBS = r"(?: (?:now|hereby|therefore|thus|also|all|do|\w+ly))*"
DECLARATION = re.compile(
    r"(?:\b(?:i|we|let's|let me)(?:'ll|'m|'re|'ve| have| will| shall| can| must| have to| am| are)?"
    rf"{_ADVERBS}(?:(?:'d| would) like to| (?:happy|glad|pleased|ready|going) to)?"
    r"|(?:\b(?:is|are|been|be|ist|est|está|es|è)|'s)|\b(?:consider|mark\w*|declare) (?:\w+ ){0,3}\w+|已经?)"
    rf"{_ADVERBS}$"
)
"""What stands before a word that is the point of its sentence: "I APPROVE this", "it is APPROVED for print"."""

QUALIFIER = re.compile(
    _words(r"with|without|for|as|by|on|after|now|and|but|thanks?|sin|con|sans|avec|ohne|mit|sem|senza|без") + r"|谢谢"
)
"""What may follow a word that opens its sentence: "APPROVED with thanks"."""

POLITE_ENDING = re.compile(r"^(?:です|します|しました|いたします|とします|합니다|입니다|되었습니다|了|啦|ครับ|ค่ะ)(?!\w)")
DENIAL = re.compile(
    r"^\W*(?P<value>no|not|not yet|false|null|none|0|pending|tbd|denied|n/a|nope|never|nein|non|нет|否|❌)"
    r"\s*(?:$|(?![.,:/]\d)[^\w\s])|^\s*❌"
)
NAMES_A_RESULT = re.compile(r"answer|result|solution|output|total|value", re.IGNORECASE)
NAMES_A_STATE = re.compile(r"(?:ed|found|ready|done|complete)\W*$", re.IGNORECASE)
NAMES_A_VERDICT = re.compile(r"approv|accept|reject|pass|valid|verif|ready|lgtm|\bok", re.IGNORECASE)
SPEAKERS_INTENT = re.compile(
    r"\b(?:i|we|you)(?:'ll|'d| will| would| could| should| must| may| might| need"
    r"| cannot| can't| can(?! conclude| confirm| see))"
    r"|\b(?:please|set|let|not|yet|never)(?: \w+){0,2}$|n't(?: \w+)?$|, (?:return|output|give|use)$"
)
"""Before a labelled result, what makes it a plan or a denial. Any other "will" or "if" is part of the problem."""
CONCLUSION = re.compile(r"(?:as|since|because|given)\b.*, (?:i|we) (?:must|will|can|should|have to) \w+(?: with)?:?$")
"""A reason, and what the speaker therefore says."""

CHOICE = re.compile(
    r"^(?:, \w+)*,? ?(?:or|oder|ou|或)\b|^ ?/|^ ?[=!]= ?\w|^ ?(?::|-|—|–)? ?(?:means|use (?:this|it))\b"
)
FOLLOWING_CONDITION = re.compile(rf"^\W*(?:but )?(?:{_IF}|only|pending|provided|subject to|on condition|not yet)")

NOW = re.compile(r"(?<!for )\bnow\b|\b(?:therefore|thus|hence|hereby)\b|现在")
FINISHED = re.compile(
    r"\b(?:tasks?|work|everything|all|we|i)(?:'m|'re|'ve| is| are| am| has| have| been| now)* "
    r"(?:done|completed?|finished|solved|resolved)\b|\b(?:no (?:more|further)|nothing (?:more|else|left))\b"
)

STOP_VERB = re.compile(r"terminate|stop|end|exit|quit|halt|finish", re.IGNORECASE)
CLOSING_WORD = re.compile(r"terminate|stop|\bend|_end|exit|quit|halt|finish|done|complete", re.IGNORECASE)
THE_CHAT = re.compile(r"(?:(?:the|this|our) (?:\w+ )?(?:chat|conversation|session|discussion|task|meeting)|here)\b")

RETRACTION = re.compile(
    r"^\W*(?:(?:oh|no|but|hmm|sorry)\W+)?(?:wait\b|actually\W+(?:no|wait|not)\b|scratch that|just kidding|not yet"
    r"|hold on|on second thought|ignore that|等等)"
)
MORE_WORK = re.compile(
    r"\b(?:let me|let's|i'll|i will|we'll|we will|i need to|we need to|i'm going to|i am going to)"
    r" (?!know|be |stop|end|close|wrap|leave|conclude|terminate|remain|stay|\w+ly (?:help|assist)|help|assist)"
    r"|\b(?:first (?:try|draft|attempt)|step 1|moving on|starting (?:now|with)|still (?:need|working|to do))\b"
    r"|(?:^|[.\n] ?)(?:first|next|now),? (?:i|we)\b|接下来|让我(?!知道)|首先"
)

EXAMPLE = re.compile(
    r"\b(?:for (?:example|instance)|e\.g|such as|suppose|imagine|(?:will|would|should|must|might) look)\b"
    r"|\b(?:example|template|placeholder)(?: \w+){0,3}$|\b(?:sample|expected) (?:output|reply|response)(?: is)?$"
    r"|(?:^|\b(?:the|my) (?:\w+ )?)(?:format|schema|shape) (?:is|will be)$|^(?:\w+ )?(?:format|schema)$"
    r"|例如|示例|例えば|zum beispiel|por ejemplo|par exemple|например"
)
