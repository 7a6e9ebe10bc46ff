"""What a recorded chat spent, worked out only as far as someone asks."""

from __future__ import annotations

import math
from collections.abc import Collection, Mapping, Sequence
from decimal import Decimal
from functools import reduce
from typing import Any

from ..core.reader import NOT_RUN, exit_code, tool_calls
from ..core.text import text_of
from ..core.usage import Amount, Charge
from ..meter.prices import PriceList, unpriced
from ..meter.tokens import rough_counter

_TOKENS_AROUND_A_MESSAGE = 4
# What the guard and AG2's conditional handoffs say in an agent's name.
_NOTICES = (NOT_RUN, "[Handing off to ")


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
        self._billed: list[tuple[int, object, int, int, int, Decimal | None]] = []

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
            charges.append(Charge(index, _agent_of(raw), str(model or ""), amount, estimated=raw.get("usage") is None))
        return tuple(charges)

    def _bill(self, index: int, raw: Mapping[str, Any]) -> None:
        role = raw.get("role")
        if role == "system" or role == "developer":
            return
        is_task, self._has_task = not self._has_task, True
        usage = raw.get("usage")
        calls, usd = 1, None
        if usage is not None:
            prompt, completion = _reported(usage, index)
            if not prompt and not completion:
                return
            if len(usage) > 2:
                calls, usd = _calls_and_cost(usage)
        elif is_task or not _was_written_by_a_model(raw):
            return
        else:
            prompt = self._tokens_before(index)
            completion = self._tokens_before(index + 1) - prompt - _TOKENS_AROUND_A_MESSAGE
        model = raw.get("model") or self._model
        if model and usd is None:
            if tariff := self._prices.find(str(model)):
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


def _reported(usage: object, index: int) -> tuple[int, int]:
    if type(usage) is dict or isinstance(usage, Mapping):
        prompt, completion = usage.get("prompt_tokens") or 0, usage.get("completion_tokens") or 0
        named = "prompt_tokens" in usage or "completion_tokens" in usage
        if named and type(prompt) is int and type(completion) is int and prompt >= 0 and completion >= 0:
            return prompt, completion
    raise ValueError(f"the usage of message {index} is {usage!r}; give prompt_tokens and completion_tokens as ints")


def _calls_and_cost(usage: Mapping[str, Any]) -> tuple[int, Decimal | None]:
    """An imported message sums up every call behind it, such as the selection of its speaker."""
    calls, usd = usage.get("calls"), usage.get("usd")
    is_cost = isinstance(usd, int | float) and 0 <= usd < math.inf
    return calls if type(calls) is int and calls > 0 else 1, Decimal(str(float(usd or 0))) if is_cost else None


def _was_written_by_a_model(raw: Mapping[str, Any]) -> bool:
    if raw.get("role") in ("tool", "function") or "handoff" in raw:  # The call that asked for a handoff is billed.
        return False
    text = text_of(raw.get("content"))
    return bool(tool_calls(raw)) or (bool(text) and exit_code(text) is None and not text.startswith(_NOTICES))
