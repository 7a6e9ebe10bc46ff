"""Tells a signal that is given from one that is only talked about, and takes it out of a reply.

The rules read the sentence around the signal, and never more than a few hundred characters, so their cost does
not grow with the message. Layout decides first, which works in any language: a word that is a sentence by itself
is a signal. Only a word inside a sentence needs the vocabulary in `cues`.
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
_QUESTION = re.compile(r"[?？؟]")
_NOT_ITS_OWN_LINE = re.compile(r"\s*(?:>(?!>>)|//|(?:[-*+] )?\[ \])")
_COMMENT = re.compile(r"(?:<!--|\S {2}#|\S //) ?$")
_PLAN_STEP = re.compile(r"(?:step )?\d{1,2}[.):](?: (?:then|finally),?)?")
_BOXED = re.compile(
    r"(?:[*_:=\s}]|\\[ ,;]|\\q?quad){0,8}(?:\$\$?|\\[(\[])?\s?\\{0,2}boxed\{(?![_<.…}]|\w*(?:answer|value))"
)
_OPENS_A_LABEL = re.compile(r"(?:\*\*|__|\\[a-z]+\{)\Z")
_MARKUP = [
    (re.compile(rf"{opening}\s*\Z"), re.compile(rf"([.!:]?)\s*{closing}"))
    for opening, closing in [
        (r"\\[a-z]+(?:\{\w+\})?\{", r"\}"),
        (r"\$\$", r"\$\$"),
        (r"\$", r"\$"),
        (r"\\[(\[]", r"\\[)\]]"),
        (r"<\w{1,12}(?: [^<>]*)?>", r"</\w{1,12}>"),
        (r"\[", r"\]\([^\s()]*\)"),
    ]
]
_LONGEST_MARKUP = 80
_BOLD_VALUE = re.compile(r"[*_]{0,2}(?: ?[:=][*_ ]{0,3}[^\s<.…]| [-$€£]?\d)")
_ENCLOSURES = (("`", "`"), ('"', '"'), ("“", "”"), ("「", "」"), ("«", "»"))

_EMPTIED_FENCE = re.compile(r"(?:```|~~~)\w*\s+(?:```|~~~)\Z")
_WRAPPERS = dict(zip("*_`\"'“‘«「[(<【", "*_`\"'”’»」])>】", strict=True))
_OPENING_MARKS = re.compile(f"[{re.escape(''.join(_WRAPPERS))}]+$")
_TAGS = re.compile(r"</?\w{1,12}>")
_SEPARATOR = re.compile(r"\A[ \t]*[.!。！:：,;=]*[ \t]*(?:[—–→-]>? |[—–→])?")
_OPENS_A_PHRASE = re.compile(r"(?:^\W*|\s[*_`\"'“(\[]+|\{)\Z")


class _Place(NamedTuple):
    """The surroundings of a signal, as plain lower-case text."""

    lead_in: str
    """The line above, if it introduces this one."""
    before: str
    after: str
    rest: str
    """What follows the sentence."""
    is_question: bool


def is_signal(text: str, start: int, end: int) -> bool:
    """Whether the speaker means the word at `text[start:end]`."""
    head, word, tail = _surroundings(text, start, end)
    head = _FENCE_ABOVE.sub("\n", head)
    if _is_set_apart(head, tail):
        return False
    place = _place(head, tail)
    if place.is_question or _introduces_a_quotation(place.lead_in, place) or _is_denied(word, place.after):
        return False
    has_finished = bool(cues.FINISHED.search(_plain(head)))
    is_meant = (_labels_a_result(head, tail) and _is_stated(place)) or (
        not _is_withheld(word, place, has_finished) and _is_the_point(word, place, tail)
    )
    return is_meant and not _is_overtaken(word, place, text, start, end)


def is_printed_signal(text: str, start: int, end: int) -> bool:
    """The same for a program's output, where a word that opens its line may run on: "ALL TESTS PASSED in 3s"."""
    head, word, tail = _surroundings(text, start, end)
    if any(map(str.isalnum, head.rpartition("\n")[2])) or cues.STOP_VERB.fullmatch(word):
        return is_signal(text, start, end)
    place = _place(head, tail)
    is_open = place.is_question or cues.POSTPONEMENT.search(place.after) or cues.CHOICE.match(place.after)
    return not (is_open or _is_set_apart(head, tail) or _is_denied(word, place.after))


