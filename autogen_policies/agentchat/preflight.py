"""Checks at the start of a run, so that a policy that cannot work raises before money is spent."""

from __future__ import annotations

from collections.abc import Iterator

import openai
from autogen_agentchat.agents import AssistantAgent, CodeExecutorAgent, SocietyOfMindAgent, UserProxyAgent
from autogen_agentchat.base import ChatAgent
from autogen_agentchat.messages import HandoffMessage
from autogen_core.models import ChatCompletionClient
from autogen_core.tools import BaseTool, Workbench

from ..core.errors import WiringError
from ..core.message import CODE, Call
from ..policies.speakers import Handoff
from ..runtime import background
from ..runtime.chat_run import ChatRun
from . import internals
from .client import GuardedClient, guards_with_clients
from .model_calls import describe
from .roster import Roster, clients_of, held_by, speakers_of

_KNOWN_AGENTS = (AssistantAgent, CodeExecutorAgent, SocietyOfMindAgent, UserProxyAgent)


async def check(live: ChatRun, team: object, roster: Roster) -> None:
    requirements = live.requirements
    if live.shares_decision and (requirements.spend_limits or requirements.time_limits):
        raise WiringError(
            f"{live.guard.policy!r} cannot hold a cap on money or time while guard.condition waits for another "
            "under &; join the conditions with | instead"
        )
    _check_agents(live, team, roster)
    _check_handoffs(live, roster)
    # An agent of the user's own class may keep its tools anywhere.
    is_listed = all(isinstance(agent, _KNOWN_AGENTS) for agent in roster.turn_takers)
    tools = await _tools(roster) if is_listed and any(scope.requirements.tools for scope in live.chain) else None
    live.check_names("tool", lambda policy: tools)
    await check_clients(live, roster)


async def check_clients(live: ChatRun, roster: Roster) -> None:
    if live.requirements.metering:
        _check_wrapped(live, roster)
    if live.limits.is_metered:
        # The first look at the prices loads them.
        await background.off_loop(lambda: _check_models(live, roster))


def _check_agents(live: ChatRun, team: object, roster: Roster) -> None:
    speakers = list(speakers_of(team))
    known = {internals.manager_name(team), *(agent.name for agent in speakers)}
    # A handoff may leave the team, and only an AssistantAgent declares where to.
    targets = {handoff.target for agent in speakers for handoff in internals.handoffs(agent).values()}
    any_target = any(
        HandoffMessage in agent.produced_message_types and not isinstance(agent, AssistantAgent | UserProxyAgent)
        for agent in speakers
    )

    def seen_by(policy: object) -> set[str] | None:
        if getattr(policy, "sees_nested_chats", False):
            return known | {agent.name for agent in roster.turn_takers}
        if isinstance(policy, Handoff):
            return None if any_target else known | targets
        return known

    live.check_names("agent", seen_by)


def _check_handoffs(live: ChatRun, roster: Roster) -> None:
    for name in (name for agent in roster.parts for name in internals.handoffs(agent)):
        if any(gate.ask and gate.covers(Call(name, "")) for _, gate in live.limits.gates):
            raise WiringError(f"AgentChat hands off on {name} whatever its result, so Approve cannot refuse it alone")


async def _tools(roster: Roster) -> set[str]:
    names: set[str] = set()
    for part in roster.parts:
        if isinstance(part, Workbench):
            names.update(tool["name"] for tool in await part.list_tools())
        elif isinstance(part, BaseTool):
            names.add(part.name)
        elif isinstance(part, CodeExecutorAgent):
            names.add(CODE)
        elif isinstance(part, AssistantAgent):
            names.update(internals.handoffs(part))
    return names


def _check_wrapped(live: ChatRun, roster: Roster) -> None:
    for owner in roster.parts:
        if isinstance(owner, ChatCompletionClient):
            continue
        if any(not _is_wrapped(client) for client in clients_of(owner)):
            raise WiringError(
                f"{live.guard.policy!r} has a budget, and the model client of {getattr(owner, 'name', owner)} "
                "is not wrapped; pass model_client=guard.client(...) there"
            )
        if isinstance(owner, ChatAgent) and any(isinstance(part, openai.AsyncOpenAI) for part in held_by(owner)):
            raise WiringError(
                f"{owner.name} calls OpenAI without a model client, so a budget cannot see its calls; "
                "use an AssistantAgent, or limit the run with MaxTurns and Timeout instead"
            )
    if not roster.clients and live.guard not in guards_with_clients:
        raise WiringError(
            f"{live.guard.policy!r} has a budget, and no model client to meter; "
            "pass model_client=guard.client(...) to every agent that has a model"
        )


def _is_wrapped(client: ChatCompletionClient) -> bool:
    inner = clients_of(client)
    return isinstance(client, GuardedClient) or (bool(inner) and all(map(_is_wrapped, inner)))


def _check_models(live: ChatRun, roster: Roster) -> None:
    for owner in roster.parts:
        if not isinstance(owner, ChatCompletionClient):
            for client in _providers(owner):
                for each in live.chain:
                    each.pricer.check(describe(str(getattr(owner, "name", owner)), client))


def _providers(owner: object) -> Iterator[ChatCompletionClient]:
    for client in clients_of(owner):
        yield from _providers(client) if clients_of(client) else (client,)
