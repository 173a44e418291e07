"""The methods of a Dataset that make decisions about rows, take them back, and list them."""

from abc import ABC, abstractmethod
from collections.abc import Iterable

from soup_tui.engine.core.decision import Decision, Proposal, State, Verb
from soup_tui.engine.core.records import Record
from soup_tui.engine.curation.dataset_journal import DatasetJournal
from soup_tui.engine.data.proposals import propose, propose_edit, propose_swap, propose_verdict
from soup_tui.engine.data.row import Row


class RowDecisions(ABC):
    """Each call that makes any decisions is one undo step, and takes row numbers."""

    journal: DatasetJournal

    @abstractmethod
    def apply(self, proposal: Proposal) -> None:
        """Save a proposal's changes."""

    @abstractmethod
    def row(self, number: int) -> Row:
        """Return the row with this number, even if it is dropped."""

    @abstractmethod
    def row_at(self, position: int) -> Row:
        """Return the row at this position, even if it is dropped."""

    def drop(self, rows: int | Iterable[int], reason: str = "") -> None:
        """Leave rows out of the curated view."""
        self.apply(propose(Verb.DROP, rows, reason))

    def keep(self, rows: int | Iterable[int], reason: str = "") -> None:
        """Mark rows as reviewed, restoring any that were dropped."""
        self.apply(propose(Verb.KEEP, rows, reason))

    def tag(self, rows: int | Iterable[int], tag: str) -> None:
        self.apply(propose(Verb.TAG, rows, tag))

    def edit(self, row: int, record: Record, reason: str = "") -> None:
        """Replace a row's record in the curated view."""
        self.apply(propose_edit(row, record, reason))

    def swap(self, rows: int | Iterable[int], reason: str = "") -> None:
        """Exchange the chosen and rejected replies of pairs."""
        numbers = rows if isinstance(rows, Iterable) else [rows]
        self.apply(propose_swap(map(self.row, numbers), reason))

    def judge(self, row: int, verdict: str, *, settles: bool = False) -> None:
        """Give your verdict, as the Review screen does. One that `settles` overrides the earlier ones."""
        self.apply(propose_verdict(self.row(row), verdict, settles=settles))

    def undo(self) -> str | None:
        """Take back your latest step, and return its label."""
        action = self.journal.undo()
        return action.label if action else None

    def redo(self) -> str | None:
        """Restore the step that you last undid, and return its label."""
        action = self.journal.redo()
        return action.label if action else None

    def decisions(self, row: int) -> list[Decision]:
        """Return the decisions in force on a row, oldest first."""
        return self.journal.decisions(self.row(row).position)

    def tags(self) -> dict[int, list[str]]:
        """Return the tags of each position that has any."""
        self.journal.refresh()
        return {
            position: [reason for verb, reason, *_ in self.journal.decisions(position) if verb is Verb.TAG]
            for position in self.journal.positions_in(State.TAGGED).tolist()
        }

    def tagged(self, tag: str) -> list[int]:
        """Return the numbers of the rows that have this tag."""
        return [self.row_at(position).number for position, tags in self.tags().items() if tag in tags]
