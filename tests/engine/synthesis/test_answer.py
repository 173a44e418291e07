"""What `data answer` sends for each kind of row, and what it writes."""

import json
from datetime import datetime
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from msgspec.structs import replace

from soup_tui import engine
from soup_tui.engine.data.row import example_of
from soup_tui.engine.inference.endpoint_replies import conversation_request
from soup_tui.engine.inference.local_replies import complete_requests
from tests.engine.synthesis.teachers import (
    AFTER_A_RESULT,
    PROVIDERS,
    WEATHER,
    answer,
    by_prompt,
    call,
    message,
    reply,
    rows_by_check,
)
from tests.servers import Raw
from tests.support import alpaca, chat, pair, read, write

NEW = message("assistant", "New")


@pytest.fixture
def server(serve):
    return serve(lambda _: "New")


@pytest.mark.parametrize("provider", PROVIDERS)
def test_every_provider_gets_the_whole_conversation_and_its_reply_is_kept_whole(serve, provider, monkeypatch):
    monkeypatch.setenv("SOUP_TUI_API_KEY", "dummy")
    server = serve(lambda asked: reply(asked, "Now Lima.", "One is left.", {"city": "Lima"}))
    _, [row] = answer(server, [AFTER_A_RESULT | {"id": "007"}], provider=provider)

    [asked] = server.asked
    sent = json.dumps({key: value for key, value in asked.body.items() if key != "tools"})
    assert all(text in sent for text in ("Be brief.", "Oslo, then Lima?", "city", "Snow"))
    assert sent.count('"c1"') == 2
    assert "The weather in a city." in json.dumps(asked.body["tools"])
    new = message("assistant", "Now Lima.", reasoning_content="One is left.", tool_calls=[call("Lima", "c2")])
    assert row == {
        "messages": [*AFTER_A_RESULT["messages"], new],
        "tools": [WEATHER],
        "id": "007",
        "_answer": {"model": "teacher", "source_line": 1, "n": 1},
    }
    validation = engine.validate("out.jsonl")
    assert (validation.usable, validation.findings) == (1, [])


def test_reasoning_and_calls_in_a_replys_text_are_taken_apart(serve):
    text = '<think>Hm.</think><tool_call>{"name": "get.weather", "arguments": {"city": "Lima"}}</tool_call>'
    _, [row] = answer(serve(lambda _: text), [AFTER_A_RESULT])
    new = row["messages"][-1]
    assert (new["content"], new["reasoning_content"]) == ("", "Hm.")
    assert new["tool_calls"][0]["function"] == {"name": "get.weather", "arguments": {"city": "Lima"}}


def test_code_keeps_its_indentation(serve):
    _, [row] = answer(serve(lambda _: "\n    return 1\n"), [{"prompt": "def f():"}])
    assert row["messages"][-1]["content"] == "    return 1"


@pytest.mark.parametrize("options", [{}, {"n": 2, "keep_if": "loops"}])
def test_the_users_values_keep_their_spelling(server, options):
    values = '"price": 1.10, "big": 12345678901234567890123.5, "zip": "004", "meta": {"x": 1e3}, "no": null'
    answer(server, [f'{{"prompt": "Why?", {values}}}'], **options)
    assert values in Path("out.jsonl").read_text()


def test_a_parquet_file_keeps_its_types(server):
    table = pa.table({"prompt": ["Why?"], "id": pa.array([7], pa.int8()), "day": [datetime(2020, 1, 2)]})
    pq.write_table(table, "data.parquet")
    engine.answer("data.parquet", output="out.parquet", **server.options())
    assert pq.read_table("out.parquet").select(["id", "day"]).equals(table.select(["id", "day"]))


SECRET = [message("assistant", "SECRET")]


@pytest.mark.parametrize(
    ("row", "columns"),
    [
        ({"question": "Why?", "answer": "SECRET"}, {"answer": "SECRET"}),
        ({"question": "Why?", "answer": 9911}, {"answer": 9911}),
        (
            {"problem": "Why?", "solution": "SECRET", "answer": "9911"},
            {"solution": "SECRET", "answer": "9911"},
        ),
        ({"prompt": "Why?", "ground_truth": "SECRET"}, {"ground_truth": "SECRET"}),
        (chat("Why?", answer="SECRET"), {"answer": "SECRET"}),
        (chat("Why?", "SECRET"), {"original_reply": SECRET}),
        (alpaca("Why?", "SECRET"), {"original_reply": SECRET}),
        ({"prompt": "Why?", "completion": "SECRET"}, {"original_reply": SECRET}),
        (pair("Why?", "SECRET", "SECRET too"), {"original_reply": SECRET}),
        ({"prompt": "Why?", "completion": "SECRET", "label": False}, {"original_reply": SECRET}),
        (
            {"text": "<|im_start|>user\nWhy?<|im_end|>\n<|im_start|>assistant\nSECRET<|im_end|>"},
            {"original_reply": SECRET},
        ),
        (
            {"question": "Why?", "thinking": "A SECRET plan.", "answer": "SECRET"},
            {"answer": "SECRET", "original_reply": [SECRET[0] | {"reasoning_content": "A SECRET plan."}]},
        ),
    ],
)
def test_a_reference_is_never_sent_or_trained_and_is_kept(server, row, columns):
    _, [written] = answer(server, [row])
    assert server.asked[0].body["messages"] == [message("user", "Why?")]
    assert "SECRET" not in json.dumps(server.asked[0].body)
    del written["_answer"]
    assert written == chat("Why?", "New") | columns
    assert [turn.text for turn in engine.open("out.jsonl").row(1).example.turns] == ["Why?", "New"]


