"""A journal laid over one version of a source."""

import getpass
import os
import threading

import numpy as np

from soup_tui.engine.curation.decision import Decision, Proposal, Step
from soup_tui.engine.curation.identity import Identities, Numbers, digest
from soup_tui.engine.curation.journal import Entry, Journal
from soup_tui.engine.curation.ledger import DECISION, VERB_CODES, History, Ledger
from soup_tui.engine.data.records import encode
from soup_tui.engine.data.source import Source
from soup_tui.engine.errors import InputError
from soup_tui.engine.work.progress import SILENT, Progress

# As many rows as can be digested within a keystroke.
_QUICK_ROWS = 1000


def default_author() -> str:
    try:
        return os.environ.get("SOUP_TUI_AUTHOR") or getpass.getuser()
    except (KeyError, OSError):  # A container's user may have no name.
        return f"user {os.getuid()}"


class Curation:
    """With no journal, this is the raw view: nothing is decided and nothing can be."""

    def __init__(self, source: Source, journal: Journal | None) -> None:
        self.journal = journal
        self.author = default_author()
        self.history = History()
        self._source = source
        self._identities = Identities(source)
        self._decisions = np.empty(0, DECISION)
        self.ledger = Ledger(self._decisions)
        self._lock = threading.RLock()
        # Whether this process has made quick decisions that `settle` has yet to finish.
        self.is_unsettled = False

    def refresh(self, progress: Progress = SILENT) -> bool:
        """Take in new steps, from any process. Those made on another version of the file need a scan."""
        with self._lock:
            steps = self.journal.steps(self.history.last_id) if self.journal else []
            if not self.journal or not steps:
                return False
            last_id = int(self._decisions["id"][-1]) if len(self._decisions) else 0
            if anchors := self.journal.anchors(last_id, steps[-1].id):
                *columns, verbs = zip(*anchors, strict=True)
                ids, step_ids, digests, copies, positions = (np.array(c, np.int64) for c in columns)
                moved = np.isin(step_ids, [step.id for step in steps if step.stamp != self._source.stamp])
                if moved.any():
                    positions[moved] = self._identities.locate(
                        digests[moved], copies[moved], positions[moved], progress
                    )
                codes = [VERB_CODES[verb] for verb in verbs]
                added = np.rec.fromarrays([ids, step_ids, positions, codes], dtype=DECISION)
                self._decisions = np.concatenate([self._decisions, added])
            self.history.replay(steps)
            self.ledger = Ledger(
                self._decisions[~np.isin(self._decisions["step"], list(self.history.undone))]
            )
            return True

    def decide(self, proposal: Proposal, progress: Progress = SILENT, *, quickly: bool = False) -> None:
        """Save a proposal as one step.

        A row's copy number takes a scan of the rows above it. `quickly` leaves a long one to `settle`.
        """
        journal = self._writable()
        if not proposal.changes:
            return
        positions = np.array([self._source.position(change.row) for change in proposal.changes], np.int64)
        copies: list[int] | list[None]
        if quickly and (positions.max() > _QUICK_ROWS or self._identities.busy):
            digests = [digest(self._source.slice(p, p + 1).read()[0]) for p in positions.tolist()]
            copies = [None] * len(digests)
        else:
            digests, copies = (column.tolist() for column in self._identities.identify(positions, progress))
        places = zip(digests, copies, positions.tolist(), strict=True)
        entries = (
            Entry(
                *place, change.verb, change.reason, None if change.record is None else encode(change.record)
            )
            for change, place in zip(proposal.changes, places, strict=True)
        )
        journal.append("decide", None, proposal.label, self.author, self._source.stamp, entries)
        self.is_unsettled |= copies[0] is None
        self.refresh(progress)

    def settle(self, progress: Progress = SILENT) -> None:
        """Fill in the copy numbers that quick decisions left out."""
        self.is_unsettled = False
        if self.journal and (pending := self.journal.unsettled(self._source.stamp)):
            ids, positions = zip(*pending, strict=True)
            self._source.reach(max(positions) + 1)
            _, copies = self._identities.identify(np.array(positions, np.int64), progress)
            self.journal.settle(zip(copies.tolist(), ids, strict=True))

    def undo(self) -> Step | None:
        """Take back the author's latest step, and return it."""
        self.refresh()
        return self._reverse("undo", self.history.to_undo(self.author))

    def redo(self) -> Step | None:
        self.refresh()
        return self._reverse("redo", self.history.to_redo(self.author))

    def _reverse(self, action: str, step: Step | None) -> Step | None:
        if step:
            self._writable().append(action, step.id, step.label, self.author, self._source.stamp, ())
            self.refresh()
        return step

    def positions_of(self, step: Step) -> Numbers:
        positions = self._decisions["position"][self._decisions["step"] == step.id]
        return np.unique(positions[positions >= 0])

    def decisions(self, position: int) -> list[Decision]:
        """The decisions in force on a row, oldest first."""
        return [self._writable().decision(identifier) for identifier in self.ledger.decision_ids(position)]

    def rewrites(self, start: int, stop: int) -> dict[int, bytes]:
        rewrites = self.ledger.rewrites_in(start, stop)
        return {position: self._writable().record(identifier) for position, identifier in rewrites.items()}

    def _writable(self) -> Journal:
        if self.journal is None:
            raise InputError("The dataset was opened raw, without its journal, so decisions cannot be saved.")
        return self.journal
