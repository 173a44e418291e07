"""Editing one row as a conversation, without a screen."""

import json
import random
from contextlib import suppress

import pytest

from soup_tui.engine.annotation.drafts.fields import FieldKind
from soup_tui.engine.annotation.drafts.problems import new_problems
from soup_tui.engine.annotation.drafts.row_draft import RowDraft
from soup_tui.engine.core.errors import InputError
from soup_tui.engine.core.findings import RowError
from soup_tui.engine.core.records import encode
from soup_tui.engine.data.row import Row
from soup_tui.engine.formats.reader import Reader
from tests.engine.formats.editing_cases import SHAPES, shape, sharegpt
from tests.engine.formats.test_dialects import ANSWER, QUESTION, message
from tests.support import chat

PARAMETERS = {
    "type": "object",
    "properties": {"port": {"type": "string"}, "seats": {"type": "integer"}},
    "required": ["port"],
}
TOOLS = [
    {"type": "function", "function": {"name": "ferry", "parameters": PARAMETERS}},
    {"type": "function", "function": {"name": "clock", "parameters": {"type": "object", "properties": {}}}},
]


def call(name, arguments, call_id="a"):
    return {"id": call_id, "type": "function", "function": {"name": name, "arguments": json.dumps(arguments)}}


CALLING = message("assistant", None, tool_calls=[call("ferry", {"port": "Quay"})])
RESULT = message("tool", "06:40", tool_call_id="a", name="ferry")
AGENT = {"messages": [QUESTION, CALLING, RESULT, ANSWER], "tools": TOOLS}


def draft_of(record):
    return RowDraft(Row.of(record))


def draft_of_shape(name):
    reader, record, _ = shape(name)
    return RowDraft(Row(0, 1, encode(record), reader))


def select(draft, kind):
    draft.select([field.kind for field in draft.fields].index(kind))


def problems(draft):
    return new_problems(draft.row, draft.row.with_record(draft.record()))


def test_added_turns_take_the_role_that_speaks_next_and_the_rows_dialect():
    draft = draft_of({"conversations": sharegpt(("human", "Q"), ("gpt", "A")), "id": 7})
    draft.add_turn(above=True)
    draft.set_text("S")
    draft.select_text("A")
    for text in ("R", "B"):
        draft.add_turn()
        draft.set_text(text)
    turns = sharegpt(("system", "S"), ("human", "Q"), ("gpt", "A"), ("human", "R"), ("gpt", "B"))
    assert draft.record() == {"conversations": turns, "id": 7}


def test_a_turn_moves_with_its_fields_and_stops_at_the_ends():
    first, second, third = (message("user", text, id=text) for text in "abc")
    draft = draft_of({"messages": [first, second, third, ANSWER]})
    draft.move_turn(-1)
    assert not draft.has_changes
    draft.move_turn(1)
    draft.move_turn(1)
    assert (draft.text, draft.record()) == ("a", {"messages": [second, third, first, ANSWER]})


def test_delete_removes_what_is_selected():
    reply = ANSWER | {"reasoning_content": "Hm."}
    draft = draft_of({"messages": [QUESTION, CALLING, RESULT, reply], "tools": TOOLS, "note": "x"})
    for kind in (FieldKind.OTHER, FieldKind.TOOLS, FieldKind.REASONING):
        select(draft, kind)
        draft.delete()
    draft.select(1)
    draft.delete()
    assert problems(draft) == ["No tool call comes before this result."]
    draft.delete()
    assert draft.record() == {"messages": [QUESTION, ANSWER]}


def test_a_role_goes_round_and_leaves_no_trace():
    draft = draft_of(chat("Q", "A"))
    roles = []
    for _ in range(4):
        draft.change_role()
        roles.append(draft.record()["messages"][0]["role"])
    assert roles == ["assistant", "system", "tool", "user"]
    assert not draft.has_changes


@pytest.mark.parametrize(("flag", "masked"), [({}, {"train": False}), ({"weight": 1}, {"weight": 0})])
def test_training_is_switched_off_and_on(flag, masked):
    draft = draft_of({"messages": [QUESTION, ANSWER | flag]})
    draft.select(1)
    draft.toggle_training()
    assert draft.record()["messages"][1] == ANSWER | masked
    assert problems(draft) == [
        "The row could not be trained on: every reply is flagged as not to be trained."
    ]
    draft.toggle_training()
    assert not draft.has_changes


def test_reasoning_is_added_once():
    draft = draft_of(chat("Q", "A"))
    draft.select(1)
    draft.add_reasoning()
    draft.set_text("Hm.")
    draft.select(1)
    draft.add_reasoning()
    assert draft.text == "Hm."
    assert draft.record()["messages"][1] == message("assistant", "A", reasoning_content="Hm.")


def test_a_new_call_starts_from_its_tools_schema_and_gets_a_linked_result():
    draft = draft_of(AGENT)
    draft.select(1)
    draft.add_call()
    assert draft.example.turns[1].calls[1].arguments == {"port": ""}
    draft.set_text("clock")
    draft.select_text("06:40")
    draft.add_turn()
    draft.set_text("noon")
    calls = [*CALLING["tool_calls"], call("clock", {}, "call_1")]
    added = message("tool", "noon", tool_call_id="call_1")
    assert draft.record()["messages"] == [QUESTION, CALLING | {"tool_calls": calls}, RESULT, added, ANSWER]
    assert not problems(draft)


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        ('{"port": }', "expecting value at line 1, column 10"),
        ("[1]", "must be a JSON object, not a list"),
        ('{"seats": NaN}', "NaN"),
        ("[" * 5000, "nested deeper"),
    ],
    ids=range(4),
)
def test_arguments_that_are_no_json_object_are_refused(text, reason):
    draft = draft_of(AGENT)
    select(draft, FieldKind.ARGUMENTS)
    with pytest.raises(InputError, match=reason):
        draft.set_text(text)
    assert not draft.has_changes


