"""The file that `runtime_logging.start(logger_type="file")` writes: JSON lines among the logger's own remarks."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping
from itertools import chain, pairwise
from typing import Any

from ...textfile import parse_json
from .chat import Chat, Problems, Recording, joined, mapping, string
from .completions import completion_of
from .documents import bad_line
from .python_repr import parse_repr
from .runtime_events import Session

_NEW_SESSION = "Started new session with Session ID"
_FAILURE = "[file_logger] "
# Every agent that is built logs a failure of its own, which loses no message.
_LOST_CALL = "[file_logger] Failed to log chat completion"
_ENTRY = re.compile(r'\{"(?:source_id|invocation_id|client_id|wrapper_id|id)":.*"thread_id":')


def is_runtime_line(line: str) -> bool:
    return line.startswith((_NEW_SESSION, _FAILURE)) or _ENTRY.match(line) is not None


def read_runtime_file(lines: Iterable[tuple[int, str]], problems: Problems) -> Recording:
    chats: list[Chat] = []
    session, previous = Session(), ""
    for (number, line), (following, _) in pairwise(chain(lines, [(0, "")])):
        line = line.strip()
        # Each `start` in one process adds a handler, so that later lines are written several times.
        if line == previous:
            continue
        previous = line
        if line.startswith(_NEW_SESSION):
            chats, session = joined(chats, session.chats(problems)), Session()
        elif line.startswith(_LOST_CALL):
            problems.add("AutoGen failed to log a model call, so the usage is too low")
        elif not line.startswith(_FAILURE):
            try:
                _add(session, mapping(parse_json(line)))
            except ValueError as error:
                problems.add(bad_line(number, error, is_last=not following))
    return Recording("runtime_file", joined(chats, session.chats(problems)), problems.listed())


def _add(session: Session, entry: Mapping[str, Any]) -> None:
    if "event_name" in entry:
        session.add_event(entry, mapping(parse_json(string(entry.get("json_state")) or "{}")))
    elif "ChatCompletion(" in (response := string(entry.get("response")))[:100]:
        agent, request = string(entry.get("source_name")), entry.get("request")
        if completion := completion_of(agent, request, parse_repr(response), entry.get("is_cached"), entry.get("cost")):
            session.add_completion(completion)
