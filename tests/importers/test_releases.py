"""What AutoGen prints and logs reads back as the chats that it really held, and as the provider's bill."""

import importlib.util
import json
import logging
import threading
from concurrent.futures import ThreadPoolExecutor

import autogen
import pytest

from autogen_policies.records.importers import read_chats
from tests.importers import scenes
from tests.importers.helpers import FIXTURES, RELEASES, billed, essence, fixture_text, saved, unpacked

LOGGERS = ["sqlite", "file"] if importlib.util.find_spec("autogen.logger.file_logger") else ["sqlite"]
RECORDS = [
    f"{release}/{name}"
    for release in RELEASES
    for name in ("console.txt", "logs.sql.gz", "runtime.log.gz")
    if (FIXTURES / release / name).exists()
]


@pytest.mark.parametrize("name", RECORDS)
def test_a_recording_of_each_release_gives_its_chats_and_its_bill(name, tmp_path):
    truth = json.loads(fixture_text(name.split("/")[0] + "/truth.json"))
    recording = read_chats(unpacked(name, tmp_path))

    has_speakers = name != "0.2.16/logs.sql.gz"  # It logs only requests, which do not name everyone.
    found = [essence(chat.messages, has_speakers) for chat in recording.chats]
    assert found == [essence(chat, has_speakers) for chat in truth["chats"]]
    # AutoGen 0.2 prints the same for a second chat as for a `send` that takes the first one up again.
    is_open = name.startswith("0.2.") and recording.format == "console"
    assert recording.problems == ['a guess: a new chat begins at asker\'s "The capital of Italy?"'] * is_open
    if recording.format != "console":
        assert billed(recording) == tuple(truth["bill"][key] for key in ("calls", "prompt_tokens", "completion_tokens"))
    if not name.startswith("0.2.16"):
        nested = {number: chat.nested_in for number, chat in enumerate(recording.chats) if chat.nested_in is not None}
        assert nested == {5: 4, 6: 4, 8: 7, 9: 7}


@pytest.fixture
def record(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return scenes.record


@pytest.mark.parametrize("logger", LOGGERS)
def test_the_installed_release_reads_back(logger, record, tmp_path):
    printed, chats, bill, log = record(scenes.SCENES, logger)

    for recording in (read_chats(saved(tmp_path, printed)), read_chats(log)):
        assert [essence(chat.messages) for chat in recording.chats] == list(map(essence, chats))
    assert billed(recording) == (bill.calls, bill.prompt_tokens, bill.completion_tokens)


def test_selections_are_billed_to_the_message_that_they_led_to_and_a_summary_to_none(record):
    *_, log = record([scenes.group, scenes.sequential], "sqlite")
    group, summarised, _ = read_chats(log).chats

    assert [message["usage"]["calls"] for message in group.messages] == [0, 2, 0, 2, 2, 2, 2]
    assert [charge.message_index for charge in summarised.charges] == [1, 2]
    assert len(summarised.messages) == 2


@pytest.mark.parametrize("logger", LOGGERS)
def test_chats_of_same_named_agents_on_threads_are_kept_apart(logger, record):
    def side_by_side(model):
        in_step = threading.Barrier(3)

        def chat(number):
            def answer(recipient, messages, sender, config):
                in_step.wait(10)
                return True, f"{number}: {len(messages)}"

            user, bot = scenes.agent("user"), scenes.agent("bot")
            for member in (user, bot):
                member.register_reply(lambda sender: True, answer)
            user.initiate_chat(bot, message=f"task {number}", max_turns=3)
            return scenes.pair_history(user, bot)

        with ThreadPoolExecutor(3) as pool:
            return list(pool.map(chat, range(3)))

    _, chats, _, log = record([side_by_side], logger)
    recording = read_chats(log)

    assert sorted(essence(chat.messages) for chat in recording.chats) == list(map(essence, chats))
    assert [chat.nested_in for chat in recording.chats] == [None] * 3


@pytest.mark.parametrize("logger", LOGGERS)
def test_a_reply_that_a_hook_rewrote_stays_in_its_chat(logger, record):
    def shouting(model):
        user, bot = scenes.agent("user"), scenes.agent("bot", model, ["one", "two", "three"])
        bot.register_hook("process_message_before_send", lambda sender, message, recipient, silent: message.upper())
        user.initiate_chat(bot, message="Count.", max_turns=3)
        return [scenes.pair_history(user, bot)]

    _, chats, _, log = record([shouting], logger)
    (chat,) = read_chats(log).chats

    assert essence(chat.messages) == essence(chats[0])
    assert [charge.message_index for charge in chat.charges] == [1, 3, 5]


@pytest.mark.parametrize("logger", LOGGERS)
def test_cache_hits_cost_nothing_and_missing_usage_is_estimated(logger, record):
    def twice(model):
        model.usage = None
        user, bot = scenes.agent("user"), scenes.agent("bot", model, "An answer.")
        with autogen.Cache.disk() as cache:
            for _ in range(2):
                user.initiate_chat(bot, message="A question.", max_turns=1, cache=cache, summary_args={})
        return []

    *_, log = record([twice], logger)
    paid, cached = read_chats(log).chats

    assert [(charge.estimated, charge.amount.tokens > 0) for charge in paid.charges] == [(True, True)]
    assert cached.charges == ()


@pytest.mark.skipif("file" not in LOGGERS, reason="this release has no file logger")
def test_lines_that_a_second_start_doubles_are_read_once(record):
    def restarted(model):
        autogen.runtime_logging.stop()
        logger = logging.getLogger("autogen.logger.file_logger")
        logger.addHandler(logging.FileHandler("autogen_logs/runtime.log"))  # As a `start` with no `stop` leaves it.
        autogen.runtime_logging.start(logger_type="file", config={"filename": "runtime.log"})
        return scenes.two_tasks(model)

    _, chats, bill, log = record([restarted], "file")
    recording = read_chats(log)

    assert log.read_text().count("Paris") > 4
    assert [essence(chat.messages) for chat in recording.chats] == list(map(essence, chats))
    assert billed(recording)[0] == bill.calls
