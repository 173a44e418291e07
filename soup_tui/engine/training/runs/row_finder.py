"""Finds a run's rows in their sources again. A row is known by its digest, so no other is taken for it."""

from collections.abc import Sequence
from dataclasses import replace
from enum import StrEnum
from pathlib import Path
from typing import NamedTuple

from soup_tui.engine.core.errors import CancelledError, InputError, SoupError, explain
from soup_tui.engine.core.options import build
from soup_tui.engine.core.progress import Progress
from soup_tui.engine.curation.identity import digest
from soup_tui.engine.data.dataset import Dataset
from soup_tui.engine.data.locating.locate import locate
from soup_tui.engine.data.row import Row
from soup_tui.engine.storage.open_options import OpenOptions
from soup_tui.engine.storage.origins import MAX_FETCHED_UNASKED, RemoteFile
from soup_tui.engine.training.rows.row_digests import RowDigest, read_digest
from soup_tui.engine.training.runs.sources import DataSource, digests_file


class RowStatus(StrEnum):
    UNCHANGED = "unchanged"
    MOVED = "moved"
    EDITED = "edited"
    MISSING = "missing"


class FoundRow(NamedTuple):
    """A trained row as it is now, in the dataset `data`. `note` says what has become of it, if anything."""

    status: RowStatus
    note: str = ""
    data: Dataset | None = None
    position: int = 0

    @property
    def row(self) -> Row | None:
        """The row with its latest decisions, unless it is missing or its file has been written just now."""
        if self.data is None or self.data.index.has_changed():
            return None
        return self.data.row_at(self.position)

    def require(self) -> tuple[Dataset, Row]:
        """The row and its dataset, to decide on. Raises InputError if it cannot be had."""
        row = self.row
        if self.data is None:
            raise InputError("This row was not found. Open the file that has it now, and try again.")
        if row is None:
            raise InputError(f"{self.data.name} has changed. Open this list again to find its rows.")
        return self.data, row


_NOT_RECORDED = FoundRow(RowStatus.MISSING, "The run has no record of this row's text.")


def open_source(source: DataSource, author: str | None = None) -> Dataset:
    """Open one of a run's sources as it is now. `author` is the name on any new decisions."""
    options = replace(build(OpenOptions, source.options), author=author)
    return Dataset(source.names, options, locate(source.names, options, purpose=source.split))


class RowFinder:
    """Looks for rows in their own sources and then in `places`, to which the data may have been moved."""

    def __init__(self, tokens_folder: Path, places: Sequence[Dataset], progress: Progress) -> None:
        self._tokens_folder = tokens_folder
        self._places = places
        self._progress = progress

    def find(self, wanted: Sequence[tuple[DataSource | None, int]]) -> list[FoundRow]:
        """Find rows, each given by its source and its number in the training loop's dataset."""
        by_source: dict[tuple[int, int], tuple[DataSource, list[int]]] = {}
        for source, number in wanted:
            if source:
                by_source.setdefault((source.dataset, source.rows_before), (source, []))[1].append(number)
        found = {}
        for source, numbers in by_source.values():
            for own_number, row in self._find_in_source(source, numbers).items():
                found[source.dataset, source.rows_before + own_number] = row
        return [
            found.get((source.dataset, number), _NOT_RECORDED) if source else _NOT_RECORDED
            for source, number in wanted
        ]

    def _find_in_source(self, source: DataSource, numbers: list[int]) -> dict[int, FoundRow]:
        """The rows that have digests, by their numbers in the source."""
        path = digests_file(self._tokens_folder, source.dataset)
        stored = {number - source.rows_before: read_digest(path, number) for number in numbers}
        missing = {number: digests for number, digests in stored.items() if digests}
        found: dict[int, FoundRow] = {}

        def look_in(data: Dataset, *, is_source: bool) -> None:
            for number, position in self._positions(data, missing).items():
                found[number] = _describe(data, position, number, missing.pop(number), is_source=is_source)

        try:
            look_in(self._reopen(source), is_source=True)
            note = f"{source.label} has changed since the run read it, and this row was not found in it."
        except CancelledError:
            raise
        except (SoupError, OSError) as error:
            note = f"{source.label} cannot be opened: {explain(error)}"
        for place in self._places:
            if missing:
                look_in(place, is_source=False)
        return found | dict.fromkeys(missing, FoundRow(RowStatus.MISSING, note))

    def _reopen(self, source: DataSource) -> Dataset:
        """Open a source. If the caller has it open, that is used, so that it sees a decision at once."""
        data = open_source(source, self._places[0].options.author if self._places else None)
        for place in self._places:
            if (place.index.stamp, place.options) == (data.index.stamp, data.options):
                return place
        return data

    def _positions(self, data: Dataset, wanted: dict[int, RowDigest]) -> dict[int, int]:
        """The position now of each of these rows that the dataset has, by the number that it had."""
        data.journal.refresh(self._progress)
        positions = {}
        elsewhere: dict[int, list[int]] = {}
        for number, digests in wanted.items():
            data.index.reach(number)
            position = data.index.nearest(number)
            if digest(data.index.raw_record(position)) in digests:
                positions[number] = position
            else:
                # An export has the row as it was trained, with its edits.
                for value in digests:
                    elsewhere.setdefault(value, []).append(number)
        is_large_download = data.index.size > MAX_FETCHED_UNASKED and isinstance(data.origins[0], RemoteFile)
        if not elsewhere or is_large_download:
            return positions
        for batch in data.batches(self._progress):
            for position, raw in enumerate(batch.slice.read(), batch.slice.start):
                for number in elsewhere.pop(digest(raw), ()):
                    positions.setdefault(number, position)
            if len(positions) == len(wanted):
                break
            self._progress.update("finding the rows", batch.done, 1)
        return positions


def _describe(data: Dataset, position: int, number: int, digests: RowDigest, *, is_source: bool) -> FoundRow:
    row = data.row_at(position)
    status = RowStatus.UNCHANGED
    notes = []
    if row.number != number or not is_source:
        status = RowStatus.MOVED
        notes.append(f"It is now row {row.number:,} of {data.name}.")
    if digest(row.raw) != digests.trained:
        status = RowStatus.EDITED
        notes.append("Its edits are not those that the run trained on. This is the row as it is now.")
    return FoundRow(status, " ".join(notes), data, position)
