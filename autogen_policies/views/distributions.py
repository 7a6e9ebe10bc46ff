"""A report's histograms: what each run used, by how it ended, beside the caps that were in force."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import Any

from ..core.text import counted
from ..fleet.figures import figure, name
from .charts import limit_text, plot, section
from .markup import Html, div, span

Data = Mapping[str, Any]

_ALWAYS = ("usd", "tokens", "turns", "seconds")
_ROOM_FOR_A_LABEL = 0.19


def distributions(report: Data) -> Html:
    statuses = [status for status, share in report["statuses"].items() if share["runs"]]
    panels = (
        _panel(measure, figures)
        for measure, figures in report["measures"].items()
        if figures and (figures["caps"] or measure in _ALWAYS)
    )
    legend = div("row", (span(f"key {status}", status) for status in statuses))
    return section("What a run uses", legend, div("panels", panels))


def _panel(measure: str, figures: Data) -> Html:
    histogram = figures["histogram"]
    edges, counts = histogram["edges"], histogram["counts"]
    columns = [dict(zip(counts, column, strict=True)) for column in zip(*counts.values(), strict=True)]
    width, height = edges[-1], max(sum(column.values()) for column in columns) * 1.04 or 1
    bins = (_bin(measure, edges[place : place + 2], column, height) for place, column in enumerate(columns))
    ranks = " · ".join(f"{rank} {figure(measure, figures[rank])}" for rank in ("p50", "p90", "p99"))
    caps = _caps(measure, [cap["limit"] for cap in figures["caps"]], width)
    chart = plot((measure, width), ("runs", height), f"runs by {name(measure)}: {ranks}", div("bins", bins), caps)
    return section(name(measure).capitalize(), ranks, chart, div("soft", _notes(measure, figures)), classes="panel")


def _bin(measure: str, edges: list[float], runs: Mapping[str, int], height: float) -> Html:
    low, high = (limit_text(measure, edge) for edge in edges)
    found = {status: count for status, count in runs.items() if count}
    counts = ", ".join(f"{count:,} {status}" for status, count in found.items()) or "no runs"
    fills = (div(f"fill {status}", style=f"height:max(1px,{count / height:.2%})") for status, count in found.items())
    return div("bin", fills, title=f"over {low}, up to {high}: {counts}" if edges[0] else f"up to {high}: {counts}")


def _caps(measure: str, limits: list[float], width: float) -> Iterator[Html]:
    """A line for each cap that is on the chart, with a label where that covers no other."""
    labelled: list[float] = []
    for limit in limits:
        if (place := limit / width) <= 1:
            has_room = all(abs(place - other) > _ROOM_FOR_A_LABEL for other in labelled)
            labelled += [place] * has_room
            label = span("ink", f"cap {limit_text(measure, limit)}") if has_room else None
            yield div("cap limit", label, style=f"left:{place:.2%}")


def _notes(measure: str, figures: Data) -> str:
    width = figures["histogram"]["edges"][-1]
    notes = [
        f"Cap of {limit_text(measure, cap['limit'])} on {counted(cap['runs'], 'run')}"
        + (", off the chart." if cap["limit"] > width else ".")
        for cap in figures["caps"]
    ]
    if beyond := sum(figures["histogram"]["overflow"].values()):
        notes.append(f"{counted(beyond, 'run')} off the chart, up to {figure(measure, figures['max'])}.")
    return " ".join(notes if figures["caps"] else ["No cap.", *notes])
