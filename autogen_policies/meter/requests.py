"""One request to a model, and the changes to it that a server accepts, as learned from what it has rejected."""

from __future__ import annotations

import re
from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass, field, replace
from itertools import pairwise
from typing import Any

from .dialects import CHAT, COMPLETIONS, PURCHASE, RESPONSES, Dialect, found, last, parsed
from .prices import ModelFacts, seller_of
from .rates import Fees, Params

_PROVIDER_NAMES = {
    "aws": "aws.bedrock",
    "azure": "azure.ai.openai",
    "google": "gcp.gen_ai",
    "mistral": "mistral_ai",
    "x-ai": "x_ai",
    "own hardware": "ollama",
}

_LEAST_FITTED_OUTPUT = 256
_MOST_OUTPUT = 128_000

# The last is how OpenAI and Groq say that a request is over the account's tokens per minute.
_ABOUT_THE_LIMIT = re.compile(
    r"max(imum)?[_ ]?(completion_|new_|output_?)?tokens|in the (completion|output)|output tokens|request too large",
    re.IGNORECASE,
)
_BELOW_THINKING = re.compile(r"greater than `?thinking\.budget_tokens")
# OpenAI and Groq answer with an error when the limit cuts off reasoning, or structured output.
RAN_OUT = re.compile(r"(output limit was|completion tokens) reached")
_UNKNOWN_KEY = re.compile("not (supported|permitted)|unsupported|unrecognized|both", re.IGNORECASE)
_WINDOW = re.compile(r"(?:length is|length of|<=|>|limit) (\d+)", re.IGNORECASE)
_REQUESTED = re.compile(r"requested (?:about )?(\d+)", re.IGNORECASE)
_PROMPT = re.compile(r"(\d+) (?:`?inputs?`? tokens|\+ \d)")
# Not an HTTP status, and not part of a date or a model's name.
_FIGURE = re.compile(r"(?<![\w.-])\d{4,}(?![\w-])")


@dataclass(slots=True, eq=False)
class ModelRequest:
    """What an agent asks of a model. `params` is the JSON body, or what a custom client is given."""

    agent: str
    model: str
    params: Params
    dialect: Dialect = CHAT
    url: str | None = None
    client_seller: str | None = None
    """Whose client or API it is. That counts where the URL is nobody's."""
    per_thousand: object = None
    """AutoGen's `price` key."""
    default_limit: int | None = None
    """The limit that AutoGen's client sends although the user set none."""
    obeys_limit: bool = True
    """False if a lowered limit may be ignored, or cannot be sent."""
    can_be_changed: bool = True
    """False for a body that is signed, and that we cannot sign again."""
    streams: bool = False
    look_up: Callable[[str], Any] | None = None
    """Fetches a response that the provider has stored, by its id."""
    given_limits: dict[str, int] = field(init=False)
    given_limit: int | None = field(init=False)
    choices: int = field(init=False)
    fees: Fees = field(init=False)

    def __post_init__(self) -> None:
        self.given_limits = self.limits_in(self.params)
        self.given_limit = next(iter(self.given_limits.values()), None)
        self.choices = self._count_choices()
        self.fees = self.dialect.fees(self.params, self.model)

    @property
    def seller(self) -> str | None:
        return seller_of(self.model, self.url, self.client_seller)

    @property
    def provider(self) -> str:
        """As OpenTelemetry's `gen_ai.provider.name` has it. A server that imitates an API goes by that API's name."""
        name = self.seller or (self.dialect.extractor[0] if self.dialect.extractor and self.obeys_limit else "unknown")
        return _PROVIDER_NAMES.get(name, name)

    @property
    def own_limit(self) -> int | None:
        """The output limit that the user set."""
        return None if self.given_limit == self.default_limit else self.given_limit

    @property
    def calls(self) -> int:
        return 0 if self.dialect is PURCHASE else 1

    @property
    def tier(self) -> str | None:
        """The service tier, unless the choice is left to the provider."""
        tier = self.params.get("speed") if self.params.get("speed") == "fast" else self.params.get("service_tier")
        return tier if isinstance(tier, str) and tier != "auto" else None

    @property
    def caches_for_an_hour(self) -> bool:
        """Whether it asks for Claude's longer and dearer cache."""
        holders = found(self.params, ". system.* tools.*") + found(parsed(self.params.get("messages")), "*.content.*")
        return "1h" in found(holders, "*.cache_control.ttl *.cachePoint.ttl")

    @property
    def can_repeat(self) -> bool:
        """Whether a reply can be thrown away unseen, and asked for again at the cost of its tokens alone."""
        has_effects = self.dialect is RESPONSES and (self.params.get("background") or self.params.get("conversation"))
        calls_out = self.params.get("mcp_servers") or "mcp" in found(self.params, "tools.*.type")
        return self.obeys_limit and not (self.streams or self.fees.counts or has_effects or calls_out)

    def limits_in(self, params: Params) -> dict[str, int]:
        """The output limits in `params`, by place. Local servers take -1 to mean none."""
        limits = {}
        for place in self.dialect.limits:
            limit = last(params, place) if "." in place else params.get(place)
            if isinstance(limit, int | float) and limit > 0:
                limits[place] = int(limit)
        return limits

    def with_limit(self, limit: int, places: Iterable[str]) -> Params:
        """The params with `limit` at these places, and at no other."""
        if self.given_limits == dict.fromkeys(places, limit):
            return self.params
        params = {key: value for key, value in self.params.items() if key not in self.dialect.limits}
        for place in places:
            holder, _, key = place.rpartition(".")
            params |= {holder: {**(params.get(holder) or {}), key: limit}} if holder else {key: limit}
        return params

    def _count_choices(self) -> int:
        params = self.params
        choices = int(max(params.get("n") or 1, params.get("best_of") or 1)) if self.dialect.limits else 1
        if self.dialect is COMPLETIONS and isinstance(prompts := params["prompt"], list):
            return choices * max(sum(not isinstance(prompt, int) for prompt in prompts), 1)
        return int(last(params, "generationConfig.candidateCount") or choices) if "contents" in params else choices


