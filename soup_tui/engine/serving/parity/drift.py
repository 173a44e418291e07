"""How far a server's weights are from the run's. docs/verify.md has the measurements behind the limits."""

from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean

from soup_tui.engine.core.text import count
from soup_tui.engine.serving.parity.reply_comparison import log_prob_error
from soup_tui.engine.serving.parity.token_scores import NEAR_TIE, TokenScore

# Mean errors of log-probabilities, in nats: up to the first, 16 and 8 bits; up to the second, 4 bits.
_ROUNDING_ERROR = 0.06
MAX_QUANTIZATION_ERROR = 0.35
# Merging into 16-bit weights also rounds away up to about this share of what tuning changed.
_ROUNDED_SHARE_OF_TUNING = 0.2
_MAX_TUNING_SHIFT = 0.6
# The share of the tokens that may differ beyond a near tie, and the share that may differ at all.
MAX_CHANGED_SHARE = 0.05
_MAX_FLIPPED_SHARE = 0.3
MIN_TOKENS_FOR_A_PATTERN = 3


@dataclass(frozen=True)
class Drift:
    scores: Sequence[TokenScore]

    @property
    def error(self) -> float | None:
        return log_prob_error(score for score in self.scores if not score.ran_on)

    @property
    def flipped(self) -> list[TokenScore]:
        """The positions at which the server's weights prefer another token than ours."""
        return [
            each for each in self.scores if each.gap and not each.server_gap and not each.is_about_stopping
        ]

    @property
    def changed(self) -> list[TokenScore]:
        return [score for score in self.flipped if score.gap > NEAR_TIE]

    @property
    def is_noticeable(self) -> bool:
        return bool(self.changed) or self.is_large or (self.error or 0) > _ROUNDING_ERROR

    @property
    def is_large(self) -> bool:
        """Whether the replies really change."""
        total = len(self.scores)
        # One token proves little, unless it was far from a tie.
        is_clear = sum(score.gap for score in self.changed) > MIN_TOKENS_FOR_A_PATTERN * NEAR_TIE
        if is_clear and len(self.changed) > MAX_CHANGED_SHARE * total:
            return True
        if self.error is not None:
            return self.error > MAX_QUANTIZATION_ERROR
        # An unsure model has only near ties, but rounding does not flip so many of them.
        return len(self.flipped) >= max(MIN_TOKENS_FOR_A_PATTERN, _MAX_FLIPPED_SHARE * total)

    @property
    def exceeds_rounding(self) -> bool:
        """Whether this is more than 16-bit weights can explain."""
        tuning_shift = fmean(abs(score.log_prob - score.base_log_prob) for score in self.scores)
        allowed = _ROUNDING_ERROR + _ROUNDED_SHARE_OF_TUNING * min(tuning_shift, _MAX_TUNING_SHIFT)
        return self.is_large or (self.error or 0) > allowed

    def __str__(self) -> str:
        text = (
            f"it chose another token at {len(self.flipped):,} of {count(len(self.scores), 'position')} "
            f"({len(self.changed):,} beyond a near tie)"
        )
        if self.error is not None:
            text += f", and its log-probabilities are {self.error:.2g} from ours on average"
        return text
