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

from ..meter.providers import UNKNOWN
from ..meter.receipt import Receipt
from ..meter.requests import ModelRequest
from ..meter.wire import native_sdk
from ..meter.wire.model_call import Emit, ModelCall
from ..meter.wire.openai_sdk import metering, provider_of
from ..runtime import background
from ..runtime.frame import Entered, Frame
from ..runtime.patching import Patched
from ..runtime.scope import Halt
from . import internals
from .frame import TeamFrame
from .roster import clients_of, held_by, layers_of
from .turn import TeamTurn

Chunks = AsyncGenerator[str | CreateResult, None]
Messages = Sequence[LLMMessage]

_CUT_REASONS = {"length": "limit", "content_filter": "filter"}


@contextmanager
def guarding(client: ChatCompletionClient) -> Iterator[None]:
    """Inside the block, a run's calls of `client` are guarded, once. Anyone else's pass straight through."""
    with ExitStack() as patches:
        for layer in layers_of(client):
            patches.enter_context(Patched(layer, "create", _create))
            patches.enter_context(Patched(layer, "create_stream", _create_stream))
            for store in held_by(layer):
                if isinstance(store, CacheStore):
                    patches.enter_context(Patched(store, "set", _cache_unless_cut))
        yield


def describe(agent: str, client: ChatCompletionClient, request: Mapping[str, Any] | None = None) -> ModelRequest:
    params = {**internals.settings_of(client), **(request or {})}
    model, sdk = str(params["model"]), internals.sdk_of(client)
    if _is_openai(client):
        return ModelRequest(agent, model, params, provider_of(sdk), str(sdk.base_url))
    return native_sdk.as_native(ModelRequest(agent, model, params, UNKNOWN), client)


async def _create(original: Callable[..., Any], client: Any, messages: Messages, **options: Any) -> Any:
    async def as_stream(messages: Messages, **options: Any) -> Chunks:
        yield await original(messages, **options)

    return [chunk async for chunk in _create_stream(as_stream, client, messages, **options)][-1]


def _create_stream(original: Callable[..., Chunks], client: Any, messages: Messages, **options: Any) -> Chunks:
    frame = TeamFrame.current()
    if frame is None:
        return original(messages, **options)
    if _is_openai(client) or not clients_of(client):
        original = partial(_metered, original, client)
    return original(messages, **options) if _call_in_progress() else _called(frame, original, messages, options)


async def _called(frame: TeamFrame, send: Callable[..., Chunks], messages: Messages, options: dict[str, Any]) -> Chunks:
    """What is done once for a call, however many layers its client has."""
    live, turn, call = frame.live, TeamTurn.in_progress(), ModelCall(frame.live)
    inside = Frame(live=live, payer=frame.payer, outer=frame, call=call)
    try:
        if turn:
            turn.before_call(messages)
            messages = _with_notices(frame, messages)
        if live.halted():
            raise Halt
        async with aclosing(send(messages, **options)) as chunks:
            while (chunk := await _next_of(chunks, inside, options)) is not None:
                if isinstance(chunk, CreateResult) and turn:
                    turn.after_call(chunk, call.cut_short or chunk.finish_reason in _CUT_REASONS)
                yield chunk
    except Halt:
        if turn:
            raise turn.interruption() from None
        raise
    finally:
        call.abandon()


async def _next_of(chunks: Chunks, frame: Frame, options: Mapping[str, Any]) -> str | CreateResult | None:
    """Structured output that a budget cut short cannot be parsed. That is the fuse, not an error."""

    def was_cut_by_the_fuse() -> bool:
        return bool(options.get("json_output") and frame.call and frame.call.cut_short and frame.live.halted())

    try:
        with Entered(frame):
            chunk = await anext(chunks, None)
    except Exception as error:
        if frame.live.keeps(error) or was_cut_by_the_fuse():
            raise Halt from error
        raise
    if was_cut_by_the_fuse():
        raise Halt
    return chunk


