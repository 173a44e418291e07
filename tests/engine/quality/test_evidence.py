"""What a finding shows of its rows, in the command's output and in the HTML report."""

import html
from pathlib import Path

import pytest

from soup_tui import engine
from soup_tui.engine.core.findings import Finding, Severity
from soup_tui.engine.data.row import Row
from soup_tui.engine.quality.evidence import excerpts
from soup_tui.engine.quality.redacted_evidence import with_evidence
from tests.support import SMOLLM2, chat, pair, write

CALL = {"type": "function", "function": {"name": "land", "arguments": '{"place": "home"}'}}
CALLING = {
    "messages": [{"role": "user", "content": "Come back."}, {"role": "assistant", "tool_calls": [CALL]}]
}


@pytest.mark.parametrize(
    ("record", "marks", "expected"),
    [
        (
            chat("Two?", "It is 5.", "Three?", "Six."),
            ["5"],
            [("prompt", "Two?", "", ""), ("reply", "It is ", "5", ".")],
        ),
        (chat("Two?", "", "Three?", "Six."), [], [("prompt", "Two?", "", ""), ("reply", "(empty)", "", "")]),
        (chat("Is it 5?", "No."), ["5"], [("prompt", "Is it ", "5", "?")]),
        (chat("Q", "A", source="page 5"), ["5"], [("source", "page ", "5", "")]),
        (CALLING, ["home"], [("prompt", "Come back.", "", ""), ("call", 'land({"place": "', "home", '"})')]),
        (CALLING, [], [("prompt", "Come back.", "", ""), ("call", 'land({"place": "home"})', "", "")]),
        (
            pair("Q", "A", "B"),
            [],
            [("prompt", "Q", "", ""), ("chosen", "A", "", ""), ("rejected", "B", "", "")],
        ),
        (chat("Q", ""), [], [("prompt", "Q", "", ""), ("reply", "(empty)", "", "")]),
    ],
)
def test_the_fault_is_shown_with_the_prompt_that_led_to_it(record, marks, expected):
    assert excerpts(Row.of(record), marks, 40) == expected


def test_score_prints_the_fault_and_gives_it_in_json(cli):
    write([chat("Name a tree.", "An o\u200bak is a tree that bears acorns.")])
    assert "An o⟦<U+200B>⟧ak" in cli("data", "score", "data.jsonl").out
    [evidence] = cli("data", "score", "data.jsonl", "--json").json["findings"][0]["evidence"]
    assert [(each["label"], each["hit"]) for each in evidence["excerpts"]] == [
        ("prompt", ""),
        ("reply", "\u200b"),
    ]


def test_an_explanation_is_redacted_even_if_it_quotes_another_row():
    data = engine.open(write([chat("Who?", "Ask anna.keller77@gmail.com.")]))
    finding = Finding(
        "conflict",
        Severity.MINOR,
        "",
        [1],
        explain=lambda row: f"{row.example.turns[1].text} Or tom.brandt@web.de",
    )
    assert with_evidence(data, [finding])[0].evidence[0].explanation == "Ask [EMAIL]. Or [EMAIL]"


@pytest.mark.slow
def test_the_report_has_the_model_the_advice_the_call_and_what_the_template_did():
    engine.score(
        write([CALLING, CALLING]), model=SMOLLM2, output="report.html", skip=["duplicates", "languages"]
    )
    report = html.unescape(Path("report.html").read_text())
    for text in (SMOLLM2, "such as qwen2_5", 'land({"place": "home"})', "<|im_start|>assistant↵<|im_end|>"):
        assert text in report
    assert "drop 2 rows" not in report
