"""Fenced blocks: those that AutoGen's executors would run, those that a reader sees, and what an executor says back."""

from __future__ import annotations

import ast
import re
import warnings
from collections.abc import Iterator
from typing import NamedTuple

from .message import CODE, Call

_RUNNABLE = frozenset({"python", "python3", "py", "sh", "bash", "shell", "pwsh", "powershell", "ps1"})
_OPENING = re.compile(r"```[ \t]*(?:(\w+)[ \t]*)?\r?\n")
_CLOSING = re.compile(r"\n[ \t]*```")
_EXIT_CODE = re.compile(r"exitcode: (-?\d{1,10}) \(execution (?:succeeded|failed)\)")
_LONGEST_TO_PARSE = 20_000

# Models also open a fence at the end of a line of prose, and close one at the end of a line of code.
_FENCE = r"(```(?<!````)`*(?!`)|~~~(?<!~~~~)~*(?!~))"
_ANY_OPENING = re.compile(_FENCE + r"[ \t]{0,8}([\w+#.-]{0,30})([^\n`]{0,200})\n")
_ANY_CLOSING = re.compile(_FENCE + r"([ \t\r]*(?:\n|\Z))?")
_JSON_STARTS = re.compile(r' ?\{\s*"')
_LONGEST_INDENT = 40


def fenced_blocks(text: str) -> Iterator[tuple[str, str]]:
    """The language and body of each fenced block, found as AutoGen finds them, but in linear time."""
    position = 0
    while (opening := _OPENING.search(text, position)) and (closing := _CLOSING.search(text, opening.end())):
        yield (opening[1] or "").lower(), text[opening.end() : closing.start()].rstrip("\r")
        position = closing.end()


def code_calls(text: str) -> tuple[Call, ...]:
    return tuple(
        Call(CODE, body, is_code=True)
        for language, body in fenced_blocks(text)
        if language in _RUNNABLE or (not language and _is_program(body))
    )


def exit_code(text: str) -> int | None:
    """The exit code, if `text` is an executor's output."""
    found = _EXIT_CODE.match(text)
    return int(found[1]) if found else None


def _is_program(body: str) -> bool:
    """AutoGen runs an unlabelled block if it compiles. A quoted value compiles too, but does nothing."""
    if body.startswith(("python ", "python3 ", "pip ")):
        return True
    if len(body) > _LONGEST_TO_PARSE:
        return not body.lstrip().startswith(("{", "["))
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            tree = ast.parse(body)
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return False
    return any(isinstance(node, ast.Call | ast.Import | ast.ImportFrom) for node in ast.walk(tree))


class Section(NamedTuple):
    """`text[start:end]` is prose if `language` is None, and otherwise the body of a fenced block."""

    language: str | None
    start: int
    end: int


def sections(text: str) -> Iterator[Section]:
    """Prose and blocks as a reader sees them, with prose first and last. A fence that never closes runs to the end."""
    start = position = 0
    while opening := _ANY_OPENING.search(text, position):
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
    for found in _ANY_CLOSING.finditer(text, position):
        if not found[1].startswith(fence):
            continue
        names_a_language = text[found.end(1) : found.end(1) + 1].islower()
        if found[2] is not None or not (names_a_language or _line_before(text, found.start()).strip()):
            return found.span(1)
    return len(text), len(text)


def _line_before(text: str, position: int) -> str:
    return text[max(0, position - _LONGEST_INDENT) : position].rpartition("\n")[2]
