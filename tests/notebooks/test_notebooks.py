"""Every notebook runs top to bottom, from another folder and with no key, and shows what its text says."""

import json
import re
from pathlib import Path

import pytest

from autogen_policies.testing import ScriptedModel
from tests.notebooks.helpers import private_jupyter

FOLDER = Path(__file__).parents[2] / "notebooks"
NOTEBOOKS = sorted(path.stem for path in FOLDER.glob("*.ipynb"))
SWITCH = "\nREAL_MODEL = None\n"
SHOWS = {
    "1_quickstart": ["success: keyword at message 6", "Finished, with an answer", "No answer: fuse:"],
    "2_termination_lab": [
        r"<Lab Approved \(6 messages, 1,260 tokens\)>",
        "<Player success: keyword at message 6",
        "<Player success: keyword at message 2",
    ],
    "3_loops_and_recovery": [
        "19 searches ran",
        "2 searches ran.*fuse: tool_loop at message 5",
        "success: keyword at message 9.*Nudged here",
        r"\('fuse',\s+\"I could not find the order",
        "was asked for 3 times.*success: keyword at message 11",
        "Would have stopped: tool_loop at message 5",
    ],
    "4_budgets": [
        r"ChatResult.cost +0 tokens",
        r"outcome.usage +([\d,]+) tokens\nThe model's bill +\1 tokens",
        r"soft: [^\n]*\$0\.0[5-9].*hard: [^\n]*\$0\.0[0-4]",
    ],
    "5_tuning_a_fleet": [
        "v2: SHIFT in success",
        "Why 100 runs stopped.*By day.*3 earlier days",
        "0 that succeeded",
        "Saved to policy.toml",
    ],
    "6_operating": [
        r"What happened.*approved refund.*Refunded so far: \[\('A-17', 25\)\]\n",
        r"refused refund.*refund was not approved.*Refunded so far: \[\('A-17', 25\)\]\n",
        r"Stopped for approval.*Refunded so far: \[\('A-17', 25\), \('G-42', 900\)\]\n.*Resumes:",
        r"not approved</span>.*Refused: a refund over \$100",
        r"\$0\.01[6-9]\d? of \$0\.02.*Warning: 80%.*fuse: budget",
        r"under way: stopped \(paused\), 1 call,",
        r"new: stopped \(paused\), 0 calls[^\n]*\nacme: success",
        r"support:acme .*support:globex .*Paused: key.*Resumed key.*globex: success",
    ],
}


@pytest.fixture
def run(monkeypatch, tmp_path):
    """Executes a notebook in an empty folder, and returns all that it showed."""
    pytest.importorskip("ipywidgets", reason="needs the notebook extra")
    pytest.importorskip("ipykernel", reason="needs the notebook extra")
    nbclient = pytest.importorskip("nbclient", reason="needs the nbclient package")
    nbformat = pytest.importorskip("nbformat", reason="needs the nbformat package")
    for name, value in {**private_jupyter(tmp_path), "TMPDIR": str(tmp_path)}.items():
        monkeypatch.setenv(name, value)
    for name in ("OPENAI_API_KEY", "AUTOGEN_USE_DOCKER"):
        monkeypatch.delenv(name, raising=False)
    elsewhere = tmp_path / "elsewhere"
    elsewhere.mkdir()

    def run(name, real_model=None):
        notebook = nbformat.read(FOLDER / f"{name}.ipynb", as_version=4)
        for cell in notebook.cells:
            cell.source = cell.source.replace(SWITCH, f"\nREAL_MODEL = {real_model!r}\n")
        nbclient.NotebookClient(notebook, timeout=600, resources={"metadata": {"path": elsewhere}}).execute()
        outputs = [output for cell in notebook.cells for output in cell.get("outputs", [])]
        assert [output.text for output in outputs if output.get("name") == "stderr"] == []
        assert list(elsewhere.iterdir()) == []
        assert "\x1b" not in "".join(out.get("data", {}).get("text/html", "") for out in outputs)
        forms = ("text/plain", "text/html")
        return "".join(out.get("text") or "".join(out.data.get(form, "") for form in forms) for out in outputs)

    return run


def test_every_notebook_has_its_expectations():
    assert list(SHOWS) == NOTEBOOKS


@pytest.mark.parametrize("name", NOTEBOOKS)
def test_a_notebook_is_stored_clean_with_one_switch_and_sound_links(name):
    cells = json.loads((FOLDER / f"{name}.ipynb").read_text("utf-8"))["cells"]
    source = "\n".join("".join(cell["source"]) for cell in cells)
    assert not [cell for cell in cells if cell.get("outputs") or cell.get("execution_count")]
    assert not re.search(r"""["' ](/(home|Users|root|tmp|work)/|[A-Z]:\\)""", source)
    assert source.count(SWITCH) == 1
    assert set(re.findall(r"\]\((\w+)\.ipynb\)", source)) <= set(NOTEBOOKS)


@pytest.mark.parametrize("name", NOTEBOOKS)
def test_a_notebook_runs_with_no_key_and_shows_what_it_says(run, name):
    shown = run(name)
    assert [pattern for pattern in SHOWS[name] if not re.search(pattern, shown, re.DOTALL)] == []


@pytest.mark.parametrize("name", NOTEBOOKS)
def test_one_cell_switches_a_notebook_to_a_model_that_does_not_follow_its_script(run, name):
    def answer(request):
        return "writer" if "select the next role" in request.text else "This is ready.\n\nAPPROVE\n\nTERMINATE"

    with ScriptedModel(answer) as other:
        run(name, other.client_config(model="gpt-4o-mini"))
    assert other.bill.calls > 1
    assert other.rejected == []
