import gzip
import hashlib
import json
import re
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import parse_qs, unquote, urlsplit

import pytest

from soup_tui import engine
from tests.support import alpaca, read, write

ROWS = [alpaca(f"q{n}", f"00{n}") for n in range(6)]


@pytest.fixture
def shards():
    write(ROWS[:2], "set/part-2.jsonl")
    write([], "set/part-3.jsonl")
    engine.export(ROWS[2:], output="set/part-10.parquet")
    Path("set/README.md").write_text("About.")


@pytest.mark.parametrize("name", ["set", "set/part-*", ["set/part-2.jsonl", "set/part-10.parquet"]])
def test_several_files_are_one_dataset(shards, name):
    data = engine.open(name)
    assert list(data) == ROWS
    assert data.index.place(data.row(3).position) == "part-10.parquet:1"


def test_a_decision_holds_however_its_file_is_opened_and_undo_spans_files(shards):
    engine.open("set").drop([1, 3, 4])
    assert (len(engine.open("set/part-2.jsonl")), len(engine.open("set/part-10.parquet"))) == (1, 2)
    engine.open("set/part-10.parquet").edit(4, alpaca("new", "new"))
    assert engine.open("set")[-1] == alpaca("new", "new")
    assert [engine.open("set").undo() for _ in range(3)] == ["edit row 4", "drop 3 rows", None]
    assert list(engine.open("set")) == ROWS


def test_split_picks_files_by_name():
    write(ROWS[:4], "set/train.jsonl")
    write(ROWS[4:], "set/test.jsonl")
    write(ROWS, "set/latest.jsonl")
    assert list(engine.open("set", split="test")) == ROWS[4:]


def test_tables_in_memory_and_saved_folders():
    import datasets
    import polars
    import pyarrow

    table = datasets.Dataset.from_list(ROWS)
    for given in (
        table,
        polars.DataFrame(ROWS),
        polars.LazyFrame(ROWS),
        pyarrow.Table.from_pylist(ROWS),
        ROWS,
    ):
        assert list(engine.open(given)) == ROWS
    assert list(engine.open(table.select([3, 1]))) == [ROWS[3], ROWS[1]]
    datasets.DatasetDict(train=table, test=table.select([5])).save_to_disk("saved")
    assert (list(engine.open("saved")), list(engine.open("saved", split="test"))) == (ROWS, ROWS[5:])
    engine.open(polars.DataFrame(ROWS)).drop(1)
    assert len(engine.open(polars.DataFrame(ROWS))) == 5


def test_standard_input():
    command = [sys.executable, "-m", "soup_tui", "data", "export", "-", "-o", "out.jsonl"]
    subprocess.run(command, input=gzip.compress(write(ROWS).read_bytes()), check=True)
    assert read("out.jsonl") == ROWS


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("https://localhost/a.jsonl", "https:// is not supported"),
        ("s3://key:secret@bucket/a.jsonl", "no password"),
        ("nothing/*.jsonl", "No file matches"),
        ("nothing/train.jsonl", "does not exist"),
        (".", "holds no data files"),
    ],
)
def test_a_name_that_leads_nowhere_is_explained(name, message):
    with pytest.raises(engine.InputError, match=message) as raised:
        engine.open(name)
    assert "secret" not in str(raised.value)


@pytest.fixture
def bucket(monkeypatch):
    import boto3
    import s3fs
    from moto.server import ThreadedMotoServer

    server = ThreadedMotoServer("127.0.0.1", 0, verbose=False)
    server.start()
    endpoint = f"http://127.0.0.1:{server.get_host_and_port()[1]}"
    settings = {"ENDPOINT_URL": endpoint, "ACCESS_KEY_ID": "dummy", "SECRET_ACCESS_KEY": "dummy"}
    settings |= {"EC2_METADATA_DISABLED": "true", "DEFAULT_REGION": "us-east-1", "CONFIG_FILE": "none"}
    for name, value in settings.items():
        monkeypatch.setenv(f"AWS_{name}", value)
    s3fs.S3FileSystem.clear_instance_cache()
    client = boto3.client("s3", endpoint_url=endpoint)
    client.create_bucket(Bucket="pantry")
    yield lambda key, content: client.put_object(Bucket="pantry", Key=key, Body=content)
    server.stop()


def test_s3_objects_folders_and_globs(bucket, shards, cli):
    for path in Path("set").iterdir():
        bucket(f"set/{path.name}", path.read_bytes())
    assert list(engine.open("s3://pantry/set")) == list(engine.open("s3://pantry/set/part-*")) == ROWS
    engine.open(name := "s3://pantry/set/part-2.jsonl").drop(1)
    bucket("set/part-2.jsonl", write(ROWS[::-1]).read_bytes())
    assert list(engine.open(name)) == ROWS[:0:-1]
    assert cli("data", "validate", "s3://pantry/missing.jsonl")[::2] == (
        3,
        "error: s3://pantry/missing.jsonl does not exist.\n",
    )


