"""The rules for talk that goes nowhere.

Blanks and repeated sentences are found by hashing, which is quick and needs no language. What fresh words are worth
is asked of the chat's `Progress`, and only once a rule is close to firing.
"""

from __future__ import annotations

from collections import deque
from collections.abc import Iterable
from enum import Enum, auto
from itertools import pairwise, takewhile
from typing import NamedTuple

from ...core.message import Message, calls_a_tool
from ...core.stop import Stop
from ...core.text import shorten, without_reasoning
from ...wording import cues
from ...wording.calls import is_next_item
from ...wording.progress import Progress
from ...wording.remark import Act, is_small_talk
from ...wording.standing import Line, Role
from .rules import evidence
from .steps import Heard

_SENTENCES_KEPT = 2048
_MOST_UNREAD = 64
_MOST_SENTENCES = 256
_SHORTEST_MEAN_SENTENCE = 8
_ENDINGS = ("! ", "? ", ".\n", "!\n", "?\n", "。", "！", "？")
_EDGE = 24
_LONGEST_SMALL_TALK = 400
_MOST_SPEAKERS = 32
_TURNS_KEPT = 32
_LONGEST_LAP = 4
_MOST_NEWS_IN_A_RESTATEMENT = 12


class _Worth(Enum):
    BLANK = auto()
    REPEAT = auto()
    SHORT = auto()
    """Fresh words, which may be small talk."""
    NEW = auto()


class _Turn(NamedTuple):
    message: Message
    worth: _Worth


class _Novelty:
    """Remembers the chat's recent sentences, as hashes."""

    def __init__(self) -> None:
        self._heard = Heard(_SENTENCES_KEPT)
        self._edges = Heard(_SENTENCES_KEPT)
        self._unread: deque[str] = deque(maxlen=_MOST_UNREAD)

    def weigh(self, message: Message) -> _Worth:
        if message.has_media:
            is_repeat = self._heard.adds_nothing({hash(repr(message.raw.get("content")))})
            return _Worth.REPEAT if is_repeat else _Worth.NEW
        text = without_reasoning(message.text).strip() or message.text.strip()
        if not text:
            return _Worth.BLANK
        is_long = len(text) > _LONGEST_SMALL_TALK
        # Splitting is the costly part, so it is put off while each long message opens or closes in a new way.
        if is_long and not self._edges.adds_nothing({hash(text[:_EDGE].lower()), hash(text[-_EDGE:].lower())}):
            self._unread.append(text)
            return _Worth.NEW
        while self._unread:
            self._heard.adds_nothing(_sentences(self._unread.popleft()))
        if self._heard.adds_nothing(_sentences(text)):
            return _Worth.REPEAT
        return _Worth.NEW if is_long or message.kind == "task" else _Worth.SHORT


