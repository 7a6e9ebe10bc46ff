"""What a result says of itself, and which parts of it change by themselves.

That it failed, that the failure may pass, or that a job is under way are hints, mostly in English, that move a
threshold by a lap or two. Ids and times are masked, so that they do not make a result look new. Other digits stay,
because they are how progress shows. So does the date of a timestamp, which may be a cursor.
"""

from __future__ import annotations

import re
from collections.abc import Iterator

from ..core.message import Result
from .remark import is_small_talk

_OPENING = 200
_FIRST_LINE = 100
_FAILURE = re.compile(
    r"\W{0,8}(?:(?:error|fatal|fail(?:ed|ure)?|invalid|cannot|could not|unable|traceback|erreur|fehler|erro|errore"
    r"|ошибка|오류|(?:access|permission) denied|(?:http )?(?:401|403|50\d):? (?:unauth|forb|internal|bad|service)\w*)\b"
    r"|usage: [\w./-]+ \[)"
)
# Each branch opens with a plain character, which makes the search fast.
_FAILURE_WITHIN = re.compile(
    r" (?<=\d )(?<!\b0 )(?:failed|errors?)\b|failed[:.]| (?:error occurred|encountered an error)|错误|失败|エラー"
    r"|: (?:command not found|no such file|permission denied|syntax error|cannot |invalid |missing |unknown "
    r"|unrecognized |unexpected |illegal )"
)
_VERDICT = re.compile(r"\W{0,8}\w{0,12}\W{0,8}")
_PASSING = re.compile(
    r"time[d ]{0,2}out|\bbusy\b|rate.?limit|too many requests|temporar|unavailable|overloaded|try again|\bretry"
    r"|connection ?(?:error|reset|refused|aborted)|\b(?:429|50[234])\b(?![.,]?\d)|\blocked\b|not ready",
)
_LASTING = re.compile(
    r"not ?found|no such|does(?: not|n't) exist|invalid|denied|forbidden|unauthori[sz]ed|argument|validation"
    r"|(?:Type|Value|Key|Name|Syntax|Attribute|Index)Error|by zero|insufficient|not enough",
    re.IGNORECASE,
)
_UNDER_WAY = re.compile(
    r"\d ?[%％]|\d ?(?:/|of|out of) ?\d|percent|progress|remaining|\b(?:running|pending|queued|processing|waiting)\b"
    r"|loaded|copied|processed|received|written|indexed|scanned|so far|epoch",
)
_NOTHING = re.compile(
    r"\W{0,8}(?:none|null|404)?\W{0,8}$|.{0,40}?(?:\b(?:no|0) (?:result|match|hit)|not found|nothing)", re.IGNORECASE
)
_GOOD_NEWS = re.compile(r"\b(?:ok|pass(?:ed|es)|succe\w+|done|saved)\b", re.IGNORECASE)
_SHORTEST_OUTPUT = 20
_DATA_MARK = re.compile(r"[/\[({]")
_PRINTS = re.compile(r"\b(?:print|select|grep|find)\b", re.IGNORECASE)
_LEAVES_A_FILE = re.compile(r"save|write|dump|\.to_(?:csv|excel)|plt\.")
_FRAMES = re.compile(r'  File "(?<=\n  File ").*\n(?:    .*\n)*')
_BARE_EXCEPTION = re.compile(r"\n\w{0,80}(?:Error|Exception)\r?$", re.MULTILINE)
# Each opens with plain letters, for speed. Leaving out the first letter lets it be a capital.
_COUNTERS = (re.compile(r"(line) (?<=\bline )\d+"), re.compile(r"(ttempt) #?\d+"), re.compile(r"(etry after) \d+"))

_IS = r"""\\?["']?[ ]?[:=#]?[ ]?\\?["']?"""
_CLOCK = r"\d\d:\d\d:\d\d(?:[.,]\d{1,9})?"
# For lower-case ASCII. Each quantifier is bounded, so a scan takes linear time. The lookaheads only make it fast.
_VOLATILE = re.compile(
    rf"""
    t(?<=\dt){_CLOCK}
    | (?<![a-z0-9])(?=[a-z0-9])(?:
        (?=[0-9a-f]{{8}})(?:
            [0-9a-f]{{8}}(?:-[0-9a-f]{{4}}){{3}}-[0-9a-f]{{12}}
            | (?=\d{{0,63}}[a-f])(?=[a-f]{{0,63}}\d)[0-9a-f]{{8,64}}(?![a-z0-9])
        )
        | (?=\d)(?:0x[0-9a-f]{{8,16}} | (?<=\d[ ]){_CLOCK} | (?<=\[){_CLOCK}(?=\]))
        | tmp(?:(?<=[/\\]tmp)[a-z0-9_]{{8}} | \.[a-z0-9]{{10}})\b
        | (?:req|msg|call|run|txn|trace)[_-](?=[a-z]{{0,40}}\d)[a-z0-9]{{6,64}}
        | (?:(?:request|req|trace|span|correlation|message|msg)[ _-]?id|pid|nonce)(?![a-z]){_IS}[\w-]{{1,64}}
        | (?:timestamp|ts|time|now|at){_IS}(?:1\d{{9}}(?:\d{{3}})?(?:\.\d{{1,9}})?|{_CLOCK})(?!\d)
        | (?:took|elapsed|duration|latency)\w{{0,12}}{_IS}\d{{1,9}}(?:\.\d{{1,20}})?
        | (?:in|after)[ ](?:\d{{1,9}}\.\d{{1,9}}[ ]?(?:s|sec|seconds)|[\d.]{{1,12}}[ ]?ms)\b
    )
    """.encode(),
    re.VERBOSE,
)
_RECEIPT = re.compile(rf"(?:(?:\b|_)(?i:s?id)|(?<=[a-z])I[dD])\b{_IS}[\w-]{{1,64}}|#\d+")
_DIGITS_AS_ZEROS = bytes.maketrans(b"123456789", b"0" * 9)
_REACH = 40
_SCANNED_AT_EACH_END = 16_000
_WORD = re.compile(r"[^\W\d_]{2}")
_NUMBER = re.compile(r"\d+")


