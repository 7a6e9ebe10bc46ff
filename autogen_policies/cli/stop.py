"""`autogen-policies stop`: end one run from outside its process."""

from __future__ import annotations

import click

from ..fleet.live import records_beside
from ..views.terminal import print_json, say
from . import json_option

_IDS_TO_NAME = 5


@click.command()
@click.argument("run_id")
@click.argument("logs", nargs=-1, required=True, metavar="LOG...")
@json_option
def stop(run_id: str, logs: tuple[str, ...], as_json: bool) -> None:
    """Stop a run that is in progress, before its next model call or tool.

    RUN_ID is any unique start of an id, as `runs --live` prints them. The run's program goes on.

    \b
    Example:
      autogen-policies stop 3f2a9c runs.jsonl
    """
    if not run_id:
        raise click.UsageError("RUN_ID is empty; `runs --live` lists the ids")
    found = {run.run_id: run for log in logs for run in records_beside(log) if run.run_id.startswith(run_id)}
    running = [run for run in found.values() if run.is_alive]
    if len(running) > 1:
        ids = ", ".join(run.run_id for run in running[:_IDS_TO_NAME]) + " and more" * (len(running) > _IDS_TO_NAME)
        raise ValueError(f"several ids start with {run_id!r}: {ids}; give more of the id")
    if not found:
        raise ValueError(
            f"no run in progress on {', '.join(logs)} has an id that starts with {run_id!r}; `runs --live` lists them"
        )
    if not (running and running[0].tell_to_stop()):
        raise ValueError(f"run {next(iter(found))} is over already; `show` says how it ended")
    if as_json:
        print_json({"version": 1, "run_id": running[0].run_id})
    else:
        say(f"Run {running[0].run_id} will stop before its next model call or tool.")
