"""What the core asks about a chat's words. It knows no language itself, so `wording` supplies the reading."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple, Protocol

from .message import Message
from .stop import Signal


class Answer(NamedTuple):
    """A success's result, and the index of the message that it came from."""

    value: Any
    source: int


class Reading(Protocol):
    """The reading of one chat, which its judge and its policies share."""

    def hear(self, message: Message, is_canned: bool) -> None:
        """Take the next message. `is_canned` marks an agent's fixed reply."""

    def hear_signal(self, message: Message, signal: Signal) -> None:
        """The message just heard gave a stop word."""

    def answer(self, author: str | None = None) -> Answer | None:
        """The team's deliverable, or the latest work of `author`."""

    def last_words(self, message: Message | None) -> Answer | None:
        """What `message` says, or between turns what was last said. If that is only a sign-off, the deliverable."""

    def partial(self) -> Callable[[], str]:
        """Reads the partial result, as the chat stands now, when it is called."""
