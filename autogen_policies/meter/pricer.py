"""What one scope knows about its models, and what their requests cost at its prices."""

from __future__ import annotations

import re
from collections import deque
from dataclasses import dataclass, field
from decimal import Decimal

from ..core.context import Requirements
from ..core.errors import WiringError
from ..core.limits import Quote
from ..core.usage import Amount
from .prices import Listing, ModelFacts, PriceList, edition, facts_about, is_at_openai, seller_at, unpriced
from .rates import Counts, Rates
from .receipt import Receipt
from .requests import ModelRequest, Quirks
from .tokens import PromptSizer

LEAST_USEFUL_OUTPUT = 16

_MISTRALS = re.compile(r"(mi[sx]|codes|devs|magis|minis|pix)tral", re.IGNORECASE)
# Models at unknown hosts that have charged the list price. It is the process's, since each request may get a new guard.
_billed_as_listed: deque[object] = deque(maxlen=32)


@dataclass
class Habits:
    """What one model's responses have shown that no list does. It is kept from one run of a guard to the next."""

    has_billed: bool = False
    markup: Decimal = Decimal(1)
    """What a gateway last multiplied the list price by."""
    tiers: frozenset[str] = frozenset()
    """The service tiers that served requests which named none."""
    quota: int | None = None
    """The account's tokens a minute, which a request's output limit counts against."""
    is_rationed: bool = False
    """A request with a high limit of ours was answered with a 429."""
    needs: dict[str, int] = field(default_factory=dict)
    """By agent, the length of its longer recent replies."""


class KnownModel:
    """One model at one address. It quotes a request's worst case, and prices its receipt afterwards."""

    def __init__(self, request: ModelRequest, prices: PriceList, habits: Habits) -> None:
        name = prices.real_name(request.model)
        self.seller, self.is_at_openai = request.seller, is_at_openai(request.url)
        self.facts = facts_about(name, self.seller)
        self.sizer = PromptSizer(name, request.url)
        self.quirks = Quirks(takes_user_after_tool=not _MISTRALS.search(request.model))
        self.habits = habits
        self.has_overrun = False
        self.tariff: Rates | Listing | None = None
        self._prices = prices
        self._priced_from: object = None
        self._served: str | None = None
        self._markup = habits.markup
        """The most, in this scope, that a gateway has multiplied the tariff by."""

    def find_tariff(self, request: ModelRequest, served: str | None = None) -> None:
        """Look again if the price list has been replaced, or a response names another model than the last one did."""
        if (current := edition()) is not self._priced_from or (served and served != self._served):
            where, served = {"url": request.url, "seller": request.client_seller}, served or self._served
            self.tariff = self._prices.find(request.model, served=served, per_thousand=request.per_thousand, **where)
            self._priced_from, self._served = current, served

    def is_in_doubt(self, request: ModelRequest) -> bool:
        """Whether the request goes to a gateway that has yet to show that it charges the list price."""
        if self.habits.has_billed or request.url is None or not isinstance(self.tariff, Listing):
            return False
        host = seller_at(request.url)
        return host == "openrouter" or (host is None and (request.url, request.model) not in _billed_as_listed)

    def quote(self, request: ModelRequest, prompt: int, counts: Counts, hidden: int) -> Quote:
        """With no output yet. `counts` is the most of each other unit, and `hidden` what no output limit covers."""
        prompt_usd = per_token = None
        if self.tariff is not None:
            # A cheaper tier that was asked for may not be granted. With none asked for, the project's default counts.
            rates = self.tariff.rates(prompt)
            for tier in (request.tier,) if request.tier else self.habits.tiers:
                rates = max(rates, self.tariff.rates(prompt, tier), key=lambda each: each.output)
            prompt_usd = _most_for_prompt(request, rates, prompt, counts) * self._markup
            per_token = max(rates.output, rates.others.get(request.fees.output_unit or "", rates.output)) * self._markup
        return Quote(prompt, 0, 0, request.choices, prompt_usd, per_token, hidden_output=hidden, calls=request.calls)

    def cost(self, request: ModelRequest, tokens: Amount, counts: Counts, receipt: Receipt) -> tuple[Amount, bool]:
        """`tokens` with their price, and whether that price is a guess."""
        self.find_tariff(request, receipt.served)
        if self.tariff is None:
            return tokens._replace(usd=receipt.usd), False
        rates = self.tariff.rates(tokens.prompt_tokens, receipt.tier or request.tier)
        listed = rates.cost(tokens.prompt_tokens, tokens.completion_tokens, counts)
        if receipt.was_read:
            self._learn(request, receipt, listed)
        if receipt.usd is not None:
            return tokens._replace(usd=receipt.usd), False
        is_resold = receipt.has_own_prices and isinstance(self.tariff, Listing)
        is_guess = is_resold or self._markup != 1 or rates.is_guess or not rates.knows(counts)
        return tokens._replace(usd=listed * self._markup), is_guess

    def _learn(self, request: ModelRequest, receipt: Receipt, listed: Decimal) -> None:
        habits = self.habits
        if receipt.tier and not request.tier:
            habits.tiers |= {receipt.tier}
        if receipt.usd is not None and listed and receipt.is_complete:
            habits.markup = max(receipt.usd / listed, Decimal(1))
            self._markup = max(self._markup, habits.markup)
        # LiteLLM may state no cost for a stream, which says nothing of its price.
        if not habits.has_billed and not (request.streams and receipt.has_own_prices and receipt.usd is None):
            habits.has_billed, place = True, (request.url, request.model)
            if habits.markup == 1 and isinstance(self.tariff, Listing) and place not in _billed_as_listed:
                _billed_as_listed.append(place)


