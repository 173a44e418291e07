"""Dividing rows among reviewers, and what their lead then sees."""

from collections import Counter
from itertools import combinations, count
from types import SimpleNamespace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from soup_tui import engine
from soup_tui.engine.annotation.queue import next_open
from soup_tui.engine.core.decision import Change, Proposal, Verb
from soup_tui.engine.curation import dataset_journal
from soup_tui.engine.curation.review_index import ReviewIndex
from soup_tui.engine.data.history.decisions import decision_steps
from soup_tui.engine.data.history.snapshot import file_provenance
from tests.reviews import answer, as_user, open_rows, write_rubric
from tests.support import read, sums, write

NAMES = ["ana", "ben", "cy", "di"]
ACTS = [
    *((verb, name) for verb in (Verb.ASSIGN, Verb.UNASSIGN) for name in NAMES[:2]),
    *((Verb.JUDGE, verdict) for verdict in ("good", "bad")),
    *((verb, '{"verdict": "bad"}') for verb in (Verb.GOLD, Verb.ACCEPT)),
    *((verb, "") for verb in (Verb.FINISH, Verb.DROP, Verb.KEEP)),
    (Verb.ANSWER, "{}"),
    "undo",
]


def reviewer_status(name):
    return next(each for each in engine.review_status("data.jsonl").status.reviewers if each.name == name)


@settings(max_examples=15)
@given(st.integers(1, 60), st.integers(2, 4), st.sampled_from([0, 0.1, 0.5, 1]), st.integers(0, 9))
def test_every_row_is_assigned_with_even_loads_and_the_chosen_overlap(
    tmp_path_factory, rows, people, overlap, seed
):
    path = write(sums(rows), tmp_path_factory.mktemp("rows") / "data.jsonl")
    workspace = path.with_name("workspace")
    engine.assign(
        engine.open(path, workspace=workspace), reviewers=NAMES[:people], overlap=overlap, seed=seed
    )
    data = engine.open(path, workspace=workspace)
    data.load()
    own = [data.journal.reviews.assigned(name).tolist() for name in NAMES[:people]]
    reviews = Counter(position for positions in own for position in positions)
    shared = round(overlap * rows)
    assert sorted(reviews.values()) == [1] * (rows - shared) + [2] * shared
    assert max(map(len, own)) - min(map(len, own)) <= 2


def test_every_pair_of_reviewers_shares_some_rows():
    write(sums(60))
    engine.assign("data.jsonl", reviewers=NAMES, overlap=0.3)
    shared = [len(set(open_rows(one)) & set(open_rows(other))) for one, other in combinations(NAMES, 2)]
    assert (min(shared) >= 2, sum(shared)) == (True, 18)


def test_only_new_rows_are_assigned_and_in_the_order_asked_for():
    write([row | {"risk": number} for number, row in enumerate(sums(8), 1)])
    lead = as_user("lead")
    lead.judge(8, "good")
    lead.drop(7, "copy")
    engine.assign(lead, reviewers="ana", sort="risk", descending=True, limit=3)
    assert (as_user("ana").journal.reviews.assigned("ana") + 1).tolist() == [6, 5, 4]
    assert engine.assign(lead, reviewers="ana,ben", overlap=0).assigned == {"ana": 0, "ben": 3}
    assert "No row awaits" in engine.assign(lead, reviewers="ana").summary
    lead.undo()
    assert open_rows("ben") == []


def test_nobody_is_offered_a_row_that_is_reviewed_or_another_persons():
    write(sums(4))
    as_user("ana").judge(1, "good")
    engine.assign("data.jsonl", reviewers="ana", where="row = 2")
    assert [next_open(as_user(name), range(4), 0) for name in ("ana", "ben")] == [1, 2]
    assert next_open(as_user("ben"), range(4), 0, second_opinion=True) == 0

    engine.assign("data.jsonl", reviewers="ana", where="row = 1", again=True)
    assert open_rows("ana") == [1, 2]
    as_user("ana").judge(1, "good")
    assert open_rows("ana") == [2]


def test_the_open_rows_of_someone_who_leaves_go_to_those_who_lack_them():
    write(sums(6))
    engine.assign("data.jsonl", reviewers="ana,ben", overlap=1)
    as_user("ana").judge(1, "good")
    as_user("ben").judge(2, "good")
    result = engine.assign("data.jsonl", release="ana", reviewers="ben,cy")
    assert (result.released, open_rows("ana"), open_rows("cy")) == (5, [], [2, 3, 4, 5, 6])
    assert reviewer_status("ana")[1:4] == (1, 1, 0)


