"""What a policy may know about its run, and ask of it."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Protocol

from .limits import SpendLimit, TimeLimit
from .message import Call, Message
from .stop import Signal, Stop
from .usage import Amount, Meter


class Gate(Protocol):
    """Says which calls need approval, and whom to ask. With no one to ask, `needed` is the fuse that blows."""

    @property
    def ask(self) -> Callable[[Call], object] | None: ...

    def covers(self, call: Call) -> bool: ...

    def needed(self, call: Call) -> Stop: ...


@dataclass
class Requirements:
    """What a run's policies need from whoever drives the chat. Names map to the policy that gave them."""

    agents: dict[str, object] = field(default_factory=dict)
    tools: dict[str, object] = field(default_factory=dict)
    prices: bool = False
    """Whether every call needs a price, and not only those of `priced_agents`."""
    priced_agents: set[str] = field(default_factory=set)
    metering: bool = False
    spend_limits: list[SpendLimit] = field(default_factory=list)
    limited_agents: dict[int, Collection[str]] = field(default_factory=dict)
    """By the id of a limit that holds only for some agents."""
    soft_limits: list[Callable[[], Stop | None]] = field(default_factory=list)
    time_limits: list[TimeLimit] = field(default_factory=list)
    refreshes: list[Callable[[], None]] = field(default_factory=list)
    gates: list[Gate] = field(default_factory=list)
    absent_agents: set[str] = field(default_factory=set)
    """The agents that a job's policy names, and this chat lacks."""
    saved_answers: Callable[[Sequence[Call]], Sequence[object]] = field(default=lambda calls: [None] * len(calls))
    """What `resume` was told about each of some calls, or None."""

    def names(self, kind: str) -> dict[str, object]:
        return self.agents if kind == "agent" else self.tools

    def applies(self, limit: SpendLimit, agent: str) -> bool:
        return agent in self.limited_agents.get(id(limit), (agent,))

    def limits_on(self, agent: str) -> list[SpendLimit]:
        return [limit for limit in self.spend_limits if self.applies(limit, agent)]

    def needs_price(self, agent: str) -> bool:
        return self.prices or agent in self.priced_agents or any(limit.needs_price for limit in self.limits_on(agent))


class RunContext:
    """One policy's view of its run, passed to `Policy.start`."""

    def __init__(
        self,
        policy: object,
        requirements: Requirements,
        meter: Meter,
        elapsed: Callable[[], float],
        tags: Mapping[str, Any],
        live: bool,
        decides: bool,
        progress: Reading | None = None,
    ) -> None:
        self._policy = policy
        self._requirements = requirements
        self.spent: Callable[[], Amount] = meter.total
        """The run's spending so far."""
        self.budgeted = meter.budgeted
        """What counts against a budget on some agents, or with None on all: in a job, the whole block's spending."""
        self.elapsed = elapsed
        """Seconds since the run began, less any wait for a person."""
        self.live = live
        """False in a replay, which must write to no shared store."""
        self.enforcing = live and decides
        """False in a replay, and under `&` or `.watch()`: there a policy only observes."""
        self.tags = tags
        """The guard's tags. A replay has none."""
        self.progress = progress
        """The reading of the guarded chat, for the built-in policies that weigh its words."""
        self.turn_checks: list[Callable[[str], Stop | None]] = []

    def before_turn(self, check: Callable[[str], Stop | None]) -> None:
        """Have `check`, beside any given before, called with the name of each agent that is about to speak."""
        self.turn_checks.append(check)

    def refresh_with(self, work: Callable[[], None]) -> None:
        """Have `work`, which may block, called off the event loop as a live run begins and after each model call."""
        self._requirements.refreshes.append(work)

    def require_agents(self, names: Iterable[str]) -> None:
        """Make the run raise at its start if the chat lacks one of these agents."""
        for name in names:
            self._requirements.agents.setdefault(name, self._policy)

    def require_tools(self, names: Iterable[str]) -> None:
        """Make the run raise at its start if no agent has one of these tools."""
        for name in names:
            self._requirements.tools.setdefault(name, self._policy)

    def require_metering(self, *, prices: bool, by: Collection[str] | None = None) -> None:
        """Make the run raise at its start if a model cannot be metered, or with `prices`, priced."""
        self._requirements.metering = True
        self._requirements.prices |= prices and by is None
        self._requirements.priced_agents.update(by if by and prices else ())

    def require_approval(self, gate: Gate) -> None:
        """Have `gate` asked before a call that it covers runs, if this policy is enforcing."""
        if self.enforcing and gate not in self._requirements.gates:
            self._requirements.gates.append(gate)

    def unanswered(self, calls: Sequence[Call]) -> list[Call]:
        """Those of a message's calls that `resume` was given no answer for."""
        return [call for call, said in zip(calls, self._requirements.saved_answers(calls), strict=True) if said is None]

    def limit_spending(self, limit: SpendLimit, by: Collection[str] | None = None) -> None:
        """Have `limit` asked before every model call, or those of the agents `by`, if this policy is enforcing."""
        if self.enforcing and not any(other.absorb(limit) for other in self._requirements.spend_limits):
            self._requirements.spend_limits.append(limit)
            self._requirements.limited_agents.update({} if by is None else {id(limit): by})

    def limit_closing_calls(self, reached: Callable[[], Stop | None]) -> None:
        """Have the summary skipped once `reached` fires, if this policy is enforcing."""
        if self.enforcing:
            self._requirements.soft_limits.append(reached)

    def limit_time(self, limit: TimeLimit) -> None:
        if self.enforcing:
            self._requirements.time_limits.append(limit)


class Answer(NamedTuple):
    """A success's result, and the index of the message that it came from."""

    value: Any
    source: int


class Reading(Protocol):
    """The reading of one chat, which its judge and its policies share."""

    def hear(self, message: Message, is_canned: bool) -> None:
        """Take the next message. `is_canned` marks an agent's fixed reply."""

    def hear_signal(self, message: Message, signal: Signal) -> None:
        """The message just heard gave a stop word."""

    def answer(self, author: str | None = None) -> Answer | None:
        """The team's deliverable, or the latest work of `author`."""

    def last_words(self, message: Message | None) -> Answer | None:
        """What `message` says, or between turns what was last said. If that is only a sign-off, the deliverable."""

    def partial(self) -> Callable[[], str]:
        """Reads the partial result, as the chat stands now, when it is called."""
