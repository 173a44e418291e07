"""`data dedup` as a whole process, against a MinHash script in Rust, and on crowds that could go
quadratic.
"""

import json
import random
import sys
from pathlib import Path

from benchmarks.measure import (
    SOUP,
    Terminal,
    arguments,
    compare,
    corpus,
    p95,
    peak_megabytes,
    scratch,
    seconds,
)


def remapped(text, copy):
    """The rows with every word changed, so that copies of the corpus share nothing."""
    for row in map(json.loads, text.splitlines()):
        mark = "abcdefghij"[copy]
        changed = {
            key: "".join([f"{word}{mark} " for word in row[key].split()])
            for key in ("instruction", "input", "output")
        }
        yield json.dumps(row | changed, ensure_ascii=False) + "\n"


def crowds():
    def shared(words):
        return " ".join(f"word{n}" for n in range(words))

    def own(words):
        return " ".join(f"w{random.getrandbits(30)}" for _ in range(words))

    return {
        "nothing": lambda: (own(60), own(40)),
        "one template": lambda: (f"{shared(57)} {own(3)}", own(40)),
        "one canned answer": lambda: (own(60), shared(40)),
        "both, as near duplicates": lambda: (f"{shared(57)} {own(3)}", shared(40)),
        "both, just under the threshold": lambda: (f"{shared(52)} {own(8)}", shared(40)),
    }


def dedup(name):
    return [*SOUP, "data", "dedup", name, "-o", "kept.jsonl", "--force"]


def main():
    given = arguments(__doc__, copies=10)
    baseline = [sys.executable, given.shared / "checks/dedup_baseline.py"]
    with scratch():
        Path("corpus.jsonl").write_bytes(text := corpus(given.shared))
        print(f"first run: {seconds(dedup('corpus.jsonl'), 1):.2f} s")
        compare(
            "the corpus",
            seconds(dedup("corpus.jsonl")),
            "the baseline",
            seconds([*baseline, "corpus.jsonl", "out"]),
        )
        with Terminal([*SOUP, "corpus.jsonl"]) as app:
            app.wait_for("row 1 ")
            print(f"the screen's first matches: {app.press('5', 'is a copy of'):.2f} s")
            print(f"every threshold measured: {app.wait_for('█'):.2f} s")
            moves = [app.press("h", f"to 0.{step}") for step in range(79, 49, -1)]
            print(f"a move of the slider: {1000 * p95(moves):.0f} ms at p95", flush=True)
        for name, make in crowds().items():
            rows = (dict(zip(("instruction", "output"), make(), strict=True)) for _ in range(100_000))
            Path("crowd.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
            print(f"100,000 rows that share {name}: {seconds(dedup('crowd.jsonl'), 1):.2f} s", flush=True)
        if given.copies > 1:
            with Path("large.jsonl").open("w", encoding="utf-8") as file:
                file.writelines(line for copy in range(given.copies) for line in remapped(text, copy))
            peaks = []
            ours = seconds(lambda: peaks.append(peak_megabytes(dedup("large.jsonl"))), 1)
            compare(
                f"{given.copies} times the corpus",
                ours,
                "the baseline",
                seconds([*baseline, "large.jsonl", "out"], 1),
            )
            print(f"memory: {peaks[0]:.0f} MB")


if __name__ == "__main__":
    main()
