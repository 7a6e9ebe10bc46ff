"""What one scope knows about its models, and what their requests cost at its prices."""

from __future__ import annotations

from collections import deque
from dataclasses import dataclass
from decimal import Decimal

from ..core.context import Requirements
from ..core.errors import WiringError
from ..core.limits import Quote
from ..core.usage import Amount
from .catalog import Listing, ModelFacts, edition, facts_about, is_at_openai, seller_at
from .prices import Habits, PriceList, unpriced
from .prompts import PromptSizer
from .rates import Counts, Rates, Tariff
from .receipt import Receipt
from .requests import ModelRequest, Quirks

LEAST_USEFUL_OUTPUT = 16

# Models at unknown hosts whose last bill was no dearer than the list. A program may build a guard for each request.
_billed_as_listed: deque[object] = deque(maxlen=32)


@dataclass(slots=True)
class KnownModel:
    """One model at one address, with what its bills and its rejections have taught."""

    seller: str | None
    is_at_openai: bool
    facts: ModelFacts
    sizer: PromptSizer
    quirks: Quirks
    habits: Habits
    markup: Decimal
    """The most, in this scope, that a gateway has multiplied the tariff by."""
    tariff: Tariff | None = None
    priced_from: object = None
    """The edition of the price list in which the tariff was found."""
    served: str | None = None
    has_overrun: bool = False


class Pricer:
    """Quotes a request's worst case before it is sent, and prices its receipt afterwards."""

    def __init__(self, prices: PriceList, requirements: Requirements) -> None:
        self.prices = prices
        self._requirements = requirements
        self._models: dict[tuple[object, ...], KnownModel] = {}

    def model(self, request: ModelRequest) -> KnownModel:
        key = (request.model, request.url, request.client_seller, str(request.per_thousand))
        current = edition()
        model = self._models.get(key) or self._models.setdefault(key, self._new_model(request, key))
        if model.priced_from is not current:
            model.tariff, model.priced_from = self._tariff(request, model.served), current
        return model

    def check(self, request: ModelRequest) -> None:
        """Raise if the scope's limits could not be kept on a request like this one."""
        model = self.model(request)
        if model.tariff is None and self._requirements.needs_price(request.agent):
            raise unpriced(request.model)
        limits = self._requirements.limits_on(request.agent)
        if any(limit.limits_output for limit in limits):
            unlimited_output(request, model.facts, self._max_output(request.agent))
        if (request.fees.unbounded or request.fees.output_unit) and any(limit.needs_price for limit in limits):
            _check_fees(request, model.tariff)

    def doubts(self, request: ModelRequest) -> bool:
        """Whether the request goes to a gateway that has yet to show that it charges the list price."""
        model = self.model(request)
        if model.habits.has_billed or request.url is None or not isinstance(model.tariff, Listing):
            return False
        host = seller_at(request.url)
        return host == "openrouter" or (host is None and (request.url, request.model) not in _billed_as_listed)

    def worst_case(self, request: ModelRequest, output: int) -> Amount:
        """Of a request that is yet to be made, and so does not say exactly where it will go."""
        model = self.model(request)
        billed = (
            each for key, each in self._models.copy().items() if key[0] == request.model and each.sizer.has_a_bill
        )
        prompt = next(billed, model).sizer.measure(request)
        hidden = (self._max_output(request.agent) or 0) if model.facts.reasons_past_limit else 0
        return self.quote(request, prompt.bound, {}, hidden).amount(output)

    def quote(self, request: ModelRequest, prompt: int, counts: Counts, hidden: int) -> Quote:
        """With no output yet. `counts` is the most of each other unit, and `hidden` what no output limit covers."""
        model, prompt_usd, per_token = self.model(request), None, None
        if model.tariff is not None:
            # A cheaper tier that was asked for may not be granted. With none asked for, the project's default counts.
            rates = model.tariff.rates(prompt)
            for tier in (request.tier,) if request.tier else model.habits.tiers:
                rates = max(rates, model.tariff.rates(prompt, tier), key=lambda each: each.output)
            prompt_usd = _most_for_prompt(request, rates, prompt, counts) * model.markup
            per_token = max(rates.output, rates.others.get(request.fees.output_unit or "", rates.output)) * model.markup
        return Quote(prompt, 0, 0, request.choices, prompt_usd, per_token, hidden_output=hidden, calls=request.calls)

    def cost(
        self, request: ModelRequest, tokens: Amount, counts: Counts, receipt: Receipt | None
    ) -> tuple[Amount, bool]:
        """`tokens` with their price, and whether that price is a guess. A lost reply has no receipt."""
        model = self.model(request)
        if receipt and receipt.served and receipt.served != model.served:
            model.served, model.tariff = receipt.served, self._tariff(request, receipt.served)
        stated, tier = (receipt.usd, receipt.tier or request.tier) if receipt else (None, request.tier)
        if model.tariff is None:
            return tokens._replace(usd=stated), False
        rates = model.tariff.rates(tokens.prompt_tokens, tier)
        listed = rates.cost(tokens.prompt_tokens, tokens.completion_tokens, counts)
        if receipt:
            _learn(model, request, receipt, listed)
        if stated is not None:
            return tokens._replace(usd=stated), False
        is_resold = bool(receipt and receipt.has_own_prices) and isinstance(model.tariff, Listing)
        is_guess = is_resold or model.markup != 1 or rates.is_guess or not rates.knows(counts)
        return tokens._replace(usd=listed * model.markup), is_guess

    def _new_model(self, request: ModelRequest, key: object) -> KnownModel:
        name, habits = self.prices.real_name(request.model), self.prices.habits.setdefault(key, Habits())
        return KnownModel(
            seller=request.seller,
            is_at_openai=is_at_openai(request.url),
            facts=facts_about(name, request.seller),
            sizer=PromptSizer(name, request.url),
            quirks=Quirks(takes_user_after_tool=not request.is_for_mistral),
            habits=habits,
            markup=habits.markup,
        )

    def _tariff(self, request: ModelRequest, served: str | None) -> Tariff | None:
        where = {"url": request.url, "seller": request.client_seller}
        return self.prices.find(request.model, served=served, per_thousand=request.per_thousand, **where)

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


def _learn(model: KnownModel, request: ModelRequest, receipt: Receipt, listed: Decimal) -> None:
    habits = model.habits
    if receipt.tier and not request.tier:
        habits.tiers |= {receipt.tier}
    if receipt.usd is not None and listed and receipt.is_complete:
        habits.markup = max(receipt.usd / listed, Decimal(1))
        model.markup = max(model.markup, habits.markup)
    # LiteLLM may state no cost for a stream, which says nothing of its price.
    if not habits.has_billed and not (request.streams and receipt.has_own_prices and receipt.usd is None):
        habits.has_billed, place = True, (request.url, request.model)
        if habits.markup == 1 and isinstance(model.tariff, Listing) and place not in _billed_as_listed:
            _billed_as_listed.append(place)


def _check_fees(request: ModelRequest, tariff: Tariff | None) -> None:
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
