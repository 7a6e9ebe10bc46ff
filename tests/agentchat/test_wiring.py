import json
import subprocess
import sys

import pytest
from autogen_agentchat.agents import BaseChatAgent
from autogen_agentchat.base import Response
from autogen_agentchat.conditions import MaxMessageTermination
from autogen_agentchat.messages import TextMessage
from autogen_agentchat.teams import RoundRobinGroupChat, Swarm
from autogen_core.models import RequestUsage, UserMessage
from autogen_ext.models.replay import ReplayChatCompletionClient
from click.testing import CliRunner

from autogen_policies import Budget, Handoff, Keyword, Loop, MaxTurns, Timeout, ToolDone, WiringError, replay
from autogen_policies.agentchat import TeamGuard
from autogen_policies.cli import main
from autogen_policies.records.importers import read_chats
from autogen_policies.testing import tool_call
from tests.agentchat.crew import SEARCH
from tests.rig import Rig, counting_search, ending


def refused(crew, team, words, task="Go."):
    with pytest.raises(WiringError, match=words):
        crew.run(team, task)
    return not crew.model.requests


@pytest.mark.parametrize(
    ("policy", "words"),
    [
        (Keyword(by="critc"), "did you mean 'critic'"),
        (Handoff("user"), "no agent named 'user'"),
        (ToolDone("search"), "no tool named 'search'"),
    ],
)
def test_a_name_that_the_team_lacks(crew, policy, words):
    assert refused(crew, crew.writer_and_critic(TeamGuard(policy)), words)


@pytest.mark.parametrize("task", ["Go.", None])
def test_a_condition_without_attach(crew, task):
    guard = TeamGuard(Keyword())
    team = RoundRobinGroupChat([crew.agent(guard, "ann", "Hm.")], termination_condition=guard.condition)
    assert refused(crew, team, r"guard\.attach\(team\)", task)
    assert guard.condition.terminated is False


@pytest.mark.parametrize("has_a_client", [True, False])
def test_an_in_process_model_in_a_closure_is_metered_or_raises_when_its_usage_shows(crew, has_a_client):
    class Local(ReplayChatCompletionClient):
        async def create(self, messages, **options):
            return await super().create(messages, **options)

    guard, hidden = TeamGuard(Budget(calls=2)), Local(["Hm."] * 3)
    hidden.set_cached_bool_value(False)

    class Own(BaseChatAgent):
        produced_message_types = (TextMessage,)

        async def on_messages(self, messages, cancellation_token):
            if has_a_client:
                await hidden.create([UserMessage(content="Hi.", source="user")])
            return Response(chat_message=TextMessage(content="Hm.", source="own", models_usage=RequestUsage(5, 5)))

        async def on_reset(self, cancellation_token):
            pass

    team = crew.team(guard, [Own("own", "")])
    if has_a_client:
        crew.run(team)
        assert (*ending(guard.outcome), guard.outcome.usage.calls) == ("fuse", "budget", 2, 2)
    else:
        assert refused(crew, team, "own called a model")


def test_a_budgets_client_outside_any_run(crew):
    assert refused(crew, crew.agent(TeamGuard(Budget(usd=1)), "ann", "Hm."), "part of no run")


def test_a_model_with_no_price(crew):
    guard = TeamGuard(Budget(usd=1))
    config = {"model": "house-model", "model_info": crew.client(None, "", None).model_info}
    team = crew.team(guard, [crew.agent(guard, "ann", "Hm."), crew.agent(guard, "bob", "Hm.", config=config)])
    assert refused(crew, team, "house-model")


def test_a_client_that_may_ignore_an_output_limit(crew):
    guard = TeamGuard(Budget(tokens=1_000))
    agent = crew.agent_on(guard.client(ReplayChatCompletionClient(["Hm."])), "ann")
    assert refused(crew, crew.team(guard, [agent]), "max_output=")


