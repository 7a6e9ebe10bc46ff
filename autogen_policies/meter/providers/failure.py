"""What an SDK's error says about the bill, and about trying again."""

from __future__ import annotations

import email.utils
import random
import re
import sys
import time
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from ..receipt import at

_FIRST_WAIT_SECONDS = 0.5
_LONGEST_WAIT_SECONDS = 8
_STATUS_PATHS = (("status_code",), ("http_status",), ("code",), ("response", "ResponseMetadata", "HTTPStatusCode"))
# By name, because each SDK brings an HTTP library of its own.
_NEVER_SENT = re.compile(
    r"(Connect(Error|Timeout|TimeoutError)|PoolTimeout|UnsupportedProtocol|(New|Endpoint)ConnectionError"
    r"|ClientConnectorError|NoCredentialsError|ParamValidationError)$"
)
_BROKEN_CONNECTION = re.compile(r"Connect|Timeout|ServiceRe(quest|sponse)Error")


@dataclass(frozen=True)
class Failure:
    """What an error says. `rejection` may be about something that we added; `wait` is None if a retry is futile."""

    may_be_billed: bool
    rejection: str | None = None
    wait: float | None = None
    bills_prompt: bool = False

    @classmethod
    def of(cls, error: BaseException, retries: int) -> Failure:
        if (status := status_of(error)) is None:
            broken = _BROKEN_CONNECTION.search(type(error).__name__)
            never_sent = isinstance(error, TypeError) or _never_left(error)
            return cls(not never_sent, wait=_backoff(retries) if broken else None)
        text = _as_text(error)
        # An ordinary 429 may advise a lower limit too, but waiting cures it.
        is_rejection = status in (400, 402, 413, 422) or (status == 429 and "too large" in text.lower())
        return cls(
            # A gateway that gave up waiting does not know what the model behind it billed.
            may_be_billed=status in (408, 504, 524),
            rejection=text if is_rejection else None,
            wait=_wait(error, status, retries),
        )


def status_of(error: BaseException | None) -> int | None:
    """The HTTP status of a request that failed. Some of AutoGen's clients wrap their SDK's error in a RuntimeError."""
    found = (at(error, *path) for path in _STATUS_PATHS)
    status = next((int(each) for each in found if isinstance(each, int) and 400 <= each < 600), None)
    return status_of(error.__context__) if status is None and isinstance(error, RuntimeError) else status


def _as_text(error: BaseException) -> str:
    """Some SDKs keep the code and the parameter out of the message."""
    return " ".join(str(part) for part in (error, at(error, "code"), at(error, "param")) if part)


def _wait(error: BaseException, status: int, retries: int) -> float | None:
    """As the SDKs of OpenAI, Anthropic, Groq and Cerebras wait."""
    headers = at(error, "response", "headers") or at(error, "headers") or {}
    advice = headers.get("x-should-retry")
    if advice == "false" or not (advice == "true" or status in (408, 409, 429) or status >= 500):
        return None
    # Releases that name their longest wait give up beyond it. Older ones ignore a wait of over a minute.
    sdk = type(error).__module__.partition(".")[0]
    asked, longest = _retry_after(headers), at(sys.modules.get(f"{sdk}._constants"), "MAX_RETRY_AFTER_DELAY")
    if 0 < asked <= (longest or 60):
        return asked
    return None if longest and asked > longest else _backoff(retries)


def _retry_after(headers: Any) -> float:
    for name, unit in (("retry-after-ms", 0.001), ("retry-after", 1)):
        with suppress(TypeError, ValueError):
            return float(headers.get(name)) * unit
    date = email.utils.parsedate_tz(headers.get("retry-after"))
    return email.utils.mktime_tz(date) - time.time() if date else 0


def _backoff(retries: int) -> float:
    seconds = min(_FIRST_WAIT_SECONDS * 2.0 ** min(retries, 32), _LONGEST_WAIT_SECONDS)
    return seconds * random.SystemRandom().uniform(0.75, 1)


def _never_left(error: BaseException | None) -> bool:
    if error is None:
        return False
    return bool(_NEVER_SENT.match(type(error).__name__)) or _never_left(error.__cause__ or error.__context__)
