"""Looks at the rows of a push for what should not be published, or will not work for others."""

from soup_tui.engine.checks.dismissals import ignoring_dismissals
from soup_tui.engine.core.errors import InputError
from soup_tui.engine.core.findings import Finding, Severity
from soup_tui.engine.core.progress import Progress
from soup_tui.engine.core.text import clip, count, safe
from soup_tui.engine.core.wording import command_name, option_name
from soup_tui.engine.data.dataset import Dataset
from soup_tui.engine.data.row import Batch
from soup_tui.engine.quality.commands.pii import PiiOptions, pii

_MAX_PATH_CHARACTERS = 80


def check_personal_data(data: Dataset, progress: Progress, *, refuse: bool) -> list[Finding]:
    # A value that does no harm in training may still be private, so only `allow_pii` lets it be published.
    # Doubtful values count too, and only those that are reserved for examples pass.
    with ignoring_dismissals():
        result = pii.run(data, PiiOptions(include="doubtful"), progress)
    if not result.flagged:
        return []
    kinds = ", ".join(f"{kind} {found:,}" for kind, found in result.found.items())
    message = f"Personal data or secrets are in {result.flagged:,} of {count(result.rows, 'row')} ({kinds})"
    advice = (
        f"{command_name('data pii')} with {option_name('include', 'doubtful')} shows them, "
        f"and redacts them with {option_name('apply', True)}."
    )
    if refuse:
        raise InputError(
            f"{message}, so nothing was pushed. {advice} To publish them as they are, "
            f"give {option_name('allow_pii', True)}."
        )
    return [Finding("pushed_pii", Severity.MAJOR, f"{message} that were pushed. {advice}")]


def check_media(data: Dataset, progress: Progress) -> list[Finding]:
    rows = 0
    example = ""
    for paths in data.map(_local_media, "looking for media", progress):
        rows += len(paths)
        example = example or next(iter(paths), "")
    if not rows:
        return []
    message = (
        f"Local media files, such as {clip(safe(example), _MAX_PATH_CHARACTERS)}, are named in "
        f"{count(rows, 'row')}. Their paths were pushed as they are, and the files were not."
    )
    return [Finding("unpushed_media", Severity.MAJOR, message)]


def _local_media(batch: Batch) -> list[str]:
    """Return one path for each row that refers to any local file."""
    found = []
    for row in batch:
        paths = (_local_path(media.source) for media in (row.example.media if row.example else ()))
        if path := next(filter(None, paths), None):
            found.append(path)
    return found


def _local_path(source: object) -> str | None:
    if isinstance(source, dict) and not source.get("bytes"):
        source = source.get("path") or source.get("url")
    if not isinstance(source, str) or source.startswith("data:"):
        return None
    return source if source.startswith("file://") or "://" not in source else None