@pytest.mark.parametrize(
    ("kind", "text", "problem"),
    [
        (FieldKind.ARGUMENTS, "{}", "In the call to ferry, 'port' is a required property."),
        (FieldKind.ARGUMENTS, '{"port": "a", "deck": 1}', "ferry declares no argument deck."),
        (FieldKind.ARGUMENTS, '{"port": 3}', "In the argument port of ferry, 3 is not of type 'string'."),
        (FieldKind.CALL, "boat", "boat is not among the row's tools: ferry, clock."),
    ],
)
def test_a_call_is_checked_against_the_rows_tools(kind, text, problem):
    draft = draft_of(AGENT)
    select(draft, kind)
    assert not draft.problem(draft.field)
    draft.set_text(text)
    assert [draft.problem(draft.field)] == problems(draft) == [problem]


@pytest.mark.parametrize("name", ["anthropic", "gemini", "harmony", "responses"])
def test_a_result_follows_its_renamed_call(name):
    draft = draft_of_shape(name)
    select(draft, FieldKind.CALL)
    draft.set_text("boat")
    assert draft.row.reader.read(draft.record()).turns[3].extra["name"] == "boat"
    assert json.dumps(draft.record()).replace("boat", "ferry") == json.dumps(draft.row.record)


def test_each_side_of_a_pair_is_edited_on_its_own():
    draft = draft_of({"prompt": [QUESTION], "chosen": [ANSWER], "rejected": [ANSWER]})
    with pytest.raises(InputError, match="prompt is never trained"):
        draft.toggle_training()
    draft.select_text("Soon.")
    with pytest.raises(InputError, match="only turn here"):
        draft.delete()
    draft.move_turn(-1)
    draft.set_text("Never.")
    expected = {"prompt": [QUESTION], "chosen": [ANSWER], "rejected": [message("assistant", "Never.")]}
    assert draft.record() == expected


def test_a_label_is_flipped_in_its_own_spelling():
    draft = draft_of({"prompt": "Q", "completion": "A", "label": 1})
    select(draft, FieldKind.LABEL)
    draft.toggle_training()
    assert json.dumps(draft.record()) == '{"prompt": "Q", "completion": "A", "label": 0}'


def test_other_columns_keep_their_types():
    draft = draft_of(chat("Q", "A", code="004", score=1))
    for index, text in ((2, "005"), (3, "true")):
        draft.select(index)
        draft.set_text(text)
    assert json.dumps(draft.record()) == json.dumps(chat("Q", "A", code="005", score=True))


@pytest.mark.parametrize(("text", "is_json"), [("a\r\nb", False), ("a\r\nb\nc", True), ("\x1b[31m", True)])
def test_text_that_a_text_area_would_change_is_edited_as_json(text, is_json):
    draft = draft_of(chat(text, "A"))
    assert draft.is_json == is_json
    draft.set_text(draft.text)
    assert not draft.has_changes


def test_typing_in_a_field_is_one_undo_step():
    draft = draft_of(chat("Q", "A"))
    draft.set_text("Qu")
    draft.set_text("Que")
    draft.add_turn()
    draft.undo()
    assert draft.record() == chat("Que", "A")
    draft.undo()
    assert not draft.has_changes
    draft.redo()
    assert draft.text == "Que"


def test_a_row_with_no_format_is_edited_text_by_text():
    draft = draft_of({"left": "a", "right": ["b", 2]})
    draft.select_text("b")
    draft.set_text("c")
    assert draft.record() == {"left": "a", "right": ["c", 2]}
    with pytest.raises(InputError, match="not a conversation"):
        draft.add_turn()


def test_broken_json_becomes_a_conversation_once_it_is_mended():
    draft = RowDraft(Row(0, 1, encode(chat("Q", "A"))[:-1], Reader()))
    with pytest.raises(RowError, match="not valid JSON"):
        draft.record()
    draft.set_json(draft.as_json() + "}")
    assert (draft.is_conversation, draft.text, draft.record()) == (True, "Q", chat("Q", "A"))


@pytest.mark.parametrize("name", SHAPES)
def test_random_edits_are_kept_or_refused_and_undo_restores_the_row(name):
    rng = random.Random(name)
    draft = draft_of_shape(name)
    changes = [
        *(draft.add_turn, draft.delete, draft.change_role, draft.toggle_training),
        *(draft.add_reasoning, draft.add_call, lambda: draft.move_turn(rng.choice([-1, 1]))),
        lambda: draft.add_turn(above=True),
        lambda: draft.set_text(rng.choice(["New.", "{}", ""])),
    ]
    for _ in range(25):
        draft.select(rng.randrange(len(draft.fields)))
        with suppress(InputError):
            rng.choice(changes)()
            read = draft.row.reader.read(draft.record())
            assert [(turn.role, turn.text, turn.calls) for turn in read.all_turns] == [
                (turn.role, turn.text, turn.calls) for turn in draft.example.all_turns
            ]
    with suppress(InputError):
        while True:
            draft.undo()
    assert draft.record() is draft.row.record
