"""Naming metrics, and choosing them for the data."""

import subprocess
import sys

import pytest

from soup_tui.engine.core.errors import InputError
from soup_tui.engine.formats.example import Kind
from soup_tui.engine.metrics.case import Output
from soup_tui.engine.metrics.names import METRIC_NAMES
from soup_tui.engine.metrics.registry import check_metric_names, metric_class
from tests.engine.metrics.cases import call, case, cases_of, chosen

SYMPTOMS = ["never_stops", "loops", "empty", "leaks_tokens"]
CHAT = cases_of([f"There are several ways to do that, and number {n} is the best." for n in range(12)])
LABELS = cases_of(["billing", "refund", "other"] * 4)
MATHS = cases_of([f"Twice {n} is {2 * n}.\n#### {2 * n}" for n in range(12)])
CALLS = cases_of([[call("look_up", n=n)] for n in range(12)], tools=({"function": {"name": "look_up"}},))
PAIRS = cases_of(["Yes, gladly."] * 3, kind=Kind.PREFERENCE)


def names(metrics):
    return [metric.name for metric in metrics if not metric.is_symptom]


@pytest.mark.parametrize(
    ("cases", "expected"),
    [
        (CHAT, "loss chrf"),
        (LABELS, "accuracy f1 exact_match loss"),
        (cases_of(["0", "1"] * 6), "accuracy f1 exact_match loss"),
        (cases_of([str(n) for n in range(20)] * 3), "final_answer exact_match loss"),
        (cases_of(["Paris", "Rome", "Oslo", "Bern"]), "exact_match loss chrf"),
        (cases_of("ABAB", question="Which?\nA. this\nB. that"), "multiple_choice exact_match loss"),
        (MATHS, "final_answer loss"),
        (cases_of(["18", "7", "42"], kind=Kind.PROMPT), "final_answer"),
        (cases_of(["1", "2", "2", "3", "1", "3"], kind=Kind.PROMPT), "final_answer"),
        (CALLS, "tool_arguments tool_name loss"),
        (cases_of(['{"a": 1}', '{"a": 2}']), "json_fields json_schema json_valid exact_match loss"),
        (PAIRS, "reward_accuracy preference_accuracy"),
        (cases_of(["Fine."] * 3, kind=Kind.LABELLED, label=False), "reward_accuracy"),
        (cases_of([None] * 3, kind=Kind.PROMPT), ""),
    ],
)
def test_the_metrics_suit_the_data_and_the_symptoms_follow(cases, expected):
    assert [metric.name for metric in chosen(cases)] == expected.split() + SYMPTOMS


def test_the_metrics_suit_what_the_models_can_give():
    queries = cases_of(["A passage."] * 3, kind=Kind.EMBEDDING)
    assert names(chosen(queries, available=[Output.RANKS])) == ["ndcg@10", "mrr", "recall@1", "recall@10"]
    [accuracy] = chosen(PAIRS, available=[Output.REWARDS])
    assert (accuracy.name, accuracy.needs) == ("preference_accuracy", Output.REWARDS)
    assert names(chosen(PAIRS, available=[Output.REPLY])) == ["chrf"]
    with pytest.raises(InputError, match="No metric suits"):
        chosen(CHAT, available=[Output.RANKS])


def test_a_mixed_dataset_gets_each_metric_on_its_own_cases():
    cases = CHAT + LABELS + MATHS + CALLS
    covered = {metric.name: list(filter(metric.covers, cases)) for metric in chosen(cases)}
    assert next(iter(covered)) == "loss"
    assert covered["chrf"] == CHAT
    assert covered["accuracy"] == LABELS
    assert covered["final_answer"] == MATHS
    assert covered["tool_name"] == CALLS


def test_a_stray_case_brings_no_metric_of_its_own():
    assert names(chosen([*CHAT, case("#### 3")])) == ["loss", "chrf"]


def test_named_metrics_keep_their_order_and_score_all_that_they_can():
    metrics = chosen(CHAT + MATHS, ["chrF", "Exact-Match", "loops", "chrf"])
    assert [metric.name for metric in metrics] == [
        "chrf",
        "exact_match",
        "loops",
        "never_stops",
        *SYMPTOMS[2:],
    ]
    assert all(map(metrics[0].covers, MATHS))
    assert [metric.name for metric in chosen(CHAT, ["loss"])] == ["loss"]


def test_a_judge_or_a_schema_is_never_ignored(tmp_path):
    schema = tmp_path / "schema.json"
    schema.write_text("{}")
    assert names(chosen(CHAT, judge="ollama://big")) == ["judge", "loss", "chrf"]
    assert names(chosen(CHAT, ["loss"], judge_model="big", json_schema=schema)) == [
        "loss",
        "judge",
        "json_schema",
    ]
    with pytest.raises(InputError, match="judge needs generated replies"):
        chosen(PAIRS, available=[Output.REWARDS], judge="ollama://big")


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("tool_name", "applies to none of these rows. It needs rows that offer tools.*suit them: loss, chrf"),
        ("mrr", "needs the rankings of an embedding model"),
        ("judge", "needs a judge"),
        ("exact_mach", "did you mean exact_match"),
        ("recall@0", "whole number from 1"),
        ("loss@3", "no metric"),
        ("gone.py:score", "there is no file gone.py"),
        ("scores:", "does not name a function"),
    ],
)
def test_a_metric_that_cannot_be_used_says_why(name, message):
    with pytest.raises(InputError, match=message):
        chosen(CHAT, [name])


def test_a_name_tells_what_a_metric_is_without_cases():
    assert [metric_class(name).name for name in METRIC_NAMES] == METRIC_NAMES
    assert check_metric_names(["Macro-F1", "f1", "NDCG@5", "my.Module:Score"]) == [
        "f1",
        "ndcg@5",
        "my.Module:Score",
    ]
    assert not metric_class("loss").higher_is_better
    assert metric_class("judge").is_pairwise


def test_checking_names_imports_nothing_heavy():
    program = (
        "import sys; from soup_tui.engine.metrics.names import check_metric_names;"
        "check_metric_names(['chrf', 'final_answer']); assert 'numpy' not in sys.modules"
    )
    assert subprocess.run([sys.executable, "-c", program]).returncode == 0
