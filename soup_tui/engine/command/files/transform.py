"""`data transform`: change many rows at once."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from soup_tui.engine.command.operation import Operation
from soup_tui.engine.core.errors import InputError
from soup_tui.engine.core.options import option
from soup_tui.engine.core.progress import Progress
from soup_tui.engine.core.wording import option_name
from soup_tui.engine.curation.row_states import IntArray
from soup_tui.engine.data.bulk_changes import Transformed, preview, save_in_journal, write_to_file
from soup_tui.engine.data.dataset import Dataset
from soup_tui.engine.data.output import WriteOptions
from soup_tui.engine.query.select import Query, select
from soup_tui.engine.transforms.options import Changes
from soup_tui.engine.transforms.planning import plan, require_named_columns


@dataclass(frozen=True, kw_only=True)
class _Scope:
    where: str = option("Change only the rows for which this SQL expression holds.", "", purpose="sql_filter")
    search: str = option("Change only the rows with this text in a value.", "", purpose="search")
    search_regex: bool = option("That search is a regular expression.", False)
    rows: tuple[int, ...] = option(
        "Change only the rows with these numbers.", (), minimum=1, purpose="row_numbers"
    )
    apply: bool = option("Save the change in the journal, as one undo step.", False, purpose="apply")
    output: Path | None = option(
        "Write all rows, changed or not, to this file instead.",
        None,
        short="-o",
        aliases=("--out",),
        role="output",
        purpose="main_output",
    )


@dataclass(frozen=True, kw_only=True)
class TransformOptions(WriteOptions, _Scope, Changes):
    allow_loss: bool = option(
        "Go ahead even if some rows cannot take the change, or cannot be written.", False
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.apply and self.output:
            raise InputError(f"Give either {option_name('apply', True)} or {option_name('output')}.")
        if self.rows and (self.where or self.search):
            raise InputError(
                f"Either list the rows with {option_name('rows')}, or match them with "
                f"{option_name('search')} or {option_name('where')}."
            )
        if self.search_regex and not self.search:
            raise InputError(f"{option_name('search_regex')} goes with {option_name('search')}.")


def _positions(data: Dataset, options: TransformOptions, progress: Progress) -> IntArray | None:
    if options.rows:
        return np.unique([data.row(number).position for number in options.rows])
    if not options.where and not options.search:
        return None
    query = Query(search=options.search, regex=options.search_regex, where=options.where)
    return np.array(select(data, query, progress), np.int64)


@Operation
def transform(data: Dataset, options: TransformOptions, progress: Progress) -> Transformed:
    """It shows a preview unless it is told to apply the change or to write a file. Several changes may be
    given together, and are made in the order in which they are listed here. Fields that a change does not
    name stay as they are.
    """
    data.journal.refresh(progress)
    change = plan(data, options)
    require_named_columns(data, options, progress)
    positions = _positions(data, options, progress)
    if options.output:
        return write_to_file(data, change, positions, options.output, options, progress)
    if options.apply:
        return save_in_journal(data, change, positions, progress, allow_loss=options.allow_loss)
    return preview(data, change, positions, progress)
