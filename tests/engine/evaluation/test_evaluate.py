import json
import shutil
import stat
from pathlib import Path

import pytest

from soup_tui import engine
from soup_tui.engine.core.errors import CancelledError
from soup_tui.engine.evaluation.latest import latest_options
from tests.evaluation import SYSTEM, labelled, things, train_classifier
from tests.support import read, write
from tests.training import losses

pytestmark = pytest.mark.usefixtures("inline_models")
SHORT = {"max_tokens": 12}


def by_name(result):
    return {metric.name: metric for metric in result.metrics}


def messages(result, check):
    return [finding.message for finding in result.findings if finding.check == check]


def test_a_run_is_compared_with_its_base_on_the_rows_that_it_held_out(classifier_run, cli):
    Path("data.jsonl").unlink()
    report = cli("eval", "run", "--max-tokens", 12, "--json").json
    metrics = {metric["name"]: metric for metric in report["metrics"]}
    assert list(metrics)[:2] == ["accuracy", "f1"]
    assert {"never_stops", "loops", "empty", "leaks_tokens"} <= metrics.keys()
    accuracy = metrics["accuracy"]
    assert (report["rows"], accuracy["base"], accuracy["tuned"] > 0.9) == (30, 0, True)
    assert 0 < accuracy["low"] < accuracy["difference"] <= accuracy["high"]
    first, *_, last = losses(classifier_run, "eval_loss")
    assert (metrics["loss"]["base"], metrics["loss"]["tuned"]) == pytest.approx((first, last), abs=1e-4)
    assert (metrics["never_stops"]["base"] > 0.5, metrics["never_stops"]["tuned"]) == (True, 0)
    assert sum(cell["cases"] for cell in report["confusion"]["tuned"]) == 30

    shown = cli("eval", "run", "--max-tokens", 12).out
    assert "run is better than tiny on 30 held-out rows: accuracy 0.0% →" in " ".join(shown.split())
    assert "Expected labels (down)" in shown


@pytest.mark.slow
def test_the_replies_are_those_of_transformers_on_the_templates_own_prompt(classifier_run):
    from transformers import AutoModelForCausalLM, AutoTokenizer

    model = AutoModelForCausalLM.from_pretrained("run")
    tokenizer = AutoTokenizer.from_pretrained("run")
    write([labelled(f"Is {word} odd?", "no") for word in ("this", "a longer one", "x")], "odd.jsonl")
    for record in engine.evaluate("run", data="odd.jsonl", **SHORT).records():
        inputs = tokenizer.apply_chat_template(
            record["prompt"], add_generation_prompt=True, return_tensors="pt"
        )
        generated = model.generate(**inputs, max_new_tokens=12, do_sample=False)[
            0, inputs["input_ids"].shape[1] :
        ]
        assert record["tuned"]["raw"] == tokenizer.decode(generated).removesuffix("<|im_end|>")


def test_scoring_again_generates_nothing_wherever_the_run_is_moved(classifier_run, monkeypatch, tmp_path):
    first = engine.evaluate(classifier_run, **SHORT)
    assert (first.generated, first.reused) == (60, 0)
    shutil.copytree("run", "moved", copy_function=shutil.copy)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "other-cache"))
    again = engine.evaluate("moved", metric="exact_match,chrf", limit=20, max_tokens=8)
    assert (again.generated, again.reused, again.rows) == (0, 40, 20)
    # Only the replies that were cut off need more room.
    cut_off = sum(not case.base.reply.stopped for case in first.scorecard.cases)
    assert engine.evaluate("moved", max_tokens=14).generated == cut_off


@pytest.mark.slow
def test_an_interrupted_evaluation_goes_on_where_it_stopped(classifier_run):
    statuses = []

    def is_cancelled():
        return sum(status.stage == "running run" for status in statuses) > 20

    with pytest.raises(CancelledError):
        engine.evaluate("run", progress=engine.Progress(statuses.append, None, is_cancelled), **SHORT)
    assert latest_options(classifier_run) is None
    [answers] = classifier_run.evaluations_folder.glob("*.jsonl")
    answers.write_bytes(answers.read_bytes() + b'\n{"version":1,"key":"cut sh')
    resumed = engine.evaluate("run", **SHORT)
    assert (resumed.reused >= 10, resumed.generated + resumed.reused) == (True, 60)
    assert engine.evaluate(**latest_options(classifier_run)).generated == 0


@pytest.mark.slow
def test_a_model_that_was_trained_again_is_not_given_the_old_replies(classifier_run, tiny_model):
    before = by_name(engine.evaluate("run", **SHORT))
    shutil.rmtree("run")
    train_classifier(tiny_model, max_steps=1)
    after = engine.evaluate("run", **SHORT)
    assert (after.generated, after.reused) == (30, 30)
    assert by_name(after)["loss"].tuned > before["loss"].tuned + 1


