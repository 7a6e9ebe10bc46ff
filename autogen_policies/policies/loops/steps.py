"""The calls of one message, paired with what came back, in memory that does not grow with the chat."""

from __future__ import annotations

import json
from collections import OrderedDict, deque
from collections.abc import Iterable, Set
from contextlib import suppress
from typing import TypeVar

from ...core.message import CODE, Call, Message, Result
from ...core.text import shorten
from ...wording.calls import makes_something, purpose_of
from ...wording.outputs import invites_retry, is_failure, is_under_way, steady, without_receipts
from ...wording.remark import figures_of, stems_of

_MOST_AWAITED = 8
_REMEMBERED = 64
_WORDS_KEPT = 8192
_canonical_json = json.JSONEncoder(sort_keys=True, ensure_ascii=False).encode

K = TypeVar("K")
V = TypeVar("V")


class Step:
    """One message's calls. A parallel batch is one step, and calls that are alike count once in it."""

    def __init__(self, index: int, calls: tuple[Call, ...]) -> None:
        self.index = index
        self.calls = calls
        self.keys = {id(call): identity(call) for call in calls}
        self.asked = frozenset(self.keys.values())
        self.purposes = {purpose_of(call) for call in calls}
        self.is_code = calls[0].is_code
        self.passes_on_work = False
        self.results: list[Result] = []
        self.answered_at = index
        self._exact: set[tuple[int | None, str]] = set()
        self._masked: set[tuple[int | None, int]] | None = None

    def add(self, result: Result, index: int) -> None:
        self.results.append(result)
        self.answered_at = index
        self._exact.add((self.keys.get(id(result.call)), result.text))
        self._masked = None

    def gave_the_same_as(self, other: Step) -> bool:
        return self._exact == other._exact or self._essences() == other._essences()

    def _essences(self) -> set[tuple[int | None, int]]:
        """Masking is the costly part, so it waits until a call has come twice with unequal results."""
        if self._masked is None:
            self._masked = {(self.keys.get(id(got.call)), hash(_essence(got))) for got in self.results}
        return self._masked

    @property
    def text(self) -> str:
        if len(self.results) == 1:
            return self.results[0].text
        return "\n".join(dict.fromkeys(result.text for result in self.results))

    @property
    def went_wrong(self) -> bool:
        return any(map(is_failure, self.results))

    @property
    def invites_retry(self) -> bool:
        return any(invites_retry(got.text, failed=got.failed, is_code=self.is_code) for got in self.results)

    @property
    def is_waiting(self) -> bool:
        return "wait" in self.purposes or any(not got.failed and is_under_way(got.text) for got in self.results)


class Steps:
    """Reads a chat's messages in order, less the calls of ignored tools."""

    def __init__(self, ignore: frozenset[str]) -> None:
        self._ignore = ignore
        # More than one: a tool may run a nested chat that makes calls of its own.
        self._awaited: deque[Step] = deque(maxlen=_MOST_AWAITED)
        self._previous: Message | None = None
        self._last_ignored: dict[str, int] = {}

    def asked(self, message: Message) -> Step | None:
        calls = message.calls
        if self._ignore:
            calls = tuple(call for call in calls if call.name not in self._ignore)
        if not calls:
            return None
        self._awaited.append(Step(message.index, calls))
        return self._awaited[-1]

    def answered(self, message: Message) -> Step | None:
        """The step that this message completes."""
        previous, self._previous = self._previous, message
        if not message.results:
            return None
        unpaired: list[Result] = []
        completed = None
        for result in message.results:
            if result.name in self._ignore:
                continue
            step = next((step for step in reversed(self._awaited) if id(result.call) in step.keys), None)
            if step is None:
                unpaired.append(result)
                continue
            step.add(result, message.index)
            if len(step.results) == len(step.calls):
                self._awaited.remove(step)
                completed = step
        return completed or (_unasked(unpaired, previous, message.index) if unpaired else None)

    def shows_ignored_progress(self, message: Message) -> bool:
        """Whether an ignored tool did something other than last time. Ignoring a tool must not hide its progress."""
        changed = False
        for result in message.results:
            if result.name in self._ignore:
                now = hash((result.call and identity(result.call), steady(result.text)))
                changed |= self._last_ignored.get(result.name, now) != now
                self._last_ignored[result.name] = now
        return changed


