"""Wordy small talk is never the answer, and one stray remark in it does not undo a result. All is model-written."""

import pytest

from autogen_policies import Settled, replay
from tests.policies.helpers import ending
from tests.policies.wordy_chats import ORCHARD, SMALL_TALK, SOLVED, THANKS, chat


@pytest.mark.parametrize("result", SOLVED)
@pytest.mark.parametrize("first", range(len(SMALL_TALK)))
def test_three_such_replies_settle_the_chat(result, first):
    lines = zip(["Math_Solver", "Code_Runner", "Checker"], (SMALL_TALK * 2)[first:], strict=False)
    assert result in replay(SOLVED[result] + chat(*(f"{name}: {words}" for name, words in lines)), Settled()).answer


@pytest.mark.parametrize("result", SOLVED)
@pytest.mark.parametrize("stray", ["Shall we try a harder one?", "I cannot run code here, sadly."])
def test_a_stray_remark_does_not_make_the_next_thanks_a_new_result(result, stray):
    talk = chat(f"Code_Runner: {stray}", f"Math_Solver: {SMALL_TALK[1]}")
    outcome = replay(SOLVED[result] + talk + THANKS, Settled())
    assert result in outcome.answer


@pytest.mark.parametrize("words", SMALL_TALK[:3])
def test_small_talk_does_not_make_up_for_code_that_failed(words):
    failed = [ORCHARD[0], ORCHARD[2], *chat("shell: exitcode: 1 (execution failed)\nCode output: NameError")]
    assert ending(failed + chat(f"Code_Runner: {words}") + THANKS, Settled())[1] == "end_of_messages"


def test_sample_code_that_answers_a_how_question_need_not_run():
    messages = chat(
        "user: How do I read a CSV file in Python?",
        "coder: The standard library has a reader:\n```python\nimport csv\nrows = list(csv.reader(open(path)))\n```",
        "reviewer: Great! You now know how to read a CSV file in Python. Feel free to ask again.",
    )
    assert replay(messages + THANKS, Settled()).answer == messages[1]["content"]
