"""What a server accepts, as learned from what it has rejected."""

from __future__ import annotations

import re
from collections.abc import Collection
from dataclasses import dataclass, replace

from .catalog import ModelFacts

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


@dataclass(frozen=True)
class Quirks:
    """What may be added to the requests to one model."""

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
        room = window and max(window - likely_prompt, _LEAST_FITTED_OUTPUT)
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
    found = pattern.search(text)
    return int(found[1]) if found else 0