class Handoffs:
    """A swarm passes the turn by the same calls in every round. They are no loop while each round says something new.

    A hand-off may have any name, so it is known by its effect: the next turn goes to another agent.
    """

    def __init__(self) -> None:
        self._asked: Message | None = None
        self._news_when_made: Recent[frozenset[int], int] = Recent(_REMEMBERED)
        self._unread: deque[str] = deque(maxlen=_REMEMBERED)
        self._words = Heard(_WORDS_KEPT)
        self._news = 0

    def hear(self, message: Message) -> None:
        if message.kind != "reply":
            if any(result.failed for result in message.results):
                self._asked = None
            return
        asked, self._asked = self._asked, message if message.calls else None
        if asked and _hands_over(asked, str(message.raw.get("handoff") or message.speaker)):
            self._news_when_made.put(frozenset(map(identity, asked.calls)), self._count_news())
        if message.text:
            self._unread.append(message.text)

    def passes_on_work(self, step: Step) -> bool:
        return step.asked in self._news_when_made and self._news_when_made[step.asked] < self._count_news()

    def _count_news(self) -> int:
        while self._unread:
            text = self._unread.popleft()
            self._news += not self._words.adds_nothing(set(map(hash, stems_of(text) | figures_of(text))))
        return self._news


def identity(call: Call) -> int:
    """Equal for calls that differ only in their id, or in the spacing and key order of their arguments."""
    arguments = call.arguments.strip()
    if not call.is_code:
        with suppress(ValueError, RecursionError):
            arguments = _canonical_json(json.loads(arguments or "{}"))
    return hash((call.name, arguments))


def show(calls: Iterable[Call]) -> str:
    """`search(query="AI safety")`, cut to fit in a sentence."""
    return shorten(" + ".join(dict.fromkeys(map(_show, calls))), 160)


def _show(call: Call) -> str:
    if call.is_code:
        return f"code `{shorten(call.arguments, 60)}`"
    try:
        fields = json.loads(call.arguments)
        shown = ", ".join(f"{key}={json.dumps(value, ensure_ascii=False)}" for key, value in fields.items())
    except (ValueError, RecursionError, AttributeError):
        shown = call.arguments
    return f"{shorten(call.name, 64)}({shorten(shown)})"


def _hands_over(asked: Message, successor: str) -> bool:
    """Whether the calls gave the turn to `successor`: one names that agent, or says nothing else that it might do."""
    return successor != asked.speaker and any(
        f"_to_{successor.lower()}_" in f"{call.name.lower()}_"
        or f'"{successor}"' in call.arguments
        or (call.arguments.strip() in ("", "{}") and purpose_of(call) == "unknown")
        for call in asked.calls
        if not call.is_code
    )


def _essence(result: Result) -> str:
    """A fresh id may be the next item of a queue. From a tool that makes things, it is the same thing made twice."""
    text = steady(result.text)
    return without_receipts(text) if makes_something(result.name) else text


def _unasked(results: list[Result], previous: Message | None, index: int) -> Step:
    """A step for results whose call the chat does not show, such as a JSON block that an executor tried to run."""
    name = results[0].name
    if name == CODE and previous and previous.kind == "reply" and "```" in previous.text:
        block = previous.text.split("```", 2)[1]
        step = Step(previous.index, (Call(CODE, block.partition("\n")[2] or block, is_code=True),))
    else:
        step = Step(index, (Call(name, f"message {index}", is_code=name == CODE),))
    for result in results:
        step.add(result, index)
    return step


class Recent(OrderedDict[K, V]):
    """A mapping that keeps the `size` keys that were last `put`."""

    def __init__(self, size: int) -> None:
        super().__init__()
        self._size = size

    def put(self, key: K, value: V) -> V:
        self[key] = value
        self.move_to_end(key)
        if len(self) > self._size:
            self.popitem(last=False)
        return value


class Heard:
    """A set of at least the last `size` hashes. It keeps two generations, which is cheaper than ageing each one."""

    def __init__(self, size: int) -> None:
        self._size = size
        self._newer: set[int] = set()
        self._older: set[int] = set()

    def adds_nothing(self, hashes: Set[int]) -> bool:
        """Take these in, and say whether all of them were known."""
        unseen = hashes - self._newer
        is_known = unseen <= self._older
        self._newer |= unseen
        if len(self._newer) > self._size:
            self._newer, self._older = set(), self._newer
        return is_known
