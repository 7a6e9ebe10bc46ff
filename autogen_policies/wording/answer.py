"""The answer of a success: the team's result, and not its last words. Every success policy gets it from here."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from ..core.message import Message
from ..core.stop import Signal
from ..core.text import without_reasoning
from . import phrases
from .discussion import Discussion, Said
from .remark import is_call_as_text


class Progress(Discussion):
    """One chat's work so far, as its judge asks about it."""

    def answer(self, given: Any, message: Message | None) -> Any:
        return choose_answer(given, message, self)

    def latest_result(self, author: str | None) -> str | None:
        return latest_result(self, author)


def choose_answer(given: Any, message: Message | None, talk: Discussion) -> Any:
    """The answer of a success whose `Stop.answer` is `given`, or None if nobody has given one.

    `message` is the one that it fired on, which `talk` has heard. It is None between turns.
    """
    if isinstance(given, Signal):
        return given.text if _has_content(message, talk) else latest_result(talk)
    if given not in (None, ""):
        return given
    if message is None:
        return _handed_over(talk) if given is None else latest_result(talk)
    text = without_reasoning(message.text).strip()
    if message.kind == "result":
        return text if given is None else given
    is_sign_off = phrases.CONTROL_WORDS.search(text) and not _has_content(message, talk)
    if given is None and text and not is_sign_off and not is_call_as_text(text):
        return text
    return latest_result(talk) or (message.calls[0].arguments if message.calls else None)


def latest_result(talk: Discussion, author: str | None = None) -> str | None:
    """The latest message that holds a result, of `author` if given. Failing that, the latest that says anything."""
    talk.catch_up()
    said = [each for each in talk.said if author in (None, each.speaker)]
    others = [each for each in reversed(said) if author is not None or not each.is_prompt]
    chosen = (
        _agreed_result(said) or next((each for each in others if each.has_content), None) or next(iter(others), None)
    )
    return phrases.SIGN_OFF.sub("", chosen.text).rstrip() if chosen else None


def _agreed_result(said: Sequence[Said]) -> Said | None:
    """Where the team goes on to repeat a figure, the result is the one that gave it."""
    agreed: frozenset[str] = frozenset()
    for each in reversed(said):
        if each.is_result:
            holders = [other for other in reversed(said) if other.is_result and agreed & other.figures]
            return min(holders, key=lambda holder: "```" in holder.text, default=each)  # Code was only the means.
        agreed = agreed or each.figures
    return None


def _handed_over(talk: Discussion) -> str | None:
    """A turn may be handed over with a question, which is then the team's word to whoever gets it."""
    talk.catch_up()
    words = (each for each in reversed(talk.said) if each.is_result or not (each.is_prompt or each.is_output))
    last = next(words, None)
    return last.text if last and not last.only_closes else latest_result(talk)


def _has_content(message: Message | None, talk: Discussion) -> bool:
    talk.catch_up()
    last = talk.said[-1] if talk.said else None
    return bool(message and last and last.index == message.index and (last.is_result or last.has_content))
