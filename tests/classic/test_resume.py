"""`guard.resume`: approvals that outlive a process, stops in the middle of a turn, and checkpoints that do not fit."""

import gc
import json
import pickle
import subprocess
import sys
import threading
import weakref
from pathlib import Path

import pytest

from autogen_policies import Approve, Budget, Guard, Keyword, MaxTurns, Timeout, ToolLoop, WiringError
from autogen_policies.runtime.checkpoint import FORMAT, _digest
from autogen_policies.testing import Fault, tool_call
from tests.classic import scenes
from tests.classic.scenes import BATCH, DONE, Stage
from tests.rig import Rig, ending

FROZEN = Path(__file__).parent / "frozen" / "checkpoint-v1.json"
ANSWER = DONE.removesuffix(" TERMINATE")
REFUND = tool_call("refund", usd=900)


@pytest.fixture
def stage(either):
    return Stage(either)


@pytest.fixture
def plain(model):
    return Stage(Rig(model))


def desk(*replies, **options):
    def scene(stage):
        team = stage.clerk_of_shop(), stage.agent("clerk", *replies)
        return team, team, options

    return scene


def stopped(stage, scene, policy, **settings):
    guard = Guard(Keyword() | policy, **settings)
    scenes.start(stage, guard, scene)
    return guard.outcome


def resumed(stage, scene, outcome, policy=None, **options):
    guard = Guard(Keyword() if policy is None else Keyword() | policy)
    scenes.resume(stage, guard, scene, outcome.checkpoint(), **options)
    return guard.outcome


def test_an_approved_call_runs_as_it_was_shown_whatever_the_model_would_say_now(stage, model):
    first = stopped(stage, desk(REFUND), Approve("refund"))
    [call] = first.pending
    assert (call.name, call.arguments, call.speaker, stage.ran) == ("refund", '{"usd": 900}', "clerk", [])
    second = resumed(stage, desk(DONE), first, Approve("refund"), approve={call.id: True})
    assert (stage.ran, second.answer, second.pending, model.bill.calls) == ([("refund", 900)], ANSWER, (), 2)


@pytest.mark.parametrize("policy", [Approve("refund"), None], ids=["gated", "no-longer-gated"])
@pytest.mark.parametrize("scene", [scenes.auto, scenes.nested])
def test_a_call_that_is_left_out_waits_again_with_no_model_call(plain, model, scene, policy):
    first = stopped(plain, scene, Approve("refund") | Budget(calls=5, hard=False))
    calls = len(model.requests)
    second = resumed(plain, scene, first, policy)
    assert (second.reason.code, second.pending, len(model.requests)) == ("approval_needed", first.pending, calls)
    assert plain.ran == []


@pytest.mark.parametrize("policy", [Approve("refund"), None], ids=["gated", "no-longer-gated"])
def test_a_refusal_is_the_calls_result_and_the_rest_of_its_batch_runs(stage, policy):
    scene = desk(BATCH, DONE)
    first = stopped(stage, scene, Approve("refund"))
    second = resumed(stage, scene, first, policy, approve={first.pending[0].id: "Too much."})
    results = [each["content"] for each in second.messages[2]["tool_responses"]]
    assert (results, second.answer) == (["lookup 1: done", "Too much.", "lookup 2: done"], ANSWER)


def test_answers_may_come_one_at_a_time_or_from_ask(stage):
    scene, policy, asked = desk(BATCH, DONE), Approve("refund", "lookup"), []
    first = stopped(stage, scene, policy)
    second = resumed(stage, scene, first, policy, approve={first.pending[0].id: False})
    assert (second.pending, stage.ran) == (first.pending[1:], [])
    asking = Approve("refund", "lookup", ask=lambda call: not asked.append(call.id))
    resumed(stage, scene, second, asking, approve={first.pending[1].id: True})
    assert (asked, sorted(stage.ran)) == ([first.pending[2].id], [("lookup", 2), ("refund", 900)])


