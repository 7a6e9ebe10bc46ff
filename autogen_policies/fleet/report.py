"""Why runs stop and what they cost, as JSON-friendly data. The terminal and other views only draw it."""

from __future__ import annotations

from collections import Counter
from typing import Any

import numpy as np

from ..core.text import counted
from .comparison import compare_by_tag, trend
from .inference import CONFIDENCE, Share
from .log_reader import MEASURES, STATUSES
from .policy_review import Caution
from .run_line import time_text
from .run_table import Causes, Ending, RunTable, histogram, in_units, rows_by, sample_of, share_data, summary

VERSION = 1

_MOST_CAPS = 5
_MOST_CAUSES = 3


def build_report(table: RunTable, *, baseline: str | None = None, every: str | None = None) -> dict[str, Any]:
    """docs/fleet.md lists the fields."""
    endings = list(table.endings)
    rows = dict(zip(endings, rows_by(table.ending_ids, len(endings)), strict=True))
    status_ids = np.array([STATUSES.index(ending.status) for ending in endings])[table.ending_ids]
    status_rows = dict(zip(STATUSES, rows_by(status_ids, len(STATUSES)), strict=True))
    counts = table.counts()
    reasons = {
        ending: {
            **ending._asdict(),
            **share_data(Share(runs, len(table))),
            **_causes(table.causes[table.endings[ending]]),
            "measures": {},
        }
        for ending, runs in sorted(counts.items(), key=lambda item: (STATUSES.index(item[0].status), -item[1]))
    }
    measures: dict[str, Any] = {}
    for measure in MEASURES:
        column = table.columns[measure]
        for ending, own in rows.items():
            reasons[ending]["measures"][measure] = summary(table, measure, own)
        by_status = {status: sample_of(column, own) for status, own in status_rows.items()}
        figures = measures[measure] = summary(table, measure, np.arange(len(table)))
        if figures is not None:
            caps = dict(table.caps[measure].most_common(_MOST_CAPS))
            figures["caps"] = [{"limit": in_units(measure, cap), "runs": runs} for cap, runs in caps.items()]
            figures["histogram"] = histogram(measure, by_status, figures["p99"], caps)
    priced = measures["usd"]["runs"] if measures["usd"] else 0
    cost = "usd" if priced == len(table) and measures["usd"]["total"] else "tokens"
    selection, filters = table.selection, table.selection.filters
    return {
        "version": VERSION,
        "files": selection.files,
        "where": filters.where,
        "since": None if filters.since is None else time_text(filters.since),
        "until": None if filters.until is None else time_text(filters.until),
        "runs": len(table),
        "first_time": time_text(min(table.times)),
        "last_time": time_text(max(table.times)),
        "skipped_lines": selection.skipped_lines,
        "confidence": CONFIDENCE,
        "cost_measure": cost,
        "statuses": {status: share_data(Share(len(own), len(table))) for status, own in status_rows.items()},
        "reasons": list(reasons.values()),
        "measures": measures,
        "watched": _firings(table.firings["watched"]),
        "nudges": _firings(table.firings["nudges"]),
        "comparison": None if table.by is None else compare_by_tag(table, cost, baseline),
        "trend": None if every is None else trend(table, cost, every),
        "gates": [],
        "warnings": [caution._asdict() for caution in [*_mostly_fuses(counts), *input_cautions(table, priced)]],
    }


def input_cautions(table: RunTable, priced: int) -> list[Caution]:
    """What makes figures from this table less than exact. `priced` is the number of runs with a figure in dollars."""
    cautions = [Caution("skipped_lines", problem) for problem in table.selection.problems()]
    if 0 < priced < len(table):
        unpriced = counted(len(table) - priced, "run")
        cautions.append(Caution("unpriced", f"{unpriced} used a model with no price; dollar figures leave them out"))
    if table.estimated:
        cautions.append(Caution("estimated", f"the usage of {counted(table.estimated, 'run')} is an estimate"))
    return cautions


def _causes(causes: Causes) -> dict[str, Any]:
    tools, exceptions = (
        [{"name": name, "runs": runs} for name, runs in counts.most_common(_MOST_CAUSES)]
        for counts in (causes.tools, causes.exceptions)
    )
    dearest = causes.dearest_runs()
    return {"tools": tools, "exceptions": exceptions, "run_ids": [run["run_id"] for run in dearest], "dearest": dearest}


def _mostly_fuses(counts: Counter[Ending]) -> list[Caution]:
    fuses = Counter({ending.code: runs for ending, runs in counts.items() if ending.status == "fuse"})
    if fuses.total() * 2 <= counts.total():
        return []
    [(code, runs)] = fuses.most_common(1)
    sentence = (
        f"fuses end most runs ({fuses.total():,} of {counts.total():,}; {code} ends {runs:,}). "
        "A fuse is a last resort: check that the team can meet its success policy, and that the limits leave it room"
    )
    return [Caution("mostly_fuses", sentence)]


def _firings(firings: Counter[Ending]) -> list[dict[str, Any]]:
    runs: Counter[str] = Counter()
    for ending, count in firings.items():
        runs[ending.code] += count
    return [
        {"code": code, "runs": count, "successes": firings[Ending("success", code)]}
        for code, count in runs.most_common()
    ]
