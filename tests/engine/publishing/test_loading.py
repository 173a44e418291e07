"""What a card describes, or a push uploads, is what `datasets` loads."""

import gzip
import json
from pathlib import Path

import pytest

from soup_tui import engine
from soup_tui.engine.core.card_file import card_text, front_matter
from soup_tui.engine.core.errors import InputError
from soup_tui.engine.publishing.push_plan import Contents, plan_push
from tests.hub_mock import Repo
from tests.support import alpaca, chat, sums, write

TOOL_CHAT = {
    "messages": [{"role": "user", "content": "Hi", "name": "Bo"}, {"role": "assistant", "content": "Hello"}]
}


def load(folder):
    import datasets

    return datasets.load_dataset(str(folder), cache_dir=str(Path("cache").absolute()))


def put(files, folder="set"):
    for name, content in files.items():
        Path(folder, name).parent.mkdir(parents=True, exist_ok=True)
        Path(folder, name).write_bytes(content.encode() if isinstance(content, str) else content)
    return folder


def uneven_splits():
    write([chat("1+1?", "2", score=1, tags=[], note=None)], "set/train.jsonl")
    write(
        [TOOL_CHAT | {"score": 0.5, "tags": [["a"]], "note": {"by": "x"}, "customer": "Bo"}], "set/val.jsonl"
    )


@pytest.mark.slow
def test_columns_that_only_later_rows_have_are_listed_and_loaded():
    uneven_splits()
    assert not engine.card("set").findings
    assert "messages, score, tags, note, customer." in Path("set/README.md").read_text()
    loaded = load("set")
    assert loaded["validation"][0] == engine.open("set/val.jsonl")[0]
    assert loaded["train"][0]["customer"] is None


@pytest.mark.slow
def test_tables_with_different_columns_are_loaded():
    engine.export(write(sums(2)), output="set/train.parquet")
    engine.export(write([chat("Hi", "Hello", customer="Bo")], "b.jsonl"), output="set/val.parquet")
    engine.card("set")
    assert load("set")["validation"][0] == chat("Hi", "Hello", customer="Bo")


@pytest.mark.slow
@pytest.mark.parametrize(
    "files",
    [
        {"train.csv": "prompt;completion\nOne, two?;Three\nFour?;Five\n"},
        {"train.tsv": "What is one and one?\tIt is two.\nWhat is two and two?\tIt is four.\n"},
        {"train.csv": "prompt,completion\na,b\n", "test.csv": "prompt,completion,customer\nc,d,Bo\n"},
        {"train.json.gz": gzip.compress(json.dumps(sums(2), indent=2).encode())},
    ],
)
def test_a_card_has_the_settings_that_its_files_need(files):
    assert not engine.card(put(files)).findings
    loaded = [row for split in load("set").values() for row in split]
    without_nulls = [{name: value for name, value in row.items() if value is not None} for row in loaded]
    assert sorted(without_nulls, key=str) == sorted(map(dict, engine.open("set")), key=str)


@pytest.mark.parametrize(
    ("files", "problem"),
    [
        ({"a.json": json.dumps({"version": 1, "data": sums(2)})}, "not its lines"),
        ({"a.jsonl": json.dumps(alpaca("a", "b")), "b.csv": "instruction,output\nc,d\n"}, "json and csv"),
        ({"a.jsonl": json.dumps(alpaca("a", "b")) + "\n{broken\n"}, "1 row cannot be read"),
        ({"a.csv": "prompt,completion\na,b\n".encode("utf-16")}, "UTF-8"),
    ],
)
def test_files_that_datasets_would_misread_are_reported_and_not_named(files, problem):
    [finding] = engine.card(put(files)).findings
    assert (problem in finding.message, "export" in finding.message) == (True, True)
    assert "configs" not in front_matter(Path("set/README.md").read_text())


@pytest.mark.slow
def test_a_push_over_push_to_hubs_layout_keeps_the_text_and_serves_the_new_rows(hub):
    metadata = """---
license: mit
dataset_info:
  features: [{name: text, dtype: string}]
  splits: [{name: train, num_bytes: 9, num_examples: 9}]
configs: [{config_name: default, data_files: [{split: train, path: data/train-*}]}]
---
"""
    old = {"README.md": f"{metadata}# Mine\n".encode(), "data/train-00000-of-00001.parquet": b"old"}
    repo = hub.repos["dataset", "cook/sums"] = Repo(files=old)
    uneven_splits()
    assert "no longer loads" in engine.export("set", push="cook/sums").summary
    assert load(put(repo.files, "first"))["validation"]["customer"] == ["Bo"]

    engine.export("set", push="cook/sums", output="again.parquet")
    loaded = load(put(repo.files, "second"))
    assert (loaded["train"][0]["messages"], loaded["validation"][0]["messages"]) == (
        chat("1+1?", "2")["messages"],
        TOOL_CHAT["messages"],
    )
    kept = repo.files["README.md"].decode()
    assert (kept.endswith("---\n# Mine\n"), front_matter(kept)["license"]) == (True, "mit")


def config(name, **paths):
    return {
        "config_name": name,
        "data_files": [{"split": split, "path": path} for split, path in paths.items()],
    }


@pytest.mark.parametrize(
    ("configs", "ours", "message"),
    [
        ([config("default", train="data/train.jsonl", test="data/test.jsonl")], True, "lose data/test.jsonl"),
        ([config("default", test="data/test*")], False, "lose data/test.jsonl"),
        ([], False, "lose data/test.jsonl"),
        ([config("small", train="data/test.jsonl")], False, "config small"),
    ],
)
def test_a_push_that_would_lose_a_split_or_break_a_config_is_refused(configs, ours, message):
    existing = ["data/train.jsonl", "data/test.jsonl"]
    old = Contents(
        "cook/sums", True, existing, existing if ours else [], card_text({"configs": configs}, "") + "Mine"
    )
    put({"README.md": card_text({"configs": [config("default", train="data/train.parquet")]}, "")})
    files = {"README.md": Path("set/README.md"), "data/train.parquet": Path("unread")}
    with pytest.raises(InputError, match=message):
        plan_push(old, files, replace_card=False, replace_all=False)


@pytest.mark.slow
def test_personal_data_stops_a_public_push_and_local_media_is_reported(hub):
    source = write(
        [chat("Who?", "It is bob@corp.com."), chat("<image>What?", "A cat.", images=["/home/u/a.png"])]
    )
    with pytest.raises(InputError, match=r"1 of 2 rows \(email 1\), so nothing was pushed.*pii"):
        engine.export(source, push="cook/open", public=True, output="out.jsonl")
    assert (hub.repos, Path("out.jsonl").exists()) == ({}, False)
    pushed = engine.export(source, push="cook/open", public=True, allow_pii=True)
    assert [finding.check for finding in pushed.findings] == ["pushed_pii", "unpushed_media"]
    assert "/home/u/a.png" in pushed.findings[1].message