MIXED = [chat("A?", "Old", id=1), chat("B?", id=2), chat("C?", "", id=3)]


@pytest.mark.parametrize(
    ("answered", "replies"),
    [(None, ["Old", "New", "New"]), ("skip", ["New", "New"]), ("replace", ["New", "New", "New"])],
)
def test_by_default_only_the_gaps_of_a_file_are_filled(server, answered, replies):
    result, rows = answer(server, MIXED, answered=answered)
    assert [row["messages"][1:] for row in rows] == [[message("assistant", text)] for text in replies]
    assert (len(server.asked), result.kept, result.rows) == (replies.count("New"), len(replies), 3)
    assert rows_by_check(result) == {"already_answered": [1]}
    assert answered or rows[0] == MIXED[0]


def test_copies_alone_are_not_written(serve):
    with pytest.raises(engine.SoupError, match=r"No rows were generated.*cut off"):
        answer(serve(lambda _: ("Half", "length")), MIXED)
    assert not Path("out.jsonl").exists()


def test_a_file_may_mix_prompts_with_answered_rows(server):
    _, rows = answer(server, [{"question": "A?", "answer": "Old"}, {"question": "B?", "note": "x"}])
    assert [row["messages"][-1]["content"] for row in rows] == ["Old", "New"]


@pytest.mark.parametrize(
    ("row", "options", "is_trained"),
    [
        (chat("Hi", "Hello", "Why?"), {}, True),
        (chat("Hi", "Hello", "Why?", note="x"), {}, True),
        (chat("Hi", "Hello", "Why?"), {"n": 2}, False),
        (chat("Hi", "Hello", "Why?"), {"keep_if": "loops"}, False),
        ({"prompt": chat("Hi", "Hello", "Why?")["messages"]}, {}, False),
        (pair(chat("Hi", "Hello", "Why?")["messages"], "Good", "Bad"), {}, False),
    ],
)
def test_earlier_replies_are_trained_only_in_a_chat_that_is_completed_once(
    server, tiny_tokenizer, row, options, is_trained
):
    _, [written] = answer(server, [row], **options)
    masker = engine.Masker(tiny_tokenizer)
    trained = masker.tokenizer.decode([label for label in masker.encode(written).labels if label >= 0])
    assert ("Hello" in trained, "New" in trained) == (is_trained, True)


@pytest.mark.parametrize(
    "column", ['"label": 0', '"reasoning": "It was once so."', '"chosen": 1.50, "rejected": 2']
)
def test_a_column_that_would_change_the_training_is_moved_and_reported(server, column):
    data = engine.open(write([f'{{"prompt": "Why?", "id": 1.10, {column}}}']), format="prompts")
    if "chosen" in column:
        column = '"rejected": 2'
    result = engine.answer(data, output="out.jsonl", **server.options())
    assert f'"_source_columns": {{{column}}}' in Path("out.jsonl").read_text()
    assert '"id": 1.10' in Path("out.jsonl").read_text()
    assert rows_by_check(result) == {"moved_column": [1]}
    example = engine.open("out.jsonl").row(1).example
    assert (example.kind, example.turns[-1].reasoning, example.label) == ("chat", "", None)


def test_rows_that_a_teacher_cannot_be_given_are_named_and_cost_nothing(server, monkeypatch):
    picture = [{"type": "image_url", "image_url": {"url": "data:,"}}, {"type": "text", "text": "What?"}]
    rows = [chat("Why?"), chat(picture), chat(" "), chat("Who?", documents=["A passage."])]
    result, written = answer(server, rows, provider="ollama")
    assert (len(server.asked), len(written)) == (1, 1)
    reasons = {finding.rows[0]: finding.message for finding in result.findings}
    assert ("media" in reasons[2], "no prompt" in reasons[3], "documents" in reasons[4]) == (True, True, True)
    with pytest.raises(engine.InputError, match=r"no prompt to answer.*media"):
        answer(server, [chat(picture)], force=True)


def test_an_answered_row_is_copied_with_its_media(server):
    _, rows = answer(server, [chat("<image>What?", "A cat.", images=["data:,"]), chat("Why?")])
    assert (len(rows), len(engine.open("out.jsonl").row(1).example.media)) == (2, 1)


