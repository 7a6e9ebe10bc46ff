"""Nudges, on their way to the models.

A notice goes into requests, not into the chat's histories: there it could part a call from its result, hide the
last message from a predicate, or be taken for an agent's turn.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TypeVar

M = TypeVar("M")


class Notices:
    def __init__(self) -> None:
        self._texts: list[str] = []
        self._places: dict[object, list[int]] = {}

    def add(self, text: str) -> None:
        self._texts.append(text)

    def __bool__(self) -> bool:
        return bool(self._texts)

    def woven_into(
        self, messages: Sequence[M], reader: object, as_message: Callable[[str], M], is_result: Callable[[M], bool]
    ) -> list[M]:
        """A notice goes last in `reader`'s next request, and keeps that place in its later ones."""
        places = self._places.setdefault(reader, [])
        places += [len(messages)] * (len(self._texts) - len(places))
        woven = list(messages)
        for place, text in reversed(list(zip(places, self._texts, strict=False))):
            place = min(place, len(messages))
            while place < len(messages) and is_result(messages[place]):
                place += 1
            woven.insert(place, as_message(text))
        return woven
