"""Flags that are dismissed as not a problem."""

import json
import shutil
import sqlite3
from pathlib import Path

import pytest

from soup_tui import engine
from soup_tui.engine.core.progress import SILENT
from soup_tui.engine.publishing.row_checks import check_personal_data
from tests.support import CASES, alpaca, chat, pair, read, write

EMAIL = "maria.lopez@fernwood-clinic.org"
CARD = "4539 1488 0343 6467"
QUESTION = "A baker sells twelve loaves each morning and seven more each evening, so how many in a week?"
CLEAN = [
    chat("Name a river of France.", "The Loire runs through the middle of the country."),
    chat("What do bees collect?", "They gather nectar and pollen from flowers."),
    chat("Why is the sky blue?", "Short wavelengths of light are scattered the most."),
]
SUPPORT = chat("Who handles refunds?", f"Please write to {EMAIL} about a refund.")
PRIVATE = chat("Who is the patient?", "Her address is anna.keller77@gmail.com, according to the file.")


@pytest.fixture
def data():
    """Rows 2 and 5 have an email address."""
    return engine.open(write([CLEAN[0], SUPPORT, CLEAN[1], CLEAN[2], PRIVATE]))


def flagged(source, check="pii_email"):
    findings = engine.score(source, skip=["languages", "duplicates"]).findings
    return [row for finding in findings if finding.check == check for row in finding.rows]


def gate(source, name, **args):
    Path("suite.yaml").write_text(json.dumps({"expectations": [{"name": name, "args": args}]}))
    return engine.expect(source, "suite.yaml")


def test_a_dismissed_row_leaves_its_finding_and_its_fix(data):
    engine.dismiss(data, check="pii_email", rows=[2], reason="our support address")
    result = engine.score(data, fix=["all"], skip=["languages"])
    [finding] = [each for each in result.findings if each.check == "pii_email"]
    assert (finding.rows, finding.message[:6], finding.fix.label[-5:]) == ([5], "1 row:", "1 row")
    assert result.to_json()["dismissed"] == [{"check": "pii_email", "rows": [2]}]
    assert "1 flag is dismissed" in result.summary
    assert (data[1], "[EMAIL]" in str(data[4])) == (SUPPORT, True)
    assert flagged(engine.open("data.jsonl", raw=True)) == [2, 5]


def test_a_whole_finding_is_one_undo_step_and_covers_no_later_row(data):
    assert engine.dismiss(data, check="pii_email").summary == "Saved: dismiss pii_email in 2 rows."
    assert gate(data, "expect_no_pii").passed
    data.undo()
    assert not gate(data, "expect_no_pii").passed
    data.redo()
    write([chat("And the nurse?", "You can reach him at tom.brandt@web.de all week."), *read("data.jsonl")])
    result = gate("data.jsonl", "expect_no_pii")
    assert (result.passed, result.findings[0].rows, result.dismissed) == (False, [1], {"pii_email": {3, 6}})


def test_they_are_listed_and_anyone_can_take_them_back(data, cli):
    cli("data", "dismiss", "data.jsonl", "--check", "pii_email", "--reason", "staff", "--author", "ana")
    assert "pii_email in rows 2, 5, by ana: staff" in cli("data", "dismissals", "data.jsonl").out
    cli("data", "dismiss", "data.jsonl", "--check", "pii_email", "--rows", "5", "--restore")
    assert ([each["rows"] for each in engine.dismissals(data).dismissals], flagged(data)) == ([[2]], [5])
    assert [step["label"] for step in engine.history(data).steps] == [
        "dismiss pii_email in 2 rows",
        "restore pii_email in row 5",
    ]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"check": "pii_emial"}, "pii_email"),
        ({"check": "chat_template"}, "cannot be dismissed"),
        ({"check": "unmatched"}, "cannot be dismissed"),
        ({"check": "leaks"}, "list its rows"),
        ({"check": "truncation_risk"}, "needs a model"),
        ({"check": "pii_email", "rows": [9]}, "row 9"),
        ({"check": "pii_email", "rows": [2], "restore": True}, "not dismissed in row 2"),
    ],
)
def test_a_mistake_is_named_and_saves_nothing(data, options, message):
    with pytest.raises(engine.InputError, match=message):
        engine.dismiss(data, **options)
    assert not data.journal.actions()


