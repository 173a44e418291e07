"""Finds flipped pairs by their margins: a probe's, which learns from the other pairs, and a reward's."""

from collections.abc import Callable, Sequence

import numpy as np

from soup_tui.engine.formats.example import Example
from soup_tui.engine.selection.suspects.evidence import (
    MIN_ITEMS,
    Assessment,
    Evidence,
    Floats,
    area_under_curve,
    fit_weights,
)
from soup_tui.engine.selection.suspects.features import Encoders
from soup_tui.engine.selection.suspects.items import Pair
from soup_tui.engine.selection.suspects.probe import LeaveOneOut, similarities, text_features

# Gives the reward of each pair's chosen reply, less that of its rejected one.
RewardMargins = Callable[[list[Example]], Floats]


def assess_pairs(
    pairs: Sequence[Pair], encoders: Encoders, reward: RewardMargins | None
) -> Assessment | None:
    """The evidence that each pair is the wrong way round, or None if there are too few pairs."""
    if len(pairs) < MIN_ITEMS:
        return None
    probe_margins = _probe_margins(pairs, encoders)
    reward_margins = reward([pair.example for pair in pairs]) if reward else np.zeros(len(pairs))
    margins = np.column_stack([probe_margins, reward_margins])
    # A flipped pair has the opposite margins, so every pair is its own decoy.
    slopes = fit_weights(margins, -margins).slopes
    log_ratios = -margins @ slopes
    if not slopes.any():
        # No margin is better than chance. They still give an order, for whoever wants to look.
        log_ratios = -1e-3 * np.tanh(reward_margins if reward else probe_margins)

    evidence = [
        Evidence(pair.position, float(log_ratio), _reason(*own_margins))
        for pair, log_ratio, own_margins in zip(pairs, log_ratios, margins.tolist(), strict=True)
    ]
    return Assessment(evidence, area_under_curve(log_ratios, -log_ratios))


def _probe_margins(pairs: Sequence[Pair], encoders: Encoders) -> Floats:
    """How far each pair's replies differ in the way that those of the other pairs do."""
    replies = [pair.chosen for pair in pairs] + [pair.rejected for pair in pairs]
    dense, sparse = text_features(replies, encoders, [pair.prompt for pair in pairs] * 2)
    chosen = slice(len(pairs))
    rejected = slice(len(pairs), None)
    differences = (dense[chosen] - dense[rejected], sparse[chosen] - sparse[rejected])
    return LeaveOneOut(similarities(differences)).predict(np.ones((len(pairs), 1)))[:, 0]


def _reason(probe_margin: float, reward_margin: float) -> str:
    signs = []
    if reward_margin < 0:
        signs.append(f"the model rewards the rejected reply more (margin {reward_margin:.3g})")
    if probe_margin < 0:
        signs.append("the rejected reply is more like those that the other pairs prefer")
    return f"The pair may be flipped: {', and '.join(signs) or 'the chosen reply is barely ahead'}."
