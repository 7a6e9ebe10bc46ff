"""A list of messages is read as the same list in a file, and AgentChat's runs are told apart in both."""

import asyncio
import json

import pytest

from autogen_policies import Handoff, Keyword, MaxMessages, replay
from autogen_policies.records.importers import read_chats, read_messages
from autogen_policies.testing import ScriptedModel, tool_call
from tests.importers.helpers import fixture_text, report, run, saved, speakers, texts, transcript

pytestmark = pytest.mark.filterwarnings("ignore:Resolved model mismatch")

CHAT = [{"role": "user", "name": "admin", "content": "Task"}, {"role": "user", "name": "critic", "content": "APPROVE"}]


@pytest.fixture(scope="module")
def teams():
    return pytest.importorskip("tests.importers.team_scenes", reason="needs the agentchat extra", exc_type=ImportError)


def played(build, tasks):
    """Each way to save a team that has run `tasks`, one after another."""

    async def play(model):
        team = await build(model)
        results = [await team.run(task=task) for task in tasks]
        return {
            "state": await team.save_state(),
            "messages": [message.dump() for result in results for message in result.messages],
            "results": [result.model_dump() for result in results],
        }

    with ScriptedModel() as model:
        return json.loads(json.dumps(asyncio.run(play(model)), default=str))


@pytest.mark.parametrize("source", ["user", "dispatcher"])
def test_the_runs_of_one_team_are_told_apart(source, teams, tmp_path):
    from autogen_agentchat.messages import TextMessage

    async def build(model):
        atlas = teams.agent(model, "atlas", "Here.")
        return teams.RoundRobinGroupChat([atlas], termination_condition=teams.MaxMessageTermination(2))

    for form, data in played(build, [TextMessage(source=source, content=task) for task in "ABC"]).items():
        recording = read_chats(saved(tmp_path, data))

        assert texts(recording) == [[task, "Here."] for task in "ABC"]
        assert len(recording.problems) == 2 * (form == "messages")


def test_a_task_from_a_new_source_is_not_passed_over(teams, tmp_path):
    from autogen_agentchat.messages import TextMessage

    async def build(model):
        atlas = teams.agent(model, "atlas", "Here.")
        return teams.RoundRobinGroupChat([atlas], termination_condition=teams.MaxMessageTermination(2))

    saved_as = played(build, [TextMessage(source=name, content="Where?") for name in ("alice", "bob")])
    state, messages = (read_chats(saved(tmp_path, saved_as[form])) for form in ("state", "messages"))

    assert speakers(state) == [["alice", "atlas"], ["bob", "atlas"]]
    assert messages.problems == ['a guess: the same chat goes on at bob\'s "Where?"']


def test_a_team_that_a_tool_holds_does_not_begin_a_run(tmp_path):
    said = [("user", "TextMessage"), ("a", "ToolCallRequestEvent"), ("user", "TextMessage"), ("inner", "TextMessage")]
    thread = [{"source": source, "type": kind, "content": "Text"} for source, kind in said]
    recording = read_chats(saved(tmp_path, {"agent_states": {"a": {}, "manager": {"message_thread": thread}}}))

    assert (len(recording.chats), recording.problems) == (1, [])


def test_a_person_in_the_team_does_not_begin_a_run(teams, tmp_path):
    for form, data in played(teams.person, ["A poem."]).items():
        recording = read_chats(saved(tmp_path, data))

        assert speakers(recording) == [["user", "poet", "user", "poet"]]
        assert bool(recording.problems) == (form == "state")


def test_the_runs_in_one_agents_state_are_told_apart(teams, tmp_path):
    async def build(model):
        return teams.agent(model, "finder", tool_call("search", query="x"), tools=[teams.search])

    recording = read_chats(saved(tmp_path, played(build, "AB")["state"]))

    assert speakers(recording) == [["user", "finder", "finder"]] * 2
    assert [message["role"] for message in recording.chats[1].messages] == ["user", "assistant", "tool"]


def test_a_printed_handoff_is_no_model_call(teams, tmp_path):
    typed, (result,) = teams.record([teams.swarm])
    bare = fixture_text("agentchat-0.4.9/console.txt").replace("Transferred to refunds, adopting", "Over to")
    calls = sum(message.models_usage is not None for message in result.messages)

    for text in (typed, bare):
        assert report(saved(tmp_path, text))["files"][0]["chats"][-1]["recorded"]["calls"] == calls == 3
        assert replay(read_chats(saved(tmp_path, text)).chats[-1].messages, Handoff("refunds")).reason.index == 3


