"""Cohere's chat: version 1 in AutoGen 0.2, and version 2 in AG2."""

from __future__ import annotations

from functools import partial
from typing import Any

from ..receipt import Receipt, at
from .native import Method, Native

_CUT_REASONS = {"MAX_TOKENS": "limit", "ERROR_LIMIT": "context", "ERROR_TOXIC": "filter", "ERROR": "filter"}
_RETRIES = 2


class Cohere(Native):
    """It bills `billed_units`, which is less than the `tokens` that AutoGen 0.2 reports."""

    name = seller = "cohere"
    class_methods = tuple(
        f"cohere:{client}.{method}"
        for client in ("base_client.BaseCohere", "v2.client.V2Client")
        for method in ("chat", "chat_stream")
    )
    streams_lazily = True

    def single_try(self, method: Method, owner: Any) -> tuple[Method, int]:
        return partial(method, request_options={"max_retries": 0}), _RETRIES

    def with_notice(self, config: dict[str, Any]) -> dict[str, Any]:
        """AutoGen 0.2's client fails on a user's message that has no name."""
        messages = [{"name": "user", **each} if each.get("role") == "user" else each for each in config["messages"]]
        return {**config, "messages": messages}

    def read(self, receipt: Receipt, response: object) -> None:
        ending = at(response, "response") or at(response, "delta") or response  # A stream's last event holds it.
        billed = at(at(ending, "usage") or at(ending, "meta"), "billed_units")
        receipt.count(at(billed, "input_tokens"), at(billed, "output_tokens"))
        receipt.cut_by = receipt.cut_by or _CUT_REASONS.get(at(ending, "finish_reason"))


COHERE = Cohere()