def test_an_empty_earlier_reply_is_not_trained(server):
    answer(server, [chat("Hi", "", "Why?")])
    assert engine.validate("out.jsonl").usable == 1


def test_template_variables_are_sent_or_else_reported(server):
    row = chat("Why?", chat_template_kwargs={"effort": "low"})
    result, [written] = answer(server, [row])
    assert (
        server.asked[0].body["chat_template_kwargs"] == written["chat_template_kwargs"] == {"effort": "low"}
    )
    assert not result.findings
    assert "unused_template_variable" in rows_by_check(
        answer(server, [row], provider="ollama", force=True)[0]
    )


def test_a_question_is_not_asked_without_its_choices(server, cli):
    write([{"question": "Which?", "choices": ["One thing", "Another thing"], "answer": "B"}])
    outcome = cli("data", "answer", "data.jsonl", *server.flags())
    assert (outcome.code, "--map prompt=question+choices" in outcome.err, server.asked) == (3, True, [])
    mapping = "prompt=question+choices,reference=answer"
    assert cli("data", "answer", "data.jsonl", "--map", mapping, *server.flags()).code == 0
    assert "Another thing" in server.asked[0].text
    assert len(read("data_answered.jsonl")) == 1


@pytest.mark.parametrize(
    ("bad", "check"),
    [
        (lambda _: ("Half a", "length"), "cut_off"),
        (lambda _: " \n", "empty"),
        (lambda _: "<think>Only this", "empty"),
        (lambda asked: reply(asked, reasoning="Only this."), "empty"),
        (lambda _: ("", "refusal"), "refused"),
        (lambda _: "I'm sorry, but I can't help with that.", "refused"),
        (lambda _: "Done.<|im_start|>user\nMore", "unusable"),
        (lambda _: "Half of \ud83d", "unusable"),
        (lambda asked: reply(asked, arguments='{"city": '), "unusable"),
        (lambda asked: reply(asked, arguments={}, name="made_up"), "unusable"),
        (lambda _: Raw(400), "http"),
    ],
)
def test_a_reply_that_would_teach_something_wrong_never_becomes_a_row(serve, bad, check):
    server = serve(lambda asked: "New" if asked.text == "Why?" else bad(asked))
    result, rows = answer(server, [chat("Why?"), AFTER_A_RESULT])
    assert (len(rows), result.failed) == (1, 1)
    assert rows_by_check(result) == {"no_usable_reply": [2], check: []}


def test_refusals_can_be_kept_without_asking_again(serve):
    server = serve(by_prompt({"A?": ["New"], "B?": ["I cannot help with that."]}))
    rows = [chat("A?"), chat("B?")]
    assert answer(server, rows)[0].kept == 1
    assert answer(server, rows, keep_refusals=True, resume=True)[0].kept == len(server.asked) == 2


def test_an_estimate_and_a_trial_count_only_what_the_teacher_is_asked(server):
    write(MIXED)
    assert engine.answer("data.jsonl", plan_only=True, n=4, **server.options()).requests == 8
    [shown] = engine.answer("data.jsonl", trial=1, **server.options()).exhibits
    assert shown.record["messages"] == chat("B?", "New")["messages"]
    assert not Path("data_answered.jsonl").exists()
    assert engine.answer("data.jsonl", resume=True, **server.options()).kept == 3
    assert len(server.asked) == 2


def test_it_is_a_step_of_a_recipe(serve):
    server = serve(by_prompt({"1+1?": ["2", "3"]}))
    write([{"question": "1+1?", "answer": "2", "id": "a"}])
    Path("r.yaml").write_text(
        "nodes: [{name: a, kind: seed, config: {path: data.jsonl}}, "
        "{name: b, kind: answer, config: {n: 2, keep_if: final_answer}}]\nedges: [[a, b]]"
    )
    for _ in range(2):
        engine.recipe("r.yaml", execute=True, output="out", **server.options())
    [row] = read("out/b.jsonl")
    assert (row["id"], row["_answer"]["pass_rate"], len(server.asked)) == ("a", 0.5, 2)


def test_a_local_model_is_given_the_tools_and_the_earlier_calls(tiny_model):
    example = example_of(AFTER_A_RESULT)
    request = conversation_request(example, example.turns, temperature=1, max_tokens=1)
    [local] = complete_requests(tiny_model, "cpu", [request])
    masker = engine.Masker(tiny_model)
    trained = replace(
        example_of(AFTER_A_RESULT | {"messages": [*AFTER_A_RESULT["messages"], NEW]}), had_tool_tags=True
    )
    encoded = masker.encode(trained)
    prompt = masker.tokenizer.decode(encoded.input_ids[: local.input_tokens])
    assert all(text in prompt for text in ("The weather in a city.", '"city": "Oslo"', "Snow"))
    assert local.input_tokens == encoded.ranges[-1][0]
