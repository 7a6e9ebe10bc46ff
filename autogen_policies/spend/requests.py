"""One request to a model, and its output limit."""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

from .models import ModelFacts

_LIMIT_KEYS = ("max_completion_tokens", "max_tokens")
_DEFAULT_OUTPUT = 4_096
_LEAST_FITTED_OUTPUT = 256
# The last is how OpenAI says that the limit alone is over the account's tokens per minute.
_ABOUT_THE_LIMIT = re.compile(r"max_(completion_|new_)?tokens|context (length|window|size)|request too large", re.I)


@dataclass(frozen=True)
class Quirks:
    """What a server's rejections have taught about what may be added to a request."""

    limit_key: str | None = None
    ceiling: int | None = None
    takes_stream_options: bool = True


@dataclass(frozen=True)
class ModelCall:
    """`params` are OpenAI's. `per_thousand` is AutoGen's `price` key."""

    agent: str
    model: str
    params: Mapping[str, Any]
    url: str | None = None
    per_thousand: object = None
    obeys_limit: bool = True
    """False for a custom client, which may ignore a lowered limit."""

    @property
    def choices(self) -> int:
        return int(max(self.params.get("n") or 1, self.params.get("best_of") or 1))

    @property
    def own_limit(self) -> int | None:
        """The user's output limit. Local servers take -1 to mean none."""
        for source in (self.params.get("extra_body") or {}, self.params):
            for key in _LIMIT_KEYS:
                if key in source and isinstance(limit := source[key], int | float) and limit > 0:
                    return int(limit)
        return None

    def wanted_output(self, facts: ModelFacts, quirks: Quirks, max_output: int | None, likely_prompt: int) -> int:
        """The output limit to ask for if money were no object."""
        if self.own_limit is not None:
            return self.own_limit
        # The provider rejects a limit above the model's ceiling, or beyond its context window.
        room = facts.context_window and max(facts.context_window - likely_prompt, _LEAST_FITTED_OUTPUT)
        wanted = max_output or facts.output_ceiling or _DEFAULT_OUTPUT
        return min(filter(None, (wanted, facts.output_ceiling, room, quirks.ceiling)))

    def limited_to(self, output: int, facts: ModelFacts, quirks: Quirks) -> dict[str, Any]:
        """The params with this output limit, under the key that the user chose or the model needs."""
        params = dict(self.params)
        if output == self.own_limit:
            return params
        extra = params.get("extra_body") or {}
        used = [key for key in _LIMIT_KEYS if extra.get(key) is not None or params.get(key) is not None]
        for key in _LIMIT_KEYS:
            params.pop(key, None)
        if extra:
            params["extra_body"] = {key: value for key, value in extra.items() if key not in _LIMIT_KEYS}
        keys = used or [quirks.limit_key or ("max_completion_tokens" if facts.reasons else "max_tokens")]
        return params | dict.fromkeys(keys, output)

    def lesson(self, rejection: str, sent: Mapping[str, Any], quirks: Quirks) -> Quirks | None:
        """The quirks with which to try again, if the provider rejected something that the user did not ask for."""
        if "stream_options" in sent and "stream_options" in rejection:
            return replace(quirks, takes_stream_options=False)
        key = next((key for key in _LIMIT_KEYS if sent.get(key)), None)
        if key is None or self.own_limit is not None or not _ABOUT_THE_LIMIT.search(rejection):
            return None
        if quirks.limit_key is None and re.search("not supported|unsupported|unrecognized", rejection, re.IGNORECASE):
            return replace(quirks, limit_key=next(other for other in _LIMIT_KEYS if other != key))
        return replace(quirks, ceiling=sent[key] // 2) if sent[key] > _LEAST_FITTED_OUTPUT else None
