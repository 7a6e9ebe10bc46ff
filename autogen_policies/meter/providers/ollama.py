"""Ollama's own API, whose only output limit is `num_predict`."""

from __future__ import annotations

import os

from ..receipt import Receipt, at
from .base import Params
from .native import Native


class Ollama(Native):
    """The ollama package, which does not retry."""

    name = seller = "ollama"
    methods = ("chat",)
    class_methods = ("ollama:Client.chat", "ollama:chat")
    limit_path = ("options", "num_predict")
    streams_lazily = True

    def url(self, client: object, sdk: object, config: Params) -> object:
        return at(sdk, "_client", "base_url") or config.get("client_host") or os.environ.get("OLLAMA_HOST")

    def read(self, receipt: Receipt, response: object) -> None:
        receipt.count(at(response, "prompt_eval_count"), at(response, "eval_count"))
        if at(response, "done_reason") == "length":
            receipt.cut_by = "limit"


OLLAMA = Ollama()
