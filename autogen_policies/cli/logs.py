"""The arguments of the commands that read run logs."""

from __future__ import annotations

import os
from collections.abc import Sequence

import click

from ..records.run_table import RunTable
from .terminal import progress

logs_argument = click.argument("logs", nargs=-1, required=True, metavar="LOG...", type=click.Path(readable=False))
where_option = click.option(
    "--where", multiple=True, metavar="TAG=VALUE", help="Use only the runs with this tag. Repeat it for more tags."
)


def read_logs(logs: Sequence[str], where: Sequence[str], by: str | None = None) -> RunTable:
    tags: dict[str, str] = {}
    for condition in where:
        tag, equals, value = condition.partition("=")
        if not equals or tag in tags:
            raise click.UsageError(f"--where is {condition!r}; write TAG=VALUE, and name each tag once")
        tags[tag] = value
    size = sum(os.path.getsize(log) for log in logs if os.path.isfile(log))
    with progress("Reading runs", size or None) as advance:
        return RunTable(logs, by=by, where=tags, progress=advance)
