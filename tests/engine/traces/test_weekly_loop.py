"""Decisions on one week's traces follow them into the next export, however that is ingested."""

import shutil

import pytest

from soup_tui import engine
from soup_tui.engine.core.decision import Change, Proposal, Verb
from tests.engine.traces.weeks import (
    DOMAIN,
    SHAPES,
    call,
    email,
    export,
    is_bad,
    number_of,
    score,
    with_reply,
)
from tests.support import chat, read, write

WAYS = {
    "replace": lambda week: {"output": "traces.jsonl", "force": True},
    "new file": lambda week: {"output": f"week{week}.jsonl"},
    "append": lambda week: {"output": "traces.jsonl", "append": True},
}


def review(path, calls):
    """Judge these calls, and edit, tag and annotate some of them."""
    data = engine.open(path, author="ana")
    changes = []
    for row_number, row in enumerate(read(path), 1):
        n = number_of(row)
        if n not in calls:
            continue
        if n % 7 == 0 and not is_bad(n):
            data.edit(row_number, with_reply(row, f"Edited {n}."))
        if n % 4 == 0:
            changes += [Change(row_number, Verb.TAG, f"tag {n}"), Change(row_number, Verb.NOTE, f"note {n}")]
        changes.append(Change(row_number, Verb.JUDGE, "bad" if is_bad(n) else "good"))
    data.apply(Proposal("review", changes))


def expected(n):
    verdict = ["bad" if is_bad(n) else "good"]
    edit = [""] if n % 7 == 0 and not is_bad(n) else []
    return sorted(verdict + edit + ([f"tag {n}", f"note {n}"] if n % 4 == 0 else []))


def check(path, reviewed):
    """Assert that each reviewed call has its own decisions, and that no other call has any."""
    data = engine.open(path)
    rows = [data.row(row_number) for row_number in range(1, len(read(path)) + 1)]
    found = {
        number_of(row.record): sorted(each.reason for each in data.decisions(row.number)) for row in rows
    }
    assert found == {n: expected(n) if n in reviewed else [] for n in found}
    assert not data.unmatched()
    records = {number_of(row.record): row.record for row in rows}
    edited = [n for n in records if n in reviewed and "" in expected(n)]
    assert [records[n]["output"] for n in edited] == [f"Edited {n}." for n in edited]
    return records


@pytest.mark.parametrize("way", WAYS)
@pytest.mark.parametrize("redacts", [(False, False), (True, True), (False, True)], ids=str)
@pytest.mark.parametrize("shape", SHAPES)
def test_no_decision_is_lost_over_three_weeks(shape, redacts, way):
    weeks = [range(60), range(40, 100), range(45, 150)]
    reviewed = set()
    for week, calls in enumerate(weeks):
        options = WAYS[way](week)
        redact = redacts[min(week, 1)]
        rated = [n for n in calls if n % 5 == 0 or n in reviewed]
        engine.ingest(export(shape, calls, rated), redact=redact, **options)
        records = check(options["output"], reviewed)
        assert set(records) == set(range(calls.stop) if way == "append" else calls)
        # A thumb that came late shows, on edited rows too.
        assert all(records[n]["signal"] == ("thumbs_down" if is_bad(n) else "thumbs_up") for n in rated)
        assert (DOMAIN in str(records)) != redact
        review(options["output"], set(calls) - reviewed)
        reviewed |= set(calls)


@pytest.mark.parametrize("shape", ["log with counters", "log with short ids"])
def test_appending_keeps_the_decisions_of_a_log_that_numbers_its_calls(shape):
    engine.ingest(export(shape, range(10)), redact=True)
    review("traces.jsonl", range(10))
    engine.ingest(export(shape, range(5, 15), range(5, 15)), append=True)
    assert len(check("traces.jsonl", range(10))) == 15


@pytest.mark.parametrize("way", WAYS)
def test_a_week_that_does_not_overlap_gets_no_decision_and_blocks_nothing(way):
    engine.ingest(export("langfuse", range(30)), **WAYS[way](0))
    review(WAYS[way](0)["output"], range(30))
    engine.ingest(export("langfuse", range(30, 60)), **WAYS[way](1))
    assert len(check(WAYS[way](1)["output"], range(30))) >= 30


