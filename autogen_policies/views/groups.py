"""Groups of runs side by side, and the shifts between them."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Any

from ..core.text import counted, shorten
from ..fleet.figures import figure, name, percent, percent_range, points, subject
from .charts import section, table
from .markup import Content, Html, div, span

Data = Mapping[str, Any]

_WIDEST_LABEL = 60
_DIRECTIONS = {"worse": ("error", "✕ worse"), "better": ("success", "✓ better"), None: ("plain", "")}


def comparison(data: Data, cost: str) -> Html:
    baseline, *others = data["groups"]
    tag = shorten(data["tag"], _WIDEST_LABEL)
    rows = [
        ((span("strong", _label(group)), span("soft", "baseline") if group is baseline and others else None), group)
        for group in data["groups"]
    ]
    meaning = "A shift is a difference that chance is unlikely to explain, allowing for all the comparisons made."
    note = f"Each is compared with {_label(baseline)}. {meaning}" if others else "There is only one group."
    hidden = f"{counted(data['other_groups'], 'smaller group')}, with {counted(data['other_runs'], 'run')}, not shown"
    return section(
        f"By {tag}",
        hidden if data["other_groups"] else None,
        group_table(tag, rows, cost),
        div("findings", (findings(_label(group), group["tests"]) for group in others), div("soft", note)),
    )


def group_table(heading: str, groups: Iterable[tuple[Content, Data]], cost: str) -> Html:
    """A row for each label and its group of runs."""
    spent = name(cost).capitalize()
    headings = [heading, "Runs", "Success", "", "Fuse", f"{spent} p50", "Turns p50", f"{spent} in all"]
    return table(headings, (_row(label, group, cost) for label, group in groups))


def findings(label: str, tests: Iterable[Data]) -> list[Html]:
    return [_finding(label, test) for test in tests if test["shift"] or test["subject"] == "success"]


def _row(label: Content, group: Data, cost: str) -> list[Content]:
    success = group["success"]
    low, high = success["interval"]
    return [
        div("label row", label),
        f"{group['runs']:,}",
        (percent(success["share"]), div("soft", percent_range(success["interval"]))),
        div(
            "range success",
            div("interval", style=f"left:{low:.2%};width:{high - low:.2%}"),
            div("point", style=f"left:{success['share']:.2%}"),
        ),
        percent(group["fuse"]["share"]),
        _median(cost, group["measures"][cost]),
        _median("turns", group["measures"]["turns"]),
        figure(cost, group["measures"][cost]["total"]),
    ]


def _median(measure: str, figures: Data) -> Content:
    ends = [figure(measure, end) for end in figures["p50_interval"] or ()]
    return figure(measure, figures["p50"]), div("soft", "\N{EN DASH}".join(ends))  # A narrow cell wraps after it.


def _finding(label: str, test: Data) -> Html:
    colour, direction = _DIRECTIONS[test["direction"]]
    about = "runs with " * (test["subject"] == "measure") + subject(test)
    return div(
        "",
        span(f"pill {colour}", "shift" if test["shift"] else "no clear change"),
        span("strong", f"{label}:"),
        span("", f"{about}, from {percent(test['baseline_share'])} to {percent(test['share'])}"),
        span("soft", points(test)),
        span(f"direction strong ink {colour}", direction) if direction else None,
    )


def _label(group: Data) -> str:
    value: str | None = group["value"]
    if value is None:
        return "(no tag)"
    # Long values tend to share their beginning, so the end is kept too.
    return (value or '""') if len(value) <= _WIDEST_LABEL else f"{value[: _WIDEST_LABEL - 21]}…{value[-20:]}"
