"""Decides where each chat begins and ends, for every format whose file does not say.

A classic record is a series of deliveries. A chat is recognised by its shape: two agents who write to each other, or
members who all write to one manager. A delivery that fits no chat opens one, and a chat that lies between two messages
of another is nested in it. An AgentChat record is a series of messages, in which each run begins with its task.

The readers only pass on the signs that their format has. Where the signs leave a boundary open, the choice is reported
as a guess. It leans towards a split, because two chats taken for one would claim the whole second chat as a saving.
"""

from __future__ import annotations

from collections import defaultdict, deque
from collections.abc import Collection, Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import chain, islice, pairwise
from typing import Any, NamedTuple

from ...core.message import SYSTEM_ROLES
from ...core.reader import exit_code, tool_calls
from ...core.text import text_of
from ...core.usage import Charge
from ...textfile import MAX_DEPTH
from .chat import Chat, MessageDict, Problems, billed_chat, string

# The temporary agents of "auto" speaker selection.
_SELECTORS = frozenset({"checking_agent", "speaker_selection_agent"})
_MOST_CHATS_AT_ONCE = 256


@dataclass
class Delivery:
    """One message, as its recipient got it. Ids and threads are None where the record has none."""

    sender: str
    recipient: str
    message: MessageDict
    announced: bool = False
    """It has a mark that every reply in its chat would have, such as "Next speaker". No mark then suggests a task."""
    called_after: Delivery | None = None
    """The message after which a manager named this sender as the next speaker."""
    prompted: bool = False
    """It has a mark that only some replies have, such as "USING AUTO REPLY". No mark then says nothing."""
    follows_a_start: bool = False
    """AutoGen has just said that a chat starts, though that one may be silent."""
    follows_an_ending: bool = False
    """AutoGen has just said that a chat ended, though not which."""
    in_a_tool: bool = False
    """A tool has just started to run, and this is not its result."""
    sender_id: Hashable = None
    recipient_id: Hashable = None
    thread: Hashable = None
    charges: list[Charge] = field(default_factory=list)
    """The calls that wrote it."""
    overhead: list[Charge] = field(default_factory=list)
    """Other calls since the delivery before: a speaker selection, or the summary of a chat that has ended."""
    aftermath: list[Charge] = field(default_factory=list)
    """Calls that no further delivery followed."""

    @property
    def is_selection(self) -> bool:
        return self.sender in _SELECTORS and self.recipient in _SELECTORS

    @property
    def ids(self) -> dict[str, Hashable]:
        pairs = (self.sender, self.sender_id), (self.recipient, self.recipient_id)
        return {name: id for name, id in pairs if id is not None}


class _Choice(NamedTuple):
    goes_on: bool
    is_guess: bool = False


_GOES_ON, _MAY_GO_ON, _IS_NEW, _MAY_BE_NEW = _Choice(True), _Choice(True, True), _Choice(False), _Choice(False, True)


