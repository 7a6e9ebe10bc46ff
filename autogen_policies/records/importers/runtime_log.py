"""What `runtime_logging` records: model calls and events, which a file and a database hold alike."""

from __future__ import annotations

import re
from collections.abc import Hashable, Iterable, Mapping
from itertools import chain, pairwise
from typing import Any, NamedTuple

from ...core.message import SYSTEM_ROLES
from ...core.reader import tool_calls
from ...core.text import text_of
from ...core.usage import Amount, Charge
from ...meter.tokens import rough_counter
from ...textfile import parse_json
from ..messages import cost_of
from .boundaries import Delivery, sort_into_chats
from .chat import (
    Chat,
    MessageDict,
    Problems,
    Recording,
    amount_of,
    billed_chat,
    joined,
    mapping,
    mappings,
    spoken,
    string,
    tool_results,
)
from .documents import bad_line, parse_repr

Fingerprint = tuple[object, ...]

_MOST_CHATS_WITH_ONE_TASK = 100
_NEW_SESSION = "Started new session with Session ID"
_FAILURE = "[file_logger] "
# Every agent that is built logs a failure of its own, which loses no message.
_LOST_CALL = "[file_logger] Failed to log chat completion"
_ENTRY = re.compile(r'\{"(?:source_id|invocation_id|client_id|wrapper_id|id)":.*"thread_id":')


def is_runtime_line(line: str) -> bool:
    return line.startswith((_NEW_SESSION, _FAILURE)) or _ENTRY.match(line) is not None


def read_runtime_file(lines: Iterable[tuple[int, str]], problems: Problems) -> Recording:
    chats: list[Chat] = []
    session, previous = LoggingSession(), ""
    for (number, line), (following, _) in pairwise(chain(lines, [(0, "")])):
        line = line.strip()
        # Each `start` in one process adds a handler, so that later lines are written several times.
        if line == previous:
            continue
        previous = line
        if line.startswith(_NEW_SESSION):
            chats, session = joined(chats, session.chats(problems)), LoggingSession()
        elif line.startswith(_LOST_CALL):
            problems.add("AutoGen failed to log a model call, so the usage is too low")
        elif not line.startswith(_FAILURE):
            try:
                _add_line(session, mapping(parse_json(line)))
            except ValueError as error:
                problems.add(bad_line(number, error, is_last=not following))
    return Recording("runtime_file", joined(chats, session.chats(problems)), problems.listed())


def _add_line(session: LoggingSession, entry: Mapping[str, Any]) -> None:
    if "event_name" in entry:
        session.add_event(entry)
    elif "ChatCompletion(" in (response := string(entry.get("response")))[:100]:
        session.add_call({**entry, "response": parse_repr(response)})


class _Completion(NamedTuple):
    """A call that was answered. A cache hit has a reply, and no charge."""

    agent: str
    history: list[Mapping[str, Any]]
    reply: Mapping[str, Any]
    charges: list[Charge]


class LoggingSession:
    """Feed it the entries in order, then call `chats`."""

    def __init__(self) -> None:
        self._entries: list[Delivery | list[Charge]] = []
        self._unaccompanied: list[_Completion] = []
        self._has_messages = False
        self._managers: set[str] = set()
        self._unclaimed: dict[Fingerprint, tuple[list[Charge], bool]] = {}
        self._unsent: dict[tuple[str, Hashable], dict[Hashable, Fingerprint]] = {}
        """By agent name and thread, then by agent id: the reply that was made and is about to be sent."""

    def add_call(self, call: Mapping[str, Any]) -> None:
        """`call` has the fields of a line in the file, with its request and response parsed."""
        if (completion := _completion_of(call)) is None:
            return
        if not self._has_messages:
            self._unaccompanied.append(completion)
            return
        self._entries.append(completion.charges)
        self._unclaimed[_fingerprint(completion.reply)] = completion.charges, "finish_reason" in completion.reply

    def add_event(self, event: Mapping[str, Any]) -> None:
        """`event` has the fields of a line in the file."""
        state = mapping(parse_json(string(event.get("json_state")) or "{}"))
        agent, agent_id, thread = string(event.get("source_name")), _key(event, "source_id"), _key(event, "thread_id")
        if "GroupChatManager" in string(event.get("agent_class")) or state.get("reply_func_name") == "run_chat":
            self._managers.add(agent)
        if event.get("event_name") == "reply_func_executed":  # Only a sync chat logs these.
            # When the last reply function declines, the agent sends its default reply, which is not logged.
            is_default = not state.get("final") and state.get("reply_func_name") == "generate_oai_reply"
            if is_default or (state.get("final") and state.get("reply") is not None):
                self._unsent.setdefault((agent, thread), {})[agent_id] = _fingerprint(_as_dict(state.get("reply")))
        elif event.get("event_name") == "received_message" and state.get("valid", True):
            sender = string(state.get("sender"))
            message = spoken(sender, _as_dict(state.get("message")))
            self._receive(Delivery(sender, agent, message, recipient_id=agent_id, thread=thread))

    def chats(self, problems: Problems) -> list[Chat]:
        managers = self._managers | self._broadcasters()
        deliveries: list[Delivery] = []
        overhead: list[Charge] = []
        for entry in self._entries:
            if isinstance(entry, list):
                overhead += entry
            elif entry.is_selection or entry.sender in managers:  # A manager only passes on what it was sent.
                overhead += entry.charges
            else:
                entry.overhead, overhead = overhead, []
                deliveries.append(entry)
        if deliveries:
            deliveries[-1].aftermath = overhead
        has_calls = any(isinstance(entry, list) for entry in self._entries)
        return joined(
            _rebuilt_chats(self._unaccompanied),
            sort_into_chats(deliveries, managers, has_calls=has_calls, problems=problems),
        )

    def _receive(self, delivery: Delivery) -> None:
        self._has_messages = True
        self._entries.append(delivery)
        said = _fingerprint(delivery.message)
        if unsent := self._unsent.get((delivery.sender, delivery.thread)):
            # Failing a match, it is a default reply, or a hook has changed it.
            delivery.sender_id = next((id for id, reply in unsent.items() if reply == said), next(reversed(unsent)))
            delivery.announced, said = True, unsent.pop(delivery.sender_id)
        if claimed := self._unclaimed.pop(said, None):
            charges, is_cut_short = claimed
            delivery.prompted = True
            delivery.charges = [charge._replace(agent=charge.agent or delivery.sender) for charge in charges]
            charges.clear()  # They are no longer overhead.
            if is_cut_short:
                delivery.message["finish_reason"] = "length"

    def _broadcasters(self) -> set[str]:
        """A manager of the user's own class shows by sending one message to several agents."""
        deliveries = [entry for entry in self._entries if isinstance(entry, Delivery)]
        return {
            one.sender
            for (received, one), (_, two) in pairwise(pairwise(deliveries))
            if received.recipient == one.sender == two.sender
            and one.recipient != two.recipient
            and _fingerprint(received.message) == _fingerprint(one.message) == _fingerprint(two.message)
        }


