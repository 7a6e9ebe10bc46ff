"""Which message is the answer. Rules say which messages may be; each of those is scored, and the best wins."""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping
from itertools import takewhile
from math import log1p

from ..core.context import Answer
from ..core.message import CODE, Message
from ..core.stop import Signal
from ..core.text import without_reasoning
from . import cues, signal_cues
from .remark import CLOSING, OPEN, Act, clipped, figures_of, in_words
from .standing import Line, Role, Standing

WEIGHTS: Mapping[str, float] = {
    "messages since": -2.3,
    "share of the task's words": 1.9,
    "share taken up by later work": -1.9,
    "other code came later": -1.8,
    "was approved": 0.8,
    "reports on an output": 2.7,
    "follows a colleague's work": 1.4,
    "is the second voice on the first's work": -2.4,
    "is a reviewer's": -1.4,
    "is an output that nobody reported": 0.7,
    "gives the stop word": 1.3,
    "holds a figure": 0.6,
    "holds code": 2.0,
    "presents something": 1.9,
    "promises": -1.4,
    "was said before": -1.6,
}
"""Of the `features` below. `benchmarks/endings.py` fits them."""

_BOXED = re.compile(r"boxed\{([^{}]{1,40})\}")
_ASIDE = {Act.COURTESY, Act.PROMISE, Act.REQUEST}
_MOST_NEWS_IN_A_REQUEST = 12
_MOST_FIGURES = 3
_MOST_WORDS_IN_A_SIGN_OFF = 6
_LONGEST_BARE_FIGURE = 24


