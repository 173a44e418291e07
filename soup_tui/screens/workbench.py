"""The state that all screens share: the dataset, the rows in view, the current row and the settings."""

from array import array
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import lru_cache, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar

import numpy as np
from textual.app import App
from textual.message import Message

from soup_tui.display.charts import length_histogram
from soup_tui.display.document import Styled
from soup_tui.engine.core.decision import Proposal
from soup_tui.engine.core.errors import SoupError, explain
from soup_tui.engine.core.options import OptionValues, build, parameters
from soup_tui.engine.core.progress import Progress
from soup_tui.engine.core.records import broken_line
from soup_tui.engine.core.text import count
from soup_tui.engine.curation.dataset_journal import Action
from soup_tui.engine.data.columns import column_versions
from soup_tui.engine.data.dataset import Dataset
from soup_tui.engine.data.reading_notes import followed_decisions_note
from soup_tui.engine.data.row import Row
from soup_tui.engine.data.unmatched_message import stale_transform_message
from soup_tui.engine.masking.settings import MaskOptions, MaskSettings
from soup_tui.engine.storage.origins import MAX_FETCHED_UNASKED, RemoteFile
from soup_tui.engine.storage.slices import SourceChangedError
from soup_tui.engine.training.tasks.registry import TASKS
from soup_tui.screens.action_history import ActionHistory
from soup_tui.screens.background import BackgroundWork, report
from soup_tui.screens.running_operations import RunningOperations

if TYPE_CHECKING:
    from regex import Pattern

    from soup_tui.engine.curation.unmatched import Unmatched
    from soup_tui.engine.query.select import Query
    from soup_tui.engine.training.runs.run import Run
    from soup_tui.screens.operation_form import Submission

T = TypeVar("T")

# The soup.yaml key behind each mask setting.
MASK_KEYS = {"model": "base"} | {option.name: f"data.{option.name}" for option in parameters(MaskOptions)}
# Background work on a run, which goes on if the open dataset's file changes.
EVALUATING = "evaluating"
BLAMING = "finding suspects"
# A decision on more rows than this is saved in the background.
_MAX_ROWS_SAVED_AT_ONCE = 50
_SECONDS_BETWEEN_REDRAWS = 0.15
_SAMPLED_LENGTHS = 200
_CACHED_ROWS = 4
_NOTE_SECONDS = 12
_SAVE_ERROR_SECONDS = 30
# A large remote dataset is fetched only this far ahead of the current row.
_ROWS_AHEAD = 2000


@dataclass
class OpenDataset(Message):
    """Asks the app to open these files, as one dataset."""

    names: Sequence[str]


class SaveFailed(Message):
    """Tells the app that a save failed, so that it does not quit before the user has seen why."""


@dataclass
class BrowseRows(Message):
    """Asks the app to close its dialogs and show these rows in Browse, opening their dataset if need be."""

    data: Dataset
    label: str
    numbers: Sequence[int]
    cursor: int = 0


@dataclass
class Selection:
    """A subset of the rows, in the order in which they are shown.

    `is_whole` is False while a scan is still adding rows. What is highlighted in a row is the texts that
    `marks` returns for it, or without `marks` the matches of `pattern`. `explain` says why a row is here.
    `edits` is the `Workbench.edits_digest` of when it was made.
    """

    label: str
    positions: "array[int]"
    pattern: "Pattern[str] | None" = None
    query: "Query | None" = None
    is_whole: bool = True
    marks: Callable[[Row], Sequence[str]] | None = None
    explain: Callable[[Row], str] | None = None
    edits: int = 0

    def pattern_in(self, row: Row | None) -> "Pattern[str] | None":
        """Return the pattern to highlight in this row."""
        if not self.marks or row is None:
            return self.pattern
        import regex

        from soup_tui.engine.quality.evidence import pattern_of

        return regex.compile(pattern_of(self.marks(row)))


class Version(NamedTuple):
    """Identifies a state of the curated view. Anything computed from the view is stale once this changes."""

    source: str
    reader: object
    decisions: tuple[int, ...]


