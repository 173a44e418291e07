"""Writes a Hub dataset card: metadata, statistics, sources and curation. It never shows a row."""

from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from soup_tui.engine.core.card_file import card_text
from soup_tui.engine.core.findings import Finding, Severity
from soup_tui.engine.core.options import option
from soup_tui.engine.core.progress import Progress
from soup_tui.engine.core.provenance import Provenance
from soup_tui.engine.core.result import show_names
from soup_tui.engine.core.text import count, safe
from soup_tui.engine.core.wording import command_name
from soup_tui.engine.data.dataset import Dataset
from soup_tui.engine.data.history.snapshot import shareable_provenance
from soup_tui.engine.privacy.scrubbing import public_name, scrubbed
from soup_tui.engine.publishing.history_section import history_section, hub_datasets
from soup_tui.engine.publishing.licenses import license_metadata
from soup_tui.engine.publishing.loading import LOADABLE, loading
from soup_tui.engine.publishing.markdown import code_block, table, text
from soup_tui.engine.publishing.splits import by_split
from soup_tui.engine.publishing.statistics import Statistics

_SIZE_BOUNDS = ("1K", "10K", "100K", "1M", "10M", "100M", "1B", "10B", "100B", "1T")
_MAX_COLUMNS = 500


@dataclass(frozen=True, kw_only=True)
class CardOptions:
    license: str | None = option(
        "The card's licence, such as cc-by-4.0; by default, the one that all sources state, if any.", None
    )


class Card(NamedTuple):
    text: str
    findings: list[Finding]


def dataset_card(
    data: Dataset,
    folder: Path | None,
    options: CardOptions,
    progress: Progress,
    repo: str | None = None,
    provenance: Provenance | None = None,
) -> Card:
    """Return the card of the curated view. It names the data files by their paths inside `folder`."""
    data.load(progress)
    splits = by_split(data)
    files = loading(splits, folder, progress)
    provenance = provenance or shareable_provenance(data)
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
        **files.metadata,
    }
    blocks = [f"# {text(title)}", _introduction(data, files.columns, license_name)]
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
    findings = [_not_loadable(files.problem)] if files.problem else []
    return Card(card_text(metadata, "\n\n".join(blocks)), findings)


def _not_loadable(problem: str) -> Finding:
    message = (
        f"`datasets` would not load the rows that the card describes: {problem}. "
        f"Write them as JSONL with {command_name('data export')} first, and make the card for that."
    )
    return Finding("not_loadable", Severity.MAJOR, message)


def _title(data: Dataset) -> str:
    files = data.files
    if len(files) > 1:
        return public_name(str(files[0].parent)) or "dataset"
    return LOADABLE.sub("", scrubbed(data.name))


def _introduction(data: Dataset, column_names: list[str], license_name: str | None) -> str:
    in_format = f" in the {data.format.name} format" if data.format else ""
    columns = text(show_names(column_names, _MAX_COLUMNS))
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