def is_part_of_a_sentence(text: str, start: int, end: int) -> bool:
    """Whether its sentence needs the word at `text[start:end]`. One that is tacked on, or labels a result, can go."""
    head, word, tail = _surroundings(text, start, end)
    if _labels_a_result(head, tail):
        return False
    before = _last_sentence(head.rpartition("\n")[2])
    after = _DECORATION.sub("", _SENTENCE_END.split(tail)[0])
    if not any(map(str.isalnum, before)):
        runs_on = after[:1].isalnum() or after.lstrip(", ")[:1].islower()
        return runs_on and word[-1].isalnum()
    if any(map(str.isalnum, after)) or (not word.isascii() and head[-1].isalpha()):
        return True
    if any(cue.search(before) for cue in (cues.LEADS_INTO_A_VERB, cues.LEADS_INTO_A_WORD, cues.DECLARATION)):
        return True
    is_headline = re.fullmatch(r"[a-z]+(?: [a-z]+)?", before)  # "Code APPROVED"
    return bool(is_headline and cues.NAMES_A_STATE.search(word))


def is_only_shown(text: str, start: int, end: int) -> bool:
    """Whether the data at `text[start:end]` is an example, a quotation or a promise, and not the speaker's reply."""
    head, tail = text[max(0, start - _WINDOW) : start], text[end : end + _WINDOW].removeprefix("```")
    line = head.rpartition("\n")[2]
    if _NOT_ITS_OWN_LINE.match(line) or re.search(r"(?:= ?|\w\(|\breturn )$", line):
        return True
    place = _place(head, tail)
    return (
        (place.is_question and not place.after)
        or bool(cues.FOLLOWING_CONDITION.match(place.after) or cues.RETRACTION.match(place.rest))
        or bool(re.match(r"(?:is|was|means|would|will)\b(?! (?:the |my )?(?:final )?(?:answer|result))", place.after))
        or _introduces_a_quotation(place.before or place.lead_in, place)
    )


def unwrapped(head: str, tail: str) -> tuple[str, str]:
    """The text on both sides of a word, less any LaTeX, HTML or link that holds the word and nothing else."""
    for opening, closing in _MARKUP * 2:  # Twice, for markup within markup.
        if (closed := closing.match(tail)) and (opened := opening.search(head, max(0, len(head) - _LONGEST_MARKUP))):
            head, tail = head[: opened.start()], closed[1] + tail[closed.end() :]
    return head, tail


def _surroundings(text: str, start: int, end: int) -> tuple[str, str, str]:
    head, tail = unwrapped(text[max(0, start - _WINDOW) : start], text[end : end + _WINDOW])
    return head, text[start:end], tail


def _plain(text: str) -> str:
    return cues.COURTESY.sub("", " ".join(_DECORATION.sub(" ", text.replace("’", "'")).lower().split()))


def _last_sentence(text: str) -> str:
    return _plain(_SENTENCE_END.split(text)[-1])


def _place(head: str, tail: str) -> _Place:
    above, _, line = head.rpartition("\n")
    before, lead_in = _last_sentence(line), ""
    if not any(map(str.isalnum, line)):
        previous = _last_sentence(above.rstrip())
        before = previous if cues.DANGLING.search(previous) and not above.endswith(("\n", "\n\r")) else ""
        lead_in = previous if previous.endswith((":", "：")) else ""
    ending = _SENTENCE_END.search(tail)
    after, rest = (tail[: ending.start()], tail[ending.end() :]) if ending else (tail, "")
    # "APPROVED, anything else?" asks about something else.
    asks = ending and _QUESTION.match(ending[0]) and not re.match(r"\W*[,;，—–-] ?\w+ \w", after)
    return _Place(lead_in, before, cues.POLITE_ENDING.sub("", _plain(after)), _plain(rest), bool(asks))


def _is_set_apart(head: str, tail: str) -> bool:
    """Whether markup makes the word someone else's, struck out, a step of a plan, or part of a longer quotation."""
    left, right = head.rpartition("\n")[2], tail.partition("\n")[0]
    if _NOT_ITS_OWN_LINE.match(left) or (left.count("~~") % 2 and "~~" in right and left.strip("~ ")):
        return True
    if _COMMENT.search(left):
        return True
    if left.strip() == "~~" or (_PLAN_STEP.fullmatch(_plain(left)) and re.search(r"(?im)^\W*(?:step )?1\b", head)):
        return True
    for opening, closing in _ENCLOSURES:
        is_open = left.count(opening) % 2 if opening == closing else left.rfind(opening) > left.rfind(closing)
        if is_open and closing in right:
            outside, _, inside = left.rpartition(opening)
            says_more = any(map(str.isalnum, inside + right.partition(closing)[0]))
            if says_more and (outside.strip() or (opening == "`" and not _BOXED.match(tail))):
                return True
    return False


