"""Exact match and chrF."""

import pytest
import sacrebleu

from soup_tui.engine.formats.example import Kind
from tests.engine.metrics.cases import call, case, cases_of, metric, reply, score


@pytest.mark.parametrize(
    ("reference", "answer", "matches"),
    [
        ("Paris", " **paris**.\n", True),
        ("Paris", "It is Paris.", False),
        ("café", "cafe\u0301", True),
        ("<think>Hm.</think>\nParis", "Paris", True),
        ("-5", "5", False),
        (".5", "5", False),
        ("x²", "x2", False),
        ("C++", "C", False),
        ("...", "", False),
        ("if a:\n    b()", "if a: \r\n    b()\n", True),
        ("if a:\n    b()", "if a:\nb()", False),
        ('{"a": 1, "b": [true]}', '{"b":[true],"a":1.0}', True),
        ('{"a": 1}', '{"a": true}', False),
        ([call("f", a=1)], [call("f", a=1)], True),
        ([call("f", a=1)], "", False),
        ("", [call("f")], False),
    ],
)
def test_exact_match(reference, answer, matches):
    assert score("exact_match", answer, case(reference)) == matches


def test_case_counts_where_the_task_is_to_change_it():
    assert score("exact_match", "hello there", case("HELLO THERE", "Shout this: hello there")) == 0
    assert score("exact_match", "lyon", case("Lyon", "She lives in Lyon. Where does she live?")) == 1


def test_a_prompt_may_list_the_answers_that_it_accepts():
    assert score("exact_match", "NYC", case('["New York", "NYC"]', kind=Kind.PROMPT)) == 1
    assert score("exact_match", "NYC", case('["New York", "NYC"]')) == 0


def test_chrf_is_sacrebleus():
    references = ["The cat sat on the mat.", "猫坐在垫子上。", "Hi", "Das ist ein Test.", "Nothing alike"]
    answers = ["A cat sits on the mat!", "猫在垫子上坐着", "Hi there, how are you?", "", "zzz"]
    chrf = metric("chrf", cases_of(references))
    scores = chrf.score_all([reply(answer) for answer in answers])
    assert chrf.value(scores) == pytest.approx(sacrebleu.corpus_chrf(answers, [references]).score)
    by_sentence = [sacrebleu.sentence_chrf(a, [r]).score for a, r in zip(answers, references, strict=True)]
    assert scores.values == pytest.approx(by_sentence)
