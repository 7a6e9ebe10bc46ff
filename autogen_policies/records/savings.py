"""What a policy would have saved of recorded chats, as JSON-friendly data. docs/replay.md lists the fields."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Sequence
from decimal import Decimal
from typing import Any

from ..core.errors import WiringError
from ..core.message import SYSTEM_ROLES
from ..core.policy import Policy
from ..core.text import shorten, text_of
from ..core.usage import Charge, Usage
from ..meter.prices import PriceList
from ..policies.counts import Timeout
from ..policies.triggers import Settled
from .importers import Chat
from .replay import RecordedMeter, replay_chat, with_price

Data = dict[str, Any]

_NO_PRICE = "the policy limits USD, and this chat's model is not recorded or has no known price; pass --model"
_COUNTS = ("messages", "tokens", "prompt_tokens", "completion_tokens", "calls")


def not_replayed(policy: Policy) -> list[str]:
    """A sentence for each way in which a replay of `policy` differs from a live run."""
    leaves, sentences = list(policy.leaves()), []
    if any(leaf.is_hard_budget for leaf in leaves):
        sentences.append("A hard budget is replayed as a soft one; live, it stops before a call could cross its limit")
    if any(isinstance(leaf, Timeout) for leaf in leaves):
        sentences.append("Timeout is not replayed: the recorded times are not used")
    return sentences


def savings_of(chat: Chat, policy: Policy, model: str | None) -> Data:
    """Replay `chat`. Calls with no known price are priced as `model`."""
    first = next((message for message in chat.messages if message.get("role") not in SYSTEM_ROLES), {})
    nested_in = None if chat.nested_in is None else chat.nested_in + 1
    heading = {"nested_in": nested_in, "task": shorten(text_of(first.get("content")), 200)}
    try:
        return {**heading, **_replayed(chat, policy, model), "settled": _with_settled(chat, policy, model)}
    except WiringError:
        return {**heading, "status": None, "error": _NO_PRICE}


def total_of(files: Iterable[Data]) -> Data:
    """Over the outermost chats, since a nested chat's calls are already among those of the chat around it."""
    chats = [chat for file in files for chat in file["chats"] if chat["status"] and chat["nested_in"] is None]
    statuses = Counter(chat["status"] for chat in chats)
    settled = [chat["settled"]["saved"] for chat in chats if chat["settled"]]
    return {
        "chats": len(chats),
        "statuses": {status: statuses[status] for status in ("success", "fuse", "ended")},
        "no_answer": sum(chat["reason"]["code"] == "no_answer" for chat in chats),
        **{part: _sum([chat[part] for chat in chats]) for part in ("recorded", "saved")},
        "settled": {"chats": len(settled), "saved": _sum(settled)},
    }


def _sum(costs: Sequence[Data]) -> Data:
    prices = [cost["usd"] for cost in costs]
    return {
        **{unit: sum(cost[unit] for cost in costs) for unit in _COUNTS},
        "usd": None if None in prices else float(sum(Decimal(str(usd)) for usd in prices)),
        "estimated": any(cost["estimated"] for cost in costs),
    }


def _replayed(chat: Chat, policy: Policy, model: str | None) -> Data:
    prices, messages = PriceList(), chat.messages
    if model is not None:
        messages = [raw if prices.find(str(raw.get("model") or model)) else {**raw, "model": None} for raw in messages]
    outcome, notes = replay_chat(messages, policy, model=model)
    meter = RecordedMeter(model, prices)
    meter.follow(messages, priced=False)
    charges = meter.charges() if chat.charges is None else chat.charges
    if model is not None:
        charges = tuple(with_price(charge, model, prices) for charge in charges)
    kept = len(messages) if outcome.reason.code == "end_of_messages" else outcome.reason.index + 1
    # A summary comes after the last message, and is paid for wherever the chat stops.
    spared = (charge for charge in charges if kept <= charge.message_index < len(messages))
    return {
        "status": outcome.status,
        "reason": outcome.reason.to_dict(),
        "watched": [reason.to_dict() for reason in outcome.watched],
        "nudges": [reason.to_dict() for reason in outcome.nudges],
        "warnings": notes,
        "recorded": _cost(len(messages), charges),
        "saved": _cost(len(messages) - kept, spared),
    }


def _with_settled(chat: Chat, policy: Policy, model: str | None) -> Data | None:
    """The stop and the saving if `Settled()` were added, where it would end the chat sooner than anything else."""
    if any(isinstance(leaf, Settled) for leaf in policy.leaves()):
        return None
    found = _replayed(chat, policy | Settled(), model)
    is_sooner = found["reason"]["code"] == "settled" and found["saved"]["messages"]
    return {"reason": found["reason"], "saved": found["saved"]} if is_sooner else None


def _cost(messages: int, charges: Iterable[Charge]) -> Data:
    usage = Usage.of(charges).to_dict()
    del usage["by_agent"]
    return {"messages": messages, **usage}