def _introduces_a_quotation(lead: str, place: _Place) -> bool:
    """Whether `lead` presents what follows as an example, as another's words, or as something to say later."""
    lead = lead.rstrip(":： ")
    clause = cues.CLAUSE_BREAK.split(lead)[-1]
    if cues.EXAMPLE.search(lead) or _reports(clause):
        return True
    is_conditional = cues.CONDITION.search(lead) or cues.LATER.search(lead)
    if not cues.SAYING.search(clause):
        return bool(is_conditional and cues.FUTURE.search(clause))
    if is_conditional or cues.NEGATION.search(clause) or cues.POSTPONEMENT.search(place.after):
        return True
    if cues.FIRST_PERSON.search(clause):
        return bool(cues.MORE_WORK.search(place.rest) or re.search(r"\b(?:must|should|have to|need to)\b", clause))
    return bool(cues.REQUEST.search(lead))


def _reports(clause: str) -> bool:
    """Whether the clause ends in a verb such as "said", give or take a few words."""
    return any(len(clause[verb.end() :].split()) <= 3 for verb in cues.REPORT.finditer(clause))


def is_a_labelled_box(line: str, word: str) -> bool:
    """Whether `line` is one line that gives `word` and a boxed result."""
    return line.startswith(word) and "\n" not in line and _BOXED.match(line, len(word)) is not None


def _labels_a_result(head: str, tail: str) -> bool:
    """Whether markup ties the word to a value: it stands before a box, or opens a bold phrase that holds one."""
    return bool(_BOXED.match(tail) or (_OPENS_A_LABEL.search(head[-20:]) and _BOLD_VALUE.match(tail)))


def _is_stated(place: _Place) -> bool:
    """Whether a labelled result is given here and now."""
    before = place.before
    if cues.CONDITION.search(before) and before.endswith((",", "then", ":")):
        return False
    if cues.CONCLUSION.match(before) and not (cues.CONDITION.search(before) or cues.POSTPONEMENT.search(place.after)):
        return True
    is_talked_about = any(cue.search(before) for cue in (cues.SPEAKERS_INTENT, cues.SAYING, cues.EXAMPLE))
    return not (is_talked_about or _reports(before) or cues.FOLLOWING_CONDITION.match(place.after))


def _is_denied(word: str, after: str) -> bool:
    """Whether a "no" follows the word, and is not the result that it labels."""
    denial = cues.DENIAL.match(after)
    if denial is None or word.endswith(":"):
        return False
    value = denial["value"]
    if value in ("none", "null", "n/a"):
        return bool(cues.NAMES_A_VERDICT.search(word) or cues.STOP_VERB.fullmatch(word))
    if value == "0" or (value in ("no", "false", "never") and not cues.NAMES_A_STATE.search(word)):
        return not cues.NAMES_A_RESULT.search(word)
    return True


def _is_withheld(word: str, place: _Place, has_finished: bool) -> bool:
    """Whether the words before it negate the signal, set a condition on it, or merely name it."""
    sentence = cues.ASIDE.sub("", place.before)
    if not sentence:
        return False
    if cues.OPENING_CONDITION.search(sentence.rpartition(";")[2]):
        return True
    if sentence.endswith((":", "：")):
        label = cues.CLAUSE_BREAK.split(sentence[:-1])[-1].strip()
        is_refusal = cues.NEGATION.search(label) and len(label.split()) <= 2 and label.endswith(("not", "n't", "yet"))
        return bool(is_refusal or cues.NAMING.search(label)) or _introduces_a_quotation(sentence, place)
    clause = cues.CLAUSE_BREAK.split(sentence)[-1].strip()
    if cues.STOP_VERB.fullmatch(word) and not cues.LEADS_INTO_A_VERB.search(clause):
        clause = cues.PLAIN_STATEMENT.sub("", clause)
    if any(cue.search(clause) for cue in (cues.NEGATION, cues.CONDITION, cues.LATER, cues.DOUBT)):
        return True
    if _reports(clause) or cues.EXAMPLE.search(sentence) or cues.NAMING.search(clause):
        return True
    if re.fullmatch(r"i (?:\w+ )?say", clause) or not (cues.SAYING.search(clause) or cues.FUTURE.search(clause)):
        return False
    # "I will reply TERMINATE" is a promise, unless the speaker shows that the moment has come.
    is_due = has_finished or cues.NOW.search(f"{sentence} {place.after}")
    return not (is_due and cues.FIRST_PERSON.search(clause))


