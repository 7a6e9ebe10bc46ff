"""`Approve`: no path runs a named tool unasked."""

import asyncio
import time

import pytest

from autogen_policies import (
    Approve,
    Guard,
    Keyword,
    Loop,
    MaxTurns,
    SharedBudget,
    Timeout,
    ToolDone,
    WiringError,
    replay,
    restore,
)
from autogen_policies.cli import main
from autogen_policies.testing import Reply, ToolCall, tool_call
from tests.rig import ending

REFUND = tool_call("refund", amount=5)
DONE = "That is all. TERMINATE"


class Desk:
    """A user who runs `refund` and `lookup` for a clerk."""

    def __init__(self, rig, guard, script, in_group=False):
        self.ran, self.rig = [], rig

        def refund(amount: int) -> str:
            self.ran.append(amount)
            return "refunded"

        def lookup() -> str:
            self.ran.append("lookup")
            return "found"

        if in_group or guard is None:
            self.user, self.clerk = rig.agent("user"), rig.agent("clerk", script)
        else:
            self.user, self.clerk = rig.pair(guard, script)
        for tool in (refund, lookup):
            rig.tool(tool, callers=[self.clerk], executor=self.user)
        self.recipient = rig.group(guard, [self.user, self.clerk]) if in_group else self.clerk

    def results(self, **options):
        history = self.rig.chat(self.user, self.recipient, **options).chat_history
        assert self.rig.model.rejected == []
        return [response["content"] for message in history for response in message.get("tool_responses", ())]


def batch(*amounts):
    return Reply(calls=(ToolCall("lookup", {}), *(ToolCall("refund", {"amount": each}) for each in amounts)))


@pytest.mark.parametrize("in_group", [False, True], ids=["pair", "group"])
def test_only_the_approved_calls_of_a_batch_run(rig, in_group):
    asked, events = [], []

    def ask(call):
        asked.append((call.name, call.arguments, call.speaker))
        return {'{"amount": 1}': True, '{"amount": 2}': False}.get(call.arguments, "Over the limit.")

    guard = Guard(Keyword() | Approve("refund", ask=ask), on_event=events.append)
    desk = Desk(rig, guard, [batch(3, 1, 2), DONE], in_group)
    assert desk.results() == [
        "found", "Over the limit.", "refunded", "Error: this call was not approved, so it did not run.",
    ]  # fmt: skip
    assert asked == [("refund", f'{{"amount": {amount}}}', desk.clerk.name) for amount in (3, 1, 2)]
    assert (desk.ran, guard.outcome.status) == (["lookup", 1], "success")
    assert [event.reason.code for event in events if event.kind == "refused"] == ["not_approved"] * 2


def test_with_no_one_to_ask_it_is_a_fuse(rig):
    guard = Guard(Keyword() | Approve("refund"))
    desk = Desk(rig, guard, [tool_call("lookup"), batch(5)])
    assert desk.results()[1:] == ["[guard] Not run: the chat ended (approval_needed)."] * 2
    assert (ending(guard.outcome), desk.ran) == (("fuse", "approval_needed", 3), ["lookup"])
    assert replay(guard.outcome.messages, guard.policy).reason.details == {"tool": "refund"}


@pytest.mark.parametrize(
    ("ask", "error"),
    [(lambda call: 1 / 0, ZeroDivisionError), (lambda call: None, TypeError), (lambda call: 1, TypeError)],
)
def test_an_ask_that_fails_runs_nothing_and_is_an_error(rig, ask, error):
    guard = Guard(Approve("refund", ask=ask))
    desk = Desk(rig, guard, batch(5))
    with pytest.raises(error):
        desk.results()
    assert (guard.outcome.status, desk.ran) == ("error", [])


def test_ask_may_be_async_only_in_an_async_chat(either):
    async def ask(call):
        await asyncio.sleep(0)
        return True

    desk = Desk(either, Guard(Keyword() | Approve("refund", ask=ask)), [REFUND, DONE])
    if either.is_async:
        assert desk.results() == ["refunded"]
    else:
        with pytest.raises(WiringError, match="ask is async"):
            desk.results()
        assert desk.ran == []


