"""`Settled()`, `Finished()` and the answer, in live teams."""

import pytest

from autogen_policies import Finished, Keyword, Loop, Settled, WiringError
from autogen_policies.testing import tool_call
from tests.agentchat.crew import SEARCH
from tests.loops.helpers import NAMES
from tests.rig import counting_search, ending

conditions = pytest.importorskip("autogen_agentchat.conditions")
teams = pytest.importorskip("autogen_agentchat.teams")
TeamGuard = pytest.importorskip("autogen_policies.agentchat").TeamGuard

MOTTO = "Fresh bread, every day."


def test_a_team_that_only_winds_down_is_stopped_on_its_result(crew):
    guard = TeamGuard(Settled())
    critic = ["That is perfect. Approved!", "You're welcome. Great work!"]
    crew.run(crew.writer_and_critic(guard, critic, [MOTTO, "Thank you, glad you like it!"]))
    assert (*ending(guard.outcome), guard.outcome.answer) == ("success", "settled", 4, MOTTO)


def test_a_teams_own_condition_finishes_it(crew):
    guard = TeamGuard(Finished())
    condition = guard.condition | conditions.TextMentionTermination("APPROVE")
    crew.run(crew.writer_and_critic(guard, "APPROVE", MOTTO, termination_condition=condition))
    assert (*ending(guard.outcome), guard.outcome.answer) == ("success", "finished", 2, MOTTO)


def test_a_teams_turn_cap_does_not(crew):
    guard = TeamGuard(Finished())
    crew.run(crew.writer_and_critic(guard, max_turns=2))
    assert ending(guard.outcome)[:2] == ("fuse", "autogen_max_turns")


def test_answer_from_gives_the_draft_and_refuses_a_stranger(crew):
    guard = TeamGuard(Keyword("APPROVE").answer_from("writer"))
    crew.run(crew.writer_and_critic(guard, "Short and warm. APPROVE", MOTTO))
    assert guard.outcome.answer == MOTTO
    with pytest.raises(WiringError, match="wrtier"):
        crew.run(crew.writer_and_critic(TeamGuard(Keyword().answer_from("wrtier"))))


def test_a_stop_word_with_no_work_before_it_is_no_success(crew):
    guard = TeamGuard(Keyword())
    crew.run(crew.writer_and_critic(guard, writer="TERMINATE"))
    assert ending(guard.outcome) == ("ended", "no_answer", 1)


def test_a_tools_output_can_end_the_run(crew):
    guard = TeamGuard(Keyword("ALL FOUND", in_results=True))
    agent = crew.agent(guard, "scout", SEARCH, tools=[counting_search("3 papers\nALL FOUND")[0]])
    crew.run(crew.team(guard, [agent]))
    assert (*ending(guard.outcome)[:2], guard.outcome.answer) == ("success", "keyword", "3 papers")


def test_a_team_built_to_run_a_set_number_of_turns_finishes(crew):
    guard = TeamGuard(Finished(max_round=True))
    crew.run(crew.writer_and_critic(guard, "Looks good.", MOTTO, max_turns=2))
    assert (*ending(guard.outcome), guard.outcome.answer) == ("success", "finished", 2, MOTTO)


@pytest.mark.parametrize("works", [True, False])
def test_a_swarm_is_a_loop_only_if_its_rounds_bring_no_work(crew, works):
    guard = TeamGuard(Keyword() | Loop())
    work = [[f"Plant the {name} in autumn."] * works + [tool_call("transfer_to_lead")] for name in NAMES[:7]]
    lead = crew.agent(guard, "lead", [*[tool_call("transfer_to_botanist")] * 7, "TERMINATE"], handoffs=["botanist"])
    botanist = crew.agent(guard, "botanist", [reply for turn in work for reply in turn], handoffs=["lead"])
    crew.run(crew.team(guard, [lead, botanist], teams.Swarm))
    assert ending(guard.outcome)[:2] == (("success", "keyword") if works else ("fuse", "tool_loop"))
