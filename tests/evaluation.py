"""A small classification task that the tiny model learns in seconds, and runs that are trained on it."""

import random

from tests.support import chat, write
from tests.training import config, trained

SYSTEM = "Sort it."
WORDS = {"fruit": ["plum", "pear", "peach"], "tool": ["saw", "axe", "awl"], "bird": ["hen", "jay", "kite"]}


def labelled(prompt, label, *, system=SYSTEM, **fields):
    row = chat(prompt, label, **fields)
    if system:
        row["messages"].insert(0, {"role": "system", "content": system})
    return row


def things(rows, first=0, **fields):
    """Rows whose last word decides the label. Their numbers keep them apart."""
    rng = random.Random(first)
    labels = [list(WORDS)[number % len(WORDS)] for number in range(rows)]
    return [
        labelled(f"{first + number} {rng.choice(WORDS[label])}", label, shelf=number % 2, **fields)
        for number, label in enumerate(labels)
    ]


def classifier_config(model, output="run", data=None, **training):
    quick = {"max_steps": 60, "batch_size": 12, "lr": 0.01, "lora": {"r": 0}}
    return config(model, data={"val_split": 0.2} | (data or {}), **quick | training) | {"output": output}


def train_classifier(model, rows=None, **options):
    write(rows or things(150))
    return trained(classifier_config(model, **options))


class InlineProcess:
    """Stands in for a ModelProcess, which takes seconds to import torch."""

    alive = True

    def run(self, function, *arguments):
        return function(*arguments)

    def run_with_progress(self, function, *arguments, progress):
        return function(*arguments, progress)

    def close(self):
        pass

    def __enter__(self):
        return self

    def __exit__(self, *_):
        pass
