"""All the rows that a run trained on or held out, as arrays of keys."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from soup_tui.engine.core.hashing import Hashes
from soup_tui.engine.core.progress import Progress
from soup_tui.engine.data.dataset import Dataset
from soup_tui.engine.evaluation.run_comparison.row_keys import NO_KEY, Indexes, RowKeys, keys_of_dataset
from soup_tui.engine.training.rows.row_digests import read_original_digests
from soup_tui.engine.training.rows.stored_rows import RowUse
from soup_tui.engine.training.runs.run import Run
from soup_tui.engine.training.runs.run_rows import RowsNotStoredError, run_rows
from soup_tui.engine.training.runs.sources import digests_file


class RowPlaces(NamedTuple):
    """Where some of a run's rows are in its copy of them, as arrays with an entry for each."""

    is_held_out: NDArray[np.bool_]
    dataset: NDArray[np.int16]
    number: Indexes

    def take(self, indexes: Indexes) -> "RowPlaces":
        return RowPlaces._make(column[indexes] for column in self)


@dataclass(frozen=True, kw_only=True)
class UsedRows:
    """`original` has the digest of each row's record in its file, before any edit in the journal.

    `unused` has those of the other records in the run's sources. A run of an earlier release has neither.
    """

    places: RowPlaces
    keys: RowKeys
    original: Hashes
    unused: Hashes
    copies: dict[RowUse, dict[int, Dataset]]

    def __len__(self) -> int:
        return len(self.original)

    @property
    def held_out_contents(self) -> Hashes:
        return np.sort(self.keys.content[self.places.is_held_out])


def read_used_rows(run: Run, progress: Progress) -> UsedRows:
    """Raises RowsNotStoredError if they are not known."""
    state = run.stored_state()
    if not state.workload.rows:
        raise RowsNotStoredError(f"{state.name} has not read its rows.")
    copies = {use: run_rows(run, use, progress) for use in RowUse}
    parts = {
        (use, dataset): keys_of_dataset(data, progress)
        for use, datasets in copies.items()
        for dataset, data in datasets.items()
    }
    if not parts:
        raise RowsNotStoredError(f"{state.name} has no copy of its rows, and its data no longer has any.")
    sizes = [len(part.number) for part in parts.values()]
    keys = RowKeys.join(parts.values())
    places = RowPlaces(
        is_held_out=np.repeat([use is RowUse.HELD_OUT for use, _ in parts], sizes),
        dataset=np.repeat(np.array([dataset for _, dataset in parts], np.int16), sizes),
        number=keys.number,
    )
    original = np.full(len(keys.number), NO_KEY)
    unused = []
    for dataset in {dataset for _, dataset in parts}:
        digests = read_original_digests(digests_file(run.tokens_folder, dataset))
        has_digest = (places.dataset == dataset) & (places.number <= len(digests))
        positions = places.number[has_digest] - 1
        original[has_digest] = digests[positions]
        unused.append(np.delete(digests, positions))
    return UsedRows(places=places, keys=keys, original=original, unused=np.concatenate(unused), copies=copies)
