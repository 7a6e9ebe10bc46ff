"""Runs as each Python of a launched command starts: waits for a host's import, and passes itself on to children.

That may be any Python on the machine, with or without this package. So this file keeps to the syntax of 3.6, and
at start-up imports only what the interpreter has loaded already.
"""

import os
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from importlib.machinery import ModuleSpec
    from types import ModuleType
    from typing import Any

HERE = os.path.dirname(os.path.abspath(__file__))
VARIABLE = "AUTOGEN_POLICIES_LAUNCHES"
"""The file of notes in the folder of each launcher that this process is under, the innermost first."""
HOSTS = {"autogen": "ConversableAgent", "autogen_agentchat": "TRACE_LOGGER_NAME"}
"""Each AutoGen, with a name that tells it from a program's own module."""
TRANSPORTS = ("httpx", "httpx2", "requests", "aiohttp", "botocore.endpoint", "google.api_core.gapic_v1.method")
"""The libraries by which a model call can leave a process, and be metered."""

_LAUNCHES = os.environ.get(VARIABLE, "")
_NOTES = [path for path in _LAUNCHES.split(os.pathsep) if path]
_MODEL_PATHS = ("/completions", "/v1/messages", "/v1/responses", "/embeddings", "generateContent")


def report(kind: str, text: object) -> bool:
    """Add a line to each launcher's notes. It takes no lock, since a signal may have frozen the lock's holder."""
    line = f"{kind} {text}".replace("\n", " ").encode("utf-8", "backslashreplace") + b"\n"
    were_reached = True
    for path in _NOTES:
        try:
            with open(path, "ab", buffering=0) as file:
                file.write(line)
        except OSError:
            were_reached = False
    return were_reached


def path_with_startup(python_path: "str | None") -> str:
    """First, because Python runs only the first `sitecustomize` that it finds."""
    others = python_path.split(os.pathsep) if python_path else []
    return os.pathsep.join([HERE, *(entry for entry in others if entry != HERE)])


def pass_through_env(words: "list[Any]", launches: str) -> None:
    """If the command is `env`, which may clear the environment, have it set the launcher's variable afterwards."""
    if words and os.path.basename(os.fsdecode(words[0])) == "env":
        place = 1
        while place < len(words) and os.fsdecode(words[place]).startswith("-"):
            if os.fsdecode(words[place]).startswith(("-S", "--split")):  # The command is inside this option.
                return
            place += 2 if words[place] in ("-u", "--unset", "-C", "--chdir") else 1
        words.insert(place, f"{VARIABLE}={launches}")


class _Finder:
    """An import hook that has each host guarded before anyone can use it."""

    def find_spec(self, name: str, path: "Any" = None, target: "Any" = None) -> "ModuleSpec | None":
        if name not in HOSTS and name not in TRANSPORTS:
            return None
        for finder in sys.meta_path[sys.meta_path.index(self) + 1 :]:
            spec = finder.find_spec(name, path, target) if hasattr(finder, "find_spec") else None
            if spec is not None:
                spec.loader = spec.loader and _Loader(spec.loader)  # type: ignore[assignment]
                return spec
        return None


class _Loader:
    """Stands in for a module's own loader until the module is run."""

    def __init__(self, loader: "Any") -> None:
        self._loader = loader

    def __getattr__(self, name: str) -> "Any":
        return getattr(self._loader, name)

    def exec_module(self, module: "Any") -> None:
        module.__loader__ = module.__spec__.loader = self._loader
        self._loader.exec_module(module)
        _imported(module)


def _imported(host: "ModuleType") -> None:
    if host.__name__ in HOSTS and not hasattr(host, HOSTS[host.__name__]):
        return
    import gc

    was_collecting = gc.isenabled()
    gc.disable()  # A full collection, over all that AutoGen has loaded, would double the time that this takes.
    try:
        from autogen_policies.launcher.program import guard_host

        guard_host(host, [os.path.dirname(path) for path in _NOTES], report)
    except Exception as error:
        _cannot_guard(host.__name__, error)
    finally:
        if was_collecting:
            gc.enable()


