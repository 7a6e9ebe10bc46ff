"""The launched command's processes: how they are started and followed.

The command's signals and exit status are what they would be with no launcher.
"""

from __future__ import annotations

import os
import queue
import shutil
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from subprocess import DEVNULL, PIPE
from typing import NoReturn

import psutil

from .journal import Journal
from .startup.sitecustomize import VARIABLE, pass_through_env, path_with_startup

# SIGKILL and SIGSTOP cannot be caught. SIGCHLD tells of the launcher's own children.
_KEPT = ("SIGKILL", "SIGSTOP", "SIGCHLD")
_SIGNALS = signal.valid_signals() - {getattr(signal, name, None) for name in _KEPT}
_SUSPENDING = [getattr(signal, name, None) for name in ("SIGTSTP", "SIGTTIN", "SIGTTOU")]
_TICK_SECONDS = 0.2
_SECONDS_TO_SUSPEND = 2
# A shell dies of a signal at once, while the Python under it is still writing its last lines.
_STRAGGLER_SECONDS = 3
# A younger Python may not have checked in yet, and cannot have loaded an SDK and called a model.
_SECONDS_TO_CHECK_IN = 0.2
_CONTAINER_TOOLS = ("docker", "docker-compose", "podman", "nerdctl", "kubectl")
_IS_REACHED = "import sys; sys.exit('sitecustomize' not in repr(sys.meta_path))"
_WITNESS = """
import os
while asked := os.read(0, 1):
    import signal
    os.write(1, b"y" if asked[0] in signal.sigpending() and signal.sigwait(asked) else b"n")
"""


def resolved(command: Sequence[str]) -> list[str]:
    """With its program's path, since Windows would start the base Python in place of a virtual environment's."""
    if (program := shutil.which(command[0])) is None:
        if command[0].endswith(".py") and os.path.isfile(command[0]):
            raise ValueError(f"{command[0]} is not a command; write: -- python {command[0]}")
        raise ValueError(f"{command[0]}: no such command, or it may not be executed")
    flags = isolating_flags(command)
    if flags and subprocess.run([program, *flags, "-c", _IS_REACHED], env=_environment(os.devnull)).returncode:
        cure = "" if "-S" in flags else ", or install autogen_policies for that Python"
        raise ValueError(f"{command[0]} would skip the start-up file that guards it; leave {' '.join(flags)} out{cure}")
    return [program, *command[1:]]


def run_command(command: Sequence[str], journal: Journal) -> int:
    """Run `command`, and keep its `journal` up to date. A negative status is the signal that ended it."""
    words, environment = list(command), _environment(journal.notes_path)
    pass_through_env(words, environment[VARIABLE])
    with _catching_signals() as signals:
        child = subprocess.Popen(words, env=environment, close_fds=False)
        census = _Census(child.pid)
        relay = None if sys.platform == "win32" else _Relay(child)  # There, Ctrl-C reaches the whole console.

        def wait() -> None:
            child.wait()
            signals.put(None)

        threading.Thread(target=wait, daemon=True).start()
        while child.returncode is None:
            with suppress(queue.Empty):
                if (received := signals.get(timeout=_TICK_SECONDS)) and relay:
                    relay.pass_on(received)
            if relay:
                relay.follow_suspension()
            census.look(journal.read_on())
        if relay:
            relay.close()
        census.look(journal.read_on())
        stragglers = {pid for pid in census.reached if str(pid) in journal.notes["chats"]}
        give_up_at = time.monotonic() + _STRAGGLER_SECONDS
        while (stragglers := set(filter(_is_running, stragglers))) and time.monotonic() < give_up_at:
            time.sleep(_TICK_SECONDS)
        journal.read_to_the_end()
    if stragglers:
        journal.escapes["a process outlived the command, and what it spends from now on is not counted"] = None
    journal.escapes |= dict.fromkeys(census.unreached.values())
    return child.returncode


def exit_as(status: int) -> NoReturn:
    """Die of the command's signal, if it had one: a shell's loop stops on that, and not on a status of 130."""
    if status < 0 and sys.platform != "win32":
        import resource

        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))  # The command's core is the one to keep.
        with suppress(OSError):  # SIGKILL has no handler to reset.
            signal.signal(-status, signal.SIG_DFL)
        signal.raise_signal(-status)
    sys.exit(128 - status if status < 0 else status)


def _environment(notes: str) -> dict[str, str]:
    launches = os.pathsep.join(filter(None, [notes, os.environ.get(VARIABLE)]))
    return {**os.environ, VARIABLE: launches, "PYTHONPATH": path_with_startup(os.environ.get("PYTHONPATH"))}


@contextmanager
def _catching_signals() -> Iterator[queue.SimpleQueue[int | None]]:
    """An ignored signal stays ignored, as under nohup, so that the command inherits that."""
    signals: queue.SimpleQueue[int | None] = queue.SimpleQueue()
    caught = (number for number in _SIGNALS if signal.getsignal(number) not in (signal.SIG_IGN, None))
    before = {number: signal.signal(number, lambda number, frame: signals.put(number)) for number in caught}
    try:
        yield signals
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)


