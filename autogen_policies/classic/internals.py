"""The AutoGen that is installed: whether it is a tested one, and every private name of it that this package touches."""

from __future__ import annotations

import inspect
import re
import sys
import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from functools import cache
from importlib import metadata
from typing import Any

from ..core.errors import WiringError

Agent = Any
"""AutoGen ships no usable types."""

PREDICATE = "_is_termination_msg"
RECEIVED = "_process_received_message"
SUMMARIZE = "_summarize_chat"

_TESTED = (((0, 2, 27), (0, 2, 40)), ((0, 9, 0), (0, 14, 99)))
_DISTRIBUTIONS = ("pyautogen", "autogen-agentchat", "autogen", "ag2")
_AGENT_STATE = (PREDICATE, "_reply_func_list", "_consecutive_auto_reply_counter", "_max_consecutive_auto_reply_dict")


@cache
def autogen() -> Any:
    try:
        import autogen
    except ImportError as error:
        raise WiringError(_why_missing(error)) from error
    return autogen


def require(owner: object, *names: str) -> None:
    """Raise, naming the release, if AutoGen lacks something that a guard cannot do without."""
    missing = [name for name in names if not hasattr(owner, name)]
    if missing:
        kind = owner.__name__ if isinstance(owner, type) else type(owner).__name__
        raise WiringError(
            f"{kind} in AutoGen {getattr(autogen(), '__version__', '?')} has no {', '.join(missing)}, "
            "so a guard cannot work; install a tested release, such as pyautogen 0.2.35"
        )


def require_agent_state(agent: Agent) -> None:
    require(agent, *_AGENT_STATE)
    if client := getattr(agent, "client", None):
        require(client, "_clients", "_config_list")


def is_agent(value: object) -> bool:
    return isinstance(value, autogen().ConversableAgent)


def is_manager(value: object) -> bool:
    return isinstance(value, autogen().GroupChatManager)


def predicate_of(agent: Agent) -> Any:
    return getattr(agent, PREDICATE, None)


def reply_entries(agent: Agent) -> list[dict[str, Any]]:
    entries: list[dict[str, Any]] = getattr(agent, "_reply_func_list", [])
    return entries


def has_message_hooks(agent: Agent) -> bool:
    return any(hooks for name, hooks in agent.hook_lists.items() if not name.endswith("before_send"))


def asks_predicate_first(agent: Agent) -> bool:
    kind = autogen().ConversableAgent
    stock = (kind.a_check_termination_and_human_reply, kind.check_termination_and_human_reply)
    return tuple(entry["reply_func"] for entry in reply_entries(agent)[:2]) == stock


def give_back_caches(manager: Agent) -> None:
    """What `a_run_chat` does last, and skips when it raises."""
    for agent in groupchat_of(manager).agents if manager.client_cache is not None else ():
        agent.client_cache, agent.previous_cache = agent.previous_cache, None


def groupchat_of(manager: Agent) -> Any:
    return manager._groupchat


def groupchat_copies(manager: Agent) -> list[Any]:
    """A manager runs on copies that `register_reply` made, and ignores changes to the original. Others have none."""
    if not is_manager(manager):
        return []
    kind = autogen().GroupChat
    configs = (entry[key] for entry in reply_entries(manager) for key in ("config", "init_config"))
    found = (groupchat_of(manager), *(config for config in configs if isinstance(config, kind)))
    return list({id(groupchat): groupchat for groupchat in found}.values())


def running_groupchat(manager: Agent) -> Any:
    copies = groupchat_copies(manager)
    return copies[min(1, len(copies) - 1)]


def code_config(agent: Agent) -> Mapping[str, Any] | None:
    """None unless the agent executes code."""
    config = getattr(agent, "_code_execution_config", False)
    return config if isinstance(config, Mapping) else None


def code_runner(agent: Agent) -> object:
    """Whichever object's `execute_code_blocks` runs the agent's code."""
    return getattr(agent, "_code_executor", None) or agent


def has_only_stock_replies(agent: Agent) -> bool:
    """Whether all its reply functions are `ConversableAgent`'s or ours, so that code can only reach `code_runner`."""
    homes = (autogen().ConversableAgent.__module__, f"{__package__}.seams")
    return all(getattr(entry["reply_func"], "__module__", None) in homes for entry in reply_entries(agent))


def reply_counts(agent: Agent) -> dict[Agent, int]:
    """How many replies in a row the agent has made to each sender."""
    counts: dict[Agent, int] = agent._consecutive_auto_reply_counter
    return counts


def auto_replies(agent: Agent, sender: Agent) -> tuple[int, int]:
    """How many replies in a row the agent has made to `sender`, and its cap on them."""
    return agent._consecutive_auto_reply_counter[sender], agent._max_consecutive_auto_reply_dict[sender]


def mended(arguments: str) -> str:
    """A call's arguments as AutoGen parses them: it drops or escapes each line break first."""
    return str(autogen().ConversableAgent._format_json_str(arguments))


def is_canned(message: Mapping[str, Any], agent: Agent) -> bool:
    """Whether this is the agent's `default_auto_reply`."""
    fixed = getattr(agent, "_default_auto_reply", None)
    text = fixed.get("content") if isinstance(fixed, Mapping) else fixed
    is_call = message.get("tool_calls") or message.get("function_call")
    return fixed is not None and not is_call and message.get("content") == text


def human_input(agent: Agent) -> list[str]:
    typed: list[str] = agent._human_input
    return typed


