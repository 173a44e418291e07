"""Reviewers' verdicts and edits as a signal, in `data from-traces` and in `data review-export`."""

from pathlib import Path

import pytest

from soup_tui import engine
from soup_tui.engine.data import bulk_changes
from tests.engine.traces.weeks import DOMAIN, export, is_bad, with_reply
from tests.support import chat, pair, read, reported, write


def ingested(*replies, **options):
    """Ingest replies to one prompt, each a text or a log's fields."""
    fields = (each if isinstance(each, dict) else {"response": each} for each in replies)
    logs = [{"id": f"call-{n:012}", "prompt": "Oil?"} | each for n, each in enumerate(fields)]
    engine.ingest(write(logs, "log.jsonl"), **options)
    return engine.open("traces.jsonl", author="ana")


def judge(data, *verdicts):
    for number, verdict in enumerate(verdicts, 1):
        if verdict:
            data.judge(number, verdict)


def rows_of(operation, path="traces.jsonl", to="dpo", **options):
    result = operation(path, to=to, output="out.jsonl", force=True, **options)
    assert result.exit_code == (0 if result.written else 1)
    return read("out.jsonl") if result.written else []


def pairs(operation, **options):
    rows = rows_of(operation, **options)
    return [(row["chosen"][-1]["content"], row["rejected"][-1]["content"]) for row in rows]


def labels(operation, **options):
    return [
        (row["completion"][-1]["content"], row["label"]) for row in rows_of(operation, to="kto", **options)
    ]


both = pytest.mark.parametrize(
    "operation", [engine.from_traces, engine.review_export], ids=lambda each: each.name
)


@both
def test_good_and_bad_replies_to_one_context_are_paired(operation):
    data = ingested("A.", "B.", "C.", {"response": "D.", "prompt": "Air?"}, "Unjudged.")
    judge(data, "good", "bad", "bad", "bad")
    assert pairs(operation) == [("A.", "B."), ("A.", "C.")]
    of_ana = {"reviewers": ["ana"], "edited": False}
    assert read("out.jsonl")[1]["provenance"] == of_ana | {
        "source": "traces.jsonl:1",
        "verdict": "good",
        "rejected": of_ana | {"source": "traces.jsonl:3", "verdict": "bad"},
    }
    assert engine.validate("out.jsonl").to_json()["kind"] == "preference"
    assert labels(operation) == [("A.", True), ("B.", False), ("C.", False), ("D.", False)]
    assert [row["provenance"]["source"][-1] for row in read("out.jsonl")] == list("1234")


@pytest.mark.parametrize("path", ["traces.jsonl", "export.jsonl"])
def test_marking_the_bad_replies_loses_no_pair_that_thumbs_gave(path):
    engine.ingest(export("langfuse", range(40), range(40)))
    by_thumbs = pairs(engine.from_traces, path=path)
    data = engine.open(path)
    for n in filter(is_bad, range(40)):
        data.judge(n + 1, "bad")
    assert (len(by_thumbs), pairs(engine.from_traces, path=path)) == (20, by_thumbs)
    assert {row["signal"] for row in read("out.jsonl")} == {"verdict"}


def test_a_verdict_overrules_a_thumb_on_the_same_text():
    votes = [("A.", 1), ("B.", 0), ("A.", 1), ("C.", 0)]
    data = ingested(*({"response": text, "thumbs": vote} for text, vote in votes))
    judge(data, "bad", "good")
    assert pairs(engine.from_traces) == [("B.", "A."), ("B.", "C.")]
    assert pairs(engine.from_traces, signal="verdict") == [("B.", "A.")]
    assert labels(engine.from_traces, signal="verdict") == [("A.", False), ("B.", True)]
    assert labels(engine.from_traces)[:2] == [("A.", False), ("B.", True)]


