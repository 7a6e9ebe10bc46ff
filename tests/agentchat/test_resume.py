"""A chat that is stopped and resumed is the chat that was never stopped."""

import asyncio
import itertools
import json
import subprocess
import sys
from pathlib import Path

import pytest
from autogen_agentchat.agents import BaseChatAgent, UserProxyAgent
from autogen_agentchat.base import Response
from autogen_agentchat.conditions import MaxMessageTermination, TextMentionTermination
from autogen_agentchat.messages import MultiModalMessage, StructuredMessage, TextMessage
from autogen_agentchat.teams import MagenticOneGroupChat, RoundRobinGroupChat, SelectorGroupChat, Swarm
from autogen_agentchat.tools import AgentTool
from autogen_core import Image
from PIL import Image as Pillow

from autogen_policies import (
    Approve,
    Budget,
    Handoff,
    Keyword,
    MaxTurns,
    SharedBudget,
    Timeout,
    ToolDone,
    ToolLoop,
    WiringError,
)
from autogen_policies.agentchat import TeamGuard
from autogen_policies.ledger import ledger_at
from autogen_policies.ledger.address import parse_address
from autogen_policies.testing import Fault, Reply, ToolCall, tool_call
from tests.agentchat.scenes import DONE, REPORT, Stage, asked
from tests.agentchat.test_teams import Verdict, orchestrator
from tests.agentchat.test_tools import OwnLoop

pytestmark = pytest.mark.filterwarnings("ignore:No approval function", "ignore:Pydantic serializer warnings")

SCENES = ["round_robin", "selector", "swarm", "graph", "code", "participant", "nested"]
FROZEN = Path(__file__).with_name("checkpoint_v1.json")
TASK = "Settle order 7."


@pytest.fixture
def stage(crew):
    return Stage(crew)


def saved(guard):
    return json.loads(json.dumps(guard.outcome.checkpoint()))


def begin(stage, policy, team, task=TASK):
    guard = TeamGuard(policy).attach(team)
    stage.crew.run(team, task)
    return guard


def resume(stage, stopped, policy, team, approve=None):
    guard = TeamGuard(policy)
    stage.result = stage.crew.wait(guard.resume(saved(stopped), team, approve=approve))
    return guard


def play(stage, scene, policies, interrupt=None):
    """All that was done in a chat which takes a new guard and a new team for each run, until it succeeds."""
    model, outcomes, checkpoint = stage.crew.model, [], None
    model.requests.clear(), stage.ran.clear()
    before = model.bill.tokens
    for policy in itertools.islice(policies, 30):
        guard, team = TeamGuard(Keyword() | policy), getattr(stage, scene)()
        stage.on_work = interrupt(guard, len(outcomes)) if interrupt else lambda: None
        if checkpoint:
            approve = {call.id: True for call in outcomes[-1].pending}
            result = stage.crew.wait(guard.resume(checkpoint, team, approve=approve))
        else:
            guard.attach(team)
            result = stage.crew.run(team, TASK)
        outcomes.append(guard.outcome)
        if guard.outcome.status == "success":
            break
        checkpoint = saved(guard)
    assert sum(outcome.usage.tokens for outcome in outcomes) == model.bill.tokens - before
    assert [each.resumed_from for each in outcomes[1:]] == [each.run_id for each in outcomes[:-1]]
    order = sorted if scene == "graph" else list  # Its branches work side by side.
    return len(outcomes), {
        "requests": order(asked(model.requests)),
        "ran": sorted(stage.ran),
        "answer": outcomes[-1].answer,
        "result": order((said.source, type(said).__name__) for said in result.messages),
        "messages": order((raw["name"], str(raw["content"])) for raw in outcomes[-1].messages),
    }


def at_work(number, act):
    """Has `act(guard)` done during the model call or tool of that number, in the first run."""

    def interrupt(guard, run):
        count = itertools.count(1)
        return lambda: act(guard) if next(count) == number and run == 0 else None

    return interrupt