def no_eligible_speaker() -> type[Exception]:
    errors = autogen().exception_utils
    kind: type[Exception] = getattr(errors, "NoEligibleSpeakerError", None) or errors.NoEligibleSpeaker
    return kind


def stream_of_events() -> object:
    """The queue through which AG2's `run()` reports this chat, if it was started that way."""
    stream = autogen().io.IOStream.get_default()
    return stream if hasattr(stream, "input_stream") else None


def termination_event() -> type | None:
    """AG2's."""
    events = sys.modules.get("autogen.events.agent_events")
    return getattr(events, "TerminationEvent", None)


def next_targets(manager: Agent | None) -> list[tuple[Agent, str]]:
    """Where an AG2 pattern keeps the hand-off that its next selection will follow: each owner and attribute."""
    members = groupchat_of(manager).agents if manager else ()
    executors = [agent for agent in members if hasattr(agent, "_group_next_target")]
    return [(executors[0], "_group_next_target"), (manager, "_next_target_force")] if executors else []


def pass_initial_agent(transition: Any) -> None:
    """Tell a pattern's selection function that the chat is past its first turn."""
    if getattr(transition, "__name__", None) == "group_transition":
        inspect.getclosurevars(transition).nonlocals["state"]["use_initial_agent"] = False


def has_safeguards(agent: Agent) -> bool:
    """Whether AG2's `apply_safeguard_policy` has been applied to this agent, or to the group that it manages."""
    hooks = getattr(agent, "hook_lists", {})
    between = is_manager(agent) and getattr(groupchat_of(agent), "_inter_agent_guardrails", None)
    return bool(between) or any(hooks[name] for name in hooks if name.startswith("safeguard_"))


def system_messages(agent: Agent) -> list[dict[str, Any]]:
    return list(agent._oai_system_message)


def clients_of(wrapper: Any) -> Iterator[tuple[Any, Mapping[str, Any]]]:
    """Each model client of an `OpenAIWrapper`, with its config."""
    return zip(wrapper._clients, wrapper._config_list, strict=True)


def count_usage(wrapper: Any, usage: Mapping[str, Any] | None) -> None:
    wrapper._update_usage(actual_usage=usage, total_usage=usage and dict(usage))


def reachable(agents: Iterable[Agent]) -> list[Agent]:
    """These agents, and all that they are known to start chats with."""
    found = list(dict.fromkeys(agents))
    for agent in found:
        found += [inner for inner in dict.fromkeys(_nested_agents(agent)) if inner not in found]
    return found


def _nested_agents(agent: Agent) -> Iterator[Agent]:
    for entry in reply_entries(agent):
        for argument in _bound_arguments(entry["reply_func"]):
            for chat in argument if isinstance(argument, list) else ():
                if isinstance(chat, dict):
                    yield from filter(is_agent, (chat.get("sender"), chat.get("recipient")))
    if is_manager(agent):
        yield from groupchat_of(agent).agents
    if is_agent(inner := getattr(agent, "chat_manager", None)):
        yield inner


def _bound_arguments(function: Callable[..., Any]) -> Iterator[object]:
    # `register_nested_chats` keeps its queue in a partial or a closure, depending on the release.
    yield from getattr(function, "args", ())
    for cell in getattr(function, "__closure__", None) or ():
        try:
            yield cell.cell_contents
        except ValueError:
            continue


def warn_if_doubtful(autogen: Any) -> None:
    """Several distributions write to the same `autogen` folder."""
    owners = list(filter(None, map(_as_owner, _DISTRIBUTIONS)))
    if len(owners) > 1:
        warnings.warn(
            f"{' and '.join(owners)} both install `import autogen`, so its files may be a mix of the two; "
            "uninstall both, then install the one you want",
            stacklevel=4,
        )
    version = str(getattr(autogen, "__version__", "of unknown version"))
    numbers = (*map(int, re.findall(r"\d+", version)), 0, 0, 0)[:3]
    if not any(oldest <= numbers <= newest for oldest, newest in _TESTED):
        warnings.warn(
            f"autogen_policies is not tested with AutoGen {version}; it supports 0.2.27 to 0.2.40, and AG2 0.9 to 0.14",
            stacklevel=4,
        )


def _why_missing(error: ImportError) -> str:
    """One sentence: what is installed in place of classic AutoGen, and what to do."""
    found = []
    for name in _DISTRIBUTIONS:
        with suppress(metadata.PackageNotFoundError):
            found.append(f"{name} {metadata.version(name)}")
    if error.name != "autogen":
        cause = f"classic AutoGen fails to import ({error})"
    elif found:
        cause = f"this Python has {' and '.join(found)}, but not classic AutoGen (`import autogen`)"
    else:
        cause = "this Python has no classic AutoGen"
    wanted = "pyautogen>=0.2.27,<0.3" if sys.version_info < (3, 13) else "autogen[openai]>=0.9,<0.15"
    return (
        f"{cause}; run `pip install '{wanted}'`, or guard an AgentChat team with autogen_policies.agentchat.TeamGuard"
    )


def _as_owner(name: str) -> str | None:
    """The distribution's name and version, if it ships the package and is not just an alias for one that does."""
    try:
        distribution = metadata.distribution(name)
    except metadata.PackageNotFoundError:
        return None
    ships_it = re.search(r"^autogen/__init__\.py,", distribution.read_text("RECORD") or "", re.MULTILINE)
    return f"{name} {distribution.version}" if ships_it else None