def _as_dict(message: object) -> Mapping[str, Any]:
    return {"content": message} if isinstance(message, str) else mapping(message)


def _key(event: Mapping[str, Any], name: str) -> Hashable:
    value = event.get(name)
    return value if isinstance(value, int | str) else None


def _completion_of(call: Mapping[str, Any]) -> _Completion | None:
    """None for a call that failed."""
    agent = string(call.get("source_name"))
    asked, answered = mapping(call.get("request")), mapping(call.get("response"))
    choices = mappings(answered.get("choices"))
    if not choices:
        return None
    history, reply = mappings(asked.get("messages")), dict(mapping(choices[0].get("message")))
    if choices[0].get("finish_reason") == "length":
        reply["finish_reason"] = "length"
    if call.get("is_cached"):
        return _Completion(agent, history, reply, [])
    model = string(answered.get("model")) or string(asked.get("model"))
    reported = amount_of(answered.get("usage"), model)
    amount = reported or _estimate(history, reply, model)
    if amount.usd is None:
        # Only then: AutoGen's price list is out of date, and gives 0 for a model that it does not know.
        amount = amount._replace(usd=cost_of(call.get("cost")) or None)
    # AutoGen 0.2 makes up the usage of a stream.
    estimated = reported is None or (bool(asked.get("stream")) and not asked.get("stream_options"))
    return _Completion(agent, history, reply, [Charge(0, agent, model, amount, estimated)])


def _fingerprint(message: Mapping[str, Any]) -> Fingerprint:
    """What stays the same as a message passes from a response into each agent's history."""
    calls = tuple(call.id or call.arguments for call in tool_calls(message))
    return calls or (text_of(message.get("content")).strip(),)


class _Rebuilt(NamedTuple):
    messages: list[MessageDict]
    prints: list[Fingerprint]
    charges: list[Charge]


def _rebuilt_chats(completions: Iterable[_Completion]) -> list[Chat]:
    """Early releases log no messages, but each request holds its chat so far."""
    chats: list[_Rebuilt] = []
    by_task: dict[tuple[Fingerprint, ...], list[_Rebuilt]] = {}
    for completion in completions:
        history = _conversation(completion)
        prints = list(map(_fingerprint, history))
        same_task = by_task.setdefault(tuple(prints[:1]), [])
        recent = reversed(same_task[-_MOST_CHATS_WITH_ONE_TASK:])
        chat = next((chat for chat in recent if prints[: len(chat.prints)] == chat.prints), None)
        if chat is None:
            chats.append(chat := _Rebuilt([], [], []))
            same_task.append(chat)
        chat.charges.extend(charge._replace(message_index=len(history)) for charge in completion.charges)
        # A selection or a summary ends its request with an instruction, and adds no message.
        if not completion.history or completion.history[-1].get("role") != "system":
            history.append(spoken(completion.agent or "assistant", completion.reply))
        chat.messages.extend(history[len(chat.messages) :])
        chat.prints.extend(map(_fingerprint, history[len(chat.prints) :]))
    return [billed_chat(chat.messages, chat.charges) for chat in chats if chat.messages]


def _conversation(completion: _Completion) -> list[MessageDict]:
    """A request's messages, with each batch of tool results as one again."""
    messages: list[MessageDict] = []
    for raw in completion.history:
        role = raw.get("role")
        if role == "tool":
            if not messages or messages[-1]["role"] != "tool":
                messages.append({"role": "tool", "tool_responses": []})
            messages[-1]["tool_responses"].append({**raw, "content": text_of(raw.get("content"))})
        elif role not in SYSTEM_ROLES:
            own = completion.agent if role == "assistant" else ""
            messages.append(spoken(string(raw.get("name")) or own or string(role), raw))
    return [tool_results("tool", m["tool_responses"]) if m["role"] == "tool" else m for m in messages]


def _estimate(history: list[Mapping[str, Any]], reply: Mapping[str, Any], model: str) -> Amount:
    count = rough_counter(model)

    def size(message: Mapping[str, Any]) -> int:
        return count(text_of(message.get("content")) + "".join(call.arguments for call in tool_calls(message)))

    usage = {"prompt_tokens": sum(map(size, history)), "completion_tokens": size(reply)}
    return amount_of(usage, model) or Amount(calls=1)
