"""Blind A/B review of an evaluation's replies, as a dataset of pairs whose verdicts are in its journal.

The file does not say which model wrote which reply. Its rows and their sides are ordered by a hash of their
content, so the scorecard gives that back, and a review that is left half done is a random sample.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from statistics import fmean
from typing import NamedTuple

import numpy as np

from soup_tui.engine.core.decision import BLIND_SUFFIX, State, Verb, Verdict
from soup_tui.engine.core.errors import InputError
from soup_tui.engine.core.files import data_folder, is_writable
from soup_tui.engine.core.hashing import hash_bytes
from soup_tui.engine.core.records import encode
from soup_tui.engine.core.staging import staged
from soup_tui.engine.data.dataset import Dataset
from soup_tui.engine.evaluation.scorecard import CaseResult, Scorecard
from soup_tui.engine.formats.builtin.dpo import DPO
from soup_tui.engine.formats.dialects.hermes_writing import with_tool_tags
from soup_tui.engine.formats.example import Example, Kind
from soup_tui.engine.inference.model_reply import ModelReply
from soup_tui.engine.metrics.builtin.judge import are_same_replies
from soup_tui.engine.metrics.case import Case, Prediction
from soup_tui.engine.metrics.comparison import MetricComparison, compare
from soup_tui.engine.metrics.metric import Metric, MetricContext, Scores
from soup_tui.engine.storage.open_options import OpenOptions
from soup_tui.engine.storage.origins import fingerprint
from soup_tui.engine.training.runs.run import Run

_TIE = 0.5
# How much of a win each verdict is for the first reply of a pair.
_FIRST_WINS: dict[str, float] = {Verdict.AGREE: 1, Verdict.SWAP: 0, Verdict.TIE: _TIE, Verdict.BOTH_BAD: _TIE}


class _Pair(NamedTuple):
    order: int
    line: bytes
    case: int
    is_tuned_first: bool


class WinRate(NamedTuple):
    """The tuned model's share of the wins, with ties as half, and its 95% interval if there is one.

    `wins` has that share for each reviewed case, by its index in the scorecard.
    """

    comparison: MetricComparison
    wins: dict[int, float]

    @property
    def interval(self) -> tuple[float, float] | None:
        low, high = self.comparison.low, self.comparison.high
        return None if low is None or high is None else ((1 + low) / 2, (1 + high) / 2)

    def describe(self) -> str:
        interval = "too few for an interval"
        if self.interval:
            interval = f"95% interval {self.interval[0]:.0%} to {self.interval[1]:.0%}"
        return f"{self.comparison.tuned:.0%} ({interval})"


class _Verdicts(Metric):
    """Lets verdicts be compared as any metric's scores are, with a row's several replies as one cluster."""

    name = "win_rate"
    description = "How often reviewers preferred this model's reply. A tie counts as half."

    def score(self, prediction: Prediction, case: Case) -> None:
        """A prediction alone has no score."""


@dataclass
class BlindReview:
    """The review of one scorecard's replies. Those that are the same from both models are left out."""

    run: Run
    scorecard: Scorecard

    @cached_property
    def _pairs(self) -> list[_Pair]:
        by_content = {pair.line: pair for pair in self._differing_pairs()}
        return sorted(by_content.values())

    def _differing_pairs(self) -> Iterator[_Pair]:
        for index, result in enumerate(self.scorecard.cases):
            base, tuned = result.base.reply, result.tuned.reply
            if base and tuned and not are_same_replies(base, tuned):
                tuned_first = self._line(result, tuned, base)
                base_first = self._line(result, base, tuned)
                line = min(tuned_first, base_first, key=hash_bytes)
                yield _Pair(hash_bytes(b"order " + line), line, index, line == tuned_first)

    @cached_property
    def _completions_as_chat(self) -> bool:
        return self.run.config().data.completions_as_chat

    def _line(self, result: CaseResult, first: ModelReply, second: ModelReply) -> bytes:
        example = result.case.example
        has_no_template = example.kind is Kind.COMPLETION and not self._completions_as_chat
        pair = Example(
            Kind.PREFERENCE,
            result.case.prompt,
            (first.as_turn(),),
            (second.as_turn(),),
            tools=example.tools,
            joined=example.joined or has_no_template,
            template_kwargs=example.template_kwargs,
            documents=example.documents,
        )
        return encode(DPO.write_example(with_tool_tags(pair) if example.had_tool_tags else pair))

    def __len__(self) -> int:
        return len(self._pairs)

    @cached_property
    def path(self) -> Path:
        """In the run's folder, where other reviewers find it, unless that is read-only."""
        name = f"replies-{fingerprint([pair.line for pair in self._pairs])[:12]}{BLIND_SUFFIX}"
        shared = self.run.reviews_folder / name
        private = data_folder() / "reviews" / name
        return (
            shared if not private.exists() and (shared.exists() or is_writable(self.run.folder)) else private
        )

    def open(self, author: str | None = None) -> Dataset:
        """The pairs, which are written on first use. Raises InputError if there are none."""
        if not any(result.tuned.reply for result in self.scorecard.cases):
            raise InputError("This evaluation generated no replies, so there are none to review.")
        if not self._pairs:
            raise InputError("Both models gave the same reply to every row, so there is nothing to review.")
        if not self.path.exists():
            with staged(self.path, self.scorecard.audience) as file:
                file.writelines(pair.line + b"\n" for pair in self._pairs)
        return Dataset([str(self.path)], OpenOptions(format=DPO.name, author=author))

    def win_rate(self) -> WinRate | None:
        """The result so far, or None before the first verdict."""
        if not self._pairs or not self.path.exists():
            return None
        data = self.open()
        data.load()
        if len(data.index) != len(self._pairs):
            raise InputError(f"{self.path} has been changed. Delete it, and it is written again.")
        wins = {}
        for position in data.journal.judged.tolist():
            pair = self._pairs[position]
            first_wins = _first_wins(data, position)
            if first_wins is not None:
                wins[pair.case] = first_wins if pair.is_tuned_first else 1 - first_wins

        cases = [result.case for result in self.scorecard.cases]
        tuned = np.array([wins.get(index, np.nan) for index in range(len(cases))])
        base_scores, tuned_scores = (
            Scores(values, np.column_stack([values, np.ones(len(cases))])) for values in (1 - tuned, tuned)
        )
        comparison = compare(_Verdicts(MetricContext(cases=cases)), [base_scores], [tuned_scores])
        return WinRate(comparison, wins) if comparison else None


def _first_wins(data: Dataset, position: int) -> float | None:
    """The mean of each reviewer's latest verdict, unless one has settled it.

    An edited reply is no model's.
    """
    if State.EDITED in data.row_at(position).state:
        return None
    verdicts: dict[str, float] = {}
    for verb, reason, author, _ in data.journal.decisions(position):
        if verb is Verb.RULE:
            verdicts.clear()
        if verb in (Verb.JUDGE, Verb.RULE) and reason in _FIRST_WINS:
            verdicts[author] = _FIRST_WINS[reason]
    return fmean(verdicts.values()) if verdicts else None
