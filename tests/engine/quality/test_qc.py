import os
import subprocess
import sys
from pathlib import Path

import pytest

from soup_tui import engine, qc
from soup_tui.engine.checks import user_checks
from tests.support import alpaca, read, write

TAMIL = "இது ஒரு நல்ல நீண்ட தமிழ் பதில் ஆகும்."
ENGLISH = "This is a good and long answer in English."
GOOD = [alpaca(f"கேள்வி எண் {n}?", f"{TAMIL} {n}.") for n in range(20)]
LONG = " ".join(f"சொல்{n}" for n in range(60))


def test_the_nine_checks_with_the_script_taken_from_the_data():
    faulty = [
        GOOD[0],
        alpaca("சிறியது?", "ஆம்."),
        alpaca("செய்வாயா?", f"மன்னிக்கவும், {TAMIL}"),
        alpaca("என்ன?", ENGLISH),
        alpaca("கலவை?", f"{TAMIL} with words too."),
        alpaca(f"Translate to English: {TAMIL}", TAMIL),
        alpaca("முடிவு?", TAMIL[:-1]),
        alpaca("இது ஒரு நல்ல நீண்ட தமிழ் பதில்?", TAMIL),
        alpaca(LONG, f"{LONG}."),
        alpaca(LONG, f"{LONG} கடைசி."),
        alpaca(f"ஆங்கிலத்தில் மொழிபெயர்க்கவும்: {TAMIL}", ENGLISH),
    ]
    by_default = qc.score([*GOOD, *faulty])
    assert by_default["drops"] == dict.fromkeys(("exact_dup", "low_script_purity", "near_dup"), 1)
    assert by_default["flags"] == {"wrong_target_script": 1}
    result = qc.score([*GOOD, *faulty], {"min_output_chars": 20})
    assert result["drops"] == dict.fromkeys(
        ("exact_dup", "too_short", "boilerplate_refusal", "low_script_purity", "near_dup"), 1
    )
    assert result["flags"] == {
        "script_review": 1,
        "wrong_target_script": 1,
        "maybe_truncated": 1,
        "restates_question": 3,
    }
    assert result["metrics"]["translation"] == {
        "share": round(2 / 26, 4),
        "by_direction": {"ta_en": 2, "unknown": 0},
        "exempted": 1,
    }
    assert faulty[-1] not in qc.filter_rows(
        [*GOOD, *faulty], {"task_aware_purity": False, "script_range": [2944, 3071]}
    )


@pytest.mark.parametrize(
    ("row", "direction"),
    [
        ("Translate this from English into Tamil: hello", "en_ta"),
        ("把下面的句子翻译成英文：你好", "zh_en"),
        ("ஆங்கிலத்திலிருந்து தமிழுக்கு மொழிபெயர்க்கவும்", "en_ta"),
        ({"instruction": "x", "task_type": "translation_ta_en"}, "ta_en"),
        ("Translate to English or to Tamil", None),
    ],
)
def test_a_translations_direction(row, direction):
    assert (qc.translation_intent(row)["is_translation"], qc.translation_intent(row)["direction"]) == (
        True,
        direction,
    )
    assert not qc.translation_intent("Write in English")["is_translation"]


def test_other_languages_and_code_are_not_the_wrong_script():
    chinese = [
        alpaca(f"问题{n}", f"用这个函数就可以了。\n```python\nprint(sorted(values, reverse=True), {n})\n```")
        for n in range(9)
    ]
    assert qc.score([*chinese, alpaca("What is it?", ENGLISH)])["kept_n"] == 10


@pytest.mark.parametrize(
    ("reply", "check"),
    [("positive", "too_short"), ("I'm sorry, but I can't help with that.", "boilerplate_refusal")],
)
def test_labels_and_refusals_are_not_wiped_out_unless_that_is_allowed(cli, reply, check):
    path = write([*(alpaca(f"Case {n}", reply) for n in range(8)), alpaca("Other", ENGLISH)])
    assert engine.qc(path).kept == 9
    outcome = cli("data", "qc", path, "-o", "kept.jsonl", "--script-drop", "0.5")
    assert (len(read("kept.jsonl")), "89% of all" in outcome.out, f"--allow {check}" in outcome.out) == (
        9,
        True,
        True,
    )
    assert engine.qc(path, allow=check).kept == 1