@pytest.mark.parametrize("scene", SCENES)
def test_a_stop_at_each_call_and_tool_changes_nothing(stage, scene, tmp_path):
    endless = itertools.repeat(MaxTurns(99))
    _, whole = play(stage, scene, endless)
    calls, work = len(whole["requests"]), len(whole["requests"]) + len(whole["ran"])
    assert whole["answer"] == REPORT

    for limit in range(1, calls):
        assert play(stage, scene, itertools.chain([Budget(calls=limit)], endless)) == (2, whole), limit
    for number in range(1, work):
        assert play(stage, scene, endless, at_work(number, TeamGuard.stop)) == (2, whole), number

    # These stop each run at its first chance, so one chat passes through every place.
    assert play(stage, scene, itertools.repeat(Budget(calls=1))) == (calls, whole)
    gate = Approve(code=True) if scene == "code" else Approve("lookup", "refund")
    runs, done = play(stage, scene, itertools.repeat(gate))
    assert (runs > 1, done) == (True, whole)

    def pausing(guard, run):
        ledger.resume("team")
        return lambda: ledger.pause("team")

    ledger = ledger_at(parse_address(store := f"sqlite:///{tmp_path}/spend.db"))
    runs, done = play(stage, scene, itertools.repeat(SharedBudget(store, key="team", tokens=10**6)), pausing)
    assert (runs >= calls - (scene == "graph"), done) == (True, whole)

    stage.max_turns = 1
    runs, done = play(stage, scene, endless)
    assert (runs > 1, done) == (True, whole)


@pytest.mark.parametrize("scene", SCENES)
def test_a_call_that_a_timeout_abandoned_is_the_only_one_made_again(either_crew, scene, clock):
    stage, model = Stage(either_crew), either_crew.model
    begin(stage, Keyword(), getattr(stage, scene)())
    whole, ran = asked(model.requests), sorted(stage.ran)
    model.requests.clear(), stage.ran.clear()

    stage.hangs = lambda request: len(model.requests) == len(whole) - 1 and not clock.now and not clock.pass_an_hour()
    stopped = begin(stage, Keyword() | Timeout(60), getattr(stage, scene)())
    assert stopped.outcome.reason.code == "timeout"
    assert resume(stage, stopped, Keyword(), getattr(stage, scene)()).outcome.answer == REPORT
    assert (sorted(asked(model.requests)), sorted(stage.ran)) == (sorted([*whole, whole[-2]]), ran)


def test_an_interrupted_tool_is_not_run_again_and_its_finished_twin_keeps_its_result(stage, clock):
    async def refund(amount: int) -> str:
        stage.ran.append("refund")
        await asyncio.sleep(0.02)
        clock.pass_an_hour()
        await asyncio.sleep(120)

    def team():
        both = Reply(calls=(ToolCall("lookup", {"order": 7}), ToolCall("refund", {"amount": 900})))
        return RoundRobinGroupChat([stage.agent("clerk", {"": both, "twice": DONE}, tools=[stage.tools[0], refund])])

    resume(stage, begin(stage, Timeout(60), team()), Keyword(), team())
    lookup, interrupted = (message["content"] for message in stage.crew.model.requests[-1].messages[-2:])
    assert (lookup, sorted(stage.ran)) == ("order 7 was paid twice", ["lookup 7", "refund"])
    assert interrupted.startswith("[guard] Interrupted")


def test_a_finished_tool_gives_its_nested_messages_again_when_its_turn_is_resumed(stage):
    def team():
        script = {"": tool_call("scout", task="Look."), "paid twice": DONE}
        tool = AgentTool(stage.agent("scout", "It was paid twice."))
        return RoundRobinGroupChat([stage.agent("boss", script, tools=[tool], reflect_on_tool_use=True)])

    resume(stage, begin(stage, Budget(calls=2), team()), Keyword(), team())
    assert [request.agent for request in stage.crew.model.requests] == ["boss", "scout", "boss"]
    assert "scout" in [message.source for message in stage.result.messages]


def test_a_selection_that_the_budget_cut_is_made_anew(stage):
    def team():
        selector = stage.client("selector", {"": "Let me think. " * 40 + "author"})
        return SelectorGroupChat([stage.agent("editor", "Hm."), stage.agent("author", DONE)], selector)

    guard = resume(stage, begin(stage, Budget(completion_tokens=50), team()), Keyword(), team())
    first, second, third = asked(stage.crew.model.requests)
    assert (first, third[0], guard.outcome.answer) == (second, "author", REPORT)


