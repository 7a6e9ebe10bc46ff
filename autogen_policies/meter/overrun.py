"""A call that was billed for more than was held."""

from __future__ import annotations

from decimal import Decimal
from typing import NamedTuple

from ..core.limits import SpendLimit
from ..core.stop import Stop
from ..core.usage import Amount, Meter
from .allowance import Allowance, in_units

_WHY = {
    "output": "it wrote more than its output limit",
    "prompt": "it was billed for more input than the request showed",
    "price": "it charged more than its known price",
}


class Overrun(NamedTuple):
    """A hold that was too small, in a unit that `limit` caps."""

    limit: SpendLimit
    unit: str
    held: Amount
    billed: Amount
    spent: Amount

    @classmethod
    def of(cls, limit: SpendLimit, held: Amount, billed: Amount, meter: Meter) -> Overrun | None:
        for unit in limit.limits:
            if getattr(billed, unit) > getattr(held, unit):
                return cls(limit, unit, held, billed, limit.spent if isinstance(limit, Allowance) else meter.total())
        return None

    @property
    def cause(self) -> str:
        if self.unit != "prompt_tokens" and self.billed.completion_tokens > self.held.completion_tokens:
            return "output"
        return "prompt" if self.billed.prompt_tokens > self.held.prompt_tokens else "price"

    @property
    def passes_cap(self) -> bool:
        return bool(getattr(self.spent, self.unit) > self.limit.limits[self.unit])

    def stop(self, model: str) -> Stop:
        unit, reached = self.unit, self.limit.exhausted()
        held: int | Decimal = getattr(self.held, unit)
        over = getattr(self.billed, unit) - held
        sentence = f"{model} billed {in_units(unit, over)} more than the {in_units(unit, held)} held for one call"
        figures = {"limit": self.limit.limits[unit], "spent": getattr(self.spent, unit), "held": held, "over": over}
        details = {name: (float if unit == "usd" else int)(figure) for name, figure in figures.items()}
        facts = {"unit": unit, "event": "overrun", "cause": self.cause, "model": model}
        return Stop(reached.code, f"{sentence}: {_WHY[self.cause]}", {**reached.details, **details, **facts})
