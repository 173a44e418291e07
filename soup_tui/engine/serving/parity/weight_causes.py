"""Names the likely reason why a server replies differently to the very prompts that were trained."""

from collections.abc import Sequence
from dataclasses import dataclass

from soup_tui.engine.core.findings import Finding
from soup_tui.engine.core.text import count
from soup_tui.engine.serving.parity.causes import Cause
from soup_tui.engine.serving.parity.drift import (
    MAX_CHANGED_SHARE,
    MAX_QUANTIZATION_ERROR,
    MIN_TOKENS_FOR_A_PATTERN,
    Drift,
)
from soup_tui.engine.serving.parity.identity import Identity, identify
from soup_tui.engine.serving.parity.reply_comparison import ReplyComparison, log_prob_error
from soup_tui.engine.serving.parity.report import Match
from soup_tui.engine.serving.parity.servers.observations import DeclaredSettings
from soup_tui.engine.serving.parity.token_scores import NEAR_TIE, TokenScore
from soup_tui.engine.serving.parity.vocabulary import Vocabulary


@dataclass(frozen=True)
class WeightEvidence:
    """`is_sampled` says that the server gave two replies to one request."""

    comparisons: Sequence[ReplyComparison]
    declared: DeclaredSettings
    has_own_penalty: bool
    is_sampled: bool
    vocabulary: Vocabulary

    @property
    def scores(self) -> list[TokenScore]:
        return [score for comparison in self.comparisons for score in comparison.scores]

    def findings(self) -> list[Finding]:
        if not self.comparisons:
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
            return base_error <= MAX_QUANTIZATION_ERROR and base_error < (log_prob_error(self.scores) or 0)
        changed = sum((score.base_gap or 0) > NEAR_TIE for score in self.scores)
        return changed <= 2 * MAX_CHANGED_SHARE * len(self.scores)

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
        passed_over = self._passed_over()
        if not passed_over:
            return None
        settings = ", ".join(f"{name} {value:g}" for name, value in self.declared.penalties.items())
        is_penalty = bool(settings) or all(score.is_best_repeated for score in passed_over)
        constrained = [
            each for each in self.comparisons if any(score in passed_over for score in each.scores)
        ]
        if not settings and all(each.probe.request.tools for each in constrained):
            return self._grammar_finding(constrained)
        cause = "a repetition penalty" if is_penalty else "sampling"
        if settings:
            cause += f" ({settings})"
        message = f"{cause} made the server pass over the likeliest token {count(len(passed_over), 'time')}"
        if is_penalty and self.has_own_penalty:
            return self._finding(
                Cause.SAMPLING, f"{message}, as the run's generation config asks", is_mismatch=False
            )
        is_clear = any(score.gap > NEAR_TIE for score in passed_over)
        return self._finding(Cause.SAMPLING, message, is_mismatch=is_clear)

    def _grammar_finding(self, constrained: Sequence[ReplyComparison]) -> Finding:
        """llama-server lets a call have only the arguments of its schema, in that order."""
        changed = [each.probe for each in constrained if each.changes_calls(self.vocabulary)]
        message = "the server's grammar for tool calls rules out tokens that the model would write"
        if changed:
            return Cause.TOOL_GRAMMAR.finding(f"{message}, which changes its calls", changed)
        return Cause.TOOL_GRAMMAR.finding(message, [each.probe for each in constrained], is_mismatch=False)

    def _passed_over(self) -> list[TokenScore]:
        """The positions at which the server did not take its own likeliest token."""
        scores = [score for score in self.scores if not (score.ran_on and self.declared.ignores_eos)]
        if log_prob_error(scores) is not None:
            return [score for score in scores if score.server_gap > 0 and score.gap > 0]
        # Without log-probabilities, the sign of a penalty is that only tokens that were seen before lose.
        flipped = Drift(scores).flipped
        is_pattern = len(flipped) >= MIN_TOKENS_FOR_A_PATTERN and any(each.gap > NEAR_TIE for each in flipped)
        return flipped if is_pattern and all(score.is_best_repeated for score in flipped) else []

    def _drift_finding(self) -> Finding | None:
        drift = Drift(self.scores)
        if not drift.is_noticeable:
            return None
        is_quantized = self.declared.is_quantized
        if is_quantized and drift.is_large:
            message = (
                f"quantization ({self.declared.weight_type}) changes the replies, unless these are another "
                f"model's weights: {drift}"
            )
            return self._finding(Cause.QUANTIZATION, message)
        if is_quantized is False:
            message = f"the server's model is neither the run's nor its base: {drift}"
            return self._finding(Cause.WRONG_WEIGHTS, message) if drift.exceeds_rounding else None
        if drift.is_large:
            message = (
                f"the server's model is neither the run's nor its base, or is heavily quantized: {drift}"
            )
            return self._finding(Cause.WRONG_WEIGHTS, message)
        if is_quantized:
            message = f"the predictions drift with quantization ({self.declared.weight_type}): {drift}"
        else:
            message = f"the predictions drift a little, as with rounded or quantized weights: {drift}"
        return self._finding(Cause.QUANTIZATION, message, is_mismatch=False)
