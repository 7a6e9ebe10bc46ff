"""Every call of a model client in a run. Nudges go in above any cache; money is counted below it."""

from __future__ import annotations

from collections.abc import AsyncGenerator, Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, aclosing, contextmanager
from functools import partial
from typing import Any

import openai
from autogen_core import CacheStore
from autogen_core.models import (
    ChatCompletionClient,
    CreateResult,
    FunctionExecutionResultMessage,
    LLMMessage,
    UserMessage,
)

from ..guarding.borrow import borrow
from ..guarding.live_run import Halt
from ..spend.reports import Report
from ..spend.requests import ModelCall
from . import frame as frames
from . import internals
from .exchange import Exchange
from .frame import Frame
from .metered_sdk import metering
from .relay import relay
from .roster import clients_of, held_by, layers_of

Chunks = AsyncGenerator[str | CreateResult, None]
Messages = Sequence[LLMMessage]


@contextmanager
def guarding(client: ChatCompletionClient) -> Iterator[None]:
    """Inside the block, a run's calls of `client` are guarded, once. Anyone else's pass straight through."""
    with ExitStack() as loans:
        for layer in layers_of(client):
            loans.enter_context(borrow(layer, "create", _create))
            loans.enter_context(borrow(layer, "create_stream", _create_stream))
            for store in held_by(layer):
                if isinstance(store, CacheStore):
                    loans.enter_context(borrow(store, "set", _cache_unless_cut))
        yield


def describe(agent: str, client: ChatCompletionClient, request: Mapping[str, Any] | None = None) -> ModelCall:
    params = {**internals.settings_of(client), **(request or {})}
    url = str(internals.sdk_of(client).base_url) if _is_openai(client) else None
    return ModelCall(agent, str(params["model"]), params, url, obeys_limit=_is_openai(client))


async def _create(original: Callable[..., Any], client: Any, messages: Messages, **options: Any) -> Any:
    async def as_stream(messages: Messages, **options: Any) -> Chunks:
        yield await original(messages, **options)

    return [chunk async for chunk in _create_stream(as_stream, client, messages, **options)][-1]


def _create_stream(original: Callable[..., Chunks], client: Any, messages: Messages, **options: Any) -> Chunks:
    frame = frames.current()
    if frame is None:
        return original(messages, **options)
    if _is_openai(client):
        original = partial(_metered_by_request, original, client)
    elif not clients_of(client):
        original = partial(_metered_by_result, original, client)
    return original(messages, **options) if frame.exchange else _exchanged(frame, original, messages, options)


async def _exchanged(frame: Frame, send: Callable[..., Chunks], messages: Messages, options: dict[str, Any]) -> Chunks:
    """What is done once for a call, however many layers its client has."""
    session, turn, exchange = frame.session, frame.turn, Exchange(frame.session)
    try:
        if turn:
            turn.before_call(messages)
            messages = _with_notices(frame, messages)
        if session.halted():
            raise Halt
        async with aclosing(send(messages, **options)) as chunks:
            while (chunk := await _next_of(chunks, frame.within(exchange), options)) is not None:
                if isinstance(chunk, CreateResult) and turn:
                    turn.after_call(chunk, exchange.cut_short or chunk.finish_reason == "length")
                yield chunk
    except Halt:
        if turn:
            raise turn.interruption() from None
        raise
    finally:
        exchange.close()


async def _next_of(chunks: Chunks, frame: Frame, options: Mapping[str, Any]) -> str | CreateResult | None:
    """Structured output that a budget cut short cannot be parsed. That is the fuse, not an error."""

    def was_cut_by_the_fuse() -> bool:
        exchange = frame.exchange
        return bool(options.get("json_output") and exchange and exchange.cut_short and frame.session.halted())

    try:
        with frames.entered(frame):
            chunk = await anext(chunks, None)
    except Exception as error:
        if frame.session.error is error or was_cut_by_the_fuse():
            raise Halt from error
        raise
    if was_cut_by_the_fuse():
        raise Halt
    return chunk


async def _metered_by_request(
    original: Callable[..., Chunks], client: Any, messages: Messages, **options: Any
) -> Chunks:
    settings = {**internals.settings_of(client), **options.get("extra_create_args", {})}
    structured = any(isinstance(kind, type) for kind in (options.get("json_output"), settings.get("response_format")))
    with metering(internals.sdk_of(client), structured):
        async with aclosing(original(messages, **options)) as chunks:
            async for chunk in chunks:
                yield chunk


async def _metered_by_result(
    original: Callable[..., Chunks], client: Any, messages: Messages, **options: Any
) -> Chunks:
    """For a client that is not built on openai's: one hold for the call, settled from its `CreateResult`."""
    frame = frames.current()
    assert frame is not None
    assert frame.exchange is not None
    request = {
        "messages": [_as_openai(message) for message in messages],
        "tools": [getattr(tool, "schema", tool) for tool in options.get("tools", ())],
        "response_format": getattr(options.get("json_output"), "model_json_schema", dict)(),
        **options.get("extra_create_args", {}),
    }
    ticket = await frame.exchange.hold(describe(frame.payer, client, request))
    async with aclosing(relay(original(messages, **options), frame, frame.session.watch("call").check)) as chunks:
        async for chunk in chunks:
            if isinstance(chunk, CreateResult):
                report = Report(cut_short=chunk.finish_reason == "length", written=[str(chunk.content)])
                report.read_usage(chunk.usage)
                await frame.exchange.settle(ticket, None if chunk.cached else report)
            yield chunk


def _as_openai(message: LLMMessage) -> dict[str, Any]:
    """Near enough to bound its tokens."""
    parts = [message.content] if isinstance(message.content, str) else message.content
    content = [
        part.to_openai_format() if hasattr(part, "to_openai_format") else {"type": "text", "text": str(part)}
        for part in (*parts, getattr(message, "thought", None) or "")
    ]
    return {"role": message.type, "name": getattr(message, "source", None), "content": content}


def _with_notices(frame: Frame, messages: Messages) -> Messages:
    for session, _ in frame.seats:
        messages = session.notices.woven_into(
            messages,
            frame.payer,
            as_message=lambda text: UserMessage(content=text, source="user"),
            is_result=lambda message: isinstance(message, FunctionExecutionResultMessage),
        )
    return messages


def _cache_unless_cut(original: Callable[..., None], store: object, *args: Any, **kwargs: Any) -> None:
    """A cache would file the reply under the request as it was before our limit, and serve it to later runs."""
    frame = frames.current()
    if not (frame and frame.exchange and frame.exchange.cut_by_us):
        original(*args, **kwargs)


def _is_openai(client: object) -> bool:
    return isinstance(internals.sdk_of(client), openai.AsyncOpenAI)
