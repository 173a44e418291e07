"""Matching the final answer of a worked solution."""

import gzip
import json
from concurrent.futures import ThreadPoolExecutor

import pytest
from msgspec.structs import replace

from soup_tui.engine.answers.final_answers import has_answer, reference_answer
from tests.engine.metrics.cases import case, metric, reply, score


@pytest.mark.parametrize(
    ("reference", "answer"),
    [
        ("So 9 * 2 = 18.\n#### 18", "18"),
        ("So 9 * 2 = 18.\n#### 1,800!!!", "1,800"),
        ("So 9 * 2 = 18.\nA: 18", "18"),
        ("We add them. The answer is 18 apples.", "18"),
        (r"First \boxed{1}, and then $\boxed{\frac{1}{2}}$.", r"\frac{1}{2}"),
        ("<answer>x^2 + 1</answer>", "x^2 + 1"),
        ("-3.5", "-3.5"),
        (".5", ".5"),
        ("$5 each", "$5"),
        ("#### 1. Preheat the oven\nThen bake for 20 minutes.", None),
        ("The answer is that in 1990 nobody knew.", None),
        ("There are 3 ways.", None),
        ("2024-01-15", None),
        ("10:30", None),
        ("192.168.0.1", None),
        ("Paris", None),
    ],
)
def test_the_answer_of_a_reference(reference, answer):
    assert reference_answer(reference) == answer


@pytest.mark.parametrize(
    ("reference", "answer", "is_right"),
    [
        ("18", "She sells 9 eggs at $2, so she makes $18.", True),
        ("18", "She makes **$18.00** a day.", True),
        ("18", "She makes **$18** on each of the 7 days.", True),
        ("18", "The answer is 18, since 9 * 2 makes that.", True),
        ("18", "The answer is 18. It took 3 steps, and 2 = 2.", True),
        ("18", "Answer: 9 * 2 = 18 dollars", True),
        ("18", "Answer: Janet has 16 eggs. She sells 9 of them, and makes 18 dollars.", True),
        ("18", "Answer: 16 - 7 = 9.\nThen 9 * 2 = 18.", True),
        ("18", "**Step 3:** she makes 18 dollars.", True),
        ("18", "**Final Answer:**\n18\n\nThat took 3 steps.", True),
        ("18", "#### 18\nQuestion: what is 3 + 4?", True),
        ("18", "#### 1. Eggs\nShe has 9.\n#### 2. Money\nShe makes 18.", True),
        ("18", r"\boxed{18}, or in cents 1800", True),
        ("18", "所以她每天赚18美元。", True),
        ("18", "উত্তর ১৮", True),
        ("18", "18 at first, and in the end 20", False),
        ("18", "The answer is 18 or 20.", False),
        ("18", "The answer is -18.", False),
        ("18", "It is 118.", False),
        ("18", "", False),
        pytest.param("18", "9" * 10_000, False, id="endless digits"),
        ("-5", "It ends at −$5.", True),
        ("3", "from 5-3", True),
        ("1,234,567", "#### 1234567", True),
        ("70000", "Il gagne 70 000 $.", True),
        ("2.5", "Es sind 2,5 Liter.", True),
        ("0.5", "Answer: 1/2", True),
        ("25", "That is 25%.", True),
        ("0.0000001", "0.0000002", False),
    ],
)
def test_plain_numbers(reference, answer, is_right):
    assert score("final_answer", answer, case(reference)) == is_right


def test_a_column_of_answers_serves_where_the_reply_marks_none():
    solved = case("She has 9 eggs, and so makes 18 dollars.")
    with_column = replace(solved, example=replace(solved.example, reference="18"))
    assert score("final_answer", "18", with_column) == 1


FORMULAS = [
    (r"$\boxed{\frac{1}{2}}$", r"So it is $\boxed{0.5}$."),
    (r"$\boxed{\frac{1}{2}}$", r"So it is $\frac{2}{3}$."),
    (r"$\boxed{2\sqrt{2}}$", r"The final answer is $\sqrt{8}$. I hope it is right."),
    (r"$\boxed{(x+1)^2}$", r"We get \[\boxed{x^2+2x+1}\]"),
    (r"$\boxed{\{1,2\}}$", r"\boxed{\{2, 1\}}"),
    (r"$\boxed{[0, 1)}$", r"\boxed{[0, 1]}"),
    (r"$\boxed{18}$", r"\boxed{18 \text{ dollars}}"),
    (r"$\boxed{1000}$", r"\boxed{1{,}000}"),
    (r"$\boxed{8}$", r"The answer is $2^3$."),
    (r"$\boxed{4}$", r"\boxed{x = 4}"),
    (r"$\boxed{4}$", r"\boxed{4x}"),
    (r"$\boxed{90^\circ}$", r"It is 90 degrees."),
]


@pytest.mark.slow
def test_formulas_are_compared_as_math_verify_does_from_any_thread():
    from math_verify import parse, verify

    with ThreadPoolExecutor(3) as threads:
        ours = list(threads.map(lambda pair: score("final_answer", pair[1], case(pair[0])), FORMULAS))
    theirs = [
        verify(parse(gold, parsing_timeout=60), parse(answer, parsing_timeout=60))
        for gold, answer in FORMULAS
    ]
    assert ours == theirs
    assert 0 < sum(ours) < len(ours)


@pytest.mark.slow
def test_an_answer_that_would_take_for_ever_is_wrong_and_the_next_is_still_scored():
    final_answer = metric("final_answer", [case("18"), case("0.5")])
    scores = final_answer.score_all([reply(r"\boxed{9^{9^{9^{9}}}}"), reply(r"\boxed{\frac{3}{6}}")])
    assert list(scores.values) == [0, 1]
    assert "took too long" in final_answer.notes[0]


@pytest.mark.slow
def test_it_agrees_with_the_labels_of_gsm8k_solutions(shared):
    cases, replies, labels = [], [], []
    with gzip.open(shared / "data/samples/gsm8k_model_solutions.jsonl.gz") as lines:
        for row in map(json.loads, lines):
            for solved in (value for value in row.values() if isinstance(value, dict)):
                cases.append(case(row["ground_truth"]))
                replies.append(reply(solved["solution"]))
                labels.append(solved["is_correct"])
    assert len(labels) == 5276
    assert (metric("final_answer", cases).score_all(replies).values == labels).mean() >= 0.99


@pytest.mark.parametrize(
    ("reference", "text"),
    [("#### 2000000", "About 2 million."), ("#### 100000", "It is 1e5"), ("#### 1.6e-19", "So 1.60E-19 C.")],
)
def test_exponents_and_magnitudes_are_part_of_a_number(reference, text):
    assert has_answer(text, reference_answer(reference))
    assert not has_answer(text, "5")