def test_one_shared_trace_carries_its_verdict_to_another_folder():
    engine.ingest(export("langsmith", range(20)), output="a/traces.jsonl")
    review("a/traces.jsonl", range(20))
    engine.ingest(export("langsmith", range(19, 60)), output="b/traces.jsonl")
    assert len(check("b/traces.jsonl", range(20))) == 41


def test_an_export_that_was_opened_first_still_gives_every_call():
    engine.ingest(export("langfuse", range(20)))
    review("traces.jsonl", range(20))
    assert len(engine.open(export("langfuse", range(30), name="next.jsonl"))) == 20
    engine.ingest("next.jsonl", output="week2.jsonl")
    assert len(check("week2.jsonl", range(20))) == 30


def test_the_decisions_on_a_copied_export_reach_its_ingested_rows():
    engine.open(export("langfuse", range(4))).drop(2)
    engine.ingest(shutil.copy("export.jsonl", "copy.jsonl"))
    assert list(map(number_of, engine.open("traces.jsonl"))) == [0, 2, 3]


def test_concatenated_weeks_have_the_verdict_on_both_copies_of_a_call():
    engine.ingest(export("langfuse", range(20)))
    review("traces.jsonl", range(20))
    engine.ingest(export("langfuse", range(10, 50), range(50)), output="next.jsonl")
    both = engine.open(write([*read("traces.jsonl"), *read("next.jsonl")], "both.jsonl"))
    assert [n for n in map(number_of, both) if is_bad(n)] == list(range(30, 40))


def test_calls_that_get_new_ids_keep_their_decisions():
    engine.ingest(export("log", range(10)))
    engine.open("traces.jsonl").drop(2)
    write([row | {"trace_id": row["trace_id"][::-1]} for row in read("traces.jsonl")], "traces.jsonl")
    assert 1 not in map(number_of, engine.open("traces.jsonl"))


def test_a_test_split_keeps_the_traces_that_training_dropped_for_being_in_it():
    engine.ingest(export("langfuse", range(10)), output="train.jsonl")
    write(read("train.jsonl")[:3], "test.jsonl")
    engine.open("train.jsonl").tag([1, 5], "seen")
    engine.dedup("train.jsonl", against="test.jsonl", threshold=1, apply=True)
    write(read("test.jsonl"), "test.jsonl")
    assert (len(engine.open("test.jsonl")), len(engine.open("train.jsonl"))) == (3, 7)


def test_short_ids_that_start_again_are_other_calls_but_survive_a_redaction():
    engine.ingest(export("log with short ids", range(10)))
    engine.open("traces.jsonl").judge(2, "bad")
    engine.ingest("export.jsonl", redact=True, force=True)
    assert 1 not in map(number_of, engine.open("traces.jsonl"))
    other = [{"id": f"c{n}", "prompt": f"Where is comet {n}?", "response": "In orbit."} for n in range(10)]
    engine.ingest(write(other), force=True)
    assert (len(engine.open("traces.jsonl")), engine.open("traces.jsonl").unmatched()) == (10, [])


@pytest.mark.parametrize("way", WAYS)
def test_an_edit_brings_back_no_personal_data_and_hides_no_late_thumb(way):
    commented = call("log", 1) | {"feedback": {"comment": "Rude.", "thumbs": 1}}
    engine.ingest(write([commented]), **WAYS[way](0))
    data = engine.open(WAYS[way](0)["output"])
    edited = with_reply(data[0], f"I will write to {email(1)}.")
    data.edit(
        1, edited | {"feedback": {"comment": "", "thumbs": 1}, "metadata": edited["metadata"] | {"a": 1}}
    )
    late = commented | {"feedback": {"comment": "Rude.", "thumbs": 0}}
    engine.ingest(write([late]), redact=True, **WAYS[way](1))
    [row] = engine.open(WAYS[way](1)["output"]).to_polars(columns=False).to_dicts()
    assert DOMAIN not in str(row)
    assert (row["output"], row["signal"]) == ("I will write to [EMAIL].", "thumbs_down")
    assert row["feedback"] == {"comment": "", "thumbs": 0}
    assert row["metadata"] == read(WAYS[way](1)["output"])[0]["metadata"] | {"a": 1}