def test_keeping_nothing_fails_and_leaves_the_output_alone(cli):
    write(["old"], "kept.jsonl")
    write(
        [
            {
                "input": str(write([alpaca("Q", ENGLISH)])),
                "output": "kept.jsonl",
                "min_output_chars": 500,
                "near_dup": False,
            }
        ],
        "qc.yaml",
    )
    assert (cli("data", "qc", "-c", "qc.yaml", "-f").code, Path("kept.jsonl").read_text()) == (1, "old\n")


def test_diversity_metrics():
    metrics = qc.score([alpaca("a b c", ENGLISH), alpaca("a b d", f"{ENGLISH} {ENGLISH} {ENGLISH}")])[
        "metrics"
    ]
    assert [metrics[name] for name in ("distinct_2", "length_cv", "top_prefix_share")] == [0.75, 0.5, 0.5]


def test_a_check_that_is_registered_in_python_appears_everywhere(monkeypatch):
    monkeypatch.setattr(user_checks, "_registered", {})
    monkeypatch.setattr(user_checks, "_registered_in_python", [])

    @qc.register_check
    class Secretive:
        name, kind = "secretive", "drop"

        def triggered(self, instruction, input, output, cfg):  # noqa: A002
            return cfg.get("word", "TODO") in output

    path = write(rows := [*GOOD, alpaca("ஏன்?", f"{TAMIL} TODO.")])
    write([{"expectations": [{"name": "expect_no_secretive"}]}], "suite.yaml")
    assert (qc.score(rows)["drops"], qc.score(rows, {"word": "none"})["drops"]) == ({"secretive": 1}, {})
    assert "secretive" in [each.check for each in engine.score(path).findings]
    assert not engine.expect(path, suite="suite.yaml").passed
    with pytest.raises(engine.InputError, match="already"):
        qc.register_check(Secretive)


def test_checks_come_from_an_entry_point_and_from_a_named_file():
    write(["def shouting(instruction, input, output, cfg):\n    return output.isupper()"], "site/own.py")
    write(["Metadata-Version: 2.1\nName: own\nVersion: 1"], "site/own-1.dist-info/METADATA")
    write(["[soup_tui.checks]\nshouting = own:shouting"], "site/own-1.dist-info/entry_points.txt")
    write(["from soup_tui import qc\n@qc.register_check\ndef always(*_):\n    return True"], "mine.py")
    command = [sys.executable, "-m", "soup_tui", "data", "qc", write([alpaca("Q", ENGLISH.upper())])]
    printed = subprocess.check_output(
        command, env=os.environ | {"PYTHONPATH": "site", "SOUP_TUI_CHECKS": "mine.py"}, text=True
    )
    assert "shouting 1 · always 1" in printed


def test_an_answer_quoted_from_its_passage_may_be_in_any_script():
    rows = [alpaca(f"Question {n}?", f"{ENGLISH} {n}.") for n in range(20)]
    quoted = alpaca(
        "The Greeks call it Ελληνική Δημοκρατία της Ελλάδας. What?", "Ελληνική Δημοκρατία της Ελλάδας"
    )
    assert qc.score([*rows, quoted])["drops"] == {}


def test_copies_of_a_near_duplicate_are_not_both_written():
    text = " ".join(f"word{n}" for n in range(60))
    refusing = alpaca("Why?", f"{text} I cannot help.")
    copy = alpaca("Why?", f"{text} That is why.")
    result = qc.score([refusing, copy, copy], {"allow": ["boilerplate_refusal"]})
    assert (result["kept"], result["drops"]) == ([copy], {"exact_dup": 1, "boilerplate_refusal": 1})


def test_a_similar_row_that_asks_something_else_is_dropped_only_with_a_threshold():
    text = " ".join(f"word{first}{second}" for first in "abcdef" for second in "abcdefghij")
    rows = [
        alpaca(f"{text} Is it on a river?", f"{text}. That is true."),
        alpaca(f"{text} Is it on a hill?", f"{text}. That is false."),
        alpaca(f"{text} Is it on a river?", f"{text}. This is true."),
    ]
    result = engine.qc(write(rows))
    assert (result.drops, result.flags) == ({"near_dup": 1}, {"near_dup": 1})
    assert engine.qc(write(rows), threshold=0.8).drops == {"near_dup": 2}
