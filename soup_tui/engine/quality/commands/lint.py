"""`data lint`: checks preference pairs and KTO rows."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from soup_tui.engine.checks.builtin import builtin_checks
from soup_tui.engine.checks.check import Stage
from soup_tui.engine.checks.dismissals import Dismissals
from soup_tui.engine.checks.registry import checks_of
from soup_tui.engine.checks.reporting import graded_findings, passed_findings, with_fixes
from soup_tui.engine.command.fixes import FixOptions, apply_fixes
from soup_tui.engine.command.operation import Operation
from soup_tui.engine.core.decision import State
from soup_tui.engine.core.errors import InputError
from soup_tui.engine.core.findings import Finding, Severity, Tally, worst_first
from soup_tui.engine.core.options import option
from soup_tui.engine.core.progress import Progress
from soup_tui.engine.core.result import Result
from soup_tui.engine.core.text import count
from soup_tui.engine.core.wording import command_name, option_name
from soup_tui.engine.core.words import words
from soup_tui.engine.data.dataset import Dataset
from soup_tui.engine.data.row import Row
from soup_tui.engine.duplicates.findings import match_finding
from soup_tui.engine.duplicates.scan import find_duplicates
from soup_tui.engine.duplicates.signatures import Signer
from soup_tui.engine.formats.example import Kind
from soup_tui.engine.masking.settings import MaskSettings, masker_for
from soup_tui.engine.quality.pair_scores import describe_scores, score_issues
from soup_tui.engine.quality.preference_checks import (
    PreferenceTable,
    cohens_d,
    contradictions,
    hash_and_opposite,
    label_imbalance,
    length_bias,
    length_histograms,
    lengths_by_side,
    preference_issues,
    reply_text,
)
from soup_tui.engine.quality.prompt_leak import leaked_prompt

_DUPLICATE_THRESHOLD = 0.85


@dataclass(frozen=True, kw_only=True)
class LintOptions(FixOptions):
    model: str | None = option(
        "Measure lengths in this model's tokens, and check truncation.", None, short="-m"
    )
    max_length: int | None = option(
        "The length in tokens at which training truncates a row; by default, 2048.", None, minimum=1
    )
    chat_template: str | None = option("A chat template other than the model's.", None)
    sample: int | None = option("Examine only this many rows, from all over the dataset.", None, minimum=2)

    def __post_init__(self) -> None:
        if (self.max_length or self.chat_template) and not self.model:
            raise InputError(
                f"{option_name('max_length')} and {option_name('chat_template')} are about tokens, "
                f"so they need a model. Give {option_name('model')}."
            )


@dataclass(frozen=True, kw_only=True)
class LintResult(Result):
    kind: str
    unit: str
    mean_lengths: dict[str, float]
    cohens_d: float | None


def _examine_batch(options: LintOptions, batch: Iterable[Row]) -> tuple[Tally, PreferenceTable]:
    rows = list(batch)
    masker = None
    if options.model:
        max_length = options.max_length or MaskSettings.max_length
        masker = masker_for(
            MaskSettings(model=options.model, max_length=max_length, chat_template=options.chat_template)
        )
    issues_by_row = [each.issues for each in (masker.encode_rows(rows) if masker else rows)]

    def length_of(text: str) -> int:
        text = text.encode(errors="replace").decode()  # A tokenizer refuses a lone surrogate.
        return len(masker.backend.encode(text) if masker else words(text))

    tally = Tally()
    numbers, lengths, hashes = [], [], []
    for row, issues in zip(rows, issues_by_row, strict=True):
        example = row.example
        if example is None:
            tally.add(row.number, issues)
            continue
        # A swap overrules the scores on purpose.
        disagreements = [] if State.SWAPPED in row.state else score_issues(example)
        tally.add(row.number, [*issues, *preference_issues(example), *disagreements])
        if example.issues:  # A tie has no preferred side to measure or contradict.
            continue
        _, replies = example.prompt_and_replies()
        numbers.append(row.number)
        lengths.append(lengths_by_side(example, [length_of(reply_text(reply)) for reply in replies]))
        hashes.append(hash_and_opposite(example))
    return tally, PreferenceTable(
        np.array(numbers, np.int64),
        np.array(lengths, np.int64).reshape(-1, 2),
        np.array(hashes, np.uint64).reshape(-1, 2),
    )


def _examine(data: Dataset, options: LintOptions, progress: Progress) -> tuple[Tally, PreferenceTable]:
    examine = partial(_examine_batch, options)
    if options.sample:
        return examine(data.evenly(options.sample))
    total = Tally()
    tables = []
    for tally, table in data.map(examine, "linting", progress, cost=2):
        total.merge(tally)
        tables.append(table)
    return total, PreferenceTable(*map(np.concatenate, zip(*tables, strict=True)))


def _near_duplicates(data: Dataset, progress: Progress) -> Finding:
    check = builtin_checks()["near_duplicates"]
    duplicates = find_duplicates(data, Signer(), [_DUPLICATE_THRESHOLD], progress=progress)
    matches = duplicates.matches(_DUPLICATE_THRESHOLD)
    return replace(match_finding(check.name, matches), severity=check.grade(len(matches) / max(len(data), 1)))


def _leak_marks(row: Row) -> list[str]:
    return leaked_prompt(row.example).splitlines() if row.example else []


def _explain_scores(row: Row) -> str:
    return describe_scores(row.example) if row.example else ""


def _with_evidence(finding: Finding) -> Finding:
    if finding.check == "prompt_leak":
        return replace(finding, marks=_leak_marks)
    if finding.check in ("equal_scores", "inverted_scores"):
        return replace(finding, explain=_explain_scores)
    return finding


def _row_findings(data: Dataset, tally: Tally) -> list[Finding]:
    """The findings about single rows. Only lint's own checks get their declared fix here."""
    checks = checks_of(Stage.LINT)
    findings = graded_findings(tally, Stage.LINT)
    own = [finding for finding in findings if finding.check in checks]
    others = [finding for finding in findings if finding.check not in checks]
    return [*others, *map(_with_evidence, with_fixes(data, own))]