class _Draft:
    """A classic chat while it is being gathered."""

    def __init__(self, first: Delivery, number: int, position: int, is_group: bool) -> None:
        self.first = self.last = first
        self.number = number
        self.began = self.latest = position
        self.messages: list[MessageDict] = []
        self.charges: list[Charge] = []
        self.place: tuple[_Draft, int] | None = None
        """The chat that it is nested in, and the index of the message that it led to."""
        self._is_group = is_group
        self._announces = self._has_asides = False
        self._ids: dict[str, Hashable] = {}
        self._openers_replies: dict[str, bool] = {}
        """The opener's replies so far ("" for a call, a result or a blank), and whether each was `prompted`."""

    def add(self, delivery: Delivery, position: int) -> None:
        self.bill(delivery.charges)
        if self.messages and delivery.sender == self.first.sender:
            self._openers_replies[_talk(delivery.message)] = delivery.prompted
        self._has_asides = bool(self.messages) and delivery.sender == self.last.sender
        self.messages.append(delivery.message)
        self.bill(delivery.aftermath)
        self.last, self.latest = delivery, position
        self.place = None  # If it goes on after the other chat did, the two run side by side.
        self._announces |= delivery.announced
        self._ids |= delivery.ids

    def bill(self, charges: Iterable[Charge]) -> None:
        self.charges += (charge._replace(message_index=len(self.messages)) for charge in charges)

    def has_agents_of(self, delivery: Delivery) -> bool:
        """Agents with the same names may be in several chats at once, which only ids and threads tell apart."""
        ids = delivery.ids.items()
        return delivery.thread == self.first.thread and all(self._ids.get(name, id) == id for name, id in ids)

    def awaits(self, delivery: Delivery) -> bool:
        """Whether it answers this chat's call of a tool or of a speaker, whatever ran in between."""
        if _is_result(delivery.message):
            return bool(tool_calls(self.last.message))
        return delivery.called_after is self.last

    def choice_on(self, delivery: Delivery, position: int, is_answered: bool) -> _Choice:
        """Whether a delivery between this chat's agents is its next message. Stronger signs come first."""
        is_opener = delivery.sender == self.first.sender
        has_ended = delivery.follows_an_ending and position == self.latest + 1
        if _is_result(delivery.message):
            return _GOES_ON
        if delivery.in_a_tool and (tool_calls(self.last.message) or (is_opener and self.first.in_a_tool)):
            return _IS_NEW
        if is_opener and delivery.follows_a_start and self.first.follows_a_start:  # The next of a series.
            return _Choice(False, is_guess=delivery.announced and not has_ended)
        if delivery.announced and not delivery.called_after:
            return _GOES_ON
        if delivery.sender == self.last.sender and not self._is_group:
            if has_ended or delivery.follows_a_start or self.place or _is_closing(self.last.message):
                return _IS_NEW
            # An agent may `send` several messages in one turn, but the first message of a chat is answered.
            if is_answered and not (self._has_asides or delivery.prompted):
                return _Choice(False, is_guess=not (is_opener or self._announces))
            return _Choice(True, is_guess=is_opener and not self._has_asides)
        if self._announces and not delivery.announced:
            return _IS_NEW if self._is_group or is_opener or is_answered else _GOES_ON
        if delivery.prompted:
            return _GOES_ON
        if is_opener and (_talk(delivery.message) or tool_calls(delivery.message)):
            return _IS_NEW if has_ended or self.place else self._choice_on_opener(delivery)
        if has_ended and _talk(delivery.message) and _is_closing(self.last.message):
            return _IS_NEW
        is_in_doubt = delivery.follows_a_start or (has_ended and bool(_talk(delivery.message)))
        return _Choice(True, is_guess=is_in_doubt and not delivery.announced)

    def _choice_on_opener(self, delivery: Delivery) -> _Choice:
        """The agent that opened the chat speaks in its turn, and nothing says whether that is a reply or a task."""
        talk, follows_closing = _talk(delivery.message), _is_closing(self.last.message)
        is_news = "TERMINATE" not in talk and not (talk and talk in self._openers_replies)
        is_talker = any(self._openers_replies)
        if delivery.announced:
            # A manager names the next speaker even if that one then ends the chat instead of speaking.
            is_task = talk == _talk(self.first.message) or (follows_closing and is_news and not is_talker)
            return _MAY_BE_NEW if talk and is_task else _GOES_ON
        if talk and talk == _talk(self.first.message):
            return _IS_NEW
        if follows_closing and is_news:
            # It may also be a `send` that takes the chat up again, or a person whose prompt a notebook did not keep.
            return _Choice(False, is_guess=not delivery.follows_a_start)
        if not talk:
            return _MAY_BE_NEW if tool_calls(self.first.message) else _GOES_ON
        # Until now the opener's replies had no text, or were all marked, so this unmarked text may be a task.
        is_unusual = self._openers_replies and (not is_talker or all(self._openers_replies.values()))
        return _MAY_GO_ON if delivery.follows_a_start or (is_unusual and is_news) else _GOES_ON


