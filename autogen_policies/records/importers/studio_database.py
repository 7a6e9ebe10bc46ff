"""AutoGen Studio's database. Since 0.4 a row holds one AgentChat message; before, one row held a whole classic chat."""

from __future__ import annotations

from collections import defaultdict, deque
from collections.abc import Iterator, Mapping
from typing import Any

from ...core.text import shorten
from ...core.usage import Charge
from ...textfile import parse_json
from .agentchat_messages import from_agentchat
from .chat import Chat, MessageDict, Problems, Recording, amount_of, billed_chat, mapping, mappings, string
from .completions import spoken
from .database import Database, Row, json_in
from .task_result import is_agentchat_message

_CALL_SOURCE = "llm_call_event"
_FATES = {"ERROR": "failed", "STOPPED": "was stopped", "ACTIVE": "is unfinished"}


def read_studio_database(database: Database, problems: Problems) -> Recording:
    chats: list[Chat] = []
    runs: dict[object, list[Mapping[str, Any]]] = defaultdict(list)
    for row in database.rows("message"):
        try:
            if "config" in row:
                runs[row.get("run_id") or row.get("session_id")].append(_dumped(row))
            elif said := mappings(mapping(json_in(row, "meta")).get("messages")):
                chats.append(Chat([spoken(string(one.get("sender")), mapping(one.get("message"))) for one in said]))
        except ValueError as error:
            problems.add(f"row {row.get('id')} of message was skipped: {error}")
    numbers = {}
    for run, dumped in runs.items():
        if (chat := _chat(dumped, problems)).messages:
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


def _dumped(row: Row) -> Mapping[str, Any]:
    dumped = mapping(json_in(row, "config"))
    if not is_agentchat_message(dumped):
        raise ValueError("it holds no message")
    return dumped


def _chat(dumped: list[Mapping[str, Any]], problems: Problems) -> Chat:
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
        if amount := amount_of(message.get("usage"), ""):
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
