"""The success on a team that ends its chat as it was built to."""

from __future__ import annotations

from dataclasses import dataclass

from ..core.context import RunContext
from ..core.policy import Check, Policy
from ..core.settings import check_flag
from ..core.stop import Stop

# An AgentChat team calls its rounds turns.
_OUT_OF_ROUNDS = ("max_round", "autogen_max_turns")


@dataclass(frozen=True, repr=False)
class Finished(Policy):
    """Succeed when the team's own predicate, selector or hand-off, or `initiate_chat(max_turns=)`, ends the chat.

    It never stops a chat itself. A cut reply and an open call are no such ending. Nor is running out of rounds, unless
    `max_round` says that the team was built to run a set number of them.
    """

    max_round: bool = False

    is_success = True

    def __post_init__(self) -> None:
        check_flag("max_round", self.max_round)

    def start(self, run: RunContext) -> Check:
        return lambda message: None

    def at_end(self, ending: Stop, as_planned: bool) -> Stop | None:
        if as_planned or (self.max_round and ending.code in _OUT_OF_ROUNDS):
            return Stop("finished", "the team ended the chat as it was built to", {"ending": ending.code}, answer="")
        return None
