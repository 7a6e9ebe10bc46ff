"""Runs a policy over a recorded chat, and works out what stopping there would have saved."""

from __future__ import annotations

import warnings
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

from ..core.judge import Judge
from ..core.outcome import Outcome
from ..core.policy import Policy, as_policy
from ..core.reader import shows_an_executor
from ..core.stop import stop_for
from ..core.text import shorten
from ..core.usage import Charge, Usage
from ..meter.prices import PriceList, Prices
from ..wording.progress import Progress
from .messages import checked, with_speakers
from .recorded_meter import RecordedMeter, with_price

if TYPE_CHECKING:
    from .importers import Chat

_ENDED = stop_for("end_of_messages")


def replay(
    messages: Iterable[Mapping[str, Any]], policy: Policy, *, model: str | None = None, prices: Prices | None = None
) -> Outcome:
    """Where and why `policy` would have stopped this chat. No model is called and nothing is written.

    `messages` are classic AutoGen's dicts, OpenAI's, or AgentChat's `message.dump()`s. `model` and `prices` price the
    tokens of messages that do not carry a "model" of their own.
    """
    listed, is_agentchat = checked(messages)
    problems = []
    if is_agentchat:
        from .importers import read_messages  # Only now, because the importers are slow to load.

        recording = read_messages(listed)
        listed, problems = [*recording.chats[0].messages], recording.problems
        if (runs := len(recording.chats)) > 1:
            cure = "autogen_policies.records.importers.read_messages gives each of them"
            problems.append(f"the messages hold {runs:,} runs, and only the first was replayed; {cure}")
    outcome, notes = replay_chat(with_speakers(listed), policy, model=model, prices=prices)
    for sentence in (*problems, *notes):
        warnings.warn(sentence, stacklevel=2)
    return outcome


def replay_chat(
    messages: Sequence[Mapping[str, Any]], policy: Policy, *, model: str | None = None, prices: Prices | None = None
) -> tuple[Outcome, list[str]]:
    """`replay` for messages that have been read already. Also gives a sentence for each name that nobody has."""
    meter = RecordedMeter(model, PriceList(prices))
    run = Judge(as_policy(policy), progress=Progress(), meter=meter, live=False, runs_code=shows_an_executor(messages))
    meter.follow(run.transcript.messages, priced=run.requirements.prices)
    for raw in messages:
        role = raw.get("role")
        if role == "system" or role == "developer":
            run.record(raw)
            continue
        if run.watches_turns:
            run.before_turn(str(raw.get("name") or role))
            if run.verdict:
                break
        run.observe(raw)
        if "handoff" in raw:  # AgentChat names the next speaker in the message, which may be the last.
            run.before_turn(str(raw["handoff"]))
        if run.verdict:
            break
    else:
        run.end("ended", _ENDED, as_planned=True)
    outcome = run.finish()
    last = len(outcome.messages) - 1
    if outcome.reason.code == _ENDED.code and outcome.reason.index < last:  # The recording ends on a system message.
        outcome = replace(outcome, reason=replace(outcome.reason, index=last, speaker=None))
    return outcome, _absent_names(run.requirements.agents, messages) if run.requirements.agents else []


def _absent_names(wanted: Mapping[str, object], messages: Sequence[Mapping[str, Any]]) -> list[str]:
    """A live guard raises for such a name. A recording shows only who spoke, so here it may be a silent member's."""
    speakers = {str(raw.get("name") or raw.get("role")) for raw in messages if raw.get("role") != "system"}
    present = speakers | {str(raw["handoff"]) for raw in messages if "handoff" in raw}
    listing = shorten(", ".join(sorted(present)), 300)
    return [
        f"{policy if isinstance(policy, str) else repr(policy)} names {name!r}, "
        f"but nobody in this chat has that name; its names are {listing}"
        for name, policy in wanted.items()
        if name not in present
    ]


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
    notes: list[str]


def saving(chat: Chat, policy: Policy, model: str | None = None) -> Saving:
    """Replay `chat`. Calls with no known price are priced as `model`. A summary is paid for wherever the chat stops."""
    prices = PriceList()
    messages = chat.messages
    if model is not None:
        messages = [raw if prices.find(raw.get("model") or model) else {**raw, "model": None} for raw in messages]
    outcome, notes = replay_chat(messages, policy, model=model)
    meter = RecordedMeter(model, prices)
    meter.follow(messages, priced=False)
    charges = meter.charges() if chat.charges is None else chat.charges
    if model is not None:
        charges = tuple(with_price(charge, model, prices) for charge in charges)
    kept = len(messages) if outcome.reason.code == "end_of_messages" else outcome.reason.index + 1
    spared = tuple(charge for charge in charges if kept <= charge.message_index < len(messages))
    return Saving(outcome, Cost(len(messages), charges), Cost(len(messages) - kept, spared), notes)
