"""The openai client's retries, made by us so that each attempt has a hold of its own."""

from __future__ import annotations

import random
from typing import Any

from .ticket import Ticket

_NEVER_SENT = frozenset({"ConnectError", "ConnectTimeout", "PoolTimeout", "UnsupportedProtocol"})
_FIRST_WAIT_SECONDS = 0.5
_LONGEST_WAIT_SECONDS = 8
_LONGEST_RETRY_AFTER = 60


class Attempts:
    """Decides, as the openai client would, whether a failed request is tried again, and after how long."""

    def __init__(self, max_retries: int) -> None:
        self._max_retries = max_retries
        self._retries = 0

    def after_failure(self, ticket: Ticket, error: BaseException) -> float | None:
        """End the ticket. Return the seconds to wait before trying again, or None to give up."""
        import openai

        if isinstance(error, openai.APIStatusError):
            # A gateway that gave up waiting does not know what the model behind it billed.
            ticket.forfeit() if error.status_code in (408, 504, 524) else ticket.release()
            if error.status_code in (400, 413, 422, 429) and ticket.learn_from(str(error)):
                return 0
            return self._wait(error.response.headers) if _is_transient(error) else None
        if isinstance(error, TypeError) or type(error.__cause__).__name__ in _NEVER_SENT:
            ticket.release()
        else:
            ticket.forfeit()
        return self._wait({}) if isinstance(error, openai.APIConnectionError) else None

    def _wait(self, headers: Any) -> float | None:
        if self._retries >= self._max_retries:
            return None
        self._retries += 1
        for name, unit in (("retry-after-ms", 0.001), ("retry-after", 1)):
            try:
                seconds = float(headers.get(name)) * unit
            except (TypeError, ValueError):
                continue
            if 0 < seconds <= _LONGEST_RETRY_AFTER:
                return seconds
        backoff = min(_FIRST_WAIT_SECONDS * 2.0 ** min(self._retries - 1, 32), _LONGEST_WAIT_SECONDS)
        return backoff * random.SystemRandom().uniform(0.75, 1)


def _is_transient(error: Any) -> bool:
    advice = error.response.headers.get("x-should-retry")
    if advice in ("true", "false"):
        return bool(advice == "true")
    return bool(error.status_code in (408, 409, 429) or error.status_code >= 500)
