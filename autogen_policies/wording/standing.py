"""What each message adds to a chat, given those before it, and what is still open afterwards."""

from __future__ import annotations

import re
from collections import deque
from dataclasses import dataclass
from enum import Enum, auto

from ..core.message import CODE, Message, calls_a_tool
from ..core.text import printed_by, without_reasoning
from . import cues
from .remark import CLOSING, OPEN, Act, Remark, clipped, figures_of, in_words, is_a_notice, stems_of

LINES_KEPT = 48
RECALLED = 12
"""A word is news unless one of so many earlier texts holds it. In a long chat, every word has been used once."""
SETTLING_MESSAGES = 3
_MOST_NEWS_IN_A_COMMENT = 15
_LONGEST_ORDER, _LONGEST_REQUEST = 20, 250
"""From the user, in characters. Anything longer may be work, since a writer can open a chat."""
_LONGEST_FILLER = 120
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
    """Code that failed or was refused, or the output that says so."""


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

    @property
    def speaker(self) -> str:
        return self.message.speaker

    @property
    def is_reply(self) -> bool:
        """Whether it is an agent's own words, and neither a blank nor an output."""
        return self.message.kind == "reply" and self.role in (Role.WORK, Role.COMMENT)


class Standing:
    """Reads the messages of one chat in order."""

    def __init__(self) -> None:
        self.lines: deque[Line] = deque(maxlen=2 * LINES_KEPT)
        self.task = Line(Message(-1, "", "task", "", {}), Role.TASK)
        self.is_a_puzzle = False
        """The task gives figures, and asks for one."""
        self._seeks_a_deal = False
        self.lull: deque[Line] = deque(maxlen=LINES_KEPT)
        """The latest lines in a row that add nothing and raise nothing."""
        self._result: Line | None = None
        """The latest work."""
        self._is_confirmed = False
        """Someone has called the latest result correct or done."""
        self._has_failed = False
        """Something failed, and no result has made up for it."""
        self._is_unfinished = False
        """The latest work is a plan, a call that has not run, or an offer that nobody has accepted."""
        self._waiting: set[str] = set()
        """Who has objected, asked or promised since the latest result, and has not let it go."""
        self._unrun: Line | None = None
        self._unreported: Line | None = None
        self._authors: set[str] = set()
        self._names: set[str] = set()
        self._recent: deque[Line] = deque(maxlen=RECALLED)

    @property
    def has_settled(self) -> bool:
        """Whether there is a result, nothing is open, and comment has run on for long enough."""
        lull = self.lull
        is_open = self._result is None or self._has_failed or self._is_unfinished or self._waiting
        if len(lull) < SETTLING_MESSAGES or is_open:
            return False
        if any(line.remark.acts & CLOSING or line.remark.signs_off for line in lull):
            # Thanks alone also follow a job that is still running, so they must last longer.
            return self._is_confirmed or not all(line.is_reply for line in lull) or len(lull) > SETTLING_MESSAGES
        # Without closing words, the same code may be a poll, and one message from each agent a vote.
        is_a_vote = len({line.speaker for line in lull}) == len(lull)
        return len(lull) > SETTLING_MESSAGES and not (is_a_vote or any(line.message.results for line in lull))

    def is_the_user(self, speaker: str) -> bool:
        return speaker == self.task.speaker

    def asks_for(self, cue: re.Pattern[str]) -> bool:
        return cue.search(self.task.text.lower()) is not None

    def is_a_plan(self, line: Line) -> bool:
        """A plan is only a step towards the result, unless the task asks for one."""
        return line.remark.has(cues.PLAN, slice(1)) and not self.asks_for(cues.PLAN)

    def read(self, message: Message, is_canned: bool) -> None:
        self._names |= stems_of(message.speaker.replace("_", " "))
        text = without_reasoning(message.text).strip()
        last = self.lines[-1] if self.lines else self.task
        if message.kind == "result":
            line = self._read_output(message, printed_by(text))
        elif message.kind == "task" or last.text.startswith(cues.INTRODUCTIONS):
            line = self.task = self._line(message, Role.TASK, clipped(text))
            self.is_a_puzzle = bool(line.figures) and self.asks_for(cues.A_FIGURE) and not self.asks_for(cues.A_FILE)
            self._seeks_a_deal = self.asks_for(cues.A_DEAL) and "?" not in line.text
            self._note_work(None)
        else:
            if "handoff" in message.raw and last.message.results and last.text == text:
                # AgentChat's notice of a hand-off, which may be worded as anything, comes first as a tool's output.
                last.role, last.text, is_canned = Role.BLANK, "", True
            line = self._read_reply(message, "" if is_canned else text, last)
        self.lines.append(line)
        if line.text:
            self._recent.append(line)

    def _line(self, message: Message, role: Role, text: str, remark: Remark = _SILENCE) -> Line:
        stems, figures = (stems_of(text), figures_of(text)) if remark is _SILENCE else (remark.stems, remark.figures)
        return Line(message, role, text, remark, stems | figures, figures, len(self._news_in(stems | figures)))

    def _news_in(self, terms: frozenset[str]) -> frozenset[str]:
        return terms.difference(self._names, self.task.terms, *(old.terms for old in self._recent))

    def _note_work(self, result: Line | None) -> None:
        self._result, self._unreported, self._is_confirmed = result, None, False
        self.lull.clear()
        self._waiting.clear()

    def _read_output(self, message: Message, text: str) -> Line:
        code = self._unrun if all(result.name == CODE for result in message.results) else None
        self._has_failed, self._is_unfinished = all(result.failed for result in message.results), False
        is_silent = not message.results or cues.NO_OUTPUT.fullmatch(text) or is_a_notice(text)
        role = Role.FAILURE if self._has_failed else Role.WORK
        line = Line(message, Role.BLANK) if is_silent else self._line(message, role, text)
        if code:
            code.role, self._unrun = Role.FAILURE if self._has_failed else code.role, None
        if code and code.role is Role.COMMENT and not line.news:
            line.role = Role.COMMENT  # The same code was posted again, and printed nothing new.
            self.lull.append(line)
        elif code or line.text:
            self._note_work(line if line.role is Role.WORK else self._result)
            self._unreported = None if self._has_failed else line
        return line

    def _read_reply(self, message: Message, text: str, last: Line) -> Line:
        speaker = message.speaker
        # A retrieval proxy sends its prompt again, with other documents.
        is_the_task = self.is_the_user(speaker) and text[:_OPENING] == self.task.text[:_OPENING]
        repeated = (old for old in self._recent if (old.speaker, old.text, old.role) == (speaker, text, Role.COMMENT))
        is_a_prod = any(old.remark.acts == {Act.REQUEST} for old in repeated)
        remark = Remark("" if is_the_task or is_a_prod or is_a_notice(text) else text)
        if remark.sentences or remark.code:
            line = self._line(message, Role.COMMENT, text, remark)
            line.answers_a_blank = last.role is Role.BLANK and self._result is not None and not self._unreported
            line.role = Role.WORK if self._is_work(line, last) else Role.COMMENT
            self._note_reply(line)
        else:
            is_a_drawing = not any(map(str.isalpha, text))
            line = Line(message, Role.BLANK, text if is_a_drawing else "", remark)
            self.lull.append(line)
        if remark.signs_off:
            self._is_confirmed = True
            self._waiting.discard(speaker)
        asks_for_a_tool = remark.writes_a_call or calls_a_tool(message)
        self._is_unfinished |= asks_for_a_tool
        if asks_for_a_tool or is_the_task or message.has_media:
            self.lull.clear()
        elif message.calls:
            self._unrun = line
        return line

    def _is_work(self, line: Line, last: Line) -> bool:
        """Whether a reply brings news, or is the work that was due."""
        remark, result = line.remark, self._result
        is_new_code = remark.code and not any(remark.code <= old.remark.code for old in self._recent)
        if is_new_code or self._news_in(remark.figures):
            return True
        if result and result.message.cut_short and result.speaker == line.speaker:
            return self._delivers(remark)
        longest = _LONGEST_REQUEST if Act.REQUEST in remark.acts else _LONGEST_ORDER
        is_an_order = self.is_the_user(line.speaker) and len(line.text) < longest and not remark.figures
        answers_thanks = line.text.endswith(("!", "！")) and any(old.remark.acts & CLOSING for old in self.lull)
        if is_an_order or (result and (line.answers_a_blank or answers_thanks) and self._is_idle(line, result)):
            return False
        on_the_subject = remark.stems_where(Act.STATEMENT) if remark.acts & CLOSING else remark.stems
        if in_words(self._news_in(on_the_subject)) > _MOST_NEWS_IN_A_COMMENT:
            return True
        if result and last.role is Role.COMMENT and last.remark.code:
            return False  # The same code again gives nothing new to say, however the reply is worded.
        if result is None or self._is_due(line.speaker):
            return self._delivers(remark)
        keeps_the_draft = line.speaker == result.speaker and len(result.terms - line.terms) * 5 <= len(result.terms)
        if keeps_the_draft and not remark.acts & CLOSING:
            return line.text != result.text
        return self._adds_to(result, remark)

    def _is_idle(self, line: Line, result: Line) -> bool:
        """Whether a reply to a blank or to thanks only fills its turn. In any language, that is short and off topic."""
        remark = line.remark
        if remark.acts & CLOSING and Act.STATEMENT not in remark.acts:
            return True
        is_a_question = len(remark.sentences) <= 2 and line.text.endswith(("?", "？"))
        is_slight = len(line.text) < _LONGEST_FILLER and (is_a_question or 2 * len(line.text) < len(result.text))
        return is_slight and 4 * len(line.terms & (result.terms | self.task.terms)) <= len(line.terms)

    def _is_due(self, speaker: str) -> bool:
        """Whether the chat waits for work: the first, that of a plan, a report on output, or a draft after a review."""
        askers = self._waiting - {speaker}
        if self._result is None or self._has_failed or self._unreported or self.task.speaker in askers:
            return True
        if speaker != self._result.speaker and self.is_a_plan(self._result):
            return True
        was_reviewed = bool(askers) or (speaker != self._result.speaker and not self.lull)
        return was_reviewed and speaker in self._authors and not self._is_confirmed

    def _delivers(self, remark: Remark) -> bool:
        """Work that is due may be worded as anything, so only manners and talk about the work fall short."""
        if self._unreported and (remark.stems_where(Act.VERDICT) | remark.figures) & self._unreported.terms:
            return True
        if self.asks_for(cues.A_COURTESY):
            return self._result is None or bool(self._news_in(remark.stems))
        is_first, is_a_revision = self._result is None, self._result and not (self._unreported or self._has_failed)
        is_talk = remark.acts & CLOSING or (is_first and Act.PROMISE in remark.acts)
        for text, act, stems, figures in remark.sentences:
            has_a_subject = bool(stems - self._names or figures)
            if act in (Act.STATEMENT, Act.ASIDE):
                delivers = has_a_subject or not is_talk
            elif is_first:  # "Try a soft brush" is advice.
                is_addressed = text.endswith(("?", "？")) or cues.ORDER.match(text)
                delivers = has_a_subject and act in (Act.OBJECTION, Act.REQUEST) and not is_addressed
            else:  # "Happy mornings start here" is a slogan, but kind words among others are manners.
                stands_alone = act in OPEN or (len(remark.sentences) == 1 and text.isascii())
                is_shown = cues.PRESENTING.search(text) or (stands_alone and not cues.THE_WORK.search(text))
                delivers = bool(is_a_revision and has_a_subject and is_shown)
            if delivers:
                return True
        return False

    def _adds_to(self, result: Line, remark: Remark) -> bool:
        """Whether some sentence on the subject is largely new. It takes more once the team is winding down."""
        is_solved = self.is_a_puzzle and result.figures and self._is_confirmed
        holds_the_result = frozenset() < result.terms - self.task.terms <= remark.stems
        restates = is_solved or holds_the_result or remark.figures & result.figures
        fewest = 8 if restates else 3 if remark.acts & CLOSING else 2 if self.lull and len(result.terms) > 1 else 0.1
        for text, act, stems, _ in remark.sentences:
            is_presented = not restates and act not in CLOSING and cues.PRESENTING.search(text)
            least = max(0.1 if is_presented else fewest, 0.4 * in_words(stems))
            if (act is Act.STATEMENT or is_presented) and in_words(self._news_in(stems)) >= least:
                return True
        return False

    def _note_reply(self, line: Line) -> None:
        remark, speaker, result = line.remark, line.speaker, self._result
        raised = self._left_open(line)
        # "I get 10" and "I get 11" disagree, however politely.
        stated = line.figures - self.task.figures if self.is_a_puzzle else line.figures
        disagrees = stated and result and result.figures and stated.isdisjoint(result.figures)
        moves_on = (self.is_the_user(speaker) or remark.has(cues.NEXT_STEP)) and not remark.acts & CLOSING
        if line.role is Role.WORK:
            self._note_delivery(line)
        elif raised or disagrees or moves_on:
            self.lull.clear()
        else:
            self.lull.append(line)
        if self._seeks_a_deal:
            self._is_unfinished = (self._is_unfinished or line.role is Role.WORK) and not remark.has(cues.ACCEPTS)
        self._has_failed |= Act.FAILURE in raised and not self._is_confirmed
        if Act.VERDICT in remark.acts:
            self._waiting.discard(speaker)
            self._unreported = None
            # A review may ask for changes, and praise the work all the same.
            asked = remark.acts if line.news > _MOST_NEWS_IN_A_COMMENT else raised
            self._is_confirmed |= not asked & {Act.OBJECTION, Act.REQUEST}
        if raised:
            self._waiting.add(speaker)

    def _note_delivery(self, line: Line) -> None:
        remark = line.remark
        # Talk of what was tried, or of why it failed, makes up for nothing.
        stated = (each.figures - {cues.NO_FIGURE} for each in remark.sentences if each.act is Act.STATEMENT)
        self._has_failed &= line.news <= 2 * _MOST_NEWS_IN_A_COMMENT and not any(map(self._news_in, stated))
        # A team that has stated the figure of a puzzle is not waiting for code to check it.
        is_solved = self.is_a_puzzle and (line.figures or (self._result and self._result.figures))
        awaits_a_run = line.message.calls or (remark.code and self.is_a_puzzle)
        self._is_unfinished = self.is_a_plan(line) or bool(awaits_a_run and not is_solved)
        self._authors.add(line.speaker)
        self._note_work(line)

    def _left_open(self, line: Line) -> set[Act]:
        """A reply is read in order, because it may promise a check and then make it."""
        raised: set[Act] = set()
        is_work = line.role is Role.WORK
        for _, act, _, figures in line.remark.sentences:
            if act in OPEN:
                raised.add(act)
            elif (figures and (is_work or Act.VERDICT in line.remark.acts)) or (is_work and act is Act.STATEMENT):
                raised &= {Act.FAILURE}
        if is_work and self._is_due(line.speaker):
            return raised - {Act.OBJECTION, Act.REQUEST}  # The "but" or the advice in a result is addressed to nobody.
        return raised & {Act.PROMISE} if line.answers_a_blank and not is_work else raised
