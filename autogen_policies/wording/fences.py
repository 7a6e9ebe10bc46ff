"""Splits Markdown into prose and fenced blocks, as a reader sees them, whether or not an executor would run them."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import NamedTuple

# Models also open a fence at the end of a line of prose, and close one at the end of a line of code.
_FENCE = r"(```(?<!````)`*(?!`)|~~~(?<!~~~~)~*(?!~))"
_OPENING = re.compile(_FENCE + r"[ \t]{0,8}([\w+#.-]{0,30})([^\n`]{0,200})\n")
_CLOSING = re.compile(_FENCE + r"([ \t\r]*(?:\n|\Z))?")
_JSON_STARTS = re.compile(r' ?\{\s*"')
_LONGEST_INDENT = 40


class Section(NamedTuple):
    """`text[start:end]` is prose if `language` is None, and otherwise the body of a fenced block."""

    language: str | None
    start: int
    end: int


def sections(text: str) -> Iterator[Section]:
    """The sections in order, prose first and last. A fence that is never closed runs to the end."""
    start = position = 0
    while opening := _OPENING.search(text, position):
        position = opening.end()
        lead = _line_before(text, opening.start())
        if _JSON_STARTS.match(text, opening.start(3)) or (lead.strip() and (opening[3].strip() or opening[1] in lead)):
            continue
        yield Section(None, start, opening.start())
        end, start = _closing(text, position, opening[1])
        yield Section(opening[2].lower(), position, end)
        position = start
    yield Section(None, start, len(text))


def _closing(text: str, position: int, fence: str) -> tuple[int, int]:
    for found in _CLOSING.finditer(text, position):
        if not found[1].startswith(fence):
            continue
        names_a_language = text[found.end(1) : found.end(1) + 1].islower()
        if found[2] is not None or not (names_a_language or _line_before(text, found.start()).strip()):
            return found.span(1)
    return len(text), len(text)


def _line_before(text: str, position: int) -> str:
    return text[max(0, position - _LONGEST_INDENT) : position].rpartition("\n")[2]
