"""The `prune-prompt` command: removes the prefix that most prompts share."""

from array import array
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Literal, NamedTuple

from soup_tui.engine.command.operation import Operation
from soup_tui.engine.core.decision import Each, Proposal, Verb
from soup_tui.engine.core.errors import InputError
from soup_tui.engine.core.findings import Finding, RowError, Tally
from soup_tui.engine.core.options import option
from soup_tui.engine.core.progress import Progress
from soup_tui.engine.core.records import Record
from soup_tui.engine.core.text import count
from soup_tui.engine.data.dataset import Dataset
from soup_tui.engine.data.history.recording import note_changes
from soup_tui.engine.data.output import WriteOptions, Written, beside, check_target, output_option, write
from soup_tui.engine.data.output_chunks import Piece, changed_line, copy_row
from soup_tui.engine.data.row import Batch, Edited, Row
from soup_tui.engine.storage.file_types import Line
from soup_tui.engine.traces.prefixes import (
    PrefixSplitter,
    first_prompt_turn,
    longest_shared_prefix,
    without_prefix,
)


@dataclass(frozen=True, kw_only=True)
class _PruneOptions:
    output: Path | None = output_option("NAME_pruned.jsonl")
    min_frequency: float = option(
        "Remove a prefix only if at least this fraction of the prompts start with it.",
        0.95,
        minimum=0.001,
        maximum=1,
    )
    tokenizer: str | None = option("Compare this model's tokens, rather than characters.", None)
    cut_after: Literal["word", "sentence", "line"] = option(
        "Cut the shared prefix at the end of a word, a sentence or a line.", "word"
    )
    apply: bool = option(
        "Make the changes in the journal, rather than in a new file.", False, purpose="apply"
    )
    dry_run: bool = option("Show the prefix and the diffs, and change nothing.", False, purpose="dry_run")
    show: int = option("Show this many rows as diffs.", 1, minimum=0)


@dataclass(frozen=True, kw_only=True)
class PrunePromptOptions(WriteOptions, _PruneOptions):
    pass


@dataclass(frozen=True, kw_only=True)
class Pruned(Written):
    pruned: int
    prefix_chars: int
    prefix_tokens: int | None
    prefix: str = field(repr=False)

    def to_json(self) -> Record:
        return super().to_json() | {"prefix": self.prefix}


class _PrunedBatch(NamedTuple):
    """One batch's output, the numbers of the rows that were pruned, and the prefix as text."""

    piece: Piece
    numbers: list[int]
    prefix: str


def _keys(splitter: PrefixSplitter, batch: Batch) -> list[bytes]:
    return [splitter.key(first_turn.text)[0] for first_turn in map(first_prompt_turn, batch) if first_turn]


def _prune_row(splitter: PrefixSplitter, prefix: bytes, row: Row) -> tuple[Record | None, str]:
    """Return the pruned record and the text that was cut, or None and "" if the row lacks the prefix."""
    first_turn = first_prompt_turn(row)
    end = splitter.prefix_end(first_turn.text, prefix) if first_turn else 0
    if not first_turn or not end:
        return None, ""
    return without_prefix(row, first_turn, end), first_turn.text[:end]


def _prune_batch(splitter: PrefixSplitter, prefix: bytes, batch: Batch) -> _PrunedBatch:
    lines: list[Line] = []
    tally = Tally()
    numbers = []
    prefix_text = ""
    for row in batch:
        try:
            record, cut = _prune_row(splitter, prefix, row)
        except RowError as error:
            tally.add(row.number, [error.issue._replace(blocking=False)])
            lines += copy_row(row, Tally())
            continue
        if record is None:
            lines += copy_row(row, tally)
        else:
            tally.add(row.number, ())
            lines.append(changed_line(row, record))
            numbers.append(row.number)
            prefix_text = cut
    return _PrunedBatch((lines, tally), numbers, prefix_text)


def _repair(splitter: PrefixSplitter, prefix: bytes, row: Row) -> Record | None:
    return _prune_row(splitter, prefix, row)[0]


def _output_path(data: Dataset, options: PrunePromptOptions) -> Path | None:
    if options.dry_run:
        return None
    if options.output or options.apply:
        return options.output
    return beside(data, "_pruned")


@Operation
def prune_prompt(data: Dataset, options: PrunePromptOptions, progress: Progress) -> Pruned:
    """It looks at a row's first message, never cuts inside a word, and never empties a prompt."""
    data.require_format()
    output = _output_path(data, options)
    if output:
        check_target(data, output, options)
    splitter = PrefixSplitter(options.cut_after, options.tokenizer)
    keys = (
        key
        for batch_keys in data.map(partial(_keys, splitter), "reading", progress, cost=2)
        for key in batch_keys
    )
    prefix, prompts = longest_shared_prefix(keys, options.min_frequency, splitter)
    if prompts < 1:
        raise InputError(f"No row of {data.name} has a prompt.")
    numbers = array("q")
    tally = Tally()
    prefix_text = ""

    def pieces() -> Iterator[Piece]:
        nonlocal prefix_text
        for pruned_batch in data.map(partial(_prune_batch, splitter, prefix), "pruning", progress, cost=2):
            numbers.extend(pruned_batch.numbers)
            tally.merge(pruned_batch.piece[1])
            prefix_text = prefix_text or pruned_batch.prefix
            yield pruned_batch.piece

    if output:
        written = write(data, {output: pieces()}, options)
    else:
        deque(pieces(), maxlen=0)  # Runs the pruning for its counts, and keeps no rows.
        findings: list[Finding] = [replace(finding, fix=None) for finding in tally.findings()]
        written = Written(
            rows=tally.rows, summary="Nothing was written.", findings=findings, written=0, output=None
        )
    repair = partial(_repair, splitter, prefix)
    exhibits = [Edited(row, repair(row) or {}) for row in map(data.row, numbers[: options.show])]
    proposal = Proposal(f"prune {count(len(numbers), 'prompt')}", Each(numbers, Verb.EDIT, "pruned"), repair)
    note_changes(proposal.changes)
    applies = bool(options.apply and not options.dry_run and numbers and written.passed)
    if applies:
        data.apply(proposal, progress)
    size = (
        count(splitter.length(prefix), "token") if options.tokenizer else count(len(prefix_text), "character")
    )
    if numbers:
        summary = f"{len(numbers):,} of {count(prompts, 'prompt')} begin with the same {size}."
    else:
        summary = f"No prefix can be removed from {options.min_frequency:.0%} of the prompts."
    if output or not applies:
        summary += f" {written.summary}"
    if applies:
        summary += " The changes are in the journal."
    return Pruned(
        rows=tally.rows,
        summary=summary,
        findings=written.findings,
        exhibits=exhibits,
        proposal=proposal if numbers and not applies else None,
        passed=written.passed,
        written=written.written,
        output=written.output,
        pruned=len(numbers),
        prefix_chars=len(prefix_text),
        prefix_tokens=splitter.length(prefix) if options.tokenizer else None,
        prefix=prefix_text,
    )
