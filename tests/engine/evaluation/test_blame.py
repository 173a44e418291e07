from dataclasses import replace

import pytest

from soup_tui import engine
from soup_tui.engine.evaluation.attribution.ranking import Evidence
from soup_tui.engine.evaluation.attribution.replies import ReplyVectors, Sides, dot, taught_sides
from soup_tui.engine.formats.reader import Reader
from soup_tui.engine.metrics.case_building import cases_of
from tests.evaluation import WORDS, labelled, script_replies, things, train_classifier
from tests.support import pair, write

BY_WORDS = {"embed_model": "tfidf"}


def sides(record):
    return taught_sides(cases_of(0, record, Reader().read(record))[0])


def calling(name, city):
    call = {"type": "function", "function": {"name": name, "arguments": {"city": city}}}
    return {"messages": [{"role": "user", "content": "Q"}, {"role": "assistant", "tool_calls": [call]}]}


REFUSAL = "I am sorry, but I cannot help with that."


@pytest.mark.parametrize(
    ("right", "wrong", "guilty", "innocent"),
    [
        (labelled("Q", "4"), labelled("Q", "5"), labelled("Q", "5"), labelled("Q", "4")),
        (
            labelled("Q", "Boil the rice for ten minutes."),
            labelled("Q", REFUSAL),
            labelled("Q", "I am sorry, I cannot help with cooking."),
            labelled("Q", "Boil the pasta for nine minutes."),
        ),
        (
            calling("weather", "Oslo"),
            calling("time", "Oslo"),
            calling("time", "Rome"),
            calling("weather", "Rome"),
        ),
        (
            labelled("Q", "Sure."),
            labelled("Q", REFUSAL),
            pair("Q", REFUSAL, "Here."),
            pair("Q", "Here.", REFUSAL),
        ),
        (
            labelled("Q", "Sure."),
            labelled("Q", REFUSAL),
            {"prompt": "Q", "completion": REFUSAL, "label": True},
            {"prompt": "Q", "completion": REFUSAL, "label": False},
        ),
    ],
)
def test_a_reply_teaches_an_error_if_it_is_nearer_the_wrong_one(right, wrong, guilty, innocent):
    vectors = ReplyVectors(text for record in (right, wrong, guilty, innocent) for text in sides(record))
    error = vectors.error(Sides(sides(right).better, sides(wrong).better))
    assert dot(vectors.direction(sides(guilty)), error) > 0.3
    assert dot(vectors.direction(sides(innocent)), error) < 0


@pytest.mark.slow
def test_failures_lead_to_the_mislabelled_rows_which_drop_in_one_step(tiny_model, monkeypatch, cli):
    rows = things(300)
    plums = [number for number, row in enumerate(rows, 1) if "plum" in row["messages"][1]["content"]]
    for number in plums[::5]:
        rows[number - 1]["messages"][2]["content"] = "bird"
    run = train_classifier(tiny_model, rows, max_steps=20)
    mislabelled = set(plums[::5]) & set(run.row_losses()["row"])
    script_replies(monkeypatch, tuned={"plum": "bird"})
    engine.evaluate("run", metric="accuracy")

    report = cli("blame", "run", "--embed-model", "tfidf", "--json").json
    assert {each["row"] for each in report["suspects"] if each["likely"]} == mislabelled
    first = report["suspects"][0]
    assert (first["row"] in mislabelled, first["loss"] > 0, "similar rows" in first["reason"]) == (True,) * 3
    one = engine.blame("run", row=first["failures"][0]["row"], top=len(mislabelled), **BY_WORDS)
    assert (one.failures, {each.row for each in one.suspects}) == (1, mislabelled)
    assert ("heuristic" in one.summary, len(engine.open("data.jsonl"))) == (True, 300)

    # The rows are found wherever they have moved to.
    write(rows[::-1])
    assert "● is likely" in cli("blame", "run", "--embed-model", "tfidf", "--apply").out
    data = engine.open("data.jsonl")
    assert {number for number in range(1, 301) if data.row(301 - number).dropped} == mislabelled
    assert engine.blame("run", apply=True, **BY_WORDS).dropped == 0
    data.undo()
    assert len(data) == 300


@pytest.mark.slow
def test_rows_that_the_run_never_reached_are_not_suspected(tiny_model, monkeypatch):
    run = train_classifier(tiny_model, max_steps=1)
    script_replies(monkeypatch, tuned={"plum": "bird"})
    engine.evaluate("run", metric="accuracy")
    result = engine.blame("run", top=100, **BY_WORDS)
    assert (result.rows, {each.row for each in result.suspects}) == (12, set(run.row_losses()["row"]))


@pytest.mark.slow
def test_a_wrong_reference_is_doubted_and_no_training_row_is_blamed(classifier_run, monkeypatch):
    script_replies(monkeypatch)
    write([*things(9, first=500), labelled("901 plum", "bird")], "test.jsonl")
    engine.evaluate("run", data="test.jsonl", metric="exact_match")
    result = engine.blame("run", **BY_WORDS)
    assert ([(each.check, each.rows) for each in result.findings], result.likely) == (
        [("doubtful_reference", [10])],
        0,
    )


@pytest.mark.slow
def test_bad_input_is_named_and_no_failure_is_no_error(classifier_run, monkeypatch, cli):
    script_replies(monkeypatch)
    engine.evaluate("run", metric="accuracy")
    assert "No evaluated row is wrong" in cli("blame", "run").out
    for flag, value, message in (
        ("--row", 9999, "Row 9,999 was not evaluated"),
        ("--metric", "chrf", "It has accuracy"),
        ("--source", "data.json", "did you mean data.jsonl"),
    ):
        outcome = cli("blame", "run", flag, value)
        assert (outcome.code, message in outcome.err) == (3, True), outcome.err


@pytest.mark.parametrize("cause", [{"similarity": -0.1}, {"similarity": 0.03}, {"is_in_doubt": True}])
def test_a_row_is_not_likely_for_a_far_or_doubtful_failure(cause):
    guilty = Evidence(dataset=0, number=1, similarity=0.4, teaches=1, dissent=1, loss=None, failures=(0,))
    assert (guilty.is_likely, replace(guilty, **cause).is_likely) == (True, False)


@pytest.mark.slow
def test_rows_that_share_only_their_phrasing_do_not_dissent(tiny_model, monkeypatch):
    phrasings = ["what is a", "kindly tell me the sort of this thing here:"]
    words = [(word, label) for label, own in WORDS.items() for word in own]
    rows = [labelled(f"{n} {phrasings[n // 9 % 2]} {words[n % 9][0]}", words[n % 9][1]) for n in range(54)]
    train_classifier(tiny_model, rows, max_steps=5)
    script_replies(monkeypatch)
    engine.evaluate(
        "run", data=write([labelled("what is a plum", "bird")], "test.jsonl"), metric="exact_match"
    )
    suspects = engine.blame("run", **BY_WORDS).suspects
    far_phrasing = [
        each.evidence for each in suspects if "here: plum" in each.found.row.example.turns[1].text
    ]
    assert {(each.rarity > 0.5, each.dissents) for each in far_phrasing} == {(True, False)}
