import gzip
import json
import shutil
from pathlib import Path

import pytest

from soup_tui import engine
from soup_tui.engine.data.history.store import stored_provenance
from soup_tui.engine.traces.appending import Appender
from tests.engine.traces.weeks import DOMAIN, SHAPES, call, call_id, export, number_of, score, with_reply
from tests.support import TRACES, chat, read, write

OUTPUT = Path("traces.jsonl")


def append(logs, **options):
    result = engine.ingest(
        write(logs, "export.jsonl") if isinstance(logs, list) else logs, append=True, **options
    )
    assert result.exit_code == 0
    return result.added, result.updated, result.unchanged


def signals():
    return [row["signal"].removeprefix("thumbs_") for row in read(OUTPUT)]


@pytest.mark.parametrize("redact", [False, True])
@pytest.mark.parametrize("shape", [*SHAPES, "log with counters"])
def test_appending_gives_what_one_ingest_of_everything_gives(shape, redact):
    assert append(export(shape, range(20), [0, 12]), redact=redact) == (20, 0, 0)
    before = OUTPUT.read_bytes().splitlines()
    assert append(export(shape, range(10, 30), [12, 15, 25]), redact=redact) == (10, 1, 19)
    after = OUTPUT.read_bytes().splitlines()
    assert [n for n, line in enumerate(before) if line != after[n]] == [15]
    written = OUTPUT.stat().st_mtime_ns
    assert append("export.jsonl", redact=redact) == (0, 0, 30)
    assert OUTPUT.stat().st_mtime_ns == written
    engine.ingest(export(shape, range(30), [0, 12, 15, 25]), redact=redact, output="whole.jsonl")
    assert OUTPUT.read_bytes() == Path("whole.jsonl").read_bytes()


def test_the_command_reports_its_counts_and_respells_no_row(cli):
    append(export("langfuse", range(3)))
    OUTPUT.write_text("".join(json.dumps(row, separators=(",", ":")) + "\n" for row in read(OUTPUT)))
    first = OUTPUT.read_bytes().splitlines()[0]
    outcome = cli("ingest", export("langfuse", range(4), [1]), "--append", "--json")
    assert [outcome.json[name] for name in ("added", "updated", "unchanged", "written")] == [1, 1, 2, 4]
    assert OUTPUT.read_bytes().splitlines()[0] == first
    again = cli("ingest", "export.jsonl", "--append")
    assert again.code == 0
    assert "Added 0 rows, updated 0 and left 4 unchanged" in " ".join((again.out + again.err).split())


@pytest.mark.parametrize("shape", ["langfuse", "langsmith"])
def test_scores_alone_update_earlier_calls_and_a_thumb_can_change(shape):
    append(export(shape, range(3), [0]))
    assert append([score(shape, 0, 0), score(shape, 1, 1), score(shape, 1, 0.2, "toxicity")]) == (0, 2, 1)
    assert signals() == ["down", "up", "none"]
    # An export without scores takes none away.
    assert append(export(shape, range(3))) == (0, 0, 3)
    assert read(OUTPUT)[1]["feedback"] == {"thumbs": 1, "toxicity": 0.2}
    unknown = engine.ingest(write([score(shape, 9, 1)]), append=True)
    assert (unknown.exit_code, list(unknown.skipped_by_reason)) == (
        1,
        ["it is a score, and its call is not here"],
    )


def test_a_late_score_of_a_trace_goes_to_its_last_call_and_its_summary_is_no_new_row():
    append([call("langfuse", n) | {"traceId": "whole-trace"} for n in (1, 0)])
    summary = {"id": "whole-trace", "timestamp": "2026-09-01", "bookmarked": False, "thumbs": [0]}
    assert append([summary | {"input": "Hi", "output": "Hello"}]) == (0, 1, 1)
    assert signals() == ["down", "none"]


