from dataclasses import dataclass

from soup_tui.engine.data.dataset import Dataset
from soup_tui.engine.operation import Operation
from soup_tui.engine.options import option
from soup_tui.engine.result import Result
from soup_tui.engine.work.progress import Progress


@dataclass(frozen=True, kw_only=True)
class UndoOptions:
    redo: bool = option("Bring back the step that was last undone.", False)


@Operation
def undo(data: Dataset, options: UndoOptions, progress: Progress) -> Result:
    """Take back your latest step in the journal."""
    data.curation.refresh(progress)
    step = data.curation.redo() if options.redo else data.curation.undo()
    if step is None:
        return Result(rows=0, summary=f"There is nothing to {'redo' if options.redo else 'undo'}.")
    rows = len(data.curation.positions_of(step))
    return Result(rows=rows, summary=f"{'Redone' if options.redo else 'Undone'}: {step.label}.")
