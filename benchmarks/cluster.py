"""The cost of a million rows on a two-node Ray cluster on this machine, against its own processes."""

import json
import os
import shutil
from itertools import product
from pathlib import Path

from benchmarks.measure import SOUP, arguments, compare, corpus, scratch, seconds
from soup_tui import engine
from soup_tui.engine.duplicates.signatures import Signer
from tests.clusters import VARIABLES, two_nodes

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
KEYS = ("instruction", "input", "output")
COMMANDS = {"dedup": [], "score": [], "preprocess": ["--model", MODEL, "--force"]}


def main():
    given = arguments(__doc__, copies=3)
    with scratch() as folder, two_nodes() as (address, _):
        os.environ.update(VARIABLES)
        rows = list(map(json.loads, corpus(given.shared).splitlines()))
        with Path("rows.jsonl").open("w") as file:
            for copy, row in product(range(given.copies), rows):
                # Each copy spells its words differently, or all but the first would be exact duplicates.
                print(json.dumps({key: row[key].replace(" ", "s" * copy + " ") for key in KEYS}), file=file)
        millions = given.copies * len(rows) / 1e6
        print(f"{millions * 1e6:,.0f} rows of {Path('rows.jsonl').stat().st_size / millions / 1e6:.0f} bytes")
        signed = sum(part.nbytes for batch in engine.open("rows.jsonl").batches() for part in Signer()(batch))
        print(f"a row's signatures: {signed / millions / 1e6:.0f} bytes")
        for verb, flags in COMMANDS.items():
            command, times = [*SOUP, "data", verb, "rows.jsonl", *flags], []
            for where in ([], ["--ray", address]):
                shutil.rmtree(folder / "cache", ignore_errors=True)
                times.append(seconds([*command, *where], 1) / millions)
            compare(f"{verb}, per million rows", times[1], "without Ray", times[0])


if __name__ == "__main__":
    main()
