"""A run's own copy of the chat."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

_PLAIN = frozenset({str, int, float, bool, type(None)})
_DEEPEST_COPY = 8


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
