"""The interface of a provider, and how to treat one that is not known."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from ..models import ModelFacts
from ..receipt import Receipt
from .failure import Failure, status_of
from .quirks import Quirks

Params = Mapping[str, Any]


class Provider:
    """How to limit a request, and read its response or its error. This one is any client in OpenAI's shapes."""

    name = "unknown"
    """As OpenTelemetry's `gen_ai.provider.name` has it."""
    obeys_limit = False
    """False for a client that may ignore a lowered limit."""
    limit_keys: tuple[str, ...] = ("max_completion_tokens", "max_tokens")
    default_limit: int | None = None
    """The limit that AutoGen's client sends when the user sets none."""
    seller: str | None = None
    """Its name in genai-prices."""

    def own_limit(self, params: Params) -> int | None:
        """The output limit in a request. Local servers take -1 to mean none."""
        for source in (params.get("extra_body") or {}, params):
            for key in self.limit_keys:
                if key in source and isinstance(limit := source[key], int | float) and limit > 0:
                    return int(limit)
        return None

    def prepared(self, given: Params, limit: int | None, facts: ModelFacts, quirks: Quirks) -> dict[str, Any]:
        """The params to send, with `limit` if there is one."""
        params = dict(given)
        if limit is None:
            return params
        extra = params.get("extra_body") or {}
        used = [key for key in self.limit_keys if extra.get(key) is not None or params.get(key) is not None]
        keys = self.keys_for_limit(used, facts, quirks)
        if keys == used and limit == self.own_limit(params):
            return params
        for key in self.limit_keys:
            params.pop(key, None)
        if extra:
            params["extra_body"] = {key: value for key, value in extra.items() if key not in self.limit_keys}
        return params | dict.fromkeys(keys, limit)

    def keys_for_limit(self, used: list[str], facts: ModelFacts, quirks: Quirks) -> list[str]:
        """The keys that the user chose, or else the one that the model needs."""
        return used or [quirks.limit_key or self.limit_keys[0 if facts.reasons else -1]]

    def with_notice(self, config: dict[str, Any]) -> dict[str, Any]:
        """What classic AutoGen's client is given, once the guard has put a message of its own into it."""
        return config

    def kept_prompt(self, params: Params, sdk: Any, facts: ModelFacts) -> int:
        """The most tokens of history that the provider keeps, and bills as part of this request's prompt."""
        return 0

    def read(self, receipt: Receipt, response: object) -> None:
        """Take the usage, and whether the reply was cut, from a response or from the next chunk of a stream."""
        receipt.read(response)

    def as_autogen_expects(self, chunk: Any) -> Any:
        """A chunk of a stream, once it has been read."""
        return chunk

    def read_error(self, error: Exception, retries: int) -> Failure:
        return Failure(may_be_billed=status_of(error) is None or Failure.of(error, retries).may_be_billed)

    def lesson(self, rejection: str, given: Params, sent: Params, quirks: Quirks) -> Quirks | None:
        """The quirks with which to try again, if the provider rejected a key that the user did not give."""
        return None


UNKNOWN = Provider()
