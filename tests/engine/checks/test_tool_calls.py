"""Tool calls against their definitions, and results against their calls."""

import json

import pytest

from soup_tui import engine
from tests.engine.checks.rules import explanation, marks, with_system
from tests.support import CASES

USER = {"role": "user", "content": "When is the next ferry?"}
TEXT = {"type": "string"}


def calling(arguments, name="ferry", **fields):
    call = {"type": "function", "function": {"name": name, "arguments": arguments}, **fields}
    return {"role": "assistant", "content": "", "tool_calls": [call]}


def row(parameters, *messages):
    return {"tools": [{"name": "ferry", "parameters": parameters}], "messages": [USER, *messages]}


def schema(required=(), **properties):
    return {"type": "object", "properties": properties, "required": list(required)}


def result(**fields):
    return {"role": "tool", "content": "06:40", **fields}


@pytest.mark.slow
def test_health_finds_each_bad_call_once():
    findings = engine.score(CASES / "checks/bad_calls.jsonl").findings
    found = {finding.check: list(finding.rows) for finding in findings if "tool" in finding.check}
    assert found == {"undeclared_tool": [1], "tool_schema": [2, 3]}


@pytest.mark.parametrize(
    ("parameters", "arguments", "expected"),
    [
        (schema(["port"], port=TEXT), {}, "In the call to ferry, 'port' is a required property."),
        (schema(["port"], port=TEXT), {"port": None}, "None is not of type 'string'"),
        (schema(port=TEXT), {"port": 7}, "In the argument port of ferry, 7 is not of type 'string'."),
        (schema(port=TEXT), {"pier": "A"}, "ferry declares no argument pier."),
        (schema(), {"pier": "A"}, "ferry declares no argument pier."),
        (schema(deck={"enum": ["top", "car"]}), {"deck": "low"}, "'low' is not one of ['top', 'car']"),
        (schema(seats={"type": "integer", "maximum": 9}), {"seats": 10}, "greater than the maximum of 9"),
        (schema(ports={"type": "array", "items": TEXT}), {"ports": ["A", 2]}, "argument ports.1 of"),
        (schema(trip=schema(["to"], to=TEXT)), {"trip": {}}, "'to' is a required property"),
        (schema(port={"$ref": "#/$defs/port"}) | {"$defs": {"port": TEXT}}, {"port": 7}, "not of type"),
        ({"type": "dict", "properties": {"fare": {"type": "float"}}}, {"fare": "low"}, "type 'number'"),
        ({"seats": {"type": "int, optional"}}, {"seats": "two"}, "type 'integer'"),
        ({"ports": {"type": "List[str]"}}, {}, "'ports' is a required property"),
    ],
)
def test_arguments_that_break_the_schema_are_explained(parameters, arguments, expected):
    assert expected in explanation("tool_schema", row(parameters, calling(arguments)))


@pytest.mark.parametrize(
    ("parameters", "arguments"),
    [
        (schema(port=TEXT), {"port": None, "pier": None}),
        (schema(["port"], port={"type": ["string", "null"]}), {"port": None}),
        (schema(["port"], port={"anyOf": [TEXT, {"type": "null"}]}), {"port": None}),
        (schema(["port"], port=TEXT | {"default": "A"}), {}),
        (schema(port=TEXT | {"default": 0}), {"port": 0}),
        (schema(port=TEXT, pier=None), {"port": "A"}),
        (schema(port=TEXT) | {"additionalProperties": True}, {"pier": "A"}),
        (schema(seats={"type": "integer"}), {"seats": 2.0}),
        (schema(decks={"type": "array", "enum": ["top", "car"]}), {"decks": ["top"]}),
        (schema(port={"type": "any"}, day={"type": "Date"}), {"port": 7, "day": {}}),
        (schema(port={"type": 7, "enum": "A", "items": 3, "required": 1}), {"port": 7}),
        (schema(port={"$ref": "http://127.0.0.1:9/port.json"}), {"port": 7}),
        (schema(port={"$ref": "#/properties/port"}), {"port": 7}),
        (schema(port={"anyOf": [{"$ref": "#/properties/port"}] * 50}), {"port": 7}),
        ({"port": {"type": "str"}, "seats": {"type": "int, optional"}}, {"port": "A"}),
        (schema(["port"]), {"port": "A", "pier": "B"}),
        ({}, {"port": "A"}),
        ("port: any text", {"port": "A"}),
    ],
)
def test_loose_schemas_allow_what_they_mean(parameters, arguments):
    assert not marks("tool_schema", row(parameters, calling(arguments)))


def test_an_xlam_type_that_json_lacks_allows_anything():
    def xlam(python_type):
        tool = {"name": "ferry", "description": "Next", "parameters": {"port": {"type": python_type}}}
        answers = [{"name": "ferry", "arguments": {"port": 7}}]
        return {"query": "When?", "tools": json.dumps([tool]), "answers": json.dumps(answers)}

    assert not marks("tool_schema", xlam("Any"))
    assert marks("tool_schema", xlam("str"))


def test_a_tool_is_undeclared_only_if_the_row_lists_others_and_no_prompt_gives_it():
    undeclared = row(schema(), calling({}, "boat"))
    assert explanation("undeclared_tool", undeclared) == "boat is not among the row's tools: ferry."
    assert not marks("undeclared_tool", {"messages": undeclared["messages"]})
    assert not marks("undeclared_tool", with_system("You may also call boat.", undeclared))
    assert not marks("undeclared_tool", undeclared | {"tools": [{"type": "web_search"}]})
    assert not marks("undeclared_tool", row(schema(), calling({}, "functions.ferry")))


def test_calls_that_are_not_trained_are_left_alone():
    wrong = calling({}, "boat")
    sides = {"tools": row(schema())["tools"], "prompt": [USER]}
    assert not marks("undeclared_tool", sides | {"chosen": [calling({})], "rejected": [wrong]})
    assert marks("undeclared_tool", sides | {"chosen": [wrong], "rejected": [calling({})]})
    assert not marks("undeclared_tool", row(schema(), wrong | {"weight": 0}, result(), calling({})))


@pytest.mark.parametrize(
    ("messages", "expected"),
    [
        ([result()], "No tool call comes before"),
        ([{"role": "assistant", "content": "Let me look."}, result()], "No tool call comes before"),
        ([calling({}, id="a"), result(tool_call_id="b")], "for the call b, and no call"),
        ([calling({}, id="a"), result(tool_call_id="a")], ""),
        ([calling({}), result(tool_call_id="a")], ""),
        ([calling({}), result(), result()], ""),
        ([calling({}), {"role": "assistant", "content": "One moment."}, result()], ""),
        ([{"role": "assistant", "content": "Action: ferry"}, result()], ""),
    ],
)
def test_a_result_needs_a_call(messages, expected):
    found = explanation(
        "orphan_tool_result", row(schema(), *messages, {"role": "assistant", "content": "Soon."})
    )
    assert expected in found
    assert bool(found) == bool(expected)
