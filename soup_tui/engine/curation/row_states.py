"""Computes each row's state (dropped, edited, swapped and so on) from the decisions in force."""

import struct
from collections.abc import Hashable, Iterable
from functools import cached_property, lru_cache
from zlib import crc32

import numpy as np
from numpy.typing import NDArray

from soup_tui.engine.core.decision import (
    ASSIGNMENT_VERBS,
    VERDICT_VERBS,
    State,
    Step,
    Verb,
    Verdict,
    comparable_verdict,
    verdict_in,
)
from soup_tui.engine.curation.standing_verdict import DISPUTED, Verdicts

VERB_CODES = {verb.value: code for code, verb in enumerate(Verb)}
# A decision in memory. Its author is `code_of` their name; see `reason_code` for its verdict, and `order_of`
# for time and tie.
DECISION_DTYPE = np.dtype(
    [(name, "i8") for name in ("id", "step", "position", "verb", "author", "verdict", "time", "tie")]
)
# The position of a decision whose row has changed or is gone.
LOST = -1
# The position of a decision that has nothing left to do: the file now has the edit, or one copy fewer.
ALREADY_APPLIED = -2
# The position of a decision that is about the whole dataset.
NO_ROW = -3
DecisionArray = NDArray[np.void]
IntArray = NDArray[np.int64]


def order_of(step: Step) -> tuple[int, int]:
    """Return a step's sort key as two 64-bit integers: its `time`, and a `tie` breaker from its uid."""
    # Positive floats sort in the same order as their bit patterns.
    time_bits = int.from_bytes(struct.pack(">d", step.time), signed=True)
    return time_bits, int(step.uid, 16) >> 1


def as_seconds(times: IntArray) -> NDArray[np.float64]:
    """Return the Unix times that `order_of` holds as bits."""
    return np.ascontiguousarray(times).view(np.float64)


@lru_cache(maxsize=4096)
def code_of(text: str) -> int:
    """Return a 32-bit code that stands for a text in an array."""
    return crc32(text.encode(errors="replace"))


def first_positions(decisions: DecisionArray) -> dict[int, int]:
    """Return each decision's position by its id. A decision that is on several copies gives the first."""
    return dict(decisions[["id", "position"]][::-1].tolist())


def reason_code(verb: Verb, reason: str) -> int:
    """Return the code of a decision's verdict or, for an assignment, of its reviewer. Otherwise it is 0."""
    return code_of(reason if verb in ASSIGNMENT_VERBS else comparable_verdict(verdict_in(verb, reason)))


_CODE_BITS = 32
_CODE_MASK = (1 << _CODE_BITS) - 1
_VERBS = list(Verb)
# The verbs that only add a flag, whatever else was decided.
_FLAGS_BY_VERB = {
    Verb.EDIT: State.EDITED,
    Verb.TAG: State.TAGGED,
    **dict.fromkeys(
        (Verb.NOTE, Verb.DISMISS_UNMATCHED, Verb.DISMISS_FLAG, Verb.RESTORE_FLAG), State.UNTOUCHED
    ),
    **dict.fromkeys((Verb.ANSWER, Verb.FINISH, Verb.SUGGEST, *ASSIGNMENT_VERBS), State.UNTOUCHED),
}
_STATES_BY_VERDICT: dict[Hashable, State] = {
    DISPUTED: State.DROPPED | State.DISPUTED,
    code_of(Verdict.SWAP): State.KEPT | State.SWAPPED,
    **dict.fromkeys(map(code_of, (Verdict.TIE, Verdict.BOTH_BAD, Verdict.BAD)), State.DROPPED),
}


