"""What reaches a log or an error tracker unasked holds no text of the chat."""

import traceback

import pytest

from autogen_policies import Guard, Incomplete, Loop, ToolFailed
from autogen_policies.testing import tool_call

SECRET = "4111-1111"


@pytest.mark.parametrize("policy", [Loop(), ToolFailed()], ids=repr)
def test_no_exception_or_repr_quotes_the_chat(either, policy):
    def search(query: str) -> str:
        return f"Error: no card {query}"

    events = []
    guard = Guard(policy, raises=True, on_event=events.append)
    user, assistant = either.pair(guard, lambda request: tool_call("search", query=SECRET))
    either.tool(search, callers=[assistant], executor=user)
    with pytest.raises(Incomplete) as raised:
        either.chat(user, assistant)
    error, outcome = raised.value, guard.outcome
    unasked = [str(error), repr(error), repr(outcome), repr(outcome.reason), *traceback.format_exception(error)]
    assert [text for text in (*unasked, *map(repr, events), *map(str, events)) if SECRET in text] == []
    assert outcome.reason.code in str(error)
    assert SECRET in str(outcome.reason)
    assert SECRET in str(outcome.to_dict())
