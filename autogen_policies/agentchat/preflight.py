"""Checks at the start of a run, so that a policy that cannot work raises before money is spent."""

from __future__ import annotations

from collections.abc import Iterator

from autogen_agentchat.agents import AssistantAgent, CodeExecutorAgent, SocietyOfMindAgent, UserProxyAgent
from autogen_agentchat.base import ChatAgent
from autogen_agentchat.messages import HandoffMessage
from autogen_agentchat.teams import BaseGroupChat
from autogen_core.code_executor import CodeExecutor
from autogen_core.models import ChatCompletionClient
from autogen_core.tools import BaseTool, Workbench

from ..core.errors import WiringError
from ..core.message import CODE, Call
from ..policies.triggers import Handoff
from ..runtime import background
from ..runtime.chat_run import ChatRun
from . import internals
from .internals import Roster, clients_of, speakers_of
from .model_calls import describe

_KNOWN_AGENTS = (AssistantAgent, CodeExecutorAgent, SocietyOfMindAgent, UserProxyAgent)


async def check(live: ChatRun, roster: Roster) -> None:
    requirements = live.requirements
    if live.shares_decision and (requirements.spend_limits or requirements.time_limits):
        raise WiringError(
            f"{live.guard.policy!r} cannot hold a cap on money or time while guard.condition waits for another "
            "under &; join the conditions with | instead"
        )
    _check_agents(live, roster)
    _check_handoffs(live, roster)
    # An agent of the user's own class may keep its tools anywhere.
    is_listed = all(isinstance(agent, _KNOWN_AGENTS) for agent in roster.parts if isinstance(agent, ChatAgent))
    tools = await _tools(roster) if is_listed and any(scope.requirements.tools for scope in live.chain) else None
    live.check_names("tool", lambda policy: tools)
    if live.limits.is_metered:
        # The first look at the prices loads them.
        await background.off_loop(lambda: _check_models(live, roster))


async def check_nested(live: ChatRun, roster: Roster) -> None:
    """For a team or an agent that begins inside a run, which may have been built only now."""
    with live.keeping_errors():
        _check_handoffs(live, roster)
    if any(block.names.lacking for block in live.audience.blocks):
        live.audience.saw("agent", roster.names(ChatAgent))
        live.audience.saw("tool", await _tools(roster))


def _check_agents(live: ChatRun, roster: Roster) -> None:
    speakers = list(speakers_of(roster.host))
    known = {agent.name for agent in speakers}
    known.update([internals.manager_name(roster.host)] if isinstance(roster.host, BaseGroupChat) else ())
    # A handoff may leave the team, and only an AssistantAgent declares where to.
    targets = {handoff.target for agent in speakers for handoff in internals.handoffs(agent).values()}
    any_target = any(
        HandoffMessage in agent.produced_message_types and not isinstance(agent, AssistantAgent | UserProxyAgent)
        for agent in speakers
    )

    def seen_by(policy: object) -> set[str] | None:
        if getattr(policy, "sees_nested_chats", False):
            return known | roster.names(ChatAgent)
        if isinstance(policy, Handoff):
            return None if any_target else known | targets
        return known

    live.check_names("agent", seen_by)


def _check_handoffs(live: ChatRun, roster: Roster) -> None:
    for name in roster.handoffs():
        if any(gate.ask and gate.covers(Call(name, "")) for _, gate in live.limits.gates):
            raise WiringError(f"AgentChat hands off on {name} whatever its result, so Approve cannot refuse it alone")


async def _tools(roster: Roster) -> set[str]:
    names = roster.names(BaseTool)
    for part in roster.parts:
        if isinstance(part, Workbench):
            names.update(tool["name"] for tool in await part.list_tools())
    # A tool may reach an executor that it does not hold, if the program has loaded any.
    if roster.all(CodeExecutor) or (names and CodeExecutor.__subclasses__()):
        names.add(CODE)
    return names | roster.handoffs()


def _check_models(live: ChatRun, roster: Roster) -> None:
    for owner in roster.parts:
        if not isinstance(owner, ChatCompletionClient):
            for client in _providers(owner):
                for each in live.chain:
                    each.pricer.check(describe(str(getattr(owner, "name", owner)), client))


def _providers(owner: object) -> Iterator[ChatCompletionClient]:
    for client in clients_of(owner):
        yield from _providers(client) if clients_of(client) else (client,)
