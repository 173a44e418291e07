import pytest

from soup_tui import engine
from tests.support import chat, write


def conflicts(rows):
    return [
        row for each in engine.dedup(write(rows)).findings if each.check == "conflict" for row in each.rows
    ]


def answered(prompt, replies):
    return [chat(prompt, reply) for reply in replies]


@pytest.mark.parametrize(
    ("prompt", "replies"),
    [
        ("What is the capital of Australia?", ["Sydney", "Canberra."]),
        ("What is the capital of Australia?", ["The capital is Sydney.", "The capital is Canberra."]),
        ("Can you tell me who wrote Emma?", ["Jane Austen", "Emily Bronte"]),
        ("Classify the sentiment: I loved your film.", ["positive", "negative"]),
        ("Is a leek a fruit or a vegetable?", ["fruit", "vegetable"]),
        ("Is a whale a fish?", ["Yes, it is.", "No."]),
        ("How many legs has a spider?", ["It has 8 legs.", "six"]),
        ("Which is a fruit? A. pear B. leek", ["A", "B. leek"]),
        ("What is five milliwatts in symbols?", ["5 mW", "5 MW"]),
        ("法国的首都是哪里？", ["巴黎", "伦敦"]),
    ],
)
def test_two_answers_to_a_question_that_has_one(prompt, replies):
    assert conflicts(answered(prompt, replies)) == [1, 2]


@pytest.mark.parametrize(
    ("prompt", "replies"),
    [
        ("Ask about this passage: Owls hunt at night.", ["When do owls hunt?", "What hunts at night?"]),
        ("Form a sentence from: train, come", ["a train coming in", "the tube train comes"]),
        ("How does Ann likely feel?", ["Anxious", "Scared"]),
        ("Estimate the cost of a tent.", ["$50", "$200"]),
        ("The CSS code of a light pink", ["#ffc0cb", "#ffb6c1"]),
        ("Show the first 10 lines of f in bash", ["head -10 f", "head -n 10 f"]),
        ("Name a fruit.", ["Apple", "Pear"]),
        ("Pick a number from 1 to 10.", ["3", "7"]),
        ("Translate into French: car", ["voiture", "automobile"]),
        ("How are you today?", ["Fine, thanks.", "Great!"]),
        ("Is a whale a fish?", ["No.", "no", "False"]),
        ("What is half of one?", ["1/2", "0.5"]),
        ("How many legs has a spider?", ["8", "Eight legs."]),
        ("Who was the 44th president?", ["Barack Obama", "President Obama"]),
        ("Where is the state of Ohio?", ["USA", "the United States"]),
        ("Which is a fruit? A. pear B. leek", ["A", "pear"]),
        ("Which animal lives in the sea?", ["Cod", "Whales", "Crabs", "Squid"]),
    ],
)
def test_several_valid_answers_or_wordings_are_no_conflict(prompt, replies):
    assert conflicts(answered(prompt, replies)) == []


def test_two_bad_replies_or_two_positives_are_no_conflict():
    assert conflicts([chat("What is 2 + 2?", reply, label=False) for reply in "35"]) == []
    assert conflicts([{"anchor": "What is a prime?", "positive": text} for text in "35"]) == []


def test_a_dataset_that_lists_several_answers_conflicts_only_in_verdicts_and_numbers():
    rows = [row for n in range(10) for row in answered(f"Who founded firm {n}?", ["Twain", "Clemens"])]
    assert conflicts([*rows, *answered("Is ice cold?", ["Yes", "No"])]) == [21, 22]


def test_a_conflict_names_the_other_row_and_its_answer():
    data = engine.open(write(answered("What is 2 + 2?", ["4", "5"])))
    [finding] = engine.dedup(data).findings
    assert finding.explain(data.row(1)) == "Row 2 answers the same prompt with “5”."
