import json
import re

import pytest

from soup_tui import engine
from soup_tui.engine.core.errors import InputError
from tests.support import chat, write

PASSAGE = "The ferry leaves at nine."
WHEN = {"question": "When?", "answer": "Nine"}
COLOURS = "Which?\nA. red\nB. blue"


def example(data):
    return next(iter(data.rows())).example


def texts(data):
    return [turn.text for turn in example(data).all_turns]


def checks(data):
    return [finding.check for finding in engine.validate(data).findings]


def after_following_advice(row):
    """The dataset, opened with each mapping that is suggested until nothing more is reported."""
    path = write([row])
    data = engine.open(path)
    for _ in range(3):
        try:
            messages = [finding.message for finding in engine.validate(data).findings]
        except InputError as error:
            messages = [str(error)]
        if not messages:
            return data
        data = engine.open(path, map=re.search("map='(.*?)'", messages[0])[1])
    raise AssertionError(messages)


@pytest.mark.parametrize(
    ("row", "expected"),
    [
        (WHEN | {"Body": PASSAGE}, [f"{PASSAGE}\nWhen?", "Nine"]),
        (WHEN | {"context": [["Ferry", [PASSAGE]]]}, [f"Ferry\n{PASSAGE}\nWhen?", "Nine"]),
        (WHEN | {"chat_history": chat("Hi", "Hello")["messages"]}, ["Hi", "Hello", "When?", "Nine"]),
        ({"instruction": "Be brief.", "question": "Why so?", "output": "A"}, ["Be brief.\nWhy so?", "A"]),
        ({"prompt": "When?", "context": PASSAGE, "completion": " 9"}, [f"{PASSAGE}\nWhen?", " 9"]),
        (
            {"prompt": "When?", "story": PASSAGE, "chosen": "9", "rejected": "8"},
            [f"{PASSAGE}\nWhen?", "9", "8"],
        ),
        ({"question": "Early?", "passage": PASSAGE, "answer": True}, [f"{PASSAGE}\nEarly?", "true"]),
        ({"question": "How many?", "answer": 51.5}, ["How many?", "51.5"]),
        ({"question": "When?", "solution": ["Nine", "At nine"]}, ["When?", "Nine"]),
        ({"question": "Which?", "A": "red", "B": "blue", "answer": "B"}, [COLOURS, "B"]),
        ({"question": "Which?", "choices": ["red", "blue"], "answer": 1}, [COLOURS, "blue"]),
        ({"question": "Which?", "choices": '["red", "blue"]', "answer": "0"}, [COLOURS, "red"]),
        ({"question": "Which?", "options": {"A": "red", "B": "blue"}, "answer": "B"}, [COLOURS, "B"]),
        ({"question": "Which?", "options": ["A. red", "B. blue"], "correct": "B"}, [COLOURS, "B"]),
        ({"text": "Add a and b.", "code": "return a + b"}, ["Add a and b.", "return a + b"]),
        ({"prompt": "Tell a story.", "text": PASSAGE}, ["Tell a story.", PASSAGE]),
        ({"conversations": ["Hi", "Hello"]}, ["Hi", "Hello"]),
        ({"traj": chat("Hi", "Hello")["messages"]}, ["Hi", "Hello"]),
    ],
)
def test_following_the_advice_reads_the_whole_example(row, expected):
    data = after_following_advice(row)
    assert texts(data) == expected
    assert example(data).turns[0].role == "user"


@pytest.mark.parametrize(
    "row",
    [
        WHEN | {"text": "### Question\nWhen?\n### Answer\nNine"},
        WHEN | {"table": "ferries", "id": "a b"},
        {"question": f"{PASSAGE} When?", "answer": "Nine", "body": PASSAGE},
        chat("When?", "Nine", context=PASSAGE),
        {"text": PASSAGE, "code": "en", "title": "The ferry"},
    ],
)
def test_a_column_that_adds_nothing_to_the_example_is_not_reported(row):
    assert checks(engine.open(write([row]))) == []


def test_a_passage_can_be_left_out_on_purpose():
    path = write([WHEN | {"passage": PASSAGE}])
    assert checks(path) == ["unread_input"]
    assert checks(engine.open(path, map="ignore=passage")) == []


def test_a_misspelled_part_of_joined_columns_is_refused():
    with pytest.raises(InputError, match="no column bdy"):
        texts(engine.open(write([WHEN | {"body": PASSAGE}]), map="prompt=bdy+question"))


def test_a_plus_may_be_part_of_a_name_and_an_index_may_count_from_the_end():
    path = write([{"q+a": "When?", "drafts": ["Eight", "Nine"]}])
    assert texts(engine.open(path, map="prompt=q+a,response=drafts.-1")) == ["When?", "Nine"]


def test_a_hidden_answer_picks_no_choice():
    rows = [{"question": "Which?", "choices": ["red", "blue"], "answer": answer} for answer in (0, -1, 2)]
    data = engine.open(write(rows), map="prompt=question+choices,response=choices.answer")
    assert [row.usable for row in data.rows()] == [True, False, False]


@pytest.mark.parametrize(
    ("columns", "mapping"),
    [
        ({"loss_mask": [0, 0, 0, 1]}, "none"),
        ({"loss_mask": "[0, 1]"}, "none"),
        ({"weights": [0.0, 1.0]}, "none"),
        ({"masked": [True, True, True, False]}, "none"),
        ({"mask": [1, 0]}, "mask=mask"),
    ],
)
def test_a_list_of_flags_masks_its_messages(columns, mapping):
    data = engine.open(write([chat("Q", "Wrong.", "Again.", "Right.", **columns)]), map=mapping)
    assert [turn.train for turn in example(data).turns[1::2]] == [False, True]
    assert checks(data) == []


@pytest.mark.parametrize("columns", [{"loss_mask": [0, 0, 1]}, {"mask": [1, 0]}])
def test_a_list_of_flags_that_is_not_understood_is_reported(columns):
    assert checks(write([chat("Q", "Wrong.", "Again.", "Right.", **columns)])) == ["unread_loss_flag"]


def rated(*scores):
    replies = [{"text": text, "score": score} for text, score in zip("abc", scores, strict=True)]
    return engine.open(write([{"prompt": "Why?", "responses": replies}]))


def test_a_rating_may_have_a_decimal_comma():
    assert texts(rated("4,5", "3", "-0,125")) == ["Why?", "a", "c"]


def test_only_a_missing_rating_is_passed_over():
    assert texts(rated("N/A", "3", "1")) == ["Why?", "b", "c"]
    assert checks(rated("4/5", "3", "1")) == checks(rated("1,500", "3", "1")) == ["wrong_type"]


@pytest.mark.parametrize("stored", [list, json.dumps])
def test_the_keys_and_speakers_of_messages_can_be_mapped(stored):
    dialog = [{"who": "customer", "said": "Hi"}, {"who": "agent", "said": "Hello"}]
    mapping = "role_key=who,content_key=said,user_role=customer,assistant_role=agent"
    for column, column_mapping in [("messages", ""), ("dialog", ",messages=dialog")]:
        [row] = engine.open([{column: stored(dialog)}], map=mapping + column_mapping).rows()
        assert [(turn.role, turn.text) for turn in row.example.turns] == [
            ("user", "Hi"),
            ("assistant", "Hello"),
        ]
