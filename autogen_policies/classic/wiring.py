"""Putting a guard on finished objects, taking it off, and finding the one that guards a chat."""

from __future__ import annotations

import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from ..core.errors import WiringError
from ..runtime.base import BaseGuard
from ..runtime.chat_run import ChatRun
from . import internals
from .internals import Agent
from .seams import AttachedPredicate, Registration, Selector, reply_hook, selector_of
from .team import Team
from .turn import Seam


def checked_agents(method: str, agents: Sequence[object]) -> list[Agent]:
    if not agents:
        raise WiringError(f"{method}() was given no agent; pass a GroupChatManager, or the two agents of a pair")
    for agent in agents:
        if isinstance(agent, internals.autogen().GroupChat):
            raise WiringError(f"{method}() was given a GroupChat; pass its GroupChatManager")
        if not internals.is_agent(agent):
            cure = "unpack it with *" if isinstance(agent, list | tuple) else "pass the agents themselves"
            raise TypeError(f"{method}() takes AutoGen agents, not a {type(agent).__name__}; {cure}")
        internals.require_agent_state(agent)
    return list(dict.fromkeys(agents))


def attach(guard: BaseGuard, agents: Sequence[Agent]) -> None:
    """Members of a group are left as they are: in the guarded chat, their turns get the reply hook anyway."""
    with _claiming(guard, agents):
        for agent in agents:
            own = internals.predicate_of(agent)
            circles: tuple[tuple[Agent, ...], ...] = ((agent,) if internals.is_manager(agent) else tuple(agents),)
            if isinstance(own, AttachedPredicate):
                circles, own = (*own.circles, *circles), own.own
            if own is not guard:
                setattr(agent, internals.PREDICATE, AttachedPredicate(guard, own, circles))
            for groupchat in internals.groupchat_copies(agent):
                if not isinstance(groupchat.speaker_selection_method, Selector):
                    groupchat.speaker_selection_method = Selector(
                        guard, groupchat.speaker_selection_method, attached=True
                    )


def register(guard: BaseGuard, agents: Sequence[Agent]) -> None:
    with _claiming(guard, agents):
        for agent in agents:
            if not internals.is_manager(agent):
                _remove_hooks(guard, agent)
                agent.register_reply([internals.autogen().Agent, None], reply_hook, config=Registration(guard))
    attach(guard, [agent for agent in agents if internals.is_manager(agent)])


def take_over(guard: BaseGuard, team: Team) -> None:
    """Make `guard` the only guard of this team's chat, and give a group the guard's selector."""
    taken = [agent for agent in _wirable(team) if set(_guards_on(agent, team)) - {guard}]
    attach(guard, [agent for agent in taken if agent is not team.manager])
    if guards_of(team) != [guard] or (team.manager and not selector_of(team.manager)):
        attach(guard, [team.manager] if team.manager else team.ends)


def detach(guard: object, agent: Agent) -> None:
    predicate = internals.predicate_of(agent)
    if isinstance(predicate, AttachedPredicate) and predicate.guard is guard:
        setattr(agent, internals.PREDICATE, predicate.own)
    for groupchat in internals.groupchat_copies(agent):
        selector = groupchat.speaker_selection_method
        if isinstance(selector, Selector) and selector.attached and selector.guard is guard:
            groupchat.speaker_selection_method = selector.inner
    _remove_hooks(guard, agent)


def is_wired(agent: Agent) -> bool:
    return next(_guards_on(agent, None), None) is not None


def guards_of(team: Team) -> list[BaseGuard]:
    """Every guard that is wired into a chat of this team."""
    return list(dict.fromkeys(guard for agent in _wirable(team) for guard in _guards_on(agent, team)))


def first_seam(agent: Agent, live: ChatRun) -> Seam | None:
    """The seam that the agent's stock `generate_reply` would reach before it runs any of the user's code."""
    entries = internals.reply_entries(agent)
    if not entries or internals.has_message_hooks(agent):
        return None
    if isinstance(entries[0]["config"], Registration):
        return "hook"
    predicate = internals.predicate_of(agent)
    is_ours = live.serves(predicate.guard if isinstance(predicate, AttachedPredicate) else predicate)
    return "predicate" if is_ours and internals.asks_predicate_first(agent) else None


def _wirable(team: Team) -> list[Agent]:
    """All but a manager that is a member, whose guard is for the chat that it runs itself."""
    return [agent for agent in team.agents if agent is team.manager or not internals.is_manager(agent)]


def _guards_on(agent: Agent, team: Team | None) -> Iterator[BaseGuard]:
    predicate = internals.predicate_of(agent)
    if isinstance(predicate, AttachedPredicate):
        if team is None or any(_covers(circle, agent, team) for circle in predicate.circles):
            yield predicate.guard
    elif isinstance(predicate, BaseGuard):
        yield predicate
    for entry in internals.reply_entries(agent):
        if (config := entry["config"]) is None:
            continue
        if isinstance(config, Registration):
            yield config.guard
        elif isinstance(selector := getattr(config, "speaker_selection_method", None), Selector):
            yield selector.guard


def _covers(circle: Sequence[Agent], agent: Agent, team: Team) -> bool:
    """Whether attaching `circle` guards this chat: one between two of them, or a group that has them all."""
    peer = team.peer_of(agent)
    return peer is None or peer in circle or all(member in team.agents for member in circle)


@contextmanager
def _claiming(guard: BaseGuard, agents: Sequence[Agent]) -> Iterator[None]:
    """A block in which to wire `agents`. Any other guard is detached first, as when a notebook cell is run again."""
    with guard.state.lock:
        for agent in agents:
            for earlier in set(_guards_on(agent, None)) - {guard}:
                detach(earlier, agent)
                if earlier in _guards_on(agent, None):
                    raise WiringError(
                        f"{agent.name} was built with {earlier!r}, and a chat has one guard; "
                        "join the policies with | in that guard, or build the team without it"
                    )
                warnings.warn(f"{earlier!r} no longer guards {agent.name}: {guard!r} has taken its place", stacklevel=5)
        yield
        guard.state.wired.update(agents)


def _remove_hooks(guard: object, agent: Agent) -> None:
    entries = internals.reply_entries(agent)
    entries[:] = [e for e in entries if not (isinstance(e["config"], Registration) and e["config"].guard is guard)]
