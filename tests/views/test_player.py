"""What the player and the lab open, without a browser."""

import json
import subprocess
import sys

import pytest
from autogen import ConversableAgent

from autogen_policies import Budget, Guard, Keyword, MaxTurns, Price, Timeout, replay
from autogen_policies.lab import Lab, Player
from autogen_policies.testing import ScriptedModel
from tests.fleet.test_frozen_formats import LOG
from tests.views.helpers import Page, chat_of

UNPRICED = [{"role": "user", "content": "Go."}, {"role": "user", "content": "Gone.", "usage": {"prompt_tokens": 1000}}]


@pytest.fixture
def widgets():
    return pytest.importorskip("ipywidgets", reason="needs the notebook extra")


def parts(view, kind):
    found, waiting = [], [view._deck.widget]
    while waiting:
        widget = waiting.pop(0)
        found += [widget] * (type(widget) is kind)
        waiting += getattr(widget, "children", ())
    return found


def on_screen(view, widgets):
    return Page("".join(part.value for part in parts(view, widgets.HTML)))


def click(view, widgets, label):
    [button] = [button for button in parts(view, widgets.Button) if button.description == label]
    button.click()


@pytest.mark.parametrize("call", ["Lab()", "Player([])"])
def test_without_ipywidgets_the_error_names_the_extra(call):
    program = f"import sys; sys.modules['ipywidgets'] = None; from autogen_policies.lab import Lab, Player; {call}"
    error = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True).stderr.splitlines()[-1]
    assert error.startswith("ImportError")
    assert ".[notebook]" in error


def test_an_outcome_opens_at_its_task_and_any_message_can_be_reached(widgets):
    player = Player(replay(chat_of(2000), Keyword()))
    assert on_screen(player, widgets).numbers("message") == [0]
    parts(player, widgets.IntSlider)[0].value = 1500
    page = on_screen(player, widgets)
    assert page.numbers("message") == list(range(1471, 1501))
    assert page["tile"] == ["Message 1,500 1,999 at the end", "Tokens 150,000 199,900 at the end"]


def test_messages_with_no_policy_are_shown_whole_and_get_no_verdict(widgets):
    player = Player(iter(chat_of(5)))
    assert len(player.outcome.messages) == 5
    assert on_screen(player, widgets)["title"] == ["A recorded chat"]


def test_a_policy_shows_where_it_would_have_stopped_and_what_came_after(widgets):
    player = Player(chat_of(9), MaxTurns(3))
    assert player.outcome.reason.index == 3
    assert "goes on for 5 more messages" in on_screen(player, widgets)["verdict"][0]


def test_an_outcome_under_another_policy_keeps_its_real_costs(widgets, either):
    guard = Guard(MaxTurns(4))
    either.writer_and_critic(guard)
    usage = Player(guard.outcome, Budget(usd=5)).outcome.usage
    assert (usage.tokens, usage.estimated) == (either.model.bill.tokens, False)
    assert usage.usd == pytest.approx(either.model.bill.usd())


def test_a_budget_in_usd_is_priced_by_the_model_or_the_prices_given(widgets):
    with pytest.raises(ValueError, match="model="):
        Player(UNPRICED, Budget(usd=1))
    assert Player(UNPRICED, Budget(usd=1), model="gpt-4o").outcome.usage.usd == pytest.approx(0.0025)
    assert (
        Player(
            UNPRICED,
            Budget(usd=1),
            model="mine",
            prices={"mine": Price(usd_per_million_input=2000, usd_per_million_output=0)},
        ).outcome.reason.code
        == "budget"
    )
    with pytest.raises(ValueError, match="drop model="):
        Player(replay(UNPRICED, Keyword()), model="gpt-4o")


@pytest.mark.parametrize("policy", [None, Keyword()], ids=["as it was", "replayed"])
@pytest.mark.parametrize("source", ["outcome", "log"])
def test_a_summary_is_part_of_the_total(widgets, source, policy, tmp_path):
    guard = Guard(Keyword(), log=tmp_path / "runs.jsonl", log_messages=True)
    with ScriptedModel(["Seven. TERMINATE", "It was seven."]) as model:
        user = ConversableAgent("user", llm_config=False, human_input_mode="NEVER")
        bot = ConversableAgent("bot", llm_config=model.llm_config(), human_input_mode="NEVER")
        guard.attach(user, bot)
        user.initiate_chat(bot, message="Name a prime.", summary_method="reflection_with_llm", silent=True)
    player = Player(guard.outcome if source == "outcome" else tmp_path / "runs.jsonl", policy)
    click(player, widgets, "Next")

    assert (model.bill.calls, player.outcome.usage.tokens) == (2, model.bill.tokens)
    assert player.outcome.usage.usd == pytest.approx(model.bill.usd())
    assert f"Tokens {model.bill.tokens} {model.bill.tokens} at the end" in on_screen(player, widgets)["tile"]


@pytest.mark.parametrize(("policy", "has_note"), [(Keyword(), False), (Keyword() | Timeout(5).watch(), True)])
def test_a_timeout_is_said_not_to_be_replayed(widgets, policy, has_note):
    assert ("Timeout is not replayed" in on_screen(Player(chat_of(3), policy), widgets)["verdict"][0]) == has_note


