"""A source and its journal, read as one lazy sequence."""

import operator
import os
import shlex
import warnings
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar, overload

from soup_tui.engine.curation.curation import Curation
from soup_tui.engine.curation.decision import Change, Decision, Proposal, State, Verb
from soup_tui.engine.curation.journal import Journal
from soup_tui.engine.data import formats
from soup_tui.engine.data.fields import Fields
from soup_tui.engine.data.formats import Format
from soup_tui.engine.data.open_options import OpenOptions
from soup_tui.engine.data.records import Record, decode, encode
from soup_tui.engine.data.row import Batch, Row
from soup_tui.engine.data.source import Slice, Source, SourceChangedError
from soup_tui.engine.errors import InputError
from soup_tui.engine.findings import RowError
from soup_tui.engine.options import as_flags, build
from soup_tui.engine.text import clip, count
from soup_tui.engine.work.batch_map import Batches, batch_map
from soup_tui.engine.work.progress import SILENT, Progress

if TYPE_CHECKING:
    import datasets
    import polars

R = TypeVar("R")

_DETECTION_ROWS = 200


def open_dataset(path: str | os.PathLike[str], **options: Any) -> "Dataset":
    """Open a dataset's curated view, without reading all of it. Keywords: format, raw and workspace."""
    return Dataset(Path(path).expanduser(), build(OpenOptions, options))


