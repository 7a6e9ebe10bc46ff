"""How figures are written, and a report's tables, which the terminal and the page only draw."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Mapping, Sequence
from datetime import UTC, datetime
from typing import Any, NamedTuple

from ..core.text import counted, dollars

Data = Mapping[str, Any]

RANKS = ("p50", "p90", "p99")

_NAMES = {"usd": "cost", "prompt_tokens": "prompt tokens", "completion_tokens": "completion tokens"}
_ID_WIDTH = 12
_USUAL_MEASURES = ("usd", "tokens", "turns", "seconds")


class Gauge(NamedTuple):
    """A share, to draw as a bar, or as a point within its interval."""

    colour: str
    share: float
    interval: Sequence[float] | None = None


class Cell(NamedTuple):
    """`note` is the interval around a figure. Only a page uses `look`, which names styles, and `gauge`."""

    text: str
    note: str = ""
    look: str = ""
    gauge: Gauge | None = None

    def __str__(self) -> str:
        return f"{self.text} ({self.note})" if self.note else self.text


class Table(NamedTuple):
    """The first `labels` columns name a row. Those numbered in `texts` hold words, and the rest hold figures."""

    headings: Sequence[str]
    rows: Sequence[Sequence[Cell | str]]
    labels: int = 1
    texts: Collection[int] = ()


class Difference(NamedTuple):
    """How one group differs from its baseline. `direction` is "better", "worse" or None."""

    group: str
    is_shift: bool
    change: str
    points: str
    direction: str | None


class Groups(NamedTuple):
    """Runs side by side, by a tag or by period. `basis` says what the differences were measured against."""

    table: Table
    basis: str
    differences: list[Difference]
    left_out: str = ""


def name(measure: str) -> str:
    return _NAMES.get(measure, measure)


def figure(measure: str, value: float | None) -> str:
    if value is None:
        return "-"
    if measure == "usd":
        return dollars(value)
    return f"{value:,.1f}" if measure == "seconds" and value < 100 else f"{value:,.0f}"


def limit_text(measure: str, limit: float) -> str:
    """A limit as it was set, with no idle zeros."""
    return dollars(limit) if measure == "usd" else f"{limit:,.12g}"


def percent(share: float) -> str:
    """Never 0% or 100% unless it is."""
    if 0 < share < 0.001:
        return "<0.1%"
    return ">99.9%" if 0.999 < share < 1 else f"{share:.1%}"


def minute(time: str | float) -> str:
    """A time as the log spells it, or in seconds since 1970, to the minute."""
    moment = datetime.fromisoformat(time) if isinstance(time, str) else datetime.fromtimestamp(time, UTC)
    return f"{moment:%Y-%m-%d %H:%M}"


def short_ids(run_ids: Sequence[str]) -> list[str]:
    """The start of each id, which `show` takes for the whole, unless two of them start alike."""
    starts = [run_id[:_ID_WIDTH] for run_id in run_ids]
    return starts if len(set(starts)) == len(set(run_ids)) else list(run_ids)


def clipped(text: str, width: int = 60) -> str:
    """Keeps both ends, since long values tend to share their beginning."""
    return text if len(text) <= width else f"{text[: width - 23]}...{text[-20:]}"


def period_covered(report: Data) -> str:
    return f"from {minute(report['first_time'])} to {minute(report['last_time'])} UTC"


def statuses(report: Data) -> dict[str, Cell]:
    shares = report["statuses"].items()
    return {status: _share(share) for status, share in shares if share["runs"] or status in ("success", "fuse")}


def reasons(report: Data) -> Table:
    columns = [(measure, rank) for measure in (report["cost_measure"], "turns") for rank in RANKS[:2]]
    rows = [
        [
            *_ending(reason),
            f"{reason['runs']:,}",
            Cell(percent(reason["share"]), gauge=Gauge(reason["status"], reason["share"])),
            *(figure(measure, reason["measures"][measure][rank]) for measure, rank in columns),
        ]
        for reason in report["reasons"]
    ]
    ranks = (f"{name(measure)} {rank}" for measure, rank in columns)
    return Table(["status", "reason", "runs", "share", *ranks], rows, labels=2)


def causes(report: Data) -> Table:
    """The tools and exceptions that each reason names most often."""
    rows = [
        [*_ending(reason), ", ".join(f"{clipped(cause['name'])} ({cause['runs']:,})" for cause in named)]
        for reason in report["reasons"]
        if (named := reason["tools"] + reason["exceptions"])
    ]
    return Table(["status", "reason", "tools and exceptions (runs)"], rows, labels=2, texts=[2])


def dearest_runs(report: Data) -> Table:
    cost = report["cost_measure"]
    runs = [(reason, run) for reason in report["reasons"] for run in reason["dearest"]]
    runs.sort(key=lambda pair: -pair[1][cost])
    run_ids = short_ids([run["run_id"] for _, run in runs])
    rows = [
        [*_ending(reason), Cell(clipped(run_id), look="code id"), figure(cost, run[cost]), f"{run['turns']:,}"]
        for (reason, run), run_id in zip(runs, run_ids, strict=True)
    ]
    return Table(["status", "reason", "dearest run", name(cost), "turns"], rows, labels=2, texts=[2])


def shown_measures(report: Data) -> dict[str, Data]:
    """The usual measures, and any other that has a cap."""
    measures = report["measures"].items()
    return {key: figures for key, figures in measures if figures and (figures["caps"] or key in _USUAL_MEASURES)}


def measures(report: Data) -> Table:
    ranks = (*RANKS, "max", "total")
    rows = [
        [
            name(measure),
            *(figure(measure, figures[rank]) for rank in ranks),
            ", ".join(limit_text(measure, cap["limit"]) for cap in figures["caps"]) or "-",
        ]
        for measure, figures in shown_measures(report).items()
    ]
    return Table(["per run", *ranks, "caps"], rows)


def firings(report: Data) -> Table:
    """The policies that fired without stopping their runs."""
    rows: list[list[Cell | str]] = [
        [Cell(effect, look="pill plain"), _code(firing), f"{firing['runs']:,}", f"{firing['successes']:,}"]
        for key, effect in (("watched", "watched"), ("nudges", "nudged"))
        for firing in report[key]
    ]
    return Table(["effect", "reason", "runs", "of which succeeded"], rows, labels=2)


def by_tag(comparison: Data, cost: str) -> Groups:
    groups = comparison["groups"]
    labels = ["(no tag)" if group["value"] is None else clipped(group["value"]) or '""' for group in groups]
    smaller, runs = comparison["other_groups"], comparison["other_runs"]
    return Groups(
        _side_by_side(clipped(comparison["tag"]), labels, groups, cost),
        f"Compared with {labels[0]}:" if len(groups) > 1 else "There is only one group.",
        [each for label, group in zip(labels, groups, strict=True) for each in _differences(label, group["tests"])],
        f"Not shown: {counted(smaller, 'smaller group')}, with {counted(runs, 'run')}." if smaller else "",
    )


def by_period(trend: Data, cost: str) -> Groups:
    every, periods = trend["every"], trend["periods"]
    labels = [minute(period["start"]) if every == "hour" else period["start"][:10] for period in periods]
    return Groups(
        _side_by_side(every, labels, periods, cost),
        f"Compared with all earlier {every}s:" if trend["tests"] else f"There is only one {every}.",
        _differences(labels[-1], trend["tests"]),
    )


def change(test: Data) -> str:
    """What one of a comparison's tests is about, and how its share moved."""
    if test["subject"] == "measure":
        subject = f"{name(test['measure'])} above {figure(test['measure'], test['above'])}"
    else:
        subject = clipped(test.get("code", "success"))
    return f"{subject}, {percent(test['baseline_share'])} to {percent(test['share'])}"


