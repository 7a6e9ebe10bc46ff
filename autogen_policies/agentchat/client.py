"""`guard.client(...)`."""

from __future__ import annotations

from collections.abc import AsyncGenerator, Callable, Sequence
from contextlib import AbstractContextManager, aclosing
from typing import Any

from autogen_core.models import ChatCompletionClient, CreateResult, LLMMessage, ModelInfo, RequestUsage

from . import model_calls
from .frame import TeamFrame


class GuardedClient(ChatCompletionClient):
    """Guards the calls of `client` wherever a run makes them, even from a tool, where `attach` cannot look."""

    def __init__(self, client: ChatCompletionClient, outside_a_run: Callable[[], None]) -> None:
        self._inner = client
        self._outside_a_run = outside_a_run

    async def create(self, messages: Sequence[LLMMessage], **options: Any) -> CreateResult:
        with self._guarded():
            return await self._inner.create(messages, **options)

    async def create_stream(
        self, messages: Sequence[LLMMessage], **options: Any
    ) -> AsyncGenerator[str | CreateResult, None]:
        with self._guarded():
            async with aclosing(self._inner.create_stream(messages, **options)) as chunks:
                async for chunk in chunks:
                    yield chunk

    async def close(self) -> None:
        await self._inner.close()

    def actual_usage(self) -> RequestUsage:
        return self._inner.actual_usage()

    def total_usage(self) -> RequestUsage:
        return self._inner.total_usage()

    def count_tokens(self, messages: Sequence[LLMMessage], **options: Any) -> int:
        return self._inner.count_tokens(messages, **options)

    def remaining_tokens(self, messages: Sequence[LLMMessage], **options: Any) -> int:
        return self._inner.remaining_tokens(messages, **options)

    @property
    def capabilities(self) -> Any:
        return self._inner.capabilities

    @property
    def model_info(self) -> ModelInfo:
        return self._inner.model_info

    def _guarded(self) -> AbstractContextManager[None]:
        if TeamFrame.current() is None:
            self._outside_a_run()
        return model_calls.guarding(self._inner)
