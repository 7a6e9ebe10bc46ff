"""`autogen-policies check` and `replay`: try a policy before it goes live."""

from __future__ import annotations

import os
from typing import Any

import click

from ..core.policy import Policy
from ..fleet.policy_review import notes_on, review
from ..meter.prices import PriceList
from ..policies.json_done import JsonDone
from ..policies.keyword import Keyword
from ..policies.loops import Loop
from ..policies.policy_data import logged_leaf, to_data
from ..policies.policy_file import load_policy
from ..records.importers import UnreadableFile, read_chats
from ..records.savings import not_replayed, savings_of, total_of
from ..views.printout import print_savings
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
    read, errors = [], []
    for path in files:
        try:
            read.append(_replayed(path, policy, model))
        except UnreadableFile as error:
            errors.append({"path": error.path, "cause": error.cause})
            click.echo(f"Error: {inert(error)}", err=True)
    data = {"version": 1, "policy": repr(policy), "warnings": not_replayed(policy), "files": read, "errors": errors}
    data["total"] = total_of(read)
    if as_json:
        print_json(data)
    elif read:
        print_savings(data)
    if errors:
        raise click.exceptions.Exit(1)


def _replayed(path: str, policy: Policy, model: str | None) -> dict[str, Any]:
    with progress(f"Reading {path}", os.path.getsize(path) if os.path.isfile(path) else None) as advance:
        recording = read_chats(path, progress=advance)
    chats = []
    with progress(f"Replaying {path}", sum(len(chat.messages) for chat in recording.chats)) as advance:
        for number, chat in enumerate(recording.chats, 1):
            chats.append({"number": number, **savings_of(chat, policy, model)})
            advance(len(chat.messages))
    return {"path": path, "format": recording.format, "problems": recording.problems, "chats": chats}