def test_it_follows_its_row_into_another_order_name_and_format(data):
    engine.dismiss(data, check="pii_email", rows=[2])
    rows = [alpaca(*(each["content"] for each in row["messages"]), id=7) for row in read("data.jsonl")]
    assert flagged(write(rows[::-1], "other.jsonl")) == [1]


def test_it_ends_when_an_edit_adds_to_what_was_flagged_and_returns_with_the_undo(data):
    engine.dismiss(data, check="pii_email", rows=[2])
    data.edit(2, chat("Who handles refunds?", f"Please write to {EMAIL} or to tom.brandt@web.de."))
    assert (flagged(data), engine.dismissals(data).dismissals) == ([2, 5], [])
    data.undo()
    assert flagged(data) == [5]


@pytest.mark.parametrize("where", ["column", "system"])
def test_it_ends_when_the_file_gains_personal_data_in_that_row(data, where):
    engine.dismiss(data, check="pii_email")
    rows = read("data.jsonl")
    if where == "column":
        rows[1]["customer"] = "tom.brandt@web.de"
    else:
        rows[1]["messages"].insert(0, {"role": "system", "content": "The caller is tom.brandt@web.de."})
    assert flagged(write(rows)) == [2]


def test_redaction_spares_only_the_dismissed_kind_however_often_it_runs():
    row = chat("Who handles refunds?", f"Write to {EMAIL} about the card {CARD}.")
    data = engine.open(write([row, PRIVATE]))
    engine.dismiss(data, check="pii_email", rows=[1])
    expected = chat("Who handles refunds?", f"Write to {EMAIL} about the card [CARD].")
    engine.pii(data, redact=True, output="out.jsonl")
    assert read("out.jsonl")[0] == expected
    for _ in range(2):
        engine.pii(data, apply=True)
        assert (data[0], "[EMAIL]" in str(data[1])) == (expected, True)


@pytest.mark.slow
def test_reports_cards_and_pushes_are_as_strict_as_before(data):
    engine.dismiss(data, check="pii_email", reason="the desk of Maria")
    data.edit(2, chat("Who handles refunds?", f"Please write to {EMAIL} about a\u200b refund."))
    result = engine.score(data, output="report.html", skip=["languages"])
    engine.card(data, output="card.md")
    report = Path("report.html").read_text()
    assert ("[EMAIL]" in report, "2 flags are dismissed" in report) == (True, True)
    for text in (report, Path("card.md").read_text(), json.dumps(result.to_json())):
        assert (EMAIL in text, "Maria" in text) == (False, False)
    with pytest.raises(engine.InputError, match="in 2 of 5 rows"):
        check_personal_data(data, SILENT, refuse=True)


@pytest.mark.parametrize(
    ("operation", "check", "row", "options"),
    [
        ("dedup", "exact_duplicates", CLEAN[0], {"apply": True}),
        ("qc", "exact_dup", CLEAN[0], {"apply": True}),
        ("qc", "too_short", chat("Is the river long?", "It is."), {"apply": True, "min_output_chars": 20}),
        ("clean", "invisible_characters", chat("Name a tree.", "An o\u200bak."), {"apply": True}),
        ("clean", "empty_reply", chat("Say nothing.", ""), {"apply": True}),
        ("validate", "empty_reply", chat("Say nothing.", ""), {"fix": ["all"]}),
        (
            "decontaminate",
            "contamination",
            chat(QUESTION, "He sells 133 loaves in a week."),
            {"apply": True, "benchmark_file": ["test.jsonl"]},
        ),
    ],
)
def test_a_command_leaves_a_dismissed_row_alone(operation, check, row, options):
    write([{"question": QUESTION, "answer": "133"}], "test.jsonl")
    data = engine.open(write([*CLEAN, row]))
    engine.dismiss(data, check=check, rows=[4])
    result = getattr(engine, operation)(data, **options)
    assert (list(data), result.dismissed.total) == ([*CLEAN, row], 1)
    engine.dismiss(data, check=check, restore=True)
    getattr(engine, operation)(data, **options)
    assert list(data) != [*CLEAN, row]


def test_lint_passes_once_its_finding_is_dismissed():
    rows = [pair("Name a colour.", "Red", "Red"), pair("Name a fruit.", "Pear", "Rock")]
    data = engine.open(write(rows))
    assert not engine.lint(data).passed
    engine.dismiss(data, check="identical_pairs")
    assert (engine.lint(data, fix=["all"]).passed, list(data)) == (True, rows)


