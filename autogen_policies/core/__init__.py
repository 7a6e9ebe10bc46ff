"""Messages, policies, runs and outcomes. No AutoGen and no I/O; the clock is passed in."""
