import shlex
import threading
from pathlib import Path

import pytest

from soup_tui import engine
from soup_tui.engine.evaluation.model_runner import ModelRunner
from soup_tui.engine.training.runs.registry import register_run
from soup_tui.screens.dialogs.chat import ChatDialog
from tests.evaluation import WORDS, labelled, script_replies, things
from tests.support import pair, sums, write
from tests.training import config, trained

pytestmark = pytest.mark.slow


def shown_prompts(user):
    return {each.case.prompt[-1].text.split()[-1] for each in user.screen.rows.cases}


async def click(user, text):
    lines = user.text.splitlines()
    y = next(index for index, line in enumerate(lines) if text in line)
    await user.pilot.click(offset=(lines[y].index(text), y))
    await user.settle()


async def test_an_evaluation_starts_with_one_key_and_can_be_cancelled(
    use, classifier_run, monkeypatch, in_threads
):
    release = threading.Event()
    script_replies(monkeypatch)
    predict = ModelRunner.predict
    monkeypatch.setattr(ModelRunner, "predict", lambda *given: release.wait() and predict(*given))
    Path("far").mkdir()
    hidden = Path("run").rename("far/run")
    async with use("data.jsonl") as user:
        await user.press("7")
        assert "no run to evaluate yet" in user.text
        assert "name the folder" in user.text
        hidden.rename("run")
        register_run(classifier_run)
        await user.press("6", "E")
        assert "run has not been evaluated yet" in user.text
        await user.pilot.press("s")
        await user.until(lambda: "Evaluating" in user.text)
        await user.press("c")
        release.set()
        assert "has not been evaluated yet" in user.text
        await user.press("s")
        assert "no clear difference between run and tiny" in user.text
        assert user.bench.command == f"soup-tui eval {classifier_run.folder}"


async def test_every_count_group_and_cell_opens_its_rows(use, evaluated):
    async with use("data.jsonl") as user:
        await user.press("7")
        await user.matches_snapshot("evaluate")
        await user.press("enter")
        assert user.screen.rows.current.tuned.reply.text == "bird"
        await user.matches_snapshot("evaluate-rows")
        await user.press("f", "down", "down", "enter")
        assert shown_prompts(user) == set(WORDS["tool"])
        await user.press("escape", "down", "down", "down", "down", "enter")
        assert shown_prompts(user) == {"plum"}

        await user.pilot.resize_terminal(200, 60)
        await user.settle()
        await user.matches_snapshot("evaluate-wide")
        await click(user, "the same")
        assert shown_prompts(user) <= {"pear", "peach", *WORDS["bird"]}
        await user.press("D")
        await user.enter("shelf")
        assert ("accuracy by shelf" in user.text, "--by shelf" in user.bench.command) == (True, True)


async def test_suspects_are_dropped_edited_undone_and_browsed(use, evaluated, cli):
    # The open dataset is another than the run's.
    async with use(write(sums(3), "other.jsonl")) as user:
        user.bench.embedding = {"embed_model": "tfidf"}
        await user.press("7", "enter", "b")
        suspects = user.screen.suspects
        command = shlex.split(user.bench.command)
        assert "heuristic" in user.text

        await user.press("space", "space", "D")
        data = engine.open("data.jsonl")
        assert [data.row(each.row).dropped for each in suspects[:3]] == [True, True, False]
        await user.press("u", "d")
        assert [data.row(each.row).dropped for each in suspects[:3]] == [False, False, True]
        await user.press("e", "x", "ctrl+s")
        assert data.row(suspects[3].row).example.turns[-1].text.startswith("x")
        await user.press("enter")
        await user.until(lambda: user.bench.data.name == "data.jsonl" and user.bench.selection)
        assert (user.screen.TAB, user.bench.row.number) == ("browse", suspects[3].row)
    listed = cli(*command[1:], "--json").json["suspects"]
    assert [each["row"] for each in listed] == [each.row for each in suspects]


async def test_a_wrong_reference_is_fixed_in_its_own_file(use, evaluated):
    async with use("data.jsonl") as user:
        await user.press("7", "enter", "e", "x", "ctrl+s")
        number = user.screen.rows.current.number
        assert engine.open("data.jsonl").row(number).example.turns[-1].text == "xfruit"
        await user.press("enter")
        assert (user.screen.TAB, user.bench.row.number) == ("browse", number)

    engine.evaluate("run", data=write([labelled("9 hen", "ird"), *things(2, first=900)[1:]], "test.jsonl"))
    async with use("data.jsonl") as user:
        await user.press("7", "enter", "e", "b", "ctrl+s", "s")
        assert user.screen.runner.evaluation.result.metrics[0].tuned == 1


async def test_blind_verdicts_are_saved_at_once_and_become_a_win_rate(use, evaluated):
    async def prefer_the_label(user):
        await user.press("s" if "no idea" in user.screen.panes.first.text else "a")

    async with use("data.jsonl") as user:
        await user.press("7", "a")
        assert not any(name in user.text for name in ("tiny", "tuned", "chosen", "rejected"))
        await user.press("B")
        assert "chosen" not in user.text
        for _ in range(3):
            await user.until(lambda: not user.screen.bench.background.busy)
            await prefer_the_label(user)
        assert engine.blind_review("run").reviewed == 3

    async with use("data.jsonl") as user:
        await user.press("7", "a")
        await user.until(lambda: "3 of" in user.text)
        await user.press("escape")
        await user.until(lambda: "win rate in 3 reviewed pairs" in user.text)
        await user.press("P", "enter")
        assert len(engine.open("reviewed-pairs.jsonl")) == 3
        assert (user.bench.data.name, "spent_rows" in user.text) == ("data.jsonl", True)


async def test_the_chat_starts_from_the_current_row(use, evaluated, monkeypatch):
    monkeypatch.setattr(ChatDialog, "_generate", lambda *_: None)
    async with use("data.jsonl") as user:
        await user.press("7", "enter")
        question = user.screen.rows.current.case.prompt[-1].text
        await user.press("p")
        sides = user.screen.chat.sides
        assert [(side.name, side.entries[-1].turn.text) for side in sides] == [
            ("tiny", question),
            ("run", question),
        ]


@pytest.mark.parametrize(
    ("task", "rows", "shown"),
    [
        ("reward_model", [pair(f"Say {n} {n % 4}x", "yes", "no") for n in range(24)], "chosen: reward"),
        (
            "pretrain",
            [{"text": f"The number {n} comes after {n - 1}."} for n in range(24)],
            "log-probability",
        ),
    ],
)
async def test_a_run_with_no_replies_shows_its_figures(
    use, tiny_model, inline_models, in_threads, task, rows, shown
):
    write(rows)
    trained(config(tiny_model, task, {"val_split": 0.25}, max_steps=3))
    async with use("data.jsonl") as user:
        user.bench.embedding = {"embed_model": "tfidf"}
        await user.press("7", "s", "enter")
        assert shown in user.text
        await user.press("b")
        assert user.screen.suspects
        await user.press("escape", "a")
        assert "no replies" in user.toasts[-1]
