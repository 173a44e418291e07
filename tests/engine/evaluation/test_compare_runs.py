import json
import shutil
from pathlib import Path

import pytest

from soup_tui import engine
from soup_tui.engine.training.runs.launch import claim_new
from soup_tui.engine.training.soup_yaml import load_config
from tests.comparison import questions, run_on
from tests.evaluation import classifier_config, things, train_classifier
from tests.support import write
from tests.training import PAIRS, config, trained

HELD_OUT = {"val_split": 0.2}


@pytest.mark.slow
def test_only_settings_that_resolve_differently_are_listed(tiny_model, cli):
    write(questions(10))
    run_on(tiny_model, "a", lr=None)
    lr = engine.Run("a").config().hyperparameters.lr
    data = {"format": "chatml", "train_on_responses_only": True}
    run = run_on(tiny_model, "b", data, lr=lr, epochs=7, load_best_model_at_end=False, lora={"r": 8})
    for name, version in (("a", "1.0"), ("b", "2.0")):
        run = engine.Run(name)
        state = run.stored_state()
        state.libraries = {"torch": version, "peft": "1.0"}
        run.save(state)
    report = cli("runs", "--json", "compare", "a", "b").json
    assert report["settings"] == [{"name": "training.lora.r", "values": [4, 8]}]
    assert report["libraries"] == [{"name": "torch", "values": ["1.0", "2.0"]}]
    assert (report["rows"], report["findings"][0]["check"]) == (20, "no_task_metrics")
    assert "training.lora.r" in engine.compare_runs(["a", "b"])._repr_html_()


@pytest.mark.slow
def test_validation_losses_that_measure_different_things_are_marked(tiny_model, cli):
    write(questions(20))
    run_on(tiny_model, "a", HELD_OUT)
    run_on(tiny_model, "b", HELD_OUT | {"max_length": 512}, lr=0.5)
    run_on(tiny_model, "c", HELD_OUT, seed=1)
    run_on(tiny_model, "d", HELD_OUT | {"train_on_responses_only": False})
    runs = cli("runs", "compare", *"abcd", "--json").json["runs"]
    assert [run["not_comparable"] for run in runs] == [
        "",
        "",
        "it held out other rows",
        "it has another data.train_on_responses_only",
    ]
    assert (runs[0]["steps"], runs[0]["tokens"], runs[0]["validation"]) == (2, 200, {"loss": 2.0})
    assert "validation loss 2.000 2.000 [2.000] [2.000]" in " ".join(
        cli("runs", "compare", *"abcd").out.split()
    )


@pytest.mark.slow
def test_another_tokenizer_or_reference_model_makes_validation_losses_incomparable(tiny_model):
    other = Path(shutil.copytree(tiny_model, "other")).absolute()
    write(PAIRS)
    for name, model in (("a", tiny_model), ("b", other)):
        run_on(str(model), name, HELD_OUT, task="dpo")
    assert engine.compare_runs("a", "b").comparison.runs[1].not_comparable == "it has another base"

    renumbered = Path(shutil.copytree(tiny_model, "renumbered")).absolute()
    tokenizer = json.loads((renumbered / "tokenizer.json").read_text())
    vocab = tokenizer["model"]["vocab"]
    vocab["."], vocab["?"] = vocab["?"], vocab["."]
    (renumbered / "tokenizer.json").write_text(json.dumps(tokenizer))
    run_on(str(renumbered), "c", HELD_OUT, task="dpo")
    assert (
        engine.compare_runs("a", "c").comparison.runs[1].not_comparable == "its model has another tokenizer"
    )


def test_a_run_that_has_not_begun_is_compared_in_its_settings(tiny_model, cli):
    write(questions(10))
    run_on(tiny_model, "x/output")
    _, lock = claim_new(
        load_config(config(tiny_model, data={"val_split": 0}, lr=0.5) | {"output": "y/output"})
    )
    with lock:
        report = cli("runs", "compare", "x/output", "y/output", "--json").json
        assert "y/output" in cli("runs", "compare", "y/output", "x/output").out
    assert [(run["name"], run["phase"]) for run in report["runs"]] == [
        ("x/output", "stopped"),
        ("y/output", "preparing"),
    ]
    assert ([each["name"] for each in report["settings"]], report["data"]) == (["training.lr"], [])


