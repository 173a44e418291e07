"""Records which source each of a run's rows came from, so that a loss can be traced to its row."""

import os
from collections.abc import Iterator, Sequence
from pathlib import Path

from soup_tui.engine.core.options import values_of
from soup_tui.engine.core.progress import Progress
from soup_tui.engine.data.dataset import Dataset
from soup_tui.engine.data.locating.locate import is_hub_name, locate
from soup_tui.engine.data.locating.split_names import Split
from soup_tui.engine.training.config import Config
from soup_tui.engine.training.rows.row_choice import RunDatasets
from soup_tui.engine.training.rows.row_digests import write_digests
from soup_tui.engine.training.runs.sources import DataSource, Role, digests_file


def record_sources(
    config: Config, datasets: RunDatasets, folder: Path, progress: Progress
) -> list[DataSource]:
    """Describe the sources of these datasets, and write the digests of their rows to the folder."""
    roles: list[Role] = []
    roles += ["train" for _ in datasets.training]
    roles += ["validation" for _ in datasets.validation]
    roles += ["replay" for _ in datasets.replay]
    all_names = [_absolute(name) for loaded in datasets.all for name in loaded.source.names]
    sources = []
    for index, (loaded, role) in enumerate(zip(datasets.all, roles, strict=True)):
        data = loaded.source
        if len(loaded.table):
            last_row = int(loaded.table["row"].to_numpy().max())
            write_digests(digests_file(folder, index), data, last_row, progress)
        split = _split_of(config, data, role)
        for given_names, rows_before in _parts_by_name(data, split):
            names = list(map(_absolute, given_names))
            source = DataSource(
                label=" + ".join(short_label(name, all_names) for name in names),
                role=role,
                names=names,
                options=_stored_options(data),
                split=split,
                dataset=index,
                rows_before=rows_before,
            )
            sources.append(source)
    return sources


def _split_of(config: Config, data: Dataset, role: Role) -> Split | None:
    if role != "validation":
        return "train"
    # A Hub dataset that is named in data.validation keeps its default split.
    return None if config.data.validation and is_hub_name(data.names[0]) else "validation"


def _parts_by_name(data: Dataset, split: Split | None) -> Iterator[tuple[Sequence[str], int]]:
    """Yield each of the dataset's names with the count of row numbers that come before its files."""
    if len(data.names) == 1:
        yield data.names, 0
        return
    name_of_file: dict[str, str] = {}
    for name in data.names:
        for origin in locate([name], data.options, purpose=split):
            name_of_file.setdefault(origin.key, name)
    if {origin.key for origin in data.origins} != name_of_file.keys():  # They were converted to one table.
        yield data.names, 0
        return
    previous = None
    # A stream's later files may never be reached, and then have no rows in the run.
    for origin, rows_before in zip(data.origins, data.index.numbers_before, strict=False):
        name = name_of_file[origin.key]
        if name != previous:
            yield [name], rows_before
        previous = name


def _absolute(name: str) -> str:
    if "://" in name or is_hub_name(name):
        return name
    return os.path.abspath(os.path.expanduser(name))  # noqa: PTH100, PTH111 - links keep their names


def short_label(name: str, all_names: Sequence[str]) -> str:
    """A Hub name, or else the shortest end of a path that tells it from the others."""
    if is_hub_name(name):
        return name
    parts = name.rstrip("/").split("/")
    others = [other.rstrip("/").split("/") for other in all_names if other != name]
    length = 1
    while length < len(parts) and any(other[-length:] == parts[-length:] for other in others):
        length += 1
    # A name that is not valid UTF-8 could not be a key in metrics.jsonl.
    return "/".join(parts[-length:]).encode(errors="backslashreplace").decode()


def _stored_options(data: Dataset) -> dict[str, object]:
    # Whoever opens the rows later sees the journal, and makes decisions under their own name.
    options = {
        name: value for name, value in values_of(data.options).items() if name not in ("raw", "author")
    }
    return {
        name: str(value.absolute()) if isinstance(value, Path) else value for name, value in options.items()
    }
