"""The types that describe curation: decisions about rows, proposals of them, and journal steps."""

import re
from collections.abc import Callable, Container, Sequence
from contextvars import ContextVar
from dataclasses import dataclass, field, replace
from enum import IntFlag, StrEnum
from typing import Any, NamedTuple, overload

from soup_tui.engine.core.answer_sheet import read_sheet
from soup_tui.engine.core.text import count


class Verb(StrEnum):
    """The kind of a decision. Journals store these values."""

    KEEP = "keep"
    DROP = "drop"
    EDIT = "edit"
    SWAP = "swap"
    TAG = "tag"
    NOTE = "note"
    # One reviewer's verdict.
    JUDGE = "judge"
    # A verdict that settles a disagreement between reviewers.
    RULE = "rule"
    # Confirms that a decision whose row is gone applies to no other row.
    DISMISS_UNMATCHED = "dismiss"
    # Says that what a check flags is not a problem, and takes that back.
    DISMISS_FLAG = "dismiss flag"
    RESTORE_FLAG = "restore flag"
    # The edits of many rows, stored together. Users see each of them as an edit.
    PATCH = "patch"
    # A reviewer's answers to questions of the rubric, and the mark that they have been through all of them.
    ANSWER = "answer"
    FINISH = "finish"
    # Gives a row to the reviewer that the reason names, and takes it back.
    ASSIGN = "assign"
    UNASSIGN = "unassign"
    # The right answers, against which reviewers are scored.
    GOLD = "gold"
    # A model's answers, which have no effect, and a person's acceptance of them.
    SUGGEST = "suggest"
    ACCEPT = "accept"


# The verbs that can keep text out of the curated view.
REMOVING_VERBS = frozenset({Verb.DROP, Verb.EDIT, Verb.JUDGE, Verb.RULE, Verb.ACCEPT})
# The verbs that have a say in a row's verdict.
VERDICT_VERBS = (Verb.JUDGE, Verb.RULE, Verb.GOLD, Verb.ACCEPT)
# The verbs whose reason is an AnswerSheet, and those whose reason is a reviewer's name.
SHEET_VERBS = (Verb.ANSWER, Verb.GOLD, Verb.SUGGEST, Verb.ACCEPT)
ASSIGNMENT_VERBS = (Verb.ASSIGN, Verb.UNASSIGN)
FLAG_VERBS = (Verb.DISMISS_FLAG, Verb.RESTORE_FLAG)
# The row number of a decision about the whole dataset. Rows count from 1.
WHOLE_DATASET = 0


class Verdict(StrEnum):
    """A reviewer's verdict on a row. A ranking of candidates (see `as_ranking`) is also a verdict.

    AGREE and SWAP refer to the order, or the label, that the source file has.
    """

    AGREE = "agree"
    SWAP = "swap"
    TIE = "tie"
    BOTH_BAD = "both bad"
    GOOD = "good"
    BAD = "bad"


# Begins the default reason of a decision on every row that a filter matches. The filter follows.
MATCHED_PREFIX = "matched "

# Ends the name of a file of pairs whose sides are in random order, and which is therefore reviewed blind.
BLIND_SUFFIX = ".blind.jsonl"


def verdict_in(verb: Verb, reason: str) -> str:
    """Return the verdict that a decision gives, or "" if it gives none."""
    if verb not in VERDICT_VERBS:
        return ""
    return read_sheet(reason).verdict if verb in SHEET_VERBS else reason


def is_swap(verb: Verb, reason: str) -> bool:
    """Return whether a decision exchanges the replies of a pair, directly or as a verdict."""
    return verb is Verb.SWAP or verdict_in(verb, reason) == Verdict.SWAP


_RANKING_PREFIX = "rank "


def as_ranking(best_first: Sequence[int]) -> str:
    """Write candidate indexes as a verdict: [2, 0] becomes "rank 3>1"."""
    return _RANKING_PREFIX + ">".join(str(index + 1) for index in best_first)


