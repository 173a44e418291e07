"""`data.prompt_strategy`: runs the user's own function over each record."""

import secrets
from collections.abc import Callable
from pathlib import Path

from soup_tui.engine.core.errors import InputError, explain
from soup_tui.engine.core.findings import Issue, Tally
from soup_tui.engine.core.numbered_lines import NumberedLines
from soup_tui.engine.core.progress import Progress
from soup_tui.engine.core.records import encode
from soup_tui.engine.core.user_code import load_function
from soup_tui.engine.data.dataset import Dataset
from soup_tui.engine.storage.open_options import OpenOptions

_DROPPED = Issue("prompt_strategy", "prompt_strategy dropped it")


def apply_prompt_strategy(
    data: Dataset, strategy: str | None, scratch: Path, progress: Progress, limit: int | None = None
) -> tuple[Dataset, Tally]:
    """The dataset to train on after any strategy, and a tally of the rows that the strategy left out.

    A rewritten record is on the line of its old row number, so findings still point at the source.
    """
    data.require_matched(progress)
    left_out = Tally()
    if not strategy:
        return data, left_out
    function = load_function(strategy).value
    path = scratch / secrets.token_hex(6) / f"{Path(data.name).stem}.jsonl"
    path.parent.mkdir(parents=True)
    with path.open("wb") as file:
        lines = NumberedLines(file)
        for batch in data.batches(progress, stop=limit):
            for row in batch:
                if row.record is None:
                    left_out.add(row.number, row.issues)
                    continue
                try:
                    encoded = _rewrite(function, row.record)
                except Exception as error:
                    raise InputError(
                        f"{strategy} failed on row {row.number:,} of {data.name}: {explain(error)}"
                    ) from error
                if encoded is None:
                    left_out.add(row.number, [_DROPPED])
                    continue
                lines.write(row.number, encoded)
            progress.update("rewriting", batch.done, 1)
    if not lines.last_number:
        raise InputError(f"{strategy} dropped every row of {data.name}. It must return a dict to keep a row.")
    return Dataset([str(path)], OpenOptions(raw=True)), left_out


def _rewrite(function: Callable[[object], object], record: object) -> bytes | None:
    """The function's new record as JSON, or None if it drops the row."""
    rewritten = function(record)
    if rewritten is None:
        return None
    if not isinstance(rewritten, dict):
        raise TypeError(f"it returned {type(rewritten).__name__}, not a dict or None")
    return encode(rewritten)
