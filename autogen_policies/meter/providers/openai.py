"""Chat completions through the openai client: at OpenAI, at Azure, and at the servers that imitate them."""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from ..models import ModelFacts
from ..receipt import Receipt, at
from .base import Params, Provider
from .failure import Failure
from .quirks import Quirks

_UNKNOWN_KEY = re.compile("not (supported|permitted)|unsupported|unrecognized|both", re.IGNORECASE)


class OpenAI(Provider):
    """OpenAI's own host."""

    name = "openai"
    obeys_limit = True

    def prepared(self, given: Params, limit: int | None, facts: ModelFacts, quirks: Quirks) -> dict[str, Any]:
        params = super().prepared(given, limit, facts, quirks)
        if not quirks.takes_stream_options:
            params.pop("stream_options", None)
        elif params.get("stream"):
            params["stream_options"] = {**(params.get("stream_options") or {}), "include_usage": True}
        return params

    def as_chat(self, params: Params) -> Params | None:
        """The request in the shape of chat completions, if it has another."""
        return None

    def read_headers(self, receipt: Receipt, headers: Mapping[str, str]) -> None:
        """A gateway's figures stand in where the body has none."""
        if receipt.prompt_tokens is None and receipt.completion_tokens is None:
            receipt.count(headers.get("x-usage-prompt-tokens"), headers.get("x-usage-completion-tokens"))
        if receipt.usd is None and "x-litellm-call-id" in headers:
            receipt.has_own_prices = True
            receipt.read_cost(headers.get("x-litellm-response-cost"))

    def as_autogen_expects(self, chunk: Any) -> Any:
        """Gateways put an empty choice beside the usage, from which AutoGen would take that the reply never ended."""
        if at(chunk, "usage") and (choices := at(chunk, "choices")):
            chunk.choices = [choice for choice in choices if not _is_empty(choice)]
        return chunk

    def read_error(self, error: Exception, retries: int) -> Failure:
        return Failure.of(error, retries)

    def lesson(self, rejection: str, given: Params, sent: Params, quirks: Quirks) -> Quirks | None:
        if "stream_options" in sent and "stream_options" in rejection:
            return replace(quirks, takes_stream_options=False)
        added = [key for key in self.limit_keys if sent.get(key) and not given.get(key)]
        named = [key for key in self.limit_keys if sent.get(key) and key in rejection]
        if not (added and named and quirks.limit_key is None and _UNKNOWN_KEY.search(rejection)):
            return None
        # Of two that are named, the older is the one to go: "Use max_completion_tokens instead of max_tokens."
        other = next((key for key in self.limit_keys if key != named[-1]), None)
        return replace(quirks, limit_key=other) if other else None


class Azure(OpenAI):
    """Azure OpenAI."""

    name = "azure.ai.openai"
    seller = "azure"

    def read_error(self, error: Exception, retries: int) -> Failure:
        return as_azure_bills(super().read_error(error, retries))


class Compatible(OpenAI):
    """Any other server. Some, such as Ollama and llama-cpp-python, silently ignore `max_completion_tokens`."""

    def keys_for_limit(self, used: list[str], facts: ModelFacts, quirks: Quirks) -> list[str]:
        if quirks.limit_key:
            return [quirks.limit_key]
        keys = super().keys_for_limit(used, facts, quirks)
        return keys if "max_tokens" in keys else [*keys, "max_tokens"]


def as_azure_bills(failure: Failure) -> Failure:
    """Azure bills a prompt that it has read before refusing it."""
    was_read = re.search("content_filter|context_length_exceeded", failure.rejection or "")
    return replace(failure, bills_prompt=bool(was_read))


def _is_empty(choice: Any) -> bool:
    delta = (value for key, value in at(choice, "delta") or () if key != "role")
    return not (choice.finish_reason or at(choice, "text") or any(delta))


OPENAI, AZURE, COMPATIBLE = OpenAI(), Azure(), Compatible()
