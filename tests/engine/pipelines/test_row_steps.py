"""The steps that run the user's code on a row, or work on one of its fields."""

import json
from pathlib import Path

import pytest

from soup_tui import engine
from tests.support import chat, read, write

ONE = {"n": 1, "meta": {"a": 1}}
TWO = {"n": 2}


def run(rows, kind, **config):
    model = {"name": "m", "kind": "table", "source": "data.jsonl", "transform": kind, "config": config}
    write(rows)
    Path("b.yaml").write_text(json.dumps({"models": [model]}))
    [step] = engine.build("b.yaml").steps
    return [{key: value for key, value in row.items() if key != "id"} for row in read(step.output)], step.note


@pytest.mark.parametrize(
    ("code", "expected"),
    [
        ("row if row['n'] > 1 else None", [TWO]),
        ("row['n'] > 1", [TWO]),
        ("row['n'] > 1 and row", [TWO]),
        ("row['n'] *= 2\nrow['n'] > 2", [{"n": 4}]),
        ("{'m': row['n']}", [{"m": 1}, {"m": 2}]),
        ("def keep(r):\n    if r['n'] > 1:\n        return r\nkeep(row)", [TWO]),
        ("if row['n'] == 1: row = None", [TWO]),
        ("row.update(n=3) or row", [ONE | {"n": 3}, {"n": 3}]),
        ("row.update(n=2)", [ONE | TWO, TWO]),
        ("row['n'] == 1 and row.update(n=3)", [ONE | {"n": 3}, TWO]),
        ("row.pop('meta', None)", [{"n": 1}, TWO]),
        ("[row.pop(key, None) for key in ['meta']]", [{"n": 1}, TWO]),
        ("row.setdefault('meta', {'b': 2})", [ONE, TWO | {"meta": {"b": 2}}]),
        ("def cap(r):\n    r['n'] = 1\ncap(row)", [ONE, {"n": 1}]),
        ("print(row)", [ONE, TWO]),
    ],
)
def test_what_code_gives(code, expected):
    assert run([ONE, TWO], "code", code=code)[0] == expected


def test_the_note_says_what_code_dropped_or_that_it_did_nothing():
    assert (
        run([ONE, TWO], "code", code="row['n'] > 1 or None")[1] == "1 dropped because your code returned None"
    )
    assert run([ONE, TWO], "code", code="result = None")[1] == "your code changed no row and dropped none"


@pytest.mark.parametrize(
    ("code", "words"),
    [
        ("None", "left no rows"),
        ("row['n']", "returned int"),
        ("[row, row]", "returned list"),
        ("{}", "an empty dict"),
        ("import operator\noperator.setitem(row, 'n', 2)", "changed the row and gave None"),
        ("row.update(n=0) if row['n'] > 1 else None", "Write an if statement"),
        ("if row['n'] > 1:\n    None", "Line 2 of its code computes a value that is not used"),
        ("row | {'n': len(row)}\nprint(row)", "Line 1"),
        ("def transform(row):\n    return None", "end with a call"),
        ("return None", "not valid Python"),
        ({"n": 1}, "must be text"),
    ],
)
def test_code_whose_meaning_is_unclear_is_refused(code, words):
    with pytest.raises(engine.SoupError, match=words):
        run([ONE, TWO], "code", code=code)


def test_a_function_may_be_a_filter():
    Path("filters.py").write_text("def above(row, config):\n    return row['n'] > config['n']\n")
    assert run([ONE, TWO], "filters:above", n=1)[0] == [TWO]


@pytest.mark.parametrize(
    ("kind", "field", "expected"),
    [
        ("strip", "messages.-1.content", [chat("Q", "Two Words"), chat("Q", "")]),
        ("lowercase", "Messages.0.content", [chat("q", " Two Words "), chat("q", " ")]),
        ("drop_empty", "messages.1.content", [chat("Q", " Two Words ")]),
        (
            "token_count",
            "messages.1.content",
            [chat("Q", " Two Words ", n_tokens=2), chat("Q", " ", n_tokens=0)],
        ),
        ("token_count", "messages", [chat("Q", " Two Words ", n_tokens=3), chat("Q", " ", n_tokens=1)]),
    ],
)
def test_a_field_may_be_a_path(kind, field, expected):
    assert run([chat("Q", " Two Words "), chat("Q", " ")], kind, field=field)[0] == expected


def test_a_text_transform_refuses_a_field_that_is_not_text():
    with pytest.raises(engine.InputError, match="messages is not text"):
        run([chat("Q", " A ")], "strip", field="messages")


def test_a_regex_sees_numbers_and_messages_as_text():
    assert run([ONE, TWO, {}], "validator", field="n", regex="^2$")[0] == [TWO]
    assert run([chat("Q", "role"), chat("Q", "A")], "validator", field="messages", regex="role")[0] == [
        chat("Q", "role")
    ]


def test_a_schema_without_a_type_does_not_pass_every_text():
    rows = [{"r": '{"a": 1}'}, {"r": {"a": 1}}, {"r": '{"b": 1}'}, {"r": "Not JSON"}, {"other": 1}]
    assert run(rows, "validator", field="r", schema={"required": ["a"]})[0] == rows[:2]


def test_unreadable_rows_do_not_leave_a_sample_short():
    write([ONE, TWO, *["{broken"] * 20])
    model = {"name": "m", "kind": "table", "source": "data.jsonl", "transform": "sampler", "config": {"n": 2}}
    Path("b.yaml").write_text(json.dumps({"models": [model]}))
    assert engine.build("b.yaml", allow_loss=True).steps[0].rows_out == 2
