"""OpenAI's Responses API, which keeps a conversation's history and bills it again with each request."""

from __future__ import annotations

import json
import threading
from typing import Any

from ..models import ModelFacts
from ..receipt import Receipt, as_count, at, what_cut
from .base import Params
from .openai import OpenAI

_LARGEST_WINDOW = 1_050_000
_MOST_REMEMBERED = 10_000


class Responses(OpenAI):
    """It remembers the size of each response in this process, because a client's history outlasts a run."""

    limit_keys = ("max_output_tokens",)

    def __init__(self) -> None:
        self._sizes: dict[str, int] = {}
        self._lock = threading.Lock()

    def as_chat(self, params: Params) -> Params:
        given = params.get("input") or []
        items = [{"content": given}] if isinstance(given, str) else given
        messages = [item if at(item, "content") else {"content": json.dumps(item, default=str)} for item in items]
        text_format = params.get("text_format") or params.get("text")
        return {
            "messages": [{"content": params.get("instructions")}, *messages],
            "tools": params.get("tools"),
            "response_format": getattr(text_format, "model_json_schema", lambda: text_format)(),
        }

    def kept_prompt(self, params: Params, sdk: Any, facts: ModelFacts) -> int:
        import openai

        previous, worst = params.get("previous_response_id"), facts.context_window or _LARGEST_WINDOW
        if not previous:
            return worst if params.get("conversation") else 0
        if previous not in self._sizes:  # It was made with no guard.
            try:
                self._remember(sdk.responses.retrieve(previous))
            except openai.APIError:
                return worst
        return self._sizes.get(previous, worst)

    def read(self, receipt: Receipt, response: object) -> None:
        response = at(response, "response") or response  # An event of a stream holds it.
        usage = at(response, "usage")
        receipt.read_model(response)
        receipt.count(at(usage, "input_tokens"), at(usage, "output_tokens"), at(usage, "total_tokens"))
        receipt.read_details(at(usage, "input_tokens_details"))
        receipt.read_cost(at(usage, "cost"))
        receipt.cut_by = receipt.cut_by or what_cut(response)
        receipt.is_lost = receipt.completion_tokens is None
        self._remember(response)

    def _remember(self, response: object) -> None:
        if size := as_count(at(response, "usage", "total_tokens")):
            with self._lock:
                self._sizes[at(response, "id")] = size
                if len(self._sizes) > _MOST_REMEMBERED:
                    del self._sizes[next(iter(self._sizes))]


RESPONSES = Responses()
