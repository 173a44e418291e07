"""What each change of `data transform` does to a row."""

import json
from datetime import datetime
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from soup_tui import engine
from soup_tui.cli.main import main
from soup_tui.engine import InputError, SoupError
from tests.support import alpaca, chat, pair, read, reported, sums, write


def transformed(rows, **options):
    result = engine.transform(write(rows), output="out.jsonl", force=True, **options)
    assert result.passed, result.summary
    return read("out.jsonl")


def conversation(*messages, **fields):
    return {"messages": [{"role": role, "content": text} for role, text in messages], **fields}


def tool(name, description=""):
    return {"type": "function", "function": {"name": name, "description": description, "parameters": {}}}


CALL = {"type": "function", "function": {"name": "mail", "arguments": {"to": "Max"}}}


def test_a_replacement_changes_the_messages_and_no_other_column():
    row = chat("Is Max in?", "Max is.", author="Max")
    assert transformed([row], replace="Max", with_="Ada") == [chat("Is Ada in?", "Ada is.", author="Max")]
    assert transformed([row], replace="Max", with_="Ada", role="user") == [
        chat("Is Ada in?", "Max is.", author="Max")
    ]
    assert transformed([row], replace="Max", with_="Ada", field="author") == [row | {"author": "Ada"}]


def test_a_replacement_never_touches_the_roles():
    for scope in ({}, {"field": "messages"}):
        assert transformed([chat("a user", "b")], replace="user", with_="guest", **scope) == [
            chat("a guest", "b")
        ]


def test_an_assistants_text_includes_its_reasoning_and_its_calls():
    row = chat("Tell Max.", "Max is told.")
    row["messages"][1] |= {"reasoning_content": "Max is away.", "tool_calls": [CALL]}
    [new] = transformed([row], replace="Max", with_="Ada", role="assistant")
    assert json.dumps(new["messages"][1]).count("Ada") == 3 and new["messages"][0] == row["messages"][0]
    [new] = transformed([row], replace="Max", with_="Ada", role="reasoning")
    assert new["messages"][1] == row["messages"][1] | {"reasoning_content": "Ada is away."}


def test_one_side_of_a_pair_can_be_changed():
    assert transformed([pair("a x", "b x", "c x")], replace="x", with_="y", role="rejected") == [
        pair("a x", "b x", "c y")
    ]


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({"replace": "a.c", "with_": r"\1"}, r"\1 abc A.C"),
        ({"replace": "a.c", "with_": r"\1", "ignore_case": True}, r"\1 abc \1"),
        ({"replace": "a(.)c", "with_": r"<\1>", "regex": True}, "<.> <b> A.C"),
        ({"replace": " abc"}, "a.c A.C"),
    ],
)
def test_text_is_literal_unless_it_is_said_to_be_a_regex(options, expected):
    assert transformed([alpaca("q", "a.c abc A.C")], **options) == [alpaca("q", expected)]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Sure! It is 4.", "It is 4."),
        ("Sure!\n\n    x = 1", "    x = 1"),
        ("It is Sure! 4.", "It is 4."),
        ("It is 4 Sure!.", "It is 4."),
        ("It is 4.\n\nSure!", "It is 4."),
        ("One.\nSure!\nTwo.", "One.\nTwo."),
        ("One.\n\nSure!\n\nTwo.", "One.\n\nTwo."),
        ("  One.  Two. ", "  One.  Two. "),
    ],
)
def test_stripping_leaves_no_stray_white_space(text, expected):
    assert transformed([chat("q", text)], strip="Sure!") == [chat("q", expected)]


def test_a_reply_that_is_left_empty_is_reported():
    result = engine.transform(write([chat("q", "Sure!"), chat("q", "Sure! Yes.")]), strip="Sure!")
    assert (result.edited, reported(result)) == (2, [1])


def test_placeholders_are_filled_once_and_code_is_left_alone():
    row = alpaca("q", "{{name}} by {{ Author }}, <ORG>, v{{version}}, f'{name}', {{other}}")
    fill = r"name={{author}} \1,author=Acme, Inc.,<ORG>=1,000 Labs,version=1.10"
    [new] = transformed([row], fill=fill)
    assert new["output"] == r"{{author}} \1 by Acme, Inc., 1,000 Labs, v1.10, f'{name}', {{other}}"
    assert transformed([alpaca("q", "{{n}}")], fill={"n": "a, b=c"}) == [alpaca("q", "a, b=c")]


