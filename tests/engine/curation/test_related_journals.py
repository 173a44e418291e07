"""Decisions follow their rows through whatever leaves the example the same."""

import gzip
import json
import shutil
from pathlib import Path

import pandas
import polars
import pytest
from hypothesis import given
from hypothesis import strategies as st

from soup_tui import engine
from soup_tui.engine.curation.identity import ExampleHasher
from soup_tui.engine.curation.row_digests import digests_of
from tests.support import TRACES, alpaca, chat, pair, read, write

ROWS = [alpaca(f"Where is harbour {n}?", f"North of light {n}.", id=n) for n in range(1, 9)]
ROWS[3]["output"] = "Ask jane.roe@quillby.com."
ROWS[6]["topic"] = "tides"
CURATED = [row["output"] for row in ROWS]
CURATED[3:5] = ["Ask [EMAIL].", "South."]
del CURATED[1]


@pytest.fixture
def curated():
    data = engine.open(path := write(ROWS, "old/data.jsonl"))
    data.drop(2, "dull")
    engine.pii(data, apply=True)
    data.edit(5, ROWS[4] | {"output": "South."})
    data.tag(6, "hard")
    return path


def replies(source, **options):
    data = engine.open(source, **options)
    data.require_matched()
    return [row.example.turns[-1].text for row in data.rows()]


def moved(path, target):
    Path(target).parent.mkdir(exist_ok=True)
    return path.rename(target)


def through_pandas(method, name, **keywords):
    def change(path):
        frame = pandas.read_json(path, lines=True)
        getattr(frame.assign(score=frame.id / 3), method)(name, **keywords)
        return name

    return change


def gzipped(path):
    (packed := path.with_suffix(".jsonl.gz")).write_bytes(gzip.compress(path.read_bytes()))
    path.unlink()
    return packed


def moved_out_of_a_deleted_folder(path):
    target = write([row | {"split": "train"} for row in ROWS], "new/chats.jsonl")
    shutil.rmtree(path.parent)
    return target


def converted(path):
    return engine.convert(engine.open(path, raw=True), to="sharegpt", output="other.json").output


CHANGES = {
    "a new column": lambda path: write([row | {"source": "web"} for row in ROWS], path),
    "a column that changes the format": lambda path: write([row | {"label": True} for row in ROWS], path),
    "null padding": through_pandas("to_json", "old/data.jsonl", orient="records", lines=True),
    "a rename": lambda path: moved(path, "old/renamed.jsonl"),
    "a move": lambda path: moved(path, "new/data.jsonl"),
    "a move of the folder": lambda path: path.parent.rename("new") / path.name,
    "a copy": lambda path: shutil.copy2(path, "copy.jsonl"),
    "a deleted folder": moved_out_of_a_deleted_folder,
    "gzip": gzipped,
    "Parquet": through_pandas("to_parquet", "data.parquet"),
    "CSV": through_pandas("to_csv", "data.csv", index=False),
    "a JSON array": through_pandas("to_json", "data.json", orient="records", indent=2),
    "convert": converted,
    "other names": lambda path: write(
        [{"Question": row["instruction"], "Answer": row["output"]} for row in ROWS], path
    ),
    "a DataFrame": lambda path: polars.read_ndjson(path).with_columns(n=polars.lit(1)),
}


@pytest.mark.parametrize("change", CHANGES)
def test_drops_redactions_edits_and_tags_survive(curated, change):
    changed = CHANGES[change](curated)
    assert replies(changed) == CURATED
    assert engine.open(changed).tagged("hard") == [6]
    assert engine.open(changed).decisions(2)[0][:3] == ("drop", "dull", "tester")


def test_a_dataframe_keeps_its_decisions_when_it_gains_a_column():
    frame = pandas.DataFrame(ROWS)
    engine.open(frame).drop(2)
    assert engine.open(frame.assign(score=0.5)).to_polars()["id"].to_list() == [1, 3, 4, 5, 6, 7, 8]


def test_an_edit_keeps_later_columns_and_a_redaction_covers_them(curated):
    write(
        [row | {"text": f"{row['instruction']} {row['output']}", "id": -row["id"]} for row in ROWS], curated
    )
    data = engine.open(curated)
    assert data.row(4).record == alpaca(
        "Where is harbour 4?", "Ask [EMAIL].", id=-4, text="Where is harbour 4? Ask [EMAIL]."
    )
    assert (data.row(5).record["id"], data.row(5).record["output"]) == (-5, "South.")


