import dataclasses
import json

import pytest

from autogen_policies import MaxMessages, ToolFailed, replay
from autogen_policies.records.importers import UnreadableFile, read_chats
from autogen_policies.records.importers.agentchat_messages import from_agentchat
from autogen_policies.testing import ScriptedModel
from tests.importers import scenes
from tests.importers.helpers import FIXTURES, billed, essence, fixture_text, saved, texts

MESSAGES = [{"role": "user", "name": "a", "content": "Task"}, {"role": "user", "name": "b", "content": "Reply"}]


@pytest.fixture(scope="module")
def played():
    with ScriptedModel() as model, pytest.MonkeyPatch.context() as patch:
        patch.setenv("OPENAI_BASE_URL", model.base_url)
        admin, chat, manager = scenes.planning_team(model)
        return admin.initiate_chat(manager, message="Plan the release."), chat, manager


@pytest.mark.parametrize(
    "dump",
    [
        lambda result: json.dumps(result.chat_history),
        lambda result: json.dumps(result.chat_history, indent=2),
        lambda result: json.dumps(json.dumps(result.chat_history)),
        lambda result: json.dumps(dataclasses.asdict(result), default=str),
        lambda result: json.dumps({"run": {"id": 1, "messages": result.chat_history}}),
        lambda result: "\n".join(map(json.dumps, result.chat_history)),
        lambda result: str(result.chat_history),
        str,
    ],
    ids=["json", "indented", "dumped twice", "asdict", "wrapped", "lines", "printed history", "printed result"],
)
def test_a_chat_history_is_read_however_it_was_saved(dump, played, tmp_path):
    result, chat, _ = played
    (found,) = read_chats(saved(tmp_path, dump(result))).chats

    assert essence(found.messages, speakers=False) == essence(chat.messages, speakers=False)


def test_messages_to_string_is_read(played, tmp_path):
    _, chat, manager = played
    if not hasattr(manager, "messages_to_string"):
        pytest.skip("this release has no messages_to_string")

    assert read_chats(saved(tmp_path, manager.messages_to_string(chat.messages))).chats[0].messages == chat.messages


@pytest.mark.parametrize("indent", [None, 2])
def test_chats_appended_to_one_file_stay_apart(indent, tmp_path):
    text = (json.dumps(MESSAGES, indent=indent) + "\n") * 2

    assert texts(read_chats(saved(tmp_path, text))) == [["Task", "Reply"]] * 2


def test_a_list_cut_anywhere_after_a_message_keeps_that_message(tmp_path):
    text = json.dumps([MESSAGES[0], {"role": "user", "content": "é", "tool_calls": None, "n": -1.5}], indent=1)
    for end in range(text.index("}") + 1, text.rindex("}")):
        recording = read_chats(saved(tmp_path, text[:end]))

        assert texts(recording) == [["Task"]]
        assert "torn" in recording.problems[0]


def test_what_is_not_a_message_is_reported(tmp_path):
    recording = read_chats(saved(tmp_path, [MESSAGES[0], 7, MESSAGES[1]]))

    assert recording.problems == ["item 1 of chat 1 is not a message, and was skipped"]


def test_a_tool_call_between_two_agents_gets_its_speaker(tmp_path):
    call = {"role": "assistant", "content": None, "tool_calls": [{"id": "1", "function": {"name": "f"}}]}
    result = {"role": "tool", "name": "a", "content": "", "tool_responses": []}
    (chat,) = read_chats(saved(tmp_path, [MESSAGES[0], call, result, MESSAGES[1]])).chats

    assert [message["name"] for message in chat.messages] == ["a", "b", "a", "b"]


def test_printed_python_is_never_run(tmp_path):
    text = f"[{{'role': 'user', 'content': open({str(tmp_path / 'made')!r}, 'w')}}]"

    assert len(read_chats(saved(tmp_path, text)).chats) == 1
    assert not (tmp_path / "made").exists()


@pytest.mark.parametrize(
    "path",
    sorted(set((FIXTURES / "agentchat").glob("*")) - {FIXTURES / "agentchat/bill.json"}),
    ids=lambda path: path.name,
)
def test_a_task_result_is_read_however_it_was_saved(path):
    bill = json.loads(fixture_text("agentchat/bill.json"))
    recording = read_chats(path)
    messages = recording.chats[0].messages

    # The tool's own output is TERMINATE. AgentChat repeats it as a summary, which must not pass for the agent's.
    assert [message["content"] for message in messages] == [
        *("Find papers.", None, "Error: the index is down", "More."),
        *(None, "TERMINATE", "APPROVE") * 2,
    ]
    assert billed(recording) == (bill["calls"], bill["prompt_tokens"], bill["completion_tokens"])
    assert replay(messages, MaxMessages(99)).usage.tokens == bill["prompt_tokens"] + bill["completion_tokens"]
    assert replay(messages, ToolFailed("search")).reason.index == 2


@pytest.mark.parametrize(("count", "calls"), [(12.0, 2), ("12", 2), (None, 1), ("n/a", 1), (float("nan"), 1)])
def test_a_token_count_is_read_or_else_reported(count, calls, tmp_path):
    usages = [{"prompt_tokens": tokens, "completion_tokens": 1} for tokens in (12, count)]
    recording = read_chats(saved(tmp_path, [{"source": "a", "content": "", "models_usage": used} for used in usages]))

    assert billed(recording) == (calls, 12 * calls, calls)
    assert len(recording.problems) == 2 - calls


def test_a_task_result_saved_without_content_is_refused(tmp_path):
    with pytest.raises(UnreadableFile, match="without their content"):
        read_chats(saved(tmp_path, {"messages": [{"source": "user", "models_usage": None}], "stop_reason": None}))


@pytest.mark.parametrize(
    ("dumped", "expected"),
    [
        ({"type": "StructuredMessage", "content": {"status": "complete"}}, {"content": '{"status": "complete"}'}),
        ({"type": "HandoffMessage", "content": "Yours.", "target": "user"}, {"content": "Yours.", "handoff": "user"}),
        (
            {"type": "MultiModalMessage", "content": ["Look", {"data": "AAAA"}]},
            {"content": [{"type": "text", "text": "Look"}, {"type": "image_url"}]},
        ),
        (
            {"type": "CodeExecutionEvent", "result": {"exit_code": 1, "output": "No"}},
            {"content": "exitcode: 1 (execution failed)\nCode output: No"},
        ),
    ],
)
def test_agentchat_messages_take_the_classic_shapes(dumped, expected):
    assert from_agentchat({"source": "a", **dumped}) == {"role": "assistant", "name": "a", **expected}


def test_json_on_one_line_is_limited_as_a_file_and_not_as_a_line(tmp_path, monkeypatch):
    monkeypatch.setattr("autogen_policies.textfile.MAX_LINE_BYTES", 1000)
    messages = [{"role": "user", "content": "a" * 2**20}]

    assert read_chats(saved(tmp_path, messages)).chats[0].messages == messages
