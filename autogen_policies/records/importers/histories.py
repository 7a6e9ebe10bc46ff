"""Lists of messages, wherever they were saved: alone, inside other data, in a notebook's output or in a guard's log."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from itertools import groupby
from typing import Any

from ...fleet.log_reader import Selection
from ...fleet.run_line import transcript_of
from ...textfile import FilePath, Progress, cleaned, parse_json
from ..messages import has_payload, is_agentchat_message, is_classic_message, with_sound_usage, with_speakers
from .agentchat_console import read_agentchat_prints
from .agentchat_messages import Dumped, chats_of_runs
from .boundaries import doubt_history, split_into_runs
from .chat import Chat, Problems, Recording, billed_chat, joined, mapping, mappings, string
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
            chats.append(classic_chat(kept, problems))
    if not chats:
        raise ValueError('it holds no list of chat messages (objects with their text under "content")')
    return Recording(format, chats, problems.listed())


def classic_chat(listed: Iterable[Mapping[str, Any]], problems: Problems) -> Chat:
    messages = []
    for index, raw in enumerate(listed):
        try:
            messages.append(with_sound_usage(raw))
        except ValueError as error:
            problems.add(f"the usage of message {index} cannot be read, so it is estimated: {error}")
            messages.append({**raw, "usage": None})
    chat = Chat(with_speakers(messages))
    doubt_history(chat.messages, problems)
    return chat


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
    log = Selection([path], progress=progress)
    runs, without_messages = [], 0
    for run in log:
        try:
            messages, charges, is_truncated = transcript_of(run)
        except ValueError as error:
            problems.add(f"skipped {error}")
            continue
        if is_truncated:
            problems.add("a run was too large for one line of the log, so its longest texts and lists are cut")
        if messages:
            is_billed = charges or not run.fields.usage.calls
            runs.append((run.fields, billed_chat(messages, charges) if is_billed else classic_chat(messages, problems)))
        else:
            without_messages += 1
    places = {fields.run_id: place for place, (fields, _) in enumerate(runs)}  # An outer run is logged later.
    chats = []
    for fields, chat in runs:
        outer = next((places[run_id] for run_id in fields.nested_in or () if run_id in places), None)
        chats.append(replace(chat, nested_in=outer, run_id=fields.run_id))
    for problem in log.problems():
        problems.add(problem.removeprefix(f"{path}: "))
    if without_messages:
        problems.add(f"skipped runs that hold no messages: {without_messages:,}; log with Guard(log_messages=True)")
    return Recording("run_log", chats, problems.listed())
