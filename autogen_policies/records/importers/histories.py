"""Lists of messages, wherever they were saved: alone, inside other data, in a notebook's output or in a guard's log."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from itertools import groupby
from typing import Any

from ...core.usage import Amount, Charge
from ...fleet.log_reader import LogReader
from ...textfile import FilePath, Progress, cleaned, parse_json
from ..messages import has_payload, is_agentchat_message, is_classic_message, with_speakers
from .agentchat_console import read_agentchat_prints
from .agentchat_messages import Dumped, chats_of_runs
from .boundaries import doubt_history, split_into_runs
from .chat import (
    Chat,
    MessageDict,
    Problems,
    Recording,
    amount_of,
    billed_chat,
    cost_of,
    joined,
    mapping,
    mappings,
    string,
    token_count,
)
from .documents import looks_like_data, parse_document
from .transcripts import read_transcripts

_DEEPEST_SEARCH = 6


def read_histories(data: object, problems: Problems) -> Recording:
    chats: list[Chat] = []
    format = "history"
    for items, holder in _message_lists(data, {}, _DEEPEST_SEARCH):
        is_agentchat = any(map(is_agentchat_message, items))
        belongs = is_agentchat_message if is_agentchat else is_classic_message
        for index, item in enumerate(items):
            if not belongs(item):
                problems.add(f"item {index} of chat {len(chats) + 1} is not a message, and was skipped")
        kept = list(filter(belongs, items))
        if is_agentchat:
            format = "task_result"
            runs = [kept] if "stop_reason" in holder else split_into_runs(kept, problems, _members(holder))
            chats += chats_of_runs(runs, problems)
        else:
            chats.append(Chat(with_speakers(list(map(_tidied, kept)))))
            doubt_history(chats[-1].messages, problems)
    if not chats:
        raise ValueError('it holds no list of chat messages (objects with their text under "content")')
    return Recording(format, chats, problems.listed())


def _message_lists(data: object, holder: Dumped, depth: int) -> Iterator[tuple[list[Any], Dumped]]:
    """Each list of messages, with the object that holds it, such as a `TaskResult` or a team's state."""
    if not depth:
        return
    if isinstance(data, str) and data.startswith(("[{", '{"')):  # json.dump of a string that was JSON already.
        with suppress(ValueError):
            data = parse_json(data)
    if isinstance(data, list):
        # Other data has a "content" too, so a list that lies inside some must also name a speaker.
        is_alone = depth == _DEEPEST_SEARCH
        said = (item for item in data if has_payload(item) and (is_alone or "role" in item or "name" in item))
        if any(said) or any(map(is_agentchat_message, data)):
            yield data, holder
            return
        for item in data:
            yield from _message_lists(item, {}, depth - 1)
    elif isinstance(data, Mapping):
        inside: Iterable[object] = data.values()
        if "agent_states" in data:  # A team's state holds each agent's view of the chat as well as the chat.
            inside = (mapping(state).get("message_thread") for state in mapping(data["agent_states"]).values())
        for item in inside:
            yield from _message_lists(item, data, depth - 1)


def _members(team_state: Mapping[str, Any]) -> set[str]:
    """The agents of a team and of the teams inside it. Before 0.4.9 each name is followed by the team's id."""
    names = set()
    for name, state in mapping(team_state.get("agent_states")).items():
        names |= {name.partition("/")[0], *_members(mapping(mapping(state).get("agent_state")))}
    return names


def _tidied(raw: Mapping[str, Any]) -> MessageDict:
    """A copy without the bookkeeping that `replay` would refuse, such as another provider's kind of usage."""
    message = dict(raw)
    message.pop("usage", None)
    if amount := amount_of(raw.get("usage"), ""):
        message["usage"] = {"prompt_tokens": amount.prompt_tokens, "completion_tokens": amount.completion_tokens}
    if not string(message.get("model")):
        message.pop("model", None)
    return message


def read_notebook(data: Mapping[str, Any], problems: Problems) -> Recording:
    chats: list[Chat] = []
    for cell in mappings(data["cells"]):
        joined(chats, _chats_of_cell(mappings(cell.get("outputs")), problems))
    if not chats:
        raise ValueError("a notebook with no chat in its saved output")
    return Recording("notebook", chats, problems.listed())


def _chats_of_cell(outputs: list[Mapping[str, Any]], problems: Problems) -> list[Chat]:
    printed = _text(output.get("text") for output in outputs if output.get("name") == "stdout")
    shown = [_text([mapping(output.get("data")).get("text/plain")]) for output in outputs]
    chats = read_transcripts(printed, problems) or read_agentchat_prints(printed, problems)
    results = [chat for text in (*shown, "" if chats else printed) for chat in _task_results(text, problems)]
    if chats and results:
        # `Console` returns the result of the run that it printed last, which has the usage too.
        return [*chats[:-1], results[-1]] if _speakers(chats[-1]) == _speakers(results[-1]) else chats
    return chats or results


def _task_results(text: str, problems: Problems) -> list[Chat]:
    """A cell may show anything, so what is no `TaskResult` or list of its messages is no problem."""
    if "models_usage=" in text and looks_like_data(text):
        with suppress(ValueError):
            return read_histories(parse_document(text, Problems()), problems).chats
    return []


def _text(pieces: Iterable[object]) -> str:
    return cleaned("".join("".join(map(string, p)) if isinstance(p, list) else string(p) for p in pieces))


def _speakers(chat: Chat) -> list[object]:
    """Turn by turn, since under a bare banner a thought passes for one more message."""
    return [name for name, _ in groupby(message.get("name") for message in chat.messages)]


def read_own_log(path: FilePath, problems: Problems, progress: Progress | None) -> Recording:
    """The log that `Guard(log=..., log_messages=True)` writes."""
    log = LogReader(path, progress=progress)
    chats: list[Chat] = []
    places: dict[str, int] = {}
    outer_ids: dict[int, tuple[str, ...]] = {}
    without_messages = 0
    for run in log:
        record = run.record
        if record.get("truncated"):
            problems.add("a run was too large for one line of the log, so its longest texts and lists are cut")
        if messages := list(map(_tidied, mappings(record.get("messages")))):
            charges = map(_charge, mappings(record["charges"])) if "charges" in record else None
            places[run.fields.run_id] = len(chats)
            if run.fields.nested_in:
                outer_ids[len(chats)] = run.fields.nested_in
            chats.append(replace(billed_chat(messages, charges), run_id=run.fields.run_id))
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
        Amount(*tokens, 1, cost_of(logged.get("usd"))),
        bool(logged.get("estimated")),
    )
