import itertools

import pytest

from autogen_policies import Stall
from tests.loops.helpers import NAMES, dialogue, reason, say, stop, use

ANSWER = say("assistant", "It is 3,500 metres.")


def alternating(prod, replies):
    return dialogue(*itertools.chain.from_iterable((prod, reply) for reply in replies))


def test_a_repeated_exchange_stops_with_its_evidence():
    found = reason(Stall(), dialogue(*["Send the draft.", "Which draft?"] * 9))
    assert str(found) == "stall at message 8: 6 messages in a row added nothing: Which draft? / Send the draft."
    assert (found.details["repeats"], found.details["messages"]) == (6, [3, 4, 5, 6, 7, 8])


@pytest.mark.parametrize(
    "lap",
    [["Kiitos paljon!", "Ole hyvä!"], ["شكرا جزيلا", "على الرحب والسعة"], ["감사합니다", "천만에요"]],
    ids=["Finnish", "Arabic", "Korean"],
)
def test_repetition_needs_no_word_list(lap):
    assert stop(Stall(), ANSWER, dialogue(*lap * 9)) == ("stall", 9)


def test_old_sentences_in_a_new_order_and_case_add_nothing():
    sentences = ["The plan is sound", "We should begin soon", "The budget covers it", "Nobody objects to it"]
    orders = [". ".join(order) + "." for order in itertools.permutations(sentences)]
    assert stop(Stall(), dialogue(orders[0], orders[1].upper(), *orders[2:])) == ("stall", 7)


def test_new_reasoning_does_not_hide_the_same_reply():
    assert stop(Stall(), dialogue(*[f"<think>{name}</think>Over to the editor." for name in NAMES])) == ("stall", 7)


@pytest.mark.parametrize(
    "texts",
    [
        "Many thanks for your help!|It was a pleasure.|Really kind of you.|Glad to be of use, cheerio!|Take care now."
        "|You too!|Bye for now.|Have a lovely evening.",
        "¡Muchas gracias!|De nada.|Gracias por todo.|Un placer.|Hasta luego.|¡Adiós!|Cuídate mucho.",
        "Vielen Dank!|Gern geschehen.|Danke nochmals.|Sehr gerne.|Einen schönen Tag!|Danke, ebenfalls.|Tschüss!",
        "谢谢你！|不客气。|非常感谢你的帮助。|很高兴能帮到你。|再次感谢。|祝你一切顺利。|再见！",
    ],
    ids=["English", "Spanish", "German", "Chinese"],
)
def test_reworded_thanks_add_nothing(texts):
    assert stop(Stall(), ANSWER, dialogue(*texts.split("|"))) == ("stall", 7)


@pytest.mark.parametrize("blank", ["", None, " \n", []])
def test_blanks_that_draw_only_puzzled_replies_stop(blank):
    replies = ["Vous disiez ?", "Je n'ai rien lu.", "Votre envoi est vide.", "Toujours aucun texte.", "Allô ?"]
    found = reason(Stall(), ANSWER, alternating(blank, replies))
    assert (found.index, found.details["rule"], found.details["messages"]) == (10, "blanks", [2, 4, 6, 8, 10])


WORK = {
    "prose": [f"The {name} grows best on chalk slopes facing south." for name in NAMES],
    "figures": [f"Σελίδα {n} έτοιμη" for n in range(12)],
    "long": [f"Kapitel über {name}: " + "Wurzeln Rinde Blätter Früchte " * 12 for name in NAMES],
    "code": [f"```js\nexport const {name} = true\n```" for name in NAMES],
}


@pytest.mark.parametrize("prod", ["", "CONTINUE", "Thank you! Please go on. " * 8])
@pytest.mark.parametrize("kind", WORK)
def test_a_fixed_prod_that_draws_new_work_is_no_stall(prod, kind):
    assert stop(Stall(), alternating(prod, WORK[kind])) is None


def test_polite_agents_with_one_word_answers_are_working():
    replies = [f"You are very welcome, I am happy to help! It is {name}." for name in NAMES]
    assert stop(Stall(), alternating("Thank you so much! And the next one?", replies)) is None


def test_one_worker_among_idle_members_is_enough():
    members = ["writer", "ann", "bob", "cy", "di", "ed", "flo", "gus"]
    laps = [dialogue(f"Proposal: plant {name}.", *["Agreed."] * 7, speakers=members) for name in NAMES]
    assert stop(Stall(), *laps) is None


def test_known_words_in_new_pairs_are_work():
    grid = [f"The {tree} {part} is checked." for tree in NAMES for part in NAMES]
    assert stop(Stall(), dialogue(*grid)) is None


def test_boards_of_the_same_few_symbols_are_work():
    boards = [". ".join(cells) for cells in itertools.product("XO_", repeat=3)]
    assert stop(Stall(), dialogue(*boards)) is None


def test_tool_use_starts_afresh():
    assert stop(Stall(), *[use("status", "running") + dialogue("Not yet.", "Check again.")] * 9) is None


def test_its_settings():
    blanks, echoes = [say("user", "")] * 20, dialogue(*["Send it.", "Which draft?"] * 9)
    assert stop(Stall(), *blanks) == ("stall", 5)
    assert stop(Stall(blanks=2), *blanks) == ("stall", 2)
    assert stop(Stall(blanks=None), *blanks) == ("stall", 6)
    assert stop(Stall(messages=2), echoes) == ("stall", 4)
    assert stop(Stall(messages=None), echoes) is None
    for name in ("messages", "blanks"):
        with pytest.raises(ValueError, match=f"{name} is 0"):
            Stall(**{name: 0})


def test_an_image_adds_something_only_the_first_time():
    def scan(name):
        return dialogue([{"type": "image_url", "image_url": {"url": f"data:image/png;base64,{name}"}}], "Upright.")

    assert stop(Stall(), *map(scan, NAMES)) is None
    assert stop(Stall(), *[scan("same")] * 9) == ("stall", 8)
