"""What a guard says about the AutoGen that it finds. Each case needs an interpreter in which none has been built."""

import subprocess
import sys


def first_guard(preparation, folder=None):
    program = f"import sys\nsys.path.append({str(folder)!r})\nimport autogen\n{preparation}\n"
    program += "from autogen_policies import Guard, Keyword\nGuard(Keyword())"
    return subprocess.run([sys.executable, "-c", program], capture_output=True, text=True).stderr


def test_importing_the_package_wraps_nothing_and_a_tested_release_gets_no_warning():
    printed = first_guard(
        "before = dict(vars(autogen.ConversableAgent))\n"
        "import autogen_policies\n"
        "assert before == dict(vars(autogen.ConversableAgent))"
    )
    assert not any(words in printed for words in ("Traceback", "not tested", "both install"))


def test_an_untested_release_and_a_second_distribution_are_warned_of(tmp_path):
    from importlib import metadata

    installed = {distribution.name for distribution in metadata.distributions()}
    name = "autogen-agentchat" if "ag2" in installed else "ag2"
    info = tmp_path / f"{name.replace('-', '_')}-0.2.1.dist-info"
    info.mkdir()
    (info / "METADATA").write_text(f"Name: {name}\nVersion: 0.2.1\n")
    (info / "RECORD").write_text("autogen/__init__.py,,\n")
    printed = first_guard("autogen.__version__ = '0.2.3'", tmp_path)
    assert "not tested with AutoGen 0.2.3" in printed
    assert f"{name} 0.2.1" in printed


def test_a_missing_private_name_is_named():
    assert "has no _summarize_chat, so a guard cannot work" in first_guard(
        "del autogen.ConversableAgent._summarize_chat"
    )
