"""The run log: one line of JSON for each run. docs/formats.md describes it."""

from __future__ import annotations

import json
import math
import os
import sys
import time
import warnings
from collections.abc import Mapping, Sequence
from datetime import UTC, datetime
from itertools import islice
from typing import Any

from ..core.errors import log
from ..core.outcome import Outcome
from ..core.stop import Reason
from ..ledger.address import without_passwords
from ..policies.policy_data import logged_leaf, to_data
from ..textfile import MAX_LINE_BYTES
from .locks import append_line

FORMAT = "autogen_policies.run"
VERSION = 1

_DEEPEST = 64
_CUT_LENGTHS = (2**22, 2**20, 2**18, 2**16, 2**14, 2**12, 2**10, 2**8)


class RunLog:
    """Appends outcomes to `path`. Message text is written only `with_messages`."""

    def __init__(self, path: str | os.PathLike[str], with_messages: bool) -> None:
        if not isinstance(path, str | os.PathLike) or not os.fspath(path):
            raise TypeError(f"log is {path!r}; pass the path of a file, such as 'runs.jsonl'")
        # Absolute, because a tool may change the working directory in the middle of a run.
        self.path = os.path.abspath(os.path.expanduser(path))
        self.with_messages = with_messages

    def write(self, outcome: Outcome, nested_in: Sequence[str] = ()) -> None:
        """Add the run's line. A failure is a warning: the run has been paid for, and its result must get out."""
        try:
            append_line(self.path, as_line(self._record(outcome, nested_in)))
        except Exception as error:
            problem = f"run {outcome.run_id} could not be written to the log {self.path}: {error}"
            try:
                warnings.warn(problem, RuntimeWarning, stacklevel=2)
            except Warning:  # Under -W error.
                log.warning("%s", problem)

    def _record(self, outcome: Outcome, nested_in: Sequence[str]) -> dict[str, Any]:
        record = {
            "format": FORMAT,
            "version": VERSION,
            "time": time_text(time.time()),
            **outcome.to_dict(),
            **({"nested_in": nested_in} if nested_in else {}),
            "reason": logged_reason(outcome.reason, self.with_messages),
            "watched": [logged_reason(reason, self.with_messages) for reason in outcome.watched],
            "nudges": [logged_reason(reason, self.with_messages) for reason in outcome.nudges],
            "message_count": len(outcome.messages),
            "largest_prompt_tokens": max((charge.amount.prompt_tokens for charge in outcome.charges), default=0),
            "policy": to_data(outcome.policy, logged_leaf),
        }
        if self.with_messages:
            record |= {"answer": outcome.answer} if outcome.status == "success" else {}
            record["messages"] = outcome.messages
            record["charges"] = [
                {
                    "index": charge.message_index,
                    "agent": charge.agent,
                    "model": charge.model,
                    "prompt_tokens": charge.amount.prompt_tokens,
                    "completion_tokens": charge.amount.completion_tokens,
                    "usd": None if charge.amount.usd is None else float(charge.amount.usd),
                    "estimated": charge.estimated,
                }
                for charge in outcome.charges
            ]
        return record


def logged_reason(reason: Reason, quotes: bool) -> dict[str, Any]:
    data = reason.to_dict(quotes=quotes)
    for texts in (data, data["details"]):
        texts.update({key: without_passwords(text) for key, text in texts.items() if isinstance(text, str)})
    return data


def time_text(seconds: float) -> str:
    """Seconds since 1970, as the log spells a time."""
    return datetime.fromtimestamp(seconds, UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")


def as_line(record: dict[str, Any]) -> bytes:
    """The record as a line that our readers accept. If it is too long, its longest texts and lists are cut."""
    for longest in (sys.maxsize, *_CUT_LENGTHS):
        line = json.dumps(_jsonable(record, longest), separators=(",", ":"))
        if len(line) < MAX_LINE_BYTES:
            return line.encode("ascii")
        record = {**record, "truncated": True}
    raise ValueError(f"even when cut, its line is longer than the limit of {MAX_LINE_BYTES // 2**20} MB")


def _jsonable(value: object, longest: int, within: tuple[int, ...] = ()) -> Any:
    """Strict JSON out of anything, since tags and tool results are the user's. What JSON lacks becomes text."""
    if value is None:
        return value
    if (isinstance(value, int) and value.bit_length() < 1000) or (isinstance(value, float) and math.isfinite(value)):
        return value
    if not isinstance(value, Mapping | list | tuple | set | frozenset):
        return _cut(_as_text(value), longest)
    if id(value) in within or len(within) >= _DEEPEST:
        return "..."
    within = (*within, id(value))
    if isinstance(value, Mapping):
        entries = islice(value.items(), longest)
        return {_cut(_as_text(key), longest): _jsonable(item, longest, within) for key, item in entries}
    items = sorted(value, key=_as_text) if isinstance(value, set | frozenset) else value
    return [_jsonable(item, longest, within) for item in islice(items, longest)]


def _cut(text: str, longest: int) -> str:
    """Keeps both ends, since a stop word or an error stands last."""
    half = longest // 2
    return text if len(text) <= longest else f"{text[:half]}[{len(text) - longest:,} characters cut]{text[-half:]}"


def _as_text(value: object) -> str:
    try:
        return value if isinstance(value, str) else str(value)
    except Exception:
        return f"<{type(value).__name__}>"
