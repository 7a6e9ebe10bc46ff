"""What is known of a model before it is called: who sells it, at what price, and how it bills.

A price comes from the user, then from AutoGen's `price` key, and then from the offline list in genai-prices.
"""

from __future__ import annotations

import importlib
import math
import re
from collections.abc import Mapping
from dataclasses import astuple, dataclass, fields, replace
from datetime import UTC, datetime
from decimal import Decimal
from functools import cache, lru_cache, partial
from typing import Any
from urllib.parse import urlsplit

from ..core.errors import WiringError
from .rates import FREE, MILLION, OTHER_UNITS, Rates

OWN_HARDWARE = "own hardware"
"""The seller of a model that the user's own Ollama runs, which bills nothing."""

_EXAMPLE = "Price(usd_per_million_input=2.5, usd_per_million_output=10)"
_DATE_SUFFIX = re.compile(r"-(?:\d{4}-\d{2}-\d{2}|\d{8}|\d{4})$")
_OPENAI_HOSTS = (".openai.com", ".openai.azure.com")
_OLLAMA_PORT = 11434
# The prices in the order of `Rates`, and how many units each is for.
_TEXT_UNITS = {
    "input_mtok": MILLION,
    "output_mtok": MILLION,
    "cache_read_mtok": MILLION,
    "cache_write_mtok": MILLION,
    "cache_write_1h_mtok": MILLION,
    "requests_kcount": 1000,
}
_STANDARD_TIERS = (None, "default", "standard", "standard_only", "on_demand")
# OpenAI answers a request for one of these with the other, and the list may have either.
_SAME_TIER = {"fast": "priority", "priority": "fast"}
# Regional hosts that charge a tenth more than the list: the seller, and the models to which that applies.
_REGIONS = {
    r"https://\w+\.api\.openai\.com": ("openai", r"gpt-(5\.[4-9]|[6-9])"),
    r"https://us\.api\.x\.ai": ("x-ai", r"grok"),
    r"https://([\w-]+-aiplatform|aiplatform\.\w+\.rep)\.googleapis\.com": ("google", r"claude-[a-z]+-(4-[5-9]|[5-9])"),
}
_REGIONAL_PREMIUM = Decimal("1.1")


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


Prices = Mapping[str, Price | Mapping[str, float] | str]
"""By model or deployment name: its price, or the name of the model that it serves."""


class PriceList:
    """The user's prices, in front of the published ones."""

    def __init__(self, prices: Prices | None = None) -> None:
        if prices is not None and not isinstance(prices, Mapping):
            raise TypeError(f"prices is {prices!r}; pass a dict such as {{'my-model': {_EXAMPLE}}}")
        self.habits: dict[object, Any] = {}
        """By model, what a guard's pricers have learned and keep from one run to the next."""
        self._own = {name: _as_entry(name, entry) for name, entry in (prices or {}).items()}
        for name, entry in self._own.items():
            if isinstance(entry, str) and not isinstance(self._own.get(entry), Rates) and not listing(entry):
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
    ) -> Rates | Listing | None:
        """`served` is the model that the response names, and `per_thousand` is AutoGen's `price` key.

        `seller` is whose client makes the call. It counts where `url` is nobody's.
        """
        names = [name for name in (served, self.real_name(model)) if name]
        for name in (model, *names, *map(_undated, names)):
            if isinstance(entry := self._own.get(name), Rates):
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
        return found and found.at(url)


@dataclass(frozen=True)
class ModelFacts:
    """What a model's name says, beside its price."""

    output_ceiling: int | None = None
    context_window: int | None = None
    reasons: bool = False
    """It bills hidden reasoning as output, and takes `max_completion_tokens` in place of `max_tokens`."""
    reasons_past_limit: bool = False
    """Its output limit covers only what is visible, and its reasoning is billed on top."""
    image_tokens: int = 16_384
    """The most that one image can cost."""
    bills_every_patch: bool = False
    """It does not shrink an image, so the image's size says what it costs."""
    is_openai: bool = False


