"""The error for a guard that cannot work. Those for a run that did not succeed are beside `Outcome`."""

import logging

log = logging.getLogger("autogen_policies")


class WiringError(ValueError):
    """A policy cannot work as it is wired. The message names the cure."""
