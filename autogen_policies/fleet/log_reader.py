"""Reads run logs as a stream, and picks out the runs that match a command's filters.

Every command reads through `Selection`, so this is where each run is counted once and damaged lines are noted.
"""

from __future__ import annotations

import io
import os
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from itertools import chain
from typing import get_args

from ..core.outcome import Status
from ..core.text import counted, shorten
from ..textfile import FilePath, Progress, UnreadableFile, read_blocks
from .live import records_beside
from .run_line import LoggedRun, parse_run, parse_running, time_text

STATUSES: tuple[str, ...] = get_args(Status)
MEASURES = ("usd", "tokens", "prompt_tokens", "completion_tokens", "calls", "turns", "messages", "seconds")

_LINES_BEFORE_GIVING_UP = 1000
_LINES_TO_NAME = _IDS_TO_NAME = 5
_NAMES_TO_GIVE = 20


class EmptyLog(UnreadableFile):
    """A log with nothing in it, as rotation leaves one."""


@dataclass
class _Skipped:
    """How many lines were skipped for one cause, and the numbers of the first few."""

    count: int = 0
    lines: list[int] = field(default_factory=list)


class LogReader:
    """Iterate for the runs; `problems()` then says what was skipped.

    A file with no run raises `UnreadableFile`, unless it `may_be_new`: its first run has not ended, or was killed.
    """

    def __init__(self, path: FilePath, *, progress: Progress | None = None, may_be_new: bool = False) -> None:
        self.path = os.fspath(path)
        self.may_be_new = may_be_new
        self._progress = progress
        self._skipped: dict[str, _Skipped] = {}

    def __iter__(self) -> Iterator[LoggedRun]:
        self._skipped.clear()
        if self.may_be_new and not os.path.exists(self.path):
            return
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
        if has_runs or self.may_be_new:
            return
        if not self._skipped:
            raise EmptyLog(self.path, "the file is empty, so it holds no runs")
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


@dataclass(frozen=True)
class Filters:
    """What a run must match. It must end at or after `since` and before `until`, in seconds since 1970."""

    where: Mapping[str, str] = field(default_factory=dict)
    since: float | None = None
    until: float | None = None
    statuses: Collection[str] = ()
    codes: Collection[str] = ()

    def match(self, run: LoggedRun) -> bool:
        fields = run.fields
        return (
            (self.since is None or run.ended >= self.since)
            and (self.until is None or run.ended < self.until)
            and (not self.statuses or fields.status in self.statuses)
            and (not self.codes or fields.reason.code in self.codes)
            and (not self.where or all(fields.tag(tag) == value for tag, value in self.where.items()))
        )

    def __str__(self) -> str:
        conditions = [f"{tag}={value}" for tag, value in self.where.items()]
        for label, values in (("the status", self.statuses), ("the reason", self.codes)):
            if values:
                conditions.append(f"{label} {' or '.join(values)}")
        for label, time in (("since", self.since), ("before", self.until)):
            if time is not None:
                conditions.append(f"a time {label} {time_text(time)}")
        return " and ".join(conditions)


