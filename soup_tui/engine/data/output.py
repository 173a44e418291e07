"""Writes rows to a file whose suffix picks the container. Nothing is lost unless the user has allowed it."""

import contextlib
import gzip
import lzma
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain, islice
from pathlib import Path
from typing import Any, BinaryIO

from soup_tui.engine.data import containers
from soup_tui.engine.data.containers import Line, Target
from soup_tui.engine.data.dataset import Dataset
from soup_tui.engine.data.records import Lenient, encode
from soup_tui.engine.data.row import Batch, Row, one_line
from soup_tui.engine.errors import InputError
from soup_tui.engine.files import check_output, is_writable, staged
from soup_tui.engine.findings import Finding, Issue, Tally, worst_first
from soup_tui.engine.options import option
from soup_tui.engine.result import Result
from soup_tui.engine.text import count
from soup_tui.engine.work.progress import Progress

LOSS = "loss"
# Some rows as lines, and what there is to say about them.
Piece = tuple[list[Line], Tally]
_ROWS_PER_PIECE = 1024


@dataclass(frozen=True, kw_only=True)
class WriteOptions:
    force: bool = option("Replace the output if it exists.", False, short="-f")
    allow_loss: bool = option("Write even if the output cannot hold everything.", False)


def output_option(default: str = "") -> Any:
    about = "The file to write; its suffix picks the container."
    if default:
        return option(f"{about} By default, {default}.", None, short="-o", aliases=("--out",))
    return option(about, short="-o", aliases=("--out",))


@dataclass(frozen=True, kw_only=True)
class Written(Result):
    """With a loss that was not allowed, nothing is written and the gate fails."""

    written: int
    output: str | None


def beside(data: Dataset, tag: str) -> Path:
    """A default output: beside the input if that can be written to, or else in the current folder."""
    given = Path(data.names[0] if data.names else data.name)
    stem = (
        "data"
        if not given.name.strip("*.") or "*" in given.name
        else data.source.parts[0].origin.name
        if given.name == "-"
        else given.name
    )
    stem = Path(
        stem.removesuffix(Path(stem).suffix) if Path(stem).suffix in containers.COMPRESSIONS else stem
    ).stem
    is_local = data.source.parts[0].origin.home and given.parent.is_dir() and is_writable(given.parent)
    return (given.parent if is_local else Path()) / f"{stem}{tag}.jsonl"


def check_target(data: Dataset | None, path: Path, options: WriteOptions) -> None:
    """Refuse a bad output before any work is done."""
    check_report(data, path, force=options.force)
    if not (container := containers.for_name(path.name)) or not container.write:
        suffixes = ", ".join(each.suffixes[0] for each in containers.all_containers() if each.write)
        raise InputError(f"The output {path} must end in one of {suffixes}.")


def check_report(data: Dataset | None, path: Path | None, *, force: bool) -> None:
    if path and data is not None and data.is_source(path):
        raise InputError(f"{path} is the source, which is never written; name another output.")
    if path:
        check_output(path, force=force)


def copy_row(row: Row, tally: Tally) -> list[Line]:
    """The row as strict JSON, in its own bytes wherever those are."""
    if row.record is None:
        tally.add(row.number, [row.issues[0]._replace(reason=f"left out, as {row.issues[0].reason}")])
        return []
    if isinstance(row.record, Lenient) and row.record.had_constant:
        tally.add(row.number, [Issue("not_a_number", "NaN or Infinity was written as null", False)])
        return [(row.number, encode(row.record))]
    tally.add(row.number, ())
    return [(row.number, one_line(row.raw))]


RowWriter = Callable[[Row, Tally], list[Line]]


def as_piece(write_row: RowWriter, rows: Iterable[Row]) -> Piece:
    tally = Tally()
    return [line for row in rows for line in write_row(row, tally)], tally


