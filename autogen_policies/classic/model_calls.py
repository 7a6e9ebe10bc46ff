"""Every call through an `OpenAIWrapper` in a run: metered below its cache and its fail-over, and capped."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from contextlib import ExitStack
from contextvars import ContextVar
from functools import partial
from typing import Any

from ..core.reader import tool_calls
from ..core.text import text_of
from ..meter.providers import UNKNOWN
from ..meter.providers.clients import CHAT, OPENAI_CLIENTS, stock_name
from ..meter.receipt import Receipt, at, what_cut, written_in
from ..meter.requests import ModelRequest
from ..meter.wire import native_sdk
from ..meter.wire.attempt import has_notice
from ..meter.wire.model_call import Emit, ModelCall
from ..runtime.chat_run import Phase
from ..runtime.frame import Entered, Frame
from ..runtime.patching import Patched
from ..runtime.scope import Halt
from . import internals
from .chat import ClassicFrame
from .turn import ClassicTurn

_TOOL_KEYS = ("tools", "tool_choice", "parallel_tool_calls", "functions", "function_call")

_wrapper: ContextVar[Any] = ContextVar("autogen_policies_wrapper", default=None)


class _Uncacheable(BaseException):
    """Carries a reply past AutoGen's cache, which would file it under the request as it was before our limit."""

    def __init__(self, client: Any, response: Any) -> None:
        self.client = client
        self.response = response


def describe(agent: str, client: Any, config: Mapping[str, Any], params: Mapping[str, Any]) -> ModelRequest:
    model = str(config.get("model") or params.get("model") or type(client).__name__)
    request = ModelRequest(agent, model, params, UNKNOWN, config.get("base_url"), config.get("price"))
    if (name := stock_name(client)) not in OPENAI_CLIENTS:
        return native_sdk.as_native(request, client)
    from ..meter.wire.openai_sdk import provider_of  # Importing this package must not import openai.

    sdk = getattr(client, OPENAI_CLIENTS[name][0])
    return request._replace(provider=provider_of(sdk), url=str(sdk.base_url))


def create(original: Callable[..., Any], wrapper: Any, /, **config: Any) -> Any:
    """Around `OpenAIWrapper.create`."""
    frame, innermost = ClassicFrame.current(), Frame.current()
    if frame is None or innermost is None:
        return original(wrapper, **config)
    if innermost.call is not None:
        innermost.call.pass_on()
    elif (
        frame.live.notices
        and isinstance(frame, ClassicTurn)
        and frame.chat.role != "selection"
        and config.get("messages")
    ):
        config["messages"] = frame.live.notices.woven_into(
            config["messages"],
            frame.payer,
            as_message=lambda text: {"role": "user", "content": text},
            is_result=lambda message: message.get("role") in ("tool", "function"),
        )
    with ExitStack() as stack:
        stack.callback(_wrapper.reset, _wrapper.set(wrapper))
        for client, _ in internals.clients_of(wrapper):
            stack.enter_context(Patched(client, "create", _create_metered))
        try:
            response = original(wrapper, **config)
        except _Uncacheable as cut:
            response = _finished(wrapper, cut.client, cut.response)
    # Read here, above the cache, because a cached reply may be a cut one too.
    if what_cut(response):
        _note_cut(frame, written_in(response))
    return response


def _create_metered(original: Callable[..., Any], client: Any, params: dict[str, Any]) -> Any:
    frame, wrapper = ClassicFrame.current(), _wrapper.get()
    config = wrapper and next((config for own, config in internals.clients_of(wrapper) if own is client), None)
    if frame is None or config is None:
        return original(params)
    live = frame.live
    if live.phase is Phase.WRAPPING_UP:
        params = {key: value for key, value in params.items() if key not in _TOOL_KEYS}
    call = ModelCall(live, config.get("model"), config.get("price"))
    try:
        with Entered(Frame(live=live, payer=frame.payer, outer=frame, call=call)):
            response = _through_client(original, client, config, params, frame, call)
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


def _through_client(
    original: Callable[..., Any],
    client: Any,
    config: Mapping[str, Any],
    params: dict[str, Any],
    frame: ClassicFrame,
    call: ModelCall,
) -> Any:
    described = partial(describe, frame.payer, client, config, dict(params))
    # A function that was put in the place of this very client's method may send its request some other way.
    is_own_method = getattr(original, "__self__", None) is client
    if is_own_method and (known := OPENAI_CLIENTS.get(stock_name(client))):
        from ..meter.wire.openai_sdk import metering

        methods = ("completions.create",) if known[1] is CHAT and "messages" not in params else known[1]
        with metering(getattr(client, known[0]), *methods):
            response = original(params)
    elif is_own_method and (request := described()).provider is not UNKNOWN:
        with native_sdk.metering(call, request):
            response = original(request.provider.with_notice(params) if has_notice(frame.live) else params)
    else:

        def send(limited: dict[str, Any], receipt: Receipt, emit: Emit) -> Any:
            _read(receipt, client, response := original(limited))
            return response

        # Like a tool, the client may be bound to its thread, so it leaves that thread only for a deadline.
        request, stays = described()._replace(provider=UNKNOWN), not frame.live.limits.time
        response = [None, *call.send(request, send, on_this_thread=stays)][-1]
    if not call.was_seen:
        _read(receipt := Receipt(), client, response)
        call.charge_unseen(described(), receipt)
    return response


def _read(receipt: Receipt, client: Any, response: Any) -> None:
    receipt.read(response)
    if receipt.prompt_tokens is None:
        receipt.read_usage(client.get_usage(response))
    if receipt.completion_tokens is None and not receipt.written:
        receipt.written = [str(message) for message in client.message_retrieval(response)]


def _mark_as_cut(frame: ClassicFrame, client: Any, response: Any) -> None:
    """Most of AutoGen's clients say that a cut reply stopped by itself. The mark goes into the cache with it."""
    if choices := at(response, "choices"):
        if not what_cut(response):
            choices[0].finish_reason = "length"
            # Thinking may have used the whole limit, and AutoGen raises on a message with nothing in it.
            choices[0].message.content = choices[0].message.content or ""
        return
    for message in client.message_retrieval(response):
        message = message if isinstance(message, Mapping) else {"content": at(message, "content") or message}
        _note_cut(frame, [text_of(message.get("content")), *(call.arguments for call in tool_calls(message))])


def _note_cut(frame: ClassicFrame, texts: list[str]) -> None:
    for turn in frame.outwards(ClassicTurn):
        turn.model_was_cut([text.strip() for text in texts if text.strip()])


def _finished(wrapper: Any, client: Any, response: Any) -> Any:
    """What `OpenAIWrapper.create` would have done with the response, less the caching."""
    response.cost = client.cost(response)
    internals.count_usage(wrapper, client.get_usage(response))
    index = next(n for n, (own, _) in enumerate(internals.clients_of(wrapper)) if own is client)
    if hasattr(wrapper, "_store_response_metadata") and hasattr(response, "id"):  # AG2 keeps these by its id.
        wrapper._store_response_metadata(response.id, client, index, True)
    else:
        response.message_retrieval_function = client.message_retrieval
        response.config_id, response.pass_filter = index, True
    return response