class Selection:
    """Iterate once for the matching runs. It then knows what it skipped, and what there was to choose from."""

    def __init__(self, paths: Iterable[FilePath], filters: Filters, progress: Progress | None = None) -> None:
        self.filters = filters
        distinct = {os.path.realpath(path): path for path in paths}.values()
        # Before the logs, since a run may move from its record to its line at any moment.
        beside = {path: records_beside(path) for path in distinct}
        self._records = {record.run_id: record for records in beside.values() for record in records}
        self._readers = [LogReader(path, progress=progress, may_be_new=bool(beside[path])) for path in distinct]
        self._unsound: list[str] = []
        self._tags: dict[str, object] = {}
        self._codes: set[str] = set()
        self._values: dict[str, None] = {}
        self._repeats: Counter[str] = Counter()
        self._latest = 0.0

    def __iter__(self) -> Iterator[LoggedRun]:
        takes_all = self.filters == Filters()
        for run in self._all_runs():
            if len(self._tags) < _NAMES_TO_GIVE:
                self._tags.update(run.fields.tags)
            if takes_all or self.filters.match(run):
                yield run
            else:
                self._codes.add(run.fields.reason.code)
                self._latest = max(self._latest, run.ended)
                for tag in self.filters.where if len(self._values) < _NAMES_TO_GIVE else ():
                    if (value := run.fields.tag(tag)) is not None:
                        self._values[f"{tag}={value}"] = None

    def in_progress(self) -> list[LoggedRun]:
        """The matching runs that have not ended, as of now. No log is read."""
        for reader in self._readers:
            if not reader.may_be_new:
                os.stat(reader.path)  # A mistyped path must not pass for a quiet fleet.
        return list(filter(self.filters.match, self._recorded(is_alive=True)))

    def find(self, start: str) -> LoggedRun:
        """The run whose id begins with `start`."""
        found: dict[str, LoggedRun] = {}
        for run in self:
            run_id = run.fields.run_id
            if run_id == start or (run_id.startswith(start) and len(found) <= _IDS_TO_NAME):
                found[run_id] = run
        if start in found or len(found) == 1:
            return found.get(start) or found.popitem()[1]
        if not found and any(run_id.startswith(start) for run_id in self._running()):
            raise ValueError(f"run {start} is still in progress; `runs --live` shows how far it has come")
        if not found:
            raise ValueError("; ".join([f"no run's id starts with {start!r}", *self.problems(), "`runs` lists them"]))
        ids = ", ".join(list(found)[:_IDS_TO_NAME]) + " and more" * (len(found) > _IDS_TO_NAME)
        raise ValueError(f"several ids start with {start!r}: {ids}; give more of the id")

    @property
    def files(self) -> list[str]:
        return [reader.path for reader in self._readers]

    @property
    def skipped_lines(self) -> int:
        return sum(reader.skipped_lines for reader in self._readers) + self._repeats.total()

    def problems(self) -> list[str]:
        repeats = (
            f"{path}: skipped {counted(runs, 'run')} seen in an earlier log" for path, runs in self._repeats.items()
        )
        return [*(problem for reader in self._readers for problem in reader.problems()), *repeats, *self._unsound]

    def tags_hint(self) -> str:
        return f"the tags in the log are {_listed(self._tags)}" if self._tags else "add tags with Guard(tags={...})"

    def why_empty(self) -> str:
        """For when no run matched: the filters, and what the logs hold instead."""
        filters = self.filters if self._codes else Filters()
        hints = [self.tags_hint()] if filters.where.keys() - {"job_id"} else []
        if self._values:
            hints.append(f"runs have {_listed(self._values)}")
        if filters.codes:
            hints.append(f"the reasons in the log are {_listed(sorted(self._codes))}")
        if filters.since is not None or filters.until is not None:
            hints.append(f"the latest run ended at {time_text(self._latest)}")
        if running := self._running():
            hints.append(f"`runs --live` lists {counted(len(running), 'run')} in progress")
        return "; ".join([f"no run has {filters}" if self._codes else "no run has ended yet", *hints])

    def _running(self) -> list[str]:
        return [run_id for run_id, record in self._records.items() if record.is_alive]

    def _all_runs(self) -> Iterator[LoggedRun]:
        """The logged runs, and then the killed ones that no log has a line for yet."""
        for run in self._logged_runs():
            if self._records:
                self._records.pop(run.fields.run_id, None)
            yield run
        yield from self._recorded(is_alive=False)

    def _recorded(self, is_alive: bool) -> Iterator[LoggedRun]:
        for record in self._records.values():
            if record.is_alive == is_alive:
                try:
                    yield parse_running(record.line) if is_alive else parse_run(record.line)
                except ValueError as error:
                    self._unsound.append(f"{record.stem}: skipped the record of {error}")

    def _logged_runs(self) -> Iterator[LoggedRun]:
        """An empty log is an error only if they all are, since rotation leaves one."""
        empty = []
        first_seen: dict[int, LogReader] = {}
        for reader in self._readers:
            try:
                yield from reader if len(self._readers) == 1 else self._new_runs(reader, first_seen)
            except EmptyLog as error:
                empty.append(error)
        if empty and len(empty) == len(self._readers):
            raise empty[0]

    def _new_runs(self, reader: LogReader, first_seen: dict[int, LogReader]) -> Iterator[LoggedRun]:
        """`runs.jsonl*` may match a log and its copy, and a run in a job is written to each guard's log."""
        for run in reader:
            if not run.fields.run_id or first_seen.setdefault(hash(run.fields.run_id), reader) is reader:
                yield run
            else:
                self._repeats[reader.path] += 1


def _listed(names: Iterable[str]) -> str:
    return ", ".join(shorten(name, 40) for name in list(names)[:_NAMES_TO_GIVE])
