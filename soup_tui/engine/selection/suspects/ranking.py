"""Scores every row of a dataset by the probability that it is wrong."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from math import ceil
from typing import NamedTuple

import numpy as np
import polars as pl

from soup_tui.engine.data.dataset import Dataset
from soup_tui.engine.data.row import Row
from soup_tui.engine.selection.suspects.evidence import PRIOR_LOG_ODDS, Assessment, Evidence
from soup_tui.engine.selection.suspects.features import Encoders
from soup_tui.engine.selection.suspects.items import Items
from soup_tui.engine.selection.suspects.label_columns import LabelColumn
from soup_tui.engine.selection.suspects.labels import assess_labels, split_off_labels
from soup_tui.engine.selection.suspects.pairs import RewardMargins, assess_pairs
from soup_tui.engine.selection.suspects.replies import assess_replies

# Rows are compared within blocks of about this many, which bounds the memory and keeps the time linear.
BLOCK_ROWS = 3000
# A block takes runs of rows from all over the file, which may be sorted by label.
_RUN_ROWS = 16
NO_SIGN = "Nothing suggests that it is wrong."
_SCHEMA = {"position": pl.Int64, "log_odds": pl.Float64, "reason": pl.String}


class Checked(NamedTuple):
    """How many replies, labels or pairs were checked, and the AUC with which errors in them stand out."""

    items: int
    separation: float


class Ranked(NamedTuple):
    """The position, log_odds and reason of each scored row, the likeliest to be wrong first."""

    table: pl.DataFrame
    checked: dict[str, Checked]


@dataclass(frozen=True)
class Ranker:
    """`recorded` gives the evidence from a run's loss on a row, if the run trained on it."""

    data: Dataset
    encoders: Encoders
    label_column: LabelColumn | None = None
    reward: RewardMargins | None = None
    recorded: Callable[[Row], Evidence | None] | None = None

    def rank(self, on_block: Callable[[int, int], None]) -> Ranked:
        """`on_block` is told the number of each block, from 1, and how many there are."""
        blocks = ceil(len(self.data.index) / BLOCK_ROWS)
        tables = [pl.DataFrame(schema=_SCHEMA)]
        checked: dict[str, Checked] = {}
        for block in range(blocks):
            on_block(block + 1, blocks)
            items, recorded = self._read(block, blocks)
            found = []
            for name, assessment in self._assess(items):
                if assessment:
                    found += assessment.evidence
                    checked[name] = _merged(checked.get(name, Checked(0, 0)), assessment)
            tables.append(pl.DataFrame(list(_by_row(found, recorded)), _SCHEMA, orient="row"))
        return Ranked(pl.concat(tables).sort("log_odds", "position", descending=[True, False]), checked)

    def _read(self, block: int, blocks: int) -> tuple[Items, list[Evidence]]:
        items = Items()
        recorded = []
        total = len(self.data.index)
        for start in range(block * _RUN_ROWS, total, blocks * _RUN_ROWS):
            self.encoders.progress.update("reading", start, total)
            for row in map(self.data.row_at, range(start, min(start + _RUN_ROWS, total))):
                if row.dropped:
                    continue
                items.add(row, self.label_column)
                if self.recorded and (evidence := self.recorded(row)):
                    recorded.append(evidence)
        return items, recorded

    def _assess(self, items: Items) -> Iterator[tuple[str, Assessment | None]]:
        label_replies, is_classification = split_off_labels(items.exchanges)
        if not is_classification:
            yield "replies", assess_replies(items.exchanges, self.encoders, self.data.index.number)
        yield "labels", assess_labels(items.labelled_texts + label_replies, self.encoders)
        yield "ratings", assess_labels(items.rated_replies, self.encoders)
        yield "pairs", assess_pairs(items.pairs, self.encoders, self.reward)


def _merged(earlier: Checked, assessment: Assessment) -> Checked:
    items = earlier.items + len(assessment.evidence)
    total = earlier.separation * earlier.items + assessment.separation * len(assessment.evidence)
    return Checked(items, total / items)


def _by_row(found: list[Evidence], recorded: list[Evidence]) -> Iterator[tuple[int, float, str]]:
    """Combine each row's evidence into its log-odds and its reason.

    What was found are different ways in which the row may be wrong, so their ratios are averaged. A recorded
    loss is a further witness to any of them, so its ratio multiplies.
    """
    alternatives = defaultdict(list)
    for evidence in found:
        alternatives[evidence.position].append(evidence)
    witnesses = defaultdict(list)
    for position, own in alternatives.items():
        mean = np.logaddexp.reduce([each.log_ratio for each in own]) - np.log(len(own))
        strongest = max(own, key=lambda each: each.log_ratio)
        witnesses[position].append(strongest._replace(log_ratio=float(mean)))
    for evidence in recorded:
        witnesses[evidence.position].append(evidence)

    for position, own in witnesses.items():
        reason = " ".join(each.reason for each in own if each.log_ratio > 0)
        yield position, PRIOR_LOG_ODDS + sum(each.log_ratio for each in own), reason or NO_SIGN
