"""How many reviews the learning queue takes to find 80% of a 10% minority, against random order.

Public labels stand in for the reviewer. The learner's settings were chosen on seeds 100 to 107 of the first
task, so those seeds are not reported.
"""

import csv
import json
import math
import statistics
from pathlib import Path

import numpy as np

from benchmarks.measure import arguments, scratch
from soup_tui import engine
from soup_tui.engine.inference.embeddings.embedder import DEFAULT_MODEL
from soup_tui.engine.selection.active.learner import Learner
from soup_tui.engine.selection.active.options import LearningOptions

MINORITY_SHARE = 0.1
RECALL = 0.8


def with_minority(minority, majority, rng):
    """All of the majority, and as much of the minority as makes it a tenth. Each row is (record, is_rare)."""
    size = round(len(majority) * MINORITY_SHARE / (1 - MINORITY_SHARE))
    rare = [minority[index] for index in rng.choice(len(minority), size, replace=False)]
    return [(record, True) for record in rare] + [(record, False) for record in majority]


def with_wrong_labels(records, rng):
    """KTO rows, with the label of a tenth of them reversed."""
    wrong = set(rng.choice(len(records), round(len(records) * MINORITY_SHARE), replace=False).tolist())
    return [
        (record | {"label": record["label"] != (index in wrong)}, index in wrong)
        for index, record in enumerate(records)
    ]


def tasks(shared):
    """By name, the function from a random generator to the task's rows."""
    with (shared / "data/labelled/toxicity/surge_toxicity_en.csv").open(encoding="utf-8") as file:
        comments = list(csv.DictReader(file))
    toxic = [{"text": row["text"]} for row in comments if row["is_toxic"] == "Toxic"]
    civil = [{"text": row["text"]} for row in comments if row["is_toxic"] != "Toxic"]
    rated_comments = [
        {"prompt": "Write a comment.", "completion": row["text"], "label": row["is_toxic"] != "Toxic"}
        for row in comments
    ]
    kto = json.loads((shared / "data/formats/kto/kto_en_demo.json").read_text("utf-8"))
    bad = [{"messages": row["messages"]} for row in kto if not row["label"]]
    good = [{"messages": row["messages"]} for row in kto if row["label"]]
    return {
        "toxic comments": lambda rng: with_minority(toxic, civil, rng),
        "non-toxic comments": lambda rng: with_minority(civil, toxic, rng),
        "wrong labels, comments as KTO rows": lambda rng: with_wrong_labels(rated_comments, rng),
        "bad replies, KTO set": lambda rng: with_minority(bad, good, rng),
        "wrong labels, KTO set": lambda rng: with_wrong_labels(kto, rng),
    }


def reviews_needed(classifier, is_rare, wanted):
    """Review from no labels until `wanted` rare rows have been found."""
    labels = np.full(len(is_rare), np.nan)
    order, _ = classifier.order(labels, "likely")
    while np.nansum(labels) < wanted:
        row = order[np.isnan(labels[order])][0]
        # As in the app, the next row appears at once, so a verdict first affects the row after that one.
        order, _ = classifier.order(labels, "likely")
        labels[row] = is_rare[row]
    return int(np.isfinite(labels).sum())


def simulate(draw_rows, seed, embed_model):
    """Return the number of rows, the reviews that the learner needs, and those that random order does."""
    rng = np.random.default_rng(seed)
    rows = draw_rows(rng)
    rows = [rows[index] for index in rng.permutation(len(rows))]
    Path("rows.jsonl").write_text("".join(json.dumps(record) + "\n" for record, _ in rows))
    # Naming the device makes a model that cannot be loaded an error, and not a quiet change to words.
    options = LearningOptions(embed_model=embed_model, device="cpu")
    learner = Learner(engine.open("rows.jsonl"), options, engine.Progress())
    is_rare = np.array([rows[position][1] for position in learner.positions])
    wanted = math.ceil(RECALL * is_rare.sum())
    # The mean of the negative hypergeometric distribution.
    at_random = wanted * (len(is_rare) + 1) / (is_rare.sum() + 1)
    return len(is_rare), reviews_needed(learner.classifier, is_rare, wanted), at_random


def main():
    given = arguments(__doc__, seeds=10, models=f"{DEFAULT_MODEL},tfidf")
    print("| Find | Features | Rows | Random order | Learning queue | Range | Share of random |")
    print("|---|---|--:|--:|--:|--:|--:|")
    with scratch():
        for name, draw_rows in tasks(given.shared).items():
            for model in given.models.split(","):
                results = [simulate(draw_rows, seed, model) for seed in range(given.seeds)]
                sizes, needed, at_random = zip(*results, strict=True)
                mean = statistics.mean(needed)
                baseline = statistics.mean(at_random)
                print(
                    f"| {name} | {model.rpartition('/')[2]} | {sizes[0]:,} | {baseline:.0f} | {mean:.0f} | "
                    f"{min(needed)} to {max(needed)} | {mean / baseline:.0%} |",
                    flush=True,
                )


if __name__ == "__main__":
    main()
