"""Runs in progress can be seen and stopped, and a run whose process dies is counted exactly once."""

import gzip
import itertools
import json
import multiprocessing
import os
import shutil
import signal
import sys
import threading
from pathlib import Path

import pytest

from autogen_policies import Guard, Keyword, MaxTurns
from autogen_policies.fleet import live, locks
from autogen_policies.fleet.run_line import parse_run
from autogen_policies.testing import tool_call
from tests.fleet.logs import lines_of, run_cli
from tests.rig import Rig, counting_search, numbered

needs_fork = pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork and SIGKILL")
SECRET = "hunter2"


@pytest.fixture
def log(tmp_path):
    return tmp_path / "runs.jsonl"


@pytest.fixture
def rig(model):
    return Rig(model)


def chat(rig, log, script=None, policy=None, **options):
    guard = Guard(MaxTurns(3) if policy is None else policy, log=log, **options)
    rig.chat(*rig.pair(guard, script or numbered(SECRET)), f"Guess {SECRET}.")
    return guard.outcome


def records(log):
    return [json.loads(run.line) for run in live.records_beside(log)]


def forked(work):
    child = multiprocessing.get_context("fork").Process(target=work)
    child.start()
    return child


def exit_code(work):
    (child := forked(work)).join()
    return child.exitcode


def die():
    os.kill(os.getpid(), signal.SIGKILL)


def dying_chat(rig, log, after_calls=1, last_act=die):
    """The team is built here, since the model's scripts stay in this process."""
    calls = itertools.count(1)
    guard = Guard(MaxTurns(9), log=log, on_event=lambda event: event.call and next(calls) == after_calls and last_act())
    team = rig.pair(guard, numbered("Step"))
    return lambda: rig.chat(*team)


def killed_at(step, work):
    """`work`, in a process that dies just before the given system call of those that keep the record and the log."""
    files, steps = {module.__file__ for module in (live, locks)}, itertools.count()

    def count(frame, event, function):
        is_a_step = event == "c_call" and frame.f_code.co_filename in files and function.__module__ == "posix"
        if is_a_step and next(steps) == step:
            die()

    def doomed():
        threading.setprofile(count)
        sys.setprofile(count)
        work()

    return doomed


def rotate(log):
    if log.exists():
        log.with_name("runs.jsonl.1.gz").write_bytes(gzip.compress(log.read_bytes()))
        log.unlink()


def all_lines(log):
    texts = [gzip.decompress(old.read_bytes()) for old in log.parent.glob("*.gz")]
    texts += [log.read_bytes()] if log.exists() else []
    return [json.loads(line) for text in texts for line in text.splitlines()]


def test_a_run_in_progress_has_a_record_with_no_chat_text_and_leaves_only_its_line(either, log):
    seen = []

    def look(request):
        (record,) = log.parent.glob(".runs.jsonl.live/*.json")
        seen.append((*records(log), record.read_text()))
        return f"It is {SECRET}."

    policy = MaxTurns(5) | Keyword(mode="suffix") | MaxTurns(1).watch()
    outcome = chat(either, log, look, policy, tags={"team": "a"}, log_messages=True)

    assert [(run["turns"], run["usage"]["calls"]) for run, _ in seen] == [(0, 0), (2, 1), (4, 2)]
    run, text = seen[-1]
    assert (run["run_id"], run["status"], run["tags"]) == (outcome.run_id, "running", {"team": "a"})
    assert (run["reason"]["speaker"], run["watched"][0]["code"]) == ("user", "max_turns")
    assert SECRET not in text
    assert [path.name for path in log.parent.iterdir()] == ["runs.jsonl"]


def test_stop_ends_only_that_run_and_before_its_next_tool(either, log):
    search, queries = counting_search()
    said = []

    def stop_then_search(request):
        said.append(run_cli("stop", records(log)[0]["run_id"][:6], log))
        return tool_call("search", query="tea")

    guard = Guard(MaxTurns(9), log=log)
    user, assistant = either.pair(guard, stop_then_search)
    either.tool(search, callers=[assistant], executor=user)
    either.chat(user, assistant, summary_method="reflection_with_llm")

    assert f"Run {guard.outcome.run_id} will stop" in said[0].output
    assert (guard.outcome.status, guard.outcome.reason.code) == ("stopped", "stop_requested")
    assert (queries, either.model.bill.calls) == ([], 1)
    assert chat(either, log).reason.code == "max_turns"
    assert [path.name for path in log.parent.iterdir()] == ["runs.jsonl"]

    again = run_cli("stop", guard.outcome.run_id, log)
    assert again.exit_code == 1
    assert "no run in progress" in again.output


@needs_fork
def test_a_later_run_logs_a_killed_one_with_what_it_had_spent(rig, log):
    assert exit_code(dying_chat(rig, log, after_calls=2)) == -signal.SIGKILL
    (run,), bill = records(log), rig.model.bill
    assert (run["status"], run["reason"]["code"], run["usage"]["estimated"]) == ("error", "killed", True)
    assert (run["usage"]["tokens"], run["usage"]["usd"]) == (bill.tokens, pytest.approx(bill.usd()))
    assert "over already" in run_cli("stop", run["run_id"], log).output

    later = chat(rig, log)
    assert lines_of(log)[0] == run
    assert [line["run_id"] for line in lines_of(log)] == [run["run_id"], later.run_id]
    assert [path.name for path in log.parent.iterdir()] == ["runs.jsonl"]


