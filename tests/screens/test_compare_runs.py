from functools import partial

import pytest

from soup_tui import engine
from soup_tui.screens.background import BackgroundWork
from tests.comparison import questions, run_on
from tests.evaluation import classifier_config
from tests.support import chat, write
from tests.training import trained


def curated_runs(model):
    data = engine.open(write(questions(8)))
    run_on(model, "before")
    data.drop([2, 5])
    data.edit(3, chat("Question 3?", "[bold]Answer 33."))
    run_on(model, "after", lr=0.5)


@pytest.fixture
def no_child(monkeypatch):
    """The comparison runs in a thread, as a process takes seconds to import its libraries."""

    def start_in_thread(self, name, function, arguments, done, **callbacks):
        self.start(name, partial(function, *arguments), done, **callbacks)

    monkeypatch.setattr(BackgroundWork, "start_in_child", start_in_thread)


async def compared(user):
    await user.until(lambda: getattr(user.screen, "comparison", None) and not user.screen.is_busy)


@pytest.mark.slow
async def test_a_count_opens_its_rows_and_those_open_in_browse(use, tiny_model):
    curated_runs(tiny_model)
    async with use("data.jsonl") as user:
        await user.press("6", "C", "enter")
        await compared(user)
        assert "training.lr 0.01 0.5" in " ".join(user.text.split())
        assert user.bench.command.startswith("soup-tui runs compare ")
        await user.press("f")
        assert "◆ before  ▲ after" in user.text
        await user.press("down", "enter")
        assert "[-Answer 3.-]{+[bold]Answer 33.+}" in user.screen.detail.text
        await user.press("escape", "up", "enter", "b")
        await user.until(lambda: getattr(user.screen, "TAB", "") == "browse")
        assert (user.bench.selection.label, list(user.bench.positions)) == ("2 rows dropped in after", [1, 4])


@pytest.mark.slow
async def test_rows_that_the_open_dataset_lacks_are_browsed_in_the_runs_copy(use, tiny_model, no_child):
    curated_runs(tiny_model)
    async with use(write(questions(2, first=50), "other.jsonl")) as user:
        user.screen.action_operate("compare_runs")
        await user.until(lambda: "compare which run?" in user.text)
        await user.press("enter", "enter")
        await compared(user)
        await user.press("enter", "b", "enter")
        await user.until(lambda: user.bench.selection)
        assert [user.bench.row_at(position).number for position in user.bench.positions] == [2, 5]


@pytest.mark.slow
async def test_a_key_evaluates_what_is_missing(use, classifier_run, tiny_model, inline_models, no_child):
    trained(classifier_config(tiny_model, "short", max_steps=1))
    engine.evaluate("run", max_tokens=12)
    async with use("data.jsonl") as user:
        await user.press("6")
        user.screen.runs_to_compare = lambda: [engine.Run(name).folder for name in ("run", "short")]
        user.screen.action_compare_runs()
        await compared(user)
        assert "The answers of short are not cached." in user.text
        await user.press("e")
        await compared(user)
        assert "short is worse than run on 30 rows" in user.text


@pytest.mark.slow
async def test_edited_rows_are_not_passed_off_in_a_file_that_lacks_the_edits(use, tiny_model, no_child):
    curated_runs(tiny_model)
    engine.open("data.jsonl").undo()
    async with use("data.jsonl") as user:
        await user.press("6", "C", "enter")
        await compared(user)
        await user.press("down", "enter", "b")
        assert "open them in data.jsonl, as before had them" in user.text
        await user.press("down", "enter")
        await user.until(lambda: user.bench.selection)
        assert user.bench.row.example.turns[-1].text == "[bold]Answer 33."
