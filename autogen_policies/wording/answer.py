"""Which message is the answer. Rules say which messages may be; each of those is scored, and the best wins."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Mapping
from itertools import groupby, takewhile
from math import log1p

from ..core.context import Answer
from ..core.message import CODE, Message, calls_a_tool
from ..core.stop import Signal
from ..core.text import without_reasoning
from . import cues, signal_cues
from .remark import CLOSING, Act, clipped, figures_of
from .standing import Line, Role, Standing

WEIGHTS: Mapping[str, float] = {
    "messages since": -1.8,
    "share of the task's words": 2.7,
    "share taken up by later work": -2.6,
    "other code came later": -1.9,
    "was approved": 0.9,
    "reports on an output": 2.2,
    "follows a colleague's work": 1.0,
    "is the second voice on the first's work": -2.6,
    "is a reviewer's": -0.8,
    "is an output that nobody reported": 0.7,
    "thanks or approves": 0.2,
    "holds a figure": 1.5,
    "holds code": 1.5,
    "presents something": 1.4,
    "promises": -0.8,
    "was said before": -1.3,
}
"""Of the `features` below. `benchmarks/endings.py` fits them."""

_BOXED = re.compile(r"boxed\{([^{}]{1,40})\}")
_ASIDE = {Act.COURTESY, Act.PROMISE, Act.REQUEST}
_MOST_NEWS_IN_A_REQUEST = 12
_MOST_FIGURES = 3
_OPENING = 40


class Candidates:
    """The lines of a chat as possible answers. `signals` holds, by index, the messages that gave a stop word."""

    def __init__(self, standing: Standing, signals: Mapping[int, Signal]) -> None:
        self._standing = standing
        self._lines = list(standing.lines)
        self._signals = signals
        said = (at for at, line in enumerate(self._lines) if line.role not in (Role.TASK, Role.FAILURE))
        self._said = [at for at in said if self._text_at(at)]

    def best(self, author: str | None = None) -> Answer | None:
        def score(at: int) -> float:
            return sum(WEIGHTS[name] * value for name, value in self.features(at).items())

        places = self.places() if author is None else self._latest_of(author)
        return self.answer_at(max(reversed(places), key=score)) if places else None

    def last_words(self, message: Message | None) -> Answer | None:
        if message:
            last, text = self._lines[-1], without_reasoning(message.text).strip()
            signs_off = cues.CONTROL_WORDS.search(text) and last.role is not Role.WORK
            if text and not signs_off and not last.remark.writes_a_call:
                return Answer(text, message.index)
            return self.best() or (Answer(message.calls[0].arguments, message.index) if message.calls else None)
        # A turn may be handed over with a question, which is then the team's word to whoever gets it.
        for at in takewhile(lambda at: self._lines[at].role is not Role.WORK, reversed(self._said)):
            if self._lines[at].remark.acts - CLOSING and not self._standing.is_the_user(self._lines[at].speaker):
                return self.answer_at(at)
        return self.best()

    def partial(self) -> str:
        """The answer, or else the latest reply that says anything, or else the latest error."""
        if best := self.best():
            return str(best.value)
        said = [at for at, line in enumerate(self._lines) if line.role is not Role.TASK and self._text_at(at)]
        return self._text_at(max(said, key=lambda at: (self._lines[at].message.kind == "reply", at))) if said else ""

    def places(self) -> list[int]:
        """Where the answer may be: in work, or in a later restatement of it."""
        lines = self._lines
        said = self._despite_failed_code([at for at in self._said if not lines[at].message.raw.get("typed")])
        works = [at for at in said if lines[at].role is Role.WORK and not self._only_promises(lines[at])]
        said = [at for at in said if at in works or not self._standing.is_the_user(lines[at].speaker)]
        if not works:  # "Done." or a question may be all that the task called for, unless work failed or is to come.
            said = [at for at in said if not (self._signals and lines[at].remark.acts == {Act.COURTESY})][-1:]
            has_failed = any(line.role is Role.FAILURE for line in lines)
            return [at for at in said if not (has_failed or _puts_work_off(lines[at]))]
        task = max(filter(self._sets_a_task, range(works[-1])), default=0)
        figures = self._agreed_figures(task)
        plain = {at for at in said if at in works or (lines[at].figures and lines[at].message.index in self._signals)}
        found = [at for at in said if at >= works[0] and (at in plain or _restates(lines[at]))]
        found = [at for at in found if not _was_cut_and_redone(lines[at], (lines[new] for new in works if new > at))]
        # In order of weight. A preference that no line meets is passed over.
        preferences: list[Callable[[int], object]] = [
            lambda at: figures <= lines[at].figures,
            lambda at: not self._approves(lines[at]),
            lambda at: at > task,
            lambda at: figures and (at in plain or not lines[at].remark.acts & CLOSING),
        ]
        for is_preferred in preferences:
            found = list(filter(is_preferred, found)) or found
        return found[-1:] if figures else found

    def features(self, at: int) -> dict[str, float]:
        line, earlier, later = self._lines[at], self._lines[:at], self._lines[at + 1 :]
        remark = line.remark
        drafts, later_drafts = list(filter(_is_a_draft, earlier)), list(filter(_is_a_draft, later))
        last_said = next((old for old in reversed(earlier) if old.text), self._standing.task)
        follows_work = line.is_reply and last_said.role is Role.WORK
        follows_a_colleague = follows_work and _is_a_draft(last_said) and last_said.speaker != line.speaker
        voices = list(dict.fromkeys(old.speaker for old in (*drafts, line)))
        is_second = voices[1:] == [line.speaker] and not self._prepares_for(last_said, line.speaker.lower())
        is_second &= not (line.role is Role.COMMENT and line.figures & last_said.figures)  # It restates the result.
        is_from_a_reviewer = cues.NAMES_A_REVIEWER.search(line.speaker.lower()) or remark.has(cues.SCORE)
        says_little = len(line.terms) < 2 and not (line.figures or line.news)
        return {
            "messages since": log1p(sum(bool(new.text) for new in later)),
            "share of the task's words": _share(self._standing.task, line),
            "share taken up by later work": max((_share(line, new) for new in later_drafts), default=0),
            "other code came later": any(new.remark.code for new in later_drafts),
            "was approved": any(Act.VERDICT in new.remark.acts for new in later[:1]),
            "reports on an output": follows_work and not (_is_a_draft(last_said) or says_little),
            "follows a colleague's work": follows_a_colleague,
            "is the second voice on the first's work": follows_a_colleague and is_second,
            "is a reviewer's": bool(line.is_reply and is_from_a_reviewer),
            "is an output that nobody reported": not line.is_reply and not later_drafts,
            "thanks or approves": bool(remark.acts & CLOSING),
            "holds a figure": bool(line.figures),
            "holds code": bool(remark.code),
            "presents something": remark.has(cues.PRESENTING, slice(3)),
            "promises": Act.PROMISE in remark.acts,
            "was said before": any(old.text == line.text for old in earlier),
        }

    def answer_at(self, at: int) -> Answer:
        # The results of parallel calls may each have a message of their own.
        runs = (list(run) for _, run in groupby(range(len(self._lines)), lambda n: _is_from_a_tool(self._lines[n])))
        batch = next(run for run in runs if at in run) if _is_from_a_tool(self._lines[at]) else [at]
        text = "\n\n".join(self._text_at(each) for each in batch if each in self._said)
        return Answer(cues.SIGN_OFF.sub("", text).rstrip(), self._lines[at].message.index)

    def _text_at(self, at: int) -> str:
        line = self._lines[at]
        signal = self._signals.get(line.message.index)
        is_only_a_call = line.remark.writes_a_call and line.role is not Role.WORK
        return "" if is_only_a_call else signal.text if signal and line.text else line.text

    def _latest_of(self, author: str) -> list[int]:
        said = [at for at in self._said if self._lines[at].speaker == author]
        return ([at for at in said if self._lines[at].role is Role.WORK] or said)[-1:]

    def _sets_a_task(self, at: int) -> bool:
        """The user's short follow-up is a new task if it is worded as a request, or if a tool is called for it."""
        line, response = self._lines[at : at + 2]
        asks_for_more = Act.REQUEST in line.remark.acts or calls_a_tool(response.message)
        is_a_follow_up = line.is_reply and 0 < line.news < _MOST_NEWS_IN_A_REQUEST and asks_for_more
        return line.role is Role.TASK or (is_a_follow_up and self._standing.is_the_user(line.speaker))

    def _prepares_for(self, line: Line, speaker: str) -> bool:
        """Whether `line` is groundwork for that speaker, and so no draft that the speaker would review."""
        opening = line.text[:_OPENING].lower()
        is_groundwork = cues.GROUNDWORK.search(opening) and not self._standing.asks_for(cues.GROUNDWORK)
        gives_an_order = opening.lstrip("@").startswith((f"{speaker},", f"{speaker}:"))
        prepares = is_groundwork or gives_an_order or cues.NAMES_A_PREPARER.search(line.speaker.lower())
        return bool(cues.NAMES_A_WRITER.search(speaker) or (prepares and not cues.NAMES_A_REVIEWER.search(speaker)))

    def _approves(self, line: Line) -> bool:
        """Whether it gives a stop word that is a verdict, such as APPROVE. That makes it a review."""
        signal = self._signals.get(line.message.index)
        return line.is_reply and bool(signal and signal_cues.NAMES_A_VERDICT.search(signal.word))

    def _only_promises(self, line: Line) -> bool:
        """A figure in a promise is news, but no result, unless it answers a question."""
        is_a_promise = line.remark.acts - {Act.COURTESY} == {Act.PROMISE}
        return is_a_promise and not (line.remark.code or "?" in self._standing.task.text)

    def _despite_failed_code(self, places: list[int]) -> list[int]:
        """If the last code that ran failed, the plan and the steps towards it are no result, and nor is an excuse."""
        lines, asked = self._lines, self._standing.task.terms
        last = max((at for at, line in enumerate(lines) if line.message.results and line.text), default=None)
        if last is None or lines[last].role is not Role.FAILURE or _is_from_a_tool(lines[last]):
            return places

        def may_answer(at: int) -> bool:
            line, error = lines[at], lines[last]
            if at < last:
                return not (line.message.calls or line.message.results or self._standing.is_a_plan(line))
            if line.remark.code or line.figures - error.figures - asked or 2 * len(asked & line.terms) >= len(asked):
                return True
            dwells_on_the_error = (line.remark.sentences[0].stems - asked) & error.terms if line.terms else True
            return not dwells_on_the_error and bool(line.figures or not 2 <= line.news <= _MOST_NEWS_IN_A_REQUEST)

        return list(filter(may_answer, places))

    def _agreed_figures(self, since: int) -> frozenset[str]:
        """The answer to a puzzle is short, and may come late. It must hold the figure that the team stated last."""
        task, is_a_puzzle = self._standing.task, self._standing.is_a_puzzle
        for line in (self._lines[at] for at in reversed(self._said) if at > since):
            if boxed := _BOXED.findall(clipped(line.text)):
                return figures_of(boxed[-1])
            if is_a_puzzle and len(line.figures) == 1 and line.terms - line.figures <= task.terms:
                return line.figures  # A bare figure is the answer even if the task holds it too.
            sentences = [each for each in line.remark.sentences if line.role is Role.WORK or each.act not in _ASIDE]
            for stated in [each.figures for each in reversed(sentences)] if line.is_reply else [line.figures]:
                if figures := stated - task.figures:
                    return figures if is_a_puzzle and len(figures) <= _MOST_FIGURES else frozenset()
        return frozenset()


