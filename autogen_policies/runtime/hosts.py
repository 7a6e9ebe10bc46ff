"""The libraries that a guard must be wrapped around, and the one place that does it.

A job or a launched program guards whichever of them the program uses, and imports none of them itself.
"""

from __future__ import annotations

import importlib
import sys
from types import ModuleType

from ..core.errors import WiringError, log

# For each host: a name that tells it from a program's own module of that name, and the module whose `install()` wraps
# it. Those modules are above this layer, and are loaded only once their host is.
HOSTS = {
    "autogen": ("ConversableAgent", "classic.instrument"),
    "autogen_agentchat": ("TRACE_LOGGER_NAME", "agentchat.guard"),
}

_awaited: set[str] = set()


def install() -> None:
    """Instrument the wire, each host that has been imported, and each of the others when it is. Safe to repeat."""
    _install("meter.wire")
    for name in HOSTS:
        if sys.modules.get(name):
            _instrument_or_warn(importlib.import_module(name))  # This waits for a thread that is still importing it.
        elif name not in _awaited:
            import wrapt

            wrapt.register_post_import_hook(_instrument_or_warn, name)
            _awaited.add(name)


def instrument(host: ModuleType) -> None:
    """Raises `WiringError` if this release of the host cannot be guarded."""
    mark, adapter = HOSTS[host.__name__]
    if hasattr(host, mark):
        _install(adapter)


def _install(module: str) -> None:
    importlib.import_module(f"..{module}", __package__).install()


def _instrument_or_warn(host: ModuleType) -> None:
    """A library that the job may never use must not fail the job, or the program's import of it."""
    try:
        instrument(host)
    except (WiringError, ImportError) as error:
        log.warning("%s is not guarded: %s", host.__name__, error)
