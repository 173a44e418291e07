"""One-line notes that tell the user how a dataset is being read."""

from pathlib import Path

from soup_tui.engine.core.decision import State
from soup_tui.engine.core.progress import SILENT
from soup_tui.engine.core.text import clip, count
from soup_tui.engine.core.wording import command_name, option_name
from soup_tui.engine.data.dataset import Dataset
from soup_tui.engine.data.unmatched_message import stale_transform_message

_MAX_LIST_CHARACTERS = 200
_MAX_BRIEF_LIST_CHARACTERS = 24


def reading_notes(data: Dataset, *, has_options: bool = True) -> list[str]:
    """Return notes on which files are read or skipped, the column mapping, and the journal's effect.

    Without `has_options`, the user cannot say how this dataset is opened, so the notes name no option.
    """
    notes = []
    files = [origin.name for origin in data.origins]
    if len(files) > len(data.names) > 0:
        notes.append(f"Reading {len(files):,} files: {clip(', '.join(files), _MAX_LIST_CHARACTERS)}")
    notes += data.file_notes
    if advice := data.encoding_advice():
        notes.append(f"Some rows of {data.name} are not UTF-8, and cannot be read. {advice}")
    if columns := data.reader.mapping:
        mapping = ", ".join(f"{meaning}={column}" for meaning, column in columns)
        advice = f"; {option_name('map', 'none')} forgets this" if has_options else ""
        notes.append(f"Mapped columns: {mapping}{advice}.")
    notes += [
        data.origins[0].note,
        curated_view_note(data, has_options=has_options),
        followed_decisions_note(data),
        stale_transform_message(data.name, data.journal, SILENT),
    ]
    return [note for note in notes if note]


def curation_summary(data: Dataset) -> str:
    """Return a summary such as "3 dropped, 1 edited", which is empty if the journal changes nothing."""
    journal = data.journal
    journal.refresh()
    disputed = len(journal.positions_in(State.DISPUTED))
    counts = {
        "dropped": len(journal.dropped) - disputed,
        "edited": len(journal.positions_in(State.EDITED)),
        "swapped": len(journal.positions_in(State.SWAPPED)),
        "held out as reviewers disagree": disputed,
    }
    changes = [f"{rows:,} {what}" for what, rows in counts.items() if rows]
    if unmatched := data.unmatched():
        changes.append(f"{count(len(unmatched), 'decision')} unmatched (see {command_name('data relink')})")
    return ", ".join(changes)


def curated_view_note(data: Dataset, *, has_options: bool = True) -> str:
    """Return a sentence on what the journal changes, which is empty if it changes nothing."""
    summary = curation_summary(data)
    if not summary:
        return ""
    advice = f"; {option_name('raw', True)} ignores this" if has_options else ""
    return f"Curated view of {data.name}: {summary}{advice}."


def followed_decisions_note(data: Dataset, *, is_brief: bool = False) -> str:
    """Return a sentence that names the other files whose decisions apply here, or an empty one.

    A brief one fits on a line, so it has only the end of a long path.
    """
    data.journal.refresh()
    paths = dict.fromkeys(Path(name) for names in data.journal.followed().values() for name in names)
    if not paths:
        return ""
    home = data.origins[0].home
    shown = (path.name if home and path.parent == home.parent else str(path) for path in paths)
    listed = ", ".join(shown)
    if is_brief:
        if len(listed) > _MAX_BRIEF_LIST_CHARACTERS:
            listed = f"…{listed[1 - _MAX_BRIEF_LIST_CHARACTERS :]}"
        return f"Decisions on {listed} have followed their rows here."
    listed = clip(listed, _MAX_LIST_CHARACTERS)
    unlink = command_name("data decisions unlink")
    return f"Decisions on {listed} have followed their rows here; {unlink} sets them aside."
