"""Reads run logs as a stream, going on past lines that are damaged and keeping a note of them."""

from __future__ import annotations

import io
import os
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import chain
from typing import get_args

from ..core.outcome import Status
from ..core.text import counted
from ..textfile import FilePath, Progress, UnreadableFile, read_blocks
from .run_line import LoggedRun, parse_run

STATUSES: tuple[str, ...] = get_args(Status)
MEASURES = ("usd", "tokens", "prompt_tokens", "completion_tokens", "calls", "turns", "messages", "seconds")

_LINES_BEFORE_GIVING_UP = 1000
_LINES_TO_NAME = 5


class EmptyLog(UnreadableFile):
    """A log with nothing in it, as rotation leaves one."""


@dataclass
class _Skipped:
    """How many lines were skipped for one cause, and the numbers of the first few."""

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
        for number, line in self._lines():
            try:
                run = parse_run(line)
            except ValueError as error:
                if not line.isspace():
                    self._skip(number, str(error))
                if not has_runs and self.skipped_lines >= _LINES_BEFORE_GIVING_UP:
                    break
            else:
                has_runs = True
                yield run
        if not has_runs and not self._skipped:
            raise EmptyLog(self.path, "the file is empty, so it holds no runs")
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

    def _lines(self) -> Iterator[tuple[int, bytes]]:
        blocks = read_blocks(self.path, progress=self._progress, on_loss=self._skip)
        return chain.from_iterable(enumerate(io.BytesIO(block), first) for first, block in blocks)

    def _skip(self, number: int, cause: str) -> None:
        skipped = self._skipped.setdefault(cause, _Skipped())
        skipped.count += 1
        if len(skipped.lines) < _LINES_TO_NAME:
            skipped.lines.append(number)

    def _why_no_runs(self) -> str:
        cause, skipped = next(iter(self._skipped.items()))
        return (
            f"no run in {counted(self.skipped_lines, 'line')} (line {skipped.lines[0]}: {cause}); "
            "give the file that Guard(log=...) wrote"
        )
