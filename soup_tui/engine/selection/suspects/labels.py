"""Finds wrong labels, as in confident learning: a label is doubted if the other rows predict another."""

from collections import Counter
from collections.abc import Sequence

import numpy as np
from scipy.special import softmax

from soup_tui.engine.core.text import clip
from soup_tui.engine.selection.suspects.evidence import (
    ERROR_RATE,
    MIN_ITEMS,
    Assessment,
    Evidence,
    Floats,
    area_under_curve,
)
from soup_tui.engine.selection.suspects.features import Encoders
from soup_tui.engine.selection.suspects.items import Exchange, LabelledText
from soup_tui.engine.selection.suspects.probe import LeaveOneOut, similarities, text_features

_MAX_LABEL_CHARACTERS = 60
# A short reply is a label if this many rows have it.
_MIN_ROWS_PER_LABEL = 5
# If labels are this share of the replies, the rarer short replies are labels too, and perhaps wrong ones.
_MOSTLY = 0.8
# Above this many, recurring replies may as well be answers that are copied from their prompts.
_MAX_PLAIN_LABELS = 30
_NEIGHBOURS = 10
# The factors that are tried for turning the probe's outputs into logits.
_SCALES = np.geomspace(0.5, 40, 20)


def split_off_labels(exchanges: Sequence[Exchange]) -> tuple[list[LabelledText], bool]:
    """The exchanges whose replies are labels, and whether the dataset is nothing but a classification."""
    short = [each for each in exchanges if len(each.reply) <= _MAX_LABEL_CHARACTERS and not each.history]
    counts = Counter(each.reply for each in short)
    labels = {reply for reply, rows in counts.items() if rows >= _MIN_ROWS_PER_LABEL}
    labelled = [each for each in short if each.reply in labels]
    if len(labelled) >= _MOSTLY * len(exchanges):
        labelled = short
    is_classification = len(labelled) == len(exchanges) and len(labels) <= _MAX_PLAIN_LABELS
    return [LabelledText(each.position, each.prompt, each.reply) for each in labelled], is_classification


def assess_labels(items: Sequence[LabelledText], encoders: Encoders) -> Assessment | None:
    """The evidence against each label, or None if there are too few rows or they all have one label."""
    names = sorted({item.label for item in items})
    if len(items) < MIN_ITEMS or len(names) < 2:
        return None
    labels = np.array([names.index(item.label) for item in items])
    prompts = [item.prompt for item in items] if any(item.prompt for item in items) else []
    similarity = similarities(text_features([item.text for item in items], encoders, prompts))
    predicted = _predict_labels(similarity, np.eye(len(names))[labels])

    rows = np.arange(len(items))
    own = predicted[rows, labels]
    others = predicted.copy()
    others[rows, labels] = 0
    log_ratios = np.log(others.sum(axis=1) / (len(names) - 1)) - np.log(own)

    np.fill_diagonal(similarity, -np.inf)
    evidence = []
    for row, item in enumerate(items):
        nearest = np.argsort(-similarity[row])[: min(_NEIGHBOURS, len(items) - 1)]
        reason = _reason(item, names[others[row].argmax()], [items[index].label for index in nearest])
        evidence.append(Evidence(item.position, float(log_ratios[row]), reason))
    # Each label is set against the rest, as merely knowing which labels are common should count for nothing.
    separations = [
        area_under_curve(predicted[labels != label, label], predicted[labels == label, label])
        for label in range(len(names))
    ]
    return Assessment(evidence, float(np.average(separations, weights=np.bincount(labels))))


def _predict_labels(similarity: Floats, given: Floats) -> Floats:
    """The probability of each label for each row, from the other rows. `given` is one-hot."""
    # The constant is an intercept, through which the probe learns how common each label is.
    probe = LeaveOneOut(similarity + 1)
    # The chance of the given label, if each label in turn were the true one.
    likelihoods = np.where(given, 1 - ERROR_RATE, ERROR_RATE / (given.shape[1] - 1))

    def predict(targets: Floats) -> Floats:
        outputs = probe.predict(targets)
        candidates = (softmax(scale * outputs, axis=1) for scale in _SCALES)
        best: Floats = max(candidates, key=lambda each: np.log((each * likelihoods).sum(axis=1)).sum())
        return best

    # Wrong labels mislead the first prediction, so the second learns from labels that the first corrected.
    corrected = predict(given) * likelihoods
    return predict(corrected / corrected.sum(axis=1, keepdims=True))


def _reason(item: LabelledText, likeliest: str, neighbours: list[str]) -> str:
    given = f'Labelled "{clip(item.label, 40)}", but'
    other = f'"{clip(likeliest, 40)}"'
    agreeing = neighbours.count(likeliest)
    if agreeing > neighbours.count(item.label):
        return f"{given} {agreeing} of the {len(neighbours)} most similar rows are labelled {other}."
    return f"{given} its text has something of the rows that are labelled {other}."
