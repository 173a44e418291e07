"""Pairs the rows of two runs: first those that are the same, and then those that were edited."""

from enum import StrEnum
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from soup_tui.engine.core.hashing import Hashes, mixed
from soup_tui.engine.evaluation.run_comparison.row_keys import NO_KEY, Indexes
from soup_tui.engine.evaluation.run_comparison.used_rows import UsedRows


class RowChange(StrEnum):
    """How a row differs in a run from the first run. The last two are moves, with no change to the row."""

    ADDED = "added"
    DROPPED = "dropped"
    EDITED = "edited"
    NOW_HELD_OUT = "now_held_out"
    NOW_TRAINED = "now_trained"

    @property
    def label(self) -> str:
        return self.replace("_", " ")


class Pairs(NamedTuple):
    """Indexes of rows in the first run and in the other. One side is empty for added or dropped rows."""

    before: Indexes
    after: Indexes


def pair_up(first: Hashes, second: Hashes) -> Pairs:
    """Pair equal keys one to one. Where a key repeats, its occurrences are paired in order."""
    first_order = np.argsort(first, kind="stable")
    second_order = np.argsort(second, kind="stable")
    first = first[first_order]
    second = second[second_order]
    occurrence = np.arange(len(first)) - first.searchsorted(first)
    partner = second.searchsorted(first) + occurrence
    is_paired = (partner < second.searchsorted(first, side="right")) & (first != NO_KEY)
    return Pairs(first_order[is_paired], second_order[partner[is_paired]])


def is_among(keys: Hashes, others: Hashes) -> NDArray[np.bool_]:
    others = np.sort(others)
    is_found: NDArray[np.bool_] = others.searchsorted(keys) < others.searchsorted(keys, side="right")
    is_found[keys == NO_KEY] = False
    return is_found


class Matcher:
    """Pairs rows by one key after another. `before` and `after` are those that are still unpaired."""

    def __init__(self, before: Indexes, after: Indexes) -> None:
        self.before = before
        self.after = after

    def match(self, *keys: tuple[Hashes, Hashes]) -> Pairs:
        found = []
        for first_keys, second_keys in keys:
            pairs = pair_up(first_keys[self.before], second_keys[self.after])
            found.append((self.before[pairs.before], self.after[pairs.after]))
            self.before = np.delete(self.before, pairs.before)
            self.after = np.delete(self.after, pairs.after)
        return _in_order(Pairs._make(map(np.concatenate, zip(*found, strict=True))))


def match_rows(first: UsedRows, second: UsedRows) -> dict[RowChange, Pairs]:
    """The rows with each kind of change. Every other row is the same in both runs, and has the same use."""
    both = first, second
    matcher = Matcher(np.arange(len(first)), np.arange(len(second)))

    def keys(name: str, *place: str) -> tuple[Hashes, Hashes]:
        return _with_place(first, name, place), _with_place(second, name, place)

    # Of several copies, one that kept its number is the one that stayed.
    matcher.match(keys("content", "is_held_out", "number"))
    matcher.match(keys("content", "is_held_out"))
    moved = matcher.match(keys("content", "number"), keys("content"))
    is_now_held_out = second.places.is_held_out[moved.after]

    edited_in_journal = matcher.match((first.original, second.original))
    # A record that the other run's file had too, unused, was left out and not edited.
    unpaired = Pairs(matcher.before, matcher.after)
    matcher.before = matcher.before[~is_among(first.original[matcher.before], second.unused)]
    matcher.after = matcher.after[~is_among(second.original[matcher.after], first.unused)]
    dialogues = [mixed(each.keys.prompt, each.keys.reply) for each in both]
    edited_in_file = matcher.match((dialogues[0], dialogues[1]), keys("prompt", "number"), keys("prompt"))
    edited = [edited_in_journal, edited_in_file]
    for name in ("opening", "ending"):
        if len(matcher.before) and len(matcher.after):
            before, after = map(_without_repeats, keys(name))
            edited.append(matcher.match((before, after)))
    all_edited = _in_order(Pairs._make(map(np.concatenate, zip(*edited, strict=True))))

    nothing = np.empty(0, np.int64)
    return {
        RowChange.ADDED: Pairs(nothing, np.setdiff1d(unpaired.after, all_edited.after, assume_unique=True)),
        RowChange.DROPPED: Pairs(
            np.setdiff1d(unpaired.before, all_edited.before, assume_unique=True), nothing
        ),
        RowChange.EDITED: all_edited,
        RowChange.NOW_HELD_OUT: Pairs(moved.before[is_now_held_out], moved.after[is_now_held_out]),
        RowChange.NOW_TRAINED: Pairs(moved.before[~is_now_held_out], moved.after[~is_now_held_out]),
    }


def _with_place(rows: UsedRows, name: str, place: tuple[str, ...]) -> Hashes:
    """One of the rows' keys, combined with these columns of their places."""
    keys: Hashes = getattr(rows.keys, name)
    columns = (getattr(rows.places, column).astype(np.uint64) for column in place)
    return np.where(keys == NO_KEY, NO_KEY, mixed(keys, *columns))


def _without_repeats(keys: Hashes) -> Hashes:
    """Words that several rows have are a template's, and identify none of them."""
    ordered = np.sort(keys)
    return np.where(is_among(keys, ordered[1:][ordered[1:] == ordered[:-1]]), NO_KEY, keys)


def _in_order(pairs: Pairs) -> Pairs:
    order = np.argsort(pairs.after)
    return Pairs(pairs.before[order], pairs.after[order])
