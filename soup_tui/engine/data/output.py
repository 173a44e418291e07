"""Writes rows to a file whose suffix picks the file type. Nothing is lost unless the user has allowed it."""

import bz2
import contextlib
import gzip
import lzma
import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, Any, BinaryIO

from soup_tui.engine.core.errors import InputError
from soup_tui.engine.core.files import is_writable, open_named
from soup_tui.engine.core.findings import Finding, Tally, worst_first
from soup_tui.engine.core.options import option
from soup_tui.engine.core.output_guard import claim, guarding
from soup_tui.engine.core.records import Record
from soup_tui.engine.core.result import Result
from soup_tui.engine.core.staging import Staging
from soup_tui.engine.core.text import count
from soup_tui.engine.data.data_loss import refusal, unreadable_rows
from soup_tui.engine.data.dataset import Dataset
from soup_tui.engine.data.edited_shape import schema_after
from soup_tui.engine.data.history.recording import note_input, note_outputs
from soup_tui.engine.data.output_chunks import Piece
from soup_tui.engine.storage import file_types
from soup_tui.engine.storage.file_types import Line, Target

if TYPE_CHECKING:
    import pyarrow


@dataclass(frozen=True, kw_only=True)
class WriteOptions:
    force: bool = option("Replace the output if it exists.", False, short="-f", purpose="overwrite")
    allow_loss: bool = option(
        "Write even if some rows cannot be read, or the output cannot hold everything.", False
    )


def output_option(default: str = "") -> Any:
    """Declare the `output` option. It is required unless `default` describes where the output goes."""
    help_text = "The file to write; its suffix picks the file type."
    if default:
        return option(
            f"{help_text} By default, {default}.",
            None,
            short="-o",
            aliases=("--out",),
            role="output",
            purpose="main_output",
        )
    return option(help_text, short="-o", aliases=("--out",), role="output", purpose="main_output")


@dataclass(frozen=True, kw_only=True)
class Written(Result):
    """The result of writing rows. After a loss that was not allowed, nothing is written and `passed` is
    false.
    """

    written: int
    output: str | None

    def __repr__(self) -> str:
        return f"<Written: {self.summary}>"


def beside(data: Dataset, tag: str) -> Path:
    """Return a default output path: the input's stem with `tag` added, as JSONL.

    It is beside the input if that folder is writable, and otherwise in the current folder.
    """
    source = Path(data.names[0] if data.names else data.name)
    if not source.name.strip("*.") or "*" in source.name:
        name = "data"
    elif source.name == "-":
        name = data.origins[0].name
    else:
        name = source.name
    suffix = Path(name).suffix
    if suffix in file_types.COMPRESSIONS:
        name = name.removesuffix(suffix)
    is_local = data.origins[0].home and source.parent.is_dir() and is_writable(source.parent)
    folder = source.parent if is_local else Path()
    return folder / f"{Path(name).stem}{tag}.jsonl"


def check_target(data: Dataset | None, path: Path, options: WriteOptions) -> None:
    """Raise, before any work is done, if the output cannot be written or the rows may not be exported."""
    claim(path, force=options.force)
    container = file_types.for_name(path.name)
    if not container or not container.write:
        suffixes = ", ".join(known.suffixes[0] for known in file_types.all_containers() if known.write)
        raise InputError(f"The output {path} must end in one of {suffixes}.")
    if data is not None:
        data.require_matched()
        note_input(data)


class _RefusedError(Exception):
    """Raised inside `write` to discard the staged files."""


def write(
    data: Dataset | None,
    outputs: Mapping[Path, Iterable[Piece]],
    options: WriteOptions,
    *,
    obsolete: Sequence[Path] = (),
    finish: Callable[[Staging, dict[Path, int]], None] | None = None,
    edits: Sequence[tuple[Record, Record]] = (),
) -> Written:
    """Write all the outputs and remove the `obsolete` files of an earlier set, or do nothing.

    `finish` may add files to the set, such as a manifest. It gets the number of rows in each output.
    `edits` is a sample of records before and after any change to them, from which column types follow.
    """
    total = Tally()
    losses = Tally()
    written = dict.fromkeys(outputs, 0)

    def chunks(path: Path) -> Iterator[list[Line]]:
        for chunk, tally in outputs[path]:
            total.merge(tally)
            written[path] += len(chunk)
            yield chunk

    def findings() -> list[Finding]:
        return worst_first(replace(finding, fix=None) for finding in (*total.findings(), *losses.findings()))

    try:
        with guarding([] if data is None else data.files), Staging() as staging:
            for path in outputs:
                check_target(data, path, options)
            claim(*obsolete, force=options.force)
            for path in obsolete:
                staging.remove(path)
            for path in outputs:
                container = file_types.for_name(path.name)
                assert container and container.write
                schema = data.arrow_schema() if container.schema and data is not None else None
                schema = schema and schema_after(schema, edits)
                with _compressed(staging.open(path, holds_rows=True), path) as file:
                    container.write(chain.from_iterable(chunks(path)), Target(file, losses, schema))
            # A filter or a sample never comes across the rows that it could not read.
            if data is not None and total.rows + total.passed_over < len(data):
                losses.merge(unreadable_rows(data, without=total.left_out))
            summary = "" if options.allow_loss else refusal(total, losses)
            if summary:
                raise _RefusedError
            if finish:
                finish(staging, written)
    except _RefusedError:
        if data is not None:
            summary = f"{summary} {data.encoding_advice(total.unreadable | losses.unreadable)}".strip()
        return Written(
            rows=total.rows, summary=summary, findings=findings(), passed=False, written=0, output=None
        )
    note_outputs([] if data is None else [data], written)
    left_out = len(total.left_out | losses.left_out)
    summary = "Wrote " + ", ".join(f"{count(rows, 'row')} to {path}" for path, rows in written.items())
    return Written(
        rows=total.rows,
        summary=summary + (f", leaving out {count(left_out, 'row')}." if left_out else "."),
        findings=findings(),
        written=sum(written.values()),
        output=", ".join(map(str, outputs)),
    )


@contextlib.contextmanager
def _compressed(file: BinaryIO, path: Path) -> Iterator[BinaryIO]:
    """Wrap a file in the compression that the path's suffix names, if any."""
    compressors: dict[str, Callable[[], Any]] = {
        ".gz": partial(gzip.GzipFile, filename="", mode="wb", compresslevel=6, fileobj=file, mtime=0),
        ".xz": partial(lzma.LZMAFile, file, "wb"),
        ".bz2": partial(bz2.BZ2File, file, "wb"),
        ".zst": partial(_zstd, file, path),
        ".zstd": partial(_zstd, file, path),
    }
    with compressors.get(path.suffix.lower(), partial(contextlib.nullcontext, file))() as stream:
        yield stream
    file.flush()


def _zstd(file: BinaryIO, path: Path) -> "pyarrow.CompressedOutputStream":
    import pyarrow

    # Arrow closes what it wraps, and the staged file must outlive that.
    return pyarrow.CompressedOutputStream(open_named(os.dup(file.fileno()), path), "zstd")
