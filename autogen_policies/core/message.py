"""A chat message as policies see it, whatever shape it arrived in, and a run's own copy of its messages."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal

Kind = Literal["task", "reply", "result"]

CODE = "code"
"""The tool name under which runnable code blocks count as calls."""
SYSTEM_ROLES = ("system", "developer")

_PLAIN = frozenset({str, int, float, bool, type(None)})
_DEEPEST_COPY = 8


@dataclass(frozen=True, slots=True)
class Call:
    """A request to run a tool or a code block. `arguments` is the JSON text, or the code."""

    name: str
    arguments: str
    id: str | None = None
    is_code: bool = False
    speaker: str | None = None
    """Who asked. Set where the call comes without its message, as for the `ask` of `Approve`."""


@dataclass(frozen=True, slots=True)
class Result:
    """What a call returned. `call` is None when the chat does not show what was asked."""

    name: str
    text: str
    failed: bool
    call: Call | None = None


# Not frozen: that triples the cost of building one, and one is built for every message.
@dataclass(slots=True)
class Message:
    """One message. Policies share it, so they must not change it."""

    index: int
    speaker: str
    kind: Kind
    text: str
    raw: Mapping[str, Any]
    calls: tuple[Call, ...] = ()
    """What it asks to run. None of it has run yet, so a stop on this message refuses all of it."""
    results: tuple[Result, ...] = ()
    """What ran. A call that was refused or interrupted has no result."""
    has_media: bool = False
    """It holds an image or another part that is not text."""
    cut_short: bool = False
    nested: bool = False
    """It belongs to a chat inside the guarded one; `index` is then the guarded chat's latest."""
    not_run: tuple[Call, ...] = ()
    """The calls that it answers with a guard's refusal."""
    chat: object = None
    """The same key for every message of one nested chat, to keep state by; it can be weakly referenced."""


def calls_a_tool(message: Message) -> bool:
    """Rather than asking to run code. One message never does both."""
    return bool(message.calls) and not message.calls[0].is_code


class Transcript:
    """Every message as it arrived, and how many of them were replies."""

    def __init__(self) -> None:
        self.messages: list[dict[str, Any]] = []
        self.turns = 0

    def append(self, raw: Mapping[str, Any]) -> None:
        self.messages.append(snapshot(raw))


def snapshot(raw: Mapping[str, Any]) -> dict[str, Any]:
    """A copy to keep: AutoGen edits its messages in place, and clears its lists for the next chat."""
    kept = dict(raw)
    for key, value in kept.items():
        if type(value) is not str:
            kept[key] = _copied(value, _DEEPEST_COPY)
    return kept


def _copied(value: Any, depth: int) -> Any:
    if depth and isinstance(value, dict):
        copy = value.copy()
        for key, item in value.items():
            if type(item) not in _PLAIN:
                copy[key] = _copied(item, depth - 1)
        return copy
    if depth and isinstance(value, list):
        return [_copied(item, depth - 1) for item in value]
    return value
