"""A changed example goes back into its record, and nothing else about the record changes."""

import copy
import json
import random

import pytest
from msgspec.structs import replace

from soup_tui import engine
from soup_tui.engine.core.findings import RowError
from soup_tui.engine.formats.example import Kind, Reasoning, Role, Text, ToolCall, Turn, text_turn
from soup_tui.engine.formats.record_editing import record_for
from tests.engine.formats.editing_cases import CHANGES, CHAT, SHAPES, all_rows, opened, shape
from tests.engine.formats.test_conversations import prompt, reply
from tests.engine.formats.test_dialects import ANSWER, QUESTION, message

_COPIES = ("prompt", "output")


def other_fields(turn):
    links = ("name", "tool_call_id") if turn.role is Role.TOOL else ()
    return {key: value for key, value in turn.extra.items() if value is not None and key not in links}


def meaning(example):
    """What a model is trained on, and the fields that its messages carry."""
    turns = [
        [
            (turn.role, turn.reasoning, turn.text, turn.calls, turn.train, other_fields(turn))
            for turn in section
        ]
        for section in (example.turns, example.chosen, example.rejected)
    ]
    return example.kind, turns, example.tools, example.label, example.media, example.template_kwargs


def changes_of(example, rng):
    """Yield every change that applies on its own, and then a few at once."""
    is_conversation = example.kind.is_templated or example.kind is Kind.PROMPT
    names = list(CHANGES) if is_conversation and not example.joined else ["edit_text"]
    for name in names:
        if after := CHANGES[name](example, rng):
            yield name, after
    several = rng.sample(names, min(3, len(names)))
    for name in several:
        example = CHANGES[name](example, rng) or example
    yield "+".join(several), example


def check_every_change(label, reader, record, before, rng):
    original = copy.deepcopy(record)
    partly_read = {column.partition(".")[0] for _, column in reader.mapping}
    unread = [
        key
        for key, value in record.items()
        if value is not None
        and before.extra.get(key) is value
        and key not in partly_read
        and not ("trace_id" in record and key in _COPIES)
    ]
    for name, after in changes_of(before, rng):
        edited = record_for(reader, record, before, after)
        assert meaning(reader.read(edited)) == meaning(after), (label, name)
        assert record == original, (label, name)
        assert [key for key in edited if key in unread] == unread, (label, name)
        assert all(edited[key] is record[key] for key in unread), (label, name)


@pytest.mark.parametrize("seed", range(3))
def test_every_change_to_every_shape_reads_back_and_leaves_other_columns_alone(seed):
    for label, (reader, record, before) in all_rows().items():
        check_every_change(label, reader, record, before, random.Random(f"{seed} {label}"))


@pytest.mark.slow
def test_every_change_to_real_rows(shared):
    paths = [path for path in sorted((shared / "data/formats").glob("*/*")) if path.is_file()]
    assert paths
    for path in paths:
        for _, row in zip(range(8), engine.open(path).rows(), strict=False):
            if row.example:
                check_every_change(path.name, row.reader, row.record, row.example, random.Random(row.number))


def changed(name, change, seed=0):
    reader, record, before = shape(name)
    return record, record_for(reader, record, before, CHANGES[change](before, random.Random(seed)))


@pytest.mark.parametrize("name", ["chatml", "chatml with fields", "sharegpt", "weights", "nulls"])
@pytest.mark.parametrize(
    "change", ["edit_text", "toggle_flag", "add_reasoning", "add_call", "add_exchange", "swap_exchanges"]
)
def test_unchanged_turns_keep_their_very_messages(name, change):
    record, edited = changed(name, change)
    [column] = [key for key, value in record.items() if isinstance(value, list)]
    assert list(edited) == list(record)
    lost = [old for old in record[column] if not any(old is new for new in edited[column])]
    assert len(lost) == (0 if "exchange" in change else 1)
    for old in lost:  # The changed message keeps its keys, in their order.
        assert list(edited[column][record[column].index(old)])[: len(old)] == list(old)


