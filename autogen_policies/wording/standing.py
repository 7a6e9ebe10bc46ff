"""What each message adds to a chat, given those before it, and what is still open afterwards."""

from __future__ import annotations

from collections import deque
from dataclasses import dataclass
from enum import Enum, auto
from typing import NamedTuple

from ..core.message import CODE, Message
from ..core.text import printed_by, without_reasoning
from . import cues
from .remark import CLOSING, NO_SOLUTION, OPEN, Act, Remark, clipped, figures_of, in_words, is_a_notice, stems_of

LINES_KEPT = 48
RECALLED = 12
"""A word is news unless one of so many earlier texts holds it. In a long chat, every word has been used once."""
SETTLING_MESSAGES = 3
_MOST_NEWS_IN_A_COMMENT = 15
_MOST_NEWS_BESIDE_THANKS = 35
_FEWEST_IN_ANOTHER_LANGUAGE = 4
"""The cues know less of its manners, so more of them pass for news."""
_LONGEST_ORDER, _LONGEST_REQUEST = 20, 250
"""From the user, in characters. Anything longer may be work, since a writer can open a chat."""
_OPENING = 40
_SILENCE = Remark("")


class Role(Enum):
    """What a message does for the chat."""

    TASK = auto()
    WORK = auto()
    COMMENT = auto()
    """It brings no news: thanks, a verdict, a restatement, or only a request or a promise."""
    BLANK = auto()
    """It says nothing: no text, a bare stop word, a framework's notice or a proxy's fixed reply."""
    FAILURE = auto()


@dataclass(slots=True)
class Line:
    """A message, as read. Its terms are its word stems and figures, and `news` counts those that were new."""

    message: Message
    role: Role
    text: str = ""
    remark: Remark = _SILENCE
    terms: frozenset[str] = frozenset()
    figures: frozenset[str] = frozenset()
    news: int = 0
    answers_a_blank: bool = False
    has_failed: bool = False
    """Its code was run and failed, or was refused."""

    @property
    def speaker(self) -> str:
        return self.message.speaker

    @property
    def is_reply(self) -> bool:
        """Whether it is an agent's own words, and neither a blank nor an output."""
        return self.message.kind == "reply" and self.role in (Role.WORK, Role.COMMENT)


class Asks(NamedTuple):
    """What a task asks for, where that changes what counts as its result."""

    a_figure: bool = False
    a_plan: bool = False
    a_deal: bool = False
    a_courtesy: bool = False

    @classmethod
    def of(cls, task: Line) -> Asks:
        text = task.text.lower()
        return cls(
            bool(task.figures and cues.ASKS_FOR_A_FIGURE.search(text) and not cues.ASKS_FOR_A_FILE.search(text)),
            bool(cues.PLAN.search(text)),
            bool(cues.ASKS_FOR_A_DEAL.search(text)) and "?" not in text,
            bool(cues.ASKS_FOR_COURTESY.search(text)),
        )