class Dataset:
    """`len`, indexing and iteration give the curated view: dropped rows are gone and edits are applied.

    A line that is not a JSON object is given as its Row, which holds the bytes and the reason.
    """

    def __init__(self, path: Path, options: OpenOptions) -> None:
        self.path, self.options, self.name = path, options, path.name
        self.source = Source(path)
        workspace = options.workspace and options.workspace.resolve()
        self.curation = Curation(self.source, None if options.raw else Journal(self.source.path, workspace))
        self.format: Format | None = None
        self.format = self._detect() if options.format == "auto" else formats.named(options.format)

    def spread(self, rows: int) -> Iterator[Row]:
        """About this many rows, evenly spaced over what has been indexed, dropped or not."""
        self.source.reach(rows)
        return map(self.row_at, range(0, len(self.source), max(len(self.source) // rows, 1)))

    def _sample(self) -> list[Record]:
        return [row.record for row in self.spread(_DETECTION_ROWS) if row.record is not None]

    def _detect(self) -> Format | None:
        if not (records := self._sample()):
            raise InputError(f"{self.path} holds no JSON rows: {self.row_at(0).issues[0].reason}.")
        return formats.detect(records)

    def require_format(self) -> Format:
        if self.format is None:
            fields = clip(", ".join(dict.fromkeys(key for record in self._sample() for key in record)), 120)
            raise InputError(f"The fields of {self.name} ({fields}) match no known format.")
        return self.format

    def load(self, progress: Progress = SILENT) -> None:
        """Finish the index and take in the journal's latest decisions."""
        self.source.scan(progress)
        self.curation.refresh(progress)

    def __len__(self) -> int:
        self.load()
        return len(self.source) - len(self.curation.ledger.dropped)

    @overload
    def __getitem__(self, index: int) -> Record | Row: ...
    @overload
    def __getitem__(self, index: slice) -> list[Record | Row]: ...
    def __getitem__(self, index: int | slice) -> Record | Row | list[Record | Row]:
        if isinstance(index, slice):
            return [self[each] for each in range(len(self))[index]]
        self.curation.refresh()
        wanted = operator.index(index) + (len(self) if index < 0 else 0)
        if wanted < 0 or not self.source.reach(
            (position := self.curation.ledger.position_of_kept(wanted)) + 1
        ):
            raise IndexError(f"{self.name} has {count(len(self), 'row')}, so no index {index}")
        row = self.row_at(position)
        return row if row.record is None else row.record

    def __iter__(self) -> Iterator[Record | Row]:
        return (row if row.record is None else row.record for row in self.rows())

    def rows(self, progress: Progress = SILENT) -> Iterator[Row]:
        batches = self.batches(progress)
        for done, batch in enumerate(batches.items):
            progress.update("reading", done, batches.count)
            yield from batch

    def records(self) -> Iterator[Record]:
        """The curated rows that are JSON objects. Others are left out, with a warning."""
        broken = []
        for row in self.rows():
            if row.record is None:
                broken.append(row.number)
            else:
                yield row.record
        if broken:
            message = f"Left out {count(len(broken), 'broken row')} of {self.name}, first row {broken[0]}."
            warnings.warn(message, stacklevel=2)

    def row(self, number: int) -> Row:
        """The row with this number, dropped or not."""
        self.curation.refresh()
        return self.row_at(self.source.position(number))

    def row_at(self, position: int) -> Row:
        return next(self._batch(self.source.slice(position, position + 1)).with_dropped())

    def _batch(self, rows: Slice) -> Batch:
        span = rows.start, rows.start + len(rows.numbers)
        return Batch(rows, self.format, self.curation.ledger.states_in(*span), self.curation.rewrites(*span))

    def batches(self, progress: Progress = SILENT) -> Batches[Batch]:
        self.load(progress)
        slices = self.source.slices(0, len(self.source))
        return Batches(map(self._batch, slices.items), slices.count, slices.size)

    def map(self, function: Callable[[Batch], R], stage: str, progress: Progress = SILENT) -> Iterator[R]:
        return batch_map(function, self.batches(progress), stage, progress)

    def apply(self, proposal: Proposal, progress: Progress = SILENT) -> None:
        """Save the proposal's changes as one undo step."""
        self.curation.decide(proposal, progress)

    def drop(self, rows: int | Iterable[int], reason: str = "") -> None:
        self.apply(propose(Verb.DROP, rows, reason))

    def keep(self, rows: int | Iterable[int], reason: str = "") -> None:
        """Mark rows as reviewed, restoring any that were dropped."""
        self.apply(propose(Verb.KEEP, rows, reason))

    def tag(self, rows: int | Iterable[int], tag: str) -> None:
        self.apply(propose(Verb.TAG, rows, tag))

    def edit(self, row: int, record: Record, reason: str = "") -> None:
        self.apply(propose_edit(row, record, reason))

    def swap(self, rows: int | Iterable[int], reason: str = "") -> None:
        """Exchange the chosen and rejected replies of pairs."""
        self.apply(self.propose_swap(rows, reason))

    def propose_swap(self, rows: int | Iterable[int], reason: str = "") -> Proposal:
        proposal = propose(Verb.SWAP, rows, reason)
        return Proposal(
            proposal.label, [each._replace(record=self._swapped(each.row)) for each in proposal.changes]
        )

    def _swapped(self, row: int) -> Record:
        fields = Fields(self.row(row).record or {})
        if not self.format or not self.format.swap or not self.format.fits(fields):
            raise InputError(f"Row {row:,} is not a preference pair.")
        return self.format.swap(fields)

    def undo(self) -> str | None:
        """Take back your latest step, and return its label."""
        return step.label if (step := self.curation.undo()) else None

    def redo(self) -> str | None:
        return step.label if (step := self.curation.redo()) else None

    def decisions(self, row: int) -> list[Decision]:
        return self.curation.decisions(self.row(row).position)

    def tagged(self, tag: str) -> list[int]:
        """The numbers of the rows that have this tag."""
        self.load()
        return [
            self.source.number(position)
            for position in self.curation.ledger.where(State.TAGGED).tolist()
            if any(each[:2] == (Verb.TAG, tag) for each in self.curation.decisions(position))
        ]

    def view_note(self) -> str:
        """One line on how the journal changes what is read, or nothing if it does not."""
        self.load()
        ledger = self.curation.ledger
        changed = {state: len(ledger.where(state)) for state in (State.DROPPED, State.EDITED, State.SWAPPED)}
        notes = [f"{rows:,} {str(state.name).lower()}" for state, rows in changed.items() if rows]
        if ledger.orphans:
            notes.append(f"{count(ledger.orphans, 'decision')} on rows no longer in the file")
        return f"Curated view of {self.name}: {', '.join(notes)}; --raw ignores this." if notes else ""

    def shell_words(self) -> list[str]:
        """How a command names this view."""
        path = str(self.path)
        return [shlex.quote(f"./{path}" if path.startswith("-") else path), *as_flags(self.options)]

    def to_polars(self) -> "polars.DataFrame":
        import polars

        from soup_tui.engine.data.tables import to_arrow

        return polars.DataFrame(to_arrow(self.records))

    def to_hf(self) -> "datasets.Dataset":
        import datasets

        from soup_tui.engine.data.tables import to_arrow

        return datasets.Dataset(to_arrow(self.records))

    def __reduce__(self) -> tuple[Any, ...]:
        return _reopen, (self.path.absolute(), self.options, self.source.stamp)

    def __repr__(self) -> str:
        described = self.format.name if self.format else "no format"
        return f"<Dataset {self.name}: {described}, {count(len(self), 'row')}>"


def _reopen(path: Path, options: OpenOptions, stamp: str) -> Dataset:
    data = Dataset(path, options)
    if data.source.stamp != stamp:
        raise SourceChangedError(f"{data.name} changed on disk since it was opened.")
    return data


def propose(verb: Verb, rows: int | Iterable[int], reason: str = "") -> Proposal:
    numbers = [operator.index(row) for row in (rows if isinstance(rows, Iterable) else [rows])]
    label = f"{verb} row {numbers[0]:,}" if len(numbers) == 1 else f"{verb} {count(len(numbers), 'row')}"
    return Proposal(label, [Change(number, verb, reason) for number in numbers])


def propose_edit(row: int, record: Record, reason: str = "") -> Proposal:
    try:
        decode(encode(record))
    except (RowError, TypeError, ValueError) as error:
        raise InputError(f"The edit of row {row:,} cannot be saved: {error}.") from None
    return Proposal(f"edit row {row:,}", [Change(row, Verb.EDIT, reason, record)])