def _cannot_guard(host: str, error: Exception) -> None:
    cause = str(error)
    if isinstance(error, (ImportError, SyntaxError)):
        cause += "; install the launcher's release of autogen_policies there (it needs Python 3.11 or later)"
    if host in TRANSPORTS:  # Many programs that call no model use it, so it is not refused.
        problem = f"{sys.executable} can send requests, and cannot be metered: {cause}"
        if not report("escape", problem):
            print("autogen-policies run: " + problem, file=sys.stderr)
        return
    # Otherwise `from autogen.agentchat import ...` would still work, unguarded.
    for name in [name for name in list(sys.modules) if name.partition(".")[0] == host]:
        del sys.modules[name]
    problem = f"{sys.executable} cannot be guarded, so it may not import AutoGen: {cause}"
    report("note", problem)
    raise ImportError("autogen-policies run: " + problem) from error


def _audit(event: str, arguments: "tuple[Any, ...]") -> None:
    """Follows child processes, and notices what leaves this one by a way that is not metered."""
    if event == "subprocess.Popen":
        _, words, _, given = arguments
        environment = os.environ if given is None else given
        if hasattr(environment, "__setitem__"):
            _mend(environment)
        if isinstance(words, list):  # Popen's own copy.
            pass_through_env(words, environment.get(VARIABLE, _LAUNCHES))
    elif event == "os.system" or (event == "os.exec" and arguments[-1] is None):
        _mend(os.environ)
    elif event == "urllib.Request" and arguments[1] and any(path in arguments[0] for path in _MODEL_PATHS):
        program = sys.modules.get("autogen_policies.launcher.program")
        if not (program and program.is_in_a_metered_call()):
            report("escape", "a model was called with urllib, so that call was neither guarded nor counted")
    elif event == "http.client.send" and _starts_a_container(arguments[1]):
        report("escape", "Docker's SDK was used, and a container is neither guarded nor counted")


def _mend(environment: "Any") -> "Any":
    """Put back what a program has cleared or replaced in a child's environment."""
    environment[VARIABLE] = environment.get(VARIABLE) or _LAUNCHES
    environment["PYTHONPATH"] = path_with_startup(os.fsdecode(environment.get("PYTHONPATH", "")))
    return environment


def _mending(start: "Callable[..., Any]") -> "Callable[..., Any]":
    """For the functions that have copied their `env` by the time that they are audited."""

    def started(path: "Any", argv: "Any", env: "Any", **options: "Any") -> "Any":
        return start(path, argv, _mend(dict(os.environ if env is None else env)), **options)

    return started


def _starts_a_container(sent: object) -> bool:
    first_line = sent[:300].partition(b"\r")[0] if isinstance(sent, bytes) and sent.startswith(b"POST ") else b""
    return b"/containers/" in first_line and (b"/start " in first_line or b"/exec " in first_line)


def _check_in() -> None:
    """The launcher takes any Python of its command that never does this for one that it could not reach."""
    report("python", os.getpid())


def _start() -> None:
    # PYTHONPATH and the .pth file may each have added this folder, from two installs.
    sys.path[:] = [entry for entry in sys.path if not entry.endswith(os.path.join("launcher", "startup"))]
    if _NOTES:
        _check_in()
        sys.meta_path.insert(0, _Finder())
        if hasattr(os, "register_at_fork"):
            os.register_at_fork(after_in_child=_check_in)
        if hasattr(sys, "addaudithook"):
            sys.addaudithook(_audit)
        for name in ("execve", "posix_spawn", "posix_spawnp"):
            if hasattr(os, name):
                setattr(os, name, _mending(getattr(os, name)))
        for name in [name for name in (*TRANSPORTS, *HOSTS) if name in sys.modules]:  # A .pth file has imported it.
            _imported(sys.modules[name])
    ours = sys.modules.pop(__name__)
    try:
        __import__(__name__)  # The one that this file hides, if there is one.
    except ImportError as error:
        if error.name != __name__:
            raise
        sys.modules[__name__] = ours


if __name__ == "sitecustomize":
    _start()
