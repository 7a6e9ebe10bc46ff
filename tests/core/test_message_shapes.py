"""What a policy is shown, whatever shape the chat was recorded in."""

import copy
from types import MappingProxyType
from unittest import mock

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from autogen_policies import JsonDone, Keyword, Loop, MaxMessages, MaxTurns, Policy, ToolDone, ToolFailed, replay
from autogen_policies.core.reader import code_calls
from tests.policies.helpers import TASK, ask, ending, results, say, talk

IMAGE = {"type": "image_url", "image_url": {"url": "data:image/png;base64,AAAA"}}


def shown(chat):
    seen = []

    class Spy(Policy):
        def start(self, run):
            return seen.append

    replay(chat, Spy())
    return seen


@pytest.mark.parametrize(
    ("content", "text"),
    [
        (None, ""),
        ([], ""),
        ([{"type": "text", "text": "a"}, IMAGE, {"type": "text", "text": "b"}], "a\nb"),
        (["a", "b"], "a\nb"),
        (14, "14"),
        ({"città": 1}, '{"città": 1}'),
    ],
)
def test_any_content_is_read_as_text(content, text):
    assert shown(talk(content))[1].text == text


def test_a_message_may_lack_everything():
    message = shown([TASK, {}])[1]
    assert (message.kind, message.speaker, message.text) == ("reply", "", "")


def test_an_image_is_noted():
    assert [message.has_media for message in shown(talk([IMAGE], ["a"]))] == [False, True, False]


def test_the_speaker_is_the_name_or_else_the_role():
    assert [message.speaker for message in shown([TASK, {"role": "assistant"}])] == ["admin", "assistant"]


@pytest.mark.parametrize("content", [None, "", "None"])
def test_each_releases_way_of_writing_no_text_beside_a_call_is_no_text(content):
    assert shown([TASK, ask("search", content=content)])[1].text == ""


@pytest.mark.parametrize(
    "exchange",
    [
        [ask("read", "submit"), results("text", "id 7")],
        [
            ask("read", "submit"),
            {"role": "tool", "tool_call_id": "call_1", "content": [{"type": "text", "text": "id 7"}]},
            {"role": "tool", "tool_call_id": "call_0", "content": "text"},
        ],
        [
            {"role": "assistant", "function_call": {"name": "submit", "arguments": "{}"}},
            {"role": "function", "name": "submit", "content": "id 7"},
        ],
        [{"role": "function", "name": "submit", "content": "id 7"}],
    ],
    ids=["autogen", "openai, out of order", "function_call", "trimmed"],
)
def test_a_result_is_paired_with_its_call(exchange):
    assert replay([TASK, *exchange], ToolDone("submit")).answer == "id 7"


def test_null_fields_of_a_dumped_openai_message_are_no_calls():
    dumped = {"role": "assistant", "content": "144 TERMINATE", "tool_calls": None, "function_call": None}
    assert replay([TASK, dumped], Keyword()).status == "success"


def test_system_messages_count_for_nothing_but_keep_their_index():
    chat = [{"role": "system", "content": "TERMINATE"}, TASK, {"role": "developer", "content": "x"}, say("a", "b")]
    assert [(message.index, message.kind) for message in shown(chat)] == [(1, "task"), (3, "reply")]
    assert ending(chat, Keyword() | MaxMessages(2)) == ("fuse", "max_messages", 3)


def test_a_reply_that_was_cut_short_is_never_a_success():
    chat = [TASK, say("writer", "TERMINATE", finish_reason="length")]
    assert ending(chat, Keyword() | MaxMessages(2)) == ("fuse", "max_messages", 1)


def test_a_megabyte_is_read_whole():
    assert (
        replay(talk("word " * 200_000 + "\nTERMINATE"), Keyword() | JsonDone() | Loop()).answer.count("word") == 200_000
    )


def test_any_iterable_of_mappings_will_do():
    assert replay(map(MappingProxyType, talk("144 TERMINATE")), Keyword()).status == "success"


@pytest.mark.parametrize("messages", ["a chat", TASK, None, [TASK, "a reply"]])
def test_anything_else_is_refused(messages):
    with pytest.raises(TypeError, match="message dicts"):
        replay(messages, Keyword())


KEYS = st.sampled_from(["role", "name", "content", "tool_calls", "function_call", "tool_responses", "tool_call_id"])
PARTS = KEYS | st.sampled_from(["id", "function", "arguments", "type", "text"])
ATOMS = st.sampled_from([None, 0, 1.5, True, b"x", "", "tool", "function", "{", "```sh\nls\n```", "\ud800"])
JUNK = st.recursive(
    ATOMS, lambda inner: st.lists(inner, max_size=2) | st.dictionaries(PARTS, inner, max_size=3), max_leaves=5
)


@settings(derandomize=True, database=None, deadline=None, max_examples=150)
@given(st.lists(st.dictionaries(KEYS, JUNK, max_size=4), max_size=4))
def test_malformed_messages_are_read_and_left_as_they_were(chat):
    original = copy.deepcopy(chat)
    outcome = replay(chat, (Keyword() | JsonDone() | Loop() | ToolFailed()).watch())
    assert outcome.messages == chat == original
    assert outcome.usage.calls <= len(chat)


@pytest.mark.parametrize(
    "text", ["Strip the `<think>` tag.", "Split on `</think>` first.", 'Look for "<think>" there.']
)
def test_a_quoted_reasoning_tag_is_text(text):
    assert replay(talk(f"{text}\nTERMINATE"), Keyword()).answer == text


def test_a_model_that_mimics_a_refusal_still_takes_a_turn():
    assert replay(talk(*["[guard] Not run: the chat ended."] * 5), MaxTurns(3)).reason.index == 3


def test_reading_an_unlabelled_block_neither_warns_nor_swaps_the_warning_filters(recwarn):
    # Two threads inside `catch_warnings` at once can leave every warning silenced.
    with mock.patch("warnings.catch_warnings") as catch_warnings:
        calls = code_calls('```\nre.findall("\\d \\"", text)\n```')
    assert (len(calls), recwarn.list, catch_warnings.called) == (1, [], False)


def test_a_reply_that_was_cut_short_gives_way_to_its_speakers_whole_one():
    cut = say("writer", "Here is the answer: the capital of Italy has 2 rivers and", finish_reason="length")
    chat = [TASK, cut, say("admin", ""), say("writer", "It is Rome. TERMINATE")]
    assert replay(chat, Keyword()).answer == "It is Rome."
