"""Dataset: source files and their journal, read as one lazy sequence."""

import hashlib
import operator
import os
import shlex
import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar, overload

from soup_tui.engine.core.decision import Proposal, State
from soup_tui.engine.core.errors import GateError, InputError
from soup_tui.engine.core.notebook_output import as_html
from soup_tui.engine.core.options import as_flags, build
from soup_tui.engine.core.output_guard import STANDARD_INPUT, guarding
from soup_tui.engine.core.permissions import Audience
from soup_tui.engine.core.progress import SILENT, Progress
from soup_tui.engine.core.records import Record, original_text
from soup_tui.engine.core.text import clip, count
from soup_tui.engine.curation.dataset_journal import DatasetJournal
from soup_tui.engine.curation.identity import ExampleHasher, Reading
from soup_tui.engine.curation.location import Location
from soup_tui.engine.data import format_detection, table_export
from soup_tui.engine.data.curated_view import curated_batch, prepare_for_saving
from soup_tui.engine.data.dataset_record import DatasetRecord, shared_reader
from soup_tui.engine.data.edited_shape import EditedShape, schema_after
from soup_tui.engine.data.encoding_advice import advice_on_rows
from soup_tui.engine.data.locating.in_memory import in_memory
from soup_tui.engine.data.locating.locate import locate
from soup_tui.engine.data.proposals import propose_relink
from soup_tui.engine.data.row import Batch, Row
from soup_tui.engine.data.row_decisions import RowDecisions
from soup_tui.engine.data.row_index import RowIndex
from soup_tui.engine.data.unmatched_message import stale_transform_message, unmatched_message
from soup_tui.engine.formats.builtin import Format
from soup_tui.engine.formats.column_mapping import only_adjusts
from soup_tui.engine.formats.reader import KINDS_THAT_BECOME_CHATS, Reader
from soup_tui.engine.runtime.batch_map import batch_map
from soup_tui.engine.storage.open_options import OpenOptions
from soup_tui.engine.storage.origins import Origin, Table
from soup_tui.engine.storage.slices import Slice, SourceChangedError
from soup_tui.engine.storage.source import SLICE_ROWS, Source

if TYPE_CHECKING:
    import datasets
    import pandas
    import polars
    import pyarrow

    from soup_tui.engine.curation.unmatched import Unmatched
    from soup_tui.engine.data.bulk_changes import Transformed

R = TypeVar("R")
# The names of some computed columns, True for all that are stored, or False for none.
ColumnChoice = bool | str | Sequence[str]

_MAX_EXCERPT_CHARACTERS = 40
_ROWS_FOR_ENCODING = 200


def open_dataset(source: object, **options: object) -> "Dataset":
    """Open a dataset's curated view, without reading all of it.

    `source` is a path, folder, glob, URI or Hub name, a list of those, a table, or a list of dicts.
    The keywords are the flags that commands take, such as format, map, raw and split.
    """
    mapping = options.get("map")
    if isinstance(mapping, Mapping):
        options["map"] = [
            f"{meaning}={column}"
            for meaning, columns in mapping.items()
            for column in (columns if isinstance(columns, list | tuple) else [columns])
        ]
    open_options = build(OpenOptions, options)
    names = source if isinstance(source, list | tuple) else [source]
    paths = [os.fspath(name) for name in names if isinstance(name, str | os.PathLike)]
    if paths and len(paths) == len(names):
        return Dataset(paths, open_options)
    is_reading_given = open_options.map or open_options.format != "auto"
    reader = None if is_reading_given else shared_reader(names)
    return Dataset((), open_options, [in_memory(source, open_options.workspace)], reader)


def _display_name(names: Sequence[str], origins: Sequence[Origin]) -> str:
    is_named = names and names[0] != "-"
    first = (Path(names[0]).absolute().name or names[0]) if is_named else origins[0].name
    return first if len(names) < 2 else f"{first} and {len(names) - 1} more"