def test_a_late_correction_and_a_late_logged_signal_are_kept():
    append(
        [call("log", 0), call("log", 1) | {"signal": "thumbs_up"}, call("log", 2) | {"signal": "thumbs_up"}]
    )
    late = [{"edited_output": "Oil it."}, {"signal": "thumbs_down"}, {"feedback": {"topic": "oil"}}]
    assert append([call("log", n) | fields for n, fields in enumerate(late)]) == (0, 3, 0)
    assert (signals(), read(OUTPUT)[0]["edited_output"]) == (["user_edit", "down", "up"], "Oil it.")
    append([call("log", 2) | {"thumbs": 0}])
    assert signals()[2] == "down"


def test_a_scale_is_inferred_from_every_week():
    def stars(*ratings):
        return [call("log", n) | {"rating": rating} for n, rating in ratings]

    append(stars((0, 1)))
    assert signals() == ["up"]
    assert append(stars((1, 5))) == (1, 1, 0)
    append(stars((2, 1), (3, 1)))
    assert signals() == ["down", "up", "down", "down"]


def test_a_named_score_need_not_be_in_each_week_or_be_named_again():
    append([call("log", 0) | {"solved": 0}], score="solved")
    append([call("log", 1)], score="solved")
    append([call("log", 0) | {"feedback": {"topic": "oil"}}, call("log", 2) | {"thumbs": 5}])
    assert signals() == ["down", "none", "up"]


def test_identical_calls_without_ids_are_counted():
    same = call("log without ids or times", 1)
    assert append([same, same]) == (2, 0, 0)
    assert append([same, same, same, same | {"user": f"other@{DOMAIN}"}], redact=True) == (2, 2, 0)
    assert append("export.jsonl") == (0, 0, 4)


@pytest.mark.parametrize("shape", ["log", "log without ids", "log with counters"])
def test_rows_are_recognised_after_their_times_were_respelled(shape):
    append(export(shape, range(3)))
    write(
        [row | {"time": row["time"].replace("T", " ").replace(".000Z", "+00:00")} for row in read(OUTPUT)],
        OUTPUT,
    )
    assert append(export(shape, range(4), [1])) == (1, 1, 2)


@pytest.mark.parametrize("shape", ["log", "log without ids or times"])
def test_a_row_whose_text_was_changed_in_the_file_is_not_added_again(shape):
    append(export(shape, [0]))
    write([with_reply(row, "Mine.") for row in read(OUTPUT)], OUTPUT)
    assert append(export(shape, [0], [0])) == (0, 1, 0)
    assert read(OUTPUT)[0]["messages"][-1]["content"] == "Mine."


def test_rows_that_were_written_without_ids_and_with_random_pseudonyms_are_recognised():
    append(export("log without ids", range(4)), redact=True)
    random_names = {"user": "user_0123456789abcdef"}
    write(
        [row | {"trace_id": None, "metadata": row["metadata"] | random_names} for row in read(OUTPUT)], OUTPUT
    )
    assert append(export("log without ids", range(2, 6), [3])) == (2, 1, 3)


@pytest.mark.parametrize("ids", [{"id": "chatcmpl-0123456789"}, {}])
def test_each_choice_of_a_call_stays_one_row(ids):
    choices = [{"message": {"role": "assistant", "content": text}} for text in ("A.", "B.", "C.")]
    logged = ids | {"messages": chat("Oil?")["messages"], "choices": choices}
    assert append([logged]) == (3, 0, 0)
    assert append([logged | {"thumbs": 1}]) == (0, 3, 0)
    assert signals() == ["none"] * 3


def test_calls_that_share_an_id_are_told_apart():
    append([call("log", 0), call("log with counters", 1)])
    same_ids = [call("log", 2) | {"id": call_id(0)}, call("log", 3) | {"id": 1}]
    assert append([*same_ids, call("log", 0)]) == (2, 0, 2)


def test_another_kind_of_export_of_the_same_calls_adds_nothing():
    append(TRACES / "langfuse_api_v2_page.json")
    assert append(TRACES / "langfuse_ui_observations.csv")[0] == 0
    assert {"down", "up"} < set(signals())