@pytest.mark.parametrize("name", SHAPES)
def test_a_change_of_text_changes_no_column_name(name):
    for seed in range(3):
        record, edited = changed(name, "edit_text", seed)
        assert list(edited) == list(record)


def test_no_change_gives_the_same_record():
    reader, record, before = shape("chatml")
    assert record_for(reader, record, before, copy.deepcopy(before)) is record


@pytest.mark.parametrize(
    ("name", "column", "expected"),
    [
        ("alpaca", "system", "You are Ada."),
        ("self-instruct", "system", "You are Ada."),
        ("dpo", "system", "You are Ada."),
        ("mapped", "system", "You are Ada."),
        ("python text", "system", "You are Ada."),
        ("sharegpt with system", "system", "You are Ada."),
        ("anthropic", "system", [{"type": "text", "text": "You are Ada."}]),
        ("sharegpt", "conversations", [{"from": "system", "value": "You are Ada."}]),
    ],
)
def test_the_system_prompt_goes_where_the_row_keeps_it(name, column, expected):
    record, edited = changed(name, "set_system")
    if column == "conversations":
        expected = expected + record[column]
    assert edited == record | {column: expected}


def test_alpaca_keeps_its_columns_while_they_can_hold_the_row():
    record, edited = changed("alpaca", "add_exchange")
    assert edited == record | {"history": [["Hello.", "Hi."]]}
    record, edited = changed("alpaca with input", "add_reasoning")
    assert edited == record | {"reasoning_content": "Let me think."}
    record, edited = changed("alpaca", "add_call")
    assert list(edited) == ["messages", "id"]


def test_a_prompt_is_split_into_instruction_and_input_again():
    reader, record, before = shape("alpaca with input")
    question = replace(before.turns[0], parts=(replace(before.turns[0].parts[0], text="When?\nThe boat"),))
    edited = record_for(reader, record, before, replace(before, turns=(question, before.turns[1])))
    assert edited == {"Instruction": "When?", "Input": "The boat", "Response": "Soon."}


def test_messages_stored_as_text_keep_their_spelling():
    added = [message("user", "Hello."), message("assistant", "Hi.")]
    assert changed("python text", "add_exchange", 1)[1]["messages"] in (
        repr(added + CHAT),
        repr(CHAT[:2] + added + CHAT[2:]),
    )
    assert changed("json text", "swap_exchanges")[1]["messages"] == json.dumps(CHAT[2:] + CHAT[:2])


def test_a_flag_is_written_as_the_row_writes_flags():
    assert [each.get("weight") for each in changed("weights", "toggle_flag")[1]["messages"][1::2]] in (
        [0, 0],
        [1, 1],
    )
    assert changed("mapped keys", "toggle_flag")[1]["log"][1] == {
        "who": "agent",
        "said": "Soon.",
        "skip": True,
    }
    assert changed("flag list", "swap_exchanges")[1]["loss_mask"] == [1, 0]


@pytest.mark.parametrize(
    "name", ["anthropic", "gemini", "bedrock", "responses", "harmony", "ms-swift", "xlam"]
)
def test_a_renamed_call_changes_nothing_but_its_name(name):
    record, edited = changed(name, "rename_call")
    assert json.dumps(edited).count("boat") == 1
    assert json.dumps(edited).replace("boat", "ferry") == json.dumps(record)


def test_one_of_two_results_in_a_message_is_deleted():
    uses = [{"type": "tool_use", "id": name, "name": "ferry", "input": {}} for name in "ab"]
    results = [{"type": "tool_result", "tool_use_id": name, "content": name} for name in "ab"]
    messages = [QUESTION, message("assistant", uses), message("user", results), ANSWER]
    reader, record, before = opened({"messages": messages})
    question, calls, _, second, answer = before.turns
    after = replace(before, turns=(question, replace(calls, parts=calls.parts[1:]), second, answer))
    expected = [QUESTION, message("assistant", uses[1:]), message("user", results[1:]), ANSWER]
    assert record_for(reader, record, before, after) == {"messages": expected}


