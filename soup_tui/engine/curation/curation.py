"""The journals of a dataset's files, as one.

A decision goes to its own file's, so it holds however that is opened.
"""

import getpass
import os
import threading
import time
from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from soup_tui.engine.curation.book import Book
from soup_tui.engine.curation.decision import Change, Decision, Proposal, Step, Verb
from soup_tui.engine.curation.identity import Numbers, digest
from soup_tui.engine.curation.journal import Entry, Journal
from soup_tui.engine.curation.ledger import DECISION, VERB_CODES, Ledger, code_of
from soup_tui.engine.data.records import encode
from soup_tui.engine.data.sources.source import Source
from soup_tui.engine.errors import InputError
from soup_tui.engine.text import safe
from soup_tui.engine.work.progress import SILENT, Progress

# As many rows as can be digested within a keystroke.
_QUICK_ROWS = 1000


def default_author() -> str:
    try:
        return os.environ.get("SOUP_TUI_AUTHOR") or getpass.getuser()
    except (KeyError, OSError):  # A container's user may have no name.
        return f"user {os.getuid()}"


class Action(NamedTuple):
    """One thing that somebody did: the steps, by book, that share an author and a time."""

    label: str
    author: str
    time: float
    undone: bool
    steps: dict[int, Step]

    @property
    def repeat(self) -> str | None:
        return next(iter(self.steps.values())).repeat