class Pricer:
    """One scope's models."""

    def __init__(self, prices: PriceList, requirements: Requirements) -> None:
        self.prices = prices
        self._requirements = requirements
        self._models: dict[tuple[object, ...], KnownModel] = {}

    def model(self, request: ModelRequest) -> KnownModel:
        key = (request.model, request.url, request.client_seller, str(request.per_thousand))
        if key not in self._models:
            self._models.setdefault(key, KnownModel(request, self.prices, self.prices.habits.setdefault(key, Habits())))
        self._models[key].find_tariff(request)
        return self._models[key]

    def check(self, request: ModelRequest) -> KnownModel:
        """The request's model. Raises if the scope's limits could not be kept on a request like this one."""
        model, limits = self.model(request), self._requirements.limits_on(request.agent)
        if model.tariff is None and self._requirements.needs_price(request.agent):
            raise unpriced(request.model)
        if any(limit.limits_output for limit in limits):
            unlimited_output(request, model.facts, self._max_output(request.agent))
        if (request.fees.unbounded or request.fees.output_unit) and any(limit.needs_price for limit in limits):
            _check_fees(request, model.tariff)
        return model

    def worst_case(self, request: ModelRequest, output: int) -> Amount:
        """Of a request that is yet to be made, and so does not say exactly where it will go."""
        model = self.model(request)
        namesakes = (each for key, each in self._models.copy().items() if key[0] == request.model)
        prompt = next((each for each in namesakes if each.sizer.has_a_bill), model).sizer.measure(request)
        hidden = (self._max_output(request.agent) or 0) if model.facts.reasons_past_limit else 0
        return model.quote(request, prompt.bound, {}, hidden).amount(output)

    def latest_messages(self, agent: str) -> bytes:
        """Those that the agent last sent to some model, if they were sized."""
        prompts = (model.sizer.latest.get(agent) for model in self._models.copy().values())
        return next((prompt.text for prompt in prompts if prompt), b"")

    def _max_output(self, agent: str) -> int | None:
        return min(filter(None, (limit.max_output for limit in self._requirements.limits_on(agent))), default=None)


def unlimited_output(request: ModelRequest, facts: ModelFacts, max_output: int | None) -> int:
    """The most that may be billed on top of the output limit. Raises if nothing bounds the output."""
    if not request.dialect.limits:
        return request.fees.output_tokens
    if not request.obeys_limit and request.own_limit is None and max_output is None:
        raise WiringError(
            f"{request.agent} reaches {request.model!r} through a client that may ignore an output limit, so a hard "
            "budget cannot bound its calls. State the most that it writes, with max_tokens in its config or "
            "max_output= on the budget, or use Budget(..., hard=False)"
        )
    if not facts.reasons_past_limit:
        return 0
    if most := max_output or facts.context_window:
        return most
    raise WiringError(
        f"{request.model!r} bills its reasoning on top of any output limit, and its context window is not known, so a "
        f"hard budget cannot bound {request.agent}'s calls. State the most that it reasons, with max_output= on the "
        "budget, or use Budget(..., hard=False)"
    )


def _check_fees(request: ModelRequest, tariff: Rates | Listing | None) -> None:
    if cure := request.fees.unbounded:
        raise WiringError(
            f"{request.agent} lets {request.model!r} use a paid tool of the provider's any number of times, so a hard "
            f"limit in USD cannot be kept. {cure} Budget(..., hard=False)"
        )
    if isinstance(tariff, Listing) and not tariff.rates(0).knows({request.fees.output_unit or "": 1}):
        raise WiringError(
            f"the audio of {request.model!r} has no known price, so a hard limit in USD cannot be kept. "
            "Give its audio rates as its price, in prices=, or use Budget(..., hard=False)"
        )


def _most_for_prompt(request: ModelRequest, rates: Rates, prompt: int, counts: Counts) -> Decimal:
    """Any prompt may be written to the cache whole, without the request asking for it."""
    for_an_hour = rates.hour_cache_write > rates.cache_write and request.caches_for_an_hour
    text = rates.request + prompt * max(rates.input, rates.hour_cache_write if for_an_hour else rates.cache_write)
    return text + max(rates.beside_text(counts), Decimal(0)) if counts else text
