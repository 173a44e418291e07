"""Finds out why rows differ between two runs, from the journals of their sources."""

import math
from collections.abc import Iterator, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from soup_tui.engine.core.decision import REMOVING_VERBS, State, Verb, verdict_in
from soup_tui.engine.core.errors import CancelledError, SoupError
from soup_tui.engine.core.hashing import Hashes
from soup_tui.engine.core.progress import Progress
from soup_tui.engine.curation.identity import digest
from soup_tui.engine.data.dataset import Dataset
from soup_tui.engine.evaluation.run_comparison.compared_run import ComparedRun
from soup_tui.engine.evaluation.run_comparison.row_keys import BATCH_ROWS, Indexes, keys_of_rows
from soup_tui.engine.evaluation.run_comparison.row_matching import pair_up
from soup_tui.engine.evaluation.run_comparison.used_rows import UsedRows
from soup_tui.engine.training.rows.sources import open_all
from soup_tui.engine.training.runs.row_finder import open_source
from soup_tui.engine.training.runs.sources import DataSource

_REWRITTEN = State.EDITED | State.SWAPPED
_CHANGING_VERBS = REMOVING_VERBS | {Verb.SWAP}
_NO_REASON = "no reason was given"


class _DecidedRows(NamedTuple):
    """A dataset's dropped and rewritten rows, with their digests in the file and their contents now."""

    data: Dataset
    positions: Indexes
    is_dropped: NDArray[np.bool_]
    original: Hashes
    content: Hashes


class JournalReasons:
    """The reasons for the drops and edits that are in force on the runs' sources, as those are now."""

    def __init__(self, runs: Sequence[ComparedRun], progress: Progress) -> None:
        self._progress = progress
        self._decided: dict[str, _DecidedRows] = {}
        for run in runs:
            for data in _sources_of(run):
                if data.index.stamp not in self._decided:
                    self._decided[data.index.stamp] = _read_decided(data, progress)

    def find(self, rows: UsedRows, indexes: Indexes, *, dropped: bool, until: float) -> dict[int, str]:
        """The reasons for dropping or else rewriting these rows, by their place in `indexes`.

        A decision that was made after `until` explains nothing.
        """
        reasons: dict[int, str] = {}
        for decided in self._decided.values():
            candidates = np.flatnonzero(decided.is_dropped) if dropped else np.arange(len(decided.positions))
            for own_keys, journal_keys in (
                (rows.original, decided.original),
                (rows.keys.content, decided.content),
            ):
                unexplained = np.setdiff1d(np.arange(len(indexes)), list(reasons), assume_unique=True)
                pairs = pair_up(own_keys[indexes[unexplained]], journal_keys[candidates])
                positions = decided.positions[candidates[pairs.after]].tolist()
                for done, (place, position) in enumerate(
                    zip(unexplained[pairs.before].tolist(), positions, strict=True)
                ):
                    self._progress.update("reading the journal", done, len(positions))
                    if reason := _latest_reason(decided.data, position, until, dropped=dropped):
                        reasons[place] = reason
                candidates = np.delete(candidates, pairs.after)
        return reasons


def time_of_reading(run: ComparedRun) -> float:
    """A time by which the run had read its rows. It may have waited in a queue since it started."""
    metrics = run.run.history().metrics
    return metrics[0].time if metrics else math.inf


def _latest_reason(data: Dataset, position: int, until: float, *, dropped: bool) -> str:
    verbs = _CHANGING_VERBS - ({Verb.EDIT, Verb.SWAP} if dropped else {Verb.DROP})
    for decision in reversed(data.journal.decisions(position)):
        if decision.verb not in verbs or decision.time > until:
            continue
        if decision.verb is not Verb.ACCEPT:
            return decision.reason or _NO_REASON
        if verdict := verdict_in(decision.verb, decision.reason):
            return verdict
    return ""


def _sources_of(run: ComparedRun) -> Iterator[Dataset]:
    """Those that can still be opened and have any decisions."""
    openers = [partial(_open_one, source) for source in run.state.sources] or [partial(open_all, run.config)]
    for open_datasets in openers:
        try:
            datasets = open_datasets()
            for data in datasets:
                data.journal.refresh()
        except CancelledError:
            raise
        except (SoupError, OSError):
            continue
        yield from (data for data in datasets if len(data.journal.decided))


def _open_one(source: DataSource) -> list[Dataset]:
    return [open_source(source)]


def _read_decided(data: Dataset, progress: Progress) -> _DecidedRows:
    positions = data.journal.positions_in(State.DROPPED | _REWRITTEN)
    digests = []
    contents = [np.empty(0, np.uint64)]
    for batch in data.batches(progress, BATCH_ROWS, stop=int(positions.max(initial=0)) + 1):
        start = batch.slice.start
        first, last = positions.searchsorted([start, start + len(batch.slice.numbers)])
        if indexes := (positions[first:last] - start).tolist():
            originals = batch.slice.read()
            digests += [digest(originals[index]) for index in indexes]
            raws = [batch.rewrites.get(start + index, originals[index]) for index in indexes]
            contents.append(keys_of_rows(map(batch.row, indexes, raws, batch.plain(raws))).content)
        progress.update("reading the journal", last, len(positions))
    return _DecidedRows(
        data=data,
        positions=positions,
        is_dropped=np.isin(positions, data.journal.dropped),
        original=np.array(digests, np.int64).view(np.uint64),
        content=np.concatenate(contents),
    )
