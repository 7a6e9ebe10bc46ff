"""What one token of each kind costs."""

from __future__ import annotations

from dataclasses import dataclass
from decimal import Decimal
from typing import NamedTuple, Protocol

MILLION = 1_000_000


class Rates(NamedTuple):
    """USD for one token of each kind, and for one request. It is its own `Tariff`, for prices that never vary."""

    input: Decimal
    output: Decimal
    cached_input: Decimal
    cache_write: Decimal
    hour_cache_write: Decimal
    request: Decimal

    @classmethod
    def of(
        cls,
        input: Decimal | None,
        output: Decimal | None,
        cached_input: Decimal | None = None,
        cache_write: Decimal | None = None,
        hour_cache_write: Decimal | None = None,
        request: Decimal | None = None,
    ) -> Rates:
        """A kind of input that has no rate of its own costs what the nearest kind does."""
        plain = input or Decimal(0)
        read = plain if cached_input is None else cached_input
        write = cache_write or plain
        return cls(plain, output or Decimal(0), read, write, hour_cache_write or write, request or Decimal(0))

    def cost(
        self, prompt_tokens: int, completion_tokens: int, cached: int = 0, written: int = 0, written_for_hour: int = 0
    ) -> Decimal:
        """`cached` and `written` are parts of the prompt, and `written_for_hour` is a part of `written`."""
        usd = self.request + prompt_tokens * self.input + completion_tokens * self.output
        if cached or written:
            cached = min(cached, prompt_tokens)
            written = min(written, prompt_tokens - cached)
            usd += cached * (self.cached_input - self.input) + written * (self.cache_write - self.input)
            usd += min(written_for_hour, written) * (self.hour_cache_write - self.cache_write)
        return usd

    def most_for_prompt(self, prompt_tokens: int, for_an_hour: bool = False) -> Decimal:
        """Any prompt may be written to the cache whole, without the request asking for it."""
        write = self.hour_cache_write if for_an_hour else self.cache_write
        return self.request + prompt_tokens * max(self.input, write)

    def rates(self, prompt_tokens: int, tier: str | None = None) -> Rates:
        return self


class Tariff(Protocol):
    """A model's prices."""

    def rates(self, prompt_tokens: int, tier: str | None = None) -> Rates:
        """The rates for a request of this size and `service_tier`; some models charge more for long prompts."""


@dataclass
class Surcharge:
    """What a model's bills have shown that its tariff does not. It is kept from one run of a guard to the next."""

    markup: Decimal = Decimal(1)
    """What a gateway last multiplied the tariff by."""
    tiers: frozenset[str] = frozenset()
    """The service tiers that served requests which named none."""


FREE = Rates.of(None, None)