def test_an_approval_covers_one_call_and_not_its_repeat(stage):
    first = stopped(stage, desk(REFUND), Approve("refund"))
    second = resumed(stage, desk(REFUND), first, Approve("refund"), approve={first.pending[0].id: True})
    assert (stage.ran, second.reason.code) == ([("refund", 900)], "approval_needed")
    assert second.pending[0].id != first.pending[0].id


def test_an_answer_that_arrives_twice_cannot_approve_a_later_call_to_which_the_server_gave_the_same_id(plain):
    def scene(stage):
        def ask_for_more(agent, messages, sender, config):
            function = {"name": "refund", "arguments": json.dumps({"usd": len(messages)})}
            return True, {"tool_calls": [{"id": "call_0", "type": "function", "function": function}]}

        team = stage.clerk_of_shop(), stage.agent("clerk")
        team[1].register_reply(team[0], ask_for_more)
        return team, team, {}

    outcomes = [stopped(plain, scene, Approve("refund"))]
    for _ in range(2):
        [call] = outcomes[-1].pending
        outcomes.append(resumed(plain, scene, outcomes[-1], Approve("refund"), approve={call.id: True}))
    assert (len({outcome.pending[0].id for outcome in outcomes}), plain.ran) == (3, [("refund", 1), ("refund", 3)])
    with pytest.raises(ValueError, match="those that wait are"):
        resumed(plain, scene, outcomes[-1], Approve("refund"), approve={"call_0": True})
    assert resumed(plain, scene, outcomes[-1], Approve("refund")).pending == outcomes[-1].pending


def test_a_call_that_still_waits_gets_no_second_wrap_up(plain, model):
    first = stopped(plain, desk(REFUND, "A manager must decide."), Approve("refund"), wrap_up="clerk")
    guard = Guard(Approve("refund"), wrap_up="clerk")
    scenes.resume(plain, guard, desk(REFUND), first.checkpoint())
    assert (first.partial, guard.outcome.pending, model.bill.calls) == ("A manager must decide.", first.pending, 2)


def test_a_call_that_the_history_has_answered_is_not_pending(plain):
    team, _, _ = desk(REFUND, DONE)(plain)
    history = plain.rig.chat(*team, max_turns=2).chat_history[:3]
    guard = Guard(Keyword() | Approve("refund")).attach(*team)
    team[1].generate_reply(history, sender=team[0])
    assert (guard.outcome.answer, guard.outcome.pending) == (ANSWER, ())


def test_in_a_nested_chat_an_approval_does_not_cover_other_arguments(stage):
    def asking_for(usd):
        def scene(stage):
            user, lead, inner = (
                stage.agent("user"),
                stage.agent("lead"),
                stage.agent("inner", tool_call("refund", usd=usd)),
            )
            lead.register_nested_chats([{"sender": stage.clerk_of_shop("runner"), "recipient": inner}], trigger=user)
            return (user, lead), (user, lead), {}

        return scene

    first = stopped(stage, asking_for(900), Approve("refund"))
    second = resumed(stage, asking_for(901), first, Approve("refund"), approve={first.pending[0].id: True})
    assert (stage.ran, [call.arguments for call in second.pending]) == ([], ['{"usd": 901}'])


def test_a_reply_that_the_budget_cut_is_asked_for_anew(stage, model):
    scene = desk("A long report. " * 200 + DONE)
    first = stopped(stage, scene, Budget(completion_tokens=100))
    assert (first.reason.code, len(first.messages)) == ("budget", 2)
    second = resumed(stage, scene, first)
    assert (ending(second), len(second.messages)) == (("success", "keyword", 1), 2)
    assert model.requests[-1].messages == model.requests[0].messages


