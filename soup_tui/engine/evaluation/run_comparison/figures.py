"""What each run measured while it trained, and whether that can be set beside the first run's."""

from collections.abc import Sequence
from dataclasses import dataclass, field, fields

import numpy as np

from soup_tui.engine.core.errors import SoupError
from soup_tui.engine.core.records import Record
from soup_tui.engine.evaluation.models import have_same_tokenizer
from soup_tui.engine.evaluation.run_comparison.compared_run import ComparedRun
from soup_tui.engine.evaluation.run_comparison.settings import resolved_settings
from soup_tui.engine.masking.settings import MaskOptions
from soup_tui.engine.metrics.case import Output
from soup_tui.engine.training.rows.preparation import VALIDATION_FILE
from soup_tui.engine.training.rows.samples import Samples
from soup_tui.engine.training.runs.history import Curve
from soup_tui.engine.training.runs.state import Phase
from soup_tui.engine.training.tasks.token_task import TokenTask

# The columns of a token file that say where a row came from.
_PLACE_COLUMNS = ("row", "rows", "dataset", "datasets", "content")


@dataclass(frozen=True, kw_only=True)
class RunFigures:
    """A run's training figures. `validation` has the last value of each validation figure, such as `loss`.

    `not_comparable` says why those cannot be compared with the first run's, and is empty if they can.
    `tokens` and `seconds` are those of the training steps.
    """

    name: str
    folder: str
    phase: Phase
    steps: int
    planned_steps: int
    trained_rows: int
    held_out_rows: int
    tokens: int
    seconds: float
    loss: float | None
    validation: dict[str, float]
    best_validation_loss: float | None
    not_comparable: str
    curves: dict[str, Curve] = field(repr=False)

    def to_json(self) -> Record:
        return {each.name: getattr(self, each.name) for each in fields(self) if each.repr}


def training_figures(runs: Sequence[ComparedRun]) -> list[RunFigures]:
    return [_figures(run, runs[0]) for run in runs]


def _figures(run: ComparedRun, first: ComparedRun) -> RunFigures:
    history = run.run.history()
    last_validation = next((line for line in reversed(history.metrics) if line.is_validation), None)
    validation = last_validation.figures() if last_validation else {}
    is_compared = run is not first and last_validation and "eval_loss" in first.run.history().curves
    held_out = int(run.rows.places.is_held_out.sum()) if run.rows and not run.lost_rows else None
    return RunFigures(
        name=run.name,
        folder=str(run.run.working_folder),
        phase=run.state.phase,
        steps=history.metrics[-1].step if history.metrics else 0,
        planned_steps=run.state.steps,
        trained_rows=run.state.workload.rows if held_out is None else len(run.rows or ()) - held_out,
        held_out_rows=run.state.workload.validation_rows if held_out is None else held_out,
        tokens=sum(line.tokens for line in history.training),
        seconds=sum(line.seconds for line in history.training),
        loss=history.training[-1].loss if history.training else None,
        validation={name.removeprefix("eval_"): value for name, value in validation.items()},
        best_validation_loss=min((loss for _, loss in history.curves.get("eval_loss", ())), default=None),
        not_comparable=_why_not_comparable(run, first) if is_compared else "",
        curves=history.curves,
    )


def _why_not_comparable(run: ComparedRun, first: ComparedRun) -> str:
    if run.config.task != first.config.task:
        return "its task has another loss"
    if not _has_same_validation_tokens(run, first) and (cause := _why_other_tokens(run, first)):
        return cause
    task = run.config.training_task
    keys = [f"training.{each.name}" for each in fields(task.options)]
    if isinstance(task, TokenTask) and task.has_reference_model:
        keys.append("base")
    if run.config.training.computes_metrics and first.config.training.computes_metrics:
        keys.append("training.eval_rows")
    if Output.RANKS in task.outputs and _batch_size(run) != _batch_size(first):
        return "its loss is over batches of another size"
    return _other_setting(run, first, keys)


def _has_same_validation_tokens(run: ComparedRun, first: ComparedRun) -> bool:
    """This settles it even where the rows are not known, or a setting differs that changed nothing."""
    paths = [each.run.tokens_folder / VALIDATION_FILE for each in (run, first)]
    if not all(path.exists() for path in paths):
        return False
    own, firsts = (Samples(path).table for path in paths)
    columns = [name for name in own.column_names if name not in _PLACE_COLUMNS]
    return set(columns) <= set(firsts.column_names) and bool(
        own.select(columns).equals(firsts.select(columns))
    )


def _why_other_tokens(run: ComparedRun, first: ComparedRun) -> str:
    """This is empty if the same tokens are only in another order."""
    if not run.rows or not first.rows or run.lost_rows or first.lost_rows:
        return "it is not known that it held out the same rows"
    if not np.array_equal(run.rows.held_out_contents, first.rows.held_out_contents):
        return "it held out other rows"
    try:
        if not have_same_tokenizer(run.config.inference_settings, first.config.inference_settings):
            return "its model has another tokenizer"
    except (SoupError, OSError):
        return "it is not known that its model has the same tokenizer"
    return _other_setting(run, first, [*(f"data.{each.name}" for each in fields(MaskOptions)), "base"])


def _batch_size(run: ComparedRun) -> int | None:
    return run.state.plan.effective_batch_size if run.state.plan else None


def _other_setting(run: ComparedRun, first: ComparedRun, keys: Sequence[str]) -> str:
    own = resolved_settings(run)
    firsts = resolved_settings(first)
    return next((f"it has another {key}" for key in keys if own[key] != firsts[key]), "")
