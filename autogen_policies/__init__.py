"""Composable policies that end a classic AutoGen GroupChat well. Importing this does not import AutoGen."""

from .core.errors import BudgetExceededError, Incomplete, LoopDetectedError, WiringError
from .core.message import Message
from .core.outcome import Outcome
from .core.policy import Policy
from .core.stop import Reason, Stop
from .core.usage import Usage
from .policies.budget import Budget
from .policies.counts import MaxMessages, MaxToolCalls, MaxTurns
from .policies.predicates import DoneWhen, StopWhen
from .policies.speakers import Handoff, Spoke
from .policies.timeout import Timeout
from .policies.tools import ToolDone, ToolFailed
from .records.replay import replay
from .spend.prices import Price

__all__ = [
    "Budget",
    "BudgetExceededError",
    "DoneWhen",
    "Handoff",
    "Incomplete",
    "LoopDetectedError",
    "MaxMessages",
    "MaxToolCalls",
    "MaxTurns",
    "Message",
    "Outcome",
    "Policy",
    "Price",
    "Reason",
    "Spoke",
    "Stop",
    "StopWhen",
    "Timeout",
    "ToolDone",
    "ToolFailed",
    "Usage",
    "WiringError",
    "replay",
]
