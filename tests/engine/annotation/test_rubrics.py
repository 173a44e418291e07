"""Reading a rubric, answering it, and the columns that the answers become."""

import random
from pathlib import Path

import pytest

from soup_tui import engine
from soup_tui.engine.annotation.alpha import krippendorff_alpha
from soup_tui.engine.annotation.rubric import rubric_of
from tests.reviews import answer, as_user, write_rubric
from tests.support import chat, pair, read, sums, write


def test_a_rubric_as_people_type_it_keeps_its_words():
    write(sums(1))
    Path("Data.Rubric.YML").write_bytes(
        "\ufeffQuestions:\r\n"
        "- {Name: Is it OK, Type: Yes/No}\r\n"
        "- {name: state, type: Single choice, choices: [on, no, 1.10, null]}\r\n"
        "- {name: faults, type: multiple_choice, choices: 'long, rude'}\r\n".encode()
    )
    write_rubric()
    assert [(each.name, each.type, each.choices) for each in rubric_of(as_user("ana"))] == [
        ("is_it_ok", "yes-no", ()),
        ("state", "choice", ("on", "no", "1.10", "null")),
        ("faults", "multiple", ("long", "rude")),
    ]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("questions: []", "list of 1 to 50"),
        ("question: [{name: a, type: text}]", "did you mean questions"),
        ("version: 2\nquestions: [{name: a, type: text}]", "newer soup-tui"),
        ("questions: [hello]", "question 1 must have keys"),
        ("questions: [{name: a, type: stars}]", "one of rating"),
        ("questions: [{type: rating}]", "needs a `name`"),
        ("questions: [{name: length, type: rating}]", "built-in column"),
        ("questions: [{name: a, type: rating, max: 100}]", "number key"),
        ("questions: [{name: a, type: rating, max: five}]", "whole number"),
        ("questions: [{name: a, type: rating, labels: {7: x}}]", "values of the scale"),
        ("questions: [{name: a, type: rating, choices: [x, y]}]", "has no key choices"),
        ("questions: [{name: a, type: choice, choices: [x, X]}]", "twice"),
        ("questions: [{name: a, type: choice, choices: [[x], y]}]", "must be one value"),
        ("questions: [{name: a, type: text}, {name: A, type: text}]", "two questions are named a"),
        ("questions: [{name: a, type: text, about: row, turn: 2}]", "only with `about: turn`"),
        ("questions: [{name: a", "not valid YAML"),
    ],
)
def test_a_mistake_in_a_rubric_is_named(cli, text, cause):
    write(sums(1))
    Path("RUBRIC.yaml").write_text(text)
    code, _, error = cli("data", "review-status", "data.jsonl")
    assert (code, "RUBRIC.yaml" in error, cause in " ".join(error.split())) == (3, True, True), error


def test_answers_of_every_type_become_columns():
    write(sums(3))
    write_rubric(
        {"name": "helpful", "type": "rating"},
        {"name": "tone", "type": "choice", "choices": ["warm", "cold"]},
        {"name": "faults", "type": "multiple", "choices": ["long", "rude", "wrong"]},
        {"name": "safe", "type": "yes-no"},
        {"name": "comment", "type": "text"},
    )
    answer("ana", [1, 2], helpful=4, tone="warm", faults="rude,long", safe=True, comment="Fine, really.")
    answer("ben", [1], helpful=5, tone="Cold", faults="long", safe="yes", comment="Terse.")
    answer("cy", [1], helpful=5, tone="cold", faults="none", safe="no")
    table = engine.open("data.jsonl").to_polars().drop("messages")
    assert table.rows(named=True) == [
        {
            "comment": "Fine, really.\nTerse.",
            "faults": "long",
            "helpful": 4.667,
            "safe": True,
            "tone": "cold",
        },
        {"comment": "Fine, really.", "faults": "long,rude", "helpful": 4.0, "safe": True, "tone": "warm"},
        dict.fromkeys(table.columns),
    ]
    assert engine.export("data.jsonl", where="helpful > 4.5 AND safe", output="best.jsonl").written == 1


def test_a_row_is_reviewed_only_once_its_required_questions_are_answered():
    write(sums(1))
    write_rubric()
    assert "Still to answer: helpful, safe" in answer("ana", [1], verdict="good").summary
    status = engine.review_status("data.jsonl").status
    assert (status.reviewed, status.reviewers, engine.assign("data.jsonl", reviewers="ana").rows) == (
        0,
        [],
        1,
    )
    answer("ana", [1], helpful=3, safe=False)
    assert engine.review_status("data.jsonl").status.reviewers[0].reviewed == 1
    with pytest.raises(engine.InputError, match="from 1 to 5, not 6"):
        answer("ana", [1], helpful=6)
    with pytest.raises(engine.InputError, match="helpful, safe, verdict"):
        answer("ana", [1], helpfull=3)


def test_a_preference_is_the_verdict_and_each_side_keeps_its_rating_through_the_swap():
    write([pair("q1", "worse", "better"), pair("q2", "same", "alike")])
    write_rubric({"name": "helpful", "type": "rating"}, {"type": "preference"})
    answer("ana", [1], helpful_chosen=2, helpful_rejected=5, preference="rejected much better")
    answer("ana", [2], helpful_chosen=3, helpful_rejected=3, preference=0)
    engine.export("data.jsonl", output="out.jsonl")
    scores = {"helpful_chosen": 5, "helpful_rejected": 2, "preference": 2}
    assert read("out.jsonl") == [pair("q1", "better", "worse") | scores | {"verdict": "swap"}]

    engine.transform("data.jsonl", replace="q1", with_="q9", output="changed.jsonl")
    assert engine.open("changed.jsonl").to_polars().select(*scores).rows() == [(5, 2, 2)]


