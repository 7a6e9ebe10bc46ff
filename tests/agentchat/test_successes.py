"""`Settled()`, `Finished()` and the answer, in live teams."""

import pytest
from autogen_agentchat import conditions, teams
from autogen_agentchat.agents import CodeExecutorAgent, UserProxyAgent

from autogen_policies import Finished, Handoff, Keyword, Loop, MaxTurns, Settled, WiringError, replay
from autogen_policies.agentchat import TeamGuard
from autogen_policies.records.importers import read_chats
from autogen_policies.testing import Reply, ToolCall, tool_call
from tests.agentchat.crew import SEARCH
from tests.agentchat.scenes import Executor, Stage, code
from tests.loops.helpers import NAMES
from tests.rig import counting_search, ending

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


@pytest.mark.parametrize(
    ("limit", "critic", "expected"),
    [
        (lambda: conditions.MaxMessageTermination(3), "Needs work.", ("fuse", "autogen_max_turns")),
        (lambda: conditions.MaxMessageTermination(3), "APPROVE", ("success", "finished")),
        (lambda: conditions.TokenUsageTermination(max_total_token=5), "Needs work.", ("fuse", "own_limit")),
        (lambda: conditions.TimeoutTermination(0), "Needs work.", ("fuse", "own_limit")),
    ],
)
def test_a_teams_own_limit_is_a_fuse_unless_it_finishes_on_that_message(crew, limit, critic, expected):
    guard, condition = TeamGuard(Finished()), limit() | conditions.TextMentionTermination("APPROVE")
    crew.run(crew.writer_and_critic(guard, critic, MOTTO, termination_condition=condition))
    assert ending(guard.outcome)[:2] == expected


def test_agentchats_own_stop_button_is_no_success(crew):
    guard, button = TeamGuard(Finished()), conditions.ExternalTermination()
    crew.run(crew.writer_and_critic(guard, lambda request: button.set() or "Hm.", MOTTO, termination_condition=button))
    assert (*ending(guard.outcome), guard.outcome.partial) == ("stopped", "stop_requested", 2, MOTTO)


def test_a_teams_turn_cap_does_not_finish_it(crew):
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


@pytest.mark.parametrize(
    ("first", "review", "expected"),
    [
        ("Route this to sales.", "", ("ended", "no_edge")),
        (f"{MOTTO} DRAFT", "Approved.", ("success", "finished")),
    ],
)
def test_a_graph_that_finds_no_edge_after_its_first_order_is_no_success(crew, first, review, expected):
    guard = TeamGuard(Finished())
    writer, critic, editor = (
        crew.agent(None, name, text) for name, text in [("writer", first), ("critic", review), ("editor", "Edited.")]
    )
    graph = teams.DiGraphBuilder().add_node(writer).add_node(critic).add_node(editor)
    graph.add_edge(writer, critic, condition="DRAFT").add_edge(critic, editor, condition="REVISE")
    crew.run(crew.team(guard, graph.get_participants(), teams.GraphFlow, graph=graph.build()))
    assert ending(guard.outcome)[:2] == expected


@pytest.mark.parametrize("task", [None, "Please review it."])
@pytest.mark.parametrize("policy", [Keyword("APPROVE"), Keyword("APPROVE").answer_from("writer")], ids=repr)
def test_the_approval_of_a_saved_draft_has_that_draft_as_its_answer(crew, policy, task):
    crew.run(first := crew.writer_and_critic(TeamGuard(MaxTurns(1)), writer=MOTTO))
    guard = TeamGuard(policy | MaxTurns(1))
    team = crew.writer_and_critic(guard, "Short and warm. APPROVE")
    crew.wait(team.load_state(crew.wait(first.save_state())))
    crew.run(team, task)
    assert (guard.outcome.answer, guard.outcome.usage.calls) == (MOTTO, 1)


@pytest.mark.filterwarnings("ignore:No approval function")
def test_the_output_of_code_in_a_saved_history_is_a_result(crew):
    def team(guard):
        coder = crew.agent(None, "coder", code("print(6 * 7)"))
        return crew.team(guard, [coder, CodeExecutorAgent("runner", Executor(Stage(crew).run))])

    crew.run(first := team(before := TeamGuard(MaxTurns(2))))
    crew.wait((second := team(guard := TeamGuard(MaxTurns(1)))).load_state(crew.wait(first.save_state())))
    crew.run(second, None)
    assert list(guard.outcome.messages)[: len(before.outcome.messages)] == list(before.outcome.messages)


def test_a_new_task_does_not_get_the_answer_of_the_one_before(crew):
    guard = TeamGuard(Keyword())
    team = crew.team(guard, [crew.agent(None, "writer", [f"{MOTTO} TERMINATE", "TERMINATE"])])
    crew.run(team)
    crew.run(team, "Now one for a butcher.")
    assert ending(guard.outcome) == ("ended", "no_answer", 1)


@pytest.mark.parametrize("work", [MOTTO, None])
def test_the_work_beside_a_handoff_is_the_answer_and_the_notice_never(either_crew, tmp_path, work):
    crew, guard = either_crew, TeamGuard(Keyword() | Handoff("user"))
    planner = crew.agent(None, "planner", [tool_call("transfer_to_writer"), "TERMINATE"], handoffs=["writer"])
    writer = crew.agent(None, "writer", Reply(work, (ToolCall("transfer_to_planner"),)), handoffs=["planner", "user"])
    (tmp_path / "result.json").write_text(crew.run(crew.team(guard, [planner, writer], teams.Swarm)).model_dump_json())

    (chat,) = read_chats(tmp_path / "result.json").chats
    for outcome in (guard.outcome, replay(chat.messages, Keyword())):
        assert outcome.answer == MOTTO if work else outcome.reason.code == "no_answer"
        assert "Transferred" not in outcome.partial


def test_what_a_person_types_is_not_the_answer(crew):
    guard = TeamGuard(Finished(max_round=True))
    person = UserProxyAgent("person", input_func=lambda prompt: "We open at six and close at noon on most weekdays.")
    crew.run(crew.team(guard, [crew.agent(None, "writer", MOTTO), person], max_turns=2))
    assert guard.outcome.answer == MOTTO