def _is_the_point(word: str, place: _Place, tail: str) -> bool:
    """Whether the words after it leave the signal standing."""
    after = place.after
    if word.endswith(":"):  # It announces the answer, which may say anything.
        return True
    if cues.CHOICE.match(after) or cues.FOLLOWING_CONDITION.match(after):
        return False
    if after.startswith("="):  # After other words it is a variable: "set DONE = 1".
        return not cues.CLAUSE_BREAK.split(place.before)[-1].strip()
    if not after[:1].isalnum():
        return True
    clause = cues.CLAUSE_BREAK.split(place.before)[-1].strip()
    if not clause and (not word[-1].isalnum() or re.match(r"\W*(?:[A-Z][a-z ]|\d)", tail)):
        return not re.match(r"(?:is|means|will|should)\b", after)  # A tag, or a new sentence with no full stop.
    if cues.POSTPONEMENT.search(cues.CLAUSE_BREAK.split(after)[0]):
        return False
    if cues.STOP_VERB.fullmatch(word):  # "TERMINATE the instance" is about something else.
        return bool(cues.THE_CHAT.match(after) or re.match(r"(?:now|as|since|because|thanks?)\b|谢谢", after))
    is_headline = len(clause.split()) <= 1 and not re.search(r"\b(?:is|are)\b", after)  # "Code APPROVED for merge"
    return bool(cues.DECLARATION.search(place.before) or ((not clause or is_headline) and cues.QUALIFIER.match(after)))


def _is_overtaken(word: str, place: _Place, text: str, start: int, end: int) -> bool:
    """Whether the speaker takes the signal back, or says that it is the end and then gets to work."""
    if cues.RETRACTION.match(place.rest) or cues.RETRACTION.match(place.after):
        return True
    if not cues.CLOSING_WORD.search(word):  # After a verdict, reasons and next steps are to be expected.
        return False
    if cues.MORE_WORK.search(f"{place.after}. {place.rest}"):
        return True
    if not cues.STOP_VERB.fullmatch(word) or text.startswith(":", end):
        return False
    opens_the_message = not any(map(str.isalnum, text[max(0, start - _WINDOW) : start]))
    room = _LONGEST_SIGN_OFF if opens_the_message else _LONGEST_AFTERWORD
    afterword = text[end : end + 2 * room]
    return len(afterword.strip()) > room or (opens_the_message and "```" in afterword)


def without_words(text: str, spans: list[tuple[int, int]]) -> str:
    """`text` less the words at `spans`, but for any that is part of a sentence."""
    for start, end in reversed(spans):
        if not is_part_of_a_sentence(text, start, end):
            text = _closed_up(*unwrapped(text[:start], text[end:]))
    text = text.strip()
    emptied = _EMPTIED_FENCE.search(text, max(0, len(text) - 40))
    return text[: emptied.start()].rstrip() if emptied else text


def _closed_up(head: str, tail: str) -> str:
    """The text on both sides of a word, less the emphasis and punctuation that were the word's."""
    left, right = head.rpartition("\n")[2], tail.partition("\n")[0]
    if not any(map(str.isalnum, _TAGS.sub("", left + right))) and "```" not in left:
        head, tail = head.removesuffix(left), tail[len(right) + 1 :]
        return head + (tail.lstrip("\r\n") if head.endswith(("\n\n", "\n\r\n")) else tail)
    if wrapped := _OPENING_MARKS.search(left[-8:]):
        closing = re.escape("".join(_WRAPPERS[mark] for mark in reversed(wrapped[0])))
        if closed := re.match(rf"[.!:。！]?{closing}", tail):
            head, tail, left = head.removesuffix(wrapped[0]), tail[closed.end() :], left.removesuffix(wrapped[0])
    if any(map(str.isalnum, tail.partition("\n")[0])):
        # What follows takes the word's place, inside any markup that the word opened.
        space = "" if _OPENS_A_PHRASE.search(left[-40:]) or head[-1:].isspace() or not head[-1:].isascii() else " "
        return head + space + _SEPARATOR.sub("", tail, count=1)
    head = head.rstrip(" \t")
    if head.endswith(tuple(".!?。！？")):
        return head + tail.lstrip(".!。！")
    return head.rstrip(",，;—–- ") + tail
