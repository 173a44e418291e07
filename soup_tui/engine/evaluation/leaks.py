"""Finds the evaluated rows that a run was trained on, and on which its score is therefore too good."""

import numpy as np

from soup_tui.engine.core.progress import Progress
from soup_tui.engine.evaluation.eval_set import EvalSet
from soup_tui.engine.formats.example import Role
from soup_tui.engine.selection.related_rows import NO_KEY, Keys, relate
from soup_tui.engine.training.rows.stored_rows import RowUse
from soup_tui.engine.training.runs.run import Run
from soup_tui.engine.training.runs.run_rows import run_rows


def leaked_rows(eval_set: EvalSet, run: Run, progress: Progress) -> set[int]:
    """The indexes of the rows that are copies or near duplicates of a trained row, or have its prompt.

    Raises RowsNotStoredError if the run's rows are not known.
    """
    trained = list(run_rows(run, RowUse.TRAINED, progress).values())
    if not trained:
        return set()
    relations = relate([*trained, *eval_set.datasets.values()], None, progress)
    is_trained = relations.dataset < len(trained)

    def rows_sharing(keys: Keys) -> set[tuple[int, int]]:
        shares = ~is_trained & (keys != NO_KEY) & np.isin(keys, keys[is_trained])
        datasets = np.array(list(eval_set.datasets))[relations.dataset[shares] - len(trained)]
        return set(zip(datasets.tolist(), relations.number[shares].tolist(), strict=True))

    copies = rows_sharing(relations.content) | rows_sharing(relations.near_duplicate_cluster)
    same_prompt = rows_sharing(relations.prompt)
    leaked = set()
    for index, (_, _, dataset, row) in enumerate(eval_set.rows):
        turns = row.example.turns if row.example else ()
        # Long conversations often open alike, with a greeting.
        has_one_prompt = sum(turn.role is Role.USER for turn in turns) == 1
        if (dataset, row.number) in copies or (has_one_prompt and (dataset, row.number) in same_prompt):
            leaked.add(index)
    return leaked
