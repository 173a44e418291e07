"""Saved columns: their types, reasons and quotes, and what becomes of them when rows change."""

import hashlib
import json

import numpy as np
import polars
import pytest

from soup_tui import engine
from soup_tui.engine.core.errors import InputError
from soup_tui.engine.core.progress import SILENT
from soup_tui.engine.data.columns import Cell, load_cell, load_column, save_column, saved_column_names
from soup_tui.engine.query.select import Query, select
from tests.support import chat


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


def test_a_column_whose_rows_were_all_edited_says_so(data):
    save_column(data, "loss", [0], [1.0])
    data.edit(1, chat("q0", "better"))

    with pytest.raises(InputError, match="Every row that had a value in the column loss has been edited"):
        matching(data, where="loss > 0")
    assert data.to_polars()["loss"].to_list() == [None] * 4


@pytest.fixture
def scored(tmp_path):
    """Row 2 is dropped, row 3 is broken, and only the last row has a field named rude."""
    path = tmp_path / "scored.jsonl"
    rows = [json.dumps(chat(f"q{index}", f"a{index}")) for index in range(5)]
    rows[2] = "{broken"
    rows[4] = json.dumps(chat("q4", "a4", rude="mine"))
    path.write_text("\n".join(rows) + "\n")
    data = engine.open(path)
    data.drop(2)
    data.judge(4, "good")
    save_column(data, "loss", [0, 1, 3], np.array([0.1, 0.2, 0.3], np.float32))
    save_column(data, "rude", [0, 4], [False, True], reasons=["polite", "an insult"], quotes=[None, "a4"])
    return data


@pytest.mark.filterwarnings("ignore:Left out")
def test_frames_have_the_saved_columns_beside_their_rows(scored):
    assert scored.to_polars().drop("messages").to_dict(as_series=False) == {
        "rude": [None, None, "mine"],
        "loss": [0.1, 0.3, None],
        "_rude": [False, None, True],
        "verdict": [None, "good", None],
    }
    assert str(scored.to_pandas()["_rude"].dtype) == "boolean"
    assert scored.to_polars(columns=False).columns == scored.to_hf().column_names == ["messages", "rude"]

    chosen = scored.to_pandas(columns=["row", "rude"], reasons=True)
    assert list(chosen) == ["messages", "rude", "row", "_rude", "rude_reason", "rude_quote"]
    assert chosen[["row", "rude_reason"]].values.tolist()[::2] == [[1, "polite"], [5, "an insult"]]
    with pytest.raises(InputError, match="no computed column los; did you mean loss"):
        scored.to_polars(columns="los")


def added_fields(path):
    return [{key: row[key] for key in row if key != "messages"} for row in engine.open(path)]


def test_an_export_adds_columns_only_on_request(scored):
    scored.drop(3)
    engine.export(scored, output="plain.jsonl")
    assert added_fields("plain.jsonl") == [{}, {}, {"rude": "mine"}]

    result = engine.export(scored, output="all.jsonl", columns="all", reasons=True, sort="row", limit=1)
    assert added_fields("all.jsonl") == [
        {"loss": 0.1, "_rude": False, "rude_reason": "polite", "rude_quote": None, "verdict": None}
    ]
    assert "rude (as _rude, since a field has that name)" in result.summary

    engine.export(scored, output="some.parquet", columns="loss,turns")
    assert polars.read_parquet("some.parquet").select("loss", "turns").rows() == [
        (0.1, 2),
        (0.3, 2),
        (None, 2),
    ]
    assert engine.export(scored, output="some.csv", columns="loss").passed
    assert [row["loss"] for row in added_fields("some.csv")] == ["0.1", "0.3", ""]


def test_a_field_that_only_one_far_row_has_is_not_overwritten(tmp_path):
    rows = [{"text": "x"}] * 5001
    rows[3777] = {"text": "x", "größe": "mine", "_größe": "mine too"}
    data = write_rows(tmp_path / "long.jsonl", rows)
    save_column(data, "größe", range(5001), range(5001))

    engine.export(data, output="out.jsonl", columns="größe")

    assert engine.open("out.jsonl")[3777] == rows[3777] | {"__größe": 3777}


def test_an_export_refuses_columns_that_it_cannot_add(data):
    with pytest.raises(InputError, match="no saved column to add"):
        engine.export(data, output="out.jsonl", columns="all")
    with pytest.raises(InputError, match="needs `columns`"):
        engine.export(data, output="out.jsonl", reasons=True)


