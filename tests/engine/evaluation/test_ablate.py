import shlex
from collections import Counter
from pathlib import Path

import pytest
import yaml

from soup_tui import engine
from soup_tui.engine.core.progress import SILENT
from soup_tui.engine.evaluation.ablation import experiment
from soup_tui.engine.evaluation.ablation.arms import Arm, Arms
from soup_tui.engine.evaluation.ablation.change import journal_change
from soup_tui.engine.evaluation.ablation.selection_arms import SelectionArms, selection_change
from soup_tui.engine.selection.subsets.saved import SavedSelection
from tests.evaluation import classifier_config, labelled, things
from tests.support import read, write

pytestmark = pytest.mark.usefixtures("inline_models")
WRONG = list(range(151, 211))


@pytest.fixture
def data(tiny_model):
    """Its last rows call a plum a tool, and outnumber those that call it a fruit."""
    Path("soup.yaml").write_text(yaml.safe_dump(classifier_config(tiny_model)))
    return engine.open(write([*things(150), *(labelled(f"{number} plum", "tool") for number in WRONG)]))


def prompts_in(path):
    return {row["messages"][1]["content"] for row in read(path)}


def test_the_arms_differ_by_the_step_alone_and_share_no_row_with_the_held_out_ones(data, tmp_path):
    data.drop([1, 2])
    data.drop(WRONG)
    data.edit(3, labelled("edited", "bird"))
    data.keep(WRONG[0])
    data.drop(WRONG[1])
    change = journal_change(data, [2], SILENT)
    assert change.describe() == "removes 58 rows"
    assert journal_change(data, [3, 4], SILENT).describe() == "edits 1 row and restores 1 row"
    assert journal_change(data, [], SILENT).describe() == "removes 61 rows and edits 1 row"

    arms = Arms(change, tmp_path, pool_size=1000, seed=0)
    held_out = prompts_in(arms.hold_out(200, None, SILENT).files[0])
    prompts = {arm: prompts_in(arms.write(arm, 1)) for arm in Arm}
    assert prompts[Arm.WITHOUT] - prompts[Arm.WITH] <= {f"{number} plum" for number in WRONG[2:]}
    assert len(prompts[Arm.RANDOM]) == len(prompts[Arm.WITH]) < len(prompts[Arm.WITHOUT])
    assert prompts[Arm.RANDOM] < prompts[Arm.WITHOUT]
    assert prompts[Arm.RANDOM] != prompts_in(arms.write(Arm.RANDOM, 2))
    assert len(held_out) > 20
    assert not any(own & held_out for own in prompts.values())
    assert "edited" in prompts[Arm.WITHOUT] | held_out
    assert len(engine.open("data.jsonl")) == 149


@pytest.mark.slow
def test_dropping_wrong_labels_beats_dropping_random_rows(data, cli):
    data.drop(WRONG, "wrong label")
    write(things(90, first=300), "test.jsonl")
    command = ("data", "ablate", "data.jsonl", "--step", 1, "--validation", "test.jsonl", "--max-steps", 100)
    report = cli(*command, "--json").json
    assert (report["seeds"], report["steps"], report["partial"]) == (3, 100, False)
    assert report["trained_rows"] == {"with": 150, "without": 210, "random": 150}
    for arm in ("without", "random"):
        accuracy = report["against"][arm][0]
        assert (accuracy["name"], accuracy["change"]) == ("accuracy", "better"), accuracy
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(experiment, "train_and_answer", None)  # Every run is cached.
        assert "is better than removing as many random rows" in " ".join(cli(*command).out.split())
    assert engine.runs() == []


@pytest.mark.slow
def test_a_filter_that_removes_ordinary_rows_shows_no_clear_difference(data):
    data.drop(WRONG)
    result = engine.ablate(data, drop_where="row % 10 = 0", seeds=2, metric="loss", budget="10m")
    assert (result.change, result.steps) == ("dropping “row % 10 = 0” removes 15 rows", 60)
    assert result.summary.count("no clear difference") == 2
    assert "among those that the change keeps" in result.notes[0]


