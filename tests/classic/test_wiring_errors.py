import pytest

from autogen_policies import Guard, Handoff, Keyword, Loop, MaxToolCalls, MaxTurns, Spoke, ToolDone, WiringError


@pytest.mark.parametrize(
    ("policy", "cure"),
    [
        (Keyword(by="critc"), "did you mean 'critic'"),
        (Handoff("nobody"), "its agents are chat_manager, critic, user, writer"),
        (Spoke("Writer"), "did you mean 'writer'"),
        (ToolDone("submit"), "it has no tools"),
        (MaxToolCalls(3, tool="search"), "no tool named 'search'"),
    ],
    ids=repr,
)
def test_a_name_that_the_chat_lacks_raises_before_any_call(rig, policy, cure):
    with pytest.raises(WiringError, match=cure):
        rig.writer_and_critic(Guard(policy))
    assert rig.model.requests == []


def test_a_guard_hidden_in_a_lambda_raises_before_any_call(either):
    guard = Guard(MaxTurns(2))
    user, writer = either.agent("user"), either.agent("writer", "Draft.")
    chat = either.autogen.GroupChat([user, writer], [], speaker_selection_method="round_robin")
    manager = either.autogen.GroupChatManager(chat, llm_config=False, is_termination_msg=lambda m: guard(m))
    with pytest.raises(WiringError, match=r"guard\.attach"):
        either.chat(user, manager)
    assert either.model.requests == []


def test_the_guard_itself_is_no_selector(either):
    with pytest.raises(WiringError, match=r"guard\.speaker_selection"):
        either.writer_and_critic(None, select=Guard(Keyword()))


def test_a_policy_with_state_cannot_be_passed_bare(either):
    assistant = either.agent("assistant", "Hi.", is_termination_msg=MaxTurns(3))
    with pytest.raises(WiringError, match=r"Guard\(MaxTurns\(3\)\)"):
        either.chat(either.agent("user"), assistant)


def test_a_chat_has_one_guard(either):
    user = either.agent("user", is_termination_msg=Guard(Keyword()))
    assistant = either.agent("assistant", "Hi.", is_termination_msg=Guard(MaxTurns(2)))
    with pytest.raises(WiringError, match="two guards"):
        either.chat(user, assistant)
    with pytest.raises(WiringError, match="was built with"):
        Guard(Loop()).attach(user, assistant)


def test_attach_names_what_it_needs(either):
    guard, agents = Guard(Keyword()), [either.agent("a"), either.agent("b")]
    with pytest.raises(WiringError, match="was given no agent"):
        guard.attach()
    with pytest.raises(WiringError, match="pass its GroupChatManager"):
        guard.attach(either.autogen.GroupChat(agents, []))
    with pytest.raises(TypeError, match=r"unpack it with \*"):
        guard.register(agents)


async def _async_callback(outcome):
    pass


@pytest.mark.parametrize(
    ("build", "cure"),
    [
        (lambda: Guard(Loop), "call it"),
        (lambda: Guard([Loop(), Keyword()]), r"combine policies with \|"),
        (lambda: Guard(lambda message: True), "DoneWhen"),
        (lambda: Guard(Loop(), tags="v2"), "pass a dict"),
        (lambda: Guard(Loop(), on_stop=_async_callback), "not async"),
        (lambda: Guard(Loop(), log_messages=True), "no log"),
        (lambda: Guard(Loop(), prices={"m": (1, 2)}), "name the units"),
        (lambda: Guard(Loop(), wrap_up=3), "pass a name"),
        (lambda: Guard(Loop()).speaker_selection("roundrobin"), "round_robin"),
        (lambda: Guard(Loop()).outcome, "has not finished a run"),
    ],
)
def test_bad_settings_name_the_cure(build, cure):
    with pytest.raises((TypeError, ValueError), match=cure):
        build()
