import pytest
from autogen_agentchat.agents import BaseChatAgent, CodeExecutorAgent
from autogen_agentchat.base import Response
from autogen_agentchat.messages import TextMessage
from autogen_agentchat.teams import RoundRobinGroupChat
from autogen_agentchat.tools import AgentTool, TeamTool
from autogen_core.code_executor import CodeExecutor, CodeResult
from autogen_core.models import AssistantMessage, FunctionExecutionResult, FunctionExecutionResultMessage, UserMessage
from autogen_core.tools import FunctionTool

from autogen_policies import Budget, Keyword, Loop, MaxToolCalls, MaxTurns, ToolDone, ToolFailed, ToolLoop
from autogen_policies.agentchat import TeamGuard
from autogen_policies.testing import Reply, ToolCall, tool_call
from tests.agentchat.crew import SEARCH
from tests.rig import counting_search, ending


def searches_until(words):
    return lambda request: "Done. TERMINATE" if words in request.text else SEARCH


@pytest.mark.parametrize("options", [{}, {"max_tool_iterations": 9}], ids=["one call a turn", "many calls a turn"])
def test_the_third_identical_search_is_refused_and_the_team_can_go_on(either_crew, options):
    crew, (search, queries), guard = either_crew, counting_search(), TeamGuard(Keyword() | Loop())
    agents = [crew.agent(guard, name, searches_until("Sum up"), tools=[search], **options) for name in ("ann", "bob")]
    team = crew.team(guard, agents)

    result = crew.run(team)

    assert ending(guard.outcome) == ("fuse", "tool_loop", 5)
    assert queries == ["AI safety"] * 2
    assert result.messages[-1].to_text() == "[guard] Not run: the chat ended (tool_loop)."
    assert len(guard.outcome.messages) == 7
    crew.assert_usage_is_the_bill(guard.outcome)

    for _ in agents:
        crew.run(team, "Sum up.")
        assert (guard.outcome.answer, crew.model.rejected, len(queries)) == ("Done.", [], 2)


def test_a_nudge_refuses_the_call_and_the_team_plans_anew(crew):
    (search, queries), guard = counting_search(), TeamGuard(Keyword() | ToolLoop().nudge("Try the library."))
    agents = [crew.agent(guard, name, searches_until("the library"), tools=[search]) for name in ("ann", "bob")]
    crew.run(crew.team(guard, agents))
    assert (guard.outcome.answer, len(queries), crew.model.rejected) == ("3 papers", 2, [])


def test_none_of_a_batch_that_would_pass_the_limit_runs(crew):
    (search, queries), guard = counting_search(), TeamGuard(MaxToolCalls(3))
    batch = Reply(calls=(ToolCall("search", {"query": "a"}), ToolCall("search", {"query": "b"})))
    crew.run(crew.team(guard, [crew.agent(guard, "ann", batch, tools=[search])]))
    assert (*ending(guard.outcome), sorted(queries)) == ("fuse", "max_tool_calls", 3, ["a", "b"])


def test_a_tool_that_is_done_is_not_followed_by_a_paid_reflection(crew):
    (search, _), guard = counting_search(), TeamGuard(ToolDone("search"))
    result = crew.run(crew.team(guard, [crew.agent(guard, "ann", SEARCH, tools=[search], reflect_on_tool_use=True)]))
    assert (guard.outcome.answer, result.messages[-1].to_text(), crew.model.bill.calls) == ("3 papers", "3 papers", 1)


def test_a_tool_that_raises_has_failed(crew):
    def search(query: str) -> str:
        raise OSError("no route")

    guard = TeamGuard(ToolDone("search") | ToolFailed())
    crew.run(crew.team(guard, [crew.agent(guard, "ann", SEARCH, tools=[search])]))
    assert ending(guard.outcome) == ("fuse", "tool_failed", 2)


def test_a_stop_word_in_a_tools_output_is_no_success(crew):
    (search, _), guard = counting_search("TERMINATE"), TeamGuard(Keyword() | MaxTurns(2))
    crew.run(crew.team(guard, [crew.agent(guard, "ann", SEARCH, tools=[search])]))
    assert ending(guard.outcome) == ("fuse", "max_turns", 3)


class OwnLoop(BaseChatAgent):
    """Runs its model's calls itself, and tells nobody."""

    produced_message_types = (TextMessage,)

    def __init__(self, client, tool):
        super().__init__("own", "Searches.")
        self.client, self.tool = client, tool

    async def on_messages(self, messages, cancellation_token):
        history = [UserMessage(content="Search.", source="user")]
        schema = FunctionTool(self.tool, "").schema
        while not isinstance(content := (await self.client.create(history, tools=[schema])).content, str):
            results = [FunctionExecutionResult(content=self.tool("q"), name=c.name, call_id=c.id) for c in content]
            history += [
                AssistantMessage(content=content, source="own"),
                FunctionExecutionResultMessage(content=results),
            ]
        return Response(chat_message=TextMessage(content=content, source=self.name))

    async def on_reset(self, cancellation_token):
        pass


