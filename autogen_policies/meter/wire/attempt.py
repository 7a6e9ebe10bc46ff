"""The money of one attempt at a model call: held before it is sent, and settled afterwards."""

from __future__ import annotations

import re
import threading
import time
from collections.abc import Callable, Mapping
from concurrent.futures import Future
from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple
from urllib.parse import urlsplit

from ...core.limits import Hold, Quote, SpendLimit
from ...core.outcome import SettledCall
from ...core.stop import Stop, stop_for
from ...core.usage import Amount, Charge, Usage
from ...runtime import background
from ...runtime.chat_run import ChatRun, Phase
from ...runtime.scope import Halt, Scope
from ..allowance import Allowance
from ..bound import Ask, Bound, Room
from ..pricer import KnownModel
from ..rates import Params
from ..receipt import Receipt
from ..requests import RAN_OUT, ModelRequest

_LINGER_SECONDS = 0.5
# A gateway that gave up waiting does not know what the model behind it billed.
_LOST_STATUSES = (408, 504, 524)
_REJECTION_STATUSES = (400, 402, 413, 422)
# Azure bills a prompt that it has read before refusing it.
_AZURE_READ_IT = re.compile("content_filter|context_length_exceeded")
# By name, because each SDK brings an HTTP library of its own.
_NEVER_SENT = re.compile(
    r"(Connect(Error|Timeout|TimeoutError)|PoolTimeout|UnsupportedProtocol|LocalProtocolError"
    r"|(New|Endpoint)ConnectionError|ClientConnector\w*Error|NoCredentialsError|ParamValidationError)$"
)


class _Held(NamedTuple):
    """One limit's hold, and the quote that it was for."""

    scope: Scope
    limit: SpendLimit
    quote: Quote
    hold: Hold


