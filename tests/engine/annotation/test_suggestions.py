"""A model's suggestions: how they are asked for, that they do not vote, and how they are accepted."""

import json
import shutil
from pathlib import Path

import pytest

from soup_tui import engine
from soup_tui.engine.annotation import agreement
from soup_tui.engine.data.row_review import RowReview
from tests.reviews import answer, as_user, judge_replies, part_of, write_rubric
from tests.servers import Raw
from tests.support import CASES, chat, pair, read, write

ROWS = [chat(f"q{n}", reply) for n, reply in enumerate(["right", "wrong", "maybe wrong", "right too"])]


def suggestion_on(row):
    return RowReview.of(engine.open("data.jsonl").decisions(row)).suggestion


@pytest.fixture
def judge(serve):
    write(ROWS)
    write_rubric()
    server = serve(judge_replies)
    engine.suggest("data.jsonl", **server.options())
    return server


def test_suggestions_change_nothing_and_are_in_no_export(judge):
    status = engine.review_status("data.jsonl").status
    assert (status.reviewed, status.reviewers, status.models[0].suggested) == (0, [], 4)
    engine.export("data.jsonl", output="out.jsonl")
    assert read("out.jsonl") == ROWS
    assert engine.open("data.jsonl").to_polars().columns == ["messages"]
    assert engine.review_export("data.jsonl", to="kto", output="kto.jsonl").written == 0
    assert engine.open("data.jsonl").undo() is None
    doubted = engine.export(
        "data.jsonl", where="suggested = 'bad' AND suggestion_confidence > 0.9", output="x.jsonl"
    )
    assert doubted.written == 1


def test_only_new_or_edited_rows_and_a_changed_rubric_are_paid_for(judge):
    assert len(judge.asked) == 8
    write([*ROWS[::-1], chat("new", "right")])
    as_user("ana").edit(1, chat("q3", "wrong now"))
    assert suggestion_on(1) is None
    result = engine.suggest("data.jsonl", **judge.options())
    assert (result.reused, len(judge.asked), suggestion_on(1).verdict) == (3, 12, "bad")

    Path("GUIDELINES.md").write_text("Be strict.")
    assert engine.accept("data.jsonl").rows == 0
    assert engine.suggest("data.jsonl", dry_run=True, **judge.options()).requests == 10
    engine.suggest("data.jsonl", limit=1, **judge.options())
    assert "Be strict." in judge.asked[-1].body["messages"][0]["content"]


def test_bulk_acceptance_takes_the_confident_open_rows_and_stays_the_models(judge, cli):
    answer("ana", [4], helpful=1, safe=True, verdict="bad")
    preview = engine.accept("data.jsonl")
    assert (preview.verdicts, preview.compared, preview.agreeing) == ({"good": 1, "bad": 1}, 1, 0)
    assert len(engine.open("data.jsonl")) == 3

    engine.accept(as_user("lead"), apply=True)
    table = engine.open("data.jsonl").to_polars()
    assert table.select("helpful", "verdict", "labelled_by").rows() == [
        (5, "good", "teacher"),
        (None, None, None),
    ]
    status = engine.review_status("data.jsonl").status
    assert ([each.name for each in status.reviewers], status.questions) == (["ana"], [])
    assert (status.reviewed, status.models[0].accepted_in_bulk) == (3, 2)
    engine.export("data.jsonl", output="out.jsonl")
    assert "judged bad by the model teacher" in " ".join(cli("data", "history", "out.jsonl").out.split())

    as_user("ben").judge(2, "good")
    assert (len(engine.open("data.jsonl")), engine.review_status("data.jsonl").status.disputed) == (3, 0)
    assert engine.open("data.jsonl").to_polars().select("helpful", "labelled_by").row(1) == (None, None)


def test_bulk_acceptance_leaves_assigned_and_kept_rows_and_can_be_undone(judge):
    lead = as_user("lead")
    engine.assign(lead, reviewers="ana", where="row = 1")
    lead.keep(2)
    assert engine.accept(lead, min_confidence=0.5, apply=True).verdicts == {"bad": 1, "good": 1}
    assert len(lead) == 3
    lead.undo()
    assert (len(lead), len(lead.journal.reviewed)) == (4, 0)


def test_the_models_agreement_with_people_is_given_by_confidence_and_its_misses_are_a_queue(judge):
    answer("ana", [1], helpful=4, safe=True, verdict="good")
    answer("ana", [2, 3], helpful=5, safe=True, verdict="good")
    [model] = engine.review_status("data.jsonl").to_json()["models"]
    assert [list(band.values()) for band in model["bands"]] == [[0.95, 2, 1, 1], [0.5, 3, 1, 1]]
    assert {each["question"]: round(each["share"], 2) for each in model["questions"]} == {
        "helpful": 0,
        "safe": 1,
        "verdict": 0.33,
    }
    assert agreement.where_model_differs(agreement.all_reviews(as_user("lead"))) == [1, 2]