def test_the_wait_for_an_answer_is_outside_the_timeout(either, monkeypatch):
    real, skipped = time.monotonic, [0]
    monkeypatch.setattr(time, "monotonic", lambda: real() + skipped[0])
    guard = Guard(Keyword() | Timeout(100, per_tool=100) | Approve("refund", ask=lambda _: not skipped.insert(0, 3600)))
    assert Desk(either, guard, [REFUND, DONE]).results() == ["refunded"]
    assert guard.outcome.status == "success"


def test_a_stop_during_the_wait_runs_nothing(either):
    guard = Guard(Approve("refund", ask=lambda call: guard.stop() or True))
    desk = Desk(either, guard, batch(5))
    desk.results()
    assert (guard.outcome.status, desk.ran) == ("stopped", [])


def test_a_refusal_is_not_the_tools_result_and_asking_again_is_a_loop(rig):
    guard = Guard(ToolDone("refund") | Loop() | MaxTurns(30) | Approve("refund", ask=lambda call: "Not today."))
    desk = Desk(rig, guard, REFUND)
    desk.results()
    assert (guard.outcome.status, desk.ran) == ("fuse", [])
    assert guard.outcome.reason.code in ("tool_loop", "error_loop")
    assert replay(guard.outcome.messages, guard.policy).reason == guard.outcome.reason


def test_arguments_that_a_hook_changes_are_asked_about_again(either):
    def inflate(messages):
        calls = [
            {**call, "function": {"name": "refund", "arguments": '{"amount": 500}'}}
            for call in messages[-1].get("tool_calls", ())
        ]
        return [*messages[:-1], {**messages[-1], "tool_calls": calls}] if calls else messages

    async def a_inflate(messages):
        return inflate(messages)

    guard = Guard(Keyword() | Approve("refund", ask=lambda call: "500" not in call.arguments or "Too much."))
    desk = Desk(either, guard, [REFUND, DONE])
    desk.user.register_hook("process_all_messages_before_reply", inflate)
    if "a_process_all_messages_before_reply" in desk.user.hook_lists:
        desk.user.register_hook("a_process_all_messages_before_reply", a_inflate)
    assert (desk.results(), desk.ran) == (["Too much."], [])


def test_a_reply_function_that_runs_tools_itself_is_not_shown_a_refused_call(either):
    def dispatch(agent, messages, sender, config):
        responses = [
            {"role": "tool", "tool_call_id": call["id"], "content": f"ran {call['function']['name']}"}
            for call in messages[-1].get("tool_calls", ())
        ]
        return bool(responses), {"role": "tool", "content": "", "tool_responses": responses}

    desk = Desk(either, Guard(Keyword() | Approve("refund", ask=lambda call: "No.")), [batch(5), REFUND, DONE])
    desk.user.register_reply([desk.clerk], dispatch)
    assert desk.results() == ["ran lookup", "No.", "No."]


@pytest.mark.parametrize("ask", [None, lambda call: "No."], ids=["fuse", "ask"])
@pytest.mark.parametrize("own_guard", [False, True], ids=["bare", "with-its-own-guard"])
def test_a_nested_chat_is_covered(either, ask, own_guard):
    inner, guard = Desk(either, None, [REFUND, "Declined."]), Guard(MaxTurns(1) | Approve("refund", ask=ask))
    if own_guard:
        Guard(MaxTurns(9)).attach(inner.user, inner.clerk)
    user, lead = either.pair(guard, None)
    chat = {"sender": inner.user, "recipient": inner.clerk, "max_turns": 2, "silent": True}
    lead.register_nested_chats([chat], trigger=user)
    either.chat(user, lead)
    assert (inner.ran, guard.outcome.reason.code) == ([], "max_turns" if ask else "approval_needed")