def test_a_system_prompt_or_stray_spaces_do_not_bring_a_row_back():
    rows = [chat(f"Question {n}?", f"Call 212-552-014{n}." if n == 2 else f"Answer {n}.") for n in range(5)]
    engine.open(write(rows)).drop(1)
    engine.pii("data.jsonl", apply=True)
    system = {"role": "system", "content": "Be brief."}
    padded = [[each | {"content": f"{each['content']}\n"} for each in row["messages"]] for row in rows]
    changed = write([{"messages": [system, *messages]} for messages in padded], "other.jsonl")
    assert replies(changed) == ["Answer 1.\n", "Call [PHONE].\n", "Answer 3.\n", "Answer 4.\n"]
    assert engine.open(changed)[1]["messages"][0] == system


def test_a_table_with_no_format_and_one_whose_mapping_stayed_behind():
    rows = [{"frage": f"Wo {n}?", "antwort": f"Hier {n}."} for n in range(4)]
    engine.open(write(rows)).drop(1)
    engine.open("data.jsonl", map={"prompt": "frage", "response": "antwort"}).drop(2)
    changed = write([row | {"n": 1} for row in rows], "new/other.jsonl")
    assert [row["frage"] for row in engine.open(changed)] == ["Wo 2?", "Wo 3?"]


def test_the_decided_one_of_several_copies_is_followed_through_a_shuffle():
    rows = [alpaca("Same?", "Yes.", id=n) for n in range(4)]
    engine.open(write(rows)).drop([2, 3])
    write([row | {"new": 1} for row in (rows[2], rows[3], rows[0], rows[1])])
    assert [row["id"] for row in engine.open("data.jsonl")] == [3, 0]


def test_the_kept_copy_stays_when_the_file_is_replaced_by_its_export():
    engine.open(write([ROWS[0], ROWS[1], ROWS[0]])).drop(1)
    engine.export("data.jsonl", output="out.jsonl")
    Path("out.jsonl").replace("data.jsonl")
    assert list(engine.open("data.jsonl")) == [ROWS[1], ROWS[0]]


def test_new_copies_of_a_dropped_or_redacted_row_are_too(curated):
    assert replies(write(ROWS * 2, "twice.jsonl")) == CURATED * 2


def test_an_export_is_not_swapped_back_and_keeps_its_verdicts():
    data = engine.open(write([pair("Q", "A", "B"), pair("Q", "B", "A"), pair("R", "C", "D")]))
    data.swap([1, 2])
    data.judge(3, "agree")
    engine.convert(data, to="dpo", output="out.jsonl")
    exported = engine.open("out.jsonl")
    assert [row.example.chosen[0].text for row in exported.rows()] == ["B", "A", "C"]
    assert exported.decisions(3)[0].reason == "agree"


def test_a_trace_is_followed_by_its_id():
    engine.ingest(logs=[TRACES / "langfuse_blob_observations.csv.gz"], output="traces.jsonl")
    first, second, *others = read("traces.jsonl")
    engine.open("traces.jsonl").drop(1)
    reworded = first | {"messages": chat("Something else?", "Entirely.")["messages"]}
    write([second, first | {"trace_id": "another call"}, *others, reworded], "traces.jsonl")
    ids = [row["trace_id"] for row in engine.open("traces.jsonl")]
    assert (first["trace_id"] in ids, "another call" in ids) == (False, True)


def test_a_part_and_a_concatenation_get_the_decisions_too(curated):
    assert replies(write(ROWS[:5], "part.jsonl")) == CURATED[:4]
    others = [alpaca(f"Other {n}?", "No.") for n in range(5000)]
    Path("all.jsonl.gz").write_bytes(gzip.compress(write([*others, *ROWS], "all.jsonl").read_bytes()))
    assert replies("all.jsonl.gz")[5000:] == CURATED


def test_a_test_set_keeps_the_rows_that_were_dropped_from_training_for_being_in_it():
    write(ROWS[:5], "test.jsonl")
    engine.dedup(write(ROWS, "train.jsonl"), against="test.jsonl", apply=True)
    write(ROWS[:5], "test.jsonl")
    assert (len(engine.open("test.jsonl")), len(engine.open("train.jsonl"))) == (5, 3)


def test_a_copy_from_before_a_decision_does_not_get_it_and_neither_does_the_original_from_its_copy():
    write(ROWS, "earlier.jsonl")
    engine.open(write(ROWS)).drop(1)
    engine.open(shutil.copy("data.jsonl", "later.jsonl")).drop(2)
    assert [len(engine.open(f"{name}.jsonl")) for name in ("earlier", "data", "later")] == [8, 7, 6]


def test_a_file_that_is_renamed_and_back_has_the_decisions_of_both_names():
    engine.open(path := write(ROWS)).drop(1)
    engine.open(other := path.rename("other.jsonl")).drop(2)
    assert engine.open(other.rename(path)).undo() == "drop row 2"
    assert [row["id"] for row in engine.open(path)][:2] == [2, 3]


