"""Ingesting Langfuse observations with their scores in a second file: time and memory as they grow."""

import json
import time
from itertools import cycle, islice
from pathlib import Path

from benchmarks.measure import SOUP, arguments, compare, peak_megabytes, scratch, seconds


def write_export(shared, traces):
    lines = (shared / "traces/langfuse_blob_observations.jsonl").read_bytes().splitlines()
    score = json.loads((shared / "traces/langfuse_blob_scores.jsonl").read_bytes().splitlines()[0])
    with Path("calls.jsonl").open("w") as calls, Path("scores.jsonl").open("w") as scores:
        for n, record in enumerate(islice(cycle(map(json.loads, lines)), traces)):
            own = {"id": f"o{n}", "trace_id": f"t{n}", "input": record["input"].replace("?", f" ({n // 6})?")}
            print(json.dumps(record | own), file=calls)
            if n % 6 < 2:
                print(json.dumps(score | {"trace_id": f"t{n}", "value": n % 6}), file=scores)


def parse_and_write():
    with Path("calls.jsonl").open("rb") as calls, Path("floor.jsonl").open("w") as floor:
        for record in map(json.loads, calls):
            print(json.dumps([json.loads(record["input"]), record["output"]]), file=floor)


def main():
    given = arguments(__doc__, traces=1_000_000)
    commands = {
        "ingest": ["ingest", "calls.jsonl", "scores.jsonl", "-f"],
        "from-traces": ["data", "from-traces", "traces.jsonl", "-f"],
        "prune-prompt": ["prune-prompt", "traces.jsonl", "-f"],
    }
    with scratch():
        for traces in (given.traces // 10, given.traces):
            write_export(given.shared, traces)
            floor = seconds(parse_and_write, 1)
            for name, command in commands.items():
                start = time.perf_counter()
                peak = peak_megabytes([*SOUP, *command])
                what = f"{name}, {traces:,} traces, in {peak:.0f} MB"
                compare(what, time.perf_counter() - start, "parsing and writing them", floor)


if __name__ == "__main__":
    main()
