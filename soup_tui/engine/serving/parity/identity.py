"""Decides whether a server's tokens come from the run's model or from its base."""

import math
from collections.abc import Sequence
from enum import Enum, auto

from soup_tui.engine.serving.parity.token_scores import TokenScore

_MIN_LOG_PROBS = 4
_STANDARD_ERRORS = 3
# In nats: float32 arithmetic in two programs differs by about this much.
_MIN_ERROR = 1e-4
# One model must be this many times as far from the server as the other.
_CLEAR_RATIO = 3
# Rounding can flip a few near ties, but not with gaps that add up to this many nats.
_CLEAR_TOTAL_GAP = 1.5
_MIN_SIGN_TEST_Z = 2


class Identity(Enum):
    TUNED = auto()
    BASE = auto()
    UNDECIDED = auto()


def identify(scores: Sequence[TokenScore]) -> Identity:
    """Which of the two models explains the tokens better. That is not to say that it explains them well."""
    by_log_probs = _by_log_probs(scores)
    return _by_choices(scores) if by_log_probs is Identity.UNDECIDED else by_log_probs


def _by_log_probs(scores: Sequence[TokenScore]) -> Identity:
    """Regress the server's shift from the base on the shift that tuning made. The slope is 1 or 0."""
    shifts = [
        (score.log_prob - score.base_log_prob, score.server_log_prob - score.base_log_prob)
        for score in scores
        if score.server_log_prob is not None
    ]
    variation = sum(tuned**2 for tuned, _ in shifts)
    if len(shifts) < _MIN_LOG_PROBS or not variation:
        return Identity.UNDECIDED
    slope = sum(tuned * served for tuned, served in shifts) / variation
    residuals = [max(abs(served - slope * tuned), _MIN_ERROR) for tuned, served in shifts]
    # Unlikely tokens have both the larger shifts and the larger errors, which the second estimate allows for.
    plain = math.hypot(*residuals) / math.sqrt((len(shifts) - 1) * variation)
    robust = (
        math.hypot(*(tuned * error for (tuned, _), error in zip(shifts, residuals, strict=True))) / variation
    )
    margin = _STANDARD_ERRORS * max(plain, robust)
    if slope > 1 / 2 and slope - margin > 0:
        return Identity.TUNED
    if slope < 1 / _CLEAR_RATIO and slope + margin < 1:
        return Identity.BASE
    return Identity.UNDECIDED


def _by_choices(scores: Sequence[TokenScore]) -> Identity:
    """Where the two models would choose different tokens, see whose the server chose."""
    gaps = [
        (score.gap, score.base_gap) for score in scores if score.base_gap is not None and not score.server_gap
    ]
    if _is_preferred(gaps):
        return Identity.TUNED
    return Identity.BASE if _is_preferred([(base, tuned) for tuned, base in gaps]) else Identity.UNDECIDED


def _is_preferred(gaps: Sequence[tuple[float, float]]) -> bool:
    """Whether the server follows the first model of each pair of gaps, and not the second."""
    wins = [other for own, other in gaps if not own and other]
    losses = [own for own, other in gaps if own and not other]
    if sum(wins) <= _CLEAR_RATIO * sum(losses):
        return False
    is_significant = len(wins) - len(losses) >= _MIN_SIGN_TEST_Z * math.sqrt(len(wins) + len(losses))
    return is_significant or sum(wins) >= _CLEAR_TOTAL_GAP
