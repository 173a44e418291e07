"""`data validate`: which rows can be read and trained on, whatever the model."""

from dataclasses import dataclass

from soup_tui.engine.checks.dismissals import Dismissals
from soup_tui.engine.checks.reporting import with_fixes
from soup_tui.engine.command.fixes import FixOptions, apply_fixes
from soup_tui.engine.command.operation import Operation
from soup_tui.engine.core.findings import Tally
from soup_tui.engine.core.options import option
from soup_tui.engine.core.progress import Progress
from soup_tui.engine.core.result import Result
from soup_tui.engine.core.text import count
from soup_tui.engine.core.wording import option_name
from soup_tui.engine.data.dataset import Dataset
from soup_tui.engine.data.row import Batch
from soup_tui.engine.formats.example import Kind

# What a row costs when its format has a typed decoder, relative to reading it in full.
_FAST_PATH_COST = 0.15
_PROMPTS_SAMPLED = 20


@dataclass(frozen=True, kw_only=True)
class ValidateOptions(FixOptions):
    min_valid_fraction: float = option(
        "Fail unless at least this share of the rows is usable.", 0.0, minimum=0, maximum=1
    )


@dataclass(frozen=True, kw_only=True)
class ValidateResult(Result):
    format: str
    kind: str
    usable: int


def _validate_batch(batch: Batch) -> Tally:
    plain, others = batch.decoded()
    tally = Tally()
    # A row that the typed decoder accepts has no issue, so it is only counted.
    tally.rows = tally.usable = len(plain) - len(others) - len(batch.dropped())
    for row in others.values():
        tally.add(row.number, row.issues)
    return tally


def _describe_prompts(data: Dataset) -> str:
    examples = [row.example for row in data.evenly(_PROMPTS_SAMPLED) if row.example]
    if any(example.reference is not None for example in examples):
        return "they are prompts with reference answers, and no replies to train on"
    description = "they are prompts, with no replies to train on"
    if any(example.extra for example in examples):
        description += (
            f". If a column is their reference answer, give {option_name('map', 'reference=COLUMN')}"
        )
    return description


def _validate_rows(data: Dataset, progress: Progress) -> Tally:
    total = Tally()
    cost = _FAST_PATH_COST if data.reader.shortcut else 1
    for tally in data.map(_validate_batch, "validating", progress, cost=cost):
        total.merge(tally)
    return total


@Operation
def validate(data: Dataset, options: ValidateOptions, progress: Progress) -> ValidateResult:
    """The gate fails when no row is usable, or too few are. `data doctor` checks what depends on a model."""
    data_format = data.require_format()
    total = _validate_rows(data, progress)
    too_few = total.usable > 0 and total.usable / total.rows < options.min_valid_fraction
    summary = f"Usable: {total.usable:,} of {count(total.rows, 'row')}"
    if too_few:
        summary += f", below the minimum share of {options.min_valid_fraction:g}"
    if data_format.kind is Kind.PROMPT:
        summary += f"; {_describe_prompts(data)}"
    findings = Dismissals(data).filter(with_fixes(data, total.findings()))
    fixed = apply_fixes(data, findings, options, progress)
    passed = total.usable > 0 and not too_few
    if fixed and not total.usable:
        # A fix that repairs every row, as parsing chat markup does, should not end in a failure.
        after = _validate_rows(data, progress)
        fixed += f" Now usable: {after.usable:,} of {count(after.rows, 'row')}."
        passed = after.usable > 0 and after.usable / after.rows >= options.min_valid_fraction
    return ValidateResult(
        rows=total.rows,
        summary=f"{summary}.{fixed}",
        findings=findings,
        passed=passed,
        format=data_format.name,
        kind=data_format.kind.value,
        usable=total.usable,
    )
