"""Tells a signal that is given from one that is only talked about, and takes it out of a reply.

The rules read the sentence around the signal, and never more than a few hundred characters, so their cost does
not grow with the message. Layout decides first, which works in any language: a word that is a sentence by itself
is a signal. Only a word inside a sentence needs the vocabulary in `signal_cues`.
"""

from __future__ import annotations

import re
from typing import NamedTuple

from . import signal_cues as cues

_WINDOW = 400
_LONGEST_SIGN_OFF = 250
_LONGEST_AFTERWORD = 1000

_SENTENCE_END = re.compile(r"(?<!e\.g)(?<!i\.e)[.!?…؟।][\"'”’*_)\]}`]*(?:\s|$)|[。！？\n]|\.(?=[*_]*$)")
_DECORATION = re.compile(r"</?\w{1,12}>|(?<!\w)'|'(?!\w)|[*_`\"“”„‘«»「」『』【】\[\]<>#{}\ufe0f\u200b\ufeff]")
_FENCE_ABOVE = re.compile(r"\n(?:```|~~~)\w*\s*\Z")
_NOT_ITS_OWN_LINE = re.compile(r"\s*(?:>(?!>>)|//|(?:[-*+] )?\[ \])|.*(?:<!--|\S  #|\S //) ?$")
"""The start of a line that makes the rest a quotation, an unticked box or a comment."""
_PLAN_STEP = re.compile(r"\s*(?:[Ss]tep )?\d{1,2}[.):] *")
_QUOTATION = re.compile(r"""(?<=\S )(?:"[^"]*"|“[^”]*”|«[^»]*»|`[^`]*`)|(?<=\S)「[^」]*」""")
_BOXED = re.compile(
    r"(?:[*_:=\s}]|\\[ ,;]|\\q?quad){0,8}(?:\$\$?|\\[(\[])?\s?\\{0,2}boxed\{(?![_<.…}]|\w*(?:answer|value))"
)
_OPENS_A_LABEL = re.compile(r"(?:\*\*|__|\\[a-z]+\{)\Z")
_MARKUP = [
    (re.compile(rf"{opening}\s*\Z"), re.compile(rf"([.!:]?)\s*{closing}"))
    for opening, closing in [
        (r"\\[a-z]+(?:\{\w+\})?\{", r"\}"),
        (r"\$\$?", r"\$\$?"),
        (r"\\[(\[]", r"\\[)\]]"),
        (r"<\w{1,12}(?: [^<>]*)?>", r"</\w{1,12}>"),
        (r"\[", r"\]\([^\s()]*\)"),
    ]
]
_LONGEST_MARKUP = 80
_BOLD_VALUE = re.compile(r"[*_]{0,2}(?: ?[:=][*_ ]{0,3}[^\s<.…]| [-$€£]?\d)")

_EMPTIED_FENCE = re.compile(r"(?:```|~~~)\w*\s+(?:```|~~~)\Z")
_WRAPPERS = dict(zip("*_`\"'“‘«「[(<【", "*_`\"'”’»」])>】", strict=True))
_OPENING_MARKS = re.compile(f"[{re.escape(''.join(_WRAPPERS))}]+$")
_TAGS = re.compile(r"</?\w{1,12}>")
_SEPARATOR = re.compile(r"\A[ \t]*[.!。！:：,;=]*[ \t]*(?:[—–→-]>? |[—–→])?")
_OPENS_A_PHRASE = re.compile(r"(?:^\W*|\s[*_`\"'“(\[]+|\{)\Z")