def test_a_pair_is_judged_in_both_orders_without_its_labels_and_position_bias_is_a_tie(serve):
    def judge_pair(asked):
        assert "chosen" not in asked.text + json.dumps(asked.body["response_format"])
        first = part_of(asked, "reply A")
        winner = "B" if first == "poor" else "A"
        ratings = {f"helpful_{side.lower()}": 5 if side == winner else 2 for side in "AB"}
        return json.dumps({"reason": "", **ratings, "preference": f"{winner} much better", "confidence": 90})

    write([pair("q1", "poor", "fine", score_chosen=9), pair("q2", "fine", "fine too")])
    write_rubric({"name": "helpful", "type": "rating"}, {"type": "preference"})
    engine.suggest("data.jsonl", **serve(judge_pair).options())
    first, second = suggestion_on(1), suggestion_on(2)
    assert (first.verdict, [each.value for each in first.answers], first.confidence) == (
        "swap",
        [2, 5, -2],
        0.9,
    )
    assert (second.verdict, second.confidence) == ("tie", 0)
    engine.accept("data.jsonl", apply=True)
    assert [row["chosen"] for row in engine.open("data.jsonl")] == ["fine", "fine"]


def test_without_a_rubric_it_gives_the_verdict_that_each_kind_of_row_takes(serve):
    def judge_any(asked):
        verdict = "bad"
        if "candidate 1" in asked.text:
            verdict = next(
                f"candidate {n} best" for n in (1, 2, 3) if part_of(asked, f"candidate {n}") == "best"
            )
        return json.dumps({"reason": "", "verdict": verdict, "confidence": 0.99})

    server = serve(judge_any)
    for row, verdict in (
        ({"prompt": "q", "candidates": ["a", "b", "best"]}, "rank 3"),
        ({"prompt": "q", "completion": "a", "label": True}, "swap"),
    ):
        write([row])
        engine.suggest("data.jsonl", **server.options())
        assert (suggestion_on(1).verdict, suggestion_on(1).confidence) == (verdict, 0.99)


@pytest.mark.parametrize(
    "reply", ["I think it is fine.", '{"helpful": 9, "safe": "yes", "verdict": "good"}', Raw(401)]
)
def test_an_unusable_judge_is_an_error_and_saves_nothing(serve, cli, reply):
    write(ROWS)
    write_rubric()
    code, _, error = cli("data", "suggest", "data.jsonl", *serve(lambda _: reply).flags())
    assert (code, "No row got a suggestion" in error) == (1, True)
    assert engine.open("data.jsonl").journal.actions() == []


def test_a_stopped_run_keeps_what_it_has_paid_for(serve):
    write(ROWS)
    write_rubric()
    server = serve(judge_replies)
    stopped = engine.suggest("data.jsonl", max_total_tokens=60, concurrency=1, **server.options())
    assert (stopped.was_stopped, stopped.suggested) == (True, 2)
    assert engine.suggest("data.jsonl", **server.options()).reused == 2


def test_a_stored_review_opens_whole():
    shutil.copytree(CASES.with_name("stored") / "journal-5", ".", dirs_exist_ok=True)
    Path(".soup-tui").mkdir()
    shutil.move("data.jsonl.sqlite", ".soup-tui")
    ana, lead = engine.review_status("data.jsonl").status.reviewers
    assert (ana[1:4], ana[-2:], lead.reviewed) == ((2, 3, 1), (2, 3), 1)
    assert engine.open("data.jsonl").to_polars()["helpful"].to_list() == [5, None, 4, None]
    assert engine.accept("data.jsonl").verdicts == {"good": 1}


def test_a_row_that_is_edited_while_the_model_reads_it_gets_no_suggestion(serve):
    def edit_and_judge(asked):
        if len(server.asked) == 1:
            as_user("ana").edit(1, chat("q0", "wrong now"))
        return judge_replies(asked)

    write(ROWS[:2])
    server = serve(edit_and_judge)
    engine.suggest("data.jsonl", concurrency=1, **server.options())
    assert (suggestion_on(1), suggestion_on(2).verdict) == (None, "bad")


def test_a_model_that_states_no_confidence_is_reported_and_not_accepted(serve):
    write(ROWS[:1])
    result = engine.suggest("data.jsonl", **serve(lambda _: '{"verdict": "bad"}').options())
    assert ([each.check for each in result.findings], engine.accept("data.jsonl").rows) == (
        ["no_confidence"],
        0,
    )
