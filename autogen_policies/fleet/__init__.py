"""The run log, and what is worked out from many runs: reports and suggested limits."""
