"""Who has reviewed which rows, and which rows are assigned to whom, as arrays that a key press can afford."""

from collections.abc import Callable, Sequence
from functools import wraps
from typing import Any, Concatenate, ParamSpec

import numpy as np
from numpy.typing import NDArray

from soup_tui.engine.core.decision import ASSIGNMENT_VERBS, Verb
from soup_tui.engine.curation.row_states import VERB_CODES, DecisionArray, IntArray, RowStates, code_of

P = ParamSpec("P")
_AUTHOR_BITS = 32
_WORK_VERBS = (Verb.JUDGE, Verb.ANSWER, Verb.FINISH)


def among(values: IntArray | Sequence[int], ascending: IntArray) -> NDArray[np.bool_]:
    """Return whether each position is in a sorted array, by binary search."""
    if not len(ascending):
        return np.zeros(len(values), bool)
    nearest = ascending[np.minimum(ascending.searchsorted(values), len(ascending) - 1)]
    return np.asarray(nearest == values)


def _latest_on_each_row(decisions: DecisionArray) -> DecisionArray:
    """The decisions must be sorted by position and then by time, as RowStates has them."""
    # Here and below, `compress` copies records several times faster than indexing does.
    return decisions.compress(np.diff(decisions["position"], append=-1) != 0)


def _rows_of(decisions: DecisionArray) -> IntArray:
    positions = decisions["position"]
    return np.compress(np.diff(positions, append=-1) != 0, positions)


def _is(decisions: DecisionArray, verb: Verb) -> NDArray[np.bool_]:
    return np.asarray(decisions["verb"] == VERB_CODES[verb])


def _completes_row(decisions: DecisionArray) -> NDArray[np.bool_]:
    """An answer completes no row, and nor does the verdict of someone who has begun on the rubric there."""
    is_answer = _is(decisions, Verb.ANSWER)
    row_and_author = decisions["position"] << _AUTHOR_BITS | decisions["author"]
    is_begun = among(row_and_author, np.sort(row_and_author[is_answer]))
    return np.asarray(~is_answer & ~(_is(decisions, Verb.JUDGE) & is_begun))


def _row_by_row(
    method: Callable[Concatenate["ReviewIndex", P], IntArray],
) -> Callable[Concatenate["ReviewIndex", P], IntArray]:
    """Cache a result in which each row depends only on its own decisions, so that `updated` can patch it.

    The result is ascending positions, or a matrix whose first row is that.
    """

    @wraps(method)
    def cached(index: "ReviewIndex", /, *arguments: P.args, **keywords: P.kwargs) -> IntArray:
        key = cached, arguments
        if key not in index.results:
            index.results[key] = method(index, *arguments, **keywords)
        return index.results[key]

    return cached


def _spliced(result: IntArray, rows: IntArray, replacement: IntArray) -> IntArray:
    """Return a result in which what it has for these rows is replaced."""
    positions = np.atleast_2d(result)[0]
    stale = positions.searchsorted(rows[among(rows, positions)])
    if len(stale):
        result = np.delete(result, stale, -1)
    if not replacement.size:
        return result
    places = np.atleast_2d(result)[0].searchsorted(np.atleast_2d(replacement)[0])
    return np.insert(result, places, replacement, -1)


class ReviewIndex:
    """The state of a review while one set of decisions is in force. Positions ascend, unless it says so."""

    def __init__(self, row_states: RowStates) -> None:
        self.row_states = row_states
        self.results: dict[tuple[Callable[..., IntArray], tuple[Any, ...]], IntArray] = {}

    def updated(self, rows: IntArray, in_force: DecisionArray) -> "ReviewIndex":
        """Return the index in which `in_force` replaces all the decisions on a few rows."""
        updated = ReviewIndex(self.row_states.with_rows(rows, in_force))
        of_rows = ReviewIndex(RowStates.of(in_force))
        for (method, arguments), result in list(self.results.items()):
            updated.results[method, arguments] = _spliced(result, rows, method(of_rows, *arguments))
        return updated

    @property
    @_row_by_row
    def reviewed(self) -> IntArray:
        """The rows that anyone has judged or answered the rubric on, or on which a suggestion is accepted."""
        decisions = self.row_states.with_verbs((*_WORK_VERBS, Verb.RULE, Verb.ACCEPT))
        return _rows_of(decisions.compress(_completes_row(decisions)))

    def _work_of(self, reviewer: str) -> DecisionArray:
        work = self.row_states.with_verbs(_WORK_VERBS)
        return work.compress(work["author"] == code_of(reviewer))

    @_row_by_row
    def completions(self, reviewer: str, /) -> IntArray:
        """Return a matrix of two rows: the positions that a reviewer has completed, and the latest `time`."""
        own = self._work_of(reviewer)
        latest = _latest_on_each_row(own.compress(_completes_row(own)))
        return np.array([latest["position"], latest["time"]])

    @_row_by_row
    def completed(self, reviewer: str, /) -> IntArray:
        return np.array(self.completions(reviewer)[0])

    def _assignments_of(self, reviewer: str) -> DecisionArray:
        assignments = self.row_states.with_verbs(ASSIGNMENT_VERBS)
        latest = _latest_on_each_row(assignments.compress(assignments["verdict"] == code_of(reviewer)))
        return latest.compress(_is(latest, Verb.ASSIGN))

    def assigned(self, reviewer: str) -> IntArray:
        """Return the rows that are assigned to a reviewer, done or not, in the order in which to do them."""
        own = self._assignments_of(reviewer)
        return np.asarray(own["position"][np.lexsort((own["id"], own["time"]))])

    @_row_by_row
    def open_assignments(self, reviewer: str, /) -> IntArray:
        """Return the rows that a reviewer has not completed since they were assigned."""
        own = self._assignments_of(reviewer)
        completed, times = self.completions(reviewer)
        is_done = among(own["position"], completed)
        is_done[is_done] = times[completed.searchsorted(own["position"][is_done])] > own["time"][is_done]
        # Nobody needs to review a row that was dropped for another reason, such as being a duplicate.
        is_done |= among(own["position"], self.dropped_outside_review)
        return np.ascontiguousarray(own["position"][~is_done])

    @property
    @_row_by_row
    def reserved(self) -> IntArray:
        """The rows that are assigned to anyone."""
        assignments = self.row_states.with_verbs(ASSIGNMENT_VERBS)
        # The sort is stable, so each reviewer's latest decision on a row comes last.
        ordered = assignments.take(np.lexsort((assignments["verdict"], assignments["position"])))
        is_last_on_row = np.diff(ordered["position"], append=-1) != 0
        is_last = is_last_on_row | (np.diff(ordered["verdict"], append=-1) != 0)
        return _rows_of(ordered.compress(is_last & _is(ordered, Verb.ASSIGN)))

    @property
    @_row_by_row
    def dropped_outside_review(self) -> IntArray:
        dropped = self.row_states.dropped
        return dropped[~among(dropped, self.row_states.judged)]

    @property
    @_row_by_row
    def gold(self) -> IntArray:
        """A matrix of three rows: the positions with known answers, and that decision's id and `time`."""
        latest = _latest_on_each_row(self.row_states.with_verbs([Verb.GOLD]))
        return np.array([latest["position"], latest["id"], latest["time"]])

    def first_assignment_ids(self) -> list[int]:
        """Return the id of one assignment for each reviewer who has ever had any, which has their name."""
        assignments = self.row_states.with_verbs(ASSIGNMENT_VERBS)
        firsts = np.unique(assignments["verdict"], return_index=True)[1]
        return list(assignments["id"][firsts].tolist())
