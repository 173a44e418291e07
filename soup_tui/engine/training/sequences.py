"""Rows of tokens as the sequences that a task trains: split, unpaired or packed."""

from bisect import bisect_left, insort
from collections.abc import Sequence
from itertools import accumulate
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from soup_tui.engine.masking.encoded import IGNORED

_TOKENS = ("input_ids", "labels")


def lengths(rows: Any, column: str = "input_ids") -> Any:
    return pc.list_value_length(rows[column]).fill_null(0).to_numpy().astype(np.int64)


def trained_tokens(rows: Any) -> int:
    """Nothing predicts a sequence's first token, whatever its label."""
    rests = (
        pc.list_flatten(pc.list_slice(rows[column].drop_null(), 1))
        for column in ("labels", "rejected_labels")
    )
    return sum(int((each.to_numpy() != IGNORED).sum()) for each in rests)


def split_long(rows: Any, limit: int) -> Any:
    """Pieces overlap by a token, so that each is trained exactly once."""
    pieces = [
        (place, start)
        for place, length in enumerate(lengths(rows).tolist())
        for start in range(0, length - 1, max(limit - 1, 1))
    ]
    split = rows.drop_columns(_TOKENS).take([place for place, _ in pieces])
    for name in _TOKENS:
        whole = [each.values for each in rows[name]]
        cut = [whole[place][start : start + limit] for place, start in pieces]
        split = split.append_column(
            name, pa.ListArray.from_arrays([0, *accumulate(map(len, cut))], pa.concat_arrays(cut))
        )
    return split


def unpaired(rows: Any) -> Any:
    """A pair as a good reply and a bad one. Rows that have a label stay as they are."""
    pairs = rows.filter(rows["rejected_input_ids"].is_valid())
    sides = (
        [*(rows[name] for name in _TOKENS), rows["desirable"].fill_null(True), rows["row"]],
        [*(pairs[f"rejected_{name}"] for name in _TOKENS), pa.repeat(False, len(pairs)), pairs["row"]],
    )
    return pa.concat_tables(pa.table(each, [*_TOKENS, "desirable", "row"]) for each in sides)


def best_fit(sizes: Sequence[int], limit: int) -> list[list[int]]:
    """Longest first, each into the fullest pack that has room. The packs keep the order of their rows."""
    packs: list[list[int]] = []
    rooms: list[tuple[int, int]] = []
    for place in sorted(range(len(sizes)), key=lambda place: -sizes[place]):
        if (at := bisect_left(rooms, (sizes[place], 0))) < len(rooms):
            room, pack = rooms.pop(at)
        else:
            room, pack = limit, len(packs)
            packs.append([])
        packs[pack].append(place)
        insort(rooms, (room - sizes[place], pack))
    return sorted(map(sorted, packs))


def packed(rows: Any, limit: int) -> Any:
    """`lengths` tells a pack's rows apart, and `rows` has their numbers."""
    packs = best_fit(lengths(rows).tolist(), limit)
    rows = rows.take([place for pack in packs for place in pack]).combine_chunks()
    members, own = np.cumsum([0, *map(len, packs)], dtype=np.int32), lengths(rows)
    ends = np.append(0, np.cumsum(own)).astype(np.int32)[members]
    tokens = [pa.ListArray.from_arrays(ends, rows[name].chunk(0).flatten()) for name in _TOKENS]
    facts = [pa.ListArray.from_arrays(members, each) for each in (own, rows["row"].chunk(0))]
    return pa.table([*tokens, *facts], [*_TOKENS, "lengths", "rows"])
