"""Checks at the start of a run, so that a policy that cannot work raises before money is spent."""

from __future__ import annotations

from collections.abc import Iterable, Iterator

from ..core.errors import WiringError
from ..core.message import CODE
from ..meter.requests import ModelRequest
from ..runtime.chat_run import ChatRun
from ..runtime.names import check_names
from . import internals
from .chat import Chat
from .internals import Agent
from .model_calls import describe


def check(chat: Chat) -> None:
    live, team, requirements = chat.live, chat.team, chat.live.requirements
    # A lone reply shows only two of the agents that its caller may be driving.
    sees_whole_team = chat.entry != "generate_reply" or team.manager is not None
    known = [*team.agents, *live.wired_agents()]
    for name, policy in requirements.agents.items() if sees_whole_team else ():
        check_names("agent", {name: policy}, {agent.name for agent in seen_by(policy, known)})
    for tool, policy in requirements.tools.items() if sees_whole_team else ():
        check_names("tool", {tool: policy}, {name for agent in seen_by(policy, known) for name in tools_of(agent)})
    if sees_whole_team and (last := live.guard._wrap_up):
        check_names("agent", {last: f"wrap_up={last!r}"}, {agent.name for agent in known})
        if (agent := team.named(last)) is not None and getattr(agent, "client", None) is None:
            raise WiringError(f"wrap_up={last!r} names an agent with no model; name one that has an llm_config")
    # Under a deadline too: it loads the prices and the tokenizer before the clock starts.
    if live.time_limits or live.is_metered:
        for agent in _reachable(team.agents):
            _check_models(live, agent)


def _check_models(live: ChatRun, agent: Agent) -> None:
    if live.is_metered and any(kind.__name__ == "GPTAssistantAgent" for kind in type(agent).__mro__):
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
    return _reachable(agents) if getattr(policy, "sees_nested_chats", False) else agents


def _reachable(agents: Iterable[Agent]) -> list[Agent]:
    found = list(dict.fromkeys(agents))
    for agent in found:
        found += [inner for inner in dict.fromkeys(internals.nested_agents(agent)) if inner not in found]
    return found
