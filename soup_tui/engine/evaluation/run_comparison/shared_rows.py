"""Chooses held-out rows on which all the runs can be evaluated fairly."""

from collections.abc import Sequence

import numpy as np
from msgspec.structs import replace

from soup_tui.engine.core.hashing import Hashes
from soup_tui.engine.data.dataset import Dataset
from soup_tui.engine.evaluation.eval_set import EvalSet
from soup_tui.engine.evaluation.run_comparison.compared_run import ComparedRun
from soup_tui.engine.evaluation.run_comparison.row_keys import NO_KEY, Indexes
from soup_tui.engine.evaluation.run_comparison.row_matching import is_among
from soup_tui.engine.evaluation.run_comparison.used_rows import UsedRows
from soup_tui.engine.training.rows.stored_rows import RowUse

HELD_OUT_BY_ALL = "held out by every run"
HELD_OUT_BY_SOME = "held out by one run and trained by none"


def shared_held_out(newest_first: Sequence[ComparedRun]) -> EvalSet | None:
    """The rows that every run held out or, if there are none, those that any did and none trained on.

    The first kind is preferred because a row that only one run had may be one that was dropped as wrong. For
    the same reason, an edited row is taken as the newest run had it. The set has not been read yet.
    """
    known = [(run, run.rows) for run in newest_first if run.rows]
    keys = [_identifying_keys(rows) for _, rows in known]
    trained = np.concatenate(
        [own[~rows.places.is_held_out] for own, (_, rows) in zip(keys, known, strict=True)]
    )
    held_out = [np.flatnonzero(rows.places.is_held_out) for _, rows in known]
    untrained = [
        indexes[~is_among(own[indexes], trained)] for own, indexes in zip(keys, held_out, strict=True)
    ]

    shared = untrained[0]
    for own, indexes in zip(keys[1:], untrained[1:], strict=True):
        shared = shared[is_among(keys[0][shared], own[indexes])]
    if len(shared):
        return _eval_set(HELD_OUT_BY_ALL, [(*known[0], shared)])

    parts = []
    taken = np.empty(0, np.uint64)
    for (run, rows), own, indexes in zip(known, keys, untrained, strict=True):
        parts.append((run, rows, indexes[~is_among(own[indexes], taken)]))
        taken = np.append(taken, own[indexes])
    return _eval_set(HELD_OUT_BY_SOME, parts) if len(taken) else None


def _identifying_keys(rows: UsedRows) -> Hashes:
    """A model that was trained on a prompt has seen that row, whatever its reply was."""
    return np.where(rows.keys.prompt == NO_KEY, rows.keys.content, rows.keys.prompt)


def _eval_set(name: str, parts: Sequence[tuple[ComparedRun, UsedRows, Indexes]]) -> EvalSet:
    datasets: dict[int, Dataset] = {}
    only = {}
    sources = []
    for run, rows, indexes in parts:
        places = rows.places.take(indexes)
        for dataset in np.unique(places.dataset).tolist():
            index = len(datasets)
            datasets[index] = rows.copies[RowUse.HELD_OUT][dataset]
            only[index] = set(places.number[places.dataset == dataset].tolist())
            suffix = f" of {run.name}" if len(parts) > 1 else ""
            sources += [
                replace(source, dataset=index, label=source.label + suffix)
                for source in run.state.sources
                if source.dataset == dataset
            ]
    return EvalSet(name=name, datasets=datasets, sources=sources, only=only)
