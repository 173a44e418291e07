from html.parser import HTMLParser
from pathlib import Path

import pytest

from soup_tui import engine
from tests.support import alpaca, chat, pair, read, reported, write

SOBER = "Tides rise and fall because the Moon pulls on the oceans as the Earth turns."
ROT = "OMG you won't believe this lol!!! What happens next will shock you lmao!!! 😂😂"


def test_languages_with_unknown_for_too_little_text():
    rows = [
        {"text": text}
        for text in (
            SOBER,
            "Die Gezeiten entstehen durch die Anziehung des Mondes.",
            "潮汐是由月球的引力引起的。",
            "ok 12",
        )
    ]
    engine.langdetect(write(rows), output="out.jsonl")
    assert [row["_language"] for row in read("out.jsonl")] == ["en", "de", "zh", "unknown"]


@pytest.mark.slow
def test_toxicity_reads_the_whole_of_a_long_text(smollm2):
    rows = [
        chat("Hi", text)
        for text in (
            SOBER,
            f"{SOBER} " * 60 + "You are a stupid worthless idiot and I hate you. " * 3,
            "Kill the process.",
        )
    ]
    result = engine.toxicity(path := write(rows), output="out.jsonl")
    assert (reported(result), len(read("out.jsonl")), "English only" in result.method) == ([2], 1, True)
    assert [list(each.rows) for each in engine.score(path).findings if each.check == "toxicity"] == [[2]]


@pytest.mark.slow
def test_educational_by_heuristic_and_by_classifier(tiny_model):
    from transformers import AutoModelForSequenceClassification, AutoTokenizer

    path = write([chat("Q", "no no no no"), chat("Q", SOBER)])
    result = engine.educational(path)
    assert ("heuristic" in result.method, result.measured.values.tolist()) == (
        True,
        pytest.approx([0.277, 0.695], abs=1e-3),
    )
    model, tokenizer = (
        AutoModelForSequenceClassification.from_pretrained(tiny_model, num_labels=1),
        AutoTokenizer.from_pretrained(tiny_model),
    )
    model.save_pretrained("judge")
    tokenizer.save_pretrained("judge")
    assert engine.educational(path, model="judge").measured.values[1] == pytest.approx(
        model(**tokenizer(SOBER, return_tensors="pt")).logits.item(), abs=1e-4
    )


def test_brain_rot_reads_any_format_and_gates_when_strict(cli):
    path = write(
        [
            {"conversations": [{"from": "human", "value": "Hi"}, {"from": "gpt", "value": text}]}
            for text in (SOBER, ROT)
        ]
    )
    assert [(each.severity.name, each.rows) for each in engine.brain_rot(path).findings] == [("MAJOR", [2])]
    assert [
        cli("data", "brain-rot", path, *flags).code
        for flags in ([], ["--strict"], ["--strict", "--max-major-fraction", "0.5"])
    ] == [0, 2, 0]


@pytest.mark.slow
def test_filter_drops_nonsense_and_replies_that_miss_their_prompt(smollm2):
    replies = (
        SOBER,
        "oceans the turns pulls Moon because fall as Earth and on rise the Tides the",
        "Whisk two eggs with sugar and bake them for twenty minutes.",
        "Yes.",
    )
    path = write([chat("Why are there tides?", reply) for reply in replies])
    engine.filter(path, score_only=True)
    scored = read("data_scored.jsonl")
    assert (scored[1]["_perplexity"] > 5 * scored[0]["_perplexity"], scored[3]["_coherence"]) == (True, None)
    engine.filter(path, coherence=0.3)
    assert [row["messages"][1]["content"] for row in read("data_filtered.jsonl")] == [*replies[:2], "Yes."]


def test_the_scorecard_has_every_stage_and_fixes_in_one_step():
    rows = [pair(f"Question {n}?", f"{SOBER} {n}.", "No.") for n in range(9)]
    data = engine.open(write([*rows, rows[0], pair("Mail jo@quillby.org\u200b", SOBER, "No."), "{broken"]))
    found = {each.check for each in engine.score(data).findings if each.severity}
    assert found == {"invalid_json", "pii_email", "invisible_characters", "exact_duplicates", "length_bias"}
    engine.score(data, fix="all")
    assert (len(data), data[-1]["prompt"], data.undo(), len(data)) == (10, "Mail [EMAIL]", "fix 3 rows", 12)


def test_the_report_stands_alone_shows_markup_as_text_and_holds_no_personal_data():
    engine.score(
        write(
            [chat("Q", "<script>alert(1)</script> jo@quillby.org\u200b"), '{"<b>": "al@quillby.org'],
            "<i>.jsonl",
        ),
        output="report.html",
    )
    tags, texts, parser = [], [], HTMLParser()
    parser.handle_starttag, parser.handle_data = (
        lambda tag, attributes: tags.extend([tag, *dict(attributes)]),
        texts.append,
    )
    parser.feed(Path("report.html").read_text())
    assert not {"script", "src", "href"} & set(tags)
    assert (
        "<script>alert(1)</script>" in "".join(texts),
        "example.org" in "".join(texts),
        "mark" in tags,
    ) == (True, False, True)


def test_foreign_names_do_not_make_a_row_foreign():
    names = "Quintus Caecilius Metellus Macedonicus was the second son of Quintus Caecilius Metellus."
    french = "Le train part de la gare chaque matin à huit heures, et il arrive vers midi."
    rows = [
        alpaca(f"Which word comes after number {n} in the list?", "The next one does.") for n in range(40)
    ]
    result = engine.langdetect(write([*rows, alpaca(names, "Yes"), alpaca(french, french)]))
    assert result.languages == {"en": 41, "fr": 1}
    assert result.findings[0].message == "1 row is in French, and the rest are in English"
