"""`data doctor`: checks each row's tokens and labels under a model's chat template."""

import json
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import partial
from itertools import islice
from pathlib import Path

from soup_tui.engine.checks.check import Stage
from soup_tui.engine.checks.dismissals import Dismissals
from soup_tui.engine.checks.registry import checks_of
from soup_tui.engine.checks.reporting import graded_findings, passed_findings, with_fixes
from soup_tui.engine.command.fixes import FixOptions, apply_fixes
from soup_tui.engine.command.operation import Operation
from soup_tui.engine.core.findings import Finding, Severity, Tally, worst_first
from soup_tui.engine.core.lengths import percentiles
from soup_tui.engine.core.options import option
from soup_tui.engine.core.progress import Progress
from soup_tui.engine.core.result import Result
from soup_tui.engine.core.staging import staged
from soup_tui.engine.core.text import count
from soup_tui.engine.data.dataset import Dataset
from soup_tui.engine.data.row import Row
from soup_tui.engine.formats.example import Kind
from soup_tui.engine.masking.encoded import EncodedRow, Preview, TokenStatus
from soup_tui.engine.masking.explaining import with_explanations
from soup_tui.engine.masking.length_limits import Limit, as_limits, lengths_to_try, tally_limits
from soup_tui.engine.masking.settings import MASKING_COST, ROWS_AT_ONCE, MaskSettings, masker_for


@dataclass(frozen=True, kw_only=True)
class DoctorOptions(FixOptions, MaskSettings):
    show_mask: int = option("Show the tokens of this many rows, trained and masked.", 0, minimum=0)
    sample: int | None = option("Examine only this many rows, from all over the dataset.", None, minimum=1)
    output: Path | None = option("Also write the report to this JSON file.", None, short="-o", role="output")
    force: bool = option("Replace that file if it exists.", False, short="-f", purpose="overwrite")


@dataclass(frozen=True, kw_only=True)
class DoctorResult(Result):
    model: str
    usable: int = 0
    tokens: int = 0
    trained_tokens: int = 0
    length: dict[str, int] = field(default_factory=dict)
    limits: list[Limit] = field(default_factory=list, repr=False)
    masks: list[Preview] = field(default_factory=list, repr=False)

    def to_json(self) -> dict[str, object]:
        masks = [
            {
                "row": mask.row,
                "input_ids": [token.id for token in side if token.status is not TokenStatus.CUT],
                "labels": [token.label for token in side if token.status is not TokenStatus.CUT],
            }
            for mask in self.masks
            for side in mask.sides
        ]
        return super().to_json() | {"limits": [limit._asdict() for limit in self.limits], "masks": masks}


class _Totals:
    """What masking some rows found. Those of two batches can be merged."""

    def __init__(self, max_length: int | None) -> None:
        self.candidate_lengths = lengths_to_try(max_length)
        self.tally = Tally()
        self.lengths: Counter[int] = Counter()
        self.tokens = 0
        self.trained_tokens = 0
        # What each candidate length would cut, among the rows that have something to train.
        self.limits = tally_limits([], self.candidate_lengths)
        self.trainable_rows = 0
        # The positions of one batch's rows that have an issue, for the Masks screen. They are not merged.
        self.flagged: list[int] = []

    def add(self, rows: list[Row], encoded_rows: list[EncodedRow]) -> None:
        self.limits += tally_limits(encoded_rows, self.candidate_lengths)
        for row, encoded in zip(rows, encoded_rows, strict=True):
            self.tally.add(row.number, encoded.issues)
            if encoded.issues:
                self.flagged.append(row.position)
            self.lengths.update(side.length for side in encoded.sides)
            if encoded.sides and all(side.ranges for side in encoded.sides):
                self.trainable_rows += 1
            if encoded.usable:
                for side in encoded.sides:
                    self.tokens += len(side.input_ids)
                    self.trained_tokens += side.trained

    def merge(self, other: "_Totals") -> None:
        self.tally.merge(other.tally)
        self.lengths.update(other.lengths)
        self.tokens += other.tokens
        self.trained_tokens += other.trained_tokens
        self.limits += other.limits
        self.trainable_rows += other.trainable_rows