# The first match wins.
_OPENAI = (
    (r"gpt-4o-mini", ModelFacts(16_384, image_tokens=48_169)),
    (r"gpt-4o-2024-05-13", ModelFacts(4_096, image_tokens=1_445)),
    (r"(chat)?gpt-4o", ModelFacts(16_384, image_tokens=1_445)),
    (r"gpt-4\.?1\b", ModelFacts(32_768, image_tokens=3_779)),
    (r"gpt-4-(turbo|vision|1106|0125)", ModelFacts(4_096, image_tokens=1_445)),
    (r"gpt-4(-32k|-0314|-0613|$)|text-embedding-(3|ada)", ModelFacts()),
    (r"gpt-3\.?5", ModelFacts(4_096)),
    (r"gpt-5.*-chat", ModelFacts(16_384, reasons=True)),
    (r"gpt-(5\.?[6-9]|[6-9])", ModelFacts(reasons=True, image_tokens=36_000, bills_every_patch=True)),
    (r"gpt-5", ModelFacts(128_000, reasons=True)),
    (r"o1-mini", ModelFacts(65_536, reasons=True)),
    (r"o1-preview", ModelFacts(32_768, reasons=True)),
    (r"o[134]\b", ModelFacts(100_000, reasons=True, image_tokens=3_779)),
)
_OTHERS = (
    (r"(x-?ai/)?grok-(?!2|beta|vision|3(?!-mini)|.*non-reasoning)", ModelFacts(reasons_past_limit=True)),
    (r".*claude", ModelFacts(image_tokens=4_800)),
)


class Listing:
    """One seller's model in genai-prices. Only its rates are read: a hold needs them, and `calc_price` is slow."""

    def __init__(self, model: Any, premium: Decimal = Decimal(1)) -> None:
        self.context_window: int | None = model.context_window
        self._model = model
        self._premium = premium
        self._flat: dict[str | None, tuple[object, Rates]] = {}

    def at(self, url: str | None) -> Listing:
        """With the premium of a regional host."""
        is_dearer = any(
            re.match(host, url or "") and re.match(of, self._model.id) for host, (_, of) in _REGIONS.items()
        )
        return Listing(self._model, _REGIONAL_PREMIUM) if is_dearer else self

    def rates(self, prompt_tokens: int, tier: str | None = None) -> Rates:
        # Some prices change with the date or the time of day.
        now = datetime.now(UTC)
        standard = self._model.get_prices(now)
        if (flat := self._flat.get(tier)) and flat[0] is standard:
            return flat[1]
        variant = self._variant(tier)
        price = self._model.get_prices(now, variant)

        def each(key: str, units: int) -> Decimal | None:
            listed = getattr(price, key)
            if hasattr(listed, "tiers"):
                listed = next((step.price for step in listed.tiers[::-1] if prompt_tokens > step.start), listed.base)
            return None if listed is None else Decimal(listed) / units * (self._premium if "mtok" in key else 1)

        others = {unit: rate for unit, listed in OTHER_UNITS.items() if (rate := each(*listed)) is not None}
        rates = Rates.of(*(each(*listed) for listed in _TEXT_UNITS.items()))
        rates = rates._replace(others=others, is_guess=variant is None and tier not in _STANDARD_TIERS)
        if not any(hasattr(listed, "tiers") for listed in vars(price).values()):
            self._flat[tier] = (standard, rates)
        return rates

    def _variant(self, tier: str | None) -> dict[str, str] | None:
        """How the list asks for that tier's prices. It would answer an unknown tier with the standard ones."""
        listed = [variant.when for variant in self._model.price_variants or ()]
        names = (tier, _SAME_TIER.get(tier, tier)) if tier else ()
        asked = ({key: name} for name in names for key in ("service_tier", "speed"))
        return next((context for context in asked if context in listed), None)


def edition() -> Any:
    """The list now in force. A program may replace it as it runs, and then earlier look-ups are forgotten."""
    global _edition
    if (current := _snapshots().get_snapshot()) is not _edition:
        for look_up in (_listing, facts_about, seller_at):
            look_up.cache_clear()
        _edition = current
    return current


_edition: object = None
_snapshots = cache(partial(importlib.import_module, "genai_prices.data_snapshot"))


