"""What `Loop` adds to its three parts, each rule beside the real work that resembles it."""

import json
import pickle
import tracemalloc

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from autogen_policies import ErrorLoop, Loop, Stall, ToolLoop, replay
from autogen_policies.core.reader import Reader
from autogen_policies.policies.loops import THRESHOLDS, detector
from autogen_policies.wording.progress import Progress
from tests.loops.helpers import NAMES, batch, block, chat, dialogue, reason, run_code, say, stop, use
from tests.loops.kinds import STEPS

HITS = [f"- {name}: a tree of the temperate woods, described at some length in the county flora" for name in NAMES]


def rule(*turns):
    found = reason(Loop(), *turns)
    return found and (found.details["rule"], found.index)


@pytest.mark.parametrize(
    ("turn", "laps"),
    [
        (use("webSearch", "[]", q="x"), 3),
        (use("read_sensor", "20.1"), 4),
        (use("send_email", "sent", to="x"), 4),
        (run_code("print(1)", "1"), 4),
        (use("job_status", "the same"), 5),
        (use("get_job", "running, 40%"), 5),
        (use("search", "Error: rate limit"), 5),
        (use("frobnicate", "ok"), 5),
    ],
    ids=["search", "read", "write", "code", "poll by name", "poll by result", "retry", "unknown"],
)
def test_a_cycle_gets_as_many_laps_as_could_be_of_use(turn, laps):
    assert rule(*[turn] * 9) == ("cycle", 2 * laps - 1)


def test_a_poll_may_stand_still_for_a_while():
    assert rule(*[use("get_job", f"{n}%") for n in (10, 10, 10, 50, 50, 50, 90, 90, 100)]) is None


def test_one_lookup_for_each_new_question_is_work_unless_it_finds_nothing():
    def turns(result):
        return [use("get_menu", result) + dialogue(f"We have {x} tea.", f"And what about {x} cake?") for x in NAMES]

    assert rule(*turns("tea, cake")) is None
    assert rule(*turns("[]")) == ("cycle", 13)


def test_old_calls_in_no_order_are_a_loop():
    turns = [use("open", f"page {name}", page=name) for name in "abcacbbacabcbaccab"]
    assert rule(*turns) == ("rerun", 30)


def test_a_cycle_of_any_length_is_a_loop():
    assert rule(*[use("open", f"page {name}", page=name) for name in NAMES] * 6) == ("rerun", 2 * (4 * 12 + 12))


@pytest.mark.parametrize(
    ("result", "between", "expected"),
    [
        ("FAILED test_total", "read_file", ("same_error", 18)),
        ("2 failed, 8 passed", "grep", ("same_error", 18)),
        ("FAILED", "read_file", ("rerun", 18)),
        ("FAILED test_total", "apply_patch", None),
        ("FAILED test_total", "shell", None),
        ("10 passed, 0 failed", "read_file", None),
    ],
)
def test_only_reading_between_failures_repairs_nothing(result, between, expected):
    assert rule(*[use("run_tests", result) + use(between, "ok", path=name) for name in NAMES]) == expected


def test_a_call_that_was_refused_for_good_is_not_worth_a_sixth_try():
    turns = [use("pay", "Error: card not found", card=7) + use("get_user", name, id=name) for name in NAMES]
    assert stop(Loop(), *turns) == ("error_loop", 18)


@pytest.mark.parametrize(
    ("results", "expected"),
    [
        ([f"It is 12:{n:02}" for n in range(50)], ("ticking", 59)),
        ([f"{n}%" for n in range(90)], None),
        ([f"{90 - n} to go" for n in range(90)], None),
        ([f"{a} {b}" for a in NAMES for b in NAMES], None),
    ],
    ids=["clock", "percent", "countdown", "queue"],
)
def test_one_call_whose_numbers_near_no_end_has_a_ceiling(results, expected):
    assert rule(*[use("next", result) for result in results]) == expected


@pytest.mark.parametrize(
    ("tries", "error", "expected"),
    [
        ("aba", "Error: no seats", ("dead_end", 6)),
        ("abb", "Error: no seats", ("dead_end", 6)),
        ("abcd", "Error: no seats", None),
        ("aaa", "Error: no seats", None),
        ("abab", "Error: timed out", None),
    ],
    ids=["going back", "stuck", "new each time", "straight retry", "passing"],
)
def test_a_write_that_was_turned_down_is_tried_again(tries, error, expected):
    assert rule(*[use("book_flight", error, flight=flight) for flight in tries]) == expected


@pytest.mark.parametrize("wrap", [str, json.dumps], ids=["plain", "inside JSON"])
def test_reworded_searches_that_only_shuffle_old_hits_are_a_loop(wrap):
    pages = [HITS, *[[HITS[0], HITS[n], HITS[n - 1], HITS[-1]] for n in range(2, 11)]]
    turns = [use("search", wrap("\n".join(page)), q=" ".join(NAMES[: n + 1])) for n, page in enumerate(pages)]
    assert rule(*turns) == ("dead_end", 14)


def test_the_same_long_answer_for_each_item_or_write_is_work():
    assert rule(*[use("check_host", HITS[0] * 2, host=name) for name in NAMES]) is None
    assert rule(*[use("write", HITS[0] * 2, text=" ".join(NAMES[:n])) for n in range(12)]) is None
    assert rule(*[run_code(f"tidy({NAMES[:n]})", HITS[0] * 2) for n in range(12)]) is None


