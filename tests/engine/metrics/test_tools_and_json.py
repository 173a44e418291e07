"""Tool calls, and replies that should be JSON."""

import json

import jsonschema
import numpy as np
import pytest

from soup_tui.engine.core.errors import InputError
from soup_tui.engine.formats.example import Kind, Role, text_turn
from tests.engine.metrics.cases import call, case, cases_of, metric, reply, score

PARAMETERS = {"type": "object", "properties": {"days": {"type": "integer"}}, "required": ["days"]}
TOOLS = ({"type": "function", "function": {"name": "weather", "parameters": PARAMETERS}},)
WEATHER = call("weather", city="Oslo", days=1)
TIME = call("time")


@pytest.fixture
def schema_file(tmp_path):
    def write(schema):
        path = tmp_path / "schema.json"
        path.write_text(schema if isinstance(schema, str) else json.dumps(schema))
        return path

    return write


@pytest.mark.parametrize(
    ("prediction", "name", "arguments"),
    [
        (reply([TIME, call("weather", days=1.0, city="Oslo")]), 1, 1),
        (reply([TIME, call("weather", days=True, city="Oslo")]), 1, 0),
        (reply([TIME, call("weather", days="1", city="Oslo")]), 1, 0),
        (reply([TIME, call("weather", city="Oslo")]), 1, 0),
        (reply([WEATHER]), 0, 0),
        (reply([WEATHER, TIME, TIME]), 0, 0),
        (reply([WEATHER, TIME], has_broken_call=True), 0, 0),
        (reply("It is sunny."), 0, 0),
    ],
)
def test_calls_are_compared_in_any_order(prediction, name, arguments):
    expecting_both = case([WEATHER, TIME], tools=TOOLS)
    assert score("tool_name", prediction, expecting_both) == name
    assert score("tool_arguments", prediction, expecting_both) == arguments


def test_a_call_is_wrong_where_a_tool_is_offered_but_not_wanted():
    cases = [case([WEATHER], tools=TOOLS), case("Hi.", tools=TOOLS), case("Hi.", tools=TOOLS), case("Hi.")]
    replies = [reply([WEATHER]), reply([WEATHER]), reply("Hello."), reply("Hello.")]
    np.testing.assert_equal(metric("tool_name", cases).score_all(replies).values, [1, 0, 1, np.nan])
    np.testing.assert_equal(metric("tool_arguments", cases).score_all(replies).values, [1, *[np.nan] * 3])


def test_a_system_prompt_may_offer_the_tools():
    system = (text_turn(Role.SYSTEM, "You can call time()."),)
    cases = [case([TIME], history=system), case("Hi.", history=system), case("Hi.")]
    assert list(map(metric("tool_name", cases).covers, cases)) == [True, True, False]


@pytest.mark.parametrize(
    ("answer", "valid", "schema", "fields"),
    [
        ('{"age": 7.0, "pet": {"name": "Rex"}}', 1, 1, 1),
        ('{"age": 8, "pet": {"name": "Rex"}}', 1, 1, 1 / 2),
        ('{"age": "7", "pet": {"name": "Rex"}, "more": 1}', 1, 0, 1 / 3),
        ('{"age": 7}', 1, 0, 1 / 2),
        ('Sure:\n```json\n{"age": 7, "pet": {"name": "Rex"}}\n```', 0, 0, 1),
        ('{"age": NaN, "pet": {"name": "Rex"}}', 0, 0, 0),
        ('{"age": 7, "pet": {"name": "Rex"}', 0, 0, 0),
        ('{"a":' * 500 + "1" + "}" * 500, 0, 0, 0),
        ("7", 0, 0, 0),
    ],
    ids=range(9),
)
def test_json_against_the_reference(answer, valid, schema, fields):
    expecting = case('{"age": 7, "pet": {"name": "Rex"}}')
    scores = [score(name, answer, expecting) for name in ("json_valid", "json_schema", "json_fields")]
    assert scores == [valid, schema, fields]


def test_a_fence_is_allowed_if_the_reference_has_one():
    assert score("json_valid", "```json\n[2]\n```", case("```json\n[1]\n```")) == 1


def test_the_references_shape_allows_what_any_of_them_has():
    cases = cases_of(['{"id": 1, "note": null}', '{"id": 2, "note": "x"}', '{"id": 3}'])
    replies = [reply('{"id": 9}'), reply('{"id": 9, "note": null}'), reply('{"note": "x"}')]
    assert list(metric("json_schema", cases).score_all(replies).values) == [1, 1, 0]


@pytest.mark.parametrize(
    "wrap", [lambda s: s, lambda s: {"type": "json_schema", "json_schema": {"schema": s}}]
)
def test_a_schema_file_is_checked_as_jsonschema_does(schema_file, wrap):
    schema = {
        "type": "object",
        "properties": {"id": {"$ref": "#/$defs/id"}, "tags": {"type": "array", "uniqueItems": True}},
        "required": ["id"],
        "additionalProperties": False,
        "$defs": {"id": {"type": "string", "pattern": "^[a-z]+$"}},
    }
    values = [{"id": "a"}, {"id": "A"}, {"id": "a", "tags": [1, 1]}, {"id": "a", "b": 1}, {}, [], "a"]
    cases = cases_of([None] * len(values), kind=Kind.PROMPT)
    checker = metric("json_schema", cases, json_schema=schema_file(wrap(schema)))
    scores = checker.score_all([reply(json.dumps(value)) for value in values])
    assert list(scores.values) == list(map(jsonschema.Draft202012Validator(schema).is_valid, values))


def test_calls_are_checked_against_their_tools_parameters():
    expecting = case([WEATHER], tools=TOOLS)
    answers = [[call("weather", days=3)], [call("weather", days="3")], [TIME], "Sunny."]
    assert [score("json_schema", answer, expecting) for answer in answers] == [1, 0, 0, 0]


def test_a_tool_whose_parameters_are_no_schema_is_left_out_with_a_note():
    tools = ({"function": {"name": "time", "parameters": {"type": "dict"}}},)
    checker = metric("json_schema", [case([TIME], tools=tools)])
    assert checker.value(checker.score_all([reply([TIME])])) is None
    assert "cannot be checked" in checker.notes[0]


@pytest.mark.parametrize(("schema", "message"), [("{", "is not JSON"), ({"type": "thing"}, "not valid")])
def test_a_bad_schema_is_refused_before_anything_is_generated(schema_file, schema, message):
    with pytest.raises(InputError, match=message):
        metric("json_schema", [case("{}")], json_schema=schema_file(schema))


def test_a_remote_definition_is_never_fetched(schema_file, serve):
    server = serve(lambda _: "{}")
    with pytest.raises(InputError, match="refers to something that is not in it"):
        score("json_schema", "{}", case("{}"), json_schema=schema_file({"$ref": f"{server.url}/schema"}))
    assert not server.asked
