"""Takes a stop word out of a reply, where that leaves whole sentences and whole markup."""

from __future__ import annotations

import re

from .phrasing import is_part_of_a_sentence, unwrapped

_EMPTIED_FENCE = re.compile(r"(?:```|~~~)\w*\s+(?:```|~~~)\Z")
_WRAPPERS = dict(zip("*_`\"'“‘«「[(<【", "*_`\"'”’»」])>】", strict=True))
_OPENING_MARKS = re.compile(f"[{re.escape(''.join(_WRAPPERS))}]+$")
_TAGS = re.compile(r"</?\w{1,12}>")
_SEPARATOR = re.compile(r"\A[ \t]*[.!。！:：,;=]*[ \t]*(?:[—–→-]>? |[—–→])?")
_OPENS_A_PHRASE = re.compile(r"(?:^\W*|\s[*_`\"'“(\[]+|\{)\Z")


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
