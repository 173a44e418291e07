"""The verdicts on sampled flags: a file for each check, with a dataset, a row, right or wrong, and a note.

A model read each flag with its row and gave the verdict. The notes quote no more of a row than a few words.
"""

import csv
from pathlib import Path

FOLDER = Path(__file__).parent / "labels"
VERDICTS = {"right": True, "wrong": False}


def read_labels(check):
    """Whether each flag that has been read is right, by dataset and row number."""
    path = FOLDER / f"{check}.tsv"
    if not path.exists():
        return {}
    with path.open(encoding="utf-8", newline="") as file:
        lines = csv.reader(file, delimiter="\t", quoting=csv.QUOTE_NONE)
        return {(dataset, int(number)): VERDICTS[verdict] for dataset, number, verdict, *_ in lines}
