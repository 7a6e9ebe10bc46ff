"""What the launcher adds to a Python's start, and a live record to a chat: python benchmarks/launcher.py

The figures are CPU time. AutoGen's own import varies by more than the launcher adds, so what it adds is timed directly.
"""

import contextlib
import functools
import gc
import io
import multiprocessing
import os
import resource
import shutil
import statistics
import subprocess
import sys
import sysconfig
import tempfile
import time
import venv

from autogen_policies import Budget, Guard, Keyword, Loop
from autogen_policies.fleet.run_log import RunLog
from autogen_policies.launcher.startup.sitecustomize import VARIABLE, path_with_startup
from autogen_policies.testing import ScriptedModel

ROUNDS, SHORT, LONG = 5, 10, 100
LAUNCHER = [sys.executable, "-m", "autogen_policies", "run"]
TIMED_IMPORT = """
import sys, time
hook = sys.meta_path[0].find_spec.__globals__
guard, seconds = hook["_imported"], []
def timed(module):
    before = time.process_time()
    guard(module)
    seconds.append(time.process_time() - before)
hook["_imported"] = timed
import autogen
print(time.process_time() - sum(seconds), sum(seconds))
"""


def cpu_seconds(command, **environment):
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    subprocess.run(command, env={**os.environ, **environment}, check=True, capture_output=True)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def inert_pth(folder, pairs=200):
    """The median ratio of neighbouring starts, in two empty environments of which one has this package's .pth file."""
    packages = sysconfig.get_path("purelib")
    for name in ("without", "with"):
        venv.create(os.path.join(folder, name), symlinks=True)
    inside = os.path.join(folder, "with", os.path.relpath(packages, sys.prefix))
    shutil.copy(os.path.join(packages, "autogen_policies.pth"), inside)
    without, with_pth = ([os.path.join(folder, name, "bin", "python"), "-c", ""] for name in ("without", "with"))
    times = [(cpu_seconds(without), cpu_seconds(with_pth)) for _ in range(pairs)]
    return statistics.median(b - a for a, b in times), statistics.median(b / a for a, b in times)


def start_up(folder):
    idle = [sys.executable, "-c", ""]
    inherited = {VARIABLE: os.path.join(folder, "notes"), "PYTHONPATH": path_with_startup(os.environ.get("PYTHONPATH"))}
    timed = subprocess.run([*LAUNCHER, sys.executable, "-c", TIMED_IMPORT], check=True, capture_output=True)
    own = cpu_seconds([*LAUNCHER, "true"])
    return cpu_seconds(idle), cpu_seconds(idle, **inherited), own, *map(float, timed.stdout.split())


def serve(connection):
    with ScriptedModel(f"Finding {number}, in other words each time." for number in range(10**9)) as model:
        connection.send(model.llm_config())
        connection.recv()


def chat_seconds(agents, calls, **options):
    guard = Guard(Keyword() | Loop().watch() | Budget(usd=100), **options).attach(*agents)
    gc.collect(0)
    began = time.process_time()
    agents[0].initiate_chat(agents[1], message="Begin.", max_turns=calls // 2 + 1, silent=True)
    seconds = time.process_time() - began
    guard.detach()
    assert guard.outcome.usage.calls > calls
    return seconds


def live_record(log, calls, pairs):
    """The median ratio of neighbouring chats: one with `log=`, and one that writes the same line and has no record."""
    import autogen

    near, far = multiprocessing.Pipe()
    server = multiprocessing.Process(target=serve, args=(far,))
    server.start()
    try:
        config = near.recv()
        agents = [autogen.ConversableAgent(name, llm_config=config, human_input_mode="NEVER") for name in "ab"]
        with contextlib.redirect_stdout(io.StringIO()):
            line_only = RunLog(log, with_messages=False).write
            chat = functools.partial(chat_seconds, agents, calls)
            times = [(chat(on_stop=line_only), chat(log=log)) for _ in range(pairs)]
    finally:
        near.send("stop")
        server.join()
    return statistics.median(recorded / plain for plain, recorded in times)


def main():
    with tempfile.TemporaryDirectory() as folder:
        rounds = [start_up(folder) for _ in range(ROUNDS)]
        bare, hooked, own, autogen, guard = map(min, zip(*rounds, strict=True))
        inert, inert_ratio = inert_pth(folder)
        log = os.path.join(folder, "runs.jsonl")
        short, long = live_record(log, SHORT, pairs=150), live_record(log, LONG, pairs=41)
    rows = [
        (f"A Python outside the launcher, {inert * 1000:+.2f} ms", inert_ratio, 1.05),
        (f"A Python under it that imports nothing, {(hooked - bare) * 1000:+.1f} ms", hooked / bare, 1.5),
        (f"A command that imports AutoGen, {own + guard:+.2f} s", 1 + (own + guard) / autogen, 1.25),
        (f"A logged chat of {LONG} turns, with its live record", long, 1.03),
        (f"One of {SHORT} turns, where making the record counts for more", short, 1.1),
    ]
    for label, ratio, most in rows:
        print(f"{label}: {ratio:.3f}x (at most {most}x)")
    return any(ratio > most for _, ratio, most in rows)


if __name__ == "__main__":
    sys.exit(main())
