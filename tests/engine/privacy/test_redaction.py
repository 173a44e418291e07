"""What was redacted, and what is a secret, is in no file that a user would pass on."""

import json
from pathlib import Path

import pytest

from soup_tui import engine
from soup_tui.engine.command.jobs import find_job
from soup_tui.engine.core.files import data_folder
from tests.support import chat, read, write

MAIL, PHONE = "jane.roe@quillby.com", "212-552-0147"


def test_the_original_values_are_in_nothing_that_is_written_after_a_redaction(cli):
    rows = [chat(f"Who is {MAIL}?", f"Call {PHONE}, its quicker.", owner=MAIL), chat("Hi?", "Hello.")]
    data = engine.open(write(rows, "source/data.jsonl"))
    data.edit(1, json.loads(json.dumps(rows[0]).replace("its", "it is")))
    data.edit(2, chat("Hi?", f"Hello, {MAIL}."))
    engine.decide(data, verb="tag", search=MAIL, reason=f"about {MAIL}")
    engine.decide(data, verb="keep", where=f"reply LIKE '%{PHONE}%'")
    engine.decide(data, verb="note", rows=[1], reason=f"is {PHONE} right?")
    engine.pii(data, apply=True)
    data.judge(1, "good")
    engine.decisions_export(data, output="out/decisions.jsonl")
    engine.recipe_export(data, output="out/recipe.yaml")
    engine.score(data, output="out/report.html")
    engine.export(data, output="out/rows.jsonl")
    assert len(engine.open("out/rows.jsonl").tagged(f"about {MAIL}")) == 0
    for to in ("dpo", "kto", "sft"):
        engine.review_export(data, to=to, output=f"out/{to}.jsonl")
    Path("out/history.txt").write_text(cli("data", "history", "source/data.jsonl", "--json").out)
    files = [path for path in Path("out").rglob("*") if path.is_file()]
    assert [path for path in files if b"jane" in path.read_bytes() or b"552-0147" in path.read_bytes()] == []
    assert read("out/dpo.jsonl")[0]["rejected"][0]["content"] == "Call [PHONE], its quicker."
    engine.recipe("out/recipe.yaml", execute=True, output="replayed")
    assert read("replayed/curated.jsonl") == list(data)


@pytest.mark.parametrize(
    ("arguments", "wanted"),
    [
        ('{"card": 4539148803436467, "total": 1.50}', {"card": "[CARD]", "total": 1.5}),
        ('{"phone": 2125520147, "others": [2125520147]}', {"phone": "[PHONE]", "others": ["[PHONE]"]}),
        ('{"to": "ren\\u00e9e@quillby.com\\nbob@quillby.com"}', {"to": "[EMAIL]\n[EMAIL]"}),
        ({"n": 4539148803436467}, {"n": "[CARD]"}),
    ],
)
def test_redaction_keeps_a_tool_calls_arguments_valid(arguments, wanted):
    call = {"role": "assistant", "tool_calls": [{"function": {"name": "pay", "arguments": arguments}}]}
    write([{"messages": [{"role": "user", "content": "My card is 4539148803436467."}, call]}])
    engine.pii("data.jsonl", redact=True, output="out.jsonl")
    engine.score("data.jsonl", fix="all")
    for name in ("out.jsonl", "data.jsonl"):
        assert engine.open(name).row(1).example.turns[1].calls[0].arguments == wanted


def test_a_call_that_is_written_among_text_stays_valid():
    write([chat("Pay.", 'Sure. <tool_call>{"card": 4539148803436467}</tool_call>')])
    engine.pii("data.jsonl", apply=True)
    assert engine.open("data.jsonl")[0]["messages"][1]["content"].endswith('{"card": "[CARD]"}</tool_call>')


@pytest.mark.parametrize(
    "flags",
    [
        ("--base-url", "http://me:hunter2@127.0.0.1:9/v1"),
        ("--base-url", "http://me:hun/hunter2@127.0.0.1:9/v1"),
        ("--base-url", "me:hunter2@127.0.0.1:9"),
        ("--base-url", "http://127.0.0.1:9/v1?key=hunter2"),
        ("--base-url", "http://hunter2@127.0.0.1:9/v1"),
        ("--base-url", "http://127.0.0.1:9/v1", "--dedup-with", "s3://key:hunter2@bucket/a.jsonl"),
    ],
)
def test_a_urls_password_or_key_is_never_stored(cli, flags):
    name = cli(
        "data", "generate", "-p", "x", "-m", "m", "--provider", "vllm", *flags, "--retries", 0, "--detach"
    ).out
    assert find_job(name.strip()).wait().phase == "failed"
    assert [
        path for path in data_folder().rglob("*") if path.is_file() and b"hunter2" in path.read_bytes()
    ] == []


def test_neither_another_spelling_nor_a_search_gives_a_value_away():
    data = engine.open(
        write([chat("Who?", "Call 415-552-2671 or jane@tarnby.org."), chat("And?", "bob@tarnby.org")])
    )
    engine.decide(data, verb="drop", search="bob@tarnby.org")
    engine.decide(data, verb="note", rows=[1], reason="Call (415) 552-2671 or JANE@tarnby.org")
    engine.pii(data, apply=True)
    engine.recipe_export(data)
    passed_on = "".join(path.read_text() for path in Path().glob("curation.*"))
    assert ("Call [PHONE] or [EMAIL]" in passed_on, "tarnby" in passed_on) == (True, False)
