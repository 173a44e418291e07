"""`data qc`: drops duplicates and faulty replies, and flags doubtful ones."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Literal

from soup_tui.engine.checks.builtin import builtin_checks
from soup_tui.engine.checks.check import Rule
from soup_tui.engine.checks.dismissals import Dismissals
from soup_tui.engine.checks.registry import all_rules
from soup_tui.engine.checks.reporting import finding_for
from soup_tui.engine.checks.thresholds import RuleContext, Thresholds
from soup_tui.engine.command.operation import Operation
from soup_tui.engine.command.traits import YamlOptions
from soup_tui.engine.core.decision import Change, Proposal
from soup_tui.engine.core.errors import SoupError
from soup_tui.engine.core.findings import Finding, Severity, worst_first
from soup_tui.engine.core.options import option
from soup_tui.engine.core.progress import Progress
from soup_tui.engine.core.result import Result
from soup_tui.engine.core.text import count
from soup_tui.engine.data.dataset import Dataset
from soup_tui.engine.data.removal import RemovalOptions, check_removal, remove
from soup_tui.engine.duplicates.commands.dedup import DedupOptions, dedup
from soup_tui.engine.duplicates.comparison import Match
from soup_tui.engine.duplicates.findings import split_by_safety, variant_finding
from soup_tui.engine.quality.rule_scan import (
    RuleScan,
    held_back_finding,
    is_held_back,
    is_on,
    rule_context,
    rule_finding,
    scan_rules,
)

# Setting any of these asks for all of praisonai-train's rules, as it defines them.
_PRAISONAI_THRESHOLDS = ("min_output_chars", "script_range", "script_drop", "script_flag")


@dataclass(frozen=True, kw_only=True)
class _DuplicateOptions:
    near_dup: bool = option("Drop near duplicates as well as exact ones.", True)
    threshold: float | None = option(
        "Drop each row at least this similar to a kept row. By default, only reworded rows are dropped.",
        None,
        minimum=0.5,
        maximum=1,
    )
    method: Literal["exact", "sliding", "minhash"] = option(
        "How to find near duplicates: among all rows, within a sliding window, or by MinHash LSH.",
        DedupOptions.method,
    )
    window: int = option("How many kept rows the sliding window holds; 0 is all.", DedupOptions.window)
    ngram: int = option("The number of words in a shingle.", DedupOptions.ngram, minimum=1, maximum=8)
    permutations: int = option(
        "The number of MinHash permutations.", DedupOptions.permutations, minimum=8, maximum=4096
    )
    seed: int = option("The seed of the MinHash permutations.", DedupOptions.seed, minimum=0)


@dataclass(frozen=True, kw_only=True)
class QcOptions(_DuplicateOptions, Thresholds, RemovalOptions, YamlOptions):
    @staticmethod
    def from_yaml(document: Mapping[str, object]) -> dict[str, object]:
        """Translate praisonai-train's keys into option names."""
        values = DedupOptions.from_yaml(document)
        if values.pop("exact_only", False):
            values["near_dup"] = False
        return values


@dataclass(frozen=True, kw_only=True)
class QcResult(Result):
    """A row counts under the first check that drops it. Flags and metrics are about the kept rows."""

    kept: int
    drops: dict[str, int]
    flags: dict[str, int]
    metrics: dict[str, object]
    script: str | None
    output: str | None
    warnings: list[str] = field(repr=False)
    held_back: list[Finding] = field(repr=False)

    def to_json(self) -> dict[str, object]:
        return super().to_json() | {"warnings": self.warnings}


def _find_duplicates(data: Dataset, options: QcOptions, progress: Progress, *, exact: bool) -> list[Match]:
    dedup_options = DedupOptions(
        exact_only=exact,
        threshold=options.threshold,
        method=options.method,
        window=options.window,
        ngram=options.ngram,
        permutations=options.permutations,
        seed=options.seed,
    )
    return dedup.run(data, dedup_options, progress.without_partials()).matches


def _duplicate_finding(name: str, rows: list[int]) -> Finding:
    return _with_qc_name(finding_for(builtin_checks()[name], rows))


def _with_qc_name(finding: Finding) -> Finding:
    return replace(finding, check=builtin_checks()[finding.check].qc_name)


