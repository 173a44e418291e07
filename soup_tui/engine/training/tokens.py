"""The curated view as token ids and labels on disk, which is all that the trainer sees of the data."""

import hashlib
import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from soup_tui.engine.data.dataset import Dataset
from soup_tui.engine.errors import SoupError
from soup_tui.engine.files import cache_folder
from soup_tui.engine.findings import Finding
from soup_tui.engine.masking.cache import DEFAULT_ROOT, TokenCache, build_cache, data_key, settings_key
from soup_tui.engine.masking.verdicts import mask_findings
from soup_tui.engine.text import count
from soup_tui.engine.training.config import Config
from soup_tui.engine.work.progress import Progress


@dataclass(frozen=True)
class Prepared:
    rows: int
    fingerprint: str
    notes: list[str]
    findings: list[Finding]


def tokens_for(data: Dataset, config: Config, progress: Progress) -> TokenCache:
    """The cache that the config names, if it matches, or else one that is found or built."""
    if config.data.tokenized_path is None:
        return build_cache(data, config.mask_settings, [cache_folder() / "tokens", DEFAULT_ROOT], progress)[0]
    cache = TokenCache.find(config.data.tokenized_path)
    key = settings_key(config.mask_settings, templated=cache.key["template"] is not None)
    is_the_cache = all(
        part.origin.home and part.origin.home.parent == cache.folder.resolve() for part in data.source.parts
    )
    cache.check(key if is_the_cache else key | data_key(data, progress)[0])
    return cache


def prepare(data: Dataset, config: Config, folder: Path, progress: Progress) -> Prepared:
    """Write train.arrow, and validation.arrow if rows are held out."""
    folder.mkdir(exist_ok=True)
    cache = tokens_for(data, config, progress)
    findings = mask_findings(cache.tally)
    if not cache.tally.usable:
        cause = f" ({findings[0].message})" if findings else ""
        raise SoupError(f"No row of {data.name} can be trained on{cause}.")
    table = cache.table()
    held_out = _held_out(table["content"].to_numpy(), config.data.val_split)
    _copy_rows(table, folder / "train.arrow", ~held_out)
    _copy_rows(table, folder / "validation.arrow", held_out)
    validation = int(held_out.sum())
    notes = [
        data.view_note(),
        f"{count(len(table) - validation, 'row')} to train and {validation:,} to validate, "
        f"with {count(cache.trained_tokens, 'trained token')}.",
        *(
            f"{'Left out' if finding.fix else 'Trained as they are'}, {finding.message}."
            for finding in findings
        ),
    ]
    fingerprint = hashlib.sha256(json.dumps(cache.key).encode()).hexdigest()
    return Prepared(cache.tally.rows, fingerprint, list(filter(None, notes)), findings)


def _held_out(digests: NDArray[np.int64], share: float) -> NDArray[np.bool_]:
    first = len(digests) - int(len(digests) * share)
    return (np.arange(len(digests)) >= first) & ~np.isin(digests, digests[:first])


def _copy_rows(table: Any, target: Path, wanted: NDArray[np.bool_]) -> None:
    target.unlink(missing_ok=True)
    if wanted.any():
        with pa.ipc.new_stream(str(target), table.schema) as writer:
            for rows in table.to_batches():
                writer.write_batch(rows.filter(wanted[: len(rows)]))
                wanted = wanted[len(rows) :]
