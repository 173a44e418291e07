"""Nothing is overwritten, left out or made public by surprise."""

import json
import os
import shutil
import subprocess
import sys
from functools import partial
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from soup_tui import engine
from soup_tui.engine.command.catalog import load_operation, operation_names
from soup_tui.engine.core.json_spelling import respelled
from soup_tui.engine.core.records import decode
from soup_tui.engine.data.reading_notes import reading_notes
from soup_tui.engine.storage.open_options import OpenOptions
from tests.support import CASES, alpaca, chat, read, sums, write

FILES = CASES / "files"
QUESTION = "How many hours does it take eleven cats to empty a bowl of cream?"


def test_every_option_that_is_a_path_says_what_is_done_with_it():
    paths = {
        (name, parameter.name): parameter.role
        for name in operation_names()
        for parameter in load_operation(name).parameters
        # These say how to open a dataset, whose own files are guarded.
        if Path in parameter.types and not hasattr(OpenOptions, parameter.name)
    }
    assert len(paths) > 60
    assert [option for option, role in paths.items() if not role] == []


@pytest.mark.parametrize(
    "words",
    [
        ("export", "data.jsonl", "-o", "link.jsonl"),
        ("export", "data.jsonl", "-o", "hard.jsonl"),
        ("dedup", "data.jsonl", "--against", "other.jsonl", "--report", "other.jsonl"),
        ("decontaminate", "data.jsonl", "--benchmark-file", "other.jsonl", "-o", "other.jsonl"),
        ("persona-mix", "data.jsonl", "-n", "2", "--personas", "other.jsonl", "-o", "other.jsonl"),
        ("generate", "-p", "x", "--seed", "other.jsonl", "-o", "other.jsonl"),
        ("generate", "-p", "x", "--seed", "other.jsonl", "--checkpoint", "other.jsonl"),
        ("mix", "--apply", "other.jsonl", "-o", "other.jsonl"),
        ("decisions", "export", ".", "-o", "other.jsonl"),
    ],
)
def test_no_input_is_an_output_even_with_force(cli, words):
    write(sums(4), "other.jsonl")
    Path("link.jsonl").symlink_to(write(sums(9)))
    os.link("data.jsonl", "hard.jsonl")
    refused = cli("data", *words, "--force")
    assert (refused.code, "is the source" in refused.err) == (3, True)
    assert (read("data.jsonl"), read("other.jsonl")) == (sums(9), sums(4))


def test_standard_input_is_an_input_too():
    with write(sums(3)).open("rb") as source:
        command = [
            sys.executable,
            "-m",
            "soup_tui",
            "data",
            "export",
            "-",
            "-o",
            "data.jsonl",
            "-f",
            "--where",
            "row = 1",
        ]
        assert subprocess.run(command, stdin=source).returncode == 3
    assert read("data.jsonl") == sums(3)


def recipe(config, **options):
    nodes = [
        {"name": "source", "kind": "seed", "config": {"path": "data.jsonl"}},
        {"name": "step", "kind": "dedup", "config": config},
    ]
    write([{"nodes": nodes, "edges": [["source", "step"]]}], "recipe.yaml")
    return engine.recipe("recipe.yaml", execute=True, output="out", **options)


@pytest.mark.parametrize("key", ["output", "report"])
def test_a_pipelines_step_replaces_only_what_it_wrote_itself(key):
    write(sums(3) * 2)
    write(["mine"], "mine.jsonl")
    for name in ("data.jsonl", "recipe.yaml"):
        with pytest.raises(engine.InputError, match=f"In step step: {name} is the source"):
            recipe({key: name, "force": True}, force=True)
    with pytest.raises(engine.InputError, match=r"mine\.jsonl already exists"):
        recipe({key: "mine.jsonl"})
    assert (Path("mine.jsonl").read_text(), Path("out").exists()) == ("mine\n", False)
    recipe({key: "new.jsonl"})
    write(sums(5) * 2)
    recipe({key: "new.jsonl"})
    assert len(read("new.jsonl")) == 5
    write(["changed by hand"], "new.jsonl")
    with pytest.raises(engine.InputError, match=r"new\.jsonl already exists"):
        recipe({key: "new.jsonl"})
    recipe({key: "mine.jsonl"}, force=True)
    assert len(read("mine.jsonl")) == 5


