"""Jobs, events, approval and threads, on AgentChat."""

import asyncio
import json

import pytest
from autogen_agentchat.agents import BaseChatAgent, CodeExecutorAgent
from autogen_agentchat.base import Response
from autogen_agentchat.messages import TextMessage, ToolCallExecutionEvent
from autogen_agentchat.teams import DiGraphBuilder, GraphFlow
from autogen_agentchat.tools import AgentTool
from autogen_core.models import UserMessage
from autogen_core.tools import FunctionTool, StaticStreamWorkbench
from autogen_ext.code_executors.local import LocalCommandLineCodeExecutor

from autogen_policies import Approve, Budget, Keyword, Loop, MaxTurns, ToolDone, WiringError
from autogen_policies.agentchat import TeamGuard
from autogen_policies.testing import Reply, ToolCall, tool_call
from tests.agentchat.crew import AssistantAgent

REFUND = tool_call("refund", amount=5)
DONE = "That is all. TERMINATE"


@pytest.fixture
def ran():
    return []


@pytest.fixture
def tools(ran):
    def refund(amount: int) -> str:
        """Refund."""
        ran.append(amount)
        return "refunded"

    async def lookup() -> str:
        """Look up."""
        ran.append("lookup")
        return "found"

    return [refund, lookup]


def batch(*amounts):
    return Reply(calls=(ToolCall("lookup", {}), *(ToolCall("refund", {"amount": each}) for each in amounts)))


def results(result):
    return [
        each.content for said in result.messages if isinstance(said, ToolCallExecutionEvent) for each in said.content
    ]


def test_a_job_has_one_budget_for_its_teams(crew, tmp_path):
    guard = TeamGuard(MaxTurns(3) | Budget(calls=4), log=tmp_path / "runs.jsonl")
    teams = [crew.writer_and_critic(guard) for _ in range(3)]

    async def main():
        async with guard.job() as job:
            for team in teams:
                await team.run(task="Go.")
        return job

    job = crew.wait(main())
    assert [(each.reason.code, each.usage.calls) for each in job.outcomes] == [
        ("max_turns", 3),
        ("budget", 1),
        ("budget", 0),
    ]
    assert (job.reason.code, job.usage.tokens) == ("budget", crew.model.bill.tokens)
    assert [json.loads(line)["job_id"] for line in (tmp_path / "runs.jsonl").read_text().splitlines()] == [job.id] * 3


def test_the_stop_button_and_another_guards_team_in_a_job(crew):
    guard, own = TeamGuard(Budget(calls=9)), TeamGuard(MaxTurns(2))
    team = crew.writer_and_critic(own)
    with guard.job() as job:
        crew.run(team)
        guard.stop()
        crew.run(team)
    assert ([each.reason.code for each in job.outcomes], job.usage.calls) == (["max_turns", "stop_requested"], 2)


def test_events_come_in_order(crew):
    events = []
    guard = TeamGuard(Keyword(), on_event=events.append)
    crew.run(crew.writer_and_critic(guard, "Good. TERMINATE"))
    assert " ".join(event.kind for event in events) == "started message call message call message ended"
    assert sum(event.call.usage.tokens for event in events if event.call) == crew.model.bill.tokens


def test_a_budget_by_an_agent(crew):
    guard = TeamGuard(Budget(calls=2, by="critic"))
    crew.run(crew.writer_and_critic(guard))
    assert (guard.outcome.reason.code, guard.outcome.usage.by_agent["critic"].calls, crew.model.bill.calls) == (
        "budget",
        2,
        5,
    )


@pytest.mark.parametrize("is_async", [False, True], ids=["plain-ask", "async-ask"])
def test_only_the_approved_calls_of_a_batch_run(crew, tools, ran, is_async):
    asked = []

    def ask(call):
        asked.append((call.arguments, call.speaker))
        return "1" in call.arguments or "Over the limit."

    async def a_ask(call):
        return ask(call)

    guard = TeamGuard(Keyword() | Approve("refund", ask=a_ask if is_async else ask))
    result = crew.run(crew.team(guard, [crew.agent(guard, "clerk", [batch(3, 1), DONE], tools=tools)]))
    assert (results(result), set(ran)) == (["found", "Over the limit.", "refunded"], {"lookup", 1})
    assert (asked, guard.outcome.status) == ([('{"amount": 3}', "clerk"), ('{"amount": 1}', "clerk")], "success")


