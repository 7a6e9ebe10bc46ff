"""The demo, from the checkout and installed as a user would install it."""

import json
import shutil
import subprocess
import sys
import venv
from pathlib import Path

import click
import pytest
from click.testing import CliRunner

from autogen_policies.cli import main
from autogen_policies.testing import Fault, ScriptedModel

ROOT = Path(__file__).parents[1]


def run(*command, **options):
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def dependencies_in(folder):
    """Links to this environment's packages, less our own, which would shadow an editable install."""
    folder.mkdir()
    for entry in Path(click.__file__).parents[1].iterdir():
        if "autogen_policies" not in entry.name:
            (folder / entry.name).symlink_to(entry)
    return folder


def assert_shows_the_three_faults(printed):
    loop, keyword, bill = json.loads(printed)
    assert (loop["without"]["calls"], loop["with"]["calls"], loop["with"]["status"]) == (30, 6, "fuse")
    assert (keyword["without"]["messages"], keyword["with"]["messages"], keyword["with"]["status"]) == (3, 7, "success")
    assert keyword["with"]["answer"].startswith("Draft 3.")
    assert bill["with"]["tokens"] <= 10_000 < bill["without"]["tokens"]


@pytest.mark.parametrize("source", ["wheel", "git", "editable"])
def test_an_install_has_the_demo_and_is_reached_by_the_launcher(source, tmp_path, monkeypatch):
    if source == "git" and not shutil.which("git"):
        pytest.skip("needs git")
    monkeypatch.delenv("OPENAI_API_KEY", raising=False)
    copy, python = tmp_path / "copy", tmp_path / "venv" / "bin" / "python"
    venv.create(tmp_path / "venv", symlinks=True)
    site = Path(run(python, "-c", "import sysconfig; print(sysconfig.get_path('purelib'))").strip())
    (site / "lent.pth").write_text(str(dependencies_in(tmp_path / "lent")))
    shutil.copytree(ROOT / "autogen_policies", copy / "autogen_policies", ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("setup.cfg", "setup.py", "pyproject.toml", "README.md", "LICENSE", ".gitignore"):
        shutil.copy(ROOT / name, copy)
    if source == "wheel":
        run(sys.executable, "-m", "build", "--wheel", "--no-isolation", copy)
        target = list((copy / "dist").glob("*.whl"))
    elif source == "editable":
        target = ["--editable", copy]
    else:
        run("git", "init", "-q", cwd=copy)
        run("git", "add", ".", cwd=copy)
        run("git", "-c", "user.name=test", "-c", "user.email=test@example.invalid", "commit", "-qm", "Test", cwd=copy)
        target = [f"git+{copy.as_uri()}"]
    run(python, "-m", "pip", "install", "--no-deps", "--no-build-isolation", "--ignore-installed", *target)

    home, command = copy if source == "editable" else site, python.with_name("autogen-policies")
    hook = "import sys; print(sys.modules['sitecustomize'].__file__)"
    assert run(command, "run", python, "-I", "-c", hook, cwd=tmp_path).startswith(str(home))
    packaged = {path.relative_to(home) for path in home.glob("autogen_policies/**/*")}
    assert {path.relative_to(copy) for path in copy.glob("autogen_policies/**/*") if path.is_file()} <= packaged
    if source == "wheel":
        assert_shows_the_three_faults(run(command, "demo", "--json", cwd=tmp_path))


def test_the_readme_shows_what_the_demo_prints():
    import autogen

    if autogen.__version__ != "0.2.35":
        pytest.skip("the README's figures are from AutoGen 0.2.35; other releases word their prompts differently")
    printed = CliRunner().invoke(main, ["demo"], env={"COLUMNS": "100"}).output
    shown = "\n".join(line.rstrip() for line in printed.strip().splitlines())
    assert shown in (ROOT / "README.md").read_text(encoding="utf-8")


def test_the_demo_can_use_another_server():
    with ScriptedModel("APPROVE") as model:
        result = CliRunner().invoke(main, ["demo", "--model", "local-7b", "--base-url", model.base_url, "--json"])
    sides = [scenario[side] for scenario in json.loads(result.output) for side in ("without", "with")]
    assert sum(side["tokens"] for side in sides) == model.bill.tokens
    assert {request.body["model"] for request in model.requests} == {"local-7b"}


def test_a_server_that_refuses_gets_one_line():
    with ScriptedModel(Fault(401, "bad key")) as model:
        result = CliRunner().invoke(main, ["demo", "--model", "m", "--base-url", model.base_url])
    assert (result.exit_code, result.output.count("\n"), "bad key" in result.output) == (1, 1, True)
