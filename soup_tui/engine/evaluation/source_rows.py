"""Finds an evaluated row in the user's own data, where it can be fixed."""

from collections.abc import Sequence

from soup_tui.engine.core.errors import InputError
from soup_tui.engine.core.options import narrowed
from soup_tui.engine.core.progress import Progress
from soup_tui.engine.data.dataset import Dataset
from soup_tui.engine.data.row import Row
from soup_tui.engine.evaluation.commands.evaluate import EvalOptions, EvalResult
from soup_tui.engine.evaluation.run_data import open_other_task, open_same_task
from soup_tui.engine.evaluation.scorecard import CaseResult
from soup_tui.engine.storage.open_options import OpenOptions
from soup_tui.engine.training.runs.row_finder import RowFinder
from soup_tui.engine.training.runs.run import Run


def source_row(
    evaluation: EvalResult, options: EvalOptions, case: CaseResult, place: Dataset, progress: Progress
) -> tuple[Dataset, Row]:
    """A case's row as it is now, and its dataset, which is `place` itself if that has the row."""
    run = Run(evaluation.run)
    if options.guard and evaluation.guard and any(case is each for each in evaluation.guard.cases):
        data = open_other_task(options.guard)
        stamp = evaluation.guard.stamp
    elif options.data:
        data = open_same_task(options.data, narrowed(options, OpenOptions), run.config())
        stamp = evaluation.scorecard.stamp
    else:
        return _held_out_row(run, case, [place], progress)
    if data.index.stamp != stamp:
        raise InputError(f"{data.name} has changed since it was evaluated. Evaluate it again first.")
    if (data.index.stamp, data.options.workspace) == (place.index.stamp, place.options.workspace):
        data = place
    return data, data.row(case.number)


def _held_out_row(
    run: Run, case: CaseResult, places: Sequence[Dataset], progress: Progress
) -> tuple[Dataset, Row]:
    sources = run.stored_state().sources
    source = next(
        (each for each in sources if (each.dataset, each.label) == (case.dataset, case.source)), None
    )
    number = case.number + (source.rows_before if source else 0)
    [found] = RowFinder(run.tokens_folder, places, progress).find([(source, number)])
    if found.data is None or found.row is None:
        raise InputError(f"{found.note} Open the file that has it now, and try again.".strip())
    return found.data, found.row
