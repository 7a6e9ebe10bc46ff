"""The fuse on one run's spending."""

from __future__ import annotations

from dataclasses import dataclass
from decimal import Decimal

from ..core.context import RunContext
from ..core.errors import WiringError
from ..core.policy import Check, Names, Policy, as_names, check_count, check_flag, check_quantity, store
from ..core.stop import Stop
from ..meter.allowance import Allowance, Limits, budget_stop

_COUNTS = ("tokens", "prompt_tokens", "completion_tokens", "calls")


@dataclass(frozen=True, repr=False, kw_only=True)
class Budget(Policy):
    """Limit what a run's model calls cost, speaker selection, nested chats and the summary included.

    A hard budget acts before each call: it lowers the call's output limit to what is left, and stops the run
    when the call could cross a limit. A soft budget looks after each message, so the calls behind that message
    are billed anyway. `max_output` is the output limit for requests that set none. With `by`, only those agents' calls
    count. In a job, the limits are the whole block's.
    """

    usd: float | None = None
    tokens: int | None = None
    prompt_tokens: int | None = None
    completion_tokens: int | None = None
    calls: int | None = None
    hard: bool = True
    max_output: int | None = None
    by: Names | None = None

    sees_nested_chats = True
    can_start_afresh = False

    def __post_init__(self) -> None:
        check_quantity("usd", self.usd)
        for name in (*_COUNTS, "max_output"):
            check_count(name, getattr(self, name))
        check_flag("hard", self.hard)
        if self.by is not None:
            store(self, by=as_names("by", self.by))
        if not self.limits:
            raise ValueError("Budget has no limit; pass usd=, tokens=, prompt_tokens=, completion_tokens= or calls=")
        if self.max_output is not None and not self.hard:
            raise ValueError("max_output has no effect on a soft budget, which changes no request; drop one of them")

    @property
    def is_hard_budget(self) -> bool:
        return self.hard

    @property
    def limits(self) -> Limits:
        """The limits that are set, by unit."""
        usd = {} if self.usd is None else {"usd": Decimal(str(self.usd))}
        return usd | {name: limit for name in _COUNTS if (limit := getattr(self, name)) is not None}

    def start(self, run: RunContext) -> Check:
        limits = tuple(self.limits.items())
        by = None if self.by is None else tuple(self.by)
        holds_calls = self.hard and run.enforcing

        def reached(message: object = None) -> Stop | None:
            spent = run.budgeted(by)
            for unit, limit in limits:
                used = getattr(spent, unit)
                if used is None:
                    raise WiringError(
                        f"{self!r} needs the price of every call; name a model with model=, and price it with prices="
                    )
                # A hard budget that is exactly spent still lets the turns that cost nothing go on.
                if used > limit or (used == limit and not holds_calls):
                    return budget_stop(unit, limit, used, "reached")
            return None

        run.require_agents(by or ())
        run.require_metering(prices=self.usd is not None, by=by)
        run.limit_closing_calls(reached)
        if not holds_calls:
            return reached
        run.limit_spending(Allowance(self.limits, self.max_output), by)
        # Only a bill past a hold can pass a hard limit, and that ends the run with a reason that says why.
        return lambda message: None