class Standing:
    """Reads the messages of one chat in order."""

    def __init__(self) -> None:
        self.lines: deque[Line] = deque(maxlen=2 * LINES_KEPT)
        self.task: Line | None = None
        self.asks = Asks()
        self.result: Line | None = None
        """The latest work."""
        self.lull: deque[Line] = deque(maxlen=LINES_KEPT)
        """The latest lines in a row that add nothing and raise nothing."""
        self.is_confirmed = False
        """Someone has called the latest result correct or done."""
        self.has_failed = False
        """Something failed, and no result has made up for it."""
        self._is_unfinished = False
        """The latest work is a plan, a call that has not run, or an offer that nobody has accepted."""
        self._raised: dict[str, frozenset[Act]] = {}
        """Who has objected, asked or promised since the latest result, and has not let it go."""
        self._unrun: Line | None = None
        self._unreported: Line | None = None
        self._authors: set[str] = set()
        self._people: set[str] = set()
        self._names: set[str] = set()
        self._recent: deque[Line] = deque(maxlen=RECALLED)

    @property
    def has_settled(self) -> bool:
        """Whether there is a result, nothing is open, and comment has run on for long enough."""
        lull = self.lull
        is_open = self.result is None or self.has_failed or self._is_unfinished or self._raised
        if len(lull) < SETTLING_MESSAGES or is_open:
            return False
        closing = sum(bool(line.remark.acts & CLOSING or line.remark.signs_off) for line in lull)
        silent = sum(not (line.is_reply or line.remark.signs_off) for line in lull)
        if closing and 3 * (closing + silent) >= 2 * len(lull):
            # Thanks alone also follow a job that is still running, so they must last longer.
            return self.is_confirmed or silent > 0 or len(lull) > SETTLING_MESSAGES
        # Without closing words, the same code may be a poll, and one message from each agent a vote.
        is_a_vote = len({line.speaker for line in lull}) == len(lull)
        is_at_work = any(line.message.calls or (line.remark.acts & OPEN and not line.answers_a_blank) for line in lull)
        return len(lull) > SETTLING_MESSAGES and not (is_a_vote or is_at_work)

    def is_the_user(self, speaker: str) -> bool:
        """Whether `speaker` set the task, or is a person."""
        return speaker in self._people or (self.task is not None and speaker == self.task.speaker)

    def read(self, message: Message, is_canned: bool) -> None:
        self._names |= stems_of(message.speaker.replace("_", " "))
        if message.raw.get("typed"):
            self._people.add(message.speaker)
        text = without_reasoning(message.text).strip()
        # With `send_introductions`, an agent's own history has them where the task should be.
        follows_introductions = len(self.lines) == 1 and self.lines[0].text.startswith(cues.INTRODUCTIONS)
        if message.kind == "result":
            line = self._read_output(message, printed_by(text))
        elif message.kind == "task" or follows_introductions:
            line = self.task = self._line(message, Role.TASK, clipped(text))
            self.asks = Asks.of(line)
            self._note_work(None)
        else:
            output = self.lines[-1] if self.lines and self.lines[-1].message.results else None
            if output and output.text == text and "handoff" in message.raw:
                # AgentChat's notice of a hand-off, which may be worded as anything, comes first as a tool's output.
                output.role, output.text, is_canned = Role.BLANK, "", True
            line = self._read_reply(message, "" if is_canned else text)
        self.lines.append(line)
        if line.text:
            self._recent.append(line)

    def _line(self, message: Message, role: Role, text: str, remark: Remark = _SILENCE) -> Line:
        stems, figures = (stems_of(text), figures_of(text)) if remark is _SILENCE else (remark.stems, remark.figures)
        return Line(message, role, text, remark, stems | figures, figures, len(self._news_in(stems | figures)))

    def _news_in(self, terms: frozenset[str]) -> frozenset[str]:
        return terms.difference(self._names, self.task.terms if self.task else (), *(old.terms for old in self._recent))

    def _note_work(self, result: Line | None) -> None:
        self.result, self._unreported, self.is_confirmed = result, None, False
        self.lull.clear()
        self._raised.clear()

    def _read_output(self, message: Message, text: str) -> Line:
        has_failed = all(result.failed for result in message.results)
        code = self._unrun if all(result.name == CODE for result in message.results) else None
        if message.results and (has_failed or not (cues.NO_OUTPUT.fullmatch(text) or is_a_notice(text))):
            line = self._line(message, Role.FAILURE if has_failed else Role.WORK, text)
        else:
            line = Line(message, Role.BLANK)
        if code:
            code.has_failed, self._unrun = has_failed, None
        if code and code.role is Role.COMMENT and not (line.news or has_failed or self.has_failed):
            line.role = Role.COMMENT  # The same code was posted again, and printed nothing new.
            self.lull.append(line)
        elif code or line.text or has_failed:
            self._note_work(line if line.role is Role.WORK else self.result)
            self._unreported = None if has_failed else line
        self.has_failed, self._is_unfinished = has_failed, False
        return line

    def _read_reply(self, message: Message, text: str) -> Line:
        speaker = message.speaker
        # A retrieval proxy sends its prompt again, with other documents.
        is_the_task = self.task and self.is_the_user(speaker) and text[:_OPENING] == self.task.text[:_OPENING]
        repeated = (old for old in self._recent if (old.speaker, old.text, old.role) == (speaker, text, Role.COMMENT))
        is_a_prod = any(old.remark.acts == {Act.REQUEST} for old in repeated)
        remark = Remark("" if is_the_task or is_a_prod or is_a_notice(text) else text)
        if remark.sentences or remark.code:
            line = self._line(message, Role.COMMENT, text, remark)
            last = self.lines[-1] if self.result and not self._unreported else line
            line.answers_a_blank = last.role is Role.BLANK and last.speaker != speaker and not last.remark.signs_off
            line.role = Role.WORK if self._is_work(line) else Role.COMMENT
            self._note_reply(line)
        else:
            is_a_drawing = not any(map(str.isalpha, text))
            line = Line(message, Role.BLANK, text if is_a_drawing else "", remark)
            self.lull.append(line)
        if remark.signs_off:
            self.is_confirmed = True
            self._raised.pop(speaker, None)
        asks_for_a_tool = remark.writes_a_call or bool(message.calls and not message.calls[0].is_code)
        self._is_unfinished |= asks_for_a_tool
        if asks_for_a_tool or is_the_task or message.has_media:
            self.lull.clear()
        elif message.calls:
            self._unrun = line
        return line

    def _is_work(self, line: Line) -> bool:
        """Whether a reply brings news, or is the work that was due."""
        remark, result = line.remark, self.result
        if remark.code and not any(remark.code <= old.remark.code for old in self._recent):
            return True
        is_an_order = len(line.text) < (_LONGEST_REQUEST if Act.REQUEST in remark.acts else _LONGEST_ORDER)
        if self.is_the_user(line.speaker) and (is_an_order or len(remark.stems) < 2) and not remark.figures:
            return False
        if self._news_in(remark.figures - (set() if self.asks.a_figure and not self.has_failed else {NO_SOLUTION})):
            return True
        is_at_a_loss = remark.asks_about_a_blank or (remark.acts & CLOSING and Act.STATEMENT not in remark.acts)
        if is_at_a_loss and line.answers_a_blank:
            return False
        news = self._news_in(remark.stems_where(*set(Act) - CLOSING))
        on_the_subject = news & remark.stems_where(Act.STATEMENT) if remark.acts & CLOSING else news
        if in_words(news) > _MOST_NEWS_BESIDE_THANKS or in_words(on_the_subject) > _MOST_NEWS_IN_A_COMMENT:
            return True
        if result is None or self._is_due(line.speaker):
            return self._delivers(remark)
        keeps_the_draft = line.speaker == result.speaker and len(result.terms - line.terms) * 5 <= len(result.terms)
        if keeps_the_draft and not remark.acts & CLOSING and len(line.text) >= 0.9 * len(result.text):
            return line.text != result.text
        return self._adds_to(result, line.speaker, remark)

    def _is_due(self, speaker: str) -> bool:
        """Whether the chat waits for work: the first, a report on some output, or a new draft after a review."""
        if self.result is None or self.has_failed or self._unreported:
            return True
        askers = {who for who, acts in self._raised.items() if who != speaker and acts & {Act.OBJECTION, Act.REQUEST}}
        was_answered = speaker != self.result.speaker and not self.lull
        return any(map(self.is_the_user, askers)) or (
            speaker in self._authors and not self.is_confirmed and (bool(askers) or was_answered)
        )

    def _delivers(self, remark: Remark) -> bool:
        """Work that is due may be worded as anything, so only manners and talk about the work fall short."""
        if self._unreported:
            reported = remark.stems_where(Act.VERDICT) | remark.figures
            if reported & self._unreported.terms or len(reported - self._names) > 2:
                return True
        if self.asks.a_courtesy:
            return self.result is None or bool(self._news_in(remark.stems))
        may_be_a_draft = self.result is not None and not (self._unreported or self.has_failed)
        stated = in_words(remark.stems_where(Act.STATEMENT))
        is_enough = remark.is_english or not may_be_a_draft or stated >= _FEWEST_IN_ANOTHER_LANGUAGE
        is_talk = remark.acts & CLOSING or (self.result is None and Act.PROMISE in remark.acts)
        for text, act, stems, figures in remark.sentences:
            if act is Act.STATEMENT or (act is Act.ASIDE and not remark.acts >= CLOSING):
                if (is_enough and stems - self._names) or figures or not is_talk:
                    return True
            elif self.result is None and act in (Act.OBJECTION, Act.REQUEST) and not self.has_failed:
                if self._news_in(stems) and not (text.endswith(("?", "？")) or cues.ORDER.match(text)):
                    return True  # "Try a soft brush" is advice.
            elif may_be_a_draft and stems - self._names:
                # "Happy mornings start here" is a slogan, but kind words among others are manners.
                stands_alone = (act in OPEN and Act.VERDICT not in remark.acts) or (
                    len(remark.sentences) == 1 and text.isascii()
                )
                if cues.PRESENTING.search(text) or (stands_alone and not cues.ABOUT_THE_WORK.search(text)):
                    return True
        return False

    def _adds_to(self, result: Line, speaker: str, remark: Remark) -> bool:
        """Whether some sentence on the subject is largely new. It takes more once the team is winding down."""
        is_solved = self.asks.a_figure and bool(result.figures) and self.is_confirmed
        core = result.terms - self.task.terms if self.task else result.terms
        dwells = is_solved or bool(remark.figures & result.figures) or frozenset() < core <= remark.stems
        fewest = 8 if dwells else 3 if remark.acts & CLOSING else 2 if self.lull else 1
        if 1 < fewest < _FEWEST_IN_ANOTHER_LANGUAGE and not (remark.is_english or result.remark.is_english):
            fewest = _FEWEST_IN_ANOTHER_LANGUAGE
        is_prompted = speaker == result.speaker and self.lines[-1].is_reply and self.is_the_user(self.lines[-1].speaker)
        if is_prompted and len(result.terms) < fewest and not (dwells or remark.acts & CLOSING):
            fewest = 1  # The next item of a list is as short as the last.
        for text, act, stems, _ in remark.sentences:
            is_presented = not dwells and act not in CLOSING and cues.PRESENTING.search(text)
            least = 0.1 if is_presented or fewest == 1 else fewest
            may_add = act is Act.STATEMENT or is_presented or (act is Act.ASIDE and fewest == 1)
            if may_add and in_words(self._news_in(stems)) >= max(least, 0.4 * in_words(stems)):
                return True
        return False

    def _note_reply(self, line: Line) -> None:
        remark, speaker = line.remark, line.speaker
        raised = self._left_open(line)
        stated = line.figures - self.task.figures if self.task and self.asks.a_figure else line.figures
        # "I get 10" and "I get 11" disagree, however politely.
        disagrees = bool(stated and self.result and self.result.figures and stated.isdisjoint(self.result.figures))
        if line.role is Role.WORK:
            self._note_delivery(line)
        elif raised or disagrees or ((self.is_the_user(speaker) or remark.takes_a_step) and not remark.acts & CLOSING):
            self.lull.clear()
        else:
            self.lull.append(line)
        if self.asks.a_deal:
            self._is_unfinished = (self._is_unfinished or line.role is Role.WORK) and not remark.has(cues.ACCEPTS)
        self.has_failed |= Act.FAILURE in raised and not self.is_confirmed
        if Act.VERDICT in remark.acts:
            self._raised.pop(speaker, None)
            self._unreported = None
            # A review may ask for changes, and praise the work all the same.
            asked = remark.acts if line.role is Role.WORK and line.news > _MOST_NEWS_IN_A_COMMENT else raised
            self.is_confirmed |= not asked & {Act.OBJECTION, Act.REQUEST}
        if raised:
            self._raised[speaker] = raised

    def _note_delivery(self, line: Line) -> None:
        remark = line.remark
        # Talk of what was tried, or of why it failed, makes up for nothing.
        stated = (sentence.figures - {NO_SOLUTION} for sentence in remark.sentences if sentence.act is Act.STATEMENT)
        shows_a_result = line.news > _MOST_NEWS_BESIDE_THANKS or any(map(self._news_in, stated))
        self.has_failed &= not shows_a_result
        is_a_plan = remark.has(cues.PLAN, slice(1)) and not self.asks.a_plan
        awaits_a_run = bool(line.message.calls or (remark.code and self.asks.a_figure))
        is_still_unfinished = self._is_unfinished and not (shows_a_result or self._is_due(line.speaker))
        # A team that has stated the figure of a puzzle is not waiting for code to check it.
        is_solved = self.asks.a_figure and bool(line.figures or (self.result and self.result.figures))
        self._is_unfinished = is_a_plan or (not is_solved and (awaits_a_run or is_still_unfinished))
        self._authors.add(line.speaker)
        self._note_work(line)

    def _left_open(self, line: Line) -> frozenset[Act]:
        """A reply is read in order, because it may promise a check and then make it."""
        raised: set[Act] = set()
        is_work = line.role is Role.WORK
        for text, act, _, figures in line.remark.sentences:
            if act in OPEN:
                raised |= set() if act is Act.REQUEST and cues.ASKS_FOR_A_CHECK.search(text) else {act}
            elif (figures and (is_work or Act.VERDICT in line.remark.acts)) or (is_work and act is Act.STATEMENT):
                raised -= {Act.PROMISE} if act in CLOSING and not self.is_confirmed else OPEN - {Act.FAILURE}
        if is_work and (self._is_due(line.speaker) or line.news > _MOST_NEWS_BESIDE_THANKS):
            raised -= {Act.OBJECTION, Act.REQUEST}  # The "but" or the advice in a result is addressed to nobody.
        elif not is_work and line.answers_a_blank:
            raised &= {Act.PROMISE}  # It only asks what the blank meant.
        return frozenset(raised)