def ranking_of(verdict: str) -> list[int]:
    """Return a ranking's candidate indexes, best first. Any other verdict gives an empty list."""
    if not re.fullmatch(rf"{_RANKING_PREFIX}[1-9]\d*(>[1-9]\d*)*", verdict):
        return []
    return [int(number) - 1 for number in verdict.removeprefix(_RANKING_PREFIX).split(">")]


def comparable_verdict(verdict: str) -> str:
    """Return the part of a verdict that reviewers must agree on. For a ranking, that is the winner."""
    return verdict.partition(">")[0]


class State(IntFlag):
    """The flags that the decisions in force give a row."""

    UNTOUCHED = 0
    KEPT = 1
    DROPPED = 2
    EDITED = 4
    SWAPPED = 8
    TAGGED = 16
    DISPUTED = 32


class Flag(NamedTuple):
    """What is dismissed: a check's flag on one row or, for a finding without rows, on the whole dataset.

    `content` is a digest of the row as it was then, and `severity` is that of a finding without rows.
    """

    check: str
    content: str = ""
    severity: int = 0


class Change(NamedTuple):
    """A proposed decision on one row.

    For an edit, `record` is the new record. For a tag or a verdict, `reason` is the tag or the verdict.
    The verbs of FLAG_VERBS have a `flag`.
    """

    row: int
    verb: Verb
    reason: str = ""
    record: dict[str, Any] | None = None
    flag: Flag | None = None


@dataclass(frozen=True)
class Each(Sequence[Change]):
    """A sequence that makes the same change to many rows, and stores only their numbers."""

    rows: Sequence[int]
    verb: Verb
    reason: str

    def __len__(self) -> int:
        return len(self.rows)

    @overload
    def __getitem__(self, index: int) -> Change: ...
    @overload
    def __getitem__(self, index: slice) -> "Each": ...
    def __getitem__(self, index: int | slice) -> "Change | Each":
        if isinstance(index, slice):
            return Each(self.rows[index], self.verb, self.reason)
        return Change(self.rows[index], self.verb, self.reason)


@dataclass(frozen=True)
class Proposal:
    """A set of changes that are applied together, as one undo step.

    If `repair` is given, it is called with each edited Row when the proposal is applied. It returns the new
    record, or None to leave the row alone. `repeat` is the name and options, as JSON, of the operation that
    would make the same decisions about other rows.
    """

    label: str
    changes: Sequence[Change] = field(repr=False)
    repair: Callable[[Any], dict[str, Any] | None] | None = field(default=None, repr=False)
    repeat: str | None = field(default=None, repr=False)

    def without(self, rows: Container[int]) -> "Proposal":
        """The same proposal, leaving these rows alone."""
        changes = [change for change in self.changes if change.row not in rows]
        action = re.split(rf" {len(self.changes):,}\b", self.label)[0]
        return replace(self, label=f"{action} {count(len(changes), 'row')}", changes=changes)


# The default for `Proposal.repeat`: the operation that is running in this thread.
REPEAT = ContextVar[str | None]("repeat", default=None)


class Decision(NamedTuple):
    """A saved decision on a row, as it is shown to users."""

    verb: Verb
    reason: str
    author: str
    time: float


class Step(NamedTuple):
    """One entry of the journal: new decisions, or the undo or redo of the step whose uid is `target`.

    `id` is unique within one journal, and `uid` across all journals. `time` orders the step among the others,
    and `saved` is when it reached this journal. For a step that spans several files, `pending` is the path of
    its marker file. For a step that was made on another file, `followed` names that file.
    """

    id: int
    uid: str
    action: str
    target: str | None
    label: str
    author: str
    time: float
    saved: float
    repeat: str | None = None
    pending: str | None = None
    followed: str | None = None

    @property
    def order(self) -> tuple[float, str]:
        """The key that sorts steps in the same way in every copy of the journal."""
        return self.time, self.uid
