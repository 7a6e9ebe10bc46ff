"""`Settled()`, `Finished()` and the answer, in live chats."""

import pytest

from autogen_policies import Finished, Guard, Keyword, Loop, MaxTurns, Settled, WiringError
from autogen_policies.testing import tool_call
from tests.loops.helpers import NAMES
from tests.rig import counting_search, ending, numbered

MOTTO = "Fresh bread, every day."


def says(word):
    return lambda message: word in (message["content"] or "")


def test_a_team_that_only_winds_down_is_stopped_on_its_result(rig):
    guard = Guard(Settled())
    critic = ["That is perfect. Approved!", "You're welcome. Great work!"]
    rig.writer_and_critic(guard, critic, [MOTTO, "Thank you, glad you like it!"])
    assert (*ending(guard.outcome), guard.outcome.answer) == ("success", "settled", 4, MOTTO)
    assert rig.model.bill.calls == 4


def test_a_bare_approval_answers_with_the_draft(rig):
    guard = Guard(Keyword("APPROVE", by="critic"))
    rig.writer_and_critic(guard, ["Too flat.", "APPROVE"], ["We have bread.", MOTTO])
    assert guard.outcome.answer == MOTTO


def test_answer_from_takes_an_agent_and_refuses_a_stranger(rig):
    agents = [rig.agent("writer", MOTTO), rig.agent("critic", "Short and warm. APPROVE")]
    guard = Guard(Keyword("APPROVE").answer_from(agents[0]))
    rig.chat(rig.agent("user"), rig.group(guard, agents))
    assert guard.outcome.answer == MOTTO
    with pytest.raises(WiringError, match="wrtier"):
        rig.writer_and_critic(Guard(Keyword().answer_from("wrtier")))
    assert rig.model.bill.calls == 2


def test_a_model_that_says_nothing_is_no_success(rig):
    guard = Guard(Keyword())
    rig.chat(*rig.pair(guard, "", user={"default_auto_reply": "TERMINATE"}))
    assert ending(guard.outcome) == ("ended", "no_answer", 2)


def test_a_tools_output_can_end_the_chat(rig):
    guard = Guard(Keyword("ALL FOUND", in_results=True) | MaxTurns(5))
    rig.chat(*rig.searchers(guard, counting_search("3 papers\nALL FOUND")[0]))
    assert (*ending(guard.outcome), guard.outcome.answer) == ("success", "keyword", 2, "3 papers")


def test_a_teams_own_predicate_finishes_it(rig):
    guard = Guard(Finished())
    user, assistant = rig.agent("user", is_termination_msg=says("TERMINATE")), rig.agent("assistant", "144\nTERMINATE")
    guard.attach(user, assistant)
    rig.chat(user, assistant)
    assert (*ending(guard.outcome), guard.outcome.answer) == ("success", "finished", 1, "144")
    assert guard.outcome.reason.details == {"ending": "own_predicate", "answer_index": 1}


def test_a_teams_own_selector_finishes_it(rig):
    def select(last, chat):
        return None if last.name == "critic" else chat.agents[len(chat.messages) - 1]

    guard = Guard(Finished())
    rig.writer_and_critic(guard, "Looks good, thanks!", MOTTO, select=select)
    assert (*ending(guard.outcome), guard.outcome.answer) == ("success", "finished", 2, MOTTO)


def test_max_turns_finishes_a_chat(rig):
    guard = Guard(Finished())
    rig.chat(*rig.pair(guard, numbered("Draft")), max_turns=2)
    assert (*ending(guard.outcome), guard.outcome.answer) == ("success", "finished", 3, "Draft 2.")


def test_max_round_does_not(rig):
    guard = Guard(Finished())
    rig.writer_and_critic(guard, max_round=4)
    assert ending(guard.outcome)[:2] == ("fuse", "max_round")


def test_a_reply_cap_does_not(rig):
    guard = Guard(Finished())
    rig.chat(*rig.pair(guard, numbered("Draft"), user={"max_consecutive_auto_reply": 2}))
    assert ending(guard.outcome)[:2] == ("fuse", "reply_cap")


@pytest.mark.parametrize(
    "last", ["It is a very long story. " * 50, tool_call("search", query="bread")], ids=["cut", "call"]
)
def test_a_cut_reply_or_an_open_call_does_not(rig, last):
    guard = Guard(Finished())
    user, assistant = rig.pair(guard, [MOTTO, last], assistant={"config": {"max_tokens": 30}})
    rig.tool(counting_search()[0], callers=[assistant], executor=user)
    rig.chat(user, assistant, max_turns=2)
    assert ending(guard.outcome)[:2] == ("fuse", "autogen_max_turns")


def test_a_team_built_to_run_a_set_number_of_rounds_finishes(rig):
    guard = Guard(Finished(max_round=True))
    rig.writer_and_critic(guard, "Looks good.", MOTTO, max_round=3)
    assert (*ending(guard.outcome), guard.outcome.answer) == ("success", "finished", 2, MOTTO)


@pytest.mark.parametrize("works", [True, False])
def test_an_ag2_swarm_is_a_loop_only_if_its_rounds_bring_no_work(rig, works):
    group = pytest.importorskip("autogen.agentchat.group", reason="needs AG2")
    from autogen.agentchat.group.patterns import DefaultPattern

    work = [[f"Plant the {name} in autumn."] * works + [tool_call("transfer_to_lead_1")] for name in NAMES[:7]]
    lead = rig.agent("lead", [*[tool_call("transfer_to_botanist_1")] * 7, "TERMINATE"])
    botanist = rig.agent("botanist", [reply for turn in work for reply in turn])
    for agent, target in ((lead, botanist), (botanist, lead)):
        when = group.StringLLMCondition("It is their turn.")
        agent.handoffs.add_llm_condition(group.OnCondition(target=group.AgentTarget(target), condition=when))
    guard = Guard(Keyword() | Loop())
    guard.attach(lead, botanist)
    pattern = DefaultPattern(lead, [lead, botanist], group_after_work=group.StayTarget())
    rig.autogen.agentchat.initiate_group_chat(pattern, "Give a tip for each tree.", max_rounds=60)
    assert ending(guard.outcome)[:2] == (("success", "keyword") if works else ("fuse", "tool_loop"))
