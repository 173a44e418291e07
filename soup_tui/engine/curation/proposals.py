"""The proposals that a person makes by hand."""

import operator
from collections.abc import Iterable

from soup_tui.engine.curation.decision import Change, Proposal, Verb
from soup_tui.engine.data.records import Record, decode, encode
from soup_tui.engine.data.row import Row
from soup_tui.engine.errors import InputError
from soup_tui.engine.findings import RowError
from soup_tui.engine.text import count


def _labelled(verb: Verb, changes: list[Change]) -> Proposal:
    rows = f"row {changes[0].row:,}" if len(changes) == 1 else count(len(changes), "row")
    return Proposal(f"{verb} {rows}", changes)


def propose(verb: Verb, rows: int | Iterable[int], reason: str = "") -> Proposal:
    numbers = rows if isinstance(rows, Iterable) else [rows]
    return _labelled(verb, [Change(operator.index(number), verb, reason) for number in numbers])


def propose_edit(row: int, record: Record, reason: str = "") -> Proposal:
    try:
        decode(encode(record))
    except (RowError, TypeError, ValueError) as error:
        raise InputError(f"The edit of row {row:,} cannot be saved: {error}.") from None
    return _labelled(Verb.EDIT, [Change(row, Verb.EDIT, reason, record)])


def propose_swap(rows: Iterable[Row], reason: str = "") -> Proposal:
    changes = []
    for row in rows:
        if row.example is None or row.record is None or row.reader.swap(row.record) is None:
            raise InputError(f"Row {row.number:,} is not a preference pair.")
        changes.append(Change(row.number, Verb.SWAP, reason))
    return _labelled(Verb.SWAP, changes)
