import json
from pathlib import Path

import pytest

from soup_tui.engine.core.errors import InputError, SoupError
from soup_tui.engine.core.progress import SILENT
from soup_tui.engine.data.row import example_of
from soup_tui.engine.formats.example import ToolCall
from soup_tui.engine.inference import client
from soup_tui.engine.inference.endpoint_replies import endpoint_replies, is_endpoint
from soup_tui.engine.inference.model_options import RequestLimits
from soup_tui.engine.inference.providers import chat_request
from soup_tui.engine.inference.reply_checkpoint import digest
from tests.servers import Raw, in_turn

KEY = "sk-secret-0123456789"
SCHEMA = {"type": "object", "properties": {"city": {"type": "string"}}}
TOOL = {"type": "function", "function": {"name": "geo.weather", "description": "Now.", "parameters": SCHEMA}}


def call(city, **fields):
    return {"type": "function", "function": {"name": "geo.weather", "arguments": {"city": city}}, **fields}


def tool_row(*exchange):
    exchange = exchange or (
        {"role": "assistant", "reasoning_content": "Two.", "tool_calls": [call("Oslo"), call("Rome")]},
        {"role": "tool", "content": "3"},
        {"role": "tool", "content": "19"},
    )
    opening = [{"role": "system", "content": "Be brief."}, {"role": "user", "content": "Oslo or Rome?"}]
    messages = [*opening, *exchange, {"role": "assistant", "content": "Rome."}]
    return {"messages": messages, "tools": [TOOL], "chat_template_kwargs": {"enable_thinking": False}}


def question(text):
    return {"messages": [{"role": "user", "content": text}, {"role": "assistant", "content": "A"}]}


def ask(spec, *rows, **limits):
    conversations = [(example, example.turns[:-1]) for example in map(example_of, rows)]
    return endpoint_replies(spec, conversations, 64, RequestLimits(**limits), Path("cache"), SILENT)


def chat_reply(finish_reason="stop", **message):
    return Raw(200, {"choices": [{"message": message, "finish_reason": finish_reason}]})


@pytest.fixture(autouse=True)
def quick_retries(monkeypatch):
    monkeypatch.setattr(client, "_FIRST_BACKOFF_SECONDS", 0.01)
    monkeypatch.setenv("SOUP_TUI_API_KEY", KEY)


@pytest.mark.parametrize(
    ("spec", "expected"),
    [
        ("ollama://qwen3:8b", True),
        ("http://localhost:8000/v1/m", True),
        ("org/model", False),
        ("./a://b", False),
    ],
)
def test_an_endpoint_is_told_from_a_model_or_folder(spec, expected):
    assert is_endpoint(spec) == expected


def test_a_self_hosted_server_gets_the_whole_conversation_and_its_variables(serve):
    made = {"id": "x1", "function": {"name": "geo.weather", "arguments": '{"city": "Bern"}'}}
    server = serve(in_turn(chat_reply("tool_calls", content=None, reasoning="Hm.", tool_calls=[made])))
    result = ask(f"{server.url}/v1/org/tuned", tool_row())

    body = server.asked[0].body
    assert (body["model"], body["temperature"], body["max_tokens"]) == ("org/tuned", 0, 64)
    assert (body["tools"], body["chat_template_kwargs"]) == ([TOOL], {"enable_thinking": False})
    _, _, calling, *results = body["messages"]
    assert calling["reasoning_content"] == "Two."
    assert [json.loads(each["function"]["arguments"])["city"] for each in calling["tool_calls"]] == [
        "Oslo",
        "Rome",
    ]
    assert [each["tool_call_id"] for each in results] == [each["id"] for each in calling["tool_calls"]]
    [reply] = result.replies
    assert (reply.calls, reply.reasoning) == ((ToolCall("geo.weather", {"city": "Bern"}, "x1"),), "Hm.")
    assert reply.stopped
    assert not result.findings


@pytest.mark.parametrize(
    ("provider", "variable"), [("openai", "OPENAI_BASE_URL"), ("azure", "AZURE_OPENAI_ENDPOINT")]
)
def test_openai_gets_valid_names_and_a_result_for_every_call(serve, monkeypatch, provider, variable):
    made = {"id": "x1", "function": {"name": "geo_weather", "arguments": "{}"}}
    server = serve(in_turn(chat_reply("tool_calls", tool_calls=[made])))
    monkeypatch.setenv(variable, server.url)
    row = tool_row(
        {"role": "assistant", "tool_calls": [call("Oslo", id="a"), call("Rome", id="not valid")]},
        {"role": "tool", "tool_call_id": "not valid", "content": "19"},
    )
    result = ask(f"{provider}://gpt", row)

    body = server.asked[0].body
    assert body["tools"][0]["function"]["name"] == "geo_weather"
    assert "chat_template_kwargs" not in body
    _, _, calling, *results = body["messages"]
    oslo, rome = (each["id"] for each in calling["tool_calls"])
    assert (oslo, " " in rome) == ("a", False)
    assert {each["tool_call_id"]: each["content"] for each in results} == {rome: "19", oslo: "(no result)"}
    assert result.replies[0].calls[0].name == "geo.weather"
    assert "enable_thinking" in result.findings[0].message


