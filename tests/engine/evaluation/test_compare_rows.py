import shutil
from pathlib import Path

import numpy as np
import pytest

from soup_tui import engine
from soup_tui.display.changed_rows import show_changed_row
from soup_tui.display.document import text_of
from soup_tui.engine.core.progress import SILENT
from soup_tui.engine.evaluation.run_comparison.locating import numbers_in
from soup_tui.engine.evaluation.run_comparison.row_keys import keys_of_dataset, keys_of_rows
from soup_tui.engine.training.runs.run import Run
from tests.comparison import questions, run_on
from tests.evaluation import labelled
from tests.support import alpaca, chat, pair, write


def difference(*runs):
    [found] = engine.compare_runs(*runs or ("a", "b")).comparison.data
    return found


def changed(*runs):
    return difference(*runs).to_json()["row_numbers"]


def shown(rows, index=0):
    return "\n".join(text_of([*block.label, *block.body]) for block in show_changed_row(rows, index))


@pytest.fixture
def between(tiny_model):
    """The numbers of the changed rows between runs on two versions of a file."""

    def compare(before, after, **options):
        for name, rows in (("a", before), ("b", after)):
            write(rows)
            run_on(tiny_model, name, **options)
        return {change: numbers["data.jsonl"] for change, numbers in changed().items()}

    return compare


@pytest.mark.slow
def test_drops_and_edits_in_the_journal_have_their_reasons(tiny_model):
    data = engine.open(write(questions(8)))
    run_on(tiny_model, "a")
    data.drop([2, 8], "wrong")
    data.edit(3, chat("Something else?", "Quite."), "rewritten")
    run_on(tiny_model, "b")
    data.edit(5, chat("Question 5?", "Later."), "too late")
    data.edit(3, chat("Again?", "Quite."), "too late")

    report = difference().to_json()
    assert report["row_numbers"] == {"dropped": {"data.jsonl": [2, 8]}, "edited": {"data.jsonl": [3]}}
    assert (report["unchanged"], report["reasons"]) == (
        5,
        {"dropped": {"wrong": 2}, "edited": {"rewritten": 1}},
    )
    assert difference("b", "a").to_json()["reasons"] == {"added": {"wrong": 2}, "edited": {"rewritten": 1}}
    assert numbers_in(data, difference().changes["dropped"], SILENT) == ([2, 8], 0)

    Path("data.jsonl").unlink()
    shutil.rmtree(".soup-tui")
    assert changed() == report["row_numbers"]


@pytest.mark.parametrize(("target", "name"), [("sharegpt", "other.parquet"), ("alpaca", "other.csv")])
@pytest.mark.slow
def test_order_name_format_file_type_and_other_fields_are_no_change(tiny_model, target, name):
    rows = [labelled(f"Question {n}?", f"Answer {n}.") for n in range(6)]
    write(rows)
    run_on(tiny_model, "a")
    write(
        [row | {"id": f"r{index}"} for index, row in enumerate([*rows[::-1], *questions(1, 9)])], "new.jsonl"
    )
    engine.convert("new.jsonl", to=target, output=name)
    run_on(tiny_model, "b", {"train": name})
    assert changed() == {"added": {name: [7]}}


@pytest.mark.slow
def test_any_character_that_is_trained_makes_an_edit_in_the_file(between):
    after = [
        chat("Question 6?", "Answer 6."),
        labelled("Question 2?", "Answer 2."),
        chat("Question 3?", "Answer 3!"),
        chat("Question 4?", "Answer  4."),
        chat("Question 1?", "No idea."),
        chat("A new question?", "Answer 5."),
    ]
    assert between(questions(6), after) == {"added": [6], "dropped": [5], "edited": [2, 3, 4, 5]}
    edits = difference().changes["edited"]
    assert "{+Sort it.+}" in shown(edits, 0)
    assert "Answer 3[-.-]{+!+}" in shown(edits, 1)
    assert "{+·+}" in shown(edits, 2)