async def _metered(original: Callable[..., Chunks], client: Any, messages: Messages, **options: Any) -> Chunks:
    """At the provider's SDK, if it is one that we know. If not, one hold for the call, settled from its result."""
    frame = Frame.current()
    assert frame is not None
    assert frame.call is not None
    call, described = frame.call, partial(_describe_call, frame.payer, client, messages, options)

    async def send(params: dict[str, Any], receipt: Receipt, emit: Emit) -> CreateResult | None:
        result = None
        async with aclosing(original(messages, **options)) as chunks:
            async for chunk in chunks:
                if isinstance(chunk, CreateResult):
                    _read(receipt, result := chunk)
                else:
                    emit(chunk)
        receipt.is_lost = result is None
        return result

    if _is_openai(client):
        patches, chunks = _openai_metering(client, options), original(messages, **options)
    elif (request := described()).provider is not UNKNOWN:
        patches, chunks = native_sdk.metering(call, request, is_async=True), original(messages, **options)
    else:
        patches, chunks = ExitStack(), call.a_send(request, send)
    with patches:
        async with aclosing(chunks):
            async for chunk in chunks:
                if isinstance(chunk, CreateResult) and not call.was_seen:
                    _read(receipt := Receipt(), chunk)
                    await background.off_loop(partial(call.charge_unseen, described(), receipt))
                yield chunk


def _openai_metering(client: Any, options: Mapping[str, Any]) -> ExitStack:
    settings = {**internals.settings_of(client), **options.get("extra_create_args", {})}
    structured = any(isinstance(kind, type) for kind in (options.get("json_output"), settings.get("response_format")))
    # AgentChat asks for structured output through `beta`, which is slow to import. Its `stream` uses its `create`.
    resources = ("chat.completions", "beta.chat.completions") if structured else ("chat.completions",)
    return metering(internals.sdk_of(client), *(f"{each}.{name}" for each in resources for name in ("create", "parse")))


def _describe_call(agent: str, client: Any, messages: Messages, options: Mapping[str, Any]) -> ModelRequest:
    asked: dict[str, Any] = {
        "messages": [_as_openai(message) for message in messages],
        "tools": [getattr(tool, "schema", tool) for tool in options.get("tools", ())],
        "response_format": getattr(options.get("json_output"), "model_json_schema", dict)(),
    }
    return describe(agent, client, {**asked, **options.get("extra_create_args", {})})


def _read(receipt: Receipt, result: CreateResult) -> None:
    receipt.written, receipt.is_cached = [str(result.content)], result.cached
    receipt.cut_by = _CUT_REASONS.get(result.finish_reason)
    receipt.read_usage(result.usage)


def _as_openai(message: LLMMessage) -> dict[str, Any]:
    """Near enough to bound its tokens."""
    parts = [message.content] if isinstance(message.content, str) else message.content
    content = [
        part.to_openai_format() if hasattr(part, "to_openai_format") else {"type": "text", "text": str(part)}
        for part in (*parts, getattr(message, "thought", None) or "")
    ]
    return {"role": message.type, "name": getattr(message, "source", None), "content": content}


def _with_notices(frame: Frame, messages: Messages) -> Messages:
    for live in frame.live.runs:
        messages = live.notices.woven_into(
            messages,
            frame.payer,
            as_message=lambda text: UserMessage(content=text, source="user"),
            is_result=lambda message: isinstance(message, FunctionExecutionResultMessage),
        )
    return messages


def _cache_unless_cut(original: Callable[..., None], store: object, *args: Any, **kwargs: Any) -> None:
    """A cache would file the reply under the request as it was before our limit, and serve it to later runs."""
    if not ((call := _call_in_progress()) and call.cut_by_us):
        original(*args, **kwargs)


def _call_in_progress() -> ModelCall | None:
    frame = Frame.current()
    return frame.call if frame else None


def _is_openai(client: object) -> bool:
    return isinstance(internals.sdk_of(client), openai.AsyncOpenAI)
