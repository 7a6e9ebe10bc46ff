"""Every call through an `OpenAIWrapper`: the guard's notices go in above its cache, and a cut reply stays out of it.

The wire meters the requests of AutoGen's own clients. A user's own client may send its requests anyhow, so its whole
call is held here, until the wire sees one.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping
from contextlib import ExitStack
from contextvars import ContextVar
from functools import partial
from typing import Any

from ..core.reader import tool_calls
from ..core.text import text_of
from ..meter.requests import ModelRequest
from ..meter.wire.attempt import has_notice
from ..meter.wire.calls import DIRECT_PAYER, Client, ModelCall
from ..meter.wire.flight import DirectRun
from ..runtime.background import Deadline
from ..runtime.chat_run import Phase
from ..runtime.frame import Entered, Frame, current_scope
from ..runtime.patching import Patched
from ..runtime.scope import Halt
from ..runtime.threads import survivable
from . import internals
from .turn import ClassicTurn

_TOOL_KEYS = ("tools", "tool_choice", "parallel_tool_calls", "functions", "function_call")
_CUT_ENDINGS = ("length", "model_length", "content_filter")

_wrapper: ContextVar[Any] = ContextVar("autogen_policies_wrapper", default=None)


class _Uncacheable(BaseException):
    """Carries a reply past AutoGen's cache, which would file it under the request as it was before our limit."""

    def __init__(self, client: Any, response: Any) -> None:
        self.client = client
        self.response = response


def describe(agent: str, client: Any, config: Mapping[str, Any], params: Mapping[str, Any]) -> ModelRequest:
    return Client(client, config).describe(agent, params)


def create(original: Callable[..., Any], wrapper: Any, /, **config: Any) -> Any:
    """Around `OpenAIWrapper.create`. A call outside any chat is a run of its own, and raises if it is refused."""
    if (frame := Frame.current()) is not None:
        try:
            return _create(frame, original, wrapper, config)
        except Halt as halt:
            raise survivable(halt) from None
    if current_scope() is None:
        return original(wrapper, **config)
    direct = DirectRun()
    frame = Frame(live=direct.live, payer=getattr(config.get("agent"), "name", DIRECT_PAYER), outer=None)

    def call() -> Any:
        with Entered(frame):
            return _create(frame, original, wrapper, config)

    return direct.conduct(call)


def _create(frame: Frame, original: Callable[..., Any], wrapper: Any, config: dict[str, Any]) -> Any:
    is_a_reply = isinstance(frame, ClassicTurn) and frame.chat.role != "selection"
    if frame.call is not None:
        frame.call.pass_on()
    elif is_a_reply and frame.live.notices and config.get("messages"):
        config["messages"] = frame.live.notices.woven_into(
            config["messages"],
            frame.payer,
            as_message=lambda text: {"role": "user", "content": text},
            is_result=lambda message: message.get("role") in ("tool", "function"),
        )
    with ExitStack() as stack:
        stack.callback(_wrapper.reset, _wrapper.set(wrapper))
        for client, _ in internals.clients_of(wrapper):
            stack.enter_context(Patched(client, "create", _client_create))
        try:
            response = original(wrapper, **config)
        except _Uncacheable as cut:
            response = _finished(wrapper, cut.client, cut.response)
    # Read here, above the cache, because a cached reply may be a cut one too.
    if _says_it_was_cut(response):
        _note_cut(frame, [choice.message for choice in response.choices if hasattr(choice, "message")])
    return response


def _client_create(original: Callable[..., Any], client: Any, params: dict[str, Any]) -> Any:
    frame, wrapper = Frame.current(), _wrapper.get()
    config = wrapper and next((config for own, config in internals.clients_of(wrapper) if own is client), None)
    if frame is None or config is None:
        return original(params)
    live = frame.live
    if live.phase is Phase.WRAPPING_UP:
        params = {key: value for key, value in params.items() if key not in _TOOL_KEYS}
    # A function that was put in the place of this very client's method may send its request some other way.
    known = Client(client, config, is_seen=None if getattr(original, "__self__", None) is client else False)
    if known.family == "Cohere" and has_notice(live):  # AutoGen 0.2's fails on a user's message that has no name.
        named = [{"name": "user", **each} if each.get("role") == "user" else each for each in params["messages"]]
        params = {**params, "messages": named}
    call = ModelCall(live, known)
    try:
        with Entered(Frame(live=live, payer=frame.payer, outer=frame, call=call)):
            response = _through(original, client, params, frame, call, known)
    except Exception as error:
        # Structured output that a budget cut short cannot be parsed. That is the fuse, not an error.
        if call.cut_by_us and live.halted():
            raise Halt from error
        raise
    finally:
        call.abandon()
    if call.cut_short:
        _mark_as_cut(frame, client, response)
    if call.cut_by_us:
        raise _Uncacheable(client, response)
    return response


