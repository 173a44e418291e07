import json
import socket
import time
from pathlib import Path

import pytest

from soup_tui import engine
from soup_tui.engine.inference import client
from tests.servers import NUMBERED, Raw, example_about, in_turn, shaped
from tests.support import read

KEY = "sk-secret-0123456789"
GOOD = json.dumps({"instruction": "Why?", "input": "", "output": "Because."})
PROVIDERS = ["openai", "azure", "anthropic", "ollama", "llamacpp", "vllm", "server"]


@pytest.fixture(autouse=True)
def quick_retries(monkeypatch):
    monkeypatch.setattr(client, "_FIRST_BACKOFF_SECONDS", 0.01)
    monkeypatch.setenv("SOUP_TUI_API_KEY", KEY)


def generate(server, provider="openai", **options):
    given = {"recipe": json.dumps(NUMBERED), "count": 1, "output": "out.jsonl", "concurrency": 1}
    return engine.generate(**given | server.options(provider) | options)


def error(status, code, kind="error", **headers):
    return Raw(status, {"error": {"message": f"No: {KEY}", "type": kind, "code": code}}, headers)


@pytest.mark.parametrize(
    ("provider", "path", "header", "limit"),
    [
        ("openai", "/v1/chat/completions", "authorization", "max_completion_tokens"),
        (
            "azure",
            "/openai/deployments/teacher/chat/completions?api-version=2024-10-21",
            "api-key",
            "max_completion_tokens",
        ),
        ("anthropic", "/v1/messages", "x-api-key", "max_tokens"),
        ("ollama", "/api/chat", "authorization", "options"),
        ("vllm", "/v1/chat/completions", "authorization", "max_tokens"),
        ("llamacpp", "/v1/chat/completions", "authorization", "max_tokens"),
    ],
)
def test_each_provider_is_asked_in_its_own_way(serve, provider, path, header, limit):
    result = generate(server := serve(example_about), provider)
    [asked] = server.asked
    assert (asked.path, asked.headers[header].removeprefix("Bearer ")) == (path, KEY)
    assert limit in asked.body
    assert not {"n", "temperature", "generation_config"} & asked.body.keys()
    assert ("system" in asked.body) == (provider == "anthropic")
    assert provider != "ollama" or (asked.body["stream"], asked.body["truncate"]) == (False, False)
    assert ("schema" in asked.body.get("response_format", {})) == (provider == "llamacpp")
    assert result.tokens == {"input": 10, "output": 5}
    row = {"instruction": "Prompt 0", "input": "", "output": "An answer to Prompt 0"}
    assert read("out.jsonl") == [row | {"model": "teacher", "task_type": "t", "topic": "u"}]


def test_the_newer_forms_of_azure_and_anthropic(serve):
    generate(server := serve(example_about), "azure", base_url=f"{server.url}/openai/v1/")
    generate(server, "anthropic", api_version="2026-10-21", force=True)
    assert server.asked[0].path == "/openai/v1/chat/completions"
    assert server.asked[1].headers["authorization"] == f"Bearer {KEY}"


@pytest.mark.parametrize("provider", PROVIDERS)
def test_no_failed_reply_becomes_a_row(serve, provider):
    bad = [(GOOD, "length"), (None,), ("  ",), (GOOD[:-9],), ("I'm sorry, but I can't help with that.",)]
    bad += [
        ('{"instruction": "Why?", "output": ""}',),
        (f"<think>{GOOD}",),
        (f'{{"examples": [{GOOD}, {{"in',),
    ]
    bad += [] if provider == "ollama" else [(GOOD, "refusal")]
    server = serve(in_turn(*bad, f"<think>{{}}</think>Here [as asked]:\n```json\n{GOOD}\n```"))
    result = generate(server, provider, count=len(bad) + 1)
    assert (result.kept, result.failed, len(server.asked)) == (1, len(bad), len(bad) + 1)
    assert {each.check for each in result.findings} == {"cut_off", "empty", "unusable", "refused"}
    assert read("out.jsonl")[0]["output"] == "Because."


@pytest.mark.parametrize(
    "fault",
    [
        error(429, "rate_limit_exceeded"),
        error(529, None, "overloaded_error"),
        Raw(503, b"<html>busy"),
        Raw(200, b"{not json"),
        Raw(200, {"choices": []}),
        error(400, None, **{"x-should-retry": "true"}),
        Raw(200, shaped("/chat/", GOOD), drip=0.05),
    ],
)
def test_a_passing_fault_is_tried_again(serve, fault):
    result = generate(server := serve(in_turn(fault, fault, GOOD)), request_timeout=0.5)
    assert (result.kept, result.failed, len(server.asked)) == (1, 0, 3)


