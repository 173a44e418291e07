from pathlib import Path

import pytest

from soup_tui import engine
from tests.support import CASES, alpaca, chat, read, write

QUESTION = (
    "A baker makes 48 rolls and sells three quarters of them before noon. "
    "How many rolls are left for the afternoon?"
)


def test_a_question_is_found_whatever_its_wrapping_and_answer(cli):
    write(
        [
            {
                "question": QUESTION,
                "answer": "The baker sells 36 of them, so twelve rolls are left over for the afternoon.",
            }
        ],
        "test.jsonl",
    )
    rows = [
        chat(f"Solve this, step by step:\n{QUESTION.upper().replace('.', ' .')} Thanks!", "Eleven."),
        chat(
            "How are rolls made?",
            "The baker sells 36 of them, so twelve rolls are left over for the afternoon.",
        ),
        chat("A baker makes 48 rolls and sells three quarters of them. What did that earn?", "Plenty."),
    ]
    result = cli(
        "data",
        "decontaminate",
        "--input",
        write(rows),
        "--benchmark-file",
        "test.jsonl",
        "-o",
        "clean.jsonl",
        "--json",
    )
    assert read("clean.jsonl") == rows[1:]
    assert result.json["overlaps"][0]["span"] == QUESTION.upper().replace(".", " .")[:-1]


def test_a_stock_phrase_counts_only_with_its_choices():
    Path("quiz.csv").write_text(
        "Which of the following statements is true?,Owls bark.,Cats purr.,Eels fly.,Ants sing.,B\n"
    )
    asked = "Which of the following statements is true?\nA. {} B. Cats purr. C. {} D. Ants sing."
    rows = [
        alpaca(asked.format("Owls bark.", "Eels fly."), "B"),
        alpaca(asked.format("Ice is hot.", "Snow is red."), "B"),
    ]
    assert [each.row for each in engine.decontaminate(write(rows), benchmark_file="quiz.csv").overlaps] == [1]


def is_found(question, prompt, reply="I see.", others=()):
    benchmark = [question if isinstance(question, dict) else {"question": question}, *others]
    data = write([chat(prompt, reply)])
    return bool(engine.decontaminate(data, benchmark_file=write(benchmark, "test.jsonl")).overlaps)


def test_a_changed_operator_or_a_longer_question_is_not_contamination():
    data = engine.open(CASES / "checks/decon_train.jsonl")
    [finding] = engine.decontaminate(data, benchmark_file=CASES / "checks/decon_bench.jsonl").findings
    assert finding.rows == [2, 4]
    assert finding.explain(data.row(4)) == "Question 3 of decon_bench.jsonl is “Which is the largest planet?”"
    assert finding.marks(data.row(4)) == ["Which is the largest planet"]


@pytest.mark.parametrize(
    ("asked", "copied", "is_same"),
    [
        ("3x - 7 = 22", "3 x\u22127=22", True),
        ("2 * 5 <= x / 3", r"$2 \times 5 \leq \frac{x}{3}$", True),
        ("x\u00b2 + (\u22124)", r"\(x^{2} + \left( -4 \right)\)", True),
        ("x**2 + 1", "x^2 + 1", True),
        ("a well-known 10-12 year plan", "a **well known** 10\u201312 year plan", True),
        ("these: 5 pears, 3 figs", "these:\n- 5 pears\n- 3 figs", True),
        ("3x - 7 = 22", "3x + 7 = 22", False),
        ("the point (3, -4)", "the point (3, 4)", False),
        ("5 degrees", "\u22125 degrees", False),
        ("x < 9", r"x \le 9", False),
        ("6 \u00f7 2", "6 \u00d7 2", False),
        ("f(x) = x", "f(x) = -x", False),
    ],
)
def test_operators_count_in_a_long_question_but_their_notation_does_not(asked, copied, is_same):
    assert (
        is_found(f"{QUESTION} {QUESTION[::-1]} Use {asked}.", f"{QUESTION} {QUESTION[::-1]} Use {copied}.")
        is is_same
    )


@pytest.mark.parametrize(
    ("prompt", "reply", "is_same"),
    [
        ("-4 + (-3) =\nA. -7\nB. -1\nC. 1\nD. 7", "A", True),
        ("-4 + (-3) =\n(A) 12 (B) -1 (C) 7 (D) 43 (E) -7 (F) 1", "E", True),
        ("-4 + (-3) =", "-7", True),
        ("4 + 3 =", "7", False),
        ("Simplify this.", "First -4 + (-3) = -7, which is 1 below the target.", False),
    ],
)
def test_a_short_sum_needs_its_choices_or_a_whole_message(prompt, reply, is_same):
    question = {"question": "\u22124 + ( \u22123 )=", "choices": ["\u22127", "\u22121", "1", "7"]}
    assert is_found(question, prompt, reply) is is_same


def test_a_short_chinese_question_matches_only_as_a_whole_message():
    assert is_found("下列说法正确的是哪一个？", "下列说法正确的是哪一个?")
    assert not is_found("下列说法正确的是哪一个？", "关于光合作用，下列说法正确的是哪一个？")
    question = "早晨的气温是{}5度，中午上升了8度，请问中午的气温是多少度？"
    assert is_found(question.format("-"), "请回答：" + question.format("－"))
    assert not is_found(question.format("-"), question.format(""))


def test_a_quoted_passage_or_a_shared_instruction_is_not_the_question():
    passage = " ".join(f"{first}{second}" for first in "bcdfghjklm" for second in "aeiounrstwyz")
    question = f"{passage}.\nWhat did the author fear most?"
    assert is_found(question, f"Read this. {question}")
    assert not is_found(question, "Summarise this.", f"{passage}. That was long ago.")
    others = [{"question": f"Name a moon of Mars. {passage}"}]
    assert is_found(
        f"Name the capital of Peru. {passage}", f"Name the capital of Peru. {passage}", others=others
    )
    assert not is_found(f"Name the capital of Peru. {passage}", f"List three birds. {passage}", others=others)


@pytest.mark.parametrize(
    ("arguments", "code"),
    [
        (("--benchmarks", "gsm8k"), 1),
        (("--benchmarks", "gsm9k"), 3),
        (("--benchmark-file", "none.jsonl"), 3),
        ((), 3),
    ],
)
def test_a_benchmark_that_cannot_be_loaded_is_an_error(cli, monkeypatch, arguments, code):
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    monkeypatch.setenv("HF_HOME", str(Path("empty").absolute()))
    result = cli("data", "decontaminate", write([chat("Q", "A")]), "-o", "clean.jsonl", *arguments)
    assert (result.code, result.out, Path("clean.jsonl").exists()) == (code, "", False)


@pytest.mark.slow
def test_the_corpus_loses_exactly_its_gsm8k_test_rows(shared):
    data = engine.open(shared / "data/corpus.jsonl.gz")
    benchmarks = [shared / "data/benchmarks" / name for name in ("gsm8k_test.jsonl", "mmlu_test")]
    assert not engine.decontaminate(CASES / "checks/decon_sums.jsonl", benchmark_file=benchmarks).overlaps
    result = engine.decontaminate(data, benchmark_file=benchmarks)
    assert [each.row for each in result.overlaps] == [
        row.number for row in data.rows() if b'"gsm8k_test' in row.raw
    ]
