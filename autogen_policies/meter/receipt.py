"""What a provider said about a call: its usage, its cost, its text and how it ended."""

from __future__ import annotations

import json
import math
from collections.abc import Callable, Mapping
from contextlib import suppress
from decimal import Decimal, InvalidOperation
from functools import cache
from typing import Any

from .dialects import GEMINI, Dialect, found, parsed
from .rates import bills_one_search, fee_of_tool

_CUTS = {
    "limit": ("length", "max_tokens", "MAX_TOKENS", "max_output_tokens"),
    "context": ("model_length", "model_context_window_exceeded", "ERROR_LIMIT"),
    "filter": ("content_filter", "content_filtered", "guardrail_intervened", "refusal", "ERROR", "ERROR_TOXIC"),
}
_CUT_BY = {ending: cause for cause, endings in _CUTS.items() for ending in endings}
# Gemini has a dozen names for a filter, and adds more.
_GEMINIS_WHOLE = ("STOP", "FINISH_REASON_UNSPECIFIED")


class Receipt:
    """A provider's account of one request. Give it the response, or each event of a stream, and then `close` it.

    A count of None was not reported.
    """

    def __init__(self, dialect: Dialect) -> None:
        self.prompt_tokens: int | None = None
        self.completion_tokens: int | None = None
        self.counts: dict[str, Any] = {}
        """All else that was counted, by unit."""
        self.usd: Decimal | None = None
        """The cost that a gateway states."""
        self.has_own_prices = False
        """It came through a gateway that need not charge the list price."""
        self.served: str | None = None
        self.tier: str | None = None
        self.response_id: str | None = None
        self.endings: list[str] = []
        self.cut_by: str | None = None
        """What ended the reply early: the output "limit", the "context" window, or a "filter"."""
        self.written: list[str] = []
        """Text from which to estimate the completion."""
        self.was_read = False
        self._dialect = dialect
        self._usage: dict[str, Any] = {}
        self._fees: dict[str, Any] = {}

    @property
    def is_complete(self) -> bool:
        return self.prompt_tokens is not None and self.completion_tokens is not None

    def read(self, event: Any) -> None:
        if not isinstance(event, dict):
            return
        self.was_read = True
        dialect, head = self._dialect, event.get("response") or event.get("message") or event
        if isinstance(head, dict):
            self.served = _text(head.get("model") or event.get("modelVersion")) or self.served
            self.tier = _text(head.get("service_tier")) or self.tier
            self.response_id = _text(head.get("id")) or self.response_id
        for usage in found(event, dialect.usage):
            if isinstance(usage, dict):
                self._usage.update({key: value for key, value in usage.items() if value is not None})
        for ending in filter(_text, found(event, dialect.endings)):
            self.endings.append(ending)
            is_filtered = dialect is GEMINI and ending not in _GEMINIS_WHOLE
            self.cut_by = self.cut_by or _CUT_BY.get(ending, "filter" if is_filtered else None)
        if not self._usage.get("completion_tokens"):
            self.written += filter(_text, found(event, dialect.texts))
        self._read_fees(event)

    def read_body(self, body: bytes) -> None:
        """A whole response. Google may send a stream as one array."""
        with suppress(ValueError, RecursionError):
            document = parsed(body)
            for event in document if isinstance(document, list) else [document]:
                self.read(event)

    def close(self, headers: Mapping[str, str]) -> Receipt:
        """Work out the counts. A gateway's headers stand in where the body has none."""
        dialect, counts = self._dialect, self._counted()
        prompt, completion, total = (counts.pop(f"{kind}_tokens", None) for kind in ("input", "output", "total"))
        if not (prompt or completion):  # Servers that do not count send zeros.
            prompt, completion = (_count(headers.get(f"x-usage-{kind}-tokens")) for kind in ("prompt", "completion"))
        # Some providers leave reasoning out of the completion, and bill it all the same.
        if prompt and total is not None and total - prompt >= (completion or 0):
            completion = total - prompt
        if not dialect.limits and (prompt or "audio_seconds" in counts):
            prompt, completion = prompt or 0, completion or 0
        self.prompt_tokens = prompt
        self.completion_tokens = None if dialect.has_running_usage and not self.endings else completion
        self.counts = {unit: count for unit, count in (self._fees | counts).items() if count}
        self.tier = self.tier or _text(self._usage.get("speed"))
        self.usd = _cost(self._usage.get("cost"))
        if self.usd is None and "x-litellm-call-id" in headers:
            self.has_own_prices, self.usd = True, _cost(headers.get("x-litellm-response-cost"))
        return self

    def _counted(self) -> dict[str, Any]:
        counts = {}
        for unit, paths in self._dialect.counts.items():
            if (values := found(self._usage, paths)) and (count := _count(values[-1])) is not None:
                counts[unit] = count
        # The library is slow, and adds nothing to plain counts.
        has_details = any(any(value.values()) for value in self._usage.values() if isinstance(value, dict))
        if self._dialect.extractor and self._usage and (has_details or "input_tokens" not in counts):
            extractor = _extractor(*self._dialect.extractor)
            with suppress(ValueError):  # It is not in the documented shape, so it counts as unreported.
                counts |= vars(extractor.extract({extractor.root: self._usage})[1])
        return counts

    def _read_fees(self, event: dict[str, Any]) -> None:
        """An event that lists the uses of the provider's tools lists them all."""
        if self._dialect is GEMINI and (queries := found(event, "candidates.*.groundingMetadata.webSearchQueries.*")):
            self._fees = {"web_searches": 1 if bills_one_search(self.served or "") else len(queries)}
        elif uses := found(event, self._dialect.hosted_tools):
            self._fees = {}
            for fee in filter(None, (fee_of_tool(use) for use in uses if isinstance(use, dict))):
                self._fees |= {unit: self._fees.get(unit, 0) + count for unit, count in fee.items()}