class _Place(NamedTuple):
    """The surroundings of a word. All but the first three are plain lower-case text."""

    head: str
    word: str
    tail: str
    lead_in: str
    """The line above, if it introduces this one."""
    before: str
    after: str
    rest: str
    """What follows the sentence."""
    is_question: bool

    @classmethod
    def of(cls, text: str, start: int, end: int) -> _Place:
        head, tail = _unwrapped(text[max(0, start - _WINDOW) : start], text[end : end + _WINDOW].removeprefix("```"))
        above, _, line = _FENCE_ABOVE.sub("\n", head).rpartition("\n")
        before, previous = _last_sentence(line), "" if _has_words(line) else _last_sentence(above.rstrip())
        lead_in = previous if previous.endswith((":", "：")) else ""
        before = previous if cues.DANGLING.search(previous) else before
        ending = _SENTENCE_END.search(tail)
        after, rest = (tail[: ending.start()], tail[ending.end() :]) if ending else (tail, "")
        # "APPROVED, anything else?" asks about something else.
        asks = ending and ending[0][0] in "?？؟" and not re.match(r"\W*[,;，—–-] ?\w+ \w", after)
        return cls(head, text[start:end], tail, lead_in, before, _plain(after), _plain(rest), bool(asks))

    @property
    def line(self) -> str:
        """What stands before the word on its line."""
        return self.head.rpartition("\n")[2]

    @property
    def labels_a_result(self) -> bool:
        """Whether markup ties the word to a value: it stands before a box, or opens a bold phrase that holds one."""
        opens_a_label = _OPENS_A_LABEL.search(self.head[-20:])
        return bool(_BOXED.match(self.tail) or (opens_a_label and _BOLD_VALUE.match(self.tail)))


def is_signal(text: str, start: int, end: int) -> bool:
    """Whether the speaker means the word at `text[start:end]`."""
    place = _Place.of(text, start, end)
    if place.is_question or _is_set_apart(place) or _is_quoted(place.lead_in, place) or _is_denied(place):
        return False
    is_meant = (place.labels_a_result and _is_stated(place)) or (not _is_withheld(place) and _is_the_point(place))
    return is_meant and not _is_overtaken(place, text[end : end + 2 * _LONGEST_AFTERWORD].strip())


def is_printed_signal(text: str, start: int, end: int) -> bool:
    """The same for a program's output, where a word that opens its line may run on: "ALL TESTS PASSED in 3s"."""
    place = _Place.of(text, start, end)
    if _has_words(place.line) or cues.STOP_VERB.fullmatch(place.word):
        return is_signal(text, start, end)
    return not (place.is_question or _is_denied(place) or cues.RESERVATION.match(place.after))


def is_only_shown(text: str, start: int, end: int) -> bool:
    """Whether the data at `text[start:end]` is an example, a quotation or a promise, and not the speaker's reply."""
    place = _Place.of(text, start, end)
    is_open = (place.is_question and not place.after) or cues.RESERVATION.match(place.after)
    is_code = _NOT_ITS_OWN_LINE.match(place.line) or re.search(r"(?:= ?|\w\(|\breturn )$", place.line)
    is_a_subject = re.match(r"(?:is|was|would|will)\b(?! (?:the |my )?(?:final )?(?:answer|result))", place.after)
    return bool(is_open or is_code or is_a_subject) or _is_quoted(place.before or place.lead_in, place)


def _is_set_apart(place: _Place) -> bool:
    """Whether markup makes the word someone else's, struck out, a step of a plan, or part of a longer quotation."""
    left, right = place.line, place.tail.partition("\n")[0]
    is_a_step = _PLAN_STEP.fullmatch(left) and re.search(r"(?im)^\W*(?:step )?1\b", place.head)
    if is_a_step or _NOT_ITS_OWN_LINE.match(left) or (left.count("~~") % 2 and "~~" in right):
        return True
    return any("\0" in quotation and _has_words(quotation) for quotation in _QUOTATION.findall(f"{left}\0{right}"))


def _is_quoted(lead: str, place: _Place) -> bool:
    """Whether `lead` presents what follows as an example, as another's words, or as something to say later."""
    lead = lead.rstrip(":： ")
    clause = _last_clause(lead)
    if cues.QUOTING.search(lead):
        return True
    if not cues.SAYING.search(clause):
        return bool(cues.FUTURE.search(clause) and cues.POSTPONEMENT.search(lead))
    if cues.CONDITION.search(lead) or cues.NOT_NOW.search(clause) or cues.POSTPONEMENT.search(place.after):
        return True
    return bool(cues.MORE_WORK.search(place.rest) if cues.FIRST_PERSON.search(clause) else cues.ORDER.search(lead))


