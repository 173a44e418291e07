"""Compares a tuned model with a baseline on a set of rows."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import partial

from soup_tui.engine.core.errors import SoupError
from soup_tui.engine.core.findings import Finding, Issue, Severity
from soup_tui.engine.core.progress import Progress
from soup_tui.engine.core.text import count
from soup_tui.engine.core.wording import option_name
from soup_tui.engine.evaluation.eval_set import EvalRow, EvalSet
from soup_tui.engine.evaluation.gates import Threshold, check_thresholds
from soup_tui.engine.evaluation.grouping import SOURCE, group_rows
from soup_tui.engine.evaluation.leaks import leaked_rows
from soup_tui.engine.evaluation.model_runner import ModelRunner, Predictions
from soup_tui.engine.evaluation.models import Baseline, LocalModel
from soup_tui.engine.evaluation.run_data import trained_cases
from soup_tui.engine.evaluation.scorecard import Scorecard
from soup_tui.engine.evaluation.scoring import Groupings, NamedPredictions, build_scorecard
from soup_tui.engine.metrics.case import Output, outputs_for
from soup_tui.engine.metrics.metric import MetricContext
from soup_tui.engine.metrics.options import MetricOptions
from soup_tui.engine.metrics.registry import choose_metrics
from soup_tui.engine.training.runs.run import Run
from soup_tui.engine.training.runs.run_rows import RowsNotStoredError
from soup_tui.engine.training.runs.trained_form import TrainedForm, in_form

# With more of a model's replies cut off than this, the limit may have decided its scores.
_CUT_OFF_SHARE_WORTH_A_FINDING = 0.1


@dataclass(kw_only=True)
class Evaluator:
    """`findings` and `notes` collect what the user should know about every set that is scored."""

    base: Baseline
    tuned: LocalModel
    runner: ModelRunner
    progress: Progress
    max_tokens: int | None = None
    findings: list[Finding] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    def score(
        self,
        eval_set: EvalSet,
        names: Sequence[str],
        options: MetricOptions,
        *,
        by: Sequence[str] = (),
        thresholds: Sequence[Threshold] = (),
        forms: tuple[TrainedForm, TrainedForm] | None = None,
    ) -> Scorecard:
        """Score the named metrics or else those that suit the rows, and any others that have thresholds.

        `forms` are the tuned model's and the baseline's, if each is to be asked as it was trained.
        """
        eval_set.leave_out(self.runner.unrenderable(self.tuned, eval_set.cases))
        # Whatever can be refused is, before the slow part.
        context = MetricContext(
            cases=eval_set.cases,
            trained_cases=partial(trained_cases, self._run),
            options=options,
            cache_folder=self.runner.shared_folder,
            progress=self.progress,
        )
        available = self._available_outputs(eval_set)
        metrics = choose_metrics(names, context, available)
        chosen = {metric.name for metric in metrics}
        if gated := [each.metric for each in thresholds if each.metric and each.metric not in chosen]:
            metrics += [each for each in choose_metrics(gated, context, available) if each.name not in chosen]
        check_thresholds(thresholds, metrics)
        groupings = self._groupings(eval_set, by)
        leaked = self._leaked_rows(eval_set)

        outputs = {metric.needs for metric in metrics}
        max_tokens = 0
        if Output.REPLY in outputs:
            max_tokens = self.max_tokens or self.runner.default_max_tokens(self.tuned, eval_set.cases)
        tuned = self.runner.predict(self.tuned, eval_set.cases, outputs, max_tokens)
        base_cases = in_form(eval_set.cases, *forms) if forms else eval_set.cases
        if base_cases != eval_set.cases:
            self.notes.append("Each run is asked with the system prompt and tools that it was trained with.")
        base = self.runner.predict(self.base, base_cases, outputs, max_tokens)
        scorecard = build_scorecard(
            eval_set,
            metrics,
            NamedPredictions(self.base.name, base.predictions),
            NamedPredictions(self.tuned.name, tuned.predictions),
            groupings,
            leaked,
        )
        issues = base.issues | tuned.issues
        left_out = [(eval_set.rows[eval_set.cases[index].row], issue) for index, issue in issues.items()]
        measured = {metric.name for metric in scorecard.metrics}
        unmeasured = [metric.name for metric in metrics if metric.name not in measured]
        # Another metric must not stand in for the main one, in the summary or at a gate.
        if metrics[0].name in unmeasured:
            causes = [*metrics[0].notes, *(each.message for each in base.findings)]
            causes += [issue.reason for issue in issues.values()]
            cause = f" Cause: {causes[0].removesuffix('.')}." if causes else ""
            raise SoupError(
                f"No row of {eval_set.name} has a score in {metrics[0].name} for both models.{cause}"
            )
        if unmeasured:
            message = f"no row of {eval_set.name} has a score in {', '.join(unmeasured)} for both models"
            self.findings.append(Finding("unmeasured", Severity.MINOR, message))
        self.notes += [*eval_set.notes, *base.notes, *(note for metric in metrics for note in metric.notes)]
        if scorecard.main.is_symptom and not names:
            self.notes.append(
                f"The rows of {eval_set.name} have no reference replies, so only symptoms are measured. "
                f"To compare the replies, name a {option_name('judge')} or a function of your own."
            )
        self.findings += [*_left_out_findings([*eval_set.left_out, *left_out]), *base.findings]
        self._report_cut_off(self.base.name, base, max_tokens)
        self._report_cut_off(self.tuned.name, tuned, max_tokens)
        return scorecard

    @property
    def _run(self) -> Run:
        assert self.tuned.run
        return self.tuned.run

    def _available_outputs(self, eval_set: EvalSet) -> set[Output]:
        outputs = outputs_for(eval_set.cases, self.base.outputs & self.tuned.outputs)
        base = self.base
        if (
            Output.LIKELIHOODS in outputs
            and isinstance(base, LocalModel)
            and not base.has_tokenizer_of(self.tuned)
        ):
            outputs.discard(Output.LIKELIHOODS)
            self.notes.append("The two models have different tokenizers, so their losses cannot be compared.")
        return outputs

    def _groupings(self, eval_set: EvalSet, columns: Sequence[str]) -> Groupings:
        groupings = {column: group_rows(eval_set, column, self._run, self.progress) for column in columns}
        if not columns:
            by_source = group_rows(eval_set, SOURCE, self._run, self.progress)
            if len(by_source) > 1:
                groupings[SOURCE] = by_source
        return groupings

    def _leaked_rows(self, eval_set: EvalSet) -> set[int]:
        leaked: set[int] = set()
        # A run holds a sample out together with all the rows that are related to it.
        is_own_sample = eval_set.sources and all(source.role != "validation" for source in eval_set.sources)
        if not is_own_sample:
            leaked |= self._leaked_into(self._run, eval_set)
        other_run = self.base.run if isinstance(self.base, LocalModel) else None
        if other_run and other_run.folder != self._run.folder:
            leaked |= self._leaked_into(other_run, eval_set)
        return leaked

    def _leaked_into(self, run: Run, eval_set: EvalSet) -> set[int]:
        name = run.stored_state().name
        try:
            leaked = leaked_rows(eval_set, run, self.progress)
        except RowsNotStoredError as error:
            self.findings.append(Finding("leak", Severity.MINOR, f"leaks were not looked for: {error}"))
            return set()
        reason = f"leaked into the training of {name}, as a copy, a near duplicate or the same prompt"
        rows = [eval_set.rows[index] for index in sorted(leaked)]
        self.findings += _findings("leak", Severity.MAJOR, reason, rows)
        return leaked

    def _report_cut_off(self, name: str, predictions: Predictions, max_tokens: int) -> None:
        replies = [prediction.reply for prediction in predictions.predictions if prediction.reply]
        cut_off = sum(not reply.stopped for reply in replies)
        if cut_off > _CUT_OFF_SHARE_WORTH_A_FINDING * len(replies):
            message = (
                f"{cut_off:,} of the {len(replies):,} replies of {name} were cut off at {max_tokens:,} tokens"
            )
            advice = f"if they need more room, raise {option_name('max_tokens')}"
            self.findings.append(Finding("cut_off", Severity.MINOR, message, advice=advice))


def _left_out_findings(left_out: Iterable[tuple[EvalRow, Issue]]) -> list[Finding]:
    rows_by_issue = defaultdict[Issue, list[EvalRow]](list)
    for row, issue in left_out:
        rows_by_issue[issue].append(row)
    return [
        finding
        for issue, rows in rows_by_issue.items()
        for finding in _findings(
            issue.check, Severity.MINOR, f"not evaluated in full, as {issue.reason}", rows
        )
    ]


def _findings(check: str, severity: Severity, reason: str, rows: Iterable[EvalRow]) -> list[Finding]:
    """A finding for each source, as a row's number means nothing without it."""
    numbers_by_source = defaultdict[str, set[int]](set)
    for row in rows:
        numbers_by_source[row.source].add(row.number)
    return [
        Finding(check, severity, f"{count(len(numbers), 'row')} of {source}: {reason}", sorted(numbers))
        for source, numbers in numbers_by_source.items()
    ]
