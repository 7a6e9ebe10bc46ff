"""Nudges, on their way to the models.

A notice goes into requests, not into the chat's histories: there it could part a call from its result, hide the
last message from a predicate, or be taken for an agent's turn.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TypeVar

M = TypeVar("M")


class Notices:
    """The nudges of one run, and where each stands in each agent's requests."""

    def __init__(self) -> None:
        self._texts: list[str] = []
        self._places: dict[object, list[tuple[int, object]]] = {}

    def add(self, text: str) -> None:
        self._texts.append(text)

    def __bool__(self) -> bool:
        return bool(self._texts)

    def woven_into(
        self, messages: Sequence[M], reader: object, as_message: Callable[[str], M], is_result: Callable[[M], bool]
    ) -> list[M]:
        """A notice goes last in `reader`'s next request. It keeps that place for as long as its history does."""
        places = self._places.setdefault(reader, [])
        kept = [
            (place, text)
            for (place, anchor), text in zip(places, self._texts, strict=False)
            if 0 < place < len(messages) and messages[place - 1] == anchor and not is_result(messages[place])
        ]
        fresh = [(len(messages), text) for text in self._texts[len(places) :]]
        places += [(len(messages), messages[-1] if messages else None)] * len(fresh)
        woven = list(messages)
        for place, text in sorted([*kept, *fresh], key=lambda notice: notice[0])[::-1]:
            woven.insert(place, as_message(text))
        return woven
