"""A regex replacement over a million rows: its preview, its time and memory, and the journal it leaves."""

import itertools
import json
import statistics
import subprocess
import sys
from pathlib import Path

from benchmarks.measure import SOUP, Terminal, arguments, compare, corpus, peak_megabytes, scratch, seconds

# The first is in nearly every row, several times. The second is once in every row, and quick to find. The
# third is in few.
PATTERNS = {
    "common": (r"\b(the|a|is)\b", r"<\1>"),
    "once": (r"\((\d+)\)$", r"#\1"),
    "rare": (r"\b(\d{4})-(\d\d)-(\d\d)\b|ChatGPT", "[X]"),
}
PLAIN_LOOP = """
import json, re, sys
pattern = re.compile(sys.argv[1])
with open("rows.jsonl") as rows, open("plain.jsonl", "w") as out:
    for line in rows:
        row = json.loads(line)
        for message in row["messages"]:
            message["content"] = pattern.sub(sys.argv[2], message["content"])
        out.write(json.dumps(row, ensure_ascii=False) + "\\n")
"""
PEER = "a plain Python loop"
OPEN = "from soup_tui import engine; import sys; engine.open('rows.jsonl', raw=len(sys.argv) > 1)[-1]"


def write_rows(text, rows):
    """Write the corpus as chats, over and over. A number makes each row different."""
    records = [json.loads(line) for line in text.splitlines()]
    with Path("rows.jsonl").open("w") as file:
        for number, record in zip(range(rows), itertools.cycle(records)):
            prompt = f"{record['instruction']}\n{record.get('input') or ''} ({number})"
            messages = [
                {"role": "user", "content": prompt},
                {"role": "assistant", "content": record["output"]},
            ]
            file.write(json.dumps({"id": number, "messages": messages}, ensure_ascii=False) + "\n")


def data_command(verb, *words):
    return [*SOUP, "data", verb, "rows.jsonl", *words]


def megabytes_of(path):
    return Path(path).stat().st_size / 1e6


def preview():
    """Time from the key that completes a pattern until its diff is drawn."""
    with Terminal([*SOUP, "rows.jsonl"]) as app:
        app.wait_for(r"\d rows(?! so far)")
        app.press("a", "replace text", pause=3)
        app.press("\r", "Fill in the form")
        app.press("\t\t ", "goes with")
        app.press("\x1b[A\x1b[A", "text to replace")
        times = []
        for word in ("the", "and", "with", "that", "you"):
            app.press(rf"\b(?:{word}", "not a regular expression", pause=1)
            times.append(app.press(")", rf"\[-{word}", pause=1))
            app.press("\x15", "goes with", pause=1)
    print(
        f"key to preview: median {statistics.median(times) * 1000:.0f} ms, worst {max(times) * 1000:.0f} ms"
    )


def replacement(name, pattern, new):
    floor = seconds([sys.executable, "-c", PLAIN_LOOP, pattern, new], 1)
    options = ("--regex", "--replace", pattern, "--with", new)
    compare(
        f"{name}, -o", seconds(data_command("transform", *options, "-o", "out.jsonl", "-f"), 1), PEER, floor
    )
    subprocess.run(["cmp", "plain.jsonl", "out.jsonl"], check=True)

    peaks = []
    apply = data_command("transform", *options, "--apply")
    compare(f"{name}, --apply", seconds(lambda: peaks.append(peak_megabytes(apply)), 1), PEER, floor)
    journal = megabytes_of(".soup-tui/rows.jsonl.sqlite")
    print(f"  peak memory {peaks[0]:.0f} MB; journal {journal:.0f} MB")
    opening = [sys.executable, "-c", OPEN]
    compare("  opening, to the last row", seconds(opening), "without the journal", seconds([*opening, "raw"]))
    compare("  export", seconds(data_command("export", "-o", "out.jsonl", "-f"), 1), PEER, floor)
    subprocess.run(["cmp", "plain.jsonl", "out.jsonl"], check=True)


def main():
    given = arguments(__doc__, rows=1_000_000)
    text = corpus(given.shared)
    for name, (pattern, new) in PATTERNS.items():
        with scratch():
            write_rows(text, given.rows)
            if name == "common":
                print(f"{given.rows:,} rows, {megabytes_of('rows.jsonl'):.0f} MB")
                preview()
            replacement(name, pattern, new)


if __name__ == "__main__":
    main()
