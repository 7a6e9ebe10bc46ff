"""`autogen-policies check` and `replay`: try a policy before it goes live."""

from __future__ import annotations

import os
from collections import Counter
from typing import Any

import click

from ..core.errors import WiringError
from ..core.policy import Policy
from ..core.text import shorten
from ..fleet.policy_review import notes_on, review
from ..meter.prices import PriceList
from ..policies.json_done import JsonDone
from ..policies.keyword import Keyword
from ..policies.loops import Loop
from ..policies.policy_data import logged_leaf, to_data
from ..policies.policy_file import load_policy
from ..records.importers import UnreadableFile, read_chats
from ..records.replay import Cost, Saving, saving
from ..views.savings import NO_PRICE, ReplayedFile, not_replayed, outermost_chats, print_savings, task_of
from ..views.terminal import inert, print_json, progress, say, warn
from . import json_option


@click.command()
@click.argument("file", type=click.Path(readable=False))
@click.option("--strict", is_flag=True, help="Exit with status 1 on a warning too.")
@json_option
def check(file: str, strict: bool, as_json: bool) -> None:
    """Validate a policy file.

    Warns when it has no success policy, or no fuse that is sure to end a run. Notes when no limit bounds a nested
    chat. Exits with status 1 if it is not valid.

    \b
    Example:
      autogen-policies check policy.toml
    """
    try:
        policy = load_policy(file)
    except (ValueError, OSError) as error:
        if as_json:
            print_json({"version": 1, "file": file, "valid": False, "error": str(error)})
        raise
    cautions, notes = review(policy), notes_on(policy)
    if as_json:
        found = {"policy": to_data(policy, logged_leaf), "warnings": [caution._asdict() for caution in cautions]}
        print_json({"version": 1, "file": file, "valid": True, **found, "notes": [note._asdict() for note in notes]})
    else:
        say(f"{file} is valid: {policy!r}")
        for caution in cautions:
            warn(caution.sentence)
        for note in notes:
            say(f"Note: {note.sentence}")
    if strict and cautions:
        raise click.exceptions.Exit(1)


@click.command(short_help="Show where a policy would have stopped recorded chats.")
@click.argument("files", metavar="FILE...", nargs=-1, required=True, type=click.Path(readable=False))
@click.option(
    "--policy",
    "policy_path",
    type=click.Path(readable=False),
    help="A TOML or JSON policy file.  [default: Keyword() | JsonDone() | Loop()]",
)
@click.option("--model", metavar="NAME", help="Price the calls whose model is not recorded, or has no known price.")
@json_option
def replay(files: tuple[str, ...], policy_path: str | None, model: str | None, as_json: bool) -> None:
    """Show where and why each recorded chat would have stopped, and what that saves. No model is called.

    A FILE is a console transcript, a notebook, chat_history or messages_to_string JSON, a runtime_logging file or
    database, a run log with messages, AgentChat's TaskResult or Console output, or AutoGen Studio's database. It may
    be in .gz. The exit status is 0 if every FILE was read.

    \b
    Example:
      python my_team.py > chat.txt
      autogen-policies replay chat.txt --model gpt-4o
      autogen-policies replay logs.db --policy policy.toml --json
    """
    policy = Keyword() | JsonDone() | Loop() if policy_path is None else load_policy(policy_path)
    if model is not None and PriceList().find(model) is None:
        raise click.ClickException(f"--model {model!r} has no known price; name a public model, such as gpt-4o")
    read: list[ReplayedFile] = []
    errors: list[UnreadableFile] = []
    for path in files:
        try:
            read.append(_replayed(path, policy, model))
        except UnreadableFile as error:
            errors.append(error)
            click.echo(f"Error: {inert(error)}", err=True)
    if as_json:
        print_json(_as_data(policy, read, errors))
    elif read:
        print_savings(policy, read, model)
    if errors:
        raise click.exceptions.Exit(1)


def _replayed(path: str, policy: Policy, model: str | None) -> ReplayedFile:
    with progress(f"Reading {path}", os.path.getsize(path) if os.path.isfile(path) else None) as advance:
        recording = read_chats(path, progress=advance)
    savings: list[Saving | None] = []
    with progress(f"Replaying {path}", sum(len(chat.messages) for chat in recording.chats)) as advance:
        for chat in recording.chats:
            try:
                savings.append(saving(chat, policy, model))
            except WiringError:
                savings.append(None)
            advance(len(chat.messages))
    return ReplayedFile(path, recording, savings)


def _as_data(policy: Policy, files: list[ReplayedFile], errors: list[UnreadableFile]) -> dict[str, Any]:
    outermost = outermost_chats(files)
    statuses = Counter(found.outcome.status for found in outermost)
    return {
        "version": 1,
        "policy": repr(policy),
        "warnings": not_replayed(policy),
        "files": list(map(_file_data, files)),
        "errors": [{"path": error.path, "cause": error.cause} for error in errors],
        "total": {
            "chats": len(outermost),
            "statuses": {status: statuses[status] for status in ("success", "fuse", "ended")},
            "recorded": _cost_data(Cost.total(found.recorded for found in outermost)),
            "saved": _cost_data(Cost.total(found.saved for found in outermost)),
        },
    }


def _file_data(file: ReplayedFile) -> dict[str, Any]:
    chats = []
    for number, (chat, found) in enumerate(zip(file.recording.chats, file.savings, strict=True), 1):
        nested_in = None if chat.nested_in is None else chat.nested_in + 1
        chats.append(
            {"number": number, "nested_in": nested_in, "task": shorten(task_of(chat), 200), **_found_data(found)}
        )
    return {"path": file.path, "format": file.recording.format, "problems": file.recording.problems, "chats": chats}


def _found_data(found: Saving | None) -> dict[str, Any]:
    if found is None:
        return {"status": None, "error": NO_PRICE}
    return {
        "status": found.outcome.status,
        "reason": found.outcome.reason.to_dict(),
        "watched": [reason.to_dict() for reason in found.outcome.watched],
        "nudges": [reason.to_dict() for reason in found.outcome.nudges],
        "warnings": found.notes,
        "recorded": _cost_data(found.recorded),
        "saved": _cost_data(found.saved),
    }


def _cost_data(cost: Cost) -> dict[str, Any]:
    return {
        "messages": cost.messages,
        **{key: value for key, value in cost.usage.to_dict().items() if key != "by_agent"},
    }