@pytest.mark.parametrize("has_history", [True, False])
def test_a_forgotten_redaction_does_not_leak(has_history):
    clean = {"id": "a", "prompt": "Hi?", "response": "Hello."}
    append([clean] if has_history else export("langfuse", range(2)), redact=True)
    if not has_history:
        OUTPUT.write_bytes(OUTPUT.read_bytes() + b"\n")
    for week in (range(4), range(2, 8)):
        comment = score("langfuse", 1, f"Ask ana@{DOMAIN}", "comment")
        result = engine.ingest(write([*(call("langfuse", n) for n in week), comment]), append=True)
        assert result.summary.startswith("traces.jsonl is redacted, so")
        assert DOMAIN not in OUTPUT.read_text()
    assert len(read(OUTPUT)) == 8 + has_history


def test_redacting_an_append_redacts_the_earlier_rows_too():
    append(export("langfuse", range(4)))
    assert append(export("langfuse", range(3, 6)), redact=True) == (2, 4, 0)
    engine.ingest(export("langfuse", range(6)), redact=True, output="whole.jsonl")
    assert read(OUTPUT) == read("whole.jsonl")


def test_the_history_lists_every_week():
    for week in range(3):
        append(export("langfuse", range(week * 2, week * 2 + 3), name=f"week{week}.jsonl"), redact=not week)
    provenance = stored_provenance(OUTPUT)
    assert [source.name for source in provenance.sources] == [f"week{week}.jsonl" for week in range(3)]
    assert [(step.inputs, step.rows_out, step.settings["redact"]) for step in provenance.steps] == [
        (("week0.jsonl",), 3, True),
        (("traces.jsonl", "week1.jsonl"), 5, True),
        (("traces.jsonl", "week2.jsonl"), 7, True),
    ]


def test_a_compressed_output_and_an_empty_one():
    for week in (range(2), range(1, 3)):
        append(export("log", week), output="traces.jsonl.gz")
    assert len(gzip.decompress(Path("traces.jsonl.gz").read_bytes()).splitlines()) == 3
    OUTPUT.touch()
    assert append("export.jsonl") == (2, 0, 0)


def test_rows_of_the_users_own_are_kept():
    append(export("log", range(2)))
    write([chat("Mine?", "Yes."), *read(OUTPUT)], OUTPUT)
    assert append(export("log", range(3), [1])) == (1, 1, 2)
    assert read(OUTPUT)[0] == chat("Mine?", "Yes.")


def test_what_cannot_be_appended_changes_nothing(cli):
    append(export("log", range(2)))
    shutil.copy(OUTPUT, "kept.jsonl")
    export("log", range(4))
    for flags, message in (
        (["--force"], "either --append"),
        (["-o", "traces.csv"], "JSON Lines"),
        (["-o", write([chat("Hi", "Hello")], "chats.jsonl")], "no row that ingest wrote"),
        (["-o", "export.jsonl"], "is the source"),
    ):
        outcome = cli("ingest", "export.jsonl", "--append", *flags)
        assert (outcome.code, message in " ".join(outcome.err.split())) == (3, True)
    broken = engine.ingest(write([call("log", 5), "{broken"]), append=True)
    assert (broken.exit_code, broken.added) == (2, 0)
    assert OUTPUT.read_bytes() == Path("kept.jsonl").read_bytes()
    OUTPUT.write_bytes(OUTPUT.read_bytes() + b"{broken\n")
    refused = engine.ingest("export.jsonl", append=True)
    assert (refused.exit_code, "traces.jsonl itself" in refused.summary) == (2, True)
    assert OUTPUT.read_bytes().endswith(b"{broken\n")


def test_of_two_appends_that_race_the_later_one_fails_and_loses_nothing(monkeypatch):
    append(export("log", range(2)))
    load = Appender.load

    def overtaken(self, batches):
        load(self, batches)
        write([*read(OUTPUT), read(OUTPUT)[0]], "other.jsonl").replace(OUTPUT)

    monkeypatch.setattr(Appender, "load", overtaken)
    with pytest.raises(engine.SoupError, match=r"Another program|changed"):
        append(export("log", range(5)))
    assert list(map(number_of, read(OUTPUT))) == [0, 1, 0]
