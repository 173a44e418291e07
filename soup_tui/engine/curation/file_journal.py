"""One file's journal, matched to the rows of the file's current version."""

import hashlib
import os
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from soup_tui.engine.core.decision import Step, Verb
from soup_tui.engine.core.files import version_of
from soup_tui.engine.core.progress import SILENT, Progress
from soup_tui.engine.curation.database import JournalDatabase, NewStep, Outline, SourceVersion, StoredDecision
from soup_tui.engine.curation.identity import ExampleHasher, Reading
from soup_tui.engine.curation.location import Location
from soup_tui.engine.curation.row_states import (
    DECISION_DTYPE,
    LOST,
    VERB_CODES,
    DecisionArray,
    IntArray,
    code_of,
    order_of,
    reason_code,
)
from soup_tui.engine.curation.steps_in_force import History
from soup_tui.engine.storage.source import Source

if TYPE_CHECKING:
    from soup_tui.engine.curation.bulk_edits import BulkEdit
    from soup_tui.engine.curation.matching import DecisionMatcher
    from soup_tui.engine.curation.row_digests import RowDigests

_MAX_OPEN_JOURNALS = 8
_MIN_DECISIONS_CACHED = 2000
_NO_POSITIONS = np.empty(0, np.int64)


class FileJournal:
    """The steps and decisions of one data file, with the position of each decision's row.

    Positions count from the start of that file, wherever it is among a dataset's files. `get_reading` gives
    the dataset's hasher and reading, which are not known until it has been sampled.
    """

    def __init__(
        self,
        source: Source,
        index: int,
        location: Location,
        get_reading: Callable[[], tuple[ExampleHasher, Reading]],
    ) -> None:
        self.index = index
        self.part = source.parts[index]
        self.location = location
        self.database = location.database(keep_open=len(source.parts) <= _MAX_OPEN_JOURNALS)
        self.history = History()
        # A decision is here several times if its row has gained copies. LOST, ALREADY_APPLIED and
        # NO_ROW are negative.
        self.decisions: DecisionArray = np.empty(0, DECISION_DTYPE)
        # The ids of the decisions that were made on another version of the file, or on another file.
        self._foreign_ids = np.empty(0, np.int64)
        self._source = source
        self._get_reading = get_reading
        self._last_decision_id = 0
        self._changed_parts: list[int] = []
        self._was_relocated = False
        self._bulk_edits: dict[int, BulkEdit] = {}

    # These two are imported late, since a dataset with no decisions never needs them.
    @cached_property
    def rows(self) -> "RowDigests":
        from soup_tui.engine.curation.row_digests import RowDigests

        return RowDigests(self._source, self.index)

    @cached_property
    def matcher(self) -> "DecisionMatcher":
        from soup_tui.engine.curation.matching import DecisionMatcher

        hasher, reading = self._get_reading()
        origin = self.part.origin
        home_version = version_of(origin.home) if origin.home else None
        file_version = f"{home_version}{origin.section}" if home_version else ""
        return DecisionMatcher(self.rows, hasher, SourceVersion(self.part.stamp, reading, file_version))

    def read_new_steps(self, progress: Progress) -> None:
        """Read the steps that any process has added.

        Those made on another version of the file need a scan.
        """
        if not self.database.may_have_changed():
            return
        steps = self.database.steps(self.history.last_id)
        if not steps:
            return
        steps_by_id = {step.id: step for step in steps}
        outlines = self.database.outlines(self._last_decision_id, steps[-1].id)
        if outlines:
            added, any_foreign = self._as_decisions(outlines, steps_by_id)
            joined = np.concatenate([self.decisions.view(np.int64), added.view(np.int64)]).view(
                DECISION_DTYPE
            )
            if any_foreign:
                joined = self._relocate(joined, self.history.parts | steps_by_id, progress)
            self.decisions = joined
            self._last_decision_id = outlines[-1][0]
        self.history.add(steps)

    def _as_decisions(
        self, outlines: Sequence[Outline], steps: Mapping[int, Step]
    ) -> tuple[DecisionArray, bool]:
        """Return outlines as an array, and whether any of them was made on another version of the file."""
        ids, step_ids, version_ids, positions, verbs, reasons = zip(*outlines, strict=True)
        added = np.empty(len(ids), DECISION_DTYPE)
        added["id"] = ids
        added["step"] = step_ids
        added["position"] = positions
        added["verb"] = [VERB_CODES[verb] for verb in verbs]
        added["verdict"] = [
            reason_code(Verb(verb), reason) if reason else 0
            for verb, reason in zip(verbs, reasons, strict=True)
        ]
        distinct_ids, inverse = np.unique(added["step"], return_inverse=True)
        step_columns = [
            (code_of(steps[step_id].author), *order_of(steps[step_id])) for step_id in distinct_ids.tolist()
        ]
        added["author"], added["time"], added["tie"] = np.array(step_columns, np.int64)[inverse].T

        versions = self.database.versions()
        other_versions = [
            version_id for version_id, version in versions.items() if version.stamp != self.part.stamp
        ]
        foreign_ids = added["id"][np.isin(version_ids, other_versions)]
        if len(foreign_ids):
            self._foreign_ids = np.union1d(self._foreign_ids, foreign_ids)
        return added, bool(len(foreign_ids))

    def _relocate(
        self, decisions: DecisionArray, steps: Mapping[int, Step], progress: Progress
    ) -> DecisionArray:
        """Give the decisions from other versions the positions that their rows have now."""
        decisions = decisions[np.unique(decisions["id"], return_index=True)[1]]
        is_foreign = np.isin(decisions["id"], self._foreign_ids)
        foreign = decisions[is_foreign]

        def locate() -> IntArray:
            stored = [decision for decision in self.database.stored() if decision.id <= decisions["id"][-1]]
            wanted = set(foreign["id"].tolist())
            examples = {decision.entry.example for decision in stored if decision.id in wanted}
            # This version's own decisions stay where they are, and show which copy is which.
            matches = self.matcher.locate(
                [decision for decision in stored if decision.entry.example in examples], steps, progress
            )
            return np.array(
                [
                    (decision_id, position)
                    for decision_id in sorted(wanted)
                    for position in matches[decision_id]
                ],
                np.int64,
            ).T

        if len(foreign) < _MIN_DECISIONS_CACHED:
            ids, positions = locate()
        else:
            from soup_tui.engine.curation.row_digests import cached_array

            foreign_hash = hashlib.sha256(
                np.array([foreign[name] for name in ("id", "tie")]).tobytes()
            ).hexdigest()
            ids, positions = cached_array([self.matcher.version, self.database.path, foreign_hash], locate)
        located = foreign[foreign["id"].searchsorted(ids)]
        located["position"] = positions
        self._was_relocated = True
        return np.concatenate([decisions[~is_foreign], located])

    @property
    def has_relocated_decisions(self) -> bool:
        """Whether some decisions were made on another version of the file, or on another file."""
        return bool(len(self._foreign_ids))

    def commit(self, markers: dict[str, bool]) -> None:
        """Put completely written steps in force.

        `markers` caches whether each marker file exists, so that all the journals of a dataset agree.
        """
        self._changed_parts += self.history.commit(lambda step: is_pending(step, self.database, markers))

    def changed_positions(self) -> IntArray | None:
        """Return the positions whose decisions have come into force or gone out of it, or None if any may
        have.
        """
        if self._was_relocated:
            return None
        if not self._changed_parts:
            return _NO_POSITIONS
        positions = self.decisions["position"][np.isin(self.decisions["step"], self._changed_parts)]
        return positions if len(positions) and (positions >= 0).all() else None

    def forget_changes(self) -> None:
        self._changed_parts = []
        self._was_relocated = False

    def followed_files(self) -> list[str]:
        """Return the other files on which some of the decisions in force were made."""
        parts = self.history.parts.items()
        in_force = (step for part_id, step in parts if part_id not in self.history.inactive_ids)
        return list(dict.fromkeys(step.followed for step in in_force if step.followed))

    def adopt(self, parts: Collection[int]) -> None:
        """Mark step parts that followed from another file as made on this one."""
        self.database.adopt(parts)
        self._changed_parts += self.history.adopt(parts)

    def in_force(self, positions: IntArray | None = None) -> DecisionArray:
        """Return the decisions in force on these positions, or on all rows."""
        decisions = self.decisions
        if positions is not None:
            decisions = decisions[np.isin(decisions["position"], positions)]
        return decisions[~np.isin(decisions["step"], list(self.history.inactive_ids))]

    def _edits_of(self, step: Step) -> DecisionArray:
        is_edit = np.isin(self.decisions["verb"], [VERB_CODES[Verb.EDIT], VERB_CODES[Verb.PATCH]])
        return self.decisions[is_edit & np.isin(self.decisions["step"], self.history.ids_of(step.uid))]

    def has_edits(self, step: Step) -> bool:
        return bool(len(self._edits_of(step)))

    def edited_by(self, step: Step) -> IntArray:
        """Return the positions of the rows that a step edits, whether or not it is in force."""
        positions = self._edits_of(step)["position"]
        bulk_edits = self.bulk_edits(self.history.ids_of(step.uid), SILENT).values()
        return np.concatenate([positions[positions >= 0], *(edit.positions for edit in bulk_edits)])

    def bulk_edits(self, parts: Iterable[int], progress: Progress) -> "dict[int, BulkEdit]":
        """Return the bulk edit of each of these step parts that has one, by the part's id."""
        blocks = self.decisions[self.decisions["verb"] == VERB_CODES[Verb.PATCH]]
        wanted = sorted(set(blocks["step"].tolist()).intersection(parts))
        for part in wanted:
            if part not in self._bulk_edits:
                from soup_tui.engine.curation.bulk_edits import BulkEdit

                block_ids = np.sort(blocks["id"][blocks["step"] == part]).tolist()
                self._bulk_edits[part] = BulkEdit(self, block_ids, progress)
        return {part: self._bulk_edits[part] for part in wanted}

    def bulk_edits_in_force(self, progress: Progress) -> "dict[int, BulkEdit]":
        return self.bulk_edits(self.history.parts.keys() - self.history.inactive_ids, progress)

    def lost(self) -> list[StoredDecision]:
        """Return the decisions in force whose rows are not in the file, oldest first."""
        if not self.has_relocated_decisions:
            return []
        stored = self.database.stored(self.in_force(np.array([LOST]))["id"].tolist())
        return sorted(stored, key=lambda decision: self.history.parts[decision.step].order)

    def missing(
        self, steps: Iterable[Step], decisions: Sequence[StoredDecision]
    ) -> tuple[list[NewStep], list[int]]:
        """Compare another journal's steps and decisions with this journal.

        Return the steps and decisions that this one lacks, and the ids of its step parts that have the
        others.
        """
        steps = list(steps)
        uids = {step.id: step.uid for step in steps}
        parts_by_key = {
            (uid, key): part
            for uid, key, part in self.database.keys_of(set(uids.values()))
            if part in self.history.ids_of(uid)
        }
        new_decisions: dict[int, list[StoredDecision]] = {}
        existing_parts = []
        for decision in decisions:
            key = uids[decision.step], decision.entry.key
            if key in parts_by_key:
                existing_parts.append(parts_by_key[key])
            else:
                parts_by_key[key] = 0  # No part has it yet, but a repeat must not be added twice.
                new_decisions.setdefault(decision.step, []).append(decision)
        new_steps: list[NewStep] = []
        for step in steps:
            if step.target:
                latest = self.history.reversals.get(step.target)
                is_new = latest is None or step.order > latest.order
            else:
                is_new = step.id in new_decisions or (
                    step.action == "unlink" and step.uid not in self.history.steps
                )
            if is_new:
                entries = [(decision.version, decision.entry) for decision in new_decisions.get(step.id, ())]
                new_steps.append((step._replace(pending=None), entries))
        return new_steps, existing_parts


def is_pending(step: Step, database: JournalDatabase, markers: dict[str, bool]) -> bool:
    """Return whether a step that spans several files is incomplete, which it is while its marker exists."""
    if not step.pending:
        return False
    marker = os.path.normpath((database.file or database.path).parent / step.pending)
    if marker not in markers:
        markers[marker] = os.path.exists(marker)  # noqa: PTH110 - it never raises
    return markers[marker]


def committed_steps(database: JournalDatabase) -> list[Step]:
    """Return a database's steps, except those that are incomplete."""
    markers: dict[str, bool] = {}
    return [step for step in database.steps() if not is_pending(step, database, markers)]