class Workbench:
    """One open dataset, with the user's place in it and the background work on it.

    `settings` has soup.yaml's keys, so that Masks shows what Train would train.
    Calling `changed` redraws the screens.
    """

    def __init__(
        self, app: App[Any], data: Dataset, settings: dict[str, Any], changed: Callable[[], None]
    ) -> None:
        self.app = app
        self.data = data
        self.settings = settings
        self.changed = changed
        self.background = BackgroundWork(app, self.changed_soon)
        self.operations = RunningOperations(app, self.changed_soon)
        # What the user entered in each form whose operation has not succeeded. It may hold secrets, so it is
        # never written to disk.
        self.submissions: dict[str, Submission] = {}
        self.selection: Selection | None = None
        self.cursor = 0
        # The command line that repeats the latest action, and the name of the job that was last detached.
        self.command = ""
        self.newest_job = ""
        # The run that the user chose to evaluate, and the embedding model that finds its suspects.
        self.evaluated_run: Path | None = None
        self.embedding: OptionValues = {}
        # By run, the options of `verify` that suit its latest export.
        self.verify_options: dict[str, dict[str, str]] = {}
        # By tab, the decisions that were made on a run's rows, which may be in any dataset.
        self.histories = defaultdict[str, ActionHistory](ActionHistory)
        self.columns: list[str] = []
        self.length_histogram: Styled = []
        self._rows = lru_cache(maxsize=_CACHED_ROWS)(lambda position, _: self.data.row_at(position))
        self._column_versions = column_versions(data)
        self.unmatched: list[Unmatched] = []
        self._unmatched_version: tuple[int, ...] | None = None
        self._notes_shown: set[str] = set()
        self._last_warning = ""
        self._is_redraw_due = False

    def carry_over(self, previous: "Workbench") -> None:
        """Take over what outlasts a dataset from the workbench of the one that was open before."""
        self.evaluated_run = previous.evaluated_run
        self.histories = previous.histories
        self.verify_options = previous.verify_options
        self.submissions = previous.submissions
        self.operations = previous.operations
        self.operations.cancel_for_other_dataset()

    def changed_soon(self) -> None:
        """Redraw after a short delay, so that a stream of updates leaves time for key presses."""

        def redraw() -> None:
            self._is_redraw_due = False
            self.changed()

        if not self._is_redraw_due:
            self._is_redraw_due = True
            self.app.set_timer(_SECONDS_BETWEEN_REDRAWS, redraw)

    @property
    def _is_fetched_lazily(self) -> bool:
        return self.data.index.size > MAX_FETCHED_UNASKED and isinstance(self.data.origins[0], RemoteFile)

    def load(self) -> None:
        """Start reading the journal and indexing the rows, in the background."""
        data = self.data

        def index(progress: Progress) -> Styled:
            if not self._is_fetched_lazily:
                data.load(progress)
            data.journal.refresh(progress)
            lengths = [row.example.characters for row in data.spread(_SAMPLED_LENGTHS) if row.example]
            return length_histogram(lengths)

        def indexed(histogram: Styled) -> None:
            self.length_histogram = histogram
            self.changed()

        self.columns = [] if data.format else data.columns
        # Decisions come first, as they take no scan unless the file has changed.
        self.read_journal()
        self.background.start("index", index, indexed)

    def read_journal(self) -> None:
        def read(progress: Progress) -> bool:
            # A poll may have been first to see the new steps.
            return self.data.journal.refresh(progress) or self.data.journal.version != version

        version = self.data.journal.version
        self.background.start("journal", read, self._after_reading_journal)

    def _after_reading_journal(self, has_decisions: bool) -> None:
        if has_decisions:
            self.columns = [] if self.data.format else self.data.columns
            self.changed()
            self._find_unmatched()

    def _find_unmatched(self) -> None:
        data = self.data

        def find(progress: Progress) -> tuple[list["Unmatched"], list[str]]:
            stale = stale_transform_message(data.name, data.journal, progress)
            return data.unmatched(progress), [followed_decisions_note(data, is_brief=True), stale]

        def found(result: tuple[list["Unmatched"], list[str]]) -> None:
            self.unmatched, notes = result
            decisions = count(len(self.unmatched), "decision")
            warning = f"The file has changed, and {decisions} may still apply. Press R to review."
            self._notify_once([*notes, warning if self.unmatched else ""])
            self.changed()

        if data.journal.has_relocated_decisions:
            self._unmatched_version = data.journal.version
            self.background.start("unmatched", find, found)

    def _notify_once(self, notes: Sequence[str]) -> None:
        for note in notes:
            if note and note not in self._notes_shown:
                self._notes_shown.add(note)
                self.app.notify(note, timeout=_NOTE_SECONDS)

    def replace(self, data: Dataset) -> None:
        """Switch to a reopened copy of the dataset, staying near the current row."""
        self.background.cancel_all(keep=(EVALUATING, BLAMING))
        self.operations.cancel_for_changed_file()
        row = self.row
        number = row.number if row else 1
        self.data = data
        self.selection = None
        self.cursor = 0
        self.unmatched = []
        self.load()
        self.go_near(number)

    def runs(self) -> list["Run"]:
        """The runs that the screens list. This reads the disk."""
        from soup_tui.engine.training.runs.nearby import runs_at_hand

        return runs_at_hand(self.data, self.evaluated_run)

    @property
    def version(self) -> Version:
        return Version(self.data.index.stamp, self.data.reader, self.data.journal.version)

    @property
    def edits_digest(self) -> int:
        """A number that changes when rows are edited, after which a query may match other rows."""
        return hash(self.data.journal.latest_edits().tobytes())

    @property
    def positions(self) -> Sequence[int]:
        """The positions in the dataset of the rows in view. `cursor` is an index into these."""
        return range(len(self.data.index)) if self.selection is None else self.selection.positions

    @property
    def row(self) -> Row | None:
        """The current row, or None if no row is in view."""
        return self.row_at(self.positions[self.cursor]) if self.cursor < len(self.positions) else None

    def row_at(self, position: int) -> Row:
        try:
            return self._rows(position, self.version)
        except SourceChangedError:  # The next poll opens the new file.
            placeholder = broken_line("changed", "the file has changed on disk", b"")
            return Row(position, position + 1, placeholder, self.data.reader)

    def move(self, cursor: int) -> None:
        self.cursor = max(min(cursor, len(self.positions) - 1), 0)
        index = self.data.index
        wanted = self.cursor + _ROWS_AHEAD
        needs_rows = self._is_fetched_lazily and len(index) < wanted and not index.is_complete
        if needs_rows and "fetch" not in self.background:
            self.background.start(
                "fetch", lambda _: index.reach(wanted + _ROWS_AHEAD), lambda _: self.changed()
            )
        self.changed()

    def _cursor_at(self, position: int) -> int | None:
        """Return the index among the rows in view of the row at this position, if it is in view."""
        if self.selection is None:
            return position
        matches = np.flatnonzero(np.array(self.selection.positions) == position)
        return int(matches[0]) if len(matches) else None

    def go_to(self, position: int) -> None:
        """Make a row the current one, showing all rows if it is not among those in view."""
        cursor = self._cursor_at(position)
        if cursor is None:
            self.select(None)
            cursor = position
        self.move(cursor)

    def go_near(self, number: int) -> None:
        """Go to the row with this number, or the nearest one, once the index has got that far."""
        index = self.data.index
        if index.is_complete or len(index) >= number:
            self.go_to(index.nearest(number))
        else:
            self.changed()
            self.background.start("jump", lambda _: index.reach(number), lambda _: self.go_near(number))

    def select(self, selection: Selection | None) -> None:
        """Show only these rows, or all rows for None."""
        self.background.cancel("search")
        row = self.row
        self.selection = selection
        if selection:
            selection.edits = self.edits_digest
        self.move(row.position if row and selection is None else 0)

    def select_rows(
        self,
        label: str,
        numbers: Sequence[int],
        marks: Callable[[Row], Sequence[str]] | None = None,
        explain: Callable[[Row], str] | None = None,
    ) -> None:
        positions = array("q", map(self.data.index.position, numbers))
        self.select(Selection(label, positions, marks=marks, explain=explain))

    @property
    def mask_settings(self) -> MaskSettings | None:
        """How the current task masks rows, or None if no model has been chosen."""
        values = {name: self.settings[key] for name, key in MASK_KEYS.items() if key in self.settings}
        task = self.settings.get("task")
        if task in TASKS:
            values |= TASKS[task].mask_overrides
        return build(MaskSettings, values) if values.get("model") else None

    def decide(self, proposal: Proposal, then: Callable[[], object] = lambda: None) -> None:
        """Save a proposal, and call `then` once it is on disk. A few rows are saved before this returns."""
        self._check_journal_is_free()

        def saved(_: object = None) -> None:
            self._notify_once([self.data.journal.take_private_note()])
            then()
            self.changed()

        if len(proposal.changes) > _MAX_ROWS_SAVED_AT_ONCE:
            self._save(partial(self.data.apply, proposal), saved)
        else:
            self.data.apply(proposal, quickly=True)
            saved()

    def change_journal(self, data: Dataset, change: Callable[[], T]) -> T:
        """Make a quick change to the journal of this dataset or any other, and complete it later."""
        if data is self.data:
            self._check_journal_is_free()
        result = change()
        self._notify_once([data.journal.take_private_note()])
        if data is not self.data:
            self.background.start(f"settle {id(data)}", data.journal.settle, must_finish=True)
        self.changed()
        return result

    def relink(self, unmatched: Sequence["Unmatched"], dismiss: bool, then: Callable[[], object]) -> None:
        """Relink or dismiss unmatched decisions in the background, and then call `then`."""
        self._check_journal_is_free()
        data = self.data

        def work(progress: Progress) -> list["Unmatched"]:
            data.relink(unmatched, progress, dismiss=dismiss)
            return data.unmatched(progress)

        def saved(remaining: list["Unmatched"]) -> None:
            self.unmatched = remaining
            self.changed()
            then()

        self._save(work, saved)

    def _save(self, work: Callable[[Progress], T], saved: Callable[[T], object]) -> None:
        def failed(error: Exception) -> None:
            self.app.notify(
                f"Nothing was saved. {explain(error)}",
                severity="error",
                timeout=_SAVE_ERROR_SECONDS,
            )
            self.app.post_message(SaveFailed())

        self.background.start("save", work, saved, failed=failed, must_finish=True)

    def close(self) -> None:
        """Cancel all background work except saves, and complete the decisions that were saved quickly."""
        self.background.cancel_all()
        self._complete_quick_decisions()

    def _complete_quick_decisions(self) -> None:
        """Store what a key press had no time for: the data that lets its decision follow the row."""
        journal = self.data.journal
        if journal.is_unsettled and not self.data.index.has_changed():
            name = "settle again" if "settle" in self.background else "settle"
            self.background.start(name, journal.settle, failed=self._warn_once, must_finish=True)

    def undo(self, *, redo: bool) -> Action | None:
        """Undo or redo the user's latest action. If that was about one row, go to it."""
        self._check_journal_is_free()
        journal = self.data.journal
        action = journal.redo(quickly=True) if redo else journal.undo(quickly=True)
        positions = journal.positions_of(action).tolist() if action else []
        cursor = self._cursor_at(positions[0]) if len(positions) == 1 else None
        if cursor is not None:
            self.cursor = cursor
        self.changed()
        return action

    def reverse(self, action: Action) -> None:
        """Undo this action, or redo it if it is undone."""
        self._check_journal_is_free()
        self.data.journal.reverse(action, quickly=True)
        self.changed()

    def _check_journal_is_free(self) -> None:
        is_transforming = "transform" in self.operations.commands
        if "journal" in self.background or "save" in self.background or is_transforming:
            raise SoupError("Earlier decisions are still being read or saved. Try again in a moment.")

    def poll(self) -> None:
        """Pick up other programs' changes to the file or the journal, and complete quick decisions."""
        if not any(name in self.background for name in ("poll", "journal", "save")):
            self.background.start(
                "poll", self._check_for_changes, self._apply_changes, failed=self._warn_once
            )
        if not any(name in self.background for name in ("index", "settle")) and not self._last_warning:
            self._complete_quick_decisions()
        if (
            self._unmatched_version not in (None, self.data.journal.version)
            and "unmatched" not in self.background
        ):
            self._find_unmatched()

    def _check_for_changes(self, progress: Progress) -> Dataset | bool:
        """Return the reopened dataset if its file has changed, or else whether decisions or columns have."""
        if self.data.index.has_changed():
            return self.data.reopened()
        known_columns = self._column_versions
        self._column_versions = column_versions(self.data)
        return self.data.journal.refresh(progress) or self._column_versions != known_columns

    def _apply_changes(self, change: Dataset | bool) -> None:
        self._last_warning = ""
        if isinstance(change, Dataset):
            self.replace(change)
            self.app.notify("The file changed on disk and was opened again. Decisions stay with their rows.")
        elif change:
            self.changed()

    def _warn_once(self, error: Exception) -> None:
        if self._last_warning != str(error):
            self._last_warning = str(error)
            report(self.app, error)
