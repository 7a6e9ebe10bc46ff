"""The built-in policies, one file to a family."""
