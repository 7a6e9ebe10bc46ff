"""One request to a model."""

from __future__ import annotations

from typing import Any, NamedTuple

from .providers import Provider
from .providers.base import Params
from .receipt import at


class ModelRequest(NamedTuple):
    """What an agent asks of a model. `per_thousand` is AutoGen's `price` key; `max_retries` are ours to make."""

    agent: str
    model: str
    params: Params
    provider: Provider
    url: str | None = None
    per_thousand: object = None
    max_retries: int = 0
    sdk: Any = None
    as_chat: Params | None = None
    """The request in the shape of chat completions, where `params` have another."""

    @property
    def prompt(self) -> Params:
        return self.as_chat or self.params

    @property
    def choices(self) -> int:
        return int(max(self.params.get("n") or 1, self.params.get("best_of") or 1))

    @property
    def own_limit(self) -> int | None:
        """The output limit that the user set."""
        limit = self.provider.own_limit(self.params)
        return None if limit == self.provider.default_limit and not self.prompt.get("max_tokens") else limit

    @property
    def tier(self) -> str | None:
        """The service tier, unless the choice is left to the provider."""
        tier = at(self.params.get("extra_body"), "service_tier") or self.params.get("service_tier")
        return tier if isinstance(tier, str) and tier != "auto" else None

    @property
    def caches_for_an_hour(self) -> bool:
        """Whether it asks for Claude's longer and dearer cache."""
        contents = (message.get("content") for message in self.prompt.get("messages") or ())
        parts = [part for content in contents if isinstance(content, list) for part in content]
        holders = (self.params, self.params.get("extra_body"), *parts)
        return any(at(holder, "cache_control", "ttl") == "1h" for holder in holders)
