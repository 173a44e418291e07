"""A small classification task that the tiny model learns in seconds, and runs that are trained on it."""

import random

from soup_tui.engine.evaluation.model_runner import ModelRunner, Predictions
from soup_tui.engine.inference.model_reply import ModelReply
from soup_tui.engine.metrics.case import Prediction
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


def script_replies(monkeypatch, tuned=None, base=None):
    """Have the models give these replies, by the prompt's last word, and otherwise its true label."""
    labels = {word: label for label, words in WORDS.items() for word in words}

    def predict(_, model, cases, *__, **___):
        script = labels | ((tuned if model.run else base) or {})
        replies = (script[case.prompt[-1].text.split()[-1]] for case in cases)
        as_replies = (ModelReply(raw=each, text=each) if isinstance(each, str) else each for each in replies)
        return Predictions([Prediction(reply=reply) for reply in as_replies], {})

    monkeypatch.setattr(ModelRunner, "predict", predict)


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
