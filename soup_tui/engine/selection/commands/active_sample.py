"""The active-sample command, which picks the rows that are most worth a person's review."""

import math
from dataclasses import dataclass, field, replace

import numpy as np

from soup_tui.engine.command.operation import Operation
from soup_tui.engine.core.errors import InputError
from soup_tui.engine.core.progress import Progress
from soup_tui.engine.core.records import Record
from soup_tui.engine.core.result import Result, show_names
from soup_tui.engine.core.text import count
from soup_tui.engine.core.wording import command_name, option_name
from soup_tui.engine.data.columns import name_in_queries, save_column
from soup_tui.engine.data.dataset import Dataset
from soup_tui.engine.data.output import check_target, write
from soup_tui.engine.data.output_chunks import at_positions
from soup_tui.engine.selection.active.diversity import diversify
from soup_tui.engine.selection.active.model_scores import add_rewards, save_run_scores
from soup_tui.engine.selection.active.options import ActiveSampleOptions, Order
from soup_tui.engine.selection.active.ranking import RANK_COLUMN, UNCERTAINTY, ReviewOrder, is_open
from soup_tui.engine.selection.active.score_fields import RM_SCORES, find_score_fields
from soup_tui.engine.selection.active.scores import (
    Scores,
    default_order,
    order_by,
    read_column,
    read_fields,
    require_probabilities,
)

_LISTED_SCORES = 12


@dataclass(frozen=True, kw_only=True)
class ActiveSampleResult(Result):
    """`measure` says what the scores in `chosen` are. `column` holds each row's place in the order."""

    measure: str
    column: str
    output: str | None
    # The number and the score of each chosen row. In a diverse start, no row has a score.
    chosen: list[tuple[int, float | None]] = field(repr=False)

    def to_json(self) -> Record:
        name = UNCERTAINTY if self.measure == UNCERTAINTY else "score"
        return super().to_json() | {"chosen": [{"row": row, name: score} for row, score in self.chosen]}


@Operation
def active_sample(data: Dataset, options: ActiveSampleOptions, progress: Progress) -> ActiveSampleResult:
    """By default it ranks by the rows' reward scores, also those that ingest stored: one score is most
    uncertain at 0.5, and the uncertainty of several is their range. Rows without scores are ranked by a
    classifier that learns from the verdicts so far. A row that anyone has judged is never chosen. The order
    is saved as the column review_rank, and an uncertainty as the column uncertainty.
    """
    if options.output:
        check_target(data, options.output, options)
    data.load(progress)
    order = _order(data, options, progress)
    order = order.take(is_open(data, order.positions))
    if not len(order.positions):
        raise InputError(f"Every row of {data.name} that has a score has been judged, so none is left.")
    if options.diverse:
        order = diversify(data, order, options.budget, options, progress)
    column = save_column(data, RANK_COLUMN, order.positions, np.arange(1, len(order.positions) + 1))

    chosen = order.take(slice(options.budget))
    summary = [_describe(chosen), *order.notes]
    summary.append(f"To review or assign them, sort by {name_in_queries(data, column)}.")
    written = None
    if options.output:
        written = write(data, {options.output: at_positions(data, chosen.positions, progress)}, options)
        summary.append(written.summary)
        summary.append(
            f"Verdicts given in that file count for {data.name} only after "
            f"{command_name('data decisions export')} and {command_name('data decisions import')}."
        )
    return ActiveSampleResult(
        rows=len(data),
        summary=" ".join(summary),
        findings=[*order.findings, *(written.findings if written else ())],
        passed=not written or written.passed,
        measure=order.measure,
        column=column,
        output=written.output if written else None,
        chosen=[
            (data.index.number(position), None if math.isnan(score) else score)
            for position, score in zip(chosen.positions.tolist(), chosen.scores.tolist(), strict=True)
        ],
    )


def _describe(chosen: ReviewOrder) -> str:
    rows = count(len(chosen.positions), "row")
    first, last = chosen.scores[[0, -1]]
    if math.isnan(first):
        return f"Chose {rows}."
    return f"Chose {rows}, with {chosen.measure} from {first:.2f} to {last:.2f}."


def _order(data: Dataset, options: ActiveSampleOptions, progress: Progress) -> ReviewOrder:
    """Order the rows by what the options name, or else by their rewards, or else by learning."""
    if options.asks_to_learn:
        return _by_learning(data, options, progress)
    if options.column or options.run:
        options.refuse_learner_options()
        return _by_column(data, options, progress)

    found = find_score_fields(data, progress)
    if found.rm_scores or options.reward_model:
        return _by_rewards(data, found.rm_scores or list(RM_SCORES), options, progress)
    if len(found.rewards) == 1:
        return _by_rewards(data, found.rewards, options, progress)
    seen = ""
    if found.numeric:
        names = show_names(list(dict.fromkeys([*found.rewards, *found.numeric])), _LISTED_SCORES)
        seen = f" It has numbers in {names}; name one with {option_name('column')} to rank by it."
    if found.rewards:
        raise InputError(f"{data.name} has several fields that could be a reward model's score.{seen}")
    no_scores = f"No row of {data.name} has an rm_score or a reward.{seen}"
    if options.logits or options.order:
        raise InputError(f"{no_scores} {option_name('reward_model')} names a model to score them with.")
    order = _by_learning(data, options, progress)
    return replace(order, notes=(*order.notes, no_scores))


def _by_learning(data: Dataset, options: ActiveSampleOptions, progress: Progress) -> ReviewOrder:
    from soup_tui.engine.selection.active.learner import Learner

    return Learner(data, replace(options, pool=max(options.pool, options.budget)), progress).order()


def _by_column(data: Dataset, options: ActiveSampleOptions, progress: Progress) -> ReviewOrder:
    column = save_run_scores(data, options.run, progress) if options.run else str(options.column)
    scores = read_column(data, column, progress)
    _require_scores(data, scores)
    wanted: Order = options.order or ("boundary" if options.logits else default_order(scores))
    if wanted == "boundary" and not options.logits:
        require_probabilities(data, scores)
    order = order_by(data, scores, wanted, logits=options.logits)
    return replace(order, notes=(f"Saved the scores as the column {column}.",)) if options.run else order


def _by_rewards(
    data: Dataset, names: list[str], options: ActiveSampleOptions, progress: Progress
) -> ReviewOrder:
    options.refuse_learner_options()
    scores = read_fields(data, names, progress)
    notes = (f"The scores are in {scores.name}.",) if scores.positions else ()
    wanted = options.order or "boundary"
    if wanted == "boundary" and not options.logits:
        require_probabilities(data, scores)
    if options.reward_model:
        add_rewards(data, scores, options.reward_model, progress, logits=options.logits)
    _require_scores(data, scores)
    return replace(order_by(data, scores, wanted, logits=options.logits), notes=notes)


def _require_scores(data: Dataset, scores: Scores) -> None:
    if not scores.positions:
        raise InputError(f"No row of {data.name} has a value in {scores.name}, apart from any dropped rows.")
