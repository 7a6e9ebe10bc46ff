"""Reads run logs as a stream, and picks out the runs that match a command's filters.

Every command reads through `Selection`, so this is where each run is counted once and damaged lines are noted.
"""

from __future__ import annotations

import os
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import partial
from itertools import chain
from typing import get_args

from ..core.outcome import Status
from ..core.text import counted, shorten
from ..textfile import FilePath, Progress, UnreadableFile, read_blocks
from .live import records_beside
from .run_line import LoggedRun, parse_run, parse_running
from .run_log import time_text

STATUSES: tuple[str, ...] = get_args(Status)
MEASURES = ("usd", "tokens", "prompt_tokens", "completion_tokens", "calls", "turns", "messages", "seconds")

_LINES_BEFORE_GIVING_UP = 1000
_LINES_TO_NAME = _IDS_TO_NAME = 5
_NAMES_TO_GIVE = 20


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


_ALL = Filters()


class Selection:
    """Iterate once for the matching runs. It then knows what it skipped, and what there was to choose from.

    A file with no run raises `UnreadableFile`, unless its first run has not ended yet, or was killed.
    """

    def __init__(self, paths: Iterable[FilePath], filters: Filters = _ALL, progress: Progress | None = None) -> None:
        self.filters = filters
        self._progress = progress
        self.files = list({os.path.realpath(path): os.fspath(path) for path in paths}.values())
        # Before the logs, since a run may move from its record to its line at any moment.
        beside = {path: records_beside(path) for path in self.files}
        self._records = {record.run_id: record for records in beside.values() for record in records}
        self._may_be_new = {path for path in self.files if beside[path]}
        self._skipped: Counter[tuple[str, str]] = Counter()
        """How many lines were skipped, by file and cause."""
        self._first_skipped: dict[tuple[str, str], list[int]] = defaultdict(list)
        self._unsound: list[str] = []
        self._tags: dict[str, object] = {}
        self._codes: set[str] = set()
        self._values: dict[str, None] = {}
        self._repeats: Counter[str] = Counter()
        self._latest = 0.0

    def __iter__(self) -> Iterator[LoggedRun]:
        takes_all = self.filters == _ALL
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
        for path in set(self.files) - self._may_be_new:
            os.stat(path)  # A mistyped path must not pass for a quiet fleet.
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
    def skipped_lines(self) -> int:
        return self._skipped.total() + self._repeats.total()

    def problems(self) -> list[str]:
        """A sentence for each kind of line that was skipped."""
        sentences = []
        for (path, cause), count in self._skipped.items():
            named = self._first_skipped[path, cause]
            lines = ", ".join(map(str, named)) + f" and {count - len(named):,} more" * (count > len(named))
            sentences.append(f"{path}: skipped line{'s' * (count > 1)} {lines}: {cause}")
        for path, runs in self._repeats.items():
            sentences.append(f"{path}: skipped {counted(runs, 'run')} seen in an earlier log")
        return sentences + self._unsound

    def tags_hint(self) -> str:
        return f"the tags in the log are {_listed(self._tags)}" if self._tags else "add tags with Guard(tags={...})"

    def why_empty(self) -> str:
        """For when no run matched: the filters, and what the logs hold instead."""
        filters = self.filters if self._codes else _ALL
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
        # `runs.jsonl*` may match a log and its copy, and a run in a job is written to each guard's log.
        first_seen: dict[int, str] = {}
        is_alone, has_runs = len(self.files) == 1, False
        for path in self.files:
            for run in self._runs_in(path):
                run_id, has_runs = run.fields.run_id, True
                if self._records:
                    self._records.pop(run_id, None)
                if is_alone or not run_id or first_seen.setdefault(hash(run_id), path) == path:
                    yield run
                else:
                    self._repeats[path] += 1
        if not has_runs and not self._may_be_new:  # One empty log among others is what rotation leaves.
            raise UnreadableFile(self.files[0], "the file is empty, so it holds no runs")
        yield from self._recorded(is_alive=False)

    def _runs_in(self, path: str) -> Iterator[LoggedRun]:
        if path in self._may_be_new and not os.path.exists(path):
            return
        has_runs, before = False, self._skipped.total()
        blocks = read_blocks(path, partial(self._skip, path), self._progress)
        for number, line in chain.from_iterable(enumerate(block[:-1].split("\n"), first) for first, block in blocks):
            try:
                run = parse_run(line)
            except ValueError as error:
                if line.strip():
                    self._skip(path, number, str(error))
                if not has_runs and self._skipped.total() - before >= _LINES_BEFORE_GIVING_UP:
                    break
            else:
                has_runs = True
                yield run
        if (skipped := self._skipped.total() - before) and not has_runs and path not in self._may_be_new:
            cause = next(cause for file, cause in self._skipped if file == path)
            lack = f"no run in {counted(skipped, 'line')} (line {self._first_skipped[path, cause][0]}: {cause})"
            raise UnreadableFile(path, f"{lack}; give the file that Guard(log=...) wrote")

    def _skip(self, path: str, number: int, cause: str) -> None:
        self._skipped[path, cause] += 1
        if self._skipped[path, cause] <= _LINES_TO_NAME:
            self._first_skipped[path, cause].append(number)

    def _recorded(self, is_alive: bool) -> Iterator[LoggedRun]:
        for record in self._records.values():
            if record.is_alive == is_alive:
                try:
                    yield parse_running(record.line) if is_alive else parse_run(record.line)
                except ValueError as error:
                    self._unsound.append(f"{record.stem}: skipped the record of {error}")


def _listed(names: Iterable[str]) -> str:
    return ", ".join(shorten(name, 40) for name in list(names)[:_NAMES_TO_GIVE])
