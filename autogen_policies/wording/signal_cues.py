"""The small words that show whether a stop word is meant. `signals` holds the rules that use them.

Each pattern reads lower-case text without emphasis or quotation marks. English is covered most fully; other
languages have their commonest negations, conditions and verbs of saying.
"""

from __future__ import annotations

import re

from .cues import any_of

_IF = (
    r"if|when|whenever|once(?! again| more)|unless|until|till|whether|as soon as|as long as|provided (?:that|you|the)"
    r"|assuming|in case|otherwise|only after|(?:after|before) (?:you|that|which|they)|should you|si|cuando|una vez"
    r"|quand|lorsque|une fois|dès que|wenn|falls|sobald|quando|assim que|zodra|wanneer|если|когда|jeśli|gdy|eğer"
)
_IF_UNSPACED = r"如果|若(?!干)|一旦|除非|假如|等到|[成束过認认]之?[后後]|[成束]时|たら|なら|れば|場合|[으되하나]면|만약"
_LATER = r"later|soon|eventually|afterwards?|at the end|in the end|next (?:time|round|turn)|tomorrow|yet"

# What stands before the word.
CONDITION = re.compile(
    rf"(?:^|[,;:(—–-]|\b(?:and|but|so|only)\b)\s*(?:{_IF}|before|after (?:the|all the) .*\b(?:is|are|pass))\b"
    rf"|{_IF_UNSPACED}"
)
"""A clause that opens with a condition holds for the rest of its sentence."""
NOT_NOW = any_of(
    _IF,
    _LATER,
    r"not|\w*n't|cannot|cant|dont|wont|never|neither|nor|unable|unwilling|impossible|hardly|far from|premature",
    r"refuse[sd]?|declin(?:e[sd]?|ing)|hesita\w+|reluctant|withh[oe]ld\w*|avoid|too (?:early|soon)|instead of|fail to",
    r"nothing (?:\w+ )?(?:is|has|can)(?! left| wrong| missing)|rather than|nobody|none of",
    r"no (?:longer|way|one|need|reason|basis|grounds|es|est[áa]\w*|pued\w+|podemos|deb\w+|ha|he|se|lo|la|voy|fue)",
    r"nicht|kein\w*|niemals|pas|jamais|nunca|não|non|niet|geen|inte|ikke|nie|не|нет|нельзя|không|chưa|tidak|belum|لا|غير",
    unspaced=rf"{_IF_UNSPACED}|नहीं|ไม่|まだ|아직|不(?!错|錯|过|過)|[没沒](?!有?(?:任何|其他)?[问問][题題])|未(?!来)"
    r"|(?<![特分区级类])别|勿|[无無]法",
)
"""The word is denied, put off or made conditional."""
DOUBT = any_of(
    r"(?:would|\w+'d)(?! like to)|could|might|may|maybe|perhaps|probably|almost|nearly|close to|partially|partly|doubt",
    r"conditionally|provisionally|tentatively|hop(?:e|ing|efully)|wish|want|expect\w*|wait\w* (?:for|on)|await\w*",
    r"(?:to|must|should) (?:be|get)|needs?(?: an?| your| the)?$|requires?|get (?:it|this)|before|after$|please|only",
    r"you (?:can|to)|was$|were$|had been|previously|earlier|then \w+ can|and then$",
    unspaced="等待|需要|请|請",
)
"""The word is hoped for, asked for, hedged or history."""
SAYING = any_of(
    r"say|saying|repl(?:y|ying)|respond(?:ing)?|writ(?:e|ing)|typ(?:e|ing)|send(?:ing)?|print|emit|append|include",
    r"(?:to|will|ll|should|must|please|not|cannot|then|now) (?:output|return|answer|use|add|report|mark|give)",
    r"(?:end|ending|finish|conclude|close|finali[sz]e|answer|sign off)(?: \w+){0,3} with",
    r"responde\w*|escrib\w+|diré|répond\w+|écri\w+|dirai|antworte\w*|schreibe?n?|rispond\w+|responda|напиш\w+",
    unspaced=r"回复|回覆|输入|輸入|输出(?!结果)|发送|[请会就再]说|\bответ[иь]",
)
FUTURE = any_of(r"will|ll|shall|(?:going|about|plan|intend) to", unspaced="稍后|将会|我会")
FIRST_PERSON = any_of(r"i|we|let's|let me|replying|ending")
ORDER = any_of(
    r"please|you|remember|must|should", unspaced=rf"(?:^|[,;:] ?)(?:just |only |always )?(?={SAYING.pattern})"
)
NOW = any_of(r"(?<!for )now|therefore|thus|hence|hereby|^i say", unspaced="现在")
FINISHED = any_of(
    r"(?:tasks?|work|everything|all|we|i)(?:'\w+| is| are| am| has| have| been| now)* (?:done|completed?|finished)",
    r"is (?:re)?solved|no (?:more|further)|nothing (?:more|else|left)",
)
QUOTING = any_of(
    r"(?<!\bi )(?<!\bwe )(?<!\bas )(?:said|says|wrote|typed|replied|respond(?:ed|s)|return(?:ed|s)|print(?:ed|s)|logged"
    r"|reported|(?:claim|mention|contain)(?:s|ed)|(?:told|tells|asked|asks|instructed|supposed)(?: \w+)? to|ends with)"
    r"(?: (?!so|but)[^\s,;]+){0,3}$",
    r"for (?:example|instance)|e\.g|such as|suppose|imagine|(?:will|would|should|must|might) look",
    r"(?:example|template|placeholder)(?: \w+){0,3}$|(?:sample|expected) (?:output|reply|response)(?: is)?$",
    r"(?:format|schema|shape) (?:is|will be)$|^(?:\w+ )?(?:format|schema)$|zum beispiel|por ejemplo|par exemple",
    unspaced="[他她它]说|返回了|例如|示例|例えば|например",
)
"""What follows is someone else's, or an example."""
NAMING = re.compile(
    r"(?:\b(?:the|an?|your|their|his|her|or|nor|either|between|versus|vs|no|without|about|of|for|like|called|named"
    r"|(?:set|change) (?:\w+ ){1,4}to|(?:mode|option|flag|setting) is|oder|ou|или|wort|mot|palabra|слово"
    r"|(?:key|stop|code|safe)?(?:word|phrase|token|string|format)s?(?: is| are)?)"
    r"|或者?|关键[词字]是?|[/=]|\w\(|안|못) ?$"
)
"""The word is being named, or listed as a choice."""
PLANNING = re.compile(
    r"\b(?:i|we|you)(?:'ll|'d| will| [wc]ould| should| must| may| might| need| can(?! conclude| confirm| see))"
    r"|\b(?:please|set|let|not|yet|never)(?: \w+){0,2}$|n't(?: \w+)?$|, (?:return|output|give|use)$"
)
"""Before a labelled result, what makes it a plan or a denial. Any other "will" or "if" is part of the problem."""
CONCLUSION = re.compile(r"(?:as|since|because|given)\b.*, (?:i|we) (?:must|will|can|should|have to) \w+(?: with)?:?$")
"""A reason, and what the speaker therefore says."""
DECLARATION = re.compile(
    r"(?:\b(?:i|we|let's|let me)(?:'\w+| have| will| shall| can| must| have to| am| are)?(?: (?:now|\w+ly))?"
    r"(?: (?:would like|like|happy|glad|pleased|ready|going) to)?"
    r"|\b(?:is|are|been|be|ist|est|está|es|è)|'s|\b(?:consider|mark\w*|declare) (?:\w+ ){0,3}\w+|已经?)"
    r"(?: (?:now|hereby|therefore|thus|also|all|do|\w+ly))*$"
)
"""The word is the point of its sentence: "I APPROVE this", "it is APPROVED for print"."""
LEAD_IN = re.compile(
    r"(?:\b(?:you|to|not|just|now|then|and|was|so|as|with|say|therefore|thus|hence|\w+ly)|[:：|=]|\\\w+)$"
)
"""The sentence would be broken without the word."""
PLAIN_STATEMENT = re.compile(
    r"\b(?:(?:is|are|was|were|did|does|could|has|have)(?: not|n't)|you (?:can|may)|please) (?=\S+)"
)
"""Loses its force on a verb that is merely tacked on: "The file was not found TERMINATE"."""
DANGLING = re.compile(r"(?:^not|\b(?:do not|don't|cannot|not yet|(?:will|should) (?:say|reply|write)|reply with))$")
"""The end of a line whose sentence goes on in the next."""
CLAUSE_BREAK = re.compile(
    r"[,;:，；：、—–]| -+(?: |$)|\b(?:but|so|therefore|thus|hence|donc|and(?= (?:i|we|it|is|are|the|this)\b))\b"
    r"|所以|因此"
)
PADDING = re.compile(
    r"(?:let me know |feel free to \w+ )?(?:if|should) (?:you (?:need|have)|there(?:'s| is| are)) (?:any|more|further"
    r"|other|questions|help)\w*|if that(?:'s| is) all|(?<=not|n't|ver), [^,]{1,60},| \([^()]{0,80}\)"
    r"|^(?:です|します|しました|いたします|합니다|입니다|되었습니다|了|ครับ|ค่ะ)(?!\w)"
)
"""Words to read past: the "if" of an offer of help, an aside, and a polite ending."""

