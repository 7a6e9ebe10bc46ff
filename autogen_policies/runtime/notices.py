"""Nudges, on their way to the models.

A notice goes into requests, not into the chat's histories: there it could part a call from its result, hide the
last message from a predicate, or be taken for an agent's turn.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeVar
from weakref import WeakKeyDictionary

from ..core.judge import Nudge
from ..core.message import Message
from ..core.reader import NOT_RUN, Reader

M = TypeVar("M")

# A checkpoint keeps the place of a notice, but not the message before it.
_ANY_MESSAGE = object()


class Notices:
    """The nudges of one run, and where each stands in each agent's requests."""

    def __init__(self, saved: Mapping[str, Any] | None = None) -> None:
        self._texts: list[str] = list(saved["texts"]) if saved else []
        self._places: dict[str, list[tuple[int, object]]] = {
            agent: [(place, _ANY_MESSAGE) for place in places] for agent, places in (saved or {}).get("places", ())
        }
        self._refusals: WeakKeyDictionary[Reader, str] = WeakKeyDictionary()

    def saved(self) -> dict[str, Any]:
        places = [(agent, [place for place, _ in each]) for agent, each in self._places.copy().items()]
        return {"texts": list(self._texts), "places": places}

    def heard(self, message: Message, reader: Reader, nudges: Sequence[Nudge]) -> None:
        """`nudges` are those that the message earned."""
        if message.calls or message.kind == "result":
            self._refusals.pop(reader, None)
        for nudge in nudges:
            self._texts.append(nudge.notice)
            if nudge.refuses:
                self._refusals[reader] = NOT_RUN + nudge.notice

    def refusal(self, reader: Reader) -> str | None:
        """A nudge's answer to the calls that are waiting in that reader's chat."""
        return self._refusals.get(reader)

    def go_on_refusing(self, reader: Reader, refusal: str) -> None:
        """A nudge of an earlier run refused the calls that are waiting."""
        self._refusals[reader] = refusal

    def __bool__(self) -> bool:
        return bool(self._texts)

    def woven_into(
        self, messages: Sequence[M], agent: str, as_message: Callable[[str], M], is_result: Callable[[M], bool]
    ) -> list[M]:
        """A notice goes last in `agent`'s next request. It keeps that place for as long as its history does."""
        places = self._places.setdefault(agent, [])
        kept = [
            (place, text)
            for (place, anchor), text in zip(places, self._texts, strict=False)
            if 0 < place <= len(messages) and anchor in (_ANY_MESSAGE, messages[place - 1])
            if place == len(messages) or not is_result(messages[place])
        ]
        fresh = [(len(messages), text) for text in self._texts[len(places) :]]
        places += [(len(messages), messages[-1] if messages else None)] * len(fresh)
        woven = list(messages)
        for place, text in sorted([*kept, *fresh], key=lambda notice: notice[0])[::-1]:
            woven.insert(place, as_message(text))
        return woven
