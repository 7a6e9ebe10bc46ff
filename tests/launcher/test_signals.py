"""The command keeps its signals and its exit status, and what a dying process has spent is not lost."""

import os
import signal
import sys

import pytest

COUNTS_SIGNALS = """
import signal, sys
signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())
print(input(), flush=True)
while (number := signal.sigtimedwait(signal.valid_signals(), 60).si_signo) != signal.SIGUSR1:
    print(int(number), flush=True)
sys.exit(7)
"""
NOT_PASSED_ON = ("SIGKILL", "SIGSTOP", "SIGCHLD", "SIGPIPE", "SIGXFSZ")


def test_each_signal_reaches_the_command_once_whether_sent_to_the_launcher_or_the_group(launcher):
    process = launcher.start(sys.executable, "-c", COUNTS_SIGNALS)
    print("typed", file=process.stdin, flush=True)
    assert process.stdout.readline() == "typed\n"
    numbers = signal.valid_signals() - {signal.SIGUSR1, *(getattr(signal, name) for name in NOT_PASSED_ON)}
    to_the_group = [(os.killpg, number) for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGWINCH)]
    one_by_one = [(os.kill, number) for number in sorted(numbers, reverse=True)]
    for send, number in [*to_the_group, *one_by_one]:
        send(process.pid, number)
        assert process.stdout.readline() == f"{int(number)}\n"
    process.send_signal(signal.SIGUSR1)
    assert process.stdout.read() == ""
    assert launcher.finish(process).returncode == 7


def test_ctrl_z_suspends_the_launcher_with_its_command(launcher):
    # A group whose parent is in another session cannot be suspended, so this stands in for the user's shell.
    shell = """
import os, signal, subprocess, sys
job = subprocess.Popen(sys.argv[1:], preexec_fn=os.setpgrp, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
job.stdout.readline()
os.killpg(job.pid, signal.SIGTSTP)
print(os.WIFSTOPPED(os.waitpid(job.pid, os.WUNTRACED)[1]))
os.killpg(job.pid, signal.SIGCONT)
print(job.communicate(b"resumed")[0].decode(), job.returncode)
"""
    command = (*launcher.command, "sh", "-c", "echo; exec cat")
    assert launcher.run(sys.executable, "-c", shell, *command, launched=False).stdout == "True\nresumed 0\n"


@pytest.mark.parametrize(
    ("send", "number", "shell", "code"),
    [
        (os.kill, signal.SIGTERM, (), "terminated"),
        (os.killpg, signal.SIGHUP, ("sh", "-c", '"$@"; true', "sh"), "terminated"),
        (os.killpg, signal.SIGINT, (), "keyboard_interrupt"),
    ],
    ids=["term", "hup-under-a-shell", "ctrl-c"],
)
def test_a_signal_ends_the_run_with_its_line_and_then_the_command(launcher, model, send, number, shell, code):
    program = "import team; team.chat('hang', max_tokens=200); print('went on')"
    process = launcher.start("--total-usd", "1", "--log", "runs.jsonl", *shell, sys.executable, "-c", program)
    launcher.wait_for(lambda: model.bill.calls == 2)
    send(process.pid, number)
    done = launcher.finish(process)

    (run,) = launcher.log()
    assert (done.returncode, done.stdout) == (-number, "")
    assert (run["status"], run["reason"]["code"], run["usage"]["calls"]) == ("stopped", code, 2)
    assert run["usage"]["usd"] >= model.bill.usd()
    assert f"1 stopped ({code} 1)" in done.stderr
    assert "(estimated); the cap was $1.00" in done.stderr


def test_a_killed_process_leaves_a_bill_that_does_not_read_as_whole(launcher, model):
    program = """
import multiprocessing, os, signal, time, team
for _ in range(20):  # The guard's handler must not swallow a signal that comes in the middle of a fork.
    child = multiprocessing.get_context("fork").Process(target=time.sleep, args=(60,))
    child.start(), child.terminate(), child.join()
    assert child.exitcode == -signal.SIGTERM
replaced = signal.signal(signal.SIGTERM, lambda *details: callable(replaced) and replaced(*details))
signal.raise_signal(signal.SIGTERM)
print(os.getpid(), flush=True)
team.chat("hang")
"""
    process = launcher.start("--log", "runs.jsonl", sys.executable, "-c", program)
    launcher.wait_for(lambda: model.bill.calls == 2)
    os.kill(int(process.stdout.readline()), signal.SIGKILL)
    done = launcher.finish(process)

    (run,) = launcher.log()
    assert (done.returncode, run["reason"]["code"], run["usage"]["calls"]) == (-signal.SIGKILL, "killed", 1)
    assert "1 run in 1 process: 1 unfinished" in done.stderr
    assert "bill: at least 1 call, " in done.stderr


def test_a_chat_that_is_left_on_a_daemon_thread_ends_with_its_line(launcher, model):
    program = "import team, threading; threading.Thread(target=team.chat, args=['hang'], daemon=True).start(); input()"
    process = launcher.start("--log", "runs.jsonl", sys.executable, "-c", program)
    launcher.wait_for(lambda: model.bill.calls == 2)
    done = launcher.finish(process, stdin="\n")

    (run,) = launcher.log()
    assert (done.returncode, run["reason"]["code"], run["usage"]["calls"]) == (0, "terminated", 2)
    assert "unfinished" not in done.stderr


def test_a_process_that_outlives_the_command_keeps_the_bill_from_reading_as_whole(launcher):
    program = """
import os, sys, team
has_chatted, tell = os.pipe()
if os.fork():
    os.read(has_chatted, 1)
else:
    team.chat("Hi")
    os.write(tell, b"y")
    sys.stdin.read()
"""
    process = launcher.start(sys.executable, "-c", program)
    assert process.wait(240) == 0
    summary = launcher.finish(process).stderr

    assert "bill: at least 2 calls" in summary
    assert "a process outlived the command" in summary