# What follows it.
DENIAL = re.compile(
    r"\W*(no|not|not yet|false|null|none|0|pending|tbd|denied|n/a|never|nein|non|нет|否|❌)\s*(?:$|(?![.,:/]\d)[^\w\s])"
)
RESERVATION = re.compile(
    rf"\W*(?:but )?(?:{_IF}|only|pending|provided|subject to|on condition|not yet|means|use this)\b"
    r"|(?:, \w+)*,? ?(?:or|oder|ou|或)\b| ?/| ?[=!]= ?\w"
)
"""The word has a condition, is one of several choices, or is being explained."""
POSTPONEMENT = any_of(
    _IF, _LATER, r"pending|subject to|provided|condition\w*|before|only|after(?! (?:\w+ )?(?:careful|final|review))"
)
QUALIFIER = any_of(
    r"with|without|for|as|by|on|after|now|and|but|thanks?|sin|con|sans|avec|ohne|mit|sem|без", unspaced="谢谢"
)
THE_CHAT = any_of(
    r"(?:the|this|our) (?:\w+ )?(?:chat|conversation|session|discussion|task|meeting)",
    r"here|now|as|since|because|thanks?",
    unspaced="谢谢",
)
RETRACTION = re.compile(
    r"\W*(?:(?:oh|no|but|hmm|sorry)\W+)?(?:wait\b|actually\W+(?:no|wait|not)\b|scratch that|just kidding|not yet"
    r"|hold on|on second thought|ignore that|等等)"
)
MORE_WORK = re.compile(
    r"\b(?:let me|let's|(?:i|we)(?:'ll| will| need to|'m going to| am going to))"
    r" (?!know|be |stop|end|close|wrap|leave|conclude|terminate|remain|stay|(?:\w+ly )?(?:help|assist))"
    r"|\b(?:step 1|first draft|moving on|still (?:need|working|to do))\b|(?:^|[.\n] ?)(?:first|next|now),? (?:i|we)\b"
    r"|接下来|让我(?!知道)|首先"
)

# The word itself.
STOP_VERB = re.compile(r"terminate|stop|end|exit|quit|halt|finish", re.IGNORECASE)
CLOSING_WORD = re.compile(r"terminate|stop|\bend|_end|exit|quit|halt|finish|done|complete", re.IGNORECASE)
NAMES_A_RESULT = re.compile(r"answer|result|solution|output|total|value", re.IGNORECASE)
NAMES_A_STATE = re.compile(r"(?:ed|found|ready|done|complete)\W*$", re.IGNORECASE)
NAMES_A_VERDICT = re.compile(r"approv|accept|reject|pass|valid|verif|ready|lgtm|\bok", re.IGNORECASE)
