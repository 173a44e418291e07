"""The curated view as token ids and labels on disk, which is all that the trainer sees of the data."""

import hashlib
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from soup_tui.engine.data.dataset import Dataset
from soup_tui.engine.data.row import Batch
from soup_tui.engine.errors import SoupError
from soup_tui.engine.findings import Finding, Tally
from soup_tui.engine.masking.settings import MaskSettings, masker_for
from soup_tui.engine.text import count
from soup_tui.engine.training.config import Config
from soup_tui.engine.work.progress import Progress

# A row has one side, or a pair's two.
_SIDES = pa.list_(pa.list_(pa.int32()))
_SCHEMA = pa.schema([("row", pa.int64()), ("input_ids", _SIDES), ("labels", _SIDES)])


@dataclass(frozen=True)
class Prepared:
    rows: int
    fingerprint: str
    notes: list[str]
    findings: list[Finding]


def _tokenize(settings: MaskSettings, batch: Batch) -> tuple[Tally, pa.RecordBatch, list[bytes], int]:
    rows, tally, usable, digests, trained = list(batch), Tally(), [], [], 0
    for row, encoded in zip(rows, masker_for(settings).encode_rows(rows), strict=True):
        tally.add(row.number, encoded.issues)
        if encoded.usable:
            ids, labels = [side.input_ids for side in encoded.sides], [side.labels for side in encoded.sides]
            usable.append({"row": row.number, "input_ids": ids, "labels": labels})
            digests.append(hashlib.blake2b(repr((ids, labels)).encode(), digest_size=8).digest())
            trained += sum(side.trained for side in encoded.sides)
    return tally, pa.RecordBatch.from_pylist(usable, _SCHEMA), digests, trained


def prepare(data: Dataset, config: Config, folder: Path, progress: Progress) -> Prepared:
    """Write train.arrow, and validation.arrow if rows are held out."""
    folder.mkdir(exist_ok=True)
    total, digests, trained, everything = Tally(), bytearray(), 0, folder / "all.arrow"
    with pa.ipc.new_stream(str(everything), _SCHEMA) as writer:
        for tally, rows, hashes, tokens in data.map(
            partial(_tokenize, config.mask_settings), "masking", progress
        ):
            total.merge(tally)
            writer.write_batch(rows)
            digests += b"".join(hashes)
            trained += tokens
    findings = total.findings()
    if not total.usable:
        cause = f" ({findings[0].message})" if findings else ""
        raise SoupError(f"No row of {data.name} can be trained on{cause}.")

    held_out = _held_out(np.frombuffer(digests, np.int64), config.data.val_split)
    _copy_rows(everything, folder / "train.arrow", ~held_out)
    _copy_rows(everything, folder / "validation.arrow", held_out)
    everything.unlink()
    validation = int(held_out.sum())
    notes = [
        data.view_note(),
        f"{count(total.usable - validation, 'row')} to train and {validation:,} to validate, "
        f"with {count(trained, 'trained token')}.",
        *(
            f"{'Left out' if finding.fix else 'Trained as they are'}, {finding.message}."
            for finding in findings
        ),
    ]
    return Prepared(total.rows, hashlib.sha256(digests).hexdigest(), list(filter(None, notes)), findings)


def _held_out(digests: NDArray[np.int64], share: float) -> NDArray[np.bool_]:
    """The last rows, except copies of one that is trained: those would flatter the validation loss."""
    first = len(digests) - int(len(digests) * share)
    return (np.arange(len(digests)) >= first) & ~np.isin(digests, digests[:first])


def _copy_rows(source: Path, target: Path, wanted: NDArray[np.bool_]) -> None:
    target.unlink(missing_ok=True)
    if not wanted.any():
        return
    with pa.memory_map(str(source)) as file, pa.ipc.new_stream(str(target), _SCHEMA) as writer:
        for rows in pa.ipc.open_stream(file):
            writer.write_batch(rows.filter(wanted[: len(rows)]))
            wanted = wanted[len(rows) :]