def test_a_table_of_no_format_has_all_its_texts_changed():
    assert transformed([{"city": "Pest", "tags": ["Pest"], "n": 1}], replace="Pest", with_="Buda") == [
        {"city": "Buda", "tags": ["Buda"], "n": 1}
    ]


def test_the_system_prompt_is_set_prepended_and_removed():
    bare = conversation(("user", "q"), ("assistant", "a"))

    def having(text):
        return conversation(("system", text), ("user", "q"), ("assistant", "a"))

    rows = [bare, having("Old.")]
    assert transformed(rows, system="New.") == [having("New.")] * 2
    prepended = transformed(rows, prepend_system="New.")
    assert prepended == [having("New."), having("New.\n\nOld.")]
    assert transformed(prepended, prepend_system="New.") == prepended
    assert transformed(rows, remove_system=True) == [bare] * 2
    Path("prompt.txt").write_text("One.\nTwo.\n")
    assert transformed([alpaca("q", "a")], system_file="prompt.txt") == [
        alpaca("q", "a", system="One.\nTwo.")
    ]


def test_rows_with_no_place_for_a_change_stop_it_unless_that_is_allowed():
    path = write([{"prompt": "q", "completion": "a"}])
    for target in ({"apply": True}, {"output": "out.jsonl"}):
        result = engine.transform(path, system="S", **target)
        assert (result.exit_code, reported(result)) == (2, [1]) and "to_chat" in result.findings[0].message
    assert not Path("out.jsonl").exists() and not Path(".soup-tui").exists()
    assert engine.transform(path, system="S", output="out.jsonl", allow_loss=True).passed
    engine.transform(path, system="S", to_chat=True, apply=True)
    data = engine.open(path)
    assert list(data) == [conversation(("system", "S"), ("user", "q"), ("assistant", "a"))]
    assert data.format.name == "chatml"


def test_tools_are_added_replaced_and_removed():
    Path("tools.json").write_text(json.dumps([tool("mail", "new")["function"], tool("dial")]))
    rows = [chat("q", "a"), chat("q", "a", tools=[tool("walk"), tool("mail", "old")])]
    added = transformed(rows, add_tools="tools.json")
    assert [row["tools"] for row in added] == [
        [tool("mail", "new"), tool("dial")],
        [tool("walk"), tool("mail", "new"), tool("dial")],
    ]
    assert transformed(added[1:], remove_tools="mail,dial")[0]["tools"] == [tool("walk")]
    assert transformed(added, remove_tools="all") == [chat("q", "a")] * 2


def test_reasoning_is_moved_restored_and_stripped():
    inline = chat("Why <think>?", "<think>\nHm.\n</think>\n\nSo.")
    in_field = chat("Why <think>?", "So.")
    in_field["messages"][1]["reasoning_content"] = "Hm."
    unopened = chat("Why <think>?", "Hm.\n</think>\n\nSo.")
    mention = chat("q", "End it with `</think>`.")
    assert transformed([inline, unopened, mention], reasoning="move") == [in_field, in_field, mention]
    assert transformed([in_field], reasoning="restore") == [inline]
    assert transformed([inline, in_field], reasoning="strip") == [chat("Why <think>?", "So.")] * 2
    assert reported(engine.transform(write([inline, chat("q", "<think>Hm")]), reasoning="strip")) == [2]


def test_a_split_conversation_trains_each_reply_once():
    first, second = transformed([chat("q1", "a1", "q2", "a2", "q3", id=7)], split_replies=True)
    assert first == chat("q1", "a1", id=7)
    expected = chat("q1", "a1", "q2", "a2", id=7)
    expected["messages"][1]["train"] = False
    assert second == expected


