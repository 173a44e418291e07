"""What an llm_text or judge step sends for each placeholder."""

import json
import shutil
from pathlib import Path

import pytest

from soup_tui import engine
from tests.support import CASES, alpaca, chat, pair, read, write

SYSTEM = {"role": "system", "content": "Be brief."}
CHAT = {"messages": [SYSTEM, *chat("Q1", "A1", "Q2", "A2")["messages"]]}
HISTORY = "system: Be brief.\n\nuser: Q1\n\nassistant: A1\n\nuser: Q2"
TOOL = {"type": "function", "function": {"name": "add", "description": "Sum.", "parameters": {}}}
CALL = {"role": "assistant", "tool_calls": [{"id": "1", "function": {"name": "add", "arguments": {"a": 1}}}]}
RESULT = {"role": "tool", "tool_call_id": "1", "content": "2"}


def reply(text):
    return [{"role": "assistant", "content": text}]


@pytest.fixture
def server(serve):
    return serve(lambda _: "Yes")


def run(server, rows, *steps, **seed):
    """Each step is a kind and its config."""
    nodes = [{"name": "s0", "kind": "seed", "config": {"path": str(write(rows))} | seed}]
    nodes += [
        {"name": f"s{at}", "kind": kind, "config": config} for at, (kind, config) in enumerate(steps, 1)
    ]
    edges = [[f"s{at}", f"s{at + 1}"] for at in range(len(steps))]
    Path("r.yaml").write_text(json.dumps({"nodes": nodes, "edges": edges}))
    return engine.recipe("r.yaml", execute=True, output="out", concurrency=1, **server.options())


def sent(server, row, prompt, **seed):
    run(server, [row], ("llm_text", {"prompt": prompt}), **seed)
    return server.asked[-1].text


@pytest.mark.parametrize(
    "row",
    [
        CHAT,
        CHAT | {"prompt": "Q1"},
        {"messages": json.dumps(CHAT["messages"])},
        {
            "system": "Be brief.",
            "conversations": [
                {"from": who, "value": text}
                for who, text in zip(["human", "gpt"] * 2, ["Q1", "A1", "Q2", "A2"], strict=True)
            ],
        },
        alpaca("Q2", "A2", system="Be brief.", history=[["Q1", "A1"]]),
        {"prompt": "Q2", "response": "A2", "system": "Be brief.", "history": [["Q1", "A1"]]},
        {"prompt": CHAT["messages"][:-1], "completion": reply("A2")},
        {"prompt": CHAT["messages"][:-1], "completion": reply("A2"), "label": False},
        pair(CHAT["messages"][:-1], reply("A2"), reply("B")),
    ],
)
def test_the_prompt_has_its_system_prompt_and_history_in_every_format(server, row):
    assert sent(server, row, "{prompt}|{reply}|{last_user_message}") == f"{HISTORY}|A2|Q2"
    assert sent(server, row, "{system}|{conversation}") == f"Be brief.|{HISTORY}\n\nassistant: A2"


@pytest.mark.parametrize(
    "row",
    [
        pair("Q", "Good", "Bad"),
        pair("Q", reply("Good"), reply("Bad")),
        pair("Q", chat("Q", "Good")["messages"], chat("Q", "Bad")["messages"]),
        {
            "chosen": json.dumps(chat("Q", "Good")["messages"]),
            "rejected": json.dumps(chat("Q", "Bad")["messages"]),
        },
        {"chosen": "\n\nHuman: Q\n\nAssistant: Good", "rejected": "\n\nHuman: Q\n\nAssistant: Bad"},
        {
            "conversations": [{"from": "human", "value": "Q"}],
            "chosen": {"from": "gpt", "value": "Good"},
            "rejected": {"from": "gpt", "value": "Bad"},
        },
        {"prompt": "Q", "response_a": "Bad", "response_b": "Good", "winner": "model_b"},
    ],
)
def test_the_sides_of_a_pair_are_its_replies_as_text(server, row):
    assert sent(server, row, "{prompt}|{chosen}|{rejected}|{reply}") == "Q|Good|Bad|Good"


@pytest.mark.parametrize(
    "path", sorted([*CASES.glob("shape_*.jsonl"), *CASES.glob("pair_*.jsonl")]), ids=lambda path: path.stem
)
def test_no_dialect_is_sent_as_its_json(server, path):
    run(server, read(path), ("judge", {"prompt": "{prompt}\n{reply}"}))
    examples = [row.example for row in engine.open("data.jsonl").rows() if row.example]
    assert len(server.asked) == len(examples)
    for asked, example in zip(server.asked, examples, strict=True):
        assert all(turn.text in asked.text for turn in example.turns + example.chosen)
        assert not any(f'"{key}":' in asked.text for key in ("role", "from", "content", "parts"))


def test_an_empty_side_is_not_replaced_by_its_raw_transcript(server):
    row = {"chosen": "\n\nHuman: Q\n\nAssistant: ", "rejected": "\n\nHuman: Q\n\nAssistant: Bad"}
    assert sent(server, row, "{chosen}|{rejected}") == "|Bad"