def _drop_findings(
    rules: Sequence[Rule],
    scan: RuleScan,
    exact: list[Match],
    near: list[Match],
    context: RuleContext,
    dismissals: Dismissals,
) -> tuple[list[Finding], list[Finding]]:
    """The findings that drop rows, in the order in which they count, and those that are held back."""
    drops = [finding for finding in dismissals.filter(scan.tally.findings()) if finding.fix]
    drops.append(_duplicate_finding("exact_duplicates", [match.row for match in exact]))
    dropped = {row for finding in drops for row in finding.rows}
    held_back = []
    total = scan.tally.rows
    for rule in rules:
        failing = scan.failing[rule.name]
        # The share is of all the rows, whether or not another check dropped them first.
        if is_held_back(rule, len(failing), total, context.thresholds):
            finding = replace(held_back_finding(rule, failing, total, context), severity=Severity.MAJOR)
            held_back += dismissals.filter([finding])
        else:
            remaining = dismissals.remaining(rule.name, failing)
            drops.append(rule_finding(rule, [row for row in remaining if row not in dropped], context))
            dropped.update(remaining)
    # A row stays if the one that it resembles is dropped.
    resembling = [match.row for match in near if match.row not in dropped and match.keeper not in dropped]
    drops.append(_duplicate_finding("near_duplicates", resembling))
    return [finding for finding in drops if finding.rows], held_back


def _first_drops(findings: Sequence[Finding]) -> tuple[dict[int, Change], dict[str, int]]:
    """The first drop of each row, and how many of those each check has."""
    changes: dict[int, Change] = {}
    counts: Counter[str] = Counter()
    for finding in findings:
        assert finding.fix
        for change in finding.fix.changes:
            if change.row not in changes:
                changes[change.row] = change
                counts[finding.check] += 1
    return changes, dict(counts)


def run_qc(
    data: Dataset, options: QcOptions, progress: Progress, user_config: Mapping[str, object] | None = None
) -> QcResult:
    """Run quality control. `user_config` has the config keys for the user's own checks."""
    data.require_format()
    check_removal(data, options)
    context = rule_context(data, options, user_config)
    rules = [rule for rule in all_rules().values() if rule.in_qc]
    if options.sets_any(*_PRAISONAI_THRESHOLDS):
        context = replace(context, requested=frozenset(rule.name for rule in rules), praisonai_rules=True)
    rules = [rule for rule in rules if is_on(rule, context)]
    drop_rules = [rule for rule in rules if rule.drops]
    flag_rules = [rule for rule in rules if not rule.drops]

    scan = scan_rules(data, drop_rules, context, progress)
    rows = scan.tally.rows
    # A search for near duplicates matches a row with the one that is kept, so it misses that two of its
    # matches are copies of each other. Both would stay if a rule dropped the row that they resemble.
    exact = _find_duplicates(data, options, progress, exact=True)
    near = _find_duplicates(data, options, progress, exact=False) if options.near_dup else []
    variants: list[Match] = []
    if options.threshold is None and not context.praisonai_rules:
        near, variants = split_by_safety(data, [match for match in near if not match.exact], progress)
    dismissals = Dismissals(data)
    drops, held_back = _drop_findings(drop_rules, scan, exact, near, context, dismissals)
    changes, drop_counts = _first_drops(drops)
    if len(changes) == rows and (options.output or options.apply):
        causes = ", ".join(f"{number:,} {name}" for name, number in drop_counts.items())
        raise SoupError(f"No row of {data.name} passes, so nothing was written: {causes}.")

    kept = scan_rules(data, flag_rules, context, progress, with_profile=True, skip_rows=set(changes))
    flags = [
        rule_finding(rule, kept.failing[rule.name], context) for rule in flag_rules if kept.failing[rule.name]
    ]
    variants = [match for match in variants if match.row not in changes and match.keeper not in changes]
    if variants:
        flags.append(_with_qc_name(variant_finding(data, variants)))
    flags = dismissals.filter(flags)
    proposal = Proposal(f"drop {count(len(changes), 'row')}", [changes[row] for row in sorted(changes)])
    removed = remove(data, proposal, options, progress)
    return QcResult(
        rows=rows,
        summary=f"Kept {rows - len(changes):,} of {count(rows, 'row')}.{removed.summary}",
        findings=[
            *worst_first([*drops, *held_back, *flags]),
            *dismissals.filter(kept.profile.findings()),
            *removed.findings,
        ],
        proposal=proposal,
        passed=removed.passed and len(changes) < rows,
        kept=rows - len(changes),
        drops=drop_counts,
        flags={finding.check: len(finding.rows) for finding in flags},
        metrics={**kept.profile.diversity_metrics(), "translation": kept.profile.translation_metrics()},
        script=None if options.script_range else context.script,
        output=removed.output,
        warnings=kept.profile.warnings(),
        held_back=held_back,
    )


@Operation
def qc(data: Dataset, options: QcOptions, progress: Progress) -> QcResult:
    """Setting any of praisonai-train's thresholds turns on all of its rules, which drop short replies and
    refusals too. A rule that would drop a large share of the rows is held back, and says why.
    """
    return run_qc(data, options, progress)
