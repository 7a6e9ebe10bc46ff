"""Run a policy over a recorded chat."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any

from ..core.judge import Judge
from ..core.message import Message
from ..core.outcome import Outcome
from ..core.policy import Policy, as_policy
from ..core.stop import Stop
from ..meter.prices import PriceList, Prices
from ..wording.answer import Progress
from .recorded_meter import RecordedMeter

_ENDED = Stop("end_of_messages", "no policy fired")


def replay(
    messages: Iterable[Mapping[str, Any]], policy: Policy, *, model: str | None = None, prices: Prices | None = None
) -> Outcome:
    """Where and why `policy` would have stopped this chat. No model is called and nothing is written.

    `model` and `prices` price the tokens of messages that do not carry a "model" of their own.
    """
    if isinstance(messages, str | bytes | Mapping) or not isinstance(messages, Iterable):
        raise TypeError(f"messages is a {type(messages).__name__}; pass a list of message dicts, such as chat_history")
    meter = RecordedMeter(model, PriceList(prices))
    run = Judge(as_policy(policy), progress=Progress(), meter=meter, live=False)
    meter.follow(run.transcript.messages, priced=run.requirements.prices)
    for raw in messages:
        if type(raw) is not dict and not isinstance(raw, Mapping):
            raise TypeError(f"message {len(run.transcript.messages)} is a {type(raw).__name__}; pass message dicts")
        role = raw.get("role")
        if role == "system" or role == "developer":
            run.record(raw)
            continue
        if run.watches_turns:
            run.before_turn(str(raw.get("name") or role))
            if run.verdict:
                break
        if "handoff" in raw:  # AgentChat names the next speaker in the message, which may be the last.
            run.observe(raw, is_canned=is_transfer_notice(raw, run.last))
            run.before_turn(str(raw["handoff"]))
        else:
            run.observe(raw)
        if run.verdict:
            break
    else:
        run.end("ended", _ENDED, as_planned=True)
    outcome = run.finish()
    last = len(outcome.messages) - 1
    if outcome.reason.code == _ENDED.code and outcome.reason.index < last:  # The recording ends on a system message.
        return replace(outcome, reason=replace(outcome.reason, index=last, speaker=None))
    return outcome


def is_transfer_notice(raw: Mapping[str, Any], previous: Message | None) -> bool:
    """Whether `raw` is an AgentChat handoff that only repeats its tool's output, such as "Transferred to user"."""
    results = previous.results if previous and "handoff" in raw else ()
    return any(result.text == raw.get("content") for result in results)
