"""The SQLite databases of `runtime_logging` and of AutoGen Studio, whose tables differ from release to release."""

from __future__ import annotations

import heapq
import sqlite3
from collections import defaultdict, deque
from collections.abc import Iterator, Mapping
from contextlib import closing
from pathlib import Path
from typing import Any

from ...core.text import shorten
from ...core.usage import Charge
from ...textfile import MAX_LINE_BYTES, FilePath, Progress, parse_json
from ..messages import is_agentchat_message
from .agentchat_messages import from_agentchat
from .chat import Chat, MessageDict, Problems, Recording, amount_of, billed_chat, mapping, mappings, spoken, string
from .runtime_log import LoggingSession

SIGNATURE = b"SQLite format 3\0"

Row = dict[str, Any]

_CALL_SOURCE = "llm_call_event"
_FATES = {"ERROR": "failed", "STOPPED": "was stopped", "ACTIVE": "is unfinished"}


class _Database:
    """The rows of each table. `progress` hears of each row's share of the file."""

    def __init__(self, connection: sqlite3.Connection, size: int, progress: Progress | None) -> None:
        self._connection = connection
        self._progress = progress
        # Not views: one could compute for ever.
        self.tables = {name for (name,) in connection.execute("SELECT name FROM sqlite_master WHERE type = 'table'")}
        large = self.tables & {"chat_completions", "events", "agents", "message", "run"}
        count = sum(connection.execute(f"SELECT count(*) FROM {table}").fetchone()[0] for table in large)
        self._row_bytes = size // max(count, 1)

    def rows(self, table: str) -> Iterator[Row]:
        """In the order of writing. A table that this release lacks has none."""
        if table not in self.tables:
            return
        cursor = self._connection.execute(f"SELECT * FROM {table} ORDER BY rowid")
        columns = [column[0] for column in cursor.description]
        for row in cursor:
            yield dict(zip(columns, row, strict=True))
            if self._progress:
                self._progress(self._row_bytes)


def read_database(path: FilePath, problems: Problems, progress: Progress | None) -> Recording:
    file = Path(path).resolve()
    try:
        with closing(sqlite3.connect(f"{file.as_uri()}?mode=ro", uri=True)) as connection:
            connection.text_factory = lambda data: data.decode("utf-8", "replace")
            database = _Database(connection, file.stat().st_size, progress)
            if "chat_completions" in database.tables:
                return _read_runtime_log(database, problems)
            if "message" in database.tables:
                return _read_studio(database, problems)
    except sqlite3.Error as error:
        raise ValueError(f"the SQLite database cannot be read: {error}") from None
    raise ValueError(
        "a SQLite database, but it has no chat_completions table, as runtime_logging's has, nor Studio's message table"
    )


def _json_in(row: Row, column: str) -> Any:
    text = string(row.get(column)) or "null"
    if len(text) > MAX_LINE_BYTES:
        raise ValueError(f"its {column} is longer than the limit of {MAX_LINE_BYTES:,} characters")
    return parse_json(text)


def _read_runtime_log(database: _Database, problems: Problems) -> Recording:
    names = {(agent.get("session_id"), agent.get("wrapper_id")): agent.get("name") for agent in database.rows("agents")}
    session = LoggingSession()
    # The tables share only a clock. On a tie the call comes first, since its message follows it.
    tables = database.rows("chat_completions"), database.rows("events")
    for row in heapq.merge(*tables, key=lambda row: string(row.get("end_time") or row.get("timestamp"))):
        try:
            if "event_name" in row:
                session.add_event({**row, "agent_class": row.get("agent_class_name")})
            else:
                agent = row.get("source_name") or names.get((row.get("session_id"), row.get("wrapper_id")))
                parsed = {column: _json_in(row, column) for column in ("request", "response")}
                session.add_call({**row, **parsed, "source_name": agent})
        except ValueError as error:
            table = "events" if "event_name" in row else "chat_completions"
            problems.add(f"row {row.get('id')} of {table} was skipped: {error}")
    return Recording("runtime_database", session.chats(problems), problems.listed())


def _read_studio(database: _Database, problems: Problems) -> Recording:
    """Since Studio 0.4 a row holds one AgentChat message. Before, one row held a whole classic chat."""
    chats: list[Chat] = []
    runs: dict[object, list[Mapping[str, Any]]] = defaultdict(list)
    for row in database.rows("message"):
        try:
            if "config" in row:
                if not is_agentchat_message(item := _json_in(row, "config")):
                    raise ValueError("it holds no message")
                runs[row.get("run_id") or row.get("session_id")].append(item)
            elif said := mappings(mapping(_json_in(row, "meta")).get("messages")):
                chats.append(Chat([spoken(string(one.get("sender")), mapping(one.get("message"))) for one in said]))
        except ValueError as error:
            problems.add(f"row {row.get('id')} of message was skipped: {error}")
    numbers = {}
    for run, dumped in runs.items():
        if (chat := _studio_chat(dumped, problems)).messages:
            chats.append(chat)
            numbers[run] = len(chats)
    for row in database.rows("run"):
        if fate := _FATES.get(string(row.get("status")).upper()):
            place = f"chat {numbers[row.get('id')]}" if row.get("id") in numbers else "no messages"
            cause = shorten(string(row.get("error_message")).partition("\n")[0], 200)
            problems.add(f"run {row.get('id')} ({place}) {fate}" + f": {cause}" * bool(cause))
    if not chats:
        raise ValueError("AutoGen Studio's database, but no run in it has a message")
    return Recording("studio_database", chats, problems.listed())


def _studio_chat(dumped: list[Mapping[str, Any]], problems: Problems) -> Chat:
    messages: list[MessageDict] = []
    calls: list[Charge] = []
    for item in dumped:
        if item.get("source") != _CALL_SOURCE and item.get("type") != "LLMCallEventMessage":
            messages += filter(None, [from_agentchat(item)])
        elif call := _call(item):
            calls.append(call)
        else:
            problems.add("a model call has no token counts, so the usage may be too low")
    charges = sorted(_placed(calls, messages), key=lambda charge: charge.message_index)
    return billed_chat(messages, charges or None)


def _call(item: Mapping[str, Any]) -> Charge | None:
    try:
        event = mapping(parse_json(string(item.get("content"))))
    except ValueError:
        return None
    response = mapping(event.get("response"))
    model = string(response.get("model"))
    amount = amount_of(response.get("usage"), model) or amount_of(event, model)
    return Charge(0, "", model, amount) if amount else None


def _placed(calls: list[Charge], messages: list[MessageDict]) -> Iterator[Charge]:
    """Studio saves a call before or after the message that it wrote, so the two are matched by their token counts.

    A call that wrote no message, such as a speaker selection, goes with the next one that did.
    """
    unclaimed: dict[tuple[int, int], deque[Charge]] = defaultdict(deque)
    for index, message in enumerate(messages):
        if amount := amount_of(message.get("usage")):
            unclaimed[amount[:2]].append(Charge(index, message["name"], "", amount))
    overhead: list[Charge] = []
    for call in calls:
        if waiting := unclaimed.get(call.amount[:2]):
            written = waiting.popleft()
            yield from (charge._replace(message_index=written.message_index) for charge in overhead)
            yield written._replace(model=call.model, amount=call.amount)
            overhead = []
        else:
            overhead.append(call._replace(agent="manager"))
    yield from (charge._replace(message_index=len(messages)) for charge in overhead)
    for waiting in unclaimed.values():  # A streamed call leaves no event.
        yield from waiting