def listing(model: str, seller: str | None = None) -> Listing | None:
    """With no seller, the one that the name points to. One seller's price never stands in for another's."""
    edition()
    return _listing(model, seller)


@lru_cache(maxsize=512)
def _listing(model: str, seller: str | None) -> Listing | None:
    # Azure drops the dot from a version, and gateways put the seller in front.
    dotted = re.sub(r"^gpt-([3-9])([1-9])\b", r"gpt-\1.\2", model)
    bare = dotted.rpartition("/")[2]
    # Under "litellm", genai-prices takes the seller from the name. OpenRouter passes sellers' prices on.
    for provider in (seller, "litellm") if seller == "openrouter" else (seller or "litellm",):
        for name in dict.fromkeys((dotted, model, bare, _undated(bare))):
            try:
                return Listing(edition().find_provider_model(name, None, provider, None)[1])
            except LookupError:
                continue
    return None


@lru_cache(maxsize=512)
def facts_about(model: str, seller: str | None = None) -> ModelFacts:
    name = model.removeprefix("ft:").partition(":")[0].removeprefix("openai/")
    known = (replace(facts, is_openai=True) for pattern, facts in _OPENAI if re.match(pattern, name))
    others = (facts for pattern, facts in _OTHERS if re.match(pattern, name))
    facts, listed = next(known, None) or next(others, ModelFacts()), listing(model, seller) or listing(name)
    return replace(facts, context_window=listed.context_window if listed else None)


@lru_cache(maxsize=512)
def seller_at(url: str | None) -> str | None:
    """Whoever is known to answer at `url`."""
    address = urlsplit(url or "")
    if address.hostname == "ollama.com" or address.netloc.endswith(f":{_OLLAMA_PORT}"):
        return "ollama"
    hosts = [(host, seller) for host, (seller, _) in _REGIONS.items()]
    hosts += [(provider.api_pattern, provider.id) for provider in edition().providers]
    return next((seller for host, seller in hosts if re.match(host, url or "")), None)


def seller_of(model: str, url: str | None, client: str | None = None) -> str | None:
    """Whoever is known to be at `url`, else the seller whose `client` makes the call."""
    seller = seller_at(url) or client
    if seller == "ollama" and not model.endswith((":cloud", "-cloud")) and urlsplit(url or "").hostname != "ollama.com":
        return OWN_HARDWARE
    return seller


def is_at_openai(url: str | None) -> bool:
    """Whether `url` is OpenAI's or Azure OpenAI's own, where a model is what its name says."""
    return (urlsplit(url or "").hostname or "").endswith(_OPENAI_HOSTS)


def _undated(model: str) -> str:
    return _DATE_SUFFIX.sub("", model)


def unpriced(model: str) -> WiringError:
    return WiringError(
        f"the model {model!r} has no known price, so a limit in USD cannot be kept. "
        f"Pass prices={{{model!r}: {_EXAMPLE}}} to the guard, or name the model behind a deployment, "
        f"as in prices={{{model!r}: 'gpt-4o'}}, or set price=[input, output] per 1,000 tokens in its config, "
        "or limit tokens= instead"
    )


def _is_price(value: object) -> bool:
    return isinstance(value, int | float | Decimal) and not isinstance(value, bool) and 0 <= float(value) < math.inf


def _as_entry(name: str, entry: object) -> Rates | str:
    if isinstance(entry, Mapping) and set(entry) <= {each.name for each in fields(Price)}:
        entry = Price(**entry)
    if isinstance(entry, Price):
        return Rates.of(*(None if price is None else Decimal(str(price)) / MILLION for price in astuple(entry)))
    if isinstance(entry, str):
        return entry
    # A bare pair is refused: AutoGen's are per thousand tokens and price lists are per million.
    raise ValueError(f"prices[{name!r}] is {entry!r}; name the units, as in {_EXAMPLE}")


def _from_autogen(model: str, price: object) -> Rates:
    pair = price if isinstance(price, list | tuple) else (price, price)
    if len(pair) != 2 or not all(map(_is_price, pair)):
        raise WiringError(f"the price of {model!r} in its config is {price!r}; use [input, output] in USD per 1,000")
    return Rates.of(*(Decimal(str(part)) / 1000 for part in pair))
