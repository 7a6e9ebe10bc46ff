"""Before any chat: what is refused, what a Python loads, and what the launcher admits that it did not see."""

import json
import os
import shutil
import sys
import venv
from pathlib import Path

import pytest
from click.testing import CliRunner

from autogen_policies.cli import main
from autogen_policies.launcher.command import isolating_flags
from autogen_policies.launcher.startup import sitecustomize
from autogen_policies.meter import wire
from autogen_policies.runtime import hosts

TOUCH = (sys.executable, "-c", "open('started', 'w')")


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (("--policy", "bad.toml", *TOUCH), "bad.toml"),
        (("--policy", "missing.toml", *TOUCH), "missing.toml: No such file"),
        (("--log", "missing/runs.jsonl", *TOUCH), "runs.jsonl: No such file"),
        (("--log", ".", *TOUCH), "Is a directory"),
        (("--policy", "good.toml", "--log", "good.toml", *TOUCH), "is the policy file"),
        (("--log-messages", *TOUCH), "no log to write to"),
        (("--watch", "--total-tokens", "5", *TOUCH), "cannot keep a total"),
        (("--total-usd", "nan", *TOUCH), "--total-usd"),
        (("--total-usd", "0", *TOUCH), "--total-usd"),
        (("--tag", "team", *TOUCH), "KEY=VALUE"),
        (("--log", "runs.jsonl", "no-such-program"), "no-such-program: no such command"),
        (("app.py",), "write: -- python app.py"),
        (("--watch", "--raises", *TOUCH), "cannot raise"),
        ((sys.executable, "-uS", *TOUCH[1:]), "leave -S out"),
    ],
)
def test_bad_input_is_refused_before_the_command_starts(arguments, cause, tmp_path, monkeypatch):
    files = {"bad.toml": 'type = "Lop"', "good.toml": 'type = "Loop"', "app.py": ""}
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    monkeypatch.chdir(tmp_path)
    result = CliRunner().invoke(main, ["run", *arguments])

    assert result.exit_code in (1, 2)
    assert cause in result.output
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == files


@pytest.mark.parametrize(
    ("command", "flag"),
    [
        ("python3.12 -W ignore -X dev -Es app.py", "-E"),
        ("python -Wignore::ImportWarning -S app.py", "-S"),
        ("python -Wignore::ImportWarning app.py -I", None),
        ("python -mSomething -I", None),
        ("grep -E python", None),
    ],
)
def test_only_the_interpreters_own_flags_isolate_it(command, flag):
    assert isolating_flags(command.split()) == ([flag] if flag else [])


def test_a_python_without_autogen_loads_nothing_and_keeps_its_sitecustomize(launcher):
    (launcher.folder / "sitecustomize.py").write_text("OWNER = 'the user'")
    launcher.environment["PYTHONPATH"] += os.pathsep + str(launcher.folder)
    program = "import sys, sitecustomize; print(sitecustomize.OWNER, sys.path, sorted(sys.modules))"
    done = launcher.python(program)

    assert done.stdout == launcher.run(sys.executable, "-c", program, launched=False).stdout
    assert done.stdout.startswith("the user")
    assert "no chat was guarded" in done.stderr
    assert "bill" not in done.stderr


def test_a_password_in_the_policy_reaches_no_environment_and_no_file_that_others_can_read(launcher):
    program = """
import json, os, pathlib
files = [path for path in pathlib.Path(os.environ["TMPDIR"]).rglob("*") if path.is_file()]
print(json.dumps([dict(os.environ), [path.stat().st_mode & 0o777 for path in files if "hunter2" in path.read_text()]]))
"""
    policy = 'type = "SharedBudget"\nurl = "redis://:hunter2@127.0.0.1/0"\nusd = 1'
    done = launcher.python(program, "--policy", "/dev/stdin", stdin=policy)

    assert json.loads(done.stdout)[1] == [0o600]
    assert "hunter2" not in done.stdout + done.stderr


def test_the_start_up_file_waits_for_every_library_that_is_instrumented():
    assert {name: mark for name, (mark, _) in hosts.HOSTS.items()} == sitecustomize.HOSTS
    # The others are SDKs, which import httpx.
    assert {name for name in wire.HOOKS if not name.endswith("_client")} == set(sitecustomize.TRANSPORTS)


