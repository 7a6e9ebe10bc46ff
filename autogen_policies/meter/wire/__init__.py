"""Metering where requests leave the process, whoever makes them.

Inside a run, a job or a launched program, a request in a dialect that we know becomes a `Flight`, each of whose
`Attempt`s is held and settled. Any other request, and every request outside them, passes straight through.

Most requests are caught in an HTTP library. This file has the table of hooks, and those in SDKs themselves, for what
no such library shows. The SDKs' private names are used here and nowhere else.
"""

from __future__ import annotations

import copy
import importlib
import inspect
import io
import json
import sys
import threading
from contextlib import suppress
from functools import partial
from typing import Any

from ...runtime import threads
from ...runtime.background import Deadline
from ...runtime.frame import current_scope
from ...runtime.patching import ClassPatch, Method
from ...runtime.scope import Halt
from ..dialects import GEMINI, last
from ..rates import Params
from . import http
from .calls import charge, flight_for
from .flight import Answer, Flight, PastRetries, is_under_sdk, is_watched

__all__ = ["charge", "install"]

_patches: dict[tuple[type, str], ClassPatch] = {}
_watching = threading.Lock()


def install() -> None:
    """Wrap the libraries that are loaded, and any other as it is imported. Any thread may call it, at any time."""
    threads.install()
    if _watching.acquire(blocking=False):  # For good: only the first caller gets it.
        from wrapt import register_post_import_hook

        for name in HOOKS:
            register_post_import_hook(partial(_wrap, name), name)
    for name in filter(sys.modules.get, HOOKS):
        _wrap(name, importlib.import_module(name))  # This waits for a thread that is still importing it.


def _wrap(name: str, module: Any) -> None:
    for place, around in HOOKS[name].items():
        class_name, _, method = place.partition(".")
        if isinstance(owner := getattr(module, class_name, None), type) and hasattr(owner, method):
            # By class, since `httpx` may be an alias of `httpx2`.
            _patches.setdefault((owner, method), ClassPatch(owner, method, around)).install()


# The SDKs of OpenAI, Anthropic, Groq and others, which share one generated base client.


def _sdk_request(original: Method, /, *args: Any, **kwargs: Any) -> Any:
    token = is_under_sdk.set(True)
    try:
        return original(*args, **kwargs)
    except PastRetries as carrier:
        raise carrier.args[0] from None
    finally:
        is_under_sdk.reset(token)


async def _sdk_a_request(original: Method, /, *args: Any, **kwargs: Any) -> Any:
    token = is_under_sdk.set(True)
    try:
        return await original(*args, **kwargs)
    except PastRetries as carrier:
        raise carrier.args[0] from None
    finally:
        with suppress(ValueError):  # A coroutine may be destroyed in another context.
            is_under_sdk.reset(token)


def _sdk_sleep(original: Method, /, *args: Any, **kwargs: Any) -> None:
    """The wait before a retry ends with the scope's time. The retry is then refused like any request."""
    if (scope := current_scope()) is None:
        original(*args, **kwargs)
        return
    with suppress(Halt):
        Deadline(scope, "run").call(partial(original, *args, **kwargs))


async def _sdk_a_sleep(original: Method, /, *args: Any, **kwargs: Any) -> None:
    scope, sleep = current_scope(), original(*args, **kwargs)
    with suppress(Halt):
        await (Deadline(scope, "run").wait_for(sleep) if scope else sleep)


def _sdk_retry_delay(original: Method, /, *args: Any, **kwargs: Any) -> float:
    """Older releases sleep in no method of their own, so there the wait is cut to the time that is left."""
    chain = scope.chain if (scope := current_scope()) else ()
    left = (each.limits.deadline - each.stopwatch.elapsed() for each in chain if each.limits.deadline)
    return float(max(min([original(*args, **kwargs), *left]), 0))


def _keep_signer(original: Method, sdk: Any, request: Any) -> Any:
    """Anthropic's SDK signs a request to AWS before it is sent, and a changed body must be signed again."""
    if is_watched():
        request.extensions[http.SIGNER] = partial(original, sdk)
    return original(sdk, request)


# boto3.


