"""What a provider said about a call: its usage, its cost, its text and whether it was cut short."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import dataclass, field
from decimal import Decimal, InvalidOperation
from typing import Any

_CUT_REASONS = {"length": "limit", "model_length": "context", "content_filter": "filter"}


@dataclass
class Receipt:
    """A provider's account of one request. A count of None was not reported; `written` is text to estimate from."""

    prompt_tokens: int | None = None
    completion_tokens: int | None = None
    cached_tokens: int = 0
    cache_write_tokens: int = 0
    hour_cache_write_tokens: int = 0
    served: str | None = None
    tier: str | None = None
    usd: Decimal | None = None
    """The cost that a gateway states."""
    has_own_prices: bool = False
    """It came through a gateway that need not charge the list price."""
    cut_by: str | None = None
    """What ended the reply early: the output "limit", the "context" window, or a "filter"."""
    is_lost: bool = False
    """The reply could not be read, so there is nothing to estimate from."""
    is_cached: bool = False
    written: list[str] = field(default_factory=list)

    @property
    def cut_short(self) -> bool:
        return self.cut_by is not None

    def read(self, response: object) -> None:
        """Take in an OpenAI-style response, or the next chunk of a stream."""
        self.read_model(response)
        self.read_usage(at(response, "usage"))
        self.cut_by = self.cut_by or what_cut(response)
        if self.completion_tokens is None:
            self.written += written_in(response)

    def read_model(self, response: object) -> None:
        served, tier = at(response, "model"), at(response, "service_tier")
        self.served = served if served and isinstance(served, str) else self.served
        self.tier = tier if tier and isinstance(tier, str) else self.tier

    def read_usage(self, usage: object) -> None:
        if usage is not None:
            self.count(at(usage, "prompt_tokens"), at(usage, "completion_tokens"), at(usage, "total_tokens"))
            self.read_details(at(usage, "prompt_tokens_details"))
            self.read_cost(at(usage, "cost"))

    def read_details(self, details: object) -> None:
        if details is not None:
            self.cached_tokens = as_count(at(details, "cached_tokens")) or 0
            written = at(details, "cache_write_tokens") or at(details, "cache_creation_tokens")
            self.cache_write_tokens = as_count(written) or 0

    def read_cost(self, stated: object) -> None:
        """LiteLLM states a cost of zero for a model whose price it does not know."""
        if stated:
            with suppress(InvalidOperation):
                usd = round(Decimal(str(stated)), 12)  # It was a float.
                self.usd = usd if usd > 0 else self.usd

    def count(self, prompt_tokens: object, completion_tokens: object, total_tokens: object = None) -> None:
        prompt, completion, total = map(as_count, (prompt_tokens, completion_tokens, total_tokens))
        # Servers that do not count send zeros.
        if prompt or completion:
            self.prompt_tokens, self.completion_tokens = prompt, completion
            # Some providers leave reasoning out of the completion, and bill it all the same.
            if prompt is not None and total is not None and total - prompt > (completion or 0):
                self.completion_tokens = total - prompt

    def count_apart(self, uncached: object, completion_tokens: object, cached: object, written: object) -> None:
        """For a provider whose count of the prompt leaves out what its cache read and wrote."""
        if (plain := as_count(uncached)) is not None:
            self.cached_tokens, self.cache_write_tokens = as_count(cached) or 0, as_count(written) or 0
            self.count(plain + self.cached_tokens + self.cache_write_tokens, completion_tokens)


def what_cut(response: object) -> str | None:
    """What ended a response of either of OpenAI's APIs early, if anything did."""
    if (choices := at(response, "choices")) is None and at(response, "status") == "incomplete":
        return "limit" if at(response, "incomplete_details", "reason") == "max_output_tokens" else "filter"
    for choice in choices or ():
        reason = at(choice, "finish_reason")
        # Some SDKs give an enum, which equals its text but does not hash like it.
        if cut := _CUT_REASONS.get(getattr(reason, "value", reason)):
            return cut
    return None


def written_in(response: object) -> list[str]:
    """The texts, and the names and arguments of the calls, in a response or a chunk."""
    texts = []
    for choice in at(response, "choices") or ():
        message = at(choice, "message") or at(choice, "delta")
        calls = [at(call, "function") for call in at(message, "tool_calls") or ()]
        texts += [at(choice, "text"), at(message, "content"), at(message, "reasoning_content")]
        for function in (*calls, at(message, "function_call")):
            texts += (at(function, "name"), at(function, "arguments"))
    return [text for text in texts if isinstance(text, str)]


def at(source: Any, *path: str) -> Any:
    """What is at `path` in an SDK's object or in its JSON, or None."""
    for name in path:
        if source is None:
            break
        source = source.get(name) if isinstance(source, dict) else getattr(source, name, None)
    return source


def as_count(value: Any) -> int | None:
    if value is None:
        return None
    try:
        return int(value) if int(value) >= 0 else None
    except (TypeError, ValueError, OverflowError):
        return None
