import shlex
from collections import Counter
from pathlib import Path

import numpy as np
import pytest
import yaml

from soup_tui import engine
from soup_tui.engine.core.progress import SILENT
from soup_tui.engine.core.vectors import normalised
from soup_tui.engine.selection.subsets import coverage, embedding, likeness
from tests.evaluation import InlineProcess
from tests.support import alpaca, chat, read, write

SUBJECTS = {
    "cooking": "bread oven flour yeast crust dough bake loaf",
    "space": "planet orbit star moon comet rocket galaxy telescope",
    "code": "python list sort loop index function string variable",
}


def about(subject, number, **fields):
    words = np.random.default_rng(number).choice(SUBJECTS[subject].split(), 5, replace=False)
    return alpaca(f"{' '.join(words)} {number}", "Noted.", subject=subject, **fields)


@pytest.fixture
def data():
    """It has 40 rows on cooking, then 16 on space and 4 on code. A row's score is its number."""
    subjects = ["cooking"] * 40 + ["space"] * 16 + ["code"] * 4
    return engine.open(write([about(each, number, score=number) for number, each in enumerate(subjects, 1)]))


def subjects_in(data, result):
    return Counter(data.row(number).record["subject"] for number in result.chosen)


@pytest.mark.slow
def test_the_best_rows_by_a_column_are_written_in_file_order_and_saved_as_a_column(data, cli):
    report = cli("data", "select", "data.jsonl", "--n", 3, "--by", "score", "-o", "best.jsonl", "--json").json
    assert (report["rows"], report["selected"], report["chosen"]) == (60, 3, [60, 59, 58])
    assert report["control"] == "soup-tui data ablate data.jsonl --selection selected"
    assert Path("best.jsonl").read_text().splitlines() == Path("data.jsonl").read_text().splitlines()[57:]
    assert "select" in cli("data", "history", "best.jsonl").out
    engine.export(data, output="top.jsonl", where="selected <= 2")
    assert [row["score"] for row in read("top.jsonl")] == [59, 60]
    assert engine.select(data, n=2, by="abs(score - 30.2)", lowest=True).chosen == [30, 31]
    assert engine.select(data, n=2, by="score", where="subject = 'space'").chosen == [56, 55]


def test_applying_it_is_one_undo_step_and_leaves_earlier_drops_alone(data):
    data.drop(60)
    assert engine.select(data, n=2, by="score", apply=True).chosen == [59, 58]
    assert [row["score"] for row in data] == [58, 59]
    assert data.undo() == "select 2 rows by highest score"
    assert len(data) == 59


def test_rows_without_a_value_or_that_cannot_train_are_never_selected():
    rows = [
        alpaca("a", "b", score="9"),
        alpaca("c", "d", score="10"),
        alpaca("e", "f"),
        alpaca("g", "", score=99),
    ]
    result = engine.select(write([*rows, "{broken"]), n=4, by="score")
    assert result.chosen == [2, 1]
    assert "That is all of the candidates" in result.summary
    table = write(
        [{"when": "2024-05-01", "my score": 1}, {"when": "2025-01-01", "my score": 0}], "table.jsonl"
    )
    assert [engine.select(table, n=1, by=by).chosen for by in ("when", "my score")] == [[2], [1]]


def test_the_seed_decides_ties_and_random_picks(data):
    for method in ({"by": "turns"}, {"random": True}):
        first, again, other = (engine.select(data, n=5, seed=seed, **method).chosen for seed in (1, 1, 2))
        assert first == again != other


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({"n": 15}, (10, 4, 1)),
        ({"n": 9, "quota": "equal"}, (3, 3, 3)),
        ({"n": 30, "quota": "equal"}, (13, 13, 4)),
        ({"quota": "space=2,code=9"}, (0, 2, 4)),
        ({"n": 16, "quota": {"code": 2}}, (10, 4, 2)),
    ],
)
def test_groups_get_their_quotas_by_any_method(data, options, expected):
    for method in ({"by": "score"}, {"embed_model": "tfidf"}):
        counts = subjects_in(data, engine.select(data, group_by="subject", **method, **options))
        assert tuple(counts[subject] for subject in SUBJECTS) == expected


