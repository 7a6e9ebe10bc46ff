"""The arguments of the commands that read run logs."""

from __future__ import annotations

import os
import re
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import click

from ..fleet.log_reader import Filters, Selection
from ..fleet.run_line import parse_time
from ..fleet.run_log import time_text
from ..views.terminal import progress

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
