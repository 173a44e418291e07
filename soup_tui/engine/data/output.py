"""Writes rows to a file whose suffix picks the container."""

from collections.abc import Callable, Iterable
from pathlib import Path
from typing import BinaryIO

from soup_tui.engine.data.dataset import Dataset
from soup_tui.engine.data.records import Lenient, encode
from soup_tui.engine.data.row import Row
from soup_tui.engine.errors import InputError
from soup_tui.engine.files import check_output, staged
from soup_tui.engine.findings import Issue, Tally


def _write_lines(file: BinaryIO, lines: Iterable[bytes]) -> None:
    file.writelines(line + b"\n" for line in lines)


def _write_array(file: BinaryIO, lines: Iterable[bytes]) -> None:
    file.write(b"[")
    file.writelines((b",\n" if index else b"\n") + line.strip() for index, line in enumerate(lines))
    file.write(b"\n]\n")


_CONTAINERS: dict[str, Callable[[BinaryIO, Iterable[bytes]], None]] = {
    ".jsonl": _write_lines,
    ".ndjson": _write_lines,
    ".json": _write_array,
}


def check_target(data: Dataset, path: Path, *, force: bool) -> None:
    """Refuse a bad output before any work is done."""
    if path.exists() and path.samefile(data.source.path):
        raise InputError(f"{path} is the source, which is never written; name another output.")
    if path.suffix.lower() not in _CONTAINERS:
        raise InputError(f"The output {path} must end in one of {', '.join(_CONTAINERS)}.")
    check_output(path, force=force)


def write_rows(rows: Iterable[Row], path: Path) -> Tally:
    """Write strict JSON. The tally counts the rows written as usable, and names those left out or changed."""
    tally = Tally()

    def lines() -> Iterable[bytes]:
        for row in rows:
            if row.record is None:
                tally.add(row.number, [row.issues[0]._replace(reason=f"left out, as {row.issues[0].reason}")])
            elif isinstance(row.record, Lenient) and row.record.had_constant:
                tally.add(row.number, [Issue("not_a_number", "NaN or Infinity was written as null", False)])
                yield encode(row.record)
            else:
                tally.add(row.number, ())
                yield row.one_line()

    with staged(path) as file:
        _CONTAINERS[path.suffix.lower()](file, lines())
    return tally
