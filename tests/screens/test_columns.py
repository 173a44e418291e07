"""Saved columns, limits and groups in Browse."""

import json
import re
from pathlib import Path

import pytest

from soup_tui import engine
from soup_tui.display.document import Tone
from soup_tui.engine.data.columns import save_column

pytestmark = pytest.mark.usefixtures("in_threads")


@pytest.fixture
def path():
    path = Path("rows.jsonl")
    rows = [
        {"prompt": f"Question {index}?", "completion": "Well, you\nare a [b]fool[/b].", "source": source}
        for index, source in enumerate(["web", "books", "web", "web", "books", "wiki"])
    ]
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))
    data = engine.open(path)
    save_column(data, "base", range(6), [1.0, 1.0, 1.0, 1.0, 5.0, 1.0])
    save_column(data, "loss", range(6), [1.5, 4.0, 3.0, 0.5, 5.5, 1234567.0])
    return path


async def choose(user, name):
    user.screen.list.move_to(user.screen._values.index(name))
    await user.press("enter")


def highlighted(user):
    return [text for block in user.screen.detail.document for text, tone in block.body if tone is Tone.HIT]


async def test_a_column_that_is_saved_meanwhile_shows_with_its_reason_and_quote(use, path):
    async with use(path, size=(80, 30)) as user:
        assert "base 1.00 · loss 1.50" in user.text
        assert "1.2e6  Question 5?" in user.text

        save_column(
            engine.open(path), "rude", [0], [True], reasons=["An [i]insult"], quotes=["You are a [b]fool"]
        )
        await user.until(lambda: "rude yes · An [i]insult" in user.text)
        assert "yes  Question 0?" in user.text
        assert "".join(highlighted(user)).endswith("are a [b]fool")

        await user.press("j")
        assert "insult" not in user.text
        assert not highlighted(user)

        engine.open(path).edit(2, {"prompt": "New?", "completion": "Yes."})
        await user.until(lambda: "no base, loss since the row was edited" in user.text)


async def test_rows_are_sorted_by_an_expression_and_limited(use, path):
    engine.open(path).drop(6)
    async with use(path) as user:
        await user.press("S", "G", "enter")
        await user.enter("loss - base")
        await user.press("N")
        await user.enter("2")

        assert list(user.bench.positions) == [1, 2]
        assert "first 2 rows by loss - base ↓" in user.text
        assert "4.00   1.00  Question 1?" in user.text
        assert "--sort 'loss - base' --descending --limit 2" in user.bench.command

        await user.press("N", "ctrl+u", "0", "enter")
        assert "Type a number of rows" in user.text
        await user.press("ctrl+u", "enter")
        assert len(user.bench.positions) == 6


async def test_a_group_opens_the_rows_that_it_counted(use, path):
    engine.open(path).drop(1)
    async with use(path) as user:
        await user.press("b")
        await choose(user, "source")
        assert "5 rows by source" in user.text
        assert re.search(r"web +2 +40% +1.750 +1.000", user.text)

        await user.press("a", "ctrl+u")
        await user.enter("min(loss)")
        await user.press("s", "enter")
        assert "--by source --aggregate 'min(loss)' --sort 'min(loss)'" in user.bench.command

        await user.press("enter")
        assert list(user.bench.positions) == [2, 3]
        assert "rows where source = 'web' AND NOT dropped" in user.text


async def test_groups_and_charts_are_of_the_rows_within_the_limit(use, path):
    async with use(path) as user:
        await user.press("S")
        await choose(user, "loss")
        await user.press("N")
        await user.enter("4")
        await user.press("b")
        await choose(user, "source")
        assert "4 rows by source" in user.text

        await user.press("enter")
        assert list(user.bench.positions) == [4, 1]

        await user.press("c", "G", "enter")
        await user.enter("loss - base > 1")
        await user.press("enter")
        assert list(user.bench.positions) == [1]
