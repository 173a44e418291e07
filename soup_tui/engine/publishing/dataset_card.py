"""Writes a Hub dataset card: metadata, statistics, sources and curation. It never shows a row."""

import glob
import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from soup_tui.engine.core.card_file import card_text
from soup_tui.engine.core.options import option
from soup_tui.engine.core.progress import Progress
from soup_tui.engine.core.provenance import Provenance
from soup_tui.engine.core.result import show_names
from soup_tui.engine.core.text import count, safe
from soup_tui.engine.data.dataset import Dataset
from soup_tui.engine.data.history.snapshot import shareable_provenance
from soup_tui.engine.privacy.scrubbing import public_name, scrubbed
from soup_tui.engine.publishing.history_section import history_section, hub_datasets
from soup_tui.engine.publishing.licenses import license_metadata
from soup_tui.engine.publishing.markdown import code_block, table, text
from soup_tui.engine.publishing.splits import by_split
from soup_tui.engine.publishing.statistics import Statistics

# The file types that `datasets` reads.
_LOADABLE = re.compile(r"\.(jsonl?|ndjson|parquet|arrow|csv|tsv|txt)(\.(gz|xz|bz2|zst))?$")
_SIZE_BOUNDS = ("1K", "10K", "100K", "1M", "10M", "100M", "1B", "10B", "100B", "1T")
_MAX_COLUMNS = 30


@dataclass(frozen=True, kw_only=True)
class CardOptions:
    license: str | None = option(
        "The card's licence, such as cc-by-4.0; by default, the one that all sources state, if any.", None
    )


def dataset_card(
    data: Dataset, folder: Path | None, options: CardOptions, progress: Progress, repo: str | None = None
) -> str:
    """Return the card of the curated view. It names the data files by their paths inside `folder`."""
    data.load(progress)
    splits = by_split(data)
    provenance = shareable_provenance(data)
    statistics = Statistics(data, progress)
    title = scrubbed(repo.rpartition("/")[2]) if repo else _title(data)
    license_name = options.license or _common_license(provenance)
    metadata = {
        "pretty_name": safe(title),
        **license_metadata(license_name),
        "language": statistics.main_languages,
        "size_categories": [_size_category(len(data))],
        "source_datasets": hub_datasets(provenance),
        "tags": ["soup-tui", "synthetic"] if provenance.models else ["soup-tui"],
        "configs": _configs(splits, folder) if folder else None,
    }
    blocks = [f"# {text(title)}", _introduction(data, license_name)]
    if repo:
        blocks.append(
            code_block(f'from datasets import load_dataset\n\ndataset = load_dataset("{repo}")', "python")
        )
    blocks += [
        "## Statistics",
        table(["Split", "Rows"], ([split, f"{len(rows):,}"] for split, rows in splits.items())),
        *statistics.blocks(),
        history_section(provenance),
    ]
    return card_text(metadata, "\n\n".join(blocks))


def _title(data: Dataset) -> str:
    files = data.files
    if len(files) > 1:
        return public_name(str(files[0].parent)) or "dataset"
    return _LOADABLE.sub("", scrubbed(data.name))


def _introduction(data: Dataset, license_name: str | None) -> str:
    in_format = f" in the {data.format.name} format" if data.format else ""
    columns = text(show_names(data.columns, _MAX_COLUMNS))
    licence = (
        f"Its licence is {text(license_name)}." if license_name else "No licence is stated for it as a whole."
    )
    return f"This dataset has {count(len(data), 'row')}{in_format}. Its columns are: {columns}. {licence}"


def _common_license(provenance: Provenance) -> str | None:
    """The licence that every source states. A model's terms, or those of an unlisted source, are unknown."""
    licenses = {source.license for source in provenance.sources}
    is_complete = not provenance.models and not provenance.is_abridged
    return licenses.pop() if len(licenses) == 1 and is_complete else None


def _size_category(rows: int) -> str:
    """The Hub's name for a size, such as 1K<n<10K."""
    step = len(str(rows)) - len("1000")
    return "n<1K" if step < 0 else f"{_SIZE_BOUNDS[step]}<n<{_SIZE_BOUNDS[step + 1]}"


def _configs(splits: Mapping[str, Dataset], folder: Path) -> list[dict[str, object]] | None:
    """Tell `datasets` each split's files, so that it reads no others. None if it could not read these."""
    data_files = []
    for split, rows in splits.items():
        paths = [path.relative_to(folder).as_posix() for path in rows.files]
        names = [name for path in paths for name in path.split("/")]
        if not all(map(_LOADABLE.search, paths)) or any(safe(scrubbed(name)) != name for name in names):
            return None
        patterns = list(map(glob.escape, paths))
        data_files.append({"split": split, "path": patterns if len(patterns) > 1 else patterns[0]})
    return [{"config_name": "default", "data_files": data_files}]