@pytest.mark.parametrize(("hard", "has_note"), [(True, True), (False, False)])
def test_a_hard_budget_is_said_to_be_replayed_as_a_soft_one_and_of_means_its_cap(widgets, hard, has_note):
    page = on_screen(Player(chat_of(9), Budget(tokens=250, hard=hard)), widgets)
    assert ("replayed as a soft one" in page["verdict"][0]) == has_note
    assert page["tile"][1] == "Tokens 0 of 250 300 at the end"


def test_a_list_is_read_as_a_file_would_be_and_a_name_that_nobody_has_is_reported(widgets):
    said = [("user", "Name a prime."), ("bot", "Seven is prime. TERMINATE")]
    dumped = [{"type": "TextMessage", "source": name, "content": text} for name, text in said]
    assert Player(dumped, Keyword(by="bot")).outcome.answer == "Seven is prime."
    assert "its names are bot, user" in on_screen(Player(dumped, Keyword(by="robot")), widgets)["verdict"][0]


def test_a_logged_run_is_shown_with_its_own_ending(widgets, either, tmp_path, monkeypatch):
    for name in ("HOME", "USERPROFILE"):
        monkeypatch.setenv(name, str(tmp_path))
    guards = [Guard(Keyword() | MaxTurns(3), log="~/runs.jsonl", log_messages=True) for _ in range(3)]
    either.writer_and_critic(guards[0])
    either.chat(*either.pair(guards[1], "Seven is prime. TERMINATE"))
    user, assistant = either.pair(guards[2], "Hello.")
    assistant.register_reply([user], lambda *args, **kwargs: 1 / 0, position=2)
    with pytest.raises(ZeroDivisionError):
        either.chat(user, assistant)

    assert [guard.outcome.status for guard in guards] == ["fuse", "success", "error"]
    for number, guard in enumerate(guards, 1):
        live = on_screen(Player(guard.outcome), widgets)["card"]
        for choice in ({"chat": number}, {"run_id": guard.outcome.run_id[:8]}):
            assert on_screen(Player("~/runs.jsonl", **choice), widgets)["card"] == live
    assert "Answer Seven is prime." in on_screen(Player("~/runs.jsonl", chat=2), widgets)["section"]
    assert Player("~/runs.jsonl", MaxTurns(1), run_id=guards[0].outcome.run_id).outcome.turns == 1


def test_a_log_that_lacks_an_answer_does_not_pass_none_for_it(widgets):
    player = Player(LOG, run_id="a0f")
    assert "Answer The log does not hold it." in on_screen(player, widgets)["section"]
    with pytest.raises(ValueError, match="replay its messages"):
        _ = player.outcome.answer


def test_a_log_without_messages_names_the_setting(widgets, either, tmp_path):
    either.writer_and_critic(Guard(MaxTurns(1), log=tmp_path / "runs.jsonl"))
    with pytest.raises(ValueError, match=r"holds no chat to play: .*log_messages=True"):
        Player(tmp_path / "runs.jsonl")
    with pytest.raises(ValueError, match=r"fuse: max_turns .*log_messages=True"):
        Player(tmp_path / "runs.jsonl", run_id=json.loads((tmp_path / "runs.jsonl").read_text())["run_id"])


def test_a_file_of_one_chat_opens(widgets, tmp_path):
    (tmp_path / "chat.json").write_text(json.dumps(chat_of(4)))
    assert Player(tmp_path / "chat.json", MaxTurns(2)).outcome.reason.index == 2


def test_a_file_of_several_chats_asks_which(widgets, either, tmp_path):
    log = tmp_path / "runs.jsonl"
    for turns in (1, 3):
        either.writer_and_critic(Guard(MaxTurns(turns), log=log, log_messages=True))
    assert Player(log, chat=2).outcome.turns == 3
    for chat in (None, 0, 3):
        with pytest.raises(ValueError, match="holds 2 chats; pass chat="):
            Player(log, chat=chat)


def test_what_is_no_chat_is_refused_with_the_cure(widgets):
    with pytest.raises(TypeError, match="pass an Outcome"):
        Player({"content": "Hello."})
    with pytest.raises(ValueError, match="drop chat="):
        Player(replay(chat_of(3), Keyword()), chat=1)
    with pytest.raises(ValueError, match="drop run_id="):
        Player(chat_of(3), run_id="3f")
    with pytest.raises(ValueError, match="text"):
        Player([{"body": "Go."}, {"body": "Gone."}])


@pytest.mark.parametrize("count", [0, 1])
def test_a_chat_with_nothing_to_play_does_not_start(widgets, count):
    player = Player(chat_of(1)[:count])
    click(player, widgets, "Play")
    assert not parts(player, widgets.Play)[0].playing


def test_a_tick_that_arrives_after_a_rewind_is_dropped(widgets):
    lab = Lab()
    [clock], [scrubber] = parts(lab, widgets.Play), parts(lab, widgets.IntSlider)
    click(lab, widgets, "Play")
    clock.value += 1
    assert scrubber.value == 1
    click(lab, widgets, "Restart")
    clock.value += 1
    assert scrubber.value == 0


def test_the_lab_takes_presets_that_its_menus_do_not_list(widgets):
    lab = Lab(approves_at=None, message_cap=7, token_budget=9999)
    assert repr(lab) == "<Lab Bounded failure (7 messages, 1,560 tokens)>"
    assert lab.outcome.reason.code == "max_turns"
