"""An SDK's stream, read on the path of a model call and handed on to AutoGen."""

from __future__ import annotations

from typing import Any

from ..providers import Provider
from ..receipt import Receipt
from .model_call import Emit


def relay(stream: Any, provider: Provider, receipt: Receipt, emit: Emit) -> None:
    try:
        for chunk in stream:
            provider.read(receipt, chunk)
            emit(provider.as_autogen_expects(chunk))
    finally:
        if hasattr(stream, "close"):
            stream.close()


async def a_relay(stream: Any, provider: Provider, receipt: Receipt, emit: Emit) -> None:
    try:
        async for chunk in stream:
            provider.read(receipt, chunk)
            emit(provider.as_autogen_expects(chunk))
    finally:
        await (getattr(stream, "aclose", None) or stream.close)()


class RelayedStream:
    """Stands in for an SDK's stream, sync or async, and gives `chunks`."""

    def __init__(self, stream: Any, chunks: Any) -> None:
        self._stream = stream
        self._chunks = chunks

    def __iter__(self) -> Any:
        return self._chunks

    def __aiter__(self) -> Any:
        return self._chunks

    def __anext__(self) -> Any:
        return anext(self._chunks)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        """AutoGen's clients for Groq and Cerebras tell a stream by `isinstance`."""
        return type(self._stream)
