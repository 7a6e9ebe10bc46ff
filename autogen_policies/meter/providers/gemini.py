"""Gemini, which bills its thinking as output and counts it against the output limit."""

from __future__ import annotations

import copy
from functools import partial
from typing import Any

from ..models import ModelFacts
from ..receipt import Receipt, as_count, at
from .base import Params
from .native import Method, Native
from .quirks import Quirks

_WHOLE = (None, "", "FINISH_REASON_UNSPECIFIED", "STOP")
_OLDER_CLIENTS = (
    "google.generativeai:client.glm.GenerativeServiceClient",
    "vertexai:generative_models._generative_models.prediction_service.PredictionServiceClient",
    "vertexai:generative_models._generative_models.prediction_service_v1.PredictionServiceClient",
)
_OLDER_RETRIES = 5


class Gemini(Native):
    """Through google-genai, or through google-generativeai or vertexai, which send one protobuf `request`."""

    name = "gcp.gen_ai"
    seller = "google"
    class_methods = (
        "google.genai:models.Models.generate_content",
        "google.genai:models.Models.generate_content_stream",
        *(
            f"{client}.{method}"
            for client in _OLDER_CLIENTS
            for method in ("generate_content", "stream_generate_content")
        ),
    )
    limit_path = ("config", "max_output_tokens")
    streams_lazily = True

    def single_try(self, method: Method, owner: Any) -> tuple[Method, int]:
        retries_itself = type(owner).__name__ == "GenerativeServiceClient"
        return (partial(method, retry=None), _OLDER_RETRIES) if retries_itself else (method, 0)

    def own_limit(self, params: Params) -> int | None:
        return at(params, "request", "generation_config", "max_output_tokens") or super().own_limit(params)

    def prepared(self, given: Params, limit: int | None, facts: ModelFacts, quirks: Quirks) -> dict[str, Any]:
        if limit is None or "request" not in given:
            return super().prepared(given, limit, facts, quirks)
        request = copy.deepcopy(given["request"])
        request.generation_config.max_output_tokens = limit
        return {**given, "request": request}

    def read(self, receipt: Receipt, response: object) -> None:
        usage = at(response, "usage_metadata")
        # Older SDKs have no field for the thinking, but it is in the total.
        receipt.count(*(at(usage, f"{kind}_token_count") or 0 for kind in ("prompt", "candidates", "total")))
        receipt.cached_tokens = as_count(at(usage, "cached_content_token_count")) or receipt.cached_tokens
        for candidate in at(response, "candidates") or ():
            if (reason := at(candidate, "finish_reason", "name")) not in _WHOLE:
                receipt.cut_by = "limit" if reason == "MAX_TOKENS" else "filter"


GEMINI = Gemini()
