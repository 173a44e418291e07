"""Every output remembers its sources, and the steps since."""

import os
import shutil
from pathlib import Path

import pytest
import yaml

from soup_tui import engine
from soup_tui.engine.core.provenance import MAX_STEPS, DataStep, Provenance
from soup_tui.engine.data.history.sharing import shareable
from tests.support import alpaca, chat, pair, sums, write


def steps(path):
    return [(step.operation, step.rows_in, step.rows_out) for step in provenance(path).steps]


def provenance(path):
    return engine.history(path).provenance


def reasons(path):
    return [(each.verb, each.reason, each.rows) for step in provenance(path).steps for each in step.changes]


@pytest.fixture
def curated():
    data = engine.open(write(sums(10)))
    data.drop([1, 2], "off topic")
    return data


def test_the_final_file_has_the_whole_chain_after_the_others_are_gone(cli, curated):
    other = write([alpaca("Name a soup.", "Borscht.")] * 3, "other.jsonl")
    engine.merge(["data.jsonl", other], output="merged.jsonl")
    engine.convert("merged.jsonl", to="sharegpt", output="converted.parquet")
    engine.dedup("converted.parquet", output="unique.jsonl")
    engine.split("unique.jsonl", val=2, absolute=True, output="parts")
    curated.undo()
    for name in ("data.jsonl", "other.jsonl", "merged.jsonl", "converted.parquet", "unique.jsonl"):
        Path(name).unlink()

    final = "parts/unique_train.jsonl"
    assert steps(final) == [
        ("decide", 10, 8),
        ("merge", 11, 11),
        ("convert", 11, 11),
        ("dedup", 11, 9),
        ("split", 9, 7),
    ]
    assert reasons(final) == [("drop", "off topic", 2), ("drop", "a copy of another row", 2)]
    as_json = cli("data", "history", final, "--json").json["provenance"]
    assert [(each["name"], each["rows"]) for each in as_json["sources"]] == [
        ("data.jsonl", 10),
        ("other.jsonl", 3),
    ]
    assert as_json["steps"][2]["settings"] == {"to": "sharegpt"}
    assert "dropped 2 rows: off topic" in cli("data", "history", final).out


def test_only_the_decisions_in_force_count_and_each_dropped_row_once(curated):
    curated.drop([2, 3, 4], "too short")
    curated.keep(4, "restored")
    curated.keep(6, "fine")
    curated.drop(5, "a mistake")
    curated.undo()
    engine.export(curated, output="out.jsonl")
    assert reasons("out.jsonl") == [("drop", "off topic", 2), ("drop", "too short", 1), ("keep", "fine", 1)]
    engine.export(engine.open("data.jsonl", raw=True), output="raw.jsonl")
    assert steps("raw.jsonl") == [("export", 10, 10)]


def test_decisions_that_follow_their_rows_are_counted_once():
    data = engine.open(
        write([chat(f"Why is soup number {n} so salty today?", f"Cook {n} slipped.") for n in range(9)])
    )
    data.keep([1, 3, 4], "fine")
    engine.decide(data, verb="note", rows=[2], reason="check")
    engine.merge(["data.jsonl", write([chat("Hi", "Hello")], "b.jsonl")], output="all.jsonl")
    engine.export("all.jsonl", output="out.jsonl")
    merged = engine.open("all.jsonl")
    assert [decision.reason for decision in merged.decisions(1)] == ["fine"]
    assert [step[0] for step in steps("out.jsonl")] == ["decide", "merge", "export"]


def test_a_filter_on_row_numbers_keeps_a_step_of_its_own(cli, curated):
    engine.decide(curated, verb="drop", where="_row > 8")
    curated.drop(3, "matched Ada Quill")
    curated.drop(4, "too short")
    engine.export(curated, output="out.jsonl")
    assert [step.settings for step in provenance("out.jsonl").steps] == [{}, {"where": "_row > 8"}, {}, {}]
    assert "drop 2 rows: off topic" in cli("data", "history", "data.jsonl").out


def test_sources_of_one_name_are_told_apart_without_publishing_their_folders():
    files = [write(sums(3), "logs/spring/chat.jsonl"), write(sums(2), "logs/autumn/chat.jsonl")]
    engine.merge(files, output="all.jsonl")
    for made, notes in [
        (provenance("all.jsonl"), ("in spring", "in autumn")),
        (shareable(provenance("all.jsonl")), (1, 2)),
    ]:
        names = tuple(f"chat.jsonl ({note})" for note in notes)
        assert tuple(source.name for source in made.sources) == made.steps[0].inputs == names
    assert "spring" not in repr(shareable(provenance("all.jsonl")))


