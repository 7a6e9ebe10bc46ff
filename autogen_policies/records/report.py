"""Why runs stop and what they cost, as JSON-friendly data. The terminal and other views only draw it."""

from __future__ import annotations

from collections import Counter
from typing import Any

from ..core.text import counted
from .comparison import compare
from .inference import CONFIDENCE, Share
from .log_reader import MEASURES, STATUSES
from .policy_review import Caution
from .run_table import Ending, RunTable
from .summaries import histogram, in_units, merged, samples_by, share_data, summary

VERSION = 1

_MOST_CAPS = 5


def build_report(table: RunTable, *, baseline: str | None = None) -> dict[str, Any]:
    """docs/fleet.md lists the fields."""
    endings = list(table.endings)
    counts = Counter({endings[ending]: runs for ending, runs in Counter(table.ending_ids).items()})
    reasons = {
        ending: {**ending._asdict(), **share_data(Share(runs, len(table))), "measures": {}}
        for ending, runs in sorted(counts.items(), key=lambda item: (STATUSES.index(item[0].status), -item[1]))
    }
    measures: dict[str, Any] = {}
    for measure in MEASURES:
        samples = dict(zip(endings, samples_by(table.ending_ids, table.columns[measure], len(endings)), strict=True))
        for ending, sample in samples.items():
            reasons[ending]["measures"][measure] = summary(measure, sample)
        by_status = {status: merged(samples[end] for end in endings if end.status == status) for status in STATUSES}
        figures = measures[measure] = summary(measure, merged(by_status.values()))
        if figures is not None:
            caps = dict(table.caps[measure].most_common(_MOST_CAPS))
            figures["caps"] = [{"limit": in_units(measure, cap), "runs": runs} for cap, runs in caps.items()]
            figures["histogram"] = histogram(measure, by_status, figures["p99"], caps)
    priced = measures["usd"]["runs"] if measures["usd"] else 0
    cost = "usd" if priced == len(table) and measures["usd"]["total"] else "tokens"
    statuses = {status: sum(counts[end] for end in endings if end.status == status) for status in STATUSES}
    return {
        "version": VERSION,
        "files": table.files,
        "where": table.where,
        "runs": len(table),
        "first_time": table.first_time,
        "last_time": table.last_time,
        "skipped_lines": table.skipped_lines,
        "confidence": CONFIDENCE,
        "cost_measure": cost,
        "statuses": {status: share_data(Share(runs, len(table))) for status, runs in statuses.items()},
        "reasons": list(reasons.values()),
        "measures": measures,
        "watched": _firings(table.firings["watched"]),
        "nudges": _firings(table.firings["nudges"]),
        "comparison": None if table.by is None else compare(table, cost, baseline),
        "warnings": [caution._asdict() for caution in [*_mostly_fuses(counts), *input_cautions(table, priced)]],
    }


def input_cautions(table: RunTable, priced: int) -> list[Caution]:
    """What makes figures from this table less than exact. `priced` is the number of runs with a figure in dollars."""
    cautions = [Caution("skipped_lines", problem) for problem in table.problems]
    if 0 < priced < len(table):
        unpriced = counted(len(table) - priced, "run")
        cautions.append(Caution("unpriced", f"{unpriced} used a model with no price; dollar figures leave them out"))
    if table.estimated:
        cautions.append(Caution("estimated", f"the usage of {counted(table.estimated, 'run')} is an estimate"))
    return cautions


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
