"""Fuses that count messages, turns, calls and seconds."""

from __future__ import annotations

from dataclasses import KW_ONLY, dataclass

from ..core.context import RunContext
from ..core.limits import TimeLimit, out_of_time
from ..core.message import Message
from ..core.policy import Check, Names, Policy, as_name, as_names, check_count, check_flag, check_quantity, store
from ..core.stop import Stop, stop_for


@dataclass(frozen=True, repr=False)
class MaxMessages(Policy):
    """Stop when the run holds `n` messages. The task and tool results count."""

    n: int | None

    def __post_init__(self) -> None:
        check_count("n", self.n)

    def start(self, run: RunContext) -> Check:
        seen = 0

        def check(message: Message) -> Stop | None:
            nonlocal seen
            seen += 1
            if self.n is None or seen < self.n:
                return None
            return stop_for("max_messages", {"limit": self.n, "observed": seen})

        return check


@dataclass(frozen=True, repr=False)
class MaxTurns(Policy):
    """Stop when agents have replied `n` times. The task and tool results do not count.

    With `by`, only those agents' replies count. With `nested`, replies in nested chats count with the rest.
    """

    n: int | None
    _: KW_ONLY
    by: Names | None = None
    nested: bool = False

    def __post_init__(self) -> None:
        check_count("n", self.n)
        check_flag("nested", self.nested)
        store(self, by=None if self.by is None else as_names("by", self.by), sees_nested_chats=self.nested)

    def start(self, run: RunContext) -> Check:
        names = list(self.by or ())
        run.require_agents(names)
        turns = 0

        def check(message: Message) -> Stop | None:
            nonlocal turns
            turns += message.kind == "reply" and (not names or message.speaker in names)
            if self.n is None or turns < self.n:
                return None
            return stop_for("max_turns", {"limit": self.n, "observed": turns, **({"by": names} if names else {})})

        return check


@dataclass(frozen=True, repr=False)
class MaxToolCalls(Policy):
    """Refuse the whole batch of calls that would pass `n`: calls of `tool`, or of any tool or code block."""

    n: int | None
    tool: str | None = None

    sees_nested_chats = True

    def __post_init__(self) -> None:
        check_count("n", self.n)
        if self.tool is not None:
            store(self, tool=as_name("tool", self.tool))

    def start(self, run: RunContext) -> Check:
        run.require_tools([self.tool] if self.tool else [])
        asked = 0

        def check(message: Message) -> Stop | None:
            nonlocal asked
            if not message.calls or self.n is None:
                return None
            batch = sum(self.tool in (None, call.name) for call in message.calls)
            asked += batch
            if not batch or asked <= self.n:
                return None
            return stop_for("max_tool_calls", {"limit": self.n, "observed": asked, "tool": self.tool}, refuses=True)

        return check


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
