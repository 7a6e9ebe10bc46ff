"""A chat from its first message to its last. The outermost one that reaches a guard is a run."""

from __future__ import annotations

from collections.abc import Awaitable, Callable, Iterable, Iterator, Mapping
from contextlib import AbstractContextManager, ExitStack, contextmanager
from functools import partial
from typing import Any, NoReturn

from ..core.errors import WiringError
from ..core.message import CODE
from ..runtime import background
from ..runtime.background import a_refresh, refresh
from ..runtime.base import BaseGuard
from ..runtime.block import check_name
from ..runtime.chat_run import ChatRun
from ..runtime.frame import Entered, Frame, current_scope, guard_here
from ..runtime.patching import Patched
from ..runtime.scope import Halt
from . import internals, wiring
from .chat import Chat, ChatFrame, Entry
from .internals import Agent
from .model_calls import describe
from .seams import AttachedPredicate, beside_own_predicate
from .team import Team
from .turn import ClassicTurn
from .wrap_up import WrapUp


class ChatRunner:
    """Calls AutoGen's own method for one chat inside that chat's frame, and concludes the chat however it ends."""

    def __init__(self, chat: Chat) -> None:
        self.chat = chat
        self._result: Any = None
        self._wrap_up: WrapUp | None = None

    @classmethod
    def between(cls, first: Agent | None, second: Agent, entry: Entry, options: Mapping[str, Any]) -> ChatRunner | None:
        """None when the chat has no guard and is inside no run. The run around it may be an AgentChat team's."""
        frame, team = Frame.current(), Team(first, second)
        guards = [guard for guard in wiring.guards_of(team) if not (frame and frame.live.serves(guard))]
        if len(guards) > 1:
            both = f"{guards[0]!r} and {guards[1]!r}"
            refuse(guards, WiringError(f"this chat has two guards, {both}; join the policies with |"))
        # A job or the launcher guards the chats that have no guard, unless they are nested in a run.
        if guard := next(iter(guards), None if frame else guard_here()):
            live = ChatRun(guard, current_scope(), runs_code=bool(team.executors), resumes=options.get("resumes"))
            return cls(Chat(live, team, "guarded", entry, options))
        if frame is None:
            return None
        # The only chats that a manager holds in its own turn are those that choose the next speaker.
        if isinstance(frame, ClassicTurn) and frame.manages:
            return cls(Chat(frame.live, team, "selection", entry, options))
        if not options.get("clear_history", True):  # Its next turn will read this history, so a checkpoint needs it.
            for place in filter(None, (outer.chat.place for outer in frame.outwards(ChatFrame))):
                place.include(team.sides())
        return cls(Chat(frame.live, team, "nested", entry, options))

    def run(self, body: Callable[[], Any], patches: AbstractContextManager[None]) -> Any:
        live, is_run = self.chat.live, self.chat.role == "guarded"

        def talk() -> Any:
            with self._opened(), patches:
                with self._to_its_end():
                    if is_run:
                        refresh(live)
                    self._result = body()
                if self._wrap_up and self._wrap_up.is_due:
                    self._wrap_up.take_turn()
            return self._result

        return live.conduct(talk) if is_run else talk()

    async def a_run(self, body: Callable[[], Awaitable[Any]], patches: AbstractContextManager[None]) -> Any:
        live, is_run = self.chat.live, self.chat.role == "guarded"
        self.chat.is_async = True

        async def talk() -> Any:
            with self._opened(), patches:
                with self._to_its_end():
                    if is_run:
                        await a_refresh(live)
                    self._result = await body()
                    if self.chat.late_summary:
                        self._result.summary = await background.off_loop(self.chat.late_summary)
                        self._result.cost = internals.autogen().gather_usage_summary(self.chat.team.ends)
                if self._wrap_up and self._wrap_up.is_due:
                    await background.off_loop(self._wrap_up.take_turn)
            return self._result

        return await (live.a_conduct(talk) if is_run else talk())

    @contextmanager
    def _opened(self) -> Iterator[None]:
        chat, live, team = self.chat, self.chat.live, self.chat.team
        with ExitStack() as stack:
            if chat.role == "guarded":
                live.begin(partial(_check_wiring, chat))
                live.audience.results.append(internals.stream_of_events())
                if (agent := team.named(live.guard.state.wrap_up)) is not None:
                    self._wrap_up = WrapUp(chat, agent)
                for agent in team.agents:
                    if not isinstance(internals.predicate_of(agent), BaseGuard | AttachedPredicate):
                        stack.enter_context(Patched(agent, internals.PREDICATE, beside_own_predicate))
            elif chat.role == "nested" and (audience := live.runs[-1].audience).blocks:
                # A tool can open a chat whose names were unknown when the run's wiring was checked.
                audience.saw("agent", _agent_names(team.agents))
                audience.saw("tool", _tool_names(team.agents))
            if host := Frame.current():
                host.hosts_a_chat = True
            try:
                with Entered(ChatFrame(live=live, payer=team.ends[0].name, outer=host, chat=chat)):
                    yield
            except BaseException as error:
                if chat.role == "guarded":
                    live.fail(error)
                chat.tidy()
                if chat.place:
                    chat.place.keep()
                raise
            finally:
                if host:
                    host.hosts_a_chat = host.live.verdict is not None

    @contextmanager
    def _to_its_end(self) -> Iterator[None]:
        chat = self.chat
        try:
            yield
        except Halt:
            if chat.role != "guarded":
                raise
            # A model call outside any turn was refused, such as one that writes the opening message.
            if chat.entry == "initiate_chat":
                initiator, recipient = chat.team.ends
                self._result = internals.autogen().ChatResult(
                    chat_history=initiator.chat_messages[recipient], summary="", cost={}, human_input=[]
                )
        chat.conclude()


