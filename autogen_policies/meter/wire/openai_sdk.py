"""The openai client's requests within a run, sync and async, each sent along the path of a model call."""

from __future__ import annotations

import json
from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from operator import attrgetter
from typing import Any
from weakref import WeakKeyDictionary

import openai

from ...runtime.chat_run import ChatRun
from ...runtime.frame import Frame
from ...runtime.patching import Patched
from ..catalog import is_at_openai, seller_of
from ..providers.openai import AZURE, COMPATIBLE, OPENAI, OpenAI
from ..providers.responses import RESPONSES
from ..receipt import Receipt
from ..requests import ModelRequest
from .model_call import Emit
from .streams import RelayedStream, a_relay, relay

_ABSENT = (openai.NotGiven, getattr(openai, "Omit", openai.NotGiven))  # The oldest releases export no `Omit`.

# Each run's copies of its clients that do not retry. Making one costs as much as all of a call's other overhead.
_single_try: WeakKeyDictionary[ChatRun, dict[tuple[Any, str], tuple[OpenAI, str, Any]]] = WeakKeyDictionary()


def provider_of(sdk: Any) -> OpenAI:
    """Who answers the chat completions of this openai client."""
    url = str(sdk.base_url)
    if isinstance(sdk, openai.AzureOpenAI | openai.AsyncAzureOpenAI) or seller_of("", url) == AZURE.seller:
        return AZURE
    return OPENAI if is_at_openai(url) else COMPATIBLE


def metering(sdk: Any, *methods: str) -> ExitStack:
    """A block in which a run's uses of these methods, such as "chat.completions.create", are metered."""
    around = _a_request if isinstance(sdk, openai.AsyncOpenAI) else _request
    patches = ExitStack()
    for method in methods:
        resource, _, name = method.rpartition(".")
        patches.enter_context(Patched(attrgetter(resource)(sdk), name, partial(around, sdk, method)))
    return patches


def _request(sdk: Any, method: str, original: Callable[..., Any], resource: object, /, **given: Any) -> Any:
    frame = Frame.current()
    if frame is None or frame.call is None:
        return original(**given)
    provider, request, post = _prepare(frame, sdk, method, given)

    def send(params: dict[str, Any], receipt: Receipt, emit: Emit) -> Any:
        raw = post(**params)
        if params.get("stream"):
            emit(stream := raw.parse())
            relay(stream, provider, receipt, emit)
        elif method.endswith("parse"):
            _read_body(provider, receipt, raw)
        else:
            provider.read(receipt, response := raw.parse())
            receipt.is_lost |= isinstance(response, str)  # The client hands back a body that is not JSON as it is.
        provider.read_headers(receipt, raw.headers)
        return None if params.get("stream") else raw

    items = frame.call.send(request, send)
    # Once a stream is open, a rejection has been raised, as it would be without a guard.
    return RelayedStream(next(items), items) if given.get("stream") else [*items][-1].parse()


async def _a_request(sdk: Any, method: str, original: Callable[..., Any], resource: object, /, **given: Any) -> Any:
    frame = Frame.current()
    if frame is None or frame.call is None:
        return await original(**given)
    provider, request, post = _prepare(frame, sdk, method, given)

    async def send(params: dict[str, Any], receipt: Receipt, emit: Emit) -> Any:
        raw = await post(**params)
        if params.get("stream"):
            emit(stream := raw.parse())
            await a_relay(stream, provider, receipt, emit)
        else:
            _read_body(provider, receipt, raw)
        provider.read_headers(receipt, raw.headers)
        return None if params.get("stream") else raw

    items = frame.call.a_send(request, send)
    if given.get("stream"):
        return RelayedStream(await anext(items), items)
    return [raw async for raw in items][-1].parse()


def _read_body(provider: OpenAI, receipt: Receipt, raw: Any) -> None:
    # Not from `raw.parse()`, which raises on structured output that was cut short, and billed.
    provider.read(receipt, json.loads(raw.content))


def _prepare(
    frame: Frame, sdk: Any, method: str, given: dict[str, Any]
) -> tuple[OpenAI, ModelRequest, Callable[..., Any]]:
    """The request as it is to be sized, and the function that sends it once."""
    assert frame.call is not None
    senders = _single_try.setdefault(frame.live, {})
    if (sdk, method) not in senders:
        resource, _, name = method.removeprefix("beta.").rpartition(".")
        once = attrgetter(f"{resource}.with_raw_response.{name}")(sdk.with_options(max_retries=0))
        senders[sdk, method] = (RESPONSES if resource == "responses" else provider_of(sdk), str(sdk.base_url), once)
    provider, url, post = senders[sdk, method]
    params = {key: value for key, value in given.items() if not isinstance(value, _ABSENT)}
    if isinstance(kind := params.get("response_format"), type):
        # A pydantic class is sized as the strict schema that the client will send for it.
        params["response_format"] = openai.pydantic_function_tool(kind)
        post = partial(lambda send, **sized: send(**sized | {"response_format": kind}), post)
    model, price = frame.call.model or str(params["model"]), frame.call.per_thousand
    as_chat = provider.as_chat(params)
    return provider, ModelRequest(frame.payer, model, params, provider, url, price, sdk.max_retries, sdk, as_chat), post
