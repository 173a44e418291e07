"""Where a run's rows came from, as run.json records it."""

from collections.abc import Sequence
from pathlib import Path
from typing import Literal

import msgspec

from soup_tui.engine.data.locating.split_names import Split

Role = Literal["train", "validation", "replay"]


class DataSource(msgspec.Struct, kw_only=True, frozen=True):
    """One name in `data.train`, `data.validation` or `data.replay`.

    `label` is the short name under which its loss is reported. `names`, `options` and `split` open it again
    from any folder. There are several names only for files that are converted together, such as traces.

    The training loop knows it as part of dataset number `dataset`, in which `rows_before` row numbers come
    before its own.
    """

    label: str
    role: Role
    names: list[str]
    options: dict[str, object]
    split: Split | None
    dataset: int
    rows_before: int


def source_of(sources: Sequence[DataSource], dataset: int, row: int) -> DataSource | None:
    """The source of a dataset's row. A run that an earlier release began has no sources."""
    for source in reversed(sources):
        if source.dataset == dataset and source.rows_before < row:
            return source
    return None


def digests_file(tokens_folder: Path, dataset: int) -> Path:
    """The file with the digests of a dataset's rows, by which they are recognised later."""
    return tokens_folder / f"digests-{dataset}.bin"