def test_turns_are_cut_and_merged():
    long = chat("q1", "a1", "q2", "a2", "q3")
    assert transformed([long], keep_turns=3) == [chat("q1", "a1")]
    assert transformed([long], keep_turns=4) == [chat("q1", "a1", "q2", "a2")]
    assert transformed([chat("q", "a"), long], remove_trailing_user=True)[1] == chat("q1", "a1", "q2", "a2")
    repeated = conversation(("user", "q1"), ("user", "q2"), ("assistant", "a1"), ("assistant", "a2"))
    assert transformed([repeated], merge_roles=True) == [chat("q1\n\nq2", "a1\n\na2")]


def test_pairs_and_labelled_rows_become_sft_rows():
    assert transformed([pair("q", "good", "bad", id=1)], to_chat=True) == [chat("q", "good", id=1)]
    labelled = [{"prompt": "q", "completion": text, "label": text == "good"} for text in ("good", "bad")]
    assert transformed(labelled, to_chat=True) == [chat("q", "good")]
    with pytest.raises(InputError, match="needs a new file"):
        engine.transform(write([pair("q", "good", "bad")]), to_chat=True, apply=True)


def test_columns_are_renamed_set_computed_and_dropped_in_that_order():
    row = alpaca("q", "four", Score=2, meta={"ip": "x", "lang": "en"})
    [new] = transformed(
        [row],
        rename="score=words",
        set="zip=007,n=3,meta.ok=true",
        compute="twice = words * 2, label2 = CONCAT(meta.lang, ', a=', reply_length), copy = meta",
        drop_column="meta.ip",
    )
    assert list(new.items())[3:] == [
        ("words", 2),
        ("meta", {"lang": "en", "ok": True}),
        ("zip", "007"),
        ("n", 3),
        ("twice", 4),
        ("label2", "en, a=4"),
        ("copy", {"ip": "x", "lang": "en", "ok": True}),
    ]


def test_a_rename_never_overwrites_a_column():
    path = write([alpaca("q", "a", x=1, y=2)])
    assert not engine.transform(path, rename="x=y", apply=True).passed
    assert transformed([alpaca("q", "a", x=1, y=2)], rename="x=y,y=x") == [alpaca("q", "a", y=1, x=2)]


def test_columns_that_the_journal_adds_are_known_to_the_dataset():
    data = engine.open(write([{"frage": "q", "antwort": "a"}]))
    engine.transform(data, rename="frage=instruction,antwort=output", set="length=99", apply=True)
    assert (data.format.name, data.columns) == ("alpaca", ["instruction", "output", "length"])
    assert engine.transform(data, set="x=1", where="length = 99").edited == 1


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "Say what to change"),
        ({"with_": "x"}, "`with_` goes with `replace`"),
        ({"replace": "(", "regex": True}, "not a regular expression"),
        ({"replace": "q", "with_": r"\3", "regex": True}, "replacement cannot be used"),
        ({"drop_column": "outpt"}, "no column outpt; did you mean output"),
        ({"compute": "x = scor + 1"}, "no column scor"),
        ({"replace": "a", "field": "titel"}, "no column titel"),
        ({"fill": "name"}, "takes NAME=VALUE"),
        ({"system": "a", "remove_system": True}, "only one of"),
        ({"system": "a", "apply": True, "output": "x.jsonl"}, "either"),
        ({"rename": "output=x", "apply": True}, "would no longer read as alpaca"),
    ],
)
def test_a_mistake_is_explained(options, message):
    with pytest.raises(InputError, match=message):
        engine.transform(write([alpaca("q", "a")]), **options)


def test_only_the_chosen_rows_change_and_dropped_rows_never_do():
    data = engine.open(write(sums(5)))
    data.drop(4)
    assert engine.transform(data, system="S", where="row > 2", apply=True).edited == 2
    assert engine.transform(data, set="x=1", rows=[1, 4], apply=True).edited == 1
    assert engine.transform(data, set="y=1", search=r"is [02]\.", search_regex=True).edited == 2
    data.keep(4)
    assert [(len(row["messages"]), "x" in row) for row in data] == [
        (2, True), (2, False), (3, False), (2, False), (3, False),
    ]  # fmt: skip


