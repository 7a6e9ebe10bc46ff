import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from autogen_policies import Keyword, replay
from tests.policies.helpers import TASK, ask, ending, results, say, succeeds, talk


@pytest.mark.parametrize(
    ("text", "answer"),
    [
        ("It is 144.\n\nTERMINATE\n", "It is 144."),
        ("It is 144. TERMINATE.", "It is 144."),
        ("It is 144, TERMINATE", "It is 144"),
        ("It is -144 TERMINATE", "It is -144"),
        ("It is **144**\n\n**TERMINATE**", "It is **144**"),
        ("It is 144.\n\n**TERMINATE.**", "It is 144."),
        ("It is 144.\n\n### TERMINATE", "It is 144."),
        ("It is 144.\n\n---TERMINATE---", "It is 144."),
        ("It is 144.\n\n[TERMINATE]", "It is 144."),
        ("It is 144.\n```\nTERMINATE\n```", "It is 144."),
        ("```sql\nSELECT 1;\n```\nTERMINATE", "```sql\nSELECT 1;\n```"),
        ("It is 144.\n\nTERMINATE\n\nGoodbye!", "It is 144.\n\nGoodbye!"),
        ("TERMINATE\n\n- 144", "- 144"),
        ("TERMINATE: -144", "-144"),
        ("It is 144.\nTERMINATE\nTERMINATE", "It is 144."),
        ("It is 144." + " TERMINATE" * 50, "It is 144."),
        ("<think>Then TERMINATE.</think>\n144\nTERMINATE", "144"),
        ("The TERMINATE command ends a job.\nTERMINATE", "The TERMINATE command ends a job."),
        ("答案是144。TERMINATE。", "答案是144。"),
    ],
)
def test_the_answer_is_the_text_without_its_stop_word(text, answer):
    assert replay(talk(text), Keyword()).answer == answer


@pytest.mark.parametrize(
    ("text", "answer"),
    [
        ("**DONE \\boxed{27}**", "**\\boxed{27}**"),
        ("They will cost **DONE \\boxed{27}**.", "They will cost **\\boxed{27}**."),
        ("They will cost **DONE** \\boxed{27}.", "They will cost \\boxed{27}."),
        ("The total is: DONE \\boxed{27}", "The total is: \\boxed{27}"),
        ("**DONE: 27**", "**27**"),
        ("**DONE:** 27", "27"),
        ("DONE = 0.05", "0.05"),
        ("DONE: None", "None"),
        ("### DONE: 27", "### 27"),
        ("Sums:\n- DONE: 27", "Sums:\n- 27"),
        ("It is 27. DONE. Goodbye!", "It is 27. Goodbye!"),
        ("**It is 27. DONE**", "**It is 27.**"),
        ("It is 27.\n<status>DONE</status>", "It is 27."),
        ("The capital is Paris DONE", "The capital is Paris"),
        (r"\textbf{DONE} \boxed{27}", r"\boxed{27}"),
        (r"\textbf{DONE:} 27", "27"),
        (r"\textbf{DONE: 27}", r"\textbf{27}"),
        (r"\[ \text{DONE } \boxed{27} \]", r"\[ \boxed{27} \]"),
        (r"$\textcolor{green}{DONE}$ $\boxed{27}$", r"$\boxed{27}$"),
        (r"It is 27. \(\boxed{\text{DONE}}\)", "It is 27."),
        ("It is 27.\n$$\n\\text{DONE}\n$$", "It is 27."),
        ('It is 27. <span style="color:green">DONE</span>', "It is 27."),
        ("It is 27. [DONE](#end)", "It is 27."),
        ("<b>DONE</b> 27", "27"),
        ("DONE -> 27", "27"),
        (r"`DONE \boxed{27}`", r"`\boxed{27}`"),
        ("```\nDONE \\boxed{27}\n```", "```\n\\boxed{27}\n```"),
    ],
)
def test_taking_the_word_out_leaves_whole_text_and_markup(text, answer):
    assert replay(talk(text), Keyword("DONE")).answer == answer


@pytest.mark.parametrize(
    "text",
    [
        "With 27 rows loaded, the import is DONE.",
        "I have DONE all 27 rows.",
        "There are 27 rows. Status: DONE",
        "There are 27 rows. Import DONE",
        "DONE with 27 rows.",
        '{"rows": 27, "state": "DONE"}',
        "| 27 rows | DONE |",
        r"With 27 rows loaded, the import is \textbf{DONE}.",
    ],
)
def test_a_word_that_is_part_of_a_sentence_stays_in_it(text):
    assert replay(talk(text), Keyword("DONE")).answer == text


PASSED = Keyword("ALL TESTS PASSED", in_results=True)
CODE = say("coder", "```python\nassert add(2, 2) == 4\n```")


def ran(output, code=0):
    how = "failed" if code else "succeeded"
    return say("executor", f"exitcode: {code} (execution {how})\nCode output: {output}")


@pytest.mark.parametrize("output", ["ALL TESTS PASSED", "..\nALL TESTS PASSED in 0.3s", "=== ALL TESTS PASSED ==="])
def test_in_results_reads_the_output_of_code_and_tools(output):
    assert ending([TASK, CODE, ran(output)], PASSED) == ("success", "keyword", 2)
    assert ending([TASK, CODE, ask("a", "b"), results("Error: no", output)], PASSED) == ("success", "keyword", 3)
    assert replay([TASK, CODE, ran(output)], Keyword("ALL TESTS PASSED")).status == "ended"


