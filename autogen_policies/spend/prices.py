"""What a model's tokens cost: from the user, then AutoGen's `price` key, then genai-prices."""

from __future__ import annotations

import math
import re
from collections.abc import Mapping
from dataclasses import dataclass, fields
from datetime import datetime, timezone
from decimal import Decimal
from functools import lru_cache
from typing import Any, Protocol

from ..core.errors import WiringError

_MILLION = 1_000_000
_DATE_SUFFIX = re.compile(r"-(?:\d{4}-\d{2}-\d{2}|\d{8}|\d{4})$")
_EXAMPLE = "Price(usd_per_million_input=2.5, usd_per_million_output=10)"


@dataclass(frozen=True)
class Rates:
    """USD for one token of each kind, and for one request."""

    input: Decimal
    output: Decimal
    cached_input: Decimal
    request: Decimal = Decimal(0)

    def cost(self, prompt_tokens: int, completion_tokens: int, cached_tokens: int = 0) -> Decimal:
        cached = min(cached_tokens, prompt_tokens)
        prompt = (prompt_tokens - cached) * self.input + cached * self.cached_input
        return self.request + prompt + completion_tokens * self.output


class Tariff(Protocol):
    def rates(self, prompt_tokens: int) -> Rates:
        """The rates for a request of this size; some models charge more for long prompts."""


@dataclass(frozen=True, kw_only=True)
class Price:
    """A model's price. Cached input costs as much as other input unless its price is given."""

    usd_per_million_input: float
    usd_per_million_output: float
    usd_per_million_cached_input: float | None = None

    def __post_init__(self) -> None:
        for field in fields(self):
            value = getattr(self, field.name)
            if not _is_price(value) and not (value is None and field.default is None):
                raise ValueError(f"{field.name} is {value!r}; pass a finite number of 0 or more")

    def rates(self, prompt_tokens: int) -> Rates:
        cached = self.usd_per_million_cached_input
        per_million = (
            self.usd_per_million_input,
            self.usd_per_million_output,
            self.usd_per_million_input if cached is None else cached,
        )
        return Rates(*(Decimal(str(price)) / _MILLION for price in per_million))


Prices = Mapping[str, Price | Mapping[str, float] | str]
"""By model or deployment name: its price, or the name of the model that it serves."""


class PriceList:
    def __init__(self, prices: Prices | None = None) -> None:
        if prices is not None and not isinstance(prices, Mapping):
            raise TypeError(f"prices is {prices!r}; pass a dict such as {{'my-model': {_EXAMPLE}}}")
        self._own = {name: _as_entry(name, entry) for name, entry in (prices or {}).items()}
        for name, entry in self._own.items():
            if isinstance(entry, str) and not isinstance(self._own.get(entry), Price) and not _published(entry, None):
                raise ValueError(f"prices[{name!r}] names the model {entry!r}, which has no price; pass {_EXAMPLE}")

    def real_name(self, model: str) -> str:
        """The model behind a deployment name, if the user said which."""
        entry = self._own.get(model)
        return entry if isinstance(entry, str) else model

    def find(
        self, model: str, *, served: str | None = None, per_thousand: object = None, url: str | None = None
    ) -> Tariff | None:
        """`served` is the model that the response names, and `per_thousand` is AutoGen's `price` key."""
        names = [name for name in (served, self.real_name(model)) if name]
        if self._own:
            for name in (model, *names, *(_DATE_SUFFIX.sub("", name) for name in names)):
                if isinstance(entry := self._own.get(name), Price):
                    return entry
        if per_thousand is not None and model not in self._own:
            return _from_autogen(model, per_thousand)
        return next(filter(None, (_published(name, url) for name in names)), None)


def unpriced(model: str) -> WiringError:
    return WiringError(
        f"the model {model!r} has no known price, so a limit in USD cannot be kept. "
        f"Pass prices={{{model!r}: {_EXAMPLE}}} to the guard, or name the model behind a deployment, "
        f"as in prices={{{model!r}: 'gpt-4o'}}, or limit tokens= instead"
    )


def _is_price(value: object) -> bool:
    return isinstance(value, int | float | Decimal) and not isinstance(value, bool) and 0 <= float(value) < math.inf


def _as_entry(name: str, entry: object) -> Price | str:
    if isinstance(entry, Price | str):
        return entry
    if isinstance(entry, Mapping) and set(entry) <= {field.name for field in fields(Price)}:
        return Price(**entry)
    # A bare pair is refused: AutoGen's are per thousand tokens and price lists are per million.
    raise ValueError(f"prices[{name!r}] is {entry!r}; name the units, as in {_EXAMPLE}")


def _from_autogen(model: str, price: object) -> Tariff:
    pair = price if isinstance(price, list | tuple) else (price, price)
    if len(pair) != 2 or not all(map(_is_price, pair)):
        raise WiringError(f"the price of {model!r} in its config is {price!r}; use [input, output] in USD per 1,000")
    prompt, completion = (Decimal(str(part)) / 1000 for part in pair)
    return _Flat(Rates(prompt, completion, prompt))


@dataclass(frozen=True)
class _Flat:
    flat: Rates

    def rates(self, prompt_tokens: int) -> Rates:
        return self.flat


class _Published:
    """A model in genai-prices. Only its rates are read: a hold needs them, and `calc_price` is slow."""

    def __init__(self, model: Any) -> None:
        self._model = model
        self._flat: tuple[object, Rates] | None = None

    def rates(self, prompt_tokens: int) -> Rates:
        # Some prices change with the date or the time of day.
        price = self._model.get_prices(datetime.now(timezone.utc))
        if (flat := self._flat) and flat[0] is price:
            return flat[1]
        listed = (price.input_mtok, price.output_mtok, price.cache_read_mtok, price.requests_kcount)
        prompt, completion, cached, request = (_tier(each, prompt_tokens) for each in listed)
        per_million = (prompt, completion, prompt if cached is None else cached, (request or 0) * 1000)
        rates = Rates(*(Decimal(each or 0) / _MILLION for each in per_million))
        if not any(hasattr(each, "tiers") for each in listed):
            self._flat = (price, rates)
        return rates


def _tier(price: Any, prompt_tokens: int) -> Decimal | None:
    if price is None or not hasattr(price, "tiers"):
        return None if price is None else Decimal(price)
    return Decimal(next((tier.price for tier in reversed(price.tiers) if prompt_tokens > tier.start), price.base))


@lru_cache(maxsize=512)
def _published(model: str, url: str | None) -> Tariff | None:
    from genai_prices import Usage, calc_price

    # Azure drops the dot from a version, and gateways put the provider in front.
    dotted = re.sub(r"^gpt-([345])([1-9])\b", r"gpt-\1.\2", model)
    bare = dotted.rpartition("/")[2]
    names = dict.fromkeys((dotted, model, bare, _DATE_SUFFIX.sub("", bare)))
    for provider_url in dict.fromkeys((url, None)):
        for name in names:
            try:
                return _Published(calc_price(Usage(input_tokens=1), name, provider_api_url=provider_url).model)
            except LookupError:
                continue
    return None
