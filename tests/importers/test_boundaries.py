"""Where a message or a chat ends, when the transcript does not say."""

import asyncio
import json

import autogen
import pytest

from autogen_policies.records.importers import read_chats
from autogen_policies.testing import Reply, ToolCall
from tests.importers import scenes
from tests.importers.helpers import RULE, essence, fixture_text, saved, speakers, texts, transcript

SAYS_WHEN_A_CHAT_ENDS = not autogen.__version__.startswith("0.2")
START = f"\n{'*' * 80}\nStarting a new chat....\n\n{'*' * 80}\n"


@pytest.fixture
def read(tmp_path):
    return lambda text: read_chats(saved(tmp_path, text))


@pytest.fixture
def record(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return lambda scene: scenes.record([scene], "sqlite")


def without_rules(text, numbers):
    first, *rest = text.split(f"\n{RULE}\n")
    return first + "".join(("\n" if n in numbers else f"\n{RULE}\n") + part for n, part in enumerate(rest))


@pytest.mark.parametrize("lost", [{0}, {1}, {2}, {0, 1}, {1, 2}, {0, 2}, {0, 1, 2}, {1, 2, 3}], ids=str)
@pytest.mark.parametrize("recipients", ["baba", "mmmm"], ids=["pair", "group"])
def test_messages_that_lost_their_rules_are_told_apart(lost, recipients, read):
    text = transcript(*zip("abab", recipients, "1234", strict=True))
    recording = read(without_rules(text, lost))

    assert texts(recording) == [list("1234")]
    assert len(recording.problems) == len(lost)


@pytest.mark.parametrize("release", ["0.2.35", "0.14.1"])
def test_a_recording_keeps_its_speakers_whichever_rule_it_loses(release, read):
    text = fixture_text(f"{release}/console.txt")
    truth = [
        [message["name"] for message in chat] for chat in json.loads(fixture_text(f"{release}/truth.json"))["chats"]
    ]
    recordings = [read(without_rules(text, {n})) for n in range(text.count(f"\n{RULE}\n"))]

    assert [recording for recording in recordings if speakers(recording) != truth] == []


def test_a_rule_that_was_shortened_is_no_guess(read):
    text = transcript(("a", "b", "1"), ("b", "a", "2"), ("a", "b", "3"))

    assert read(text.replace(RULE, "-" * 40, 1)) == read(text)


@pytest.mark.parametrize(
    ("reply", "is_guess"),
    [("You said:\na (to b):\n\nHello", True), ("```\na (to b):\n\nHi\nb (to a):\n\nHo\n```", False)],
)
def test_a_quoted_header_stays_in_its_message(reply, is_guess, read):
    recording = read(transcript(("a", "b", "Hello"), ("b", "a", reply), ("a", "b", "Yes")))

    assert texts(recording) == [["Hello", reply, "Yes"]]
    assert bool(recording.problems) == is_guess


@pytest.mark.parametrize("shape", ["opener", "recipient", "group"])
def test_a_chat_goes_on_past_a_nested_chat_that_prints_nothing(shape, record, read):
    def scene(model):
        author, editor = scenes.agent("author", model, ["One.", "Two.", "Three."]), scenes.agent("editor")
        asker, checker = scenes.agent("asker"), scenes.agent("checker", model, ["Shorter.", "Fine.", "Good."])
        for agent in (asker, checker):
            if not hasattr(agent, "silent"):
                pytest.skip("this release has no silent agents")
            agent.silent = True

        def review(recipient, messages, sender, config):
            chat = {"recipient": checker, "message": "Check it.", "max_turns": 1}
            return True, asker.initiate_chats([chat])[0].summary

        editor.register_reply(lambda sender: True, review)
        if shape == "group":
            chat, manager = scenes.team(model, [author, editor], ["editor", "author"] * 2, 5)
            author.initiate_chat(manager, message="Begin.")
            return [chat.messages]
        opener, other = (editor, author) if shape == "opener" else (author, editor)
        opener.initiate_chat(other, message="Begin.", max_turns=3)
        return [scenes.pair_history(opener, other)]

    printed, chats, *_ = record(scene)
    recording = read(printed)

    assert ("(to checker)" in printed, "Starting a new chat" in printed) == (False, True)
    assert [essence(chat.messages) for chat in recording.chats] == list(map(essence, chats))
    assert all(problem.startswith("a guess") for problem in recording.problems)


def test_each_of_a_series_with_the_same_agents_is_a_chat(read):
    pair = "".join(START + transcript(("a", "b", f"Task {n}"), ("b", "a", "Done")) for n in range(2))
    opening = START + transcript(("a", "m", "Task")) + "Next speaker: b\n\n" + transcript(("b", "m", "Done"))

    assert (speakers(read(pair)), read(pair).problems) == ([["a", "b"]] * 2, [])
    assert speakers(read(f"{opening}Next speaker: a\n\n{opening}")) == [["a", "b"]] * 2


@pytest.mark.parametrize("max_turns", [1, 2])
def test_chats_that_open_with_a_call_are_told_apart(max_turns, record, read):
    def scene(model):
        watcher, tools = scenes.agent("watcher", model, "Nothing new."), scenes.agent("tools")
        scenes.give_search(watcher, tools)
        for number in "123":
            call = {"id": number, "type": "function", "function": {"name": "search", "arguments": '{"query": "a"}'}}
            watcher.initiate_chat(tools, message={"content": None, "tool_calls": [call]}, max_turns=max_turns)
        return []

    printed, *_, log = record(scene)
    recording = read(printed)
    guesses = ['a guess: a new chat begins at watcher\'s call of "search"'] * 2

    assert speakers(recording) == speakers(read_chats(log)) == [["watcher", "tools"] * max_turns] * 3
    assert recording.problems == ([] if SAYS_WHEN_A_CHAT_ENDS else guesses)


def test_a_chat_that_opens_with_a_call_goes_on_calling_until_ag2_says_that_it_ended(read):
    text = fixture_text("samples/console_chats_open_with_a_call.txt")
    recording = read(text.replace(">>>>>>>> TERMINATING RUN", "", 1))

    assert (speakers(recording), recording.problems) == ([["watcher", "tools"] * 2], [])


@pytest.mark.parametrize("calls", ["in turn", "at once"])
@pytest.mark.parametrize("inner", ["other agents", "the same names", "a group with the same names"])
def test_each_tool_call_holds_a_chat_of_its_own(inner, calls, record, read):
    def talk(opener, other, task, turns):
        if "group" not in inner:
            opener.initiate_chat(other, message=task, max_turns=turns)
            return scenes.pair_history(opener, other)
        chat = autogen.GroupChat([opener, other], [], max_round=turns * 2, speaker_selection_method="round_robin")
        opener.initiate_chat(autogen.GroupChatManager(chat, llm_config=False), message=task)
        return chat.messages

    def scene(model):
        asks = [ToolCall("ask", {"topic": topic}) for topic in ("bread", "cheese")]
        script = [Reply(None, tuple(asks))] if calls == "at once" else [Reply(None, (ask,)) for ask in asks]
        owner = scenes.agent("owner", human_input_mode="TERMINATE")
        planner, held = scenes.agent("planner", model, [*script, "Seven euros."]), []

        def ask(topic: str) -> str:
            names = ("runner", "grocer") if inner == "other agents" else ("owner", "planner")
            agents = [scenes.agent(name, default_auto_reply="Three euros.") for name in names]
            held.append(talk(*agents, f"What does {topic} cost?", 1))
            return "Three euros."

        autogen.register_function(ask, caller=planner, executor=owner, description="Ask the grocer")
        return [talk(owner, planner, "Price a picnic.", len(script) + 1), *held]

    printed, chats, _, log = record(scene)

    assert "USING AUTO REPLY" in printed
    for recording in (read(printed), read_chats(log)):
        assert [essence(chat.messages) for chat in recording.chats] == list(map(essence, chats))
        assert ([chat.nested_in for chat in recording.chats], recording.problems) == ([None, 0, 0], [])


def test_an_agent_that_hears_three_messages_running_is_no_manager(record, read):
    def scene(model):
        pupil, tutor = scenes.agent("pupil"), scenes.agent("tutor", model, "72. TERMINATE")

        def think_aloud(recipient, messages, sender, config):
            for step in ("First the square.", "Now the half."):
                tutor.send(step, pupil, request_reply=False)
            return False, None

        tutor.register_reply(pupil, think_aloud)
        for name in ("historian", "chemist"):
            pupil.initiate_chat(scenes.agent(name, default_auto_reply="Yes."), message=f"A {name}?", max_turns=1)
        pupil.initiate_chat(tutor, message="Square 12, then halve it.")
        return []

    printed, *_, log = record(scene)

    for recording in (read(printed), read_chats(log)):
        assert speakers(recording) == [["pupil", "historian"], ["pupil", "chemist"], ["pupil", *["tutor"] * 3]]


def test_answers_that_come_in_together_go_each_to_its_own_chat(read):
    tasks, answers = [("boss", name, "Task") for name in "abc"], [(name, "boss", "Done") for name in "abc"]

    assert speakers(read(transcript(*tasks, *answers))) == [["boss", name] for name in "abc"]


def test_a_group_whose_opener_was_called_on_to_end_it_is_not_continued_by_its_next_task(record, read):
    def scene(model):
        admin, bot = scenes.agent("admin"), scenes.agent("bot", model, "Done. TERMINATE")
        chat = autogen.GroupChat([admin, bot], [], speaker_selection_method="round_robin")
        manager = autogen.GroupChatManager(chat, llm_config=False, is_termination_msg=lambda message: False)
        for task in ("One thing.", "Another."):
            admin.initiate_chat(manager, message=task)
        return []

    recording = read(record(scene)[0])

    assert speakers(recording) == [["admin", "bot"]] * 2
    assert bool(recording.problems) != SAYS_WHEN_A_CHAT_ENDS


def test_an_opener_that_had_only_replied_automatically_and_then_talks_is_a_guess(read):
    turns = [("a", "b", "Task"), ("b", "a", "1"), ("a", "b", ""), ("b", "a", "2"), ("a", "b", "Next task")]

    assert read(transcript(*turns)).problems == ['a guess: the same chat goes on at a\'s "Next task"']


def test_new_words_after_terminate_are_a_guess_where_a_person_could_have_typed_them(read):
    opening = transcript(("a", "b", "Task"), ("b", "a", "1")) + ">>>>>>>> USING AUTO REPLY...\n"
    text = opening + transcript(("a", "b", ""), ("b", "a", "2 TERMINATE"))
    later = transcript(("a", "b", "More"), ("b", "a", "3"))

    assert read(text + later).problems == ['a guess: a new chat begins at a\'s "More"']
    assert read(f"{text}>>>>>>>> NO HUMAN INPUT RECEIVED.\n{later}").problems == []


def test_a_chat_that_is_taken_up_again_after_terminate_is_not_split_silently(record, read):
    def scene(model):
        user, bot = scenes.agent("user"), scenes.agent("bot", model, "Plotted. TERMINATE")
        user.initiate_chat(bot, message="Plot it.")
        user.send("Make it blue.", bot, request_reply=True)
        return []

    recording = read(record(scene)[0])

    assert recording.problems == (
        [] if SAYS_WHEN_A_CHAT_ENDS else ['a guess: a new chat begins at user\'s "Make it blue."']
    )


@pytest.mark.parametrize("opening", [[], [{"role": "system", "content": "Be brief."}]], ids=["task", "system message"])
@pytest.mark.parametrize(
    ("task", "shown"),
    [({"content": "Task"}, '"Task"'), ({"function_call": {"name": "look", "arguments": "{}"}}, 'call of "look"')],
)
def test_a_saved_list_that_goes_on_with_a_new_task_is_a_guess(opening, task, shown, read):
    chat = [{"role": "user", "name": "a", **task}, {"role": "user", "name": "b", "content": "Done. TERMINATE"}]

    assert read(opening + chat * 2).problems == [f"a guess: the same chat goes on at a's {shown}"]


def test_an_async_manager_of_the_users_own_class_is_known_by_its_broadcasts(record):
    class Boss(autogen.GroupChatManager):
        pass

    def scene(model):
        members = [scenes.agent(name, default_auto_reply=f"I am {name}.") for name in "abc"]
        chat = autogen.GroupChat(members, [], max_round=5, speaker_selection_method="round_robin")
        asyncio.run(members[0].a_initiate_chat(Boss(chat, llm_config=False), message="Begin."))
        return []

    assert speakers(read_chats(record(scene)[-1])) == [list("abcab")]