def test_a_function_changes_drops_or_multiplies_rows():
    data = engine.open(write([alpaca("a", "1"), alpaca("b", "2"), alpaca("c", "3")]))

    def shout(row):
        row["instruction"] = row["instruction"].replace("a", "A")
        return None if row["output"] == "2" else row

    result = data.transform(shout)
    assert (result.edited, result.dropped, list(data)) == (1, 1, [alpaca("A", "1"), alpaca("c", "3")])
    with pytest.raises(InputError, match="row 1 becomes 2 rows"):
        data.transform(lambda row: [row, row])
    data.transform(lambda row: (row | {"n": n} for n in range(2)), output="out.jsonl")
    assert [row["n"] for row in read("out.jsonl")] == [0, 1, 0, 1]
    assert data.undo() == "run shout in 2 rows" and len(data) == 3


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda row: row["missing"], "raised .*missing.*on row 1"),
        (lambda row: True, "returned bool for row 1"),
        (lambda row: row | {"x": {1}}, "row 1 is not JSON"),
    ],
)
def test_a_function_that_fails_changes_nothing(function, message):
    data = engine.open(write(sums(2)))
    with pytest.raises(SoupError, match=message):
        data.transform(function)
    assert not data.journal.actions()


def test_a_new_file_keeps_its_history_and_its_rows_tags_and_verdicts():
    data = engine.open(write([chat("q", "a"), chat("q1", "a1", "q2", "a2"), chat("x", "y")]), author="ann")
    data.tag([1, 2], "gold")
    data.judge(2, "good")
    data.drop(3)
    engine.transform(data, split_replies=True, output="out.jsonl")
    new = engine.open("out.jsonl")
    assert (len(new), new.tags()) == (3, {0: ["gold"], 1: ["gold"], 2: ["gold"]})
    assert [(each.reason, each.author) for each in new.decisions(3)] == [("gold", "ann"), ("good", "ann")]
    assert engine.history(new).provenance.steps[-1].operation == "transform"


def test_what_was_replaced_is_in_no_card_and_no_exported_decision():
    data = engine.open(write([chat("Who?", "Ask Wilhelmina Oyelaran.")]))
    engine.transform(data, replace="Wilhelmina Oyelaran", with_="them", apply=True)
    engine.card(data, output="README.md")
    engine.decisions_export(data, output="decisions.jsonl")
    assert "Oyelaran" not in Path("README.md").read_text() + Path("decisions.jsonl").read_text()


def test_transforms_replay_on_another_file():
    data = engine.open(write([chat("Who?", "I am Max of {{org}}.")]))
    Path("mine.py").write_text("def count(row):\n    return row | {'n': len(row['messages'])}\n")
    engine.transform(data, replace="Max", with_="Ada", apply=True)
    engine.transform(data, set="oops=1", apply=True)
    data.undo()
    engine.transform(data, fill="org=Acme, Inc.", system="S", where="turns = 2", apply=True)
    engine.transform(data, function="mine.py:count", apply=True)
    engine.recipe_export(data, output="r.yaml")
    assert "with: Ada" in Path("r.yaml").read_text()
    other = write([chat("Hi", "Max here, from {{org}}.")], "other.jsonl")
    engine.recipe("r.yaml", source=str(other), execute=True, output="out")
    assert read("out/curated.jsonl") == [
        conversation(("system", "S"), ("user", "Hi"), ("assistant", "Ada here, from Acme, Inc.."), n=3)
    ]


def test_the_command_previews_by_default_and_refuses_a_second_replacement(capsys):
    path = str(write([chat("Who?", "I am Max.")]))
    assert main(["data", "transform", path, "--replace", "Max", "--with", "Ada"]) == 0
    assert "[-Max-]{+Ada+}" in capsys.readouterr().out and not Path(".soup-tui").exists()
    assert main(["data", "transform", path, "--replace", "a", "--replace", "b", "--apply"]) == 3
    assert main(["data", "transform", path, "--set", "a=1, 2", "--set", "b=2", "--apply"]) == 0
    assert engine.open(path)[0] == chat("Who?", "I am Max.", a="1, 2", b=2)


