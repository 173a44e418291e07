"""The header of a candidates file describes the file, and is not one of its rows."""

import gzip
import json
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from soup_tui import engine
from tests.support import CASES, read, write

RELEASED = CASES.with_name("stored") / "e67a02f"
OURS = {"schema": "soup-tui.best_of_n.candidates", "version": 2, "prompt_count": 2, "sampler": {"n": 2}}
SOUPS = {"_best_of_n_candidates": {"schema": "soup.best_of_n.candidates.v1", "sampler": {"n": 2}}}
GROUPS = [{"prompt": f"Q{n}", "candidates": [{"text": f"yes {n}"}, {"text": f"no {n}"}]} for n in (1, 2)]


def numbers(data):
    return [row.number for row in data.rows()]


@pytest.mark.parametrize("header", [OURS, SOUPS])
def test_the_header_is_not_counted_validated_or_exported(header):
    data = engine.open(write([header, *GROUPS]))
    assert (len(data), list(data), numbers(data)) == (2, GROUPS, [2, 3])
    result = engine.validate(data)
    assert (result.rows, result.usable, result.findings) == (2, 2, [])
    assert engine.review(data).rows == 2
    data.judge(3, "rank 2>1")
    engine.review_export(data, to="dpo", output="pairs.jsonl")
    assert [row["chosen"][0]["content"] for row in read("pairs.jsonl")] == ["no 2"]
    with pytest.raises(engine.InputError, match="no row 1"):
        data.row(1)


def test_row_numbers_stay_line_numbers_among_blank_lines_and_across_files():
    header, first, second = map(json.dumps, [OURS, *GROUPS])
    Path("a.jsonl").write_text(f"\ufeff\n{header}\r\n\n{first}\n\n{second}\n", "utf-8")
    assert numbers(engine.open("a.jsonl")) == [4, 6]
    both = engine.open(["a.jsonl", write([OURS, *GROUPS], "b.jsonl")])
    assert (numbers(both), both.index.place(2)) == ([4, 6, 8, 9], "b.jsonl:2")


def test_the_header_is_found_in_every_layout():
    records = [OURS, *GROUPS]
    Path("array.json").write_text(json.dumps(records, indent=1))
    Path("indented.json").write_text("\n".join(json.dumps(record, indent=1) for record in records))
    Path("packed.jsonl.gz").write_bytes(gzip.compress(Path(write(records)).read_bytes()))
    for name in ("array.json", "indented.json", "packed.jsonl.gz"):
        data = engine.open(name)
        assert (list(data), numbers(data)) == (GROUPS, [2, 3]), name


def test_a_row_that_only_mentions_the_schema_is_a_row():
    rows = [{"text": json.dumps(OURS)}, {"text": "more"}]
    assert list(engine.open(write(rows))) == rows


def test_a_file_with_only_a_header_is_empty():
    with pytest.raises(engine.InputError, match="is empty"):
        engine.open(write([OURS]))


def test_verdicts_of_the_release_that_counted_the_header_stay_on_their_rows():
    shutil.copy(RELEASED / "candidates.jsonl", ".")
    shutil.copytree(RELEASED / "journals", ".soup-tui")
    data = engine.open("candidates.jsonl")
    assert (numbers(data), len(data.journal.dropped)) == ([2, 3], 0)
    engine.review_export(data, to="judgments", output="judgments.jsonl")
    assert read("judgments.jsonl")[0]["prompt_id"] == data[0]["prompt_id"]
    assert [row["winner_idx"] for row in read("judgments.jsonl")] == [1, 0]


def test_the_drop_with_which_that_release_hid_the_header_is_not_taken_for_a_rows():
    shutil.copy(RELEASED / "candidates.jsonl", ".")
    shutil.copytree(RELEASED / "journals", ".soup-tui")
    # As the journal was before anybody had reviewed the file.
    with closing(sqlite3.connect(".soup-tui/candidates.jsonl.sqlite")) as journal, journal:
        journal.execute("DELETE FROM decisions WHERE verb != 'drop'")
    data = engine.open("candidates.jsonl")
    assert (data.unmatched(), engine.export(data, output="copy.jsonl").written) == ([], 2)
