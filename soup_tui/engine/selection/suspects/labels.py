"""Finds wrong labels, as in confident learning: a label is doubted if the other rows predict another."""

from collections import Counter
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray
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
_SHOWN_LABEL_CHARACTERS = 80
_NEIGHBOURS = 10
_MIN_DILUTION = 0.6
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
        neighbours = [items[index].label for index in nearest]
        reason = _reason(item, names[others[row].argmax()], others[row].max(), neighbours)
        evidence.append(Evidence(item.position, float(log_ratios[row]), reason))
    return Assessment(evidence, _separation(predicted, labels))


def _separation(predicted: Floats, labels: NDArray[np.int64]) -> float:
    """The mean AUC of each label against the rest, in which knowing the common labels counts for nothing."""
    sizes = np.bincount(labels)
    separations = []
    for label, size in enumerate(sizes):
        observed = area_under_curve(predicted[labels != label, label], predicted[labels == label, label])
        # Wrong labels pull an AUC towards chance, and far more so for a rare label, most of whose rows may
        # have come from the others. That excess is undone, so that the AUC compares with a balanced set's.
        others = len(labels) - size
        mixed_up = ERROR_RATE * (others / (len(sizes) - 1) / size + size / others)
        dilution = np.clip((1 - mixed_up) / (1 - 2 * ERROR_RATE), _MIN_DILUTION, 1)
        separations.append(min(0.5 + (observed - 0.5) / dilution, 1))
    return float(np.average(separations, weights=sizes))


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


def _reason(item: LabelledText, likeliest: str, chance: float, neighbours: list[str]) -> str:
    given = f'Labelled "{clip(item.label, _SHOWN_LABEL_CHARACTERS)}", but'
    other = f'"{clip(likeliest, _SHOWN_LABEL_CHARACTERS)}"'
    agreeing = neighbours.count(likeliest)
    if agreeing > neighbours.count(item.label):
        return f"{given} {agreeing} of the {len(neighbours)} most similar rows are labelled {other}."
    return f"{given} a classifier that learned from the other rows gives {other} a chance of {chance:.0%}."
