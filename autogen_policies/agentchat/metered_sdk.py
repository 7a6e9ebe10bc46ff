"""The openai client's requests within a run: each HTTP attempt held, limited and settled."""

from __future__ import annotations

import asyncio
import json
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any

import openai

from ..guarding.attempts import Attempts
from ..guarding.borrow import borrow
from ..guarding.live_run import POLL_SECONDS, Halt, Watch
from ..guarding.ticket import Ticket
from ..spend.reports import Report
from ..spend.requests import ModelCall
from . import frame as frames
from .exchange import Exchange
from .session import Session


@contextmanager
def metering(sdk: openai.AsyncOpenAI, structured: bool) -> Iterator[None]:
    """AgentChat asks for structured output through `beta`, which is slow to import. Its `stream` uses its `create`."""
    with ExitStack() as loans:
        for chat in (sdk.chat, sdk.beta.chat) if structured else (sdk.chat,):
            for method in ("create", "parse"):
                loans.enter_context(borrow(chat.completions, method, partial(_request, sdk, method)))
        yield


async def _request(
    sdk: openai.AsyncOpenAI, method: str, original: Callable[..., Awaitable[Any]], owner: object, /, **given: Any
) -> Any:
    frame = frames.current()
    if frame is None or frame.exchange is None:
        return await original(**given)
    session, exchange = frame.session, frame.exchange
    params = {key: value for key, value in given.items() if not isinstance(value, openai.NotGiven | openai.Omit)}
    if params.get("stream"):
        params["stream_options"] = {**(params.get("stream_options") or {}), "include_usage": True}
    # A pydantic class is sized as the strict schema that the client will send for it.
    output_type = {"response_format": params["response_format"]} if method == "parse" else {}
    params |= {key: openai.pydantic_function_tool(kind) for key, kind in output_type.items()}
    send = getattr(sdk.with_options(max_retries=0).chat.completions.with_raw_response, method)
    call = ModelCall(frame.payer, str(params["model"]), params, str(sdk.base_url))
    attempts = Attempts(sdk.max_retries)
    while True:
        ticket = await exchange.hold(call)
        watch = session.watch("call")
        try:
            raw = await watch.wait_for(send(**ticket.params | output_type))
            if params.get("stream"):
                return _Stream(raw.parse(), raw.headers, exchange, ticket, watch)
            # Not from `raw.parse()`, which raises on structured output that was cut short, and billed.
            report = Report().read(json.loads(raw.content))
        except Exception as error:
            wait = await session.aside(partial(attempts.after_failure, ticket, error))
            if wait is None:
                raise
            await _pause(session, wait)
            continue
        report.read_headers(raw.headers)
        await exchange.settle(ticket, report)
        return raw.parse()


async def _pause(session: Session, seconds: float) -> None:
    while seconds > 0:
        if session.halted():
            raise Halt
        await asyncio.sleep(min(seconds, POLL_SECONDS))
        seconds -= POLL_SECONDS


class _Stream:
    """Stands in for openai's `AsyncStream`."""

    def __init__(self, stream: Any, headers: Any, exchange: Exchange, ticket: Ticket, watch: Watch) -> None:
        self._stream = stream
        self._chunks = self._relay(headers, exchange, ticket, watch)

    def __aiter__(self) -> AsyncIterator[Any]:
        return self._chunks

    def __anext__(self) -> Awaitable[Any]:
        return anext(self._chunks)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)

    async def _relay(self, headers: Any, exchange: Exchange, ticket: Ticket, watch: Watch) -> AsyncIterator[Any]:
        report, last_chunks = Report(), []
        async with self._stream as stream:
            while (chunk := await watch.wait_for(anext(stream, None))) is not None:
                # Checked even when chunks keep coming: a trickle is no reason to miss a deadline.
                watch.check()
                # A reader of structured output gives up at the cut, before the chunk that has the usage.
                if report.read(chunk).cut_short:
                    last_chunks.append(chunk)
                else:
                    yield chunk
        report.read_headers(headers)
        await exchange.settle(ticket, report)
        for chunk in last_chunks:
            yield chunk