def test_topics_are_groups(data):
    engine.topics(data, embed_model="tfidf", clusters=3)
    result = engine.select(data, by="score", group_by="topic", quota="1=2,2=1")
    assert result.chosen == [56, 40, 39]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"by": "score"}, "Say how much"),
        ({"n": 2, "by": "scor"}, "no column scor.*score"),
        ({"n": 2, "by": "loss"}, "engine.loss"),
        ({"n": 2, "by": "score", "random": True}, "not both"),
        ({"tokens": 99, "by": "score"}, "`tokens` needs `model`"),
        ({"n": 2, "lowest": True}, "`lowest` needs `by`"),
        ({"n": 2, "by": "score", "where": "score > 99"}, "nothing to select"),
        ({"n": 2, "by": "score", "column": "Length"}, "built-in"),
        ({"by": "score", "group_by": "subject", "quota": "spice=1"}, "spice.*space"),
        ({"by": "score", "group_by": "subject", "quota": "space"}, "must be proportional"),
        ({"n": 2, "by": "score", "group_by": "subject", "quota": "space=3"}, "add up to 3"),
    ],
)
def test_a_request_that_makes_no_sense_is_refused(data, options, message):
    with pytest.raises(engine.InputError, match=message):
        engine.select(data, **options)


def test_coverage_reaches_a_rare_subject_whatever_the_seed(data):
    for seed in range(4):
        assert (
            subjects_in(data, engine.select(data, n=5, embed_model="tfidf", seed=seed)).keys()
            == SUBJECTS.keys()
        )


@pytest.mark.parametrize("cell_rows", [2048, 64])
def test_coverage_prefers_small_clusters_to_outliers_and_to_copies(monkeypatch, cell_rows):
    monkeypatch.setattr(coverage, "_CELL_ROWS", cell_rows)
    rng = np.random.default_rng(0)
    labels = np.repeat(np.arange(5), [200, 100, 40, 10, 10])
    clustered = normalised(rng.normal(size=(5, 128)))[labels] + rng.normal(0, 0.01, (len(labels), 128))
    outliers = rng.normal(size=(20, 128))
    vectors = normalised(np.concatenate([clustered, outliers, clustered[[0] * 300]])).astype(np.float16)
    labels = np.concatenate([labels, [-1] * 20, [0] * 300])
    ranking = coverage.rank_by_coverage(vectors, np.arange(len(vectors)), 5, 0, SILENT)
    assert sorted(labels[ranking[:5]]) == [0, 1, 2, 3, 4]
    assert sorted(ranking) == list(range(len(vectors)))


def test_targets_take_turns_and_lose_one_whose_row_is_taken(monkeypatch):
    monkeypatch.setattr(likeness, "_MAX_SIMILARITIES", 400)
    rng = np.random.default_rng(0)
    vectors = normalised(rng.normal(size=(200, 4))).astype(np.float16)
    targets = normalised(rng.normal(size=(5, 4)))
    preferences = np.argsort(-targets @ vectors.astype(np.float32).T, axis=1)
    expected = list(dict.fromkeys(preferences.T.flatten().tolist()))[:120]
    assert likeness.rank_by_likeness(vectors, np.arange(200), 120, targets, SILENT)[:120].tolist() == expected


def test_every_target_is_served_and_its_copies_are_left_out(data):
    write(
        [{"prompt": data.row(45).record["instruction"].upper()}, {"prompt": "sort a python list"}],
        "test.jsonl",
    )
    options = {"n": 4, "like": "test.jsonl", "embed_model": "tfidf"}
    result = engine.select(data, **options)
    assert subjects_in(data, result) == {"space": 2, "code": 2}
    assert 45 not in result.chosen
    assert [(finding.severity.name, finding.rows) for finding in result.findings] == [("MINOR", [45])]
    allowed = engine.select(data, allow_copies=True, **options)
    assert (45 in allowed.chosen, allowed.findings[0].severity.name) == (True, "MAJOR")


