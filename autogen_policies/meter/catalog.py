"""Who sells a model, at what price and with what context window, from the offline list in genai-prices."""

from __future__ import annotations

import re
from datetime import datetime, timezone
from decimal import Decimal
from functools import lru_cache
from typing import Any
from urllib.parse import urlsplit

from .rates import MILLION, Rates

OWN_HARDWARE = "own hardware"
"""The seller of a model that the user's own Ollama runs, which bills nothing."""

_DATE_SUFFIX = re.compile(r"-(?:\d{4}-\d{2}-\d{2}|\d{8}|\d{4})$")
_OPENAI_HOSTS = (".openai.com", ".openai.azure.com")
_OLLAMA_PORT = 11434
# The prices in the order of `Rates`, and how many units each is for.
_UNITS = {
    "input_mtok": MILLION,
    "output_mtok": MILLION,
    "cache_read_mtok": MILLION,
    "cache_write_mtok": MILLION,
    "cache_write_1h_mtok": MILLION,
    "requests_kcount": 1000,
}


class Listing:
    """One seller's model in genai-prices. Only its rates are read: a hold needs them, and `calc_price` is slow."""

    def __init__(self, model: Any) -> None:
        self.context_window: int | None = model.context_window
        self._model = model
        self._flat: dict[str | None, tuple[object, Rates]] = {}

    def rates(self, prompt_tokens: int, tier: str | None = None) -> Rates:
        # Some prices change with the date or the time of day.
        now = datetime.now(timezone.utc)
        standard = self._model.get_prices(now)
        if (flat := self._flat.get(tier)) and flat[0] is standard:
            return flat[1]
        price = self._model.get_prices(now, {"service_tier": tier}) if tier else standard
        listed = [getattr(price, key) for key in _UNITS]
        rates = Rates.of(*(_each(*pair, prompt_tokens) for pair in zip(listed, _UNITS.values(), strict=True)))
        if not any(hasattr(each, "tiers") for each in listed):
            self._flat[tier] = (standard, rates)
        return rates


def _each(price: Any, units: int, prompt_tokens: int) -> Decimal | None:
    if hasattr(price, "tiers"):
        price = next((tier.price for tier in reversed(price.tiers) if prompt_tokens > tier.start), price.base)
    return None if price is None else Decimal(price) / units


@lru_cache(maxsize=512)
def listing(model: str, seller: str | None = None) -> Listing | None:
    """With no seller, the one that the name points to. One seller's price never stands in for another's."""
    from genai_prices import Usage, calc_price

    # Azure drops the dot from a version, and gateways put the seller in front.
    dotted = re.sub(r"^gpt-([3-9])([1-9])\b", r"gpt-\1.\2", model)
    bare = dotted.rpartition("/")[2]
    # Under "litellm", genai-prices takes the seller from the name. OpenRouter passes sellers' prices on.
    for provider in (seller, "litellm") if seller == "openrouter" else (seller or "litellm",):
        for name in dict.fromkeys((dotted, model, bare, undated(bare))):
            try:
                return Listing(calc_price(Usage(input_tokens=1), name, provider_id=provider).model)
            except LookupError:
                continue
    return None


@lru_cache(maxsize=512)
def seller_of(model: str, url: str | None, client: str | None = None) -> str | None:
    """Whoever is known to be at `url`, else the seller whose `client` makes the call."""
    from genai_prices.data_snapshot import get_snapshot

    address = urlsplit(url or "")
    if address.hostname == "ollama.com":
        return "ollama"
    if client == "ollama" or address.netloc.endswith(f":{_OLLAMA_PORT}"):
        return "ollama" if model.endswith((":cloud", "-cloud")) else OWN_HARDWARE
    known = (provider.id for provider in get_snapshot().providers if re.match(provider.api_pattern, url or ""))
    return next(known, client)


def is_at_openai(url: str | None) -> bool:
    """Whether `url` is OpenAI's or Azure OpenAI's own, where a model is what its name says."""
    return (urlsplit(url or "").hostname or "").endswith(_OPENAI_HOSTS)


def undated(model: str) -> str:
    return _DATE_SUFFIX.sub("", model)