def test_a_bad_reply_is_still_the_rejected_one_of_a_regeneration_or_a_users_edit():
    data = ingested({"response": "A.", "ts": 1, "edited_output": "Better."}, {"response": "B.", "ts": 2})
    data.judge(1, "bad")
    assert pairs(engine.from_traces, signal="regeneration") == [("B.", "A.")]
    assert pairs(engine.from_traces, signal="user_edit") == [("Better.", "A.")]
    data.judge(2, "bad")
    assert pairs(engine.from_traces, signal="regeneration") == []


@both
def test_disputed_and_dropped_rows_give_nothing(operation):
    data = ingested("A.", *({"response": text, "thumbs": 0} for text in ("B.", "C.", "D.", "E.")))
    data.drop(3)
    judge(data, "good", "bad", "bad", "bad", "bad")
    data.drop(4)
    engine.open("traces.jsonl", author="bo").judge(2, "good")
    assert (pairs(operation), labels(operation)) == ([("A.", "E.")], [("A.", True), ("E.", False)])
    assert reported(operation("traces.jsonl", to="kto", output="out.jsonl", force=True)) == [2]
    data.judge(2, "bad", settles=True)
    data.keep(3)
    assert pairs(operation) == [("A.", "B."), ("A.", "C."), ("A.", "E.")]


@both
@pytest.mark.parametrize("redacts", ["ingest", "journal"])
def test_contexts_that_only_redaction_makes_equal_are_not_paired(operation, redacts):
    asked = [("ana", "A."), ("bo", "B."), ("ana", "C.")]
    logs = ({"prompt": f"I am {name}@{DOMAIN}.", "response": text} for name, text in asked)
    data = ingested(*logs, redact=redacts == "ingest")
    if redacts == "journal":
        engine.pii(data, apply=True)
    judge(data, "good", "bad", "bad")
    assert pairs(operation) == [("A.", "C.")]
    assert DOMAIN not in Path("out.jsonl").read_text()


@both
def test_other_tools_or_tool_results_are_another_context(operation):
    look = {"role": "assistant", "tool_calls": [{"id": "c", "function": {"name": "look", "arguments": {}}}]}
    looked = [*chat("Oil?")["messages"], look, {"role": "tool", "content": "dry", "tool_call_id": "c"}]
    data = ingested(
        "A.", {"response": "B.", "tools": [{"name": "look"}]}, {"response": "C.", "prompt": looked}
    )
    judge(data, "good", "bad", "bad")
    assert pairs(operation) == []


@both
@pytest.mark.parametrize("reason", ["", "too short"])
def test_a_correction_is_paired_with_its_original_once(operation, reason):
    data = ingested(f"Ask ana@{DOMAIN}.", "B.", "B.")
    data.edit(1, with_reply(data[0], "Draft."), reason)
    data.edit(1, with_reply(data[0], "Weekly."), reason)
    data.edit(2, with_reply(data[1], "Monthly."), reason)
    judge(data, "good", "good", "bad")
    assert pairs(operation) == [("Weekly.", "Ask [EMAIL]."), ("Monthly.", "B."), ("Weekly.", "B.")]
    assert labels(operation)[:2] == [("Weekly.", True), ("Ask [EMAIL].", False)]


def test_a_correction_needs_no_verdict_and_keeps_the_pair_of_its_thumb():
    data = ingested({"response": "A.", "thumbs": 1}, {"response": "B.", "thumbs": 0})
    data.edit(2, with_reply(data[1], "Fixed."))
    assert pairs(engine.from_traces) == [("Fixed.", "B."), ("A.", "B.")]
    assert [row["signal"] for row in read("out.jsonl")] == ["reviewer_edit", "thumbs_up"]


@both
def test_a_bad_verdict_is_about_the_text_that_it_was_given_on(operation):
    data = ingested("A.", {"response": "B.", "prompt": "Air?"})
    data.judge(1, "bad")
    for number in (1, 2):
        data.edit(number, with_reply(data.row(number).record, "Fixed."))
    data.judge(2, "bad")
    assert pairs(operation) == [("Fixed.", "A.")]
    assert labels(operation) == [("Fixed.", True), ("A.", False), ("Fixed.", False)]
    assert rows_of(engine.review_export, to="sft") == []


