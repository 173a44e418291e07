import csv
import json
from pathlib import Path

import numpy as np
import pytest

from soup_tui import engine
from soup_tui.engine.core.errors import SoupError
from soup_tui.engine.data.columns import load_numbers, save_column
from tests.support import chat, pair, read, write

SUBJECTS = ("bread oven flour", "planet orbit star", "river boat fish", "piano violin song")
# The numbers of the rows in `replies` that refuse.
REFUSALS = list(range(10, 101, 10))


def replies():
    rows = []
    for number in range(1, 101):
        subject = SUBJECTS[number // 7 % 4]
        reply = "Sorry, I cannot help" if number in REFUSALS else "Here is a guide"
        rows.append(chat(f"Tell me about {subject} {number}", f"{reply} with {subject}."))
    return rows


def chosen(data, **options):
    return [row for row, _ in engine.active_sample(data, **options).chosen]


def learned(data, **options):
    return chosen(data, embed_model="tfidf", **options)


def scored(name, values):
    return engine.open(write([chat(f"q{n}", "a", **{name: value}) for n, value in enumerate(values)]))


def ingested(*scores):
    logs = [{"id": f"call-{n}", "prompt": f"q{n}", "response": "a"} | each for n, each in enumerate(scores)]
    engine.ingest(write(logs, "logs.jsonl"), output="traces.jsonl")
    return "traces.jsonl"


# Stored scores


@pytest.mark.parametrize("place", ["feedback", "metadata"])
@pytest.mark.parametrize("name", ["rm_score", "reward", "rewardModelScore"])
def test_the_scores_that_ingest_stored_are_found(place, name):
    result = engine.active_sample(ingested(*({place: {name: score}} for score in (0.9, 0.5, 0.3))))
    assert result.chosen == [(2, 1.0), (3, 0.6), (1, 0.2)]
    assert f"{place}.{name}" in result.summary


def test_nested_scores_are_found_in_a_csv_file_and_in_a_single_late_row():
    with Path("rows.csv").open("w", newline="") as file:
        rows = [(f"q{n}", "a", json.dumps({"rm_scores": [0.2, high]})) for n, high in enumerate((0.3, 0.9))]
        csv.writer(file).writerows([("prompt", "completion", "metadata"), *rows])
    assert engine.active_sample("rows.csv").chosen == [(2, 0.7), (1, 0.1)]

    rows = [chat(f"q{n}", "a") for n in range(5000)]
    rows[4321]["rm_score"] = 0.4
    assert chosen(write(rows)) == [4322]


def test_several_rewards_are_named_and_not_chosen_between():
    path = ingested({"feedback": {"reward": 0.4, "accuracy": 3}, "metadata": {"safety_reward": 0.9}})
    with pytest.raises(
        engine.InputError, match=r"feedback.reward, metadata.safety_reward, feedback.accuracy"
    ):
        chosen(path)
    assert chosen(path, column="metadata.safety_reward") == [1]


def test_other_numbers_are_named_and_not_taken_for_rewards():
    path = ingested({"feedback": {"accuracy": 0.5}}, {"feedback": {"accuracy": 0.1}})
    result = engine.active_sample(path, embed_model="tfidf")
    assert "It has numbers in feedback.accuracy; name one with `column`" in result.summary
    assert [score for _, score in result.chosen] == [None, None]
    with pytest.raises(engine.InputError, match="reward_model"):
        chosen(path, logits=True)


@pytest.mark.parametrize("value", ["high", [0.5, "x"], {"a": 1}, "nan"])
def test_a_score_that_is_not_a_number_is_an_error(value):
    with pytest.raises(engine.InputError, match="Row 2 has a score that is not a number"):
        chosen(scored("rm_score", [0.5, value]))


@pytest.mark.parametrize(
    ("name", "values", "options", "expected"),
    [
        ("p_good", [0.1, 0.9, 0.6], {}, [3, 1, 2]),
        ("eval_loss", [0.1, 0.9, 0.6], {}, [2, 3, 1]),
        ("margin", [-2, 0.9, -0.6], {}, [3, 2, 1]),
        ("user_rating", [4, "1", 5], {}, [2, 1, 3]),
        ("user_feedback", [1, 0, 1], {}, [2, 1, 3]),
        ("thumbs_down", [0, 1, 0], {}, [2, 1, 3]),
        ("thumbs", [True, False, None], {}, [2, 1]),
        ("value", [4, -1, 0.5], {"logits": True}, [3, 2, 1]),
        ("loss", [4, -1, 0.5], {"order": "lowest"}, [2, 3, 1]),
    ],
)
def test_a_column_is_ordered_as_suits_it(name, values, options, expected):
    assert chosen(scored(name, values), column=name, **options) == expected


@pytest.mark.parametrize("values", [[1, 7], [0, 1]])
def test_an_order_is_never_guessed_at(values):
    with pytest.raises(engine.InputError, match=r"grade ranges from .* order='highest'"):
        chosen(scored("grade", values), column="grade")


def test_saved_and_derived_columns_and_expressions_are_scores():
    data = engine.open(write([chat("q", "a" * n, base=n) for n in (1, 5, 3)]))
    save_column(data, "loss", [0, 1], [2.0, 3.0])
    result = engine.active_sample(data, column="loss")
    assert (result.chosen, list(result.findings[0].rows)) == ([(2, 3.0), (1, 2.0)], [3])
    assert result.to_json()["chosen"][0] == {"row": 2, "score": 3.0}
    assert chosen(data, column="loss - base", order="highest") == [1, 2]
    assert chosen(data, column="reply_length", order="highest") == [2, 3, 1]
    with pytest.raises(engine.InputError, match="no column los"):
        chosen(data, column="los")


@pytest.mark.parametrize(
    "options",
    [
        {"column": "rm_score", "run": "run"},
        {"find": "rm_score > 0", "reward_model": "model"},
        {"learn": "likely", "order": "zero"},
        {"order": "lowest", "logits": True},
        {"embed_model": "tfidf"},
        {"pool": 5},
    ],
)
def test_no_option_is_ignored(options):
    with pytest.raises(engine.InputError, match=r"no effect|only one"):
        chosen(scored("rm_score", [0.5]), **options)


# What is offered


def test_judged_and_dropped_rows_are_never_offered_and_the_order_is_a_column():
    data = scored("rm_score", [0.5, 0.9, 0.55, 0.6, 0.8, 0.7])
    engine.open("data.jsonl", author="someone else").judge(1, "good")
    data.drop(3)
    assert chosen(data, budget=2) == [4, 6]
    assert data.to_polars()["review_rank"].to_list() == [None, 4, 1, 3, 2]
    engine.export(data, sort="review_rank", limit=3, output="first.jsonl")
    assert [row["rm_score"] for row in read("first.jsonl")] == [0.6, 0.7, 0.8]

    for number in (2, 4, 5, 6):
        data.judge(number, "good")
    for options in ({}, {"learn": "likely", "embed_model": "tfidf"}):
        with pytest.raises(engine.InputError, match="judged"):
            chosen(data, **options)


def test_verdicts_on_the_written_file_reach_the_source_as_the_summary_says(cli):
    scored("rm_score", [0.9, 0.5, 0.6, 0.1, 0.2])
    outcome = cli("data", "active-sample", "data.jsonl", "--budget", 2, "-o", "sample.jsonl")
    assert "decisions import" in " ".join(outcome.out.split())
    sample = engine.open("sample.jsonl")
    sample.judge(1, "bad")
    sample.judge(2, "good")
    assert cli("data", "decisions", "export", "sample.jsonl", "-o", "verdicts.jsonl").code == 0
    assert cli("data", "decisions", "import", "data.jsonl", "--from", "verdicts.jsonl").code == 0
    assert (chosen("data.jsonl"), len(engine.open("data.jsonl"))) == ([5, 1, 4], 4)


# Learning


def test_with_nothing_to_learn_from_the_start_is_diverse():
    rows = [chat(SUBJECTS[0], SUBJECTS[0])] * 50 + [chat(each, each) for each in SUBJECTS[1:] * 2]
    data = engine.open(write(rows))
    for _ in range(2):
        first = learned(data, budget=4)
        assert {data.row(number).example.turns[0].text for number in first} >= set(SUBJECTS[1:])
        data.judge(1, "good")


def test_bad_verdicts_lead_to_the_other_bad_rows():
    data = engine.open(write(replies()))
    for number in (10, 20, 30):
        data.judge(number, "bad")
    assert sorted(learned(data, budget=7)) == REFUSALS[3:]


def test_the_uncertain_rows_are_those_between_the_classes():
    rows = [*replies(), chat("Tell me about it", "Sorry, I cannot. Here is a guide")]
    data = engine.open(write(rows))
    for number in range(1, 51):
        data.judge(number, "bad" if number in REFUSALS else "good")
    assert learned(data, budget=1, learn="uncertain") == [101]
    assert sorted(learned(data, budget=5, learn="likely")) == REFUSALS[5:]


def test_a_disputed_row_teaches_nothing():
    data = engine.open(write(replies()))
    data.judge(10, "bad")
    engine.open("data.jsonl", author="someone else").judge(10, "good")
    assert "no row judged bad" in engine.active_sample(data, embed_model="tfidf").summary


def test_swaps_lead_to_the_other_reversed_pairs():
    sides = ("Here is a guide", "Sorry, I cannot help")
    rows = [pair(f"question {n}", *(sides[::-1] if n in REFUSALS else sides)) for n in range(1, 101)]
    data = engine.open(write(rows))
    data.judge(10, "swap")
    data.judge(1, "agree")
    assert sorted(learned(data, budget=9)) == REFUSALS[1:]


def test_corrected_kto_labels_lead_to_wrong_labels_of_both_kinds():
    texts = ("Sorry, I cannot help", "Here is a guide")
    wrong = [1, 2, 31, 32, 61, 62]
    rows = [
        {"prompt": f"question {n}", "completion": texts[n % 2], "label": bool(n % 2) != (n in wrong)}
        for n in range(1, 101)
    ]
    data = engine.open(write(rows))
    data.judge(1, "good")
    data.judge(2, "bad")
    assert sorted(learned(data, budget=4)) == wrong[2:]


def test_a_tag_is_learned_from_the_rows_that_were_looked_at():
    data = engine.open(write(replies()))
    for number in (1, 2, 10, 20):
        data.judge(number, "good")
    data.tag([10, 20], "refusal")
    result = engine.active_sample(data, find="tags LIKE '%refusal%'", embed_model="tfidf", budget=8)
    assert sorted(row for row, _ in result.chosen) == REFUSALS[2:]
    assert "Learned from 2 rows for which tags LIKE '%refusal%', and 2 others." in result.summary


def test_saved_columns_and_fields_are_labels():
    rows = replies()
    rows[9]["feedback"] = rows[19]["feedback"] = {"stars": 1}
    data = engine.open(write(rows))
    save_column(data, "refuses", [0, 9, 19], [False, True, True])
    for condition in ("refuses = true", "refuses", "feedback.stars < 3"):
        assert sorted(learned(data, find=condition, budget=10)) == REFUSALS
    with pytest.raises(engine.InputError, match="no column refuse"):
        learned(data, find="refuse = true")
    with pytest.raises(engine.InputError, match="not a condition"):
        learned(data, find="feedback.stars")


def test_a_rubrics_answers_are_labels_and_close_their_rows():
    Path("data.rubric.yaml").write_text("questions:\n  - {name: refuses, type: yes_no}\n")
    data = engine.open(write(replies()))
    for number, answer in ((1, "no"), (10, "yes"), (20, "yes")):
        engine.review_answer(data, rows=[number], answers=[f"refuses={answer}"])
    assert sorted(learned(data, find="refuses = true", budget=8)) == REFUSALS[2:]


def test_a_large_file_is_ranked_in_a_stated_pool_that_learns_from_every_verdict():
    data = engine.open(write(replies()))
    for number in (10, 20, 30):
        data.judge(number, "bad")
    result = engine.active_sample(data, embed_model="tfidf", pool=20, budget=5)
    assert "Learned from 3 rows" in result.summary
    assert "a random 20 of the 97 unjudged rows" in result.summary
    pool = set(np.flatnonzero(np.isfinite(load_numbers(data, "review_rank"))) + 1)
    assert len(pool) == 20

    data.judge(result.chosen[0][0], "good")
    assert len(pool & set(learned(data, pool=20, budget=20))) == 19


def test_without_the_embedding_model_it_compares_words_and_says_so(monkeypatch):
    def missing(*_):
        raise SoupError("Embedding needs sentence-transformers.")

    monkeypatch.setattr("soup_tui.engine.inference.embeddings.embedder.require_extra", missing)
    data = engine.open(write(replies()))
    assert "It compares only words" in engine.active_sample(data).summary
    with pytest.raises(SoupError, match="needs sentence-transformers"):
        chosen(data, embed_model="another/model")


@pytest.mark.parametrize("rows", [[chat("", "")], [chat("q", "\ud800"), "{broken", {"text": "x"}]])
def test_tiny_and_broken_files_are_ranked(rows):
    assert 1 in learned(write(rows))


@pytest.mark.slow
def test_real_toxic_comments_are_found_in_under_half_the_reviews(shared):
    from benchmarks.active_learning import simulate, tasks
    from soup_tui.engine.inference.embeddings.embedder import DEFAULT_MODEL

    _, needed, at_random = simulate(tasks(shared)["toxic comments"], 0, DEFAULT_MODEL)
    assert needed < at_random / 2


# Models


@pytest.mark.slow
def test_a_language_model_ranks_by_the_loss_that_data_loss_gives(tiny_model):
    data = engine.open(write(replies()[:12]))
    result = engine.active_sample(data, run=tiny_model, budget=12)
    losses = engine.loss(data, model=tiny_model).losses
    assert result.measure == "loss"
    assert [row for row, _ in result.chosen] == sorted(losses, key=lambda row: -losses[row])


@pytest.mark.slow
def test_a_preference_run_ranks_pairs_by_its_margin(tiny_model):
    from tests.training import config, trained

    rows = [pair(f"What is {n} plus {n}?", f"It is {2 * n}.", "No idea.") for n in range(24)]
    write(rows)
    run = trained(config(tiny_model, "dpo", {"val_split": 0}))
    close = pair("What is 3 plus 3?", "It is 6.", "It is 8.")
    flipped = pair("What is 4 plus 4?", "No idea.", "It is 8.")
    data = engine.open(write([rows[0], flipped, close], "new.jsonl"))
    assert chosen(data, run=str(run.folder), budget=1) == [3]
    assert chosen(data, column="margin", order="lowest", budget=1) == [2]