def test_with_no_one_to_ask_it_is_a_fuse(crew, tools, ran):
    guard = TeamGuard(Approve("refund"))
    crew.run(crew.team(guard, [crew.agent(guard, "clerk", batch(5), tools=tools)]))
    assert (guard.outcome.reason.code, ran) == ("approval_needed", [])


def test_an_ask_that_raises_runs_nothing_and_is_an_error(crew, tools, ran):
    guard = TeamGuard(Approve("refund", ask=lambda call: 1 / 0))
    with pytest.raises(ZeroDivisionError):
        crew.run(crew.team(guard, [crew.agent(guard, "clerk", batch(5), tools=tools)]))
    assert (guard.outcome.status, ran) == ("error", [])


def test_asking_again_for_a_refused_call_is_a_loop(crew, tools, ran):
    guard = TeamGuard(ToolDone("refund") | Loop() | Approve("refund", ask=lambda call: "Not today."))
    crew.run(crew.team(guard, [crew.agent(guard, "clerk", REFUND, tools=tools)]))
    assert (guard.outcome.reason.code in ("tool_loop", "error_loop"), ran) == (True, [])


@pytest.mark.parametrize("way", ["agent-as-tool", "built-by-a-tool"])
def test_a_nested_agent_is_covered(crew, tools, ran, way):
    guard = TeamGuard(Keyword() | Approve("refund", ask=lambda call: "No."))
    client = crew.client(None, "inner", [REFUND, "Declined."])

    async def clerk(task: str) -> str:
        """Hand over."""
        return (await AssistantAgent("inner", client, tools=tools).run(task=task)).messages[-1].content

    tool = AgentTool(AssistantAgent("clerk", client, tools=tools)) if way == "agent-as-tool" else clerk
    lead = crew.agent(guard, "lead", [tool_call("clerk", task="Refund."), DONE], tools=[tool, *tools])
    assert "No." in results(crew.run(crew.team(guard, [lead])))[-1]
    assert (ran, guard.outcome.status) == ([], "success")


def test_an_agent_that_runs_alone_is_refused_rather_than_left_unasked(crew, tools, ran):
    guard = TeamGuard(Approve("refund", ask=lambda call: True))
    with pytest.raises(WiringError, match="outside a run"):
        crew.wait(crew.agent(guard, "clerk", REFUND, tools=tools).run(task="Go."))
    assert ran == []


def test_a_run_does_not_wait_out_an_answer_once_it_is_stopped_now(crew, tools, ran):
    async def ask(call):
        guard.stop(now=True)
        await asyncio.Event().wait()

    guard = TeamGuard(Approve("refund", ask=ask))
    crew.run(crew.team(guard, [crew.agent(guard, "clerk", REFUND, tools=tools)]))
    assert (guard.outcome.status, ran) == ("stopped", [])


class OwnAgent(BaseChatAgent):
    produced_message_types = (TextMessage,)

    def __init__(self, client, tool):
        super().__init__("own", "Runs its calls itself.")
        self.client, self.tool = client, tool

    async def on_messages(self, messages, cancellation_token):
        [call] = (await self.client.create([UserMessage(content="Go.", source="user")])).content
        arguments = json.loads(call.arguments)
        is_plain = callable(self.tool)
        output = self.tool(**arguments) if is_plain else await self.tool.run_json(arguments, cancellation_token)
        return Response(chat_message=TextMessage(content=output, source=self.name))

    async def on_reset(self, cancellation_token):
        pass


def test_an_agent_of_the_users_own_class_is_gated_at_its_tool_or_refused(crew, tools, ran):
    guard = TeamGuard(MaxTurns(2) | Approve("refund", ask=lambda call: "No."))
    agent = OwnAgent(crew.client(guard, "own", REFUND), FunctionTool(tools[0], "Refund."))
    assert crew.run(crew.team(guard, [agent])).messages[-1].content == "No."
    with pytest.raises(WiringError, match="could run refund unasked"):
        crew.run(crew.team(guard, [OwnAgent(crew.client(guard, "own", REFUND), tools[0])]))
    assert ran == []


def test_a_handoff_cannot_be_refused_alone(crew):
    guard = TeamGuard(Approve("transfer_to_user", ask=lambda call: False))
    with pytest.raises(WiringError, match="hands off"):
        crew.run(crew.team(guard, [crew.agent(guard, "clerk", "Hi.", handoffs=["user"])]))