class EventLines:
    """Reads a stream of server-sent events, or of JSON lines, into a receipt as its bytes pass by.

    `edit` gives the event to pass on in the place of one that has usage, or None to leave that one out.
    """

    def __init__(self, receipt: Receipt, edit: Callable[[dict[str, Any]], Any] | None = None) -> None:
        self.is_done = False
        self._receipt = receipt
        self._edit = edit
        self._rest = bytearray()
        self._unread = bytearray()

    def feed(self, chunk: bytes) -> bytes:
        """The bytes to pass on."""
        if not self._receipt.was_read:
            self._unread += chunk
        head, newline, tail = chunk.rpartition(b"\n")
        lines = bytes(self._rest + head + newline).splitlines(keepends=True) if newline else []
        if newline:
            self._rest.clear()
        self._rest += tail
        edited = b"".join(map(self._read, lines))
        return edited if self._edit else chunk

    def finish(self) -> bytes:
        """The same, at the end. A server may have ignored the request for a stream, and sent one document."""
        rest = self._read(bytes(self._rest))
        if not self._receipt.was_read:
            self._receipt.read_body(bytes(self._unread))
        return rest if self._edit else b""

    def _read(self, line: bytes) -> bytes:
        data = line.removeprefix(b"data:").removeprefix(b" ")
        self.is_done |= data.startswith(b"[DONE]")
        try:
            event = parsed(data) if data.startswith(b"{") else None
        except ValueError:
            return line
        self._receipt.read(event)
        if not (event and self._edit and event.get("usage")) or (edited := self._edit(event)) is event:
            return line
        return b"data: %s\n" % json.dumps(edited).encode() if edited else b""


@cache
def _extractor(provider_id: str, flavour: str) -> Any:
    """From the list that genai-prices ships, since one that a program puts in its place may have only prices."""
    from genai_prices.data import providers

    provider = next(each for each in providers if each.id == provider_id)
    return next(each for each in provider.extractors or () if each.api_flavor == flavour)


def _text(value: object) -> str | None:
    return value if isinstance(value, str) else None


def _count(value: Any) -> int | None:
    try:
        return math.ceil(float(value)) if float(value) >= 0 else None
    except (TypeError, ValueError, OverflowError):
        return None


def _cost(stated: object) -> Decimal | None:
    """LiteLLM states a cost of zero for a model whose price it does not know."""
    try:
        return max(round(Decimal(str(stated)), 12), Decimal(0)) or None if stated else None  # It was a float.
    except InvalidOperation:
        return None
