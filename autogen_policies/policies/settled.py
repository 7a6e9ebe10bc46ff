"""The success on a team that has done its work and only winds down."""

from __future__ import annotations

import string
from collections import deque
from dataclasses import dataclass
from functools import lru_cache

from ..core.context import RunContext
from ..core.message import Message
from ..core.policy import Check, Policy
from ..core.stop import Stop
from ..wording import phrases
from ..wording.discussion import Discussion
from ..wording.remark import Act, acts_in

_REPLIES = 3
_WINDOW = 16
_SHORT_REPLY = 300
_LONGEST_REPLY = 2500
_EDGE = 150
_NEVER_CLOSING = {Act.OBJECTION, Act.FAILURE, Act.PROPOSAL, Act.REQUEST}
_WORDS_ONLY = bytes.maketrans(
    (string.ascii_uppercase + string.punctuation).encode(), (string.ascii_lowercase + " " * 32).encode()
)
_CLOSING_WORDS = frozenset(word.encode() for word in phrases.CLOSING_WORDS)


@dataclass(frozen=True, repr=False)
class Settled(Policy):
    """Succeed when the work is done and the team only thanks, praises or offers more help.

    The answer is the message that holds the result. An open objection, question or proposal, a failure and unrun
    work are not settled.
    """

    is_success = True

    def start(self, run: RunContext) -> Check:
        winding_down = WindingDown()

        def check(message: Message) -> Stop | None:
            if indexes := winding_down.check(message):
                sentence = f"the work was done, and {len(indexes)} replies in a row only wound down"
                return Stop("settled", sentence, {"since": indexes[0]}, answer="")
            return None

        return check


class WindingDown:
    """The detector of settled talk in one chat. Give `check` every message, the task included."""

    def __init__(self, replies: int = _REPLIES, even_if_undone: int | None = None) -> None:
        """After `even_if_undone` closing replies it fires whatever the state of the work, which suits only a fuse."""
        self._replies = replies
        self._even_if_undone = even_if_undone
        self._discussion = Discussion()
        self._latest: deque[Message] = deque(maxlen=_WINDOW)
        """The latest replies with text, since the last message that was plainly work."""

    def check(self, message: Message) -> tuple[int, ...]:
        """The indexes of the replies that have only wound down, once this one settles the chat. Otherwise none."""
        self._discussion.hear(message)
        if message.kind != "reply" or message.calls:
            self._latest.clear()
        elif message.text:
            self._latest.append(message)
            if len(self._latest) >= self._replies and self._looks_settled():
                return self._settled_by(message)
        return ()

    def _looks_settled(self) -> bool:
        """Reading the whole chat is slow, so its last replies must pass these tests first, the cheapest first."""
        texts = [reply.text for reply in reversed(self._latest)]
        for age, text in enumerate(texts[:_REPLIES]):
            if len(text) > _SHORT_REPLY and not (len(text) <= _LONGEST_REPLY and _has_closing_word(text)):
                for _ in range(len(texts) - age):
                    self._latest.popleft()
                return False
        # One reply may close in words that only a full reading knows.
        if not _has_closing_cue(texts[0]) or sum(map(_has_closing_cue, texts)) < self._replies - 1:
            return False
        return not any(map(_is_open, texts[:2]))

    def _settled_by(self, message: Message) -> tuple[int, ...]:
        self._discussion.catch_up()
        result, standing = self._discussion.result, self._discussion.standing
        closing = standing.closing
        if len(closing) < self._replies or closing[-1] is not message:
            return ()
        indexes = tuple(reply.index for reply in closing)
        is_a_vote = 2 * len({reply.speaker for reply in closing}) > len(closing)
        if self._even_if_undone is not None and len(closing) >= self._even_if_undone and not is_a_vote:
            return indexes
        if result is None or standing.is_open:
            return ()
        # Thanks alone also follow a refusal or a running job, so they must last longer, after a plain result.
        is_plain = not result.is_output and not phrases.NEGATION.search(result.text[:_SHORT_REPLY].lower())
        is_long = message.index - closing[0].index >= _REPLIES
        return indexes if standing.is_confirmed or (is_plain and is_long) else ()


@lru_cache(maxsize=8)
def _is_open(text: str) -> bool:
    return any(act in _NEVER_CLOSING for act in acts_in(text))


@lru_cache(maxsize=2 * _WINDOW)
def _has_closing_cue(text: str) -> bool:
    cues = (phrases.COURTESY, phrases.OFFER, phrases.VERDICT, phrases.PRAISE)
    return _has_closing_word(text) or (len(text) <= _EDGE and any(cue.search(text.lower()) for cue in cues))


@lru_cache(maxsize=8)  # Settled() and Loop() ask about the same text.
def _has_closing_word(text: str) -> bool:
    """Whether its first or last words hold one."""
    edges = f"{text[:_EDGE]} {text[-_EDGE:]}"
    encoded = edges.encode(errors="replace")
    is_in_latin_letters = len(encoded) < 1.2 * len(edges)
    return not is_in_latin_letters or not _CLOSING_WORDS.isdisjoint(encoded.translate(_WORDS_ONLY).split())
