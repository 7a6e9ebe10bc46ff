"""A chat read as work: which of its messages hold a result, and how the latest result stands.

Reading is slow and most chats need it only at their end, so `hear` merely queues a message.
"""

from __future__ import annotations

from collections import deque
from dataclasses import dataclass, replace

from ..core.message import CODE, Message
from ..core.text import printed_by, without_reasoning
from . import phrases
from .contribution import Known, Setting, is_result, says_more_than_a_verdict
from .remark import CLOSING, Act, Remark, clipped, figures_of, is_call_as_text, stems_of
from .standing import Standing

_MESSAGES_KEPT = 100
_OPENING = 40


@dataclass(frozen=True)
class Said:
    """A message that says something, with the figures in it that the task lacks."""

    index: int
    speaker: str
    text: str
    figures: frozenset[str] = frozenset()
    is_result: bool = False
    has_content: bool = False
    """It says more than thanks or a verdict."""
    is_prompt: bool = False
    """It only keeps the team going: a fixed reply, or a word from whoever set the task."""
    is_output: bool = False
    only_closes: bool = False
    """It thanks or approves, and asks nothing."""


class Discussion:
    """Follows one chat. Call `catch_up` before reading its attributes."""

    def __init__(self) -> None:
        self.said: deque[Said] = deque(maxlen=2 * _MESSAGES_KEPT)
        self.result: Said | None = None
        self.standing = Standing()
        self._unread: deque[Message] = deque(maxlen=_MESSAGES_KEPT)
        self._last_unread_of: dict[str, Message] = {}
        """Outlasts the queue, so that a writer's draft is found after any amount of tool use."""
        self._canned: set[int] = set()
        self._signals: dict[int, tuple[str, str]] = {}
        self._task: Message | None = None
        self._known = Known()
        self._speakers: set[str] = set()
        self._authors: list[str] = []
        self._needs_the_world = False
        """The team has used a tool, failed or been shut out, so what it lacks is no fault of a puzzle."""
        self._output: str | None = None
        self._unrun_code: str | None = None

    def hear(self, message: Message, is_canned: bool = False) -> None:
        self._speakers.add(message.speaker)
        if message.kind == "task" or (not self._unread and message.text and self._has_only_introductions()):
            self._task = message
        elif message.text:
            self._unread.append(message)
            self._last_unread_of[message.speaker] = message
            if is_canned:
                self._canned.add(message.index)
        elif message.calls:
            self._unread.append(message)

    def hear_signal(self, message: Message, text: str, word: str) -> None:
        """The message just heard gave the stop word `word`, and says `text` beside it."""
        self._signals[message.index] = text, word

    def catch_up(self) -> None:
        if not self._unread:
            return
        if self._task and self._task.text and not self._known.task:
            self._known = Known(self._task.text)
        self._known.names = stems_of(" ".join(self._speakers))
        older = [message for message in self._last_unread_of.values() if message.index < self._unread[0].index]
        for message in [*sorted(older, key=lambda message: message.index), *self._unread]:
            text, word = self._signals.get(message.index, (message.text, ""))
            if message.kind == "result":
                self._read_output(message, text)
            else:
                self._read_reply(message, without_reasoning(text).strip(), word)
        for queued in (self._unread, self._last_unread_of, self._canned, self._signals):
            queued.clear()

    def _has_only_introductions(self) -> bool:
        """With `send_introductions`, an agent's own history has them where the task should be."""
        if self._known.task or self._task is None:
            return False
        return self._task.text.startswith(phrases.INTRODUCTIONS) and "?" not in self._task.text

    def _read_output(self, message: Message, text: str) -> None:
        outputs = [result.text for result in message.results if not result.failed]
        self.standing.note_work(is_done=bool(outputs), has_failed=not outputs)
        self._needs_the_world |= not outputs or any(result.name != CODE for result in message.results)
        if not outputs:
            self._known.learn(stems_of(text) | figures_of(text))  # To quote an error is to give no result.
        text = printed_by(text) if outputs else ""
        self._output = text if outputs else None
        if not outputs and self.result and self.result.text == self._unrun_code:
            self._discard(self.result.text)  # The code failed, or was refused.
        self._unrun_code = None
        if not text:
            return
        if self.said and self.said[-1].is_output and self.said[-1].index == message.index - 1:
            text = f"{self.said.pop().text}\n\n{text}"  # The results of parallel calls, each in a message.
        figures = figures_of(text)
        self._known.learn(stems_of(text) | figures)
        tells = len(text) > 3 * _OPENING or not phrases.NO_OUTPUT.fullmatch(text)
        self._keep(Said(message.index, message.speaker, text, figures - self._known.in_task, tells, is_output=True))

    def _read_reply(self, message: Message, text: str, word: str) -> None:
        speaker, is_canned, known = message.speaker, message.index in self._canned, self._known
        if is_canned and self.said and self.said[-1].is_output and self.said[-1].text == text:
            # AgentChat's "Transferred to ..." comes first as a tool's output.
            self._discard(text)
            return
        turn = self._turn_of(speaker)
        # A retrieval proxy sends its prompt again, with other documents.
        if is_call_as_text(text) or (turn.is_asker and text and known.task[:_OPENING] == text[:_OPENING].lower()):
            self.standing.note_work(is_done=False)
            return
        self._needs_the_world |= phrases.NO_ACCESS.search(clipped(text).lower()) is not None
        is_puzzle = known.is_puzzle and not self._needs_the_world
        # A stop word that stayed in its sentence is a verdict, whichever word it is.
        remark = Remark(text.replace(word, " approved ") if word else text, is_puzzle)
        if remark.is_empty or (self.result and not word and len(text) < _OPENING and phrases.STOP_WORD.fullmatch(text)):
            if text and not any(map(str.isalpha, text)):  # An emoji, or a drawing.
                self._keep(Said(message.index, speaker, text))
            return
        adds = is_result(remark, turn, known)
        has_content = adds or says_more_than_a_verdict(remark, turn, known)
        asks_for_tool = bool(message.calls) and not message.calls[0].is_code
        if message.calls:
            self._unrun_code = None if asks_for_tool else text
        adds = adds and not is_canned and not asks_for_tool
        # Code that checks the answer to a question is no new answer, though its output will be.
        only_checks = bool(message.calls) and turn.is_answered and not remark.figures - known.in_task
        if not is_canned:
            self.standing.note_reply(message, remark, turn, known, adds)
            self._output = None if adds else self._output
        known.learn(remark.stems() | remark.figures)
        is_plain = remark.acts == {Act.STATEMENT}
        names_the_answer = is_plain and bool(remark.figures & turn.stated) and remark.has(phrases.THE_ANSWER)
        said = Said(
            message.index,
            speaker,
            text,
            remark.figures - known.in_task,
            is_result=(adds and not only_checks) or (names_the_answer and not is_canned and not message.calls),
            has_content=has_content,
            is_prompt=turn.is_asker or (is_canned and not has_content),
            only_closes=not adds and bool(remark.acts & CLOSING) and Act.REQUEST not in remark.acts,
        )
        self._keep(said)

    def _turn_of(self, speaker: str) -> Setting:
        standing, result = self.standing, self.result
        is_contested = bool(standing.raised.keys() - {speaker})
        is_author = speaker in self._authors
        was_answered = is_author and result is not None and (speaker != result.speaker or is_contested)
        is_due = was_answered or standing.lacks_work or bool(self._output) or (is_author and self._output == "")
        may_rest = result is not None and self._output is None and not is_contested
        asks_for_one = self._known.is_puzzle or self._known.task_figures
        has_figure = bool(result and asks_for_one and (result.figures or any(map(str.isdigit, result.text))))
        is_question = "?" in self._known.task and result is not None and "```" not in result.text
        return Setting(
            is_asker=self._task is not None and speaker == self._task.speaker and len(self._speakers) > 1,
            is_first=result is None,
            is_awaited=result is None or (is_due and not standing.is_acknowledged),
            owes_a_draft=is_author and is_contested,
            may_rest=may_rest,
            may_review=may_rest and result is not None and speaker not in (result.speaker, self._authors[0]),
            is_acknowledged=standing.is_acknowledged,
            is_contested=is_contested,
            is_asked_for_more=any(Act.REQUEST in acts for acts in standing.raised.values()),
            output=self._output,
            stated=result.figures if result and may_rest else frozenset(),
            given=frozenset().union(*(each.figures for each in self.said if each.is_result)),
            is_confirmed=standing.is_confirmed,
            is_about_figures=has_figure,
            is_answered=has_figure and is_question and may_rest and not standing.lacks_work,
        )

    def _discard(self, text: str) -> None:
        """What was taken for a result is none, wherever it was said."""
        said = (replace(each, is_result=False, has_content=False) if each.text == text else each for each in self.said)
        self.said = deque(said, self.said.maxlen)

    def _keep(self, said: Said) -> None:
        self.said.append(said)
        if said.is_result:
            self.result = said
            if said.speaker not in self._authors:
                self._authors.append(said.speaker)
