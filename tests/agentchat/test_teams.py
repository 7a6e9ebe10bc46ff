import asyncio
import itertools
import json

import pytest
from autogen_agentchat.agents import SocietyOfMindAgent, UserProxyAgent
from autogen_agentchat.base import TaskResult
from autogen_agentchat.conditions import MaxMessageTermination, TextMentionTermination
from autogen_agentchat.messages import HandoffMessage, StructuredMessage, TextMessage
from autogen_agentchat.teams import DiGraphBuilder, GraphFlow, MagenticOneGroupChat, RoundRobinGroupChat, Swarm
from autogen_core import SingleThreadedAgentRuntime
from pydantic import BaseModel

from autogen_policies import (
    Budget,
    BudgetExceededError,
    Handoff,
    Incomplete,
    JsonDone,
    Keyword,
    MaxMessages,
    MaxTurns,
    Spoke,
    Stall,
    replay,
)
from autogen_policies.agentchat import TeamGuard
from autogen_policies.records.importers import read_chats
from autogen_policies.testing import Reply, tool_call
from tests.agentchat.crew import speakers
from tests.rig import ending, numbered

# autogen-ext dumps openai's parsed replies, at which pydantic warns.
pytestmark = pytest.mark.filterwarnings("ignore:Pydantic serializer warnings")


def review(crew, policy, approves_on=3, objection="Needs work."):
    reviews = [objection] * (approves_on - 1) + ["APPROVE"] if approves_on else [objection]
    critic = [Reply(text, prompt_tokens=0, completion_tokens=120) for text in reviews]
    guard = TeamGuard(policy)
    crew.run(crew.writer_and_critic(guard, critic, numbered("Draft", prompt_tokens=0, completion_tokens=300)))
    return guard.outcome


@pytest.mark.parametrize(
    ("policy", "critic", "expected"),
    [
        (Keyword("APPROVE", mode="substring"), {"objection": "I cannot APPROVE this yet."}, ("success", 2, 420)),
        (Keyword("APPROVE"), {"objection": "I cannot APPROVE this yet."}, ("success", 6, 1260)),
        (Keyword("APPROVE"), {"approves_on": 2}, ("success", 4, 840)),
        (Keyword("APPROVE"), {"approves_on": None}, ("fuse", 40, 8400)),
        (Keyword("APPROVE") | MaxTurns(10), {"approves_on": None}, ("fuse", 10, 2100)),
        (Keyword("APPROVE").watch() | Budget(tokens=2000, hard=False), {}, ("fuse", 10, 2100)),
    ],
    ids=["premature", "signal", "early", "runaway", "bounded", "watched"],
)
def test_writer_and_critic_come_out_as_in_classic(either_crew, policy, critic, expected):
    outcome = review(either_crew, policy, **critic)
    assert (outcome.status, outcome.reason.index, outcome.usage.tokens) == expected
    assert either_crew.model.bill.tokens == expected[2]


def test_our_reason_is_the_stop_reason_and_each_run_starts_afresh(crew):
    seen = []
    guard = TeamGuard(Keyword("APPROVE") | MaxTurns(3), on_stop=seen.append)
    team = crew.writer_and_critic(guard, "Good. APPROVE", writer="Draft 1.")
    for _ in range(3):
        result = crew.run(team, "Say APPROVE when it is good.")
        assert result.stop_reason == f"success: {guard.outcome.reason}"
        assert (*ending(guard.outcome), guard.outcome.answer) == ("success", "keyword", 2, "Draft 1.")
        assert guard.outcome_of(result) is guard.outcome
    assert [outcome.usage.calls for outcome in seen] == [2, 2, 2]


def test_a_run_with_no_task_goes_on_from_the_earlier_messages_and_counts_afresh(crew):
    guard = TeamGuard(Keyword("APPROVE") | MaxTurns(1))
    team = crew.writer_and_critic(guard, "Short and warm. APPROVE")
    crew.run(team)
    crew.run(team, None)
    assert (*ending(guard.outcome), guard.outcome.answer) == ("success", "keyword", 2, "Draft 1.")