def test_a_call_and_its_result_keep_their_dialect_their_spelling_and_their_keys():
    def anthropic(word):
        call = {"type": "tool_use", "id": "t", "name": "f", "input": {"q": word}}
        return chat("q", [call], [{"type": "tool_result", "tool_use_id": "t", "content": word}], "a")

    def openai(word):
        arguments = f'{{"cat":{json.dumps(word)},"price":19.90}}'
        row = conversation(("user", "q"), ("assistant", ""), ("tool", arguments), ("assistant", "a"))
        row["messages"][1]["tool_calls"] = [
            {"type": "function", "function": {"name": "f", "arguments": arguments}}
        ]
        return row

    for make_row in (anthropic, openai):
        assert transformed([make_row("cat")], replace="cat", with_='"dog"') == [make_row('"dog"')]


def test_reasoning_is_also_found_in_its_tags():
    assert transformed([chat("x", "<think>x</think>x")], replace="x", with_="y", role="reasoning") == [
        chat("x", "<think>y</think>x")
    ]


@pytest.mark.parametrize("is_applied", [False, True])
def test_a_renamed_column_keeps_its_type_and_a_dropped_member_is_gone(is_applied):
    columns = {"text": ["a"], "at": [datetime(2024, 1, 2)], "blob": [b"\xff"], "n": pa.array([1], pa.int8())}
    pq.write_table(pa.table(columns | {"meta": [{"ip": "x", "lang": "en"}]}), "data.parquet")
    changes = {"rename": "at=time,blob=bytes,n=count", "drop_column": "meta.ip"}
    if is_applied:
        engine.transform("data.parquet", apply=True, **changes)
        engine.export("data.parquet", output="out.parquet")
    else:
        engine.transform("data.parquet", output="out.parquet", **changes)
    expected = pa.table(columns | {"meta": [{"lang": "en"}]})
    assert pq.read_table("out.parquet") == expected.rename_columns(["text", "time", "bytes", "count", "meta"])


def test_a_new_file_keeps_the_column_mapping():
    data = engine.open(write([{"frage": "q", "antwort": "a"}]), map="prompt=frage,response=antwort")
    engine.transform(data, system="S", output="out.jsonl")
    assert [turn.text for turn in engine.open("out.jsonl").row(1).example.turns] == ["S", "q", "a"]


def test_a_function_may_return_numpy_values_but_may_not_drop_every_row():
    data = engine.open(write(sums(2)))
    with pytest.raises(InputError, match="drop every row"):
        data.transform(lambda row: row.update(x=1))
    data.transform(lambda row: row | {"x": np.float32(0.5), "y": np.arange(2)})
    assert (data[0]["x"], data[0]["y"]) == (0.5, [0, 1])


def test_a_preview_says_that_rows_are_refused():
    assert "1 row cannot take" in engine.transform(write([{"text": "a"}]), system="S").summary


@pytest.mark.parametrize("whole_edits", [0, 2000])
def test_a_step_cannot_be_undone_or_redone_from_beneath_another(whole_edits, monkeypatch):
    monkeypatch.setattr("soup_tui.engine.data.bulk_changes.MAX_WHOLE_EDITS", whole_edits)
    data = engine.open(write(sums(3)))
    engine.transform(data, replace="It", with_="That", rows=[1, 2], apply=True)
    engine.transform(data, system="S", rows=[2], apply=True)
    engine.transform(data, system="S", rows=[3], apply=True)
    with pytest.raises(InputError, match=r"edited 1 row of this step\. Undo step 2 first"):
        engine.undo(data, step=1)
    engine.undo(data, step=2)
    engine.undo(data, step=1)
    with pytest.raises(InputError, match="Redo step 1 first"):
        engine.undo(data, step=2, redo=True)
    assert list(data)[:2] == sums(2)


def test_a_recipe_step_may_change_the_number_of_rows():
    write([chat("q1", "a1", "q2", "a2")])
    Path("r.yaml").write_text(
        "nodes:\n"
        "- {name: source, kind: seed, config: {path: data.jsonl}}\n"
        "- {name: split, kind: transform, config: {split_replies: true, fill: {a: b}}}\n"
        "edges: [[source, split]]\n"
    )
    engine.recipe("r.yaml", execute=True, output="out")
    assert [len(row["messages"]) for row in read("out/split.jsonl")] == [2, 4]
