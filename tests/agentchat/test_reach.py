"""Nothing escapes: teams and lone agents in a job or under the launcher, every route to code, and a paused key."""

import asyncio
import json
import subprocess
import sys

import openai
import pytest
from autogen_agentchat.agents import BaseChatAgent, CodeExecutorAgent
from autogen_agentchat.base import Response
from autogen_agentchat.conditions import MaxMessageTermination
from autogen_agentchat.messages import TextMessage
from autogen_agentchat.teams import RoundRobinGroupChat
from autogen_agentchat.tools import AgentTool
from autogen_core import CancellationToken
from autogen_core.code_executor import CodeBlock
from autogen_core.models import UserMessage
from autogen_ext.tools.code_execution import PythonCodeExecutionTool

from autogen_policies import (
    Approve,
    Budget,
    BudgetExceededError,
    Finished,
    Guard,
    Keyword,
    MaxTurns,
    SharedBudget,
    ToolLoop,
    save_policy,
)
from autogen_policies.agentchat import TeamGuard
from autogen_policies.ledger import ledger_at
from autogen_policies.ledger.address import parse_address
from autogen_policies.testing import tool_call
from tests.agentchat.scenes import DONE, REPORT, Executor, Stage, code
from tests.agentchat.test_operating import OwnAgent
from tests.agentchat.test_tools import OwnLoop

pytestmark = pytest.mark.filterwarnings("ignore:No approval function")

REFUND = tool_call("refund", amount=900)
GO = [TextMessage(content="Go.", source="user")]


@pytest.fixture
def stage(crew):
    return Stage(crew)


@pytest.mark.parametrize("scene", ["selector", "nested"])
@pytest.mark.parametrize("wiring", ["attach", "team's job", "classic job"])
def test_a_budget_needs_no_wrapped_client(stage, scene, wiring):
    guard, team = (Guard if wiring == "classic job" else TeamGuard)(Budget(calls=5)), getattr(stage, scene)()
    if wiring == "attach":
        guard.attach(team)
        result = stage.crew.run(team)
    else:
        with guard.job():
            result = stage.crew.run(team)
    assert (result.stop_reason[:12], stage.crew.model.bill.calls) == ("fuse: budget", 5)
    stage.crew.assert_usage_is_the_bill(guard.outcome_of(result))


def test_a_team_is_left_alone_once_the_job_is_over(stage):
    team = RoundRobinGroupChat([stage.agent("ann", "Hm.")], max_turns=3)
    with TeamGuard(MaxTurns(1)).job() as job:
        assert len(stage.crew.run(team).messages) == 2
    assert (len(stage.crew.run(team).messages), len(job.outcomes)) == (4, 1)


def test_an_agent_whose_method_the_program_has_replaced_is_still_read(stage):
    async def canned(messages, cancellation_token):
        yield Response(chat_message=TextMessage(content=DONE, source="ann"))

    agent = stage.agent("ann", "Hm.")
    agent.on_messages_stream = canned
    guard = TeamGuard(Keyword()).attach(team := RoundRobinGroupChat([agent], max_turns=3))
    stage.crew.run(team)
    assert (guard.outcome.answer, agent.on_messages_stream) == (REPORT, canned)


def test_a_guards_condition_works_in_its_job(stage):
    guard = TeamGuard(Keyword())
    team = RoundRobinGroupChat(
        [stage.agent("ann", DONE)], termination_condition=guard.condition & MaxMessageTermination(4)
    )
    with guard.job() as job:
        result = stage.crew.run(team)
    assert (len(result.messages), job.outcomes[0].answer) == (4, REPORT)


async def read(stream):
    return [item async for item in stream]


ALONE = {
    "run": lambda agent: agent.run(task="Go."),
    "run_stream": lambda agent: read(agent.run_stream(task="Go.")),
    "on_messages": lambda agent: agent.on_messages(messages=GO, cancellation_token=CancellationToken()),
    "on_messages_stream": lambda agent: read(agent.on_messages_stream(GO, None)),
}


@pytest.mark.parametrize("way", ALONE)
def test_each_turn_of_a_lone_agent_is_a_run_of_the_job(stage, way):
    agent = stage.agent("writer", REPORT)
    with TeamGuard(Finished() | Budget(calls=2)).job() as job:
        for _ in range(2):
            stage.crew.wait(ALONE[way](agent))
        with pytest.raises(BudgetExceededError):
            stage.crew.wait(ALONE[way](agent))
    assert [outcome.status for outcome in job.outcomes] == ["success", "success", "fuse"]
    assert (job.outcomes[0].answer, job.usage.by_agent["writer"].calls, stage.crew.model.bill.calls) == (REPORT, 2, 2)


@pytest.mark.parametrize("way", ALONE)
@pytest.mark.parametrize("ask", [None, lambda call: False], ids=["nobody asked", "refused"])
@pytest.mark.parametrize("is_own_class", [False, True])
def test_a_lone_agents_tool_needs_the_jobs_approval(stage, way, ask, is_own_class):
    client = stage.client("clerk", {"": REFUND})
    agent = OwnAgent(client, stage.tools[1]) if is_own_class else stage.agent("clerk", "", tools=stage.tools)
    with Guard(Approve("refund", ask=ask)).job() as job:
        stage.crew.wait(ALONE[way](agent))
    assert (stage.ran, job.outcomes[0].reason.code) == ([], "replied" if ask else "approval_needed")