class Dataset(RowDecisions):
    """A lazy, random-access sequence of records, seen through the journal of decisions about them.

    `len`, indexing and iteration give the curated view: dropped rows are gone and edits are applied.
    A line that is not a JSON object is given as its Row, which holds the bytes and the reason.

    A row number counts source rows from 1, and a position from 0; both include dropped rows. `index`
    converts between them, and `journal` has what has been decided.
    """

    def __init__(
        self,
        names: Sequence[str],
        options: OpenOptions,
        origins: Sequence[Origin] | None = None,
        reader: Reader | None = None,
        notes: Sequence[str] = (),
    ) -> None:
        """Open `names`, or the `origins` that were already found for them, with `notes` on that search."""
        self.names = tuple(names)
        self.options = options
        self.file_notes = list(notes)
        origins = origins or locate(names, options, self.file_notes)
        self.name = _display_name(names, origins)
        self._open(origins)
        self.reader = reader or Reader()
        if not reader:
            self._detect_format()

    def _open(self, origins: Sequence[Origin]) -> None:
        self._source = Source(self.name, origins, self.options)
        self._locations = [Location(origin, self.options.workspace) for origin in origins]
        locations = () if self.options.raw else self._locations
        self.journal = DatasetJournal(self._source, locations, self.options, self._get_reading)
        # The journal version that was last searched for unmatched decisions, and what was found.
        self._unmatched: tuple[object, list[Unmatched]] = None, []
        # The same for the format and the columns that edits have given the rows.
        self._shape: tuple[object, EditedShape] = None, EditedShape(self)

    def _get_reading(self) -> tuple[ExampleHasher, Reading]:
        columns = format_detection.column_names(self.sample())
        reading = Reading.of(self.reader, columns, among_others=len(self._source.parts) > 1)
        return ExampleHasher(self.reader), reading

    def _detect_format(self) -> None:
        mapping = format_detection.find_mapping(self.options, self._locations[0])
        sample = self.sample()
        if not sample:
            first = self.row_at(0)
            excerpt = clip(original_text(first.raw).strip(), _MAX_EXCERPT_CHARACTERS)
            message = f"{self.name} holds no rows that can be read: in “{excerpt}”, {first.issues[0].reason}."
            raise InputError(f"{message} {self.encoding_advice()}".strip())
        if only_adjusts(mapping):
            converted = format_detection.open_as_other_rows(self.origins, sample, self.options)
            if converted:
                self._open([converted])
                sample = self.sample() or [{"messages": []}]
        self.reader = format_detection.detect_reader(sample, mapping, self.options)
        if self.options.map:
            format_detection.save_mapping(mapping, self._locations)

    # Files and format

    @property
    def index(self) -> RowIndex:
        return self._source

    @property
    def origins(self) -> list[Origin]:
        """The files or tables that the rows come from, in order."""
        return [part.origin for part in self._source.parts]

    @property
    def files(self) -> list[Path]:
        """The local files that the dataset is read from."""
        paths = [path for origin in self.origins for path in origin.paths]
        return [*paths, STANDARD_INPUT] if "-" in self.names else paths

    @cached_property
    def audience(self) -> Audience:
        """Who may read the files that are made from this dataset."""
        with guarding(self.files) as guard:
            return guard.audience

    @property
    def format(self) -> Format | None:
        """The rows' format, which edits may have given to most rows of a table or of a file of text."""
        own = self.reader.format
        if (own and own.kind not in KINDS_THAT_BECOME_CHATS) or self.options.format == "none":
            return own
        return self._edited_shape.format

    @property
    def _edited_shape(self) -> EditedShape:
        state = self.journal.version, self._source.is_complete
        if self._shape[0] != state:
            self._shape = state, EditedShape(self)
        return self._shape[1]

    def require_format(self) -> Format:
        """Return the format, or raise an error that says how to map the columns."""
        self.journal.refresh()
        if self.format is None:
            raise format_detection.unknown_format_error(self.name, self.sample())
        return self.format

    @property
    def columns(self) -> list[str]:
        """The column names that occur in a sample of the records, after their edits."""
        return self._edited_shape.columns(format_detection.column_names(self.sample()))

    def encoding_advice(self, unreadable: Iterable[int] = ()) -> str:
        """Return how to read the file if its first rows, or those with these numbers, are not UTF-8."""
        numbers = sorted(unreadable)[:_ROWS_FOR_ENCODING]
        source = self._source
        # Files of one dataset may differ in encoding, so the first rows are those of the file at fault.
        start = source.starts[source.part_of(source.position(numbers[0]))] if numbers else 0
        first_rows = next(source.slices(start, start + _ROWS_FOR_ENCODING)).read()
        others = (self._row_by_number(number).raw for number in numbers)
        return advice_on_rows(dict.fromkeys([*first_rows, *others]), self.options.encoding)

    def arrow_schema(self) -> "pyarrow.Schema | None":
        """Return the column types of the first file, if it is a table that has them."""
        schema = self._source.parts[0].schema()
        return schema and schema_after(schema, self._edited_shape.edits)

    def shell_words(self) -> list[str]:
        """Return the quoted arguments and flags with which a command would open this view."""
        names = (f"./{name}" if name.startswith("-") and name != "-" else name for name in self.names)
        return [*map(shlex.quote, names), *as_flags(self.options)]

    def by_file(self) -> "dict[int, Dataset]":
        """Open each file that has rows as a dataset with its own format, keyed by its first position here."""
        self._source.scan()
        return {
            start: Dataset([part.origin.name], self.options, [part.origin])
            for start, part in zip(self._source.starts, self._source.parts, strict=True)
            if len(part)
        }

    def reopened(self, **changes: Any) -> "Dataset":
        """Open the same names again, as the files are now, with these changes to the options."""
        # Only local files are located again. Standard input or a table cannot be read a second time.
        origins = None if all(origin.home for origin in self.origins) else self.origins
        return Dataset(self.names, replace(self.options, **changes), origins)

    # Reading rows

    def load(self, progress: Progress = SILENT) -> None:
        """Finish indexing the files, and read the journal's latest decisions."""
        self._source.scan(progress)
        self.journal.refresh(progress)

    def __len__(self) -> int:
        self.load()
        return len(self._source) - len(self.journal.dropped)

    @overload
    def __getitem__(self, index: int) -> Record | Row: ...
    @overload
    def __getitem__(self, index: slice) -> list[Record | Row]: ...
    def __getitem__(self, index: int | slice) -> Record | Row | list[Record | Row]:
        if isinstance(index, slice):
            return [self[item] for item in range(len(self))[index]]
        self.journal.refresh()
        from_start = operator.index(index)
        if from_start < 0:
            from_start += len(self)
        position = self.journal.position_of_kept(from_start)
        if from_start < 0 or not self._source.reach(position + 1):
            raise IndexError(f"{self.name} has {count(len(self), 'row')}, so no index {index}")
        return self.row_at(position).as_item()

    def __iter__(self) -> Iterator[Record | Row]:
        if unmatched := self.unmatched():
            warnings.warn(self._unmatched_message(unmatched), stacklevel=2)
        if message := stale_transform_message(self.name, self.journal, SILENT):
            warnings.warn(message, stacklevel=2)
        return (row.as_item() for row in self.rows())

    def rows(self, progress: Progress = SILENT) -> Iterator[Row]:
        """Yield the rows of the curated view."""
        for batch in self.batches(progress):
            yield from batch
            progress.update("reading", batch.done, 1)

    def records(self) -> Iterator[Record]:
        """Yield the curated rows that are JSON objects. Others are left out, with a warning."""
        return (DatasetRecord(row.record or {}, row.reader, row.folder) for row in self._object_rows())

    def _object_rows(self) -> Iterator[Row]:
        broken = []
        for row in self.rows():
            if row.record is None:
                broken.append(row.number)
            else:
                yield row
        if broken:
            message = f"Left out {count(len(broken), 'broken row')} of {self.name}, first row {broken[0]}."
            warnings.warn(message, stacklevel=3)

    def row(self, number: int) -> Row:
        """Return the row with this number, even if it is dropped."""
        self.journal.refresh()
        return self._row_by_number(number)

    def _row_by_number(self, number: int) -> Row:
        return self.row_at(self._source.position(number))

    def row_at(self, position: int) -> Row:
        """Return the row at this position, even if it is dropped. This does not refresh the journal."""
        self._source.reach(position + 1)
        return next(self._batch(self._source.slice(position, position + 1)).with_dropped())

    def batches(
        self, progress: Progress = SILENT, rows: int = SLICE_ROWS, *, stop: int | None = None
    ) -> Iterator[Batch]:
        """Return the rows before position `stop`, or all rows, in batches of up to `rows`."""
        self.journal.refresh(progress)
        return map(self._batch, self._source.slices(0, stop, rows))

    def _batch(self, rows: Slice) -> Batch:
        return curated_batch(rows, self.reader, self.journal)

    def map(
        self, function: Callable[[Batch], R], stage: str, progress: Progress = SILENT, *, cost: float = 1
    ) -> Iterator[R]:
        """Call a function on every batch, in parallel if that pays, and yield the results in order.

        `cost` is the work on one row, as a multiple of the work of reading it.
        """
        return batch_map(function, self.batches(progress), cost * self._source.size, stage, progress)

    def content_digest(self, progress: Progress = SILENT) -> str:
        """Return a hash of the curated rows and how they are read, wherever their files are."""
        digest = hashlib.sha256(repr((self.format and self.format.name, self.reader.mapping)).encode())
        for row in self.rows(progress):
            digest.update(row.raw + b"\n")
        return digest.hexdigest()

    def decisions_digest(self) -> str:
        """Return a hash of the drops and edits that are in force."""
        self.journal.refresh()
        digest = hashlib.sha256(self.journal.dropped.tobytes())
        edited = self.journal.positions_in(State.EDITED)
        for rows in self._source.slices(0, int(edited.max(initial=-1)) + 1):
            first, stop = edited.searchsorted((rows.start, rows.start + len(rows.numbers)))
            if first < stop:
                raws = self._batch(rows).raws()
                for position in edited[first:stop].tolist():
                    digest.update(b"%d %b\n" % (position, raws[position - rows.start]))
        return digest.hexdigest()

    # Samples

    def sample(self) -> list[Record]:
        """Return the source records from which the format is detected."""
        return format_detection.sample_records(self._source)

    def spread(self, rows: int) -> Iterator[Row]:
        """Return about this many rows, dropped or not, evenly spaced over those indexed so far."""
        self._source.reach(rows)
        stride = max(len(self._source) // rows, 1)
        return map(self.row_at, range(0, len(self._source), stride))

    def spread_batches(self, rows: int, run: int = 25) -> Iterator[Batch]:
        """Return about this many rows in evenly spaced batches of `run`, which are far quicker to read."""
        stride = max(len(self._source) * run // rows, run)
        starts = range(0, len(self._source), stride)
        return (self._batch(next(self._source.slices(start, start + run))) for start in starts)

    def evenly(self, rows: int) -> Iterator[Row]:
        """Return this many curated rows, evenly spaced from the first to the last."""
        total = len(self)
        indexes: Iterable[int] = range(total)
        if rows < total:
            indexes = dict.fromkeys(step * (total - 1) // max(rows - 1, 1) for step in range(rows))
        return (self.row_at(self.journal.position_of_kept(index)) for index in indexes)

    # Decisions. Those about particular rows are in RowDecisions.

    def apply(self, proposal: Proposal, progress: Progress = SILENT, *, quickly: bool = False) -> None:
        """Save a proposal's changes. `quickly` leaves the work that needs a scan to `journal.settle`."""
        self.journal.refresh(progress)
        prepared = prepare_for_saving(proposal, self._row_by_number, progress)
        self.journal.decide(prepared, progress, quickly=quickly)

    def transform(
        self,
        function: Callable[[Record], object],
        *,
        output: str | os.PathLike[str] | None = None,
        force: bool = False,
    ) -> "Transformed":
        """Change each row with a function that returns a record, several records, or None to drop the row.

        The changes are one undo step or, with `output`, go to that file and leave this dataset as it is.
        """
        from soup_tui.engine.data.bulk_function import transform_with

        return transform_with(self, function, output=output, force=force)

    # Decisions that have lost their rows

    def unmatched(self, progress: Progress = SILENT) -> "list[Unmatched]":
        """Return the drops and edits that lost their rows in a change to the file, and may still apply."""
        self.journal.refresh(progress)
        if not self.journal.has_relocated_decisions:
            return []
        from soup_tui.engine.curation.unmatched import find_unmatched

        version = self.journal.version
        if self._unmatched[0] != version:
            self._unmatched = version, find_unmatched(self.journal, progress)
        return self._unmatched[1]

    def relink(
        self, unmatched: "Sequence[Unmatched]", progress: Progress = SILENT, *, dismiss: bool = False
    ) -> None:
        """Apply each unmatched decision to its likely row or, with `dismiss`, to none, as one undo step."""
        dismissed = [(item.file_journal, item.stored) for item in unmatched]
        self.journal.decide(propose_relink(unmatched, dismiss=dismiss), progress, dismissed=dismissed)

    def require_matched(self, progress: Progress = SILENT) -> None:
        """Raise a GateError if a row may have lost its drop or redaction. Call this before rows are used."""
        for origin in self.origins:
            origin.require_matched(self.options)
        self.journal.search_thoroughly(progress)
        if unmatched := self.unmatched(progress):
            raise GateError(self._unmatched_message(unmatched))
        if message := stale_transform_message(self.name, self.journal, progress):
            raise GateError(message)

    def _unmatched_message(self, unmatched: "Sequence[Unmatched]") -> str:
        can_reopen = self.names and "-" not in self.names
        return unmatched_message(self.name, unmatched, self.shell_words() if can_reopen else ())

    # Conversion to other objects

    def _table(self, columns: ColumnChoice, *, reasons: bool, class_numbers: bool = False) -> "pyarrow.Table":
        from soup_tui.engine.data.chosen_columns import ChosenColumns, as_names

        self.require_matched()
        chosen = ChosenColumns(self, as_names(columns), reasons=reasons)
        return table_export.arrow_table(
            self._object_rows, self.arrow_schema(), chosen, class_numbers=class_numbers
        )

    def to_polars(self, *, columns: ColumnChoice = True, reasons: bool = False) -> "polars.DataFrame":
        """Return the curated view, with its saved columns and any verdicts and tags after its fields.

        `columns` names the computed columns to have instead, or is False for none. `reasons` adds their
        reasons and quotes. A column gets a leading underscore if a field has its name.
        """
        return table_export.polars_frame(self._table(columns, reasons=reasons))

    def to_pandas(self, *, columns: ColumnChoice = True, reasons: bool = False) -> "pandas.DataFrame":
        """Return what `to_polars` does, as a pandas frame."""
        return table_export.pandas_frame(self._table(columns, reasons=reasons))

    def to_arrow(self, *, columns: ColumnChoice = False, reasons: bool = False) -> "pyarrow.Table":
        """Return the curated view as a table, with any computed `columns` as in `to_polars`.

        Values that no Arrow type holds unchanged are stored as JSON.
        """
        return self._table(columns, reasons=reasons)

    def to_hf(self, *, columns: ColumnChoice = False, reasons: bool = False) -> "datasets.Dataset":
        """Return what `to_arrow` does, as a Hugging Face dataset."""
        return table_export.hf_dataset(self._table(columns, reasons=reasons, class_numbers=True))

    def __reduce__(self) -> tuple[object, ...]:
        origins = self.origins
        if any(isinstance(origin, Table) for origin in origins):
            self._source.scan()
        if self._source.has_changed():
            raise SourceChangedError(f"{self.name} changed on disk since it was opened. Open it again.")
        return Dataset, (self.names, self.options, origins, self.reader)

    _repr_html_ = as_html

    def __repr__(self) -> str:
        format_name = self.format.name if self.format else "no format"
        return f"<Dataset {self.name}: {format_name}, {count(len(self), 'row')}>"
