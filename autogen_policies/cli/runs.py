"""`autogen-policies runs`: one row for each logged run."""

from __future__ import annotations

import heapq
from collections.abc import Callable, Sequence
from itertools import count

import click

from ..core.text import counted
from ..fleet.figures import figure, minute, short_ids
from ..fleet.log_reader import STATUSES
from ..fleet.run_line import LoggedRun, RunFields, time_text
from ..fleet.selection import Filters
from .logs import logs_argument, reading, since_option, until_option, where_option
from .terminal import clipped, json_option, print_json, print_table, say, warn

VERSION = 1

_ORDERS: dict[str, Callable[[RunFields], object]] = {
    "cost": lambda run: (run.usage.usd or 0, run.usage.tokens),
    "turns": lambda run: run.turns,
    "seconds": lambda run: run.seconds,
}


@click.command()
@logs_argument
@click.option("--status", multiple=True, type=click.Choice(STATUSES), help="Only this status. Repeat it for more.")
@click.option(
    "--reason", multiple=True, metavar="CODE", help="Only this reason, such as tool_loop. Repeat it for more."
)
@where_option
@since_option
@until_option
@click.option("--sort", type=click.Choice(list(_ORDERS)), help="Put the largest first. [default: the newest]")
@click.option("--limit", type=click.IntRange(1), default=20, show_default=True, metavar="N", help="How many to list.")
@json_option
def runs(
    logs: tuple[str, ...],
    status: tuple[str, ...],
    reason: tuple[str, ...],
    where: dict[str, str],
    since: float | None,
    until: float | None,
    sort: str | None,
    limit: int,
    as_json: bool,
) -> None:
    """List logged runs, newest first.

    Pass a run's id to `show` to see why it ended.

    \b
    Example:
      autogen-policies runs runs.jsonl --status fuse --since 24h --sort cost
    """
    size = _ORDERS[sort] if sort else lambda run: 0
    places = count()  # Breaks ties in favour of the later line, and counts the matches.
    with reading(logs, Filters(where, since, until, status, reason)) as selection:
        listed = heapq.nlargest(limit, selection, key=lambda run: (size(run.fields), run.ended, next(places)))
    if as_json:
        print_json({"version": VERSION, "runs": [run.record for run in listed]})
    elif listed:
        _print_runs(listed)
        if (matches := next(places)) > limit:
            say(f"{limit:,} of {counted(matches, 'run')}; raise --limit for more.")
    if not listed:
        warn(selection.why_empty(), stderr=as_json)
    for problem in selection.problems():
        warn(problem, stderr=True)


def _print_runs(listed: Sequence[LoggedRun]) -> None:
    run_ids = short_ids([run.fields.run_id for run in listed])
    rows = (_row(run_id, run) for run_id, run in zip(run_ids, listed, strict=True))
    headings = ["run", "ended (UTC)", "status", "reason", "cost", "turns", "seconds", "tags"]
    print_table(headings, rows, left=(0, 1, 2, 3, 7))


def _row(run_id: str, run: LoggedRun) -> list[str]:
    fields, usage = run.fields, run.fields.usage
    cause = fields.reason.exception() or ", ".join(fields.reason.tools())
    cost = counted(round(usage.tokens), "token") if usage.usd is None else figure("usd", usage.usd)
    return [
        run_id,
        minute(time_text(run.ended)),
        fields.status,
        clipped(fields.reason.code) + (f" ({clipped(cause)})" if cause else ""),
        "~" * usage.estimated + cost,
        figure("turns", fields.turns),
        figure("seconds", fields.seconds),
        clipped(" ".join(f"{tag}={fields.tag(tag)}" for tag in fields.tags), 100),
    ]