@lru_cache(maxsize=4096)
def _compute_state(decisions: tuple[tuple[int, int, int], ...]) -> int:
    """Return a row's state after these decisions, each given as the codes of its verb, author and verdict.

    Only a keep restores a row that was dropped. A row that is held out because its verdicts are bad or
    disagree also comes back when those verdicts change.
    """
    flags = State.UNTOUCHED
    outcome = State.UNTOUCHED
    verdicts = Verdicts()
    is_dropped = False
    for verb_code, author, verdict in decisions:
        verb = _VERBS[verb_code]
        if verb in _FLAGS_BY_VERB:
            flags |= _FLAGS_BY_VERB[verb]
        elif verb in VERDICT_VERBS:
            before = verdicts.standing
            if verdict:
                verdicts.add(verb, author, verdict)
            if verb in (Verb.JUDGE, Verb.RULE) or verdicts.standing != before:
                outcome = _STATES_BY_VERDICT.get(verdicts.standing, State.KEPT)
        elif verb is Verb.SWAP:
            outcome = (outcome ^ State.SWAPPED) | State.KEPT
        else:
            is_dropped = verb is Verb.DROP
            outcome = (outcome & State.SWAPPED) | State.KEPT
    if is_dropped or State.DROPPED in outcome:
        outcome = (outcome & ~State.KEPT) | State.DROPPED
    return (flags | outcome).value


def state_after(decisions: Iterable[tuple[str, Verb, str]]) -> State:
    """Return a row's state after these decisions, given oldest first as an author, a verb and a reason."""
    codes = tuple(
        (VERB_CODES[verb], code_of(author), reason_code(verb, reason)) for author, verb, reason in decisions
    )
    return State(_compute_state(codes))


def _compute_states(decisions: DecisionArray) -> tuple[IntArray, NDArray[np.uint8]]:
    """Return the decided positions and the state of each, from decisions that are sorted by position."""
    positions, starts, counts = np.unique(decisions["position"], return_index=True, return_counts=True)
    # Most rows have one decision, and those are of only a few kinds, so each kind is computed once.
    first_decisions = decisions["verb"][starts] << _CODE_BITS | decisions["verdict"][starts]
    kinds, kind_of_row = np.unique(first_decisions, return_inverse=True)
    kind_states = [_compute_state(((kind >> _CODE_BITS, 0, kind & _CODE_MASK),)) for kind in kinds.tolist()]
    states = np.array(kind_states, np.uint8)[kind_of_row]

    with_several = np.flatnonzero(counts > 1)
    codes = decisions[["verb", "author", "verdict"]]
    spans = zip(starts[with_several].tolist(), counts[with_several].tolist(), strict=True)
    states[with_several] = [
        _compute_state(tuple(codes[start : start + count].tolist())) for start, count in spans
    ]
    return positions, states