def test_a_verdict_that_drops_a_row_counts_as_a_drop():
    data = engine.open(write([pair(f"Question {n}", "yes", "no") for n in range(4)]))
    data.judge(1, "tie")
    engine.export(data, output="out.jsonl")
    assert (steps("out.jsonl")[0], reasons("out.jsonl")) == (("decide", 4, 3), [("drop", "judged tie", 1)])


def test_writing_and_applying_at_once_is_one_step():
    data = write([chat("Write to me.", "It is bob@corp.com."), *sums(2)])
    engine.pii(data, output="out.jsonl", apply=True)
    assert (steps("out.jsonl"), reasons("out.jsonl")) == ([("pii", 3, 3)], [("edit", "redacted", 1)])


def test_history_follows_the_content(curated):
    engine.export(curated, output="out.jsonl")
    expected = steps("out.jsonl")
    Path("out.jsonl").rename("renamed.jsonl")
    Path("elsewhere").mkdir()
    shutil.copyfile("renamed.jsonl", "elsewhere/data.jsonl")
    assert steps("renamed.jsonl") == steps("elsewhere/data.jsonl") == expected

    edited = Path("renamed.jsonl")
    before = edited.stat()
    edited.write_text(edited.read_text().replace("It is 8", "It is 9"))
    os.utime(edited, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert steps(edited) == []


def test_a_source_does_not_take_the_history_of_its_identical_output():
    source = write(sums(3))
    engine.export(source, output="same.jsonl")
    source.touch()
    assert (steps(source), steps("same.jsonl")) == ([], [("export", 3, 3)])


@pytest.mark.parametrize("output", ["work/out.jsonl", "apart/out.jsonl"])
def test_history_moves_to_another_machine_without_search_texts(monkeypatch, output):
    source = write([chat("Who is Ada Quill?", "A cook."), *sums(3)], "work/data.jsonl")
    engine.decide(source, verb="drop", search="Ada Quill")
    engine.export(source, output=output)
    folder = Path(output).parent
    if folder.name == "apart":
        assert [path.name for path in folder.iterdir()] == ["out.jsonl"]
        engine.history(output, portable=True)
    assert provenance(output).steps[0].settings == {"search": "Ada Quill"}

    shutil.copytree(folder, "moved", copy_function=shutil.copyfile)
    monkeypatch.setenv("XDG_DATA_HOME", str(Path("other-home").absolute()))
    assert steps("moved/out.jsonl") == [("decide", 4, 3), ("export", 3, 3)]
    assert "Quill" not in repr(provenance("moved/out.jsonl"))


def test_a_damaged_record_is_passed_over(curated):
    engine.export(curated, output="out.jsonl")
    for record in Path(os.environ["XDG_DATA_HOME"]).rglob("history/*/*.json"):
        record.write_text('{"version": ')
    assert len(steps("out.jsonl")) == 2


def test_a_diamond_lists_each_step_once(curated):
    engine.split(curated, val=25, output="parts")
    engine.merge(["parts/data_train.jsonl", "parts/data_val.jsonl"], output="again.jsonl")
    assert [step[0] for step in steps("again.jsonl")] == ["decide", "split", "split", "merge"]
    assert len(provenance("again.jsonl").sources) == 1


def test_a_long_chain_is_abridged_but_keeps_its_model():
    first = DataStep(id="first", operation="generate", time=0, written_by="teacher")
    later = [DataStep(id=str(n), operation="convert", time=n) for n in range(MAX_STEPS * 2)]
    chain = Provenance.joined([Provenance(steps=(first,))], later)
    assert (len(chain.steps), chain.steps[-1], chain.models, chain.is_abridged) == (
        MAX_STEPS,
        later[-1],
        ["teacher"],
        True,
    )


@pytest.mark.slow
def test_a_recipe_records_its_steps_and_their_model(curated, serve):
    server = serve(lambda _: "A hint.")
    nodes = [
        {"name": "source", "kind": "seed", "config": {"path": "data.jsonl"}},
        {"name": "hint", "kind": "llm_text", "config": {"prompt": "Hint at {prompt}"}},
        {"name": "shuffled", "kind": "merge", "config": {"shuffle": True}},
        {"name": "few", "kind": "sampler", "config": {"n": 3}},
    ]
    edges = [["source", "hint"], ["hint", "shuffled"], ["shuffled", "few"]]
    Path("recipe.yaml").write_text(yaml.safe_dump({"nodes": nodes, "edges": edges}))
    engine.recipe(
        "recipe.yaml", execute=True, output="out", provider="server", base_url=server.url, model="teacher"
    )
    made = provenance("out/few.jsonl")
    assert [(step.operation, step.output) for step in made.steps] == [
        ("decide", None),
        ("seed", "source"),
        ("llm-text", "hint"),
        ("merge", "shuffled"),
        ("sampler", "few"),
        ("recipe", "few.jsonl"),
    ]
    assert made.models == ["teacher"]
