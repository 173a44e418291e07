"""Scores two models' predictions, and gathers the results in a Scorecard."""

import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from soup_tui.engine.core.output_guard import current_guard
from soup_tui.engine.evaluation.eval_set import EvalSet
from soup_tui.engine.evaluation.scorecard import CaseResult, Group, Scorecard, ScorePair
from soup_tui.engine.metrics.case import Prediction
from soup_tui.engine.metrics.comparison import compare
from soup_tui.engine.metrics.confusion import confusion_of
from soup_tui.engine.metrics.metric import Metric

# The names of each column's groups, with the indexes of their rows.
Groupings = Mapping[str, Mapping[str, Sequence[int]]]


class NamedPredictions(NamedTuple):
    name: str
    predictions: Sequence[Prediction]


def build_scorecard(
    eval_set: EvalSet,
    metrics: Sequence[Metric],
    base: NamedPredictions,
    tuned: NamedPredictions,
    groupings: Groupings,
    leaked: set[int],
) -> Scorecard:
    scored = [(metric, *metric.score_both(base.predictions, tuned.predictions)) for metric in metrics]
    row_of_case = np.array([case.row for case in eval_set.cases])

    def group(name: str, rows: Sequence[int]) -> Group:
        among = np.isin(row_of_case, rows)
        comparisons = (compare(metric, [first], [second], among) for metric, first, second in scored)
        return Group(name, len(rows), np.flatnonzero(among).tolist(), list(filter(None, comparisons)))

    cases = []
    for index, case in enumerate(eval_set.cases):
        pairs = {
            metric.name: ScorePair(float(first.values[index]), float(second.values[index]))
            for metric, first, second in scored
        }
        source, number, dataset, row = eval_set.rows[case.row]
        result = CaseResult(
            source=source,
            number=number,
            dataset=dataset,
            position=row.position,
            case=case,
            base=base.predictions[index],
            tuned=tuned.predictions[index],
            scores={name: pair for name, pair in pairs.items() if not math.isnan(sum(pair))},
            is_leaked=case.row in leaked,
        )
        cases.append(result)

    evaluated = {(row.dataset, row.row.number) for row in eval_set.rows}
    all_rows = range(len(eval_set.rows))
    unleaked = [row for row in all_rows if row not in leaked]
    confusions = confusion_of(metrics, base.predictions), confusion_of(metrics, tuned.predictions)
    is_trusted = np.isin(row_of_case, unleaked or all_rows)
    alone = {
        metric.name: compare(metric, [own], [own], is_trusted)
        for metric, _, own in scored
        if not metric.is_pairwise
    }
    return Scorecard(
        left_out=len({(row.dataset, row.row.number) for row, _ in eval_set.left_out} - evaluated),
        lost={metric.name: _count_lost(metric, cases) for metric in metrics},
        tuned_alone={name: own.tuned for name, own in alone.items() if own},
        stamp=eval_set.stamp,
        audience=current_guard().audience,
        name=eval_set.name,
        base_name=base.name,
        tuned_name=tuned.name,
        rows=len(all_rows),
        metrics=group("all", all_rows).metrics,
        cases=cases,
        breakdowns={
            column: [group(name, rows) for name, rows in groups.items()]
            for column, groups in groupings.items()
        },
        unleaked=group("not leaked", unleaked) if leaked and unleaked else None,
        confusion=(confusions[0], confusions[1]) if confusions[0] and confusions[1] else None,
    )


def _count_lost(metric: Metric, results: Sequence[CaseResult]) -> int:
    answered = (each for each in results if metric.covers(each.case) and getattr(each.tuned, metric.needs))
    if metric.is_pairwise:
        return sum(metric.name not in each.scores for each in answered)
    return sum(not getattr(each.base, metric.needs) for each in answered)
