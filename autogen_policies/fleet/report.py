"""Why runs stop, what they cost, and how groups of them differ, as JSON-friendly data that the views only draw."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from .inference import CONFIDENCE, Share, difference_interval, fisher_p, holm, median_interval, split_at_median
from .log_reader import MEASURES, STATUSES
from .policy_review import Caution
from .run_log import time_text
from .run_table import Ending, Rows, RunTable, histogram, in_units, rows_by

Test = dict[str, Any]

VERSION = 1
PERIOD_SECONDS = {"hour": 3600, "day": 86_400, "week": 7 * 86_400}

_MOST_CAPS = 5
_MOST_GROUPS = 20
_MONDAY = 4 * 86_400  # 1970 began on a Thursday.


def build_report(table: RunTable, *, baseline: str | None = None, every: str | None = None) -> dict[str, Any]:
    """docs/fleet.md lists the fields."""
    rows = dict(zip(table.endings, rows_by(table.ending_ids, len(table.endings)), strict=True))
    status_rows = {status: table.rows_of(end for end in table.endings if end.status == status) for status in STATUSES}
    reasons = [
        {
            **ending._asdict(),
            **Share(len(rows[ending]), len(table)).to_data(),
            **table.causes[table.endings[ending]].to_data(),
            "measures": {measure: table.summary(measure, rows[ending]) for measure in MEASURES},
        }
        for ending in sorted(rows, key=lambda ending: (STATUSES.index(ending.status), -len(rows[ending])))
    ]
    measures: dict[str, Any] = {measure: _distribution(table, measure, status_rows) for measure in MEASURES}
    cost = "usd" if not table.unpriced and measures["usd"]["total"] else "tokens"
    selection, filters = table.selection, table.selection.filters
    return {
        "version": VERSION,
        "files": selection.files,
        "where": filters.where,
        "since": None if filters.since is None else time_text(filters.since),
        "until": None if filters.until is None else time_text(filters.until),
        "runs": len(table),
        "first_time": time_text(table.times.min()),
        "last_time": time_text(table.times.max()),
        "skipped_lines": selection.skipped_lines,
        "confidence": CONFIDENCE,
        "cost_measure": cost,
        "statuses": {status: Share(len(own), len(table)).to_data() for status, own in status_rows.items()},
        "reasons": reasons,
        "measures": measures,
        "watched": _firings(table.firings["watched"]),
        "nudges": _firings(table.firings["nudges"]),
        "comparison": None if table.by is None else _by_tag(table, cost, baseline),
        "trend": None if every is None else _trend(table, cost, every),
        "gates": [],
        "warnings": [caution._asdict() for caution in [*_mostly_fuses(table.counts()), *table.cautions()]],
    }


def _distribution(table: RunTable, measure: str, status_rows: Mapping[str, Rows]) -> dict[str, Any] | None:
    if (figures := table.summary(measure, np.arange(len(table)))) is None:
        return None
    caps = dict(table.caps(measure).most_common(_MOST_CAPS))
    by_status = {status: table.sample(measure, rows) for status, rows in status_rows.items()}
    return figures | {
        "caps": [{"limit": in_units(measure, cap), "runs": runs} for cap, runs in caps.items()],
        "histogram": histogram(measure, by_status, figures["p99"], caps),
    }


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


class _Group:
    """Some of a table's runs: how they ended, and a sample of their cost, turns and seconds."""

    def __init__(self, table: RunTable, rows: Rows, cost: str) -> None:
        self._table, self._rows = table, rows
        self.endings = table.counts(rows)
        self.samples = {measure: table.sample(measure, rows) for measure in (cost, "turns", "seconds")}

    def share(self, status: str, code: str | None = None) -> Share:
        hits = sum(runs for (has, why), runs in self.endings.items() if has == status and code in (None, why))
        return Share(hits, self.endings.total())

    def to_data(self) -> dict[str, Any]:
        measures = {}
        for measure, sample in self.samples.items():
            figures = self._table.summary(measure, self._rows)
            if figures is not None:
                interval = median_interval(sample)
                figures["p50_interval"] = interval and [in_units(measure, end) for end in interval]
            measures[measure] = figures
        return {
            "runs": self.endings.total(),
            "success": self.share("success").to_data(),
            "fuse": self.share("fuse").to_data(),
            "reasons": [{**end._asdict(), **self.share(*end).to_data()} for end, _ in self.endings.most_common()],
            "measures": measures,
        }


