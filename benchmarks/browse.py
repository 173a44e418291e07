"""Opening, indexing, moving, searching and validating the corpus repeated to a size."""

import random
import statistics
import subprocess
import sys
from pathlib import Path

from benchmarks.measure import SOUP, Terminal, arguments, compare, corpus, megabytes, p95, scratch, seconds
from soup_tui import engine
from soup_tui.engine.query.select import Query, select

EMPTY_APP = """
from textual.app import App
from textual.widgets import Static
class Empty(App):
    def compose(self):
        yield Static("ready")
Empty().run()
"""
JSON_LOOP = "import json\nfor line in open('big.jsonl', encoding='utf-8'): json.loads(line)"


def first_frames():
    """In turn, so that both meet the same load on the machine."""
    times = {"ready": [], "row 1 ": []}
    for text, command in [("ready", [sys.executable, "-c", EMPTY_APP]), ("row 1 ", [*SOUP, "big.jsonl"])] * 9:
        with Terminal(command) as terminal:
            times[text].append(terminal.wait_for(text))
    return map(statistics.median, times.values())


def keystrokes(rows):
    random.seed(0)
    with Terminal([*SOUP, "big.jsonl"]) as app:
        app.wait_for("row 1 ")
        early = [app.press("j", f"row {row} ", pause=0.01) for row in range(2, 22)]
        app.press("G", "of ", pause=rows / 1e6)
        app.press("g", "row 1 ")
        idle, jumps = [app.press("j", f"row {row} ") for row in range(2, 102)], []
        for row in random.sample(range(1, rows), 40):
            app.press(":", "go to row")
            app.press(str(row), str(row))
            jumps.append(app.press("\r", f"row {row:,} "))
        browsing = megabytes(app.process.pid)
        app.press("/", "search")
        app.press("the\r", r"1 of [\d,]+\+")
        scanning, memory = [], 0
        for place in range(2, 42):
            scanning.append(app.press("j", f" {place} of ", pause=0.01))
            memory = max(memory, megabytes(app.process.pid) if place % 5 == 0 else 0)
    for name, times in {
        "key while indexing": early,
        "key": idle,
        "jump": jumps,
        "key while searching": scanning,
    }.items():
        print(f"{name}: {1000 * p95(times):.0f} ms at p95")
    print(f"memory: {browsing:.0f} MB browsing, {memory:.0f} MB with the workers of a search")


def main():
    given = arguments(__doc__, gigabytes=1.0, repeats=3)
    with scratch():
        text = corpus(given.shared)
        with Path("big.jsonl").open("wb") as file:
            file.writelines([text] * -int(-given.gigabytes * 1e9 // len(text)))
        subprocess.run(["sync", "big.jsonl"], check=True)
        seconds(["wc", "-l", "big.jsonl"], 4)  # Until all of it is in the page cache.
        empty, ours = first_frames()
        compare("first rows", ours, "an empty Textual app", empty)
        compare(
            "index",
            seconds(lambda: len(engine.open("big.jsonl"))),
            "wc -l",
            seconds(["wc", "-l", "big.jsonl"]),
        )
        data = engine.open("big.jsonl")
        keystrokes(len(data))
        for word in ("photosynthesis", "New York", "answer", "the"):
            ours = seconds(
                lambda word=word: select(data, Query(search=word), engine.Progress()), given.repeats
            )
            compare(
                f"search for {word}",
                ours,
                "grep -ci",
                seconds(["grep", "-ci", word, "big.jsonl"], given.repeats),
            )
        loop = seconds([sys.executable, "-c", JSON_LOOP], 1)
        compare(
            "validate",
            seconds([*SOUP, "data", "validate", "big.jsonl"], given.repeats),
            "a json.loads loop",
            loop,
        )


if __name__ == "__main__":
    main()
