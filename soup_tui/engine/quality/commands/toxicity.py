"""`data toxicity`: scores rows with a toxicity classifier."""

from collections.abc import Sequence
from dataclasses import dataclass

from soup_tui.engine.checks.builtin import builtin_checks
from soup_tui.engine.checks.dismissals import Dismissals
from soup_tui.engine.checks.reporting import finding_for
from soup_tui.engine.command.operation import Operation
from soup_tui.engine.core.findings import Finding, Severity
from soup_tui.engine.core.options import option
from soup_tui.engine.core.progress import Progress
from soup_tui.engine.core.text import count
from soup_tui.engine.data.dataset import Dataset
from soup_tui.engine.inference.classifier import toxicity_scores
from soup_tui.engine.quality.measuring import MeasureOptions, check_measure_options, write_with_fields
from soup_tui.engine.quality.models import score_with_model
from soup_tui.engine.quality.score_result import ScoreResult, save_and_report

_DEFAULT_MODEL = "unitary/toxic-bert"


@dataclass(frozen=True, kw_only=True)
class ToxicityOptions(MeasureOptions):
    model: str = option("The classifier. The default one knows English only.", _DEFAULT_MODEL, short="-m")
    threshold: float = option("Flag a row whose score is at least this.", 0.1, minimum=0, maximum=1)


def toxicity_finding(rows: Sequence[int]) -> Finding:
    check = builtin_checks()["toxicity"]
    return finding_for(check, rows) if rows else Finding(check.name, Severity.OK, check.passed)


@Operation
def toxicity(data: Dataset, options: ToxicityOptions, progress: Progress) -> ScoreResult:
    """The output has only the flagged rows, each with its score as _toxicity."""
    check_measure_options(data, options)
    measured = score_with_model(
        data, toxicity_scores, options.model, lambda sample: sample.texts, options.field, progress
    )
    flagged = measured.rows_where(measured.values >= options.threshold)
    flagged = Dismissals(data).remaining("toxicity", flagged)
    method = options.model
    if options.model == _DEFAULT_MODEL:
        method += ", which knows English only"
    rows = count(len(measured.values), "row")
    return save_and_report(
        data,
        measured,
        write_with_fields(data, options, {"_toxicity": measured.value_of}, progress, set(flagged)),
        column="toxicity",
        method=method,
        summary=f"{len(flagged):,} of {rows} score {options.threshold:g} or more.",
        findings=[toxicity_finding(flagged)],
        high_is_bad=True,
    )
