"""The talk and the turns of a team that runs inside a tool."""

import pytest
from autogen_agentchat.teams import RoundRobinGroupChat
from autogen_agentchat.tools import AgentTool, TeamTool

from autogen_policies import Keyword, Loop, MaxTurns, Stall
from autogen_policies.agentchat import TeamGuard
from autogen_policies.testing import tool_call


@pytest.mark.parametrize(
    ("policy", "code", "calls"),
    [(Loop(), "stall", 9), (Stall(), "stall", 9), (MaxTurns(4, nested=True), "max_turns", 4)],
    ids=repr,
)
def test_a_team_that_stalls_inside_a_tool_ends_the_run(crew, policy, code, calls):
    guard = TeamGuard(policy)
    inner = [crew.agent(guard, "ann", "Send the schema first."), crew.agent(guard, "bob", "Send the dataset first.")]
    tool = TeamTool(RoundRobinGroupChat(inner, max_turns=30), "helper", "Helps.")
    crew.run(crew.team(guard, [crew.agent(guard, "boss", tool_call("helper", task="Find it."), tools=[tool])]))
    assert (guard.outcome.reason.code, crew.model.bill.calls) == (code, calls)


def test_one_answer_from_many_nested_chats_is_no_stall(crew):
    guard = TeamGuard(Keyword() | Loop())
    script = [*(tool_call("checker", task=f"Check row {row}.") for row in range(12)), "All fine. TERMINATE"]
    tool = AgentTool(crew.agent(guard, "checker", "OK."), return_value_as_last_message=True)
    crew.run(crew.team(guard, [crew.agent(guard, "boss", script, tools=[tool], max_tool_iterations=20)]))
    assert guard.outcome.reason.code == "keyword"
