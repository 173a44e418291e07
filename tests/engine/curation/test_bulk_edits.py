"""Large transforms, whose edits are stored as patches: their size, and how they follow their rows."""

import json
import random
import shutil
from pathlib import Path

import pytest

from soup_tui import engine
from soup_tui.engine import GateError
from soup_tui.engine.core.decision import State
from soup_tui.engine.core.files import cache_folder
from soup_tui.engine.data import bulk_changes
from tests.support import CASES, chat, pair, read, write

ROWS = [chat(f"Who are you, number {n}?", f"I am Max, and my number is {n}.", id=n) for n in range(40)]


@pytest.fixture(autouse=True)
def always_as_patches(monkeypatch):
    monkeypatch.setattr(bulk_changes, "MAX_WHOLE_EDITS", 0)


def renamed(rows):
    return json.loads(json.dumps(rows).replace("Max", "Ada"))


def rename(source, **options):
    return engine.transform(source, replace="Max", with_="Ada", apply=True, **options)


def exported(source):
    engine.export(source, output="exported.jsonl", force=True)
    return read("exported.jsonl")


@pytest.mark.parametrize(
    "options",
    [
        {"replace": r"\b7\d\b", "with_": "seventy", "regex": True},
        {"system": "You are a careful assistant, who thinks before every answer and then keeps it short."},
        {"system": "S", "replace": r"^(<think>)?\d", "with_": "x", "regex": True},
        {"rename": "notes=remarks"},
        {"merge_roles": True},
        {"reasoning": "move"},
    ],
)
def test_the_journal_is_a_small_part_of_the_file(options):
    rng = random.Random(0)

    def text():
        return " ".join(str(rng.randrange(1000)) for _ in range(100))

    rows = [chat(text(), f"<think>{text()}</think>{text()}", notes=text()) for _ in range(1000)]
    for row in rows:
        row["messages"].insert(0, {"role": "user", "content": text()})
    path = write(rows)
    assert engine.transform(path, apply=True, **options).edited > 900
    assert Path(".soup-tui/data.jsonl.sqlite").stat().st_size < path.stat().st_size / 15


def test_patched_rows_are_edited_rows_like_any_other():
    data = engine.open(write(ROWS))
    rename(data, where="id < 30")
    assert (data.journal.positions_in(State.EDITED).tolist(), data[0]) == (list(range(30)), renamed(ROWS)[0])
    assert [(each.verb, each.reason) for each in data.decisions(1)] == [("edit", "replace text with “Ada”")]
    assert engine.transform(data, set="x=1", where="edited", search="ada").edited == 30
    data.drop(1)
    engine.export(data, output="out.jsonl")
    changes = [step.changes[0] for step in engine.history("out.jsonl").provenance.steps[:2]]
    assert [(change.verb, change.rows) for change in changes] == [("edit", 29), ("drop", 1)]
    assert engine.undo(data, step=1).rows == 30 and list(data) == ROWS[1:]


def test_patches_edits_and_swaps_apply_in_their_order():
    data = engine.open(write([pair(f"q{n}", "Max wins", "Max loses") for n in range(3)]))
    data.swap(1)
    data.edit(2, pair("by hand", "Max wins", "Max loses"))
    rename(data, role="chosen")
    data.edit(3, data[2] | {"note": 1})
    expected = [
        pair("q0", "Ada loses", "Max wins"),
        pair("by hand", "Ada wins", "Max loses"),
        pair("q2", "Ada wins", "Max loses", note=1),
    ]
    assert list(data) == [data[index] for index in range(3)] == expected
    engine.transform(data, replace="Ada", with_="Max", apply=True)
    assert "Ada" not in str(list(data))
    data.undo()
    assert list(engine.open("data.jsonl")) == expected


def test_each_file_of_a_dataset_gets_its_own_patches():
    write(ROWS[:25], "set/a.jsonl")
    write(ROWS[25:], "set/b.jsonl")
    rename("set", where="id % 2 = 0")
    assert list(engine.open("set/b.jsonl")) == [row if row["id"] % 2 else renamed(row) for row in ROWS[25:]]
    engine.undo("set")
    assert list(engine.open("set")) == ROWS