def test_a_rename_is_followed_on_another_machine_through_the_folders_journals(curated, monkeypatch, tmp_path):
    monkeypatch.setenv("XDG_DATA_HOME", str(tmp_path / "elsewhere"))
    shutil.copytree("old", "arrived")
    assert replies(Path("arrived/data.jsonl").rename("arrived/train.jsonl")) == CURATED


def test_a_workspace_follows_a_rename_and_shares_nothing():
    engine.open(path := write(ROWS), workspace="mine").drop(1)
    renamed = path.rename("other.jsonl")
    assert (len(engine.open(renamed, workspace="mine")), len(engine.open(renamed))) == (7, 8)


def test_a_copy_says_whose_decisions_it_has_and_can_be_unlinked(curated, cli):
    copy = shutil.copy(curated, "old/copy.jsonl")
    assert "Decisions on data.jsonl have followed" in cli("data", "inspect", copy).err
    assert cli("data", "decisions", "unlink", copy).code == 0
    assert (list(engine.open(write(ROWS, copy))), replies(curated)) == (ROWS, CURATED)
    engine.open(copy).undo()
    assert replies(copy) == CURATED


def test_deleting_the_journal_starts_afresh(curated):
    shutil.rmtree("old/.soup-tui")
    assert list(engine.open(write(ROWS, curated))) == list(engine.open(write(ROWS))) == ROWS


TEXTS = st.text(st.sampled_from("ab \n[é"), max_size=4)


@given(
    st.lists(
        st.builds(alpaca, TEXTS, TEXTS, input=TEXTS, system=TEXTS)
        | st.builds(chat, TEXTS, TEXTS)
        | st.builds(pair, TEXTS, TEXTS, TEXTS)
        | st.fixed_dictionaries({"text": TEXTS, "trace_id": TEXTS}),
        min_size=1,
        max_size=6,
    )
)
def test_the_quick_way_to_a_rows_digests_gives_what_the_full_reader_gives(rows):
    data = engine.open(write(rows), raw=True)
    hasher = ExampleHasher(data.reader)
    quick = digests_of(hasher, next(data.index.slices()))
    assert list(zip(*quick, strict=True)) == [hasher.digests(json.dumps(row).encode()) for row in rows]


def test_a_log_that_is_ingested_again_gets_the_decisions_on_its_traces():
    write(
        [{"id": f"c{n}", "prompt": f"Question {n}?", "response": f"Answer {n}."} for n in range(4)],
        "log.jsonl",
    )
    engine.ingest("log.jsonl", output="first.jsonl")
    engine.open("first.jsonl").drop(2)
    engine.ingest("log.jsonl", output="second.jsonl")
    assert replies("second.jsonl") == ["Answer 0.", "Answer 2.", "Answer 3."]


@pytest.mark.parametrize(
    ("trace_id", "other_file"), [("{}", "b.jsonl"), ("{}", "a.jsonl"), ("c{}", "b.jsonl")]
)
def test_logs_that_number_their_calls_alike_share_no_decisions(trace_id, other_file):
    def log(subject, name):
        return write(
            [chat(f"{subject}{n}", f"{subject}s{n}", trace_id=trace_id.format(n)) for n in range(4)], name
        )

    engine.open(log("leek", "a.jsonl")).drop(2)
    assert len(replies(log("comet", other_file))) == 4


@pytest.mark.parametrize("method", ["to_parquet", "to_csv", "to_json"])
def test_a_table_of_no_known_format_is_followed_though_pandas_retypes_its_columns(method):
    rows = [
        {"remark": f"Tide {n}", "zip": f"0100{n}", "created_at": f"2026-01-0{n}T10:00:00"}
        for n in range(1, 6)
    ]
    engine.open(write(rows)).drop(2)
    keywords = {"orient": "records", "date_format": "iso"} if method == "to_json" else {"index": False}
    getattr(pandas.read_json("data.jsonl", lines=True), method)(saved := f"saved.{method[3:]}", **keywords)
    assert [row["remark"][-1] for row in engine.open(saved)] == list("1345")


def test_pairs_that_pandas_saved_as_csv_keep_their_replies_and_decisions():
    rows = [
        {
            "conversations": [{"from": "human", "value": f"Is {n} odd?"}],
            "chosen": {"from": "gpt", "value": f"Yes, {n}."},
            "rejected": {"from": "gpt", "value": "No."},
        }
        for n in (1, 3, 5)
    ]
    engine.open(write(rows)).drop(2)
    pandas.DataFrame(rows).to_csv("saved.csv", index=False)
    assert list(engine.open("saved.csv")) == [rows[0], rows[2]]
