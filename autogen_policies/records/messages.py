"""Checks a list of message dicts, with their usage, and names its speakers, for a file and for `replay` alike."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from decimal import Decimal
from typing import Any

from ..core.message import SYSTEM_ROLES
from ..core.text import shorten

_PAYLOADS = frozenset({"content", "tool_calls", "function_call", "tool_responses"})
_LABELS = frozenset({"role", "name", "tool_call_id", "finish_reason", "usage", "model", "handoff"})
_TOKEN_COUNTS = ("prompt_tokens", "completion_tokens")
_LARGEST = 10**12


def has_payload(item: object) -> bool:
    return isinstance(item, Mapping) and not _PAYLOADS.isdisjoint(item)


def is_classic_message(item: object) -> bool:
    """A message may lack its content, unless the text could be under a key that we do not know."""
    return has_payload(item) or (isinstance(item, Mapping) and _LABELS.issuperset(item))


def is_agentchat_message(item: object) -> bool:
    if not isinstance(item, Mapping) or "role" in item:
        return False
    has_source = "source" in item or item.get("type") == "FunctionExecutionResultMessage"
    return has_source and ("content" in item or "models_usage" in item)


def checked(messages: Iterable[Mapping[str, Any]]) -> tuple[list[Mapping[str, Any]], bool]:
    """The messages as a list, and whether any is AgentChat's. Raises unless each is a message."""
    if isinstance(messages, str | bytes | Mapping) or not isinstance(messages, Iterable):
        raise TypeError(f"messages is a {type(messages).__name__}; pass a list of message dicts, such as chat_history")
    listed, is_agentchat = list(messages), False
    for index, raw in enumerate(listed):
        if type(raw) is dict and "content" in raw and "role" in raw:  # The usual case, kept fast.
            continue
        if not isinstance(raw, Mapping):
            cure = "pass message dicts" + ", such as message.dump() of each" * hasattr(raw, "dump")
            raise TypeError(f"message {index} is a {type(raw).__name__}; {cure}")
        if is_agentchat_message(raw):
            is_agentchat = True
        elif not is_classic_message(raw):
            keys = shorten(", ".join(map(str, raw)), 200)
            raise ValueError(f'message {index} has no text under a known key; it has {keys}, and needs "content"')
    return listed, is_agentchat


def token_count(value: object) -> int | None:
    """Spreadsheets and data frames turn 12 into 12.0 or "12"."""
    if isinstance(value, str) and value.isdecimal() and len(value) < 20:
        value = int(value)
    return None if (number := cost_of(value)) is None else int(number)


def cost_of(value: object) -> Decimal | None:
    is_number = isinstance(value, int | float) and not isinstance(value, bool) and 0 <= value < _LARGEST
    return Decimal(str(value)) if is_number else None


def with_sound_usage(raw: Mapping[str, Any]) -> Mapping[str, Any]:
    """The message, with both token counts of its usage as ints. Raises ValueError if they cannot be read."""
    if (usage := raw.get("usage")) is None:
        return raw
    if type(usage) is dict:  # The usual case, kept fast.
        prompt, completion = usage.get("prompt_tokens"), usage.get("completion_tokens")
        if type(prompt) is int and type(completion) is int and 0 <= prompt < _LARGEST and 0 <= completion < _LARGEST:
            return raw
    if isinstance(usage, Mapping) and any(name in usage for name in _TOKEN_COUNTS):
        counts = {name: token_count(usage.get(name) or 0) for name in _TOKEN_COUNTS}
        if None not in counts.values():
            return {**raw, "usage": {**usage, **counts}}
    raise ValueError("it needs prompt_tokens and completion_tokens, as whole numbers")


def with_speakers(messages: list[Any]) -> list[Any]:
    """Between two agents AutoGen names only some messages, but their turns alternate."""
    if all("name" in message for message in messages):
        return messages
    turns = {index: message for index, message in enumerate(messages) if message.get("role") not in SYSTEM_ROLES}
    names: tuple[set[str], set[str]] = set(), set()
    for turn, message in enumerate(turns.values()):
        if message.get("role") in ("tool", "function") and "tool_responses" not in message:
            return messages
        if isinstance(name := message.get("name"), str) and name:
            names[turn % 2].add(name)
    if len(names[0]) != 1 or len(names[1]) != 1 or names[0] == names[1]:
        return messages
    named = {index: {**turns[index], "name": min(names[turn % 2])} for turn, index in enumerate(turns)}
    return [named.get(index, message) for index, message in enumerate(messages)]
