"""`autogen-policies runs` and `show`, and the arguments that they share with the other commands that read logs."""

from __future__ import annotations

import heapq
import os
import re
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from itertools import count
from pathlib import Path

import click

from ..core.text import counted
from ..fleet.log_reader import STATUSES, Filters, Selection
from ..fleet.run_line import LoggedRun, RunFields, outcome_of_run, parse_time
from ..fleet.run_log import time_text
from ..views.outcome import run_page
from ..views.printout import print_live_runs, print_run, print_runs
from ..views.terminal import print_json, progress, say, warn
from . import json_option

VERSION = 1

_ORDERS: dict[str, Callable[[RunFields], object]] = {
    "cost": lambda run: (run.usage.usd or 0, run.usage.tokens),
    "turns": lambda run: run.turns,
    "seconds": lambda run: run.seconds,
}
_UNIT_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86_400, "w": 7 * 86_400}
_AGE = re.compile(r"(\d+(?:\.\d+)?)([smhdw])")
_TIME_OF_DAY = re.compile(r"\d\d:\d\d")


def _tags(_context: click.Context, _option: click.Parameter, conditions: Sequence[str]) -> dict[str, str]:
    tags: dict[str, str] = {}
    for condition in conditions:
        tag, equals, value = condition.partition("=")
        if not equals or tag in tags:
            raise click.UsageError(f"--where is {condition!r}; write TAG=VALUE, and name each tag once")
        tags[tag] = value
    return tags


def _moment(_context: click.Context, option: click.Parameter, text: str | None) -> float | None:
    if text is None:
        return None
    now = time.time()
    if age := _AGE.fullmatch(text):
        return max(0, now - float(age[1]) * _UNIT_SECONDS[age[2]])
    try:
        return parse_time(f"{time_text(now)[:10]}T{text}" if _TIME_OF_DAY.match(text) else text)
    except ValueError:
        forms = "a date (2026-03-01), a time (2026-03-01T14:30, or 14:30 for today) or an age (30m, 24h, 7d, 2w)"
        raise click.UsageError(f"--{option.name} is {text!r}; write {forms}") from None


def _page(_context: click.Context, _option: click.Parameter, html: str | None) -> Path | None:
    """With its file name forgotten, `--html` takes the next log for one."""
    if html is None:
        return None
    if not html:
        raise click.UsageError("--html is empty; name a file, such as report.html")
    page = Path(html)
    if page.is_file() and page.suffix.lower() not in (".html", ".htm"):
        raise click.UsageError(f"--html would overwrite {html}, which is not a page; name a file such as report.html")
    return page


logs_argument = click.argument("logs", nargs=-1, required=True, metavar="LOG...", type=click.Path(readable=False))
where_option = click.option(
    "--where",
    multiple=True,
    metavar="TAG=VALUE",
    callback=_tags,
    help="Use only the runs with this tag, or this job_id. Repeat it for more tags.",
)
since_option = click.option(
    "--since",
    metavar="WHEN",
    callback=_moment,
    help="Use only the runs that ended from then on: 2026-03-01, 2026-03-01T14:30 (in UTC), or an age such as 24h.",
)
until_option = click.option(
    "--until", metavar="WHEN", callback=_moment, help="Use only the runs that ended before then. A date is its 00:00."
)
html_option = click.option("--html", metavar="FILE", callback=_page, help="Write one self-contained page, with charts.")


@contextmanager
def reading(logs: Sequence[str], filters: Filters) -> Iterator[Selection]:
    """The matching runs, with a progress bar for as long as the block lasts."""
    if filters.since is not None and filters.until is not None and filters.since >= filters.until:
        raise click.UsageError("--since must be earlier than --until; for one whole day, give the next as --until")
    size = sum(os.path.getsize(log) for log in logs if os.path.isfile(log))
    with progress("Reading runs", size or None) as advance:
        yield Selection(logs, filters, advance)


def save_page(path: Path, page: str, logs: Sequence[str]) -> None:
    if path.exists() and any(map(path.samefile, filter(os.path.exists, logs))):
        raise click.UsageError(f"--html would overwrite the log {path}; name another file")
    path.write_text(page, encoding="utf-8")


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
