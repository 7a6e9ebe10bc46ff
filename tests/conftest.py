import builtins
import os
import signal
import sys
from pathlib import Path

import pytest

from autogen_policies.testing import ScriptedModel
from tests.rig import Rig

SHARED = Path(__file__).parents[2] / "shared"

os.environ.setdefault("AUTOGEN_USE_DOCKER", "0")
# A shell starts a background job with Ctrl-C ignored, and many tests send one.
signal.signal(signal.SIGINT, signal.default_int_handler)
# There, or under nohup, children would inherit these as ignored. A handler that does nothing is not inherited.
for ignored in (signal.SIGHUP, signal.SIGQUIT) if os.name == "posix" else ():
    if signal.getsignal(ignored) is signal.SIG_IGN:
        signal.signal(ignored, lambda number, frame: None)


@pytest.fixture(scope="session", autouse=True)
def _one_certificate(tmp_path_factory):
    """Every agent's HTTP client parses the whole CA bundle, which would take most of the suite's time."""
    import certifi

    end = "-----END CERTIFICATE-----\n"
    path = tmp_path_factory.mktemp("tls") / "one.pem"
    path.write_text(Path(certifi.where()).read_text(encoding="utf-8").partition(end)[0] + end, encoding="utf-8")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("SSL_CERT_FILE", str(path))
        yield


@pytest.fixture(autouse=True)
def _isolated(monkeypatch, tmp_path):
    """No prompt on stdin, no long wait before a retry, and no tiktoken encoding unless a test asks for one."""

    def refuse(prompt=""):
        pytest.fail(f"prompted on stdin: {prompt}")

    monkeypatch.setattr(builtins, "input", refuse)
    for sdk in {f"{name}._base_client" for name in ("openai", "anthropic", "groq")} & sys.modules.keys():
        monkeypatch.setattr(sys.modules[sdk], "INITIAL_RETRY_DELAY", 0.001)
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


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    """CI has everything that a test can need, so a skip there means that something is broken."""
    report = yield
    return _failed_if_skipped_in_ci(report)


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report(collector):
    report = yield
    return _failed_if_skipped_in_ci(report)


def _failed_if_skipped_in_ci(report):
    is_skip = report.skipped and not hasattr(report, "wasxfail")
    # AG2 cannot be installed beside pyautogen, so those tests run in the release matrix.
    if is_skip and os.environ.get("REQUIRE_ALL_TESTS") and "needs AG2" not in report.longrepr[2]:
        report.outcome, report.longrepr = "failed", f"skipped although REQUIRE_ALL_TESTS is set: {report.longrepr[2]}"
    return report


def pytest_addoption(parser):
    parser.addoption("--real-model", metavar="URL", help="also test against this OpenAI-compatible server")


def pytest_ignore_collect(collection_path, config):
    return True if collection_path.name == "test_real_model.py" and not config.getoption("--real-model") else None