@pytest.mark.parametrize("how", ["timeout", "ctrl-c"])
def test_an_interrupted_tool_is_not_run_again_and_its_result_says_so(plain, how):
    scene, release = desk(BATCH, DONE), threading.Event()

    def hang():
        if plain.ran[-1:] == [("refund", 900)]:
            if how == "ctrl-c":
                raise KeyboardInterrupt
            guard.stop(now=True)
            release.wait()

    plain.on_step, guard = hang, Guard(Keyword() | Timeout(1000))
    with pytest.raises(KeyboardInterrupt) if how == "ctrl-c" else pytest.MonkeyPatch.context():
        scenes.start(plain, guard, scene)
    release.set()
    plain.on_step = lambda: None
    second = resumed(plain, scene, guard.outcome)
    assert plain.ran == [("lookup", 1), ("refund", 900), ("lookup", 2)]
    assert [each["content"][:14] for each in second.messages[2]["tool_responses"]] == [
        "lookup 1: done", "[guard] Interr", "lookup 2: done",
    ]  # fmt: skip


def test_a_model_call_that_was_abandoned_is_made_again(stage, model):
    guard, release = Guard(Keyword()), threading.Event()
    stage.on_step = lambda: guard.stop(now=True) or release.wait()
    scenes.start(stage, guard, desk(DONE))
    stage.on_step = lambda: None
    release.set()
    assert resumed(stage, desk(DONE), guard.outcome).answer == ANSWER
    assert model.requests[0].messages == model.requests[1].messages


def test_a_chat_goes_on_after_its_provider_failed(stage):
    def failing(stage):
        team = stage.clerk_of_shop(), stage.rig.agent("clerk", [REFUND, Fault(401)])
        return team, team, {}

    guard = Guard(Keyword())
    with pytest.raises(Exception, match="401"):
        scenes.start(stage, guard, failing)
    assert (resumed(stage, desk(DONE), guard.outcome).answer, stage.ran) == (ANSWER, [("refund", 900)])


def test_a_nudge_keeps_its_place_and_its_refusal(plain, model):
    scene, looping = desk(REFUND), ToolLoop().nudge()
    stopped(plain, scene, looping | Budget(calls=5))
    whole, ran = [request.text for request in model.requests], plain.ran
    assert "new plan" in whole[-1]
    for turns in (3, 4):
        model.requests.clear()
        plain.ran = []
        guard = Guard(looping)
        plain.on_step = lambda guard=guard, turns=turns: len(model.requests) == turns and guard.stop()
        scenes.start(plain, guard, scene)
        resumed(plain, scene, guard.outcome, Budget(calls=5 - turns))
        assert ([request.text for request in model.requests], plain.ran) == (whole, ran)


def test_the_same_objects_go_on_and_a_checkpoint_is_not_changed_by_their_later_chats(stage):
    [manager], ends, _ = scenes.function(stage)
    guard = Guard(Keyword() | MaxTurns(2)).attach(manager)
    stage.rig.chat(*ends)
    first, saved = guard.outcome, guard.outcome.checkpoint()
    stage.rig.chat(*ends, message="Something else.")
    assert first.checkpoint() == saved
    stage.rig.call(guard, "resume", saved, manager)
    assert [message["name"] for message in manager.groupchat.messages] == [
        "user",
        "writer",
        "clerk",
        "user",
        "writer",
        "writer",
    ]
    assert "Something else." not in str(manager.chat_messages)


@pytest.mark.parametrize("wiring", ["attach-manager", "attach-members", "register"])
def test_a_new_guard_takes_the_same_objects_over_however_the_first_was_wired(plain, wiring):
    [manager], ends, _ = scenes.function(plain)
    first, second = Guard(Budget(calls=1)), Guard(Budget(calls=9))
    wire = first.register if wiring == "register" else first.attach
    wire(*([manager] if wiring == "attach-manager" else manager.groupchat.agents))
    plain.rig.chat(*ends)
    with pytest.warns(UserWarning, match="has taken its place"):
        second.resume(first.outcome.checkpoint(), manager)
    assert (first.outcome.reason.code, ending(second.outcome)) == ("budget", ("ended", "own_selector", 5))


