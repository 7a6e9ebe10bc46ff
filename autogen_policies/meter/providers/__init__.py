"""What differs from one provider to the next, a file to each. None of them imports an SDK."""

from .base import UNKNOWN, Provider
from .failure import Failure
from .quirks import Quirks

__all__ = ["UNKNOWN", "Failure", "Provider", "Quirks"]
