"""The message that stops training and export while decisions are unmatched."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from soup_tui.engine.core.decision import Verb
from soup_tui.engine.core.result import show_rows
from soup_tui.engine.core.text import count
from soup_tui.engine.core.wording import command_name, is_command_line, option_name

if TYPE_CHECKING:
    from soup_tui.engine.core.progress import Progress
    from soup_tui.engine.curation.dataset_journal import DatasetJournal
    from soup_tui.engine.curation.unmatched import Unmatched


def unmatched_message(name: str, unmatched: "Sequence[Unmatched]", shell_words: Sequence[str]) -> str:
    """Say which rows of a dataset the decisions may apply to, and how to resolve that.

    `shell_words` name the dataset in a command. They are empty if no command can open it again.
    """
    edits = sum(item.decision.verb is Verb.EDIT for item in unmatched)
    counts = {"drop": len(unmatched) - edits, "edit": edits}
    decisions = " and ".join(count(number, noun) for noun, number in counts.items() if number)
    rows = list(dict.fromkeys(item.row for item in unmatched))
    noun = "rows" if len(rows) > 1 else "row"
    arguments = shell_words if is_command_line() else ()
    command = command_name(" ".join(["data relink", *arguments]))
    return (
        f"{name} has changed, and {decisions} can no longer be matched but may still apply, to "
        f"{noun} {show_rows(rows)}. {command} shows them; add {option_name('apply', True)} to relink them, "
        f"or {option_name('dismiss', True)} to let the rows through."
    )


def stale_transform_message(name: str, journal: "DatasetJournal", progress: "Progress") -> str:
    """Return what to do if rows of a large transform have changed in the file since, or else ""."""
    if not journal.patched or not journal.has_relocated_decisions:
        return ""
    from soup_tui.engine.curation.bulk_edits import steps_with_changed_rows

    for file_journal in journal.file_journals:
        for step, rows in steps_with_changed_rows(file_journal, progress):
            number = 1 + [action.step.uid for action in journal.actions()].index(step.uid)
            return (
                f"{name} has changed, and {count(rows, 'row')} may have lost the edit of step {number} "
                f"({step.label}, by {step.author}). Take that step back with {command_name('data undo')} and "
                f"{option_name('step', number)}, and run the transform again."
            )
    return ""