def _by_tag(table: RunTable, cost: str, baseline: str | None) -> dict[str, Any]:
    """The largest groups, the baseline first. By default that is the one that began earliest."""
    values = _values_to_show(table, baseline)
    places = np.full(len(table.groups), len(values))
    places[[table.groups[value] for value in values]] = range(len(values))
    groups = [_Group(table, rows, cost) for rows in rows_by(places[table.group_ids], len(values))]
    tests = [[], *_compared(groups[0], groups[1:], cost)]
    return {
        "tag": table.by,
        "baseline": values[0],
        "groups": [
            {"value": value, **group.to_data(), "tests": own, "shift": any(test["shift"] for test in own)}
            for value, group, own in zip(values, groups, tests, strict=True)
        ],
        "other_groups": len(table.groups) - len(groups),
        "other_runs": len(table) - sum(group.endings.total() for group in groups),
    }


def _compared(base: _Group, groups: Sequence[_Group], cost: str) -> list[list[Test]]:
    """The tests of each group against `base`, corrected for how many there are in all."""
    tests = [_tests(base, group, (cost, "turns")) for group in groups]
    # Success is the question that people ask, so it gets half of the 5% to itself, and all else shares the other half.
    for is_success in (True, False):
        family = [test for own in tests for test in own if (test["subject"] == "success") == is_success]
        for test, adjusted in zip(family, holm([test["p_value"] for test in family]), strict=True):
            test["adjusted_p_value"] = min(1.0, 2 * adjusted)
            test["shift"] = test["adjusted_p_value"] < 1 - CONFIDENCE
    for own in tests:
        for test in own:
            test["direction"] = _direction(test, own)
    return tests


def _values_to_show(table: RunTable, baseline: str | None) -> list[str | None]:
    values = list(table.groups)
    began = np.full(len(values), np.inf)
    np.minimum.at(began, table.group_ids, table.times)
    largest = np.argsort(-np.bincount(table.group_ids), kind="stable")[:_MOST_GROUPS].tolist()
    largest.sort(key=lambda group: (values[group] is None, began[group], group))
    shown = [values[group] for group in largest]
    if baseline is None:
        return shown
    if baseline not in table.groups:
        choices = ", ".join(value for value in shown if value is not None)
        raise ValueError(f"no run has {table.by}={baseline}; the baseline can be {choices}")
    return list(dict.fromkeys([baseline, *shown]))


def _tests(base: _Group, group: _Group, measures: tuple[str, ...]) -> list[Test]:
    """Every test compares two shares: of successes, of one reason, or of runs above the common median."""
    tests = [_test({"subject": "success"}, base.share("success"), group.share("success"))]
    for ending, _ in (base.endings + group.endings).most_common():
        if ending.status != "success":
            tests.append(_test({"subject": "reason", **ending._asdict()}, base.share(*ending), group.share(*ending)))
    for measure in measures:
        if len(base.samples[measure]) and len(group.samples[measure]):
            threshold, before, after = split_at_median(base.samples[measure], group.samples[measure])
            subject = {"subject": "measure", "measure": measure, "above": in_units(measure, threshold)}
            tests.append(_test(subject, before, after))
    return tests


def _test(subject: dict[str, Any], before: Share, after: Share) -> Test:
    return {
        **subject,
        "baseline_share": before.value,
        "share": after.value,
        "difference": after.value - before.value,
        "interval": list(difference_interval(before, after)),
        "p_value": fisher_p(before, after),
    }


def _direction(test: Test, tests: list[Test]) -> str | None:
    """More success is better, and more of anything else is worse. A move from one fuse to another is neither."""
    if not test["shift"]:
        return None
    rose = test["difference"] > 0
    opposite = (other for other in tests if other["shift"] and (other["difference"] > 0) != rose)
    if test["subject"] == "reason" and any(other.get("status") == test["status"] for other in opposite):
        return None
    return "better" if rose == (test["subject"] == "success") else "worse"


def _trend(table: RunTable, cost: str, every: str) -> dict[str, Any]:
    """The periods that hold a run, oldest first. They begin at midnight in UTC, and weeks on Monday."""
    length = PERIOD_SECONDS[every]
    numbers, places = np.unique((table.times - _MONDAY) // length, return_inverse=True)
    starts = (numbers * length + _MONDAY).tolist()
    rows = rows_by(places, len(starts))
    periods = [_Group(table, own, cost) for own in rows]
    tests = []
    if len(periods) > 1:
        # Against all the earlier runs, so that a fall is still found on its second day.
        earlier = _Group(table, np.concatenate(rows[:-1]), cost)
        [tests] = _compared(earlier, periods[-1:], cost)
    return {
        "every": every,
        "periods": [
            {"start": time_text(start), **period.to_data()} for start, period in zip(starts, periods, strict=True)
        ],
        "tests": tests,
    }
