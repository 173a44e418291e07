"""A blocked prompt costs only its row, and a blocked key, account or region stops the job.

The bodies follow what users of each provider have published. No provider was called.
"""

import json
from pathlib import Path

import pytest

from soup_tui import engine
from soup_tui.engine.core.progress import SILENT
from soup_tui.engine.data.row import example_of
from soup_tui.engine.evaluation.chat.models import Responder
from soup_tui.engine.inference.endpoint_replies import endpoint_replies
from soup_tui.engine.inference.local_replies import ChatPrompt
from soup_tui.engine.inference.model_options import RequestLimits
from tests.servers import NUMBERED, Raw, example_about
from tests.support import chat, read, write


def error(status, message, code=None, **fields):
    return Raw(status, {"error": {"message": message, "code": code, **fields}})


OPENROUTER = error(
    403,
    'openai/gpt-5 requires moderation on OpenAI. Your input was flagged for "violence".',
    403,
    metadata={"reasons": ["violence"], "flagged_input": "my account was blocked, what is my credit balance"},
)
FILTERED = {
    "openrouter": OPENROUTER,
    "openrouter as 200": OPENROUTER._replace(status=200),
    "guardrail": error(403, "Request blocked: prompt injection patterns detected"),
    "xai": Raw(
        403,
        {
            "code": "The caller does not have permission to execute the specified operation",
            "error": "Content violates usage guidelines. Team: 1, API key ID: 2, Failed check: SAFETY_CHECK",
        },
    ),
    "azure": error(400, "The response was filtered. Please stop and retry.", "content_filter"),
    "openai": error(
        400,
        "Invalid prompt: your prompt was flagged as potentially violating our usage policy.",
        "invalid_prompt",
    ),
    "anthropic": error(400, "Output blocked by content filtering policy"),
    "deepseek": error(400, "Content Exists Risk"),
    "alibaba": error(400, "Input data may contain inappropriate content.", "data_inspection_failed"),
    "moonshot": error(400, "The request was rejected because it was considered high risk"),
    "zhipu": error(400, "系统检测到输入或生成内容可能包含不安全或敏感内容", "1301"),
    "litellm": error(400, {"error": "Violated guardrail policy"}),
}
UNEXPLAINED = {
    "bare": error(403, "Forbidden"),
    "policy": error(403, "Denied by a rule of your account", "permission_denied"),
    "firewall": Raw(403, b"<html><body onload='key'>Sorry, you have been blocked</body></html>"),
}


@pytest.fixture(autouse=True)
def _key(monkeypatch):
    monkeypatch.setenv("SOUP_TUI_API_KEY", "dummy")


def blocking(fault, *numbers):
    blocked = {f"Prompt {number}" for number in numbers}
    return lambda asked: fault if asked.text.partition("\n")[0] in blocked else example_about(asked)


def generate(server, count, **options):
    given = {"recipe": json.dumps(NUMBERED), "count": count, "output": "out.jsonl", "concurrency": 1}
    return engine.generate(**given | server.options("server") | options)


@pytest.mark.parametrize("fault", FILTERED.values(), ids=FILTERED)
def test_a_filtered_prompt_is_refused_once_and_not_sent_again(serve, fault):
    server = serve(blocking(fault, 0))
    result = generate(server, 3)
    assert (result.kept, result.exit_code, [each.check for each in result.findings]) == (2, 0, ["refused"])
    assert generate(server, 3, resume=True).kept == 2
    assert len(server.asked) == 3
    assert "generation_config" in server.asked[-1].body


@pytest.mark.parametrize("concurrency", [1, 8])
@pytest.mark.parametrize("fault", UNEXPLAINED.values(), ids=UNEXPLAINED)
def test_a_403_without_a_reason_costs_its_row_even_as_the_first_request(serve, fault, concurrency):
    server = serve(blocking(fault, 0, 1))
    for resume in (False, True):
        result = generate(server, 5, concurrency=concurrency, resume=resume)
        assert (result.kept, result.failed, result.exit_code) == (3, 2, 0)
    server.answer = example_about
    assert generate(server, 5, resume=True).kept == 5


@pytest.mark.parametrize("fault", [OPENROUTER, UNEXPLAINED["firewall"]])
def test_a_long_stretch_of_blocked_prompts_does_not_stop_a_job_that_works(serve, fault):
    result = generate(serve(blocking(fault, *range(1, 71))), 73)
    assert (result.kept, result.failed, result.stopped) == (3, 70, None)


