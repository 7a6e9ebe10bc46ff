"""`autogen-policies replay`: where and why recorded chats would have stopped."""

from __future__ import annotations

import os
from collections import Counter
from dataclasses import dataclass
from typing import Any

import click

from ..core.errors import WiringError
from ..core.policy import Policy
from ..core.stop import Reason
from ..core.text import counted, dollars, shorten, text_of
from ..meter.prices import PriceList
from ..policies.json_done import JsonDone
from ..policies.keyword import Keyword
from ..policies.loops import Loop
from ..policies.policy_file import load_policy
from ..policies.settled import Settled
from ..policies.timeout import Timeout
from ..records.importers import Chat, Recording, UnreadableFile, read_chats
from ..records.replay import Cost, Saving, saving
from ..views.terminal import inert, print_json, progress, say, warn
from . import json_option

_FORMATS = {
    "console": "console transcript",
    "history": "message history",
    "notebook": "notebook output",
    "run_log": "run log",
    "runtime_database": "runtime_logging database",
    "runtime_file": "runtime_logging file",
    "studio_database": "AutoGen Studio database",
    "task_result": "AgentChat result",
}
_STYLES = {"success": "green", "fuse": "yellow", "ended": "yellow"}
_NO_PRICE = "the policy limits USD, and this chat's model is not recorded or has no known price; pass --model"


@dataclass(frozen=True)
class _File:
    path: str
    recording: Recording
    savings: list[Saving | None]
    """One for each chat; None where a limit in USD met a call with no price."""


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
    read: list[_File] = []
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
        _print(policy, read, model)
    if errors:
        raise click.exceptions.Exit(1)


def _replayed(path: str, policy: Policy, model: str | None) -> _File:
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
    return _File(path, recording, savings)


def _outermost(files: list[_File]) -> list[Saving]:
    """What the totals cover: a nested chat's calls are already among those of the chat around it."""
    pairs = (pair for file in files for pair in zip(file.recording.chats, file.savings, strict=True))
    return [found for chat, found in pairs if found and chat.nested_in is None]


def _warnings(policy: Policy) -> list[str]:
    has_timeout = any(isinstance(leaf, Timeout) for leaf in policy.leaves())
    return ["Timeout is not replayed: the recorded times are not used"] if has_timeout else []


def _print(policy: Policy, files: list[_File], model: str | None) -> None:
    say(f"Policy: {policy!r}")
    for warning in _warnings(policy):
        warn(warning)
    would_settle: list[Saving] = []
    for file in files:
        recording = file.recording
        say()
        say(f"{file.path}: {_FORMATS[recording.format]}, {counted(len(recording.chats), 'chat')}", "bold")
        for problem in recording.problems:
            warn(problem)
        for number, (chat, found) in enumerate(zip(recording.chats, file.savings, strict=True), 1):
            inside = "" if chat.nested_in is None else f" (inside chat {chat.nested_in + 1})"
            say(f'Chat {number}{inside}: "{shorten(_task(chat), 60)}"')
            if found is None:
                say(f"  not replayed: {_NO_PRICE}", "yellow")
                continue
            _print_saving(found)
            for note in found.notes:
                warn(note)
            if settled := _with_settled(chat, policy, model):
                where, saves = _where(settled.outcome.reason), _saves(settled.saved, settled.recorded)
                say(f"  Settled() would end it as a success {where}, which {saves}", "cyan")
                would_settle += [settled] * (chat.nested_in is None)
    if len(outermost := _outermost(files)) > 1:
        statuses = Counter(found.outcome.status for found in outermost)
        unanswered = sum(found.outcome.reason.code == "no_answer" for found in outermost)
        say()
        say(
            f"Total of {len(outermost):,} outermost chats: {statuses['success']:,} success, {statuses['fuse']:,} fuse, "
            f"{statuses['ended'] - unanswered:,} not stopped"
            + (f", {unanswered:,} with no answer" if unanswered else ""),
            "bold",
        )
        recorded = Cost.total(found.recorded for found in outermost)
        say("  " + _saves(Cost.total(found.saved for found in outermost), recorded))
        if would_settle:
            saves = _saves(Cost.total(settled.saved for settled in would_settle), recorded)
            say(f"  Settled() would end {counted(len(would_settle), 'chat')}, which {saves}", "cyan")


def _print_saving(found: Saving) -> None:
    outcome, reason = found.outcome, found.outcome.reason
    if reason.code == "end_of_messages":
        say("  not stopped: no policy fired")
    else:
        say(
            f"  {outcome.status}: {reason.code} {_where(reason)}: {shorten(reason.sentence, 400)}",
            _STYLES[outcome.status],
        )
    for label, reasons in (("watched", outcome.watched), ("would nudge", outcome.nudges)):
        for other in reasons:
            say(f"  {label}: {other}")
    say("  " + _saves(found.saved, found.recorded))


def _where(reason: Reason) -> str:
    return f"at message {reason.index} ({shorten(reason.speaker or '', 60)})"


def _with_settled(chat: Chat, policy: Policy, model: str | None) -> Saving | None:
    """The saving if `Settled()` were added, where it would end the chat before its end and its other policies."""
    if any(isinstance(leaf, Settled) for leaf in policy.leaves()):
        return None
    settled = saving(chat, policy | Settled(), model)
    return settled if settled.outcome.reason.code == "settled" and settled.saved.messages else None


def _saves(saved: Cost, recorded: Cost) -> str:
    part, whole = saved.usage, recorded.usage
    if not saved.messages:
        return f"saves nothing of {counted(recorded.messages, 'message')}, {whole}"
    figures = [
        f"{saved.messages:,} of {counted(recorded.messages, 'message')}",
        f"{part.calls:,} of {counted(whole.calls, 'call')}",
        f"{part.tokens:,} of {whole.tokens:,} tokens",
    ]
    if whole.usd and part.usd is not None:
        figures.append(f"{dollars(part.usd)} of {dollars(whole.usd)}")
    return "saves " + ", ".join(figures) + (" (estimated)" if whole.estimated else "")


def _task(chat: Chat) -> str:
    said = (message for message in chat.messages if message.get("role") not in ("system", "developer"))
    return text_of(next(said, {}).get("content"))


def _as_data(policy: Policy, files: list[_File], errors: list[UnreadableFile]) -> dict[str, Any]:
    outermost = _outermost(files)
    statuses = Counter(found.outcome.status for found in outermost)
    return {
        "version": 1,
        "policy": repr(policy),
        "warnings": _warnings(policy),
        "files": list(map(_file_data, files)),
        "errors": [{"path": error.path, "cause": error.cause} for error in errors],
        "total": {
            "chats": len(outermost),
            "statuses": {status: statuses[status] for status in ("success", "fuse", "ended")},
            "recorded": _cost_data(Cost.total(found.recorded for found in outermost)),
            "saved": _cost_data(Cost.total(found.saved for found in outermost)),
        },
    }


def _file_data(file: _File) -> dict[str, Any]:
    chats = []
    for number, (chat, found) in enumerate(zip(file.recording.chats, file.savings, strict=True), 1):
        nested_in = None if chat.nested_in is None else chat.nested_in + 1
        chats.append(
            {"number": number, "nested_in": nested_in, "task": shorten(_task(chat), 200), **_found_data(found)}
        )
    return {"path": file.path, "format": file.recording.format, "problems": file.recording.problems, "chats": chats}


def _found_data(found: Saving | None) -> dict[str, Any]:
    if found is None:
        return {"status": None, "error": _NO_PRICE}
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
