"""What a run stores for its model card: where its data came from, and the results of its evaluations."""

from pathlib import Path
from typing import TypeVar

import msgspec

from soup_tui.engine.core.provenance import Provenance
from soup_tui.engine.core.staging import staged
from soup_tui.engine.metrics.comparison import MetricComparison

VERSION = 1
_PROVENANCE_FILE = "provenance.json"
_RESULTS_FILE = "results.json"


class EvaluationResult(msgspec.Struct, kw_only=True):
    """A model against its base on `rows` rows of `data`. `checkpoint` is None for the finished model."""

    checkpoint: str | None
    data: str
    rows: int
    metrics: list[MetricComparison]


class _StoredProvenance(msgspec.Struct):
    version: int
    provenance: Provenance


class _StoredResults(msgspec.Struct):
    version: int
    results: list[EvaluationResult]


Stored = TypeVar("Stored", _StoredProvenance, _StoredResults)


def store_provenance(tokens_folder: Path, provenance: Provenance) -> None:
    (tokens_folder / _PROVENANCE_FILE).write_bytes(
        msgspec.json.encode(_StoredProvenance(VERSION, provenance))
    )


def stored_provenance(tokens_folder: Path) -> Provenance | None:
    stored = _read(tokens_folder / _PROVENANCE_FILE, _StoredProvenance)
    return stored.provenance if stored else None


def store_results(evaluations_folder: Path, new: list[EvaluationResult]) -> None:
    """Each replaces any earlier result of the same model on the same data."""
    results = {(each.checkpoint, each.data): each for each in [*stored_results(evaluations_folder), *new]}
    with staged(evaluations_folder / _RESULTS_FILE) as file:
        file.write(msgspec.json.encode(_StoredResults(VERSION, list(results.values()))))


def stored_results(evaluations_folder: Path) -> list[EvaluationResult]:
    stored = _read(evaluations_folder / _RESULTS_FILE, _StoredResults)
    return stored.results if stored else []


def _read(path: Path, stored_type: type[Stored]) -> Stored | None:
    """A card does without a record that is missing, damaged or from a later release."""
    try:
        stored = msgspec.json.decode(path.read_bytes(), type=stored_type)
    except (OSError, ValueError):
        return None
    return stored if stored.version <= VERSION else None
