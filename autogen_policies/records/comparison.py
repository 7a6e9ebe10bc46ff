"""Groups of runs beside a baseline group, and which of their differences are more than chance."""

from __future__ import annotations

import heapq
from array import array
from collections import Counter
from dataclasses import dataclass
from typing import Any

from .inference import CONFIDENCE, Share, difference_interval, fisher_p, holm, median_interval, split_at_median
from .run_table import Ending, RunTable
from .summaries import Sample, in_units, samples_by, share_data, summary

_MOST_GROUPS = 20


@dataclass
class _Group:
    value: str | None
    endings: Counter[Ending]
    samples: dict[str, Sample]

    def share(self, status: str, code: str | None = None) -> Share:
        hits = sum(runs for (has, why), runs in self.endings.items() if has == status and code in (None, why))
        return Share(hits, self.endings.total())


def compare(table: RunTable, cost: str, baseline: str | None) -> dict[str, Any]:
    """The largest groups, the baseline first. By default that is the one that began earliest."""
    groups = _groups(table, baseline, (cost, "turns", "seconds"))
    tests = [[] if group is groups[0] else _tests(groups[0], group, (cost, "turns")) for group in groups]
    # Success is the question that people ask, so it gets half of the 5% to itself, and all else shares the other half.
    for is_success in (True, False):
        family = [test for own in tests for test in own if (test["subject"] == "success") == is_success]
        for test, adjusted in zip(family, holm([test["p_value"] for test in family]), strict=True):
            test["adjusted_p_value"] = min(1.0, 2 * adjusted)
            test["shift"] = test["adjusted_p_value"] < 1 - CONFIDENCE
    return {
        "tag": table.by,
        "baseline": groups[0].value,
        "groups": [_group_data(group, own) for group, own in zip(groups, tests, strict=True)],
        "other_groups": len(table.groups) - len(groups),
        "other_runs": len(table) - sum(group.endings.total() for group in groups),
    }


def _groups(table: RunTable, baseline: str | None, measures: tuple[str, ...]) -> list[_Group]:
    values = list(table.groups)
    sizes = [0] * len(values)
    for group in table.group_ids:
        sizes[group] += 1
    shown = heapq.nlargest(_MOST_GROUPS, range(len(values)), key=sizes.__getitem__)
    shown.sort(key=lambda group: (values[group] is None, table.group_began[group], group))
    if baseline is not None:
        if baseline not in table.groups:
            choices = ", ".join(str(values[group]) for group in shown if values[group] is not None)
            raise ValueError(f"no run has {table.by}={baseline}; the baseline can be {choices}")
        shown = list(dict.fromkeys([table.groups[baseline], *shown]))
    places = {group: place for place, group in enumerate(shown)}
    ids = array("I", (places.get(group, len(shown)) for group in table.group_ids))
    samples = {measure: samples_by(ids, table.columns[measure], len(shown)) for measure in measures}
    groups = [
        _Group(values[group], Counter(), {measure: samples[measure][place] for measure in measures})
        for group, place in places.items()
    ]
    endings = list(table.endings)
    for (place, ending), runs in Counter(zip(ids, table.ending_ids, strict=True)).items():
        if place < len(groups):
            groups[place].endings[endings[ending]] = runs
    return groups


def _tests(base: _Group, group: _Group, measures: tuple[str, ...]) -> list[dict[str, Any]]:
    """Every test compares two shares: of successes, of one reason, or of runs above the common median."""
    tests = [_test({"subject": "success"}, base.share("success"), group.share("success"))]
    for ending, _ in (base.endings + group.endings).most_common():
        if ending.status != "success":
            tests.append(_test({"subject": "reason", **ending._asdict()}, base.share(*ending), group.share(*ending)))
    for measure in measures:
        if base.samples[measure] and group.samples[measure]:
            threshold, before, after = split_at_median(base.samples[measure], group.samples[measure])
            subject = {"subject": "measure", "measure": measure, "above": in_units(measure, threshold)}
            tests.append(_test(subject, before, after))
    return tests


def _test(subject: dict[str, Any], before: Share, after: Share) -> dict[str, Any]:
    return {
        **subject,
        "baseline_share": before.value,
        "share": after.value,
        "difference": after.value - before.value,
        "interval": list(difference_interval(before, after)),
        "p_value": fisher_p(before, after),
    }


def _group_data(group: _Group, tests: list[dict[str, Any]]) -> dict[str, Any]:
    measures = {}
    for measure, sample in group.samples.items():
        figures = summary(measure, sample)
        if figures is not None:
            interval = median_interval(sample)
            figures["p50_interval"] = interval and [in_units(measure, end) for end in interval]
        measures[measure] = figures
    return {
        "value": group.value,
        "runs": group.endings.total(),
        "success": share_data(group.share("success")),
        "fuse": share_data(group.share("fuse")),
        "reasons": [{**end._asdict(), **share_data(group.share(*end))} for end, _ in group.endings.most_common()],
        "measures": measures,
        "tests": tests,
        "shift": any(test["shift"] for test in tests),
    }
