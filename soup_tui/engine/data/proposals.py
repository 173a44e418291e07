"""Builds the proposals for decisions that a user makes directly: drops, edits, swaps and verdicts."""

import operator
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING

from msgspec.structs import replace

from soup_tui.engine.core.decision import Change, Proposal, State, Step, Verb, Verdict, ranking_of
from soup_tui.engine.core.errors import InputError
from soup_tui.engine.core.findings import RowError
from soup_tui.engine.core.records import Record, decode, encode
from soup_tui.engine.core.text import count
from soup_tui.engine.data.row import Row
from soup_tui.engine.formats.example import Example, Kind
from soup_tui.engine.formats.flat_copies import refreshed

if TYPE_CHECKING:
    from soup_tui.engine.curation.unmatched import Unmatched

_PAIR_VERDICTS = (Verdict.AGREE, Verdict.SWAP, Verdict.TIE, Verdict.BOTH_BAD)


def _with_label(verb: Verb, changes: list[Change]) -> Proposal:
    rows = f"row {changes[0].row:,}" if len(changes) == 1 else count(len(changes), "row")
    return Proposal(f"{verb} {rows}", changes)


def propose(verb: Verb, rows: int | Iterable[int], reason: str = "") -> Proposal:
    """Propose the same decision for one row number or several."""
    numbers = rows if isinstance(rows, Iterable) else [rows]
    return _with_label(verb, [Change(operator.index(number), verb, reason) for number in numbers])


def propose_edit(row: int, record: Record, reason: str = "") -> Proposal:
    try:
        decode(encode(record))
    except (RowError, TypeError, ValueError) as error:
        raise InputError(f"The edit of row {row:,} cannot be saved: {error}.") from None
    return _with_label(Verb.EDIT, [Change(row, Verb.EDIT, reason, record)])


def propose_edit_of(seen: Row, current: Row, record: Record) -> Proposal:
    """Propose an edit that was made on a row as it was `seen`, though the row may have changed since.

    Changes to other columns, such as late feedback, are kept. Any other change is refused, because the edit
    would undo it, and it may have been a redaction.
    """
    if current.raw == seen.raw:
        return propose_edit(current.number, record)
    before = seen.record or {}
    now = current.record or {}
    edited = [name for name in {**before, **record} if repr(before.get(name)) != repr(record.get(name))]
    is_same_example = seen.example and current.example and seen.example.all_turns == current.example.all_turns
    if not is_same_example or any(before.get(name) != now.get(name) for name in edited):
        raise InputError(
            f"Row {seen.number:,} has changed since you opened it, so this edit was not saved. "
            "Copy your text, and open the row again."
        )
    kept = {name: value for name, value in now.items() if name in record or name not in edited}
    return propose_edit(current.number, kept | {name: record[name] for name in edited if name in record})


def is_edit_by_hand(step: Step) -> bool:
    """Return whether a step came from `propose_edit`, as all editors' do. Only its label records that."""
    return step.label.startswith(f"{Verb.EDIT} row ")


def propose_swap(rows: Iterable[Row], reason: str = "") -> Proposal:
    changes = []
    for row in rows:
        if row.example is None or row.record is None or row.reader.swap(row.record) is None:
            raise InputError(f"Row {row.number:,} is not a preference pair.")
        changes.append(Change(row.number, Verb.SWAP, reason))
    return _with_label(Verb.SWAP, changes)


def as_in_source(row: Row) -> Example | None:
    """Return a row's edited example in the source file's order, which is what every verdict refers to."""
    example = row.example
    if example is None or State.SWAPPED not in row.state:
        return example
    label = None if example.label is None else not example.label
    return replace(example, chosen=example.rejected, rejected=example.chosen, label=label)


def propose_verdict(row: Row, verdict: str, *, settles: bool = False) -> Proposal:
    """Propose a reviewer's verdict on a row. One that `settles` overrides the earlier ones."""
    example = as_in_source(row)
    kind = example.kind if example else None
    allowed: list[str] = [Verdict.GOOD, Verdict.BAD]
    if kind is Kind.PREFERENCE:
        allowed = list(_PAIR_VERDICTS)
    elif example and kind is Kind.LABELLED:
        # For KTO a bad reply is as useful as a good one, so what matters is whether the label is right.
        if verdict in allowed:
            verdict = Verdict.AGREE if (verdict == Verdict.GOOD) == example.label else Verdict.SWAP
        allowed = [Verdict.AGREE, Verdict.SWAP]
    elif example and kind is Kind.CANDIDATES:
        ranking = ranking_of(verdict)
        is_ranking = ranking and len(set(ranking)) == len(ranking) and max(ranking) < len(example.chosen)
        allowed = [Verdict.BAD, verdict if is_ranking else "rank 2>1"]
    if verdict not in allowed:
        raise InputError(f"A verdict on row {row.number:,} is one of: {', '.join(allowed)}.")
    change = Change(row.number, Verb.RULE if settles else Verb.JUDGE, verdict)
    return Proposal(f"{'settle' if settles else 'judge'} row {row.number:,}: {verdict}", [change])


def propose_relink(unmatched: "Sequence[Unmatched]", *, dismiss: bool) -> Proposal:
    """Propose that unmatched decisions apply to their likely rows. With `dismiss` there are no changes."""
    decisions = count(len(unmatched), "decision")
    if dismiss:
        return Proposal(f"dismiss {decisions}", [])
    changes = []
    for item in unmatched:
        change = item.change
        changes.append(change._replace(record=refreshed(change.record)) if change.record else change)
    return Proposal(f"relink {decisions}", changes)
