"""Reads the target examples of a selection, and finds the rows that would leak them into training."""

from soup_tui.engine.core.errors import InputError
from soup_tui.engine.core.progress import Progress
from soup_tui.engine.core.wording import command_name, option_name
from soup_tui.engine.data.dataset import Dataset, open_dataset
from soup_tui.engine.duplicates.commands.decontaminate import DecontaminateOptions
from soup_tui.engine.duplicates.contamination.benchmarks import read_questions
from soup_tui.engine.duplicates.contamination.index import QuestionIndex
from soup_tui.engine.formats.example import Role

# Targets are held in memory, and each is compared with every row.
MAX_TARGETS = 20_000
_CHECKING_COST = 3


def open_targets(name: str) -> Dataset:
    targets = open_dataset(name)
    targets.require_format()
    if not 0 < len(targets) <= MAX_TARGETS:
        raise InputError(
            f"{option_name('like')} takes from 1 to {MAX_TARGETS:,} examples, and {targets.name} has "
            f"{len(targets):,}. {command_name('data sample')} takes a part of a larger file."
        )
    for row in targets.rows():
        if row.example is None:
            raise InputError(
                f"Row {row.number:,} of {targets.name} cannot be read: {row.issues[0].reason}. "
                "Fix or remove that row."
            )
        if not (row.example.text_of(Role.USER) or row.example.text_of(Role.ASSISTANT)):
            raise InputError(f"Row {row.number:,} of {targets.name} has no text to compare. Remove that row.")
    return targets


def find_copies(data: Dataset, targets: Dataset, progress: Progress) -> list[int]:
    """Returns the numbers of the rows that contain a target's prompt, by the rule of `data decontaminate`."""
    questions = list(read_questions(targets, targets.name, None))
    if not questions:
        return []
    index = QuestionIndex(questions, DecontaminateOptions.n, DecontaminateOptions.threshold)
    batches = data.map(index.overlaps_in, "looking for copies", progress, cost=_CHECKING_COST)
    return [overlap.row for batch in batches for overlap in batch]
