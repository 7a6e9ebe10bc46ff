import copy
import json
import pickle
from datetime import date
from typing import Literal

import pydantic
import pytest

from autogen_policies import JsonDone, replay
from tests.policies.helpers import TASK, ask, ending, succeeds, talk

DONE = '{"status": "complete", "answer": 14}'
SCHEMA = {"type": "object", "required": ["answer"], "properties": {"answer": {"type": "integer"}}}


@pytest.mark.parametrize(
    "text",
    [
        "@",
        "\ufeff @\r\n",
        "```json\n@\n```",
        "```JSON\r\n@\r\n```",
        "```\n@\n```",
        "~~~json\n@\n~~~",
        "```json\n@",
        "```json @```",
        "```json@\n```",
        "Result: ```json\n@```",
        "`@`",
        "**@**",
        "<answer>@</answer>",
        "结果如下：@。",
        "Here is the result in the requested format:\n@",
        "The result looks like this: @",
        "I'll return the result as JSON:\n```json\n@\n```",
        "I did not find any errors: @",
        "Once all folders were read, the count came to:\n@",
        "The API returned 14 rows, so my answer is:\n@",
        "@ Let me know if you need anything else.",
        "@\nIs there anything else?",
        "@ TERMINATE",
        'A stray { and a [ and a " come first.\n@',
        "A stray } and [a link](url) and {month} come first. @",
        'The rows were {"jan": 6, "feb": 8}. @',
        "```sql\nSELECT '{\"' FROM t;\n```\n```json\n@\n```",
        '<think>{"status": "working"}</think>@',
        '{"status": "complete", "answer": 14,}\nSorry, that was not valid. @',
        "@\n\n```json\n@\n```",
        '@ In short: {"status": "complete"}',
        '{"st\\u0061tus": "complete", "answer": 14}',
        json.dumps(json.loads(DONE), indent=2),
    ],
)
def test_an_agents_own_object_is_the_answer(text):
    assert replay(talk(text.replace("@", DONE)), JsonDone()).answer == json.loads(DONE)


NOT_DONE = {
    "broken": [
        '{"status": "complete"',
        '{"status": "complete",}',
        "{'status': 'complete'}",
        '{status: "complete"}',
        "{“status”: “complete”}",
        '{"status": "complete", "answer": NaN}',
        '{"status": "complete", "answer": ...}',
        '{"status": "complete" // done\n}',
        '{"status": "complete", "answer": "two\nlines"}',
        '{"status": "complete", "answer": ' + "9" * 5000 + "}",
    ],
    "not at the top": [
        "[@]",
        "[1, @]",
        '{"result": @}',
        '{"status": "working", "steps": [@',
        '{"status": "working", "steps": [@,]}',
        '{"note": "a } here", "step": @',
        "{'step': @}",
        "{step: @}",
        "{@}",
        json.dumps({"note": DONE}),
        json.dumps(DONE),
    ],
    "another value": ['{"status": "Complete"}', '{"status": "incomplete"}', '{"status": ["complete"]}', "{}"],
    "disagreeing": [
        '@\n{"status": "failed"}',
        '{"status": "working"}\n@',
        '@ {"status": "complete", "answer": 15}',
        '{"status": "complete"} {"status": "complete", "n": 1} {"status": "complete", "n": 2} @',
        '{"status": "working", "status": "complete"}',
    ],
    "code": [
        "```yaml\nreply: @\n```",
        "```js\nsend(\n@\n)\n```",
        "```\nreply = @\n```",
        "expected = @",
        "Call send(@)",
    ],
    "only shown": [
        "When I am done I will send @.",
        "I will reply with @ once I have counted.",
        "At the end I'll respond with:\n```json\n@\n```",
        "I'll answer like this:\n@\nLet me start with January.",
        "Please reply with @",
        "You asked me to send @",
        "I cannot report @ yet.",
        "For example: @",
        "The format is:\n```json\n@\n```",
        "Should I send @?",
        "@ is what I will send later.",
        "The API returned @ for the first job.",
        "The server responded with:\n```json\n@\n```",
        "> @\n\nThat is wrong.",
        "完成后请回复@",
        "<think>@",
    ],
}


@pytest.mark.parametrize(
    "text",
    [pytest.param(text, id=f"{kind} {at}") for kind, texts in NOT_DONE.items() for at, text in enumerate(texts)],
)
def test_anything_less_is_no_success(text):
    assert not succeeds(JsonDone(), text.replace("@", DONE))


@pytest.mark.parametrize(
    ("wanted", "sent", "matches"),
    [
        (True, "true", True),
        (True, "1", False),
        (1, "true", False),
        (1, "1.0", False),
        (1, '"1"', False),
        (None, "null", True),
        (False, "null", False),
        ((1, 2), "[1, 2]", True),
        ([1], "[1, 2]", False),
        ([1], "[true]", False),
        ({"ok": True}, '{"ok": true, "more": 1}', True),
        ({"ok": True}, '{"ok": 1}', False),
    ],
)
def test_match_is_a_subset_with_exact_types(wanted, sent, matches):
    assert succeeds(JsonDone({"done": wanted}), f'{{"done": {sent}, "other": 0}}') is matches


def test_a_missing_key_is_not_null():
    assert not succeeds(JsonDone({"error": None}), '{"note": "no error"}')


def test_an_empty_match_takes_any_object():
    assert replay(talk("Here: {}"), JsonDone({})).answer == {}