class Candidates:
    """The lines of a chat as possible answers. `signals` holds, by index, the messages that gave a stop word."""

    def __init__(self, standing: Standing, signals: Mapping[int, Signal]) -> None:
        self._standing = standing
        self._lines = list(standing.lines)
        self._signals = signals

    def best(self, author: str | None = None) -> Answer | None:
        def score(at: int) -> float:
            return sum(WEIGHTS[name] * value for name, value in self.features(at).items())

        places = self.places(author)
        return self.answer_at(max(reversed(places), key=score)) if places else None

    def last_words(self, message: Message | None) -> Answer | None:
        if message:
            last, text = self._lines[-1], without_reasoning(message.text).strip()
            signs_off = cues.CONTROL_WORDS.search(text) and last.role is not Role.WORK
            if message.kind == "result" or (text and not signs_off and not last.remark.writes_a_call):
                return Answer(text, message.index)
            return self.best() or (Answer(message.calls[0].arguments, message.index) if message.calls else None)
        # A turn may be handed over with a question, which is then the team's word to whoever gets it.
        for at, line in takewhile(lambda pair: pair[1].role is not Role.WORK, reversed(list(enumerate(self._lines)))):
            if line.is_reply and line.remark.acts - CLOSING and not self._standing.is_the_user(line.speaker):
                return self.answer_at(at)
        return self.best()

    def last_substance(self) -> Answer | None:
        """The latest reply that says anything, or else the latest error."""
        said = [at for at, line in enumerate(self._lines) if line.role is not Role.TASK and self._text_of(line)]
        at = max(said, key=lambda at: (self._lines[at].is_reply, at), default=None)
        return None if at is None else Answer(self._text_of(self._lines[at]), self._lines[at].message.index)

    def places(self, author: str | None = None) -> list[int]:
        """Where the answer may be: in work, or in a later restatement of it, but never in failed code."""
        lines, standing = self._lines, self._standing
        said = [at for at, line in enumerate(lines) if self._says_something(line) and author in (None, line.speaker)]
        if author is not None:
            return ([at for at in said if lines[at].role is Role.WORK] or said)[-1:]
        said = [at for at in said if not lines[at].message.raw.get("typed")]
        said = self._despite_failed_code(said)
        works = [at for at in said if lines[at].role is Role.WORK and not self._only_promises(lines[at])]
        said = [at for at in said if at in works or not standing.is_the_user(lines[at].speaker)]
        if not works:  # "Done." or a question may be all that the task called for, unless work failed or is to come.
            is_a_lone_reply = said == [len(lines) - 1] and not self._signals
            said = [at for at in said if is_a_lone_reply or lines[at].remark.acts != {Act.COURTESY}][-1:]
            has_failed = any(line.has_failed or line.role is Role.FAILURE for line in lines)
            return [at for at in said if not (has_failed or _puts_work_off(lines[at]))]
        figures = self._agreed_figures()
        task = max(filter(self._sets_a_task, range(works[-1])), default=0)
        plain = {at for at in said if at in works or self._signals_a_result(lines[at])}
        found = [at for at in said if at >= works[0] and (at in plain or _restates(lines[at]))]
        # In order of weight. A preference that no line meets is passed over.
        preferences: list[Callable[[int], object]] = [
            lambda at: figures <= lines[at].figures,
            lambda at: not self._approves(lines[at]),
            lambda at: at > task,
            lambda at: not self._signs_off(at),
            lambda at: figures and not lines[at].remark.code,
            lambda at: figures and (at in plain or not lines[at].remark.acts & CLOSING),
        ]
        for is_preferred in preferences:
            found = list(filter(is_preferred, found)) or found
        return found[-1:] if figures else found

    def features(self, at: int) -> dict[str, float]:
        line, earlier, later = self._lines[at], self._lines[:at], self._lines[at + 1 :]
        remark, task = line.remark, self._standing.task
        drafts, later_drafts = list(filter(_is_a_draft, earlier)), list(filter(_is_a_draft, later))
        last_said = next((old for old in reversed(earlier) if old.text), line)
        follows_work = line.is_reply and last_said is not line and last_said.role is Role.WORK
        follows_a_colleague = follows_work and _is_a_draft(last_said) and last_said.speaker != line.speaker
        voices = list(dict.fromkeys(old.speaker for old in (*drafts, line)))
        says_little = len(line.terms) < 2 and not (line.figures or line.news)
        response = later[0].remark.acts if later and later[0].speaker != line.speaker else frozenset()
        return {
            "messages since": log1p(sum(bool(new.text) for new in later)),
            "share of the task's words": _share(task, line) if task else 0,
            "share taken up by later work": max((_share(line, new) for new in later_drafts), default=0),
            "other code came later": any(new.remark.code and not new.has_failed for new in later_drafts),
            "was approved": Act.VERDICT in response and not response & OPEN,
            "reports on an output": follows_work and not (_is_a_draft(last_said) or remark.code or says_little),
            "follows a colleague's work": follows_a_colleague,
            "is the second voice on the first's work": follows_a_colleague and voices[1:] == [line.speaker],
            "is a reviewer's": bool(drafts and line.is_reply and cues.NAMES_A_REVIEWER.search(line.speaker.lower())),
            "is an output that nobody reported": not line.is_reply and not later_drafts,
            "gives the stop word": line.message.index in self._signals,
            "holds a figure": bool(line.figures),
            "holds code": bool(remark.code),
            "presents something": remark.has(cues.PRESENTING, slice(3)) and not says_little,
            "promises": Act.PROMISE in remark.acts,
            "was said before": any(old.text == line.text for old in earlier),
        }

    def answer_at(self, at: int) -> Answer:
        lines = self._lines
        # The results of parallel calls may each have a message of their own.
        start = at - len(list(takewhile(_is_from_a_tool, reversed(lines[: at + 1]))))
        batch = takewhile(_is_from_a_tool, lines[start + 1 :]) if start < at else [lines[at]]
        text = "\n\n".join(self._text_of(line) for line in batch if self._says_something(line))
        return Answer(cues.SIGN_OFF.sub("", text).rstrip(), lines[at].message.index)

    def _text_of(self, line: Line) -> str:
        signal = self._signals.get(line.message.index)
        return signal.text if signal and line.text else line.text

    def _says_something(self, line: Line) -> bool:
        is_only_a_call = line.remark.writes_a_call and line.role is not Role.WORK
        is_void = line.role in (Role.TASK, Role.FAILURE) or line.has_failed or is_only_a_call
        return not is_void and bool(self._text_of(line))

    def _sets_a_task(self, at: int) -> bool:
        """The user's short follow-up is a new task if it is worded as a request, or if a tool is called for it."""
        line, calls = self._lines[at], [call for new in self._lines[at + 1 : at + 2] for call in new.message.calls]
        is_acted_on = line.is_reply and line.news and not line.figures and any(not call.is_code for call in calls)
        asks_for_more = is_acted_on or (Act.REQUEST in line.remark.acts and line.news > 1)
        is_a_follow_up = line.news < _MOST_NEWS_IN_A_REQUEST and self._standing.is_the_user(line.speaker)
        return line.role is Role.TASK or bool(asks_for_more and is_a_follow_up)

    def _approves(self, line: Line) -> bool:
        """Whether it gives a stop word that is a verdict, such as APPROVE. That makes it a review."""
        signal = self._signals.get(line.message.index)
        return line.is_reply and bool(signal and signal_cues.NAMES_A_VERDICT.search(signal.word))

    def _signals_a_result(self, line: Line) -> bool:
        """Beside the stop word, "we recommend" asks nothing of anyone. It is the team's conclusion."""
        is_a_result = line.figures or (line.remark.acts == {Act.REQUEST} and len(line.terms) > 2 * line.news)
        return line.message.index in self._signals and bool(is_a_result) and not line.remark.opens_with(Act.COURTESY)

    def _only_promises(self, line: Line) -> bool:
        """A figure in a promise is news, but no result, unless it answers a question or is worked out in passing."""
        remark, task = line.remark, self._standing.task
        gives_a_result = remark.code or remark.has(cues.PRESENTING) or "=" in line.text or (task and "?" in task.text)
        return remark.acts - {Act.COURTESY} == {Act.PROMISE} and not gives_a_result

    def _signs_off(self, at: int) -> bool:
        """In any language, that is a short sentence beside the stop word, unprompted and on no known subject."""
        line, earlier = self._lines[at], self._lines[:at]
        if (
            line.message.index not in self._signals
            or line.figures
            or line.remark.code
            or not earlier
            or earlier[-1].is_reply
        ):
            return False
        is_a_sentence = len(line.text.split()) > 3 or not line.text.isascii()
        return is_a_sentence and in_words(line.terms) <= _MOST_WORDS_IN_A_SIGN_OFF and line.news == len(line.terms)

    def _despite_failed_code(self, places: list[int]) -> list[int]:
        """If the last code that ran failed, the plan and the steps towards it are no result, and nor is an excuse."""
        lines = self._lines
        last = max((at for at, line in enumerate(lines) if line.message.results and line.text), default=None)
        if last is None or lines[last].role is not Role.FAILURE or _is_from_a_tool(lines[last]):
            return places
        before = [at for at in places if at < last and not self._is_a_step(lines[at])]
        return before + [at for at in places if at > last and self._makes_up_for(lines[last], lines[at])]

    def _is_a_step(self, line: Line) -> bool:
        is_a_plan = line.remark.has(cues.PLAN, slice(1)) and not self._standing.asks.a_plan
        return is_a_plan or bool(line.message.calls or line.message.results)

    def _makes_up_for(self, failure: Line, line: Line) -> bool:
        """Whether a reply gives the result another way. An excuse dwells on the error, and a result on the task."""
        task, remark = self._standing.task, line.remark
        asked = task.terms if task else frozenset()
        if remark.code or line.figures - failure.figures - asked or 2 * len(asked & line.terms) > len(asked):
            return True
        is_bare_or_long = len(line.terms) < 2 or line.news > _MOST_NEWS_IN_A_REQUEST
        return (is_bare_or_long or remark.has(cues.PRESENTING)) and not (line.terms - asked) & failure.terms

    def _agreed_figures(self) -> frozenset[str]:
        """The answer to a puzzle is short, and may come late. It must hold the figure that the team stated last."""
        task, is_puzzle = self._standing.task, self._standing.asks.a_figure
        given = task.figures if task else frozenset()
        start = max(filter(self._sets_a_task, range(len(self._lines))), default=-1) + 1
        for line in filter(self._says_something, reversed(self._lines[start:])):
            if boxed := _BOXED.findall(clipped(line.text)):
                return figures_of(boxed[-1])
            is_bare = line.is_reply and len(line.text) < _LONGEST_BARE_FIGURE and line.terms == line.figures
            if is_puzzle and is_bare and line.figures:
                return line.figures  # A bare figure is the answer even if the task holds it too.
            stated = [
                each.figures for each in line.remark.sentences if line.role is Role.WORK or each.act not in _ASIDE
            ]
            for figures in reversed(stated) if line.is_reply else [line.figures]:
                if figures - given:
                    return figures - given if is_puzzle and len(figures - given) <= _MOST_FIGURES else frozenset()
        return frozenset()


