"""`data export`: write the curated dataset, or the rows of it that match a query, or push it to the Hub."""

import tempfile
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from soup_tui.engine.command.operation import Operation
from soup_tui.engine.core.card_file import README
from soup_tui.engine.core.errors import InputError
from soup_tui.engine.core.files import cache_folder
from soup_tui.engine.core.options import narrowed, option, stored_values
from soup_tui.engine.core.progress import Progress
from soup_tui.engine.core.wording import option_name
from soup_tui.engine.data.chosen_columns import ChosenColumns
from soup_tui.engine.data.dataset import Dataset
from soup_tui.engine.data.history.recording import recording
from soup_tui.engine.data.history.snapshot import shareable_provenance
from soup_tui.engine.data.output import WriteOptions, Written, check_target, write
from soup_tui.engine.data.stored_columns import StoredColumns
from soup_tui.engine.publishing.dataset_card import CardOptions, dataset_card
from soup_tui.engine.publishing.exported_rows import ExportedRows
from soup_tui.engine.publishing.hub import PushOptions, check_can_push
from soup_tui.engine.publishing.joint_schema import unify_schemas
from soup_tui.engine.publishing.row_checks import check_media, check_personal_data
from soup_tui.engine.publishing.splits import by_split
from soup_tui.engine.query.select import Query
from soup_tui.engine.storage.open_options import OpenOptions


@dataclass(frozen=True, kw_only=True)
class _ExportFields:
    output: Path | None = option(
        "The file to write; its suffix picks the file type. A push to the Hub needs none.",
        None,
        short="-o",
        aliases=("--out",),
        role="output",
        purpose="main_output",
    )
    columns: tuple[str, ...] = option(
        "Add these computed columns to each row, such as loss,verdict; all, for every saved one; or none. "
        "By default, a file gets a rubric's answers if there are any, with the verdicts, tags and notes.",
        (),
    )
    reasons: bool = option(
        "Also add those columns' reasons and quotes, as NAME_reason and NAME_quote.", False
    )
    allow_pii: bool = option(
        "Push to a public repository even if rows hold personal data or secrets.", False, purpose="upload"
    )


@dataclass(frozen=True, kw_only=True)
class ExportOptions(CardOptions, PushOptions, Query, WriteOptions, _ExportFields):
    def __post_init__(self) -> None:
        super().__post_init__()
        if not self.output and not self.push:
            raise InputError(
                f"{option_name('output')} is required, unless {option_name('push')} names a Hub repository."
            )
        if self.reasons and not self.columns:
            raise InputError(f"{option_name('reasons', True)} needs {option_name('columns')}, such as all.")
        self.require_push_for_its_options("license", "allow_pii")


@dataclass(frozen=True, kw_only=True, repr=False)
class Exported(Written):
    url: str


def _stage(
    data: Dataset, chosen: ExportedRows, repo: str, folder: Path, options: ExportOptions, progress: Progress
) -> Written:
    """Write each split's rows and their card into an empty folder, and check that they may be pushed."""
    suffix = ".parquet" if options.output and options.output.suffix == ".parquet" else ".jsonl"
    files = []
    results = []
    for split, rows in by_split(data).items():
        path = folder / "data" / f"{split}{suffix}"
        with recording("export", stored_values(narrowed(options, Query))):
            written = write(rows, {path: chosen.pieces(path, rows)}, options)
        if not written.passed:
            return written
        results.append(written)
        if written.written:
            files.append(path)
        else:
            path.unlink()
    if not files:
        raise InputError("No rows are left to push.")

    # Rows that were read through a column mapping would have no format without it.
    exported = Dataset(list(map(str, files)), OpenOptions(raw=True), reader=data.reader)
    findings = [finding for each in results for finding in each.findings]
    findings += check_personal_data(exported, progress, refuse=options.public and not options.allow_pii)
    findings += check_media(exported, progress)
    # A history is found by its file's content, so it is read before any file is rewritten.
    provenance = shareable_provenance(exported)
    if suffix == ".parquet":
        unify_schemas(files)
        exported = Dataset(exported.names, exported.options, reader=data.reader)
    card = dataset_card(exported, folder, options, progress, repo=repo, provenance=provenance)
    (folder / README).write_text(card.text, "utf-8")
    return Written(
        rows=sum(each.rows for each in results),
        summary="",
        findings=[*findings, *card.findings],
        written=sum(each.written for each in results),
        output=None,
    )


def _wanted_columns(data: Dataset, options: ExportOptions) -> Sequence[str]:
    if options.columns:
        return () if [name.lower() for name in options.columns] == ["none"] else options.columns
    # Reviewers write notes for each other, so those are published only on request.
    return () if options.push else StoredColumns(data).of_rubric_review()


@Operation
def export(data: Dataset, options: ExportOptions, progress: Progress) -> Written:
    """A push uploads these rows and their dataset card, and never the journal or dropped rows. Files that
    are named for splits, such as train and test, stay apart there.
    """
    repo = check_can_push(options.push, "dataset", not options.public) if options.push else None
    if options.output:
        check_target(data, options.output, options)
    data.require_matched(progress)
    wanted = _wanted_columns(data, options)
    columns = ChosenColumns(data, wanted, reasons=options.reasons)
    if wanted and not columns.names:
        raise InputError(f"{data.name} has no saved column to add. Leave out {option_name('columns')}.")
    rows = ExportedRows(data, options, columns, progress)

    def write_to(path: Path) -> Written:
        written = write(data, {path: rows.pieces(path, data)}, options)
        if written.passed and rows.note:
            return replace(written, summary=f"{written.summary} {rows.note}")
        return written

    if not repo:
        assert options.output
        return write_to(options.output)
    with tempfile.TemporaryDirectory(prefix="push-", dir=cache_folder()) as name:
        folder = Path(name).resolve()
        staged = _stage(data, rows, repo, folder, options, progress)
        if not staged.passed:
            return staged
        written = write_to(options.output) if options.output else staged
        if not written.passed:
            return written
        paths = [*sorted(folder.glob("data/[!.]*")), folder / README]
        files = {path.relative_to(folder).as_posix(): path for path in paths}
        pushed = options.push_files(repo, "dataset", files, progress, written.summary)
    return Exported(
        rows=staged.rows,
        summary=f"{written.summary} {pushed.summary}".strip(),
        findings=staged.findings,
        written=staged.written,
        output=written.output,
        url=pushed.url,
    )
