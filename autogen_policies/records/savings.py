"""What stopping a recorded chat earlier would have saved."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass

from ..core.outcome import Outcome
from ..core.policy import Policy
from ..core.usage import Charge, Usage
from ..meter.prices import PriceList
from .importers.chat import Chat, MessageDict, string
from .recorded_meter import RecordedMeter, with_price
from .replay import replay


@dataclass(frozen=True)
class Cost:
    messages: int
    charges: tuple[Charge, ...]

    @property
    def usage(self) -> Usage:
        return Usage.of(self.charges)

    @classmethod
    def total(cls, costs: Iterable[Cost]) -> Cost:
        costs = list(costs)
        return cls(sum(cost.messages for cost in costs), tuple(charge for cost in costs for charge in cost.charges))


@dataclass(frozen=True)
class Saving:
    outcome: Outcome
    recorded: Cost
    saved: Cost


def saving(chat: Chat, policy: Policy, model: str | None = None) -> Saving:
    """Replay `chat`. Calls with no known price are priced as `model`. A summary is paid for wherever the chat stops."""
    prices = PriceList()
    messages = chat.messages if model is None else [_with_priced_model(message, prices) for message in chat.messages]
    outcome = replay(messages, policy, model=model)
    charges = _estimated(messages, model, prices) if chat.charges is None else chat.charges
    if model is not None:
        charges = tuple(with_price(charge, model, prices) for charge in charges)
    kept = len(messages) if outcome.reason.code == "end_of_messages" else outcome.reason.index + 1
    spared = tuple(charge for charge in charges if kept <= charge.message_index < len(messages))
    return Saving(outcome, Cost(len(messages), charges), Cost(len(messages) - kept, spared))


def _estimated(messages: list[MessageDict], model: str | None, prices: PriceList) -> tuple[Charge, ...]:
    meter = RecordedMeter(model, prices)
    meter.follow(messages, priced=False)
    return meter.charges()


def _with_priced_model(message: MessageDict, prices: PriceList) -> MessageDict:
    own = string(message.get("model"))
    return {**message, "model": None} if own and prices.find(own) is None else message
