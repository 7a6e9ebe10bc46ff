"""Checks at the start of a run, so that a policy that cannot work raises before money is spent."""

from __future__ import annotations

from collections.abc import Iterable, Iterator

from ..core.errors import WiringError
from ..core.message import CODE
from ..meter.requests import ModelRequest
from ..runtime.block import check_name
from ..runtime.chat_run import ChatRun
from . import internals
from .chat import Chat
from .internals import Agent
from .model_calls import describe


def check(chat: Chat) -> None:
    live, team = chat.live, chat.team
    # A lone reply shows only two of the agents that its caller may be driving.
    sees_whole_team = chat.entry != "generate_reply" or team.manager is not None
    known: list[Agent] = [*team.agents, *live.audience.attached()]
    live.check_names("agent", lambda policy: _agent_names(seen_by(policy, known)) if sees_whole_team else None)
    live.check_names("tool", lambda policy: _tool_names(seen_by(policy, known)) if sees_whole_team else None)
    if sees_whole_team and (last := live.guard.state.wrap_up):
        check_name("agent", last, f"wrap_up={last!r}", _agent_names(known))
        if (agent := team.named(last)) is not None and getattr(agent, "client", None) is None:
            raise WiringError(f"wrap_up={last!r} names an agent with no model; name one that has an llm_config")
    # Under a deadline too: it loads the prices and the tokenizer before the clock starts.
    if live.limits.time or live.limits.is_metered:
        for agent in internals.reachable(team.agents):
            _check_models(live, agent)


def note_names(nested: Chat) -> None:
    """A tool can open a chat that the check at the start knew nothing of."""
    if (audience := nested.live.runs[-1].audience).blocks:
        audience.saw("agent", _agent_names(nested.team.agents))
        audience.saw("tool", _tool_names(nested.team.agents))


def _agent_names(agents: Iterable[Agent]) -> set[str]:
    return {agent.name for agent in agents}


def _tool_names(agents: Iterable[Agent]) -> set[str]:
    return {name for agent in agents for name in tools_of(agent) if name}


def _check_models(live: ChatRun, agent: Agent) -> None:
    if live.limits.is_metered and any(kind.__name__ == "GPTAssistantAgent" for kind in type(agent).__mro__):
        raise WiringError(
            f"{agent.name} uses the Assistants API, whose calls a budget cannot see; "
            "use an AssistantAgent, or limit the run with MaxTurns and Timeout instead"
        )
    for request in _models_of(agent):
        for each in live.chain:
            each.pricer.check(request)


def _models_of(agent: Agent) -> Iterator[ModelRequest]:
    if (wrapper := getattr(agent, "client", None)) is not None:
        internals.require_agent_state(agent)
        for client, config in internals.clients_of(wrapper):
            yield describe(agent.name, client, config, config)


def tools_of(agent: Agent) -> Iterator[str]:
    yield from getattr(agent, "function_map", ())
    if config := getattr(agent, "llm_config", None):
        yield from (tool.get("function", {}).get("name") for tool in config.get("tools") or ())
        yield from (function.get("name") for function in config.get("functions") or ())
    if internals.code_config(agent) is not None:
        yield CODE


def seen_by(policy: object, agents: list[Agent]) -> list[Agent]:
    return internals.reachable(agents) if getattr(policy, "sees_nested_chats", False) else agents