def with_replies_to_results(params: Params) -> Params:
    """Mistral's models refuse a user's message straight after a tool's result, so the assistant says a word between."""
    given = parsed(params["messages"])
    messages = given[:1]
    for before, message in pairwise(given):
        if (before.get("role"), message.get("role")) == ("tool", "user"):
            messages.append({"role": "assistant", "content": "Noted."})
        messages.append(message)
    return {**params, "messages": messages}


@dataclass(frozen=True)
class Quirks:
    """What one model's server accepts. `floor` and `ceiling` bound the output limit, and `window` the whole call."""

    limit_key: str | None = None
    floor: int = 0
    ceiling: int | None = None
    window: int | None = None
    keeps_to_limit: bool = True
    takes_stream_options: bool = True
    takes_user_after_tool: bool = True

    def wanted_output(self, facts: ModelFacts, preferred: int | None, likely_prompt: int) -> int:
        """The highest output limit to ask for, if money were no object."""
        window = self.window or facts.context_window
        # Our guess at a long prompt may be far too high. If it is right, the rejection is free and states the room.
        room = window and max(window - likely_prompt, _LEAST_FITTED_OUTPUT, 0 if self.window else likely_prompt // 8)
        wanted = preferred if preferred and preferred >= self.floor else _MOST_OUTPUT
        return min(filter(None, (wanted, facts.output_ceiling, room, self.ceiling)))

    def rekeyed(self, rejection: str, keys: tuple[str, ...], sent: Collection[str]) -> Quirks | None:
        """The quirks that put the output limit under another of `keys`, if one that was `sent` is rejected."""
        named = [key for key in keys if key in sent and key in rejection]
        if not (named and self.limit_key is None and _UNKNOWN_KEY.search(rejection)):
            return None
        # Of two that are named, the older is the one to go: "Use max_completion_tokens instead of max_tokens."
        return next((replace(self, limit_key=key) for key in keys if key != named[-1]), None)

    def refitted(self, rejection: str, limit: int, likely_prompt: int) -> Quirks | None:
        """The quirks that give another output limit, if it is `limit` that was rejected."""
        if _BELOW_THINKING.search(rejection) or RAN_OUT.search(rejection):
            return replace(self, floor=limit + 1)
        if not _ABOUT_THE_LIMIT.search(rejection):
            return None
        window, prompt = _figure(_WINDOW, rejection), _figure(_PROMPT, rejection)
        prompt = prompt or max(_figure(_REQUESTED, rejection) - limit, 0)
        if window and prompt:
            # Kept in terms of our own count of the prompt, which is what it will be compared with.
            return replace(self, window=window - prompt + likely_prompt) if prompt < window else None
        stated = max((figure for figure in map(int, _FIGURE.findall(rejection)) if figure < limit), default=0)
        if stated:
            return replace(self, ceiling=stated - ("(exclusive)" in rejection))
        return replace(self, ceiling=limit // 2) if limit > _LEAST_FITTED_OUTPUT else None


def _figure(pattern: re.Pattern[str], text: str) -> int:
    return int(match[1]) if (match := pattern.search(text)) else 0