@pytest.mark.filterwarnings("ignore:.*(approval|LocalCommandLineCodeExecutor)")
def test_each_code_block_is_asked_about(crew, tmp_path):
    asked = []
    guard = TeamGuard(
        Keyword() | Approve(code=True, ask=lambda call: asked.append(call.speaker) or "good" in call.arguments)
    )
    code = "\n".join(f"```python\nopen('{name}', 'w')\n```" for name in ("good", "bad"))
    executor = CodeExecutorAgent("executor", LocalCommandLineCodeExecutor(work_dir=tmp_path))
    crew.run(crew.team(guard, [crew.agent(guard, "coder", [code, DONE]), executor]))
    assert ((tmp_path / "good").exists(), (tmp_path / "bad").exists(), asked) == (True, False, ["coder", "coder"])


@pytest.mark.filterwarnings("ignore:.*(approval|LocalCommandLineCodeExecutor)")
def test_the_code_of_an_executor_that_a_tool_builds_is_asked_about(crew, tmp_path):
    asked = []
    guard = TeamGuard(Keyword() | Approve(code=True, ask=lambda call: asked.append(call) or "good" in call.arguments))

    def executor(name):
        return CodeExecutorAgent(name, LocalCommandLineCodeExecutor(work_dir=tmp_path))

    async def delegate() -> str:
        """Delegate."""
        code = "\n".join(f"```python\nopen('{name}', 'w')\n```" for name in ("good", "bad"))
        return (await executor("inner").run(task=code)).messages[-1].content

    coder = crew.agent(guard, "coder", [tool_call("delegate"), DONE], tools=[delegate])
    crew.run(crew.team(guard, [coder, executor("outer")]))
    assert ((tmp_path / "good").exists(), (tmp_path / "bad").exists(), len(asked)) == (True, False, 2)
    assert guard.outcome.status == "success"


def test_a_job_refuses_a_handoff_of_another_guards_team_that_it_could_not_hold_back(crew):
    own = TeamGuard(MaxTurns(2))
    team = crew.team(own, [crew.agent(own, "clerk", "Hi.", handoffs=["user"])])
    with TeamGuard(Approve("transfer_to_user", ask=print)).job(), pytest.raises(WiringError, match="hands off"):
        crew.run(team)


def test_agents_that_work_at_once_each_get_their_own_answers(crew):
    asked, ran, events = [], [], []

    def is_due(speaker):
        """The manager's first call is approved while the intern waits, and the intern's batch is over first."""
        if speaker == "intern":
            return asked.count("manager") >= 2
        interns_messages = sum(event.kind == "message" and event.speaker == "intern" for event in events)
        return "intern" in asked if asked.count("manager") == 1 else interns_messages >= 2

    async def ask(call):
        asked.append(call.speaker)
        while not is_due(call.speaker):
            await asyncio.sleep(0.01)
        return call.speaker == "manager"

    def clerk(name):
        async def refund(amount: int) -> str:
            """Refund."""
            ran.append((name, amount))
            return "refunded"

        calls = Reply(calls=(ToolCall("refund", {"amount": 1}), ToolCall("refund", {"amount": 2})))
        return crew.agent(guard, name, calls, tools=[refund])

    guard, graph = TeamGuard(Approve("refund", ask=ask), on_event=events.append), DiGraphBuilder()
    graph.add_node(clerk("manager")).add_node(clerk("intern"))
    crew.run(crew.team(guard, graph.get_participants(), GraphFlow, graph=graph.build()))
    assert (sorted(ran), sorted(asked)) == ([("manager", 1), ("manager", 2)], ["intern"] * 2 + ["manager"] * 2)


@pytest.mark.parametrize(("said", "reply"), [("No.", "No."), (True, "spender: Spent.")])
def test_a_tool_that_an_agent_of_the_users_own_class_streams_is_asked_about(crew, said, reply):
    class Streamer(OwnAgent):
        async def on_messages(self, messages, cancellation_token):
            [call] = (await self.client.create([UserMessage(content="Go.", source="user")])).content
            *_, result = [item async for item in self.tool.call_tool_stream(call.name, json.loads(call.arguments))]
            return Response(chat_message=TextMessage(content=result.to_text(), source=self.name))

    asked = []
    guard = TeamGuard(MaxTurns(2) | Approve("spender", ask=lambda call: asked.append(call) or said))
    bench = StaticStreamWorkbench([AgentTool(crew.agent(guard, "spender", "Spent."))])
    agent = Streamer(crew.client(guard, "own", tool_call("spender", task="Buy.")), bench)
    assert crew.run(crew.team(guard, [agent])).messages[-1].content == reply
    assert (len(asked), crew.model.bill.calls) == (1, 1 + (said is True))
