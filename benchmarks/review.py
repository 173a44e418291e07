"""From a key to the next pair: with a million real pairs and 100,000 decisions, and with huge replies."""

import json
import os
import random
import re
import statistics
import sys
from pathlib import Path

from benchmarks.measure import SOUP, Terminal, arguments, p95, scratch
from soup_tui import engine
from soup_tui.engine.core.decision import Change, Proposal, Verb
from soup_tui.engine.curation.atomic_save import JournalWrite
from soup_tui.engine.curation.snapshots import new_snapshot

SOURCES = ["dpo_en_demo.json", "oaast_rm_zh.json", "stack_exchange_paired_tiny.json"]
ASSIGNED_ROWS = 10_000
CODE_OR_TABLE = re.compile(r"^ *```|^\|", re.MULTILINE)
OTHER_MARKDOWN = re.compile(r"^#+ |^[-*] |^1\. |\*\*", re.MULTILINE)
# The floor: an app that does nothing but count its keys.
EMPTY_APP = """
from textual.app import App
from textual.widgets import Static

class Empty(App):
    keys = 0

    def compose(self):
        yield Static("Question 0?")

    def on_key(self):
        self.keys += 1
        self.query_one(Static).update(f"Question {self.keys}?")

Empty().run()
"""


def real_pairs(shared):
    """Public pairs whose replies have Markdown. Every other one has fenced code or a table."""
    with_code = []
    others = []
    for name in SOURCES:
        for row in engine.open(shared / "data/formats/dpo" / name, raw=True).rows():
            if row.example and row.example.chosen and row.example.rejected:
                example = row.example
                texts = [side[-1].text for side in (example.turns, example.chosen, example.rejected)]
                replies = "\n".join(texts[1:])
                if CODE_OR_TABLE.search(replies):
                    with_code.append(texts)
                elif OTHER_MARKDOWN.search(replies):
                    others.append(texts)
    random.Random(0).shuffle(others)
    return [texts for both in zip(with_code, others, strict=False) for texts in both]


def huge_pairs():
    rng = random.Random(0)
    words = [" ".join(f"w{rng.getrandbits(9)}" for _ in range(20_000)) for _ in range(2)]
    return {
        "20,000 words": ["", *words],
        "1 MB of Markdown": ["", *(f"## Part\n\nA **bold** `{word}`.\n\n" * 36_000 for word in "ab")],
        "10,000 list items": ["", *(f"- item {word}\n" * 10_000 for word in "ab")],
        "5,000 levels of nesting": ["", *("- > " * 2500 + word for word in "ab")],
        "thousands of [ and *": ["", "[*a " * 5000, "**[" * 5000],
        "20,000 lines of code": ["", *("```python\n" + f"{word} = f(1)\n" * 20_000 for word in "ab")],
    }


def write_pairs(name, pairs, rows):
    """Repeat the pairs, each with a number in its prompt by which it is recognised on the screen."""
    with Path(name).open("w", encoding="utf-8") as file:
        for number in range(rows):
            prompt, chosen, rejected = pairs[number % len(pairs)]
            record = {"prompt": f"Question {number}? {prompt}", "chosen": chosen, "rejected": rejected}
            file.write(json.dumps(record, ensure_ascii=False) + "\n")


def save_verdicts(decisions):
    data = engine.open("pairs.jsonl")
    verdicts = [Change(at + 1, Verb.JUDGE, ("agree", "swap", "tie")[at % 3]) for at in range(decisions)]
    # Made at once and then copied as a step each, as 100,000 real keystrokes would take many minutes.
    drafted = engine.open("pairs.jsonl", workspace="draft")
    drafted.apply(Proposal("judge", verdicts))
    [file_journal] = data.journal.file_journals
    steps = [
        (data.journal.new_step("decide", "judge"), [(each.version, each.entry)])
        for each in drafted.journal.file_journals[0].database.stored()
    ]
    data.journal.save([JournalWrite(file_journal, steps, new_snapshot(file_journal, engine.Progress()))])


def time_keys(app, first, keys, answers="astb"):
    return [
        app.press(answers[n % len(answers)], rf"Question {first + n}\?", pause=0.1)
        for n in range(1, keys + 1)
    ]


def time_learning_queue(app, keys):
    app.press("Q", "likely bad")
    # It is the third entry, and embedding its pool takes a minute or two.
    app.press("jj\r", "", pause=0.5)
    app.wait_for("Learned from", timeout=600)
    app.press("a", "Question", pause=10)
    return [app.press("astb"[n % 4], r"Question \d+\?", pause=0.1) for n in range(keys)]


def report(what, times):
    median = 1000 * statistics.median(times)
    print(f"{what}: median {median:.0f} ms, p95 {1000 * p95(times):.0f} ms, most {1000 * max(times):.0f} ms")


def main():
    given = arguments(__doc__, pairs=1_000_000, decisions=100_000, keys=200)
    os.environ["SOUP_TUI_AUTHOR"] = "reviewer"
    with scratch():
        with Terminal([sys.executable, "-c", EMPTY_APP]) as app:
            app.wait_for("Question 0")
            report("an empty Textual app", time_keys(app, 0, given.keys))
        pairs = real_pairs(given.shared)
        write_pairs("pairs.jsonl", pairs, given.pairs)
        gigabytes = Path("pairs.jsonl").stat().st_size / 1e9
        print(f"{given.pairs:,} rows of {len(pairs)} real pairs, {gigabytes:.1f} GB")
        save_verdicts(given.decisions)
        with Terminal([*SOUP, "data", "review", "pairs.jsonl"]) as app:
            print(f"resumed after {app.wait_for(f'row {given.decisions + 1:,} '):.2f} s")
            report("key to next pair", time_keys(app, given.decisions, given.keys))
        Path("pairs.rubric.yaml").write_text("questions: [{type: preference}]")
        engine.assign("pairs.jsonl", reviewers="reviewer", limit=ASSIGNED_ROWS)
        first = given.decisions + given.keys
        with Terminal([*SOUP, "data", "review", "pairs.jsonl"]) as app:
            app.wait_for(f"row {first + 1:,} ")
            times = time_keys(app, first, given.keys, "12345")
            report(f"with a rubric and {ASSIGNED_ROWS:,} assigned rows", times)
        Path("pairs.rubric.yaml").unlink()
        engine.assign("pairs.jsonl", release="reviewer")
        with Terminal([*SOUP, "data", "review", "pairs.jsonl"]) as app:
            app.wait_for("reviewed")
            report("in the learning queue", time_learning_queue(app, given.keys))
        for index, (what, pair) in enumerate(huge_pairs().items()):
            write_pairs(f"huge-{index}.jsonl", [pair], 11)
            with Terminal([*SOUP, "data", "review", f"huge-{index}.jsonl"]) as app:
                app.wait_for("row 1 ")
                report(f"replies with {what}", time_keys(app, 0, 10))


if __name__ == "__main__":
    main()
