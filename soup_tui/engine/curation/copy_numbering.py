"""Works out which of several rows with the same example each decision is on.

A decision names its copy by number. The numbers stay with their rows through a shuffle for as long as
anything tells the rows apart. Where nothing does, it makes no difference which is which.
"""

from bisect import bisect_left
from collections import Counter
from collections.abc import Callable, Sequence
from itertools import count
from typing import NamedTuple

from soup_tui.engine.core.decision import REMOVING_VERBS, Verb
from soup_tui.engine.curation.database import Entry, StoredDecision
from soup_tui.engine.curation.identity import Identity, Reading

# Gives the identity of the row at a position, using only the columns that a reading had.
Describe = Callable[[int, Reading], Identity]


class Numbering(NamedTuple):
    """The copy number of each position, and the positions of each decision by its id."""

    numbers: dict[int, int]
    matches: dict[int, list[int]]


def number_copies(
    rows: Sequence[int], decisions: Sequence[StoredDecision], stamp: str, describe: Describe
) -> Numbering:
    """Number the copies of one example, and match the decisions on that example to them.

    `rows` are the positions of all the copies, and `stamp` identifies the file's current version.
    """
    group = _CopyGroup(rows, describe)
    matches: dict[int, list[int]] = {}
    for decision in sorted(decisions, key=lambda decision: group.precedence(decision, stamp)):
        row = group.pin(decision.entry) if decision.version.stamp == stamp else group.assign(decision)
        matches[decision.id] = [] if row is None else [row]
    numbers = group.numbers()
    for decision in decisions:
        if matches[decision.id] and decision.version.stamp != stamp and _applies_to_new_copies(decision):
            matches[decision.id] += group.new_copies(decision, matches[decision.id][0], numbers)
    return Numbering(numbers, matches)


def _applies_to_new_copies(decision: StoredDecision) -> bool:
    """Return whether a decision also applies to copies of its row that were added later."""
    return decision.entry.copy == 0 and not is_drop_among_others(decision)


def is_drop_among_others(decision: StoredDecision) -> bool:
    """Return whether this is a drop in one of several files, which does not apply to new copies of its row.

    It may be of a duplicate, and if the files are merged, the copy that was kept arrives as a new one.
    """
    return decision.entry.verb is Verb.DROP and decision.version.reading.among_others


class _CopyGroup:
    """The copies of one example, and the copy numbers that they have been given so far."""

    def __init__(self, rows: Sequence[int], describe: Describe) -> None:
        self._rows = rows
        self._describe = describe
        self._row_of: dict[int, int] = {}
        self._number_of: dict[int, int] = {}
        self._deleted: set[int] = set()
        self._deleted_twins: Counter[tuple[int | None, int]] = Counter()
        self._rows_by_digests: dict[Reading, dict[tuple[int | None, int | None], list[int]]] = {}
        self._first_free: Counter[int] = Counter()

    def _rows_with(self, reading: Reading, exact: int | None, fields: int | None) -> list[int]:
        """Return the rows that have these digests. A digest of None matches any."""
        if reading not in self._rows_by_digests:
            rows_by_digests = self._rows_by_digests[reading] = {}
            for row in self._rows:
                identity = self._describe(row, reading)
                for key in (
                    (identity.exact, identity.fields),
                    (identity.exact, None),
                    (None, identity.fields),
                ):
                    rows_by_digests.setdefault(key, []).append(row)
        return self._rows_by_digests[reading].get((exact, fields), [])

    def _twins(self, decision: StoredDecision) -> list[int]:
        return self._rows_with(decision.version.reading, decision.entry.exact, decision.entry.fields)

    def precedence(self, decision: StoredDecision, stamp: str) -> tuple[float, bool, int, int]:
        """Return a sort key that puts the least ambiguous decisions first.

        Drops and edits come before others, because missing copies are most likely the dropped ones.
        """
        ambiguity: float = 0
        if decision.version.stamp != stamp:
            ambiguity = len(self._twins(decision)) or float("inf")
        entry = decision.entry
        return ambiguity, entry.verb not in REMOVING_VERBS, -entry.copy, entry.key

    def pin(self, entry: Entry) -> int:
        """Keep a decision that was made on the current version of the file at its position."""
        if entry.copies is not None:
            self._link(entry.copy, entry.position)
        return entry.position

    def assign(self, decision: StoredDecision) -> int | None:
        """Find the row of a decision from another version of the file. Return None if it was deleted."""
        entry = decision.entry
        twins = self._twins(decision)
        if len(twins) == 1 and entry.twins == 1:
            return self._link(entry.copy, twins[0])
        if entry.copy in self._row_of or entry.copy in self._deleted:
            return self._row_of.get(entry.copy)
        if self._was_deleted(entry, twins):
            self._deleted.add(entry.copy)
            self._deleted_twins[entry.exact, entry.fields] += 1
            return None
        reading = decision.version.reading
        candidates = (
            twins
            or self._rows_with(reading, entry.exact, None)
            or self._rows_with(reading, None, entry.fields)
        )
        row = self._free_among(candidates or self._rows, entry.copy)
        return None if row is None else self._link(entry.copy, row)

    def _was_deleted(self, entry: Entry, twins: list[int]) -> bool:
        """Return whether enough copies, and enough twins, are missing for this one to be among them."""
        if len(self._deleted) >= (entry.copies or 0) - len(self._rows):
            return False
        return self._deleted_twins[entry.exact, entry.fields] < entry.twins - len(twins)

    def _free_among(self, rows: Sequence[int], number: int) -> int | None:
        """Return one of these rows that has no number yet, preferring the one that is `number` in order."""
        if number < len(self._rows) and (unmoved := self._rows[number]) not in self._number_of:
            index = bisect_left(rows, unmoved)
            if rows[index : index + 1] == [unmoved]:
                return unmoved
        # The search resumes where it stopped in this list, or many copies would take quadratic time.
        while self._first_free[id(rows)] < len(rows):
            if (row := rows[self._first_free[id(rows)]]) not in self._number_of:
                return row
            self._first_free[id(rows)] += 1
        return None

    def _link(self, number: int, row: int) -> int:
        self._row_of.setdefault(number, row)
        self._number_of.setdefault(row, number)
        return row

    def numbers(self) -> dict[int, int]:
        """Return the copy number of every row. Rows without a decision get the unused numbers, in order."""
        used = self._row_of.keys() | self._deleted
        unused = (number for number in count() if number not in used)
        return {row: self._number_of[row] if row in self._number_of else next(unused) for row in self._rows}

    def new_copies(self, decision: StoredDecision, decided_row: int, numbers: dict[int, int]) -> list[int]:
        """Return the copies that were added since a decision was made.

        A row with a different trace id is never a copy, even if its text is the same.
        """
        reading = decision.version.reading
        earlier_copies = decision.entry.copies or 1
        if len(self._rows) <= earlier_copies:
            return []
        identical = self._rows_with(reading, self._describe(decided_row, reading).exact, None)
        return [
            row
            for row in identical
            if row != decided_row
            and numbers[row] >= earlier_copies
            and self._describe(row, reading).trace in (0, decision.entry.trace)
        ]
