"""Records the running operation in the provenance of every file of rows that it writes.

`Operation.run` and each pipeline step open a recording, and `data.output.write` reports to it. So a command
needs no code for this, unless it has reasons to add with `note_changes`, or a model with `note_writer`.
"""

import time
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from soup_tui.engine.core.decision import Change, Verb
from soup_tui.engine.core.provenance import DataStep, Provenance
from soup_tui.engine.data.dataset import Dataset
from soup_tui.engine.data.history.changes import as_settings, short_text, summarized
from soup_tui.engine.data.history.snapshot import Snapshot
from soup_tui.engine.data.history.sources import input_files, listed, names_of, provenance_of_files
from soup_tui.engine.data.history.store import WrittenFile, save_provenance
from soup_tui.engine.storage.origins import fingerprint


class _Inputs(NamedTuple):
    provenance: Provenance
    names: tuple[str, ...]
    rows: int | None
    file_sizes: set[int]


@dataclass
class _Recording:
    operation: str
    values: Mapping[str, object]
    data: Dataset | None
    source_files: Sequence[Path]
    step_folder: Path | None
    snapshot: Snapshot | None = None
    changes: Counter[tuple[Verb, str]] = field(default_factory=Counter)
    written_by: str | None = None
    outputs: list[tuple[WrittenFile, int, _Inputs]] = field(default_factory=list)

    def snapshot_of(self, data: Dataset) -> Snapshot:
        if self.snapshot is None or self.snapshot.data is not data:
            self.snapshot = Snapshot(data)
        return self.snapshot

    def inputs(self, datasets: Sequence[Dataset]) -> _Inputs:
        if not datasets and self.data is not None:
            datasets = [self.data]
        if not datasets:
            files = input_files(self.source_files)
            return _Inputs(provenance_of_files(files), listed(names_of(files)), None, set())
        snapshots = list(map(self.snapshot_of, datasets))
        provenances, rows = zip(*(snapshot.count_rows() for snapshot in snapshots), strict=True)
        return _Inputs(
            Provenance.joined(provenances),
            listed(name for snapshot in snapshots for name in snapshot.names),
            sum(rows),
            {origin.size for snapshot in snapshots for origin in snapshot.data.origins},
        )

    def save(self) -> None:
        for file, rows, inputs in self.outputs:
            is_in_step_folder = file.path.parent == self.step_folder
            step = DataStep(
                id=fingerprint(file),
                operation=short_text(self.operation.replace("_", "-")),
                time=time.time(),
                inputs=inputs.names,
                output=short_text(file.path.parent.name if is_in_step_folder else file.path.name),
                settings=as_settings(self.values),
                rows_in=inputs.rows,
                rows_out=rows,
                changes=summarized(self.changes),
                written_by=self.written_by,
            )
            provenance = Provenance.joined([inputs.provenance], [step])
            save_provenance(file, provenance, may_equal_input=file.version.size in inputs.file_sizes)


_active = ContextVar[_Recording | None]("recording", default=None)


@contextmanager
def recording(
    operation: str,
    values: Mapping[str, object],
    data: Dataset | None = None,
    *,
    source_files: Sequence[Path] = (),
    step_folder: Path | None = None,
) -> Iterator[None]:
    """Record `operation`, with these option values, as the maker of the rows that are written inside.

    Their input is the dataset that `write` is given, or else `data`, or else the `source_files`. Files in a
    pipeline's `step_folder` are named after the step.
    """
    outer = _active.get()
    if outer and not step_folder:
        step_folder = outer.step_folder
    current = _Recording(operation, values, data, source_files, step_folder and step_folder.resolve())
    token = _active.set(current)
    try:
        yield
    finally:
        _active.reset(token)
        current.save()


def note_input(data: Dataset) -> None:
    """Say that this dataset is about to be read, so that decisions made from now on are not recorded."""
    if current := _active.get():
        current.data = data
        current.snapshot_of(data)


def note_changes(changes: Iterable[Change]) -> None:
    """Say why the rows that are written differ from those that were read."""
    if current := _active.get():
        current.changes.update((change.verb, change.reason) for change in changes)


def note_writer(model: str) -> None:
    """Say that this model writes text of the rows."""
    if current := _active.get():
        current.written_by = short_text(model)


def note_outputs(datasets: Sequence[Dataset], rows_by_path: Mapping[Path, int]) -> None:
    """Say that these files have just been written from these datasets."""
    if current := _active.get():
        inputs = current.inputs(datasets)
        for path, rows in rows_by_path.items():
            with suppress(OSError):  # Another program may have taken the file away already.
                if file := WrittenFile.at(path):
                    current.outputs.append((file, rows, inputs))
