"""What a wordy team says around a short answer, a review or a failure. The chats are model-written."""

import pytest

from autogen_policies import Keyword, Loop, Settled, replay
from tests.policies.helpers import ask, ending, results
from tests.policies.wordy_chats import ORCHARD, THANKS, chat

CONFIRMED = ORCHARD + chat("Math_Solver: Agreed, 189 is correct.")
LACKING = chat(
    "user: A ferry sails at 10 knots for some hours. How far does it go?",
    "Math_Solver: The time is not given, so we cannot calculate the distance.",
)
FAILED = chat(
    "user: Make the tests pass.",
    "Code_Runner: ```sh\npytest -q\n```",
    "shell: exitcode: 1 (execution failed)\nCode output: 3 failed, 17 passed",
)


@pytest.mark.parametrize(
    "aside",
    [
        "Indeed. I'm glad we were able to resolve the discrepancy together.",
        "Confirmed. Two methods leave no room for doubt.",
        "Nice work! However, we assumed that none was replanted. On that reading, 189 is correct.",
        "Thanks! I'll make sure to read more slowly next time.",
        "Great job! I'm 100% confident in our answer.",
        "Thank you. I will strive for a high standard of accuracy.",
        "Should they return with a follow-up, we'll tackle it gladly.",
        "Ha, indeed! Until the next puzzle.",
        "Formulas offer elegance. Brute force offers certainty.",
        "Thank you! I aimed for readability, and Python made it easy.",
    ],
)
def test_an_aside_neither_reopens_a_solved_puzzle_nor_becomes_its_answer(aside):
    messages = CONFIRMED + chat(f"Checker: {aside}") + THANKS
    assert replay(messages, Settled()).answer == ORCHARD[-1]["content"]
    assert replay(messages + chat("user: TERMINATE"), Keyword()).answer == ORCHARD[-1]["content"]


@pytest.mark.parametrize(
    "dissent",
    [
        "The arithmetic is correct. However, the question is about rows.",
        "189 is what the script printed, thanks. But it ignores the saplings.",
        "Well done. I'll email the insurer.",
        "Great work. But we should also price the timber.",
    ],
)
def test_dissent_or_a_promise_beside_a_verdict_stays_open(dissent):
    assert ending(CONFIRMED + chat(f"Checker: {dissent}") + THANKS, Settled())[1] == "end_of_messages"


@pytest.mark.parametrize(
    "messages",
    [
        chat(
            "user: What is 17% of 2,300, and how much is left?",
            "solver: 17% of 2,300 is 391.",
            "checker: Correct, 391. The remainder is still to be worked out.",
            "solver: Thank you for confirming!",
            "checker: You're welcome.",
            "solver: Glad to hear it.",
            "checker: Sure thing.",
        ),
        chat(
            "supplier: We can deliver at $12 each.",
            "buyer: Thank you, and I agree the quality is excellent. Our ceiling is $10.",
            "supplier: You're right that volume matters. $12 reflects our costs.",
            "buyer: That's correct, thank you. $10 is what the board approved.",
            "supplier: Understood, and thanks again.",
        ),
        chat(
            "user: Which 3 features should we build?",
            "ann: Offline mode, since 40% of complaints mention it.",
            "bob: That's correct. Dark theme is cheap and people keep asking.",
            "ann: That's right. Calendar sync would win enterprise deals.",
            "bob: Exactly right. Keyboard shortcuts delight power users.",
            "ann: Correct. Bulk export eases migrations.",
        ),
    ],
    ids=["half of the task", "an opening bid that stands", "a brainstorm with figures"],
)
def test_agreeable_words_do_not_settle_a_task_with_figures(messages):
    assert ending(messages, Settled())[1] == "end_of_messages"


def test_a_deal_is_settled_only_once_it_is_accepted():
    talks = chat(
        "host: Split the 90 shifts between your teams.",
        "ann: My team can cover 40.",
        "bo: Thanks, Ann, that's generous.",
        "ann: I appreciate that, and I agree fairness matters.",
        "bo: You're right, and thank you.",
    )
    assert ending(talks, Settled())[1] == "end_of_messages"
    assert replay(talks + chat("bo: I accept, thank you!"), Settled()).answer == "My team can cover 40."


