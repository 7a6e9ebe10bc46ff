"""Which of a command's processes the launcher cannot reach, so that its bill is not taken for whole."""

from __future__ import annotations

import os
import time
from collections.abc import Sequence
from contextlib import suppress

import psutil

_CONTAINER_TOOLS = ("docker", "docker-compose", "podman", "nerdctl", "kubectl")
# A younger Python may not have checked in yet, and cannot have loaded an SDK and called a model.
_LEAST_SECONDS = 0.2
WITNESS_FLAGS = "-ISc"
"""Those of a launcher's own helper, which has no packages with which to call a model."""


class Census:
    """Follows the process tree, and notes containers and the Pythons that never check in, however they began."""

    def __init__(self, checked_in: set[int]) -> None:
        self._checked_in = checked_in
        self._seen = set(psutil.pids())
        self._family: dict[int, float] = {}
        """When each of the command's processes was first seen."""
        self._unreached: dict[int, str] = {}

    def add(self, pid: int) -> None:
        self._family[pid] = time.monotonic()

    def look(self) -> None:
        """Call it after reading the notes."""
        living = set(psutil.pids())
        for pid in sorted(living - self._seen):
            with suppress(psutil.Error):
                if psutil.Process(pid).ppid() in self._family:
                    self.add(pid)
        for pid in self._checked_in:
            self._unreached.pop(pid, None)
        self._seen = living
        self._family = {pid: since for pid, since in self._family.items() if pid in living}
        self._checked_in &= living
        for pid in self._family.keys() - self._checked_in - self._unreached.keys():
            with suppress(psutil.Error):
                self._inspect(psutil.Process(pid))

    def escapes(self) -> list[str]:
        return list(dict.fromkeys(self._unreached.values()))

    def _inspect(self, process: psutil.Process) -> None:
        program, *arguments = process.cmdline() or [""]
        age = time.monotonic() - self._family[process.pid]
        if os.path.basename(program) in _CONTAINER_TOOLS:
            self._unreached[process.pid] = f"{program} was run, and a container is neither guarded nor counted"
        elif _is_python(program) and WITNESS_FLAGS not in arguments and age >= _LEAST_SECONDS:
            how = " ".join(isolating_flags([program, *arguments])) or "a cleared environment or another PYTHONPATH"
            self._unreached[process.pid] = f"{program} ran with {how}, so it was neither guarded nor counted"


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


def _is_python(program: str) -> bool:
    return os.path.basename(program).lower().startswith(("python", "pypy"))
