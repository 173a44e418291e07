import base64
import json
from pathlib import Path
from urllib.parse import parse_qs, urlsplit

import pytest

from soup_tui.engine.runtime import http
from soup_tui.engine.traces import langfuse_client
from tests.servers import Raw, in_turn
from tests.support import TRACES, read

OBSERVATIONS = json.loads((TRACES / "langfuse_api_v2_page.json").read_text())["data"]
PULL = ("ingest", "--source", "langfuse", "--pull", "--allow-private-host", "--force")
SECRET = "sk-lf-secret"


def query(asked):
    return {key: values[0] for key, values in parse_qs(urlsplit(asked.path).query).items()}


def langfuse(asked):
    if "/v3/scores" in asked.path:
        good, poor = OBSERVATIONS[-2:]
        subjects = (
            {"kind": "observation", "id": good["id"], "traceId": good["traceId"]},
            {"kind": "trace", "id": poor["traceId"]},
        )
        scores = [
            {"name": "thumbs", "dataType": "BOOLEAN", "value": not n, "subject": each}
            for n, each in enumerate(subjects)
        ]
        return Raw(200, {"data": scores, "meta": {}})
    start = int(query(asked).get("cursor", "0+")[:-1])
    return Raw(
        200,
        {"data": OBSERVATIONS[start : start + 2], "meta": {"cursor": f"{start + 2}+"} if start < 4 else {}},
    )


@pytest.fixture
def host(serve, monkeypatch):
    def start(answer):
        monkeypatch.setenv("LANGFUSE_BASE_URL", (server := serve(answer)).url)
        return server

    monkeypatch.setenv("LANGFUSE_HOST", "not used")
    monkeypatch.setenv("LANGFUSE_PUBLIC_KEY", "pk-lf-public")
    monkeypatch.setenv("LANGFUSE_SECRET_KEY", SECRET)
    Path("traces.jsonl").write_text("old")
    return start


def test_it_pages_waits_when_told_and_joins_the_scores(host, cli):
    limited = in_turn(None, Raw(429, headers={"retry-after": "1"}), None)
    server = host(lambda asked: limited(asked) or langfuse(asked))
    outcome = cli(*PULL, "--since", "24h", "--json")
    assert (outcome.code, outcome.json["usable"], outcome.json["skipped"]) == (0, 4, 2)
    assert [row["signal"] for row in read("traces.jsonl")] == ["none", "none", "thumbs_up", "thumbs_down"]
    first = query(server.asked[0])
    assert (first["fields"], first["type"], first["limit"]) == ("core,basic,io,model", "GENERATION", "100")
    assert query(server.asked[-1])["fields"] == "subject"
    assert base64.b64decode(server.asked[0].headers["authorization"][6:]).decode() == f"pk-lf-public:{SECRET}"
    assert server.asked[2].time - server.asked[1].time >= 1


@pytest.mark.parametrize(
    ("answer", "flags", "said", "requests"),
    [
        (in_turn(Raw(200, {"data": OBSERVATIONS, "meta": {"cursor": "same"}})), [], "repeated a cursor", 2),
        (langfuse, ["--max-pages", "2"], "--max-pages 2", 2),
        (in_turn(Raw(429, headers={"retry-after": "0"})), [], "after 5 retries", 6),
        (in_turn(Raw(307, headers={"location": "/elsewhere"})), [], "never followed", 1),
        (in_turn(Raw(404)), [], "only from v4", 1),
        (in_turn(Raw(401, {"message": SECRET})), [], "refuses the keys", 1),
        (in_turn(Raw(200, b"<html>")), [], "is it a Langfuse server", 1),
        (in_turn(Raw(200, {"data": OBSERVATIONS}, drip=0.05)), [], "within 2 s", 1),
        (in_turn(Raw(200, b" " * (2 << 20))), [], "limit of 1 MiB", 1),
        (lambda asked: Raw(500) if "scores" in asked.path else langfuse(asked), [], "answered 500", 4),
        (in_turn(Raw(200, {"data": [], "meta": {}})), [], "Nothing was written", 2),
    ],
)
def test_a_failed_pull_leaves_the_old_output(host, cli, monkeypatch, answer, flags, said, requests):
    monkeypatch.setattr(langfuse_client, "TIMEOUT_SECONDS", 2)
    monkeypatch.setattr(http, "MAX_BYTES", 1 << 20)
    server, outcome = host(answer), cli(*PULL, *flags)
    assert (outcome.code, len(server.asked)) == (1, requests)
    assert said in outcome.out + outcome.err
    assert SECRET not in outcome.out + outcome.err
    assert [path.read_text() for path in Path().iterdir()] == ["old"]


def test_a_server_without_scores_still_gives_its_rows(host, cli):
    host(lambda asked: Raw(404) if "scores" in asked.path else langfuse(asked))
    assert "no row has feedback" in cli(*PULL).out
    assert len(read("traces.jsonl")) == 4


def test_what_is_refused_makes_no_request(host, cli, monkeypatch):
    server = host(langfuse)
    assert "--allow-private-host" in cli("ingest", "--pull", "-f").err
    assert [cli(*PULL, "--since", since).code for since in ("366d", "0m", "7", "1w")] == [3] * 4
    assert cli("ingest", "--pull", "--source", "otel").code == cli("ingest", "x", "--since", "1d").code == 3
    monkeypatch.delenv("LANGFUSE_SECRET_KEY")
    assert "LANGFUSE_SECRET_KEY" in cli(*PULL).err
    assert not server.asked


def test_keys_never_go_over_plain_http_beyond_loopback(monkeypatch):
    monkeypatch.setenv("LANGFUSE_HOST", "http://langfuse.invalid")
    with pytest.raises(langfuse_client.InputError, match="HTTPS"):
        langfuse_client._base_url(allow_private=True)


def test_a_pull_is_appended_with_the_late_scores_of_earlier_calls(host, cli):
    Path("traces.jsonl").unlink()
    empty = Raw(200, {"data": [], "meta": {}})
    counts = []
    for withheld in ("/scores", "/observations"):
        host(lambda asked, route=withheld: empty if route in asked.path else langfuse(asked))
        outcome = cli(*PULL[:-1], "--append", "--json")
        counts.append((outcome.code, outcome.json["added"], outcome.json["updated"]))
    assert counts == [(0, 4, 0), (0, 0, 2)]
    assert [row["signal"] for row in read("traces.jsonl")] == ["none", "none", "thumbs_up", "thumbs_down"]
