"""Previews a transform while its options are typed: a quick look first, and then a count of all rows."""

from soup_tui.engine.core.progress import Progress
from soup_tui.engine.curation.row_states import IntArray
from soup_tui.engine.data.bulk_batches import Effect
from soup_tui.engine.data.bulk_changes import effect_of, first_effect
from soup_tui.engine.data.dataset import Dataset
from soup_tui.engine.transforms.options import Changes
from soup_tui.engine.transforms.planning import plan, require_named_columns

_QUICK_SECONDS = 0.05
# A function may be slow or paid for, so it is tried on the first rows only.
_FUNCTION_SECONDS = 1


def quick_look(
    data: Dataset, changes: Changes, positions: IntArray | None, progress: Progress
) -> tuple[Effect, bool]:
    """Return the effect on the first rows, and whether those are all of them."""
    data.journal.refresh(progress)
    seconds = _FUNCTION_SECONDS if changes.function else _QUICK_SECONDS
    effect, is_whole = first_effect(data, plan(data, changes), positions, seconds)
    if is_whole:
        require_named_columns(data, changes, progress)
    return effect, is_whole


def full_count(data: Dataset, changes: Changes, positions: IntArray | None, progress: Progress) -> Effect:
    """Return the effect on all rows, and report the effect so far as partial results."""
    data.journal.refresh(progress)
    require_named_columns(data, changes, progress)
    return effect_of(data, plan(data, changes), positions, progress)
