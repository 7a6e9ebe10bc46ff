"""What one run knows about its models: their prices, the size of their prompts, and what they have rejected."""

from __future__ import annotations

from dataclasses import dataclass
from decimal import Decimal

from ..core.context import Requirements
from ..core.errors import WiringError
from ..core.limits import Quote
from ..core.usage import Amount
from .catalog import Listing, seller_of
from .models import ModelFacts, facts_about
from .prices import PriceList, unpriced
from .prompts import PromptSizer
from .providers import Quirks
from .providers.mistral import is_mistral
from .rates import Surcharge, Tariff
from .receipt import Receipt
from .requests import ModelRequest

LEAST_USEFUL_OUTPUT = 16
_NOTHING = Amount()


@dataclass(slots=True)
class KnownModel:
    """One model at one address, with what its bills and its rejections have taught."""

    facts: ModelFacts
    sizer: PromptSizer
    quirks: Quirks
    tariff: Tariff | None
    surcharge: Surcharge
    markup: Decimal
    """The most, in this run, that a gateway has multiplied the tariff by."""
    served: str | None = None
    has_overrun: bool = False


class Pricer:
    """Quotes a request's worst case before it is sent, and prices its receipt afterwards."""

    def __init__(self, prices: PriceList, requirements: Requirements) -> None:
        self._requirements = requirements
        self._prices = prices
        self._models: dict[tuple[object, ...], KnownModel] = {}

    def model(self, request: ModelRequest) -> KnownModel:
        key = (request.model, request.url, request.provider.seller, str(request.per_thousand))
        if key not in self._models:
            name = self._prices.real_name(request.model)
            facts = facts_about(name, seller_of(name, request.url, request.provider.seller))
            quirks = Quirks(takes_user_after_tool=not is_mistral(name))
            surcharge = self._prices.surcharges.setdefault(key, Surcharge())
            sizer, tariff = PromptSizer(name, request.url), self._tariff(request, None)
            self._models.setdefault(key, KnownModel(facts, sizer, quirks, tariff, surcharge, surcharge.markup))
        return self._models[key]

    def check(self, request: ModelRequest) -> None:
        """Raise if the run's limits could not be kept on a request like this one."""
        self.check_priced(request)
        if any(limit.limits_output for limit in self._requirements.limits_on(request.agent)):
            unlimited_output(request, self.model(request).facts, self._max_output(request.agent))

    def check_priced(self, request: ModelRequest) -> None:
        if self.model(request).tariff is None and self._requirements.needs_price(request.agent):
            raise unpriced(request.model)

    def worst_case(self, request: ModelRequest, output: int) -> Amount:
        model = self.model(request)
        prompt = model.sizer.measure(request.agent, request.prompt)
        hidden = (self._max_output(request.agent) or 0) if model.facts.reasons_past_limit else 0
        return self.quote(request, prompt.bound, output, hidden).amount(output)

    def quote(
        self, request: ModelRequest, prompt: int, output: int, hidden: int, least: int = 0, reserve: Amount = _NOTHING
    ) -> Quote:
        model, least = self.model(request), min(output, least) if request.provider.obeys_limit else output
        if model.tariff is None:
            return Quote(prompt, output, least, request.choices, None, None, reserve, hidden)
        # A cheaper tier that was asked for may not be granted. With none asked for, the project's default counts.
        rates = model.tariff.rates(prompt)
        for tier in (request.tier,) if request.tier else model.surcharge.tiers:
            rates = max(rates, model.tariff.rates(prompt, tier), key=lambda each: each.output)
        for_an_hour = rates.hour_cache_write > rates.cache_write and request.caches_for_an_hour
        prompt_usd, per_token = rates.most_for_prompt(prompt, for_an_hour) * model.markup, rates.output * model.markup
        return Quote(prompt, output, least, request.choices, prompt_usd, per_token, reserve, hidden)

    def cost(self, request: ModelRequest, prompt: int, completion: int, receipt: Receipt) -> tuple[Amount, bool]:
        """What a request cost, and whether its price is a guess."""
        model = self.model(request)
        if receipt.served and receipt.served != model.served:
            model.served, model.tariff = receipt.served, self._tariff(request, receipt.served)
        if receipt.tier and not request.tier and receipt.tier not in model.surcharge.tiers:
            model.surcharge.tiers |= {receipt.tier}
        if model.tariff is None:
            return Amount(prompt, completion, 1, receipt.usd), False
        cache = (receipt.cached_tokens, receipt.cache_write_tokens, receipt.hour_cache_write_tokens)
        listed = model.tariff.rates(prompt, receipt.tier or request.tier).cost(prompt, completion, *cache)
        if receipt.usd is None:
            is_guess = receipt.has_own_prices and isinstance(model.tariff, Listing)
            return Amount(prompt, completion, 1, listed * model.markup), is_guess or model.markup != 1
        if listed and receipt.completion_tokens is not None:
            model.surcharge.markup = max(receipt.usd / listed, Decimal(1))
            model.markup = max(model.markup, model.surcharge.markup)
        return Amount(prompt, completion, 1, receipt.usd), False

    def _tariff(self, request: ModelRequest, served: str | None) -> Tariff | None:
        return self._prices.find(
            request.model,
            served=served,
            per_thousand=request.per_thousand,
            url=request.url,
            seller=request.provider.seller,
        )

    def _max_output(self, agent: str) -> int | None:
        return min(filter(None, (limit.max_output for limit in self._requirements.limits_on(agent))), default=None)


def unlimited_output(request: ModelRequest, facts: ModelFacts, max_output: int | None) -> int:
    """The most that may be billed on top of the output limit. Raises if nothing bounds the output."""
    if not request.provider.obeys_limit and request.own_limit is None and max_output is None:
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
