"""Works out, before anything is paid for, which rows need a request and how many tokens they will take."""

from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from numpy.typing import NDArray

from soup_tui.engine.core.errors import InputError, suggestion
from soup_tui.engine.core.progress import Progress
from soup_tui.engine.core.text import count
from soup_tui.engine.data.columns import column_name, saved_column_names
from soup_tui.engine.data.dataset import Dataset
from soup_tui.engine.data.row import Batch
from soup_tui.engine.inference.providers import CUT_OFF
from soup_tui.engine.query.select import Query, select
from soup_tui.engine.synthesis.asking.cache import AnswerCache
from soup_tui.engine.synthesis.asking.options import AskOptions
from soup_tui.engine.synthesis.asking.prompt import request_about
from soup_tui.engine.synthesis.asking.row_view import TAG_CHARACTERS, RowView

if TYPE_CHECKING:
    import polars

# These two hold until the model's own counts are known.
_BYTES_PER_TOKEN = 4
_TOKENS_PER_REPLY = 80
_COST_OF_HASHING = 4


class Estimate(NamedTuple):
    """What the rows without a saved answer will take. Identical rows share a request."""

    requests: int
    input_tokens: int
    output_tokens: int

    def __str__(self) -> str:
        return (
            f"{count(self.requests, 'request')} and about {self.input_tokens + self.output_tokens:,} tokens "
            f"({self.input_tokens:,} in, {self.output_tokens:,} out)"
        )


@dataclass(frozen=True)
class Plan:
    """A line for each row, with what the cache has for it, and none of the row's text.

    A line has the row's `position` and `number`; its `key`, which is null if it cannot be asked about; the
    `prompt_bytes` of its request; `is_selected`, `is_too_long` and `has_media`; and the columns of
    `AnswerCache.answers`, which are null for a row without a saved reply.
    """

    table: "polars.DataFrame"
    options: AskOptions

    def refreshed(self, cache: AnswerCache) -> "Plan":
        """The same rows, with the answers that the cache has now."""
        answers = cache.answers(self.table["key"])
        rows = self.table.drop([name for name in answers.columns if name != "key"], strict=False)
        return Plan(rows.join(answers, on="key", how="left", maintain_order="left"), self.options)

    @property
    def selected(self) -> "polars.DataFrame":
        """The rows that pass the filter."""
        return self.table.filter("is_selected")

    @property
    def has_usable_answer(self) -> bool:
        return bool((self.selected["failure"] == "").any())

    @property
    def unanswered(self) -> "polars.DataFrame":
        """The selected rows that need a request. An unusable reply is not paid for again without a reason."""
        import polars

        failure = polars.col("failure")
        has_more_room = (failure == CUT_OFF) & (polars.col("max_tokens") < self.options.max_tokens)
        is_retried = (failure != "") if self.options.retry_failed else has_more_room
        return self.selected.filter(polars.col("key").is_not_null(), failure.is_null() | is_retried)

    @property
    def requests(self) -> "polars.DataFrame":
        """The unanswered rows, with only the first of those that are identical."""
        return self.unanswered.unique("key", keep="first", maintain_order=True)

    @property
    def estimate(self) -> Estimate:
        """The cost of the requests, at the rates of the replies so far if there are any."""
        requests = self.requests
        billed = self.table.filter(self.table["input_tokens"] > 0)
        tokens_per_byte = 1 / _BYTES_PER_TOKEN
        tokens_per_reply = float(min(_TOKENS_PER_REPLY, self.options.max_tokens))
        if len(billed):
            tokens_per_byte = _total(billed, "input_tokens") / _total(billed, "prompt_bytes")
            tokens_per_reply = _total(billed, "output_tokens") / len(billed)
        input_tokens = round(_total(requests, "prompt_bytes") * tokens_per_byte)
        return Estimate(len(requests), input_tokens, round(len(requests) * tokens_per_reply))


def _total(table: "polars.DataFrame", column: str) -> int:
    return int(table[column].sum())


class _ScannedBatch(NamedTuple):
    # Each row's position, number, key, size in bytes, whether it is too long, and whether it has media.
    lines: list[tuple[int, int, str | None, int, bool, bool]]
    field_names: set[str]


def _scan_batch(view: RowView, wanted: NDArray[np.bool_] | None, batch: Batch) -> _ScannedBatch:
    scanned = _ScannedBatch([], set())
    start = batch.slice.start
    if wanted is not None and not wanted[start : start + len(batch.slice.numbers)].any():
        return scanned
    for row in batch:
        if view.fields or view.hidden:
            scanned.field_names.update(row.record or ())
        if wanted is None or wanted[row.position]:
            shown = view.show(row)
            key = shown.key if shown.parts else None
            size = sum(len(part.text.encode()) + TAG_CHARACTERS for part in shown.parts)
            scanned.lines.append((row.position, row.number, key, size, shown.is_shortened, shown.has_media))
    return scanned


def _scan(
    data: Dataset, view: RowView, wanted: NDArray[np.bool_] | None, progress: Progress
) -> "polars.DataFrame":
    import polars

    schema = {
        "position": polars.Int64,
        "number": polars.Int64,
        "key": polars.String,
        "prompt_bytes": polars.Int64,
        "is_too_long": polars.Boolean,
        "has_media": polars.Boolean,
    }
    tables = [polars.DataFrame(schema=schema)]
    field_names = set(data.columns)
    for scanned in data.map(partial(_scan_batch, view, wanted), "reading", progress, cost=_COST_OF_HASHING):
        tables.append(polars.DataFrame(scanned.lines, schema=schema, orient="row"))
        field_names |= scanned.field_names
    # A typo would send the very field that the user meant to keep from the model.
    for name in (*view.fields, *view.hidden):
        if name not in field_names:
            raise InputError(f"No row has the top-level field {name}{suggestion(name, field_names)}")
    return polars.concat(tables)


def make_plan(data: Dataset, options: AskOptions, cache: AnswerCache, progress: Progress) -> Plan:
    """Read the rows once, and look each up in the cache."""
    import polars

    data.load(progress)
    is_selected = np.ones(len(data.index), np.bool_)
    if options.search or options.where:
        query = Query(search=options.search, regex=options.regex, where=options.where)
        is_selected[:] = False
        is_selected[np.array(select(data, query, progress.without_partials()), np.int64)] = True
    # The column is saved whole, so the rows outside the filter must be read too if they are to keep theirs.
    extends_column = column_name(options.column) in saved_column_names(data)
    table = _scan(data, options.row_view, None if extends_column else is_selected, progress)

    table = table.with_columns(
        polars.col("prompt_bytes") + request_about(options.typed_question, [], 0).prompt_bytes,
        is_selected=is_selected[table["position"].to_numpy()],
    )
    if options.too_long == "skip":
        table = table.with_columns(polars.when(~polars.col("is_too_long")).then("key").alias("key"))
    return Plan(table, options).refreshed(cache)