def _puts_work_off(line: Line) -> bool:
    """Whether it promises work, orders it or gives it up. A question to the user does none of these."""
    remark = line.remark
    return Act.PROMISE in remark.acts or remark.has(cues.ORDER) or remark.has(cues.INABILITY)


def _is_a_draft(line: Line) -> bool:
    """Whether it is work in an agent's own words. What a browsing agent sends is a raw page, and so an output."""
    is_a_page = cues.NAMES_A_BROWSER.search(line.speaker.lower()) or cues.RAW_PAGE.match(line.text)
    return line.is_reply and line.role is Role.WORK and not is_a_page


def _restates(line: Line) -> bool:
    """Whether a comment gives a result again, as a closing summary does."""
    remark = line.remark
    is_in_old_words = remark.acts & {Act.STATEMENT, Act.ASIDE} and len(line.terms) > 2 * line.news
    only_agrees = remark.opens_with(Act.VERDICT) and len(remark.sentences[0].stems) < 3
    return bool(
        remark.code or ((line.figures or is_in_old_words) and not (only_agrees or remark.opens_with(Act.COURTESY)))
    )


def _share(line: Line, other: Line) -> float:
    return len(line.terms & other.terms) / (len(line.terms) or 1)


def _is_from_a_tool(line: Line) -> bool:
    return any(result.name != CODE for result in line.message.results)
