"""The runs of some logs as columns of numbers, and summaries of those. A run takes about 100 bytes."""

from __future__ import annotations

import heapq
import json
import math
from array import array
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ..core.text import counted
from .inference import Sample, Share, percentile
from .log_reader import MEASURES, Selection
from .policy_review import caps_of
from .run_line import CAUSE_DETAILS, LoggedRun

Rows = NDArray[np.intp]

_SPENDING = ("usd", "tokens", "prompt_tokens", "completion_tokens", "calls")
_DEAREST_RUNS = 3
_MOST_POLICIES = 1000
_MOST_BINS = 40
_FARTHEST_CAP = 5


class Ending(NamedTuple):
    status: str
    code: str


@dataclass
class Causes:
    """What lies behind one ending: how many runs name each tool and exception, and a heap of the dearest runs."""

    tools: Counter[str] = field(default_factory=Counter)
    exceptions: Counter[str] = field(default_factory=Counter)
    dearest: list[tuple[float, float, float, str, float, bool]] = field(default_factory=list)

    def add(self, run: LoggedRun) -> None:
        reason, usage = run.fields.reason, run.fields.usage
        if not CAUSE_DETAILS.isdisjoint(reason.details):
            for tool in reason.tools():
                self.tools[tool] += 1
            if exception := reason.exception():
                self.exceptions[exception] += 1
        keep = heapq.heappush if len(self.dearest) < _DEAREST_RUNS else heapq.heappushpop
        is_priced = usage.usd is not None
        keep(self.dearest, (usage.usd or 0, usage.tokens, run.ended, run.fields.run_id, run.fields.turns, is_priced))

    def dearest_runs(self) -> list[dict[str, Any]]:
        return [
            {"run_id": run_id, "usd": usd if is_priced else None, "tokens": round(tokens), "turns": round(turns)}
            for usd, tokens, _, run_id, turns, is_priced in sorted(self.dearest, reverse=True)
        ]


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

    def counts(self) -> Counter[Ending]:
        return Counter(dict(zip(self.endings, np.bincount(self.ending_ids).tolist(), strict=True)))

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


def rows_by(places: ArrayLike, count: int) -> list[Rows]:
    """For each place below `count`, the rows that have it."""
    rows = np.argsort(places, kind="stable")
    return np.split(rows, np.cumsum(np.bincount(places, minlength=count)[:count]))[:count]


def sample_of(column: ArrayLike, rows: Rows) -> Sample:
    values = np.asarray(column)[rows]
    return np.sort(values[~np.isnan(values)])


def in_units(measure: str, value: float) -> float:
    """Counts are ints, though columns hold them as floats."""
    return float(value) if measure in ("usd", "seconds") else round(value)


def share_data(share: Share) -> dict[str, Any]:
    return {"runs": share.hits, "share": share.value, "interval": list(share.interval())}


def summary(table: RunTable, measure: str, rows: Rows) -> dict[str, Any] | None:
    """None when no run has a figure, as with usd when no model has a price."""
    sample = sample_of(table.columns[measure], rows)
    if not len(sample):
        return None
    addends = table.addends(measure, rows)
    total = each = math.fsum(sample.data)
    if len(addends) < len(rows):
        total = math.fsum(sample_of(table.columns[measure], addends).data)
    ranks = {"min": 0, "p50": 50, "p90": 90, "p99": 99, "max": 100}
    figures = {name: in_units(measure, percentile(sample, percent)) for name, percent in ranks.items()}
    return {"runs": len(sample), "total": in_units(measure, total), "mean": each / len(sample), **figures}


def histogram(measure: str, by_status: Mapping[str, Sample], p99: float, caps: Iterable[float]) -> dict[str, Any]:
    """Even bins from 0, each holding its upper edge, so that runs stopped at a cap fall just inside it.

    The bins reach the 99th percentile and any cap near it. `overflow` counts the rest, so that one huge run
    cannot squeeze all the others into one bar.
    """
    top = max([p99, *(cap for cap in caps if cap <= _FARTHEST_CAP * p99)]) or 1
    width = max(_round_width(top / _MOST_BINS), 1e-9 if measure in ("usd", "seconds") else 1)
    edges = [in_units(measure, float(f"{width * step:.12g}")) for step in range(math.ceil(top / width) + 1)]
    counts, overflow = {}, {}
    for status, sample in by_status.items():
        ranks = [0, *np.searchsorted(sample, edges[1:], side="right").tolist()]
        counts[status] = [high - low for low, high in pairwise(ranks)]
        overflow[status] = len(sample) - ranks[-1]
    return {"edges": edges, "counts": counts, "overflow": overflow}


def _round_width(least: float) -> float:
    power = 10.0 ** math.floor(math.log10(max(least, 1e-9)))
    return next(power * step for step in (1, 2, 5, 10) if power * step >= least)
