"""`data suspects`: ranks the rows that are probably wrong, each with a reason."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from soup_tui.engine.command.operation import Operation
from soup_tui.engine.core.errors import InputError
from soup_tui.engine.core.findings import Tally
from soup_tui.engine.core.options import option
from soup_tui.engine.core.progress import Progress
from soup_tui.engine.core.records import Record
from soup_tui.engine.core.result import Result
from soup_tui.engine.core.text import count
from soup_tui.engine.core.wording import option_name
from soup_tui.engine.data.columns import Ranking, save_column
from soup_tui.engine.data.dataset import Dataset
from soup_tui.engine.data.output import WriteOptions, Written, check_target, write
from soup_tui.engine.data.output_chunks import at_positions, changed_line, holds_only_text
from soup_tui.engine.data.row import Row
from soup_tui.engine.formats.example import Kind
from soup_tui.engine.inference.embeddings.embedder import EmbedOptions
from soup_tui.engine.selection.suspects.label_columns import find_label_column
from soup_tui.engine.storage.file_types import Line

if TYPE_CHECKING:
    from soup_tui.engine.evaluation.suspicion.models import Models
    from soup_tui.engine.selection.suspects.ranking import Ranked

COLUMN = "suspect"
# Below these AUCs, the top of a ranking is little better than a shuffle, or has many right rows.
_NEAR_CHANCE = 0.8
_WEAK = 0.93
_ADVICE = {
    "replies": "Expect many right rows at its top. A larger language model may do better.",
    "labels": "The texts only partly predict their labels, so expect many right rows at its top.",
    "ratings": "Expect many right rows at its top. The losses of a run that trained on them may do better.",
    "pairs": "Expect many right rows at its top. A reward model may do better.",
}


@dataclass(frozen=True, kw_only=True)
class _SearchOptions:
    model: str | None = option(
        "A language model to read the rows, a reward model for pairs, or a run. Without one, only "
        "embeddings and words are compared, which finds less.",
        None,
        short="-m",
    )
    run: str | None = option("Also use the losses that this run recorded, and its reward for pairs.", None)
    top: int = option("How many suspects to list.", 20, short="-n", minimum=1, maximum=100_000)
    label_column: str | None = option(
        "Check the labels in this column. In a table of texts, it is found by itself.", None
    )
    output: Path | None = option(
        "Write the suspects to this file, with suspect_row, suspect_score and suspect_reason.",
        None,
        short="-o",
        role="output",
        purpose="main_output",
    )


@dataclass(frozen=True, kw_only=True)
class SuspectsOptions(EmbedOptions, WriteOptions, _SearchOptions):
    pass


class Suspect(NamedTuple):
    """A row's number, the estimated probability that it is wrong, and why."""

    row: int
    score: float
    reason: str


@dataclass(frozen=True, kw_only=True)
class SuspectsResult(Result):
    """`separation` is the AUC with which errors of each kind stand out in this dataset; 0.5 is chance."""

    scored: int
    separation: dict[str, float]
    column: str
    output: str | None
    suspects: list[Suspect] = field(repr=False)
    warnings: list[str] = field(repr=False)

    def to_json(self) -> Record:
        suspects = [suspect._asdict() for suspect in self.suspects]
        return super().to_json() | {"suspects": suspects, "warnings": self.warnings}


@Operation
def suspects(data: Dataset, options: SuspectsOptions, progress: Progress) -> SuspectsResult:
    """It looks for replies that do not belong to their prompts, wrong labels and flipped pairs. The score is
    an estimate of the probability that a row is wrong. It is saved as the column suspect, and as a queue in
    Review. Nothing is dropped.
    """
    from soup_tui.engine.evaluation.suspicion.models import find_models
    from soup_tui.engine.evaluation.suspicion.search import rank_rows

    if options.output:
        check_target(data, options.output, options)
    data.load(progress)
    label_column = find_label_column(data, options.label_column)
    models = find_models(options.model, options.run)
    if not label_column:
        data.require_format()
    if models.reward_model and (label_column or data.require_format().kind is not Kind.PREFERENCE):
        raise InputError(
            f"{models.reward_model.name} is a reward model or a classifier, which can only check pairs, and "
            f"{data.name} has none to check. Name a language model."
        )
    ranked = rank_rows(data, models, label_column, options, progress)
    table = ranked.table
    if table.is_empty():
        raise _nothing_to_check(data)

    scores = 1 / (1 + np.exp(-table["log_odds"].to_numpy()))
    column = save_column(data, COLUMN, table["position"], scores, reasons=table["reason"])
    top = table.head(options.top)
    listed = [
        Suspect(data.index.number(position), float(score), reason)
        for position, score, reason in zip(top["position"], scores, top["reason"], strict=False)
    ]
    written = _write(data, listed, options.output, options, progress) if options.output else None
    warnings = _warnings(data, ranked, models)
    subject = f'the column "{label_column.name}" in ' if label_column else ""
    summary = [
        f"Checked {subject}{count(len(table), 'row')}: {int((scores > 0.5).sum()):,} scored above 0.5.",
        *warnings,
        f"Nothing was dropped; review them, or filter or sort by {column}.",
        written.summary if written else "",
    ]
    rows = [(suspect.score, data.row(suspect.row)) for suspect in listed]
    return SuspectsResult(
        rows=len(data),
        summary=" ".join(summary).strip(),
        findings=written.findings if written else (),
        passed=not written or written.passed,
        exhibits=[Ranking(column, rows, [suspect.reason for suspect in listed])],
        scored=len(table),
        separation={name: checked.separation for name, checked in ranked.checked.items()},
        column=column,
        output=written.output if written else None,
        suspects=listed,
        warnings=warnings,
    )


def _nothing_to_check(data: Dataset) -> InputError:
    from soup_tui.engine.selection.suspects.evidence import MIN_ITEMS

    return InputError(
        f"{data.name} has too little to compare. It takes at least {MIN_ITEMS} usable rows of text with "
        f"differing replies or labels, or {MIN_ITEMS} pairs. Name a column of labels with "
        f"{option_name('label_column')}, or a run that trained on the rows with {option_name('run')}."
    )


def _warnings(data: Dataset, ranked: "Ranked", models: "Models") -> list[str]:
    warnings = []
    for name, checked in ranked.checked.items():
        if checked.separation < _WEAK:
            quality = "near chance" if checked.separation < _NEAR_CHANCE else "weak"
            warnings.append(
                f"The ranking of {name} is {quality} here (AUC {checked.separation:.2f}). {_ADVICE[name]}"
            )
    if not (models.language_model or models.reward_model or models.run):
        warnings.append(f"With a language model as {option_name('model')}, more errors may be found.")
    if unscored := len(data) - len(ranked.table):
        warnings.append(f"{count(unscored, 'row')} could not be read, or had nothing to check.")
    return warnings


def _write(
    data: Dataset, listed: list[Suspect], output: Path, options: WriteOptions, progress: Progress
) -> Written:
    by_number = {suspect.row: suspect for suspect in listed}
    as_text = holds_only_text(output)

    def with_reason(row: Row, tally: Tally) -> list[Line]:
        tally.add(row.number, ())
        values = by_number[row.number]._asdict().items()
        added = {f"{COLUMN}_{name}": str(value) if as_text else value for name, value in values}
        return [changed_line(row, (row.record or {}) | added)]

    positions = [data.index.position(suspect.row) for suspect in listed]
    return write(data, {output: at_positions(data, positions, progress, with_reason)}, options)