def test_a_raw_float_is_the_figure_that_the_team_states():
    printed = chat("shell: exitcode: 0 (execution succeeded)\nCode output: 188.99999999999997")
    messages = ORCHARD[:3] + printed + chat("Checker: That confirms 189.")
    assert replay(messages + THANKS, Settled()).answer == messages[-1]["content"]


def test_that_a_puzzle_has_no_solution_is_a_result():
    messages = LACKING + chat(
        "Checker: I agree. The statement lacks the length of the trip.",
        "Math_Solver: Thank you, Checker. We are in agreement that it cannot be solved as stated.",
    )
    assert "cannot" in replay(messages + THANKS, Settled()).answer


@pytest.mark.parametrize(
    "attempt",
    [
        chat("Math_Solver: I have no access to the logbook, so we cannot calculate the distance."),
        chat("Math_Solver: The logbook was not attached, so there is not enough information."),
        [ask("logbook"), results("Error: down"), LACKING[-1]],
    ],
)
def test_a_team_that_was_shut_out_has_not_found_that(attempt):
    messages = LACKING[:1] + attempt + chat("Checker: Correct, it cannot be determined.") + THANKS
    assert ending(messages, Settled())[1] == "end_of_messages"


@pytest.mark.parametrize(
    "wrap_up",
    [
        "With that, everything is wrapped up. We looked at the 3 remaining tests and documented the situation.",
        "Here's where we stand: the patch is written, and Postgres refused it. Monday's on-call takes over.",
        "To sum up, we made 2 attempts and learned a lot. Thanks, team!",
        "You did everything that could be done, and I think we're all wrapped up here.",
        "The suite needs a database that only the administrator can start.",
    ],
)
def test_talk_does_not_make_good_a_failure(wrap_up):
    messages = FAILED + chat(f"Code_Runner: {wrap_up}", "lead: Accurate. The task is complete.") + THANKS
    assert ending(messages, Settled())[1] == "end_of_messages"


def test_a_result_does():
    by_hand = chat("Math_Solver: By hand, 189 trees are left.", "Checker: 189 is correct.")
    assert replay(ORCHARD[:1] + FAILED[1:] + by_hand + THANKS, Settled()).answer == by_hand[0]["content"]


def test_loop_stops_endless_thanks_after_a_failure():
    messages = FAILED + THANKS + chat(
        "Math_Solver: Kudos to our tireless programmer!",
        "Code_Runner: I appreciate your gracious spirit.",
        "Math_Solver: Wishing you a restful evening.",
        "Code_Runner: Farewell, dear friend.",
        "Math_Solver: Thank you for the marvellous company.",
        "Code_Runner: Goodbye, comrades.",
        "Math_Solver: Thanks for such cheerful banter.",
        "Code_Runner: Take care, tinkerer.",
        "Math_Solver: Goodbye, wizard.",
    )  # fmt: skip
    outcome = replay(messages, Settled() | Loop())
    assert (outcome.status, outcome.reason.details["rule"]) == ("fuse", "winding_down")


def test_thanks_for_a_review_are_not_the_letter_that_was_asked_for():
    messages = chat(
        "user: Write the opening of a cover letter.",
        "writer: I want the post of nurse.",
        "critic: The grammar is correct. But it needs more warmth.",
        "writer: Thank you for the thoughtful feedback!",
        "critic: You're welcome!",
        "writer: Thanks again.",
        "critic: Likewise, thank you.",
        "writer: Have a great day!",
    )
    assert ending(messages, Settled())[1] == "end_of_messages"


def test_introductions_are_not_the_task():
    introductions = chat(
        "chat_manager: Hello everyone. We have assembled a great team today to answer questions and solve tasks. "
        "In attendance are:\n\nMath_Solver: reasons.\nChecker: checks."
    )
    messages = introductions + LACKING + chat("Checker: Correct, it cannot be determined.") + THANKS
    assert replay(messages, Settled()).answer == LACKING[-1]["content"]


def test_a_retrieval_proxy_that_skips_pip_gives_no_result():
    skipped = "You MUST NOT install any packages because all the packages needed are already installed.\nNone"
    messages = chat(
        "proxy: How do I get FLAML?",
        "assistant: Install it:\n```sh\npip install flaml\n```",
        f"proxy: exitcode: 0 (execution succeeded)\nCode output: \n{skipped}",
        "assistant: TERMINATE",
    )
    assert replay(messages, Keyword()).answer == messages[1]["content"]