def test_no_message_of_the_task_is_a_success(crew):
    guard = TeamGuard(Keyword() | MaxTurns(1))
    task = [TextMessage(content=text, source="user") for text in ("Hello.", "TERMINATE", "TERMINATE")]
    crew.run(crew.writer_and_critic(guard), task)
    assert ending(guard.outcome) == ("fuse", "max_turns", 3)


def test_a_fuse_on_the_task_costs_nothing(crew):
    guard = TeamGuard(MaxMessages(1))
    crew.run(crew.writer_and_critic(guard))
    assert (*ending(guard.outcome), crew.model.requests) == ("fuse", "max_messages", 0, [])


def test_a_sibling_condition_ends_a_run_without_an_answer(crew):
    guard = TeamGuard(Keyword())
    condition = guard.condition | TextMentionTermination("Needs")
    result = crew.run(crew.writer_and_critic(guard, termination_condition=condition))
    assert ending(guard.outcome) == ("ended", "own_condition", 2)
    assert result.stop_reason == "Text 'Needs' mentioned"


def test_under_and_the_team_goes_on_until_both_have_fired(crew):
    guard = TeamGuard(Keyword("APPROVE"))
    team = crew.writer_and_critic(
        guard, "Good. APPROVE", "Draft 1.", termination_condition=guard.condition & MaxMessageTermination(5)
    )
    for _ in range(2):
        result = crew.run(team)
        assert len(result.messages) == 5
        assert (*ending(guard.outcome), guard.outcome.answer) == ("success", "keyword", 2, "Draft 1.")
        assert result.stop_reason.count("success: keyword") == 1


def test_under_and_a_success_alone_is_no_success(crew):
    guard = TeamGuard(Keyword("APPROVE"))
    condition = guard.condition & TextMentionTermination("never")
    crew.run(crew.writer_and_critic(guard, "APPROVE", termination_condition=condition, max_turns=4))
    assert ending(guard.outcome) == ("fuse", "autogen_max_turns", 4)


def test_attach_alone_guards_a_finished_team_and_detach_undoes_it(crew):
    agents = [crew.agent(None, "writer", numbered("Draft")), crew.agent(None, "critic", "APPROVE")]
    team = RoundRobinGroupChat(agents, max_turns=6)
    before = [set(vars(each)) for each in (*agents, *crew._clients)]
    guard = TeamGuard(Keyword("APPROVE")).attach(team)

    assert crew.run(team).stop_reason.startswith("success: keyword at message 2")
    crew.assert_usage_is_the_bill(guard.outcome)
    assert [set(vars(each)) for each in (*agents, *crew._clients)] == before

    guard.detach()
    assert len(crew.run(team).messages) == 7


def test_a_handoff_to_the_user_ends_a_swarm_as_a_success(crew):
    guard = TeamGuard(Handoff("user"))
    triage = crew.agent(guard, "triage", tool_call("transfer_to_refunds"), handoffs=["refunds"])
    script = ["Which order?", tool_call("transfer_to_user"), "Order 7 is refunded.", tool_call("transfer_to_user")]
    refunds = crew.agent(guard, "refunds", script, handoffs=["user"])
    team = crew.team(guard, [triage, refunds], Swarm)

    result = crew.run(team)

    assert ending(guard.outcome)[:2] == ("success", "handoff")
    assert result.messages[-1].target == "user"
    crew.run(team, HandoffMessage(source="user", target="refunds", content="Order 7."))
    assert (guard.outcome.status, guard.outcome.usage.calls, crew.model.rejected) == ("success", 2, [])


def test_the_answer_of_a_handoff_is_the_last_reply_and_not_the_transfer_notice(either_crew, tmp_path):
    guard = TeamGuard(Handoff("user"))
    script = ["Which order?", tool_call("transfer_to_user")]
    result = either_crew.run(
        either_crew.team(guard, [either_crew.agent(guard, "refunds", script, handoffs=["user"])], Swarm)
    )
    assert (guard.outcome.answer, guard.outcome.partial) == ("Which order?", "Which order?")

    (tmp_path / "result.json").write_text(result.model_dump_json())
    (chat,) = read_chats(tmp_path / "result.json").chats
    assert replay(chat.messages, Handoff("user")).answer == "Which order?"