class Attempt:
    """One HTTP request's hold under every limit.

    Call `hold`, send what it returns, and read the response into `receipt`. Then end with `settle`, `refused` or
    `broke`, which like `hold` may wait for a store, or with `withdraw` or `give_up`, which never do. The first counts.
    """

    bound: Bound

    def __init__(self, live: ChatRun, request: ModelRequest) -> None:
        self.receipt = Receipt(request.dialect)
        self.headers: Mapping[str, str] = {}
        self.stream_ended: threading.Event | None = None
        """There once a stream has opened, and set once it is settled."""
        self.is_dropped = False
        """Its caller has closed the stream."""
        self._live = live
        self._request = request
        self._may_wait: Callable[[], bool] = lambda: False
        self._models: dict[Scope, KnownModel] = {}
        self._holds: list[_Held] = []
        self._tightest: _Held | None = None
        self._sent: Params | None = None
        self._sent_at = 0.0
        self._has_lingered = False
        self._spent: dict[Scope, Amount] | None = None
        # Two locks, so that a run can charge its meter and end while a store keeps the holds waiting.
        self._charging, self._using_stores = threading.RLock(), threading.Lock()

    @property
    def holds_output(self) -> bool:
        return self._spent is None and bool(self._holds and self.bound.held_output)

    @property
    def is_over(self) -> bool:
        return self._spent is not None

    @property
    def limit_is_ours(self) -> bool:
        return self._sent is not None and self.bound.limit_is_ours

    def hold(self, cut_at: int = 0, may_wait: Callable[[], bool] = lambda: True) -> Params:
        """Hold the worst case, and return the params that keep to it. Raises `Halt` on a refusal.

        `cut_at` is the limit of ours that cut the last reply to this request.
        """
        self._may_wait = may_wait
        for scope in self._live.chain:
            scope.attempts.add(self)
        try:
            with self._using_stores:
                params = self._hold_everywhere(cut_at)
            with self._charging:
                self._check_wanted()  # Holding may have taken a while.
                self._sent, self._sent_at = params, time.monotonic()
        except BaseException as error:
            if isinstance(error, Exception):
                self._live.fail(error, raise_later=True)
            self._release()
            raise
        return params

    def hold_late(self) -> None:
        """For a request that has been made. It is charged whether or not the budgets can hold it."""
        self._models = {scope: scope.pricer.model(self._request) for scope in self._live.chain}
        self.bound = Bound(self._request, self._models[self._live], has_notice=False)
        with self._using_stores, suppress(Halt):
            self._hold_everywhere(0)
        self._sent, self._sent_at = self._request.params, time.monotonic()

    def settle(self) -> bool:
        """The provider answered. Returns whether our limit cut the reply, and a higher one may be afforded."""
        holds, bound, receipt = self._holds.copy(), self.bound, self.receipt
        self._charge(is_lost=not receipt.was_read)
        self._settle_holds()
        for scope in self._live.chain:
            scope.refresh()
        bound.learn_from_headers(200, self.headers)
        if bound.is_enforced and self._blows_on_overrun(holds):
            return False
        if receipt.cut_by == "limit" and self._tightest and bound.limit == bound.held_output:
            self._blow_fuse(self._tightest.scope, self._tightest.limit.exhausted())
            return False
        # Some servers report a cut as an ordinary ending, or as a malformed call.
        is_cut = receipt.cut_by == "limit" or receipt.completion_tokens == bound.limit
        return is_cut and bound.started_low

    def refused(self, status: int, text: str) -> bool:
        """The provider answered with an error. Returns whether the next attempt will put right a change of ours."""
        bound = self.bound
        if status in _LOST_STATUSES or (status == 400 and RAN_OUT.search(text)):
            self._charge(is_lost=True, error=str(status))
        elif status == 400 and bound.model.seller == "azure" and _AZURE_READ_IT.search(text):
            self._charge(is_lost=True, error=str(status), prompt_only=True)
        self._release(str(status))
        # An ordinary 429 may advise a lower limit too, but waiting cures it.
        is_rejection = status in _REJECTION_STATUSES or (status == 429 and "too large" in text.lower())
        has_learned = is_rejection and bound.learn_from(text, self._sent or {})
        return bound.learn_from_headers(status, self.headers) or has_learned

    def broke(self, error: BaseException) -> bool:
        """The request raised. Returns what `refused` does."""
        if (status := _status_of(error)) is not None:
            return self.refused(status, str(error))
        if not (isinstance(error, TypeError) or _never_left(error)):
            self._charge(is_lost=True, error=type(error).__name__)
        self._release(type(error).__name__)
        return False

    def _release(self, error: str | None = None) -> None:
        """Nothing was billed, unless it has been charged already."""
        with self._charging:
            if self._spent is None and error:
                for run in self._live.runs:
                    self._tell(run, None, error)
            self._spent = self._spent or {}
        self._settle_holds()

    def withdraw(self) -> None:
        """Nothing was sent under this hold, so give it back."""
        with self._charging:
            self._spent = self._spent or {}
        background.start(self._settle_holds)

    def give_up(self, error: str | None = "abandoned") -> Future[None]:
        """Charge what may have been billed: the meters now, and the stores in the background."""
        self._charge(is_lost=True, error=error)
        return background.start(self._settle_holds)

    def linger(self) -> None:
        """Its scope is closing. Give an open stream a moment to bring its bill, and give it up if nobody reads it."""
        if self.stream_ended and not self._has_lingered:
            self._has_lingered = True
            if not self.stream_ended.wait(_LINGER_SECONDS) and self.is_dropped:
                self.give_up(None)

    def abandon(self) -> Future[None]:
        self.linger()
        return self.give_up()

    def _hold_everywhere(self, cut_at: int) -> Params:
        live, request = self._live, self._request
        self._check_wanted()
        self._models = {scope: scope.pricer.check(request) for scope in live.chain}
        self.bound = bound = Bound(request, self._models[live], has_notice(live))
        refusal = self._ask_limits(cut_at)
        # The byte bound can refuse a small budget's very first call, so ask again with the named model's tokenizer.
        if refusal and _is_worth_a_closer_look(refusal[1]) and bound.trust_name():
            refusal = self._ask_limits(cut_at)
        if refusal is None:
            return bound.params()
        self._check_wanted()
        scope, stop = refusal
        if cut_at and stop.details.get("event") == "refused":
            self._blow_fuse(scope, stop_for(stop.code, {**stop.details, "event": "cut"}))
            raise Halt
        raise scope.halt("stopped" if stop.code == "paused" else "fuse", bound.explained(stop))

    def _ask_limits(self, cut_at: int) -> tuple[Scope, Stop] | None:
        request, bound, limits = self._request, self.bound, self._live.limits_on(self._request.agent)
        if any(limit.limits_output for _, limit in limits):
            bound.enforce(min(filter(None, (limit.max_output for _, limit in limits)), default=None))
        rooms = [self._room_under(scope, limit) for scope, limit in limits]
        is_in_doubt = any(limit.needs_price and self._models[scope].is_in_doubt(request) for scope, limit in limits)
        refusal = None
        for ask in bound.asks(rooms, is_in_doubt, cut_at) if bound.is_enforced else [Ask(0)]:
            if (refusal := self._hold_for(ask, limits, rooms)) is None or refusal[1].details.get("event") != "refused":
                break
        return refusal

    def _room_under(self, scope: Scope, limit: SpendLimit) -> Room:
        bound, is_own = self.bound, isinstance(limit, Allowance)
        prompt, counts = (bound.prompt_tokens, bound.counts) if bound.is_enforced else (0, {})
        quote = self._models[scope].quote(self._request, prompt, counts, bound.hidden_output)
        spent = limit.spent if isinstance(limit, Allowance) else Amount()
        return Room(quote, limit.limits if limit.limits_output else {}, spent, not is_own or scope is not self._live)

    def _hold_for(
        self, ask: Ask, limits: list[tuple[Scope, SpendLimit]], rooms: list[Room]
    ) -> tuple[Scope, Stop] | None:
        output, self._tightest = ask.output, None
        for (scope, limit), room in zip(limits, rooms, strict=True):
            least, reserve = self._live.room_to_leave(scope)
            least = min(output, max(least, ask.least, self.bound.floor)) if self._request.obeys_limit else output
            quote = ask.priced(room.quote)._replace(most_output=output, least_output=least, reserve=reserve)
            if isinstance(hold := limit.hold(quote, self._pause), Stop):
                while self._holds:
                    self._holds.pop().hold.settle(Amount())
                return scope, hold
            self._holds.append(_Held(scope, limit, quote, hold))
            if hold.output_tokens < output:
                output, self._tightest = hold.output_tokens, None if ask.doubted_prompt else self._holds[-1]
        if self.bound.is_enforced:
            self.bound.grant(output)
        return None

    def _blows_on_overrun(self, holds: list[_Held]) -> bool:
        """A bill past a hold ends the run, unless it is the model's first and later holds can allow for it."""
        model, spent, blows = self.bound.model, self._spent or {}, False
        has_overrun = model.has_overrun
        for held in holds:
            if held.scope in spent and (overrun := _overrun(held, spent[held.scope], self._request.model)):
                model.has_overrun, details = True, overrun.details
                ignored_limit = details["cause"] == "output"
                if ignored_limit and self.bound.started_low and spent[held.scope].completion_tokens <= self.bound.most:
                    model.quirks, ignored_limit = replace(model.quirks, keeps_to_limit=False), False
                if has_overrun or ignored_limit or held is self._tightest or details["spent"] > details["limit"]:
                    self._blow_fuse(held.scope, overrun)
                    blows = True
        return blows

    def _blow_fuse(self, scope: Scope, stop: Stop) -> None:
        """The reply in hand stays in the chat, and is no success."""
        scope.request_stop("fuse", stop)
        for each in self._live.chain[: self._live.chain.index(scope) + 1]:
            if isinstance(each, ChatRun):
                each.reply_was_cut()

    def _pause(self, seconds: float) -> bool:
        return self._may_wait() and self._live.pause(seconds) and self._spent is None

    def _check_wanted(self) -> None:
        if self._spent is not None or self._live.halted():
            raise Halt

    def _charge(self, is_lost: bool, error: str | None = None, prompt_only: bool = False) -> None:
        request, receipt = self._request, self.receipt
        with self._charging:
            if self._spent is None and self._sent is not None:
                is_lost &= not receipt.close(self.headers).is_complete
                tokens, counts = self.bound.billed(receipt, is_lost)
                tokens = tokens._replace(completion_tokens=0) if prompt_only else tokens
                is_exact = receipt.is_complete or (request.fees.is_the_bill and not error)
                stated = Receipt(request.dialect) if is_lost else receipt  # Half a reply says nothing of the price.
                costs = {scope: model.cost(request, tokens, counts, stated) for scope, model in self._models.items()}
                self._spent = {scope: amount for scope, (amount, _) in costs.items()}
                name = receipt.served or request.model
                for scope, (amount, is_guess) in costs.items():
                    index = scope.next_index if isinstance(scope, ChatRun) else 0
                    charge = Charge(index, request.agent, name, amount, is_guess or not is_exact)
                    scope.meter.add(charge)
                    self._tell(scope, charge, error if is_lost else None)
            self._spent = self._spent or {}

    def _tell(self, scope: Scope, charge: Charge | None, error: str | None) -> None:
        if not (isinstance(scope, ChatRun) and scope.events):
            return
        request, receipt, address = self._request, self.receipt, urlsplit(self._request.url or "")
        counts = {"input_tokens": receipt.prompt_tokens, "output_tokens": receipt.completion_tokens, **receipt.counts}
        call = SettledCall(
            request.provider,
            request.model,
            receipt.served,
            Usage.of([charge] if charge else []),
            time.monotonic() - self._sent_at,
            f"{id(self):x}-{self._sent_at}",
            operation=request.dialect.operation,
            host=address.hostname,
            port=address.port or {"https": 443, "http": 80}.get(address.scheme),
            error=error,
            reported={unit: count for unit, count in counts.items() if isinstance(count, int)},
            finish_reasons=tuple(receipt.endings),
        )
        scope.events.tell("call" if charge else "failed", speaker=request.agent, index=scope.next_index, call=call)

    def _settle_holds(self) -> None:
        with self._using_stores:
            while self._holds:
                scope, _, _, hold = self._holds.pop(0)
                if stop := hold.settle((self._spent or {}).get(scope, Amount())):
                    scope.request_stop("fuse", stop)
        for scope in self._live.chain:
            scope.attempts.discard(self)
        if self.stream_ended:
            self.stream_ended.set()


