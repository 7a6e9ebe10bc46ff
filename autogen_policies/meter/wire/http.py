"""Requests as they leave through an HTTP library: httpx and httpx2, which most SDKs use, requests and aiohttp."""

from __future__ import annotations

import asyncio
import base64
import copy
import json
import sys
from collections.abc import Callable, Iterator
from contextlib import aclosing, suppress
from datetime import timedelta
from functools import cache
from types import SimpleNamespace
from typing import Any

from ...core.errors import WiringError
from ...runtime.patching import Method
from ..dialects import parsed
from ..rates import Params
from .calls import flight_for
from .flight import Answer, Flight, is_watched, past_retries

SIGNER = "autogen_policies.signer"
"""The extension of an httpx request that holds the function which signed it."""

_AWS_EVENTS = "application/vnd.amazon.eventstream"
_DESCRIBE_RAW_BYTES = ("content-encoding", "content-length", "transfer-encoding")

_pumps: set[asyncio.Task[None]] = set()


def encoded(params: Params, flight: Flight, original: bytes | str) -> bytes:
    """The body to send. Most often we only add keys, and a long history need not be written out again."""
    given, body = flight.request.params, original.encode() if isinstance(original, str) else original
    if params is given:
        return body
    added = {key: params[key] for key in params if key not in given}
    if added and body.endswith(b"}") and all(key in params and params[key] is value for key, value in given.items()):
        return b",".join([memoryview(body)[:-1], json.dumps(added)[1:].encode()])
    return json.dumps(params, default=parsed).encode()


# httpx and httpx2.


def httpx_send(original: Method, client: Any, request: Any, **options: Any) -> Any:
    def look_up(response_id: str) -> Any:
        return _json_or_none(lambda: original(client, _retrieval(request, response_id)))

    if (flight := _httpx_flight(request, options, look_up)) is None:
        return original(client, request, **options)

    def send(params: Params) -> Answer:
        if (outgoing := _changed(request, params, flight)) is not request and SIGNER in request.extensions:
            request.extensions[SIGNER](outgoing)
        response = original(client, outgoing, **options | ({"stream": True} if flight.request.streams else {}))
        if flight.request.streams and response.is_success:
            return _httpx_stream(response, response.iter_bytes(), response.close)
        return Answer(response, response.status_code, response.headers, response.read())

    response = _httpx_response(flight.fetch(send), options)
    if not options.get("stream"):
        response.read()
    return response


async def httpx_a_send(original: Method, client: Any, request: Any, **options: Any) -> Any:
    def look_up(response_id: str) -> Any:
        retrieval = original(client, _retrieval(request, response_id))
        return _json_or_none(asyncio.run_coroutine_threadsafe(retrieval, loop).result)

    if (flight := _httpx_flight(request, options, look_up)) is None:
        return await original(client, request, **options)
    try:
        loop = asyncio.get_running_loop()
    except RuntimeError:
        raise past_retries(WiringError("a guard cannot meter a model call under trio; use asyncio")) from None

    async def send(params: Params) -> Answer:
        if (outgoing := _changed(request, params, flight)) is not request and SIGNER in request.extensions:
            await request.extensions[SIGNER](outgoing)
        response = await original(client, outgoing, **options | ({"stream": True} if flight.request.streams else {}))
        if flight.request.streams and response.is_success:
            return _httpx_stream(response, response.aiter_bytes(), response.aclose)
        return Answer(response, response.status_code, response.headers, await response.aread())

    response = _httpx_response(await flight.a_fetch(send), options)
    if not options.get("stream"):
        await response.aread()
    return response


def _httpx_flight(request: Any, options: Params, look_up: Callable[[str], Any]) -> Flight | None:
    if request.method != "POST" or not is_watched():
        return None
    is_signed = SIGNER not in request.extensions and _is_signed(dict(request.headers.raw))
    flight = flight_for(str(request.url), lambda: _httpx_body(request), is_signed=is_signed, look_up=look_up)
    if flight and flight.request.dialect.operation == "speech":
        flight.request.streams = bool(options.get("stream"))
    return flight


