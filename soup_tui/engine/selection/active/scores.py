"""Reads rows' scores, and orders the rows by them."""

import math
import re
from array import array
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial

import numpy as np
from numpy.typing import NDArray

from soup_tui.engine.core.errors import InputError
from soup_tui.engine.core.findings import Issue, Tally
from soup_tui.engine.core.progress import Progress
from soup_tui.engine.core.wording import option_name
from soup_tui.engine.data.columns import save_column
from soup_tui.engine.data.dataset import Dataset
from soup_tui.engine.data.row import Batch
from soup_tui.engine.formats.column_mapping import lookup
from soup_tui.engine.query.columns import as_expression
from soup_tui.engine.query.select import Filter, scan
from soup_tui.engine.query.sql import as_number
from soup_tui.engine.selection.active.options import Order
from soup_tui.engine.selection.active.ranking import UNCERTAINTY, Floats, ReviewOrder
from soup_tui.engine.selection.active.score_fields import as_list

# Subtraction leaves noise beyond this, as in 0.19999999999999996.
_DECIMALS = 12
# The order that suits a column with one of these words in its name. The first match counts.
_ORDERS_BY_WORD: tuple[tuple[Order, str], ...] = (
    ("zero", "margin"),
    ("highest", "loss|perplexity|entropy|uncertainty|suspect|toxicity|findings"),
    ("highest", "(thumbs?)?down(vote)?|disliked?|unhelpful"),
    ("lowest", "rating|stars?|thumbs?(up)?|feedback|liked?|(up)?vote|helpful(ness)?|satisfaction"),
    ("lowest", "quality|confidence|educational|coherence|rot"),
)


@dataclass
class Scores:
    """The lowest, mean and highest score of each row that has any, and the rows that have none."""

    name: str
    positions: "array[int]" = field(default_factory=lambda: array("q"))
    lowest: "array[float]" = field(default_factory=lambda: array("d"))
    means: "array[float]" = field(default_factory=lambda: array("d"))
    highest: "array[float]" = field(default_factory=lambda: array("d"))
    has_several: "array[int]" = field(default_factory=lambda: array("b"))
    unscored: list[int] = field(default_factory=list)

    def add(self, position: int, scores: Sequence[float]) -> None:
        if not scores:
            self.unscored.append(position)
            return
        self.positions.append(position)
        self.lowest.append(min(scores))
        self.means.append(sum(scores) / len(scores))
        self.highest.append(max(scores))
        self.has_several.append(len(scores) > 1)

    @property
    def is_outside_unit_range(self) -> NDArray[np.bool_]:
        return np.asarray((np.asarray(self.lowest) < 0) | (np.asarray(self.highest) > 1))


def read_fields(data: Dataset, names: Sequence[str], progress: Progress) -> Scores:
    """Read each row's scores from the first of these fields that it has."""
    batches = data.map(partial(_first_values, names), "reading scores", progress)
    return _as_scores(data, " or ".join(reversed(names)), (each for batch in batches for each in batch))


def read_column(data: Dataset, column: str, progress: Progress) -> Scores:
    """Read the scores in a field, a saved or derived column, or an SQL expression of those."""

    def values() -> Iterator[tuple[int, object]]:
        for batch in scan(data, Filter(), [as_expression(data, column)], progress, with_dropped=False):
            yield from zip(batch.positions.tolist(), batch.values[0], strict=True)

    return _as_scores(data, column, values())


def _first_values(names: Sequence[str], batch: Batch) -> list[tuple[int, object]]:
    return [
        (row.position, next(filter(None, (as_list(lookup(row.record, name)) for name in names)), None))
        for row in batch
    ]


def _as_scores(data: Dataset, name: str, values: Iterable[tuple[int, object]]) -> Scores:
    scores = Scores(name)
    for position, value in values:
        given = as_list(value)
        numbers = [number for number in map(as_number, given) if number is not None and math.isfinite(number)]
        if len(numbers) < len(given):
            raise InputError(
                f"Row {data.index.number(position):,} has a score that is not a number. Fix its {name}."
            )
        scores.add(position, numbers)
    return scores


def default_order(scores: Scores) -> Order:
    """Tell from a column's name or values which end of it is worth reviewing, or raise if neither shows."""
    # An expression may reverse what its columns mean, and the outer part of a dotted name says nothing.
    is_name = re.fullmatch(r"[\w. ]+", scores.name)
    words = re.findall(r"[a-z]+", scores.name.rpartition(".")[2].lower()) if is_name else []
    for order, pattern in _ORDERS_BY_WORD:
        if any(re.fullmatch(pattern, word) for word in words):
            return order
    # Nothing is near the boundary in a column of only 0 and 1.
    has_fractions = not np.isin(scores.means, (0, 1)).all()
    if has_fractions and not scores.is_outside_unit_range.any():
        return "boundary"
    raise InputError(
        f"{scores.name} ranges from {min(scores.lowest):g} to {max(scores.highest):g}, which does not show "
        f"which rows to review first. Pass {option_name('order', 'highest')}, lowest or zero, or "
        f"{option_name('logits', True)} if the scores are logits."
    )


def sigmoid(logits: Floats) -> Floats:
    # Unlike exp, tanh cannot overflow.
    return np.asarray((1 + np.tanh(logits / 2)) / 2)


def require_probabilities(data: Dataset, scores: Scores) -> None:
    if len(outside := np.flatnonzero(scores.is_outside_unit_range)):
        raise InputError(
            f"Row {data.index.number(scores.positions[outside[0]]):,} has a score outside 0 to 1 in "
            f"{scores.name}. If the scores are logits, pass {option_name('logits', True)}. "
            f"Otherwise, say which come first with {option_name('order')}."
        )


def _uncertainties(scores: Scores, *, logits: bool) -> Floats:
    """One probability is most uncertain at 0.5. The uncertainty of several is their range."""
    lowest = np.asarray(scores.lowest)
    highest = np.asarray(scores.highest)
    if logits:
        lowest = sigmoid(lowest)
        highest = sigmoid(highest)
    uncertainties = np.where(scores.has_several, highest - lowest, 1 - np.abs(2 * lowest - 1))
    return np.asarray(np.round(uncertainties, _DECIMALS))


def order_by(data: Dataset, scores: Scores, order: Order, *, logits: bool = False) -> ReviewOrder:
    """Order the scored rows, with ties in file order. By the boundary, this also saves their uncertainty."""
    positions = np.asarray(scores.positions)
    values = np.asarray(scores.means)
    measure = scores.name
    if order == "boundary":
        values = _uncertainties(scores, logits=logits)
        measure = save_column(data, UNCERTAINTY, positions, values)
    keys = {"boundary": -values, "highest": -values, "lowest": values, "zero": np.abs(values)}[order]

    tally = Tally()
    issues = [Issue("unscored", f"left out, as it has no {scores.name}", False)]
    for position in scores.unscored:
        tally.add(data.index.number(position), issues)
    unordered = ReviewOrder(positions, values, measure, findings=tuple(tally.findings()))
    return unordered.take(np.lexsort((positions, keys)))