def test_a_limit_applies_after_the_sort(data):
    save_column(data, "loss", range(4), [1.0, 4.0, 2.0, 3.0])
    data.drop(2)

    assert matching(data, limit=2) == [0, 2]
    assert matching(data, sort="loss", descending=True, limit=2) == [3, 2]
    assert matching(data, where="loss > 1", limit=99) == [2, 3]

    engine.decide(data, verb="drop", sort="loss", descending=True, limit=1)
    assert data.journal.dropped.tolist() == [1, 3]
    assert data.decisions(4)[0].reason == "matched the 1 highest by loss"


def test_a_limit_without_a_sort_stops_the_scan(tmp_path):
    path = tmp_path / "long.jsonl"
    path.write_text('{"text": "x", "n": 1}\n' * 50_000 + '{"text": "x", "n": [1]}\n' * 20_000)
    data = engine.open(path)

    assert matching(data, where="n > 0", limit=3) == [0, 1, 2]
    with pytest.raises(InputError, match="cannot be evaluated"):
        matching(data, where="n > 0")


def test_commands_save_their_values_as_columns(tmp_path):
    english = "The weather is very nice today, and we are going to walk to the market together."
    french = "Il fait très beau aujourd'hui, et nous allons marcher ensemble jusqu'au marché."
    rows = [chat(english, english + " Yes.", rm_score=0.4), chat(french, "", rm_score=0.9)]
    data = write_rows(tmp_path / "mixed.jsonl", rows)

    engine.langdetect(data)
    engine.active_sample(data, budget=1)
    topics = engine.topics(data, embed_model="tfidf", clusters=2).topics
    problems = [finding for finding in engine.score(data).findings if finding.severity]

    frame = data.to_polars(reasons=True)
    assert frame["language"].to_list() == ["en", "fr"]
    assert frame["uncertainty"].to_list() == [0.8, 0.2]
    by_row = {row: (topic.number, topic.label) for topic in topics for row in topic.rows}
    assert frame.select("topic", "topic_label").rows() == [by_row[1], by_row[2]]
    checks = {finding.check for finding in problems if 2 in finding.rows}
    assert checks
    assert (frame["findings"][1], set(frame["findings_reason"][1].split(", "))) == (len(checks), checks)


def test_a_bulk_change_takes_the_values_of_only_the_rows_that_it_changes(data):
    save_column(data, "loss", range(4), [1, 2, 3, 4])

    data.transform(lambda row: chat("q1", "new") if row["messages"][0]["content"] == "q1" else row)
    assert load_column(data, "loss").to_list() == [1, None, 3, 4]
    assert [load_cell(data, "loss", position).value for position in range(4)] == [1, None, 3, 4]

    save_column(data, "loss", range(4), [1, 5, 3, 4])
    assert load_cell(data, "loss", 1).value == 5


def test_the_digest_of_decisions_covers_each_edited_row_in_any_batch(tmp_path):
    data = write_rows(tmp_path / "long.jsonl", [{"text": f"row {index}"} for index in range(30_000)])
    data.edit(2, {"text": "first"})
    data.edit(29_999, {"text": "last"})
    data.drop(2)

    expected = hashlib.sha256(np.array([1], np.int64).tobytes())
    for position in (1, 29_998):
        expected.update(b"%d %b\n" % (position, data.row_at(position).raw))
    assert data.decisions_digest() == expected.hexdigest()


@pytest.mark.slow
def test_a_push_of_splits_has_the_columns_and_the_limit_of_the_whole_dataset(tmp_path, hub):
    (tmp_path / "set").mkdir()
    write_rows(tmp_path / "set/train.jsonl", [chat("a", "b"), chat("c", "d")])
    write_rows(tmp_path / "set/test.jsonl", [chat("e", "f"), chat("g", "h")])
    data = engine.open([tmp_path / "set/train.jsonl", tmp_path / "set/test.jsonl"])
    save_column(data, "loss", range(4), [1, 4, 2, 3])

    def pushed(name, **options):
        engine.export(data, push=name, columns="loss", **options)
        files = hub.repos["dataset", f"cook/{name}"].files
        splits = (files[f"data/{split}.jsonl"].splitlines() for split in ("train", "test"))
        return [[json.loads(line)["loss"] for line in lines] for lines in splits]

    assert pushed("whole") == [[1, 4], [2, 3]]
    assert pushed("top", sort="loss", descending=True, limit=2) == [[4], [3]]
