"""The journals of all of a dataset's files, as one.

A decision is saved in the journal of its row's file, so it applies however that file is opened. The code that
makes and matches decisions is imported where it is used, so that the first rows show sooner.
"""

import getpass
import math
import os
import secrets
import threading
import time
from collections.abc import Callable, Iterable, Sequence
from functools import cache, partial
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from soup_tui.engine.core.decision import Decision, Proposal, State, Step, Verb
from soup_tui.engine.core.errors import CancelledError, InputError, SoupError
from soup_tui.engine.core.progress import SILENT, Progress
from soup_tui.engine.core.text import safe
from soup_tui.engine.core.wording import option_name
from soup_tui.engine.curation.atomic_save import JournalWrite, save
from soup_tui.engine.curation.database import JournalDatabase, StoredDecision
from soup_tui.engine.curation.edited_rows import EditedRows
from soup_tui.engine.curation.file_journal import FileJournal
from soup_tui.engine.curation.identity import ExampleHasher, Reading
from soup_tui.engine.curation.joined_decisions import joined_bulk_edits, joined_decisions, split_id
from soup_tui.engine.curation.location import Location, any_journal_near
from soup_tui.engine.curation.patched_rows import PatchedRows, union
from soup_tui.engine.curation.review_index import ReviewIndex
from soup_tui.engine.curation.row_states import DECISION_DTYPE, IntArray, RowStates
from soup_tui.engine.storage.open_options import OpenOptions
from soup_tui.engine.storage.source import Source

if TYPE_CHECKING:
    from soup_tui.engine.curation.patch_blocks import PatchBlock

# Up to this many changed rows, the row states are updated and not rebuilt, which fits within a keystroke.
_MAX_INCREMENTAL_ROWS = 1000


def default_author() -> str:
    """Return SOUP_TUI_AUTHOR or the user's login name."""
    try:
        return os.environ.get("SOUP_TUI_AUTHOR") or getpass.getuser()
    except (KeyError, OSError):  # A container's user may have no name.
        return f"user {os.getuid()}"


class Action(NamedTuple):
    """One thing that a user did: a step, and the file journals that each have a part of it."""

    step: Step
    undone: bool
    file_journals: list[FileJournal]

    @property
    def label(self) -> str:
        return self.step.label

    @property
    def author(self) -> str:
        return self.step.author

    @property
    def time(self) -> float:
        return self.step.time