@pytest.mark.parametrize("header", [{"retry-after": "0.4"}, {"retry-after-ms": "400", "retry-after": "99"}])
def test_it_waits_as_long_as_it_is_told(serve, header):
    generate(server := serve(in_turn(error(429, None, **header), GOOD)))
    assert server.asked[1].time - server.asked[0].time >= 0.4


@pytest.mark.parametrize(
    ("fault", "words"),
    [
        (error(401, "invalid_api_key"), "rejected the API key"),
        (error(429, "credit_balance_exhausted", "insufficient_quota"), "out of credit"),
        (error(429, "project_spend_limit_exceeded"), "out of credit"),
        (Raw(429, {"error": {"details": {"error_code": "enforced_spend_limit_reached"}}}), "out of credit"),
        (Raw(402), "out of credit"),
        (Raw(404, {"error": "model not found"}), "has no model teacher"),
        (Raw(307, headers={"location": "/elsewhere"}), "redirects"),
        (error(429, None, **{"retry-after": "Fri, 31 Dec 2100 00:00:00 GMT"}), "asks for a wait"),
    ],
)
def test_a_lasting_fault_stops_at_once_and_spares_the_output(serve, cli, fault, words):
    Path("out.jsonl").write_text("old")
    flags = (server := serve(lambda _: fault)).flags("openai")
    outcome = cli("data", "generate", "-p", "Sums", "-o", "out.jsonl", "-f", "--concurrency", 1, *flags)
    assert (outcome.code, len(server.asked), Path("out.jsonl").read_text()) == (1, 1, "old")
    assert words in outcome.err
    assert KEY not in outcome.err
    assert [path.name for path in Path().iterdir()] == ["out.jsonl"]


def test_a_key_that_is_revoked_midway_stops_the_job(serve, cli):
    server = serve(in_turn(GOOD, Raw(403, {"error": {"message": "Key limit exceeded"}})))
    flags = ("--count", 9, "--concurrency", 1, *server.flags("openai"))
    outcome = cli("data", "generate", "-p", "Sums", "-o", "out.jsonl", *flags)
    assert (outcome.code, len(server.asked)) == (1, 2)


def test_a_bad_request_or_a_filtered_prompt_costs_only_its_row(serve):
    server = serve(in_turn(error(400, "context_length_exceeded"), error(400, "content_filter"), GOOD))
    result = generate(server, "azure", count=3)
    assert (result.kept, len(server.asked), [each.check for each in result.findings]) == (
        1,
        3,
        ["http", "refused"],
    )


def test_a_silent_server_times_out(serve):
    with pytest.raises(engine.SoupError, match=r"within 0\.1 s"):
        generate(server := serve(lambda _: time.sleep(1)), request_timeout=0.1, retries=1)
    assert len(server.asked) == 2


def test_fields_that_a_server_refuses_are_left_out_from_then_on(serve):
    def strict(asked):
        if "generation_config" in asked.body:
            return Raw(422, {"detail": "Extra inputs"})
        odd = {"max_tokens", "response_format", "temperature"} & asked.body.keys()
        return (
            Raw(400, {"error": {"message": f"Unsupported parameter: '{min(odd)}'"}})
            if odd
            else example_about(asked)
        )

    assert generate(server := serve(strict), "server", count=3).kept == 3
    assert len(server.asked) == 6
    assert server.asked[-1].body["max_completion_tokens"] == 2048
    with pytest.raises(engine.SoupError, match="refuses that temperature"):
        generate(server, "server", temperature=0.5, force=True)


@pytest.mark.parametrize(
    ("url", "words"),
    [
        ("http://gpu.invalid/v1", "HTTPS"),
        ("https://me:pw@gpu.invalid", "password"),
        ("gpu:80", "begins with"),
    ],
)
def test_a_key_is_not_sent_where_it_could_be_read(url, words):
    with pytest.raises(engine.InputError, match=words):
        engine.generate(prompt="Sums", provider="vllm", base_url=url, model="m")


def test_openais_key_goes_to_no_other_provider(serve, monkeypatch):
    monkeypatch.delenv("SOUP_TUI_API_KEY")
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    generate(server := serve(example_about), "server")
    assert "authorization" not in server.asked[0].headers


def test_a_server_that_is_not_there_is_named():
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        with pytest.raises(engine.SoupError, match="cannot be reached"):
            engine.generate(
                prompt="Sums",
                provider="vllm",
                model="m",
                base_url=f"http://127.0.0.1:{unused.getsockname()[1]}",
            )


def test_a_servers_only_model_is_used_and_its_path_is_not_recorded(serve):
    listing = Raw(200, {"data": [{"id": "/home/someone/models/tuned"}]})
    generate(serve(lambda asked: GOOD if asked.body else listing), "vllm", model=None)
    assert read("out.jsonl")[0]["model"] == "tuned"
    assert not any(
        word in Path("out.jsonl.checkpoint.jsonl").read_text() for word in ("someone", "127.0", KEY)
    )
