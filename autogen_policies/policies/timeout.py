"""The fuse on wall time."""

from __future__ import annotations

from dataclasses import dataclass

from ..core.context import RunContext
from ..core.limits import TimeLimit, out_of_time
from ..core.message import Message
from ..core.policy import Check, Policy, check_flag, check_quantity
from ..core.stop import Stop


@dataclass(frozen=True, repr=False)
class Timeout(Policy):
    """Stop `seconds` after the run began, or when one model call or tool takes `per_call` or `per_tool` seconds.

    A hung call or tool is abandoned, not killed: its thread may go on. To be abandoned, a tool has to
    run on a thread of its own; `interrupt_tools=False` leaves tools on the chat's thread and waits for them.
    """

    seconds: float | None
    per_call: float | None = None
    per_tool: float | None = None
    interrupt_tools: bool = True

    sees_nested_chats = True
    can_start_afresh = False

    def __post_init__(self) -> None:
        for name in ("seconds", "per_call", "per_tool"):
            check_quantity(name, getattr(self, name))
        check_flag("interrupt_tools", self.interrupt_tools)

    def start(self, run: RunContext) -> Check:
        seconds, per_call, per_tool = (
            None if limit is None else float(limit) for limit in (self.seconds, self.per_call, self.per_tool)
        )
        run.limit_time(TimeLimit(seconds, per_call, per_tool, self.interrupt_tools))

        def check(message: Message) -> Stop | None:
            # A recording has no clock: the time that a replay takes says nothing about the chat.
            if run.live and seconds is not None and run.elapsed() >= seconds:
                return out_of_time("run", seconds)
            return None

        return check
