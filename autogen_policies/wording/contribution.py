"""What a reply adds to a chat: a result, or only comment on one.

Thanks and verdicts that bring no new figure and few new words are comment. Anything else with content is a result,
because a draft may be worded as anything, a request or a thank-you too.
"""

from __future__ import annotations

from dataclasses import dataclass

from . import phrases
from .remark import CLOSING, OPEN, Act, Remark, clipped, figures_of, stems_of

_STEMS_KEPT = 20_000
_MOST_NEW_STEMS = 35
"""In a comment, however wordy."""
_MOST_STATED_STEMS = 20
"""The same, in those of its sentences that neither thank nor appraise."""
_ARRANGING = {Act.PROMISE, Act.REQUEST}


class Known:
    """The word stems and figures that a chat has heard."""

    def __init__(self, task: str = "") -> None:
        self.task = clipped(task).lower()
        self.task_figures = figures_of(task)
        self.in_task = stems_of(task) | self.task_figures
        self.is_puzzle = bool(phrases.ASKS_FOR_A_FIGURE.search(self.task))
        self.is_bargaining = not self.is_puzzle and bool(phrases.ASKS_FOR_A_DEAL.search(self.task))
        self.names: frozenset[str] = frozenset()
        self._heard: set[str] = set()

    def learn(self, items: frozenset[str]) -> None:
        if len(self._heard) > _STEMS_KEPT:
            self._heard.clear()
        self._heard |= items

    def new(self, items: frozenset[str]) -> frozenset[str]:
        return items - self._heard - self.in_task - self.names


@dataclass(frozen=True)
class Setting:
    """The circumstances in which a reply is made."""

    is_asker: bool
    """The speaker set the task."""
    is_first: bool
    """There is no result yet."""
    is_awaited: bool
    """The speaker is to deliver: the first result, a report on some output, or a new draft after a review."""
    owes_a_draft: bool
    """The speaker has given a result, and a colleague wants more."""
    may_rest: bool
    """A reply has given a result, and nobody contests it."""
    may_review: bool
    """That result is a colleague's, and the speaker is not the one who began the work."""
    is_acknowledged: bool
    """The latest result has drawn thanks or a verdict."""
    is_contested: bool
    is_asked_for_more: bool
    output: str | None
    """What a tool or code has just returned."""
    stated: frozenset[str]
    """The figures of the latest result, if it may rest."""
    given: frozenset[str]
    """Those of every result so far."""
    is_confirmed: bool
    is_about_figures: bool
    """Both the task and the latest result hold some."""
    is_answered: bool
    """The task is a question, and a figure given in prose stands as its answer."""


def is_result(remark: Remark, turn: Setting, known: Known) -> bool:
    acts = remark.acts
    if remark.has_block:
        return True
    if turn.is_asker and Act.REQUEST in acts and Act.STATEMENT not in acts:
        return False
    if known.new(remark.figures):
        return True
    if _only_arranges(remark, known):
        return False
    if _dwells_on_a_figure(remark, turn, known):
        return _outgrows_a_comment(remark, known, fewest_on_the_subject=8)
    if turn.may_review and remark.is_review:
        return False
    awaits_a_verdict = turn.may_rest and not (turn.is_confirmed or turn.is_about_figures)
    if awaits_a_verdict and remark.has(phrases.SECONDS_IT, slice(1)) and not remark.acts & OPEN:
        return _outgrows_a_comment(remark, known, fewest_on_the_subject=8)
    if turn.may_rest and turn.is_confirmed and _only_chats(remark):
        return _outgrows_a_comment(remark, known)
    if remark.is_sociable and not _may_deliver(remark, turn, known):
        return _outgrows_a_comment(remark, known) or bool(known.new(remark.proper_nouns))
    if turn.is_awaited and not (turn.may_review and Act.VERDICT in remark.acts):
        return _delivers(remark, turn, known)
    if acts - CLOSING == {Act.PROMISE}:
        return False
    if all(each.text.endswith("?") or each.act in CLOSING for each in remark.sentences) and Act.REQUEST in acts:
        return False
    if Act.OBJECTION in acts and remark.has(phrases.FAULT, slice(2)):
        return remark.has(phrases.CORRECTION) or bool(known.new(remark.proper_nouns))
    if _outgrows_a_comment(remark, known):
        return True
    if acts & {Act.VERDICT, Act.PRAISE} or (turn.is_acknowledged and acts & CLOSING):
        return False
    if acts & CLOSING or turn.is_acknowledged:
        return any(map(known.new, [remark.proper_nouns, *remark.on_the_subject()]))
    return bool(remark.stems() - known.names or remark.figures) or remark.has(phrases.PRESENTING)


def says_more_than_a_verdict(remark: Remark, turn: Setting, known: Known) -> bool:
    """Whether a reply that is no new result still restates one, or gives reasons of its own."""
    reasons = [sentence for sentence in remark.sentences if sentence.act is not Act.COURTESY]
    if any(sentence.figures - known.in_task for sentence in reasons):
        return True
    if _is_small_talk(remark):
        return _reports(remark, turn, known) or bool(known.new(remark.presented_stems() & remark.stated_stems()))
    return (
        any(each.act is Act.STATEMENT and phrases.PRESENTING.search(each.text) for each in reasons)
        or any(stems - known.names for stems in remark.on_the_subject())
        or len(remark.stems(but=[Act.COURTESY]) - known.in_task - known.names) > 1
    )