def _mask_batch(settings: MaskSettings, batch: Iterable[Row]) -> _Totals:
    totals = _Totals(settings.max_length)
    remaining = iter(batch)
    while rows := list(islice(remaining, ROWS_AT_ONCE)):
        totals.add(rows, masker_for(settings).encode_rows(rows))
    return totals


def _mask_dataset(data: Dataset, options: DoctorOptions, progress: Progress) -> _Totals:
    batches: Iterable[_Totals]
    if options.sample is None:
        batches = data.map(partial(_mask_batch, options), "masking", progress, cost=MASKING_COST)
    else:
        batches = [_mask_batch(options, data.evenly(options.sample))]
    totals = _Totals(options.max_length)
    for batch in batches:
        totals.merge(batch)
        progress.partial(batch.flagged)
    return totals


def _template_findings(data: Dataset, options: DoctorOptions) -> list[Finding]:
    """Which chat template is used and how its replies are located, if the rows need one."""
    from soup_tui.engine.masking.masker import NoTemplateError

    masker = masker_for(options)
    kind = data.require_format().kind
    if not kind.is_templated and not (kind is Kind.COMPLETION and options.completions_as_chat):
        return []
    try:
        has_markers = masker.renderer(False, {}).finder.has_markers
    except NoTemplateError as error:
        return [Finding("chat_template", Severity.MAJOR, str(error))]
    source = "the one given" if masker.template else "the model’s own"
    if has_markers:
        markers = "the template's generation markers locate the replies"
    else:
        markers = "the template has no generation markers, so replies are located by rendering"
    return [
        Finding("chat_template", Severity.OK, f"the template is {source}"),
        Finding("generation_markers", Severity.OK, markers),
    ]


def _previews(data: Dataset, options: DoctorOptions) -> list[Preview]:
    rows = list(islice(data.rows(), options.show_mask))
    encoded_rows = masker_for(options).encode_rows(rows)
    return [encoded.preview(row.number) for row, encoded in zip(rows, encoded_rows, strict=True)]


def _diagnose(data: Dataset, options: DoctorOptions, progress: Progress) -> DoctorResult:
    progress.update("loading the tokenizer", 0, 1)
    template = _template_findings(data, options)
    if any(finding.severity for finding in template):
        return DoctorResult(
            rows=0, summary="No row can be trained yet.", findings=template, passed=False, model=options.model
        )
    totals = _mask_dataset(data, options, progress)
    findings = with_fixes(data, graded_findings(totals.tally, Stage.DOCTOR))
    findings += passed_findings(checks_of(Stage.DOCTOR).values(), findings)
    findings = [with_explanations(data, options, finding) for finding in Dismissals(data).filter(findings)]
    previews = _previews(data, options)
    fixed = apply_fixes(data, findings, options, progress)
    usable = totals.tally.usable
    return DoctorResult(
        rows=totals.tally.rows,
        summary=f"{usable:,} of {count(totals.tally.rows, 'row')} would be trained.{fixed}",
        findings=worst_first([*findings, *template]),
        exhibits=previews,
        passed=usable > 0 and all(finding.severity < Severity.MAJOR for finding in findings),
        model=options.model,
        usable=usable,
        tokens=totals.tokens,
        trained_tokens=totals.trained_tokens,
        length=percentiles(totals.lengths),
        limits=as_limits(totals.limits, totals.candidate_lengths, totals.trainable_rows),
        masks=previews,
    )


@Operation
def doctor(data: Dataset, options: DoctorOptions, progress: Progress) -> DoctorResult:
    """The gate fails on a MAJOR finding."""
    data.require_format()
    result = _diagnose(data, options, progress)
    if options.output:
        with staged(options.output) as file:
            file.write(json.dumps(result.to_json()).encode())
    return result