def test_a_handoff_in_an_agents_own_words_is_the_answer():
    chat = [
        {"name": "user", "content": "Refund it."},
        {"name": "refunds", "content": "One moment."},
        {"name": "refunds", "content": "Which order?", "handoff": "user"},
    ]
    assert replay(chat, Handoff("user")).answer == "Which order?"


def test_a_handoff_to_a_member_comes_before_the_person_is_asked(crew):
    guard = TeamGuard(Handoff("person"))
    result = crew.run(crew.team(guard, [crew.agent(guard, "writer", "Draft."), UserProxyAgent("person")]))
    assert (guard.outcome.answer, speakers(result)) == ("Draft.", ["user", "writer"])


class Verdict(BaseModel):
    status: str


def test_structured_output_can_be_the_answer(either_crew):
    guard = TeamGuard(JsonDone() | Budget(usd=1))
    judge = either_crew.agent(
        guard, "judge", ['{"status": "open"}', '{"status": "complete"}'], output_content_type=Verdict
    )
    either_crew.run(either_crew.team(guard, [judge], custom_message_types=[StructuredMessage[Verdict]]))
    assert (guard.outcome.answer, guard.outcome.reason.index) == ({"status": "complete"}, 2)
    either_crew.assert_usage_is_the_bill(guard.outcome)


def test_a_nudge_reaches_the_models_and_not_the_transcript(crew):
    guard = TeamGuard(Keyword() | Stall().nudge("Try a poem."))
    script = lambda request: "Roses are red. TERMINATE" if "Try a poem." in request.text else "Thank you!"  # noqa: E731
    result = crew.run(crew.writer_and_critic(guard, script, script))
    assert (guard.outcome.answer, len(guard.outcome.nudges)) == ("Roses are red.", 1)
    assert not any("poem" in message.to_text() for message in result.messages)


def test_with_raises_a_fuse_raises_and_the_team_can_run_again(crew):
    guard = TeamGuard(Budget(calls=3), raises=True)
    team = crew.writer_and_critic(guard)
    for _ in range(2):
        with pytest.raises(BudgetExceededError) as raised:
            crew.run(team)
        assert raised.value.spent.calls == 3


def test_the_outcome_is_there_when_the_stream_gives_its_result(crew):
    guard = TeamGuard(Spoke("critic"))
    team = crew.writer_and_critic(guard)

    async def read():
        async for item in team.run_stream(task="Go."):
            if isinstance(item, TaskResult):
                return guard.outcome.answer
        return None

    assert crew.wait(read()) == "Needs work."


def test_overlapping_runs_on_one_guard_and_one_client_do_not_cross(either_crew):
    guard = TeamGuard(Keyword() | Budget(calls=3))

    def script(request):
        task = request.messages[0]["content"]
        return Reply(f"{task} TERMINATE" if len(request.messages) == int(task) else "Hm.", delay_seconds=0.02)

    client = either_crew.client(guard, "", script)

    async def serve(task):
        await either_crew.team(guard, [either_crew.agent_on(client, "writer")]).run(task=task)
        return guard.outcome

    async def all_at_once():
        return await asyncio.gather(*map(serve, "1234"))

    outcomes = either_crew.wait(all_at_once())
    assert [outcome.answer for outcome in outcomes[:3]] == ["1", "2", "3"]
    assert [outcome.usage.calls for outcome in outcomes] == [1, 2, 3, 3]
    with pytest.raises(Incomplete):
        outcomes[3].answer  # noqa: B018
    with pytest.raises(LookupError, match="overlapped"):
        guard.outcome  # noqa: B018


def test_a_second_run_of_a_running_team_is_refused_and_spoils_nothing(crew):
    guard = TeamGuard(MaxTurns(3))
    team = crew.writer_and_critic(guard)

    async def twice():
        return await asyncio.gather(team.run(task="One."), team.run(task="Two."), return_exceptions=True)

    result, error = crew.wait(twice())
    assert "already running" in str(error)
    assert ending(guard.outcome_of(result)) == ("fuse", "max_turns", 3)


def test_a_team_on_a_runtime_of_the_users(crew):
    guard, runtime = TeamGuard(Budget(calls=3)), SingleThreadedAgentRuntime()
    team = crew.writer_and_critic(guard, runtime=runtime)

    async def twice():
        runtime.start()
        results = [await team.run(task="Go."), await team.run(task="Again.")]
        await runtime.stop_when_idle()
        return results

    assert [len(result.messages) for result in crew.wait(twice())] == [4, 4]
    assert ending(guard.outcome) == ("fuse", "budget", 3)