def makes_good_a_failure(remark: Remark, known: Known) -> bool:
    """Whether it shows a result. Talk of what was tried, of why it failed or of being done shows none."""
    shown = frozenset().union(*(each.figures for each in remark.impersonal()))
    if Act.VERDICT not in remark.acts and not remark.has(phrases.MISHAP):
        shown |= remark.proper_nouns | (remark.presented_stems() & remark.stated_stems())
    is_long_work = remark.acts.isdisjoint(CLOSING) and len(known.new(remark.stems())) > _MOST_NEW_STEMS
    return remark.has_block or is_long_work or bool(known.new(shown))


def _only_chats(remark: Remark) -> bool:
    """Whether it leaves nothing open and corrects nothing, and is in part said to the team or about it."""
    is_personal = len(remark.impersonal()) < len(remark.sentences)
    return is_personal and not (remark.acts & OPEN or remark.has(phrases.CORRECTION))


def _is_small_talk(remark: Remark) -> bool:
    """Whether it is sociable at length. A short reply may hold a whole result beside its thanks."""
    return remark.is_sociable and len(remark.sentences) > 2


def _reports(remark: Remark, turn: Setting, known: Known) -> bool:
    """Whether it states something of the task's subject, or repeats the output that awaits a report."""
    output = stems_of(turn.output) | figures_of(turn.output) if turn.output else frozenset()
    said = remark.stems(but=[Act.COURTESY]) | remark.figures
    on_the_task = (said if turn.is_awaited else remark.stems(but=CLOSING)) & known.in_task
    return bool(on_the_task - known.names or said & output) or len(remark.stems() & output) > 1


def _only_arranges(remark: Remark, known: Known) -> bool:
    """Whether it says who is to do what, in words that the chat has heard."""
    acts = remark.acts - CLOSING
    is_about_work = Act.PROMISE in acts or remark.has(phrases.ASKS_FOR_REVIEW) or remark.stems() <= known.names
    return bool(acts) and acts <= _ARRANGING and is_about_work and len(known.new(remark.stems(but=CLOSING))) < 2


def _dwells_on_a_figure(remark: Remark, turn: Setting, known: Known) -> bool:
    """Whether the result is a figure, and the reply restates it or winds down. A new draft may repeat one too."""
    if remark.figures & turn.stated:
        drafted = (each.stems for each in remark.impersonal() if each.figures and each.act not in CLOSING)
        return not any(_is_mostly_new(stems, known, 3) for stems in drafted)
    is_solved = known.is_puzzle and turn.is_confirmed and turn.is_about_figures and not turn.is_asked_for_more
    if is_solved and not (remark.figures or (Act.OBJECTION in remark.acts and remark.has(phrases.CORRECTION))):
        return True
    winds_down = remark.is_sociable or (turn.is_confirmed and bool(remark.acts & CLOSING))
    return winds_down and turn.may_rest and turn.is_about_figures


def _may_deliver(remark: Remark, turn: Setting, known: Known) -> bool:
    """Whether a sociable reply may still be the work that is due. A long one must speak of the task or the output."""
    if turn.owes_a_draft and (not turn.is_confirmed or any(map(known.new, remark.on_the_subject()))):
        return True
    may_be_courtesy = turn.is_awaited and _may_be_the_courtesy_asked_for(remark, known)
    return may_be_courtesy or not _is_small_talk(remark) or _reports(remark, turn, known)


def _may_be_the_courtesy_asked_for(remark: Remark, known: Known) -> bool:
    """Thanks for a review, with an offer of help, are not."""
    cues = (phrases.FEEDBACK, phrases.OFFER)
    says_more = any(not any(cue.search(each.text) for cue in cues) for each in remark.sentences)
    return says_more and phrases.ASKS_FOR_COURTESY.search(known.task) is not None


def _is_mostly_new(stems: frozenset[str], known: Known, fewest: int) -> bool:
    return len(known.new(stems)) >= max(fewest, 0.6 * len(stems))


def _delivers(remark: Remark, turn: Setting, known: Known) -> bool:
    for sentence in remark.impersonal():
        if len(known.new(sentence.stems)) > 1 or (sentence.act is Act.STATEMENT and " " in sentence.text):
            return True
    if turn.is_contested and Act.VERDICT in remark.acts and Act.STATEMENT not in remark.acts:
        return bool(known.new(remark.presented_stems()))  # Otherwise it defends the work as it stands.
    may_be_courtesy = _may_be_the_courtesy_asked_for(remark, known)
    stems = remark.stems(but=() if may_be_courtesy else [Act.COURTESY])
    if turn.is_first:
        return may_be_courtesy or bool(known.new(stems)) or Act.VERDICT in remark.acts or not remark.acts & CLOSING
    if turn.output is not None:
        repeated = stems & stems_of(turn.output) or remark.figures & figures_of(turn.output)
        if repeated or len(stems - known.in_task - known.names) > 1:
            return True
    if Act.VERDICT in remark.acts:
        return _outgrows_a_comment(remark, known) or bool(known.new(remark.stated_stems()))
    return bool(known.new(stems) or remark.stems(but=CLOSING) - known.names or remark.figures - known.in_task)


def _outgrows_a_comment(remark: Remark, known: Known, fewest_on_the_subject: int = 3) -> bool:
    return (
        len(known.new(remark.stems())) > _MOST_NEW_STEMS
        or len(known.new(remark.stated_stems())) > _MOST_STATED_STEMS
        or any(_is_mostly_new(stems, known, fewest_on_the_subject) for stems in remark.on_the_subject())
        or len(known.new(remark.presented_stems() & remark.stated_stems())) >= fewest_on_the_subject - 1
    )