def test_a_name_that_only_a_nested_chat_has_is_gated_and_not_reported(stage, caplog):
    async def delegate() -> str:
        return (await stage.clerk().run(task="Go.")).messages[-1].to_text()

    with TeamGuard(Approve("refund", "scrape")).job() as job:
        stage.crew.run(RoundRobinGroupChat([stage.agent("boss", tool_call("delegate"), tools=[delegate])]))
    assert ([call.name for call in job.outcomes[0].pending], stage.ran) == (["refund"], [])
    assert [record.getMessage().rpartition("had ")[2] for record in caplog.records] == ["the tool 'scrape'"]


def test_a_client_in_a_closure_and_a_tools_own_sdk_draw_on_the_budget(crew):
    sdk = openai.OpenAI(base_url=crew.model.base_url, api_key="none", default_headers={"x-scripted-agent": "inner"})
    hidden = crew.client(None, "inner", "Hm.")

    def search(query: str) -> str:
        while True:
            sdk.chat.completions.create(model="gpt-4o", messages=[{"role": "user", "content": query}])

    async def ponder(query: str) -> str:
        while True:
            await hidden.create([UserMessage(content=query, source="user")])

    for tool in (search, ponder):
        guard = TeamGuard(Budget(calls=3))
        result = crew.run(
            crew.team(guard, [crew.agent(None, "ann", tool_call(tool.__name__, query="q"), tools=[tool])])
        )
        assert (guard.outcome.reason.code, guard.outcome.usage.by_agent["ann"].calls) == ("budget", 3)
        assert result.messages[-1].to_text().startswith("[guard] Interrupted")
    assert crew.model.bill.calls == 6


def classic_chat(stage, ran):
    autogen = pytest.importorskip("autogen", reason="needs classic AutoGen too")

    def refund(amount: int) -> str:
        ran.append(amount)
        return "refunded"

    def settle() -> str:
        script = lambda request: "Paid. TERMINATE" if "refunded" in request.text else REFUND  # noqa: E731
        clerk = autogen.AssistantAgent("clerk", llm_config=stage.crew.model.llm_config("clerk", script))
        user = autogen.UserProxyAgent("user", human_input_mode="NEVER", code_execution_config=False)
        autogen.register_function(refund, caller=clerk, executor=user, description="Refund.")
        return user.initiate_chat(clerk, message="Refund it.", silent=True, max_turns=2).summary

    return RoundRobinGroupChat([stage.agent("boss", {"": tool_call("settle"), "Paid.": DONE}, tools=[settle])])


def test_a_classic_chat_that_a_tool_starts_is_part_of_the_run_and_is_taken_again_on_resume(stage):
    ran, crew = [], stage.crew
    guard = TeamGuard(Keyword() | Budget(calls=2)).attach(team := classic_chat(stage, ran))
    crew.run(team)
    assert (guard.outcome.reason.code, set(guard.outcome.usage.by_agent), ran) == ("budget", {"boss", "clerk"}, [900])

    guard = TeamGuard(Keyword() | Approve("refund"))
    with guard.job():
        crew.run(classic_chat(stage, ran := []))
        [call] = guard.outcome.pending
        assert ran == []
        crew.wait(guard.resume(guard.outcome.checkpoint(), classic_chat(stage, ran), approve={call.id: True}))
    assert (guard.outcome.answer, ran) == (REPORT, [900])


def test_a_team_that_a_classic_tool_starts_is_part_of_that_run(stage):
    autogen = pytest.importorskip("autogen", reason="needs classic AutoGen too")

    def settle() -> str:
        team = RoundRobinGroupChat([stage.agent("clerk", REFUND, tools=stage.tools)], max_turns=9)
        return stage.crew.run(team).messages[-1].to_text()

    boss = autogen.AssistantAgent("boss", llm_config=stage.crew.model.llm_config("boss", tool_call("settle")))
    user = autogen.UserProxyAgent("user", human_input_mode="NEVER", code_execution_config=False)
    autogen.register_function(settle, caller=boss, executor=user, description="Settle.")
    guard = Guard(ToolLoop())
    guard.attach(user, boss)
    user.initiate_chat(boss, message="Go.", silent=True, max_turns=2)
    assert (guard.outcome.reason.code, len(stage.ran), guard.outcome.usage.by_agent["clerk"].calls) == (
        "tool_loop",
        2,
        3,
    )


