"""A notebook player for any outcome or recorded chat."""

from __future__ import annotations

import os
import warnings
from collections.abc import Iterable, Mapping
from typing import Any

from ..core.outcome import Outcome
from ..core.policy import Policy
from ..core.text import counted
from ..policies.counts import MaxMessages
from ..records.importers import read_chats
from ..records.importers.chat import billed_chat
from ..records.replay import replay
from .deck import Deck
from .markup import Html, div, span
from .outcome import banner, verdict

Source = Outcome | Iterable[Mapping[str, Any]] | str | os.PathLike[str]


class Player:
    """Steps through an `Outcome`, a list of messages, or a file that `autogen-policies replay` reads.

    With `policy`, the messages are replayed under it. `chat` picks one of a file's chats, counting from 1.
    """

    def __init__(self, source: Source, policy: Policy | None = None, *, chat: int | None = None) -> None:
        self._deck = Deck()
        if chat is not None and not isinstance(source, str | os.PathLike):
            raise ValueError("chat= picks one of the chats in a file; pass the file's path, or drop chat=")
        if isinstance(source, Outcome) and policy is None:
            self.outcome, heading = source, verdict(source)
        else:
            self.outcome, heading = _replayed(_messages(source, chat), policy)
        self._deck.load(self.outcome, heading)

    def _repr_mimebundle_(self, **options: Any) -> dict[str, Any]:
        return {**self._deck.widget._repr_mimebundle_(**options), "text/plain": repr(self)}

    def __repr__(self) -> str:
        return f"<Player {self.outcome}>"


def _messages(source: Source, chat: int | None) -> list[Any]:
    if isinstance(source, Outcome):
        return _with_usage(source)
    if isinstance(source, str | os.PathLike):
        return _from_file(source, chat)
    if isinstance(source, Mapping | bytes) or not isinstance(source, Iterable):
        cure = "pass an Outcome, a list of message dicts such as chat_history, or the path of a recorded chat"
        raise TypeError(f"source is a {type(source).__name__}; {cure}")
    return list(source)


def _with_usage(outcome: Outcome) -> list[Any]:
    """The messages with what each really cost, so that a replay of them estimates nothing."""
    return billed_chat(outcome.messages, outcome.charges).messages


def _from_file(path: str | os.PathLike[str], chat: int | None) -> list[Any]:
    recording = read_chats(path)
    for problem in recording.problems:
        warnings.warn(problem, stacklevel=4)
    count = len(recording.chats)
    if chat is None and count == 1:
        chat = 1
    if type(chat) is not int or not 1 <= chat <= count:
        raise ValueError(f"{os.fspath(path)} holds {counted(count, 'chat')}; pass chat= a number from 1 to {count}")
    return recording.chats[chat - 1].messages


def _replayed(messages: list[Any], policy: Policy | None) -> tuple[Outcome, Html]:
    if policy is None:
        outcome = replay(messages, MaxMessages(None))
        hint = div("", "Pass a policy as well, to see where it would have stopped.")
        return outcome, banner("plain", "A recorded chat", span("pill", counted(len(messages), "message")), hint)
    outcome = replay(messages, policy)
    later = len(messages) - len(outcome.messages)
    return outcome, verdict(
        outcome, div("", f"The recording goes on for {counted(later, 'more message')}.") if later else None
    )