def test_relinking_an_edit_to_a_redacted_row_brings_back_no_personal_data():
    data = engine.open(write([chat(f"I am {email(1)} and my bell is broken.", "Pity."), chat("Hi", "Hello")]))
    data.edit(1, with_reply(data[0], "Bring it in."))
    write([chat("I am [EMAIL] and my bell is broken.", "Pity."), chat("Hi", "Hello")])
    engine.relink("data.jsonl", apply=True)
    assert engine.open("data.jsonl")[0] == chat("I am [EMAIL] and my bell is broken.", "Bring it in.")


def test_a_large_transform_outlasts_late_feedback():
    calls = range(2100)
    engine.ingest(export("log", calls), output="traces.jsonl")
    engine.transform("traces.jsonl", replace="bicycle", with_="bike", apply=True)
    engine.ingest(export("log", range(2050, 2110), thumbs=calls), output="traces.jsonl", append=True)
    engine.export("traces.jsonl", output="out.jsonl")
    row = read("out.jsonl")[2060]
    assert ("My bike" in row["prompt"], row["signal"]) == (True, "thumbs_up")


def test_a_logs_reward_scores_are_kept_for_active_sampling():
    logged = [call("log", n) | {"rm_score": score} for n, score in enumerate((0.9, 0.5, 0.2))]
    engine.ingest(write(logged), output="traces.jsonl")
    assert [row for row, _ in engine.active_sample("traces.jsonl").chosen] == [2, 3, 1]


def test_calls_whose_ids_are_made_from_addresses_stay_apart_after_redaction():
    for name, thumb in (("ann", 1), ("bob", 0), ("ann", 1)):
        logged = {"id": f"{name}@{DOMAIN}/turn-1", "prompt": "Hours?", "response": "9 to 5", "thumbs": thumb}
        engine.ingest(write([logged]), output="traces.jsonl", append=True, redact=True)
    rows = read("traces.jsonl")
    assert ([row["signal"] for row in rows], DOMAIN in str(rows)) == (["thumbs_up", "thumbs_down"], False)


@pytest.mark.parametrize(("shape", "field"), [("langfuse", "timestamp"), ("langsmith", "created_at")])
def test_of_a_users_thumbs_the_latest_counts_whatever_their_order(shape, field):
    thumbs = [
        score(shape, 0, value) | {field: f"2026-09-0{day}T10:00:00Z"} for value, day in ((0, 9), (1, 1))
    ]
    engine.ingest(write([call(shape, 0), *thumbs]), output="traces.jsonl")
    assert read("traces.jsonl")[0]["signal"] == "thumbs_down"


def test_a_placeholder_in_a_template_does_not_make_a_file_count_as_redacted():
    replies = ["Mail [EMAIL].", f"Mail {email(1)}."]
    engine.ingest(
        write([call("log", 2 * n) | {"response": text} for n, text in enumerate(replies)]), output="t.jsonl"
    )
    earlier = read("t.jsonl")
    write(earlier[::-1], "t.jsonl")
    engine.ingest(export("log", [4]), output="t.jsonl", append=True)
    assert read("t.jsonl")[:2] == earlier[::-1]


def test_a_note_does_not_bring_back_what_a_later_ingest_redacted():
    engine.ingest(export("log", [1]), output="traces.jsonl")
    engine.decide("traces.jsonl", verb="note", rows=[1], reason=f"wrote to {email(1)}")
    engine.open("traces.jsonl").judge(1, "good")
    engine.ingest(export("log", [1, 2]), output="traces.jsonl", append=True, redact=True)
    engine.review_export("traces.jsonl", to="sft", output="out.jsonl")
    assert read("out.jsonl")[0]["provenance"]["notes"] == "wrote to [EMAIL]"