def _through(
    original: Callable[..., Any], client: Any, params: dict[str, Any], frame: Frame, call: ModelCall, known: Client
) -> Any:
    live, described = frame.live, partial(known.describe, frame.payer, dict(params))
    off_thread = Deadline(live, "run").call
    if not known.is_seen:
        params = dict(off_thread(partial(call.hold, described())))
    try:
        # Like a tool, a client may be bound to its thread, so it leaves that thread only for a deadline.
        deadline = Deadline(live, "run" if known.is_seen else "call")
        response = deadline.call(partial(original, params)) if live.limits.time else original(params)
    except Exception as error:
        if call.own:
            off_thread(partial(call.own.broke, error))
        raise
    if not call.was_seen:
        off_thread(partial(call.settle, described(), _as_completion(client, response)))
    return response


def _as_completion(client: Any, response: Any) -> dict[str, Any]:
    """What a client's response says of its bill, in the shape of chat completions."""
    usage: Any = getattr(response, "usage", None)
    usage = usage.model_dump() if hasattr(usage, "model_dump") else usage if isinstance(usage, dict) else None
    # The cost in `get_usage` is AutoGen's own reckoning, and no provider's statement.
    usage = usage or {**(client.get_usage(response) or {}), "cost": None}
    endings = [getattr(choice, "finish_reason", None) for choice in getattr(response, "choices", None) or ()]
    choices: list[dict[str, Any]] = [{"finish_reason": ending} for ending in endings]
    if not usage.get("completion_tokens"):
        choices += [{"message": {"content": str(message)}} for message in client.message_retrieval(response)]
    return {"model": getattr(response, "model", None), "usage": usage, "choices": choices}


def _says_it_was_cut(response: Any) -> bool:
    choices = getattr(response, "choices", None) or ()
    return any(getattr(choice, "finish_reason", None) in _CUT_ENDINGS for choice in choices)


def _mark_as_cut(frame: Frame, client: Any, response: Any) -> None:
    """Most of AutoGen's clients say that a cut reply stopped by itself. The mark goes into the cache with it."""
    if not (choices := getattr(response, "choices", None)):
        _note_cut(frame, client.message_retrieval(response))
    elif not _says_it_was_cut(response):
        choices[0].finish_reason = "length"
        # Thinking may have used the whole limit, and AutoGen raises on a message with nothing in it.
        choices[0].message.content = choices[0].message.content or ""


def _note_cut(frame: Frame, messages: list[Any]) -> None:
    texts = []
    for message in messages:
        raw = message.model_dump() if hasattr(message, "model_dump") else message
        raw = raw if isinstance(raw, Mapping) else {"content": getattr(raw, "content", raw)}
        texts += [text_of(raw.get("content")), *(call.arguments for call in tool_calls(raw))]
    for turn in frame.outwards(ClassicTurn):
        turn.model_was_cut([text.strip() for text in texts if text.strip()])


def _finished(wrapper: Any, client: Any, response: Any) -> Any:
    """What `OpenAIWrapper.create` would have done with the response, less the caching."""
    response.cost = client.cost(response)
    internals.count_usage(wrapper, client.get_usage(response))
    index = next(n for n, (own, _) in enumerate(internals.clients_of(wrapper)) if own is client)
    if (store := getattr(wrapper, "_store_response_metadata", None)) and hasattr(response, "id"):
        store(response.id, client, index, True)  # AG2 keeps these by the response's id.
    else:
        response.message_retrieval_function = client.message_retrieval
        response.config_id, response.pass_filter = index, True
    return response