def refuse(guards: list[BaseGuard], error: WiringError) -> NoReturn:
    """Raise, and give each guard the error as its outcome, so that none still shows an earlier chat's."""
    for guard in guards:
        live = ChatRun(guard, current_scope())
        live.begin()
        live.fail(error)
        live.close()
    raise error


def _check_wiring(chat: Chat) -> None:
    """Raise, before any money is spent, if the policy cannot work with this team."""
    live, team = chat.live, chat.team
    # A lone reply shows only two of the agents that its caller may be driving.
    sees_whole_team = chat.entry != "generate_reply" or team.manager is not None
    known: list[Agent] = [*team.agents, *live.audience.attached()]
    live.check_names("agent", lambda policy: _agent_names(_seen_by(policy, known)) if sees_whole_team else None)
    live.check_names("tool", lambda policy: _tool_names(_seen_by(policy, known)) if sees_whole_team else None)
    if sees_whole_team and (last := live.guard.state.wrap_up):
        check_name("agent", last, f"wrap_up={last!r}", _agent_names(known))
        if (agent := team.named(last)) is not None and getattr(agent, "client", None) is None:
            raise WiringError(f"wrap_up={last!r} names an agent with no model; name one that has an llm_config")
    # Under a time limit too, so that the prices and the tokenizer are loaded before the clock starts.
    if live.limits.time or live.limits.is_metered:
        for agent in internals.reachable(team.agents):
            _check_models(live, agent)


def _agent_names(agents: Iterable[Agent]) -> set[str]:
    return {agent.name for agent in agents}


def _tool_names(agents: Iterable[Agent]) -> set[str]:
    """The tools that these agents can run or are told of."""
    names: set[str] = set()
    for agent in agents:
        config: Any = getattr(agent, "llm_config", None) or {}
        schemas = [*(tool.get("function", {}) for tool in config.get("tools") or ()), *(config.get("functions") or ())]
        names.update(getattr(agent, "function_map", ()), filter(None, (schema.get("name") for schema in schemas)))
        if internals.code_config(agent) is not None:
            names.add(CODE)
    return names


def _check_models(live: ChatRun, agent: Agent) -> None:
    if live.limits.is_metered and any(kind.__name__ == "GPTAssistantAgent" for kind in type(agent).__mro__):
        raise WiringError(
            f"{agent.name} uses the Assistants API, whose calls a budget cannot see; "
            "use an AssistantAgent, or limit the run with MaxTurns and Timeout instead"
        )
    if (wrapper := getattr(agent, "client", None)) is not None:
        internals.require_agent_state(agent)
        for client, config in internals.clients_of(wrapper):
            for scope in live.chain:
                scope.pricer.check(describe(agent.name, client, config, config))


def _seen_by(policy: object, agents: list[Agent]) -> list[Agent]:
    return internals.reachable(agents) if getattr(policy, "sees_nested_chats", False) else agents