@pytest.mark.parametrize("policy", [Budget(calls=9), Timeout(9)])
def test_a_cap_under_and(crew, policy):
    guard = TeamGuard(policy)
    team = crew.writer_and_critic(guard, termination_condition=guard.condition & MaxMessageTermination(5))
    assert refused(crew, team, r"join the conditions with \|")


def test_what_cannot_be_wired_is_refused_by_name(crew):
    guard = TeamGuard(Keyword())
    agent = crew.agent(guard, "ann", "Hm.")
    team = crew.team(guard, [agent])
    assert guard.attach(team) is guard
    for error, words, mistake in [
        (TypeError, "no wrap_up=", lambda: TeamGuard(Keyword(), wrap_up="writer")),
        (TypeError, "'logs'", lambda: TeamGuard(Keyword(), logs="runs.jsonl")),
        (TypeError, "not dict", lambda: guard.client({"model": "gpt-4o"})),
        (TypeError, "lone agent", lambda: guard.attach(agent)),
        (WiringError, "this team has a guard", lambda: TeamGuard(Keyword()).attach(team)),
        (WiringError, "pass guard.condition", lambda: crew.team(guard, [agent], termination_condition=guard)),
    ]:
        with pytest.raises(error, match=words):
            mistake()


def test_its_runs_are_reported_beside_classic_ones(crew, tmp_path):
    pytest.importorskip("autogen", reason="needs classic AutoGen too")
    from autogen_policies import Guard

    log, policy = tmp_path / "runs.jsonl", Keyword("APPROVE") | MaxTurns(4)
    Rig(crew.model).writer_and_critic(Guard(policy, log=log), "APPROVE")
    crew.run(crew.writer_and_critic(TeamGuard(policy, log=log)))

    classic, ours = map(json.loads, log.read_text().splitlines())
    assert classic.keys() == ours.keys()
    report = CliRunner().invoke(main, ["report", str(log)])
    assert report.exit_code == 0
    assert all(words in report.output for words in ("2 runs", "keyword", "max_turns"))


@pytest.mark.parametrize("scene", ["keyword", "tool_loop", "handoff"])
def test_a_saved_result_replays_to_the_live_outcome(crew, tmp_path, scene):
    guard, (search, _) = TeamGuard(Keyword() | Loop() | Handoff("user")), counting_search()
    last = {"keyword": "Done. TERMINATE", "tool_loop": SEARCH, "handoff": tool_call("transfer_to_user")}[scene]
    agent = crew.agent(guard, "ann", [SEARCH, "Still looking.", last], tools=[search], handoffs=["user"])
    saved = tmp_path / "result.json"
    saved.write_text(crew.run(crew.team(guard, [agent], Swarm)).model_dump_json())

    (chat,) = read_chats(saved).chats
    replayed = replay(chat.messages, guard.policy)

    assert guard.outcome.reason.code == scene
    assert ending(replayed) == ending(guard.outcome)
    assert (replayed.usage.tokens, replayed.partial) == (guard.outcome.usage.tokens, guard.outcome.partial)


@pytest.mark.parametrize(
    ("code", "other"),
    [
        ("from autogen_policies.agentchat import TeamGuard; TeamGuard(Keyword())", "autogen"),
        ("from autogen_policies import Guard; Guard(Keyword())", "autogen_core"),
    ],
)
def test_neither_side_imports_the_others_autogen(code, other):
    if other != "autogen":
        pytest.importorskip("autogen", reason="needs classic AutoGen too")
    script = f"import sys; from autogen_policies import Keyword; {code}; assert {other!r} not in sys.modules"
    assert subprocess.run([sys.executable, "-c", script], capture_output=True, text=True).returncode == 0


def test_another_release_of_agentchat_is_refused_by_name():
    script = "import autogen_agentchat as host; host.__version__ = '0.4.9'; import autogen_policies.agentchat"
    said = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True).stderr
    assert said.endswith("WiringError: autogen-agentchat 0.4.9 cannot be guarded; install autogen-agentchat 0.7.5\n")