def test_a_row_that_shares_only_its_instructions_with_the_targets_is_no_copy():
    instructions = " ".join(f"rule{number}" for number in range(80))
    rows = [
        alpaca(f"{instructions} {text}", "ok") for text in ("red fox", "blue jay", "green frog", "grey owl")
    ]
    result = engine.select(write(rows), n=4, like=write(rows[:2], "test.jsonl"), embed_model="tfidf")
    assert (sorted(result.chosen), result.findings[0].rows) == ([3, 4], [1, 2])


@pytest.mark.slow
def test_a_token_budget_counts_what_the_masker_gives_and_skips_rows_that_do_not_fit(tiny_tokenizer):
    rows = [chat("a" * length, "ok", score=-index) for index, length in enumerate([50, 900, 40, 60, 5])]
    tokens = [len(engine.Masker(tiny_tokenizer).encode(row).input_ids) for row in rows]
    budget = tokens[0] + tokens[2] + tokens[4] + 1
    result = engine.select(write(rows), tokens=budget, by="score", model=str(tiny_tokenizer))
    assert (result.chosen, result.tokens) == ([1, 3, 5], budget - 1)


@pytest.mark.slow
def test_rds_plus_is_the_position_weighted_mean_of_the_last_hidden_states(data, tiny_model, monkeypatch):
    import torch
    from transformers import AutoModelForCausalLM

    model = AutoModelForCausalLM.from_pretrained(tiny_model)
    masker = engine.Masker(tiny_model)

    def embed(row):
        with torch.no_grad():
            output = model(torch.tensor([masker.encode(row).input_ids]), output_hidden_states=True)
        states = output.hidden_states[-1][0].numpy()
        return normalised(np.average(states, axis=0, weights=np.arange(len(states)) + 1))

    monkeypatch.setattr(embedding, "ModelProcess", InlineProcess)
    targets = [about("space", 100), about("code", 101)]
    similarities = np.array(list(map(embed, targets))) @ np.array(list(map(embed, data))).T
    expected = list(dict.fromkeys((np.argsort(-similarities, axis=1).T.flatten() + 1).tolist()))[:6]
    options = {"n": 6, "like": write(targets, "test.jsonl"), "model": str(tiny_model)}
    result = engine.select(data, **options)
    assert (result.chosen, "RDS+" in result.summary) == (expected, True)
    assert shlex.split(result.control)[-2:] == ["--validation", "test.jsonl"]

    monkeypatch.setattr(embedding, "embed_token_cache", None)  # The rows' vectors are cached.
    prompts = write([{"prompt": "Which planet?"}], "prompts.jsonl")
    assert len(engine.select(data, **options | {"like": prompts}).chosen) == 6


@pytest.mark.slow
def test_it_is_a_pipeline_step_that_sees_the_topics_of_an_earlier_one(data):
    nodes = [
        {"name": "rows", "kind": "seed", "config": {"path": "data.jsonl"}},
        {"name": "topics", "kind": "topics", "config": {"embed_model": "tfidf", "clusters": 3}},
        {
            "name": "best",
            "kind": "select",
            "config": {"n": 3, "by": "score", "group_by": "topic", "quota": "equal"},
        },
    ]
    recipe = {"nodes": nodes, "edges": [["rows", "topics"], ["topics", "best"]]}
    Path("recipe.yaml").write_text(yaml.safe_dump(recipe))
    engine.recipe("recipe.yaml", execute=True, output="out")
    assert [row["score"] for row in read("out/best.jsonl")] == [40, 56, 60]


@pytest.mark.slow
def test_a_card_quotes_no_text_from_the_expressions(data):
    engine.select(data, n=2, by="prompt LIKE '%Ada%'", group_by="subject = 'Ada'", output="out/best.jsonl")
    engine.card("out/best.jsonl", output="README.md")
    card = Path("README.md").read_text()
    assert ("select" in card, "Ada" in card) == (True, False)
