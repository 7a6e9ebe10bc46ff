"""The requests of providers' own SDKs within a run, sync and async, each sent along the path of a model call."""

from __future__ import annotations

import pkgutil
import sys
from collections.abc import Callable
from contextlib import ExitStack, suppress
from functools import cache, partial
from types import MethodType
from typing import Any

from ...runtime.frame import Frame
from ...runtime.patching import ClassPatch, Patched
from ..providers.clients import NATIVE_CLIENTS, stock_name
from ..providers.native import Method, Native
from ..receipt import Receipt, at
from ..requests import ModelRequest
from .model_call import Emit, ModelCall
from .streams import RelayedStream, a_relay, relay


def as_native(request: ModelRequest, client: object) -> ModelRequest:
    """`request` with its provider, if `client` is one of AutoGen's own and its SDK is of a shape that we know."""
    if (name := stock_name(client)) not in NATIVE_CLIENTS:
        return request
    provider, attribute = NATIVE_CLIENTS[name]
    sdk = attribute and getattr(client, attribute, None)
    if sdk is None and (attribute or not _class_patches(provider)):
        return request
    url = provider.url(client, sdk, request.params)
    return request._replace(provider=provider.for_sdk(sdk), url=str(url) if url else None, sdk=sdk)


def metering(call: ModelCall, request: ModelRequest, is_async: bool = False) -> ExitStack:
    """A block in which the SDK's requests for `call` are metered. `request` is from `as_native`."""
    provider, patches = request.provider, ExitStack()
    assert isinstance(provider, Native)
    call.asked = request
    if request.sdk is None:
        for patch in _class_patches(provider):
            patch.install()
    else:
        for method in provider.methods:
            *path, name = method.split(".")
            patches.enter_context(Patched(at(request.sdk, *path), name, _a_request if is_async else _request))
    return patches


@cache
def _class_patches(provider: Native) -> list[ClassPatch]:
    """Only for the SDKs that AutoGen has imported."""
    patches = []
    for method in provider.class_methods:
        owner, _, name = method.replace(":", ".").rpartition(".")
        with suppress(ImportError, AttributeError):
            if method.partition(":")[0] in sys.modules and hasattr(found := pkgutil.resolve_name(owner), name):
                patches.append(ClassPatch(found, name, partial(_request_of_class, provider)))
    return patches


def _request_of_class(provider: Native, original: Method, /, *args: Any, **given: Any) -> Any:
    if at(_native_call(), "asked", "provider") is not provider:
        return original(*args, **given)
    if not args:  # The module's own `ollama.chat`.
        return _request(original, None, **given)
    owner, *request = args
    # Google's older SDKs take their one argument by position.
    return _request(MethodType(original, owner), owner, **given, **({"request": request[0]} if request else {}))


def _request(original: Method, owner: object, /, *args: Any, **given: Any) -> Any:
    if (call := _native_call()) is None:
        return original(*args, **given)
    provider, request, post, streams = _prepare(call, original, owner, given)

    def send(params: dict[str, Any], receipt: Receipt, emit: Emit) -> Any:
        response = post(**params)
        if not streams:
            provider.read(receipt, response)
            return response
        if not provider.streams_lazily:
            emit(response)
        relay(response, provider, receipt, emit)
        return None

    items = call.send(request, send)
    if not streams:
        return [*items][-1]
    return items if provider.streams_lazily else RelayedStream(next(items), items)


async def _a_request(original: Method, owner: object, /, *args: Any, **given: Any) -> Any:
    if (call := _native_call()) is None:
        return await original(*args, **given)
    provider, request, post, streams = _prepare(call, original, owner, given)

    async def send(params: dict[str, Any], receipt: Receipt, emit: Emit) -> Any:
        response = await post(**params)
        if not streams:
            provider.read(receipt, response)
            return response
        if not provider.streams_lazily:
            emit(response)
        await a_relay(response, provider, receipt, emit)
        return None

    items = call.a_send(request, send)
    if not streams:
        return [item async for item in items][-1]
    return items if provider.streams_lazily else RelayedStream(await anext(items), items)


def _native_call() -> ModelCall | None:
    frame = Frame.current()
    return frame.call if frame and frame.call and frame.call.asked else None


def _prepare(
    call: ModelCall, original: Method, owner: object, given: dict[str, Any]
) -> tuple[Native, ModelRequest, Callable[..., Any], bool]:
    """The request is sized as AutoGen's client was given it, and limited as the SDK is."""
    asked = call.asked
    assert asked is not None
    provider = asked.provider
    assert isinstance(provider, Native)
    post, retries = provider.single_try(original, owner)
    request = asked._replace(params=given, as_chat=asked.params, max_retries=retries)
    return provider, request, post, bool(given.get("stream")) or "stream" in original.__name__
