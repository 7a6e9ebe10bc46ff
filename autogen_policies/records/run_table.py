"""The runs of some logs as columns of numbers: about 80 bytes a run, however long its line was."""

from __future__ import annotations

import json
import math
import os
from array import array
from collections import Counter
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

from ..core.text import counted, shorten
from .log_reader import MEASURES, LoggedRun, LogReader, is_figure
from .policy_review import caps_of
from .textfile import FilePath, Progress

_TAGS_TO_NAME = 20


class Ending(NamedTuple):
    status: str
    code: str


class RunTable:
    """Row `i` of every column is one run. A run with no price has NaN for usd.

    Only the runs whose tags hold all of `where` are kept, and `by` is the tag that sorts them into groups.
    """

    def __init__(
        self,
        paths: Iterable[FilePath],
        *,
        by: str | None = None,
        where: Mapping[str, str] | None = None,
        progress: Progress | None = None,
    ) -> None:
        self.by = by
        self.where = dict(where or {})
        self.columns = {measure: array("d") for measure in MEASURES}
        self.largest_prompts = array("d")
        self.ending_ids = array("I")
        self.group_ids = array("I")
        self.endings: dict[Ending, int] = {}
        """The id of each, counting from 0 in this order. So too for `groups`, where None stands for no such tag."""
        self.groups: dict[str | None, int] = {}
        self.group_began: list[str] = []
        self.caps: dict[str, Counter[float]] = {measure: Counter() for measure in MEASURES}
        """How many runs each limit was in force for."""
        self.firings: dict[str, Counter[Ending]] = {"watched": Counter(), "nudges": Counter()}
        """How many runs each code fired in without stopping them, by the status that they came to."""
        self.estimated = 0
        self.first_time = self.last_time = ""
        self.latest_policy: Mapping[str, Any] = {}
        self.files: list[str] = []
        self.problems: list[str] = []
        self.skipped_lines = 0
        self._tags: dict[str, None] = {}
        self._previous: tuple[object, dict[str, float]] = (None, {})
        for path in {os.path.realpath(path): path for path in paths}.values():
            self._read(LogReader(path, progress=progress))
        self._check_tags()

    def __len__(self) -> int:
        return len(self.ending_ids)

    def _read(self, reader: LogReader) -> None:
        for run in reader:
            tags = run.record["tags"]
            if len(self._tags) < _TAGS_TO_NAME:
                self._tags.update(dict.fromkeys(tags))
            if not self.where or all(_label(tags.get(tag)) == value for tag, value in self.where.items()):
                self._add(run)
        self.files.append(reader.path)
        self.problems += reader.problems()
        self.skipped_lines += reader.skipped_lines

    def _add(self, run: LoggedRun) -> None:
        record = run.record
        status, time, policy = record["status"], record["time"], record["policy"]
        for column, figure in zip(self.columns.values(), run.figures, strict=True):
            column.append(math.nan if figure is None else figure)
        largest_prompt: Any = record.get("largest_prompt_tokens")
        self.largest_prompts.append(largest_prompt if is_figure(largest_prompt) else 0)
        self.ending_ids.append(self.endings.setdefault(Ending(status, record["reason"]["code"]), len(self.endings)))
        self.estimated += record["usage"].get("estimated") is True
        for key, firings in self.firings.items():
            if record[key]:
                firings.update({Ending(status, reason["code"]) for reason in record[key]})
        if policy != self._previous[0]:
            self._previous = policy, caps_of(policy)
        for measure, limit in self._previous[1].items():
            self.caps[measure][limit] += 1
        # Times are UTC and of one width, so they sort as text.
        if time >= self.last_time:
            self.last_time, self.latest_policy = time, policy
        if not self.first_time or time < self.first_time:
            self.first_time = time
        if self.by is not None:
            self._add_to_group(_label(record["tags"].get(self.by)), time)

    def _add_to_group(self, label: str | None, time: str) -> None:
        group = self.groups.setdefault(label, len(self.groups))
        self.group_ids.append(group)
        if group == len(self.group_began):
            self.group_began.append(time)
        elif time < self.group_began[group]:
            self.group_began[group] = time

    def _check_tags(self) -> None:
        names = ", ".join(shorten(tag, 40) for tag in list(self._tags)[:_TAGS_TO_NAME])
        cure = f"the tags in the log are {names}" if names else "add tags with Guard(tags={...})"
        if not len(self):
            wanted = " and ".join(f"{tag}={value}" for tag, value in self.where.items())
            raise ValueError(f"no run has {wanted}; {cure}" if wanted else "no log was given")
        if list(self.groups) == [None]:
            raise ValueError(f"the tag {self.by!r} is on none of the {counted(len(self), 'run')}; {cure}")


def _label(value: object) -> str | None:
    """A tag's value as one would type it."""
    return value if value is None or isinstance(value, str) else json.dumps(value, sort_keys=True, ensure_ascii=False)
