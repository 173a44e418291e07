"""The rules about a reply's wording flag faults, and leave code, lists, labels and quotations alone."""

import pytest

from soup_tui import engine
from tests.support import CASES, alpaca, chat, read, write

SOBER = "The Moon's gravity pulls the ocean into two bulges, and each coast passes through both."
ESSAY = " ".join(f"Harbour number {n} floods at dawn and drains by noon." for n in range(15))
RUSSIAN = "Приливы вызваны притяжением Луны и Солнца."
FILLER = [
    chat(f"Why does harbour {n} have tides?", f"{SOBER} That holds for harbour {n}.") for n in range(30)
]


def problems(*rows, **options):
    """The checks that count against any of these rows, among sound ones."""
    findings = engine.score(write([*rows, *FILLER]), skip="duplicates", **options).findings
    return {finding.check for finding in findings if finding.severity}


def test_good_rows_have_no_finding_and_no_default_changes_them():
    path = write(rows := read(CASES / "checks/good_rows.jsonl"))
    assert [finding for finding in engine.score(path).findings if finding.severity] == []
    engine.qc(path, output="qc.jsonl")
    engine.clean(path, output="clean.jsonl")
    engine.pii(path, output="pii.jsonl", redact=True)
    assert read("qc.jsonl") == read("clean.jsonl") == read("pii.jsonl") == rows


@pytest.mark.parametrize(
    "reply",
    [
        f"{SOBER} As the Earth turns, the",
        f"{SOBER} Spring tides come at full moon,",
        f"{ESSAY} While other harbours",
        "Tides have several causes. Here are the main ones:",
        "潮汐是由月球的引力引起的。地球转动的时候，",
        "Three things matter:\n- The Moon\n- The shape of the coast and",
    ],
)
def test_a_reply_that_is_cut_off(reply):
    assert "maybe_truncated" in problems(chat("Why are there tides?", reply))


@pytest.mark.parametrize(
    "reply",
    [
        "Positive",
        f"{ESSAY} That is all there is to it",
        "Two knots:\n- Bowline\n- Clove hitch",
        f"{ESSAY} Yours sincerely, Ines Tarn",
        f"{ESSAY} #harbourlife",
        f"{ESSAY} Yours, Dr. Ines Tarn",
        f'{ESSAY} "Tides wait for nobody." -I.M. Tarn',
        f"{ESSAY}\n\nAnswer: the second harbour",
        "The right choice here is option a",
        "That is the best one that I can think of",
        "def first(a, b):\n    return a if b else b or a",
        "The result is $\\boxed{42}$",
        "```python\nprint('As an AI language model, I count')\n```",
        'Leave out phrases such as "As an AI language model, I think" in your essay.',
        "As an AI, I can't see today's tide table.",
        "Sure! There are tides because of the Moon.",
        "I'm sorry, but I can't help with that.",
    ],
)
def test_a_complete_reply_has_no_finding(reply):
    assert problems(chat("Why are there tides?", reply)) == set()


def test_a_chinese_reply_may_lack_its_last_full_stop():
    assert "maybe_truncated" not in problems(
        chat("为什么有潮汐？", "潮汐是由月球引起的。希望这个回答能够帮助您")
    )


def test_a_span_of_the_prompt_and_a_document_may_end_anywhere():
    span = "Each coast passes through both of the"
    assert problems(chat(f"Copy the first seven words: {span} bulges.", span)) == set()
    assert not [each for each in engine.score(write([{"text": f"{SOBER} {span}"}])).findings if each.severity]


def test_a_disclaimer_is_a_fault_only_if_nobody_asked_for_it():
    reply = f"As an AI language model, I can explain. {SOBER}"
    assert problems(chat("Why are there tides?", reply)) == {"ai_disclaimer"}
    assert problems(chat("你的回答有什么限制？", "作为一个AI语言模型，我会遵守规则。")) <= {"language"}
    assert problems(chat("Are you a person who knows about tides?", reply)) == set()


@pytest.mark.parametrize(
    ("prompt", "reply", "found"),
    [
        ("Why are there tides?", RUSSIAN, {"low_script_purity", "language"}),
        ("Почему бывают приливы?", RUSSIAN, {"language"}),
        ("Why are there tides? Answer in Russian.", RUSSIAN, set()),
        ("Quote the first line of that textbook.", RUSSIAN, set()),
        ("Translate to Finnish: the harbour is closed.", "Satama on tänään suljettu myrskyn vuoksi.", set()),
        (
            "Fill the page.",
            "Lorem ipsum dolor sit amet, consectetur adipiscing elit, sed do eiusmod tempor.",
            set(),
        ),
        ('Use "Hafen" in a sentence.', "Der Hafen ist heute wegen des starken Sturms geschlossen.", set()),
        ("Name some.", "Hydrogen, Helium, Lithium, Beryllium, Boron, Natrium, Magnesium, Aluminium.", set()),
    ],
)
def test_another_language_is_a_fault_only_if_nobody_asked_for_it(prompt, reply, found):
    assert problems(chat(prompt, reply)) == found


def test_a_sound_row_in_another_language_is_dropped_only_by_name():
    path = write([chat("Почему бывают приливы?", RUSSIAN), *FILLER])
    engine.score(path, skip="duplicates", fix="all")
    assert len(engine.open(path)) == 31
    engine.score(path, skip="duplicates", fix="language")
    assert len(engine.open(path)) == 30


def test_signals_count_against_nothing_until_they_are_asked_for():
    path = write(
        [alpaca("Is it high tide?", "Yes."), *(alpaca(f"Tide {n}?", f"{SOBER} {n}.") for n in range(9))]
    )

    def too_short(**options):
        result = engine.score(path, skip="duplicates", **options)
        found = [
            (each.severity.name, bool(each.fix)) for each in result.findings if each.check == "too_short"
        ]
        return found, result.rows_with_no_findings

    assert too_short() == ([], 10)
    assert too_short(signals=True, fix="all") == ([("OK", False)], 10)
    assert too_short(allow="too_short") == too_short(min_output_chars=5) == ([("MINOR", True)], 9)
    engine.score(path, fix="too_short")
    assert len(engine.open(path)) == 9