def has_notice(live: ChatRun) -> bool:
    """Whether the run's requests may hold a nudge, or the wrap-up's instruction."""
    return live.phase is Phase.WRAPPING_UP or any(each.notices for each in live.runs)


def _is_worth_a_closer_look(refusal: Stop) -> bool:
    """Not if other runs have simply used up a shared budget."""
    details = refusal.details
    return details.get("event") == "refused" and (refusal.code == "budget" or details["spent"] < details["limit"] / 2)


def _overrun(held: _Held, billed: Amount, model: str) -> Stop | None:
    """The stop for a hold that was too small, in a unit that its limit caps."""
    limit, amount = held.limit, held.quote.amount(held.hold.output_tokens)
    if (unit := next((unit for unit in limit.limits if getattr(billed, unit) > getattr(amount, unit)), None)) is None:
        return None
    if unit != "prompt_tokens" and held.hold.output_tokens and billed.completion_tokens > amount.completion_tokens:
        cause = "output"
    else:
        cause = "prompt" if billed.prompt_tokens > amount.prompt_tokens else "price"
    spent, reached = limit.spent if isinstance(limit, Allowance) else held.scope.meter.total(), limit.exhausted()
    figures = {"limit": limit.limits[unit], "spent": getattr(spent, unit), "held": getattr(amount, unit)}
    figures["over"] = getattr(billed, unit) - figures["held"]
    details = {name: (float if unit == "usd" else int)(figure) for name, figure in figures.items()}
    facts = {"unit": unit, "event": "overrun", "cause": cause, "model": model}
    return stop_for(reached.code, {**reached.details, **details, **facts})


def _status_of(error: BaseException | None) -> int | None:
    """The HTTP status of a request that raised. A custom client may wrap its SDK's error in a RuntimeError."""
    found = (getattr(error, name, None) for name in ("status_code", "http_status", "status", "code"))
    status = next((int(each) for each in found if isinstance(each, int) and 400 <= each < 600), None)
    return _status_of(error.__context__) if status is None and isinstance(error, RuntimeError) else status


def _never_left(error: BaseException | None) -> bool:
    if error is None:
        return False
    return bool(_NEVER_SENT.match(type(error).__name__)) or _never_left(error.__cause__ or error.__context__)
