"""The checks of a report that a CI job can fail on."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from decimal import Decimal
from typing import Any

from ..core.text import counted, shorten
from .figures import change, percent

Data = Mapping[str, Any]


def success_gate(report: Data, least_percent: float) -> dict[str, Any]:
    successes, runs = report["statuses"]["success"]["runs"], report["runs"]
    passed = successes * 100 >= Decimal(str(least_percent)) * runs
    share = f"{successes:,} of {counted(runs, 'run')} succeeded ({percent(successes / runs)})"
    return _gate("min_success", passed, f"{share}, and the least allowed is {least_percent:g}%")


def regression_gate(report: Data) -> dict[str, Any]:
    compared = list(_compared(report))
    shifts = ((label, [change(test) for test in tests if test["direction"] == "worse"]) for label, tests in compared)
    worse = [f"{label}: {'; '.join(changes)}" for label, changes in shifts if changes]
    if worse:
        sentence = "a shift for the worse in " + ", and in ".join(worse)
    else:
        sentence = "no shift for the worse" if compared else "nothing was compared, as there is one group or period"
    if report["comparison"] and (others := report["comparison"]["other_groups"]):
        sentence += f" ({counted(others, 'smaller group')} not compared)"
    return _gate("regression", not worse, sentence)


def _compared(report: Data) -> Iterator[tuple[str, list[Data]]]:
    if comparison := report["comparison"]:
        for group in comparison["groups"][1:]:
            if group["value"] is not None:  # Runs from before the tag was added are no new version.
                yield shorten(f"{comparison['tag']}={group['value']}"), group["tests"]
    if (trend := report["trend"]) and trend["tests"]:
        yield f"the latest {trend['every']}", trend["tests"]


def _gate(name: str, passed: bool, sentence: str) -> dict[str, Any]:
    return {"gate": name, "passed": passed, "sentence": sentence}