@pytest.mark.parametrize(
    "words",
    [
        "decontaminate data.jsonl --benchmark-file a.jsonl b.jsonl",
        "decontaminate data.jsonl --benchmark-file a.jsonl,b.jsonl",
        "decontaminate --benchmark-file a.jsonl b.jsonl --input data.jsonl",
        "decontaminate --benchmark-file a.jsonl --benchmark-file b.jsonl data.jsonl",
        "dedup data.jsonl --against a.jsonl b.jsonl",
        "dedup --against a.jsonl --against b.jsonl data.jsonl",
    ],
)
def test_a_flag_takes_all_its_files(cli, words):
    held_out = [chat(f"{QUESTION[::step]} {step}", "Two.") for step in (1, -1)]
    write(held_out[:1], "a.jsonl")
    write(held_out[1:], "b.jsonl")
    write([*sums(2), *held_out])
    assert cli("data", *words.split(), "-o", "clean.jsonl").code == 0
    assert read("clean.jsonl") == sums(2)


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (
            "decontaminate --benchmark-file a.jsonl b.jsonl data.jsonl",
            "Name the dataset before --benchmark-file",
        ),
        ("decisions import data.jsonl --decisions a.jsonl b.jsonl", "One file goes with --decisions"),
        ("decisions import data.jsonl --from a.jsonl --from b.jsonl", "One file goes with --decisions"),
    ],
)
def test_files_that_could_be_either_are_refused(cli, words, message):
    assert message in cli("data", *words.split()).err


@pytest.mark.parametrize(
    "words",
    [
        "export", "export --where turns=2", "export --search plus", "convert", "convert --to alpaca", "merge",
        "sample -n 2", "split --test 20", "dedup", "qc", "clean", "pii --redact", "langdetect",
    ],
)  # fmt: skip
def test_an_unreadable_row_stops_a_write_until_it_is_allowed_or_dropped(cli, words):
    write(
        [
            *(
                chat(f"What is {n} plus {n}?", f"The sum of {n} and {n} is {2 * n}, as I count it.")
                for n in range(9)
            ),
            "{broken",
        ]
    )
    verb, *flags = words.split()
    command = ("data", verb, "data.jsonl", *flags, "-f", "-o", "out/rows.jsonl")
    refused = cli(*command)
    assert (refused.code, "1 row cannot be read" in refused.out, list(Path("out").glob("*"))) == (2, True, [])
    allowed = cli(*command, "--allow-loss")
    assert (allowed.code, "leaving out 1 row" in allowed.out) == (0, True)
    engine.open("data.jsonl").drop(10)
    assert cli(*command).code == 0


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("trunc.jsonl.gz", "the file is truncated or damaged, and an unknown number of rows"),
        ("quote.csv", "4 rows: left out, as a quotation mark is misplaced or never closed, in lines 2 to 5"),
        ("cp1252.csv", "2 rows cannot be read"),
    ],
)
def test_what_is_really_lost_is_counted(cli, name, message):
    refused = cli("data", "export", FILES / name, "-o", "out.jsonl")
    assert (refused.code, message in refused.out, Path("out.jsonl").exists()) == (2, True, False)


@pytest.mark.parametrize("indent", [None, 2])
@pytest.mark.parametrize(("cut_after", "whole_rows"), [("plus 2", 2), ("}", 4), ("},", 3)])
def test_a_truncated_json_array_is_a_damaged_file(cli, indent, cut_after, whole_rows):
    rows = [{"text": f"What is {n} plus {n}?"} for n in range(4)]
    text = json.dumps(rows, indent=indent)
    Path("cut.json").write_text(text[: text.rindex(cut_after) + len(cut_after)])
    refused = cli("data", "export", "cut.json", "-o", "out.jsonl")
    assert (refused.code, "an unknown number of rows" in refused.out) == (2, True)
    assert cli("data", "export", "cut.json", "-o", "out.jsonl", "--allow-loss").code == 0
    assert read("out.jsonl") == rows[:whole_rows]