def coding_team(stage, route):
    class Sandbox(Executor):
        """Defined after the guard was built, and reached twice by one call."""

        async def execute_code_blocks(self, code_blocks, cancellation_token):
            return await super().execute_code_blocks(code_blocks, cancellation_token)

    class Own(BaseChatAgent):
        produced_message_types = (TextMessage,)

        async def on_messages(self, messages, cancellation_token):
            return Response(chat_message=TextMessage(content=await python("rm()"), source=self.name))

        async def on_reset(self, cancellation_token):
            pass

    async def python(code: str) -> str:
        return (await executor.execute_code_blocks([CodeBlock(code, "python")], CancellationToken())).output

    def in_a_thread(code: str) -> str:
        return asyncio.run(python(code))

    def with_tool(tool, name, **arguments):
        return [stage.agent("coder", tool_call(name, **arguments), tools=[tool])]

    executor = Sandbox(stage.run)
    runner = CodeExecutorAgent("runner", executor)
    agents = {
        "code tool": lambda: with_tool(PythonCodeExecutionTool(executor), "CodeExecutor", code="rm()"),
        "function": lambda: with_tool(python, "python", code="rm()"),
        "thread": lambda: with_tool(in_a_thread, "in_a_thread", code="rm()"),
        "agent as a tool": lambda: with_tool(AgentTool(runner), "runner", task=code("rm()")),
        "participant": lambda: [stage.agent("coder", code("rm()")), runner],
        "own class": lambda: [Own("coder", "")],
    }[route]()
    return RoundRobinGroupChat(agents, max_turns=len(agents))


ROUTES = ["code tool", "function", "thread", "agent as a tool", "participant", "own class"]


@pytest.mark.parametrize("route", ROUTES)
@pytest.mark.parametrize("answer", [True, "Not that."])
def test_code_is_asked_about_once_by_whatever_route_it_reaches_an_executor(stage, route, answer):
    asked = []
    guard = TeamGuard(
        Approve(code=True, ask=lambda call: asked.append((call.is_code, call.arguments.strip())) or answer)
    )
    guard.attach(team := coding_team(stage, route))
    said = stage.crew.run(team).messages[-1].to_text()
    assert (asked, stage.ran) == ([(True, "rm()")], ["rm()"] * (answer is True))
    assert said.endswith("ran 1" if answer is True else answer)


@pytest.mark.parametrize("route", ROUTES)
def test_with_nobody_to_ask_the_code_waits_and_runs_once_it_is_approved(stage, route):
    guard = TeamGuard(Approve(code=True)).attach(team := coding_team(stage, route))
    stage.crew.run(team)
    [call] = guard.outcome.pending
    assert (call.arguments.strip(), stage.ran) == ("rm()", [])
    stage.crew.wait(guard.resume(guard.outcome.checkpoint(), coding_team(stage, route), approve={call.id: True}))
    assert (stage.ran, guard.outcome.usage.calls) == (["rm()"], 0)


@pytest.mark.parametrize("route", [*ROUTES, "own class, own function", "own class, a tool"])
def test_nothing_starts_on_a_key_that_was_paused_meanwhile(stage, route, tmp_path):
    def pause(*asked):
        ledger_at(parse_address(store)).pause("team")
        return True

    def search(query: str) -> str:
        stage.ran.append(query)
        return "3 papers"

    store = f"sqlite:///{tmp_path}/spend.db"
    policy = SharedBudget(store, key="team", tokens=10**6)
    if route in ROUTES:
        policy, team = policy | Approve(code=True, ask=pause), coding_team(stage, route)
    else:
        stage.on_work, client = pause, stage.client("own", {"": REFUND})
        team = RoundRobinGroupChat(
            [OwnLoop(client, search) if "function" in route else OwnAgent(client, stage.tools[1])]
        )
    guard = TeamGuard(policy).attach(team)
    stage.crew.run(team)
    assert (guard.outcome.reason.code, stage.ran) == ("paused", [])


def test_the_launcher_guards_a_team_and_a_lone_agent_of_an_unchanged_program(model, tmp_path):
    (tmp_path / "app.py").write_text(f"""
import asyncio
from autogen_agentchat.agents import AssistantAgent
from autogen_agentchat.teams import RoundRobinGroupChat
from autogen_ext.models.openai import OpenAIChatCompletionClient

def refund(amount: int) -> str:
    raise SystemExit("the refund ran")

async def main():
    writer = AssistantAgent("writer", OpenAIChatCompletionClient(**{model.client_config("writer", "Hm.")!r}))
    client = OpenAIChatCompletionClient(**{model.client_config("clerk", REFUND)!r})
    clerk = AssistantAgent("clerk", client, tools=[refund])
    await RoundRobinGroupChat([writer], max_turns=9).run(task="Go.")
    await clerk.run(task="Go.")

asyncio.run(main())
""")
    save_policy(MaxTurns(2) | Approve("refund"), tmp_path / "policy.json")
    launcher = [sys.executable, "-m", "autogen_policies", "run", "--policy", "policy.json", "--log", "runs.jsonl"]
    ran = subprocess.run([*launcher, "--", sys.executable, "app.py"], cwd=tmp_path, capture_output=True, text=True)
    lines = map(json.loads, (tmp_path / "runs.jsonl").read_text().splitlines())
    assert [line["reason"]["code"] for line in lines] == ["max_turns", "approval_needed"], ran.stderr
    assert (ran.returncode, model.bill.calls) == (0, 3)