def test_bad_names_are_refused(tiny_model, cli):
    write(questions(4))
    run_on(tiny_model, "a")
    for names, message in (("a", "at least two"), ("aa", "named twice"), ("az", "no run named z")):
        code, _, err = cli("runs", "compare", *names)
        assert (code, message in err) == (3, True)
    assert cli("completion", "bash", "--", "runs", "com").out == "compare\n"
    assert cli("completion", "bash", "--", "runs", "compare", "--eval").out == "--evaluate\n"


@pytest.mark.slow
def test_task_metrics_come_from_cached_answers_until_evaluating_is_asked_for(
    classifier_run, tiny_model, inline_models, monkeypatch
):
    trained(classifier_config(tiny_model, "short", max_steps=1, lr=0))
    result = engine.compare_runs("short", "run")
    assert (result.comparison.scorecards, result.comparison.unevaluated) == ([], ["short", "run"])
    assert "evaluate=True generates them" in result.summary

    engine.evaluate("run", max_tokens=12)
    engine.evaluate("short", metric="loss")
    with monkeypatch.context() as patch:
        patch.setattr("soup_tui.engine.evaluation.model_runner.ModelProcess", None)
        partly = engine.compare_runs("short", "run").to_json()
    assert [metric["name"] for metric in partly["metrics"]] == ["loss"]
    assert (partly["evaluation"]["rows"], partly["evaluation"]["unevaluated"]) == (30, ["short"])

    result = engine.compare_runs("short", "run", evaluate=True, max_tokens=12)
    assert "run is better than short on 30 rows: accuracy" in result.summary
    assert (
        result.comparison.scorecards[0].metrics
        == engine.evaluate("run", against="short", max_tokens=12).metrics
    )
    assert engine.compare_runs("short", "run", max_tokens=12).to_json() == result.to_json()

    # The replies that were cut off are scored too, and not only those that happened to stop.
    later = engine.compare_runs("short", "run")
    assert later.to_json()["metrics"] == result.to_json()["metrics"]
    assert (later.findings[0].check, later.comparison.unevaluated) == ("cut_off", ["short"])


@pytest.mark.slow
def test_no_row_that_any_run_trained_on_is_evaluated(classifier_run, tiny_model, inline_models):
    trained(classifier_config(tiny_model, "other", {"val_split": 0.4}, max_steps=1, seed=1))
    options = {"evaluate": True, "metric": "loss"}
    evaluated = engine.compare_runs("run", "other", **options).comparison.task_metrics.row_numbers[
        "data.jsonl"
    ]
    held_out = [
        {case.number for case in engine.evaluate(run, metric="loss").scorecard.cases}
        for run in ("run", "other")
    ]
    assert evaluated
    assert set(evaluated) == held_out[0] & held_out[1]

    rows = things(150)
    trained_number = min(set(range(1, 151)) - held_out[1])
    write([rows[trained_number - 1], *things(9, first=500)], "test.jsonl")
    result = engine.compare_runs("run", "other", data="test.jsonl", **options)
    assert result.comparison.task_metrics.row_numbers == {"test.jsonl": list(range(2, 11))}
    assert {(finding.check, *finding.rows) for finding in result.findings} == {("leak", 1)}


@pytest.mark.slow
def test_each_run_is_asked_with_the_system_prompt_that_it_trained(classifier_run, tiny_model, inline_models):
    train_classifier(tiny_model, things(150, system="Name its kind."), output="renamed", max_steps=1)
    alone = [engine.evaluate(run, metric="loss").metrics[0].tuned for run in ("run", "renamed")]
    comparison = engine.compare_runs("run", "renamed", metric="loss").comparison
    [loss] = comparison.scorecards[0].metrics
    assert ([loss.base, loss.tuned], comparison.unevaluated) == (pytest.approx(alone), [])
    assert comparison.data[0].counts() == {"edited": 150}


@pytest.mark.slow
def test_runs_on_different_data_are_evaluated_on_the_held_out_rows_of_both(
    classifier_run, tiny_model, inline_models
):
    shutil.move("data.jsonl", "old.jsonl")
    train_classifier(tiny_model, things(30, first=500), output="other", max_steps=1)
    Path("data.jsonl").unlink()
    metrics = engine.compare_runs("run", "other", evaluate=True, metric="loss").comparison.task_metrics
    sizes = {source: len(numbers) for source, numbers in metrics.row_numbers.items()}
    assert sizes == {"data.jsonl of other": 6, "data.jsonl of run": 30}