def test_no_leak_is_ruled_out_against_a_set_that_cannot_be_read_whole(cli):
    command = ("data", "dedup", write(sums(3)), "--against", write([*sums(1), "{broken"], "test.jsonl"))
    refused = cli(*command)
    assert (refused.code, "test.jsonl cannot be read whole: in row 2" in refused.err) == (2, True)
    assert cli(*command, "--allow-loss").code == 0


def test_a_folder_names_what_may_hold_rows_and_is_not_read():
    for name in ("a.jsonl", "b.zip", "part-00001", "metadata.json", "cat.png", "README.md", ".hidden"):
        write(sums(1), f"set/{name}")
    Path("set/linked").symlink_to(write(sums(1), "real/c.jsonl").parent.absolute())
    [note] = reading_notes(engine.open("set"))
    assert note.startswith("Not reading b.zip, linked, metadata.json, part-00001 (not data files)")


def test_ingest_and_a_model_job_stop_at_an_unreadable_row(cli, serve):
    write([{"prompt": "Hi?", "response": "Hello."}, "{broken"])
    assert cli("ingest", "data.jsonl").code == 2
    assert cli("data", "augment", "data.jsonl", *(server := serve(str)).flags()).code == 2
    assert (server.asked, sorted(map(str, Path().iterdir()))) == ([], ["data.jsonl"])


@pytest.mark.parametrize(
    "change",
    [
        lambda data: engine.clean(data, output="out.jsonl"),
        lambda data: (engine.clean(data, apply=True), engine.export(data, output="out.jsonl")),
        lambda data: (data.edit(1, data[0] | {"output": "c"}), engine.export(data, output="out.jsonl")),
        lambda data: engine.convert(data, to="chatml", output="out.jsonl"),
        lambda data: engine.langdetect(data, output="out.jsonl"),
        lambda data: engine.build(
            write(
                [
                    {
                        "models": [
                            {
                                "name": "out",
                                "kind": "incremental",
                                "source": data.name,
                                "transform": "identity",
                            }
                        ]
                    }
                ],
                "b.yaml",
            ),
            output_dir=".",
        ),
    ],
)
def test_values_that_were_not_edited_keep_their_spelling(change):
    change(engine.open(shutil.copy(FILES / "nums.jsonl", ".")))
    lines = Path("out.jsonl").read_text().replace(" ", "").splitlines()
    for line, last in zip(lines, ("1e400", "Infinity"), strict=True):
        assert f'"x":1.10,"y":12345678901234567890123,"z":0.1234567890123456789012,"w":{last}' in line


def test_a_table_cannot_hold_an_infinite_number_and_says_so():
    assert not engine.export(FILES / "nums.jsonl", output="out.parquet").passed


VALUES = st.recursive(
    st.none()
    | st.booleans()
    | st.integers()
    | st.floats(allow_nan=False, allow_infinity=False)
    | st.text(max_size=3),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from('ab",'), inner, max_size=3),
    max_leaves=6,
)
RECORDS = st.dictionaries(st.sampled_from("abc"), VALUES)


@given(RECORDS, RECORDS, st.sampled_from([None, 1]))
def test_a_respelled_record_reads_as_the_new_one(old, changes, indent):
    line = respelled(json.dumps(old, indent=indent).encode(), old | changes)
    assert (repr(decode(line)), b"\n" in line) == (repr(old | changes), False)


@pytest.mark.parametrize("force", [False, True])
def test_of_two_concurrent_writers_only_the_first_to_finish_succeeds(force):
    write(sums(3))
    command = [sys.executable, "-m", "soup_tui", "data", "sample", "data.jsonl", "-n", "1", "-o", "out.jsonl"]

    def meanwhile(_):
        if not Path("out.jsonl").exists():
            subprocess.run(command, check=True)

    with pytest.raises(engine.SoupError, match="Another program wrote"):
        engine.export("data.jsonl", output="out.jsonl", force=force, progress=engine.Progress(meanwhile))
    assert sorted(path.name for path in Path().iterdir()) == ["data.jsonl", "out.jsonl"]
    assert len(read("out.jsonl")) == 1


