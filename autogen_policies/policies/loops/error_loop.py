"""Tools or the code executor failing the same way again and again."""

from __future__ import annotations

from dataclasses import dataclass

from ...core.context import RunContext
from ...core.message import Message
from ...core.policy import Check, Policy
from ...core.settings import Names, as_names, check_count, store
from ...core.stop import Stop
from ...core.text import shorten
from .volatile import steady


@dataclass(frozen=True, repr=False)
class ErrorLoop(Policy):
    """Stop when the same error comes back `repeats` times."""

    repeats: int | None = 5
    ignore: Names = ()

    sees_nested_chats = True

    def __post_init__(self) -> None:
        check_count("repeats", self.repeats, least=2)
        store(self, ignore=as_names("ignore", self.ignore, may_be_empty=True))

    def start(self, run: RunContext) -> Check:
        seen: dict[str, list[int]] = {}

        def check(message: Message) -> Stop | None:
            for error in dict.fromkeys(
                steady(r.text) for r in message.results if r.failed and r.name not in self.ignore
            ):
                where = seen.setdefault(error, [])
                where.append(message.index)
                if len(where) == self.repeats:
                    details = {"pattern": shorten(error), "repeats": len(where), "messages": seen.pop(error)}
                    return Stop("error_loop", f"the same error {len(where)} times: {shorten(error)}", details)
            return None

        return check
