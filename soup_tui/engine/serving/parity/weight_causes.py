"""Names the likely reason why a server replies differently to the very prompts that were trained."""

from collections.abc import Sequence
from dataclasses import dataclass

from soup_tui.engine.core.findings import Finding
from soup_tui.engine.core.text import count
from soup_tui.engine.serving.parity.causes import Cause
from soup_tui.engine.serving.parity.identity import Identity, identify
from soup_tui.engine.serving.parity.reply_comparison import ReplyComparison, log_prob_error
from soup_tui.engine.serving.parity.report import Match
from soup_tui.engine.serving.parity.servers.observations import DeclaredSettings
from soup_tui.engine.serving.parity.token_scores import NEAR_TIE, TokenScore

# Mean errors of log-probabilities, in nats. docs/verify.md has the measurements behind these.
_ROUNDING_ERROR = 0.06
_MAX_QUANTIZATION_ERROR = 0.35
# Quantization that changes more than this share of the tokens beyond a near tie is a mismatch.
_MAX_CHANGED_SHARE = 0.05
_MIN_TOKENS_TO_SEE_PENALTY = 3


@dataclass(frozen=True)
class WeightEvidence:
    """`is_sampled` says that the server gave two replies to one request."""

    comparisons: Sequence[ReplyComparison]
    declared: DeclaredSettings
    has_own_penalty: bool
    is_sampled: bool

    @property
    def scores(self) -> list[TokenScore]:
        return [score for comparison in self.comparisons for score in comparison.scores]

    @property
    def changed(self) -> list[TokenScore]:
        """The tokens that the server's weights chose, and that ours clearly would not."""
        return [
            each
            for each in self.scores
            if each.gap - each.server_gap > NEAR_TIE and not each.is_about_stopping
        ]

    def findings(self) -> list[Finding]:
        if not self.scores:
            return []
        identity = identify(self.scores)
        if identity is Identity.BASE and self._fits_base():
            return [self._base_finding()]
        sampling = self._sampling_finding()
        # Without log-probabilities, a penalty's changes cannot be told from those of the weights.
        drift = None if sampling and log_prob_error(self.scores) is None else self._drift_finding()
        findings = [finding for finding in (sampling, drift) if finding]
        if identity is Identity.UNDECIDED and not findings:
            message = (
                "the run's model and its base reply too alike in "
                f"{count(len(self.comparisons), 'conversation')} "
                "to tell which of them the server runs"
            )
            findings.append(Cause.TUNING_UNDETECTED.finding(message, is_mismatch=False))
        return findings

    def _finding(self, cause: Cause, message: str, *, is_mismatch: bool = True) -> Finding:
        differing = [each.probe for each in self.comparisons if each.match is Match.DIFFERS]
        return cause.finding(message, differing, is_mismatch=is_mismatch)

    def _fits_base(self) -> bool:
        base_error = log_prob_error(self.scores, of_base=True)
        if base_error is not None:
            return base_error <= _MAX_QUANTIZATION_ERROR and base_error < (log_prob_error(self.scores) or 0)
        changed = sum((score.base_gap or 0) > NEAR_TIE for score in self.scores)
        return changed <= 2 * _MAX_CHANGED_SHARE * len(self.scores)

    def _base_finding(self) -> Finding:
        scores = self.scores
        if (error := log_prob_error(scores)) is not None:
            base_error = log_prob_error(scores, of_base=True)
            evidence = (
                f"its log-probabilities are {base_error:.2g} from the base's, and {error:.2g} from the run's"
            )
        else:
            for_base = sum(score.base_gap == 0 and score.gap > 0 for score in scores)
            for_tuned = sum(score.gap == 0 and bool(score.base_gap) for score in scores)
            evidence = (
                f"where the two differ, it chose the base's token {for_base} of {for_base + for_tuned} times"
            )
        return self._finding(
            Cause.ADAPTER_NOT_APPLIED, f"the server runs the base model, not the tuned one: {evidence}"
        )

    def _sampling_finding(self) -> Finding | None:
        if self.is_sampled:
            return self._finding(
                Cause.SAMPLING, "the server samples at temperature 0: one request got two replies"
            )
        overridden = [score for score in self.scores if score.server_gap > 0 and score.gap > 0]
        changed = self.changed
        looks_penalized = (
            log_prob_error(self.scores) is None
            and len(changed) >= _MIN_TOKENS_TO_SEE_PENALTY
            and all(score.is_best_repeated for score in changed)
        )
        settings = ", ".join(f"{name} {value:g}" for name, value in self.declared.penalties.items())
        if not overridden and not looks_penalized:
            return None
        number = len(overridden or changed)
        is_penalty = settings or all(score.is_best_repeated for score in overridden or changed)
        cause = (
            f"a repetition penalty ({settings})"
            if settings
            else "a repetition penalty"
            if is_penalty
            else "sampling"
        )
        message = f"{cause} made the server pass over the likeliest token {count(number, 'time')}"
        if is_penalty and self.has_own_penalty:
            return self._finding(
                Cause.SAMPLING, f"{message}, as the run's generation config asks", is_mismatch=False
            )
        is_clear = any(score.gap > NEAR_TIE for score in overridden or changed)
        return self._finding(Cause.SAMPLING, message, is_mismatch=is_clear)

    def _drift_finding(self) -> Finding | None:
        scores = self.scores
        changed = self.changed
        error = log_prob_error(score for score in scores if not score.ran_on)
        if not changed and (error or 0) <= _ROUNDING_ERROR:
            return None
        # One token proves little, unless it was far from a tie.
        is_many = (
            len(changed) > _MAX_CHANGED_SHARE * len(scores)
            and sum(each.gap for each in changed) > 3 * NEAR_TIE
        )
        is_far = is_many or (error or 0) > _MAX_QUANTIZATION_ERROR
        figures = f"{len(changed):,} of its {count(len(scores), 'token')} differ beyond a near tie"
        if error is not None:
            figures += f", and its log-probabilities are {error:.2g} from ours on average"
        declared = self.declared
        if declared.is_quantized:
            effect = "changes the replies" if is_far else "shifts the predictions"
            message = f"quantization ({declared.weight_type}) {effect}: {figures}"
            if is_far:
                message += ". Another run's weights would look the same"
            return self._finding(Cause.QUANTIZATION, message, is_mismatch=is_far)
        if declared.is_quantized is None and not is_far:
            message = f"the predictions drift as those of quantized weights do: {figures}"
            return self._finding(Cause.QUANTIZATION, message, is_mismatch=False)
        message = f"the server's model is neither the run's nor its base: {figures}"
        if declared.is_quantized is None:
            message += ". Heavy quantization would look the same"
        is_mismatch = is_far or (error or 0) > _ROUNDING_ERROR
        return self._finding(Cause.WRONG_WEIGHTS, message) if is_mismatch else None
