"""Saved columns: their types, reasons and quotes, and what becomes of them when rows change."""

import json

import numpy as np
import polars
import pytest

from soup_tui import engine
from soup_tui.engine.core.errors import InputError
from soup_tui.engine.core.progress import SILENT
from soup_tui.engine.data.columns import Cell, load_cell, load_column, save_column, saved_column_names
from soup_tui.engine.query.select import Query, select


def chat(prompt, reply, **fields):
    return {
        "messages": [{"role": "user", "content": prompt}, {"role": "assistant", "content": reply}]
    } | fields


def write_rows(path, rows):
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))
    return engine.open(path)


@pytest.fixture
def data(tmp_path):
    return write_rows(tmp_path / "chat.jsonl", [chat(f"q{index}", f"a{index}") for index in range(4)])


def matching(data, **query):
    return list(select(data, Query(**query), SILENT))


@pytest.mark.parametrize(
    ("values", "loaded"),
    [
        ([True, None, False], [False, None, True]),
        (["yes", None, "\ud800"], ["?", None, "yes"]),
        ([2**40 + 1, None, 3], [3, None, 2**40 + 1]),
        ([1, float("nan"), 0.123456789012], [0.123456789012, None, 1.0]),
        (np.array([0.1, np.inf, 0.7], np.float32), [0.7, None, 0.1]),
        (np.array([0.1, np.nan, 0.7], np.float32).tolist(), [0.7, None, 0.1]),
        (polars.Series(["a", None, "b"], dtype=polars.Categorical), ["b", None, "a"]),
        ([None, None, None], [None, None, None]),
    ],
)
def test_values_come_back_by_position_as_they_were_given(data, values, loaded):
    assert save_column(data, "My Column", [2, 1, 0], values) == "my_column"

    assert saved_column_names(data) == ["my_column"]
    assert repr(load_column(data, "my_column").to_list()) == repr(loaded)
    assert [load_cell(data, "my_column", position).value for position in range(4)] == [*loaded, None]


def test_a_column_of_no_rows_is_empty(data):
    save_column(data, "none", [], [], reasons=[])

    assert load_cell(data, "none", 0) == Cell()
    assert matching(data, where="none IS NULL") == [0, 1, 2, 3]


def test_a_row_has_its_reason_and_quote_until_it_is_edited(data):
    save_column(data, "rude", [1, 3], [True, False], reasons=["an insult", None], quotes=["a1", ""])
    assert load_cell(data, "rude", 1) == Cell(True, "an insult", "a1")
    assert matching(data, where="rude AND rude_reason LIKE '%insult' AND rude_quote = 'a1'") == [1]

    data.edit(2, chat("q1", "polite"))
    assert load_cell(data, "rude", 1) == Cell()
    assert matching(data, where="rude IS NOT NULL OR rude_reason IS NOT NULL") == [3]

    data.undo()
    assert load_cell(data, "rude", 1).value is True


def test_the_value_of_an_edited_row_goes_when_the_edit_is_undone(data):
    data.edit(1, chat("q0", "better"))
    save_column(data, "loss", [0, 1], [1.5, 2.5])
    assert load_cell(data, "loss", 0).value == 1.5

    data.undo()
    assert load_column(data, "loss").to_list() == [None, 2.5]


def test_a_cell_is_found_in_any_group_of_a_long_column(tmp_path):
    data = write_rows(tmp_path / "long.jsonl", [{"text": "x"}] * 9000)
    save_column(data, "rank", range(9000), np.arange(9000))

    for position in (0, 2047, 2048, 4500, 8999):
        assert load_cell(data, "rank", position).value == position


def test_columns_take_part_in_expressions_even_where_no_row_has_a_value(data):
    save_column(data, "loss", [0, 1, 2], [1.0, 3.0, 2.0])
    save_column(data, "base", [0, 1, 2], [2.0, 1.0, 1.5])
    save_column(data, "tone", [0], ["Calm"])

    assert matching(data, where="loss - base > 0", sort="loss - base") == [2, 1]
    assert matching(data, search="q3", where="ROUND(loss, 1) > 0 OR LOWER(tone) = 'calm'") == []


def test_verdicts_and_tags_are_columns(tmp_path, data):
    data.judge(1, "good")
    data.judge(2, "good")
    engine.open(tmp_path / "chat.jsonl", author="another").judge(2, "bad")
    data.tag(3, "odd")

    assert matching(data, where="verdict = 'good'") == [0]
    assert list(select(data, Query(where="verdict = 'disputed'"), SILENT, with_dropped=True)) == [1]
    assert matching(data, where="tags NOT LIKE '%odd%'") == [0, 3]


def test_a_column_of_an_earlier_version_says_to_compute_it_again(tmp_path, data):
    save_column(data, "loss", [0], [1.0])
    changed = write_rows(tmp_path / "chat.jsonl", [chat("new", "row")])

    with pytest.raises(InputError, match=r"loss was computed before chat\.jsonl last changed"):
        matching(changed, where="loss > 0")
    with pytest.raises(InputError, match="There is no column lost"):
        matching(changed, where="lost > 0")


@pytest.mark.parametrize("name", ["length", "_Row", "verdict", "", "?!", "x" * 300])
def test_a_name_that_no_query_could_reach_is_refused(data, name):
    with pytest.raises(InputError, match="name"):
        save_column(data, name, [0], [1])
