"""Runs a policy over a recorded chat, with a meter that reads the spending off its messages."""

from __future__ import annotations

import warnings
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import replace
from decimal import Decimal
from functools import reduce
from typing import Any

from ..core.judge import Judge
from ..core.message import SYSTEM_ROLES
from ..core.outcome import Outcome
from ..core.policy import Policy, as_policy
from ..core.reader import NOT_RUN, exit_code, shows_an_executor, tool_calls
from ..core.stop import stop_for
from ..core.text import shorten, text_of
from ..core.usage import Amount, Charge
from ..meter.prices import PriceList, Prices, unpriced
from ..meter.tokens import rough_counter
from ..wording.progress import Progress
from .importers import read_messages
from .messages import cost_of, token_count

_ENDED = stop_for("end_of_messages")
_TOKENS_AROUND_A_MESSAGE = 4
# What the guard and AG2's conditional handoffs say in an agent's name.
_NOTICES = (NOT_RUN, "[Handing off to ")


def replay(
    messages: Iterable[Mapping[str, Any]], policy: Policy, *, model: str | None = None, prices: Prices | None = None
) -> Outcome:
    """Where and why `policy` would have stopped this chat. No model is called and nothing is written.

    `messages` are classic AutoGen's dicts, OpenAI's, or AgentChat's `message.dump()`s. `model` and `prices` price the
    tokens of messages that do not carry a "model" of their own.
    """
    recording = read_messages(messages)
    outcome, notes = replay_chat(recording.chats[0].messages, policy, model=model, prices=prices)
    if (runs := len(recording.chats)) > 1:
        cure = "autogen_policies.records.importers.read_messages gives each of them"
        notes.append(f"the messages hold {runs:,} runs, and only the first was replayed; {cure}")
    for sentence in (*recording.problems, *notes):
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
        if raw.get("role") in SYSTEM_ROLES:
            run.record(raw)
            continue
        if run.watches_turns:
            run.before_turn(_agent_of(raw))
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
    speakers = {_agent_of(raw) for raw in messages if raw.get("role") != "system"}
    present = speakers | {str(raw["handoff"]) for raw in messages if "handoff" in raw}
    listing = shorten(", ".join(sorted(present)), 300)
    return [
        f"{policy if isinstance(policy, str) else repr(policy)} names {name!r}, "
        f"but nobody in this chat has that name; its names are {listing}"
        for name, policy in wanted.items()
        if name not in present
    ]


class RecordedMeter:
    """A message is billed for the "usage" it carries. A reply without one is billed for itself and all before it."""

    def __init__(self, model: str | None, prices: PriceList) -> None:
        self._model = model
        self._prices = prices
        self._messages: Sequence[Mapping[str, Any]] = ()
        self._priced = False
        self._read = 0
        self._has_task = False
        self._sized = 0
        self._history_tokens = 0
        self._total = Amount()
        self._attributed = 0
        self._by_agent: dict[str, Amount] = {}
        # Plain tuples: most replays never look at them, and a Charge costs as much as a check.
        self._billed: list[tuple[int, str | None, int, int, int, Decimal | None]] = []

    def follow(self, messages: Sequence[Mapping[str, Any]], priced: bool) -> None:
        """Meter this growing list. With `priced`, a model with no price is an error."""
        self._messages = messages
        self._priced = priced

    def total(self) -> Amount:
        while self._read < len(self._messages):
            self._bill(self._read, self._messages[self._read])
            self._read += 1
        return self._total

    def budgeted(self, agents: Collection[str] | None) -> Amount:
        total = self.total()
        if agents is None:
            return total
        for index, _, *figures in self._billed[self._attributed :]:
            agent = _agent_of(self._messages[index])
            self._by_agent[agent] = self._by_agent.get(agent, Amount()).plus(Amount._make(figures))
        self._attributed = len(self._billed)
        return reduce(Amount.plus, filter(None, map(self._by_agent.get, agents)), Amount())

    def charges(self) -> tuple[Charge, ...]:
        self.total()
        charges = []
        for index, model, prompt, completion, calls, usd in self._billed:
            raw, amount = self._messages[index], Amount(prompt, completion, calls, usd)
            charges.append(Charge(index, _agent_of(raw), model or "", amount, estimated=raw.get("usage") is None))
        return tuple(charges)

    def _bill(self, index: int, raw: Mapping[str, Any]) -> None:
        if raw.get("role") in SYSTEM_ROLES:
            return
        is_task, self._has_task = not self._has_task, True
        usage = raw.get("usage")
        calls, usd = 1, None
        if usage is not None:
            prompt, completion = usage["prompt_tokens"], usage["completion_tokens"]
            if not prompt and not completion:
                return
            if len(usage) > 2:  # An imported message sums up every call behind it, such as a speaker selection.
                calls, usd = token_count(usage.get("calls")) or 1, cost_of(usage.get("usd"))
        elif is_task or not _was_written_by_a_model(raw):
            return
        else:
            prompt = self._tokens_before(index)
            completion = self._tokens_before(index + 1) - prompt - _TOKENS_AROUND_A_MESSAGE
        model = own if isinstance(own := raw.get("model"), str) and own else self._model
        if model and usd is None:
            if tariff := self._prices.find(model):
                usd = tariff.rates(prompt).cost(prompt, completion)
            elif self._priced:
                raise unpriced(model)
        self._billed.append((index, model, prompt, completion, calls, usd))
        prompts, completions, all_calls, cost = self._total
        cost = None if cost is None or usd is None else cost + usd
        self._total = Amount(prompts + prompt, completions + completion, all_calls + calls, cost)

    def _tokens_before(self, index: int) -> int:
        if self._sized < index:
            count = rough_counter(self._model)
            for raw in self._messages[self._sized : index]:
                calls = sum(count(call.name) + count(call.arguments) for call in tool_calls(raw))
                self._history_tokens += count(text_of(raw.get("content"))) + calls + _TOKENS_AROUND_A_MESSAGE
            self._sized = index
        return self._history_tokens


def with_price(charge: Charge, model: str | None, prices: PriceList) -> Charge:
    """A call that was recorded with no cost gets one, at its own model's price or else at that of `model`."""
    prompt, completion, _, usd = charge.amount
    tariffs = (prices.find(name) for name in (charge.model, model) if name)
    if usd is not None or (tariff := next(filter(None, tariffs), None)) is None:
        return charge
    return charge._replace(amount=charge.amount._replace(usd=tariff.rates(prompt).cost(prompt, completion)))


def _agent_of(raw: Mapping[str, Any]) -> str:
    return str(raw.get("name") or raw.get("role"))


def _was_written_by_a_model(raw: Mapping[str, Any]) -> bool:
    if raw.get("role") in ("tool", "function") or "handoff" in raw:  # The call that asked for a handoff is billed.
        return False
    text = text_of(raw.get("content"))
    return bool(tool_calls(raw)) or (bool(text) and exit_code(text) is None and not text.startswith(_NOTICES))
