"""Turns message dicts, in AutoGen's shapes or OpenAI's, into `Message`s, and finds their fenced blocks."""

from __future__ import annotations

import ast
import json
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import pairwise
from typing import Any, NamedTuple

from .message import CODE, Call, Kind, Message, Result
from .text import has_media, text_of

NOT_RUN = "[guard] Not run: "
INTERRUPTED = "[guard] Interrupted: "
_GUARD_ANSWERS = (NOT_RUN, INTERRUPTED)

_ERROR_OPENING = re.compile(
    r"\s{0,20}(?:(?:[\w.]{0,80}(?:Error|Exception)|error|ERROR):|Traceback \(most recent call last\))"
)
_LONGEST_ERROR_OBJECT = 20_000

_RUNNABLE = frozenset({"python", "python3", "py", "sh", "bash", "shell", "pwsh", "powershell", "ps1"})
_OPENING = re.compile(r"```[ \t]*(?:(\w+)[ \t]*)?\r?\n")
_CLOSING = re.compile(r"\n[ \t]*```")
_EXIT_CODE = re.compile(r"exitcode: (-?\d{1,10}) \(execution (?:succeeded|failed)\)")
_ESCAPE = re.compile(r"\\[^\r\n]")
_LONGEST_TO_PARSE = 20_000

# Models also open a fence at the end of a line of prose, and close one at the end of a line of code.
_FENCE = r"(```(?<!````)`*(?!`)|~~~(?<!~~~~)~*(?!~))"
_ANY_OPENING = re.compile(_FENCE + r"[ \t]{0,8}([\w+#.-]{0,30})([^\n`]{0,200})\n")
_ANY_CLOSING = re.compile(_FENCE + r"([ \t\r]*(?:\n|\Z))?")
_JSON_STARTS = re.compile(r' ?\{\s*"')
_LONGEST_INDENT = 40


class Reader:
    """Reads one chat in order, pairing each result with its call."""

    def __init__(self, *, runs_code: bool = True, nested: bool = False) -> None:
        self._runs_code = runs_code
        self._nested = nested
        self._awaiting_task = True
        self.has_run_code = False
        self.unanswered: tuple[Call, ...] = ()

    def read(self, raw: Mapping[str, Any], index: int, cut_short: bool = False) -> Message:
        content = raw.get("content")
        text = content if type(content) is str else text_of(content)
        role = raw.get("role")
        speaker = str(raw.get("name") or role or "")
        kind: Kind = "reply"
        calls: tuple[Call, ...] = ()
        results: tuple[Result, ...] = ()
        not_run: tuple[Call, ...] = ()

        if role == "tool" or role == "function":
            kind, (results, not_run) = "result", self._tool_results(raw, text)
        elif "tool_calls" in raw or "function_call" in raw:
            calls = tool_calls(raw)
            if calls and text == "None":  # How AG2's GroupChat writes no text.
                text = ""
        if kind == "reply":
            if self._awaiting_task:
                kind = "task"
            elif self.unanswered and text.startswith(_GUARD_ANSWERS):
                kind, not_run = "result", self.unanswered if text.startswith(NOT_RUN) else ()
            elif text.startswith("exitcode: "):
                kind, results = self._code_results(text)
            # One character is found many times faster than three.
            if kind == "reply" and not calls and self._runs_code and "`" in text:
                calls = code_calls(text)
            # Others may speak between a code block and its executor's turn, but not after a tool call.
            if calls or kind == "result" or (self.unanswered and not self.unanswered[0].is_code):
                self.unanswered = calls
        self._awaiting_task = False
        media = text is not content and has_media(content)
        cut_short = cut_short or raw.get("finish_reason") == "length"
        return Message(index, speaker, kind, text, raw, calls, results, media, cut_short, self._nested, not_run)

    def skip_task(self) -> None:
        """Read the next message as a reply, even if it is the first."""
        self._awaiting_task = False

    def _code_results(self, text: str) -> tuple[Kind, tuple[Result, ...]]:
        code = exit_code(text)
        if code is None:
            return "reply", ()
        self.has_run_code = True
        blocks: list[Call | None] = [call for call in self.unanswered if call.is_code]
        return "result", tuple(Result(CODE, text, code != 0, block) for block in blocks or [None])

    def _tool_results(self, raw: Mapping[str, Any], text: str) -> tuple[tuple[Result, ...], tuple[Call, ...]]:
        """What ran, and what a guard refused."""
        not_run: list[Call] = []
        waiting: dict[str | None, list[Call]] = {}
        for asked in self.unanswered:
            waiting.setdefault(asked.id, []).append(asked)
        results, unapproved = [], marked if isinstance(marked := raw.get("not_approved"), list) else ()
        for response in _mappings(raw.get("tool_responses")) or [raw]:
            call_id = _optional_text(response.get("tool_call_id"))
            queue = waiting.get(call_id) or (None if call_id else next(filter(None, waiting.values()), None))
            call = queue.pop(0) if queue else None
            output = text if response is raw else text_of(response.get("content"))
            if not output.startswith(_GUARD_ANSWERS):
                name = call.name if call else str(response.get("name") or "")
                results.append(Result(name, output, is_error(output) or call_id in unapproved, call))
            elif call and output.startswith(NOT_RUN):
                not_run.append(call)
        self.unanswered = tuple(call for queue in waiting.values() for call in queue)
        return tuple(results), tuple(not_run)


def tool_calls(raw: Mapping[str, Any]) -> tuple[Call, ...]:
    """The tool calls of a message, or its legacy `function_call`."""
    calls = [_call(call.get("function"), call.get("id")) for call in _mappings(raw.get("tool_calls"))]
    if not calls and raw.get("function_call"):
        calls.append(_call(raw["function_call"], None))
    return tuple(calls)


def is_error(output: str) -> bool:
    """Whether a tool's output reports a failure: AutoGen's "Error: ...", an exception, or {"error": ...}."""
    if _ERROR_OPENING.match(output):
        return True
    if not output.startswith("{") or len(output) > _LONGEST_ERROR_OBJECT or "rror" not in output:
        return False
    try:
        value = json.loads(output)
    except (ValueError, RecursionError):
        return False
    return bool(value.get("error")) or value.get("isError") is True or value.get("status") == "error"


def _call(function: object, call_id: object) -> Call:
    fields = function if isinstance(function, Mapping) else {}
    return Call(str(fields.get("name") or ""), text_of(fields.get("arguments")), _optional_text(call_id))


def _mappings(items: object) -> list[Mapping[str, Any]]:
    if not isinstance(items, Iterable):
        return []
    return [item for item in items if isinstance(item, Mapping)]


def _optional_text(value: object) -> str | None:
    return None if value is None else str(value)


def shows_an_executor(messages: Sequence[Mapping[str, Any]]) -> bool:
    """Whether a recorded chat would run code. It would not if it talks on past some code, and never runs any."""
    texts = [content if type(content := raw.get("content")) is str else text_of(content) for raw in messages]
    talks_on = any("`" in text and "```" not in reply and code_calls(text) for text, reply in pairwise(texts[1:]))
    return not talks_on or any(text.startswith(("exitcode: ", *_GUARD_ANSWERS)) for text in texts)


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
        # An invalid escape makes the parser warn, and `catch_warnings` is not safe while other threads run.
        tree = ast.parse(_ESCAPE.sub(" ", body))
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
