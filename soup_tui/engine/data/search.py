"""Finds the rows that hold some text."""

from collections.abc import Iterator
from functools import partial
from typing import Any

from soup_tui.engine.data.dataset import Dataset
from soup_tui.engine.data.row import Batch, Row
from soup_tui.engine.work.progress import Progress


def search(data: Dataset, text: str, progress: Progress) -> None:
    """Hand over, batch by batch, the positions of the rows with `text` in a value, in any letter case."""
    for positions in data.map(partial(_matches, text.lower()), "searching", progress):
        if positions:
            progress.partial(positions)


def _matches(needle: str, batch: Batch) -> list[int]:
    return [
        row.position for row in batch.with_dropped() if any(needle in text.lower() for text in _texts(row))
    ]


def _texts(row: Row) -> Iterator[str]:
    return iter([row.raw.decode(errors="replace")]) if row.record is None else _values(row.record)


def _values(value: Any) -> Iterator[str]:
    if isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _values(item)
    elif value is not None:
        yield str(value)