@pytest.mark.parametrize("name", ["data.jsonl", "elsewhere/copy.jsonl", "copy.parquet"])
def test_patches_follow_their_rows_into_a_shuffled_file_with_new_rows_and_columns(name):
    rename(write(ROWS))
    engine.transform("data.jsonl", system="S", rename="id=key", where="id < 10", apply=True)
    before = {row.get("key", row.get("id")): dict(row) for row in engine.open("data.jsonl")}
    rows = [{"added": 1} | row for row in random.Random(0).sample(ROWS, 40)]
    new_row = chat("New?", "Max is new.", added=1, id=99)
    if name.endswith(".parquet"):
        import polars

        polars.DataFrame([*rows, new_row]).write_parquet(name)
    else:
        write([*rows, new_row], name)
    assert exported(name) == [*(before[row["id"]] | {"added": 1} for row in rows), new_row]


def test_deleted_rows_stop_nothing():
    rename(write(ROWS))
    assert exported(write(ROWS[5:])) == renamed(ROWS[5:])


@pytest.mark.parametrize("change", [{"id": -1}, chat("Who are you, then?", "I am Max.")])
def test_a_row_that_has_changed_since_stops_an_export_until_the_transform_is_done_again(change):
    rename(write(ROWS))
    rows = [ROWS[0] | change, *ROWS[1:]]
    with pytest.raises(GateError, match=r"(?s)1 row.*replace text.*undo"):
        exported(write(rows))
    with pytest.warns(UserWarning, match="may have lost the edit"):
        list(engine.open("data.jsonl"))
    engine.undo("data.jsonl", step=1)
    rename("data.jsonl")
    assert exported("data.jsonl") == renamed(rows)


def test_a_file_that_is_replaced_by_its_export_is_not_changed_twice():
    data = engine.open(write(ROWS))
    engine.transform(data, replace="Max", with_="Max Jr", apply=True)
    engine.transform(data, system="S", where="id < 20", apply=True)
    data.drop(3)
    data.edit(30, chat("By", "hand"))
    expected = exported(data)
    assert exported(shutil.copy("exported.jsonl", "copy.jsonl")) == expected
    assert exported(shutil.copy("exported.jsonl", "data.jsonl")) == expected


def test_patches_are_exported_as_edits_that_another_copy_can_import():
    data = engine.open(write(ROWS))
    rename(data)
    engine.transform(data, set="x=1", where="id = 3", apply=True)
    engine.decisions_export(data, output="decisions.jsonl")
    assert "Max" not in Path("decisions.jsonl").read_text()
    other = engine.open(write(ROWS[::-1], "other/data.jsonl"), workspace="theirs")
    engine.decisions_import(other, decisions="decisions.jsonl")
    assert list(other) == list(data)[::-1]


def test_a_recipes_decisions_lack_what_a_later_transform_removed():
    data = engine.open(write(ROWS))
    engine.transform(data, system="S", rows=[1, 2], apply=True)
    engine.transform(data, replace="M.x", with_="Ada", regex=True, apply=True)
    engine.recipe_export(data, output="r.yaml")
    lines = Path("r.decisions-1.jsonl").read_text().splitlines()
    assert len(lines) == 2 and "Max" not in "".join(lines)


@pytest.mark.parametrize("version", [3, 4])
def test_a_stored_journal_opens_whole(version):
    shutil.copytree(CASES.with_name("stored") / f"journal-{version}", ".", dirs_exist_ok=True)
    Path(".soup-tui").mkdir()
    shutil.move("chats.jsonl.sqlite", ".soup-tui")
    assert exported("chats.jsonl") == read("expected.jsonl")
    # Its digests must find the rows too.
    write(read("chats.jsonl")[::-1], "chats.jsonl")
    assert exported("chats.jsonl") == read("expected.jsonl")[::-1]


def test_edits_beyond_the_indexed_rows_of_a_large_file_need_no_scan_to_list_its_columns():
    path = write([chat("Who? " * 2000, "I am Max.", id=n) for n in range(2000)])
    engine.transform(path, rename="id=key", apply=True)
    shutil.rmtree(cache_folder(), ignore_errors=True)
    data = engine.open(path)
    data.journal.refresh()
    assert data.columns == ["messages", "key"] and not data.index.is_complete
    assert rename(data, where="key = 1999").edited == 1
