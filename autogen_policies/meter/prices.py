"""What a model's tokens cost: from the user, then AutoGen's `price` key, then genai-prices."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from decimal import Decimal

from ..core.errors import WiringError
from .catalog import OWN_HARDWARE, listing, seller_of, undated
from .rates import FREE, MILLION, Rates, Tariff

_EXAMPLE = "Price(usd_per_million_input=2.5, usd_per_million_output=10)"


@dataclass(frozen=True, kw_only=True)
class Price:
    """A model's price. Input that is read from a cache, or written to one, costs as much as other input by default."""

    usd_per_million_input: float
    usd_per_million_output: float
    usd_per_million_cached_input: float | None = None
    usd_per_million_cache_write: float | None = None

    def __post_init__(self) -> None:
        for each in fields(self):
            value = getattr(self, each.name)
            if not _is_price(value) and not (value is None and each.default is None):
                raise ValueError(f"{each.name} is {value!r}; pass a finite number of 0 or more")

    def rates(self, prompt_tokens: int, tier: str | None = None) -> Rates:
        per_million = (getattr(self, each.name) for each in fields(self))
        return Rates.of(*(None if price is None else Decimal(str(price)) / MILLION for price in per_million))


Prices = Mapping[str, Price | Mapping[str, float] | str]
"""By model or deployment name: its price, or the name of the model that it serves."""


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


class PriceList:
    """The user's prices, in front of the published ones."""

    def __init__(self, prices: Prices | None = None) -> None:
        if prices is not None and not isinstance(prices, Mapping):
            raise TypeError(f"prices is {prices!r}; pass a dict such as {{'my-model': {_EXAMPLE}}}")
        self.habits: dict[object, Habits] = {}
        self._own = {name: _as_entry(name, entry) for name, entry in (prices or {}).items()}
        for name, entry in self._own.items():
            if isinstance(entry, str) and not isinstance(self._own.get(entry), Price) and not listing(entry):
                raise ValueError(f"prices[{name!r}] names the model {entry!r}, which has no price; pass {_EXAMPLE}")

    def __contains__(self, model: str) -> bool:
        """Whether the user has priced this name."""
        return model in self._own

    def real_name(self, model: str) -> str:
        """The model behind a deployment name, if the user said which."""
        entry = self._own.get(model)
        return entry if isinstance(entry, str) else model

    def find(
        self,
        model: str,
        *,
        served: str | None = None,
        per_thousand: object = None,
        url: str | None = None,
        seller: str | None = None,
    ) -> Tariff | None:
        """`served` is the model that the response names, and `per_thousand` is AutoGen's `price` key.

        `seller` is whose client makes the call. It counts where `url` is nobody's.
        """
        names = [name for name in (served, self.real_name(model)) if name]
        if self._own:
            for name in (model, *names, *map(undated, names)):
                if isinstance(entry := self._own.get(name), Price):
                    return entry
        if per_thousand is not None and model not in self._own:
            return _from_autogen(model, per_thousand)
        seller = seller_of(model, url, seller)
        # DALL-E bills by the picture, which is a fee.
        if seller == OWN_HARDWARE or names[-1].startswith("dall-e"):
            return FREE
        found = next(filter(None, (listing(name, seller) for name in names)), None)
        # A model that the user named stands for its maker's price, wherever it is served.
        found = found or (listing(names[-1]) if model in self._own else None)
        return found.at(url) if found and url else found


def unpriced(model: str) -> WiringError:
    return WiringError(
        f"the model {model!r} has no known price, so a limit in USD cannot be kept. "
        f"Pass prices={{{model!r}: {_EXAMPLE}}} to the guard, or name the model behind a deployment, "
        f"as in prices={{{model!r}: 'gpt-4o'}}, or set price=[input, output] per 1,000 tokens in its config, "
        "or limit tokens= instead"
    )


def _is_price(value: object) -> bool:
    return isinstance(value, int | float | Decimal) and not isinstance(value, bool) and 0 <= float(value) < math.inf


def _as_entry(name: str, entry: object) -> Price | str:
    if isinstance(entry, Price | str):
        return entry
    if isinstance(entry, Mapping) and set(entry) <= {each.name for each in fields(Price)}:
        return Price(**entry)
    # A bare pair is refused: AutoGen's are per thousand tokens and price lists are per million.
    raise ValueError(f"prices[{name!r}] is {entry!r}; name the units, as in {_EXAMPLE}")


def _from_autogen(model: str, price: object) -> Tariff:
    pair = price if isinstance(price, list | tuple) else (price, price)
    if len(pair) != 2 or not all(map(_is_price, pair)):
        raise WiringError(f"the price of {model!r} in its config is {price!r}; use [input, output] in USD per 1,000")
    prompt, completion = (Decimal(str(part)) / 1000 for part in pair)
    return Rates.of(prompt, completion)
