"""The adapter for classic AutoGen and AG2 (`import autogen`).

The wrappers of instrument.py see a chat begin, and hand it to a `ChatRunner`. That opens a run if the chat has a guard,
or else nests the chat in the run around it. A `Chat` passes each stored message to the run, and each `generate_reply`
is a `ClassicTurn`, in which calls are approved or refused. The chat is ended through AutoGen's own seams where the
guard is wired into them, and by the turn itself where it is not.
"""
