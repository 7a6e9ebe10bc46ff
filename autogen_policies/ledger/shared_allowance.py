"""One run's access to a shared budget: size a call to what is left, wait for room, hold it, and settle."""

from __future__ import annotations

import math
import time
import uuid
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field, replace
from decimal import Decimal
from functools import partial

from ..core.limits import Hold, Quote, SpendLimit
from ..core.stop import Stop, in_units, stop_for
from ..core.usage import Amount
from ..meter.allowance import Limits, affordable_output
from . import keeper
from .entries import NANO, Account, Balance, Cap, Denial, Grant, Lease, Per, Tally
from .interface import PLACE_SECONDS, Ledger, StoreUnavailable, with_retries
from .memory import Memory, Witness


class SharedAllowance:
    """A `SpendLimit` kept in a ledger."""

    limits_output = True

    def __init__(
        self, ledger: Ledger, key: str, per: Per, limits: Limits, max_output: int | None, memory: Memory
    ) -> None:
        self.ledger, self.key, self.per = ledger, key, per
        self.max_output = max_output
        self.limits = dict(limits)
        self._cut: Stop | None = None
        self.witness = Witness(ledger.address, memory)

    @property
    def needs_price(self) -> bool:
        return "usd" in self.limits

    def absorb(self, other: SpendLimit) -> bool:
        """Take over the limits of `other` if it draws on the same account, which would else be charged twice."""
        if not isinstance(other, SharedAllowance):
            return False
        if (self.ledger.address, self.key, self.per) != (other.ledger.address, other.key, other.per):
            return False
        self.limits |= {unit: min(limit, self.limits.get(unit, limit)) for unit, limit in other.limits.items()}
        self.max_output = min(filter(None, (self.max_output, other.max_output)), default=None)
        self.witness = other.witness  # So a job's later chats know what its earlier ones saw.
        return True

    def hold(self, quote: Quote, pause: Callable[[float], bool]) -> Hold | Stop:
        while True:
            lease = Lease(Account.current(self.key, self.per), uuid.uuid4().hex)
            try:
                if result := self._hold_or_withdraw(lease, quote, pause):
                    return result
            except BaseException:
                self._withdraw(lease)
                raise

    def paused(self) -> Stop | None:
        try:
            return self._paused_stop() if with_retries(partial(self.ledger.is_paused, self.key)) else None
        except StoreUnavailable as error:
            return unavailable_stop(self.ledger, error)

    def exhausted(self) -> Stop:
        return self._cut or self._stop(Account.current(self.key, self.per), next(iter(self.limits)), Tally(), "cut")

    def _hold_or_withdraw(self, lease: Lease, quote: Quote, pause: Callable[[float], bool]) -> _Hold | Stop | None:
        try:
            result = self._queue(lease, quote, pause)
        except StoreUnavailable as error:
            if not error.lasting:  # The store may have granted the lease and lost only its reply.
                keeper.owe(self.ledger, lease, Tally())
            return unavailable_stop(self.ledger, error)
        if not isinstance(result, _Hold):
            self._withdraw(lease)
        return result

    def _queue(self, lease: Lease, quote: Quote, pause: Callable[[float], bool]) -> _Hold | Stop | None:
        """Ask until the call is held or refused. None when it must start again, as it does in a new period.

        Calls in flight mostly settle for far less than they hold, so this one waits for them and is not cut short.
        No wait is for ever: a hold that its worker stops renewing soon counts as spent.
        """
        # Most calls fit whole, so the first request assumes an empty account and saves a read.
        account, memory, balance = lease.account, self.witness.memory, Balance()
        output, unit = self._fit(quote, Tally())
        if output is None:
            balance = memory.corrected(account, with_retries(partial(self.ledger.balance, account), pause))
        moved_at = time.monotonic()
        while output is not None:
            amount, before = Tally.of(quote.amount(output)), memory.recall(account)
            answer = self._ask(lease, amount, quote.reserve, before.forgotten, pause)
            known = self.witness.note(before, answer.settled if isinstance(answer, Grant) else answer.balance.settled)
            if self.witness.loss:
                return unavailable_stop(self.ledger, self.witness.loss)
            if known.forgotten != before.forgotten:  # The store was offered more room than there is.
                return None
            if isinstance(answer, Grant):
                hold = _Hold(self._settle, lease, output, amount, unit, Tally.sum((known.settled, balance.expired)))
                keeper.keep_alive(self.ledger, lease, amount, hold)
                return hold
            if answer.is_paused:
                return self._paused_stop()
            earlier, asked = balance, output
            balance = replace(answer.balance, settled=Tally.sum((answer.balance.settled, known.forgotten)))
            if balance.spent != earlier.spent:
                moved_at = time.monotonic()
            output, unit = self._fit(quote, balance.spent)
            must_wait = output is not None and (output == asked or answer.ahead)
            if must_wait and not pause(_pause_seconds(answer.ahead, time.monotonic() - moved_at)):
                break
            if Account.current(self.key, self.per) != account:
                return None
        return self._refusal(account, quote, unit, balance)

    def _ask(
        self, lease: Lease, amount: Tally, reserve: Amount, forgotten: Tally, pause: Callable[[float], bool]
    ) -> Grant | Denial:
        room = {}
        for unit, limit in self.limits.items():
            # The same share of the reserve as `affordable_output` sets aside.
            kept = min(getattr(reserve, unit) or 0, Decimal(limit) / 2)
            room[unit] = max(0, limit - kept - getattr(forgotten, unit))
        caps = {"limit": cap_of(self.limits), "room": cap_of(room)}
        return with_retries(partial(self.ledger.hold, lease, amount, **caps, seconds=keeper.LEASE_SECONDS), pause)

    def _withdraw(self, lease: Lease) -> None:
        """Give up the lease, or its place in the line."""
        keeper.owe(self.ledger, lease, Tally())
        with suppress(StoreUnavailable):
            keeper.pay(lease)

    def _settle(self, hold: _Hold, spent: Amount) -> Stop | None:
        try:
            self._owe(hold, spent)
            before = self.witness.memory.recall(hold.lease.account)
            if settlement := with_retries(partial(keeper.pay, hold.lease)):
                if not settlement.was_known:
                    self.witness.note_loss(hold.lease.account)
                    before = before._replace(settled=Tally.sum((before.settled, hold.charge)))
                self.witness.note(before, settlement.settled)
        except StoreUnavailable as error:
            return unavailable_stop(self.ledger, error)
        except BaseException:
            self._owe(hold, spent)
            with suppress(StoreUnavailable):
                keeper.pay(hold.lease)
            raise
        return unavailable_stop(self.ledger, self.witness.loss) if self.witness.loss else None

    def _owe(self, hold: _Hold, spent: Amount) -> None:
        if not keeper.is_open(hold.lease):
            return  # This is a repeat, or a forked child.
        charge = Tally.of(spent)
        if charge.unpriced_calls and not hold.amount.unpriced_calls:
            charge = charge._replace(nano_usd=hold.amount.nano_usd, unpriced_calls=0)
        if hold.limited_by:
            total = Tally.sum((hold.spent_before, charge))
            self._cut = self._stop(hold.lease.account, hold.limited_by, total, "cut")
        hold.charge = charge
        keeper.owe(self.ledger, hold.lease, charge)

    def _fit(self, quote: Quote, taken: Tally) -> tuple[int | None, str | None]:
        """The highest output limit that fits beside `taken`, if any does, and the unit that lowered it."""
        output, tightest = quote.most_output, None
        for unit, limit in self.limits.items():
            fits = affordable_output(quote, unit, limit, getattr(taken, unit))
            if fits is None:
                return None, unit
            if fits < output:
                output, tightest = fits, unit
        return output, tightest

    def _refusal(self, account: Account, quote: Quote, unit: str | None, balance: Balance) -> Stop:
        unit = unit or next(iter(self.limits))
        stop = self._stop(account, unit, balance.spent, "refused")
        held = getattr(balance.held, unit)
        blocked = held and self._fit(quote, balance.spent)[0] is not None
        return replace(
            stop,
            sentence=stop.sentence + (f", of which other calls still hold {in_units(unit, held)}" if blocked else ""),
            details={**stop.details, "held": float(held) if unit == "usd" else held},
        )

    def _paused_stop(self) -> Stop:
        return stop_for("paused", {"key": self.key})

    def _stop(self, account: Account, unit: str, spent: Tally, event: str) -> Stop:
        return shared_stop(account, unit, self.limits[unit], getattr(spent, unit), event)