@pytest.mark.parametrize(
    ("reply", "expected"),
    [
        ("[('Paris',)]", ("dead_end", 10)),
        ("sh: 1: tree: command not found", ("dead_end", 8)),
        ("next", None),
        ("Sieht gut aus, bitte mit dem nächsten Teil weitermachen.", None),
        ("20 passed [100%]", None),
    ],
)
def test_reworked_code_that_draws_the_same_output(reply, expected):
    turns = [
        block("SELECT city FROM t ORDER BY " + ", ".join(NAMES[:n]), "sql") + say("db", reply) for n in range(1, 9)
    ]
    assert rule(*turns) == expected


@pytest.mark.parametrize(("errors", "expected"), [("aaaa", 8), ("abab", 8), ("abcaa", 10), ("abcadefg", None)])
def test_errors_in_plain_text_are_a_dead_end_once_half_are_old(errors, expected):
    turns = [say("agent", f"Run {x}") + say("db", f"Error: no table {e}") for x, e in zip(NAMES, errors, strict=False)]
    assert rule(*turns) == (expected and ("dead_end", expected))
    assert stop(Loop(ignore="code"), *turns) is None


@pytest.mark.parametrize("result", ["running", "Error: no such job", HITS[0] * 2])
def test_an_ignored_tool_is_exempt_from_every_part(result):
    turns = [use("set_job", result) + say("assistant", "Still waiting.") + say("user", "")] * 40
    assert stop(Loop(), *turns) is not None
    assert stop(Loop(ignore="set_job"), *turns) is None


@pytest.mark.parametrize(
    ("turns", "tools"),
    [
        ([use("ls", "a.txt") + use("cat", "hello")] * 9, ["ls", "cat"]),
        ([use("open", name, page=name) for name in "abcacbbacabcbaccab"], ["open"]),
        ([use("clock", f"12:{n:02}") for n in range(40)], ["clock"]),
        ([run_code(f"x = 1\nprint(x.{name})", "None") for name in NAMES], ["code"]),
    ],
    ids=["cycle", "rerun", "ticking", "dead_end"],
)
def test_a_tool_loop_names_its_tools_without_quoting_the_chat(turns, tools):
    details = reason(Loop(), *turns).to_dict(quotes=False)["details"]
    assert (details["tools"], "pattern" in details) == (tools, False)


def test_prods_that_draw_each_step_that_the_task_lists_are_work():
    messages = dialogue(" ".join(STEPS), *(text for step in STEPS for text in (f"Finished: {step}", "Go on.")))
    assert replay(messages, Loop()).status == "ended"


def test_long_messages_that_come_back_add_nothing():
    pages = [" ".join(HITS[n:] + HITS[:n]) + f" Signed, {name}." for n, name in enumerate(NAMES[:3])]
    assert rule(dialogue(*pages * 4)) == ("nothing_new", 9)


def test_calls_in_a_nested_chat_do_not_part_a_call_from_its_result():
    check, outer = ErrorLoop(2).start(None), Reader()
    outer.skip_task()
    stops = []
    for name in NAMES[:2]:
        call, result = use("research", "Error: gave up")
        inner = Reader(nested=True)
        check(outer.read(call, 1))
        for raw in chat(use("search", name, q=name)):
            check(inner.read(raw, 1))
        stops.append(check(outer.read(result, 2)))
    assert [found and found.details["tool"] for found in stops] == [None, "research"]


@pytest.mark.parametrize("policy", [ToolLoop(4, 2, "a"), ErrorLoop(ignore=["a", "b"]), Stall(9), Loop("a")], ids=repr)
def test_policies_are_values(policy):
    assert pickle.loads(pickle.dumps(policy)) == policy == eval(repr(policy))


def test_memory_stays_flat_however_long_the_chat():
    progress, reader = Progress(), Reader()
    check = detector(THRESHOLDS, progress)

    def held_after(numbers):
        for n in numbers:
            page = "\n".join(f"line {line} of page {n}" for line in range(20))
            remark = ". ".join(f"Sentence {line} of part {n}" for line in range(20))
            for raw in use("read", page, page=n) + use(f"set_{n}", f"Error: {n}") + say("writer", remark):
                progress.hear(message := reader.read(raw, n))
                assert check(message) is None
        return tracemalloc.get_traced_memory()[0]

    tracemalloc.start()
    try:
        early = max(held_after(range(start, start + 10)) for start in range(0, 420, 10))
        late = held_after(range(420, 900))
    finally:
        tracemalloc.stop()
    assert late < 1.2 * early


@pytest.mark.parametrize("unit", ["a1", "9", " ", '  File "x"\n', '  File "', "```\n", ". ", "谢"])
def test_megabyte_messages_are_compared_whole(unit):
    text = unit * (1_000_000 // len(unit))
    assert stop(ToolLoop(2), use("f", "x", a=text + "a"), use("f", "x", a=text + "b")) is None
    assert stop(Loop(), *[use("save", "Error: invalid\n" + text, n=n) for n in range(5)]) == ("error_loop", 10)


TEXTS = (
    st.sampled_from(["", "ok", "Error: x", "Thanks!", "```sh\nls\n```", "exitcode: 1 (execution failed)"]) | st.text()
)
USES = st.tuples(st.sampled_from(["get", "set", "wait", ""]), TEXTS, TEXTS)
TURNS = st.builds(say, st.sampled_from("ab"), TEXTS) | st.lists(USES, min_size=1, max_size=3).map(lambda u: batch(*u))


@settings(max_examples=150, derandomize=True, deadline=None)
@given(st.lists(TURNS, min_size=1, max_size=4))
def test_whatever_is_repeated_for_ever_is_stopped_with_evidence(lap):
    outcome = replay(chat(*lap * 12), Loop())
    assert outcome.status == "fuse"
    details = json.loads(json.dumps(outcome.reason.details))
    assert details["repeats"] >= 3
    assert 0 < min(details["messages"]) <= max(details["messages"]) <= outcome.reason.index
