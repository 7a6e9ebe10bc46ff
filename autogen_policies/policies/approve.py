"""The policy that puts a person, or a function, in front of a tool."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

from ..core.context import RunContext
from ..core.message import CODE, Call, Message
from ..core.policy import Check, Policy, as_names, check_flag, store
from ..core.stop import Stop


@dataclass(frozen=True, repr=False, init=False)
class Approve(Policy):
    """Run calls of `tools`, and with `code=True` code blocks, only if `ask(call)` returns True.

    False or a text refuses that call alone, the text is its result, and the chat goes on. `ask` may be async in an
    async chat, and its wait is outside any `Timeout`. If it raises, or returns anything else, nothing runs and the run
    is an error. With no `ask`, such a call ends the run as a fuse.
    """

    tools: tuple[str, ...]
    ask: Callable[[Call], object] | None
    code: bool

    sees_nested_chats = True
    must_decide = True

    def __init__(self, *tools: str, ask: Callable[[Call], object] | None = None, code: bool = False) -> None:
        check_flag("code", code)
        if ask is not None and not callable(ask):
            raise TypeError(f"ask is {ask!r}; pass a function that takes the call and returns True, False or a text")
        store(self, tools=as_names("tools", tools, may_be_empty=code), ask=ask, code=code)

    def start(self, run: RunContext) -> Check:
        run.require_tools([*self.tools, *[CODE] * self.code])
        run.require_approval(self)
        # A recording cannot be asked about, and a watched policy only notes where it would have asked.
        is_asked = self.ask is not None and (run.enforcing or not run.live)

        def check(message: Message) -> Stop | None:
            if is_asked or not message.calls:
                return None
            return next((self.needed(call) for call in run.unanswered(message.calls) if self.covers(call)), None)

        return check

    def covers(self, call: Call) -> bool:
        return self.code if call.is_code else call.name in self.tools

    def needed(self, call: Call) -> Stop:
        subject = "a code block" if call.is_code else call.name
        return Stop("approval_needed", f"{subject} may not run without approval", {"tool": call.name}, refuses=True)
