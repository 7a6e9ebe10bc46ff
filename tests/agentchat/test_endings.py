"""Each way to end leaves an outcome, and no state for the next run."""

import asyncio
import threading

import openai
import pytest
from autogen_agentchat.agents import SocietyOfMindAgent, UserProxyAgent
from autogen_agentchat.conditions import MaxMessageTermination
from autogen_agentchat.teams import RoundRobinGroupChat, SelectorGroupChat
from autogen_core import CancellationToken

from autogen_policies import Budget, Keyword, MaxTurns, StopWhen, Timeout, ToolDone
from autogen_policies.agentchat import TeamGuard
from autogen_policies.testing import Fault
from tests.agentchat.crew import HUNG, SEARCH, speakers, until
from tests.rig import ending


def assert_runs_again(crew, guard, team):
    """For a team with max_turns=4."""
    result = crew.run(team, "Again.")
    assert (len(result.messages), crew.model.rejected) == (5, [])
    assert (*ending(guard.outcome), guard.outcome.usage.calls) == ("fuse", "autogen_max_turns", 4, 4)


def hung_tool(kind, on_start=lambda: None):
    """A search that hangs, and the events that say that it has begun and let it go."""
    begun, over = threading.Event(), threading.Event()

    async def on_the_loop(query: str) -> str:
        begun.set()
        on_start()
        try:
            await asyncio.sleep(120)
        finally:
            over.set()
        return ""

    def on_a_thread(query: str) -> str:
        begun.set()
        on_start()
        return str(over.wait(20))

    search = on_the_loop if kind == "async" else on_a_thread
    search.__name__ = "search"
    return search, begun, over


def test_the_teams_max_turns_is_a_fuse(crew):
    guard = TeamGuard(Keyword())
    team = crew.writer_and_critic(guard, max_turns=4)
    assert_runs_again(crew, guard, team)
    assert_runs_again(crew, guard, team)


@pytest.mark.parametrize(("policy", "scope"), [(Timeout(60), "run"), (Timeout(None, per_call=60), "call")])
def test_a_timeout_abandons_a_hung_call_and_charges_its_hold(either_crew, clock, policy, scope):
    guard = TeamGuard(policy | Budget(usd=5))
    team = either_crew.writer_and_critic(guard, clock.hang_once, max_turns=4)

    result = either_crew.run(team)

    assert (*ending(guard.outcome), guard.outcome.reason.details["scope"]) == ("fuse", "timeout", 1, scope)
    assert (speakers(result), guard.outcome.partial) == (["user", "writer"], "Draft 1.")
    assert guard.outcome.usage.estimated
    assert guard.outcome.usage.tokens >= either_crew.model.bill.tokens
    assert_runs_again(either_crew, guard, team)


@pytest.mark.parametrize("kind", ["async", "plain"])
@pytest.mark.parametrize("policy", [Timeout(60), Timeout(None, per_tool=60)], ids=["run", "tool"])
def test_a_timeout_abandons_a_hung_tool_and_answers_its_call(crew, clock, policy, kind):
    (search, _, over), guard = hung_tool(kind, clock.pass_an_hour), TeamGuard(policy)
    team = crew.team(guard, [crew.agent(guard, "ann", [SEARCH, "Hm."], tools=[search])], max_turns=4)

    result = crew.run(team)

    assert ending(guard.outcome) == ("fuse", "timeout", 1)
    assert result.messages[-1].to_text().startswith("[guard] Interrupted")
    assert over.is_set() == (kind == "async")
    over.set()
    assert_runs_again(crew, guard, team)


def test_a_timeout_that_does_not_interrupt_tools_waits_for_the_result(crew, clock):
    async def search(query: str) -> str:
        clock.pass_an_hour()
        await asyncio.sleep(0.2)
        return "3 papers"

    guard = TeamGuard(ToolDone("search") | Timeout(None, per_tool=60, interrupt_tools=False))
    crew.run(crew.team(guard, [crew.agent(guard, "ann", SEARCH, tools=[search])]))
    assert guard.outcome.answer == "3 papers"


def test_a_timeout_abandons_a_hung_selector(crew, clock):
    async def never(thread):
        clock.pass_an_hour()
        await asyncio.sleep(120)

    guard = TeamGuard(Timeout(60))
    client = crew.client(guard, "selector", "writer")
    crew.run(crew.writer_and_critic(guard, kind=SelectorGroupChat, model_client=client, selector_func=never))
    assert ending(guard.outcome) == ("fuse", "timeout", 0)


def test_a_nested_team_is_at_rest_after_a_timeout(crew, clock):
    guard = TeamGuard(MaxTurns(1) | Timeout(60))
    inner = RoundRobinGroupChat([crew.agent(guard, "inner", clock.hang_once)], max_turns=2)
    team = crew.team(guard, [SocietyOfMindAgent("mind", inner, crew.client(guard, "mind", "Summed up."))])
    crew.run(team)
    assert guard.outcome.reason.code == "timeout"
    crew.run(team)
    assert (guard.outcome.partial, guard.outcome.usage.calls) == ("Summed up.", 3)


