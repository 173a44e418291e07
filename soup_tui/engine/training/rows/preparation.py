"""Writes a config's datasets to the two Arrow files that a trainer reads, and keeps a copy of the rows."""

import tempfile
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from itertools import islice
from pathlib import Path

import numpy as np
import pyarrow as pa

from soup_tui.engine.core.findings import Finding
from soup_tui.engine.core.progress import Progress
from soup_tui.engine.core.text import count
from soup_tui.engine.data.history.snapshot import shareable_provenance
from soup_tui.engine.metrics.case_building import cases_if_any
from soup_tui.engine.training.config import Config
from soup_tui.engine.training.model_card.records import store_provenance
from soup_tui.engine.training.plan import TrainingWorkload
from soup_tui.engine.training.rows.blocking_checks import collect_findings, refusal_message
from soup_tui.engine.training.rows.loading import fingerprint, load_dataset
from soup_tui.engine.training.rows.mixture import Indexes
from soup_tui.engine.training.rows.provenance import record_sources
from soup_tui.engine.training.rows.row_choice import RunDatasets, choose_rows
from soup_tui.engine.training.rows.sources import open_replay, open_training, open_validation
from soup_tui.engine.training.rows.stored_rows import RowUse, store_rows
from soup_tui.engine.training.rows.unservable_prompts import PROMPTS_TO_CHECK, unservable_findings
from soup_tui.engine.training.runs.sources import DataSource
from soup_tui.engine.training.tasks.base import SequenceBuilder

TRAIN_FILE = "train.arrow"
VALIDATION_FILE = "validation.arrow"
_ROWS_PER_CHUNK = 4096


@dataclass
class PreparedRows:
    """The outcome of `prepare`. `rows` counts those that were read. With a `refusal`, nothing was written."""

    rows: int
    fingerprint: str
    findings: list[Finding]
    refusal: str
    notes: list[str]
    workload: TrainingWorkload = field(default_factory=TrainingWorkload)
    sources: list[DataSource] = field(default_factory=list)


def prepare(config: Config, folder: Path, progress: Progress, processes: int = 1) -> PreparedRows:
    """Read and check the datasets and, unless a check blocks the run, write its files to the folder."""
    folder.mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory(dir=folder) as scratch:
        load = partial(
            load_dataset, config=config, scratch=Path(scratch), progress=progress, processes=processes
        )
        datasets = RunDatasets(
            training=[load(data) for data in open_training(config)],
            validation=[load(data) for data in open_validation(config)],
            replay=[load(data) for data in open_replay(config)],
        )
        findings = collect_findings(datasets.all)
        prepared = PreparedRows(
            rows=sum(dataset.tally.rows for dataset in datasets.all),
            fingerprint=fingerprint([dataset.fingerprint for dataset in datasets.all]),
            findings=findings,
            refusal=refusal_message(findings, config.data.allow),
            notes=[note for dataset in datasets.all for note in dataset.notes],
        )
        if not prepared.refusal:
            _write_files(config, datasets, prepared, folder, progress)
            prepared.sources = record_sources(config, datasets, folder, progress)
            _store_provenance(datasets, folder)
            prepared.notes += _notes_on_serving(config, datasets)
    return prepared


def _notes_on_serving(config: Config, datasets: RunDatasets) -> list[str]:
    """Once the run has trained, it is too late to change how its prompts are tokenized."""
    if not config.training_task.generates_text:
        return []
    rows = (row for dataset in datasets.training for row in islice(dataset.data.rows(), PROMPTS_TO_CHECK))
    cases = [case for row in rows for case in cases_if_any(row.position, row)]
    findings = unservable_findings(config.inference_settings, cases)
    return [f"Note, {finding.message}. To avoid that, {finding.advice}." for finding in findings]


def _store_provenance(datasets: RunDatasets, folder: Path) -> None:
    trained_on = [*datasets.training, *datasets.replay]
    # Counting would download the rest of a stream that the run stopped reading.
    is_complete = all(dataset.is_complete for dataset in trained_on)
    sources = (dataset.source for dataset in trained_on)
    store_provenance(folder, shareable_provenance(*sources, count_rows=is_complete))


