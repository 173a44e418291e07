"""Bulk changes from Browse."""

from dataclasses import fields
from pathlib import Path

from soup_tui import engine
from soup_tui.engine.transforms import live_preview
from soup_tui.engine.transforms.options import Changes
from soup_tui.screens.transform_forms import TRANSFORM_FORMS
from tests.support import alpaca, chat, read, sums, write

ROWS = [chat("Who are you?", "I am Max."), chat("Hi", "Hello."), chat("Name?", "Max, or [bold] Max.")]


async def open_form(user, title, *, skip=0):
    index = next(index for index, form in enumerate(TRANSFORM_FORMS) if form.title.startswith(title))
    await user.press("a", *["j"] * (skip + index), "enter")


def test_every_change_has_a_field_in_some_form():
    assert {name for form in TRANSFORM_FORMS for name in form.fields} == {
        each.name for each in fields(Changes)
    }


async def test_a_replacement_is_previewed_as_it_is_typed_and_is_one_undo_step(use):
    async with use(path := write(ROWS)) as user:
        await open_form(user, "replace")
        await user.press(*" Max", "tab", *" Ada")
        assert "2 of 3 rows edited" in user.text and "[-Max-]{+Ada+}" in user.text
        await user.matches_snapshot("transform")
        assert list(engine.open(path)) == ROWS
        await user.press("enter")
        assert "I am Ada." in user.text and engine.open(path)[2] == chat("Name?", "Max, or [bold] Ada.")
        assert user.bench.command.endswith("--replace ' Max' --with ' Ada' --apply")
        await user.press("u")
        assert list(engine.open(path)) == ROWS


async def test_a_change_is_made_to_the_rows_in_view_even_once_their_search_finds_others(use):
    async with use(path := write(ROWS)) as user:
        await user.press("slash")
        await user.enter("max")
        await open_form(user, "strip", skip=4)
        await user.enter("Max")
        assert "--search max" in user.bench.command
        await open_form(user, "set, prepend", skip=4)
        await user.enter("S")
        assert [len(row["messages"]) for row in engine.open(path)] == [3, 2, 3]


async def test_the_count_of_a_large_dataset_arrives_after_its_first_rows(use, monkeypatch):
    monkeypatch.setattr(live_preview, "_QUICK_SECONDS", 0)
    monkeypatch.setattr("soup_tui.screens.dialogs.transform._MAX_BYTES_COUNTED_HERE", 0)
    async with use(write(sums(500))) as user:
        await open_form(user, "strip")
        await user.pilot.press(*"499")
        await user.until(lambda: "1 of 500 rows edited─" in user.text)
        assert "row 500" in user.text


async def test_a_mistake_shows_in_the_preview(use):
    async with use(write(ROWS)) as user:
        await open_form(user, "rename")
        await user.press(*"mesages=x")
        assert "There is no column mesages; did you mean messages?" in user.text


async def test_a_split_writes_a_new_file_and_opens_it(use):
    async with use(write([chat("q1", "a1", "q2", "a2")])) as user:
        await open_form(user, "split")
        await user.press("space")
        assert "row 1 becomes 2 rows" in user.text
        await user.press("enter")
        await user.until(lambda: user.bench.data.name == "data.turns.jsonl")
        assert len(user.bench.data) == 2


async def test_a_function_is_tried_before_it_is_applied(use):
    Path("mine.py").write_text("def short(row):\n    return row if len(str(row)) < 105 else None\n")
    async with use(path := write(ROWS)) as user:
        await open_form(user, "run a Python")
        await user.pilot.press(*"mine.py:short")
        await user.until(lambda: "2 dropped" in user.text)
        await user.press("enter")
        assert list(engine.open(path)) == [ROWS[1]]


async def test_two_files_are_opened_together_and_merged(use):
    write([alpaca("Who?", "Nobody.")], "other.jsonl")
    async with use(write(ROWS)) as user:
        await user.press("O")
        await user.enter("other.jsonl")
        await user.until(lambda: len(user.bench.data.origins) == 2)
        await user.press("a", "G", "enter", "enter")
        assert read("merged.jsonl") == [*ROWS, chat("Who?", "Nobody.")]