def _differences(group: str, tests: Iterable[Data]) -> list[Difference]:
    """Every shift, and the change in success even where it is no shift."""
    return [
        Difference(group, test["shift"], change(test), _points(test), test["direction"])
        for test in tests
        if test["shift"] or test["subject"] == "success"
    ]


def _points(test: Data) -> str:
    low, high = (end * 100 for end in test["interval"])
    return f"{test['difference'] * 100:+.1f} points ({low:+.1f} to {high:+.1f})"


def _side_by_side(heading: str, labels: Sequence[str], groups: Sequence[Data], cost: str) -> Table:
    rows: list[list[Cell | str]] = [
        [
            Cell(label, look="strong"),
            f"{group['runs']:,}",
            _share(group["success"]),
            percent(group["fuse"]["share"]),
            *(_median(measure, group["measures"][measure]) for measure in (cost, "turns")),
            figure(cost, group["measures"][cost]["total"]),
        ]
        for label, group in zip(labels, groups, strict=True)
    ]
    return Table([heading, "runs", "success", "fuse", f"{name(cost)} p50", "turns p50", f"{name(cost)} in all"], rows)


def _share(share: Data) -> Cell:
    low, high = share["interval"]
    return Cell(
        percent(share["share"]), f"{low * 100:.1f}-{high:.1%}", gauge=Gauge("success", share["share"], (low, high))
    )


def _median(measure: str, figures: Data) -> Cell:
    return Cell(
        figure(measure, figures["p50"]), "-".join(figure(measure, end) for end in figures["p50_interval"] or ())
    )


def _ending(reason: Data) -> list[Cell | str]:
    return [Cell(reason["status"], look=f"pill {reason['status']}"), _code(reason)]


def _code(reason: Data) -> Cell:
    return Cell(clipped(reason["code"]), look="code")
