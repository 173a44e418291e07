"""Runs a change over many rows: to preview it, to save it as one undo step, or to write a new file."""

import time
from array import array
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import chain
from pathlib import Path
from typing import TypeVar

import numpy as np

from soup_tui.engine.core.decision import REPEAT, Change, Each, Proposal, Verb
from soup_tui.engine.core.errors import InputError
from soup_tui.engine.core.findings import Finding, Severity, Tally
from soup_tui.engine.core.progress import Progress
from soup_tui.engine.core.records import decode
from soup_tui.engine.core.result import Result
from soup_tui.engine.core.text import count
from soup_tui.engine.core.wording import command_name, option_name
from soup_tui.engine.curation.patch_blocks import PatchBlock, patches_in
from soup_tui.engine.curation.patches import apply_patch
from soup_tui.engine.curation.row_states import IntArray
from soup_tui.engine.data.bulk_batches import (
    MAX_SHOWN_ROWS,
    BulkChange,
    Effect,
    Work,
    edit_batch,
    preview_batch,
    write_batch,
)
from soup_tui.engine.data.carried_decisions import carry_decisions
from soup_tui.engine.data.curated_view import curated_batch
from soup_tui.engine.data.dataset import Dataset
from soup_tui.engine.data.history.recording import note_changes
from soup_tui.engine.data.output import WriteOptions, check_target, write
from soup_tui.engine.data.output_chunks import Piece
from soup_tui.engine.runtime.batch_map import batch_map
from soup_tui.engine.storage.open_options import OpenOptions

R = TypeVar("R")

# Up to both limits, edits are stored whole. Such an edit also follows its row into another format.
MAX_WHOLE_EDITS = 2000
_MAX_WHOLE_BYTES = 8 << 20
# The work of changing a row, as a multiple of the work of reading it.
_COST = 3
_ROWS_IN_REPORT = 3
_ROWS_PER_LOOK = 64
_SECONDS_BETWEEN_REPORTS = 0.25


@dataclass(frozen=True, kw_only=True)
class Transformed(Result):
    """The result of a bulk change. `rows` were looked at, and `added` counts the rows that splits add."""

    edited: int
    dropped: int
    added: int
    applied: bool = False
    output: str | None = None
    # The label of its step in the journal.
    label: str = field(default="", repr=False)

    def __repr__(self) -> str:
        return f"<Transformed: {self.summary}>"


def describe_effect(effect: Effect) -> str:
    """Return a phrase such as "72 of 500 rows edited, 3 dropped"."""
    phrase = f"{effect.edited:,} of {count(effect.considered, 'row')} edited"
    if effect.added:
        phrase += f" and split into {effect.edited + effect.added:,}"
    return f"{phrase}, {effect.dropped:,} dropped" if effect.dropped else phrase


def findings_of(effect: Effect) -> list[Finding]:
    return [replace(finding, fix=None) for finding in effect.issues.findings()]


def _result(effect: Effect, change: BulkChange, outcome: str) -> Transformed:
    title = change.description[0].upper() + change.description[1:]
    return Transformed(
        rows=effect.considered,
        summary=f"{title}: {describe_effect(effect)}. {outcome}",
        findings=findings_of(effect),
        exhibits=effect.differences[:_ROWS_IN_REPORT],
        edited=effect.edited,
        dropped=effect.dropped,
        added=effect.added,
    )


def _refused_rows(effect: Effect) -> int:
    findings = (each for each in effect.issues.findings() if each.severity is Severity.MAJOR)
    return len({row for finding in findings for row in finding.rows})


def _refusal(effect: Effect, *, allow_loss: bool) -> str:
    """Return why the change is not made, if some rows cannot take it and that has not been allowed."""
    rows = _refused_rows(effect)
    if allow_loss or not rows:
        return ""
    return (
        f"Nothing has changed, as {count(rows, 'row')} cannot take this change. "
        f"To leave such rows as they are, give {option_name('allow_loss', True)}."
    )


def _map(
    function: Callable[[BulkChange, Work], R],
    data: Dataset,
    change: BulkChange,
    positions: IntArray | None,
    effect: Effect,
    progress: Progress,
    *,
    every_batch: bool = False,
) -> Iterator[R]:
    """Call a function on each batch that has one of the positions or, with `every_batch`, on all.

    `effect` is the caller's total, which shows when it has enough rows for a preview.
    """

    def work() -> Iterator[Work]:
        for batch in data.batches(progress):
            indexes = None if positions is None else batch.slice.indexes_of(positions).tolist()
            if indexes != [] or every_batch:
                yield Work(batch, indexes, len(effect.differences) < MAX_SHOWN_ROWS)

    cost = 0 if change.has_user_function else _COST * data.index.size
    return batch_map(partial(function, change), work(), cost, "transforming", progress)


def effect_of(data: Dataset, change: BulkChange, positions: IntArray | None, progress: Progress) -> Effect:
    """Return what a change would do to the curated rows at these sorted positions, or to all."""
    effect = Effect()
    reported_at = 0.0
    for part in _map(preview_batch, data, change, positions, effect, progress):
        effect.merge(part)
        if time.monotonic() - reported_at > _SECONDS_BETWEEN_REPORTS:
            reported_at = time.monotonic()
            progress.partial(replace(effect, issues=Tally()))
    return effect