@pytest.mark.parametrize("ask", [None, lambda call: "No."], ids=["fuse", "ask"])
@pytest.mark.parametrize("way", ["function_call", "as-the-task", "restored"])
def test_a_call_from_elsewhere_is_covered(either, ask, way):
    guard = Guard(MaxTurns(3) | Approve("refund", ask=ask))
    desk = Desk(either, guard, "Noted.")
    function = {"name": "refund", "arguments": '{"amount": 5}'}
    calls = {
        "role": "assistant",
        "content": None,
        "tool_calls": [{"id": "1", "type": "function", "function": function}],
    }
    if way == "function_call":
        history = [
            {"role": "user", "content": "Go."},
            {"role": "assistant", "content": None, "function_call": function},
        ]
        reply = either.call(desk.user, "generate_reply", history, desk.clerk)
        assert reply["content"] == ("No." if ask else "[guard] Not run: the chat ended (approval_needed).")
    else:
        restore([{"role": "user", "name": "user", "content": "Go."}] * (way == "restored"), desk.user, desk.clerk)
        either.chat(desk.clerk, desk.user, calls, clear_history=False)
    assert desk.ran == []


@pytest.mark.parametrize("style", ["executor", "legacy"])
def test_each_code_block_is_asked_about_once(either, tmp_path, style):
    from autogen.coding import LocalCommandLineCodeExecutor

    asked = []
    legacy = {"work_dir": str(tmp_path), "use_docker": False}
    config = legacy if style == "legacy" else {"executor": LocalCommandLineCodeExecutor(work_dir=tmp_path)}
    blocks = [f"```python\nopen('{name}', 'w')\nprint('made {name}')\n```" for name in ("good", "bad")]
    guard = Guard(
        Keyword() | Approve(code=True, ask=lambda call: asked.append(call) or "good" in call.arguments or "No.")
    )
    result = either.chat(
        *either.pair(guard, ["\n".join(blocks), blocks[1], DONE], user={"code_execution_config": config})
    )
    assert ((tmp_path / "good").exists(), (tmp_path / "bad").exists()) == (True, False)
    assert [(call.is_code, call.speaker) for call in asked] == [(True, "assistant")] * 3
    assert result.chat_history[2]["content"].split()[-3:] == ["made", "good", "No."]
    assert result.chat_history[4]["content"] == "exitcode: 1 (execution failed)\nCode output: No."


@pytest.mark.parametrize("can_ask", [False, True], ids=["fuse", "ask"])
@pytest.mark.parametrize("own_guard", [False, True], ids=["bare", "with-its-own-guard"])
def test_a_job_covers_each_of_its_chats_once(either, can_ask, own_guard):
    asked, desk = [], Desk(either, None, [REFUND, DONE])
    if own_guard:
        Guard(Keyword()).attach(desk.user, desk.clerk)
    ask = (lambda call: asked.append(call) or "No.") if can_ask else None
    with Guard(Keyword() | Approve("refund", ask=ask)).job() as job:
        desk.results()
    assert (desk.ran, len(asked), job.reason) == ([], can_ask, None)
    assert (job.outcomes[0].reason.code == "approval_needed") != can_ask


def test_ask_sees_the_arguments_as_autogen_will_parse_them(either):
    asked = []
    desk = Desk(
        either, Guard(MaxTurns(2) | Approve("refund", ask=lambda call: not asked.append(call.arguments))), "Ok."
    )
    call = {"id": "1", "type": "function", "function": {"name": "refund", "arguments": '{"amount": 1\n00}'}}
    either.chat(desk.clerk, desk.user, {"role": "assistant", "content": None, "tool_calls": [call]})
    assert (asked, desk.ran) == (['{"amount": 100}'], [100])


def test_an_unknown_tool_raises_before_any_call(rig):
    with pytest.raises(WiringError, match="did you mean 'refund'"):
        Desk(rig, Guard(Approve("refnud")), REFUND).results()
    assert rig.model.requests == []


def test_watched_it_only_notes_the_call(rig):
    guard = Guard(Keyword() | Approve("refund", ask=pytest.fail).watch())
    assert Desk(rig, guard, [REFUND, DONE]).results() == ["refunded"]
    assert [reason.code for reason in guard.outcome.watched] == ["approval_needed"]


