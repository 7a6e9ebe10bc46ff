"""The log that `Guard(log=..., log_messages=True)` writes."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from ...core.usage import Amount, Charge
from ...fleet.log_reader import LogReader
from ...textfile import FilePath, Progress
from .chat import Chat, Problems, Recording, billed_chat, dollars, mappings, string, token_count
from .histories import tidied


def read_own_log(path: FilePath, problems: Problems, progress: Progress | None) -> Recording:
    log = LogReader(path, progress=progress)
    chats: list[Chat] = []
    places: dict[str, int] = {}
    outer_ids: dict[int, tuple[str, ...]] = {}
    without_messages = 0
    for run in log:
        record = run.record
        if record.get("truncated"):
            problems.add("a run was too large for one line of the log, so its longest texts and lists are cut")
        if messages := list(map(tidied, mappings(record.get("messages")))):
            charges = map(_charge, mappings(record["charges"])) if "charges" in record else None
            places[run.fields.run_id] = len(chats)
            if run.fields.nested_in:
                outer_ids[len(chats)] = run.fields.nested_in
            chats.append(billed_chat(messages, charges))
        else:
            without_messages += 1
    for place, ids in outer_ids.items():  # Only now, since an outer run ends later.
        chats[place] = replace(chats[place], nested_in=next((places[each] for each in ids if each in places), None))
    for problem in log.problems():
        problems.add(problem.removeprefix(f"{log.path}: "))
    if without_messages:
        problems.add(f"skipped runs that hold no messages: {without_messages:,}; log with Guard(log_messages=True)")
    return Recording("run_log", chats, problems.listed())


def _charge(logged: Mapping[str, Any]) -> Charge:
    tokens = token_count(logged.get("prompt_tokens")), token_count(logged.get("completion_tokens"))
    return Charge(
        token_count(logged.get("index")),
        string(logged.get("agent")),
        string(logged.get("model")),
        Amount(*tokens, 1, dollars(logged.get("usd"))),
        bool(logged.get("estimated")),
    )