def test_anthropic_gets_calls_and_results_as_blocks(serve, monkeypatch):
    blocks = [
        {"type": "thinking", "thinking": "Hm."},
        {"type": "text", "text": "Wait."},
        {"type": "tool_use", "id": "x1", "name": "geo_weather", "input": {"city": "Bern"}},
    ]
    server = serve(in_turn(Raw(200, {"content": blocks, "stop_reason": "tool_use"})))
    monkeypatch.setenv("ANTHROPIC_BASE_URL", server.url)
    [reply] = ask("anthropic://claude", tool_row()).replies

    body = server.asked[0].body
    assert body["tools"] == [{"name": "geo_weather", "description": "Now.", "input_schema": SCHEMA}]
    _, calling, results = body["messages"]
    assert [block["input"] for block in calling["content"]] == [{"city": "Oslo"}, {"city": "Rome"}]
    assert results == {
        "role": "user",
        "content": [
            {"type": "tool_result", "tool_use_id": block["id"], "content": text}
            for block, text in zip(calling["content"], ("3", "19"), strict=True)
        ],
    }
    assert (reply.text, reply.reasoning, reply.stopped) == ("Wait.", "Hm.", True)
    assert reply.calls == (ToolCall("geo.weather", {"city": "Bern"}, "x1"),)


def test_ollama_gets_arguments_as_objects_and_results_by_name(serve):
    message = {"content": "", "thinking": "Hm.", "tool_calls": [call("Bern")]}
    server = serve(in_turn(Raw(200, {"message": message, "done": True, "done_reason": "stop"})))
    result = ask(f"ollama+{server.url}/qwen3:8b", tool_row())

    body = server.asked[0].body
    assert (body["tools"], body["think"], body["options"]["temperature"]) == ([TOOL], False, 0)
    _, _, calling, first_result, _ = body["messages"]
    assert calling["tool_calls"][0]["function"] == call("Oslo")["function"]
    assert (first_result["role"], first_result["tool_name"]) == ("tool", "geo.weather")
    assert result.replies[0].calls == (ToolCall("geo.weather", {"city": "Bern"}),)
    assert not result.findings


def test_only_a_failed_request_has_no_reply(serve):
    answers = {
        "cut": ("Once upon", "length"),
        "empty": "",
        "refused": chat_reply(refusal="No."),
        "inline": "<think>Hm.</think>4",
        "broken": chat_reply(tool_calls=[{"function": {"name": "f", "arguments": '{"a": '}}]),
        "failed": Raw(500, {"error": f"Bad {KEY}"}),
    }
    server = serve(lambda asked: answers[asked.text])
    result = ask(f"{server.url}/m", *map(question, answers), retries=1)
    cut, empty, refused, inline, broken, failed = result.replies
    assert (cut.text, cut.stopped) == ("Once upon", False)
    assert (empty.text, empty.stopped, refused.text) == ("", True, "No.")
    assert (inline.reasoning, inline.text) == ("Hm.", "4")
    assert (broken.calls, broken.has_broken_call) == ((), True)
    assert failed is None
    assert [asked.text for asked in server.asked].count("failed") == 2
    [finding] = result.findings
    assert "1 request failed" in finding.message
    assert KEY not in finding.message + "".join(path.read_text() for path in Path("cache").iterdir())


def test_a_reply_is_requested_once_whatever_the_other_rows(serve):
    server = serve(lambda asked: chat_reply(content=asked.text, tool_calls=[call("Bern")]))
    first = ask(f"{server.url}/m", *map(question, "aba"))
    second = ask(f"{server.url}/m", *map(question, "cba"))
    assert (first.requested, second.requested) == (2, 1)
    assert sorted(asked.text for asked in server.asked) == ["a", "b", "c"]
    assert second.replies[1:] == first.replies[1:]
    assert ask(f"{server.url}/other", question("a")).requested == 1


def test_a_completion_is_continued_as_text(serve):
    server = serve(in_turn(" Paris"))
    [reply] = ask(f"{server.url}/m", {"prompt": "France:", "completion": " Paris"}).replies
    assert (server.asked[0].path, server.asked[0].text, reply.text) == ("/v1/completions", "France:", "Paris")


def test_a_server_that_refuses_greedy_decoding_is_reported(serve):
    refusal = Raw(400, {"error": "Unsupported value: temperature"})
    server = serve(lambda asked: refusal if "temperature" in asked.body else "4")
    result = ask(f"{server.url}/m", question("a"))
    assert (result.replies[0].text, result.findings[0].check) == ("4", "not_greedy")


def test_a_wrong_key_is_an_error_that_does_not_show_it(serve):
    server = serve(in_turn(Raw(401, {"error": f"Bad key {KEY}"})))
    with pytest.raises(SoupError, match="rejected the API key") as raised:
        ask(f"{server.url}/m", question("a"))
    assert KEY not in str(raised.value)


def test_a_local_model_is_not_an_endpoint():
    with pytest.raises(InputError, match="without local://"):
        ask("local://org/model", question("a"))


def test_a_request_without_tools_keeps_its_key_in_stored_checkpoints():
    stored = {"prompt": [{"role": "user", "content": "Q"}], "wants_json": False, "stop": [], "draw": 0}
    stored |= {"temperature": None, "max_tokens": 0, "seed": 0}
    assert digest(chat_request("Q").stored_fields) == digest(stored)