def test_the_client_refuses_the_loop_of_an_agent_of_the_users_own_class(crew):
    (search, queries), guard = counting_search(), TeamGuard(ToolLoop())
    crew.run(crew.team(guard, [OwnLoop(crew.client(guard, "own", SEARCH), search)]))
    assert (*ending(guard.outcome), len(queries)) == ("fuse", "tool_loop", 5, 2)


def test_such_an_agent_may_repeat_a_call_whose_results_change(crew):
    pages, guard = iter(["apples", "pears", "plums", "figs"]), TeamGuard(Keyword() | ToolLoop())

    def search(query: str) -> str:
        return next(pages)

    crew.run(crew.team(guard, [OwnLoop(crew.client(guard, "own", searches_until("figs")), search)]))
    assert guard.outcome.answer == "figs"


def test_such_an_agents_tool_can_be_named(crew):
    (search, _), guard = counting_search(), TeamGuard(ToolDone("search"))
    crew.run(crew.team(guard, [OwnLoop(crew.client(guard, "own", SEARCH), search)]))
    assert (guard.outcome.answer, crew.model.bill.calls) == ("3 papers", 1)


class Delegating(BaseChatAgent):
    produced_message_types = (TextMessage,)

    def __init__(self, inner):
        super().__init__(inner.name, "Passes its turn on.")
        self.inner = inner

    async def on_messages(self, messages, cancellation_token):
        return await self.inner.on_messages(messages, cancellation_token)

    async def on_reset(self, cancellation_token):
        pass


@pytest.mark.parametrize("iterations", [1, 9])
def test_calls_that_both_the_client_and_the_agent_tell_of_count_once(crew, iterations):
    (search, queries), guard = counting_search(), TeamGuard(Keyword() | ToolLoop())
    inner = crew.agent(guard, "ann", searches_until("Sum up"), tools=[search], max_tool_iterations=iterations)
    team = crew.team(guard, [Delegating(inner)])
    crew.run(team)
    assert (*ending(guard.outcome), len(queries)) == ("fuse", "tool_loop", 5, 2)
    crew.run(team, "Sum up.")
    assert (guard.outcome.answer, crew.model.rejected) == ("Done.", [])


def as_tool(crew, guard, kind, agent):
    runner = crew.team(guard, [agent]) if kind == "attached team" else agent

    async def helper(task: str) -> str:
        return (await runner.run(task=task)).messages[-1].to_text()

    if kind == "team":
        return TeamTool(RoundRobinGroupChat([agent]), "helper", "Helps.")
    return AgentTool(agent) if kind == "agent" else helper


@pytest.mark.parametrize("kind", ["agent", "team", "function", "attached team"])
@pytest.mark.parametrize(("policy", "code"), [(ToolLoop(), "tool_loop"), (Budget(calls=3), "budget")])
def test_an_agent_inside_a_tool_is_held_to_the_run(crew, kind, policy, code):
    (search, queries), guard = counting_search(), TeamGuard(Keyword() | policy)
    helper = crew.agent(guard, "helper", SEARCH, tools=[search], max_tool_iterations=9)
    script = [tool_call("helper", task="Find it."), "Done. TERMINATE"]
    team = crew.team(guard, [crew.agent(guard, "boss", script, tools=[as_tool(crew, guard, kind, helper)])])

    crew.run(team)

    assert (guard.outcome.reason.code, len(queries)) == (code, 2)
    assert {message["name"] for message in guard.outcome.messages} == {"user", "boss"}
    crew.assert_usage_is_the_bill(guard.outcome)
    crew.run(team)
    assert (guard.outcome.answer, crew.model.rejected) == ("Done.", [])


CODE = "```sh\necho TERMINATE\n```"


class CountingExecutor(CodeExecutor):
    runs = 0

    async def execute_code_blocks(self, code_blocks, cancellation_token):
        self.runs += len(code_blocks)
        return CodeResult(exit_code=0, output="TERMINATE")

    async def start(self):
        pass

    stop = restart = start


@pytest.mark.filterwarnings("ignore:No approval function")
@pytest.mark.parametrize("nudges", [False, True])
def test_repeated_code_is_refused_and_does_not_run_later(crew, nudges):
    guard, executor = TeamGuard(Keyword() | (ToolLoop().nudge() if nudges else ToolLoop())), CountingExecutor()
    coder = crew.agent(guard, "coder", [CODE] * 3 + ["Let me think.", "It prints 7. TERMINATE"])
    team = crew.team(guard, [coder, CodeExecutorAgent("runner", executor)])
    crew.run(team)
    if not nudges:
        assert ending(guard.outcome) == ("fuse", "tool_loop", 5)
        crew.run(team, "Go on.")
    assert (guard.outcome.answer, executor.runs) == ("It prints 7.", 2)


@pytest.mark.filterwarnings("ignore:No approval function")
def test_an_executor_with_a_model_of_its_own_is_refused_too(crew):
    guard, executor = TeamGuard(MaxToolCalls(1)), CountingExecutor()
    client = crew.client(guard, "runner", [CODE, "It ran.", CODE])
    crew.run(crew.team(guard, [CodeExecutorAgent("runner", executor, model_client=client)]))
    assert (guard.outcome.reason.code, executor.runs) == ("max_tool_calls", 1)
