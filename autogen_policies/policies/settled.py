"""The success on a team that has done its work and only winds down."""

from __future__ import annotations

from dataclasses import dataclass

from ..core.context import RunContext
from ..core.message import Message
from ..core.policy import Check, Policy
from ..core.stop import Stop, stop_for
from ..wording.progress import Progress
from ..wording.remark import CLOSING, OPEN
from ..wording.standing import Standing

_MESSAGES = 3


@dataclass(frozen=True, repr=False)
class Settled(Policy):
    """Succeed when the work is done and the team only thanks, praises or offers more help.

    The answer is the message that holds the result. An open objection, question or proposal, a failure and unrun
    work are not settled.
    """

    is_success = True

    def start(self, run: RunContext) -> Check:
        progress = Progress.of(run)

        def check(message: Message) -> Stop | None:
            standing = None if message.calls else progress.if_quiet(_MESSAGES)
            if standing is None or not _has_settled(standing):
                return None
            return stop_for("settled", {"since": standing.lull[0].message.index}, answer="")

        return check


def _has_settled(standing: Standing) -> bool:
    lull = standing.lull
    if len(lull) < _MESSAGES or standing.is_open:
        return False
    closing = sum(bool(line.remark.acts & CLOSING or line.remark.signs_off) for line in lull)
    silent = sum(not (line.is_reply or line.remark.signs_off) for line in lull)
    if closing and 3 * (closing + silent) >= 2 * len(lull):
        # Thanks alone also follow a job that is still running, so they must last longer.
        return standing.is_confirmed or silent > 0 or len(lull) > _MESSAGES
    # Without closing words, the same code may be a poll, and one message from each agent a vote.
    is_a_vote = len({line.speaker for line in lull}) == len(lull)
    is_at_work = any(line.message.calls or (line.remark.acts & OPEN and not line.answers_a_blank) for line in lull)
    return len(lull) > _MESSAGES and not (is_a_vote or is_at_work)
