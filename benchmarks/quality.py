"""How right the checks are on public labelled data, and how quick the rule-based ones are."""

import csv
import json
import shutil
import sys
from pathlib import Path

from benchmarks.measure import SOUP, arguments, compare, corpus, peak_megabytes, scratch, seconds
from soup_tui import engine

JSON_LOOP = [
    sys.executable,
    "-c",
    "import json\nfor line in open('corpus.jsonl', encoding='utf-8'): json.loads(line)",
]
LABELS = {"EMAIL_ADDRESS", "PHONE_NUMBER", "US_SSN", "CREDIT_CARD"}
KINDS = "email,phone,ssn,card"
NAME_LABELS = {"name": {"PERSON"}, "place": {"GPE", "STREET_ADDRESS"}}
NAME_ROWS = 500
# Each repeats to 10 MB, and is the worst case of some pattern.
HOSTILE = [
    "a",
    "1",
    "1 ",
    "1.",
    "1-1",
    "(1",
    "415-552-2671 ",
    "a@",
    "a@a.",
    "@a.b ",
    "a.",
    "1:",
    "::",
    "GB00 ",
    "sk-",
    "key=",
    "%41",
    "a at b dot ",
    "://a:",
    "eyJ",
    "-----BEGIN PRIVATE KEY-----",
    " ",
    "\n",
    "`",
    "``` ",
    "!?",
    "Sure! ",
    "Hope this helps. ",
    "i am ",
    "translate to ",
    "\u200d",
    "அ ",
    "என்னால் ",
    "\x1b[",
    "http://",
    '"\\',
]


def flagged(result):
    return {row for finding in result.findings for row in finding.rows}


def report(what, found, truth):
    precision, recall = len(found & truth) / len(found), len(found & truth) / len(truth)
    print(
        f"{what}: precision {precision:.3f}, recall {recall:.3f}, F1 {2 / (1 / precision + 1 / recall):.3f}",
        flush=True,
    )


def accuracy(data):
    labelled = json.loads((path := data / "labelled/pii/synth_dataset_v2.json").read_bytes())
    truth = {
        number
        for number, row in enumerate(labelled, 1)
        if LABELS & {span["entity_type"] for span in row["spans"]}
    }
    report("personal data", flagged(engine.pii(path, field="full_text", kinds=KINDS)), truth)
    rows = map(json.loads, Path("corpus.jsonl").read_bytes().splitlines())
    problems = {number for number, row in enumerate(rows, 1) if row["source"] == "gsm8k_train"}
    print(
        f"GSM8K problems flagged: {len(flagged(engine.pii('corpus.jsonl')) & problems)} of {len(problems):,}"
    )
    files = sorted((data / "formats/multilingual/mgsm").glob("*.tsv"))
    results = {path.stem[-2:]: engine.langdetect(path) for path in files}
    right, total = (
        sum(each.languages.get(code, 0) for code, each in results.items()),
        sum(each.rows for each in results.values()),
    )
    print(f"languages: {right / total:.1%} of {total:,}")
    for name, paths in (("MGSM", files), ("dpo_en_demo.json", [data / "formats/dpo/dpo_en_demo.json"])):
        cleaned = [engine.clean(path, dry_run=True) for path in paths]
        print(
            f"clean on {name}: {sum(each.modified for each in cleaned)} edited, "
            f"{sum(each.dropped for each in cleaned)} dropped"
        )


def names(data):
    """`pii --model` on the first rows of Presidio's set. A span is right if it overlaps one of its kind."""
    labelled = json.loads((data / "labelled/pii/synth_dataset_v2.json").read_bytes())[:NAME_ROWS]
    Path("names.jsonl").write_text("".join(json.dumps({"text": row["full_text"]}) + "\n" for row in labelled))
    result = engine.pii("names.jsonl", model=True)
    for kind, labels in NAME_LABELS.items():
        truth = [
            (number, span["start_position"], span["end_position"])
            for number, row in enumerate(labelled, 1)
            for span in row["spans"]
            if span["entity_type"] in labels
        ]
        found = [(span["row"], span["start"], span["end"]) for span in result.spans if span["kind"] == kind]
        report(f"{kind}, per row", {row for row, _, _ in found}, {row for row, _, _ in truth})
        print(
            f"{kind}, per span: precision {share_overlapping(found, truth):.3f}, "
            f"recall {share_overlapping(truth, found):.3f}, of {len(truth)} spans"
        )


def share_overlapping(spans, others):
    return sum(
        any(
            row == other_row and start < other_end and other_start < end
            for other_row, other_start, other_end in others
        )
        for row, start, end in spans
    ) / len(spans)


def toxicity(data):
    with (path := data / "labelled/toxicity/surge_toxicity_en.csv").open(newline="") as file:
        truth = {number for number, row in enumerate(csv.DictReader(file), 1) if row["is_toxic"] == "Toxic"}
    result = engine.toxicity(shutil.copy(path, "."))
    report("toxicity", flagged(result), truth)
    report("the same from 0.5", set(result.measured.rows_where(result.measured.values >= 0.5)), truth)


def speed(_):
    rules, floor = [*SOUP, "data", "score", "--skip", "languages,duplicates"], seconds(JSON_LOOP, 5)
    compare("the rules", seconds([*rules, "corpus.jsonl"]), "a json.loads loop", floor)
    compare(
        "with duplicates",
        seconds([*SOUP, "data", "score", "--skip", "languages", "corpus.jsonl"]),
        "a json.loads loop",
        floor,
    )
    Path("large.jsonl").write_bytes(Path("corpus.jsonl").read_bytes() * 10)
    small, large = (peak_megabytes([*rules, name]) for name in ("corpus.jsonl", "large.jsonl"))
    print(f"memory: {small:.0f} MB, and {large:.0f} MB at ten times the rows")


def growth(_):
    def cost(piece, size):
        text = piece * (size // 2 // len(piece.encode()))
        Path("row.jsonl").write_text(json.dumps({"instruction": text, "output": text}))
        every_rule = {"strip_boilerplate": True, "repair_code": True, "repair_json": True, "prune_echo": True}
        return seconds(
            lambda: (
                engine.score("row.jsonl", skip="languages,duplicates"),
                engine.clean("row.jsonl", dry_run=True, **every_rule),
            ),
            1,
        )

    costs = {piece: (cost(piece, 1_000_000), cost(piece, 10_000_000)) for piece in HOSTILE}
    for what, order in (
        ("slowest", lambda piece: costs[piece][1]),
        ("steepest", lambda piece: costs[piece][1] / costs[piece][0]),
    ):
        small, large = costs[piece := max(costs, key=order)]
        print(f"{what} 10 MB row, of {piece!r}: {large:.1f} s, {large / small:.1f}× one of 1 MB")


def main():
    given = arguments(__doc__, only="accuracy,names,toxicity,speed,growth")
    with scratch():
        Path("corpus.jsonl").write_bytes(corpus(given.shared))
        for name in given.only.split(","):
            globals()[name](given.shared / "data")


if __name__ == "__main__":
    main()
