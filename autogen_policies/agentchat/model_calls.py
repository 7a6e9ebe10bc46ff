"""Every call of a model client in a run. Clients may wrap each other, as a cache does, and each layer comes here.

The outermost layer adds nudges and serves saved replies. The innermost is metered. The wire does that for AutoGen's
own clients. Any other may bypass the wire, so money is held here for its whole call, until the wire sees a request.
"""

from __future__ import annotations

from collections.abc import AsyncGenerator, Callable, Mapping, Sequence
from contextlib import aclosing
from dataclasses import asdict
from functools import partial
from typing import Any

from autogen_core.models import (
    ChatCompletionClient,
    CreateResult,
    FunctionExecutionResultMessage,
    LLMMessage,
    UserMessage,
)

from ..meter.requests import ModelRequest
from ..meter.wire.calls import Client, ModelCall
from ..runtime import background
from ..runtime.background import Deadline
from ..runtime.frame import Entered, Frame
from ..runtime.scope import Halt
from .frame import TeamFrame
from .internals import clients_of, has_openai_sdk, settings_of
from .journal import ModelStep, ToolStep, key_of
from .turn import TeamTurn, relay

Chunks = AsyncGenerator[str | CreateResult, None]
Messages = Sequence[LLMMessage]

_CUT_ENDINGS = ("length", "content_filter")


def describe(agent: str, client: ChatCompletionClient, request: Mapping[str, Any] | None = None) -> ModelRequest:
    known = _known(client)
    return known.describe(agent, {**known.config, **(request or {})})


async def create(original: Callable[..., Any], client: Any, /, *args: Any, **options: Any) -> Any:
    async def as_stream(*args: Any, **options: Any) -> Chunks:
        yield await original(*args, **options)

    return [chunk async for chunk in create_stream(as_stream, client, *args, **options)][-1]


def create_stream(original: Callable[..., Chunks], client: Any, /, *args: Any, **options: Any) -> Chunks:
    frame, call = TeamFrame.current(), _call_in_progress()
    if frame is None or (call and call.client):  # Not in a run, or below the layer that is metered.
        return original(*args, **options)
    messages, *more = args or [options.pop("messages")]

    def send(messages: Messages, **options: Any) -> Chunks:
        return original(messages, *more, **options)

    layer = partial(_metered, send, client) if has_openai_sdk(client) or not clients_of(client) else send
    return layer(messages, **options) if call else _called(frame, layer, client, messages, options)


def cache_unless_cut(original: Callable[..., None], store: object, /, *args: Any, **kwargs: Any) -> None:
    """A cache would file the reply under the request as it was before our limit, and serve it to later runs."""
    if not ((call := _call_in_progress()) and call.cut_by_us):
        original(*args, **kwargs)


async def _called(
    frame: TeamFrame, send: Callable[..., Chunks], client: Any, messages: Messages, options: dict[str, Any]
) -> Chunks:
    """What is done once for a call, however many layers its client has."""
    turn, call = frame if isinstance(frame, TeamTurn) else None, ModelCall(frame.live)
    inside = Frame(live=frame.live, payer=frame.payer, outer=frame, call=call)
    # An AssistantAgent's own calls come in a fixed order, and its memory may word a request anew.
    is_in_order = turn and turn.announces_calls and client in clients_of(turn.agent)
    asked = () if is_in_order else [last.content for last in messages[-1:]]
    step = frame.step.next_step(ModelStep, key_of("model", *asked))
    if turn:
        turn.before_call(messages)
    if frame.live.halted():
        raise Halt
    chunks = _saved(step.reply) if step.reply else send(_with_notices(frame, messages) if turn else messages, **options)
    try:
        async with aclosing(chunks):
            while (chunk := await _next_of(chunks, inside, options)) is not None:
                if isinstance(chunk, CreateResult):
                    step.reply = None if call.cut_by_us else chunk
                    # A tool is not run again for the sake of a better reply.
                    if call.cut_by_us and not isinstance(frame.step, ToolStep):
                        frame.cut_off()
                    if turn:
                        await turn.after_call(chunk, call.cut_short or chunk.finish_reason in _CUT_ENDINGS)
                yield chunk
    finally:
        call.abandon()


async def _saved(reply: CreateResult) -> Chunks:
    yield reply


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
    """The innermost layer of a client."""
    frame = Frame.current()
    assert frame is not None
    call, described = frame.call, partial(_describe_call, frame.payer, client, messages, options)
    call.client = known = _known(client, options.get("extra_create_args"))
    off_loop = partial(_off_loop, Deadline(frame.live, "run"))
    chunks = original(messages, **options)
    try:
        if not known.is_seen:
            await off_loop(call.hold, described())
            chunks = relay(chunks, frame, Deadline(frame.live, "call").check)
        async with aclosing(chunks):
            async for chunk in chunks:
                if isinstance(chunk, CreateResult) and chunk.cached:
                    call.let_go()
                elif isinstance(chunk, CreateResult) and not call.was_seen:
                    await off_loop(call.settle, described(), _as_completion(chunk))
                yield chunk
    except Exception as error:
        if call.own:
            await off_loop(call.own.broke, error)
        raise
    finally:
        call.client = None


async def _off_loop(deadline: Deadline, work: Callable[..., object], *arguments: Any) -> None:
    await deadline.wait_for(background.off_loop(partial(work, *arguments)))


def _known(client: Any, settings: Mapping[str, Any] | None = None) -> Client:
    return Client(client, {**settings_of(client), **(settings or {})}, has_openai_sdk(client) or None)


def _describe_call(agent: str, client: Any, messages: Messages, options: Mapping[str, Any]) -> ModelRequest:
    asked: dict[str, Any] = {
        "messages": [_as_openai(message) for message in messages],
        "tools": [getattr(tool, "schema", tool) for tool in options.get("tools", ())],
        "response_format": getattr(options.get("json_output"), "model_json_schema", dict)(),
    }
    return describe(agent, client, {**asked, **options.get("extra_create_args", {})})


def _as_completion(result: CreateResult) -> dict[str, Any]:
    choice = {"finish_reason": result.finish_reason, "message": {"content": str(result.content)}}
    return {"usage": asdict(result.usage), "choices": [choice]}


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


def _call_in_progress() -> ModelCall | None:
    frame = Frame.current()
    return frame.call if frame else None