def _puts_work_off(line: Line) -> bool:
    """Whether it promises work, orders it or gives it up. A question to the user does none of these."""
    return Act.PROMISE in line.remark.acts or line.remark.has(cues.ORDER) or line.remark.has(cues.INABILITY)


def _was_cut_and_redone(line: Line, later_work: Iterable[Line]) -> bool:
    return line.message.cut_short and any(new.speaker == line.speaker for new in later_work)


def _is_a_draft(line: Line) -> bool:
    """Whether it is work in an agent's own words. What a browsing agent sends is a raw page, and so an output."""
    is_a_page = cues.NAMES_A_BROWSER.search(line.speaker.lower()) or cues.RAW_PAGE.match(line.text)
    return line.is_reply and line.role is Role.WORK and not is_a_page


def _restates(line: Line) -> bool:
    """Whether a comment gives a result again, as a closing summary does."""
    remark = line.remark
    is_in_old_words = remark.acts & {Act.STATEMENT, Act.ASIDE} and len(line.terms) > 2 * line.news
    opening = remark.sentences[0].act if remark.sentences else None
    only_agrees = opening is Act.COURTESY or (opening is Act.VERDICT and len(remark.sentences[0].stems) < 3)
    return bool(remark.code or ((line.figures or is_in_old_words) and not only_agrees))


def _share(line: Line, other: Line) -> float:
    return len(line.terms & other.terms) / (len(line.terms) or 1)


def _is_from_a_tool(line: Line) -> bool:
    return any(result.name != CODE for result in line.message.results)
