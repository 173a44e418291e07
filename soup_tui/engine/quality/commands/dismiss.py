"""`data dismiss`: says that a finding, or some of its rows, is not a problem."""

from dataclasses import dataclass, replace

from soup_tui.engine.checks.check import Check, Rule, Stage
from soup_tui.engine.checks.dismissals import Dismissals
from soup_tui.engine.checks.dismissing import caveat, dismissable_check, propose_dismissal, propose_restoring
from soup_tui.engine.checks.sample import Sample
from soup_tui.engine.command.operation import Operation
from soup_tui.engine.core.decision import WHOLE_DATASET, Proposal
from soup_tui.engine.core.errors import InputError
from soup_tui.engine.core.findings import Finding
from soup_tui.engine.core.options import option
from soup_tui.engine.core.progress import Progress
from soup_tui.engine.core.result import Result
from soup_tui.engine.core.wording import command_name, option_name
from soup_tui.engine.data.dataset import Dataset
from soup_tui.engine.quality.rule_scan import rule_context
from soup_tui.engine.quality.stages import HEALTH_STAGES, HealthOptions, unmet_need


@dataclass(frozen=True, kw_only=True)
class _DismissFields:
    check: str = option("The check's name, as a finding shows it, such as pii_email.")
    rows: tuple[int, ...] = option(
        "Only these rows, with commas between them. By default, all that the check flags now.",
        (),
        minimum=1,
        purpose="row_numbers",
    )
    reason: str = option("Why it is not a problem.", "")
    restore: bool = option("Take the dismissals back, whoever made them.", False)


@dataclass(frozen=True, kw_only=True)
class DismissOptions(HealthOptions, _DismissFields):
    pass


def _current_findings(
    data: Dataset, check: Check, options: DismissOptions, progress: Progress
) -> list[Finding]:
    """Run the stage of Health that reports a check, and return what it flags that is not dismissed."""
    stages = [Stage.RULES if stage is Stage.READING else stage for stage in (check.stage, *check.also_in)]
    stage = next((stage for stage in stages if stage in HEALTH_STAGES), None)
    if stage is None:
        raise InputError(f"Health does not run {check.name}, so list its rows with {option_name('rows')}.")
    if need := unmet_need(stage, data, options):
        raise InputError(
            f"{check.name} needs {need}. Give that, or list its rows with {option_name('rows')}."
        )
    findings = HEALTH_STAGES[stage](
        data, replace(options, signals=True), progress.without_partials()
    ).findings
    flagged = (each for each in findings if each.check == check.name and (each.rows or each.severity))
    return Dismissals(data).filter(flagged)


def _dismissing(data: Dataset, check: Check, options: DismissOptions, progress: Progress) -> Proposal:
    if options.rows:
        rows = list(dict.fromkeys(options.rows))
        return propose_dismissal(data, check, rows, note=options.reason, progress=progress)
    findings = _current_findings(data, check, options, progress)
    if not findings:
        return Proposal("", [])
    rows = sorted({row for finding in findings for row in finding.rows})
    severity = max(finding.severity for finding in findings)
    return propose_dismissal(data, check, rows, severity=severity, note=options.reason, progress=progress)


def _unflagged_note(data: Dataset, check: Check, options: DismissOptions) -> str:
    """Say so if a row that was named has no such flag, since its number may be mistyped."""
    if not isinstance(check, Rule) or options.restore or not options.rows:
        return ""
    context = rule_context(data, options)
    unflagged = next((row for row in options.rows if not check.find(Sample(data.row(row)), context)), None)
    return f" Row {unflagged:,} is not flagged by {check.name}, so check its number." if unflagged else ""


def _restoring(data: Dataset, check: Check, options: DismissOptions) -> Proposal:
    dismissed = Dismissals(data).in_force(check.name)
    if unknown := set(options.rows) - dismissed.keys():
        raise InputError(
            f"{check.name} is not dismissed in row {min(unknown):,}. "
            f"{command_name('data dismissals')} lists what is."
        )
    return propose_restoring(check, sorted(set(options.rows) or dismissed))


@Operation
def dismiss(data: Dataset, options: DismissOptions, progress: Progress) -> Result:
    """It is saved in the journal as one undo step, and no report, gate or fix then counts those flags. Rows
    that are added or changed later are checked as usual. The other options are those of `data score`.
    """
    check = dismissable_check(options.check)
    data.journal.check_writable(())
    if options.restore:
        proposal = _restoring(data, check, options)
        nothing = f"Nothing is dismissed for {check.name}."
    else:
        proposal = _dismissing(data, check, options, progress)
        nothing = f"{check.name} has no flag left to dismiss."
    if not proposal.changes:
        return Result(rows=0, summary=nothing)
    data.apply(proposal, progress)
    summary = f"Saved: {proposal.label}.{_unflagged_note(data, check, options)}"
    rows = sum(change.row != WHOLE_DATASET for change in proposal.changes)
    if rows and not options.restore and (warning := caveat(check)):
        summary += f" Note that {warning}."
    return Result(rows=rows, summary=summary)
