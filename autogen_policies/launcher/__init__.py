"""`autogen-policies run`: guards a command, and the Python processes that it starts, with no edit.

The launcher makes a private folder with its settings, and names it in the environment. Each Python then runs
`startup/sitecustomize.py`, which reaches it through PYTHONPATH or else through this package's .pth file. When that
Python imports AutoGen or an HTTP client it builds one guard, which keeps an ordinary run log in the launcher's folder.
"""
