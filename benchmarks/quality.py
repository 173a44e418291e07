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
# Each repeats to 10 MB, and is the worst case of some pattern.
HOSTILE = [
    "a",
    "1",
    "1 ",
    "1.",
    "1-1",
    "(1",
    "415-555-2671 ",
    "a@",
    "a@a.",
    "@a.b ",
    "a.",
    "1:",
    "::",
    "GB00 ",
    "sk-",
    "key=",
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


def toxicity(data):
    with (path := data / "labelled/toxicity/surge_toxicity_en.csv").open(newline="") as file:
        truth = {number for number, row in enumerate(csv.DictReader(file), 1) if row["is_toxic"] == "Toxic"}
    result = engine.toxicity(shutil.copy(path, "."))
    report("toxicity", flagged(result), truth)
    report("the same from 0.5", set(result.measured.where(result.measured.values >= 0.5)), truth)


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
    given = arguments(__doc__, only="accuracy,toxicity,speed,growth")
    with scratch():
        Path("corpus.jsonl").write_bytes(corpus(given.shared))
        for name in given.only.split(","):
            globals()[name](given.shared / "data")


if __name__ == "__main__":
    main()