def _botocore_response(original: Method, endpoint: Any, request: Any, operation: Any, context: Any) -> Any:
    """Around one try of an operation. It gives an HTTP response with its parsed form, or else an exception."""
    is_candidate = operation.service_model.service_name == "bedrock-runtime" and is_watched()
    if not (flight := is_candidate and flight_for(request.url, lambda: request.body)):
        return original(endpoint, request, operation, context)
    failures = []

    def send(params: Params) -> Answer:
        outgoing = request
        if params is not flight.request.params:
            headers = {name: value for name, value in request.headers.items() if name.lower() != "content-length"}
            headers = {name: value.decode() if isinstance(value, bytes) else value for name, value in headers.items()}
            unsigned = {"method": "POST", "url": request.url, "headers": headers, "context": context}
            unsigned["body"] = http.encoded(params, flight, request.body)
            outgoing = endpoint.create_request(unsigned, operation)
        result, failure = original(endpoint, outgoing, operation, context)
        if failure:
            failures.append(failure)
            raise failure
        return _bedrock_answer(result, flight)

    try:
        answer = flight.fetch(send)
    except Exception as error:
        if error in failures:
            return None, error
        raise
    if answer.chunks is not None:
        answer.response[1]["stream" if "stream" in answer.response[1] else "body"] = answer.chunks
    return answer.response, None


def _bedrock_answer(result: Any, flight: Flight) -> Answer:
    response, parsed = result
    body = parsed.get("stream") or parsed.get("body")
    if response.status_code >= 300 or body is None:
        return Answer(result, response.status_code, body=response.content)
    if flight.request.streams:
        return Answer(result, chunks=body, events_in=_bedrock_events, close=body.close)
    content = body.read()
    parsed["body"] = type(body)(io.BytesIO(content), len(content))
    return Answer(result, body=content)


def _bedrock_events(event: Any) -> list[Any]:
    return [json.loads(event["chunk"]["bytes"]) if "chunk" in event else event]


# google-generativeai and vertexai, which speak protobuf, most often over gRPC.


def _google_call(original: Method, rpc: Any, /, *args: Any, **kwargs: Any) -> Any:
    """Around a call with its retries, each of which reaches the target."""
    if args and type(args[0]).__name__ == "GenerateContentRequest" and is_watched():
        rpc = copy.copy(rpc)
        rpc._target = partial(_google_try, rpc._target)
    return original(rpc, *args, **kwargs)


def _google_try(target: Method, request: Any, **options: Any) -> Any:
    stub = type(inspect.unwrap(target))
    streams = "Stream" in stub.__name__
    url = f"https://googleapis.com/{request.model}:{'streamG' if streams else 'g'}enerateContent"
    if (flight := flight_for(url, lambda: {**_as_json(request), "model": None})) is None:
        return target(request, **options)

    def start(params: Params) -> Any:
        outgoing = copy.deepcopy(request)
        if limit := last(params, " ".join(GEMINI.limits)):
            outgoing.generation_config.max_output_tokens = limit
        return target(outgoing, **options)

    def as_answer(response: Any) -> Answer:
        if not streams:
            return Answer(response, body=_as_json(response))
        return Answer(response, chunks=response, events_in=lambda chunk: [_as_json(chunk)], close=response.cancel)

    async def a_send(params: Params) -> Answer:
        return as_answer(await start(params))

    async def a_call() -> Any:
        answer = await flight.a_fetch(a_send)
        return answer.chunks if streams else answer.response

    if stub.__module__.startswith("grpc.aio"):
        return a_call()
    answer = flight.fetch(lambda params: as_answer(start(params)))
    return answer.chunks if streams else answer.response


def _as_json(message: Any) -> Any:
    return type(message).to_dict(message, preserving_proto_field_name=False, use_integers_for_enums=False)


_HTTPX: dict[str, Method] = {"Client.send": http.httpx_send, "AsyncClient.send": http.httpx_a_send}
_BASE_CLIENT: dict[str, Method] = {
    "SyncAPIClient.request": _sdk_request,
    "AsyncAPIClient.request": _sdk_a_request,
    "SyncAPIClient._sleep_for_retry": _sdk_sleep,
    "AsyncAPIClient._sleep_for_retry": _sdk_a_sleep,
    "BaseClient._calculate_retry_timeout": _sdk_retry_delay,
}
HOOKS: dict[str, dict[str, Method]] = {
    "httpx": _HTTPX,
    "httpx2": _HTTPX,
    "requests": {"Session.send": http.requests_send},
    "aiohttp": {"ClientSession._request": http.aiohttp_request},
    "botocore.endpoint": {"Endpoint._do_get_response": _botocore_response},
    "google.api_core.gapic_v1.method": {"_GapicCallable.__call__": _google_call},
    "anthropic.lib.bedrock._client": {
        "AnthropicBedrock._prepare_request": _keep_signer,
        "AsyncAnthropicBedrock._prepare_request": _keep_signer,
    },
    **{
        f"{sdk}._base_client": _BASE_CLIENT for sdk in ("openai", "anthropic", "groq", "cerebras.cloud.sdk", "together")
    },
}
"""By module, the methods that we wrap."""