def test_a_reply_that_the_budget_cut_is_asked_for_anew(stage):
    def team():
        return RoundRobinGroupChat([stage.agent("writer", "Words. " * 100 + "TERMINATE"), stage.agent("critic", "Hm.")])

    guard = resume(stage, begin(stage, Keyword() | Budget(completion_tokens=50), team()), Keyword(), team())
    first, second = asked(stage.crew.model.requests)
    assert (first, guard.outcome.answer.count("Words."), len(guard.outcome.messages)) == (second, 100, 2)


@pytest.mark.parametrize("scene", ["round_robin", "nested"])
@pytest.mark.parametrize("answer", [False, "Over the limit."])
def test_a_call_that_is_turned_down_does_not_run_whatever_the_new_policy(stage, scene, answer):
    stopped = begin(stage, Approve("refund"), getattr(stage, scene)())
    [call] = stopped.outcome.pending
    assert (call.name, json.loads(call.arguments), call.speaker, stage.ran) == ("refund", {"amount": 900}, "clerk", [])

    stage.on_work = lambda: stage.ran and guard.stop()
    guard = TeamGuard(MaxTurns(99))
    result = stage.crew.wait(guard.a_resume(saved(stopped), getattr(stage, scene)(), approve={call.id: answer}))
    assert stage.ran == ["lookup 7"]
    assert (answer or "not approved") in result.model_dump_json()


def test_a_call_that_is_left_out_waits_on_with_no_model_call_or_goes_to_ask(stage):
    stopped = begin(stage, Approve(code=True), stage.code())
    again = resume(stage, stopped, Approve(code=True), stage.code())
    assert [call.arguments.strip() for call in again.outcome.pending] == ["a()", "b()"]
    assert (again.outcome.pending, again.outcome.usage.calls) == (stopped.outcome.pending, 0)

    policy = Keyword() | Approve(code=True, ask=lambda call: "e()" in call.arguments)
    guard = resume(stage, again, policy, stage.code(), {again.outcome.pending[1].id: True})
    assert (stage.ran, guard.outcome.pending) == (["b()", "e()"], ())


def test_an_approval_is_good_for_one_call(stage):
    def team():
        return RoundRobinGroupChat([stage.agent("clerk", tool_call("refund", amount=900), tools=stage.tools)])

    first = begin(stage, Approve("refund"), team())
    second = resume(stage, first, Approve("refund") | ToolDone("refund"), team(), {first.outcome.pending[0].id: True})
    third = resume(stage, second, Approve("refund"), team())
    assert (stage.ran, len(third.outcome.pending)) == (["refund 900"], 1)


def test_the_team_that_was_stopped_can_itself_be_resumed_even_after_another_task(stage):
    team = stage.selector()
    guard = begin(stage, Keyword() | Budget(calls=4), team)
    checkpoint = saved(guard)
    stage.crew.run(team, "Something else.")
    stage.crew.model.requests.clear()
    stage.crew.wait(guard.resume(checkpoint, team))
    assert guard.outcome.answer == REPORT
    assert not any("Something else" in request.text for request in stage.crew.model.requests)


@pytest.mark.parametrize(
    ("limit", "code", "more"),
    [
        (lambda: {"max_turns": 5}, "autogen_max_turns", 5),
        (lambda: {"termination_condition": MaxMessageTermination(6)}, "autogen_max_turns", 6),
        (
            lambda: {"termination_condition": MaxMessageTermination(6) & TextMentionTermination("Ping")},
            "own_condition",
            0,
        ),
    ],
)
def test_the_teams_own_limits_go_on_counting(stage, limit, code, more):
    def team():
        return RoundRobinGroupChat([stage.agent("ann", "Ping."), stage.agent("bob", "Pong.")], **limit())

    guard = resume(stage, begin(stage, MaxTurns(3), team()), MaxTurns(3), team())
    assert (guard.outcome.reason.code, guard.outcome.usage.calls, len(stage.result.messages)) == (code, 2, 6)
    # A team that reached its limit gets as much again. One that came to its end is at its end.
    assert resume(stage, guard, Keyword(), team()).outcome.usage.calls == more
    assert [message.content for message in stage.result.messages[1:]] == (["Ping.", "Pong."] * 6)[: 5 + more]
    last_request = [message["content"] for message in stage.crew.model.requests[-1].messages]
    assert last_request == [message.content for message in stage.result.messages[:-1]]