def test_leaked_rows_are_named_and_decide_no_verdict(classifier_run):
    held_out = {case.number for case in engine.evaluate("run", metric="loss").scorecard.cases}
    trained = [row for number, row in enumerate(read("data.jsonl"), 1) if number not in held_out][:8]
    relabelled = labelled(trained[7]["messages"][1]["content"], "another answer")
    unseen = [labelled(f"{number} plum", "tool") for number in range(900, 904)]
    write([*trained[:7], relabelled, *unseen], "test.jsonl")
    result = engine.evaluate("run", data="test.jsonl", metric="exact_match", fail_under="50%", **SHORT)
    [leak] = [finding for finding in result.findings if finding.check == "leak"]
    assert (leak.severity.name, leak.rows, result.rows) == ("MAJOR", list(range(1, 9)), 12)
    assert result.metrics[0].tuned > 0.5
    assert "the 4 rows of test.jsonl that did not leak" in result.summary
    assert result.failures == ["exact_match is 0.0%, which is under 50.0%"]


def test_another_dataset_gets_the_system_prompt_and_the_form_that_were_trained(classifier_run):
    rows = [row["messages"] for row in things(12, first=500)]
    write(
        [{"prompt": user["content"], "completion": reply["content"]} for _, user, reply in rows], "test.jsonl"
    )
    filled = engine.evaluate("run", data="test.jsonl", **SHORT)
    assert {case.case.prompt[0].text for case in filled.scorecard.cases} == {SYSTEM}
    assert (filled.metrics[0].tuned > 0.8, "given the system prompt" in filled.notes[0]) == (True, True)
    bare = engine.evaluate("run", data="test.jsonl", fill_context=False, metric="loss")
    assert {len(case.case.prompt) for case in bare.scorecard.cases} == {1}


def test_rows_that_cannot_be_evaluated_are_named(classifier_run):
    write([*things(6, first=500), "{broken", labelled("word " * 3000, "tool")], "test.jsonl")
    result = engine.evaluate("run", data="test.jsonl", **SHORT)
    left_out = {
        finding.check: finding.rows for finding in result.findings if "not evaluated" in finding.message
    }
    assert (sorted(left_out.values()), left_out["too_long"], result.metrics[0].rows) == ([[7], [8]], [8], 6)


@pytest.mark.slow
def test_results_break_down_by_a_field_a_length_and_a_tag_of_the_source(classifier_run):
    engine.open("data.jsonl").tag(range(1, 76), "early")
    result = engine.evaluate("run", by=["shelf", "length", "tags"], metric="loss")
    groups = result.scorecard.breakdowns
    assert {group.name for group in groups["shelf"]} == {"0", "1"}
    assert all(sum(group.rows for group in own) == 30 for own in groups.values())
    [early] = [group for group in groups["tags"] if group.name == "early"]
    cases = result.scorecard.cases
    assert early.cases == [index for index, case in enumerate(cases) if case.number <= 75]
    with pytest.raises(engine.InputError, match="did you mean shelf"):
        engine.evaluate("run", by="shelv")


@pytest.mark.slow
def test_gates_exit_with_2_and_a_guard_set_shows_forgetting(classifier_run, cli):
    write([labelled(f"Say {n}", f"QZ#{n}~XJ@VW" * 2, system="") for n in range(12)], "general.jsonl")
    common = ("eval", "run", "--max-tokens", 12)
    assert cli(*common, "--fail-under", "0.8,loss=1", "--no-regression").code == 0
    assert cli(*common, "--fail-under", "chrf=101").code == 2
    guarded = cli(*common, "--guard", "general.jsonl", "--no-regression", "--json")
    assert (guarded.code, guarded.json["guard"]["rows"]) == (2, 12)
    assert "loss got worse on general.jsonl" in guarded.json["failures"]
    assert cli(*common, "--guard", "general.jsonl").code == 0


def test_a_run_shows_no_clear_difference_from_itself(classifier_run):
    result = engine.evaluate("run", against="run/checkpoints/checkpoint-60", no_regression=True, **SHORT)
    assert result.summary.startswith("There is no clear difference between run and run/checkpoint-60")
    assert (result.passed, result.scorecard.changes()) == (True, (0, 0, 30))


@pytest.mark.slow
def test_rows_that_the_other_run_trained_on_are_a_leak(classifier_run, tiny_model):
    train_classifier(tiny_model, output="other", max_steps=1, data={"val_split": 0})
    result = engine.evaluate("run", against="other", metric="loss")
    assert messages(result, "leak")[0].startswith("30 rows of data.jsonl: leaked into the training of other")
    assert "all of which leaked" in result.summary
    with pytest.raises(engine.InputError, match="other held out no rows"):
        engine.evaluate("other")