def reads_as_failure(text: str) -> bool:
    """Whether output that no exit code or "Error:" marks as a failure still opens like one."""
    opening = text[:_FIRST_LINE].lower()
    return bool(_FAILURE.match(opening) or _FAILURE_WITHIN.search(opening.partition("\n")[0]))


def describes_a_failure(text: str) -> bool:
    """A bare "invalid" or "failed" does not: it is a checker's verdict on one item, and many items may earn it."""
    return reads_as_failure(text) and not _VERDICT.fullmatch(text)


def is_failure(result: Result) -> bool:
    return result.failed or reads_as_failure(result.text)


def says_it_will_pass(error: str) -> bool:
    return _PASSING.search(_ends(error).lower()) is not None


def invites_retry(text: str, *, failed: bool, is_code: bool) -> bool:
    """Whether the same call may well succeed next time. A tool's error has the benefit of the doubt."""
    if not failed:
        return len(text) <= _OPENING and says_it_will_pass(text)
    return says_it_will_pass(text) or not (is_code or _LASTING.search(_ends(text)))


def is_under_way(text: str) -> bool:
    return len(text) <= 2 * _OPENING and _UNDER_WAY.search(text.lower()) is not None


def found_nothing(text: str) -> bool:
    return len(text) <= _OPENING and _NOTHING.match(text) is not None


def is_all_it_gave(code: str, output: str) -> bool:
    """Whether the code was run for its output. Silence is an answer only from code that asks for one."""
    is_good_news = _GOOD_NEWS.search(output, 0, 5 * _OPENING)
    return bool(output or _PRINTS.search(code)) and not is_good_news and not _LEAVES_A_FILE.search(code)


def looks_printed(text: str) -> bool:
    """Whether this is what a program printed, rather than a remark."""
    if text.endswith((".", "!", "?", "。", "！", "？")):
        return False
    return (
        not text or _DATA_MARK.search(text) is not None or (len(text) >= _SHORTEST_OUTPUT and not is_small_talk(text))
    )


def gist(error: str) -> str:
    """An error less what an edit that fixes nothing would change: line and attempt numbers, a traceback's frames."""
    # A bare AssertionError says nothing, so only its frames tell one from another.
    if "  File " in error and not _BARE_EXCEPTION.search(error):
        error = _FRAMES.sub("", error)
    for counter in _COUNTERS:
        error = counter.sub(r"\1", error)
    return steady(error)


def headline(error: str) -> str:
    """The part of an error that a person would quote."""
    return error.partition("Code output:")[2].replace("Traceback (most recent call last):", "").strip() or error


def _ends(text: str) -> str:
    return f"{text[:_OPENING]} {text[-_OPENING:]}"


def steady(text: str) -> str:
    """`text` less its ids, times and temporary names. Where they are all that it says, they are the result."""
    masked = _masked(text)
    return (masked if _WORD.search(masked) else text).strip()


def without_receipts(text: str) -> str:
    """What a write answered, less the id that it gave to the thing it made."""
    return _RECEIPT.sub("#", text[:_SCANNED_AT_EACH_END]) + text[_SCANNED_AT_EACH_END:]


def without_numbers(text: str) -> str:
    return _NUMBER.sub("#", _masked(text))


def numbers_in(text: str) -> tuple[int, ...]:
    """The numbers of a short text that are not volatile."""
    return tuple(map(int, _NUMBER.findall(_masked(text))))


def _masked(text: str) -> str:
    """The middle of a huge result is kept as it is: ids and times sit in headers and footers, and the scan is slow."""
    end = _SCANNED_AT_EACH_END
    if len(text) > 2 * end:
        return _masked(text[:end]) + text[end:-end] + _masked(text[-end:])
    plain = text.encode("ascii", "replace").lower()  # One byte to a character, so positions carry over.
    kept, position = [], 0
    for start, stop in _suspect_stretches(plain):
        for found in _VOLATILE.finditer(plain, start, stop):
            kept.append(text[position : found.start()])
            position = found.end()
    return "#".join([*kept, text[position:]])


def _suspect_stretches(plain: bytes) -> Iterator[tuple[int, int]]:
    """A volatile part holds a digit or "tmp", so only the text within reach of those needs a scan."""
    clues = plain.translate(_DIGITS_AS_ZEROS).replace(b"tmp", b"000")
    stop = 0
    while (first := clues.find(b"0", stop)) >= 0:
        last = first
        while (further := clues.rfind(b"0", last + 1, last + 2 * _REACH + 1)) >= 0:
            last = further
        stop = last + _REACH
        yield max(0, first - _REACH), stop
