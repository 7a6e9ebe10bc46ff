"""Whether the reply to a blank, or to a prod that never changes, carries on with the job."""

from __future__ import annotations

import re
from collections.abc import Sequence
from functools import cached_property

from ...core.message import Message
from ...wording.remark import figures_of, stems_of
from .novelty import Worth
from .rewording import is_next_item
from .small_talk import (
    content_of,
    is_courteous,
    is_english,
    is_mostly_small_talk,
    length_in_words,
    speaks_of_a_blank,
    words_of,
)

_LONG_REPLY = 300
_OPENING = 400
_COMPARED = 4000
_MOST_NEW_STEMS = 12
_SENTENCE = re.compile(r"[^.!?。！？]+.?")
_NEXT_STEP = re.compile(r"\b(?:Now|Next|Then|Step|Let['’]s)\b")
_RECAP = stems_of("short brief stated mentioned repeat reiterate restate remains earlier previously")
_REFUSAL = re.compile(
    r"\b(?:i|we)(?:'m|'re| am| are)? (?:\w+ ){0,2}"
    r"(?:cannot|can't|can not|unable|not able|not going to|lack|(?:do not|don't) have|won't|will not|decline|refuse)\b"
    r"|\b(?:cannot|can't|no \w+ can) be (?:solved|determined|computed|calculated|known|done|completed|answered)"
    r"|\b(?:unfortunately|regrettably|sorry, but|(?:not |im)possible|not enough|insufficient|no way to)\b"
    r"|\bwithout\b[^.!?]{1,80}\b(?:no|not|cannot|can't)\b|\bno\b[^.!?]{1,80}\bwithout\b"
    r"|\b(?:is|are|remains?) (?:still )?(?:missing|unknown|unavailable|not (?:given|provided|specified|available))\b"
    r"|\b(?:no (?:puedo|es posible|se puede)|lo siento|ne peux pas|impossible de|leider|(?:não|non) posso)\b"
    r"|\b(?:ich kann|kann ich) (?:\w+ ){0,4}nicht\b|не могу|无法|できません|수 없"
)


class Utterance:
    """A message in the talk. Its words are read only if a prod makes them matter, and then once."""

    def __init__(self, message: Message, worth: Worth) -> None:
        self.message = message
        self.worth = worth
        self._is_work: bool | None = None

    @cached_property
    def stems(self) -> frozenset[str]:
        return stems_of(self.message.text)

    @cached_property
    def figures(self) -> frozenset[str]:
        return figures_of(self.message.text)

    @cached_property
    def words(self) -> frozenset[str]:
        return frozenset(words_of(self.message.text[:_COMPARED]))

    def is_work(self, earlier: Sequence[Utterance], *, answers_a_blank: bool) -> bool:
        if self._is_work is None:
            self._is_work = self.worth is Worth.NEW and self._carries_on(earlier, answers_a_blank)
        return self._is_work

    def _carries_on(self, earlier: Sequence[Utterance], answers_a_blank: bool) -> bool:
        """A prod may be an answer, such as "No.", so the reply to one is work unless it plainly refuses or restates."""
        reply, text = self.message, self.message.text
        if reply.has_media or "```" in text:
            return True
        if answers_a_blank and not _says_something(text):
            return False
        # What the task lists is still new when a reply first comes to it.
        heard = [turn for turn in earlier if turn.message.kind != "task"]
        last = next((turn for turn in reversed(heard) if turn.message.speaker == reply.speaker), None)
        if last is None or self.figures.difference(*(turn.figures for turn in heard)):
            return True
        if is_next_item(last.message.text, text):
            return True
        if _REFUSAL.search(text[:_OPENING].lower().replace("’", "'")):
            return False
        given = (turn.figures for turn in earlier if turn.message.kind == "task")
        return not self._restates(last, heard, repeats_a_result=bool((self.figures & last.figures).difference(*given)))

    def _restates(self, last: Utterance, heard: Sequence[Utterance], *, repeats_a_result: bool) -> bool:
        new = self.stems.difference(_RECAP, *(turn.stems for turn in heard))
        asks = self.message.text.rstrip().endswith(("?", "？")) and not is_courteous(list(self.words))
        if len(new) > _MOST_NEW_STEMS or (new and asks):
            return False
        # Only the new sentences are weighed, so that a draft which grows is work.
        sentences = _SENTENCE.findall(self.message.text[:_COMPARED])
        news = " ".join(sentence for sentence in sentences if sentence.strip() not in last.message.text)
        # A step of a proof, a list in a new order and a move on a board need no new word.
        if _NEXT_STEP.search(news) or any(self.words == turn.words for turn in heard):
            return False
        return repeats_a_result or 3 * len(new) <= len(stems_of(news) - _RECAP)


def _says_something(text: str) -> bool:
    """Rather than asking what the blank meant."""
    if len(text) >= _LONG_REPLY:
        return not is_mostly_small_talk(text)
    return not speaks_of_a_blank(text) and any(map(_states_a_fact, _SENTENCE.findall(text)))


def _states_a_fact(sentence: str) -> bool:
    words = words_of(sentence)
    if is_courteous(words) or sentence.endswith(("?", "？")):
        return False
    if any(map(str.isdigit, sentence)):
        return True
    # Outside English the lists know few grammar words, so it takes more words to be sure.
    return length_in_words(content_of(words)) >= (4 if is_english(words) else 5)
