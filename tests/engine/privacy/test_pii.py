import json
import shutil
from pathlib import Path

import pytest

from soup_tui import engine
from tests.support import CASES, chat, read, write

KEY = "sk-" + "Ab3" * 12


def case(name):
    return shutil.copy(CASES / "checks" / name, name)


def rows_flagged_everywhere(path):
    """The rows that `data pii` flags, once Health and `expect` are seen to agree with it."""
    rows = sorted({span["row"] for span in engine.pii(path).spans})
    findings = engine.score(path, skip="languages,duplicates").findings
    assert sorted({row for each in findings if each.check.startswith("pii_") for row in each.rows}) == rows
    Path("suite.yaml").write_text("expectations:\n  - name: expect_no_pii\n")
    assert engine.expect(path, suite="suite.yaml").passed == (not rows)
    return rows


@pytest.mark.parametrize(
    ("name", "rows"),
    [
        ("pii_code.jsonl", [8]),
        ("pii_spellings.jsonl", [1, 2, 3, 4, 5]),
        ("redact_tool_arguments.jsonl", [1, 2, 3, 4]),
        ("good_rows.jsonl", []),
        ("bad_rows.jsonl", [8]),
    ],
)
def test_the_cases_are_flagged_and_redacted_in_their_rows_alone(name, rows):
    path = case(name)
    assert rows_flagged_everywhere(path) == rows
    engine.pii(path, redact=True, output="safe.jsonl")
    pairs = enumerate(zip(read(path), read("safe.jsonl"), strict=True), 1)
    assert [number for number, (before, after) in pairs if before != after] == rows
    assert not engine.pii("safe.jsonl").flagged


def test_redacted_tool_arguments_are_valid_json():
    engine.pii(case("redact_tool_arguments.jsonl"), redact=True, output="safe.jsonl")
    calls = [row["messages"][1]["tool_calls"][0]["function"] for row in read("safe.jsonl")]
    assert [json.loads(call["arguments"]) for call in calls] == [
        {"to": "[EMAIL]"},
        {"phone": "[PHONE]"},
        {"card": "[CARD]"},
        {"text": "Écrivez à\u00a0[EMAIL]"},
    ]


def test_a_number_that_only_its_key_gives_away_is_found():
    call = {
        "role": "assistant",
        "tool_calls": [{"function": {"name": "f", "arguments": {"phone": 4155523817}}}],
    }
    rows = [{"messages": [{"role": "user", "content": "Ring."}, call]}, chat("Q", "A", mobile="4155523817")]
    assert rows_flagged_everywhere(write([*rows, chat("Q", "A", created=1677652288)])) == [1, 2]


def test_look_alikes_are_counted_only_on_request():
    path = write([chat("Q", mail) for mail in ("ines@quillby.org", "john.doe@gmail.com", "ines@example.com")])
    assert "in 2 other rows" in engine.pii(path).summary
    assert [engine.pii(path, include=each).flagged for each in ("personal", "doubtful", "all")] == [1, 2, 3]


def test_a_redaction_that_is_carried_to_a_changed_row_still_leaves_its_examples():
    text = "Mail ines@quillby.org, not user@example.com."
    engine.pii(write([chat("Who?", text, id=1), chat("Hi?", "Hello.", id=2)]), apply=True)
    write([chat("Who?", f"{text} Thanks.", id=1), chat("Hi?", "Hello.", id=2)])
    data = engine.open("data.jsonl")
    data.relink(data.unmatched())
    assert data[0] == chat("Who?", "Mail [EMAIL], not user@example.com. Thanks.", id=1)


def test_every_field_is_searched_and_no_report_repeats_a_value(cli):
    path = write([chat("Hi", "Hello"), chat("Mail jo@quillby.org", "Done", meta={"token": KEY})])
    outcome = cli("data", "pii", "--input", path, "--output", "flagged.jsonl", "--json")
    assert outcome.json["spans"][0] == {
        "row": 2,
        "field": "messages.0.content",
        "kind": "email",
        "start": 5,
        "end": 19,
    }
    assert (KEY in outcome.out, [len(row["_pii"]) for row in read("flagged.jsonl")]) == (False, [2])
    cli("data", "pii", path, "--redact", "-o", "safe.jsonl")
    engine.pii(path, apply=True)
    assert (
        read("safe.jsonl")
        == list(engine.open(path))
        == [chat("Hi", "Hello"), chat("Mail [EMAIL]", "Done", meta={"token": "[API_KEY]"})]
    )


def test_precision_and_recall_on_public_labels(shared):
    rows = json.loads((path := shared / "data/labelled/pii/synth_dataset_v2.json").read_bytes())
    labels = {"EMAIL_ADDRESS", "PHONE_NUMBER", "US_SSN", "CREDIT_CARD"}
    truth = {
        number
        for number, row in enumerate(rows, 1)
        if labels & {span["entity_type"] for span in row["spans"]}
    }
    found = {span["row"] for span in engine.pii(path, field="full_text", kinds="email,phone,ssn,card").spans}
    assert found == truth