def _is_denied(place: _Place) -> bool:
    """Whether a "no" follows the word, and is not the result that it labels."""
    word, denial = place.word, cues.DENIAL.match(place.after)
    if denial is None or word.endswith(":"):
        return False
    if denial[1] in ("none", "null", "n/a"):
        return bool(cues.NAMES_A_VERDICT.search(word) or cues.STOP_VERB.fullmatch(word))
    is_a_value = denial[1] == "0" or (denial[1] in ("no", "false") and not cues.NAMES_A_STATE.search(word))
    return not (is_a_value and cues.NAMES_A_RESULT.search(word))


def _is_stated(place: _Place) -> bool:
    """Whether a labelled result is given here and now."""
    before = place.before
    if cues.CONDITION.search(before) and before.endswith((",", "then", ":")):
        return False
    is_talked_about = any(cue.search(before) for cue in (cues.PLANNING, cues.SAYING, cues.QUOTING))
    return bool(cues.CONCLUSION.match(before) or not is_talked_about)


def _is_withheld(place: _Place) -> bool:
    """Whether the words before it negate the signal, set a condition on it, or merely name it."""
    sentence, clause = place.before, _last_clause(place.before)
    if cues.CONDITION.search(sentence.rpartition(";")[2]) or cues.QUOTING.search(sentence):
        return True
    if sentence.endswith((":", "：")):
        label = sentence[:-1]
        return bool(cues.NAMING.search(label) or cues.DANGLING.search(label)) or _is_quoted(sentence, place)
    if cues.STOP_VERB.fullmatch(place.word) and not (cues.LEAD_IN.search(clause) or cues.DECLARATION.search(clause)):
        clause = cues.PLAIN_STATEMENT.sub("", clause)
    if any(cue.search(clause) for cue in (cues.NOT_NOW, cues.DOUBT, cues.NAMING)):
        return True
    # "I will reply TERMINATE" is a promise, unless the speaker shows that the moment has come.
    is_due = cues.NOW.search(f"{sentence} {place.after}") or cues.FINISHED.search(_plain(place.head))
    is_announced = cues.SAYING.search(clause) or cues.FUTURE.search(clause)
    return bool(is_announced) and not (is_due and cues.FIRST_PERSON.search(clause))


def _is_the_point(place: _Place) -> bool:
    """Whether the words after it leave the signal standing."""
    word, after, clause = place.word, place.after, _last_clause(place.before)
    if word.endswith(":"):  # It announces the answer, which may say anything.
        return True
    if cues.RESERVATION.match(after) or (clause and after.startswith("=")):  # "Set DONE = 1" names a variable.
        return False
    opens_a_sentence = not clause and (not word[-1].isalnum() or re.match(r"\W*(?:[A-Z][a-z ]|\d)", place.tail))
    if not after[:1].isalnum() or opens_a_sentence:
        return True
    if cues.POSTPONEMENT.search(cues.CLAUSE_BREAK.split(after)[0]):
        return False
    if cues.STOP_VERB.fullmatch(word):  # "TERMINATE the instance" is about something else.
        return bool(cues.THE_CHAT.match(after))
    is_a_headline = len(clause.split()) <= 1 and cues.QUALIFIER.match(after)  # "Code APPROVED for merge"
    return bool(is_a_headline or cues.DECLARATION.search(place.before))


