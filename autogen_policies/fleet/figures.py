"""How the commands and the views write a report's figures."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from typing import Any

from ..core.text import shorten

NAMES = {"usd": "cost", "prompt_tokens": "prompt tokens", "completion_tokens": "completion tokens"}

_ID_WIDTH = 12


def name(measure: str) -> str:
    return NAMES.get(measure, measure)


def figure(measure: str, value: float | None) -> str:
    if value is None:
        return "-"
    if measure == "usd":
        # Cents for totals, and two significant figures at least for a run that costs a fraction of one.
        places = 2 if value >= 1 or not value else min(9, max(4, 1 - math.floor(math.log10(value))))
        return f"${value:,.{places}f}"
    return f"{value:,.1f}" if measure == "seconds" and value < 100 else f"{value:,.0f}"


def percent(share: float) -> str:
    """Never 0% or 100% unless it is."""
    if 0 < share < 0.001:
        return "<0.1%"
    return ">99.9%" if 0.999 < share < 1 else f"{share:.1%}"


def percent_range(interval: Sequence[float]) -> str:
    return f"{interval[0] * 100:.1f}-{interval[1]:.1%}"


def minute(time: str) -> str:
    """A time as the log spells it, to the minute."""
    return time[:16].replace("T", " ")


def period_name(start: str, every: str) -> str:
    return minute(start) if every == "hour" else start[:10]


def subject(test: Mapping[str, Any]) -> str:
    """What one of a comparison's tests is about."""
    if test["subject"] == "measure":
        return f"{name(test['measure'])} above {figure(test['measure'], test['above'])}"
    return shorten(test.get("code", "success"), 60)


def change(test: Mapping[str, Any]) -> str:
    return f"{subject(test)}, {percent(test['baseline_share'])} to {percent(test['share'])}"


def points(test: Mapping[str, Any]) -> str:
    low, high = (end * 100 for end in test["interval"])
    return f"{test['difference'] * 100:+.1f} points ({low:+.1f} to {high:+.1f})"


def short_ids(run_ids: Sequence[str]) -> list[str]:
    """The start of each id, which `show` takes for the whole, unless two of them start alike."""
    starts = [run_id[:_ID_WIDTH] for run_id in run_ids]
    return starts if len(set(starts)) == len(set(run_ids)) else list(run_ids)


def commonest(named: Sequence[Mapping[str, Any]]) -> str:
    """The tools or exceptions behind a reason, each with its number of runs."""
    return ", ".join(f"{shorten(each['name'], 60)} ({each['runs']:,})" for each in named)
