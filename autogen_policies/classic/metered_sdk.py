"""A stand-in for the openai client that holds, limits and settles each HTTP attempt."""

from __future__ import annotations

import queue
import threading
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from operator import attrgetter
from types import SimpleNamespace
from typing import Any

from ..guarding import background
from ..guarding.attempts import Attempts
from ..guarding.live_run import POLL_SECONDS, Halt, Watch
from ..guarding.ticket import Ticket
from ..spend.reports import Report
from ..spend.requests import ModelCall
from .session import Session

_END = object()


class MeteredSdk:
    """Serves one `OpenAIClient.create`. Requests go out on a thread of their own, so that they can be abandoned."""

    def __init__(self, sdk: Any, live: Session, call: ModelCall) -> None:
        self._sdk = sdk
        self._live = live
        self._call = call
        self._tickets: list[Ticket] = []
        self._closed = threading.Event()
        self.cut_by_us = False

    @property
    def chat(self) -> SimpleNamespace:
        return SimpleNamespace(completions=SimpleNamespace(create=partial(self._create, "chat.completions")))

    @property
    def completions(self) -> SimpleNamespace:
        return SimpleNamespace(create=partial(self._create, "completions"))

    def __getattr__(self, name: str) -> Any:
        return getattr(self._sdk, name)

    def close(self) -> None:
        """Charge whatever was begun and not seen through."""
        self._closed.set()
        for ticket in self._tickets:
            ticket.forfeit()

    def _create(self, endpoint: str, /, **params: Any) -> Any:
        if params.get("stream"):
            params["stream_options"] = {**(params.get("stream_options") or {}), "include_usage": True}
        if self._sdk not in (single_try := self._live.single_try_clients):
            single_try[self._sdk] = self._sdk.with_options(max_retries=0)
        send = attrgetter(endpoint)(single_try[self._sdk]).with_raw_response.create
        call = replace(self._call, params=params)
        attempts = Attempts(self._sdk.max_retries)
        while True:
            ticket = Ticket(self._live, call)
            self._tickets.append(ticket)
            watch = self._live.watch("call")
            try:
                raw = watch.call(partial(send, **ticket.params))
                response = raw.parse()
            except Exception as error:
                wait = attempts.after_failure(ticket, error)
                if wait is None:
                    raise
                if not self._live.pause(wait):
                    raise Halt from error
                continue
            settle = partial(self._settle, ticket, raw.headers)
            if params.get("stream"):
                return self._relay(response, watch, settle)
            if isinstance(response, str):  # The client hands back a body that is not JSON as it is.
                ticket.forfeit()
            settle(Report().read(response))
            return response

    def _settle(self, ticket: Ticket, headers: Any, report: Report) -> None:
        report.read_headers(headers)
        ticket.settle(report)
        self.cut_by_us = report.cut_short and ticket.limit_is_ours

    def _relay(self, stream: Any, watch: Watch, settle: Callable[[Report], None]) -> Iterator[Any]:
        chunks: queue.SimpleQueue[Any] = queue.SimpleQueue()
        reading = background.start(partial(self._read, stream, chunks))
        report = Report()
        while True:
            # Checked even when chunks keep coming: a trickle is no reason to miss a deadline.
            watch.check()
            try:
                chunk = chunks.get(timeout=POLL_SECONDS)
            except queue.Empty:
                continue
            if chunk is _END:
                reading.result()
                settle(report)
                return
            report.read(chunk)
            yield chunk

    def _read(self, stream: Any, chunks: queue.SimpleQueue[Any]) -> None:
        try:
            with stream:
                for chunk in stream:
                    if self._closed.is_set():
                        break
                    chunks.put(chunk)
        finally:
            chunks.put(_END)
