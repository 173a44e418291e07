"""`data score`: what the Health screen shows, as a command and as an HTML report."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import numpy as np

from soup_tui.engine.command.fixes import FixOptions, apply_fixes
from soup_tui.engine.command.operation import Operation
from soup_tui.engine.core.dismissed_flags import collecting
from soup_tui.engine.core.errors import InputError
from soup_tui.engine.core.findings import Finding, Severity
from soup_tui.engine.core.options import option
from soup_tui.engine.core.progress import Progress
from soup_tui.engine.core.result import Result
from soup_tui.engine.core.staging import staged
from soup_tui.engine.core.text import count
from soup_tui.engine.data.columns import save_column
from soup_tui.engine.data.dataset import Dataset
from soup_tui.engine.quality.health import Health, check_health, stages_for
from soup_tui.engine.quality.redacted_evidence import with_evidence
from soup_tui.engine.quality.stages import HealthOptions


@dataclass(frozen=True, kw_only=True)
class _ReportOptions:
    output: Path | None = option(
        "Write the scorecard to this HTML file.", None, short="-o", aliases=("--html",), role="output"
    )
    force: bool = option("Replace that file if it exists.", False, short="-f", purpose="overwrite")
    skip: tuple[Literal["duplicates", "lint", "languages"], ...] = option("Leave out these stages.", ())


@dataclass(frozen=True, kw_only=True)
class ScoreOptions(FixOptions, HealthOptions, _ReportOptions):
    @property
    def named_checks(self) -> tuple[str, ...]:
        return (*self.allow, *self.fix)


@dataclass(frozen=True, kw_only=True)
class Scorecard(Result):
    """A dataset's health. Findings that are OK do not count against `rows_with_no_findings`."""

    rows_with_no_findings: int
    languages: dict[str, int]
    educational_heuristic: float
    diversity: dict[str, float]
    output: str | None


def _distinct_rows(findings: Sequence[Finding]) -> int:
    if not findings:
        return 0
    return len(np.unique(np.concatenate([np.asarray(finding.rows, int) for finding in findings])))


def _save_findings(data: Dataset, problems: Sequence[Finding]) -> None:
    """Save how many checks flag each curated row, with their names as the reason."""
    import polars

    flags = [polars.DataFrame(schema={"position": polars.Int64, "check": polars.String})]
    for finding in problems:
        flagged = np.fromiter(map(data.index.position, finding.rows), np.int64)
        flags.append(polars.DataFrame({"position": flagged}).with_columns(check=polars.lit(finding.check)))
    check = polars.col("check").unique(maintain_order=True)
    by_row = polars.concat(flags).group_by("position").agg(count=check.len(), checks=check.str.join(", "))
    curated = np.delete(np.arange(len(data.index)), data.journal.dropped)
    table = polars.DataFrame({"position": curated}).join(by_row, "position", "left")
    save_column(data, "findings", table["position"], table["count"].fill_null(0), reasons=table["checks"])


@Operation
def score(data: Dataset, options: ScoreOptions, progress: Progress) -> Scorecard:
    """The number of checks that flag each row is saved as the column findings."""
    if options.output and options.output.suffix.lower() not in (".html", ".htm"):
        raise InputError(f"The report is written as HTML, so give {options.output} the suffix .html.")
    stages = [stage for stage in stages_for(data, options) if stage not in options.skip]
    health = Health(waiting=[])
    with collecting() as dismissed:
        for health in check_health(data, options, stages, progress):
            progress.partial((list(health.findings), list(health.waiting)))
    # The rows are read before a fix changes them.
    health.findings = with_evidence(data, health.findings)
    problems = [finding for finding in health.findings if finding.severity]
    _save_findings(data, problems)
    affected = _distinct_rows(problems)
    major = sum(finding.severity is Severity.MAJOR for finding in problems)
    summary = (
        f"{major:,} MAJOR and {len(problems) - major:,} MINOR findings, "
        f"in {affected:,} of {count(health.rows, 'row')}."
    )
    if options.output:
        from soup_tui.engine.quality.report import html_report

        with staged(options.output) as file:
            file.write(html_report(data, health, summary, affected, options.model, dismissed).encode())
        summary += f" Wrote {options.output}."
    return Scorecard(
        rows=health.rows,
        summary=summary + apply_fixes(data, health.findings, options, progress),
        findings=health.findings,
        rows_with_no_findings=health.rows - affected,
        languages=health.languages,
        educational_heuristic=health.profile.mean_educational,
        diversity=health.profile.diversity_metrics(),
        output=str(options.output) if options.output else None,
    )
