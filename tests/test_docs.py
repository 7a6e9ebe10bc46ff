"""Every Python example in the README and the manual runs, and prints what the page says it does."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").glob("*.md"))]
EXAMPLE = re.compile(r"^```python\n(.*?)^```\n(?:\s*^```text\n(.*?)^```\n)?", re.MULTILINE | re.DOTALL)
AG2_BANNER = re.compile(r"^>{8} TERMINATING RUN .*", re.MULTILINE)
DIVIDER = "\n<end of example>\n"


def examples(page):
    return [found.groups() for found in EXAMPLE.finditer(page.read_text(encoding="utf-8"))]


@pytest.mark.parametrize("page", list(filter(examples, PAGES)), ids=lambda page: page.name)
def test_the_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.delenv("OPENAI_API_KEY", raising=False)
    monkeypatch.setenv("PYTHONIOENCODING", "utf-8")
    program = "".join(f"{code}\nprint({DIVIDER!r}, end='')\n" for code, _ in examples(page))
    if "autogen_agentchat" in program:
        pytest.importorskip("autogen_agentchat", reason="needs the agentchat extra")
    if "autogen_policies.lab" in program:
        pytest.importorskip("ipywidgets", reason="needs the notebook extra")
    (tmp_path / "example.py").write_text(program, encoding="utf-8")
    done = subprocess.run([sys.executable, "example.py"], cwd=tmp_path, capture_output=True, encoding="utf-8")
    assert done.returncode == 0, done.stderr
    for (code, expected), printed in zip(examples(page), done.stdout.split(DIVIDER), strict=False):
        if expected is not None:
            assert AG2_BANNER.sub("", printed).strip() == expected.strip(), code


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(encoding="utf-8"), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    prose = re.sub(r"```.*?```|`[^`\n]*`", "", page.read_text(encoding="utf-8"), flags=re.DOTALL)
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose):
        target = page.parent / path if path else page
        assert target.exists(), path
        assert not anchor or anchor in anchors(target), f"{path}#{anchor}"