@pytest.mark.parametrize(
    "result",
    [
        ran("ALL TESTS PASSED", code=1),
        ran("NOT ALL TESTS PASSED"),
        ran("ALL TESTS PASSED: False"),
        ran('print("ALL TESTS PASSED")'),
        results("Error: expected\nALL TESTS PASSED"),
    ],
)
def test_in_results_ignores_output_that_failed_or_denies_the_word(result):
    assert ending([TASK, CODE, result], PASSED)[1] == "end_of_messages"


def test_output_that_is_only_the_word_answers_with_the_code_that_passed():
    assert replay([TASK, CODE, ran("ALL TESTS PASSED")], PASSED).answer == CODE["content"]
    assert replay([TASK, CODE, ran("Sum: 4\nALL TESTS PASSED")], PASSED).answer == "Sum: 4"


def test_in_results_must_be_a_flag():
    with pytest.raises(ValueError, match="in_results is 'yes'"):
        Keyword(in_results="yes")


@pytest.mark.parametrize("last", ["TERMINATE", "**TERMINATE**.", "TERMINATE ✅", "<think>Done.</think>TERMINATE"])
def test_a_bare_word_answers_with_the_latest_result(last):
    assert replay(talk("It is 144.", "Agreed.", last), Keyword()).answer == "It is 144."


def test_the_reason_names_the_word_and_quotes_nothing_else():
    reason = replay(talk("The secret weld is cracked.\nREJECT"), Keyword("ACCEPT", "REJECT")).reason
    assert (reason.code, reason.speaker, reason.details) == ("keyword", "writer", {"word": "REJECT", "answer_index": 1})


def test_of_two_words_that_overlap_the_longer_one_is_meant():
    assert replay(talk("NOT APPROVED"), Keyword("APPROVED", "NOT APPROVED")).reason.details["word"] == "NOT APPROVED"


def test_a_word_may_have_its_underscores_escaped_for_markdown():
    outcome = replay(talk("144\nALL\\_DONE"), Keyword("ALL_DONE"))
    assert (outcome.answer, outcome.reason.details["word"]) == ("144", "ALL_DONE")


def test_a_word_is_text_and_not_a_pattern():
    assert succeeds(Keyword("<|end|>"), "144<|end|>")
    assert not succeeds(Keyword("A.C"), "ABC")


@pytest.mark.parametrize("by", ["critic", ["critic"], {"critic", "editor"}])
def test_only_the_named_agents_may_say_it(by):
    assert ending(talk("It is 144. TERMINATE", "TERMINATE"), Keyword(by=by)) == ("success", "keyword", 2)


@pytest.mark.parametrize(
    ("text", "modes"),
    [
        (" APPROVE\n", {"signal", "substring", "suffix", "exact"}),
        ("Good. APPROVE", {"signal", "substring", "suffix"}),
        ("Good. APPROVE.", {"signal", "substring"}),
        ("I cannot APPROVE", {"substring", "suffix"}),
        ("I cannot APPROVE this yet.", {"substring"}),
        ("approve", set()),
    ],
)
def test_each_mode_matches_what_it_says(text, modes):
    every = ("signal", "substring", "suffix", "exact")
    assert {mode for mode in every if succeeds(Keyword("APPROVE", mode=mode), text)} == modes


@pytest.mark.parametrize("mode", ["signal", "substring", "suffix", "exact"])
def test_no_mode_reads_the_task_or_a_tools_output(mode):
    chat = [say("admin", "TERMINATE"), ask("read"), results("TERMINATE")]
    assert replay(chat, Keyword(mode=mode)).status == "ended"


def test_the_word_counts_once_the_code_beside_it_has_run():
    chat = [
        TASK,
        say("coder", "```python\nprint(144)\n```\nTERMINATE"),
        say("executor", "exitcode: 0 (execution succeeded)\nCode output: 144"),
        say("coder", "TERMINATE"),
    ]
    assert ending(chat, Keyword()) == ("success", "keyword", 3)


@pytest.mark.parametrize(
    "filler", ["not TERMINATE ", "```\n", "` ", "~ ", " ", "\n", '"', "(", "a, ", "<think></think>"]
)
def test_a_signal_is_found_after_half_a_megabyte_of_anything(filler):
    assert succeeds(Keyword(), filler * (500_000 // len(filler) // 2 * 2) + "x.\n\nTERMINATE")


PIECES = [
    "TERMINATE",
    "not",
    "if",
    " ",
    "\n",
    "```",
    "`",
    '"',
    "*",
    ":",
    ".",
    "?",
    ",",
    "<think>",
    "</think>",
    "不",
    ">",
]


@settings(derandomize=True, database=None, deadline=None, max_examples=300)
@given(st.lists(st.sampled_from(PIECES) | st.text(max_size=3), max_size=20).map("".join))
def test_any_text_is_judged_alike_bare_and_in_a_run(text):
    assert Keyword()(say("writer", text)) is succeeds(Keyword(), text)
