"""`data merge --source-column`."""

from pathlib import Path

import pytest

from soup_tui import engine
from tests.support import alpaca, chat, write


@pytest.mark.parametrize("suffix", ["jsonl", "json", "parquet", "csv", "arrow", "jsonl.gz"])
def test_each_row_names_its_source_through_conversion(tmp_path, suffix):
    engine.convert(write([alpaca("One?", "1")]), output="sums.parquet")
    files = [tmp_path / "sums.parquet", write([chat("Two?", "2")], tmp_path / "chats.jsonl")]
    engine.merge(files, source_column="origin", shuffle=True, output=f"out.{suffix}")
    rows = {(row["output"], row["origin"]) for row in engine.open(f"out.{suffix}")}
    assert rows == {("1", "sums.parquet"), ("2", "chats.jsonl")}


def test_other_bytes_stay_and_namesakes_differ():
    line = '{"text":"caf\\u00e9",  "score":1.50}'
    engine.merge([write([line], "a/x.jsonl"), write([line], "b/x.jsonl")], source_column="source")
    assert Path("merged.jsonl").read_text().splitlines() == [
        line[:-1] + ', "source": "a/x.jsonl"}',
        line[:-1] + ', "source": "b/x.jsonl"}',
    ]


@pytest.mark.parametrize(
    ("column", "message"), [("source", "already has the field"), ("system", "part of each example")]
)
def test_a_name_that_would_change_a_row_is_refused(column, message):
    files = [write([alpaca("One?", "1"), alpaca("Two?", "2", source="web")])]
    with pytest.raises(engine.InputError, match=message):
        engine.merge(files, source_column=column)
    assert not Path("merged.jsonl").exists()
