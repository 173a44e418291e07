"""What the decisions in force make of each row."""

from collections.abc import Iterable
from functools import cached_property, lru_cache
from zlib import crc32

import numpy as np
from numpy.typing import NDArray

from soup_tui.engine.curation.decision import State, Verb, Verdict, gist_of
from soup_tui.engine.curation.identity import Numbers

VERB_CODES = {verb.value: code for code, verb in enumerate(Verb)}
# Authors and verdicts go by `code_of` their text.
DECISION = np.dtype(
    [("id", "i8"), ("step", "i8"), ("position", "i8"), ("verb", "i8"), ("author", "i8"), ("verdict", "i8")]
)
Decisions = NDArray[np.void]


@lru_cache(maxsize=4096)
def code_of(text: str) -> int:
    return crc32(text.encode(errors="replace"))


def verdict_code(verdict: str) -> int:
    return code_of(gist_of(verdict))


_VERBS = list(Verb)
_MARKS = {Verb.EDIT: State.EDITED, Verb.TAG: State.TAGGED, Verb.NOTE: State.UNTOUCHED}
_OUTCOMES = {
    code_of(Verdict.SWAP): State.KEPT | State.SWAPPED,
    **dict.fromkeys(map(code_of, (Verdict.TIE, Verdict.BOTH_BAD, Verdict.BAD)), State.DROPPED),
}


@lru_cache(maxsize=4096)
def _fold(decisions: tuple[tuple[int, int, int], ...]) -> int:
    """A row's state after these verbs, authors and verdicts. While reviewers differ it is held out."""
    marks, outcome, verdicts = State.UNTOUCHED, State.UNTOUCHED, dict[int, int]()
    for code, author, verdict in decisions:
        if (verb := _VERBS[code]) in _MARKS:
            marks |= _MARKS[verb]
        elif verb in (Verb.JUDGE, Verb.RULE):
            verdicts = (verdicts if verb is Verb.JUDGE else {}) | {author: verdict}
            is_agreed = len(set(verdicts.values())) == 1
            outcome = _OUTCOMES.get(verdict, State.KEPT) if is_agreed else State.DROPPED | State.DISPUTED
        else:
            order = outcome & State.SWAPPED ^ (State.SWAPPED if verb is Verb.SWAP else State.UNTOUCHED)
            outcome = order | (State.DROPPED if verb is Verb.DROP else State.KEPT)
    return (marks | outcome).value


def _summarise(decisions: Decisions) -> tuple[Numbers, NDArray[np.uint8]]:
    positions, starts, counts = np.unique(decisions["position"], return_index=True, return_counts=True)
    # Most rows have one decision, and those are of only a few kinds.
    kinds, kind_of = np.unique(
        decisions["verb"][starts] << 32 | decisions["verdict"][starts], return_inverse=True
    )
    states = np.array([_fold(((kind >> 32, 0, kind & 0xFFFFFFFF),)) for kind in kinds.tolist()], np.uint8)[
        kind_of
    ]
    several, facts = np.flatnonzero(counts > 1), decisions[["verb", "author", "verdict"]]
    spans = zip(starts[several].tolist(), counts[several].tolist(), strict=True)
    states[several] = [_fold(tuple(facts[start : start + count].tolist())) for start, count in spans]
    return positions, states


def _by_position(decisions: Decisions) -> Decisions:
    return decisions[np.argsort(decisions["position"], kind="stable")]


class Ledger:
    """The state of every decided row, as sorted arrays. It never changes, so threads can share it."""

    def __init__(
        self, decisions: Decisions, positions: Numbers, states: NDArray[np.uint8], orphans: int
    ) -> None:
        self._decisions, self.positions, self.states, self.orphans = decisions, positions, states, orphans
        self._decided: Numbers = np.ascontiguousarray(decisions["position"])
        self.dropped = self.where(State.DROPPED)

    @classmethod
    def of(cls, in_force: Decisions) -> "Ledger":
        located = _by_position(in_force[in_force["position"] >= 0])
        return cls(located, *_summarise(located), orphans=len(in_force) - len(located))

    def with_rows(self, rows: Numbers, in_force: Decisions) -> "Ledger":
        """With these as all the decisions on a few rows, which takes far less than starting again."""
        positions, states = _summarise(added := _by_position(in_force))
        # As plain numbers, which numpy copies far faster than records.
        stale = [
            place for row in rows.tolist() for place in range(*self._decided.searchsorted((row, row + 1)))
        ]
        places = np.delete(self._decided, stale).searchsorted(added["position"])
        table, fresh = (
            each.view(np.int64).reshape(-1, DECISION.itemsize // 8) for each in (self._decisions, added)
        )
        table = np.insert(np.delete(table, stale, 0) if stale else table, places, fresh, 0)
        others = ~np.isin(self.positions, rows)
        at = self.positions[others].searchsorted(positions)
        merged = np.insert(self.positions[others], at, positions), np.insert(self.states[others], at, states)
        return Ledger(table.view(DECISION).reshape(-1), *merged, orphans=self.orphans)

    def where(self, state: State) -> Numbers:
        """The positions that have any of these states."""
        return self.positions[np.flatnonzero(self.states & state.value)]

    def _with_verbs(self, verbs: Iterable[Verb]) -> NDArray[np.bool_]:
        return np.isin(self._decisions["verb"], [VERB_CODES[verb] for verb in verbs])

    def verdicts(self, author: str) -> tuple[Numbers, Numbers]:
        """The positions that one reviewer has judged, and the code of their latest verdict on each."""
        own = (self._decisions["author"] == code_of(author)) & (
            self._decisions["verb"] == VERB_CODES[Verb.JUDGE]
        )
        positions, verdicts = self._decided[own], self._decisions["verdict"][own]
        is_latest = np.diff(positions, append=-1) != 0
        return positions[is_latest], verdicts[is_latest]

    @cached_property
    def judged(self) -> Numbers:
        """The positions on which anyone has given a verdict."""
        positions = self._decided[self._with_verbs((Verb.JUDGE, Verb.RULE))]
        return np.compress(np.diff(positions, append=-1) != 0, positions)

    def states_in(self, start: int, stop: int) -> dict[int, int]:
        within = _range(self.positions, start, stop)
        return dict(zip(self.positions[within].tolist(), self.states[within].tolist(), strict=True))

    def rewrites_in(self, start: int, stop: int) -> dict[int, int]:
        """For each edited position, the id of the decision that holds its record."""
        within = self._decisions[_range(self._decided, start, stop)]
        return dict(within[within["verb"] == VERB_CODES[Verb.EDIT]][["position", "id"]].tolist())

    def decision_ids(self, position: int) -> list[int]:
        return list(self._decisions["id"][_range(self._decided, position, position + 1)].tolist())

    @cached_property
    def _kept_before_drop(self) -> Numbers:
        return self.dropped - np.arange(len(self.dropped))

    def position_of_kept(self, index: int) -> int:
        """The source position of row `index` of the curated view."""
        return index + int(np.searchsorted(self._kept_before_drop, index, "right"))


def _range(positions: Numbers, start: int, stop: int) -> slice:
    return slice(*positions.searchsorted((start, stop)))
