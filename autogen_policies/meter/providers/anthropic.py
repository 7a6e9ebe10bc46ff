"""Claude through the anthropic SDK, at Anthropic, on Bedrock or on Vertex AI."""

from __future__ import annotations

import copy
from typing import Any

from ..receipt import Receipt, as_count, at
from .failure import Failure
from .native import Method, Native

_CUT_REASONS = {"max_tokens": "limit", "model_context_window_exceeded": "context", "refusal": "filter"}


class Anthropic(Native):
    """Its count of the prompt leaves out the cache, and a stream reports it at the start."""

    name = "anthropic"
    methods = ("messages.create", "messages.parse", "beta.messages.create")
    default_limit = 4_096

    def __init__(self, seller: str) -> None:
        self.seller = seller

    def for_sdk(self, sdk: object) -> Native:
        return _RESELLERS.get(type(sdk).__name__.removeprefix("Async"), self)

    def single_try(self, method: Method, owner: Any) -> tuple[Method, int]:
        sdk = copy.copy(owner._client)  # The client may be serving other chats.
        retries, sdk.max_retries = sdk.max_retries, 0
        return getattr(type(owner)(sdk), method.__name__), retries

    def read(self, receipt: Receipt, response: object) -> None:
        is_opening = at(response, "type") == "message_start"
        if usage := at(response, "message", "usage") if is_opening else at(response, "usage"):
            written = at(usage, "output_tokens")
            cached = (at(usage, f"cache_{kind}_input_tokens") for kind in ("read", "creation"))
            receipt.count_apart(at(usage, "input_tokens"), written, *cached)
            receipt.completion_tokens = None if is_opening else as_count(written)
            receipt.hour_cache_write_tokens = (
                at(usage, "cache_creation", "ephemeral_1h_input_tokens") or receipt.hour_cache_write_tokens
            )
        reason = at(response, "stop_reason") or at(response, "delta", "stop_reason")
        receipt.cut_by = receipt.cut_by or _CUT_REASONS.get(reason)

    def read_error(self, error: Exception, retries: int) -> Failure:
        if isinstance(error, ValueError) and "Streaming is required" in str(error):
            # The SDK itself refuses a limit that could take more than ten minutes to reach.
            return Failure(may_be_billed=False, rejection="max_tokens must be at most 21333")
        return super().read_error(error, retries)


ANTHROPIC = Anthropic("anthropic")
_RESELLERS = {"AnthropicBedrock": Anthropic("aws"), "AnthropicVertex": Anthropic("google")}
