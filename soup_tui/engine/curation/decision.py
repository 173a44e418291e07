"""The vocabulary of curation."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from enum import IntFlag, StrEnum
from typing import Any, NamedTuple


class Verb(StrEnum):
    KEEP = "keep"
    DROP = "drop"
    EDIT = "edit"
    SWAP = "swap"
    TAG = "tag"


class State(IntFlag):
    """What the decisions in force have made of a row."""

    UNTOUCHED = 0
    KEPT = 1
    DROPPED = 2
    EDITED = 4
    SWAPPED = 8
    TAGGED = 16


class Change(NamedTuple):
    """A decision not yet made. An edit or swap carries the new record; a tag's reason is the tag."""

    row: int
    verb: Verb
    reason: str = ""
    record: dict[str, Any] | None = None


@dataclass(frozen=True)
class Proposal:
    """Changes that are applied together, as one undo step."""

    label: str
    changes: Sequence[Change] = field(repr=False)


class Decision(NamedTuple):
    verb: Verb
    reason: str
    author: str
    time: float


class Step(NamedTuple):
    """One entry of the journal: new decisions, or the undo or redo of the step `target`."""

    id: int
    action: str
    target: int | None
    label: str
    author: str
    time: float
    stamp: str
