"""What each release stored opens whole. tests/stored/make_samples.py made the samples, with that release."""

import json
import shutil
import sqlite3
from pathlib import Path

import pyarrow as pa
import pytest

from soup_tui import engine
from soup_tui.engine.core.files import data_folder
from soup_tui.engine.privacy.canaries import read_manifest
from tests.support import CASES, read, write
from tests.training import config, trained

CURATED = ["chats.jsonl", "pairs.jsonl", "table.csv"]


@pytest.fixture(autouse=True, params=["e67a02f"])
def stored(request):
    shutil.copytree(CASES.with_name("stored") / request.param, ".", dirs_exist_ok=True)
    Path("journals").rename(".soup-tui")


def expected(name):
    return read(f"expected/{name}.json")[0]


def decisions_of(data, name):
    return [
        [list(each) for each in data.decisions(row)] for row in range(1, len(expected(name)["decisions"]) + 1)
    ]


@pytest.mark.parametrize("name", CURATED)
@pytest.mark.parametrize("is_read_only", [False, True])
def test_a_journal_has_its_view_decisions_and_history(name, is_read_only):
    journal = Path(f".soup-tui/{name}.sqlite")
    before = journal.read_bytes()
    for path in (journal, journal.parent, Path()) if is_read_only else ():
        path.chmod(0o555)
    for _ in range(2):
        data = engine.open(name)
        assert list(data) == expected(name)["view"]
        assert decisions_of(data, name) == expected(name)["decisions"]
        assert engine.history(data).steps == expected(name)["history"]
    assert (journal.read_bytes() == before) == is_read_only
    assert sqlite3.connect(journal).execute("PRAGMA user_version").fetchone() == (1 if is_read_only else 5,)


def test_its_steps_can_still_be_undone_and_redone():
    data = engine.open("chats.jsonl", author="first")
    assert (data.redo(), data.row(7).dropped) == ("drop row 7", True)
    assert (data.undo(), data.undo(), data.row(10).dropped) == ("drop row 7", "drop 1 duplicate", False)


@pytest.mark.parametrize("was_opened", [True, False])
def test_its_decisions_survive_a_new_column(was_opened):
    if was_opened:
        len(engine.open("chats.jsonl"))
    write([row | {"score": 1} for row in read("chats.jsonl")], "chats.jsonl")
    assert list(engine.open("chats.jsonl")) == [row | {"score": 1} for row in expected("chats.jsonl")["view"]]


def test_they_follow_a_rename_from_before_the_upgrade():
    assert list(engine.open(Path("chats.jsonl").rename("renamed.jsonl"))) == expected("chats.jsonl")["view"]


def test_they_stop_an_export_if_every_row_changed_before_the_upgrade(cli):
    write([json.dumps(row).replace("arbour", "aven") for row in read("chats.jsonl")], "chats.jsonl")
    assert "rows 2, 4, 5, 10" in cli("data", "export", "chats.jsonl", "-o", "out.jsonl").err


@pytest.mark.parametrize("name", CURATED)
def test_exported_decisions_import_whole_and_add_nothing_to_their_own_journal(name):
    assert engine.decisions_import(name, decisions=f"{name}.decisions.jsonl").summary.startswith("Added 0 of")
    data = engine.open(name, workspace="other")
    engine.decisions_import(data, decisions=f"{name}.decisions.jsonl")
    assert (list(data), decisions_of(data, name)) == (expected(name)["view"], expected(name)["decisions"])


def test_an_exported_recipe_replays_in_a_new_folder_and_in_its_own():
    # Its address is at example.com, which `pii` redacts only on request.
    recipe = Path("curation.yaml")
    recipe.write_text(recipe.read_text().replace("{apply: true}", "{apply: true, include: all}", 1))
    for folder in ("again", "replayed"):
        engine.recipe("curation.yaml", execute=True, output=folder)
        assert read(f"{folder}/curated.jsonl") == expected("chats.jsonl")["view"]


@pytest.mark.slow
def test_a_stopped_run_resumes():
    settings = Path("run/run.yaml")
    settings.write_text(settings.read_text().replace("/tmp/stored", str(Path.cwd())))
    run = engine.Run("run")
    assert (run.state().phase, run.last_checkpoint().parent.name) == ("stopped", "checkpoints")
    assert (engine.resume(run).wait().phase, run.metrics()[-1].step) == ("finished", 400)
    assert {(row.source, row.found.status) for row in run.rows(400)} == {("unknown", "missing")}


def test_a_run_is_evaluated_on_the_rows_that_it_held_out(inline_models):
    settings = Path("run/run.yaml")
    settings.write_text(settings.read_text().replace("/tmp/stored", str(Path.cwd())))
    held_out = pa.ipc.open_stream("run/tokens/validation.arrow").read_all()["row"].to_pylist()
    result = engine.evaluate("run", max_tokens=2)
    assert [case.number for case in result.scorecard.cases] == sorted(held_out)
    Path("data.jsonl").unlink()
    with pytest.raises(engine.InputError, match="has no copy of its rows"):
        engine.evaluate("run")


def test_a_token_cache_still_matches_its_curated_data():
    run = trained(config("model", data={"tokenized_path": "cache"}, max_steps=1))
    assert (run.state().phase, run.state().rows) == ("finished", 23)


def test_a_job_candidates_judgments_and_canaries_open(cli):
    shutil.copytree("job", data_folder() / "jobs/generate-1")
    assert cli("jobs", "show", "generate-1", "--json").json["message"] == "Wrote 2 rows to generated.jsonl."
    engine.review_export("candidates.jsonl", to="judgments", output="again.jsonl")
    assert [row["winner_idx"] for row in read("again.jsonl")] == [1, 0]
    engine.best_of_n("candidates.jsonl", judgments="judgments.jsonl", output="again.json")
    assert list(engine.open("again.json")) == read("winners.jsonl")
    assert len(read_manifest(Path("canaries.json")).canaries) == 2