def test_waiting_for_a_person_is_outside_the_timeout(crew, clock):
    async def slow(prompt, token):
        clock.pass_an_hour()
        await asyncio.sleep(0.2)
        return "Fine."

    guard = TeamGuard(MaxTurns(1) | Timeout(60))
    crew.run(crew.team(guard, [UserProxyAgent("person", input_func=slow)]))
    assert (guard.outcome.reason.code, guard.outcome.partial) == ("max_turns", "Fine.")


@pytest.mark.parametrize("where", ["call", "tool"])
@pytest.mark.parametrize("how", ["token", "task", "stop"])
def test_a_run_that_is_stopped_from_outside(either_crew, how, where):
    crew, guard, token = either_crew, TeamGuard(Keyword()), CancellationToken()
    search, begun, _ = hung_tool("async")
    critic = crew.agent(guard, "critic", [HUNG if where == "call" else SEARCH, "Hm."], tools=[search])
    condition = guard.condition | MaxMessageTermination(6)
    team = crew.team(
        guard, [crew.agent(guard, "writer", "Draft."), critic], max_turns=4, termination_condition=condition
    )

    async def interrupted():
        run = asyncio.create_task(team.run(task="Go.", cancellation_token=token))
        await until(begun.is_set if where == "tool" else lambda: len(crew.model.requests) == 2)
        {"token": token.cancel, "task": run.cancel, "stop": lambda: guard.stop("closing time", now=True)}[how]()
        await asyncio.wait([run])
        return run.cancelled()

    assert crew.wait(interrupted()) == (how != "stop")
    assert ending(guard.outcome)[:2] == ("stopped", "stop_requested" if how == "stop" else "cancelled")
    assert guard.outcome.usage.calls == 2
    assert_runs_again(crew, guard, team)


def test_a_token_that_is_already_cancelled_costs_nothing(crew):
    guard, token = TeamGuard(Keyword()), CancellationToken()
    token.cancel()
    with pytest.raises(asyncio.CancelledError):
        crew.run(crew.writer_and_critic(guard), cancellation_token=token)
    assert (guard.outcome.reason.code, crew.model.requests) == ("cancelled", [])


def test_a_run_that_is_cancelled_as_it_begins_has_an_outcome(crew):
    guard = TeamGuard(Budget(usd=1))
    team = crew.writer_and_critic(guard, max_turns=4)

    async def cancelled_at_once():
        run = asyncio.create_task(team.run(task="Go."))
        await asyncio.sleep(0)
        run.cancel()
        await asyncio.wait([run])

    crew.wait(cancelled_at_once())
    assert (*ending(guard.outcome), crew.model.requests) == ("stopped", "cancelled", 0, [])
    assert_runs_again(crew, guard, team)


def test_a_plain_stop_keeps_the_reply_on_its_way(crew):
    guard = TeamGuard(Keyword())
    crew.run(crew.writer_and_critic(guard, lambda request: guard.stop("closing time") or "Needs work."))
    assert (*ending(guard.outcome), guard.outcome.partial) == ("stopped", "stop_requested", 2, "Draft 1.")


def test_a_stream_that_is_closed_early_stops_the_team(crew):
    guard = TeamGuard(Keyword())
    team = crew.writer_and_critic(guard, [HUNG, "Hm."], max_turns=4)

    async def read_a_little():
        stream = team.run_stream(task="Go.")
        await anext(stream)
        await until(lambda: len(crew.model.requests) == 2)
        await stream.aclose()

    crew.wait(read_a_little())
    assert ending(guard.outcome) == ("stopped", "cancelled", 1)
    assert_runs_again(crew, guard, team)


def test_a_model_error_propagates_and_is_the_outcome(either_crew, failing):
    guard = TeamGuard(Keyword())
    team = either_crew.writer_and_critic(guard, [Fault(401, "bad key"), "Hm."], max_turns=4)
    with pytest.raises(RuntimeError, match="bad key"):
        either_crew.run(team)
    assert ending(guard.outcome) == ("error", "exception", 1)
    assert guard.outcome.reason.details == {"type": "AuthenticationError"}
    either_crew.assert_usage_is_the_bill(guard.outcome)
    assert_runs_again(either_crew, guard, team)


def test_an_error_of_the_selectors_model_propagates_as_itself(crew, failing):
    guard = TeamGuard(Keyword())
    selector = crew.client(guard, "selector", Fault(401, "bad key"))
    team = crew.writer_and_critic(guard, kind=SelectorGroupChat, model_client=selector)
    with pytest.raises(openai.AuthenticationError, match="bad key"):
        crew.run(team)
    assert ending(guard.outcome) == ("error", "exception", 0)


def test_a_policy_that_raises_does_so_as_itself_and_leaves_no_call_open(crew):
    search, begun, _ = hung_tool("async")
    guard = TeamGuard(StopWhen(lambda message: "tool_calls" in message and 1 / 0))
    team = crew.team(guard, [crew.agent(guard, "ann", [SEARCH, "Hm."], tools=[search])], max_turns=4)
    with pytest.raises(ZeroDivisionError):
        crew.run(team)
    assert (guard.outcome.status, begun.is_set()) == ("error", False)
    assert_runs_again(crew, guard, team)