@pytest.mark.parametrize(
    ("fault", "words"),
    [
        (error(403, "Country not supported", "unsupported_country_region_territory"), "in your region"),
        (error(400, "User location is not supported for the API use."), "in your region"),
        (
            error(403, "Project `p` does not have access to model `m`", "model_not_found"),
            "may use this model",
        ),
        (error(403, "Key limit exceeded"), "rejected the API key"),
        (Raw(400, [{"error": {"message": "API key not valid."}}]), "rejected the API key"),
        (
            error(403, "Your resource has been temporarily blocked, as it may violate our content policy."),
            "blocked this account",
        ),
    ],
)
def test_a_denied_key_region_or_account_stops_the_job_at_once(serve, fault, words):
    server = serve(blocking(fault, *range(1, 30)))
    result = generate(server, 30)
    assert (result.exit_code, len(server.asked)) == (1, 2)
    assert words in result.summary
    server.answer = example_about
    assert generate(server, 30, resume=True).kept == 30


@pytest.mark.parametrize(
    ("fault", "requests", "words"),
    [(UNEXPLAINED["bare"], 2, "rejected the API key"), (OPENROUTER, 11, "blocks every prompt")],
)
def test_a_server_that_blocks_even_a_greeting_stops_the_job(serve, fault, requests, words):
    with pytest.raises(engine.SoupError, match=words):
        generate(server := serve(lambda _: fault), 100)
    assert (len(server.asked), server.asked[-1].text) == (requests, "Hello.")
    assert not Path("out.jsonl").exists()


def test_access_that_ends_midway_without_a_reason_stops_the_job(serve):
    server = serve(lambda asked: example_about(asked) if len(server.asked) == 1 else UNEXPLAINED["bare"])
    assert (generate(server, 100).exit_code, len(server.asked)) == (1, 12)


def test_a_prompt_that_an_error_quotes_does_not_decide_what_it_means(serve):
    quoting = Raw(422, {"detail": [{"msg": "Too long", "input": "My credit balance and content policy"}]})
    result = generate(serve(blocking(quoting, 0)), 2)
    assert (result.kept, [each.check for each in result.findings]) == (1, ["http"])


def test_an_evaluation_does_not_score_a_blocked_prompt_as_an_empty_reply(serve):
    server = serve(lambda asked: OPENROUTER if asked.text == "Bad" else "Fine")
    examples = [example_of(chat(prompt, "x")) for prompt in ("Bad", "Good")]
    conversations = [(example, example.turns[:1]) for example in examples]
    result = endpoint_replies(f"{server.url}/m", conversations, 9, RequestLimits(), Path("cache"), SILENT)
    assert [reply and reply.text for reply in result.replies] == [None, "Fine"]
    assert [finding.check for finding in result.findings] == ["refused"]


def test_a_chat_says_that_its_prompt_was_blocked(serve):
    example = example_of(chat("Bad", "x"))
    prompt = ChatPrompt(context=example, turns=example.turns[:1], max_tokens=9, temperature=0, seed=0)
    with pytest.raises(engine.SoupError, match="content filter blocked"):
        Responder().reply(f"{serve(lambda _: OPENROUTER).url}/m", prompt, SILENT)


def test_a_recipe_drops_the_blocked_row_with_its_reason(serve):
    write([{"text": "Bad"}, {"text": "Good"}])
    Path("r.yaml").write_text(
        "nodes: [{name: s, kind: seed, config: {path: data.jsonl}},"
        " {name: a, kind: llm_text, config: {prompt: '{text}'}}]\nedges: [[s, a]]"
    )
    server = serve(lambda asked: OPENROUTER if asked.text == "Bad" else "Fine")
    engine.recipe("r.yaml", execute=True, output="out", **server.options())
    assert read("out/a.jsonl") == [{"text": "Good", "a": "Fine"}]
    assert "content filter" in read("out/.steps/a/dropped.jsonl")[0]["reason"]


@pytest.mark.parametrize("fault", [OPENROUTER, UNEXPLAINED["bare"]])
@pytest.mark.parametrize(
    ("command", "options"),
    [
        ("answer", {"output": "out.jsonl"}),
        ("evolve", {"output": "out.jsonl"}),
        ("ask", {"question": "Is it good?", "column": "good"}),
    ],
)
def test_other_commands_go_on_past_blocked_rows(serve, command, options, fault):
    def answer(asked):
        verdict = {"reason": f"Number {len(server.asked)}.", "quote": "", "answer": "yes"}
        return fault if "Bad" in asked.text else json.dumps(verdict)

    server = serve(answer)
    prompts = ["Bad first", "Good one", *(f"Bad {number}" for number in range(60)), "Good two"]
    data = write([{"prompt": prompt} for prompt in prompts])
    result = getattr(engine, command)(data, concurrency=1, **options, **server.options())
    assert (result.kept, result.exit_code) == (2, 0)
