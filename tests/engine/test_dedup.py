from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from soup_tui import engine
from tests.support import CASES, EXPECTED, alpaca, chat, pair, read, write

PASSAGE = " ".join(f"word{n}" for n in range(120))
ANSWER = " ".join(f"reply{n}" for n in range(40))
OTHER = " ".join(f"other{n}" for n in range(40))


def dropped(rows, **options):
    return {match.row: match.keeper for match in engine.dedup(engine.open(write(rows)), **options).matches}


@pytest.mark.parametrize("name", ["d01_short_texts.jsonl", "d02_cjk.jsonl"])
def test_cases(name):
    data = engine.open(CASES / name)
    gone = {match.row for match in engine.dedup(data).matches}
    assert [row.number for row in data.rows() if row.number not in gone] == EXPECTED[name]["keep"]


def test_a_shared_passage_does_not_make_different_answers_duplicates():
    assert dropped([alpaca(f"{PASSAGE} Who?", ANSWER), alpaca(f"{PASSAGE} When?", OTHER)]) == {}


def test_short_answers_need_equal_prompts():
    rows = [
        alpaca(f"{PASSAGE} Who?", "Yes."),
        alpaca(f"{PASSAGE} When?", "Yes."),
        alpaca(f"{PASSAGE}  WHO?", "yes."),
    ]
    assert dropped(rows) == {3: 1}


def test_both_sides_of_a_pair_must_match():
    rows = [
        pair(PASSAGE, ANSWER, OTHER),
        pair(PASSAGE, ANSWER, PASSAGE),
        pair(PASSAGE, ANSWER, OTHER + " end"),
    ]
    assert dropped(rows) == {3: 1}


@pytest.mark.parametrize("field", [{"tools": [{"name": "f"}]}, {"images": ["cat.png"]}])
def test_rows_with_other_tools_or_media_are_never_duplicates(field):
    assert dropped([chat(PASSAGE, ANSWER), chat(PASSAGE, ANSWER, **field)]) == {}


def test_a_row_that_is_dropped_already_keeps_no_other_out():
    data = engine.open(write([alpaca("q", "a")] * 3))
    data.drop(1)
    assert [(match.row, match.keeper) for match in engine.dedup(data).matches] == [(3, 2)]


def test_nothing_changes_unless_asked_and_applying_is_one_step():
    data = engine.open(write([alpaca("q", "a")] * 3))
    result = engine.dedup(data, output="out.jsonl")
    assert (len(read("out.jsonl")), len(data), Path(".soup-tui").exists()) == (1, 3, False)
    data.apply(result.proposal)
    assert (len(data), data.decisions(3)[0].reason) == (1, "a copy of row 1")
    data.undo()
    assert len(data) == 3


def brute_force(rows, threshold):
    def shingles(words):
        return set(zip(words, words[1:], words[2:], strict=False)) or {tuple(words)}

    def matches(one, other):
        similar = (
            len(a & b) / len(a | b) >= threshold
            for a, b in zip(map(shingles, one), map(shingles, other), strict=True)
        )
        return one == other or (min(len(one[1]), len(other[1])) >= 8 and all(similar))

    kept, gone = [], []
    for number, row in enumerate(rows, 1):
        gone.append(number) if any(matches(row, each) for each in kept) else kept.append(row)
    return gone


@st.composite
def near_texts(draw):
    words = [f"w{n}" for n in range(draw(st.sampled_from([2, 7, 9, 24, 25, 26])))]
    for place in draw(st.lists(st.sampled_from([0, 1, -1, -2]), max_size=2)):
        words[place] = draw(st.sampled_from("xy"))
    return words


@given(
    st.lists(st.tuples(near_texts(), near_texts()), min_size=1, max_size=30),
    st.sampled_from([0.5, 0.7, 0.8, 0.9, 1]),
)
def test_it_agrees_with_brute_force(rows, threshold):
    found = dropped(
        [alpaca(" ".join(prompt), " ".join(reply)) for prompt, reply in rows], threshold=threshold
    )
    assert sorted(found) == brute_force(rows, threshold)