def _httpx_body(request: Any) -> Any:
    """Of a form we read the settings, and only the size of its files."""
    if (fields := getattr(request.stream, "fields", None)) is None:
        return request.content if isinstance(request.stream, _library_of(request.__class__).ByteStream) else None
    settings = {field.name: field.value for field in fields if hasattr(field, "value")}
    sizes = {"uploads": len(fields) - len(settings), "upload_bytes": int(request.headers.get("content-length", 0))}
    return settings | sizes | {"stream": settings.get("stream") == "true"}


def _changed(request: Any, params: Params, flight: Flight) -> Any:
    """A new request, since an SDK may send its own again."""
    if params is flight.request.params:
        return request
    content = encoded(params, flight, request.content)
    stream = _library_of(request.__class__).ByteStream(content)
    changed = type(request)("POST", request.url, headers=request.headers, stream=stream, extensions=request.extensions)
    changed.headers.encoding = "utf-8"  # Guessing it would take longer than all the rest.
    changed.headers["Content-Length"] = str(len(changed.read()))
    return changed


def _retrieval(request: Any, response_id: str) -> Any:
    url = request.url.copy_with(path=f"{request.url.path.rstrip('/')}/{response_id}")
    return type(request)("GET", url, headers=_without_sizes(request.headers), extensions=request.extensions)


def _json_or_none(get: Callable[[], Any]) -> Any:
    with suppress(Exception):  # The history is then held at its worst, and the request itself will show the fault.
        return get().json()


def _httpx_stream(response: Any, chunks: Any, close: Callable[[], Any]) -> Answer:
    events_in = _aws_event_reader() if response.headers.get("content-type") == _AWS_EVENTS else None
    return Answer(response, headers=response.headers, chunks=chunks, events_in=events_in, close=close)


def _httpx_response(answer: Answer, options: Params) -> Any:
    """A caller who asked for a stream expects a response that is yet to be read, so it gets a new one."""
    real = answer.response
    if answer.chunks is None and not options.get("stream"):
        return real
    library = _library_of(real.__class__)
    stream = library.ByteStream(answer.body) if answer.chunks is None else _relay_class(library)(answer.chunks)
    kept = {name: getattr(real, name) for name in ("request", "extensions", "history", "default_encoding")}
    response = library.Response(real.status_code, headers=_without_sizes(real.headers), stream=stream, **kept)
    response.elapsed = real.elapsed if real.is_closed and answer.chunks is None else timedelta()
    return response


@cache
def _relay_class(library: Any) -> Any:
    class Relay(library.SyncByteStream, library.AsyncByteStream):  # type: ignore[misc]
        def __init__(self, chunks: Any) -> None:
            self._chunks = chunks

        def __iter__(self) -> Any:
            return self._chunks

        __aiter__ = __iter__

        def close(self) -> None:
            self._chunks.close()

        async def aclose(self) -> None:
            if not self._chunks.ag_running:
                await self._chunks.aclose()

    return Relay


@cache
def _library_of(subclass: Any) -> Any:
    packages = (kind.__module__.partition(".")[0] for kind in subclass.__mro__)
    return sys.modules[next(package for package in packages if package.startswith("httpx"))]


def _aws_event_reader() -> Callable[[bytes], Iterator[Any]]:
    """Bedrock wraps each of Claude's events in a binary frame. An SDK that asks for those has botocore."""
    from botocore.eventstream import EventStreamBuffer  # type: ignore[import-not-found,import-untyped,unused-ignore]

    frames = EventStreamBuffer()

    def events_in(chunk: bytes) -> Iterator[Any]:
        frames.add_data(chunk)
        payloads = [json.loads(frame.payload) for frame in frames]
        return (json.loads(base64.b64decode(payload["bytes"])) for payload in payloads if "bytes" in payload)

    return events_in