def test_ag2s_notice_of_a_handoff_is_no_model_call(tmp_path):
    text = transcript(("user", "m", "Task"), ("desk", "m", "[Handing off to refunds]"), ("refunds", "m", "Done."))

    assert report(saved(tmp_path, text))["total"]["recorded"]["calls"] == 1


def test_agentchats_dicts_are_replayed_as_their_file_is(tmp_path):
    dumped = json.loads(fixture_text("agentchat/messages.json"))
    recording = read_chats(saved(tmp_path, dumped))
    outcome = replay(dumped, Keyword("APPROVE", by="critic"))

    assert read_messages(dumped) == recording
    assert (outcome.status, outcome.messages) == ("success", recording.chats[0].messages[:7])


def test_a_list_of_several_runs_is_said_to_be_replayed_in_part():
    dumped = [{"source": name, "content": text} for name, text in [("user", "Task"), ("bot", "7. TERMINATE")] * 2]

    with pytest.warns(UserWarning, match="hold 2 runs, and only the first"):
        assert len(replay(dumped, MaxMessages(9)).messages) == 2


def test_a_pairs_unnamed_messages_get_their_speakers_as_in_a_file(tmp_path):
    messages = [*CHAT, {"role": "assistant", "content": "Sure?"}, {"content": "DONE"}]
    outcome = replay(messages, Keyword("DONE", by="critic"))

    assert (outcome.reason.index, outcome.messages) == (3, read_chats(saved(tmp_path, messages)).chats[0].messages)
    assert "name" not in messages[3]


@pytest.mark.parametrize(
    ("usage", "tokens", "problem"),
    [
        ({"prompt_tokens": "5", "completion_tokens": 2.0}, 7, None),
        ({"prompt_tokens": 5, "calls": 2, "usd": 0.5}, 5, None),
        ({"prompt_tokens": 0, "completion_tokens": 0}, 0, None),
        *((usage, None, "usage of message 1 cannot") for usage in ({"input_tokens": 5}, {"prompt_tokens": -1}, 5)),
    ],
)
def test_usage_is_read_alike_in_a_list_and_in_a_file(usage, tokens, problem, tmp_path, recwarn):
    messages = [CHAT[0], {**CHAT[1], "usage": usage}]
    spent, (file,) = replay(messages, Keyword()).usage, report(saved(tmp_path, messages))["files"]
    recorded = file["chats"][0]["recorded"]

    assert (spent.tokens, spent.calls, spent.usd) == (recorded["tokens"], recorded["calls"], recorded["usd"])
    assert [str(each.message) for each in recwarn if each.category is UserWarning] == file["problems"]
    if problem:
        assert (spent.estimated, problem in file["problems"][0]) == (True, True)
    else:
        assert (spent.estimated, spent.tokens, file["problems"]) == (False, tokens, [])


def test_a_list_that_may_hold_two_chats_gets_the_warning_that_its_file_gets(tmp_path):
    said = [("admin", "Task"), ("bot", "7. TERMINATE"), ("admin", "Another task"), ("bot", "8. TERMINATE")]
    messages = [{"role": "user", "name": name, "content": text} for name, text in said]

    with pytest.warns(UserWarning, match="a guess: the same chat goes on") as caught:
        replay(messages, Keyword())
    assert [str(each.message) for each in caught] == read_chats(saved(tmp_path, messages)).problems


@pytest.mark.parametrize("read", [read_messages, lambda messages: replay(messages, Keyword())])
def test_text_under_an_unknown_key_is_refused(read):
    with pytest.raises(ValueError, match="message 2 has no text under a known key; it has role, text"):
        read([*CHAT, {"role": "user", "text": "TERMINATE"}])


def test_a_name_that_nobody_has_is_reported_with_those_that_are_there(tmp_path, recwarn):
    (tmp_path / "policy.toml").write_text('type = "Keyword"\nby = "Critic"')
    arguments = saved(tmp_path, CHAT), "--policy", tmp_path / "policy.toml"
    replay(CHAT, MaxMessages(1) | Keyword(by="critic"))  # The critic speaks only after the stop.
    replay(CHAT, Keyword(by="Critic"))

    (sentence,) = (str(warning.message) for warning in recwarn if warning.category is UserWarning)
    assert sentence.endswith("names 'Critic', but nobody in this chat has that name; its names are admin, critic")
    assert report(*arguments)["files"][0]["chats"][0]["warnings"] == [sentence]
    assert "its names are admin, critic" in " ".join(run(*arguments).stdout.split())
