"""A notebook player for any outcome or recorded chat."""

from __future__ import annotations

import os
import warnings
from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any

from ..core.outcome import Outcome
from ..core.policy import Policy, as_policy
from ..core.text import counted
from ..meter.prices import PriceList, Prices
from ..policies.counts import MaxMessages
from ..policies.timeout import Timeout
from ..records.importers import read_chats
from ..records.importers.chat import Chat, billed_chat
from ..records.recorded_meter import with_price
from ..records.replay import replay
from .deck import Deck
from .markup import Html, div, span
from .outcome import banner, verdict

Source = Outcome | Iterable[Mapping[str, Any]] | str | os.PathLike[str]


class Player:
    """Steps through an `Outcome`, a list of messages, or a file that `autogen-policies replay` reads.

    With `policy`, the messages are replayed under it. `chat` picks one of a file's chats, counting from 1.
    `model` and `prices` price them as on `replay`.
    """

    def __init__(
        self,
        source: Source,
        policy: Policy | None = None,
        *,
        chat: int | None = None,
        model: str | None = None,
        prices: Prices | None = None,
    ) -> None:
        self._deck = Deck()
        if chat is not None and not isinstance(source, str | os.PathLike):
            raise ValueError("chat= picks one of the chats in a file; pass the file's path, or drop chat=")
        if isinstance(source, Outcome) and policy is None:
            if model is not None or prices is not None:
                raise ValueError(
                    "an Outcome is shown with the costs that it has; pass a policy, or drop model= and prices="
                )
            self.outcome, heading = source, verdict(source)
        else:
            self.outcome, heading = _replayed(_chat(source, chat), policy, model, prices)
        self._deck.load(self.outcome, heading)

    def _repr_mimebundle_(self, **options: Any) -> dict[str, Any]:
        return {**self._deck.widget._repr_mimebundle_(**options), "text/plain": repr(self)}

    def __repr__(self) -> str:
        return f"<Player {self.outcome}>"


def _chat(source: Source, number: int | None) -> Chat:
    if isinstance(source, Outcome):
        return billed_chat(source.messages, source.charges)
    if isinstance(source, str | os.PathLike):
        return _from_file(source, number)
    if isinstance(source, Mapping | bytes) or not isinstance(source, Iterable):
        cure = "pass an Outcome, a list of message dicts such as chat_history, or the path of a recorded chat"
        raise TypeError(f"source is a {type(source).__name__}; {cure}")
    messages: list[Any] = list(source)
    return Chat(messages)


def _from_file(path: str | os.PathLike[str], number: int | None) -> Chat:
    recording = read_chats(path)
    count = len(recording.chats)
    if not count:
        raise ValueError(f"{os.fspath(path)} holds no chat to play: {'; '.join(recording.problems) or 'no messages'}")
    for problem in recording.problems:
        warnings.warn(problem, stacklevel=4)
    if number is None and count == 1:
        number = 1
    if type(number) is not int or not 1 <= number <= count:
        raise ValueError(f"{os.fspath(path)} holds {counted(count, 'chat')}; pass chat= a number from 1 to {count}")
    return recording.chats[number - 1]


def _replayed(chat: Chat, policy: Policy | None, model: str | None, prices: Prices | None) -> tuple[Outcome, Html]:
    outcome = replay(chat.messages, MaxMessages(None) if policy is None else policy, model=model, prices=prices)
    outcome = _with_summary(outcome, chat, model, PriceList(prices))
    if policy is None:
        hint = div("", "Pass a policy as well, to see where it would have stopped.")
        return outcome, banner("plain", "A recorded chat", span("pill", counted(len(chat.messages), "message")), hint)
    notes = []
    if later := len(chat.messages) - len(outcome.messages):
        notes.append(f"The recording goes on for {counted(later, 'more message')}.")
    if any(isinstance(leaf, Timeout) for leaf in as_policy(policy).leaves()):
        notes.append("Timeout is not replayed: the recorded times are not used.")
    return outcome, verdict(outcome, *(div("", note) for note in notes))


def _with_summary(outcome: Outcome, chat: Chat, model: str | None, prices: PriceList) -> Outcome:
    """The calls after the last message are paid for wherever the chat stops, and no message carries them."""
    closing = [charge for charge in chat.charges or () if charge.message_index >= len(chat.messages)]
    charges = (
        *outcome.charges,
        *(with_price(c, model, prices)._replace(message_index=len(outcome.messages)) for c in closing),
    )
    return replace(outcome, _charges=lambda: charges)
