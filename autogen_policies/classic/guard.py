"""`Guard`: a policy, wired into classic AutoGen."""

from __future__ import annotations

import os
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from ..core.errors import WiringError
from ..core.outcome import Listener, Outcome
from ..core.policy import Policy, as_name
from ..meter.prices import Prices
from ..runtime.base import BaseGuard
from ..runtime.checkpoint import Checkpoint
from ..runtime.job import Job
from . import instrument, seams, wiring
from .internals import Agent
from .place import HOST
from .resume import Resumption

Answers = Mapping[str, bool | str]


class Guard(BaseGuard):
    """Ends AutoGen chats by `policy`, and says why in `outcome`.

    Pass it as `is_termination_msg`, with `speaker_selection(...)` for a group, or `attach` it to a finished team.

    `tags` label each outcome. `log` is a file that gets one line for each run, with the transcript only if
    `log_messages`. `on_stop(outcome)` is called once for each run. With `raises`, a fuse raises `Incomplete`.
    `prices` maps a model to its `Price`, or a deployment to its model. `wrap_up` names the agent that gets one
    last turn after a fuse. `on_event` is a listener, or a list of them, that gets each `Event` as it happens.
    """

    def __init__(
        self,
        policy: Policy,
        *,
        tags: Mapping[str, Any] | None = None,
        log: str | os.PathLike[str] | None = None,
        log_messages: bool = False,
        on_stop: Callable[[Outcome], object] | None = None,
        raises: bool = False,
        prices: Prices | None = None,
        on_event: Listener | Sequence[Listener] | None = None,
        wrap_up: str | None = None,
    ) -> None:
        super().__init__(policy, tags, log, log_messages, on_stop, raises, prices, on_event)
        self.state.wrap_up = None if wrap_up is None else as_name("wrap_up", wrap_up)
        instrument.install()

    def __call__(self, message: Mapping[str, Any], *more: object) -> bool:
        """Serve as `is_termination_msg`."""
        if more or not isinstance(message, Mapping):
            raise WiringError(
                "a guard is called with one message, as is_termination_msg; "
                "for a GroupChat pass speaker_selection_method=guard.speaker_selection('auto')"
            )
        return seams.should_terminate(self, message)

    def speaker_selection(self, inner: str | Callable[..., Any] = "auto") -> Callable[[Agent, Any], Any]:
        """A `speaker_selection_method` that chooses as `inner` does, and no one once the run must stop."""
        return seams.Selector(self, inner)

    def register(self, *agents: Agent) -> None:
        """Give these agents the reply hook that refuses calls, and so guard every chat that they take part in."""
        instrument.install()
        wiring.register(self, wiring.checked_agents("register", agents))

    def attach(self, *agents: Agent) -> Guard:
        """Guard a manager's group, or the chats that these agents all take part in. Their own endings still apply."""
        instrument.install()
        wiring.attach(self, wiring.checked_agents("attach", agents))
        return self

    def resume(self, checkpoint: Mapping[str, Any], *team: Any, approve: Answers | None = None, **options: Any) -> Any:
        """Go on from `outcome.checkpoint()` as if the chat had never stopped, and return its `ChatResult`.

        `team` is a manager, the two agents of a pair, or an AG2 pattern, built as before. `approve` answers the
        pending calls by id: True, False, or the text of a refusal. `options` replace the saved `max_turns`, `silent`,
        `summary_method`, `summary_args` and a pattern's `max_rounds`, or give a `cache`.
        """
        instrument.install()
        return Resumption(self, Checkpoint.read(checkpoint, HOST, approve), team, options).run()

    async def a_resume(
        self, checkpoint: Mapping[str, Any], *team: Any, approve: Answers | None = None, **options: Any
    ) -> Any:
        """`resume`, for an async chat."""
        instrument.install()
        return await Resumption(self, Checkpoint.read(checkpoint, HOST, approve), team, options).a_run()

    def job(self) -> Job:
        """A block in which every chat is guarded, and `Budget`, `Timeout(seconds)` and `stop` cover them all."""
        return Job(self)

    def detach(self) -> None:
        """Undo every `attach` and `register`."""
        with self.state.lock:
            for agent in list(self.state.wired):
                wiring.detach(self, agent)
            self.state.wired.clear()