@Operation
def lint(data: Dataset, options: LintOptions, progress: Progress) -> LintResult:
    """The gate fails on a MAJOR finding."""
    kind = data.require_format().kind
    if kind not in (Kind.PREFERENCE, Kind.LABELLED):
        raise InputError(
            f"{data.name} holds {kind} rows, and lint is for preference pairs and KTO rows. "
            f"Use {command_name('data doctor')} for other rows."
        )
    tally, table = _examine(data, options, progress)
    names = ("chosen", "rejected") if kind is Kind.PREFERENCE else ("good", "bad")
    unit = "tokens" if options.model else "words"

    checks = checks_of(Stage.LINT)
    findings = [*_row_findings(data, tally), length_bias(table, names, unit)]
    if kind is Kind.LABELLED:
        del checks["identical_pairs"]
        del checks["prompt_mismatch"]
        findings.append(label_imbalance(table))
    findings.append(_near_duplicates(data, progress))
    if contradicted := contradictions(table, kind):
        findings.append(contradicted)
    findings += passed_findings(checks.values(), findings)
    findings = worst_first(Dismissals(data).filter(findings))

    worst = findings[0].severity if findings else Severity.OK
    fixed = apply_fixes(data, findings, options, progress)
    return LintResult(
        rows=tally.rows,
        summary=f"Checked {count(tally.rows, 'row')}; the worst finding is {worst.name}.{fixed}",
        findings=findings,
        exhibits=[length_histograms(table, names, unit)] if len(table.numbers) else [],
        passed=worst < Severity.MAJOR,
        kind=kind.value,
        unit=unit,
        mean_lengths={
            name: round(float(lengths.mean()), 2)
            for name, lengths in zip(names, table.side_lengths(), strict=True)
            if len(lengths)
        },
        cohens_d=cohens_d(*table.side_lengths()),
    )