class Talk:
    """Weighs each turn of one chat. Any tool use starts afresh. A limit of None turns its rule off."""

    def __init__(
        self,
        progress: Progress,
        *,
        messages: int | None,
        blanks: int | None,
        prods: int | None = None,
        winding_down: int | None = None,
        waiting: int | None = None,
    ) -> None:
        self._progress = progress
        self._messages, self._blanks, self._prods = messages, blanks, prods
        self._winding_down, self._waiting = winding_down, waiting
        self._novelty = _Novelty()
        self._turns: deque[_Turn] = deque(
            maxlen=max(_TURNS_KEPT, _LONGEST_LAP * (blanks or 0), _MOST_SPEAKERS * (messages or 0))
        )
        self._since_news = 0
        self._monologue = 0
        """How many short replies in a row one speaker has made, blanks aside."""
        self._speaker = ""

    @property
    def repeats_itself(self) -> bool:
        """Whether the latest message was blank, or had been said before."""
        return bool(self._turns) and self._turns[-1].worth in (_Worth.BLANK, _Worth.REPEAT)

    def messages(self) -> list[Message]:
        """The latest, since the last tool use."""
        return [turn.message for turn in self._turns][-_TURNS_KEPT:]

    def has_moved_on(self, caller: str) -> bool:
        """Whether there has been a dialogue since the last tool use, in which someone else said something new."""
        if len({message.speaker for message, worth in self._turns if worth is not _Worth.BLANK}) < 2:
            return False
        fresh = (turn for turn in self._turns if turn.worth in (_Worth.SHORT, _Worth.NEW))
        return any(message.speaker != caller and not is_small_talk(message.text) for message, _ in fresh)

    def check(self, message: Message) -> Stop | None:
        if message.kind == "result" or calls_a_tool(message):
            self._turns.clear()
            self._since_news = self._monologue = 0
            return None
        worth = self._novelty.weigh(message)
        self._turns.append(_Turn(message, worth))
        if worth is _Worth.NEW:
            self._since_news = self._monologue = 0
            return self._wound_down()
        self._since_news += 1
        if worth is not _Worth.BLANK:
            self._monologue = self._monologue + 1 if message.speaker == self._speaker else 1
            self._speaker = message.speaker
        return self._fruitless_prods() or self._idle_stretch() or self._wound_down() or self._kept_asking()

    def _idle_stretch(self) -> Stop | None:
        limit, latest = self._messages, self._turns[-1]
        if limit is None or self._since_news < limit:
            return None
        idle = list(takewhile(_adds_nothing, reversed(self._turns)))[::-1]
        # A round of votes is no stall: the stretch must have come round to this speaker again and again.
        laps = min(3, limit // 2)
        if latest.worth is _Worth.BLANK and any(turn.worth is _Worth.SHORT for turn in idle):
            laps += 1  # The lap is played out, because one more thanks may make the chat `Settled()`.
        if len(idle) < limit or sum(turn.message.speaker == latest.message.speaker for turn in idle) < laps:
            return None
        pattern = " / ".join(dict.fromkeys(_quote(turn.message) for turn in idle[-3:]))
        details = evidence("nothing_new", pattern, len(idle), (turn.message.index for turn in idle))
        return Stop("stall", f"{len(idle)} messages in a row added nothing: {pattern}", details)

    def _fruitless_prods(self) -> Stop | None:
        """A speaker's blanks, or its one unchanging message, and hardly any work in the laps between them."""
        prod, worth = self._turns[-1]
        is_blank = worth is _Worth.BLANK
        limit = self._blanks if is_blank else self._prods if worth is _Worth.REPEAT else None
        if limit is None or not (is_blank or any(map(str.isalpha, prod.text))):  # "[]" is an output, and no prod.
            return None
        turns = list(self._turns)
        own = [at for at, turn in enumerate(turns) if turn.message.speaker == prod.speaker][-limit:]
        echoes = turns[-limit:]
        if len({turn.message.text for turn in echoes}) == 1 and len({turn.message.speaker for turn in echoes}) < limit:
            own = list(range(len(turns)))[-limit:] if not is_blank else own  # Several speakers may share one message.
        alike = (turns[at].worth is _Worth.BLANK if is_blank else turns[at].message.text == prod.text for at in own)
        if len(own) < limit or not all(alike) or any(end - start > _LONGEST_LAP for start, end in pairwise(own)):
            return None
        fresh = [at for at in range(own[0], own[-1]) if turns[at].worth in (_Worth.SHORT, _Worth.NEW) and at not in own]
        if 2 * len(fresh) >= limit - 1:
            lines = {id(line.message): line for line in self._progress.standing().lines}
            said = [lines.get(id(turn.message)) for turn in turns]
            answers_a_blank = {at for at in fresh if is_blank and at - 1 in own and at + 1 in own}
            work = (
                _carries_on(said[at], [line for line in said[:at] if line and line.is_reply], at in answers_a_blank)
                for at in fresh
            )
            if 2 * sum(work) >= limit - 1:
                return None
        rule, sent = ("blanks", f"{limit} blank messages") if is_blank else ("prods", f"one message {limit} times")
        details = evidence(rule, _quote(prod), limit, (turns[at].message.index for at in own))
        return Stop("stall", f"{shorten(prod.speaker, 64)} sent {sent} that drew no new work", details)

    def _wound_down(self) -> Stop | None:
        limit = self._winding_down
        if limit is None or len(self._turns) < limit or not (standing := self._progress.if_quiet(limit)):
            return None
        replies = self._among_the_turns(standing.lull)
        if len(replies) < limit or 2 * len({line.speaker for line in replies}) > len(replies):  # Or it is a vote.
            return None
        return _stall("winding_down", replies, f"{len(replies)} replies in a row only wound down")

    def _kept_asking(self) -> Stop | None:
        if self._waiting is None or self._monologue < self._waiting:
            return None
        latest = takewhile(_states_nothing, reversed(self._progress.standing().lines))
        replies = self._among_the_turns(latest)[: self._monologue][::-1]
        if len(replies) < self._waiting or 2 * sum(Act.REQUEST in line.remark.acts for line in replies) < len(replies):
            return None
        return _stall("waiting", replies, f"{shorten(self._speaker, 64)} asked {len(replies)} times, and got no answer")

    def _among_the_turns(self, lines: Iterable[Line]) -> list[Line]:
        """The replies that this check has seen. It counts afresh after a nudge, and in a resumed run."""
        return [line for line in lines if line.is_reply and line.message.index >= self._turns[0].message.index]


def _adds_nothing(turn: _Turn) -> bool:
    return turn.worth is not _Worth.NEW and (turn.worth is not _Worth.SHORT or is_small_talk(turn.message.text))


def _carries_on(reply: Line | None, earlier: list[Line], answers_a_blank: bool) -> bool:
    """A prod may be an answer, such as "No.", so the reply to one is work unless it plainly refuses or restates."""
    if reply is None or reply.message.has_media or "```" in reply.text:
        return True
    last = next((line for line in reversed(earlier) if line.speaker == reply.speaker), None)
    is_an_item = last is not None and " " in reply.text and is_next_item(last.text, reply.text)
    if answers_a_blank and not (reply.remark.states_a_fact or (is_an_item and reply.remark.acts == {Act.STATEMENT})):
        return False
    # What the task lists is still new when a reply first comes to it.
    news = reply.terms.difference(*(line.terms for line in earlier))
    if last is None or news & reply.figures - {cues.NO_FIGURE} or is_an_item:
        return True
    if reply.remark.refuses:
        return False
    # A step of a proof, a list in a new order and a move on a board need no new word.
    moves_on = reply.remark.has(cues.NEXT_STEP) or (reply.terms >= last.terms and reply.role is Role.WORK)
    if moves_on or (news and Act.REQUEST in reply.remark.acts) or len(news) > _MOST_NEWS_IN_A_RESTATEMENT:
        return True
    return not reply.figures & last.figures and 3 * len(news) > len(reply.terms)


def _states_nothing(line: Line) -> bool:
    return line.role is not Role.WORK or not (line.figures or line.remark.code or Act.STATEMENT in line.remark.acts)


def _stall(rule: str, replies: list[Line], sentence: str) -> Stop:
    indexes = (line.message.index for line in replies)
    return Stop("stall", sentence, evidence(rule, shorten(replies[-1].text), len(replies), indexes))


def _sentences(text: str) -> set[int]:
    """Hashes that ignore case and closing marks. Fragments, such as a game's board, mean something only as a whole."""
    plain = text.lower().rstrip(".!?。！？")
    for ending in _ENDINGS:
        if ending[0] in plain:
            plain = plain.replace(ending, ". ")
    sentences = plain.split(". ", _MOST_SENTENCES)
    if len(plain) < _SHORTEST_MEAN_SENTENCE * len(sentences):
        return {hash(plain)}
    return set(map(hash, map(str.strip, sentences)))


def _quote(message: Message) -> str:
    return shorten(message.text, 40) or ("(media)" if message.has_media else "(blank)")
