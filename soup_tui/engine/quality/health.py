"""A dataset's findings from every stage that applies to it, for the Health screen and `data score`."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace

from soup_tui.engine.checks.check import Rule, Stage
from soup_tui.engine.checks.dismissals import Dismissals
from soup_tui.engine.checks.dismissing import caveat
from soup_tui.engine.checks.registry import all_checks
from soup_tui.engine.checks.reporting import finding_for
from soup_tui.engine.checks.thresholds import RuleContext
from soup_tui.engine.core.dismissed_flags import DismissedFlags
from soup_tui.engine.core.errors import InputError
from soup_tui.engine.core.findings import Finding, Severity, worst_first
from soup_tui.engine.core.progress import Progress
from soup_tui.engine.data.dataset import Dataset
from soup_tui.engine.quality.diversity import Profile
from soup_tui.engine.quality.rule_scan import rule_finding
from soup_tui.engine.quality.stages import HEALTH_STAGES, HealthOptions, StageResult, unmet_need


@dataclass
class Health:
    """What is known about a dataset so far. `waiting` has the stages that are still to run."""

    waiting: list[Stage]
    rows: int = 0
    findings: list[Finding] = field(default_factory=list)
    profile: Profile = field(default_factory=Profile)
    languages: dict[str, int] = field(default_factory=dict)

    def add(self, result: StageResult) -> None:
        """Take in a stage's result. Of two reports of one problem the worse is kept, or else the earlier."""
        findings = [*_as_health_shows(result.findings), *self.findings]
        failed = {finding.check for finding in findings if finding.severity}
        merged = {
            finding.key: finding
            for finding in sorted(findings, key=lambda finding: finding.severity)
            if finding.severity or finding.check not in failed
        }
        self.findings = worst_first(merged.values())
        self.profile = result.profile or self.profile
        self.languages = result.languages or self.languages


def stages_for(data: Dataset, options: HealthOptions) -> list[Stage]:
    """The stages that can run on this dataset with these options."""
    return [stage for stage in HEALTH_STAGES if not unmet_need(stage, data, options)]


def check_health(
    data: Dataset, options: HealthOptions, stages: Sequence[Stage], progress: Progress
) -> Iterator[Health]:
    """Run the stages, and yield the result so far after each.

    A later stage that cannot run becomes a finding, so that it does not hide what the others found.
    """
    health = Health(list(stages), len(data))
    if not health.rows:
        return
    dismissals = Dismissals(data)
    for stage in stages:
        try:
            result = HEALTH_STAGES[stage](data, options, progress.without_partials())
        except InputError as error:
            if stage is Stage.RULES:
                raise
            message = f"the {stage} stage could not run: {error}"
            result = StageResult([Finding("error", Severity.MAJOR, message)])
        findings = [_with_fix_if_wanted(each, options) for each in dismissals.filter(result.findings)]
        health.add(replace(result, findings=findings))
        health.waiting.remove(stage)
        yield health


def _with_fix_if_wanted(finding: Finding, options: HealthOptions) -> Finding:
    is_withheld = all_checks()[finding.check].fix_by_name and finding.check not in options.named_checks
    return replace(finding, fix=None) if is_withheld else finding


def dismissed_findings(dismissed: DismissedFlags) -> list[Finding]:
    """An OK finding for each check that has dismissed flags, so that they can be looked at again."""
    checks = all_checks()
    findings = []
    for name in sorted(dismissed):
        check = checks[name]
        rows = dismissed.rows_of(name)
        finding = (
            rule_finding(check, rows, RuleContext()) if isinstance(check, Rule) else finding_for(check, rows)
        )
        message = f"dismissed: {finding.message if rows else check.description}"
        findings.append(
            replace(finding, severity=Severity.OK, message=message, fix=None, advice=caveat(check))
        )
    return findings


def _as_health_shows(findings: Iterable[Finding]) -> Iterator[Finding]:
    checks = all_checks()
    for finding in findings:
        check = checks[finding.check]
        if not check.in_health:
            continue
        shown = finding
        if finding.severity and not finding.advice:
            shown = replace(shown, advice=check.advice)
        yield replace(shown, severity=Severity.OK) if check.advisory else shown