@dataclass
class _Hold:
    """A `Hold` on a lease. Settling it again only finishes the first settlement."""

    on_settle: Callable[[_Hold, Amount], Stop | None]
    lease: Lease
    output_tokens: int
    amount: Tally
    limited_by: str | None
    spent_before: Tally
    charge: Tally = field(default_factory=Tally)

    def settle(self, spent: Amount) -> Stop | None:
        return self.on_settle(self, spent)


def shared_stop(account: Account, unit: str, limit: int | Decimal, used: int | Decimal, event: str) -> Stop:
    number = float if unit == "usd" else int
    details = {"unit": unit, "limit": number(limit), "spent": number(used), "event": event}
    return stop_for("shared_budget", details | {"key": account.key, "per": account.per, "period": account.period})


def unavailable_stop(ledger: Ledger, error: StoreUnavailable) -> Stop:
    return Stop("store_unavailable", str(error), {"store": ledger.address.shown})


def _pause_seconds(ahead: int, idle: float) -> float:
    """Only the front of a moving line asks often, so that a long line does not swamp the store."""
    return min(0.005 + 0.02 * ahead + min(idle / 20, 0.25), PLACE_SECONDS / 3)


def cap_of(limits: Limits) -> Cap:
    """Rounded up as amounts are, so that whatever `affordable_output` allows, the ledger admits."""
    usd, tokens = limits.get("usd"), limits.get("tokens")
    return Cap(None if usd is None else math.ceil(usd * NANO), None if tokens is None else math.floor(tokens))
