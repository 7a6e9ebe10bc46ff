import json
import os
import re
import signal
import subprocess
import sys
import time
import zlib
from contextlib import suppress
from pathlib import Path

import pytest

from autogen_policies.testing import Reply, tool_call

PROGRAMS = Path(__file__).parent / "programs"
PATIENCE_SECONDS = 240


def answer(request):
    """The same request always gets the same answer, whatever the order in which they come."""
    if tool := re.fullmatch(r"Use (\w+)\.", request.messages[-1].get("content") or ""):
        return tool_call(tool[1], topic="tea")
    if "hang" in request.text and "Go on." in request.text:
        return Reply("Too late.", delay_seconds=PATIENCE_SECONDS)
    return Reply(f"Finding {zlib.crc32(request.text.encode())}.", completion_tokens=100)


class Launcher:
    """Runs `autogen-policies run` as a shell would, in a process group of its own."""

    command = (sys.executable, "-m", "autogen_policies", "run")

    def __init__(self, model, folder):
        self.folder = folder
        self.temporary = folder / "tmp"
        self.temporary.mkdir()
        self.started = []
        self.environment = {
            **os.environ,
            "MODEL_CONFIG": json.dumps(model.client_config(script=answer)),
            "PYTHONPATH": os.pathsep.join(filter(None, [str(PROGRAMS), os.environ.get("PYTHONPATH")])),
            "TMPDIR": str(self.temporary),
        }

    def start(self, *arguments, launched=True):
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        words = [*(self.command if launched else ()), *arguments]
        process = subprocess.Popen(
            words, cwd=self.folder, env=self.environment, text=True, start_new_session=True, **pipes
        )
        self.started.append(process)
        return process

    def finish(self, process, stdin=""):
        stdout, stderr = process.communicate(stdin, timeout=PATIENCE_SECONDS)
        return subprocess.CompletedProcess(process.args, process.returncode, stdout, stderr)

    def run(self, *arguments, launched=True, stdin=""):
        return self.finish(self.start(*arguments, launched=launched), stdin)

    def python(self, code, *options, stdin=""):
        return self.run(*options, "--", sys.executable, "-c", code, stdin=stdin)

    def log(self, name="runs.jsonl"):
        return [json.loads(line) for line in (self.folder / name).read_text().splitlines()]

    def wait_for(self, condition):
        give_up_at = time.monotonic() + PATIENCE_SECONDS
        while not condition():
            assert self.started[-1].poll() is None, self.started[-1].stderr.read()
            assert time.monotonic() < give_up_at
            time.sleep(0.05)


@pytest.fixture
def launcher(model, tmp_path):
    if sys.platform == "win32":
        pytest.skip("needs POSIX signals and fork")
    launcher = Launcher(model, tmp_path)
    yield launcher
    for process in launcher.started:
        if process.returncode is None:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
            process.communicate()
