"""`soup-tui expect`: a gate that holds a dataset to a suite of expectations."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TypedDict

from soup_tui.engine.checks.dismissals import Dismissals
from soup_tui.engine.checks.registry import all_checks, all_rules
from soup_tui.engine.checks.sample import Sample
from soup_tui.engine.command.operation import Operation
from soup_tui.engine.core.errors import InputError
from soup_tui.engine.core.findings import Finding, Severity
from soup_tui.engine.core.options import option
from soup_tui.engine.core.progress import Progress
from soup_tui.engine.core.result import Result
from soup_tui.engine.core.text import count
from soup_tui.engine.data.dataset import Dataset
from soup_tui.engine.inference.judge import JudgeOptions, judge_option
from soup_tui.engine.inference.model_options import RequestLimits
from soup_tui.engine.pipelines.expectations.judge_agreement import JudgeAgreement, has_judge, unconfirmed_rows
from soup_tui.engine.pipelines.expectations.stages import RUNNERS
from soup_tui.engine.pipelines.expectations.suite import Expectation, LengthRange, NoFindings, read_suite
from soup_tui.engine.quality.measuring import measure_rows


@dataclass(frozen=True, kw_only=True)
class _SuiteOptions:
    suite: Path = option("The YAML file that lists the expectations.", positional=True, role="input")
    judge: str | None = judge_option()


@dataclass(frozen=True, kw_only=True)
class ExpectOptions(RequestLimits, JudgeOptions, _SuiteOptions):
    pass


class Outcome(TypedDict):
    name: str
    passed: bool
    violations: int


@dataclass(frozen=True, kw_only=True)
class ExpectResult(Result):
    """A finding for each expectation: OK if it holds, MAJOR if it fails, and MINOR if that is advisory."""

    expectations: list[Outcome] = field(repr=False)

    def to_json(self) -> dict[str, object]:
        return super().to_json() | {"passed": self.passed, "expectations": self.expectations}


def _word_counts(samples: list[Sample]) -> list[int]:
    return [sum(len(text.split()) for text in sample.texts) for sample in samples]


class _Evaluator:
    """Judges expectations on one dataset. Those with the same stage and args share one run of it."""

    def __init__(self, data: Dataset, options: ExpectOptions, progress: Progress) -> None:
        self._data = data
        self._options = options
        self._progress = progress.without_partials()
        self._lengths = measure_rows(data, _word_counts, None, "reading", progress, cost=1)
        self._dismissals = Dismissals(data)
        self._stage_findings: dict[object, Sequence[Finding]] = {}

    def refuse_unreadable_rows(self, suite: Sequence[Expectation]) -> None:
        """Stop at a row that cannot be decoded, unless an expectation counts it. It would pass unseen."""
        if len(self._lengths.numbers) == len(self._data):
            return
        conditions = [expectation.condition for expectation in suite]
        counted = {name for each in conditions if isinstance(each, NoFindings) for name in each.checks}
        for row in self._data.rows():
            if row.record is None and row.issues[0].check not in counted:
                issue = row.issues[0]
                raise InputError(
                    f"Row {row.number:,} of {self._data.name} cannot be read: {issue.reason}. "
                    f"Repair or drop it, or add expect_no_{issue.check} to the suite."
                )

    def evaluate(self, expectation: Expectation) -> Finding:
        condition = expectation.condition
        violations = self._violations(expectation)
        rows = len(self._data)
        if expectation.allowance.allows(len(violations), rows):
            severity, outcome = Severity.OK, "passed"
        elif isinstance(condition, JudgeAgreement) and condition.advisory:
            severity, outcome = Severity.MINOR, "failed (advisory)"
        else:
            severity, outcome = Severity.MAJOR, "failed"
        message = f"{outcome}, with {count(len(violations), 'violation')} in {count(rows, 'row')}"
        if isinstance(condition, JudgeAgreement) and not has_judge(
            condition, self._options.judge, self._options
        ):
            message += ", as no judge is named"
        elif isinstance(condition, NoFindings) and severity:
            causes = [finding.message for finding in self._findings(condition) if not finding.rows]
            message = "; ".join([message, *causes])
        return Finding(expectation.name, severity, message, sorted(violations))

    def _violations(self, expectation: Expectation) -> set[int]:
        condition = expectation.condition
        words = self._lengths.values
        if isinstance(condition, LengthRange):
            is_outside = (words < condition.min_tokens) | (words > condition.max_tokens)
            rows = set(self._lengths.rows_where(is_outside))
        elif isinstance(condition, JudgeAgreement):
            options = self._options
            rows = unconfirmed_rows(self._data, condition, options.judge, options, options, self._progress)
        else:
            try:
                rows = self._failing_rows(condition)
            except InputError as error:
                raise InputError(f"{expectation.name} cannot be checked: {error}") from error
        if expectation.needs_text:
            rows.update(self._lengths.rows_where(words == 0))
        return rows

    def _failing_rows(self, condition: NoFindings) -> set[int]:
        """The rows that fail the checks, however mild Health would call that."""
        self._require_something_to_check(condition)
        rows: set[int] = set()
        for finding in self._findings(condition):
            # A finding with no rows is about the dataset as a whole.
            rows.update(finding.rows or self._lengths.numbers.tolist())
        return rows

    def _require_something_to_check(self, condition: NoFindings) -> None:
        """A rule that can judge no row finds nothing, which must not pass for a clean result."""
        for name in sorted(condition.checks & all_rules().keys()):
            need = all_rules()[name].needs
            if need and len(self._data) and not any(need.is_met(Sample(row)) for row in self._data.rows()):
                raise InputError(f"no row has {need.description}.")

    def _findings(self, condition: NoFindings) -> list[Finding]:
        """The findings of the condition's checks that did not pass. Each stage runs only once."""
        runner = RUNNERS[condition.stage]
        key = (runner, condition.args)
        if key not in self._stage_findings:
            self._stage_findings[key] = runner.run(self._data, condition.args, self._progress)
        checks = all_checks()
        findings = []
        for finding in self._stage_findings[key]:
            if finding.check not in condition.checks:
                if finding.severity and checks[finding.check].stops_stage:
                    raise InputError(finding.message)
            elif finding.severity or finding.rows:
                findings.append(finding)
        return self._dismissals.filter(findings)


@Operation
def expect(data: Dataset, options: ExpectOptions, progress: Progress) -> ExpectResult:
    suite = read_suite(options.suite)
    evaluator = _Evaluator(data, options, progress)
    evaluator.refuse_unreadable_rows(suite)
    findings = [evaluator.evaluate(expectation) for expectation in suite]
    outcomes = [
        Outcome(name=finding.check, passed=finding.severity < Severity.MAJOR, violations=len(finding.rows))
        for finding in findings
    ]
    failed = sum(not outcome["passed"] for outcome in outcomes)
    summary = (
        f"{failed:,} of {count(len(suite), 'expectation')} failed." if failed else "Every expectation holds."
    )
    return ExpectResult(
        rows=len(data), summary=summary, findings=findings, passed=not failed, expectations=outcomes
    )