def test_a_team_that_is_wired_by_its_constructors_is_topped_up_by_its_own_guard(model):
    guard = Guard(Keyword("APPROVE") | Budget(calls=3))
    manager, _ = Rig(model, attaches=False).writer_and_critic(guard, ["Needs work.", "APPROVE"])
    guard.resume(guard.outcome.checkpoint(), manager)
    assert (ending(guard.outcome), model.bill.calls) == (("success", "keyword", 4), 4)


def test_a_finished_chat_is_not_continued_or_summed_up_twice(stage, model):
    scene = desk(DONE, **scenes.SUMMARY)
    first = stopped(stage, scene, MaxTurns(9))
    guard = Guard(Keyword())
    result = scenes.resume(stage, guard, scene, first.checkpoint())
    assert (guard.outcome.answer, result.summary, model.bill.calls) == (ANSWER, "A summary of 3 messages.", 2)


def test_max_turns_can_be_raised(stage):
    first = stopped(stage, scenes.pair_with_max_turns, MaxTurns(99))
    second = resumed(stage, scenes.pair_with_max_turns, first, max_turns=4)
    assert (ending(first), ending(second)) == (("fuse", "autogen_max_turns", 5), ("fuse", "autogen_max_turns", 7))


def test_max_round_can_be_raised(stage):
    def group(max_round):
        def scene(stage):
            ann, bob = stage.agent("ann", "Ann 1.", "Ann 2.", "Ann 3."), stage.agent("bob", "Bob 1.", "Bob 2.")
            manager = stage.rig.group(None, [ann, bob], max_round=max_round)
            return [manager], (bob, manager), {}

        return scene

    second = resumed(stage, group(5), stopped(stage, group(2), MaxTurns(99)))
    assert [message["content"] for message in second.messages[1:]] == ["Ann 1.", "Bob 1.", "Ann 2.", "Bob 2."]
    assert ending(second) == ("fuse", "max_round", 4)


def test_a_patterns_max_rounds_can_be_raised(plain):
    plain.rig.needs_ag2()
    [pattern], _, _ = scenes.auto_pattern(plain)
    guard = Guard(Keyword()).attach(*pattern.agents)
    plain.rig.autogen.agentchat.initiate_group_chat(pattern, "Do the task.", max_rounds=2)
    assert guard.outcome.reason.code == "max_round"
    assert resumed(plain, scenes.auto_pattern, guard.outcome, max_rounds=9).answer == ANSWER


def test_a_summary_function_must_be_given_again(plain):
    team, _, _ = desk(REFUND, DONE)(plain)
    guard = Guard(Keyword() | Budget(calls=1)).attach(*team)
    plain.rig.chat(*team, summary_method=lambda *_: "Old.")
    with pytest.raises(WiringError, match="summary_method was a function"):
        guard.resume(guard.outcome.checkpoint(), *team)
    assert guard.resume(guard.outcome.checkpoint(), *team, summary_method=lambda *_: "New.").summary == "New."


def test_an_outcome_keeps_neither_the_team_nor_a_key(plain, model):
    team, _, _ = desk(REFUND)(plain)
    guard = Guard(Approve("refund")).attach(*team)
    plain.rig.chat(*team)
    clerk, outcome = weakref.ref(team[1]), guard.outcome
    del team, _
    gc.collect()
    assert clerk() is None
    assert model.client_config()["api_key"] not in json.dumps(outcome.checkpoint())


def test_an_outcome_that_a_worker_has_pickled_still_has_its_checkpoint(plain):
    outcome = stopped(plain, desk(REFUND), Approve("refund"))
    assert pickle.loads(pickle.dumps(outcome)).checkpoint() == outcome.checkpoint()


