"""Which run the Evaluate screen shows, and what becomes of an evaluation that the user asks for."""

import shutil
import threading
from pathlib import Path

import pytest

from soup_tui import engine
from soup_tui.engine.evaluation.model_runner import ModelRunner
from soup_tui.engine.training.runs.registry import register_run
from tests.evaluation import script_replies, things
from tests.support import sums, write

pytestmark = pytest.mark.slow


def copy_of(run, folder, trained_on="data.jsonl"):
    """A later run, which is not in the registry."""
    copy = engine.Run(shutil.copytree(run.folder, folder))
    copy.state_file.write_text(copy.state_file.read_text().replace("data.jsonl", trained_on))
    state = copy.stored_state()
    state.name = copy.folder.name
    state.started += 1
    copy.save(state)
    return copy


async def submit(user, **values):
    await user.press("S")
    user.screen.form.fill(values)
    await user.press("enter")


async def test_runs_from_elsewhere_are_listed_and_that_of_the_open_data_comes_first(use, classifier_run):
    register_run(copy_of(classifier_run, "far/newest", trained_on="other.jsonl"))
    copy_of(classifier_run, "out/configured", trained_on="other.jsonl")
    copy_of(classifier_run, "far/unlisted")
    Path("soup.yaml").write_text("output: out/configured")
    Path("foreign").mkdir()
    Path("foreign/run.json").write_text("[]")
    async with use("data.jsonl") as user:
        await user.press("6")
        assert [run.state.name for run in user.screen.runs.runs] == ["newest", "configured", "run"]
        await user.press("7")
        assert "run has not been evaluated yet" in user.text
        await user.press("C")
        assert "configured" in user.text
        await user.press("escape", "r", "G", "enter")
        await user.enter("far")
        assert "There is no run named far" in user.text
        await user.enter("/unlisted")
        assert "unlisted has not been evaluated yet" in user.text


async def test_a_run_beside_the_open_dataset_is_found(use, classifier_run, monkeypatch):
    data = Path("data.jsonl").absolute()
    Path("empty").mkdir()
    monkeypatch.chdir("empty")
    async with use(data) as user:
        await user.press("7")
        assert "run has not been evaluated yet" in user.text


async def test_a_gate_has_its_result_and_a_late_error_keeps_the_options(use, evaluated):
    engine.open(write(things(6, first=700), "guard.jsonl")).drop(1)
    async with use("data.jsonl") as user:
        await user.press("7")
        assert "gate" not in user.text
        await submit(user, fail_under="accuracy=101%", guard="guard.jsonl")
        await user.press("1", "7")
        assert ("accuracy is a share" in user.text, "the earlier one" in user.text) == (True, True)
        await submit(user, fail_under="100%")
        assert ("The gate failed: accuracy is" in user.text, "is a share" in user.text) == (True, False)
        await user.press("G")
        assert "Guard against forgetting: guard.jsonl, 5 rows" in user.text
        assert "Curated view of guard.jsonl: 1 dropped." in user.text
        await submit(user, fail_under="10%")
        assert ("The gate passed." in user.text, user.screen.page.scroll_offset.y) == (True, 0)
        await submit(user, run="nowhere")
        assert "There is no run named nowhere" in user.text
        await user.press("S")
        assert user.screen.form.values["run"] == "nowhere"


async def test_a_submitted_evaluation_outlasts_a_new_run_and_a_changed_file(
    use, classifier_run, monkeypatch, in_threads
):
    release = threading.Event()
    script_replies(monkeypatch)
    predict = ModelRunner.predict
    monkeypatch.setattr(ModelRunner, "predict", lambda *given: release.wait(60) and predict(*given))
    async with use(write(sums(2), "open.jsonl")) as user:
        await user.press("7", "S")
        user.screen.form.fill({"metric": "accuracy"})
        register_run(copy_of(classifier_run, "newer"))
        await user.pilot.press("enter")
        write(sums(3), "open.jsonl")
        await user.until(lambda: len(user.bench.data.index) == 3)
        release.set()
        await user.settle()
        await user.press("1", "7")
        assert "between run and tiny" in user.text


async def test_opening_a_run_generates_nothing(use, classifier_run, inline_models, in_threads):
    engine.evaluate("run", data=write(things(2, first=900), "test.jsonl"), metric="accuracy", max_tokens=4)
    async with use("data.jsonl") as user:
        await user.press("7")
        assert user.screen.runner.evaluation.result.reused == 4
    write(things(3, first=900), "test.jsonl")
    async with use("data.jsonl") as user:
        await user.press("7")
        assert "s  evaluate it again" in user.text
        await user.press("s")
        assert user.screen.runner.evaluation.result.generated == 2
