import base64
import json
import shutil
import stat
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from soup_tui import engine
from soup_tui.engine.traces.pseudonyms import PseudonymKey, pseudonym
from tests.engine.traces.weeks import DOMAIN, call, export
from tests.support import read, write

KEY = Path(".soup-tui/pseudonyms.key")


def pseudonyms(n, output, **options):
    engine.ingest(export("langfuse", [n]), redact=True, output=output, **options)
    metadata = read(output)[0]["metadata"]
    return metadata["user"], metadata["context"]


def test_pseudonyms_are_the_same_within_a_workspace_and_differ_between_them():
    first = pseudonyms(1, "week1.jsonl")
    assert pseudonyms(11, "week2.jsonl") == pseudonyms(21, "b/week3.jsonl", workspace=".soup-tui") == first
    assert not set(first) & {*pseudonyms(3, "other.jsonl"), *pseudonyms(1, "a/week1.jsonl")}
    assert (
        pseudonyms(1, "c/x.jsonl", workspace="ours") == pseudonyms(1, "d/x.jsonl", workspace="ours") != first
    )
    assert not Path("c/.soup-tui").exists()


def test_a_stored_key_keeps_giving_the_same_pseudonyms():
    assert pseudonym("user", "ana@example.org", bytes(32)) == "user_bc070b0c247f2315ba78"


def test_the_key_is_made_only_when_it_is_needed():
    engine.ingest(export("langfuse", range(2)))
    assert not KEY.parent.exists()
    engine.ingest(export("log without ids", range(2)), force=True)
    engine.ingest("export.jsonl", output="elsewhere/traces.jsonl")
    ids = [row["trace_id"] for path in ("traces.jsonl", "elsewhere/traces.jsonl") for row in read(path)]
    assert (json.loads(KEY.read_text())["version"], len(set(ids))) == (1, 4)


@pytest.mark.parametrize(
    ("folder_mode", "logs_mode", "key_mode"),
    [(0o755, 0o644, 0o600), (0o775, 0o644, 0o640), (0o775, 0o640, 0o640), (0o775, 0o600, 0o600)],
)
def test_only_those_who_can_ingest_here_and_read_the_logs_can_read_the_key(folder_mode, logs_mode, key_mode):
    Path().chmod(folder_mode)
    export("log", range(2)).chmod(logs_mode)
    engine.ingest("export.jsonl", redact=True)
    assert stat.S_IMODE(KEY.stat().st_mode) & 0o757 == key_mode
    Path("export.jsonl").chmod(0o600)
    engine.ingest("export.jsonl", redact=True, force=True)
    assert stat.S_IMODE(KEY.stat().st_mode) == 0o600


def test_ingests_that_race_agree_on_one_key():
    with ThreadPoolExecutor(16) as pool:
        secrets = set(pool.map(lambda _: PseudonymKey(Path("new/traces.jsonl"), None).secret, range(16)))
    assert (len(secrets), [path.name for path in Path("new/.soup-tui").iterdir()]) == (1, [KEY.name])


def test_the_key_is_in_nothing_else(cli, tmp_path):
    engine.ingest(export("log without ids", range(12), range(12)), redact=True)
    engine.open("traces.jsonl").judge(2, "good")
    engine.from_traces("traces.jsonl")
    engine.decisions_export("traces.jsonl", output="decisions.jsonl")
    engine.recipe_export("traces.jsonl", output="recipe.yaml")
    engine.card("prefs.jsonl", output="card.md")
    Path("history.txt").write_text(cli("data", "history", "prefs.jsonl", "--json").out)
    stored = json.loads(KEY.read_text())["key"]
    spellings = stored.encode(), base64.b64decode(stored), base64.b64decode(stored).hex().encode()
    files = [path for path in tmp_path.rglob("*") if path.is_file()]
    assert [path.name for path in files if any(each in path.read_bytes() for each in spellings)] == [KEY.name]


@pytest.mark.parametrize(
    ("content", "message"),
    [("", "damaged"), ('{"version": 1, "key": ""}', "damaged"), ('{"version": 2}', "later")],
)
def test_a_key_that_cannot_be_read_is_never_replaced(content, message):
    KEY.parent.mkdir()
    KEY.write_text(content)
    with pytest.raises(engine.InputError, match=message):
        engine.ingest(export("log", range(2)), redact=True)
    assert (KEY.read_text(), Path("traces.jsonl").exists()) == (content, False)


def test_an_append_without_the_key_says_so_and_adds_no_call_twice():
    engine.ingest(export("log without ids", range(4)), redact=True)
    shutil.rmtree(KEY.parent)
    result = engine.ingest(export("log without ids", range(2, 6)), append=True)
    [finding] = [finding for finding in result.findings if finding.check == "pseudonyms"]
    assert (result.added, list(finding.rows)) == (2, [1, 2, 3, 4])


def test_a_value_is_redacted_where_it_is_repeated_without_its_cue():
    logged = {"prompt": f"My phone is 2125520147, or use ana@{DOMAIN}.", "response": "Noted: 2125520147."}
    engine.ingest(write([call("log", 0) | logged]), redact=True)
    assert read("traces.jsonl")[0]["output"] == "Noted: [PHONE]."
