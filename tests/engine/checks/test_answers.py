"""The checks of wrong arithmetic and wrong final answers, on whole rows. The cases are model-written."""

import json

import pytest

from soup_tui import engine
from soup_tui.engine.checks.answer_agreement import disagreement
from soup_tui.engine.checks.registry import all_rules
from soup_tui.engine.checks.sample import Sample
from soup_tui.engine.checks.thresholds import RuleContext

SUM = "How many are 3 bags of 6?"
CHOICE = "Which is a fruit?\nA. kale\nB. plum\nC. leek"


@pytest.fixture
def check(tmp_path):
    """What a rule highlights in a row, and its explanation."""

    def run(name, row, **options):
        path = tmp_path / "row.jsonl"
        path.write_text(json.dumps(row) + "\n")
        sample = Sample(engine.open(path, **options).row(1))
        rule = all_rules()[name]
        found = rule.find(sample, RuleContext())
        return (list(found), rule.explain(sample, RuleContext())) if found else None

    return run


def chat(*texts, **columns):
    roles = ("user", "assistant")
    return {"messages": [{"role": roles[i % 2], "content": text} for i, text in enumerate(texts)], **columns}


def test_wrong_arithmetic_shows_the_equation_and_its_value(check):
    row = chat(SUM, "There are 3 * 30 = 30 jars, and 10 / 3 = 3.9 each.")
    equations, explanation = check("wrong_arithmetic", row)
    assert equations == ["3 * 30 = 30", "10 / 3 = 3.9"]
    assert explanation == "3 * 30 is 90. 10 / 3 is about 3.333333333."


@pytest.mark.parametrize(
    ("row", "is_flagged"),
    [
        ({"prompt": SUM, "chosen": "3 * 6 = 19", "rejected": "3 * 6 = 18"}, True),
        ({"prompt": SUM, "chosen": "3 * 6 = 18", "rejected": "3 * 6 = 19"}, False),
        ({"prompt": SUM, "completion": "3 * 6 = 19", "label": False}, False),
        (chat("I make it 3 * 6 = 19.", "It is 18."), False),
        (chat(SUM, "3 * 6 = 19", "Thanks.", "You are welcome."), True),
        (chat(SUM, "<think>3 * 6 = 19</think>19"), True),
        (chat(SUM, "<think>3 * 6 = 19. " + "I go on. " * 40 + "Wait, it is 18.</think>18"), False),
    ],
)
def test_only_arithmetic_that_is_trained_counts(check, row, is_flagged):
    assert bool(check("wrong_arithmetic", row)) == is_flagged


@pytest.mark.parametrize(
    ("columns", "is_flagged"),
    [
        ({"answer": 18}, True),
        ({"ground_truth": "3 * 6 = 18\n#### 18"}, True),
        ({"reward_model": {"ground_truth": "18"}}, True),
        ({"target": "18"}, True),
        ({"correct": "18"}, True),
        ({"answer": "19"}, False),
        ({"correct": True}, False),
        ({"correct": 0}, False),
        ({"answer": 2, "choices": ["17", "18", "19"]}, False),
        ({"id": 18}, False),
    ],
)
def test_the_columns_that_hold_a_reference(check, columns, is_flagged):
    expected = (
        (["The answer is 19"], "The reply's answer is 19, but the reference is 18.") if is_flagged else None
    )
    assert check("wrong_final_answer", chat(SUM, "The answer is 19.", **columns)) == expected


def test_an_ignored_column_is_no_reference(check):
    assert not check("wrong_final_answer", chat(SUM, "#### 19", answer="18"), map="ignore=answer")


def test_a_reference_is_not_compared_with_the_answer_to_a_later_question(check):
    assert not check("wrong_final_answer", chat(SUM, "#### 18", "And 4 bags?", "#### 24", answer="18"))


@pytest.mark.parametrize(
    ("prompt", "reply", "reference"),
    [
        (SUM, "19", "18"),
        (SUM, "3 * 6 = 19\n#### 19", "18"),
        (SUM, "They hold 19 plums.", "18"),
        (SUM, "We start from 18. So there are 19.", "18"),
        (SUM, "<think>The answer is 18.</think>The answer is **19**.", "18"),
        (SUM, "The answer is -18.", "18"),
        (SUM, r"So $x = \boxed{\frac{5}{16}}$.", r"\frac{3}{8}"),
        (SUM, r"\boxed{2\sqrt{3}}", r"3\sqrt{2}"),
        (SUM, "#### 0.34", "0.33"),
        (SUM, "所以答案是19。", "18"),
        (CHOICE, "C", "B"),
        (CHOICE, "C. leek", "B"),
        (CHOICE, "Kale and leeks are green.\nThe answer is (C).", "plum"),
        (CHOICE, "It is green.\nOption C", "B"),
        ("Is it raining?", "No, it is dry.", "yes"),
        ("Classify the review.", "Negative.", "positive"),
        ("Is it about billing, shipping or returns?", "Answer: shipping", "billing"),
    ],
)
def test_answers_that_disagree(prompt, reply, reference):
    assert disagreement(prompt, reply, reference)


@pytest.mark.parametrize(
    ("prompt", "reply", "reference"),
    [
        (SUM, "The answer is $1,800.00.", "1800"),
        (SUM, "There are 18 plums in the 3 bags.", "18"),
        (SUM, "There are twelve plums in the 3 bags.", "12"),
        (SUM, "There are twenty-four plums in the 3 bags.", "24"),
        (SUM, "The answer is 19. No, on reflection there are 18.", "18"),
        (SUM, r"\boxed{0.33}", r"\frac{1}{3}"),
        (SUM, r"\boxed{.5}", ".5"),
        (SUM, r"\boxed{\sqrt{12}}", r"2\sqrt{3}"),
        (SUM, r"\boxed{25\%}", "0.25"),
        (SUM, "The answer is 1.5 hours.", "90"),
        (SUM, "The answer is 2 million.", "2000000"),
        (SUM, r"\boxed{(x + 1)^2}", "x^2 + 2x + 1"),
        (SUM, r"\boxed{2,1}", "1,2"),
        (SUM, r"The sides are \boxed{3} and \boxed{4}.", "3"),
        (SUM, "Thus, $x = - 3$.", "-3"),
        (SUM, "```python\nprint(3 * 6)\n```", "18"),
        (SUM, "So $x = \\sqrt{2}$.\n(This problem dates from 1986.)", "1.41"),
        (SUM, "print(3 * 6)", "18"),
        ("Who was he?", "He was born in 1901.", "20417"),
        (CHOICE, "B. plum", "B"),
        (CHOICE, "The answer is B.\nA. Kale is a leaf.\nC. A leek is a stem.", "B"),
        (CHOICE, "The answer is B.", "1"),
        ("How many minutes?", "The answer is 2 hours 30 minutes.", "150"),
        ("Is it raining?", "True", "yes"),
        ("Is it raining?", "No doubt it is.", "yes"),
        ("Name the city.", "NYC", "New York"),
        ("Is it a car or automobile?", "It is a car.", "automobile"),
    ],
)
def test_answers_that_agree_or_are_in_doubt(prompt, reply, reference):
    assert disagreement(prompt, reply, reference) is None


def test_a_reply_that_stops_early_is_not_said_to_give_an_answer(check):
    _, why = check("wrong_final_answer", chat(SUM, "Each bag holds 6.", answer="18"))
    assert why == "The reply ends with 6, and never reaches the reference's 18."