class _Relay:
    """Passes on a signal that was sent to the launcher alone.

    One that was sent to the whole group, as Ctrl-C is, has reached the command already, and servers take a second
    one as an order to quit at once. A signal does not say which kind it is, so an idle process stands in the group as
    a witness, with its signals blocked, and is asked whether it has that one pending too.
    """

    def __init__(self, child: subprocess.Popen[bytes]) -> None:
        self._child = child
        self._may_suspend_until = 0.0
        mask = signal.pthread_sigmask(signal.SIG_BLOCK, _SIGNALS)
        # The real path, so that `pkill -f autogen-policies` does not match the name of a virtual environment.
        witness = [os.path.realpath(sys.executable), "-ISc", _WITNESS]
        self._witness = subprocess.Popen(witness, bufsize=0, stdin=PIPE, stdout=PIPE, stderr=DEVNULL)
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)

    def pass_on(self, number: int) -> None:
        if number in _SUSPENDING:
            self._may_suspend_until = time.monotonic() + _SECONDS_TO_SUSPEND
        with suppress(ProcessLookupError):
            if not (self._was_witnessed(number) and os.getpgid(self._child.pid) == os.getpgrp()):
                self._child.send_signal(number)

    def follow_suspension(self) -> None:
        """Stop if such a signal has stopped the command, as Ctrl-Z must. gunicorn takes SIGTTIN as an order instead."""
        if time.monotonic() < self._may_suspend_until:
            with suppress(psutil.Error):
                if psutil.Process(self._child.pid).status() == psutil.STATUS_STOPPED:
                    self._may_suspend_until = 0
                    signal.raise_signal(signal.SIGSTOP)

    def close(self) -> None:
        self._witness.kill()
        self._witness.communicate()

    def _was_witnessed(self, number: int) -> bool:
        assert self._witness.stdin
        assert self._witness.stdout
        with suppress(BrokenPipeError):
            self._witness.stdin.write(bytes([number]))
        return self._witness.stdout.read(1) == b"y"


class _Census:
    """Follows the command's process tree, and notes its containers and the Pythons that never check in."""

    def __init__(self, command_pid: int) -> None:
        self.unreached: dict[int, str] = {}
        """What the summary must say of each such process."""
        self.reached: set[int] = set()
        """The living Pythons that have checked in."""
        self._family = {command_pid: time.monotonic()}
        """When each of the command's processes was first seen."""
        self._seen: set[int] = set()

    def look(self, checked_in: set[int]) -> None:
        """`checked_in` are the Pythons that have done so since the last look."""
        living = set(psutil.pids())
        for pid in sorted(living - self._seen):
            with suppress(psutil.Error):
                if psutil.Process(pid).ppid() in self._family:
                    self._family[pid] = time.monotonic()
        for pid in checked_in:
            self.unreached.pop(pid, None)
        self._seen, self.reached = living, (self.reached | checked_in) & living
        self._family = {pid: since for pid, since in self._family.items() if pid in living}
        for pid in self._family.keys() - self.reached - self.unreached.keys():
            with suppress(psutil.Error):
                self._inspect(pid, *psutil.Process(pid).cmdline() or [""])

    def _inspect(self, pid: int, program: str, *arguments: str) -> None:
        has_had_time = time.monotonic() - self._family[pid] >= _SECONDS_TO_CHECK_IN
        if os.path.basename(program) in _CONTAINER_TOOLS:
            self.unreached[pid] = f"{program} was run, and a container is neither guarded nor counted"
        elif _is_python(program) and has_had_time and _WITNESS not in arguments:
            how = " ".join(isolating_flags([program, *arguments])) or "a cleared environment or another PYTHONPATH"
            self.unreached[pid] = f"{program} ran with {how}, so it was neither guarded nor counted"


def isolating_flags(command: Sequence[str]) -> list[str]:
    """The options with which this command's Python ignores PYTHONPATH or its start-up files."""
    flags, words = [], iter(command[1:] if _is_python(command[0]) else ())
    for word in words:
        if word in ("-", "--") or not word.startswith("-"):
            break
        for position, letter in enumerate(word[1:], start=2):
            flags += [f"-{letter}"] if letter in "EIS" else []
            if letter in "cm":
                return flags
            if letter in "WX-":  # The rest of the word is its value, or else the next word is.
                if position == len(word):
                    next(words, None)
                break
    return flags


def _is_running(pid: int) -> bool:
    with suppress(psutil.Error):
        return bool(psutil.Process(pid).status() != psutil.STATUS_ZOMBIE)
    return False


def _is_python(program: str) -> bool:
    return os.path.basename(program).lower().startswith(("python", "pypy"))
