"""`data merge`: join several datasets into one file."""

from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np

from soup_tui.engine.command.files.source_column import check_is_metadata, source_labels, with_source
from soup_tui.engine.command.operation import Operation
from soup_tui.engine.core.errors import InputError
from soup_tui.engine.core.findings import Tally
from soup_tui.engine.core.options import option
from soup_tui.engine.core.progress import Progress
from soup_tui.engine.core.records import decode
from soup_tui.engine.core.wording import option_name
from soup_tui.engine.data.conversion import convert_row, target_format
from soup_tui.engine.data.dataset import Dataset
from soup_tui.engine.data.output import WriteOptions, Written, check_target, write
from soup_tui.engine.data.output_chunks import RowWriter, as_piece, at_positions, copy_row
from soup_tui.engine.data.row import Row
from soup_tui.engine.formats.builtin import Format
from soup_tui.engine.formats.reader import Reader
from soup_tui.engine.storage.file_types import Line


@dataclass(frozen=True, kw_only=True)
class _MergeFields:
    output: Path = option(
        "The file to write.",
        Path("merged.jsonl"),
        short="-o",
        aliases=("--out",),
        role="output",
        purpose="main_output",
    )
    shuffle: bool = option("Write the rows in a random order.", False)
    seed: int = option("The random seed for shuffling.", 0, minimum=0)
    to: str | None = option("The format to write; by default, the first file's.", None)
    source_column: str | None = option("Add a column of this name, with the name of each row's source.", None)


@dataclass(frozen=True, kw_only=True)
class MergeOptions(WriteOptions, _MergeFields):
    pass


def _merge_row(
    readers: tuple[tuple[int, Reader], ...], target: Format | None, row: Row, tally: Tally
) -> list[Line]:
    """Copy or convert a row. `readers` has each file's reader, after the position of its first row."""
    reader = next(reader for start, reader in reversed(readers) if start <= row.position)
    is_in_target_format = reader.format == target and not reader.mapping
    if target is None or is_in_target_format or row.record is None:
        return copy_row(row, tally)
    return convert_row(target, Row(row.position, row.number, row.raw, reader), tally)


def _labelled_row(
    write_row: RowWriter, column: str, labels: tuple[tuple[int, str], ...], row: Row, tally: Tally
) -> list[Line]:
    """Write a row with its source's label. `labels` has each file's, after the position of its first row."""
    label = next(label for start, label in reversed(labels) if start <= row.position)
    return [(number, with_source(line, column, label)) for number, line in write_row(row, tally)]


def _with_source_column(
    write_row: RowWriter, column: str, data: Dataset, files: dict[int, Dataset]
) -> RowWriter:
    for start in files:
        for _, line in write_row(data.row_at(start), Tally()):
            check_is_metadata(column, decode(line))
    labels = source_labels([each.origins[0] for each in files.values()])
    return partial(_labelled_row, write_row, column, tuple(zip(files, labels, strict=True)))


def _common_format(files: list[Dataset], requested: str | None) -> Format | None:
    """The format to convert every file to, or None if their rows can be copied as they are."""
    first = files[0]
    are_alike = all(
        each.format == first.format and each.reader.mapping == first.reader.mapping for each in files
    )
    if are_alike and not requested:
        return None
    first_format = first.require_format()
    target = None
    for each in files:
        own_format = each.require_format()
        if not requested and own_format.kind is not first_format.kind:
            raise InputError(
                f"{first.name} holds {first_format.kind} rows and {each.name} {own_format.kind} rows. "
                f"Use {option_name('to')} to name a format to convert both to."
            )
        # This also refuses a file that cannot be converted.
        target = target_format(requested or first_format.name, own_format)
    return target


@Operation
def merge(data: Dataset, options: MergeOptions, progress: Progress) -> Written:
    """Each file's own curation decisions apply. Rows in another format are converted, and a conversion
    that would lose something is refused unless the loss is allowed.
    """
    check_target(data, options.output, options)
    data.load(progress)
    files = data.by_file()
    readers = tuple((start, each.reader) for start, each in files.items())
    write_row: RowWriter = partial(_merge_row, readers, _common_format(list(files.values()), options.to))
    if options.source_column:
        write_row = _with_source_column(write_row, options.source_column, data, files)
    if options.shuffle:
        positions = np.setdiff1d(np.arange(len(data.index)), data.journal.dropped, assume_unique=True)
        np.random.default_rng(options.seed).shuffle(positions)
        chunks = at_positions(data, positions, progress, write_row)
    else:
        chunks = data.map(partial(as_piece, write_row), "merging", progress)
    return write(data, {options.output: chunks}, options)