def test_a_nudge_keeps_its_place_in_later_requests(stage):
    def team():
        script = {"": tool_call("lookup", order=7), "Ask the bank.": "Noted.", "Noted.": DONE}
        return RoundRobinGroupChat([stage.agent("clerk", script, tools=stage.tools)])

    policy, requests = Keyword() | ToolLoop().nudge("Ask the bank."), stage.crew.model.requests
    begin(stage, policy, team())
    whole = asked(requests)
    for calls in (3, 4):
        requests.clear()
        resume(stage, begin(stage, policy | Budget(calls=calls), team()), policy, team())
        assert asked(requests) == whole
    requests.clear(), stage.ran.clear()
    stopped = TeamGuard(policy).attach(first := team())
    stage.on_work = lambda: len(requests) == 3 and stopped.stop()
    stage.crew.run(first, TASK)
    resume(stage, stopped, policy, team())
    assert (asked(requests), len(stage.ran)) == (whole, 2)


def test_a_participant_with_a_guard_of_its_own_does_not_go_on_past_its_end(stage):
    def team():
        desk = RoundRobinGroupChat([stage.agent("opener", "Opened.")], name="desk")
        TeamGuard(MaxTurns(2)).attach(desk)
        return RoundRobinGroupChat([desk, stage.agent("ann", "Hm."), stage.agent("closer", DONE)])

    stopped = begin(stage, Budget(calls=2), team())
    resume(stage, stopped, Keyword(), team())
    assert [request.agent for request in stage.crew.model.requests] == ["opener", "opener", "ann", "closer"]


def test_a_failed_call_is_made_again(stage, failing):
    client = stage.crew.client(None, "clerk", [tool_call("refund", amount=900), Fault(401), DONE])

    def team():
        return RoundRobinGroupChat([stage.crew.agent_on(client, "clerk", tools=stage.tools, reflect_on_tool_use=True)])

    failed = TeamGuard(Keyword()).attach(first := team())
    with pytest.raises(RuntimeError, match="401"):
        stage.crew.run(first)
    assert (resume(stage, failed, Keyword(), team()).outcome.answer, stage.ran) == (REPORT, ["refund 900"])


class Counter(BaseChatAgent):
    produced_message_types = (TextMessage,)
    count = 0

    async def on_messages(self, messages, cancellation_token):
        self.count += 1
        return Response(chat_message=TextMessage(content=f"Count {self.count}.", source=self.name))

    async def on_reset(self, cancellation_token):
        pass

    async def save_state(self):
        return {"count": self.count}

    async def load_state(self, state):
        self.count = state["count"]


def test_images_structured_output_a_persons_words_and_an_agents_own_state_come_back(stage):
    typed = []

    def team():
        person = UserProxyAgent("person", input_func=lambda prompt: typed.append(prompt) or "Go on.")
        judge = stage.agent("judge", '{"status": "open"}', output_content_type=Verdict)
        return RoundRobinGroupChat(
            [Counter("counter", ""), judge, person], custom_message_types=[StructuredMessage[Verdict]]
        )

    task, requests = (
        MultiModalMessage(content=["Look.", Image(Pillow.new("RGB", (2, 2)))], source="user"),
        stage.crew.model.requests,
    )
    begin(stage, MaxTurns(5), team(), task)
    resume(stage, begin(stage, MaxTurns(3), team(), task), MaxTurns(2), team())
    assert (asked(requests[2:]), len(typed)) == (asked(requests[:2]), 2)

    with pytest.raises(WiringError, match="this team cannot load the checkpoint's said"):
        resume(stage, begin(stage, MaxTurns(3), team()), Keyword(), RoundRobinGroupChat([Counter("counter", "")]))