def test_tools_calls_and_results_are_shown(server):
    question = {"role": "user", "content": "1+1?"}
    finished = {"messages": [question, CALL, RESULT, *reply("Two.")], "tools": [TOOL]}
    start = f"tools: {json.dumps([TOOL])}\n\nuser: 1+1?"
    tool_use = 'assistant: [calls add with {"a": 1}]\n\ntool: 2'
    assert sent(server, finished, "{prompt}|{reply}") == f"{start}|{tool_use}\n\nassistant: Two."
    assert (
        sent(server, finished | {"messages": [question, CALL, RESULT]}, "{prompt}")
        == f"{start}\n\n{tool_use}"
    )


def test_a_prompt_alone_is_sent_as_its_messages(server):
    run(server, [CHAT | {"lang": "Dutch"}], ("llm_text", {"prompt": "{prompt}", "system": "Write {lang}."}))
    system, *rest = server.asked[0].body["messages"]
    assert (system["content"], rest) == ("Write Dutch.\n\nBe brief.", CHAT["messages"][1:-1])


def test_the_seeds_mapping_and_format_hold_in_later_steps(server):
    row = {"ask": "Q", "a": "Good", "b": "Bad", "chosen": 0, "prompt": "An id"}
    steps = [("identity", {}), ("llm_text", {"prompt": "{prompt}|{chosen}|{b}"})]
    run(server, [row], *steps, map="prompt=ask,chosen=a,rejected=b")
    shutil.rmtree(".soup-tui")  # It remembers the mapping.
    run(
        server,
        [alpaca("Q", "A", text="All")],
        ("identity", {}),
        ("llm_text", {"prompt": "{reply}"}),
        format="plaintext",
    )
    assert [asked.text for asked in server.asked] == ["Q|Good|Bad", "All"]


def test_a_field_that_a_step_adds_keeps_its_name(server):
    run(
        server,
        [CHAT],
        ("llm_text", {"prompt": "{prompt}", "field": "reply"}),
        ("judge", {"prompt": "{reply}?"}),
    )
    assert server.asked[1].text.startswith("Yes?")


@pytest.mark.parametrize(
    ("prompt", "expected"),
    [
        ("{turns}", "user: Q\n\nassistant: A"),
        ("{turns.1}|{turns.0.content}|{parts}", "A|Q|P"),
        ("{tags} {n} {user question}", '[{"a": 1}] 0 {n}'),
        ('{n}: {"a": {"b": 1}} {yes or no} {{"c": {n}}}', '0: {"a": {"b": 1}} {yes or no} {"c": 0}'),
    ],
)
def test_other_fields_and_braces(server, prompt, expected):
    row = {"turns": chat("Q", "A")["messages"], "tags": [{"a": 1}], "n": 0, "user question": "{n}"}
    assert sent(server, row | {"parts": [{"type": "text", "text": "P"}]}, prompt) == expected


@pytest.mark.parametrize(
    ("config", "words"),
    [
        ({"prompt": "{outptu}"}, "did you mean output"),
        ({"prompt": "{prompt}", "system": "{lang}"}, "No row has a value for {lang}"),
        ({"prompt": "{chosen}"}, "No row has a value for {chosen}"),
        ({"prompt": "{prompt} {{ output }}"}, "Write {output}"),
        ({"prompt": "{prompt} {output[0]}"}, "Write {output}"),
        ({"prompt": '{"a": 1}'}, "same for every row"),
    ],
)
def test_a_placeholder_that_cannot_work_is_refused_before_any_request(server, config, words):
    with pytest.raises(engine.InputError, match=words):
        run(server, [alpaca("Q", "A")], ("llm_text", config))
    assert not server.asked


def test_the_note_says_what_was_left_out_or_replaced(server):
    image = [{"type": "image", "image": "a.png"}, {"type": "text", "text": "What?"}]
    rows = [chat(image, "A cat.", s1="Mine"), chat("No reply")]
    result = run(server, rows, ("llm_text", {"prompt": "{prompt} {reply}"}))
    assert server.asked[0].text == "[image]What? A cat."
    assert result.steps[1].note == (
        "replaced the field s1, the media of 1 row was not sent, 1 dropped because it has no field reply"
    )


def test_the_answers_of_an_ask_step_are_a_field_of_its_rows(server):
    def answer(asked):
        return json.dumps({"reason": "So.", "quote": "", "answer": "yes" if "Tides" in asked.text else "no"})

    server.answer = answer
    ask = ("ask", {"question": "Is it about the sea?", "column": "sea"})
    rows = [alpaca("Tides", "Spam"), alpaca("Sums", "A"), alpaca("Tides", "B")]
    run(server, rows, ("decide", {"verb": "drop", "search": "Spam"}), ask, ("code", {"code": "row['sea']"}))
    assert read("out/s3.jsonl") == [alpaca("Tides", "B", sea=True)]
