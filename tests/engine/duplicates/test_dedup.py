import gzip
import pickle
import subprocess
import sys
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from soup_tui import engine
from soup_tui.engine.core.hashing import Words
from soup_tui.engine.core.words import words
from soup_tui.engine.duplicates.scan import EVERY_THRESHOLD, find_duplicates
from soup_tui.engine.duplicates.signatures import Signer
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
        alpaca(f"{PASSAGE}  Who?", "Yes.\n"),
    ]
    assert dropped(rows) == {3: 1}


@pytest.mark.parametrize("options", [{}, {"exact_only": True}, {"method": "minhash"}, {"method": "sliding"}])
def test_a_short_reply_matches_only_with_the_same_case_and_characters(options):
    rows = [
        alpaca("Write x\u00b2 in caf\u00e9", "5 mW"),
        alpaca("Write x\u00b2 in caf\u00e9", "5 MW"),
        alpaca("write x\u00b2 in caf\u00e9", "5 mW"),
        alpaca("Write x2 in caf\u00e9", "5 mW"),
        alpaca("Write\u00a0x\u00b2 in cafe\u0301", "5  mW"),
        alpaca("Q", ANSWER),
        alpaca("q", ANSWER.upper()),
    ]
    assert dropped(rows, **options) == {5: 1, 7: 6}
    assert dropped(rows[1:5], against=write(rows[:1], "test.jsonl"), **options) == {4: 1}


def test_case_and_indentation_make_different_prompts():
    result = engine.dedup(CASES / "checks/dedup_case-and-indent.jsonl")
    assert [(each.check, each.rows) for each in result.findings] == [("conflict", [5, 6])]


@pytest.mark.slow
def test_health_drops_a_reworded_row_but_not_one_that_asks_something_else():
    steps = " ".join(f"step{first}{second}" for first in "abcdef" for second in "abcdefghij")

    def row(question, answer):
        return alpaca(f"{steps} {question}", f"{steps} {answer}")

    rows = [
        row("What is the largest lake in Peru of 5", "look it up"),
        row("What is the largest lake in Peru of 5", "check it"),
        row("What is the largest lake in Chile of 5", "look it up"),
        row("What is the largest lake in Peru of 7", "look it up"),
        row("What is the smallest lake in Peru of 5", "look it down"),
        row("What is not the largest lake in Peru of 5", "look it up"),
    ]
    data = engine.open(write(rows))
    variants, reworded = (each for each in engine.score(data).findings if each.check == "near_duplicates")
    assert (variants.rows, variants.fix) == ([3, 4, 5, 6], None)
    assert [change.row for change in reworded.fix.changes] == [2]
    variants = pickle.loads(pickle.dumps(variants))
    assert variants.marks(data.row(3)) == ["Chile"]
    assert variants.explain(data.row(3)).endswith("like row 1, which has “Peru” for “Chile”.")


def test_health_does_not_count_another_branch_of_a_conversation():
    endings = ["the result is 3", "that looks like a sum", "the result is 4", "so the result is 3"]
    rows = [chat("Explain.", f"{PASSAGE} {ANSWER}", "And 1+2?", ending) for ending in endings]
    findings = [each for each in engine.score(write(rows)).findings if each.check == "near_duplicates"]
    assert [each.rows for each in findings] == [[4]]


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


def test_the_system_prompt_counts_only_for_exact_copies():
    def told(system, reply):
        return {"messages": [{"role": "system", "content": system}, *chat(PASSAGE, reply)["messages"]]}

    rows = [
        told("a", "Yes."),
        told("b", "Yes."),
        alpaca(PASSAGE, "Yes.", system="A"),
        told("a", ANSWER),
        told("b", ANSWER),
    ]
    assert dropped(rows) == {3: 1, 5: 4}


def test_one_prompt_with_two_short_answers_is_a_conflict_and_no_drop():
    result = engine.dedup(write([alpaca("Q", "Yes."), alpaca("R", "Yes."), alpaca("q", "No.")]))
    assert (result.dropped, [(each.check, each.rows, each.fix) for each in result.findings]) == (
        0,
        [("conflict", [1, 3], None)],
    )


def test_one_field_or_only_exact_copies():
    rows = [
        alpaca(PASSAGE, ANSWER),
        alpaca(PASSAGE + " end", ANSWER),
        alpaca(PASSAGE, OTHER),
        alpaca(PASSAGE, ANSWER),
    ]
    assert (dropped(rows, field="instruction"), dropped(rows, exact_only=True)) == (
        {2: 1, 3: 1, 4: 1},
        {4: 1},
    )
    with pytest.raises(engine.InputError, match="no_such"):
        dropped(rows, field="no_such")


