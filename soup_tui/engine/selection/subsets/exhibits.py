"""What the result of a selection shows. They are apart, so that a report can import them quickly."""

from typing import NamedTuple

from soup_tui.engine.data.row import Row


class FirstPicks(NamedTuple):
    """The best rows of a selection, in order."""

    rows: list[Row]


class GroupShare(NamedTuple):
    """How many candidates a group has, and how many were selected. `tokens` is set for a token budget."""

    group: str
    candidates: int
    selected: int
    tokens: int | None


class GroupShares(NamedTuple):
    """The groups of a column, with the most selected first."""

    column: str
    groups: list[GroupShare]
