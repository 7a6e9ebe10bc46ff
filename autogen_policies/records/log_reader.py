"""Reads run logs as a stream, going on past lines that are damaged and keeping a note of them."""

from __future__ import annotations

import json
import os
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import datetime, timezone
from typing import Any, NamedTuple, get_args

from ..core.outcome import Status
from ..core.text import counted
from .run_log import FORMAT, VERSION, timestamp
from .textfile import FilePath, Progress, UnreadableFile, parse_json, read_lines

STATUSES: tuple[str, ...] = get_args(Status)
MEASURES = ("usd", "tokens", "prompt_tokens", "completion_tokens", "calls", "turns", "messages", "seconds")

_LINES_BEFORE_GIVING_UP = 1000
_LINES_TO_NAME = 5
_LARGEST_FIGURE = 1e18
_OUR_TIME = re.compile(r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d\.\d{3}Z")


class LoggedRun(NamedTuple):
    line: int
    record: dict[str, Any]
    """The line as it was written. Its status, reason code, time, tags, policy and watched codes have been checked."""
    figures: tuple[float | None, ...]
    """One for each of `MEASURES`. Only usd can be None."""


@dataclass
class _Skipped:
    count: int = 0
    lines: list[int] = field(default_factory=list)


class LogReader:
    """Iterate for the runs; `problems()` then says what was skipped. A file with no run raises `UnreadableFile`."""

    def __init__(self, path: FilePath, *, progress: Progress | None = None) -> None:
        self.path = os.fspath(path)
        self._progress = progress
        self._skipped: dict[str, _Skipped] = {}

    def __iter__(self) -> Iterator[LoggedRun]:
        self._skipped.clear()
        has_runs = False
        for seen, (number, line) in enumerate(read_lines(self.path, progress=self._progress), 1):
            try:
                run = _run(number, line)
            except ValueError as error:
                self._skip(number, str(error))
                if not has_runs and seen >= _LINES_BEFORE_GIVING_UP:
                    break
            else:
                has_runs = True
                yield run
        if not has_runs:
            raise UnreadableFile(self.path, self._why_no_runs())

    @property
    def skipped_lines(self) -> int:
        return sum(skipped.count for skipped in self._skipped.values())

    def problems(self) -> list[str]:
        """A sentence for each kind of line that was skipped."""
        sentences = []
        for cause, skipped in self._skipped.items():
            lines = ", ".join(map(str, skipped.lines))
            if skipped.count > len(skipped.lines):
                lines += f" and {skipped.count - len(skipped.lines):,} more"
            sentences.append(f"{self.path}: skipped line{'s' * (skipped.count > 1)} {lines}: {cause}")
        return sentences

    def _skip(self, number: int, cause: str) -> None:
        skipped = self._skipped.setdefault(cause, _Skipped())
        skipped.count += 1
        if len(skipped.lines) < _LINES_TO_NAME:
            skipped.lines.append(number)

    def _why_no_runs(self) -> str:
        if not self._skipped:
            return "the file is empty, so it holds no runs"
        cause, skipped = next(iter(self._skipped.items()))
        return (
            f"no run in {counted(self.skipped_lines, 'line')} (line {skipped.lines[0]}: {cause}); "
            "give the file that Guard(log=...) wrote"
        )


def _run(number: int, line: str) -> LoggedRun:
    try:
        record = parse_json(line)
    except json.JSONDecodeError:
        opening = f'{{"format":"{FORMAT}"'
        is_ours = opening.startswith(line.strip("\0 ")[: len(opening)].replace(" ", "")) and line.strip() != "{"
        raise ValueError("torn, as when a writer dies in the middle of a line" if is_ours else "not JSON") from None
    if type(record) is not dict or record.get("format") != FORMAT:
        raise ValueError("JSON, but not a run")
    version = record.get("version")
    if type(version) is int and version > VERSION:
        raise ValueError(f"a format version newer than this release reads ({VERSION}); upgrade autogen_policies")
    _require("version", version == VERSION)
    usage = record.get("usage")
    _require("usage", type(usage) is dict)
    _require("status", record.get("status") in STATUSES)
    _require("reason", _is_reason(record.get("reason")))
    record["time"] = _in_utc(record.get("time"))
    _require("tags", type(record.get("tags")) is dict)
    _require("policy", type(record.get("policy")) is dict)
    for key in ("watched", "nudges"):
        _require(key, type(record.get(key)) is list and all(map(_is_reason, record[key])))
    figures = (
        *map(record["usage"].get, MEASURES[:5]),
        record.get("turns"),
        record.get("message_count"),
        record.get("seconds"),
    )
    for name, figure in zip(MEASURES, figures, strict=True):
        if not is_figure(figure):
            _require(name, name == "usd" and figure is None)
    return LoggedRun(number, record, figures)


def _in_utc(time: object) -> str:
    """In the writer's spelling, which sorts as text, even if another tool has respelled it."""
    if isinstance(time, str) and _OUR_TIME.fullmatch(time):
        return time
    try:
        moment = datetime.fromisoformat(str(time).replace("Z", "+00:00"))
        return timestamp(moment if moment.tzinfo else moment.replace(tzinfo=timezone.utc))
    except (ValueError, OverflowError):
        raise ValueError("a run whose time is missing or not valid") from None


def is_figure(value: object) -> bool:
    return (type(value) is int or type(value) is float) and 0 <= value < _LARGEST_FIGURE


def _is_reason(value: object) -> bool:
    return type(value) is dict and type(value.get("code")) is str


def _require(name: str, is_sound: bool) -> None:
    if not is_sound:
        raise ValueError(f"a run whose {name} is missing or not valid")