def _write_files(
    config: Config,
    datasets: RunDatasets,
    prepared: PreparedRows,
    folder: Path,
    progress: Progress,
) -> None:
    """Write the files, and fill in the workload and notes of `prepared`."""
    task = config.training_task
    workload = prepared.workload
    table = pa.concat_tables(
        dataset.table.append_column("dataset", pa.repeat(pa.scalar(index, pa.int16()), len(dataset.table)))
        for index, dataset in enumerate(datasets.all)
    )
    train_rows, validation_rows = choose_rows(config, datasets, prepared.notes, progress)
    build_sequences = task.sequence_builder(table, workload, prepared.notes)
    if 0 < len(validation_rows) < task.min_validation_rows(workload):
        prepared.notes.append("Too few rows were held out to fill a batch, so there is no validation loss.")
        if not datasets.validation:
            train_rows = np.append(train_rows, validation_rows)
        validation_rows = validation_rows[:0]
    workload.rows = len(train_rows)
    workload.validation_rows = len(validation_rows)

    def add_to_workload(rows: pa.Table, sequences: pa.Table) -> None:
        lengths = task.sequence_lengths(sequences)
        workload.sequences += len(sequences)
        workload.tokens += int(lengths.sum())
        workload.trained_tokens += task.count_trained_tokens(rows, sequences)
        workload.longest = max(workload.longest, task.longest_item(sequences))
        workload.longest_sample = max(workload.longest_sample, int(lengths.max()))

    _write(folder / VALIDATION_FILE, table, validation_rows, build_sequences, progress)
    _write(folder / TRAIN_FILE, table, train_rows, build_sequences, progress, add_to_workload)
    _store_rows(
        datasets, table, {RowUse.TRAINED: train_rows, RowUse.HELD_OUT: validation_rows}, folder, progress
    )
    prepared.notes.append(_describe(config, workload))


def _store_rows(
    datasets: RunDatasets, table: pa.Table, indexes: dict[RowUse, Indexes], folder: Path, progress: Progress
) -> None:
    numbers = table["row"].to_numpy()
    dataset_of = table["dataset"].to_numpy()
    rows = [
        (dataset.data, {use: numbers[own[dataset_of[own] == index]] for use, own in indexes.items()})
        for index, dataset in enumerate(datasets.all)
    ]
    store_rows(folder, rows, progress)


def _write(
    path: Path,
    table: pa.Table,
    indexes: Indexes,
    build_sequences: SequenceBuilder,
    progress: Progress,
    on_chunk: Callable[[pa.Table, pa.Table], None] | None = None,
) -> None:
    """Write the sequences of these rows. `on_chunk` is given each chunk of rows with its sequences."""
    path.unlink(missing_ok=True)
    if not len(indexes):
        return
    schema = build_sequences(_take(table, indexes[:1])).schema
    with pa.ipc.new_stream(str(path), schema) as writer:
        for start in range(0, len(indexes), _ROWS_PER_CHUNK):
            progress.update("mixing", start, len(indexes))
            rows = _take(table, indexes[start : start + _ROWS_PER_CHUNK])
            sequences = build_sequences(rows)
            writer.write_table(sequences)
            if on_chunk:
                on_chunk(rows, sequences)


def _take(table: pa.Table, indexes: Indexes) -> pa.Table:
    """The rows at these indexes. Arrow's own `take` would first join all the table's batches in memory."""
    batches = table.to_batches()
    starts = np.cumsum([0, *map(len, batches)])
    order = np.argsort(indexes, kind="stable")
    ascending = indexes[order]
    edges = ascending.searchsorted(starts)
    parts = [
        batches[number].take(ascending[edges[number] : edges[number + 1]] - starts[number])
        for number in np.flatnonzero(np.diff(edges)).tolist()
    ]
    return pa.Table.from_batches(parts).take(np.argsort(order))


def _describe(config: Config, workload: TrainingWorkload) -> str:
    text = f"{count(workload.rows, 'row')} to train"
    if workload.sequences != workload.rows:
        unit = "pack" if config.training.packing else "sequence"
        text += f", as {count(workload.sequences, unit)},"
    text += f" and {workload.validation_rows:,} to validate"
    facts = config.training_task.workload_facts(workload)
    if facts:
        text += f", with {' and '.join(facts)}"
    return text + "."
