"""`data export`: write the curated dataset, or the rows of it that match a query, or push it to the Hub."""

import tempfile
from dataclasses import dataclass, replace
from pathlib import Path

from soup_tui.engine.command.operation import Operation
from soup_tui.engine.core.card_file import README
from soup_tui.engine.core.errors import InputError
from soup_tui.engine.core.files import cache_folder
from soup_tui.engine.core.options import narrowed, stored_values
from soup_tui.engine.core.progress import Progress
from soup_tui.engine.core.wording import option_name
from soup_tui.engine.data.dataset import Dataset
from soup_tui.engine.data.history.recording import recording
from soup_tui.engine.data.output import WriteOptions, Written, check_target, output_option, write
from soup_tui.engine.data.output_chunks import at_positions, in_order
from soup_tui.engine.publishing.dataset_card import CardOptions, dataset_card
from soup_tui.engine.publishing.hub import PushOptions, check_can_push, upload
from soup_tui.engine.publishing.splits import by_split
from soup_tui.engine.query.select import Query, select
from soup_tui.engine.storage.open_options import OpenOptions


@dataclass(frozen=True, kw_only=True)
class _ExportFields:
    output: Path | None = output_option("none, when the rows are pushed")


@dataclass(frozen=True, kw_only=True)
class ExportOptions(CardOptions, PushOptions, Query, WriteOptions, _ExportFields):
    def __post_init__(self) -> None:
        super().__post_init__()
        if not self.output and not self.push:
            raise InputError(
                f"{option_name('output')} is required, unless {option_name('push')} names a Hub repository."
            )
        self.require_push_for_its_options("license")


@dataclass(frozen=True, kw_only=True, repr=False)
class Exported(Written):
    url: str


def _write(data: Dataset, path: Path, options: ExportOptions, progress: Progress) -> Written:
    check_target(data, path, options)
    if options.is_everything:
        chunks = in_order(data, progress)
    else:
        chunks = at_positions(data, select(data, options, progress), progress)
    return write(data, {path: chunks}, options)


def _push(data: Dataset, repo: str, folder: Path, options: ExportOptions, progress: Progress) -> Written:
    """Write each split's rows and their card into an empty folder, and upload that."""
    suffix = ".parquet" if options.output and options.output.suffix == ".parquet" else ".jsonl"
    files = {}
    results = []
    for split, rows in by_split(data).items():
        name = f"data/{split}{suffix}"
        with recording("export", stored_values(narrowed(options, Query))):
            written = _write(rows, folder / name, options, progress)
        if not written.passed:
            return written
        results.append(written)
        if written.written:
            files[name] = folder / name
    if not files:
        raise InputError("No rows are left to push.")

    # Rows that were read through a column mapping would have no format without it.
    exported = Dataset(list(map(str, files.values())), OpenOptions(raw=True), reader=data.reader)
    files[README] = folder / README
    files[README].write_text(dataset_card(exported, folder, options, progress, repo=repo), "utf-8")
    pushed = upload(
        repo,
        "dataset",
        files,
        private=not options.public,
        replace_card=options.replace_card,
        progress=progress,
    )
    return Exported(
        rows=sum(each.rows for each in results),
        summary=pushed.summary,
        findings=[finding for each in results for finding in each.findings],
        written=sum(each.written for each in results),
        output=None,
        url=pushed.url,
    )


@Operation
def export(data: Dataset, options: ExportOptions, progress: Progress) -> Written:
    """A push uploads these rows and their dataset card, and never the journal or dropped rows. Files that
    are named for splits, such as train and test, stay apart there.
    """
    repo = options.push and check_can_push(options.push, "dataset", not options.public)
    written = _write(data, options.output, options, progress) if options.output else None
    if written and not (repo and written.passed):
        return written
    assert repo
    with tempfile.TemporaryDirectory(prefix="push-", dir=cache_folder()) as folder:
        pushed = _push(data, repo, Path(folder).resolve(), options, progress)
    if not written:
        return pushed
    return replace(pushed, summary=f"{written.summary} {pushed.summary}", output=written.output)