def test_what_cannot_be_resumed_exactly_is_refused_by_name(stage, crew):
    class Unsaved(Counter):
        async def save_state(self):
            raise NotImplementedError

    class Forgetful(Counter):
        save_state = BaseChatAgent.save_state

    def search(query: str) -> str:
        return "3 papers"

    own = OwnLoop(crew.client(None, "own", tool_call("search", query="q")), search)
    handing = stage.agent("ann", {"": "Which order?", "Which": tool_call("transfer_to_user")}, handoffs=["user"])
    magentic = MagenticOneGroupChat([stage.agent("writer", "Draft.")], crew.client(None, "lead", orchestrator))
    for policy, team, words in [
        (Budget(calls=1), RoundRobinGroupChat([own]), "own was stopped in a turn in which its own code ran a tool"),
        (MaxTurns(1), RoundRobinGroupChat([Unsaved("odd", "")]), "Unsaved odd raised NotImplementedError"),
        (MaxTurns(1), RoundRobinGroupChat([Forgetful("odd", "")]), "Forgetful odd keeps state of its own"),
        (Handoff("user"), Swarm([handing]), "the swarm waits for user"),
        (Budget(calls=3), magentic, "MagenticOneGroupChat cannot go on"),
        (Keyword(), stage.agent("bob", "Hm."), "a lone agent cannot be resumed"),
    ]:
        with TeamGuard(policy).job() as job:
            crew.run(team)
        with pytest.raises(WiringError, match=words):
            job.outcomes[0].checkpoint()


def test_a_checkpoint_that_does_not_fit_is_refused_before_any_call(stage):
    checkpoint, guard = saved(begin(stage, Approve("refund"), stage.round_robin())), TeamGuard(Keyword())
    planner, buffered = stage.agent("planner", "Hm."), stage.round_robin()
    stage.tools.pop()
    stage.crew.model.requests.clear()
    for error, words, arguments in [
        (WiringError, "has RoundRobinGroupChat where this team has Swarm", (checkpoint, stage.swarm())),
        (WiringError, "has AssistantAgent planner where", (checkpoint, RoundRobinGroupChat([stage.clerk(), planner]))),
        (WiringError, "had the tool refund", (checkpoint, stage.round_robin())),
        (ValueError, "damaged", ({**checkpoint, "state": {}}, buffered)),
        (TypeError, "one AgentChat team after the checkpoint, not AssistantAgent", (checkpoint, planner)),
    ]:
        with pytest.raises(error, match=words):
            stage.crew.wait(guard.resume(*arguments))
    assert (stage.crew.model.requests, stage.ran) == ([], [])


def test_a_checkpoint_holds_no_key_and_is_not_changed_by_later_runs(stage):
    guard = begin(stage, Approve("refund"), team := stage.nested())
    outcome, first = guard.outcome, saved(guard)
    stage.crew.wait(team.reset())
    stage.crew.run(team, "Another task.")
    assert outcome.checkpoint() == first
    assert not any(secret in json.dumps(first) for secret in ("sk-", stage.crew.model.base_url))


def test_the_frozen_sample_resumes(stage):
    checkpoint, guard = json.loads(FROZEN.read_text("utf-8")), TeamGuard(Keyword() | Approve("refund"))
    [waiting] = checkpoint["waiting"]
    stage.crew.wait(guard.resume(checkpoint, stage.participant(), approve={waiting["call"]["id"]: True}))
    assert (guard.outcome.answer, stage.ran, guard.outcome.usage.calls) == (REPORT, ["refund 5"], 2)


def test_a_new_process_goes_on(stage):
    stopped = begin(stage, Approve("refund"), stage.nested())
    program = """
import json, sys
from autogen_policies import Keyword
from autogen_policies.agentchat import TeamGuard
from autogen_policies.testing import ScriptedModel
from tests.agentchat.crew import Crew
from tests.agentchat.scenes import Stage
with ScriptedModel(served="gpt-4o-2024-08-06") as model, Crew(model) as crew:
    stage, guard = Stage(crew), TeamGuard(Keyword())
    crew.wait(guard.resume(json.load(sys.stdin), stage.nested(), approve={sys.argv[1]: True}))
    print(json.dumps([guard.outcome.answer, stage.ran, [request.agent for request in model.requests]]))
"""
    command = [sys.executable, "-c", program, stopped.outcome.pending[0].id]
    printed = subprocess.check_output(command, input=json.dumps(saved(stopped)), text=True, cwd=FROZEN.parents[2])
    later = ["clerk", "clerk", "boss", "ann", "bob", "mind"]
    assert json.loads(printed) == [REPORT, ["lookup 7", "refund 900", "refund 5"], later]