def _is_overtaken(place: _Place, afterword: str) -> bool:
    """Whether the speaker takes the signal back, or says that it is the end and then gets to work."""
    if cues.RETRACTION.match(place.rest) or cues.RETRACTION.match(place.after):
        return True
    # After a verdict, reasons and next steps are to be expected.
    if cues.CLOSING_WORD.search(place.word) and cues.MORE_WORK.search(f"{place.after}. {place.rest}"):
        return True
    if not cues.STOP_VERB.fullmatch(place.word) or afterword.startswith(":"):
        return False
    if _has_words(place.head):
        return len(afterword) > _LONGEST_AFTERWORD
    return len(afterword) > _LONGEST_SIGN_OFF or "```" in afterword


def without_words(text: str, spans: list[tuple[int, int]]) -> str:
    """`text` less the words at `spans`, but for any that is part of a sentence."""
    for start, end in reversed(spans):
        if not _is_part_of_a_sentence(_Place.of(text, start, end)):
            text = _closed_up(*_unwrapped(text[:start], text[end:]))
    text = text.strip()
    emptied = _EMPTIED_FENCE.search(text, max(0, len(text) - 40))
    return text[: emptied.start()].rstrip() if emptied else text


def _is_part_of_a_sentence(place: _Place) -> bool:
    """A word that is tacked on, or labels a result, is not."""
    if place.labels_a_result:
        return False
    if not _has_words(place.before):
        return place.tail.lstrip("*_, ")[:1].islower() and place.word[-1].isalnum()
    is_joined = not place.word.isascii() and place.head[-1].isalpha()
    is_led_into = cues.LEAD_IN.search(place.before) or cues.DECLARATION.search(place.before)
    is_a_headline = re.fullmatch(r"[a-z]+(?: [a-z]+)?", place.before) and cues.NAMES_A_STATE.search(place.word)
    return bool(_has_words(place.after) or is_joined or is_led_into or is_a_headline)


def _closed_up(head: str, tail: str) -> str:
    """The text on both sides of a word, less the emphasis and punctuation that were the word's."""
    left, right = head.rpartition("\n")[2], tail.partition("\n")[0]
    if not _has_words(_TAGS.sub("", left + right)) and "```" not in left:
        head, tail = head.removesuffix(left), tail[len(right) + 1 :]
        return head + (tail.lstrip("\r\n") if head.endswith(("\n\n", "\n\r\n")) else tail)
    if wrapped := _OPENING_MARKS.search(left[-8:]):
        closing = re.escape("".join(_WRAPPERS[mark] for mark in reversed(wrapped[0])))
        if closed := re.match(rf"[.!:。！]?{closing}", tail):
            head, tail, left = head.removesuffix(wrapped[0]), tail[closed.end() :], left.removesuffix(wrapped[0])
    if _has_words(tail.partition("\n")[0]):
        # What follows takes the word's place, inside any markup that the word opened.
        space = "" if _OPENS_A_PHRASE.search(left[-40:]) or head[-1:].isspace() or not head[-1:].isascii() else " "
        return head + space + _SEPARATOR.sub("", tail, count=1)
    head = head.rstrip(" \t")
    if head.endswith(tuple(".!?。！？")):
        return head + tail.lstrip(".!。！")
    return head.rstrip(",，;—–- ") + tail


def _unwrapped(head: str, tail: str) -> tuple[str, str]:
    """The text on both sides of a word, less any LaTeX, HTML or link that holds the word and nothing else."""
    for opening, closing in _MARKUP * 2:  # Twice, for markup within markup.
        if (closed := closing.match(tail)) and (opened := opening.search(head, max(0, len(head) - _LONGEST_MARKUP))):
            head, tail = head[: opened.start()], closed[1] + tail[closed.end() :]
    return head, tail


def _has_words(text: str) -> bool:
    return any(map(str.isalnum, text))


def _plain(text: str) -> str:
    return cues.PADDING.sub("", " ".join(_DECORATION.sub(" ", text.replace("’", "'")).lower().split()))


def _last_sentence(text: str) -> str:
    return _plain(_SENTENCE_END.split(text)[-1])


def _last_clause(sentence: str) -> str:
    return cues.CLAUSE_BREAK.split(sentence)[-1].strip()
