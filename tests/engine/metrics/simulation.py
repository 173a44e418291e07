"""Simulated evaluations, to measure how often the 95% intervals cover the truth.

`python -m tests.engine.metrics.simulation` prints the table in docs/metrics.md.
"""

from functools import cache, partial

import numpy as np

from soup_tui.engine.metrics.comparison import compare
from soup_tui.engine.metrics.metric import MetricContext, Scores
from soup_tui.engine.metrics.registry import metric_class
from tests.engine.metrics.cases import case

CLASS_SHARES = [0.4, 0.25, 0.2, 0.1, 0.05]
POPULATION = 400_000

# Each scenario draws rows, and gives a metric's name, the row of each case, and each side's scores by seed.


def means(values):
    values = values.astype(float)
    return Scores(values, np.stack([values, np.ones(len(values))], axis=1))


def binary(rng, rows, base_skill=0.0, tuned_skill=0.5):
    difficulty = rng.normal(size=rows)
    base, tuned = (means(rng.normal(size=rows) + skill > difficulty) for skill in (base_skill, tuned_skill))
    return "exact_match", np.arange(rows), [base], [tuned]


def clustered(rng, rows):
    """Conversations of 1 to 6 replies, which tuning helps or harms together."""
    row_of_case = np.repeat(np.arange(rows), rng.integers(1, 7, rows))
    gain = rng.normal(0.4, 1.2, rows)[row_of_case]
    base, tuned = rng.normal(size=(2, len(row_of_case)))
    return "exact_match", row_of_case, [means(base > 0)], [means(tuned + gain > 0)]


def win_rate(rng, rows):
    wins = rng.choice([0, 0.25, 0.5, 0.75, 1], rows, p=[0.2, 0.05, 0.3, 0.05, 0.4])
    return "exact_match", np.arange(rows), [means(1 - wins)], [means(wins)]


def reciprocal_rank(rng, rows):
    base, tuned = (means(1 / rng.geometric(chance, rows)) for chance in (0.4, 0.6))
    return "mrr", np.arange(rows), [base], [tuned]


def continuous(rng, rows, draw):
    return "loss", np.arange(rows), [means(np.zeros(rows))], [means(draw(rng, size=rows))]


def loss(rng, rows):
    """Lengths are log-normal, and short replies gain the most."""
    tokens = np.ceil(rng.lognormal(4, 0.9, rows))
    base = rng.gamma(8, 0.2, rows)
    tuned = base * rng.beta(16, 4, rows) - 2 / (tokens + 4)
    base, tuned = (Scores(each, np.stack([each * tokens, tokens], axis=1)) for each in (base, tuned))
    return "loss", np.arange(rows), [base], [tuned]


def macro_f1(rng, rows):
    one_hot = np.eye(len(CLASS_SHARES))
    expected = rng.choice(len(CLASS_SHARES), rows, p=CLASS_SHARES)

    def classifier(skill):
        predicted = np.where(rng.random(rows) < skill, expected, rng.integers(len(CLASS_SHARES), size=rows))
        is_right = (predicted == expected).astype(float)
        counts = [one_hot[expected] * is_right[:, None], one_hot[expected], one_hot[predicted]]
        return [Scores(is_right, np.hstack(counts))]

    return "f1", np.arange(rows), classifier(0.5), classifier(0.7)


def chrf(rng, rows):
    lengths = np.ceil(rng.lognormal(4.5, 0.7, rows))[:, None] + 6
    orders = np.arange(6)

    def translator(skill, wordiness):
        in_reference = lengths - orders
        in_reply = np.ceil(in_reference * rng.lognormal(wordiness, 0.3, (rows, 1)))
        shared = np.floor(
            np.minimum(in_reply, in_reference) * rng.beta(skill, 3, (rows, 1)) ** (1 + orders / 2)
        )
        counts = np.stack([in_reply, in_reference, shared], axis=2).reshape(rows, -1)
        return [Scores(metric_of("chrf").from_counts(counts), counts)]

    return "chrf", np.arange(rows), translator(8, 0.4), translator(12, 0)


def seeded(rng, rows, seeds, name, spread):
    """Each run is better or worse by `spread` on all rows, and by chance on single rows."""
    difficulty = rng.normal(size=rows)
    gain = rng.normal(0.3, 0.5, rows)
    sides = []
    for own_gain in (0, gain):
        skills = own_gain - difficulty + rng.normal(0, spread, (seeds, 1)) + rng.normal(0, 0.5, (seeds, rows))
        sides.append([means(skill > 0 if name == "exact_match" else skill) for skill in skills])
    return name, np.arange(rows), *sides


SCENARIOS = {
    "0 or 1": binary,
    "0 or 1, rare (2% and 6%)": partial(binary, base_skill=-2.9, tuned_skill=-2.2),
    "0 or 1, several replies in a row": clustered,
    "Win rate": win_rate,
    "Reciprocal rank": reciprocal_rank,
    "Normal": partial(continuous, draw=np.random.Generator.normal),
    "Exponential": partial(continuous, draw=np.random.Generator.exponential),
    "Log-normal": partial(continuous, draw=np.random.Generator.lognormal),
    "Loss, weighted by tokens": loss,
    "Macro F1, 5 uneven classes": macro_f1,
    "chrF": chrf,
}
for seed_count in (2, 3, 5):
    for label, metric_name in (("0 or 1", "exact_match"), ("Normal", "loss")):
        for wording, seed_spread in (("alike", 0.0), ("that differ", 0.15)):
            SCENARIOS[f"{label}, {seed_count} seeds {wording}"] = partial(
                seeded, seeds=seed_count, name=metric_name, spread=seed_spread
            )


@cache
def case_in(row):
    return case("", row=row)


def metric_of(name, row_of_case=()):
    return metric_class(name)(MetricContext(cases=[case_in(int(row)) for row in row_of_case]))


@cache
def truth(scenario):
    draw = SCENARIOS[scenario]
    rng = np.random.default_rng(1)
    if seeds := getattr(draw, "keywords", {}).get("seeds"):
        # The truth is the mean over all seeds too.
        draws = [draw(rng, 200) for _ in range(20_000 // seeds)]
    else:
        draws = [draw(rng, POPULATION)]
    metric = metric_of(draws[0][0])
    return np.mean(
        [
            metric.value(after) - metric.value(before)
            for _, _, base, tuned in draws
            for before, after in zip(base, tuned, strict=True)
        ]
    )


def coverage(scenario, rows, trials):
    rng = np.random.default_rng(rows)
    covered = 0
    for _ in range(trials):
        name, row_of_case, base, tuned = SCENARIOS[scenario](rng, rows)
        comparison = compare(metric_of(name, row_of_case), base, tuned)
        covered += comparison.low <= truth(scenario) <= comparison.high
    return covered / trials


if __name__ == "__main__":
    for scenario in SCENARIOS:
        shares = [f"{100 * coverage(scenario, rows, 2000):.1f}" for rows in (30, 200, 1000)]
        print(f"| {scenario} | {' | '.join(shares)} |", flush=True)