def test_a_graph_with_parallel_branches_keeps_to_the_cap_and_its_last_message_counts(crew):
    def graph(guard):
        first, left, right, last = (crew.agent(guard, name, f"{name}.") for name in ("first", "left", "right", "last"))
        builder = DiGraphBuilder().add_node(first).add_node(left).add_node(right).add_node(last)
        builder.add_edge(first, left).add_edge(first, right).add_edge(left, last).add_edge(right, last)
        return crew.team(guard, builder.get_participants(), GraphFlow, graph=builder.build())

    team = graph(guard := TeamGuard(Budget(calls=2)))
    for _ in range(2):
        assert speakers(crew.run(team))[:2] == ["user", "first"]
        assert (guard.outcome.reason.code, guard.outcome.usage.calls) == ("budget", 2)

    result = crew.run(graph(guard := TeamGuard(Spoke("last"))))
    assert (guard.outcome.answer, result.stop_reason[:14]) == ("last.", "success: spoke")


def orchestrator(request):
    if "is_request_satisfied" not in request.text:
        return "Noted."
    answers = {
        "is_request_satisfied": "Draft 2" in request.text,
        "is_in_loop": False,
        "is_progress_being_made": True,
        "next_speaker": "writer",
        "instruction_or_question": "Write more.",
    }
    return json.dumps({key: {"reason": "So it is.", "answer": answer} for key, answer in answers.items()})


def magentic(crew, guard):
    client = crew.client(guard, "orchestrator", orchestrator)
    return crew.team(guard, [crew.agent(guard, "writer", numbered("Draft"))], MagenticOneGroupChat, model_client=client)


@pytest.mark.parametrize("calls", range(1, 8))
def test_magentic_one_stops_at_any_call_as_a_fuse(crew, calls):
    guard = TeamGuard(Budget(calls=calls))
    result = crew.run(magentic(crew, guard))
    assert result.stop_reason.startswith("fuse: budget")
    assert crew.model.bill.calls == calls
    crew.assert_usage_is_the_bill(guard.outcome)


def test_magentic_ones_final_answer_is_read(crew):
    guard = TeamGuard(Keyword("Noted.", mode="exact"))
    crew.run(magentic(crew, guard))
    assert (guard.outcome.status, guard.outcome.reason.speaker) == ("success", "MagenticOneOrchestrator")


def inner_team(crew, guard, **options):
    return RoundRobinGroupChat([crew.agent(guard, "inner", "Done inside. TERMINATE")], **options)


def test_a_nested_team_shares_the_money_and_not_the_success(crew):
    guard = TeamGuard(Keyword() | Budget(calls=5))
    mind = SocietyOfMindAgent("mind", inner_team(crew, guard, max_turns=2), crew.client(guard, "mind", "Summed up."))
    crew.run(crew.team(guard, [mind]))
    assert ending(guard.outcome) == ("fuse", "budget", 1)
    assert {name: usage.calls for name, usage in guard.outcome.usage.by_agent.items()} == {"inner": 4, "mind": 1}


def test_a_team_that_is_a_participant_speaks_in_the_chat(crew):
    guard = TeamGuard(Keyword(by="inner"))
    result = crew.run(crew.team(guard, [crew.agent(guard, "writer", "Draft."), inner_team(crew, guard)]))
    assert (guard.outcome.reason.speaker, speakers(result)) == ("inner", ["user", "writer", "inner"])
    assert guard.outcome.answer == "Draft."


def test_an_outer_guards_budget_holds_inside_another_guards_team(crew):
    outer, inner = TeamGuard(Budget(calls=3)), TeamGuard(Keyword())
    team = crew.team(inner, [crew.agent(inner, "inner", itertools.repeat("Hm."))])
    crew.run(crew.team(outer, [SocietyOfMindAgent("mind", team, crew.client(outer, "mind", "Summed up."))]))
    assert (outer.outcome.reason.code, inner.outcome.reason.code) == ("budget", "outer_run")
    assert outer.outcome.usage.calls == inner.outcome.usage.calls == crew.model.bill.calls == 3
