"""Recorded chats and runs: replay, the run log, importers and reports."""
