"""Composable policies that end a classic AutoGen GroupChat well.

Each name is loaded when it is first used, so that the commands start quickly. None of them imports AutoGen.
"""

import importlib
from typing import TYPE_CHECKING

from .core import outcome as _outcome
from .core.outcome import BudgetExceededError, Incomplete, LoopDetectedError, Outcome

if TYPE_CHECKING:
    from .classic.guard import Guard
    from .classic.resume import restore
    from .core.context import RunContext
    from .core.errors import WiringError
    from .core.message import Call, Message, Result
    from .core.outcome import Event
    from .core.policy import Check, Policy
    from .core.stop import Reason, Stop
    from .core.usage import Usage
    from .meter.prices import Price
    from .meter.wire import charge
    from .policies.approve import Approve
    from .policies.budget import Budget
    from .policies.counts import MaxMessages, MaxToolCalls, MaxTurns, Timeout
    from .policies.json_done import JsonDone
    from .policies.keyword import Keyword
    from .policies.loops import ErrorLoop, Loop, Stall, ToolLoop
    from .policies.policy_file import load_policy, save_policy
    from .policies.shared_budget import SharedBudget
    from .policies.triggers import DoneWhen, Finished, Handoff, Settled, Spoke, StopWhen, ToolDone, ToolFailed
    from .records.replay import replay

__all__ = [
    "Approve",
    "Budget",
    "BudgetExceededError",
    "Call",
    "Check",
    "DoneWhen",
    "ErrorLoop",
    "Event",
    "Finished",
    "Guard",
    "Handoff",
    "Incomplete",
    "JsonDone",
    "Keyword",
    "Loop",
    "LoopDetectedError",
    "MaxMessages",
    "MaxToolCalls",
    "MaxTurns",
    "Message",
    "Outcome",
    "Policy",
    "Price",
    "Reason",
    "Result",
    "RunContext",
    "Settled",
    "SharedBudget",
    "Spoke",
    "Stall",
    "Stop",
    "StopWhen",
    "Timeout",
    "ToolDone",
    "ToolFailed",
    "ToolLoop",
    "Usage",
    "WiringError",
    "charge",
    "load_policy",
    "replay",
    "restore",
    "save_policy",
]

_HOMES = {
    "classic.guard": "Guard",
    "classic.resume": "restore",
    "core.context": "RunContext",
    "core.errors": "WiringError",
    "core.message": "Call Message Result",
    "core.outcome": "Event",
    "core.policy": "Check Policy",
    "core.stop": "Reason Stop",
    "core.usage": "Usage",
    "policies.approve": "Approve",
    "policies.budget": "Budget",
    "policies.counts": "MaxMessages MaxToolCalls MaxTurns Timeout",
    "policies.json_done": "JsonDone",
    "policies.keyword": "Keyword",
    "policies.loops": "ErrorLoop Loop Stall ToolLoop",
    "policies.shared_budget": "SharedBudget",
    "policies.triggers": "DoneWhen Finished Handoff Settled Spoke StopWhen ToolDone ToolFailed",
    "policies.policy_file": "load_policy save_policy",
    "records.replay": "replay",
    "meter.prices": "Price",
    "meter.wire": "charge",
}

if not TYPE_CHECKING:  # A type checker that saw this would accept any name.

    def __getattr__(name):
        for home, names in _HOMES.items():
            if name in names.split():
                globals()[name] = getattr(importlib.import_module(f"{__name__}.{home}"), name)
                return globals()[name]
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")

    def __dir__():
        return sorted({*globals(), *__all__})


def _outcome_html(outcome: Outcome) -> str:
    from .views.outcome import outcome_html  # Only a notebook asks for it.

    return str(outcome_html(outcome))


_outcome.renderers["html"] = _outcome_html
