"""The hooks in SDKs themselves, for what no HTTP library shows. Their private names are used here and nowhere else."""

from __future__ import annotations

import copy
import inspect
import io
import json
from contextlib import suppress
from functools import partial
from typing import Any

from ...runtime.background import Deadline
from ...runtime.frame import current_scope
from ...runtime.patching import Method
from ...runtime.scope import Halt
from ..dialects import GEMINI, last
from ..rates import Params
from .calls import flight_for
from .flight import Answer, Flight
from .http import SIGNER, PastRetries, a_fetch, encoded, fetch, is_under_sdk, is_watched

# The SDKs of OpenAI, Anthropic, Groq and others, which share one generated base client.


def sdk_request(original: Method, /, *args: Any, **kwargs: Any) -> Any:
    token = is_under_sdk.set(True)
    try:
        return original(*args, **kwargs)
    except PastRetries as carrier:
        raise carrier.args[0] from None
    finally:
        is_under_sdk.reset(token)


async def sdk_a_request(original: Method, /, *args: Any, **kwargs: Any) -> Any:
    token = is_under_sdk.set(True)
    try:
        return await original(*args, **kwargs)
    except PastRetries as carrier:
        raise carrier.args[0] from None
    finally:
        with suppress(ValueError):  # A coroutine may be destroyed in another context.
            is_under_sdk.reset(token)


def sdk_sleep(original: Method, /, *args: Any, **kwargs: Any) -> None:
    """The wait before a retry ends with the scope's time. The retry is then refused like any request."""
    if (scope := current_scope()) is None:
        original(*args, **kwargs)
        return
    with suppress(Halt):
        Deadline(scope, "run").call(partial(original, *args, **kwargs))


async def sdk_a_sleep(original: Method, /, *args: Any, **kwargs: Any) -> None:
    scope, sleep = current_scope(), original(*args, **kwargs)
    with suppress(Halt):
        await (Deadline(scope, "run").wait_for(sleep) if scope else sleep)


def sdk_retry_delay(original: Method, /, *args: Any, **kwargs: Any) -> float:
    """Older releases sleep in no method of their own, so there the wait is cut to the time that is left."""
    chain = scope.chain if (scope := current_scope()) else ()
    left = (each.limits.deadline - each.stopwatch.elapsed() for each in chain if each.limits.deadline)
    return float(max(min([original(*args, **kwargs), *left]), 0))


def keep_signer(original: Method, sdk: Any, request: Any) -> Any:
    """Anthropic's SDK signs a request to AWS before it is sent, and a changed body must be signed again."""
    if is_watched():
        request.extensions[SIGNER] = partial(original, sdk)
    return original(sdk, request)


# boto3.


def botocore_response(original: Method, endpoint: Any, request: Any, operation: Any, context: Any) -> Any:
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
            outgoing = endpoint.create_request({**unsigned, "body": encoded(params, flight, request.body)}, operation)
        result, failure = original(endpoint, outgoing, operation, context)
        if failure:
            failures.append(failure)
            raise failure
        return _bedrock_answer(result, flight)

    try:
        answer, chunks = fetch(flight, send)
    except Exception as error:
        if error in failures:
            return None, error
        raise
    if answer.chunks is not None:
        answer.response[1]["stream" if "stream" in answer.response[1] else "body"] = chunks
    return answer.response, None


def _bedrock_answer(result: Any, flight: Flight) -> Answer:
    http, parsed = result
    body = parsed.get("stream") or parsed.get("body")
    if http.status_code >= 300 or body is None:
        return Answer(result, http.status_code, body=http.content)
    if flight.request.streams:
        return Answer(result, chunks=body, events_in=_bedrock_events, close=body.close)
    content = body.read()
    parsed["body"] = type(body)(io.BytesIO(content), len(content))
    return Answer(result, body=content)


def _bedrock_events(event: Any) -> list[Any]:
    return [json.loads(event["chunk"]["bytes"]) if "chunk" in event else event]


# google-generativeai and vertexai, which speak protobuf, most often over gRPC.


def google_call(original: Method, rpc: Any, /, *args: Any, **kwargs: Any) -> Any:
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
        answer, chunks = await a_fetch(flight, a_send)
        return chunks if streams else answer.response

    if stub.__module__.startswith("grpc.aio"):
        return a_call()
    answer, chunks = fetch(flight, lambda params: as_answer(start(params)))
    return chunks if streams else answer.response


def _as_json(message: Any) -> Any:
    return type(message).to_dict(message, preserving_proto_field_name=False, use_integers_for_enums=False)