def sort_into_chats(
    deliveries: Sequence[Delivery], managers: Collection[str], *, has_calls: bool, problems: Problems
) -> list[Chat]:
    """A classic record's chats. With `has_calls`, it shows every model call, so a chat with none cost nothing."""
    venues = _venues(deliveries, managers)
    next_senders: dict[frozenset[str], str] = {}
    is_answered = []
    for delivery, venue in zip(reversed(deliveries), reversed(venues), strict=True):
        is_answered.append(next_senders.get(venue, delivery.sender) != delivery.sender)
        next_senders[venue] = delivery.sender
    drafts: list[_Draft] = []
    by_venue: dict[frozenset[str], deque[_Draft]] = defaultdict(lambda: deque(maxlen=_MOST_CHATS_AT_ONCE))
    previous = None
    for position, (delivery, venue) in enumerate(zip(deliveries, venues, strict=True)):
        alike = by_venue[venue]
        draft = _candidate(alike, delivery)
        choice = draft.choice_on(delivery, position, is_answered[-1 - position]) if draft else _IS_NEW
        if choice.is_guess:
            _report(choice, delivery.sender, delivery.message, problems)
        if draft and choice.goes_on:
            alike.remove(draft)
            _note_nested(draft, drafts)
            draft.bill(delivery.overhead)
        else:
            drafts.append(draft := _Draft(delivery, len(drafts), position, is_group=len(venue) == 1))
            (previous or draft).bill(delivery.overhead)  # Calls between two chats summarised the first.
        alike.appendleft(previous := draft)
        draft.add(delivery, position)
    return _finished(drafts, has_calls)


def split_into_runs(
    dumped: Iterable[Mapping[str, Any]], problems: Problems, members: Collection[str] = ()
) -> Iterator[list[Mapping[str, Any]]]:
    """AgentChat's messages, run by run. `members` are the team's agents, where the file names them.

    A task comes from "user", unless its program named another source. So does a `UserProxyAgent` of that name.
    """
    run: list[Mapping[str, Any]] = []
    repliers: set[str] = set()
    for item in dumped:
        source = string(item.get("source"))
        if repliers and source not in repliers:
            choice = _choice_on_task(item, run, members)
            if choice.is_guess:
                _report(choice, source, item, problems)
            if not choice.goes_on:
                yield run
                run, repliers = [], set()
        run.append(item)
        if source not in ("user", run[0].get("source")):
            repliers.add(source)
    yield run


def _choice_on_task(item: Mapping[str, Any], run: list[Mapping[str, Any]], members: Collection[str]) -> _Choice:
    """Whether a message belongs to a run, when it comes from the source of the task or from a new one."""
    previous, source, kind = run[-1], item.get("source"), string(item.get("type"))
    is_awaited = previous.get("type") in ("UserInputRequestedEvent", "ToolCallRequestEvent")
    if is_awaited or item.get("models_usage") or kind.endswith(("Event", "SummaryMessage", "StopMessage")):
        return _GOES_ON
    is_opener = source in ("user", run[0].get("source"))
    kinds = [] if is_opener else [earlier.get("type") for earlier in run]
    if kinds.count("ToolCallRequestEvent") > kinds.count("ToolCallExecutionEvent"):  # A team that a tool holds.
        return _GOES_ON
    if members and source not in members:
        return _Choice(False, is_guess=not is_opener)
    said = string(previous.get("content"))
    has_ended = "TERMINATE" in said[-100:]
    if source == "user":
        if members:
            return _MAY_BE_NEW if has_ended else _MAY_GO_ON
        return _IS_NEW if has_ended or previous.get("target") == "user" else _MAY_BE_NEW
    # Where the replies carry their usage, a source that has none is no model.
    is_unbilled = not members and not run[0].get("models_usage") and any(one.get("models_usage") for one in run[:9])
    may_be_task = is_unbilled and kind == run[0].get("type")
    if is_opener:
        return _MAY_BE_NEW if has_ended or may_be_task else _GOES_ON
    if may_be_task and has_ended:
        return _MAY_BE_NEW
    return _MAY_GO_ON if may_be_task and "```" not in said else _GOES_ON  # After code, it is an executor.