def copy_batch(batch: Batch, without: Collection[int] = ()) -> Piece:
    """The curated rows, less those with these numbers. Plain rows need no decoding to be known as JSON."""
    (plain, others), raws, tally = batch.decoded(), batch.raws(), Tally()
    raws = raws if batch.slice.extent.one_per_line else list(map(one_line, raws))
    rows = zip(batch.slice.numbers, raws, plain, strict=True)
    lines = [(number, raw) for number, raw, struct in rows if struct is not None and number not in without]
    tally.rows = len(lines)
    # A row that is parsed from a block has lost its padding, and a copy keeps that.
    odd = (batch.row(index, raws[index]) for index, row in others.items() if row.number not in without)
    return sorted(
        [*lines, *(line for row in odd for line in copy_row(row, tally))]
    ) if others else lines, tally


def in_order(data: Dataset, progress: Progress, without: Collection[int] = ()) -> Iterator[Piece]:
    for batch in data.batches(progress):
        yield copy_batch(batch, without)
        progress.update("writing", batch.done, 1)


def at_positions(
    data: Dataset, positions: Any, progress: Progress, write_row: RowWriter = copy_row
) -> Iterator[Piece]:
    rows = (data.row_at(int(position)) for position in positions)
    for done in range(0, len(positions), _ROWS_PER_PIECE):
        progress.update("writing", done, len(positions))
        yield as_piece(write_row, islice(rows, _ROWS_PER_PIECE))


def of_lines(lines: Iterable[bytes]) -> Iterator[Piece]:
    """Rows that were made, and so have no numbers but their places."""
    numbered = enumerate(lines, 1)
    while piece := list(islice(numbered, _ROWS_PER_PIECE)):
        (tally := Tally()).rows = len(piece)
        yield piece, tally


class _RefusedError(Exception):
    """Unwinds the staged files."""


def write(data: Dataset | None, outputs: Mapping[Path, Iterable[Piece]], options: WriteOptions) -> Written:
    """Write all the outputs, or none."""
    for path in outputs:
        check_target(data, path, options)
    total, losses, written = Tally(), Tally(), dict.fromkeys(outputs, 0)

    def pieces(path: Path) -> Iterator[list[Line]]:
        for piece, tally in outputs[path]:
            total.merge(tally)
            written[path] += len(piece)
            yield piece

    def findings() -> list[Finding]:
        return worst_first(replace(each, fix=None) for each in (*total.findings(), *losses.findings()))

    try:
        with contextlib.ExitStack() as stack:
            for path in outputs:
                container = containers.for_name(path.name)
                assert container and container.write
                schema = data.source.parts[0].schema() if container.schema and data is not None else None
                with _packed(stack.enter_context(staged(path)), path) as file:
                    container.write(chain.from_iterable(pieces(path)), Target(file, losses, schema))
            if not options.allow_loss and (
                lossy := {row for f in findings() if f.check == LOSS for row in f.rows}
            ):
                raise _RefusedError
    except _RefusedError:
        summary = (
            f"Nothing was written, as {count(len(lossy), 'row')} would lose something; "
            "--allow-loss writes anyway."
        )
        return Written(
            rows=total.rows, summary=summary, findings=findings(), passed=False, written=0, output=None
        )
    left_out = len({row for each in findings() if "left out, as" in each.message for row in each.rows})
    summary = "Wrote " + ", ".join(f"{count(rows, 'row')} to {path}" for path, rows in written.items())
    return Written(
        rows=total.rows,
        summary=summary + (f", leaving out {count(left_out, 'row')}." if left_out else "."),
        findings=findings(),
        written=sum(written.values()),
        output=", ".join(map(str, outputs)),
    )


@contextlib.contextmanager
def _packed(file: BinaryIO, path: Path) -> Iterator[Any]:
    packers: dict[str, Callable[[], Any]] = {
        ".gz": partial(gzip.GzipFile, "", "wb", 6, file, 0),
        ".xz": partial(lzma.LZMAFile, file, "wb"),
        ".zst": partial(_zstd, file),
        ".zstd": partial(_zstd, file),
    }
    with packers.get(path.suffix.lower(), partial(contextlib.nullcontext, file))() as packed:
        yield packed
    file.flush()


def _zstd(file: BinaryIO) -> Any:
    import os

    import pyarrow as pa

    # Arrow closes what it wraps, and the staged file must outlive that.
    return pa.CompressedOutputStream(os.fdopen(os.dup(file.fileno()), "wb"), "zstd")
