"""The runs of some logs as columns of numbers: about 100 bytes a run, however long its line was."""

from __future__ import annotations

import heapq
import json
import math
from array import array
from collections import Counter, defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..core.text import counted
from .log_reader import MEASURES
from .policy_review import caps_of
from .run_line import CAUSE_DETAILS, LoggedRun
from .selection import Selection

Rows = NDArray[np.intp]

_SPENDING = ("usd", "tokens", "prompt_tokens", "completion_tokens", "calls")
_DEAREST_RUNS = 3
_MOST_POLICIES = 1000


class Ending(NamedTuple):
    status: str
    code: str


@dataclass
class Causes:
    """What lies behind one ending: how many runs name each tool and exception, and a heap of the dearest runs."""

    tools: Counter[str] = field(default_factory=Counter)
    exceptions: Counter[str] = field(default_factory=Counter)
    dearest: list[tuple[float, float, float, str]] = field(default_factory=list)

    def add(self, run: LoggedRun) -> None:
        reason, usage = run.fields.reason, run.fields.usage
        if not CAUSE_DETAILS.isdisjoint(reason.details):
            for tool in reason.tools():
                self.tools[tool] += 1
            if exception := reason.exception():
                self.exceptions[exception] += 1
        keep = heapq.heappush if len(self.dearest) < _DEAREST_RUNS else heapq.heappushpop
        keep(self.dearest, (usage.usd or 0, usage.tokens, run.ended, run.fields.run_id))

    def run_ids(self) -> list[str]:
        return [run_id for *_, run_id in sorted(self.dearest, reverse=True)]


class RunTable:
    """Row `i` of every column is one run. A run with no price has NaN for usd. `by` is the tag that forms groups."""

    def __init__(self, selection: Selection, by: str | None = None) -> None:
        self.selection = selection
        self.by = by
        self.ending_ids = array("I")
        self.group_ids = array("I")
        self.endings: dict[Ending, int] = {}
        """The id of each, counting from 0 in this order. So too for `groups`, where None stands for no such tag."""
        self.groups: dict[str | None, int] = {}
        self.causes: list[Causes] = []
        """By the id of the ending."""
        self.caps: dict[str, Counter[float]] = {measure: Counter() for measure in MEASURES}
        """How many runs each limit was in force for."""
        self.firings: dict[str, Counter[Ending]] = {"watched": Counter(), "nudges": Counter()}
        """How many runs each code fired in without stopping them, by the status that they came to."""
        self.estimated = self.in_jobs = 0
        self._id_hashes = array("q")
        self._nestings = array("q")
        """In pairs: a nested run's row, and the hash of the id of a run around it."""
        self._latest = 0.0, b""
        self._policies: defaultdict[bytes, int] = defaultdict(int)
        cells = array("d")
        for run in selection:
            self._add(run, cells)
        self._count_caps()
        width = 2 + len(MEASURES)
        self.times, self.largest_prompts, *measures = (cells[start::width] for start in range(width))
        self.columns = dict(zip(MEASURES, measures, strict=True))
        if not len(self):
            raise ValueError(selection.why_empty())
        if list(self.groups) == [None]:
            cure = "only a run inside guard.job() has one" if by == "job_id" else selection.tags_hint()
            raise ValueError(f"the tag {by!r} is on none of the {counted(len(self), 'run')}; {cure}")
        self.latest_policy: Mapping[str, Any] = json.loads(self._latest[1].decode(errors="replace"))

    def __len__(self) -> int:
        return len(self.ending_ids)

    def addends(self, measure: str, rows: Rows) -> Rows:
        """Those of `rows` to add up. What a nested run spent is in the figure of each run around it already."""
        if not self._nestings or measure not in _SPENDING:
            return rows
        inner, outer = np.asarray(self._nestings).reshape(-1, 2).T
        return rows[~np.isin(rows, inner[np.isin(outer, np.asarray(self._id_hashes)[rows])])]

    def _add(self, run: LoggedRun, cells: array[float]) -> None:
        fields = run.fields
        usage, status = fields.usage, fields.status
        usd = math.nan if usage.usd is None else usage.usd
        spent = usd, usage.tokens, usage.prompt_tokens, usage.completion_tokens, usage.calls
        cells.fromlist(
            [run.ended, fields.largest_prompt_tokens, *spent, fields.turns, fields.message_count, fields.seconds]
        )
        # A plain tuple finds the same entry as an Ending, and is far quicker to make.
        ending = self.endings.get((status, fields.reason.code))  # type: ignore[call-overload]
        if ending is None:
            ending = self.endings[Ending(status, fields.reason.code)] = len(self.endings)
            self.causes.append(Causes())
        for outer in fields.nested_in or ():
            self._nestings.extend((len(self), hash(outer)))
        self._id_hashes.append(hash(fields.run_id))
        self.ending_ids.append(ending)
        self.causes[ending].add(run)
        self.estimated += usage.estimated
        self.in_jobs += fields.job_id is not None
        if fields.watched:
            self.firings["watched"].update({Ending(status, reason.code) for reason in fields.watched})
        if fields.nudges:
            self.firings["nudges"].update({Ending(status, reason.code) for reason in fields.nudges})
        policy = bytes(fields.policy)
        if run.ended >= self._latest[0]:
            self._latest = run.ended, policy
        self._policies[policy] += 1
        if len(self._policies) > _MOST_POLICIES:
            self._count_caps()
        if self.by is not None:
            self.group_ids.append(self.groups.setdefault(fields.tag(self.by), len(self.groups)))

    def _count_caps(self) -> None:
        for policy, runs in self._policies.items():
            for measure, limit in caps_of(json.loads(policy.decode(errors="replace"))).items():
                self.caps[measure][limit] += runs
        self._policies.clear()
