"""Labels, multiple choice and the confusion table."""

import pickle
import random

import pytest

from soup_tui.engine.answers.choices import options_in
from soup_tui.engine.answers.label_reading import LabelReader
from soup_tui.engine.metrics.confusion import confusion_of
from tests.engine.metrics.cases import case, cases_of, chosen, reply, score

TOPICS = ["billing", "card_arrival", "card", "other"]
SENTIMENTS = ["positive", "very positive", "negative"]
QUESTION = "Which is a mammal?\nA. A shark\nB. A whale\nC. A trout\nD. None of these\nAnswer:"


@pytest.mark.parametrize(
    ("labels", "answer", "label"),
    [
        (TOPICS, "The category is billing.", "billing"),
        (TOPICS, "**Billing**", "billing"),
        (TOPICS, '{"label": "billing"}', "billing"),
        (TOPICS, "This is about card arrival.", "card_arrival"),
        (TOPICS, "It is billing, not card.", "billing"),
        (TOPICS, "Category: billing\nThe card was charged twice.", "billing"),
        (TOPICS, "Like other such tickets, this is billing.", "billing"),
        (TOPICS, "It could be billing or card.", None),
        (TOPICS, "billing\ncard\nother", None),
        (TOPICS, "This is not about billing.", None),
        (TOPICS, "A cardboard box.", None),
        (TOPICS, "", None),
        (SENTIMENTS, "I find it very positive!", "very positive"),
        (SENTIMENTS, "It is neither positive nor negative.", None),
        (["Toxic", "Not Toxic"], "This comment is not toxic.", "Not Toxic"),
        (["Toxic", "Not Toxic"], "It isn't really toxic.", "Not Toxic"),
        (["Toxic", "Not Toxic"], "It is non-toxic.", "Not Toxic"),
        (["safe", "unsafe"], "That is unsafe.", "unsafe"),
        (["yes", "no"], "No, it is not.", "no"),
        (["yes", "no"], "Yes, there is no doubt.", "yes"),
        (["yes", "no"], "I have no idea.", None),
        (["C", "C++", "C#"], "It is written in C++.", "C++"),
        (["-1", "0", "1"], "I would say -1.", "-1"),
        (["1", "2", "5"], "I give it 2/5.", "2"),
        (["1", "2", "3"], "1 + 2 = 3", "3"),
        (["1", "2", "5"], "About 1.5 or 12.", None),
        (["Intent: refund", "Intent: cancel"], "They want a refund.", "Intent: refund"),
        (["正面", "负面"], "这条评论是负面的，不是正面的。", "负面"),
        (["긍정", "부정"], "이 리뷰는 긍정입니다.", "긍정"),
    ],
)
def test_the_label_that_a_reply_names(labels, answer, label):
    index = LabelReader(labels).read(answer)
    assert (None if index is None else labels[index]) == label


@pytest.mark.slow
def test_accuracy_f1_and_the_confusion_table_are_scikit_learns():
    from sklearn import metrics as sklearn

    rng = random.Random(0)
    labels = ["billing", "login", "refund", "shipping"]
    truth = rng.choices(labels, [8, 4, 2, 1], k=200)
    answers = [label if rng.random() < 0.6 else rng.choice([*labels[:3], "hmm"]) for label in truth]
    replies = [reply(f"It is {answer}.") for answer in answers]
    accuracy, f1, *_ = chosen(cases_of(truth))

    assert accuracy.value(accuracy.score_all(replies)) == sklearn.accuracy_score(truth, answers)
    expected_f1 = sklearn.f1_score(truth, answers, labels=labels, average="macro")
    assert f1.value(f1.score_all(replies)) == pytest.approx(expected_f1)
    table = confusion_of([accuracy], replies)
    ours = sklearn.confusion_matrix(table.expected, table.predicted, labels=[0, 1, 2, 3, -1])
    assert (ours == sklearn.confusion_matrix(truth, answers, labels=[*table.labels, "hmm"])).all()


def test_the_confusion_table_marks_cases_and_replies_without_a_label():
    cases = cases_of(["Yes", "no", "yes.", "no", "A reply of a great many more words than any label has."])
    table = confusion_of(chosen(cases), [reply(text) for text in ["no", "no", "maybe", "yes", "yes"]])
    assert pickle.loads(pickle.dumps(table)) == (["no", "Yes"], [1, 0, 1, 0, -1], [0, 0, -1, 1, -1])
    assert confusion_of(chosen(cases, ["chrf"]), [reply("no")] * 5) is None


@pytest.mark.parametrize(
    ("answer", "is_right"),
    [
        ("B", True),
        ("(b)", True),
        ("**B.** A whale", True),
        ("B\n\nWhales breathe air.", True),
        ("A whale", True),
        ("A whale is a mammal.", True),
        ("A is a fish. So the answer is (B).", True),
        ("The correct option is B because whales breathe air.", True),
        ("The answer is a whale.", True),
        (r"\boxed{B}", True),
        ("I would choose B.", True),
        ("答案是B。", True),
        ("The answer is B or C.", False),
        ("A. A shark\nB. A whale\nC. A trout", False),
        ("C", False),
        ("E", False),
        ("", False),
    ],
)
def test_the_option_that_a_reply_picks(answer, is_right):
    assert score("multiple_choice", answer, case("B", QUESTION)) == is_right


@pytest.mark.parametrize("reference", ["B) A whale", "A whale", "Fish have gills.\nThe answer is B."])
def test_a_reference_may_give_its_option_in_any_way(reference):
    assert score("multiple_choice", "B", case(reference, QUESTION)) == 1


@pytest.mark.parametrize(
    "prompt",
    [
        "Pick: (A) red (B) green (C) blue",
        "Q\na) red\nb) green\nc) blue\nAnswer with a letter.",
        "A. one\nB. two\nAnswer: A\n\nQ\nA: red\nB: green\nC: blue\nA:",
        "颜色？\nA、red\nB、green\nC、blue",
    ],
)
def test_the_options_of_a_prompt(prompt):
    assert options_in(prompt) == ["red", "green", "blue"]


@pytest.mark.parametrize(
    ("labels", "text", "expected"),
    [
        (["positive", "negative"], "I wouldn't say it is positive", None),
        (["-1", "1", "3", "4", "5"], "1.0", "1"),
        (["-1", "1", "3", "4", "5"], "−1", "-1"),
        (["-1", "1", "3", "4", "5"], "4 out of 5", "4"),
        (["-5", "1", "3", "4", "5"], "3-5", None),
        (["1", "3", "4", "5"], "3-5", None),
    ],
)
def test_hedges_and_scales_are_read_as_a_person_would(labels, text, expected):
    index = LabelReader(labels).read(text)
    assert (None if index is None else labels[index]) == expected