def test_a_job_guards_an_autogen_that_is_first_imported_inside_it(launcher):
    pytest.importorskip("autogen_agentchat", reason="needs the agentchat extra")
    program = """
import sys
from autogen_policies import MaxTurns
from autogen_policies.agentchat import TeamGuard
with TeamGuard(MaxTurns(1)).job() as job:
    assert "autogen" not in sys.modules
    import team
    team.chat("Hi")
print([outcome.reason.code for outcome in job.outcomes])
"""
    done = launcher.run(sys.executable, "-c", program, launched=False)
    assert done.stdout.endswith("['max_turns']\n"), done.stderr


IS_HOOKED = "import sys; print('sitecustomize' in repr(sys.meta_path))"


def test_every_python_of_the_environment_is_reached_however_it_is_started(launcher):
    program = f"""
import os, shlex, subprocess, sys
python = [sys.executable, "-c", {IS_HOOKED!r}]
for flag in ("-E", "-I"):
    subprocess.run(shlex.join([python[0], flag, *python[1:]]), shell=True)
os.system("PYTHONPATH=src " + shlex.join(python))
subprocess.run(python, env={{}})
subprocess.run(["env", "-u", "HOME", "-i", "A=1", *python])
os.waitpid(os.posix_spawn(python[0], python, {{}}), 0)
os.environ.clear()
os.system(shlex.join(python))
os.execve(python[0], python, {{}})
"""
    done = launcher.run("env", "-i", "PYTHONPATH=src", sys.executable, "-I", "-c", program)

    assert done.stdout.split() == ["True"] * 8, done.stderr
    assert "neither guarded" not in done.stderr
    assert launcher.run(sys.executable, "-I", "-c", IS_HOOKED).stdout == "True\n"
    assert launcher.run(sys.executable, "-c", IS_HOOKED, launched=False).stdout == "False\n"


def test_what_cannot_be_reached_is_named_and_the_bill_is_not_whole(launcher):
    (launcher.folder / "docker").symlink_to(shutil.which("sh"))
    program = """
import http.client, json, os, sys, team, urllib.request
team.chat("Hi")
body = json.dumps({"model": "gpt-4o", "messages": [{"role": "user", "content": "Hi"}]}).encode()
config = json.loads(os.environ["MODEL_CONFIG"])
headers = {"Authorization": "Bearer " + config["api_key"]}
urllib.request.urlopen(urllib.request.Request(config["base_url"] + "/chat/completions", body, headers))
http.client.HTTPConnection(config["base_url"].split("/")[2]).request("POST", "/v1.47/containers/f00d/start")
wait = "-c 'import time; time.sleep(2)'"
os.system(f"env -i {sys.executable} {wait} & {sys.executable} -S {wait} & ./docker -c 'sleep 2; :'; wait")
"""
    summary = json.loads(launcher.python(program, "--json").stderr.splitlines()[-1])

    assert (summary["usage"]["calls"], summary["usage_is_whole"], len(summary["notes"])) == (2, False, 5), summary
    for escape in ("urllib", "Docker's SDK", "ran with a cleared environment", "ran with -S", "./docker was run"):
        assert any(escape in note for note in summary["notes"]), escape


def test_a_python_that_lacks_this_package_cannot_import_autogen(launcher):
    import autogen

    venv.create(other := launcher.folder / "other", symlinks=True)
    # A plain folder on the path has AutoGen's files, but its .pth files are not read.
    packages = launcher.folder / "packages"
    packages.mkdir()
    for entry in os.scandir(Path(autogen.__file__).parents[1]):
        if "autogen_policies" not in entry.name:
            (packages / entry.name).symlink_to(entry.path)
    program = f"""
import sys
sys.path = [entry for entry in sys.path if entry.startswith(sys.base_prefix)] + [{str(packages)!r}]
try:
    import autogen
except ImportError:
    from autogen.agentchat import ConversableAgent
print("unguarded")
"""
    done = launcher.run(str(other / "bin" / "python"), "-c", program)

    assert (done.returncode, done.stdout) == (1, "")
    assert f"ImportError: autogen-policies run: {other}/bin/python cannot be guarded" in done.stderr
    assert "install the launcher's release of autogen_policies" in done.stderr.splitlines()[-1]
    assert "leave -E out, or install" in launcher.run(str(other / "bin" / "python"), "-E", "-c", program).stderr