@needs_fork
@pytest.mark.parametrize("victim", ["the run", "whoever logs it"])
def test_a_kill_at_any_step_and_then_rotation_leave_the_run_counted_once(rig, tmp_path, victim):
    chat(rig, None)  # So that no child has to load the prices.
    reasons = set()
    for step in itertools.count():
        (folder := tmp_path / str(step)).mkdir()
        log, calls_before = folder / "runs.jsonl", rig.model.bill.calls
        if victim == "the run":
            team = rig.pair(Guard(MaxTurns(1), log=log), "Hi.")
            status = exit_code(killed_at(step, lambda team=team: rig.chat(*team)))
        else:
            exit_code(dying_chat(rig, log))
            status = exit_code(killed_at(step, lambda log=log: live.log_killed_runs(str(log))))
        rotate(log)
        counted = all_lines(log) + records(log)
        live.log_killed_runs(str(log))

        assert (all_lines(log), records(log)) == (counted, [])
        assert len(counted) == 1 or (not counted and rig.model.bill.calls == calls_before)
        reasons.update(run["reason"]["code"] for run in counted)
        if status == 0:
            break
    assert step > 10
    assert reasons == ({"killed", "max_turns"} if victim == "the run" else {"killed"})


@needs_fork
def test_among_many_processes_each_run_is_logged_once_and_none_is_taken_for_dead(rig, log):
    chat(rig, None)
    teams = [rig.pair(Guard(MaxTurns(2), log=log), "Hi.") for _ in range(4)]

    def work_and_sweep(team):
        for _ in range(10):
            rig.chat(*team)
            live.log_killed_runs(str(log))

    children = [forked(dying_chat(rig, log)) for _ in range(4)]
    children += [forked(lambda team=team: work_and_sweep(team)) for team in teams]
    taken_for_dead = set()
    while running := [child for child in children if child.is_alive()]:
        taken_for_dead.update(run.run_id for run in live.records_beside(log) if not run.is_alive)
        live.log_killed_runs(str(log))
        running[0].join(0.005)
    live.log_killed_runs(str(log))

    reasons = {line["run_id"]: line["reason"]["code"] for line in lines_of(log)}
    assert sorted(reasons.values()) == ["killed"] * 4 + ["max_turns"] * 40
    assert len(lines_of(log)) == 44
    assert {reasons[run_id] for run_id in taken_for_dead} <= {"killed"}


@needs_fork
def test_a_frozen_process_is_alive_and_a_forked_child_does_not_keep_a_dead_one_so(rig, log):
    reading, writing = os.pipe()

    def fork_and_freeze():
        if not os.fork():
            os.close(writing)
            os.kill(os.getppid(), signal.SIGSTOP)
            os._exit(len(os.read(reading, 1)))
        threading.Event().wait()

    child = forked(dying_chat(rig, log, last_act=fork_and_freeze))
    try:
        os.waitpid(child.pid, os.WUNTRACED)
        live.log_killed_runs(str(log))
        assert [run["status"] for run in records(log)] == ["running"]
        child.kill()
        child.join()
        assert [run["reason"]["code"] for run in records(log)] == ["killed"]
    finally:
        child.kill()
        os.close(writing)
        os.close(reading)


@needs_fork
def test_a_child_forked_by_a_tool_is_not_counted_in_its_parents_record(rig, log):
    client = rig.autogen.OpenAIWrapper(**rig.model.llm_config("child", "Hi."))
    seen = []

    def search(query: str) -> str:
        status = exit_code(lambda: client.create(messages=[{"role": "user", "content": query}]))
        seen.append((status, [run["usage"]["calls"] for run in records(log)]))
        return "Done."

    user, assistant = rig.pair(Guard(MaxTurns(9), log=log), tool_call("search", query="tea"))
    rig.tool(search, callers=[assistant], executor=user)
    rig.chat(user, assistant, max_turns=2)
    assert seen == [(0, [1])]


def test_a_run_goes_on_and_is_logged_where_it_can_keep_no_record(rig, log, caplog):
    def clear_away(request):
        shutil.rmtree(log.with_name(".runs.jsonl.live"), ignore_errors=True)
        return "Hi."

    chat(rig, log, clear_away)
    log.with_name(".runs.jsonl.live").write_text("in the way")
    chat(rig, log), chat(rig, log)
    assert [line["reason"]["code"] for line in lines_of(log)] == ["max_turns"] * 3
    assert caplog.text.count("cannot be seen or stopped") == 1


@pytest.mark.parametrize("version", [1, 2])
def test_a_version_1_record_is_read_and_a_newer_one_is_left_alone(log, version, caplog):
    """The sample is as version 1 wrote it, and is never edited or made again."""
    sample = (Path(__file__).parent / "frozen" / "live-v1.json").read_text()
    (folder := log.with_name(".runs.jsonl.live")).mkdir()
    record = folder / f"0123456789abcdef.{json.loads(sample.splitlines()[0])['run_id']}.json"
    record.write_text(sample.replace('"version":1', f'"version":{version}'))
    live.log_killed_runs(str(log))

    if version == 2:
        assert (records(log), record.exists(), log.exists()) == ([], True, False)
        assert "upgrade autogen_policies" in caplog.text
        return
    run = parse_run(log.read_text()).fields
    assert (run.status, run.reason.code, run.reason.speaker, run.turns) == ("error", "killed", "user", 2)
    assert (run.usage.calls, run.usage.estimated, run.tags) == (2, True, {"prompt": "v2"})
    assert (run.watched[0].code, len(run.job_id)) == ("max_turns", 32)


def test_a_record_that_grows_while_it_is_read_keeps_its_cost(log):
    sample = (Path(__file__).parent / "frozen" / "live-v1.json").read_text()
    (folder := log.with_name(".runs.jsonl.live")).mkdir()
    (folder / "owner.run.json").write_text(sample + '":[]}\n')

    assert [run["usage"]["usd"] for run in records(log)] == [0.0001425]