def test_a_dismissed_duplicate_is_still_a_leak():
    data = engine.open(write([*CLEAN, CLEAN[0]]))
    engine.dismiss(data, check="exact_duplicates")
    assert gate(data, "expect_no_near_duplicates").passed
    assert gate(data, "expect_no_leaks", against=[str(write(CLEAN[:1], "test.jsonl"))]).findings[0].rows == [
        1,
        4,
    ]


def test_a_finding_without_rows_is_dismissed_and_follows_the_file():
    rows = [{"colour": colour, "shape": "round"} for colour in ("red", "green", "blue")]
    data = engine.open(write(rows))
    assert not gate(data, "expect_no_unknown_format").passed
    assert engine.dismiss(data, check="unknown_format").summary == "Saved: dismiss unknown_format."
    write(rows[::-1])
    for name in ("data.jsonl", shutil.copy("data.jsonl", "copy.jsonl")):
        assert gate(name, "expect_no_unknown_format").passed
    engine.decisions_export("data.jsonl", output="decisions.jsonl")
    other = engine.open("data.jsonl", workspace="other")
    imported = engine.decisions_import(other, decisions="decisions.jsonl")
    assert (imported.summary, imported.findings) == ("Added 1 of 1 decision.", [])
    assert gate(other, "expect_no_unknown_format").passed
    engine.dismiss(other, check="unknown_format", restore=True)
    assert not gate(other, "expect_no_unknown_format").passed


@pytest.mark.slow
def test_they_are_exported_imported_and_replayed_by_a_recipe(data):
    engine.dismiss(data, check="pii_email")
    engine.dismiss(data, check="pii_email", rows=[5], restore=True)
    engine.pii(data, apply=True)
    engine.decisions_export(data, output="decisions.jsonl")
    assert "keller" not in Path("decisions.jsonl").read_text()
    other = engine.open(write(read("data.jsonl")[::-1], "other.jsonl"), workspace="other")
    engine.decisions_import(other, decisions="decisions.jsonl")
    assert [each["rows"] for each in engine.dismissals(other).dismissals] == [[4]]
    engine.recipe_export(data)
    engine.recipe("curation.yaml", execute=True, output="again")
    assert read("again/curated.jsonl") == list(data)


@pytest.mark.slow
def test_a_recipe_honours_those_of_its_source_and_runs_again_when_they_change(data):
    nodes = [
        {"name": "source", "kind": "seed", "config": {"path": "data.jsonl"}},
        {"name": "redact", "kind": "pii", "config": {"apply": True}},
        {"name": "out", "kind": "sampler"},
    ]
    Path("recipe.yaml").write_text(
        json.dumps({"nodes": nodes, "edges": [["source", "redact"], ["redact", "out"]]})
    )
    data.drop(1)
    engine.recipe("recipe.yaml", execute=True, output="made")
    assert read("made/out.jsonl")[0] != SUPPORT
    engine.dismiss(data, check="pii_email", rows=[2])
    engine.recipe("recipe.yaml", execute=True, output="made")
    assert (read("made/out.jsonl")[0], "[EMAIL]" in str(read("made/out.jsonl")[3])) == (SUPPORT, True)


def test_a_version_2_journal_and_its_export_open_whole_and_take_dismissals():
    shutil.copytree(CASES.with_name("stored") / "journal-2", ".", dirs_exist_ok=True)
    Path(".soup-tui").mkdir()
    journal = Path("chats.jsonl.sqlite").rename(".soup-tui/chats.jsonl.sqlite")
    imported = engine.open("chats.jsonl", workspace="other")
    engine.decisions_import(imported, decisions="decisions.jsonl")
    for data in (engine.open("chats.jsonl"), imported):
        assert (len(data), data.tagged("easy")) == (3, [4])
        assert data[1]["messages"][1]["content"] == "Nine is the square of three."
        engine.dismiss(data, check="too_short", rows=[1])
        assert engine.dismissals(data).rows == 1
    assert sqlite3.connect(journal).execute("PRAGMA user_version").fetchone() == (5,)


def test_a_row_that_has_no_such_flag_is_pointed_out(data):
    assert "not flagged" not in engine.dismiss(data, check="pii_email", rows=[2]).summary
    assert "Row 3 is not flagged" in engine.dismiss(data, check="pii_email", rows=[3]).summary


def test_a_fix_that_does_not_exist_is_pointed_out():
    result = engine.score(write([chat("Sum?", "6 * 7 = 43"), *CLEAN]), fix="wrong_arithmetic")
    assert "There is no automatic fix for wrong_arithmetic." in result.summary
