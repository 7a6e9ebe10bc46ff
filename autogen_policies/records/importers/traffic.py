"""Sorts the messages that passed between agents into chats.

Neither the console nor `runtime_logging` says where a chat begins or ends. Both give a series of deliveries, so a chat
is recognised by its shape: two agents who take turns, or members who all write to one manager. A delivery that fits no
chat opens one. A chat that lies between two messages of another is nested in it.

When in doubt, split: two chats taken for one would claim the whole second chat as a saving.
"""

from __future__ import annotations

from collections import defaultdict, deque
from collections.abc import Collection, Hashable, Iterable
from dataclasses import dataclass, field
from itertools import islice
from operator import attrgetter

from ...core.code import exit_code
from ...core.reader import tool_calls
from ...core.text import text_of
from ...core.usage import Charge
from ...textfile import MAX_DEPTH
from .chat import Chat, MessageDict, Problems, billed_chat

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
    """Marked as a reply, by a mark that every reply of its chat would have."""
    prompted: bool = False
    """Marked as a reply, by a mark that only some replies have."""
    follows_a_start: bool = False
    """AutoGen has just said that a chat starts, though that one may be silent."""
    follows_an_ending: bool = False
    """AG2 has just said that a chat ended, though not which."""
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


class _Draft:
    """A chat while it is being gathered."""

    def __init__(self, first: Delivery, number: int, position: int, is_group: bool) -> None:
        self.first = first
        self.number = number
        self.began = self.latest = position
        self.deliveries: list[Delivery] = []
        self.charges: list[Charge] = []
        self.place: tuple[_Draft, int] | None = None
        """The chat that it is nested in, and the index of the message that it led to."""
        self._is_group = is_group
        self._announces = False
        self._ids: dict[str, Hashable] = {}
        self._said_by_opener: set[str] = set()

    def add(self, delivery: Delivery, position: int) -> None:
        self.bill(delivery.charges)
        if self.deliveries and delivery.sender == self.first.sender:
            self._said_by_opener.add(_text(delivery))
        self.deliveries.append(delivery)
        self.bill(delivery.aftermath)
        self.latest = position
        self.place = None  # If it goes on after the other chat did, the two run side by side.
        self._announces |= delivery.announced
        self._ids |= _ids(delivery)

    def bill(self, charges: Iterable[Charge]) -> None:
        self.charges += (charge._replace(message_index=len(self.deliveries)) for charge in charges)

    def has_agents_of(self, delivery: Delivery) -> bool:
        """Agents with the same names may be in several chats at once, which only ids and threads tell apart."""
        ids = _ids(delivery).items()
        return delivery.thread == self.first.thread and all(self._ids.get(name, id) == id for name, id in ids)

    def goes_on_with(self, delivery: Delivery, position: int, problems: Problems) -> bool:
        if not self._is_group and delivery.sender != self.deliveries[-1].recipient:
            return False
        is_opener, calls = delivery.sender == self.first.sender, tool_calls(delivery.message)
        if is_opener and delivery.follows_a_start and self.first.follows_a_start:  # The next of a series.
            if delivery.announced and not delivery.follows_an_ending:
                problems.guess(f"a new chat begins at {delivery.sender}'s", _text(delivery))
            return False
        if delivery.announced or self._announces:
            return delivery.announced
        if delivery.prompted:
            return True
        if is_opener and self._is_new_task(delivery, position):
            return False
        if delivery.follows_a_start:
            problems.guess(f"a chat that printed nothing was nested before {delivery.sender}'s", _text(delivery))
        elif calls and len(self.deliveries) == 2 and tool_calls(self.first.message):
            problems.guess(f"a chat that opened with a call goes on with {delivery.sender}'s call of", calls[0].name)
        return True

    def _is_new_task(self, delivery: Delivery, position: int) -> bool:
        """The agent that opened the chat says what no automatic reply would, where the chat could have ended."""
        text, calls = _text(delivery), tool_calls(delivery.message)
        is_talk = text and delivery.message["role"] == "user" and exit_code(text) is None
        if not is_talk and not (calls and tool_calls(self.first.message)):
            return False
        if (is_talk and text == _text(self.first)) or self.place:
            return True
        if delivery.follows_an_ending and position == self.latest + 1:
            return True
        is_news = bool(calls) or ("TERMINATE" not in text and text not in self._said_by_opener)
        return is_news and _text(self.deliveries[-1]).endswith("TERMINATE")


def sort_into_chats(
    deliveries: Iterable[Delivery], managers: Collection[str], *, has_calls: bool, problems: Problems
) -> list[Chat]:
    """With `has_calls`, the record shows every model call, so a chat with none cost nothing."""
    drafts: list[_Draft] = []
    by_agents: dict[frozenset[str], deque[_Draft]] = defaultdict(lambda: deque(maxlen=_MOST_CHATS_AT_ONCE))
    draft = None
    for position, delivery in enumerate(deliveries):
        agents = delivery.recipient, delivery.sender
        manager = next((name for name in agents if name in managers), None)
        alike = by_agents[frozenset(agents if manager is None else [manager])]
        previous, draft = draft, _continued(alike, delivery, position, problems)
        if draft is None:
            drafts.append(draft := _Draft(delivery, len(drafts), position, is_group=manager is not None))
            alike.appendleft(draft)
            (previous or draft).bill(delivery.overhead)  # Calls between two chats summarised the first.
        else:
            _note_nested(draft, drafts)
            draft.bill(delivery.overhead)
        draft.add(delivery, position)
    _check_depth(drafts)
    return [_finished(draft, has_calls) for draft in reversed(drafts)][::-1]


def _continued(alike: Iterable[_Draft], delivery: Delivery, position: int, problems: Problems) -> _Draft | None:
    for draft in alike:
        if draft.has_agents_of(delivery):
            if draft.goes_on_with(delivery, position, problems):
                return draft
            if not delivery.announced:
                break
    return None


def _note_nested(outer: _Draft, drafts: list[_Draft]) -> None:
    for draft in islice(reversed(drafts), _MOST_CHATS_AT_ONCE):
        if draft.began <= outer.latest:
            break
        # A chat of the same agents, or on another thread, is running beside this one.
        is_twin = (draft.first.sender, draft.first.recipient) == (outer.first.sender, outer.first.recipient)
        if draft.place is None and draft.first.thread == outer.first.thread and not is_twin:
            draft.place = outer, len(outer.deliveries)


def _check_depth(drafts: list[_Draft]) -> None:
    depths: list[int] = []
    for draft in drafts:
        depths.append(depths[draft.place[0].number] + 1 if draft.place else 0)
        if depths[-1] > MAX_DEPTH:
            raise ValueError(f"chats are nested more than {MAX_DEPTH} levels deep")


def _finished(draft: _Draft, has_calls: bool) -> Chat:
    """Call it on inner chats first: each hands its calls to the chat around it."""
    charges = sorted(draft.charges, key=attrgetter("message_index"))
    messages = [delivery.message for delivery in draft.deliveries]
    if draft.place is None:
        return billed_chat(messages, charges if has_calls else None)
    outer, index = draft.place
    outer.charges[:0] = (charge._replace(message_index=index) for charge in charges)
    return billed_chat(messages, charges if has_calls else None, outer.number)


def _ids(delivery: Delivery) -> dict[str, Hashable]:
    pairs = (delivery.sender, delivery.sender_id), (delivery.recipient, delivery.recipient_id)
    return {name: id for name, id in pairs if id is not None}


def _text(delivery: Delivery) -> str:
    return text_of(delivery.message.get("content")).strip()
