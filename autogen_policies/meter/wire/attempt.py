"""The money of one attempt at a model call: held before it is sent, and settled afterwards."""

from __future__ import annotations

import threading
import time
from concurrent.futures import Future
from typing import Any, NamedTuple

from ...core.event import SettledCall
from ...core.limits import Hold, Quote, SpendLimit
from ...core.stop import Stop
from ...core.usage import Amount, Charge, Usage
from ...runtime import background
from ...runtime.chat_run import ChatRun, Phase
from ...runtime.scope import Halt, Scope
from ..bound import Bound
from ..overrun import Overrun
from ..receipt import Receipt
from ..requests import ModelRequest


class _Held(NamedTuple):
    """One limit's hold, and the quote that it was for."""

    live: Scope
    limit: SpendLimit
    quote: Quote
    hold: Hold


class Attempt:
    """One HTTP request's hold under every limit.

    Call `hold`, send what it returns, then end with `settle`, `release` or `forfeit`; only the first of those counts.
    All four may wait for a store. `abandon` never does.
    """

    def __init__(self, live: ChatRun, request: ModelRequest) -> None:
        self.bound = Bound(request, live.pricer.model(request), has_notice(live))
        self._live = live
        self._request = request
        self._holds: list[_Held] = []
        self._tightest: _Held | None = None
        self._sent: dict[str, Any] | None = None
        self._sent_at = 0.0
        self._spent: dict[Scope, Amount] | None = None
        # Two locks, so that a run can charge its meter and end while a store keeps the holds waiting.
        self._charging, self._using_stores = threading.RLock(), threading.Lock()

    def hold(self) -> dict[str, Any]:
        """Hold the worst case, and return the params that keep to it. Raises `Halt` on a refusal."""
        for live in self._live.chain:
            live.attempts.add(self)
        try:
            with self._using_stores:
                params = self._hold_everywhere()
        except Exception as error:
            self._live.fail(error, raise_later=True)
            raise
        with self._charging:
            self._check_wanted()  # Holding may have taken a while.
            self._sent, self._sent_at = params, time.monotonic()
        return params

    def settle(self, receipt: Receipt) -> None:
        """The provider answered."""
        if receipt.is_cached or receipt.is_lost:
            self.release() if receipt.is_cached else self.forfeit()
            return
        holds, estimated = self._holds.copy(), receipt.prompt_tokens is None or receipt.completion_tokens is None
        self._charge(*self.bound.billed(receipt), receipt, estimated)
        self._settle_holds()
        if self.bound.is_enforced:
            self._check_overruns(holds)
        if receipt.cut_by == "limit" and self._tightest:
            self._blow_fuse(self._tightest.live, self._tightest.limit.exhausted())

    def release(self) -> None:
        """The provider turned the request down, or never saw it."""
        with self._charging:
            self._spent = self._spent or {}
        self._settle_holds()

    def forfeit(self, prompt_only: bool = False) -> None:
        """The request may have been billed, and nobody will say for how much: charge what was held."""
        self._charge_hold(prompt_only)
        self._settle_holds()

    def abandon(self) -> Future[None]:
        """Forfeit, with the meters charged now and the stores in the background."""
        self._charge_hold()
        return background.start(self._settle_holds)

    def learn_from(self, rejection: str) -> bool:
        """Whether the provider objected to something of ours that the next attempt will put right."""
        return self.bound.learn_from(rejection, self._sent or {})

    def _hold_everywhere(self) -> dict[str, Any]:
        self._check_wanted()
        for live in self._live.chain:
            live.pricer.check_priced(self._request)
        refusal = self._ask_limits()
        # The byte bound can refuse a small budget's very first call, so ask again with the named model's tokenizer.
        # A shared budget gets no second try: other runs have simply used it up.
        if refusal and refusal[1].code == "budget" and self.bound.trust_name():
            while self._holds:
                self._holds.pop().hold.settle(Amount())
            self._tightest = None
            refusal = self._ask_limits()
        if refusal:
            self._check_wanted()
            live, stop = refusal
            raise live.halt("stopped" if stop.code == "paused" else "fuse", self.bound.explained(stop))
        return self.bound.params()

    def _ask_limits(self) -> tuple[Scope, Stop] | None:
        request, bound, limits = self._request, self.bound, self._live.limits_on(self._request.agent)
        if any(limit.limits_output for _, limit in limits):
            bound.enforce(min(filter(None, (limit.max_output for _, limit in limits)), default=None))
        prompt, output = (bound.prompt_tokens, bound.limit or 1) if bound.is_enforced else (0, 1)
        for live, limit in limits:
            least, reserve = self._live.room_to_leave(live)
            least = max(least, bound.quirks.floor)
            quote = live.pricer.quote(request, prompt, output, bound.hidden_output, least, reserve)
            hold = limit.hold(quote, self._pause)
            if isinstance(hold, Stop):
                return live, hold
            self._holds.append(_Held(live, limit, quote, hold))
            if hold.output_tokens < output:
                bound.limit = output = hold.output_tokens
                self._tightest = self._holds[-1]
        return None

    def _check_overruns(self, holds: list[_Held]) -> None:
        """An overrun ends the run, unless it is a model's first, later holds allow for it, and the cap still holds."""
        model, spent = self.bound.model, self._spent or {}
        has_overrun = model.has_overrun
        for held in holds:
            live, amount = held.live, held.quote.amount(held.hold.output_tokens)
            if live in spent and (overrun := Overrun.of(held.limit, amount, spent[live], live.meter)):
                model.has_overrun = True
                if has_overrun or overrun.cause == "output" or held is self._tightest or overrun.passes_cap:
                    self._blow_fuse(live, overrun.stop(self._request.model))

    def _blow_fuse(self, live: Scope, stop: Stop) -> None:
        """The reply in hand stays in the chat, and is no success."""
        live.request_stop("fuse", stop)
        for each in self._live.chain[: self._live.chain.index(live) + 1]:
            if isinstance(each, ChatRun):
                each.reply_was_cut()

    def _pause(self, seconds: float) -> bool:
        return self._live.pause(seconds) and self._spent is None

    def _check_wanted(self) -> None:
        if self._spent is not None or self._live.halted():
            raise Halt

    def _charge_hold(self, prompt_only: bool = False) -> None:
        with self._charging:
            if self._spent is None and self._sent is not None:
                completion = 0 if prompt_only else self.bound.completion_tokens
                self._charge(self.bound.prompt_tokens, completion, Receipt(), True)
            self._spent = self._spent or {}

    def _charge(self, prompt: int, completion: int, receipt: Receipt, estimated: bool) -> None:
        request = self._request
        with self._charging:
            if self._spent is None:
                costs = {live: live.pricer.cost(request, prompt, completion, receipt) for live in self._live.chain}
                self._spent = {live: amount for live, (amount, _) in costs.items()}
                for live, (amount, is_guess) in costs.items():
                    self._tell(live, receipt.served, amount, estimated or is_guess)

    def _tell(self, scope: Scope, served: str | None, amount: Amount, estimated: bool) -> None:
        request, sent = self._request, self._sent_at
        index = scope.next_index if isinstance(scope, ChatRun) else 0
        scope.meter.add(charge := Charge(index, request.agent, served or request.model, amount, estimated))
        if isinstance(scope, ChatRun) and scope.events:
            usage, took = Usage.of([charge]), time.monotonic() - sent
            call = SettledCall(request.provider.name, request.model, served, usage, took, f"{id(request):x}-{sent}")
            scope.events.tell("call", speaker=request.agent, index=index, call=call)

    def _settle_holds(self) -> None:
        with self._using_stores:
            while self._holds:
                live, _, _, hold = self._holds.pop(0)
                if stop := hold.settle((self._spent or {}).get(live, Amount())):
                    live.request_stop("fuse", stop)
        for live in self._live.chain:
            live.attempts.discard(self)


def has_notice(live: ChatRun) -> bool:
    """Whether the run's requests may hold a nudge, or the wrap-up's instruction."""
    return live.phase is Phase.WRAPPING_UP or any(each.notices for each in live.runs)
