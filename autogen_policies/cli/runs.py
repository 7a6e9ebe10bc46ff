"""`autogen-policies runs` and `show`: a list of logged runs, and one of them in full."""

from __future__ import annotations

import heapq
from collections.abc import Callable
from itertools import count
from pathlib import Path

import click

from ..core.text import counted
from ..fleet.log_reader import STATUSES, Filters
from ..fleet.run_line import LoggedRun, RunFields, outcome_of_run
from ..views.outcome import run_page
from ..views.printout import print_live_runs, print_run, print_runs
from ..views.terminal import print_json, say, warn
from . import json_option
from .logs import html_option, logs_argument, reading, save_page, since_option, until_option, where_option

VERSION = 1

_ORDERS: dict[str, Callable[[RunFields], object]] = {
    "cost": lambda run: (run.usage.usd or 0, run.usage.tokens),
    "turns": lambda run: run.turns,
    "seconds": lambda run: run.seconds,
}


@click.command()
@logs_argument
@click.option("--live", is_flag=True, help="List the runs in progress instead, with their usage so far.")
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
    live: bool,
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

    Pass a run's id to `show` to see why it ended, or a live one's to `stop` to end it.

    \b
    Example:
      autogen-policies runs runs.jsonl --status fuse --since 24h --sort cost
      autogen-policies runs runs.jsonl --live
    """
    if live and (status or reason or since is not None or until is not None):
        raise click.UsageError(
            "--status, --reason, --since and --until are about a run's end; with --live, use --where"
        )
    size = _ORDERS[sort] if sort else lambda run: 0
    newness: Callable[[LoggedRun], float] = (lambda run: -run.fields.seconds) if live else lambda run: run.ended
    places = count()  # Breaks ties in favour of the later line, and counts the matches.
    with reading(logs, Filters(where, since, until, status, reason)) as selection:
        found = selection.in_progress() if live else selection
        listed = heapq.nlargest(limit, found, key=lambda run: (size(run.fields), newness(run), next(places)))
    if as_json:
        print_json({"version": VERSION, "runs": [run.record for run in listed]})
    elif listed:
        (print_live_runs if live else print_runs)(listed)
        if (matches := next(places)) > limit:
            say(f"{limit:,} of {counted(matches, 'run')}; raise --limit for more.")
    elif live:
        say(f"No run{f' with {selection.filters}' if where else ''} is in progress.")
    if not listed and not live:
        warn(selection.why_empty(), stderr=as_json)
    for problem in selection.problems():
        warn(problem, stderr=True)


@click.command()
@click.argument("run_id")
@logs_argument
@html_option
@json_option
def show(run_id: str, logs: tuple[str, ...], html: Path | None, as_json: bool) -> None:
    """Show why one logged run ended, what it cost, and its transcript.

    RUN_ID is any unique start of an id, as `runs` and `report` print them. The transcript needs
    Guard(log_messages=True).

    \b
    Example:
      autogen-policies show 3f2a9c runs.jsonl
      autogen-policies show 3f2a9c runs.jsonl --html run.html
    """
    if not run_id:
        raise click.UsageError("RUN_ID is empty; `runs` lists the ids")
    with reading(logs, Filters()) as selection:
        run = selection.find(run_id)
    if html is not None:
        save_page(html, run_page(outcome_of_run(run)), logs)
    if as_json:
        print_json({"version": VERSION, "run": run.record})
    elif html is None:
        print_run(outcome_of_run(run))
    else:
        say(f"Saved to {html}.")
    for problem in selection.problems():
        warn(problem, stderr=True)