# requests and aiohttp.


def requests_send(original: Method, session: Any, request: Any, **options: Any) -> Any:
    is_candidate = request.method == "POST" and is_watched()
    flight = is_candidate and flight_for(request.url, lambda: request.body, is_signed=_is_signed(request.headers))
    if not flight:
        return original(session, request, **options)

    def send(params: Params) -> Answer:
        outgoing = request.copy()
        outgoing.prepare_body(encoded(params, flight, request.body), None)
        response = original(session, outgoing, **options | ({"stream": True} if flight.request.streams else {}))
        if flight.request.streams and response.ok:
            return Answer(response, headers=response.headers, chunks=response.iter_content(None), close=response.close)
        return Answer(response, response.status_code, response.headers, response.content)

    answer = flight.fetch(send)
    if (chunks := answer.chunks) is None:
        return answer.response
    response = type(answer.response)()
    vars(response).update({name: value for name, value in vars(answer.response).items() if not name.startswith("_")})
    response.raw = SimpleNamespace(
        stream=lambda *_, **__: chunks, read=lambda *_, **__: next(chunks, b""), close=chunks.close
    )
    return response


async def aiohttp_request(original: Method, session: Any, method: str, str_or_url: Any, **options: Any) -> Any:
    headers, body = dict(options.get("headers") or {}), options.get("json") or options.get("data")
    is_candidate = method.upper() == "POST" and is_watched() and isinstance(options.get("json") or {}, dict)
    flight = is_candidate and flight_for(str(str_or_url), lambda: copy.copy(body), is_signed=_is_signed(headers))
    if not flight:
        return await original(session, method, str_or_url, **options)
    # A session may leave decompressing to its caller, and we must read the response too.
    headers = {name: value for name, value in _without_sizes(headers) if name.lower() != "accept-encoding"}
    options["headers"] = headers | {"Accept-Encoding": "identity"}

    async def send(params: Params) -> Answer:
        changed = {"json": params} if options.get("json") else {"data": encoded(params, flight, options["data"])}
        response = await original(session, method, str_or_url, **options | changed)
        if flight.request.streams and response.ok:
            chunks = response.content.iter_any()
            return Answer(response, headers=response.headers, chunks=chunks, close=response.release)
        return Answer(response, response.status, response.headers, await response.read())

    answer = await flight.a_fetch(send)
    response = copy.copy(answer.response)
    response.content = _aiohttp_reader(answer)
    return response


def _aiohttp_reader(answer: Answer) -> Any:
    """We have read the response's own content, so its caller gets the same bytes from a new reader."""
    unthrottled = SimpleNamespace(connected=True, _reading_paused=False)
    unthrottled.pause_reading = unthrottled.resume_reading = lambda **_: None
    reader = sys.modules["aiohttp"].StreamReader(unthrottled, 2**20)

    async def pump() -> None:
        try:
            if answer.chunks is not None:
                async with aclosing(answer.chunks):
                    async for chunk in answer.chunks:
                        reader.feed_data(chunk)
            reader.feed_data(answer.body or b"")
            reader.feed_eof()
        except BaseException as error:
            reader.set_exception(error)

    _pumps.add(task := asyncio.ensure_future(pump()))
    task.add_done_callback(_pumps.discard)
    return reader


def _is_signed(headers: Any) -> bool:
    """AWS's signature covers the body, which then cannot be changed."""
    names = ("Authorization", "authorization", b"Authorization", b"authorization")
    return any("AWS4-HMAC-SHA256" in str(headers.get(name)) for name in names)


def _without_sizes(headers: Any) -> list[tuple[str, str]]:
    pairs = headers.multi_items() if hasattr(headers, "multi_items") else headers.items()
    return [(name, value) for name, value in pairs if name.lower() not in _DESCRIBE_RAW_BYTES]