def _as_matrix(decisions: DecisionArray) -> IntArray:
    """View decisions as plain integers, which numpy copies far faster than records."""
    return decisions.view(np.int64).reshape(-1, DECISION_DTYPE.itemsize // np.dtype(np.int64).itemsize)


def _sort_by_position(decisions: DecisionArray) -> DecisionArray:
    """Sort decisions by position and then by step order, which is the same in every copy of the journal."""
    return decisions[np.lexsort((decisions["tie"], decisions["time"], decisions["position"]))]


class RowStates:
    """The state of every decided row, as sorted arrays. It never changes, so threads can share it."""

    def __init__(self, decisions: DecisionArray, positions: IntArray, states: NDArray[np.uint8]) -> None:
        self._decisions = decisions
        self.positions = positions
        self.states = states
        self._decision_positions: IntArray = np.ascontiguousarray(decisions["position"])
        self.dropped = self.where(State.DROPPED)

    @classmethod
    def of(cls, in_force: DecisionArray) -> "RowStates":
        ordered = _sort_by_position(in_force)
        return cls(ordered, *_compute_states(ordered))

    def with_rows(self, rows: IntArray, in_force: DecisionArray) -> "RowStates":
        """Return a copy in which `in_force` replaces all the decisions on a few rows.

        This is far quicker than computing every state again.
        """
        added = _sort_by_position(in_force)
        stale = [
            index
            for row in rows.tolist()
            for index in range(*self._decision_positions.searchsorted((row, row + 1)))
        ]
        matrix = _as_matrix(self._decisions)
        if stale:
            matrix = np.delete(matrix, stale, 0)
        decision_indexes = np.delete(self._decision_positions, stale).searchsorted(added["position"])
        matrix = np.insert(matrix, decision_indexes, _as_matrix(added), 0)

        positions, states = _compute_states(added)
        is_unchanged = ~np.isin(self.positions, rows)
        row_indexes = self.positions[is_unchanged].searchsorted(positions)
        return RowStates(
            matrix.view(DECISION_DTYPE).reshape(-1),
            np.insert(self.positions[is_unchanged], row_indexes, positions),
            np.insert(self.states[is_unchanged], row_indexes, states),
        )

    def without(self, steps: Iterable[Step]) -> "RowStates":
        """Return the states that the rows would have if these steps had never been taken."""
        is_kept = np.ones(len(self._decisions), bool)
        for time, tie in map(order_of, steps):
            is_kept &= (self._decisions["time"] != time) | (self._decisions["tie"] != tie)
        return RowStates.of(self._decisions[is_kept])

    def where(self, state: State) -> IntArray:
        """The positions that have any of these states."""
        return self.positions[np.flatnonzero(self.states & state.value)]

    def with_verbs(self, verbs: Iterable[Verb]) -> DecisionArray:
        """Return the decisions of these kinds, by position and then oldest first."""
        is_wanted = np.zeros(len(VERB_CODES), bool)
        is_wanted[[VERB_CODES[verb] for verb in verbs]] = True
        matrix = _as_matrix(self._decisions).compress(is_wanted[self._decisions["verb"]], axis=0)
        return matrix.view(DECISION_DTYPE).reshape(-1)

    @cached_property
    def judged(self) -> IntArray:
        """The positions on which anyone has given a verdict, or has accepted a model's."""
        decisions = self.with_verbs((Verb.JUDGE, Verb.RULE, Verb.ACCEPT))
        positions = decisions["position"][decisions["verdict"] != 0]
        return np.compress(np.diff(positions, append=-1) != 0, positions)

    def states_in(self, start: int, stop: int) -> dict[int, int]:
        """Return the state of each decided position in a range."""
        within = _slice_between(self.positions, start, stop)
        return dict(zip(self.positions[within].tolist(), self.states[within].tolist(), strict=True))

    def edits_in(self, start: int, stop: int) -> dict[int, list[int]]:
        """Return the ids of the edits, oldest first, of each edited position in a range."""
        in_range = self._decisions[_slice_between(self._decision_positions, start, stop)]
        edits = in_range[in_range["verb"] == VERB_CODES[Verb.EDIT]]
        edit_ids: dict[int, list[int]] = {}
        for position, decision_id in edits[["position", "id"]].tolist():
            edit_ids.setdefault(position, []).append(decision_id)
        return edit_ids

    def order_of_latest_edit(self, position: int) -> tuple[int, int]:
        """Return the `order_of` the step that last edited a position."""
        decisions = self._decisions[_slice_between(self._decision_positions, position, position + 1)]
        latest = decisions[decisions["verb"] == VERB_CODES[Verb.EDIT]][-1]
        return int(latest["time"]), int(latest["tie"])

    def latest_edits(self) -> IntArray:
        """A matrix with a row for each edited position, in order: the position, and its latest edit's id."""
        edits = self._decisions[self._decisions["verb"] == VERB_CODES[Verb.EDIT]]
        is_latest = np.diff(edits["position"], append=-1) != 0
        return np.stack([edits["position"][is_latest], edits["id"][is_latest]], axis=1)

    def decision_ids(self, position: int) -> list[int]:
        return list(
            self._decisions["id"][_slice_between(self._decision_positions, position, position + 1)].tolist()
        )

    @cached_property
    def _kept_before_drop(self) -> IntArray:
        return self.dropped - np.arange(len(self.dropped))

    def position_of_kept(self, index: int) -> int:
        """The source position of row `index` of the curated view."""
        return index + int(np.searchsorted(self._kept_before_drop, index, "right"))


def _slice_between(positions: IntArray, start: int, stop: int) -> slice:
    return slice(*positions.searchsorted((start, stop)))
