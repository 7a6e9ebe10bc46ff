import pytest

from autogen_policies import ErrorLoop
from tests.loops.helpers import NAMES, batch, reason, run_code, say, stop, use


def traceback(number, source, last_line):
    return (
        "Traceback (most recent call last):\n"
        f'  File "/w/tmp_code_{number:a>32}.py", line {number + 1}, in <module>\n    {source}\n{last_line}\n'
    )


def denied(name):
    return use("download", "Error: access refused", file=name)


def test_the_same_error_counts_whatever_the_arguments():
    found = reason(ErrorLoop(), *map(denied, NAMES))
    assert str(found) == "error_loop at message 10: download failed the same way 5 times: Error: access refused"
    assert (found.details["repeats"], found.details["messages"]) == (5, [2, 4, 6, 8, 10])


def test_its_settings():
    turns = list(map(denied, NAMES))
    assert stop(ErrorLoop(2), *turns) == ("error_loop", 4)
    assert stop(ErrorLoop(None), *turns) is None
    assert stop(ErrorLoop(ignore="download"), *turns) is None
    with pytest.raises(ValueError, match="repeats is 1"):
        ErrorLoop(1)


def test_edits_that_only_move_an_exception_about_fix_nothing():
    error = "ModuleNotFoundError: No module named 'rain'"
    turns = [
        run_code(f"import rain as {x}", traceback(n, f"import rain as {x}", error), 1) for n, x in enumerate(NAMES)
    ]
    found = reason(ErrorLoop(), *turns)
    assert (found.index, found.details["pattern"]) == (10, error)


def test_bare_assertions_differ_by_their_source():
    turns = [run_code(f"test({x})", traceback(n, f"assert {x}", "AssertionError"), 1) for n, x in enumerate(NAMES)]
    assert stop(ErrorLoop(), *turns) is None


def test_an_error_whose_count_falls_is_progress():
    assert stop(ErrorLoop(), *[run_code(f"fix({n})", f"{n} failed", 1) for n in range(9, 0, -1)]) is None


def test_a_tool_that_mostly_works_may_fail_now_and_then():
    assert stop(ErrorLoop(), *[use("download", "ok", file=name) + denied(name.upper()) for name in NAMES]) is None


def test_other_reading_does_not_hide_it():
    turns = [denied(name) + use("read_file", f"about {name}", path=name) for name in NAMES]
    assert stop(ErrorLoop(), *turns) == ("error_loop", 18)


def test_a_new_edit_starts_the_count_again_but_the_same_edit_does_not():
    def attempt(patch):
        return use("edit_file", "ok", patch=patch) + use("build", "Error: build failed")

    assert stop(ErrorLoop(), *map(attempt, NAMES)) is None
    assert stop(ErrorLoop(), *[attempt("same")] * 9) == ("error_loop", 20)


def test_installing_in_new_ways_does_not_hide_an_import_that_keeps_failing():
    turns = [run_code("import rain", "No module", 1) + run_code(f"pip install {x}", x, language="sh") for x in NAMES]
    assert stop(ErrorLoop(), *turns) == ("error_loop", 18)


def test_a_batch_of_failures_counts_once():
    assert stop(ErrorLoop(), batch(*[("download", {"file": name}, "Error: refused") for name in NAMES])) is None


def test_results_whose_calls_were_trimmed_away_still_count():
    result = [{"role": "function", "name": "download", "content": "Error: refused"}]
    assert stop(ErrorLoop(), *[result] * 6) == ("error_loop", 5)


@pytest.mark.parametrize("error", ["Error 403 (forbidden)", "Failed to connect", "错误：访问被拒绝", "Ошибка доступа"])
def test_a_tool_may_report_its_failure_in_its_own_words(error):
    assert stop(ErrorLoop(), *[use("download", error, file=name) for name in NAMES]) == ("error_loop", 10)


def test_a_reviewer_who_speaks_before_the_executor_does_not_hide_it():
    def reviewed(name):
        code, output = run_code(f"import rain as {name}", "No module", 1)
        return [code, *say("reviewer", f"The alias {name} suits me."), output]

    assert stop(ErrorLoop(), *map(reviewed, NAMES)) == ("error_loop", 15)


def test_a_verdict_on_each_item_is_not_an_error():
    assert stop(ErrorLoop(), *[use("check_address", "invalid", name=name) for name in NAMES]) is None
