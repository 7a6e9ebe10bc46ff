"""Warnings about the AutoGen that is installed. Several distributions write to the same `autogen` folder."""

from __future__ import annotations

import re
import sys
import warnings
from contextlib import suppress
from importlib import metadata
from typing import Any

_TESTED = (((0, 2, 27), (0, 2, 40)), ((0, 9, 0), (0, 14, 99)))
_DISTRIBUTIONS = ("pyautogen", "autogen-agentchat", "autogen", "ag2")


def warn_if_doubtful(autogen: Any) -> None:
    owners = list(filter(None, map(_as_owner, _DISTRIBUTIONS)))
    if len(owners) > 1:
        warnings.warn(
            f"{' and '.join(owners)} both install `import autogen`, so its files may be a mix of the two; "
            "uninstall both, then install the one you want",
            stacklevel=4,
        )
    version = str(getattr(autogen, "__version__", "of unknown version"))
    numbers = (*map(int, re.findall(r"\d+", version)), 0, 0, 0)[:3]
    if not any(oldest <= numbers <= newest for oldest, newest in _TESTED):
        warnings.warn(
            f"autogen_policies is not tested with AutoGen {version}; it supports 0.2.27 to 0.2.40, and AG2 0.9 to 0.14",
            stacklevel=4,
        )


def why_missing(error: ImportError) -> str:
    """One sentence: what is installed in place of classic AutoGen, and what to do."""
    found = []
    for name in _DISTRIBUTIONS:
        with suppress(metadata.PackageNotFoundError):
            found.append(f"{name} {metadata.version(name)}")
    if error.name != "autogen":
        cause = f"classic AutoGen fails to import ({error})"
    elif found:
        cause = f"this Python has {' and '.join(found)}, but not classic AutoGen (`import autogen`)"
    else:
        cause = "this Python has no classic AutoGen"
    wanted = "pyautogen>=0.2.27,<0.3" if sys.version_info < (3, 13) else "autogen[openai]>=0.9,<0.15"
    return (
        f"{cause}; run `pip install '{wanted}'`, or guard an AgentChat team with autogen_policies.agentchat.TeamGuard"
    )


def _as_owner(name: str) -> str | None:
    """The distribution's name and version, if it ships the package and is not just an alias for one that does."""
    try:
        distribution = metadata.distribution(name)
    except metadata.PackageNotFoundError:
        return None
    ships_it = re.search(r"^autogen/__init__\.py,", distribution.read_text("RECORD") or "", re.MULTILINE)
    return f"{name} {distribution.version}" if ships_it else None
