"""Removes the rows that an operation has found: writes the rest to a file, or drops them in the journal."""

from dataclasses import dataclass, replace
from pathlib import Path

from soup_tui.engine.core.decision import Proposal
from soup_tui.engine.core.options import option
from soup_tui.engine.core.progress import Progress
from soup_tui.engine.core.wording import option_name
from soup_tui.engine.data.dataset import Dataset
from soup_tui.engine.data.history.recording import note_changes
from soup_tui.engine.data.output import WriteOptions, Written, check_target, write
from soup_tui.engine.data.output_chunks import in_order


@dataclass(frozen=True, kw_only=True)
class _RemovalTarget:
    output: Path | None = option(
        "Write the rows that are kept to this file.",
        None,
        short="-o",
        aliases=("--out",),
        role="output",
        purpose="main_output",
    )
    apply: bool = option("Drop the others in the journal, as one undo step.", False, purpose="apply")


@dataclass(frozen=True, kw_only=True)
class RemovalOptions(WriteOptions, _RemovalTarget):
    pass


def check_removal(data: Dataset, options: RemovalOptions) -> None:
    """Refuse a bad output before any work is done."""
    if options.output:
        check_target(data, options.output, options)


def remove(data: Dataset, proposal: Proposal, options: RemovalOptions, progress: Progress) -> Written:
    """Write the kept rows, apply the drops, or both, as the options ask.

    The result's summary starts with a space, to follow the operation's own sentence.
    """
    result = Written(rows=0, summary="", written=0, output=None)
    if options.output:
        removed = {change.row for change in proposal.changes}
        result = write(data, {options.output: in_order(data, progress, removed)}, options)
        note_changes(proposal.changes)
    sentences = [result.summary] if result.summary else []
    if options.apply and proposal.changes and result.passed:
        data.apply(proposal, progress)
        sentences.append("They are dropped in the journal.")
    elif proposal.changes and not options.output:
        sentences.append(
            f"Nothing has changed; {option_name('apply', True)} drops them, "
            f"and {option_name('output')} writes the rest."
        )
    return replace(result, summary="".join(f" {sentence}" for sentence in sentences))
