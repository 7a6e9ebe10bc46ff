"""Code blocks that AutoGen's executors would run, and what the executors say back."""

from __future__ import annotations

import ast
import re
import warnings
from collections.abc import Iterator

from .message import CODE, Call

_RUNNABLE = frozenset({"python", "python3", "py", "sh", "bash", "shell", "pwsh", "powershell", "ps1"})
_OPENING = re.compile(r"```[ \t]*(?:(\w+)[ \t]*)?\r?\n")
_CLOSING = re.compile(r"\n[ \t]*```")
_EXIT_CODE = re.compile(r"exitcode: (-?\d{1,10}) \(execution (?:succeeded|failed)\)")
_LONGEST_TO_PARSE = 20_000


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