CARD = """---
configs:
- config_name: plain
  default: true
  data_files: [{split: train, path: train.csv}, {split: test, path: test.csv}]
- config_name: other
  data_files: [{split: train, path: test.csv}]
- config_name: bare
  data_files: bare.csv
  sep: "~"
  column_names: [text, mood]
  encoding: cp1252
dataset_info:
- config_name: bare
  features:
  - {name: text, dtype: string}
  - {name: mood, dtype: {class_label: {names: {"0": sad, "1": glad}}}}
---
"""
FILES = {
    "README.md": CARD,
    "train.csv": "instruction,output\nPad 4.,004\n",
    "test.csv": "instruction,input,output\nq0,,000\n",
    "bare.csv": "Café, yes~1\nNo~0\n",
}
JSON_CARD = """---
license: odc-by
configs:
- {config_name: default, data_files: rows.json, field: second}
dataset_info:
  features:
  - {name: text, dtype: string}
  - {name: mood, dtype: {class_label: {names: {"0": sad, "1": glad}}}}
---
"""
JSON_ROWS = {
    "first": [{"text": "a", "mood": 0}],
    "second": [{"text": "b", "mood": 1}, {"text": "c", "mood": 0}],
}
COMMITS = {"main": "a" * 40, "v2": "b" * 40}
FILES_AT = {
    COMMITS["main"]: FILES,
    COMMITS["v2"]: {"README.md": JSON_CARD, "rows.json": json.dumps(JSON_ROWS)},
}


def digest(name):
    return hashlib.sha1(name.encode()).hexdigest()


class Hub(BaseHTTPRequestHandler):
    """As much of the Hub's API as it takes to serve the dataset cooks/soup."""

    def answer(self):
        path = unquote(urlsplit(self.path).path)
        asked = parse_qs(self.rfile.read(int(self.headers.get("Content-Length", 0))).decode()).get("paths")
        named = re.search(r"/(?:resolve|revision|tree|paths-info)/([^/]+)", path)
        revision = named[1] if named else "main"
        commit = COMMITS.get(revision, revision)
        files = FILES_AT.get(commit, {})
        entries = [
            {"type": "file", "path": name, "size": len(text), "oid": digest(name + commit)}
            for name, text in files.items()
        ]
        name, code = path.rpartition("/")[2], 200
        if "cooks/soup" not in path or not files or ("/resolve/" in path and name not in files):
            body, code = "", 404
        elif "/resolve/" in path:
            body = files[name]
        elif "/tree/" in path or asked:
            body = json.dumps([entry for entry in entries if not asked or entry["path"] in asked])
        else:
            body = json.dumps(
                {"id": "cooks/soup", "sha": commit, "siblings": [{"rfilename": name} for name in files]}
            )
        self.send_response(code)
        error = "EntryNotFound" if "cooks/soup" in path else "RepoNotFound"
        error = error if files else "RevisionNotFound"
        headers = {"Content-Length": len(body), "ETag": f'"{digest(name + commit)}"', "X-Repo-Commit": commit}
        for key, value in (headers | ({"X-Error-Code": error} if code == 404 else {})).items():
            self.send_header(key, value)
        self.end_headers()
        self.wfile.write(b"" if self.command == "HEAD" else body.encode("cp1252"))

    do_GET = do_HEAD = do_POST = answer  # noqa: N815

    def log_message(self, *_):
        pass


@pytest.mark.slow
def test_hub_datasets_are_read_as_their_cards_say_without_type_inference(monkeypatch):
    with ThreadingHTTPServer(("127.0.0.1", 0), Hub) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        monkeypatch.setenv("HF_ENDPOINT", f"http://127.0.0.1:{server.server_port}")
        monkeypatch.setenv("HF_UPDATE_DOWNLOAD_COUNTS", "0")
        monkeypatch.setenv("HF_HOME", str(Path("hf").absolute()))

        def export(*words):
            command = [sys.executable, "-m", "soup_tui", "data", "export", "-f", "-o", "out.jsonl", *words]
            done = subprocess.run(command, capture_output=True, text=True)
            return done.stderr if done.returncode else read("out.jsonl")

        assert export("cooks/soup") == [{"instruction": "Pad 4.", "output": "004"}]
        assert export("cooks/soup", "--subset", "other", "--no-streaming") == ROWS[:1]
        assert "choose one of train, test" in export("cooks/soup", "--split", "dev")
        assert "the Hub has no such dataset" in export("cooks/stew")
        assert export("cooks/soup", "--subset", "bare") == [
            {"text": "Café, yes", "mood": "glad"},
            {"text": "No", "mood": "sad"},
        ]
        assert export("cooks/soup", "--revision", "v2") == [
            {"text": "b", "mood": "glad"},
            {"text": "c", "mood": "sad"},
        ]
        [source] = engine.history("out.jsonl").provenance.sources
        assert (source.name, source.license, source.revision) == ("cooks/soup", "odc-by", COMMITS["v2"])
        assert "has no revision v3" in export("cooks/soup", "--revision", "v3")
        server.shutdown()
