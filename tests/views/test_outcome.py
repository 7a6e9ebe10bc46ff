"""What an outcome shows of itself in a notebook."""

import subprocess
import sys

import pytest

from autogen_policies import Approve, Budget, Guard, JsonDone, Keyword, Loop, MaxMessages, MaxTurns, ToolLoop, replay
from autogen_policies.testing import tool_call
from tests.views.helpers import MARKUP, Page, chat_of, looping_chat, said, shown


def bottom(attributes):
    return float(attributes["style"].rpartition("bottom:")[2].rstrip("%"))


def test_a_plain_import_is_enough_and_loads_the_views_only_when_asked():
    program = """
import sys
import autogen_policies
outcome = autogen_policies.replay([{"content": "Count."}, {"content": "14. TERMINATE"}], autogen_policies.Keyword())
assert "autogen_policies.views" not in sys.modules
assert "Finished, with an answer" in outcome._repr_html_()
assert not {"ipywidgets", "IPython", "autogen"} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", program], check=True)


def test_a_success_shows_its_verdict_policy_and_answer():
    page = shown(replay([*chat_of(2), said("critic", '{"status": "complete", "n": 7}')], JsonDone() | MaxTurns(9)))
    [verdict] = page["verdict"]
    assert verdict.startswith("Finished, with an answer success json_done at message 2:")
    assert verdict.endswith("JsonDone() | MaxTurns(9)")
    assert 'Answer {"status": "complete", "n": 7}' in page["section"]
    assert page.numbers("stop") == [2]


def test_a_fuse_shows_no_answer_and_each_total_beside_its_cap():
    page = shown(replay(chat_of(9), MaxTurns(4) | Budget(tokens=1000)))
    assert page["title"] == ["Cut off, with no answer"]
    assert not [section for section in page["section"] if section.startswith("Answer")]
    assert page["tile"][:4] == ["Turns 4 of 4", "Model calls 4", "Tokens 400 of 1,000", "Cost no price"]
    assert page["spender"] == ["writer 2 calls 200", "critic 2 calls 200"]


def test_the_repeats_and_the_stop_of_a_loop_are_marked():
    page = shown(replay(looping_chat(), ToolLoop()))
    assert [text.split()[0] for text in page["message"] if "repeated" in text] == ["1", "3", "5"]
    assert page.numbers("stop") == [5]
    assert page["note"] == ['Stopped here: search(query="AI safety") 3 times']


def test_nudges_and_watched_policies_are_marked_where_they_fired():
    page = shown(replay(chat_of(8), MaxTurns(2).watch() | MaxTurns(3).nudge()))
    assert page.numbers("marked") == [2, 3, 6]
    assert [note.split(":")[0] for note in page["note"]] == ["Would have stopped here", "Nudged here", "Stopped here"]


def test_the_curve_and_the_limit_share_one_scale():
    page = shown(replay(chat_of(5), Budget(tokens=1000)))
    [limit] = map(bottom, page.attributes("level"))
    assert [bottom(dot) / limit for dot in page.attributes("dot")] == pytest.approx([0.1, 0.2, 0.3, 0.4], abs=0.001)
    assert page["level"] == ["limit 1,000"]


def test_a_far_limit_is_named_without_flattening_the_curve():
    page = shown(replay(chat_of(5), Budget(usd=50), model="gpt-4o"))
    assert page["limit"] == ["↑ limit $50.00, off the chart"]
    assert bottom(page.attributes("here")[0]) > 90


def test_the_curve_follows_the_budget_that_is_nearest_to_spent():
    page = shown(replay(chat_of(5), Budget(usd=50, tokens=10_000, calls=5), model="gpt-4o"))
    assert "Calls so far by message" in page["heading"]
    assert page["level"] == ["limit 5"]


def test_a_watched_budget_is_not_drawn_as_a_limit():
    assert shown(replay(chat_of(5), Budget(tokens=1000).watch()))["limit"] == []


def test_an_estimate_says_so():
    assert shown(replay(looping_chat(), Loop()))["tile"][2].startswith("Tokens, estimated")


def test_a_live_run_shows_the_whole_bill_with_the_selector_and_the_summary(either):
    guard = Guard(MaxTurns(2), tags={"prompt": "v2"})
    agents = [either.agent("ann", "One."), either.agent("bob", "Two."), either.agent("cat", "Three.")]
    manager = either.group(guard, agents, select="auto", selector=["ann", "bob"])
    either.chat(either.agent("user"), manager, summary_method="reflection_with_llm")
    page, bill = shown(guard.outcome), either.model.bill
    assert bill.calls == 5
    assert f"Tokens {bill.tokens:,}" in page["tile"]
    assert len(page["spender"]) == len(guard.outcome.usage.by_agent) > 2
    assert page.attributes("here")[0]["title"].startswith(page["tile"][3].removeprefix("Cost "))
    assert "prompt=v2" in page["pill"]


def test_a_run_that_failed_shows_the_error(either):
    guard = Guard(MaxTurns(2))
    user, assistant = either.pair(guard, "Hello.")
    assistant.register_reply([user], lambda *args, **kwargs: 1 / 0, position=2)
    with pytest.raises(ZeroDivisionError):
        either.chat(user, assistant)
    assert shown(guard.outcome)["verdict"][0].startswith("Failed, with no answer error")


def test_a_call_that_was_not_approved_is_not_shown_as_a_failure(either):
    guard = Guard(Keyword() | Approve("refund", ask=lambda call: "Over the limit."))
    user, assistant = either.pair(guard, [tool_call("refund"), "It needs a manager. TERMINATE"])
    user.register_function({"refund": lambda: "Paid."})
    either.chat(user, assistant)
    assert shown(guard.outcome)["message"][2] == "2 user result not approved Over the limit."


def test_a_call_that_waits_for_approval_is_shown_with_its_id_and_its_arguments(either):
    guard = Guard(Keyword() | Approve("refund"))
    user, assistant = either.pair(guard, [tool_call("refund", usd=900)])
    user.register_function({"refund": lambda usd: "Paid."})
    either.chat(user, assistant)
    [call], page = guard.outcome.pending, shown(guard.outcome)
    assert page["title"] == ["Stopped for approval"]
    assert page["pending"] == [f'assistant asks to run refund {call.id} {{"usd": 900}}']


def test_a_long_chat_keeps_its_ends_and_its_marks_and_stays_small():
    html = replay(chat_of(2000), MaxMessages(2000) | MaxTurns(900).watch())._repr_html_()
    page = Page(html)
    assert page.numbers("message") == [0, 1, 2, 900, 901, *range(1994, 2000)]
    assert [gap.split(".")[0] for gap in page["gap"]] == [
        "897 more messages, 3 to 899",
        "1,092 more messages, 902 to 1,993",
    ]
    assert len(html) < 30_000


def test_a_chat_of_middling_length_is_folded_but_all_there():
    page = shown(replay(chat_of(40), Keyword()))
    assert page.numbers("message") == list(range(40))
    assert page["gap"] == ["31 more messages, 3 to 33"]


def test_a_huge_message_keeps_its_beginning_and_its_end():
    html = replay([*chat_of(1), said("writer", "Start " + "x" * 1_000_000 + " finish")], Keyword())._repr_html_()
    full = Page(html)["text"][-1]
    assert full.startswith("Start x")
    assert full.endswith("x finish")
    assert "996,013 characters not shown" in full
    assert len(html) < 30_000


@pytest.mark.parametrize("text", ["{0}\n\nDONE", "{0}DONE {0}", "DONE {0}"])
def test_a_long_message_is_folded_around_its_stop_word(text):
    page = shown(replay([*chat_of(2), said("critic", text.format("word " * 2000))], Keyword("DONE", mode="substring")))
    preview = page["long"][-1].partition("Show more")[0]
    assert ("DONE" in preview, len(preview) < 600) == (True, True)


def test_many_agents_are_summed_into_a_last_row():
    page = shown(replay([*chat_of(1), *(said(f"agent{n}", "Hi.", n) for n in range(1, 11))], Keyword()))
    assert page["spender"][0] == "agent10 1 call 10"
    assert page["spender"][5:] == ["5 others 5 calls 15"]


@pytest.mark.parametrize("messages", [[], [{}], [{"role": "system", "content": "Be brief."}]], ids=repr)
def test_a_chat_with_nothing_in_it_still_has_a_verdict(messages):
    page = shown(replay(messages, Keyword() | Budget(tokens=5)))
    assert page["title"] == ["Ended before any policy fired"]
    assert len(page["message"]) == len(messages)


def test_each_kind_of_message_says_what_it_is():
    messages = [
        {"role": "system", "content": "Be brief."},
        {"role": "user", "content": [{"type": "image_url", "image_url": {"url": "cat.png"}}]},
        *looping_chat(result="Error: down")[1:3],
        {"role": "assistant", "content": None, "usage": {"prompt_tokens": 0}},
    ]
    texts = shown(replay(messages, Keyword()))["message"]
    assert texts[:2] == ["0 system Be brief.", "1 user task (an image or other media)"]
    assert texts[2].endswith('search({"query": "AI safety"})')
    assert texts[3:] == ["3 user result failed Error: down", "4 assistant (empty) Ended here: no policy fired"]


def test_markup_in_a_chat_adds_no_element():
    def outcome(text):
        return replay([*looping_chat(text, text, text)[:3], said(text, f"{text} DONE")], Keyword("DONE", text))

    page = shown(outcome(MARKUP))
    assert page.tags == shown(outcome("plain")).tags
    assert MARKUP in page["text"]


def test_characters_that_cannot_be_shown_are_spelled_out():
    html = replay([*chat_of(1), said("writer", "a\ud83d b\x1b[31m c\u202e 日本語")], Keyword())._repr_html_()
    assert Page(html.encode().decode())["text"][-1] == r"a\ud83d b\x1b[31m c\u202e 日本語"


def test_a_stop_word_with_no_answer_before_it_is_not_said_to_have_fired_no_policy():
    ended = replay([said("user", "Go."), said("writer", "TERMINATE")], Keyword())
    assert (ended.reason.code, shown(ended)["title"]) == ("no_answer", ["Ended, with no answer"])