def test_an_edited_prompt_or_document_is_known_by_words_that_no_other_row_has(between):
    closing = " Let me know if you need anything else, and have a pleasant day."
    texts = ["The tide comes in twice a day" + closing, "Bees dance to point at flowers" + closing]
    before = [*texts, "Owls can turn their heads a long way round, though not full circle, to see behind."]
    after = [texts[0], "Moss grows on stones" + closing, before[2].replace("Owls", "Barn owls")]
    changes = between(*([{"text": text} for text in rows] for rows in (before, after)))
    assert changes == {"added": [2], "dropped": [2], "edited": [3]}


def test_copies_are_counted_one_by_one(between):
    one, two, three = questions(3)
    changes = between([one, one, one, two, three, three], [two, one, two, three, chat("Question 3?", "No.")])
    assert changes == {"added": [3], "dropped": [1, 3], "edited": [5]}


def test_a_dropped_row_is_not_taken_for_an_edit_of_a_new_one_with_its_prompt(tiny_model):
    write(questions(3))
    run_on(tiny_model, "a")
    engine.open(write([*questions(3), chat("Question 2?", "Another.")])).drop(2, "dull")
    run_on(tiny_model, "b")
    assert changed() == {"added": {"data.jsonl": [4]}, "dropped": {"data.jsonl": [2]}}


@pytest.mark.slow
def test_rows_that_only_moved_to_or_from_the_held_out_set_are_told_apart(tiny_model):
    write(questions(20))
    run_on(tiny_model, "a", {"val_split": 0.2})
    run_on(tiny_model, "b", {"val_split": 0.2}, seed=1)
    counts = difference().counts()
    assert (list(counts), len(set(counts.values()))) == (["now_held_out", "now_trained"], 1)


@pytest.mark.slow
def test_rows_are_numbered_in_their_own_sources(tiny_model):
    sources = [write(questions(3), "x.jsonl"), write(questions(3, 4), "y.jsonl")]
    run_on(tiny_model, "a", {"train": list(map(str, sources))})
    engine.open("y.jsonl").drop(2, "dull")
    run_on(tiny_model, "b", {"train": ["y.jsonl", "x.jsonl"], "interleave": {"strategy": "over"}})
    report = difference().to_json()
    assert (report["row_numbers"], report["reasons"]) == (
        {"dropped": {"y.jsonl": [2]}},
        {"dropped": {"dull": 1}},
    )


@pytest.mark.slow
def test_a_swapped_pair_is_an_edit(tiny_model):
    data = engine.open(write([pair(f"Question {n}?", "Yes.", "No.") for n in range(3)]))
    run_on(tiny_model, "a", task="dpo")
    data.swap(2, "backwards")
    run_on(tiny_model, "b", task="dpo")
    assert difference().to_json()["reasons"] == {"edited": {"backwards": 1}}


@pytest.mark.slow
def test_a_run_with_no_copy_of_its_rows_is_compared_as_far_as_its_data_allows(tiny_model):
    data = engine.open(write(questions(6)))
    run = run_on(tiny_model, "a")
    for pattern in ("rows.json", "*.zst", "digests-*"):
        for path in run.tokens_folder.glob(pattern):
            path.unlink()
    data.drop(2, "wrong")
    data.edit(3, chat("Question 3?", "Fixed."), "typo")
    run_on(tiny_model, "b")
    assert difference().to_json()["reasons"] == {"dropped": {"wrong": 1}, "edited": {"typo": 1}}

    write(questions(5))
    assert "no longer has 1 row" in engine.compare_runs("a", "b").findings[0].message
    Path("data.jsonl").unlink()
    result = engine.compare_runs(Run("a"), Run("b"))
    assert (result.comparison.data, result.findings[0].check) == ([], "rows_unknown")
    assert "4 distinct rows are in both runs, 2 only in a and 1 only in b" in result.findings[-1].message


@pytest.mark.parametrize(
    "row",
    [
        labelled("Q", "A"),
        chat("", "A"),
        alpaca("Q", "A", input="more", system="S"),
        pair("Q", "Yes", "No"),
        {"prompt": "Q", "completion": " A"},
        {"question": "Q", "answer": "Ä"},
        {"text": "T"},
    ],
)
def test_the_fast_path_hashes_a_row_as_the_full_reader_does(row):
    data = engine.open(write([row]))
    assert np.array_equal(keys_of_dataset(data, SILENT), keys_of_rows([data.row(1).edited(row)]))