@pytest.mark.slow
def test_an_endpoint_is_asked_once_and_has_no_loss(classifier_run, serve):
    server = serve(lambda _: "It is a bird.")
    result = engine.evaluate("run", against=f"{server.url}/v1/big", **SHORT)
    assert (result.base, "loss" in by_name(result)) == ("big", False)
    birds = sum(case.case.reference.text == "bird" for case in result.scorecard.cases)
    assert by_name(result)["accuracy"].base == pytest.approx(birds / 30)
    asked = [each.body["messages"][0] for each in server.asked if each.body]
    assert asked == [{"role": "system", "content": SYSTEM}] * 30
    assert engine.evaluate("run", against=f"{server.url}/v1/big", metric="chrf", **SHORT).generated == 0


def test_cases_are_written_and_stay_as_private_as_the_run(classifier_run):
    Path("run/run.yaml").chmod(0o600)
    result = engine.evaluate("run", output="cases.jsonl", **SHORT)
    assert read("cases.jsonl") == json.loads(json.dumps(result.records()))
    written = [Path("cases.jsonl"), *classifier_run.evaluations_folder.iterdir()]
    assert {stat.S_IMODE(path.stat().st_mode) & 0o077 for path in written} == {0}
    with pytest.raises(engine.InputError, match="already exists"):
        engine.evaluate("run", output="cases.jsonl")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["nothing"], "There is no run named nothing"),
        (["run", "--metric", "acuracy"], "did you mean accuracy"),
        (["run", "--metric", "mrr"], "needs the rankings"),
        (["run", "--fail-under", "80"], "takes 0.8 or 80%"),
        (["run", "--fail-under", "high"], "not 'high'"),
        (["run", "--split", "test"], "--split is for the dataset in --data"),
        (["run", "--data", "missing.jsonl"], "missing.jsonl"),
        (["run", "--against", "./no-model"], "neither a folder nor a Hub name"),
    ],
)
def test_bad_input_is_refused_before_anything_is_generated(classifier_run, cli, arguments, message):
    outcome = cli("eval", *arguments)
    assert (outcome.code, message in outcome.err) == (3, True), outcome.err
    assert not classifier_run.evaluations_folder.exists()


def test_python_can_give_the_rows_as_a_list_or_as_an_open_dataset(classifier_run):
    assert engine.evaluate(classifier_run, data=things(6, first=500), metric="loss").rows == 6
    data = engine.open(
        write([{"x": f"{n} axe", "y": "tool"} for n in range(500, 504)], "own.jsonl"),
        map="prompt=x,response=y",
    )
    data.drop(2)
    cases = engine.evaluate(classifier_run, data=data, metric="loss").scorecard.cases
    assert [(case.source, case.number) for case in cases] == [("own.jsonl", number) for number in (1, 3, 4)]


def test_replies_that_the_template_cannot_write_do_not_choose_the_metrics(classifier_run):
    call = {"role": "assistant", "tool_calls": [{"function": {"name": "f", "arguments": {}}}]}
    calls = [{"messages": [{"role": "user", "content": f"Go {n}"}, call]} for n in range(20)]
    write([*calls, *things(12, first=500)], "test.jsonl")
    result = engine.evaluate("run", data="test.jsonl", **SHORT)
    assert (result.metrics[0].name, result.rows) == ("accuracy", 12)
    assert [finding.rows for finding in result.findings if "not evaluated" in finding.message] == [
        list(range(1, 21))
    ]


def test_a_judge_with_no_verdict_fails_and_no_other_metric_passes_its_gate(classifier_run, serve, cli):
    judge = f"{serve(lambda _: 'I wonder.').url}/v1/judge"
    outcome = cli("eval", "run", "--judge", judge, "--fail-under", 0.5, "--max-tokens", 12, "-n", 4)
    assert (outcome.code, "no usable verdict" in outcome.err) == (1, True), outcome.err


def test_a_trained_label_that_the_rows_lack_is_still_a_label(classifier_run):
    write(
        [labelled(f"{500 + n} {word}", "tool") for n, word in enumerate(["axe", "saw", "plum"])], "test.jsonl"
    )
    result = engine.evaluate("run", data="test.jsonl", **SHORT)
    assert (result.metrics[0].name, result.metrics[0].tuned) == ("accuracy", pytest.approx(2 / 3))
    assert {"expected": "tool", "predicted": "fruit", "cases": 1} in result.to_json()["confusion"]["tuned"]
    assert by_name(result)["f1"].tuned == pytest.approx(0.4)
