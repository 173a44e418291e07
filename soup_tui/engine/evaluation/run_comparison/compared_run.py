"""The runs of a comparison, each with a name that tells it from the others."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from soup_tui.engine.core.errors import InputError
from soup_tui.engine.core.findings import Finding, Severity
from soup_tui.engine.core.progress import Progress
from soup_tui.engine.core.text import count
from soup_tui.engine.core.wording import option_name
from soup_tui.engine.evaluation.run_comparison.used_rows import UsedRows, read_used_rows
from soup_tui.engine.training.config import Config
from soup_tui.engine.training.rows.provenance import short_label
from soup_tui.engine.training.rows.stored_rows import has_stored_rows
from soup_tui.engine.training.runs.registry import find_run
from soup_tui.engine.training.runs.run import Run
from soup_tui.engine.training.runs.run_rows import RowsNotStoredError, count_lost_rows, used_content_keys
from soup_tui.engine.training.runs.state import RunState
from soup_tui.engine.training.trained_model import checkpoint_named


@dataclass(frozen=True, kw_only=True)
class ComparedRun:
    """`rows` is None if they are not known. If `lost_rows` is not 0, they are known only in part."""

    name: str
    run: Run
    state: RunState
    config: Config
    rows: UsedRows | None
    lost_rows: int


def open_runs(names: Sequence[str], findings: list[Finding], progress: Progress) -> list[ComparedRun]:
    """Find the runs and read their rows. What is not known about those is added to `findings`."""
    runs = list(map(_find, names))
    folders = [str(run.working_folder) for run in runs]
    folder, times = Counter(folders).most_common(1)[0]
    if times > 1:
        raise InputError(f"The run in {folder} is named twice. Name runs that share a name by their folders.")
    own_names = [run.stored_state().name for run in runs]
    labels = [
        name if own_names.count(name) == 1 else short_label(folder, folders)
        for name, folder in zip(own_names, folders, strict=True)
    ]
    compared = [_read(label, run, findings, progress) for label, run in zip(labels, runs, strict=True)]
    first, *others = compared
    for other in others:
        if not all(each.rows and not each.lost_rows for each in (first, other)):
            findings += _count_by_content(first, other)
    return compared


def _count_by_content(first: ComparedRun, other: ComparedRun) -> list[Finding]:
    """What can still be said of rows whose text is lost, from the hashes that are beside their tokens."""
    before, after = (
        used_content_keys(each.run) if each.state.workload.rows else set() for each in (first, other)
    )
    if not before or not after:
        return []
    message = (
        f"by their words alone, {len(before & after):,} distinct rows are in both runs, "
        f"{len(before - after):,} only in {first.name} and {len(after - before):,} only in {other.name}"
    )
    return [Finding("rows_by_words", Severity.OK, message)]


def _find(name: str) -> Run:
    if checkpoint_named(name):
        raise InputError(
            f"{name} is a checkpoint. Name its run, "
            f"or evaluate it with {option_name('against')} another model."
        )
    return find_run(str(Path(name).expanduser()) if name.startswith("~/") else name)


def _read(name: str, run: Run, findings: list[Finding], progress: Progress) -> ComparedRun:
    rows = None
    lost = 0
    try:
        rows = read_used_rows(run, progress)
        lost = count_lost_rows(run, progress)
    except RowsNotStoredError as error:
        findings.append(
            Finding("rows_unknown", Severity.MINOR, f"the rows of {name} are not compared: {error}")
        )
    if lost:
        message = (
            f"{name} has no copy of its rows, and its data no longer has {count(lost, 'row')} of them. "
            "They are in no count, so a row that seems to be only in another run may have been in this "
            "one too"
        )
        findings.append(Finding("rows_lost", Severity.MAJOR, message))
    elif rows and not has_stored_rows(run.tokens_folder):
        message = (
            f"{name} has no copy of its rows, so they were found in its data by their words. "
            "A later change in the file to a system prompt or to spacing does not show"
        )
        findings.append(Finding("rows_recovered", Severity.MINOR, message))
    return ComparedRun(name=name, run=run, state=run.state(), config=run.config(), rows=rows, lost_rows=lost)