def doubt_history(messages: Sequence[MessageDict], problems: Problems) -> None:
    """Warn where a list may hold a second chat, as `clear_history=False` or appending to a file leaves it."""
    turns = [message for message in messages if message.get("role") not in SYSTEM_ROLES]
    speakers = [message.get("name") or message.get("role") for message in turns]
    for place in (place for place, speaker in enumerate(speakers) if place and speaker == speakers[0]):
        previous, message = turns[place - 1 : place + 1]
        if (talk := _talk(message)) or (tool_calls(message) and tool_calls(turns[0])):
            if _is_closing(previous) and "TERMINATE" not in talk:
                _report(_MAY_GO_ON, string(speakers[0]), message, problems)
            elif talk:  # An opener that joins in the talk may well answer a TERMINATE too.
                return


def _report(choice: _Choice, speaker: str, message: Mapping[str, Any], problems: Problems) -> None:
    calls = tool_calls(message)
    what = f"{'the same chat goes on' if choice.goes_on else 'a new chat begins'} at {speaker}'s"
    problems.guess(what + " call of" * bool(calls), calls[0].name if calls else text_of(message.get("content")))


def _venues(deliveries: Sequence[Delivery], managers: Collection[str]) -> list[frozenset[str]]:
    """For each delivery, its manager or else its pair of agents.

    A manager that the record does not name shows by being written to twice running by agents that it never answers.
    """
    routes = {(delivery.sender, delivery.recipient) for delivery in deliveries}
    one_way = {route for route in routes if route[::-1] not in routes}
    listeners = {
        two.recipient
        for one, two in pairwise(deliveries)
        if one.recipient == two.recipient and not two.follows_a_start
        if {(one.sender, one.recipient), (two.sender, two.recipient)} <= one_way
    }

    def venue(sender: str, recipient: str) -> frozenset[str]:
        if recipient in managers or (recipient in listeners and (sender, recipient) in one_way):
            return frozenset([recipient])
        return frozenset([sender] if sender in managers else [sender, recipient])

    return [venue(delivery.sender, delivery.recipient) for delivery in deliveries]


def _candidate(alike: Collection[_Draft], delivery: Delivery) -> _Draft | None:
    """The chat that waits for this delivery, or else the latest between the same agents."""
    is_answer = delivery.called_after or _is_result(delivery.message)
    waiting = (draft for draft in alike if draft.awaits(delivery)) if is_answer else ()
    return next((draft for draft in chain(waiting, alike) if draft.has_agents_of(delivery)), None)


def _note_nested(outer: _Draft, drafts: list[_Draft]) -> None:
    for draft in islice(reversed(drafts), _MOST_CHATS_AT_ONCE):
        if draft.began <= outer.latest:
            break
        # A chat of the same agents, or on another thread, is running beside this one, unless a tool holds it.
        is_twin = (draft.first.sender, draft.first.recipient) == (outer.first.sender, outer.first.recipient)
        is_held = bool(tool_calls(outer.last.message))
        if draft.place is None and draft.first.thread == outer.first.thread and (is_held or not is_twin):
            draft.place = outer, len(outer.messages)


def _finished(drafts: list[_Draft], has_calls: bool) -> list[Chat]:
    depths: list[int] = []
    for draft in drafts:
        depths.append(depths[draft.place[0].number] + 1 if draft.place else 0)
        if depths[-1] > MAX_DEPTH:
            raise ValueError(f"chats are nested more than {MAX_DEPTH} levels deep")
    chats = []
    for draft in reversed(drafts):  # Inner chats first, since each hands its calls to the chat around it.
        charges = sorted(draft.charges, key=lambda charge: charge.message_index)
        outer, index = draft.place or (None, 0)
        if outer:
            outer.charges[:0] = (charge._replace(message_index=index) for charge in charges)
        chats.append(billed_chat(draft.messages, charges if has_calls else None, outer.number if outer else None))
    return chats[::-1]


def _is_closing(message: MessageDict) -> bool:
    return text_of(message.get("content")).rstrip().endswith("TERMINATE")


def _is_result(message: MessageDict) -> bool:
    return message.get("role") in ("tool", "function")


def _talk(message: MessageDict) -> str:
    """The text of a message that could be a task: no call, no result and no output of code."""
    text = text_of(message.get("content")).strip()
    return "" if _is_result(message) or tool_calls(message) or exit_code(text) is not None else text
