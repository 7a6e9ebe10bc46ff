"""The runs of some logs as columns of numbers, and summaries of those. A run takes about 100 bytes."""

from __future__ import annotations

import heapq
import json
import math
from array import array
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from functools import lru_cache
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ..core.text import counted
from .inference import Sample, percentile
from .log_reader import MEASURES, Selection
from .policy_review import Caution, caps_of
from .run_line import CAUSE_DETAILS, LoggedRun

Rows = NDArray[np.intp]
_Caps = frozenset[tuple[str, float]]

_SPENDING = ("usd", "tokens", "prompt_tokens", "completion_tokens", "calls")
_DEAREST_RUNS = _MOST_CAUSES = 3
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
            self.tools.update(reason.tools())
            if exception := reason.exception():
                self.exceptions[exception] += 1
        keep = heapq.heappush if len(self.dearest) < _DEAREST_RUNS else heapq.heappushpop
        is_priced = usage.usd is not None
        keep(self.dearest, (usage.usd or 0, usage.tokens, run.ended, run.fields.run_id, run.fields.turns, is_priced))

    def to_data(self) -> dict[str, Any]:
        tools, exceptions = (
            [{"name": name, "runs": runs} for name, runs in counts.most_common(_MOST_CAUSES)]
            for counts in (self.tools, self.exceptions)
        )
        runs = [
            {"run_id": run_id, "usd": usd if is_priced else None, "tokens": round(tokens), "turns": round(turns)}
            for usd, tokens, _, run_id, turns, is_priced in sorted(self.dearest, reverse=True)
        ]
        return {"tools": tools, "exceptions": exceptions, "run_ids": [run["run_id"] for run in runs], "dearest": runs}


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
        self.firings: dict[str, Counter[Ending]] = {"watched": Counter(), "nudges": Counter()}
        """How many runs each code fired in without stopping them, by the status that they came to."""
        self.estimated = self.in_jobs = 0
        self._id_hashes = array("q")
        self._nestings = array("q")
        """In pairs: a nested run's row, and the hash of the id of a run around it."""
        self._latest = 0.0, b""
        self._caps: Counter[_Caps] = Counter()
        cells = array("d")
        for run in selection:
            self._add(run, cells)
        self.times, self.largest_prompts, *measures = np.asarray(cells).reshape(-1, 2 + len(MEASURES)).T
        self.columns = dict(zip(MEASURES, measures, strict=True))
        self.unpriced = int(np.isnan(self.columns["usd"]).sum())
        if not len(self):
            raise ValueError(selection.why_empty())
        if list(self.groups) == [None]:
            cure = "only a run inside guard.job() has one" if by == "job_id" else selection.tags_hint()
            raise ValueError(f"the tag {by!r} is on none of the {counted(len(self), 'run')}; {cure}")
        self.latest_policy: Mapping[str, Any] = json.loads(self._latest[1])

    def __len__(self) -> int:
        return len(self.ending_ids)

    def counts(self, rows: Rows | slice = slice(None)) -> Counter[Ending]:
        runs = np.bincount(np.asarray(self.ending_ids)[rows], minlength=len(self.endings))
        return +Counter(dict(zip(self.endings, runs.tolist(), strict=True)))

    def rows_of(self, endings: Iterable[Ending]) -> Rows:
        return np.flatnonzero(np.isin(self.ending_ids, [self.endings[ending] for ending in endings]))

    def caps(self, measure: str) -> Counter[float]:
        """How many runs each limit was in force for."""
        limits: Counter[float] = Counter()
        for caps, runs in self._caps.items():
            limits.update({limit: runs for capped, limit in caps if capped == measure})
        return limits

    def sample(self, measure: str, rows: Rows) -> Sample:
        values = self.columns[measure][rows]
        return np.sort(values[~np.isnan(values)])

    def summary(self, measure: str, rows: Rows) -> dict[str, Any] | None:
        """None when no run has a figure, as with usd when no model has a price."""
        if not len(sample := self.sample(measure, rows)):
            return None
        total = each = math.fsum(sample.data)
        if len(addends := self.addends(measure, rows)) < len(rows):
            total = math.fsum(self.sample(measure, addends).data)
        ranks = {"min": 0, "p50": 50, "p90": 90, "p99": 99, "max": 100}
        figures = {name: in_units(measure, percentile(sample, percent)) for name, percent in ranks.items()}
        return {"runs": len(sample), "total": in_units(measure, total), "mean": each / len(sample), **figures}

    def cautions(self) -> list[Caution]:
        """What makes figures from this table less than exact."""
        cautions = [Caution("skipped_lines", problem) for problem in self.selection.problems()]
        if 0 < self.unpriced < len(self):
            runs = counted(self.unpriced, "run")
            cautions.append(Caution("unpriced", f"{runs} used a model with no price; dollar figures leave them out"))
        if self.estimated:
            cautions.append(Caution("estimated", f"the usage of {counted(self.estimated, 'run')} is an estimate"))
        return cautions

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
        self._caps[_caps_in(policy)] += 1
        if self.by is not None:
            self.group_ids.append(self.groups.setdefault(fields.tag(self.by), len(self.groups)))


@lru_cache(maxsize=1000)
def _caps_in(policy: bytes) -> _Caps:
    return frozenset(caps_of(json.loads(policy)).items())


def rows_by(places: ArrayLike, count: int) -> list[Rows]:
    """For each place below `count`, the rows that have it."""
    rows = np.argsort(places, kind="stable")
    return np.split(rows, np.cumsum(np.bincount(places, minlength=count)[:count]))[:count]


def in_units(measure: str, value: float) -> float:
    """Counts are ints, though columns hold them as floats."""
    return float(value) if measure in ("usd", "seconds") else round(value)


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
