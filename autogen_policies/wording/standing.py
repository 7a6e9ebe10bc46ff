"""How a chat's latest result stands: whether it is confirmed, what is still open, and how long talk has wound down."""

from __future__ import annotations

from ..core.message import Message
from . import phrases
from .contribution import Known, Setting, makes_good_a_failure
from .remark import CLOSING, NO_SOLUTION, OPEN, Act, Remark, Sentence

_ANSWERED_BY_A_VERDICT = {Act.REQUEST, Act.PROPOSAL}


class Standing:
    """The state of the work. A `Discussion` shows it each message."""

    def __init__(self) -> None:
        self.is_confirmed = False
        """Someone has called the latest result correct or done."""
        self.is_acknowledged = False
        self.closing: list[Message] = []
        """The latest replies in a row that only wind down."""
        self.raised: dict[str, set[Act]] = {}
        """Who has objected, asked, proposed or promised since the latest result, and not let it go."""
        self.lacks_work = False
        """There is a failure, a plan or unrun work, which kind words cannot close."""
        self._afterthoughts: set[str] = set()
        """Those of them who spoke up only once the result was confirmed."""
        self._has_failed = False
        self._lacks_a_deal = False
        self._last_figures: frozenset[str] = frozenset()

    @property
    def is_open(self) -> bool:
        return self.lacks_work or self._lacks_a_deal or bool(self.raised)

    def note_work(self, is_done: bool, has_failed: bool = False) -> None:
        self._start_afresh()
        self.raised.clear()
        self._afterthoughts.clear()
        self.lacks_work = not is_done
        self._has_failed = has_failed

    def note_reply(self, message: Message, remark: Remark, turn: Setting, known: Known, is_result: bool) -> None:
        figures = remark.figures - known.in_task
        held = figures or (remark.figures if turn.is_asker else figures)  # The task may be an opening bid.
        is_delivery = is_result and turn.is_awaited
        raised = _left_open(remark, turn, known, is_delivery)
        restates = bool(figures & turn.stated) and not is_result
        confirms = Act.VERDICT in remark.acts or (restates and not raised and remark.has(phrases.THE_ANSWER))
        is_new = is_delivery or (is_result and (remark.has_block or known.new(remark.stems() | remark.figures)))
        if is_new and (not self._has_failed or makes_good_a_failure(remark, known)):
            self.note_work(is_done=is_delivery or bool(figures) or not self.lacks_work)
        elif held and self._last_figures and held.isdisjoint(self._last_figures):
            self._start_afresh()  # "I get 10" and "I get 11" disagree, however politely.
        elif (confirms or remark.acts & CLOSING) and not (raised or message.calls or Act.REQUEST in remark.acts):
            self.closing.append(message)
            self.is_acknowledged = True
        elif remark.acts & OPEN or message.calls or (is_result and not figures):
            self.closing.clear()
        self._note_raised(message.speaker, remark, raised, confirms)
        if known.is_bargaining and (is_new or self._lacks_a_deal):
            self._lacks_a_deal = not remark.has(phrases.ACCEPTS)
        self._last_figures = held or self._last_figures
        has_failed = Act.FAILURE in raised and not self.is_confirmed
        # A team that states what its code gives, or confirms a figure, is not waiting for anything to run.
        awaits_a_run = bool(message.calls) and not (
            figures or (turn.is_answered and remark.figures) or _is_sample(message, raised, known)
        )
        if confirms and (figures & turn.given if self._has_failed else figures):
            self.lacks_work = self._has_failed = False
        elif has_failed or awaits_a_run or _is_plan(remark, turn, known):
            self.lacks_work = True
            self._has_failed |= has_failed

    def _start_afresh(self) -> None:
        self.closing.clear()
        self.is_confirmed = self.is_acknowledged = False
        self._last_figures = frozenset()

    def _note_raised(self, speaker: str, remark: Remark, raised: set[Act], confirms: bool) -> None:
        """Only the speaker lets go of what it raised: by a verdict, or by thanks for a colleague's.

        An afterthought also lapses once its speaker has twice only thanked. Once may be mere manners.
        """
        accepts = self.is_confirmed and self.is_acknowledged and bool(remark.acts & CLOSING) and not raised
        has_lapsed = speaker in self._afterthoughts and sum(reply.speaker == speaker for reply in self.closing) > 1
        if raised and self.is_confirmed and speaker not in self.raised:
            self._afterthoughts.add(speaker)
        if confirms or (accepts and (has_lapsed or self.raised.get(speaker, OPEN) <= _ANSWERED_BY_A_VERDICT)):
            self.is_confirmed |= Act.OBJECTION not in raised  # "The grammar is correct, but" confirms nothing.
            self.is_acknowledged = True
            self.raised.pop(speaker, None)
        if raised:
            self.raised[speaker] = raised
            self.is_acknowledged = False


def _left_open(remark: Remark, turn: Setting, known: Known, is_delivery: bool) -> set[Act]:
    """A reply is read in order, because it may promise a check and then make it."""
    raised: set[Act] = set()
    for sentence in remark.sentences:
        if _is_an_aside(sentence, remark, turn, known):
            continue
        if sentence.act in OPEN:
            if sentence.act is not Act.REQUEST or not phrases.ASKS_FOR_REVIEW.search(sentence.text):
                raised.add(sentence.act)
        elif sentence.act is not Act.VERDICT and known.new(sentence.figures):
            raised.clear()
        elif sentence.act is Act.VERDICT or sentence.figures - known.in_task:
            raised.discard(Act.PROMISE)
            if known.is_puzzle and sentence.figures & turn.stated and not remark.acts.isdisjoint(CLOSING):
                raised.discard(Act.OBJECTION)  # It weighed a doubt, and came down on the same figure.
        elif is_delivery and sentence.act is Act.STATEMENT:
            raised &= {Act.FAILURE, Act.PROPOSAL}
    return raised - {Act.OBJECTION} if is_delivery else raised  # The "but" in a result objects to nobody.


def _is_an_aside(sentence: Sentence, remark: Remark, turn: Setting, known: Known) -> bool:
    """Whether a sentence on a solved puzzle only sounds open.

    It may state a good intention. Beside a verdict, it may tell again why there is no solution, or have a "but" that
    touches nothing in the task.
    """
    is_solved = known.is_puzzle and turn.is_confirmed and turn.is_about_figures
    if sentence.act is Act.PROMISE:
        return is_solved and phrases.GOOD_INTENTION.search(sentence.text) is not None
    if Act.VERDICT not in remark.acts:
        return False
    if turn.stated >= NO_SOLUTION:
        return sentence.act in (Act.OBJECTION, Act.FAILURE)
    is_about_the_task = sentence.figures or sentence.stems & known.in_task
    if not (is_solved and sentence.act is Act.OBJECTION) or is_about_the_task:
        return False
    return not Remark(phrases.CONTRAST.sub(" ", sentence.text)).acts & OPEN


def _is_sample(message: Message, raised: set[Act], known: Known) -> bool:
    """Whether its code shows how a thing is done."""
    return message.calls[0].is_code and Act.PROMISE not in raised and bool(phrases.ASKS_HOW.search(known.task))


def _is_plan(remark: Remark, turn: Setting, known: Known) -> bool:
    """Whether it gives or judges a plan, where the task asks for more than one."""
    has_figures = bool(remark.figures - known.in_task)
    if phrases.PLAN.search(known.task) or (has_figures and not turn.is_first):
        return False
    return remark.has(phrases.PLAN, slice(2)) or (not has_figures and remark.has(phrases.STEPS_TO_COME))
