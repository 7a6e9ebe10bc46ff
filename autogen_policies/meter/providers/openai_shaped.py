"""The providers whose own SDKs answer in OpenAI's shapes."""

from __future__ import annotations

from functools import partial
from typing import Any

from ..receipt import Receipt, at
from .failure import Failure
from .native import Method, Native
from .openai import as_azure_bills

_AZURE_RETRIES = 3


class _BuiltForEachCall(Native):
    """An SDK whose object serves one call, and so can be changed in place."""

    def single_try(self, method: Method, owner: Any) -> tuple[Method, int]:
        retries, owner._client.max_retries = owner._client.max_retries, 0
        return method, retries


class Groq(_BuiltForEachCall):
    """A stream's usage is under a key of its own."""

    name = seller = "groq"
    class_methods = ("groq:resources.chat.completions.Completions.create",)

    def read(self, receipt: Receipt, response: object) -> None:
        receipt.read(response)
        if at(response, "usage") is None:
            receipt.read_usage(at(response, "x_groq", "usage"))


class Cerebras(_BuiltForEachCall):
    """Cerebras Cloud."""

    name = seller = "cerebras"
    class_methods = ("cerebras.cloud.sdk:resources.chat.completions.CompletionsResource.create",)


class Together(_BuiltForEachCall):
    """Together AI, through version 1 of its SDK."""

    name = seller = "together"
    class_methods = ("together:resources.chat.completions.ChatCompletions.create",)
    default_limit = 512


class AzureAI(Native):
    """Azure AI Foundry's models, through azure-ai-inference."""

    name = "azure.ai.inference"
    seller = "azure"
    methods = ("complete",)

    def single_try(self, method: Method, owner: Any) -> tuple[Method, int]:
        return partial(method, retry_total=0), _AZURE_RETRIES

    def read_error(self, error: Exception, retries: int) -> Failure:
        return as_azure_bills(super().read_error(error, retries))


GROQ, CEREBRAS, TOGETHER, AZURE_AI = Groq(), Cerebras(), Together(), AzureAI()
