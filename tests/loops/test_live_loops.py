"""The default `Loop()` on real GroupChats, sync and async."""

import itertools

from autogen_policies import Guard, Keyword, Loop
from autogen_policies.testing import tool_call
from tests.loops.helpers import NAMES
from tests.rig import counting_search, ending


def run(rig, guard, user, assistant):
    rig.chat(user, rig.group(guard, [user, assistant], max_round=100))
    return guard.outcome


def test_a_blank_ping_pong_stops_within_five_laps(rig):
    replies = ["It is 3,500 metres.", "¿Decías?", "No llegó texto.", "Sigue vacío.", "¿Otra consulta?", "¿Hola?"]
    user = rig.agent("user", kind=rig.autogen.UserProxyAgent, code_execution_config=False)
    assert ending(run(rig, Guard(Loop()), user, rig.agent("assistant", replies))) == ("fuse", "stall", 10)
    assert rig.model.bill.calls == 5


def test_a_thank_you_cycle_stops_once_it_repeats_itself(rig):
    thanks = itertools.cycle(["Thanks a lot!", "I really appreciate it.", "Thank you, have a great day!"])
    welcomes = itertools.chain(["It is 3,500 metres."], itertools.cycle(["My pleasure!", "Happy to help. Take care!"]))
    outcome = run(rig, Guard(Loop()), rig.agent("user", thanks), rig.agent("assistant", welcomes))
    assert ending(outcome) == ("fuse", "stall", 7)


def executor(rig, folder):
    from autogen.coding import LocalCommandLineCodeExecutor

    return rig.agent("user", code_execution_config={"executor": LocalCommandLineCodeExecutor(work_dir=folder)})


def test_edited_code_that_fails_the_same_way_stops_within_five_laps(either, tmp_path):
    attempts = (f"Sorry.\n```python\n{chr(10) * n}import rainplot as {name}\n```" for n, name in enumerate(NAMES))
    outcome = run(either, Guard(Loop()), executor(either, tmp_path), either.agent("coder", attempts))
    assert ending(outcome) == ("fuse", "error_loop", 10)
    assert outcome.reason.details["pattern"] == "ModuleNotFoundError: No module named 'rainplot'"


def test_unchanged_code_is_refused_on_its_fourth_lap(either, tmp_path):
    code = "```python\nprint('ran', file=open('runs.txt', 'a'))\n1 / 0\n```"
    outcome = run(either, Guard(Loop()), executor(either, tmp_path), either.agent("coder", code))
    assert ending(outcome) == ("fuse", "tool_loop", 7)
    assert (tmp_path / "runs.txt").read_text().split() == ["ran"] * 3


def test_a_search_that_two_agents_repeat_runs_twice(rig):
    search, queries = counting_search()
    guard = Guard(Loop())
    rig.chat(*rig.searchers(guard, search))
    assert ending(guard.outcome) == ("fuse", "tool_loop", 5)
    assert len(queries) == 2


def test_a_polling_agent_finishes_untouched(rig):
    readings = iter([5, 5, 5, *range(10, 101, 10)])

    def status(job: int) -> str:
        return f"running {next(readings)}%"

    user = rig.agent("user")
    agent = rig.agent(
        "agent", lambda seen: "Exported. TERMINATE" if "100%" in seen.text else tool_call("status", job=7)
    )
    rig.tool(status, callers=[agent], executor=user)
    outcome = run(rig, Guard(Keyword() | Loop()), user, agent)
    assert (*ending(outcome), outcome.answer) == ("success", "keyword", 27, "Exported.")


def test_an_edit_then_test_agent_finishes_untouched(rig):
    edited = []

    def edit(path: str) -> str:
        edited.append(path)
        return "ok"

    def run_tests() -> str:
        return "20 passed" if len(edited) == 7 else "FAILED test_total"

    script = [call for name in NAMES[:7] for call in (tool_call("edit", path=name), tool_call("run_tests"))]
    user, agent = rig.agent("user"), rig.agent("agent", [*script, "Fixed. TERMINATE"])
    for tool in (edit, run_tests):
        rig.tool(tool, callers=[agent], executor=user)
    assert ending(run(rig, Guard(Keyword() | Loop()), user, agent)) == ("success", "keyword", 29)
    assert edited == NAMES[:7]
