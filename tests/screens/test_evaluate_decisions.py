"""Dropping, editing and undoing from the Evaluate screen, where the rows are in any dataset."""

import threading

import pytest

from soup_tui import engine
from soup_tui.screens import evaluate_follow_ups
from tests.support import read, sums, write

pytestmark = pytest.mark.slow
BY_WORDS = {"embed_model": "tfidf"}


async def test_undo_takes_back_what_was_done_here_and_says_where(use, evaluated):
    def state():
        data = engine.open("data.jsonl")
        steps = [action.label.split()[0] for action in data.journal.actions() if not action.undone]
        return steps, engine.blind_review("run").reviewed

    async with use(write(sums(3), "other.jsonl")) as user:
        user.bench.embedding = BY_WORDS
        await user.press("d", "7", "u")
        assert "nothing to undo here" in user.text
        await user.press("enter", "e", "x", "ctrl+s", "b", "u", "d", "escape", "a")
        await user.until(lambda: not user.screen.bench.background.busy)
        await user.press("a", "escape")
        assert state() == (["edit", "drop"], 1)
        await user.press("u")
        assert ("undone in the blind review" in user.text, "win rate" in user.text) == (True, False)
        assert state() == (["edit", "drop"], 0)
        await user.press("u")
        assert "undone in data.jsonl: drop 1 suspect" in user.text
        await user.press("u", "u")
        assert (state(), "nothing to undo here" in user.text) == (([], 0), True)
        await user.press("U")
        assert (state(), "redone in data.jsonl" in user.text) == ((["edit"], 0), True)
    assert len(engine.open("other.jsonl")) == 2


async def test_marked_rows_that_are_out_of_sight_are_dropped_only_after_a_question(use, evaluated):
    async with use("data.jsonl") as user:
        user.bench.embedding = BY_WORDS
        await user.press("7", "B", "space", "G", "space", "D")
        assert "Drop 2 marked rows, with 1 out of sight?" in user.text
        assert len(engine.open("data.jsonl")) == 150
        await user.press("enter")
        assert len(engine.open("data.jsonl")) == 148


@pytest.mark.parametrize("opened", ["data.jsonl", "other.jsonl"])
async def test_suspects_follow_their_rows_when_the_file_changes(use, evaluated, opened):
    write(sums(3), "other.jsonl")
    async with use(opened) as user:
        user.bench.embedding = BY_WORDS
        await user.press("7", "B")
        number = user.screen.suspects[0].row
        rows = read("data.jsonl")
        write([*rows[-3:], *rows[:-3]])
        await user.until(lambda: "were found again" in user.text)
        await user.press("d")
        assert engine.open("data.jsonl").row((number + 2) % 150 + 1).dropped
        await user.press("u")
        assert len(engine.open("data.jsonl")) == 150


async def test_a_blame_that_ends_behind_another_tab_opens_on_return(use, evaluated, monkeypatch):
    release = threading.Event()
    locate = evaluate_follow_ups.locate
    monkeypatch.setattr(evaluate_follow_ups, "locate", lambda *given: release.wait(60) and locate(*given))
    async with use("data.jsonl") as user:
        user.bench.embedding = BY_WORDS
        await user.press("7")
        await user.pilot.press("B", "1")
        release.set()
        await user.settle()
        assert "The suspects are ready" in user.toasts[-1]
        await user.press("7")
        assert user.screen.suspects
