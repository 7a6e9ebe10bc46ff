"""Imports point down only and never in a circle, and the package loads without its heavy dependencies."""

import ast
import re
import subprocess
import sys
from graphlib import CycleError, TopologicalSorter
from importlib.util import resolve_name
from pathlib import Path

import pytest

import autogen_policies

PACKAGE = Path(autogen_policies.__file__).parent
LAYERS = [
    {"__init__", "__main__"},
    {"cli"},
    {"lab", "launcher"},
    {"views", "otel"},
    {"classic", "agentchat"},
    {"meter.wire"},
    {"runtime"},
    {"records"},
    {"fleet"},
    {"policies"},
    {"ledger"},
    {"meter"},
    {"wording", "textfile"},
    {"core"},
]
NAMEDTUPLE_API = {"_replace", "_asdict", "_fields", "_make"}
DEPTH = {name: depth for depth, names in enumerate(LAYERS) for name in names}


def layer_of(parts):
    return max((name for name in (parts[0], ".".join(parts[:2])) if name in DEPTH), key=len, default=parts[0])


def imports():
    """(file, its layer, a dotted name that it imports), for imports at any depth of any module."""
    for path in PACKAGE.rglob("*.py"):
        parts = path.relative_to(PACKAGE).with_suffix("").parts
        package = ".".join([PACKAGE.name, *parts[:-1]])
        for node in ast.walk(ast.parse(path.read_text("utf-8"))):
            if isinstance(node, ast.Import):
                yield from (("/".join(parts), layer_of(parts), alias.name) for alias in node.names)
            elif isinstance(node, ast.ImportFrom):
                module = resolve_name("." * node.level + (node.module or ""), package)
                yield from (("/".join(parts), layer_of(parts), f"{module}.{alias.name}") for alias in node.names)


def may_import(source, target):
    if source == target:
        return True
    if source == "testing":
        return target in ("core", "meter")
    if target == "testing":
        return DEPTH[source] <= DEPTH["lab"]
    return DEPTH.get(target, 0) > DEPTH[source]


def test_every_part_of_the_package_has_a_layer():
    assert {layer for _, layer, _ in imports()} <= {*DEPTH, "testing"}


def test_arrows_point_down_only():
    inner = [(file, layer, name) for file, layer, name in imports() if name.startswith("autogen_policies.")]
    assert inner
    assert [(file, name) for file, layer, name in inner if not may_import(layer, layer_of(name.split(".")[1:]))] == []


def module_graph():
    """What each module imports of the package's, for typing or inside a function too."""
    paths = (path.relative_to(PACKAGE.parent).with_suffix("") for path in PACKAGE.rglob("*.py"))
    graph = {".".join(path.parts).removesuffix(".__init__"): set() for path in paths}
    for file, _, name in imports():
        source = f"{PACKAGE.name}.{file.replace('/', '.')}".removesuffix(".__init__")
        if (target := name if name in graph else name.rpartition(".")[0]) in graph and target != source:
            graph[source].add(target)
    return graph


def test_no_modules_import_each_other_in_a_circle():
    graph = module_graph()
    assert "autogen_policies.core.judge" in graph["autogen_policies.runtime.chat_run"]
    try:
        TopologicalSorter(graph).prepare()
    except CycleError as error:
        pytest.fail(" <- ".join(error.args[1]))


def test_no_file_reaches_into_the_private_attributes_of_another_files_objects():
    """Each adapter's `internals.py` is the one place for AutoGen's private names, as the wire is for the SDKs'."""
    reaches = []
    for path in PACKAGE.rglob("*.py"):
        attributes = [node for node in ast.walk(ast.parse(path.read_text("utf-8"))) if isinstance(node, ast.Attribute)]
        own = {node.attr for node in attributes if ast.unparse(node.value) in ("self", "cls", "super()")}
        own |= set(re.findall(r"^ +(?:async )?(?:def )?(_\w+)[(:]", path.read_text("utf-8"), re.MULTILINE))
        private = {node.attr for node in attributes if re.fullmatch(r"_[a-z]\w*", node.attr)} - own - NAMEDTUPLE_API
        if path.name != "internals.py" and path != PACKAGE / "meter/wire/__init__.py":
            reaches += [f"{path.relative_to(PACKAGE)}: {name}" for name in private]
    assert reaches == []


def test_nothing_below_the_adapters_imports_autogen():
    below = [(file, name) for file, layer, name in imports() if DEPTH.get(layer, 0) > DEPTH["classic"]]
    frameworks = ("autogen", "autogen_agentchat", "autogen_core", "autogen_ext")
    assert [(file, name) for file, name in below if name.split(".")[0] in frameworks] == []


def test_the_core_needs_only_the_standard_library_and_does_no_io():
    used = {name.split(".")[0] for _, layer, name in imports() if layer == "core"} - {PACKAGE.name}
    assert used <= sys.stdlib_module_names - {
        "os",
        "io",
        "pathlib",
        "socket",
        "sqlite3",
        "subprocess",
        "urllib",
        "http",
    }


def test_importing_the_package_and_replaying_load_nothing_heavy():
    program = """
import sys
from autogen_policies import Guard, JsonDone, Keyword, Loop, replay
replay([{"content": "Count."}, {"content": "14. TERMINATE"}], Keyword() | JsonDone() | Loop()).answer
print(*{name.split(".")[0] for name in sys.modules})
"""
    loaded = set(subprocess.check_output([sys.executable, "-c", program], text=True).split())
    assert "autogen_policies" in loaded
    assert not loaded & {"autogen", "openai", "tiktoken", "genai_prices", "jsonschema", "pydantic", "redis", "rich"}


def test_every_public_name_can_be_loaded():
    lazy = {name for names in autogen_policies._HOMES.values() for name in names.split()}
    assert lazy <= set(autogen_policies.__all__) <= set(dir(autogen_policies))
    assert [getattr(autogen_policies, name) for name in autogen_policies.__all__]
    assert not hasattr(autogen_policies, "Guardian")
