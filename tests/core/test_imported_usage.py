from autogen_policies import Budget, Handoff, replay

TASK = {"role": "user", "content": "Go."}
USAGE = {"prompt_tokens": 10, "completion_tokens": 5, "calls": 2, "usd": 0.25}
REPLY = {"role": "user", "name": "writer", "content": "Hi.", "usage": USAGE}


def test_a_message_may_sum_up_several_calls_and_their_cost():
    assert replay([TASK, *[REPLY] * 9], Budget(calls=4)).reason.index == 2
    assert replay([TASK, *[REPLY] * 9], Budget(usd=0.75)).reason.index == 3


def test_a_recording_may_end_on_its_handoff():
    outcome = replay([TASK, {**REPLY, "handoff": "user"}], Handoff("user"))
    assert (outcome.reason.index, outcome.answer) == (1, "Hi.")
