"""Who has reviewed which rows, and which rows are assigned to whom, as arrays that a key press can afford."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from soup_tui.engine.core.decision import Verb
from soup_tui.engine.curation.row_states import VERB_CODES, DecisionArray, IntArray, RowStates, code_of


def among(values: IntArray | Sequence[int], ascending: IntArray) -> NDArray[np.bool_]:
    """Return whether each position is in a sorted array, by binary search."""
    if not len(ascending):
        return np.zeros(len(values), bool)
    nearest = ascending[np.minimum(ascending.searchsorted(values), len(ascending) - 1)]
    return np.asarray(nearest == values)


def _latest_on_each_row(decisions: DecisionArray) -> DecisionArray:
    """The decisions must be sorted by position and then by time, as RowStates has them."""
    return decisions.compress(np.diff(decisions["position"], append=-1) != 0)


def _is(decisions: DecisionArray, verb: Verb) -> NDArray[np.bool_]:
    return np.asarray(decisions["verb"] == VERB_CODES[verb])


class ReviewIndex:
    """The state of a review while one set of decisions is in force. Positions ascend, unless it says so."""

    def __init__(self, row_states: RowStates) -> None:
        self.row_states = row_states
        self._open_assignments: dict[str, IntArray] = {}

    @cached_property
    def reviewed(self) -> IntArray:
        """The rows that anyone has judged or answered the rubric on, or on which a suggestion is accepted."""
        closing = self.row_states.with_verbs((Verb.JUDGE, Verb.RULE, Verb.FINISH, Verb.ACCEPT))
        return np.ascontiguousarray(_latest_on_each_row(closing)["position"])

    @cached_property
    def _work(self) -> DecisionArray:
        return self.row_states.with_verbs((Verb.JUDGE, Verb.ANSWER, Verb.FINISH))

    @cached_property
    def _assignments(self) -> DecisionArray:
        return self.row_states.with_verbs((Verb.ASSIGN, Verb.UNASSIGN))

    def _work_of(self, reviewer: str) -> DecisionArray:
        # Here and below, `compress` copies records several times faster than indexing does.
        return self._work.compress(self._work["author"] == code_of(reviewer))

    def completions(self, reviewer: str) -> DecisionArray:
        """Return the latest decision with which a reviewer completed each row.

        A verdict completes a row, unless they have begun on the rubric there.
        """
        own = self._work_of(reviewer)
        is_begun = among(own["position"], own["position"][_is(own, Verb.ANSWER)])
        return _latest_on_each_row(own.compress(_is(own, Verb.FINISH) | (_is(own, Verb.JUDGE) & ~is_begun)))

    def completed(self, reviewer: str) -> IntArray:
        return np.ascontiguousarray(self.completions(reviewer)["position"])

    def half_done(self, reviewer: str) -> IntArray:
        """Return the rows on which a reviewer has answered only some of the rubric's questions."""
        own = self._work_of(reviewer)
        begun = _latest_on_each_row(own.compress(_is(own, Verb.ANSWER)))["position"]
        return np.asarray(begun[~among(begun, self.completed(reviewer))])

    def _assignments_of(self, reviewer: str) -> DecisionArray:
        latest = _latest_on_each_row(
            self._assignments.compress(self._assignments["verdict"] == code_of(reviewer))
        )
        return latest.compress(_is(latest, Verb.ASSIGN))

    def assigned(self, reviewer: str) -> IntArray:
        """Return the rows that are assigned to a reviewer, done or not, in the order in which to do them."""
        own = self._assignments_of(reviewer)
        return np.asarray(own["position"][np.lexsort((own["id"], own["time"]))])

    def open_assignments(self, reviewer: str) -> IntArray:
        """Return the rows that a reviewer has not completed since they were assigned."""
        if reviewer not in self._open_assignments:
            self._open_assignments[reviewer] = self._find_open_assignments(reviewer)
        return self._open_assignments[reviewer]

    def _find_open_assignments(self, reviewer: str) -> IntArray:
        own = self._assignments_of(reviewer)
        done = self.completions(reviewer)
        is_done = among(own["position"], done["position"])
        done_at = done["time"][done["position"].searchsorted(own["position"][is_done])]
        is_done[is_done] = done_at > own["time"][is_done]
        # Nobody needs to review a row that was dropped for another reason, such as being a duplicate.
        is_done |= among(own["position"], self.dropped_outside_review)
        return np.ascontiguousarray(own["position"][~is_done])

    @cached_property
    def reserved(self) -> IntArray:
        """The rows that are assigned to anyone."""
        assignments = self._assignments
        if _is(assignments, Verb.UNASSIGN).any():
            # The sort is stable, so each reviewer's latest decision on a row comes last.
            ordered = assignments[np.lexsort((assignments["verdict"], assignments["position"]))]
            is_last = (np.diff(ordered["position"], append=-1) != 0) | (
                np.diff(ordered["verdict"], append=-1) != 0
            )
            assignments = ordered.compress(is_last & _is(ordered, Verb.ASSIGN))
        return np.ascontiguousarray(_latest_on_each_row(assignments)["position"])

    @cached_property
    def dropped_outside_review(self) -> IntArray:
        dropped = self.row_states.dropped
        return dropped[~among(dropped, self.row_states.judged)]

    def first_assignment_ids(self) -> list[int]:
        """Return the id of one assignment for each reviewer who has ever had any, which has their name."""
        firsts = np.unique(self._assignments["verdict"], return_index=True)[1]
        return list(self._assignments["id"][firsts].tolist())
