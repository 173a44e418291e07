"""`data loss`: scores each row by a model's mean loss on its trained tokens."""

from dataclasses import dataclass, field, replace

import numpy as np

from soup_tui.engine.checks.check import Stage
from soup_tui.engine.checks.reporting import graded_findings
from soup_tui.engine.command.operation import Operation
from soup_tui.engine.core.errors import InputError
from soup_tui.engine.core.options import option
from soup_tui.engine.core.progress import Progress
from soup_tui.engine.core.records import Record
from soup_tui.engine.core.result import Result
from soup_tui.engine.core.text import count
from soup_tui.engine.core.wording import command_name
from soup_tui.engine.data.columns import Ranking, column_name, name_in_queries, save_column
from soup_tui.engine.data.dataset import Dataset
from soup_tui.engine.inference.model_process import ModelProcess
from soup_tui.engine.inference.row_loss import row_losses
from soup_tui.engine.masking.settings import MaskOptions


@dataclass(frozen=True, kw_only=True)
class _ScoringOptions:
    """The command's own options. As a separate base class, they are listed before the mask options."""

    model: str | None = option(
        "The base model. A run does not need it.", None, short="-m", aliases=("--base",)
    )
    run: str | None = option("Score with this run's weights, or this adapter.", None, aliases=("--adapter",))
    column: str = option("The name of the column in which the losses are saved.", "loss")
    top: int = option("How many of the rows with the highest loss to show.", 10, short="-n", minimum=0)


@dataclass(frozen=True, kw_only=True)
class LossOptions(MaskOptions, _ScoringOptions):
    pass


@dataclass(frozen=True, kw_only=True)
class LossResult(Result):
    """The mean `loss` over all trained tokens, and each row's mean in `losses`, by row number."""

    model: str
    scored: int
    loss: float
    column: str
    losses: dict[int, float] = field(repr=False)

    def to_json(self) -> Record:
        losses = [{"row": row, "loss": row_loss} for row, row_loss in self.losses.items()]
        return super().to_json() | {"losses": losses}


@Operation
def loss(data: Dataset, options: LossOptions, progress: Progress) -> LossResult:
    """The loss is saved as a column for filtering and sorting, and as a queue in Review. A preference pair
    gets the loss of its chosen reply.
    """
    from soup_tui.engine.training.trained_model import find_model

    column = column_name(options.column)
    data.require_format()
    model_ref = find_model(options.model, options.run, options)
    with ModelProcess() as process:
        scores = process.run_with_progress(row_losses, model_ref, data, progress=progress)
    findings = [
        replace(finding, message=f"not scored, {finding.message}")
        for finding in graded_findings(scores.tally, Stage.DOCTOR)
        if finding.fix
    ]
    row_numbers = scores.row_numbers.tolist()
    if not row_numbers:
        cause = f" ({findings[0].message})" if findings else ""
        raise InputError(
            f"No row of {data.name} can be scored{cause}. {command_name('data doctor')} shows the causes."
        )

    mean_losses = scores.summed_losses / np.maximum(scores.trained_tokens, 1)
    positions = [data.index.position(number) for number in row_numbers]
    save_column(data, column, positions, mean_losses)
    queried_as = name_in_queries(data, column)
    highest_first = np.argsort(-mean_losses, kind="stable")[: options.top]
    highest = [(float(mean_losses[index]), data.row(row_numbers[index])) for index in highest_first]
    return LossResult(
        rows=scores.tally.rows,
        summary=f"Scored {count(len(row_numbers), 'row')}; filter or sort by {queried_as}.",
        findings=findings,
        exhibits=[Ranking(column, highest)] if highest else [],
        model=model_ref.name,
        scored=len(row_numbers),
        loss=float(scores.summed_losses.sum() / max(scores.trained_tokens.sum(), 1)),
        column=column,
        losses=dict(zip(row_numbers, mean_losses.tolist(), strict=True)),
    )