def test_a_folder_takes_in_neither_statistics_nor_our_own_outputs():
    data = engine.open(write(sums(9), "set/a.jsonl"))
    write(more := [chat("Other?", "Yes.")], "elsewhere.jsonl")
    engine.export("elsewhere.jsonl", output="set/b.jsonl")
    write([{"text": 12, "rows": 9}], "set/stats.json")
    write([{"rows": 9}], "set/counts.json")
    write([{"step": 1}], "set/run/metrics.jsonl")
    write([], "set/run/run.json")
    write([], "set/run/run.yaml")
    write(sums(9), "set/a_chatml.jsonl")
    data.tag(1, "seen")
    engine.clean(data)
    engine.split(data, test=20)
    engine.dedup(data, output="set/kept.parquet", report="set/matches.jsonl")
    engine.decisions_export(data, output="decisions.jsonl")
    shutil.copy("decisions.jsonl", "set")
    assert list(folder := engine.open("set")) == [*sums(9), *more]
    assert "Not reading a_chatml.jsonl, a_cleaned.jsonl" in " ".join(reading_notes(folder))
    engine.merge("set", output="set/all.jsonl")
    assert engine.merge("set", output="set/all.jsonl", force=True).written == 10


@pytest.mark.parametrize(("mode", "wanted"), [(0o600, 0o600), (0o640, 0o640), (0o444, 0o644)])
def test_journals_and_outputs_are_no_more_readable_than_their_source(mode, wanted, tiny_tokenizer, request):
    request.addfinalizer(partial(os.umask, os.umask(0o022)))
    (source := write(sums(9))).chmod(mode)
    write(["old"], "out.jsonl")
    (data := engine.open(source)).drop(1)
    engine.open(source, workspace="mine").drop(1)
    engine.export(data, output="out.jsonl", force=True)
    engine.split(data, test=20)
    engine.dedup(data, report="report.jsonl")
    engine.score(data, output="report.html")
    engine.recipe_export(data)
    engine.recipe("curation.yaml", execute=True, output="replayed")
    engine.preprocess("data.jsonl", model=tiny_tokenizer, output="tokens")
    outputs = [
        *Path().glob("*.*l"),
        *Path().glob("[.m]*/*.sqlite"),
        *Path().glob("tokens/*/*.arrow"),
        Path("replayed/curated.jsonl"),
    ]
    assert {path.stat().st_mode & 0o777 for path in outputs if path != source} == {wanted}
    assert (len(outputs), Path("replayed/.steps").stat().st_mode & 0o077) == (12, 0)


@pytest.mark.parametrize("name", ["out.jsonl", "out.parquet", "out.csv", "out.jsonl.zst", "out.jsonl.gz"])
def test_a_full_disk_is_named_with_its_path(cli, small_disk, name):
    write([alpaca("q", os.urandom(500).hex()) for _ in range(2000)])
    failed = cli("data", "export", "data.jsonl", "-o", small_disk / name)
    assert (failed.code, list(small_disk.iterdir())) == (1, [])
    assert failed.err.startswith(f"error: The disk is full: no space is left to write {small_disk / name}.")


def test_a_full_disk_under_the_journal_or_the_cache_is_named_too(cli, small_disk, monkeypatch):
    write([alpaca("q", os.urandom(500).hex()) for _ in range(8000)])
    failed = cli("data", "decide", "data.jsonl", "--verb", "drop", "--search", "q", "--workspace", small_disk)
    assert f"The disk is full: no space is left to write {small_disk}/data.jsonl" in failed.err
    monkeypatch.setenv("XDG_CACHE_HOME", str(small_disk))
    failed = cli("data", "export", "data.jsonl", "-o", "out.parquet")
    assert f"The disk is full: no space is left to write {small_disk}/soup-tui" in failed.err
