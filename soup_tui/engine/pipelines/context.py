"""What a running step works with: its input rows, its folder and its counters."""

import shutil
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path

import msgspec

from soup_tui.engine.core.decision import Change, Verb
from soup_tui.engine.core.errors import InputError, SoupError, suggestion
from soup_tui.engine.core.json_spelling import SpelledRecord, encode_spelled
from soup_tui.engine.core.progress import Progress
from soup_tui.engine.core.records import Record, encode
from soup_tui.engine.core.staging import staged
from soup_tui.engine.data.dataset import Dataset
from soup_tui.engine.data.history.recording import note_changes, note_outputs, recording
from soup_tui.engine.data.row import Row
from soup_tui.engine.formats.column_mapping import lookup
from soup_tui.engine.inference.model_options import ProviderOptions, RequestLimits
from soup_tui.engine.pipelines.definition import PipelineStep
from soup_tui.engine.storage.open_options import OpenOptions

_MAX_REASON_LENGTH = 256
_MAX_FIELDS_LISTED = 12
_ROWS_TO_FIT_FORMAT = 100


class StepOutput(msgspec.Struct):
    """Where a step's resulting rows are. A step that only drops or edits rows shares its input's file."""

    # The step whose journal applies to the rows.
    name: str
    # The step whose folder holds rows.jsonl.
    owner: str
    # The column mapping.
    map: tuple[str, ...] = ()
    # The format that the seed named.
    format: str = "auto"

    def open(self, root: Path) -> Dataset:
        paths = [str(root / self.owner / "rows.jsonl")]
        journal = root / self.name / "journal"
        try:
            data = Dataset(paths, OpenOptions(workspace=journal, map=self.map, format=self.format))
            if self.format == "auto" or any(row.example for row in islice(data.rows(), _ROWS_TO_FIT_FORMAT)):
                return data
            # A step has given the rows another format.
            return Dataset(paths, OpenOptions(workspace=journal, map=self.map))
        except InputError:  # A step may have replaced the columns that were mapped.
            return Dataset(paths, OpenOptions(workspace=journal, map=("none",)))


@dataclass
class StepContext:
    """The inputs and settings of one run of a step, and what the step reports back."""

    step: PipelineStep
    # The folder that holds each step's folder.
    root: Path
    inputs: Sequence[StepOutput]
    source: Dataset | None
    provider: ProviderOptions
    limits: RequestLimits
    progress: Progress
    force: bool = False
    allow_loss: bool = False
    # Whether a row without an id is given one.
    adds_ids: bool = False

    rows_in: int = 0
    tokens_used: int = 0
    # False if running the step again could give more rows, as after a failed request.
    is_complete: bool = True
    drop_reasons: Counter[str] = field(default_factory=Counter)
    changes: dict[str, int] = field(default_factory=dict)
    # What the user should know about this run, besides the rows that were dropped.
    notes: list[str] = field(default_factory=list)

    @property
    def folder(self) -> Path:
        return self.root / self.step.name

    @property
    def datasets(self) -> list[Dataset]:
        if self.source is not None:
            return [self.source]
        return [each.open(self.root) for each in self.inputs]

    def records(self) -> Iterator[Record]:
        """The input rows. One that cannot be read is dropped, with the reason."""
        return (record for _, record in self.rows())

    def rows(self) -> Iterator[tuple[Row, Record]]:
        """Each of `records`, after its Row, which reads it with its dataset's format and column mapping."""
        for data in self.datasets:
            for row in data.rows(self.progress):
                self.rows_in += 1
                if row.record is None:
                    self.drop({"row": row.number}, row.issues[0].reason)
                    continue
                record = SpelledRecord(row.record, row.raw)
                if self.adds_ids and "id" not in record:
                    record = record | {"id": f"row-{self.rows_in - 1}"}
                yield row, record

    def require_field(self, name: str | None) -> None:
        """Refuse a field that no row has. A typo would otherwise drop every row, or change none."""
        rows = (row for data in self.datasets for row in data.rows())
        if name and not any(row.record and lookup(row.record, name) is not None for row in rows):
            columns = self.datasets[0].columns
            listed = ", ".join(columns[:_MAX_FIELDS_LISTED])
            raise InputError(
                f"No row has the field {name}. The fields are {listed}{suggestion(name, columns)}"
            )

    def drop(self, record: Record, reason: str, public_reason: str = "") -> None:
        """Count a dropped row, and save it with its reason in dropped.jsonl.

        If the reason may quote the row or name a server, `public_reason` is what the output's history says.
        """
        reason = reason[:_MAX_REASON_LENGTH]
        self.drop_reasons[reason] += 1
        note_changes([Change(self.rows_in, Verb.DROP, public_reason or reason)])
        with (self.folder / "dropped.jsonl").open("ab") as file:
            file.write(encode({"reason": reason, "record": record}) + b"\n")

    def write(self, records: Iterable[Record]) -> StepOutput:
        """Save the step's resulting rows."""
        path = self.folder / "rows.jsonl"
        rows = 0
        with staged(path) as file:
            try:
                for record in records:
                    file.write(encode_spelled(record) + b"\n")
                    rows += 1
            except (TypeError, ValueError) as error:
                raise SoupError(
                    f"It made a row that is not JSON: {error}. Use only JSON types in rows."
                ) from None
            if not file.tell():
                raise SoupError(self._why_empty())
        note_outputs(self.datasets, {path: rows})
        return self.own_output()

    def _why_empty(self) -> str:
        if not self.drop_reasons:
            return "It left no rows. Check its input and its config."
        [(reason, rows)] = self.drop_reasons.most_common(1)
        return f"It left no rows: {rows:,} dropped because {reason.rstrip('.')}. Check its config."

    def own_output(self) -> StepOutput:
        """The output of a step that has its own rows.jsonl. It is read as its first input is."""
        datasets = self.datasets
        mapping = datasets[0].reader.mapping if datasets else ()
        pairs = tuple(f"{meaning}={column}" for meaning, column in mapping)
        row_format = datasets[0].options.format if datasets else "auto"
        return StepOutput(self.step.name, self.step.name, pairs, row_format)

    def branch(self) -> StepOutput:
        """The input with a copy of its journal, so that a later step can restore what this one drops."""
        if len(self.inputs) != 1:
            with recording("merge", {}):
                return self.write(self.records())
        [parent] = self.inputs
        journal = self.root / parent.name / "journal"
        if journal.exists():
            shutil.copytree(journal, self.folder / "journal")
        self.rows_in = len(self.datasets[0])
        return StepOutput(self.step.name, parent.owner, parent.map, parent.format)
