import pytest

from autogen_policies.records.importers import UnreadableFile, read_chats
from tests.importers.helpers import RULE, fixture_text, saved, texts, transcript

PAIR = transcript(("user", "bot", "Task"), ("bot", "user", "Done. TERMINATE"))
PROMPT = "Provide feedback to bot. Press enter to skip and use auto-reply, or type 'exit' to end the conversation: "


@pytest.fixture
def read(tmp_path):
    return lambda text: read_chats(saved(tmp_path, text))


def test_the_programs_own_output_is_passed_over(read):
    first, second = transcript(("user", "bot", "Task")), transcript(("bot", "user", "Answer"))
    text = f'{{"config": 1}}\nloading...\n{first}INFO POST 200\nAnswer\n\n{second}{"-" * 100}\nTotal cost: 0\n'

    assert texts(read(text)) == [["Task", "Answer"]]


@pytest.mark.parametrize("escape", ["", "←", "^[", "\\x1b"])
def test_colour_codes_that_lost_their_escape_character_are_dropped(escape, read):
    text = fixture_text("0.2.35/console.txt")

    assert read(text.replace("\x1b", escape)) == read(text)


@pytest.mark.parametrize("rule", ["-" * 40, ""])
def test_rules_may_be_shortened_or_missing(rule, read):
    assert read(PAIR.replace(RULE, rule)) == read(PAIR)


def test_lines_padded_by_a_terminal_are_trimmed(read):
    assert read("\n".join(line.ljust(120) for line in PAIR.split("\n"))) == read(PAIR)


def test_chats_nested_without_end_are_refused(read):
    pairs = [(f"a{depth}", f"b{depth}") for depth in range(102)]
    turns = [(one, two, "In") for one, two in pairs] + [(two, one, "Out") for one, two in reversed(pairs)]

    assert read(transcript(*turns[1:-1])).chats[-1].nested_in == 99
    with pytest.raises(UnreadableFile, match="more than 100 levels"):
        read(transcript(*turns))


def test_a_torn_last_message_is_reported_and_kept(read):
    recording = read(PAIR[: PAIR.index(" TERMINATE")])

    assert texts(recording) == [["Task", "Done."]]
    assert "torn" in recording.problems[0]


@pytest.mark.parametrize(
    ("between", "text", "lengths"),
    [
        ("", "Another task", [2, 1]),
        ("", "Task", [2, 1]),
        (PROMPT + "exit\n", "Another task", [2, 1]),
        ("", "", [3]),
        ("", "Thanks! TERMINATE", [3]),
        (PROMPT, "One more thing", [3]),
        ("\n>>>>>>>> USING AUTO REPLY...\n", "Go on", [3]),
    ],
)
def test_after_terminate_only_a_new_task_begins_a_new_chat(between, text, lengths, read):
    recording = read(PAIR + between + transcript(("user", "bot", text)))

    assert list(map(len, texts(recording))) == lengths


def test_chats_that_run_side_by_side_are_not_nested(read):
    turns = [("u", "a", "1"), ("u", "b", "2"), ("a", "u", "3"), ("b", "u", "4"), ("u", "a", "5"), ("u", "b", "6")]
    recording = read(transcript(*turns))

    assert texts(recording) == [["1", "3", "5"], ["2", "4", "6"]]
    assert [chat.nested_in for chat in recording.chats] == [None, None]


def test_a_verbose_speaker_selection_is_not_a_chat(read):
    selection = [
        ("checking_agent", "speaker_selection_agent", "Who?"),
        ("speaker_selection_agent", "checking_agent", "b"),
    ]
    text = transcript(("a", "boss", "Task"), *selection) + "Next speaker: b\n\n" + transcript(("b", "boss", "Hi"))

    assert texts(read(text)) == [["Task", "Hi"]]


def test_a_legacy_function_call_is_read(read):
    stars = "*" * 40
    call = f'***** Suggested function call: add *****\nArguments: \n{{"a": 1}}\n{stars}'
    result = f"***** Response from calling function (add) *****\n2\n{stars}"
    (chat,) = read(transcript(("u", "bot", "Add"), ("bot", "u", call), ("u", "bot", result))).chats

    assert chat.messages[1]["function_call"] == {"name": "add", "arguments": '{"a": 1}'}
    assert chat.messages[2] == {"role": "function", "name": "add", "content": "2"}


def test_each_cell_of_a_notebook_is_a_transcript(read):
    output = {
        "output_type": "stream",
        "name": "stdout",
        "text": PAIR.replace("user (", "\x1b[33muser\x1b[0m (").splitlines(True),
    }
    recording = read({"nbformat": 4, "cells": [{"source": "# Title"}, {"outputs": [output]}, {"outputs": [output]}]})

    assert texts(recording) == [["Task", "Done. TERMINATE"]] * 2