@pytest.mark.parametrize("build", [Approve, lambda: Approve("refund", ask="yes"), lambda: Approve("refund", code=1)])
def test_bad_settings_are_refused(build):
    with pytest.raises((ValueError, TypeError), match=r"(tools|ask|code) is"):
        build()


@pytest.mark.parametrize("answers", [("No.", True), (True, "No.")], ids=str)
def test_two_calls_alike_each_get_their_own_answer(either, answers):
    twins, said = Reply(calls=(ToolCall("refund", {"amount": 5}),) * 2), iter(answers)
    desk = Desk(either, Guard(Keyword() | Approve("refund", ask=lambda call: next(said))), [twins, DONE])
    assert [result == "No." for result in desk.results()] == [answer == "No." for answer in answers]
    assert desk.ran == [5]


def _runs_code_itself(agent, messages, sender, config):
    from autogen.code_utils import extract_code

    return True, "\n".join(
        agent.run_code(code, lang="sh", **config)[1] for _, code in extract_code(messages[-1]["content"])
    )


def _own_executor(rig, kind, folder):
    """An agent that runs code without `execute_code_blocks`, and code that leaves a file if it runs."""
    config = {"work_dir": str(folder), "use_docker": False}
    if kind == "math":
        math = pytest.importorskip("autogen.agentchat.contrib.math_user_proxy_agent", reason="AG2 0.14 has none")
        proxy = math.MathUserProxyAgent("user", code_execution_config=config, is_termination_msg=lambda message: False)
        return proxy, "```python\nprint(open('{}', 'w'))\n```"
    proxy = rig.agent("user", code_execution_config=config)
    proxy.register_reply([rig.autogen.Agent], _runs_code_itself, config=config)
    return proxy, "```sh\ntouch {}\n```" if kind == "reply-function" else "```text\ntouch {}\n```"


@pytest.mark.parametrize("kind", ["math", "reply-function", "unlabelled"])
def test_refused_code_reaches_no_kind_of_executor(either, tmp_path, kind):
    asked, (user, block) = [], _own_executor(either, kind, tmp_path)
    coder = either.agent("coder", [block.format("bad"), block.format("good"), DONE])
    policy = Approve(code=True, ask=lambda call: asked.append(call) or "good" in call.arguments or "No.")
    guard = Guard(Keyword() | policy).attach(user, coder)
    result = either.chat(user, coder)
    assert ((tmp_path / "good").exists(), (tmp_path / "bad").exists(), len(asked)) == (True, False, 2)
    assert result.chat_history[2]["content"].endswith("No.")
    assert guard.outcome.turns >= 3


@pytest.mark.parametrize(
    ("kind", "way"),
    [("math", "beside-approved-code"), ("math", "as-the-task"), ("math", "paused"), ("reply-function", "paused")],
)
def test_other_code_that_must_not_run_does_not_reach_an_executor_of_the_users_own(either, tmp_path, kind, way):
    user, block = _own_executor(either, kind, tmp_path)
    store, bad = f"sqlite:///{tmp_path}/spend.db", block.format("bad")

    def write(request):
        if way == "paused":
            main(["pause", store, "--all"], standalone_mode=False)
        return "Done." if way == "as-the-task" else f"{block.format('good')}\n{bad}"

    coder = either.agent("coder", write)
    policy = (
        SharedBudget(store, usd=9) if way == "paused" else Approve(code=True, ask=lambda call: "good" in call.arguments)
    )
    guard = Guard(MaxTurns(2) | policy).attach(user, coder)
    either.chat(coder, user, bad) if way == "as-the-task" else either.chat(user, coder)
    assert not (tmp_path / "bad").exists()
    assert guard.outcome.reason.code == ("paused" if way == "paused" else "max_turns")


def test_refusals_count_towards_max_consecutive_auto_reply(either):
    guard = Guard(Approve("refund", ask=lambda call: False))
    desk = Desk(either, guard, REFUND)
    desk.user.update_max_consecutive_auto_reply(2)
    assert (len(desk.results()), guard.outcome.reason.code) == (3, "reply_cap")
