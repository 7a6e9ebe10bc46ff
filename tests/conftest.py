import builtins
import os
from pathlib import Path

import pytest

from autogen_policies.testing import ScriptedModel
from tests.rig import Rig

SHARED = Path(__file__).parents[2] / "shared"

os.environ.setdefault("AUTOGEN_USE_DOCKER", "0")


@pytest.fixture(autouse=True)
def _isolated(monkeypatch, tmp_path):
    """No prompt on stdin, and no tiktoken encoding unless a test asks for one."""

    def refuse(prompt=""):
        pytest.fail(f"prompted on stdin: {prompt}")

    monkeypatch.setattr(builtins, "input", refuse)
    monkeypatch.setenv("TIKTOKEN_CACHE_DIR", str(tmp_path / "no-encodings"))


@pytest.fixture
def encodings(monkeypatch):
    folder = SHARED / "tiktoken"
    if not folder.is_dir():
        pytest.skip("needs the tiktoken encodings in ../shared/tiktoken")
    monkeypatch.setenv("TIKTOKEN_CACHE_DIR", str(folder))


@pytest.fixture
def model():
    with ScriptedModel() as scripted:
        yield scripted


@pytest.fixture(params=["sync-constructors", "sync-attach", "async-constructors", "async-attach"])
def rig(request, model):
    """Real AutoGen on the scripted model: sync and async, wired by constructors and by attach."""
    mode, wiring = request.param.split("-")
    return Rig(model, is_async=mode == "async", attaches=wiring == "attach")


@pytest.fixture(params=["sync", "async"])
def either(request, model):
    """The same, sync and async, for tests that do their own wiring."""
    return Rig(model, is_async=request.param == "async", attaches=True)
