"""Replays a journal's steps: which decisions are in force, and what they make of each row."""

from collections import defaultdict
from collections.abc import Iterable

import numpy as np
from numpy.typing import NDArray

from soup_tui.engine.curation.decision import State, Step, Verb
from soup_tui.engine.curation.identity import Numbers

VERB_CODES = {verb.value: code for code, verb in enumerate(Verb)}
DECISION = np.dtype([("id", "i8"), ("step", "i8"), ("position", "i8"), ("verb", "u1")])


class History:
    """Each author undoes and redoes only their own steps."""

    def __init__(self) -> None:
        self.steps: dict[int, Step] = {}
        self.undone: set[int] = set()
        self._undoable: defaultdict[str, list[int]] = defaultdict(list)
        self._redoable: defaultdict[str, list[int]] = defaultdict(list)
        self.last_id = 0
        # A hash of the set of steps in force.
        self.version = 0

    def replay(self, steps: Iterable[Step]) -> None:
        for step in steps:
            self.last_id = step.id
            undoable, redoable = self._undoable[step.author], self._redoable[step.author]
            if step.target is None:
                self.steps[step.id] = step
                undoable.append(step.id)
                redoable.clear()
            elif (step.action == "undo") == (step.target in self.undone):
                continue  # Two processes of one author did the same.
            elif step.action == "undo":
                self.undone.add(step.target)
                redoable.append(step.target)
            else:
                self.undone.remove(step.target)
                if step.target in redoable:
                    redoable.remove(step.target)
            self.version ^= hash((step.target or step.id, "in force"))

    def to_undo(self, author: str) -> Step | None:
        return next((self.steps[i] for i in reversed(self._undoable[author]) if i not in self.undone), None)

    def to_redo(self, author: str) -> Step | None:
        return self.steps[self._redoable[author][-1]] if self._redoable[author] else None


class Ledger:
    """The state of every decided row, as sorted arrays. It never changes, so threads can share it."""

    def __init__(self, in_force: NDArray[np.void]) -> None:
        self.orphans = int(np.count_nonzero(in_force["position"] < 0))
        located = in_force[in_force["position"] >= 0]
        self._decisions = located[np.argsort(located["position"], kind="stable")]
        self._decided: Numbers = np.ascontiguousarray(self._decisions["position"])
        self.positions: Numbers = self._decided[np.diff(self._decided, append=-1) != 0]
        self.states: NDArray[np.uint8] = np.zeros(len(self.positions), np.uint8)

        verdicts = self._latest(Verb.KEEP, Verb.DROP, Verb.SWAP)
        is_drop = verdicts["verb"] == VERB_CODES[Verb.DROP]
        swapped, swaps = np.unique(self._with_verb(Verb.SWAP)["position"], return_counts=True)
        self.dropped: Numbers = verdicts["position"][is_drop]
        for state, positions in (
            (State.DROPPED, self.dropped),
            (State.KEPT, verdicts["position"][~is_drop]),
            (State.EDITED, self._with_verb(Verb.EDIT)["position"]),
            (State.SWAPPED, swapped[swaps % 2 == 1]),
            (State.TAGGED, self._with_verb(Verb.TAG)["position"]),
        ):
            self.states[np.searchsorted(self.positions, positions)] |= np.uint8(state)
        rewrites = self._latest(Verb.EDIT, Verb.SWAP)
        self._rewritten, self._rewrite_ids = rewrites["position"].copy(), rewrites["id"]
        self._kept_before_drop = self.dropped - np.arange(len(self.dropped))

    def _with_verb(self, *verbs: Verb) -> NDArray[np.void]:
        wanted = np.array([verb in verbs for verb in Verb])
        return self._decisions[wanted[self._decisions["verb"]]]  # type: ignore[no-any-return]

    def _latest(self, *verbs: Verb) -> NDArray[np.void]:
        decisions = self._with_verb(*verbs)
        return decisions[np.diff(decisions["position"], append=-1) != 0]  # type: ignore[no-any-return]

    def where(self, state: State) -> Numbers:
        """The positions that have any of these states."""
        return self.positions[np.flatnonzero(self.states & state.value)]

    def states_in(self, start: int, stop: int) -> dict[int, int]:
        within = _range(self.positions, start, stop)
        return dict(zip(self.positions[within].tolist(), self.states[within].tolist(), strict=True))

    def rewrites_in(self, start: int, stop: int) -> dict[int, int]:
        """For each edited or swapped position, the id of the decision that holds its record."""
        within = _range(self._rewritten, start, stop)
        return dict(zip(self._rewritten[within].tolist(), self._rewrite_ids[within].tolist(), strict=True))

    def decision_ids(self, position: int) -> list[int]:
        return self._decisions["id"][_range(self._decided, position, position + 1)].tolist()  # type: ignore[no-any-return]

    def position_of_kept(self, index: int) -> int:
        """The source position of row `index` of the curated view."""
        return index + int(np.searchsorted(self._kept_before_drop, index, "right"))


def _range(positions: Numbers, start: int, stop: int) -> slice:
    return slice(*positions.searchsorted((start, stop)))