def test_a_schema_alone_needs_no_status():
    chat = talk('{"answer": "14"}', '{"total": 14}', '{"answer": 14}')
    assert ending(chat, JsonDone(schema=SCHEMA)) == ("success", "json_done", 3)


def test_match_and_schema_must_both_hold():
    chat = talk('{"answer": 14}', '{"done": true}', '{"done": true, "answer": 14}')
    assert ending(chat, JsonDone({"done": True}, SCHEMA)) == ("success", "json_done", 3)


def test_a_schema_may_refer_to_its_own_parts():
    node = {"type": "object", "required": ["n"], "properties": {"next": {"$ref": "#/$defs/node"}}}
    policy = JsonDone(schema={"$ref": "#/$defs/node", "$defs": {"node": node}})
    assert ending(talk('{"n": 1, "next": {}}', '{"n": 1, "next": {"n": 2}}'), policy)[2] == 2


def test_a_schema_is_read_in_its_own_dialect():
    draft4 = {
        "$schema": "http://json-schema.org/draft-04/schema#",
        "properties": {"n": {"minimum": 1, "exclusiveMinimum": True}},
    }
    assert ending(talk('{"n": 1}', '{"n": 2}'), JsonDone(schema=draft4)) == ("success", "json_done", 2)


class Report(pydantic.BaseModel):
    status: Literal["complete"]
    answer: int
    day: date


@pytest.mark.skipif(pydantic.VERSION.startswith("1."), reason="pydantic 1 has no strict mode")
def test_a_pydantic_model_is_applied_strictly():
    loose, exact = ({"status": "complete", "answer": answer, "day": "2024-05-01"} for answer in ("14", 14))
    outcome = replay(talk(DONE, json.dumps(loose), json.dumps(exact)), JsonDone(schema=Report))
    assert (outcome.reason.index, outcome.answer) == (3, exact)


@pytest.mark.parametrize(
    ("settings", "complaint"),
    [
        ({"match": "complete"}, "pass a dict"),
        ({"match": {1: 2}}, "not a string"),
        ({"match": {"a": {1, 2}}}, "not JSON"),
        ({"match": {"a": float("nan")}}, "not JSON"),
        ({"schema": dict}, "pydantic model"),
        ({"schema": {"type": "thing"}}, "not a valid JSON Schema"),
        ({"schema": {"$schema": 4}}, "not a valid JSON Schema"),
        ({"schema": {"properties": {"a": {"pattern": "("}}}}, "not a valid JSON Schema"),
        ({"schema": {"type": "array"}}, "reads objects"),
        ({"schema": {"$ref": "#"}}, "circular"),
        ({"schema": {"properties": {"a": {"$ref": "#/$defs/missing"}}}}, "not in it"),
        ({"schema": {"properties": {"a": {"$ref": "other.json"}}}}, "nothing is fetched"),
        ({"by": []}, "at least one name"),
    ],
)
def test_bad_settings_are_refused_when_the_policy_is_built(settings, complaint):
    with pytest.raises(ValueError, match=complaint):
        JsonDone(**settings)


def test_a_reference_that_could_be_opened_is_refused_however_it_is_reached(tmp_path):
    (tmp_path / "part.json").write_text("{}")
    schema = {"properties": {"a": {"$ref": "#/parts/a"}}, "parts": {"a": {"$ref": (tmp_path / "part.json").as_uri()}}}
    with pytest.raises(ValueError, match="nothing is fetched"):
        JsonDone(schema=schema)


def test_editing_the_settings_afterwards_changes_nothing():
    match, schema = {"tags": ["a"]}, copy.deepcopy(SCHEMA)
    policy, twin = JsonDone(match, schema), JsonDone({"tags": ["a"]}, SCHEMA)
    match["tags"].append("b")
    schema["required"].append("more")

    assert (policy, repr(policy), hash(policy)) == (twin, repr(twin), hash(twin))
    assert succeeds(policy, '{"tags": ["a"], "answer": 14}')


def test_policies_are_equal_when_they_match_the_same_objects():
    assert JsonDone({"a": 1, "b": 2}) == JsonDone({"b": 2, "a": 1})
    assert JsonDone({"a": 1}) != JsonDone({"a": True})
    assert pickle.loads(pickle.dumps(JsonDone(schema=SCHEMA))) == JsonDone(schema=SCHEMA)


def test_only_the_named_agent_may_send_it():
    assert ending(talk(DONE, DONE), JsonDone(by="critic")) == ("success", "json_done", 2)


def test_work_that_has_still_to_run_holds_the_success_back():
    assert replay([TASK, ask("save", content=DONE)], JsonDone()).status == "ended"
    assert not succeeds(JsonDone(), f"```python\nsave()\n```\n{DONE}")


@pytest.mark.parametrize(
    "filler", ["{", "[", '{"a":', '{"', '\\"', '{"status"} ', "{ ", "[ ", "[1,", "```json\n", "{a:"]
)
def test_half_a_megabyte_of_broken_json_is_passed_over(filler):
    assert not succeeds(JsonDone(), '{"status": "complete", "x": ' + filler * (500_000 // len(filler)))


def test_nesting_is_followed_to_a_hundred_levels():
    def nested(depth):
        return '{"status": "complete", "x": ' + "[" * (depth - 1) + "]" * (depth - 1) + "}"

    assert [succeeds(JsonDone(), nested(depth)) for depth in (100, 101, 100_000)] == [True, False, False]
