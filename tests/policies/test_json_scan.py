"""The scanner, fuzzed against the standard library's parser."""

import json

from hypothesis import given, settings
from hypothesis import strategies as st

from autogen_policies import JsonDone, replay
from autogen_policies.policies.json_scan import same, top_level_objects
from tests.policies.helpers import talk

seeded = settings(derandomize=True, database=None, deadline=None, max_examples=60)

SYNTAX = [*'{}[]":,\\ \n', '"a"', "1", "null", '{"a":', "```", "~~~", "<think>", "</think>"]
noise = st.lists(st.sampled_from(SYNTAX) | st.text(max_size=2), max_size=25).map("".join)
scalars = st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False, allow_infinity=False) | noise
values = st.recursive(scalars, lambda inner: st.lists(inner) | st.dictionaries(noise, inner), max_leaves=6)
objects = st.dictionaries(noise, values, max_size=3)
prose = st.text("abc .:}])\"'\n", max_size=20)
layouts = st.fixed_dictionaries({"indent": st.sampled_from([None, 0, 2]), "ensure_ascii": st.booleans()})


def found_in(text):
    return [found.value for found in top_level_objects(text)]


@seeded
@given(st.lists(st.tuples(prose, objects), max_size=3), layouts)
def test_every_object_between_prose_is_found(parts, layout):
    text = "".join(words + json.dumps(value, **layout) for words, value in parts)
    assert same(found_in(text), [value for _, value in parts])


@seeded
@given(objects, layouts, st.data())
def test_nothing_is_salvaged_from_an_object_that_was_cut_short(inner, layout, data):
    text = json.dumps({"first": inner, "rest": [inner]}, **layout)
    assert found_in(text[: data.draw(st.integers(0, len(text) - 1))]) == []


@seeded
@given(noise, objects, noise)
def test_whatever_is_found_in_noise_is_really_there(before, value, after):
    text, position = before + json.dumps(value) + after, 0
    for found in top_level_objects(text):
        assert found.start >= position
        assert same(json.loads(text[found.start : found.end]), found.value)
        position = found.end


@seeded
@given(values, layouts, st.sampled_from(["@", "Result: @", "```json\n@\n```", "<think>Hm.</think>\n@\nTERMINATE"]))
def test_an_answer_comes_back_unchanged_whatever_its_strings_hold(value, layout, frame):
    sent = {"status": "complete", "answer": value}
    assert same(replay(talk(frame.replace("@", json.dumps(sent, **layout))), JsonDone()).answer, sent)
