"""What the app is told when a chat ends, and the endings that a program plans."""

import asyncio
import threading

import pytest

from autogen_policies import Budget, Finished, Guard, Keyword, restore
from tests.rig import Rig, ending, numbered

REPORT = "The report covers the three markets, and sales rose in each."


@pytest.mark.parametrize("in_group", [False, True], ids=["pair", "group"])
def test_a_chat_that_was_refused_before_any_reply_has_no_summary(rig, in_group):
    guard = Guard(Budget(tokens=1))
    if in_group:
        _, result = rig.writer_and_critic(guard)
    else:
        result = rig.chat(*rig.pair(guard, REPORT))
    assert (result.summary, guard.outcome.reason.code) == ("", "budget")


def test_the_summary_of_an_async_chat_leaves_the_event_loop_free(model):
    rig, guard, loop_turned = Rig(model, is_async=True), Guard(Keyword()), threading.Event()

    async def main():
        loop = asyncio.get_running_loop()

        def answer(request):
            if len(model.requests) == 1:
                return f"{REPORT} TERMINATE"
            loop.call_soon_threadsafe(loop_turned.set)
            return "Sales rose." if loop_turned.wait(20) else "The loop was blocked."

        user, writer = rig.pair(guard, answer)
        return await user.a_initiate_chat(writer, message="Go.", silent=True, summary_method="reflection_with_llm")

    result = asyncio.run(main())
    assert result.summary == "Sales rose."
    assert result.cost["usage_including_cached_inference"]["gpt-4o"]["total_tokens"] == model.bill.tokens


def test_a_lone_reply_is_a_planned_ending(either):
    writer = either.agent("writer", REPORT)
    for policy, status in ((Finished(), "success"), (Keyword(), "ended")):
        guard = Guard(policy).attach(writer)
        either.call(writer, "generate_reply", [{"role": "user", "content": "Write the report."}])
        assert guard.outcome.status == status
        guard.detach()
    assert (guard.outcome.reason.code, guard.outcome.partial) == ("replied", REPORT)


def test_one_question_with_a_reply_cap_of_0_is_a_planned_ending(rig):
    guard = Guard(Finished())
    rig.chat(*rig.pair(guard, REPORT, user={"max_consecutive_auto_reply": 0}))
    assert guard.outcome.answer == REPORT
    guard = Guard(Keyword())
    rig.chat(*rig.pair(guard, REPORT, user={"max_consecutive_auto_reply": 0}))
    assert ending(guard.outcome) == ("ended", "replied", 1)


def test_the_answer_may_come_from_the_history_but_not_from_a_fixed_reply_in_it(either):
    guard, fixed = Guard(Keyword()), "Carry on with the next part of the work, and name every source that you used."
    user, assistant = either.pair(guard, "TERMINATE", user={"default_auto_reply": fixed})
    history = [("user", "Write the report."), ("assistant", REPORT), ("user", fixed)]
    restore([{"role": "user", "name": name, "content": text} for name, text in history], user, assistant)
    either.chat(user, assistant, "Is that all?", clear_history=False)
    assert guard.outcome.answer == REPORT


def test_what_a_person_typed_is_marked(model, monkeypatch):
    typed, guard = iter(["Make it shorter.", "", "exit"]), Guard(Keyword())
    monkeypatch.setattr("builtins.input", lambda prompt="": next(typed))
    rig = Rig(model)
    rig.chat(*rig.pair(guard, numbered("Draft"), user={"human_input_mode": "ALWAYS"}))
    assert [message["content"] for message in guard.outcome.messages if message.get("typed")] == ["Make it shorter."]


def test_a_success_in_an_auto_pattern_prompts_nobody(either):
    either.needs_ag2()
    from autogen.agentchat.group import multi_agent_chat
    from autogen.agentchat.group.patterns import AutoPattern

    ann, bob = either.agent("ann", "I will ask Bob."), either.agent("bob", f"{REPORT} DONE")
    guard = Guard(Keyword("DONE")).attach(ann, bob)
    pattern = AutoPattern(
        ann, [ann, bob], group_manager_args={"llm_config": either.model.llm_config("selector", "bob")}
    )
    result, _, last = either.call(multi_agent_chat, "initiate_group_chat", pattern, "Write the report.")
    assert (guard.outcome.answer, last, result.chat_history[-1]["name"]) == (REPORT, bob, "bob")


@pytest.mark.parametrize("in_group", [False, True], ids=["pair", "group"])
def test_ag2s_termination_event_gives_our_reason(model, in_group):
    rig, guard = Rig(model), Guard(Budget(calls=2, hard=False))
    rig.needs_ag2()
    ann, bob = rig.agent("ann", numbered("Ann")), rig.agent("bob", numbered("Bob"))
    recipient = rig.group(guard, [ann, bob]) if in_group else guard.attach(ann, bob) and bob
    events = list(ann.run(recipient, message="Go.").events)
    reasons = [event.content.termination_reason for event in events if event.type == "termination"]
    assert (reasons, guard.outcome.reason.code) == ([str(guard.outcome.reason)], "budget")