class DatasetJournal:
    """Reads and saves the decisions on a dataset. Positions count across all its files.

    With no locations it is the raw view, which has no decisions and accepts none.
    """

    def __init__(
        self,
        source: Source,
        locations: Sequence[Location],
        options: OpenOptions,
        get_reading: Callable[[], tuple[ExampleHasher, Reading]],
    ) -> None:
        self.author = safe(options.author or default_author())
        self.source = source
        self._options = options
        get_reading = cache(get_reading)
        self.file_journals = [
            FileJournal(source, index, location, get_reading) for index, location in enumerate(locations)
        ]
        self._lock = threading.RLock()
        self.reviews = ReviewIndex(RowStates.of(np.empty(0, DECISION_DTYPE)))
        self.patched = PatchedRows()
        # Equal whenever the same steps are in force, as before a step and after its undo.
        self.version: tuple[int, ...] = (0,) * len(locations)
        # Whether this process has made quick decisions that `settle` has yet to finish.
        self.is_unsettled = False
        self._private_note = ""
        self._is_opened = not locations
        self._has_searched_thoroughly = not locations

    def refresh(self, progress: Progress = SILENT) -> bool:
        """Read what any process has decided since the last call, and return whether anything changed."""
        with self._lock:
            if not self._is_opened:
                self._open(progress)
                self._is_opened = True
            self._read_new_steps(progress)
            return self._update_row_states(progress)

    def _open(self, progress: Progress) -> None:
        """Gather the decisions that are kept elsewhere, and migrate those of version 1."""
        if not self._any_journal_near():
            return
        from soup_tui.engine.curation import related_journals

        self._read_new_steps(progress)
        for file_journal in self.file_journals:
            file_journal.location.update_permissions()
            other_path = file_journal.location.other_path
            if (
                other_path
                and file_journal.database.file == file_journal.location.path
                and other_path.exists()
            ):
                related_journals.merge_journal(
                    file_journal, JournalDatabase(other_path, keep_open=True), None, progress
                )
        related_journals.follow(self.file_journals, self._options, progress, thoroughly=False)
        try:
            self.settle(progress)
        except CancelledError:
            raise
        except SoupError:
            pass  # A journal that cannot be written right now can still be read correctly.

    def _any_journal_near(self) -> bool:
        return any_journal_near([file_journal.location for file_journal in self.file_journals])

    def search_thoroughly(self, progress: Progress) -> None:
        """Look for other files' decisions by every row, and not only by a sample.

        Call this before training or export, because a sample can miss a small curated file within a large
        one.
        """
        with self._lock:
            self.refresh(progress)
            if not self._has_searched_thoroughly and self._any_journal_near():
                from soup_tui.engine.curation import related_journals

                related_journals.follow(self.file_journals, self._options, progress, thoroughly=True)
                self._has_searched_thoroughly = True
                self.refresh(progress)

    def _read_new_steps(self, progress: Progress) -> None:
        """Read every journal, and again if a step that spans several files was completed meanwhile."""
        while True:
            for file_journal in self.file_journals:
                file_journal.read_new_steps(progress)
            markers: dict[str, bool] = {}
            for file_journal in self.file_journals:
                file_journal.commit(markers)
            if all(markers.values()):
                return

    def _update_row_states(self, progress: Progress) -> bool:
        """Bring the row states up to date with the file journals, and return whether anything changed."""
        changes = [file_journal.changed_positions() for file_journal in self.file_journals]
        changed_rows = sum(math.inf if positions is None else len(positions) for positions in changes)
        if not changed_rows:
            return False
        if changed_rows <= _MAX_INCREMENTAL_ROWS:
            changed = [positions for positions in changes if positions is not None]
            self.reviews = self.reviews.updated(*joined_decisions(self.file_journals, changed, progress))
        else:
            _, in_force = joined_decisions(self.file_journals, None, progress)
            self.reviews = ReviewIndex(RowStates.of(in_force))
            self.patched = PatchedRows(joined_bulk_edits(self.file_journals, progress))
        self.version = tuple(file_journal.history.version for file_journal in self.file_journals)
        for file_journal in self.file_journals:
            file_journal.forget_changes()
        return True

    @property
    def row_states(self) -> RowStates:
        return self.reviews.row_states

    def _with_patched(self, positions: IntArray) -> IntArray:
        return union([positions, self.patched.positions]) if self.patched else positions

    @property
    def decided(self) -> IntArray:
        """The positions of the rows that have any decision. Like all positions here, they ascend."""
        return self._with_patched(self.row_states.positions)

    @property
    def dropped(self) -> IntArray:
        return self.row_states.dropped

    @property
    def judged(self) -> IntArray:
        """The positions on which anyone has given a verdict, or has accepted a model's."""
        return self.row_states.judged

    @property
    def reviewed(self) -> IntArray:
        """The judged positions, and those on which the rubric has been answered."""
        return self.reviews.reviewed

    def positions_in(self, state: State) -> IntArray:
        """The positions that have any of these states."""
        positions = self.row_states.where(state)
        return self._with_patched(positions) if State.EDITED in state else positions

    def states_between(self, start: int, stop: int) -> dict[int, int]:
        """The state of each decided position in this range."""
        states = self.row_states.states_in(start, stop)
        if not self.patched:
            return states
        first, last = self.patched.positions.searchsorted((start, stop))
        edited = dict.fromkeys(self.patched.positions[first:last].tolist(), State.EDITED.value)
        return edited | {position: state | edited.get(position, 0) for position, state in states.items()}

    def position_of_kept(self, index: int) -> int:
        """The position of row `index` of the curated view."""
        return self.row_states.position_of_kept(index)

    def latest_edits(self) -> IntArray:
        """A matrix with a row for each edited position, in order: the position, and its latest edit's id."""
        return self.edits.latest_ids()

    def authors(self) -> list[str]:
        return sorted(
            {
                step.author
                for file_journal in self.file_journals
                for step in file_journal.history.steps.values()
            }
        )

    @property
    def has_relocated_decisions(self) -> bool:
        """Whether some decisions were made on another version of a file, and so may have lost their rows."""
        return any(file_journal.has_relocated_decisions for file_journal in self.file_journals)

    def next_time(self) -> float:
        """Return a time that is later than every known step, even if this machine's clock is behind."""
        latest = max((file_journal.history.latest_time for file_journal in self.file_journals), default=0.0)
        return max(time.time(), math.nextafter(latest, math.inf))

    def new_step(self, action: str, label: str, target: str | None = None, repeat: str | None = None) -> Step:
        """Return a step by this author. It gets its `id` and `saved` time when it is saved."""
        return Step(
            id=0,
            uid=secrets.token_hex(8),
            action=action,
            target=target,
            label=label,
            author=self.author,
            time=self.next_time(),
            saved=0.0,
            repeat=repeat,
        )

    def decide(
        self,
        proposal: Proposal,
        progress: Progress = SILENT,
        *,
        quickly: bool = False,
        dismissed: Iterable[tuple[FileJournal, StoredDecision]] = (),
        blocks: "Iterable[tuple[PatchBlock, str]]" = (),
    ) -> None:
        """Save a proposal as one step, along with the dismissal of decisions that have lost their rows, and
        with any blocks of patches and their reasons.

        Counting a row's copies takes a scan of its file. `quickly` leaves that to `settle`.
        """
        from soup_tui.engine.curation.snapshots import new_snapshot
        from soup_tui.engine.curation.step_contents import StepContents

        self.check_writable(())
        self.refresh(progress)
        contents = StepContents(self.source, self.file_journals)
        contents.add_changes(proposal.changes)
        contents.add_dismissals(dismissed, first_key=len(proposal.changes))
        contents.add_blocks(blocks)
        self.check_writable(contents.file_journals)
        entries = contents.entries(self.edited, progress, count_copies=not quickly)
        step = self.new_step("decide", proposal.label, repeat=proposal.repeat)
        writes = []
        for file_journal, file_entries in entries.items():
            snapshots = [] if quickly else new_snapshot(file_journal, progress)
            writes.append(JournalWrite(file_journal, [(step, file_entries)], snapshots))
        self.save(writes, progress, quickly=quickly)

    def save(
        self, writes: Sequence[JournalWrite], progress: Progress = SILENT, *, quickly: bool = False
    ) -> None:
        """Save steps to all of these journals, or to none."""
        from soup_tui.engine.curation import related_journals
        from soup_tui.engine.curation.snapshots import forget_old_snapshots

        if not writes:
            return
        saved_at = save(writes, progress)
        notes = (write.file_journal.location.private_note for write in writes)
        self._private_note = next(filter(None, notes), "")
        self.refresh(progress)
        if quickly:
            self.is_unsettled = True
            return
        for write in writes:
            if write.snapshots:
                forget_old_snapshots(write.file_journal)
        related_journals.register([write.file_journal for write in writes])
        related_journals.wait_for_next_tick(saved_at)

    def take_private_note(self) -> str:
        """Return, only once, the warning that the latest decisions went to a private journal, or ""."""
        note = self._private_note
        self._private_note = ""
        return note

    def settle(self, progress: Progress = SILENT) -> None:
        """Do the work that quick decisions put off: count copies, take snapshots and update the catalog."""
        from soup_tui.engine.curation import new_entries, related_journals
        from soup_tui.engine.curation.snapshots import forget_old_snapshots

        self.is_unsettled = False
        for file_journal in self.file_journals:
            if file_journal.location.is_shared and file_journal.database.is_outdated():
                file_journal.database.upgrade()
            if new_entries.settle(file_journal, progress):
                forget_old_snapshots(file_journal)
        related_journals.register(
            [file_journal for file_journal in self.file_journals if file_journal.history.last_id]
        )

    def actions(self) -> list[Action]:
        """Return every action, including undone ones, oldest first."""
        self.refresh()
        actions: dict[str, Action] = {}
        for file_journal in self.file_journals:
            history = file_journal.history
            for step in history.listed():
                action = actions.setdefault(step.uid, Action(step, history.is_undone(step.uid), []))
                action.file_journals.append(file_journal)
        return sorted(actions.values(), key=lambda action: action.step.order)

    def undo(self, *, quickly: bool = False) -> Action | None:
        """Take back the author's latest action, and return it."""
        self.refresh()
        steps = filter(
            None, (file_journal.history.to_undo(self.author) for file_journal in self.file_journals)
        )
        latest = max(steps, key=lambda step: step.order, default=None)
        return latest and self._reverse_step(latest.uid, undone=False, quickly=quickly)

    def redo(self, *, quickly: bool = False) -> Action | None:
        """Restore the action that the author last undid, and return it."""
        self.refresh()
        undos = filter(
            None, (file_journal.history.to_redo(self.author) for file_journal in self.file_journals)
        )
        latest = max(undos, key=lambda step: step.order, default=None)
        if not latest or not latest.target:
            return None
        return self._reverse_step(latest.target, undone=True, quickly=quickly)

    def _reverse_step(self, uid: str, *, undone: bool, quickly: bool) -> Action:
        file_journals = [
            file_journal for file_journal in self.file_journals if uid in file_journal.history.steps
        ]
        action = Action(file_journals[0].history.steps[uid], undone, file_journals)
        self.reverse(action, quickly=quickly)
        return action

    def reverse(self, action: Action, *, quickly: bool = False) -> None:
        """Undo one of the author's actions, however old, or redo it if it is undone."""
        if action.author != self.author:
            raise InputError(f"That was done by {action.author}, who alone can take it back.")
        self.check_writable(action.file_journals)
        if any(file_journal.has_edits(action.step) for file_journal in action.file_journals):
            from soup_tui.engine.curation.edit_order import require_reversible

            require_reversible(self, action)
        step = self.new_step("redo" if action.undone else "undo", action.label, target=action.step.uid)
        self.save(
            [JournalWrite(file_journal, [(step, ())]) for file_journal in action.file_journals],
            quickly=quickly,
        )

    def followed(self) -> dict[FileJournal, list[str]]:
        """Return, for each file journal that has any, the other files whose decisions it has taken over."""
        sources = {file_journal: file_journal.followed_files() for file_journal in self.file_journals}
        return {file_journal: names for file_journal, names in sources.items() if names}

    def unlink(self) -> None:
        """Set aside the decisions that followed from other files, and let no more follow."""
        file_journals = list(self.followed())
        self.check_writable(file_journals)
        step = self.new_step("unlink", "unlink from other files")
        self.save([JournalWrite(file_journal, [(step, ())]) for file_journal in file_journals])

    def overlook(self, actions: Iterable[Action]) -> None:
        """Show the rows as if these actions had not been taken.

        Nothing is saved, and a refresh may end it.
        """
        steps = [action.step for action in actions]
        self.reviews = ReviewIndex(self.row_states.without(steps))
        self.patched = self.patched.without(steps)

    def positions_of(self, action: Action) -> IntArray:
        """Return the positions of the rows that an action decided on."""
        found = []
        for file_journal in action.file_journals:
            parts = file_journal.history.ids_of(action.step.uid)
            positions = file_journal.decisions["position"][np.isin(file_journal.decisions["step"], parts)]
            start = file_journal.rows.start(SILENT)
            found.append(np.sort(positions[positions >= 0]) + start)
            found += [edit.positions + start for edit in file_journal.bulk_edits(parts, SILENT).values()]
        return union(found)

    def decisions_with_ids(self, ids: Sequence[int]) -> list[Decision]:
        places = [split_id(self.file_journals, decision_id) for decision_id in ids]
        wanted: dict[FileJournal, list[int]] = {}
        for file_journal, id_in_file in places:
            wanted.setdefault(file_journal, []).append(id_in_file)
        found = {file_journal: file_journal.database.decisions(own) for file_journal, own in wanted.items()}
        return [found[file_journal][id_in_file] for file_journal, id_in_file in places]

    def decisions_by_row(self, *verbs: Verb) -> dict[int, list[Decision]]:
        """The decisions of these kinds that are in force, by position, and oldest first on each row."""
        wanted = self.row_states.with_verbs(verbs)
        decisions = self.decisions_with_ids(wanted["id"].tolist())
        by_row: dict[int, list[Decision]] = {}
        for position, decision in zip(wanted["position"].tolist(), decisions, strict=True):
            by_row.setdefault(position, []).append(decision)
        return by_row

    def decisions(self, position: int) -> list[Decision]:
        """The decisions in force on a row, oldest first."""
        ids = [*self.row_states.decision_ids(position), *(edit.id for edit in self.patched.on_row(position))]
        decisions = self.decisions_with_ids(ids)
        return [
            decision._replace(verb=Verb.EDIT) if decision.verb is Verb.PATCH else decision
            for decision in sorted(decisions, key=lambda decision: decision.time)
            if decision.verb is not Verb.DISMISS_UNMATCHED
        ]

    @property
    def edits(self) -> EditedRows:
        return EditedRows(self.row_states, self.patched, partial(split_id, self.file_journals))

    def edited(self, position: int, source: bytes) -> bytes:
        """Return the source record of a position with its edits applied."""
        return self.edits.record(position, source)

    def check_writable(self, file_journals: Iterable[FileJournal] | None = None) -> None:
        """Raise unless decisions can be saved to these file journals or, by default, to all of them."""
        if not self.file_journals:
            raise InputError(
                "The dataset was opened raw, without its journal, so decisions cannot be saved. "
                f"Open it without {option_name('raw', True)}."
            )
        for file_journal in self.file_journals if file_journals is None else file_journals:
            file_journal.location.check_writable()
