"""Amazon Bedrock's Converse API, through boto3."""

from __future__ import annotations

from contextvars import ContextVar
from functools import partial
from typing import Any

from ..receipt import Receipt, at
from .native import Method, Native

_CUT_REASONS = {
    "max_tokens": "limit",
    "model_context_window_exceeded": "context",
    "content_filtered": "filter",
    "guardrail_intervened": "filter",
}
_USAGE_KEYS = ("inputTokens", "outputTokens", "cacheReadInputTokens", "cacheWriteInputTokens")

_is_single_try = ContextVar("autogen_policies_single_try", default=False)


class Bedrock(Native):
    """Its count of the prompt leaves out the cache."""

    name = "aws.bedrock"
    seller = "aws"
    methods = ("converse",)
    limit_path = ("inferenceConfig", "maxTokens")

    def single_try(self, method: Method, owner: Any) -> tuple[Method, int]:
        # boto3 has no setting for one call, but obeys the first handler that answers.
        owner.meta.events.register_first("needs-retry.bedrock-runtime.Converse", _needs_retry, unique_id=__name__)
        return partial(_once, method), owner.meta.config.retries.get("total_max_attempts", 5) - 1

    def read(self, receipt: Receipt, response: object) -> None:
        receipt.count_apart(*(at(response, "usage", key) for key in _USAGE_KEYS))
        receipt.cut_by = _CUT_REASONS.get(at(response, "stopReason"))


def _once(method: Method, **params: Any) -> Any:
    token = _is_single_try.set(True)
    try:
        return method(**params)
    finally:
        _is_single_try.reset(token)


def _needs_retry(**event: object) -> bool | None:
    return False if _is_single_try.get() else None


BEDROCK = Bedrock()