def shout(record):
    return with_reply(record, record["output"].upper())


NO_PREFERENCE = {
    "pii": lambda data: engine.pii(data, apply=True),
    "clean": lambda data: engine.clean(data, apply=True),
    "transform": lambda data: engine.transform(data, replace="Acme", with_="the shop", apply=True),
    "function": lambda data: data.transform(shout),
    "redacted by hand": lambda data: data.edit(1, with_reply(data[0], "Acme\u200b is at [EMAIL].")),
    "spaces": lambda data: data.edit(1, with_reply(data[0], data[0]["output"] + "\n")),
    "another prompt": lambda data: data.edit(1, data[0] | chat("Air?", "Daily.")),
}


@both
@pytest.mark.parametrize("change", NO_PREFERENCE)
def test_an_edit_that_corrects_no_reply_is_no_preference(operation, change):
    data = ingested(f"Acme\u200b is at ana@{DOMAIN}.")
    NO_PREFERENCE[change](data)
    data.judge(1, "good")
    assert data[0]["messages"] != read("traces.jsonl")[0]["messages"]
    assert (pairs(operation), [label for _, label in labels(operation)]) == ([], [True])


@both
@pytest.mark.parametrize("as_patches", [False, True])
def test_an_original_never_brings_back_what_a_transform_took_out(operation, as_patches, monkeypatch):
    if as_patches:
        monkeypatch.setattr(bulk_changes, "MAX_WHOLE_EDITS", 0)
    data = ingested("Ask Acme.", {"response": "Ask Zenith.", "prompt": "Air?"})
    engine.transform(data, replace="Acme", with_="us", apply=True)
    for number in (1, 2):
        data.edit(number, with_reply(data[number - 1], data[number - 1]["output"] + " Please."))
    engine.transform(data, replace="Zenith", with_="us", apply=True)
    judge(data, "good", "good")
    assert pairs(operation) == [("Ask us. Please.", "Ask us.")]


def test_weeks_that_are_read_together_count_a_call_once_with_its_verdict():
    engine.ingest(export("langfuse", [0, 10]), output="week1.jsonl")
    engine.ingest(export("langfuse", [0, 10, 20]), output="week2.jsonl")
    judge(engine.open("week2.jsonl"), "good", "bad")
    [row] = rows_of(engine.from_traces, ["week1.jsonl", "week2.jsonl"])
    assert row["provenance"]["rejected"]["source"] == "week2.jsonl:2"


def test_labelled_rows_are_paired_by_their_reviewed_labels():
    judge(engine.open(write([chat("Q", "A", label=False), chat("Q", "B", label=False)])), "good", "bad")
    assert pairs(engine.review_export, path="data.jsonl") == [("A", "B")]


@pytest.mark.parametrize(
    ("rows", "verdicts", "to", "message"),
    [
        ([chat("Q", "A")], [], "dpo", "Give verdicts on the Review screen"),
        ([chat("Q", "A"), chat("R", "B")], ["good", "bad"], "dpo", "--to kto needs no pairs"),
        ([chat("Q", "A")], ["bad"], "sft", "--to kto writes the bad ones"),
        ([pair("Q", "A", "B")], ["tie"], "kto", "A tie gives no row"),
        ([chat("Q", "")], ["good"], "sft", "cannot be trained on"),
    ],
)
def test_an_export_with_no_row_fails_says_why_and_keeps_the_earlier_output(cli, rows, verdicts, to, message):
    judge(engine.open(write(rows)), *verdicts)
    Path("out.jsonl").write_text("old")
    outcome = cli("data", "review-export", "data.jsonl", "--to", to, "-o", "out.jsonl", "-f")
    assert (outcome.code, Path("out.jsonl").read_text()) == (1, "old")
    assert message in " ".join((outcome.out + outcome.err).split())