def test_a_reviewer_is_scored_against_the_leads_answers_and_does_not_overturn_them():
    write(sums(12))
    write_rubric()
    answer("lead", [1, 2], helpful=5, safe=True, verdict="good")
    result = engine.assign(as_user("lead"), reviewers="ana,ben", overlap=0, gold_reviewer="lead")
    assert (result.gold, result.assigned) == (2, {"ana": 7, "ben": 7})
    answer("ana", [1, 2], helpful=5, safe=True, verdict="good")
    answer("ben", [1, 2], helpful=5, safe=False, verdict="bad")
    assert [reviewer_status(name)[-2:] for name in ("ana", "ben", "lead")] == [(6, 6), (2, 6), (0, 0)]
    assert (len(engine.open("data.jsonl")), engine.review_status("data.jsonl").status.disputed) == (12, 0)
    engine.review_export("data.jsonl", to="sft", output="good.jsonl")
    provenance = read("good.jsonl")[0]["provenance"]
    assert (provenance["reviewers"], provenance["answers"]["safe"]) == (["ana", "lead"], True)


def test_the_history_keeps_others_opinions_until_a_reviewer_is_done(cli):
    write(sums(1))
    write_rubric()
    engine.assign("data.jsonl", reviewers="ana,ben", overlap=1)
    answer("ana", [1], helpful=1, safe=True, verdict="bad")
    assert "bad" not in cli("data", "history", "data.jsonl", "--author", "ben").out
    answer("ben", [1], helpful=5, safe=True, verdict="good")
    history = cli("data", "history", "data.jsonl", "--author", "ben").out
    assert ("bad" in history, "{" in history) == (True, False)
    with pytest.raises(engine.InputError, match="spells Ben as ben"):
        engine.assign("data.jsonl", reviewers="Ben")


def test_known_answers_may_be_in_a_field_and_change_nothing_by_themselves():
    labels = ["Bad", True, None, ""]
    write([row | {"truth": label} for row, label in zip(sums(4), labels, strict=True)])
    assert engine.assign("data.jsonl", reviewers="ana", gold_field="truth").gold == 2
    assert len(engine.open("data.jsonl")) == 4
    for row in (1, 2):
        as_user("ana").judge(row, "good")
    assert (reviewer_status("ana")[-2:], len(engine.open("data.jsonl"))) == ((1, 2), 3)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({}, "Name the reviewers"),
        ({"reviewers": "ana,Ana"}, "twice"),
        ({"reviewers": "ana,ben", "reviews": 3}, "more than the number"),
        ({"reviewers": "ana", "gold_rows": 3}, "needs `gold_reviewer`"),
        ({"reviewers": "ana", "gold_reviewer": "lead"}, "lead has reviewed no row"),
        ({"reviewers": "ana", "gold_field": "truht"}, "did you mean truth"),
        ({"reviewers": "ana", "gold_field": "truth"}, 'In row 1, truth is “so-so”, but .* "good", "bad"'),
        ({"release": "ana"}, "No open row is assigned to ana"),
    ],
)
def test_what_cannot_be_assigned_says_why_and_saves_nothing(options, cause):
    write([row | {"truth": "so-so"} for row in sums(3)])
    with pytest.raises(engine.InputError, match=cause):
        engine.assign("data.jsonl", **options)
    assert engine.open("data.jsonl").journal.actions() == []


def test_pace_leaves_out_breaks(monkeypatch, cli):
    write(sums(12))
    times = (1_800_000_000 + 10 * step + 5000 * (step > 6) for step in count())
    monkeypatch.setattr(dataset_journal, "time", SimpleNamespace(time=times.__next__))
    engine.assign("data.jsonl", reviewers="ana")
    ana = as_user("ana")
    for row in range(1, 11):
        ana.judge(row, "good")
    assert reviewer_status("ana").rows_per_hour == pytest.approx(360)
    assert "ana 10 10 of 12 360" in " ".join(cli("data", "review", "status", "data.jsonl").out.split())


def test_an_assignment_is_no_step_of_a_recipe_or_of_the_files_history():
    write(sums(3))
    engine.assign("data.jsonl", reviewers="ana", where="turns = 2")
    assert engine.open("data.jsonl").journal.actions()[0].step.repeat is None
    engine.export("data.jsonl", output="out.jsonl")
    assert [step.operation for step in file_provenance(engine.open("out.jsonl")).steps] == ["export"]
    assert decision_steps(engine.open("data.jsonl").journal) == []


@settings(max_examples=12)
@given(st.lists(st.tuples(st.sampled_from(NAMES[:2]), st.integers(1, 4), st.sampled_from(ACTS)), max_size=25))
def test_the_index_that_is_patched_at_each_key_equals_one_built_afresh(tmp_path_factory, acts):
    def contents(index):
        per_reviewer = (index.completions, index.completed, index.open_assignments)
        arrays = [index.reviewed, index.reserved, index.dropped_outside_review, index.gold]
        return [
            each.tolist() for each in (*arrays, *(method(name) for method in per_reviewer for name in NAMES))
        ]

    folder = tmp_path_factory.mktemp("rows")
    data = engine.open(write(sums(4), folder / "data.jsonl"), workspace=folder / "workspace")
    for name, row, act in acts:
        data.journal.author = name
        if act == "undo":
            data.journal.undo(quickly=True)
        else:
            data.apply(Proposal("act", [Change(row, *act)]), quickly=True)
        assert contents(data.journal.reviews) == contents(ReviewIndex(data.journal.row_states))
