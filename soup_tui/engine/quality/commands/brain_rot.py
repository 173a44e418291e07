"""`data brain-rot`: scores rows for slang, clickbait and emoji."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from soup_tui.engine.checks.builtin import builtin_checks
from soup_tui.engine.checks.builtin.brain_rot import SCORE_GRADING, Language, brain_rot_score
from soup_tui.engine.checks.dismissals import Dismissals
from soup_tui.engine.checks.sample import Sample
from soup_tui.engine.command.operation import Operation
from soup_tui.engine.core.findings import Finding, Severity
from soup_tui.engine.core.options import option
from soup_tui.engine.core.progress import Progress
from soup_tui.engine.data.dataset import Dataset
from soup_tui.engine.quality.measuring import (
    MeasureOptions,
    check_measure_options,
    measure_rows,
    write_with_fields,
)
from soup_tui.engine.quality.score_result import ScoreResult, save_and_report


@dataclass(frozen=True, kw_only=True)
class BrainRotOptions(MeasureOptions):
    strict: bool = option("Fail the gate if too many rows are MAJOR.", False)
    max_major_fraction: float = option(
        "In strict mode, fail if more than this fraction of the rows are MAJOR.", 0.25, minimum=0, maximum=1
    )
    lang: Language = option("The language of the slang and clickbait to look for; auto is all five.", "en")


def _scores(language: Language, samples: list[Sample]) -> list[float]:
    return [brain_rot_score(sample, language)[0] for sample in samples]


@Operation
def brain_rot(data: Dataset, options: BrainRotOptions, progress: Progress) -> ScoreResult:
    check_measure_options(data, options)
    check = builtin_checks()["brain_rot"]
    measured = measure_rows(data, partial(_scores, options.lang), options.field, "scoring", progress, cost=4)
    severities = np.array([SCORE_GRADING.severity(score) for score in measured.values.tolist()])
    dismissals = Dismissals(data)
    major = dismissals.remaining(check.name, measured.rows_where(severities == Severity.MAJOR))
    minor = dismissals.remaining(check.name, measured.rows_where(severities == Severity.MINOR))
    findings = [
        Finding.of_rows(check.name, Severity.MAJOR, check.description, major),
        Finding.of_rows(check.name, Severity.MINOR, "it is somewhat trivial or sensational", minor),
    ]
    major_share = len(major) / len(severities)
    overall = SCORE_GRADING.severity(measured.values.mean())
    return save_and_report(
        data,
        measured,
        write_with_fields(data, options, {"_brain_rot": measured.value_of}, progress),
        column="brain_rot",
        method="a heuristic",
        summary=f"{overall.name} overall; {major_share:.0%} of the rows are MAJOR.",
        findings=[finding for finding in findings if finding.rows],
        passed=not options.strict or major_share <= options.max_major_fraction,
    )