@pytest.mark.parametrize("method", ["exact", "minhash"])
def test_leaks_and_the_report_name_their_files(cli, method):
    write([alpaca("other", "x"), chat(PASSAGE, ANSWER)], "test.jsonl")
    files = (
        write([alpaca("q", "a")], "a.jsonl"),
        write([alpaca(PASSAGE + " end", ANSWER), alpaca("q", "a")], "b.jsonl"),
    )
    result = cli(
        "data",
        "dedup",
        *files,
        "--against",
        "test.jsonl",
        "--report",
        "r.jsonl",
        "--method",
        method,
        "--json",
    )
    assert [(each["check"], each["rows"]) for each in result.json["findings"]] == [
        ("leaks", [2]),
        ("exact_duplicates", [3]),
    ]
    assert [(each["row_at"], each.get("keeper_at"), each["keeper"]) for each in read("r.jsonl")] == [
        ("b.jsonl:1", None, 2),
        ("b.jsonl:2", "a.jsonl:1", 1),
    ]


def test_a_praisonai_config_with_a_sliding_window(cli):
    write(
        [alpaca(PASSAGE, ANSWER), *(alpaca(str(n), "a") for n in range(5)), alpaca(PASSAGE + " end", ANSWER)]
    )
    for window, kept in ((5, 7), (6, 6)):
        settings = (
            "inputs: [data.jsonl]\noutput: out.jsonl\nnear_dup_method: "
            f"sliding\nnear_dup_window: {window}\nminhash_perm: 64"
        )
        Path("dedup.yaml").write_text(settings + "\nnear_dup_jaccard: 0.7\n")
        assert (cli("data", "dedup", "-c", "dedup.yaml", "--force").code, len(read("out.jsonl"))) == (0, kept)
    assert "no effect" in cli("data", "dedup", "data.jsonl", "--window", "5").err


def test_a_crowd_of_look_alikes_is_judged_like_any_rows():
    rows = [
        (f"{PASSAGE} {n % 70} {'x ' * (n % 9)}".split() + [f"u{n}{k}" for k in range(n % 30)], ANSWER.split())
        for n in range(200)
    ]
    assert sorted(dropped([alpaca(" ".join(a), " ".join(b)) for a, b in rows])) == brute_force(rows, 0.8)


@given(
    st.lists(
        st.text(st.sampled_from("aA\x00 \t\x1c\u00a0\u2028éß中ﬁ"), max_size=70) | st.just("b" * 90),
        max_size=6,
    )
)
def test_words_hash_alike_exactly_when_they_are_the_same(texts):
    found, expected = Words.of(texts), [words(text) for text in texts]
    assert found.counts.tolist() == list(map(len, expected))
    pairs = set(zip(found.hashes.tolist(), [word for each in expected for word in each], strict=True))
    assert len(pairs) == len(dict(pairs)) == len({word for _, word in pairs})


def test_the_reference_check_passes_on_the_corpus(shared):
    lines = gzip.decompress((shared / "data/corpus.jsonl.gz").read_bytes()).splitlines(keepends=True)
    Path("corpus.jsonl").write_bytes(b"".join(lines[:12_000]))
    engine.dedup("corpus.jsonl", output="kept.jsonl")
    check = [
        sys.executable,
        shared / "checks/dedup_reference.py",
        "corpus.jsonl",
        "kept.jsonl",
        "--literal-short",
    ]
    assert subprocess.check_output(check, text=True).endswith("no matching kept row: 0; duplicates left: 0\n")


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


@given(st.lists(st.tuples(near_texts(), near_texts()), min_size=1, max_size=30))
def test_one_scan_and_the_incremental_index_agree_with_brute_force_at_every_threshold(rows):
    records = [alpaca(" ".join(prompt), " ".join(reply)) for prompt, reply in rows]
    found = find_duplicates(engine.open(write(records)), Signer(), EVERY_THRESHOLD)
    for threshold in (0.5, 0.58, 0.75, 0.84, 0.92, 1.0):
        gone, index = brute_force(rows, threshold), engine.DedupIndex(threshold)
        assert [match.row for match in found.matches(threshold)] == gone
        assert not {match.keeper for match in found.matches(threshold)} & set(gone)
        assert [match.row for match in map(index.add, records) if match] == gone


def test_sides_that_change_places_are_no_copy():
    assert dropped([pair("q", "a", "b"), pair("q", "b", "a"), pair("a", "q", "b")]) == {}
    assert dropped([alpaca("cat", "chat"), alpaca("chat", "cat")]) == {}
