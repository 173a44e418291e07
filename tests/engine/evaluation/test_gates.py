"""A gate never passes on another metric, on a part of the rows, or on what is out of date."""

import shutil
import stat
from pathlib import Path

import pytest

from soup_tui import engine
from soup_tui.engine.core.progress import SILENT
from soup_tui.engine.evaluation.commands.evaluate import EvalOptions
from soup_tui.engine.evaluation.source_rows import source_row
from tests.evaluation import labelled, things, train_classifier
from tests.servers import Raw
from tests.support import write

pytestmark = [pytest.mark.usefixtures("inline_models"), pytest.mark.slow]
SHORT = {"max_tokens": 12}


def test_a_threshold_counts_the_rows_that_the_baseline_failed_on(classifier_run, serve):
    write([*things(9, first=500), *(labelled(f"{n} plum", "tool") for n in range(600, 606))], "test.jsonl")
    server = serve(lambda asked: Raw(400, {"error": "no"}) if asked.text.startswith("60") else "tool")
    options = {"data": "test.jsonl", "against": f"{server.url}/v1/big", **SHORT}
    result = engine.evaluate("run", fail_under=0.9, no_regression=True, **options)
    assert result.metrics[0].tuned == 1
    assert result.failures == [
        "accuracy is 60.0%, which is under 90.0%",
        "only 9 of 15 replies (test.jsonl) could be compared in accuracy",
    ]


def test_a_gate_says_no_if_many_rows_cannot_be_read(classifier_run):
    write([*things(6, first=500), *["{broken"] * 4], "test.jsonl")
    assert engine.evaluate("run", data="test.jsonl", **SHORT).passed
    result = engine.evaluate("run", data="test.jsonl", fail_under=0.5, no_regression=True, **SHORT)
    assert result.failures == ["only 6 of 10 rows (test.jsonl) could be evaluated"]


def test_a_bare_threshold_is_never_taken_for_a_symptoms(classifier_run):
    write([{"prompt": "7 axe"}, {"prompt": "8 hen"}], "prompts.jsonl")
    with pytest.raises(engine.InputError, match="Only symptoms can be measured"):
        engine.evaluate("run", data="prompts.jsonl", fail_under=0.9)


def test_an_endpoints_cached_replies_are_dated_and_can_be_refreshed(classifier_run, serve):
    replies = ["tool"]
    options = {"against": f"{serve(lambda _: replies[-1]).url}/v1/prod", "limit": 6, **SHORT}
    assert not any("reused" in note for note in engine.evaluate("run", **options).notes)
    replies.append("bird")
    assert any("were reused from" in note for note in engine.evaluate("run", **options).notes)
    fresh = engine.evaluate("run", refresh=True, **options)
    assert {case.base.reply.text for case in fresh.scorecard.cases} == {"bird"}


def test_another_run_is_asked_with_its_own_system_prompt(classifier_run, tiny_model):
    train_classifier(tiny_model, things(150, system="Which?"), output="other", max_steps=10)
    write(things(12, first=500, system=""), "test.jsonl")
    alone = engine.evaluate("other", data="test.jsonl", metric="loss").metrics[0].tuned
    assert engine.evaluate("run", data="test.jsonl", metric="loss", against="other").metrics[0].base == alone


def test_a_base_that_has_changed_since_the_run_is_reported(classifier_run, tiny_model):
    shutil.copytree(tiny_model, "base")
    run = train_classifier("base", output="adapted", max_steps=1, lora={"r": 2})
    assert not engine.evaluate(run, metric="loss").findings
    shutil.copy("run/model.safetensors", "base")
    assert [finding.check for finding in engine.evaluate(run, metric="loss").findings] == ["changed_base"]


def test_a_live_runs_checkpoint_outlasts_its_removal(classifier_run):
    from soup_tui.engine.evaluation.models import tuned_model

    state = classifier_run.stored_state()
    state.saved = []
    classifier_run.save(state)
    with classifier_run.claim():
        model = tuned_model("run")
    version = model.fingerprint()
    shutil.rmtree("run/checkpoints")
    assert (model.fingerprint(), (model.ref.weights / "model.safetensors").exists()) == (version, True)
    assert model.notes == ("run has not finished. This is its checkpoint at step 60 of 60.",)


def test_replies_to_private_rows_stay_private(classifier_run):
    engine.evaluate("run", limit=3, **SHORT)
    write(things(6, first=500), "private.jsonl").chmod(0o600)
    engine.evaluate("run", data="private.jsonl", **SHORT)
    engine.blind_review("run")
    written = [*classifier_run.evaluations_folder.glob("*"), *Path("run/reviews").glob("*.jsonl")]
    assert [stat.S_IMODE(path.stat().st_mode) for path in written] == [0o600] * 4


def test_an_evaluated_row_is_not_looked_up_by_its_number_in_a_changed_file(classifier_run):
    rows = things(4, first=500)
    place = engine.open("data.jsonl")
    options = EvalOptions(run="run", data=str(write(rows, "test.jsonl")), metric=("loss",))
    result = engine.evaluate.run(None, options, SILENT)
    case = result.scorecard.cases[1]
    assert source_row(result, options, case, place, SILENT)[1].record == rows[1]
    write([labelled("new", "bird"), *rows], "test.jsonl")
    with pytest.raises(engine.InputError, match="has changed since it was evaluated"):
        source_row(result, options, case, place, SILENT)