def test_an_argument_that_changes_only_its_type_is_changed():
    call = {"function": {"name": "f", "arguments": {"n": 1}}}
    reader, record, before = opened({"messages": [QUESTION, message("assistant", None, tool_calls=[call])]})
    reply = replace(before.turns[1], parts=(ToolCall("f", {"n": True}),))
    edited = record_for(reader, record, before, replace(before, turns=(before.turns[0], reply)))
    assert edited["messages"][1]["tool_calls"][0]["function"]["arguments"]["n"] is True


def test_reasoning_moves_between_its_field_and_the_text():
    reader, record, before = opened({"messages": [QUESTION, message("assistant", "<think>Hm.</think>Soon.")]})
    reply = replace(before.turns[1], parts=(Reasoning("Hm."), Text("Soon.")))
    after = replace(before, turns=(before.turns[0], reply))
    edited = record_for(reader, record, before, after)
    assert edited["messages"][1] == ANSWER | {"reasoning_content": "Hm."}
    assert record_for(reader, edited, after, before) == record


def test_copies_of_a_text_follow_it():
    reader, record, before = shape("trace")
    after = replace(
        before, turns=(*before.turns, text_turn(Role.USER, "Sure?"), text_turn(Role.ASSISTANT, "Yes."))
    )
    assert record_for(reader, record, before, after)["output"] == "Yes."
    reader, record, before = shape("dpo whole")
    after = replace(before, turns=(text_turn(Role.SYSTEM, "Hi."), text_turn(Role.USER, "Where?")))
    assert record_for(reader, record, before, after)["prompt"] == "Where?"


def test_a_label_and_other_fields_change_in_place():
    reader, record, before = opened({"a": 1, "messages": CHAT, "label": "false", "b": 2})
    edited = record_for(reader, record, before, replace(before, label=True, extra={"a": 3, "c": 4}))
    assert list(edited.items()) == [("a", 3), ("messages", CHAT), ("label", "true"), ("c", 4)]


def test_ratings_are_kept_when_a_comparison_becomes_a_pair():
    reader, record, before = opened(
        {"instruction": "When?", "generations": ["No.", "Six."], "ratings": [1, 5]}
    )
    edited = record_for(reader, record, before, CHANGES["add_call"](before, random.Random(0)))
    assert (edited["ratings"], edited["chosen_from"]) == ([1, 5], "generations.1")


def test_the_other_branches_of_a_tree_are_never_changed_or_lost():
    reader, record, before = opened({"prompt": prompt("When?", reply("Soon.", 0), reply("Soon.", 1))})
    after = replace(before, turns=(before.turns[0], replace(before.turns[1], parts=(Text("Six."),))))
    replies = record_for(reader, record, before, after)["prompt"]["replies"]
    assert [each["text"] for each in replies] == ["Six.", "Soon."]
    edited = record_for(reader, record, before, CHANGES["set_system"](before, random.Random(0)))
    assert edited["original_columns"] == record


@pytest.mark.parametrize(
    ("record", "reason"),
    [
        ({"prompt": "The ferry leaves", "completion": " at six."}, "the 4 turns would be read as 2"),
        ({"instruction": "When?", "generations": ["No.", "Six."], "ratings": [3, 3]}, "it is a tie"),
    ],
)
def test_what_no_record_can_hold_is_refused_with_a_reason(record, reason):
    reader, record, before = opened(record)
    with pytest.raises(RowError, match=reason):
        record_for(reader, record, before, CHANGES["add_exchange"](before, random.Random(0)))


@pytest.mark.parametrize(
    ("name", "section", "turn", "reason"),
    [
        ("chatml", "turns", Turn(Role.ASSISTANT, (ToolCall("f", {}),)), "two assistant turns in a row"),
        ("dpo", "turns", text_turn(Role.ASSISTANT, "At"), "prompt cannot end with an assistant turn"),
    ],
)
def test_turns_that_would_be_read_as_others_are_refused(name, section, turn, reason):
    reader, record, before = shape(name)
    with pytest.raises(RowError, match=reason):
        record_for(reader, record, before, replace(before, **{section: (*getattr(before, section), turn)}))
