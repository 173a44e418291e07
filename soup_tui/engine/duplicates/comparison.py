"""A duplicate's match with the row that is kept, and the proposal to drop duplicates."""

from collections.abc import Sequence
from typing import NamedTuple

from soup_tui.engine.core.decision import Change, Proposal, Verb
from soup_tui.engine.core.notebook_output import as_html
from soup_tui.engine.core.text import count
from soup_tui.engine.data.row import Row

# A row with this tag is never dropped as a duplicate.
SPARED = "not a duplicate"
_ROUNDING_TOLERANCE = 1e-9


class Match(NamedTuple):
    """Says that `row` is a duplicate of `keeper`, an earlier row that is kept."""

    row: int
    keeper: int
    # The similarity of the least similar side.
    similarity: float
    exact: bool
    # Whether the keeper is a row of the reference dataset.
    against: bool = False

    @property
    def check(self) -> str:
        """The name of the check that reports it."""
        if self.against:
            return "leaks"
        return "exact_duplicates" if self.exact else "near_duplicates"

    @property
    def percent(self) -> str:
        # This rounds down, so that only identical sets of n-grams read as 100%.
        return f"{int(self.similarity * 100 + _ROUNDING_TOLERANCE)}%"

    @property
    def relation(self) -> str:
        """Describes the match in words, such as "a copy of row 7"."""
        likeness = "a copy of" if self.exact else f"{self.percent} like"
        dataset = " of the other dataset" if self.against else ""
        return f"{likeness} row {self.keeper:,}{dataset}"


class Comparison(NamedTuple):
    """A match with both of its rows, which the front ends show as a diff."""

    match: Match
    row: Row
    keeper: Row

    def _repr_html_(self) -> str:
        return as_html(self)


def propose_drops(matches: Sequence[Match]) -> Proposal:
    changes = [Change(match.row, Verb.DROP, match.relation) for match in matches]
    return Proposal(f"drop {count(len(matches), 'duplicate')}", changes)
