"""A policy that names an agent or a tool that the team lacks could never act."""

from __future__ import annotations

import difflib
from collections.abc import Collection, Mapping

from ..core.errors import WiringError


def check_names(kind: str, wanted: Mapping[str, object], known: Collection[str]) -> None:
    for name, policy in wanted.items():
        if name not in known:
            close = difflib.get_close_matches(name, known, 1)
            listing = f"its {kind}s are {', '.join(sorted(known))}" if known else f"it has no {kind}s"
            cure = f"did you mean {close[0]!r}?" if close else listing
            subject = policy if isinstance(policy, str) else repr(policy)
            raise WiringError(f"{subject} could never act: this chat has no {kind} named {name!r}; {cure}")
