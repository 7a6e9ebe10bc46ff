"""A report's trend: how runs ended and what they cost, period by period."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Mapping
from typing import Any

from ..core.text import counted
from ..fleet.figures import figure, name, percent, period_name
from ..fleet.log_reader import STATUSES
from ..fleet.run_line import parse_time
from ..fleet.trend import PERIOD_SECONDS
from .charts import levels, section
from .groups import findings, group_table
from .markup import Content, Html, div, element, span

Data = Mapping[str, Any]

_MOST_ROWS = 7


def trend_section(trend: Data, cost: str) -> Html:
    every, periods = trend["every"], trend["periods"]
    labels = [period_name(period["start"], every) for period in periods]
    medians = [period["measures"][cost]["p50"] for period in periods]
    top = max(medians) * 1.04 or 1
    endings = (
        (f"{label}: {percent(period['success']['share'])} success in {counted(period['runs'], 'run')}", _shares(period))
        for label, period in zip(labels, periods, strict=True)
    )
    costs = (
        (f"{label}: {figure(cost, median)}", {"median": median / top})
        for label, median in zip(labels, medians, strict=True)
    )
    statuses = {reason["status"] for period in periods for reason in period["reasons"]}
    legend = div("row", (span(f"key {status}", status) for status in STATUSES if status in statuses))
    panels = div(
        "panels",
        section("Endings", legend, _chart(trend, ("percent", 100), "share of runs", endings), classes="panel"),
        section(f"{name(cost).capitalize()} p50", None, _chart(trend, (cost, top), name(cost), costs), classes="panel"),
    )
    rows = [(span("strong", label), period) for label, period in zip(labels, periods, strict=True)]
    earlier, latest = rows[:-_MOST_ROWS], rows[-_MOST_ROWS:]
    summary = element("summary", "gap soft", counted(len(earlier), f"earlier {every}"))
    if trend["tests"]:
        note = f"The latest {every} is compared with all the earlier ones together."
    else:
        note = f"There is only one {every}."
    return section(
        f"By {every}",
        "in UTC",
        panels,
        div("findings", findings(labels[-1], trend["tests"]), div("soft", note)),
        element("details", "", summary, group_table(every.capitalize(), earlier, cost)) if earlier else None,
        group_table(every.capitalize(), latest, cost),
    )


def _shares(period: Data) -> dict[str, float]:
    runs: Counter[str] = Counter()
    for reason in period["reasons"]:
        runs[reason["status"]] += reason["runs"]
    return {status: runs[status] / period["runs"] for status in STATUSES if runs[status]}


def _chart(trend: Data, y: tuple[str, float], subject: str, bars: Iterable[tuple[str, Mapping[str, float]]]) -> Html:
    """Each bar is a tooltip, and a height for each colour. It stands at its time, so a period with no run is a gap."""
    every, starts = trend["every"], [period["start"] for period in trend["periods"]]
    places = [(parse_time(start) - parse_time(starts[0])) / PERIOD_SECONDS[every] for start in starts]
    width = places[-1] + 1
    drawn: list[Content] = [
        div(
            "period",
            (div(f"fill {colour}", style=f"height:{height:.2%}") for colour, height in heights.items()),
            title=tooltip,
            style=f"left:{(place + 0.08) / width:.3%};width:max(1px,{0.84 / width:.3%})",
        )
        for place, (tooltip, heights) in zip(places, bars, strict=True)
    ]
    drawn.append(span("x first", period_name(starts[0], every)))
    if len(starts) > 1:
        drawn.append(span("x last", period_name(starts[-1], every)))
    return div("plot", levels(*y), drawn, role="img", aria_label=f"{subject} by {every}; the table has the figures")
