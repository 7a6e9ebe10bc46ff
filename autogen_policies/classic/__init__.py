"""The guard for classic AutoGen (`import autogen`)."""