@pytest.mark.slow
def test_the_budget_ends_it_after_whole_seeds_and_a_second_call_goes_on(data, monkeypatch):
    for number in range(1, 6):
        data.edit(number, labelled(f"edited {number}", "bird"))
    trained = []
    train_and_answer = experiment.train_and_answer

    def takes_a_minute(config, *arguments):
        answers = train_and_answer(config, *arguments)
        trained.append(config.training.seed)
        return answers

    monkeypatch.setattr(experiment, "train_and_answer", takes_a_minute)
    monkeypatch.setattr(experiment, "monotonic", lambda: 60 * len(trained))
    options = {"max_steps": 2, "metric": "loss", "budget": "270s"}
    partial = engine.ablate(data, **options)
    assert (partial.seeds, partial.partial, list(partial.scorecard.against)) == (2, True, [Arm.WITHOUT])
    assert (engine.ablate(data, **options).partial, trained) == (False, [42, 42, 43, 43, 44, 44])
    with pytest.raises(engine.InputError, match="would take about"):
        engine.ablate(data, metric="loss", budget="0.01s")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "the curation removes and edits no row"),
        ({"step": 3}, "has 2 steps"),
        ({"step": 2}, "has been undone"),
        ({"step": 1, "where": "true"}, "and not both"),
        ({"where": "row < 2"}, "too few"),
        ({"where": "row < 99", "budget": "soon"}, "must be a time"),
        ({"where": "row < 99", "metric": "mrr"}, "needs the rankings"),
    ],
)
def test_what_cannot_be_tested_is_refused_before_any_training(data, options, message):
    data.tag(1, "seen")
    data.drop(2)
    data.undo()
    with pytest.raises(engine.InputError, match=message):
        engine.ablate(data, **options)


@pytest.mark.slow
def test_a_detached_ablation_keeps_all_its_figures(data, cli):
    data.drop(WRONG)
    command = ("data", "ablate", "data.jsonl", "--max-steps", 1, "--seeds", 2, "--metric", "loss")
    job = cli(*command, "--detach").out.strip()
    shown = " ".join(cli("jobs", "wait", job).out.split())
    assert "removes 60 rows; 2 seeds of 1 step" in shown
    assert "With it, against removing as many random rows: loss " in shown


def selection_arms(data, folder, pool_size):
    selection = SavedSelection.load(data, "selected")
    return SelectionArms(selection_change(data, selection, SILENT), folder, pool_size, 0, selection)


def test_the_control_of_a_selection_has_its_quotas_and_candidates_even_once_it_is_applied(tmp_path):
    rows = [labelled(f"{number} plum", "fruit", shelf=int(number < 40)) for number in range(600)]
    data = engine.open(write(rows))
    engine.select(data, n=20, by="row", group_by="shelf", quota="equal", where="row % 2 = 0", apply=True)
    data.drop(600)
    arms = selection_arms(data, tmp_path, pool_size=50)
    assert arms.view(Arm.WITH, 0).positions.tolist() == [*range(21, 40, 2), *range(581, 598, 2)]

    held_out = prompts_in(arms.hold_out(200, None, SILENT).files[0])
    selected, control, other_control = (
        read(arms.write(arm, seed)) for arm, seed in ((Arm.WITH, 0), (Arm.RANDOM, 0), (Arm.RANDOM, 1))
    )
    assert Counter(row["shelf"] for row in control) == Counter(row["shelf"] for row in selected)
    assert selected != control != other_control
    assert all(position % 2 for position in arms.view(Arm.RANDOM, 0).positions)
    assert not any(held_out & prompts_in(arms.write(arm, 0)) for arm in Arm)
    assert len(data) == 19


@pytest.mark.slow
def test_the_control_of_a_token_budget_has_as_many_tokens_and_trains_on_as_many(tiny_model, tmp_path):
    rows = [labelled(f"{number} " + "plum " * (number % 60), "fruit") for number in range(300)]
    data = engine.open(write(rows))
    result = engine.select(data, tokens=8000, by="length", model=str(tiny_model))
    arms = selection_arms(data, tmp_path, pool_size=1000)
    masker = engine.Masker(tiny_model)
    control = [len(masker.encode(row).input_ids) for row in read(arms.write(Arm.RANDOM, 0))]
    assert sum(control) == pytest.approx(result.tokens, rel=0.01)
    assert arms.step_factor(Arm.RANDOM, 0) == pytest.approx(len(control) / result.selected, rel=0.01)
    assert arms.step_factor(Arm.RANDOM, 0) > 1.3


@pytest.mark.slow
def test_the_command_that_select_prints_compares_it_with_random_rows(data, cli):
    write(things(12, first=300), "test.jsonl")
    control = engine.select(data, n=90, by="row", lowest=True, apply=True).control
    flags = ("--validation", "test.jsonl", "--max-steps", 2, "--seeds", 2, "--metric", "loss", "--json")
    report = cli(*shlex.split(control)[1:], *flags).json
    assert report["trained_rows"] == {"with": 90, "without": 210, "random": 90}
    assert report["against"]["random"][0]["name"] == "loss"
    assert "as many random rows" in report["summary"]
