"""A provider that AutoGen reaches through the provider's own SDK.

AutoGen's clients drop cached tokens, thinking and the reason that a reply ended, and let the SDK retry unseen.
So a request is held, limited and read at the SDK's own method.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any

from ..models import ModelFacts
from ..receipt import as_count, at
from .base import Params, Provider
from .failure import Failure
from .quirks import Quirks

Method = Callable[..., Any]


class Native(Provider):
    """Where an SDK's requests leave, and how to keep it from retrying. This one answers in OpenAI's shapes."""

    obeys_limit = True
    methods: tuple[str, ...] = ()
    """The methods that send a request, from the SDK object that AutoGen's client holds."""
    class_methods: tuple[str, ...] = ()
    """The same, as "package:path", where the client builds a new SDK object for each call."""
    limit_path: tuple[str, ...] = ("max_tokens",)
    streams_lazily = False
    """A stream is a generator, which sends nothing until it is read."""

    def for_sdk(self, sdk: object) -> Native:
        """The provider that this object of the SDK reaches."""
        return self

    def url(self, client: object, sdk: object, config: Params) -> object:
        """Where AutoGen's client sends its requests, if it says."""
        return at(sdk, "base_url") or at(client, "base_url")

    def single_try(self, method: Method, owner: Any) -> tuple[Method, int]:
        """`owner`'s method without the SDK's retries, and how many it would have made."""
        return method, 0

    def own_limit(self, params: Params) -> int | None:
        return as_count(at(params, *self.limit_path)) or None

    def prepared(self, given: Params, limit: int | None, facts: ModelFacts, quirks: Quirks) -> dict[str, Any]:
        params: dict[str, Any] = dict(given) if limit is None else _with(given, self.limit_path, limit)
        return params

    def read_error(self, error: Exception, retries: int) -> Failure:
        return Failure.of(error, retries)


def _with(holder: Any, path: tuple[str, ...], value: object) -> Any:
    """A copy of a mapping or a pydantic model, with `value` at `path`."""
    change = {path[0]: _with(at(holder, path[0]), path[1:], value) if path[1:] else value}
    return {**(holder or {}), **change} if isinstance(holder, Mapping | None) else holder.model_copy(update=change)