class Curation:
    """With no journals, this is the raw view: nothing is decided and nothing can be."""

    def __init__(self, source: Source, journals: Sequence[Journal], author: str | None = None) -> None:
        self.author = safe(author or default_author())
        self._source = source
        self.books = [Book(source, part, journal) for part, journal in enumerate(journals)]
        self._lock = threading.RLock()
        self.ledger = Ledger.of(np.empty(0, DECISION))
        # Equal whenever the same steps are in force, as before a step and after its undo.
        self.version: tuple[int, ...] = (0,) * len(journals)
        # Whether this process has made quick decisions that `settle` has yet to finish.
        self.is_unsettled = False

    def refresh(self, progress: Progress = SILENT) -> bool:
        """Take in what any process has decided since, and say whether there was anything."""
        with self._lock:
            for book in self.books:
                book.refresh(progress)
            if not any(book.news for book in self.books):
                return False
            touched = [
                book.decisions["position"][np.isin(book.decisions["step"], book.news)] for book in self.books
            ]
            is_little = sum(map(len, touched)) <= _QUICK_ROWS and all((each >= 0).all() for each in touched)
            rows, in_force = [np.empty(0, np.int64)], [np.empty(0, DECISION)]
            for part, (book, own) in enumerate(zip(self.books, touched, strict=True)):
                if len(book.decisions):
                    self._source.scan(progress, up_to_part=part)
                    decisions, start = book.in_force(own if is_little else None), self._source.starts[part]
                    decisions["position"] += start * (decisions["position"] >= 0)
                    decisions["id"] = decisions["id"] * len(self.books) + part
                    in_force.append(decisions)
                    rows.append(own + start)
            joined = np.concatenate(in_force)
            self.ledger = (
                self.ledger.with_rows(np.unique(np.concatenate(rows)), joined)
                if is_little
                else Ledger.of(joined)
            )
            self.version = tuple(book.history.version for book in self.books)
            for book in self.books:
                book.news = []
            return True

    def latest_position(self, verb: Verb) -> int | None:
        """Where the author last made a decision of this kind."""
        found = []
        for part, book in enumerate(self.books):
            made = book.in_force()
            own = made[
                (made["verb"] == VERB_CODES[verb])
                & (made["author"] == code_of(self.author))
                & (made["position"] >= 0)
            ]
            found += [
                (book.history.steps[step].time, at + self._source.starts[part])
                for step, at in own[-1:][["step", "position"]].tolist()
            ]
        return int(max(found)[1]) if found else None

    def decide(self, proposal: Proposal, progress: Progress = SILENT, *, quickly: bool = False) -> None:
        """Save a proposal as one step.

        A row's copy number takes a scan of the rows above it. `quickly` leaves a long one to `settle`.
        """
        self.check_writable()
        by_part: defaultdict[int, list[tuple[int, Change]]] = defaultdict(list)
        for change in proposal.changes:
            position = self._source.position(change.row)
            by_part[self._source.part_of(position)].append((position, change))
        entries = {part: self._entries(part, changes, progress, quickly) for part, changes in by_part.items()}
        now = time.time()
        for part, book in ((part, self.books[part]) for part in entries):
            book.journal.append(
                Step(0, "decide", None, proposal.label, self.author, now, book.stamp, proposal.repeat),
                entries[part],
            )
        self.refresh(progress)

    def _entries(
        self, part: int, changes: list[tuple[int, Change]], progress: Progress, quickly: bool
    ) -> list[Entry]:
        identities = self.books[part].identities
        positions = np.array([position for position, _ in changes], np.int64) - self._source.starts[part]
        copies: Sequence[int | None]
        if quickly and (positions.max() > _QUICK_ROWS or identities.busy):
            digests = [digest(self._source.slice(at, at + 1).read()[0]) for at, _ in changes]
            copies, self.is_unsettled = [None] * len(digests), True
        else:
            digests, copies = (column.tolist() for column in identities.identify(positions, progress))
        places = zip(digests, copies, positions.tolist(), strict=True)
        return [
            Entry(
                *place, change.verb, change.reason, None if change.record is None else encode(change.record)
            )
            for (_, change), place in zip(changes, places, strict=True)
        ]

    def settle(self, progress: Progress = SILENT) -> None:
        """Fill in the copy numbers that quick decisions left out."""
        self.is_unsettled = False
        for book in self.books:
            book.settle(progress)

    def actions(self) -> list[Action]:
        """Everything that was done, oldest first."""
        self.refresh()
        actions: dict[tuple[float, str, str], Action] = {}
        for part, book in enumerate(self.books):
            for step in book.history.steps.values():
                fresh = Action(step.label, step.author, step.time, step.id in book.history.undone, {})
                actions.setdefault((step.time, step.author, step.label), fresh).steps[part] = step
        return sorted(actions.values(), key=lambda action: action.time)

    def undo(self) -> Action | None:
        """Take back the author's latest action, and return it."""
        return self._reverse_next(undone=False)

    def redo(self) -> Action | None:
        return self._reverse_next(undone=True)

    def _reverse_next(self, *, undone: bool) -> Action | None:
        self.refresh()
        next_steps = (book.history.to_redo if undone else book.history.to_undo for book in self.books)
        steps = {part: step for part, find in enumerate(next_steps) if (step := find(self.author))}
        if not steps:
            return None
        first = (min if undone else max)(steps.values(), key=lambda step: step.time)
        together = {part: step for part, step in steps.items() if step.time == first.time}
        self.reverse(action := Action(first.label, first.author, first.time, undone, together))
        return action

    def reverse(self, action: Action) -> None:
        """Undo one of the author's actions, however old, or redo it if it is undone."""
        if action.author != self.author:
            raise InputError(f"That was done by {action.author}, who alone can take it back.")
        verb, now = "redo" if action.undone else "undo", time.time()
        for part, step in action.steps.items():
            book = self.books[part]
            book.journal.append(Step(0, verb, step.id, step.label, self.author, now, book.stamp), ())
        self.refresh()

    def positions_of(self, action: Action) -> Numbers:
        found = []
        for part, step in action.steps.items():
            self._source.scan(up_to_part=part)
            decisions = self.books[part].decisions
            positions = decisions["position"][decisions["step"] == step.id]
            found.append(positions[positions >= 0] + self._source.starts[part])
        return np.unique(np.concatenate(found))

    def _stored(self, identifier: int) -> tuple[Journal, int]:
        own, part = divmod(identifier, len(self.books))
        return self.books[part].journal, own

    def decisions(self, position: int) -> list[Decision]:
        """The decisions in force on a row, oldest first."""
        return [
            journal.decision(own) for journal, own in map(self._stored, self.ledger.decision_ids(position))
        ]

    def rewrites(self, start: int, stop: int) -> dict[int, bytes]:
        stored = {
            position: self._stored(each) for position, each in self.ledger.rewrites_in(start, stop).items()
        }
        return {position: journal.record(own) for position, (journal, own) in stored.items()}

    def check_writable(self) -> None:
        if not self.books:
            raise InputError("The dataset was opened raw, without its journal, so decisions cannot be saved.")
