from pathlib import Path

import pytest

from soup_tui import engine
from soup_tui.engine.training.trainer.checkpoints import TrainerState
from tests.evaluation import classifier_config, things, train_classifier
from tests.support import write
from tests.training import losses, ready


def curve(run, name):
    return {line.step: line.eval_metrics[name] for line in run.metrics() if line.is_validation}


@pytest.mark.slow
def test_metrics_during_training_are_those_of_eval_and_change_no_weight(
    classifier_run, tiny_model, inline_models
):
    run = train_classifier(tiny_model, output="watched", eval_metrics=["accuracy"], eval_steps=30)
    accuracy = engine.evaluate(run).metrics[0]
    assert (curve(run, "accuracy")[0], curve(run, "accuracy")[60]) == (accuracy.base, accuracy.tuned)
    assert curve(run, "never_stops")[60] == 0
    assert losses(run) == losses(classifier_run)
    assert run.to_json()["eval_accuracy"] == accuracy.tuned


@pytest.mark.slow
def test_a_metric_picks_the_model_that_is_saved_and_stops_early(tiny_model, inline_models):
    # It rewards wrong replies, so its best step is not the loss's.
    Path("contrary.py").write_text(
        "def wrong(reply, row):\n    return reply != row['messages'][-1]['content']\n"
    )
    options = {"metric_for_best_model": "contrary.py:wrong", "eval_steps": 4, "early_stopping_patience": 6}
    run = train_classifier(tiny_model, eval_rows=12, **options)
    scores = curve(run, "contrary.py:wrong")
    best = run.state().best_step
    assert scores[best] == max(scores[step] for step in scores if step) > scores[max(scores)]
    assert run.state().steps == best + 24
    result = engine.evaluate(run, metric="contrary.py:wrong", limit=12)
    assert result.metrics[0].tuned == scores[best]
    assert "a little optimistic" in result.notes[-1]


@pytest.mark.slow
def test_two_processes_share_the_rows_and_agree_with_one(tiny_model, two_devices):
    options = {"eval_metrics": ["chrf"], "eval_rows": 5, "max_steps": 2, "batch_size": "auto"}
    alone = train_classifier(tiny_model, **options)
    shared = engine.train(classifier_config(tiny_model, "shared", processes=2, **options))
    assert shared.wait().phase == "finished", shared.log_tail()
    assert curve(shared, "chrf") == pytest.approx(curve(alone, "chrf"), abs=0.5)


def test_a_tie_in_the_metric_goes_to_the_lower_loss():
    state = TrainerState()
    for state.global_step, (loss, score) in enumerate([(1.0, 0.5), (2.0, 0.8), (1.5, 0.8), (0.1, 0.7)], 1):
        state.add_validation(loss, score)
    assert (state.best_global_step, state.best_metric, state.validations_since_best) == (3, 1.5, 1)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"eval_metrics": ["acuracy"]}, "did you mean accuracy"),
        ({"eval_metrics": ["judge"]}, "compares two models"),
        ({"eval_metrics": ["tool_arguments"]}, "applies to none of these rows"),
        ({"eval_rows": 5}, "needs training.eval_metrics"),
        ({"eval_metrics": "auto", "data": {"val_split": 0}}, "no row is held out"),
    ],
)
def test_a_metric_that_cannot_be_computed_is_refused_before_training(tiny_model, settings, message):
    write(things(30))
    with pytest.raises(engine.InputError, match=message):
        ready(classifier_config(tiny_model, **settings))