def first_effect(
    data: Dataset, change: BulkChange, positions: IntArray | None, seconds: float
) -> tuple[Effect, bool]:
    """Return what a change does to as many rows as there is time for, and whether those are all of them."""
    deadline = time.monotonic() + seconds
    source = data.journal.source
    effect = Effect()
    start = 0
    while True:
        if positions is not None:
            positions = positions[positions.searchsorted(start) :]
            if not len(positions):
                return effect, True
            start = int(positions[0])
        rows = next(source.slices(start, start + _ROWS_PER_LOOK), None)
        if rows is None:
            return effect, True
        if effect.considered and time.monotonic() > deadline:
            return effect, False
        indexes = None if positions is None else rows.indexes_of(positions).tolist()
        batch = curated_batch(rows, data.reader, data.journal)
        effect.merge(preview_batch(change, Work(batch, indexes, len(effect.differences) < MAX_SHOWN_ROWS)))
        start += len(rows.numbers)


def preview(data: Dataset, change: BulkChange, positions: IntArray | None, progress: Progress) -> Transformed:
    effect = effect_of(data, change, positions, progress.without_partials())
    to_file = f"{option_name('output')} writes it to a new file"
    if refused := _refused_rows(effect):
        outcome = (
            f"This is a preview. {count(refused, 'row')} cannot take this change, "
            f"which stops it unless {option_name('allow_loss', True)} is given."
        )
    elif not effect.changed:
        outcome = "There is nothing to change."
    elif effect.needs_file:
        outcome = f"This is a preview; {to_file}."
    else:
        outcome = f"This is a preview; {option_name('apply', True)} saves it, and {to_file}."
    return _result(effect, change, outcome)


def save_in_journal(
    data: Dataset, change: BulkChange, positions: IntArray | None, progress: Progress, *, allow_loss: bool
) -> Transformed:
    """Save a change as one undo step."""
    data.journal.check_writable()
    effect = Effect()
    blocks: list[PatchBlock] = []
    changes: list[Change] = []
    for edits in _map(edit_batch, data, change, positions, effect, progress):
        effect.merge(edits.effect)
        if effect.needs_file:
            raise InputError(
                f"This needs a new file, as {effect.needs_file}. Name one with {option_name('output')}."
            )
        blocks += filter(None, [edits.block])
        changes += edits.changes
    if refusal := _refusal(effect, allow_loss=allow_loss):
        return replace(_result(effect, change, refusal), passed=False)
    if not effect.changed:
        return _result(effect, change, "There is nothing to change.")

    if change.has_user_function and effect.dropped == len(data):
        raise InputError("The function would drop every row, so nothing has changed. Does it return its row?")
    if _fit_whole(data, blocks):
        changes += (edit for block in blocks for edit in _as_whole_edits(data, block, change.description))
        blocks = []
    label = f"{change.description} in {count(effect.changed, 'row')}"
    proposal = Proposal(label, changes, repeat=REPEAT.get())
    data.journal.decide(proposal, progress, blocks=[(block, change.description) for block in blocks])
    saved = f"It is saved in the journal; {command_name('data undo')} takes it back."
    return replace(_result(effect, change, saved), applied=True, label=label)


def _fit_whole(data: Dataset, blocks: Sequence[PatchBlock]) -> bool:
    if sum(len(block.positions) for block in blocks) > MAX_WHOLE_EDITS:
        return False
    positions = (position for block in blocks for position in block.positions.tolist())
    return sum(len(data.index.raw_record(position)) for position in positions) <= _MAX_WHOLE_BYTES


def _as_whole_edits(data: Dataset, block: PatchBlock, reason: str) -> Iterator[Change]:
    patches = patches_in(block.body, len(block.positions))
    for position, patch in zip(block.positions.tolist(), patches, strict=True):
        record = decode(apply_patch(data.index.raw_record(position), patch))
        yield Change(data.index.number(position), Verb.EDIT, reason, record)


class _RefusedError(Exception):
    """Raised while a file is being written, to discard it."""


def write_to_file(
    data: Dataset,
    change: BulkChange,
    positions: IntArray | None,
    output: Path,
    options: WriteOptions,
    progress: Progress,
) -> Transformed:
    """Write every curated row, changed or not, and give each new row its source row's tags and verdicts."""
    check_target(data, output, options)
    effect = Effect()
    source_numbers = array("q")

    batches = _map(write_batch, data, change, positions, effect, progress, every_batch=True)
    first_batch = next(batches)
    sample = [
        (each.before.record or {}, new.record or {})
        for each in first_batch[0].differences
        for new in each.after
    ]

    def pieces() -> Iterator[Piece]:
        for part, (lines, tally) in chain([first_batch], batches):
            effect.merge(part)
            source_numbers.extend(number for number, _ in lines)
            yield lines, tally
        if _refusal(effect, allow_loss=options.allow_loss):
            raise _RefusedError

    try:
        written = write(data, {output: pieces()}, options, edits=sample)
    except _RefusedError:
        return replace(_result(effect, change, _refusal(effect, allow_loss=False)), passed=False)
    if written.written:
        note_changes(Each(range(effect.edited), Verb.EDIT, change.description))
        note_changes(Each(range(effect.dropped), Verb.DROP, change.description))
        if data.reader.mapping and not effect.needs_file:
            _remember_mapping(data, output)
        carry_decisions(data, output, np.array(source_numbers, np.int64), progress)
    result = _result(effect, change, written.summary)
    findings = [*result.findings, *written.findings]
    return replace(result, findings=findings, passed=written.passed, output=written.output)


def _remember_mapping(data: Dataset, output: Path) -> None:
    """Opening a file with a mapping saves that. If the columns are gone, the file needs none."""
    pairs = tuple(f"{meaning}={column}" for meaning, column in data.reader.mapping)
    with suppress(InputError):
        Dataset([str(output)], OpenOptions(map=pairs, workspace=data.options.workspace))