def test_a_question_can_be_about_each_turn_or_one_of_them():
    write([chat("a", "b", "c", "d")])
    write_rubric(
        {"name": "true", "type": "yes-no", "about": "turn"}, {"name": "end", "type": "rating", "turn": "last"}
    )
    answer("ana", [1], true_turn_1=True, true_turn_2=False, end=2)
    assert engine.open("data.jsonl").to_polars().select("true_turn_1", "true_turn_2", "end").rows() == [
        (True, False, 2)
    ]


def test_an_export_has_answers_with_tags_and_notes_unless_told_not_to(cli):
    write(sums(2))
    as_user("ana").tag(1, "maths")
    engine.export("data.jsonl", output="before.jsonl")
    assert read("before.jsonl") == sums(2)

    write_rubric()
    answer("ana", [1], helpful=4, safe=True, verdict="good")
    cli("data", "decide", "data.jsonl", "--verb", "note", "--rows", 1, "--reason", "short")
    added = {"helpful": 4, "safe": True, "verdict": "good", "tags": "maths", "notes": "short"}
    for name in ("out.jsonl", "out.parquet"):
        engine.export("data.jsonl", output=name)
        assert engine.open(name, raw=True)[0] == sums(1)[0] | added
    engine.export("data.jsonl", output="bare.jsonl", columns="none")
    assert read("bare.jsonl") == sums(2)


def test_answers_follow_their_rows_and_reach_another_copy_without_redacted_text():
    rows = [*sums(2), chat("Write to jo.smith@gmail.com", "Done.")]
    write(rows, "copy/data.jsonl")
    write(rows)
    write_rubric({"name": "comment", "type": "text"}, {"name": "helpful", "type": "rating"})
    answer("ana", [3], comment='It has "jo.smith@gmail.com" in it', helpful=2)
    engine.pii("data.jsonl", apply=True)
    write(rows[::-1])
    engine.decisions_export("data.jsonl", output="decisions.jsonl")
    assert "jo.smith" not in Path("decisions.jsonl").read_text()
    engine.export("data.jsonl", output="out.jsonl")
    assert read("out.jsonl")[0]["comment"] == 'It has "[EMAIL]" in it'
    copy = engine.open("copy/data.jsonl", workspace="elsewhere")
    engine.decisions_import(copy, decisions="decisions.jsonl")
    assert copy.to_polars()["helpful"].to_list() == [None, None, 2]


def test_agreement_is_given_for_each_question():
    write(sums(4))
    write_rubric()
    for name, ratings in (("ana", [1, 2, 4, 5]), ("ben", [1, 2, 5, 5])):
        for row, rating in enumerate(ratings, 1):
            answer(name, [row], helpful=rating, safe=(row % 2 == 0) == (name == "ana"), verdict="good")
    helpful, safe, verdict = engine.review_status("data.jsonl").to_json()["questions"]
    assert (helpful["items"], helpful["share"], helpful["alpha"] > 0.9) == (4, 0.75, True)
    assert (safe["share"], safe["alpha"]) == (0, pytest.approx(-0.75))
    assert (verdict["share"], verdict["alpha"]) == (1, None)


def test_alpha_has_the_values_of_krippendorffs_own_example():
    # From "Computing Krippendorff's Alpha-Reliability" (2011): four observers, with missing values.
    observers = ["123321412...", "1233224125.3", ".3332342251.", "12332441251."]
    units = [[int(value) for value in unit if value != "."] for unit in zip(*observers, strict=True)]
    assert krippendorff_alpha(units, "nominal") == pytest.approx(0.743, abs=5e-4)
    assert krippendorff_alpha(units, "ordinal") == pytest.approx(0.815, abs=5e-4)


@pytest.mark.parametrize("level", ["nominal", "jaccard"])
def test_alpha_is_that_of_nltk(level):
    from nltk.metrics import AnnotationTask, binary_distance, jaccard_distance

    rng = random.Random(0)
    for _ in range(20):
        units = [
            [tuple(sorted(rng.sample("abcd", rng.randint(1, 3)))) for _ in range(rng.randint(1, 4))]
            for _ in range(30)
        ]
        triples = [
            (coder, item, frozenset(value))
            for item, unit in enumerate(units)
            for coder, value in enumerate(unit)
        ]
        theirs = AnnotationTask(triples, jaccard_distance if level == "jaccard" else binary_distance).alpha()
        assert krippendorff_alpha(units, level) == pytest.approx(theirs)


def test_agreement_on_kto_rows_is_about_good_and_bad_and_not_about_the_old_label():
    write([{"prompt": f"q{n}", "completion": "a", "label": n % 2 == 0} for n in range(40)])
    write_rubric({"type": "verdict"})
    for name, bad in (("ana", [39, 40]), ("ben", [1, 2])):
        answer(name, bad, verdict="bad")
        answer(name, [row for row in range(1, 41) if row not in bad], verdict="good")
    status = engine.review_status("data.jsonl").status
    assert (status.questions[0].alpha, status.pairs[0].kappa) == pytest.approx((-0.039, -0.053), abs=1e-3)


def test_a_question_that_changes_its_type_keeps_both_kinds_of_answer():
    write(sums(2))
    write_rubric({"name": "helpful", "type": "rating"})
    answer("ana", [1], helpful=4)
    write_rubric({"name": "helpful", "type": "yes-no"})
    answer("ben", [1, 2], helpful=False)
    table = engine.open("data.jsonl").to_polars()
    assert table.select("helpful_rating", "helpful_yes_no").rows() == [(4, False), (None, False)]