def test_a_checkpoint_is_resumed_in_a_new_process(plain, tmp_path):
    first = stopped(plain, scenes.auto, Approve("refund"))
    program = """
import json, sys
from autogen_policies import Guard, Keyword
from autogen_policies.testing import ScriptedModel
from tests.classic import scenes
from tests.rig import Rig

stage, guard = scenes.Stage(Rig(ScriptedModel())), Guard(Keyword())
scenes.resume(stage, guard, scenes.auto, json.load(sys.stdin), approve={sys.argv[1]: True})
print(json.dumps([stage.ran, guard.outcome.answer, [request.agent for request in stage.rig.model.requests]]))
"""
    done = subprocess.run(
        [sys.executable, "-c", program, first.pending[0].id],
        input=json.dumps(first.checkpoint()),
        cwd=Path(__file__).parents[2],
        capture_output=True,
        text=True,
        check=True,
    )
    ran = [["lookup", 1], ["refund", 900], ["lookup", 2]]
    assert json.loads(done.stdout.splitlines()[-1]) == [ran, ANSWER, ["selector", "writer", "selector"]]


def test_the_frozen_checkpoint_of_version_1_still_resumes(stage, model):
    """Never regenerate this file: users have stored its like. It is `scenes.auto`, stopped inside its batch."""
    saved, guard = json.loads(FROZEN.read_text(encoding="utf-8")), Guard(Keyword() | Approve("refund"))
    result = scenes.resume(stage, guard, scenes.auto, saved)
    assert (sorted(stage.ran), guard.outcome.answer) == ([("lookup", 2), ("refund", 900)], ANSWER)
    assert [request.agent for request in model.requests] == ["selector", "writer", "selector"]
    assert (guard.outcome.resumed_from, result.summary) == (saved["run_id"], "A summary of 8 messages.")


def test_a_store_may_reorder_keys(plain):
    saved = json.loads(json.dumps(json.loads(FROZEN.read_text(encoding="utf-8")), sort_keys=True))
    assert scenes.resume(plain, Guard(Keyword()), scenes.auto, saved).summary == "A summary of 8 messages."


@pytest.mark.parametrize(
    ("change", "error", "words"),
    [
        (json.dumps, TypeError, "load JSON first"),
        (lambda saved: {"messages": []}, ValueError, "not a checkpoint"),
        (lambda saved: {**saved, "version": 2}, ValueError, "version 2; upgrade"),
        (lambda saved: {"format": FORMAT, "version": 1}, ValueError, "damaged"),
        (lambda saved: {**saved, "state": None}, ValueError, "damaged"),
        (lambda saved: json.loads(json.dumps(saved).replace("900", "901")), ValueError, "damaged or was edited"),
    ],
)
def test_a_checkpoint_that_is_damaged_or_newer_is_refused(plain, model, change, error, words):
    saved = change(json.loads(FROZEN.read_text(encoding="utf-8")))
    with pytest.raises(error, match=words):
        Guard(Keyword()).resume(saved, *scenes.auto(plain)[0])
    assert (model.requests, plain.ran) == ([], [])


def test_a_team_that_does_not_fit_is_refused_and_left_as_it_was(plain, model):
    of_group = json.loads(FROZEN.read_text(encoding="utf-8"))
    of_pair, guard = stopped(plain, desk(REFUND), Approve("refund")).checkpoint(), Guard(Keyword())
    model.requests.clear()
    user, clerk = plain.agent("user"), plain.agent("clerk")
    for saved, team, words in [
        (of_group, (user, clerk), "of the group user, writer, clerk, planner; pass its manager"),
        (of_group, scenes.function(plain)[0], "not of user, clerk, writer"),
        (of_pair, scenes.function(plain)[0], "of the pair user and clerk, not of chat_manager"),
        (of_pair, (user, plain.agent("cashier")), "not of user and cashier"),
        (of_pair, (clerk, user), "before it ran refund, which nobody in this team can run"),
        (of_pair, (), "given no agent"),
    ]:
        with pytest.raises(WiringError, match=words):
            guard.resume(saved, *team)
    assert (model.requests, dict(user.chat_messages), guard.state.attached()) == ([], {}, [])


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"approve": {"call_x": True}}, "those that wait are"),
        ({"approve": True}, "pass a dict of call ids"),
        ({"message": "Hello."}, "takes no message"),
    ],
)
def test_bad_arguments_are_refused(plain, options, words):
    with pytest.raises((TypeError, ValueError), match=words):
        Guard(Keyword()).resume(json.loads(FROZEN.read_text(encoding="utf-8")), *scenes.auto(plain)[0], **options)


