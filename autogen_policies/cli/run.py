"""`autogen-policies run` guards a whole program, with no edit, and `stop` ends one run from outside its process."""

from __future__ import annotations

import json
import os
import tempfile
from contextlib import suppress
from decimal import Decimal

import click

from ..core.usage import Usage
from ..fleet.live import log_killed_runs, records_beside
from ..launcher.command import exit_as, resolved, run_command
from ..launcher.journal import DEFAULT_POLICY, Entry, Journal, Settings, as_setting
from ..launcher.summary import progress_line, summary_data, summary_lines
from ..policies.policy_file import load_policy
from ..views.terminal import inert, print_json, say
from . import json_option

_WORK_UNDONE = 3
_IDS_TO_NAME = 5


@click.command(context_settings={"allow_interspersed_args": False})
@click.argument("command", nargs=-1, required=True, type=click.UNPROCESSED)
@click.option("--policy", "policy_file", metavar="FILE", help="For each chat. The default is Finished() | Loop().")
@click.option("--total-usd", type=float, metavar="N", help="A hard cap over the whole command.")
@click.option("--total-tokens", type=click.IntRange(min=1), metavar="N", help="The same, in tokens.")
@click.option("--watch", is_flag=True, help="Stop and limit nothing, and log what would have fired.")
@click.option("--raises", is_flag=True, help="Make a fuse raise Incomplete in the program.")
@click.option("--log", metavar="FILE", help="Append a line for each run.")
@click.option("--log-messages", is_flag=True, help="Log the transcripts too.")
@click.option("--tag", "tags", multiple=True, metavar="KEY=VALUE", help="Label each run. May be repeated.")
@click.option("--fail-on-fuse", is_flag=True, help="Exit with 3 if the command succeeded and a run ended as a fuse.")
@click.option("--otel", is_flag=True, help="Give spans and metrics to each process's OpenTelemetry providers.")
@click.option("--progress", is_flag=True, help="Print a line on stderr as each run ends.")
@click.option("--json", "as_json", is_flag=True, help="Print the summary as one line of JSON, the last on stderr.")
def run(
    command: tuple[str, ...],
    policy_file: str | None,
    total_usd: float | None,
    total_tokens: int | None,
    watch: bool,
    raises: bool,
    log: str | None,
    log_messages: bool,
    tags: tuple[str, ...],
    fail_on_fuse: bool,
    otel: bool,
    progress: bool,
    as_json: bool,
) -> None:
    """Guard every AutoGen chat and model call of a command, with no edit.

    The Python processes that it starts are guarded too. A summary goes to stderr, and the exit status is the command's,
    or 3 if it succeeded and the total cut its work short.

    \b
    Example:
      autogen-policies run --watch --log runs.jsonl -- python app.py
      autogen-policies run --policy policy.toml --total-usd 5 -- python app.py
    """
    usd = None if total_usd is None else Decimal(str(total_usd))
    total = {unit: limit for unit, limit in (("usd", usd), ("tokens", total_tokens)) if limit is not None}
    if total_usd is not None and not 0 < total_usd < float("inf"):
        raise click.BadParameter(f"{total_usd:g} is not a finite number above 0.", param_hint="'--total-usd'")
    if watch and total:
        raise click.UsageError("--watch limits nothing, so it cannot keep a total; drop one of them")
    if watch and raises:
        raise click.UsageError("--watch stops nothing, so it cannot raise; drop one of them")
    if log_messages and log is None:
        raise click.UsageError("--log-messages has no log to write to; pass --log runs.jsonl too")
    labels = _parsed_tags(tags)
    policy = None if policy_file is None else load_policy(policy_file)
    words = resolved(command)
    log = None if log is None else _writable(log, policy_file)

    def on_end(ended: Entry, so_far: Usage) -> None:
        if progress:
            _say(progress_line(ended, policy, so_far, total))

    with tempfile.TemporaryDirectory(prefix="autogen-policies-", ignore_cleanup_errors=True) as folder:
        key = f"total-{os.getpid()}"  # Unlike that of another launcher, or of a budget in the program.
        data = DEFAULT_POLICY if policy is None else as_setting(policy)
        if total:
            from ..policies.shared_budget import SharedBudget  # The ledger is slow to load.

            cap = SharedBudget(f"sqlite:///{folder}/total.db", key=key, usd=total_usd, tokens=total_tokens, per=None)
            data = {"any": [data, as_setting(cap)]}
        Settings(data, watch, raises, log, log_messages, labels, otel).save(folder)
        journal = Journal(folder, log, on_end)
        status = run_command(words, journal)
    if log is not None:
        log_killed_runs(log)

    was_cut_short = key in journal.notes["reached"]
    if as_json:
        _to_stderr(json.dumps(summary_data(journal, was_cut_short)))
    else:
        for line in summary_lines(journal, total, was_cut_short):
            _say(line)
    blew_a_fuse = any(ending == "fuse" for ending, _ in journal.endings)
    exit_as(_WORK_UNDONE if status == 0 and (was_cut_short or (fail_on_fuse and blew_a_fuse)) else status)


def _parsed_tags(tags: tuple[str, ...]) -> dict[str, str]:
    parsed: dict[str, str] = {}
    for tag in tags:
        key, equals, value = tag.partition("=")
        if not (key and equals) or key in parsed:
            raise click.BadParameter(f"{tag!r}; write KEY=VALUE, with each key once.", param_hint="'--tag'")
        parsed[key] = value
    return parsed


def _writable(log: str, policy_file: str | None) -> str:
    path = os.path.abspath(os.path.expanduser(log))
    os.close(os.open(path, os.O_WRONLY | os.O_APPEND | os.O_CREAT | getattr(os, "O_NONBLOCK", 0), 0o666))
    if policy_file is not None and os.path.samefile(path, policy_file):
        raise ValueError(f"{log} is the policy file; log to another, such as runs.jsonl")
    return path


def _say(line: str) -> None:
    _to_stderr(f"autogen-policies: {inert(line)}")


def _to_stderr(line: str) -> None:
    with suppress(OSError):  # A closed terminal must not cost the command its launcher, or its exit status.
        click.echo(line, err=True)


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
