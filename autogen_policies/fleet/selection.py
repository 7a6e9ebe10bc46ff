"""The runs of some logs that match a command's filters."""

from __future__ import annotations

import os
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass, field

from ..core.text import counted, shorten
from ..textfile import FilePath, Progress
from .log_reader import EmptyLog, LogReader
from .run_line import LoggedRun, time_text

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


class Selection:
    """Iterate once for the matching runs. It then knows what it skipped, and what there was to choose from."""

    def __init__(self, paths: Iterable[FilePath], filters: Filters, progress: Progress | None = None) -> None:
        self.filters = filters
        distinct = {os.path.realpath(path): path for path in paths}.values()
        self._readers = [LogReader(path, progress=progress) for path in distinct]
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
        return [*(problem for reader in self._readers for problem in reader.problems()), *repeats]

    def tags_hint(self) -> str:
        return f"the tags in the log are {_listed(self._tags)}" if self._tags else "add tags with Guard(tags={...})"

    def why_empty(self) -> str:
        """For when no run matched: the filters, and what the logs hold instead."""
        filters = self.filters
        hints = [self.tags_hint()] if filters.where.keys() - {"job_id"} else []
        if self._values:
            hints.append(f"runs have {_listed(self._values)}")
        if filters.codes:
            hints.append(f"the reasons in the log are {_listed(sorted(self._codes))}")
        if filters.since is not None or filters.until is not None:
            hints.append(f"the latest run ended at {time_text(self._latest)}")
        return "; ".join([f"no run has {filters}", *hints])

    def _all_runs(self) -> Iterator[LoggedRun]:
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