def test_a_lone_reply_has_no_checkpoint(plain):
    clerk = plain.agent("clerk", DONE)
    guard = Guard(Keyword()).attach(clerk)
    clerk.generate_reply([{"role": "user", "content": "Go."}])
    with pytest.raises(WiringError, match="not a lone send or generate_reply"):
        guard.outcome.checkpoint()


def test_context_variables_come_back_or_are_refused_by_name(plain):
    plain.rig.needs_ag2()
    first = stopped(plain, scenes.pattern, Budget(calls=2))
    [pattern], _, _ = scenes.pattern(plain)
    Guard(Keyword()).resume(first.checkpoint(), pattern)
    assert pattern.context_variables.to_dict() == {"orders": [1, 2], "paid": 900, "turns": 4}

    def with_a_set(stage):
        scene = scenes.pattern(stage)
        scene[1].context_variables["seen"] = {1}
        return scene

    with pytest.raises(WiringError, match="context variable 'seen' is a set"):
        stopped(plain, with_a_set, Budget(calls=2)).checkpoint()


def test_the_log_line_of_a_resumed_run_names_the_earlier_one(plain, tmp_path):
    first, log = stopped(plain, desk(REFUND, DONE), Budget(calls=1)), tmp_path / "runs.jsonl"
    scenes.resume(plain, Guard(Keyword(), log=log), desk(REFUND, DONE), first.checkpoint())
    assert json.loads(log.read_text(encoding="utf-8"))["resumed_from"] == first.run_id


def test_loading_a_checkpoint_builds_no_class_that_it_names(plain, model):
    saved = json.loads(FROZEN.read_text(encoding="utf-8"))
    del saved["digest"]
    saved["state"]["targets"] = [{"kind": "FunctionTarget", "fields": {"fn": "print"}}]
    with pytest.raises(WiringError, match="lacks the FunctionTarget"):
        Guard(Keyword()).resume({**saved, "digest": _digest(saved)}, *scenes.auto(plain)[0])
    assert model.requests == []


def test_ag2s_older_swarm_is_refused_by_name(plain):
    plain.rig.needs_ag2()
    swarm = pytest.importorskip("autogen.agentchat.contrib.swarm_agent", reason="this AG2 has only patterns")
    clerk = plain.agent("clerk", DONE)
    guard = Guard(Keyword()).attach(clerk)
    swarm.initiate_swarm_chat(clerk, "Do the task.", [clerk])
    with pytest.raises(WiringError, match="initiate_swarm_chat has no checkpoint"):
        guard.outcome.checkpoint()


def test_a_chat_that_had_safeguards_does_not_go_on_without_them(plain):
    plain.rig.needs_ag2()
    safeguards = pytest.importorskip("autogen.agentchat.group.safeguards", reason="this AG2 has no safeguards")
    rule = {"message_source": "writer", "message_destination": "clerk", "check_method": "regex", "pattern": "secret"}

    def guarded(stage):
        scene = scenes.function(stage)
        policy = {"inter_agent_safeguards": {"agent_transitions": [{**rule, "action": "block"}]}}
        safeguards.apply_safeguard_policy(groupchat_manager=scene[0][0], policy=policy)
        return scene

    first = stopped(plain, guarded, Budget(calls=1))
    with pytest.raises(WiringError, match="had AG2 safeguards"):
        resumed(plain, scenes.function, first)
    assert resumed(plain, guarded, first).reason.code == "own_selector"
