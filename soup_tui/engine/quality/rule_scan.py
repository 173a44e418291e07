"""Runs any number of rules in one pass over the rows, and turns what they find into findings."""

from array import array
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial

from soup_tui.engine.checks.check import Rule
from soup_tui.engine.checks.registry import all_rules
from soup_tui.engine.checks.reporting import finding_for
from soup_tui.engine.checks.sample import Sample
from soup_tui.engine.checks.thresholds import RuleContext, Thresholds
from soup_tui.engine.checks.user_checks import needs_this_process
from soup_tui.engine.checks.writing_systems import commonest_script
from soup_tui.engine.core.errors import InputError, suggestion
from soup_tui.engine.core.findings import Finding, Severity, Tally
from soup_tui.engine.core.options import narrowed
from soup_tui.engine.core.progress import Progress
from soup_tui.engine.core.wording import option_name
from soup_tui.engine.data.dataset import Dataset
from soup_tui.engine.data.row import Row
from soup_tui.engine.quality.diversity import Profile

# What the rules cost for a row, relative to reading it.
_COST = 8
_ROWS_TO_INFER_SCRIPT = 300
# A finding is large if it has more than one of these shares of the rows, and at least that many rows.
_LARGE_SHARES = ((0.1, 50), (0.25, 5), (0.5, 1))


@dataclass
class RuleScan:
    """The numbers of the rows that fail each rule, the issues from reading them, and their statistics."""

    failing: dict[str, "array[int]"]
    tally: Tally = field(default_factory=Tally)
    profile: Profile = field(default_factory=Profile)


def rule_context(
    data: Dataset, thresholds: Thresholds, user_config: Mapping[str, object] | None = None
) -> RuleContext:
    """Check the thresholds, and infer the dataset's script from a sample of its rows."""
    rules = all_rules()
    for name in thresholds.allow:
        if name not in rules:
            raise InputError(f"{option_name('allow')} names the unknown rule {name}{suggestion(name, rules)}")
    by_threshold = (name for name, rule in rules.items() if thresholds.sets_any(*rule.threshold_options))
    return RuleContext(
        thresholds=narrowed(thresholds, Thresholds),
        script=commonest_script(Sample(row).body for row in data.evenly(_ROWS_TO_INFER_SCRIPT)),
        user_config=dict(user_config or {}),
        requested=frozenset((*thresholds.named_checks, *by_threshold)),
    )


def is_on(rule: Rule, context: RuleContext) -> bool:
    """Whether a rule counts against a dataset. One that does not is at most shown as a signal."""
    return not rule.opt_in or rule.name in context.requested


def scan_rules(
    data: Dataset,
    rules: Iterable[Rule],
    context: RuleContext,
    progress: Progress,
    *,
    with_profile: bool = False,
    skip_rows: Collection[int] = (),
) -> RuleScan:
    """Run the rules over a dataset, on all cores unless one of them exists only in this process."""
    # Workers get the names, since a user's rule cannot always be pickled.
    names = [rule.name for rule in rules]
    total = RuleScan({name: array("q") for name in names})
    work = partial(_scan_batch, names, context, with_profile, skip_rows)
    for batch in data.map(work, "checking", progress, cost=0 if needs_this_process() else _COST):
        total.tally.merge(batch.tally)
        total.profile.merge(batch.profile)
        for name, numbers in batch.failing.items():
            total.failing[name] += numbers
    return total


def _scan_batch(
    names: Sequence[str],
    context: RuleContext,
    with_profile: bool,
    skip_rows: Collection[int],
    rows: Iterable[Row],
) -> RuleScan:
    scan = RuleScan({name: array("q") for name in names})
    rules = all_rules()
    finders = [(rules[name].find, scan.failing[name]) for name in names]
    samples = []
    for row in rows:
        scan.tally.add(row.number, row.issues)
        if row.number not in skip_rows and (row.example or row.record is not None):
            sample = Sample(row)
            samples.append(sample)
            for find, numbers in finders:
                if find(sample, context):
                    numbers.append(row.number)
    if with_profile:
        scan.profile = Profile(samples, context)
    return scan


def is_held_back(rule: Rule, failing: int, total: int, thresholds: Thresholds) -> bool:
    """Whether a rule finds so many rows that they are more likely what the dataset is about."""
    if not rule.normal_in or rule.name in thresholds.allow:
        return False
    if thresholds.sets_any(*rule.threshold_options):
        return False
    return any(failing > share * total and failing >= minimum for share, minimum in _LARGE_SHARES)


def rule_finding(rule: Rule, rows: Sequence[int], context: RuleContext) -> Finding:
    """The finding that these rows fail a rule, with its fix and the means to show each row's fault."""
    explain = partial(_explain, rule.name, context) if rule.explain else None
    return replace(finding_for(rule, rows), marks=partial(_marks, rule.name, context), explain=explain)


def held_back_finding(rule: Rule, rows: Sequence[int], total: int, context: RuleContext) -> Finding:
    """The finding of a rule that is held back. It is OK, has no fix, and says why."""
    finding = rule_finding(rule, rows, context)
    message = (
        f"{finding.message}. That is {len(rows) / total:.0%} of all rows, which looks like {rule.normal_in}"
    )
    advice = ""
    if rule.drops:
        message += ", so they are kept"
        advice = f"{option_name('allow', rule.name)} drops them anyway"
    return replace(finding, severity=Severity.OK, message=message, fix=None, advice=advice)


def _signal_finding(rule: Rule, rows: Sequence[int], context: RuleContext) -> Finding:
    """The finding of an opt-in rule that is not turned on. It is OK, and has no fix."""
    advice = f"this is a signal, and often no fault; {option_name('allow', rule.name)} makes it a finding"
    if rule.drops or rule.repair:
        advice += " with a fix"
    return replace(rule_finding(rule, rows, context), severity=Severity.OK, fix=None, advice=advice)


def scan_findings(scan: RuleScan, context: RuleContext) -> list[Finding]:
    """A finding for each rule that some row fails."""
    rules = all_rules()
    total = scan.tally.rows
    findings = []
    for name, rows in scan.failing.items():
        if not rows:
            continue
        if not is_on(rules[name], context):
            findings.append(_signal_finding(rules[name], rows, context))
        elif is_held_back(rules[name], len(rows), total, context.thresholds):
            findings.append(held_back_finding(rules[name], rows, total, context))
        else:
            findings.append(rule_finding(rules[name], rows, context))
    return findings


def _marks(name: str, context: RuleContext, row: Row) -> Sequence[str]:
    found = all_rules()[name].find(Sample(row), context)
    return () if isinstance(found, bool) else found


def _explain(name: str, context: RuleContext, row: Row) -> str:
    rule = all_rules()[name]
    sample = Sample(row)
    # The row may have been repaired since it was found.
    if not rule.explain or not rule.find(sample, context):
        return ""
    return rule.explain(sample, context)
