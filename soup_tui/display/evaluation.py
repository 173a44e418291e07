"""Shows a scorecard: each metric with its interval, the breakdowns and the confusion table."""

import math
from collections import defaultdict
from collections.abc import Sequence
from functools import singledispatch
from typing import NamedTuple

from soup_tui.display.document import GAP, Document, Span, Styled, Tone, line
from soup_tui.display.parity import show_parity
from soup_tui.display.suspects import show_suspects
from soup_tui.display.tables import table
from soup_tui.engine.core.text import clip, count
from soup_tui.engine.evaluation.ablation.comparison import AblationScorecard
from soup_tui.engine.evaluation.run_comparison.comparison import RunComparison
from soup_tui.engine.evaluation.scorecard import Group, Scorecard
from soup_tui.engine.metrics.comparison import Change, MetricComparison
from soup_tui.engine.metrics.confusion import Confusion
from soup_tui.engine.metrics.formatting import format_difference, format_interval, format_value

CHANGE_TONES = {Change.BETTER: Tone.GOOD, Change.WORSE: Tone.BAD, Change.UNCLEAR: Tone.DIM}
_MAX_NAME_WIDTH = 26
_MAX_LABELS_IN_GRID = 8
_MAX_LABEL_WIDTH = 10
_MAX_MISTAKES = 10
_NO_LABEL = "(none)"


@singledispatch
def show_evaluation_exhibit(exhibit: object) -> Document:
    raise TypeError(f"Nothing is registered to show a {type(exhibit).__name__}.")


show_evaluation_exhibit.register(show_suspects)
show_evaluation_exhibit.register(show_parity)


@show_evaluation_exhibit.register
def _(comparison: RunComparison) -> Document:
    from soup_tui.display.run_comparison import show_comparison  # It imports this module.

    return show_comparison(comparison)


@show_evaluation_exhibit.register
def show_ablation(scorecard: AblationScorecard) -> Document:
    document: Document = []
    for arm, metrics in scorecard.against.items():
        title = f"With it, against {scorecard.descriptions[arm]}"
        document += [GAP, *_show_metrics(title, metrics, (arm, "with"))]
    return document[1:]


@show_evaluation_exhibit.register
def show_scorecard(scorecard: Scorecard) -> Document:
    main = scorecard.main
    better, worse, same = scorecard.changes()
    size = count(scorecard.rows, "row")
    if len(scorecard.cases) > scorecard.rows:
        size += f", {count(len(scorecard.cases), 'reply', 'replies')}"
    document = [
        *_show_metrics(f"{scorecard.name}, {size}", scorecard.metrics, ("base", "tuned")),
        line(
            f"In {main.name}, {better:,} got better, {worse:,} got worse and {same:,} stayed the same.",
            Tone.DIM,
        ),
    ]
    breakdowns = {f"{main.name} by {column}": groups for column, groups in scorecard.breakdowns.items()}
    if scorecard.unleaked:
        breakdowns = {main.name: [scorecard.unleaked]} | breakdowns
    for title, groups in breakdowns.items():
        document += [GAP, *show_groups(title, groups, main.name)]
    if scorecard.confusion:
        document += [GAP, *show_confusion(scorecard.confusion[1], scorecard.tuned_name)]
    return document


def _show_metrics(title: str, metrics: Sequence[MetricComparison], sides: tuple[str, str]) -> Document:
    absent = [metric.name for metric in metrics[1:] if metric.is_absent_symptom]
    document = metric_table(title, [(each.name, each) for each in metrics if each.name not in absent], sides)
    if absent:
        document.append(line(f"No reply shows: {', '.join(absent)}.", Tone.DIM))
    return document


def show_groups(title: str, groups: Sequence[Group], metric_name: str) -> Document:
    scored = [(group.name, metric) for group in groups if (metric := group.metric(metric_name))]
    return metric_table(title, scored)


def metric_table(
    title: str, entries: Sequence[tuple[str, MetricComparison]], sides: tuple[str, str] = ("base", "tuned")
) -> Document:
    """A line for each named comparison."""
    header = [(text, Tone.DIM) for text in ("", "rows", *sides, "change", "95% interval", "")]
    rows = [[(clip(name, _MAX_NAME_WIDTH), Tone.PLAIN), *metric_cells(metric)] for name, metric in entries]
    return [line(title, Tone.BOLD), *table([header, *rows], align="<>>>>><")]


def metric_cells(metric: MetricComparison) -> Styled:
    tone = CHANGE_TONES[metric.change]
    return [
        (f"{metric.rows:,}", Tone.DIM),
        (format_value(metric, metric.base), Tone.PLAIN),
        (format_value(metric, metric.tuned), Tone.BOLD),
        (format_difference(metric, metric.difference), tone),
        (format_interval(metric), Tone.DIM),
        ("unclear" if metric.change is Change.UNCLEAR else metric.change.value, tone),
    ]


def interval_bar(metric: MetricComparison, others: Sequence[MetricComparison], width: int) -> Styled:
    """The difference and its interval around a zero line, with better to the right.

    It has one scale with those of the `others` that are in the same unit.
    """
    alike = [each for each in others if each.name == metric.name or (each.is_share and metric.is_share)]
    reach = max(abs(value or 0) for each in alike for value in (each.low, each.difference, each.high)) or 1
    middle = max(width - 1, 0) // 2
    direction = 1 if metric.higher_is_better else -1

    def cell_of(value: float) -> int:
        # Only zero is on the line, so that a bar touches it only if its interval has zero.
        return middle + direction * int(math.copysign(math.ceil(abs(value) / reach * middle), value))

    tone = CHANGE_TONES[metric.change]
    cells: Styled = [(" ", Tone.DIM)] * (2 * middle + 1)
    cells[middle] = "│", Tone.DIM
    if metric.low is not None and metric.high is not None:
        first, last = sorted([cell_of(metric.low), cell_of(metric.high)])
        for cell in range(first, last + 1):
            cells[cell] = "┿" if cell == middle else "━", tone
    cells[cell_of(metric.difference)] = "●", tone
    return cells


class ConfusionCell(NamedTuple):
    """A cell of a confusion table, with the indexes of the cases that it counts, and a name for them."""

    span: Span
    name: str = ""
    cases: Sequence[int] = ()


def confusion_table(confusion: Confusion, model: str) -> tuple[str, list[list[ConfusionCell]], str]:
    """The title, cells and alignment of a grid of labels or, if they are many, of the commonest mistakes."""
    labels = [*confusion.labels, _NO_LABEL]
    cases = defaultdict[tuple[int, int], list[int]](list)
    for index, pair in enumerate(zip(confusion.expected, confusion.predicted, strict=True)):
        if pair[0] >= 0:
            cases[pair].append(index)

    def cell(expected: int, predicted: int) -> ConfusionCell:
        own = cases.get((expected, predicted), [])
        span = (f"{len(own):,}", Tone.GOOD if predicted == expected else Tone.BAD) if own else ("·", Tone.DIM)
        return ConfusionCell(span, f"{labels[expected]} → {labels[predicted]}", own)

    if len(confusion.labels) > _MAX_LABELS_IN_GRID:
        mistakes = sorted(
            (cell(*pair) for pair in cases if pair[0] != pair[1]), key=lambda each: -len(each.cases)
        )
        rows = [[each, ConfusionCell((each.name, Tone.PLAIN))] for each in mistakes[:_MAX_MISTAKES]]
        return f"Commonest mistakes of {model}: expected → predicted", rows, "><"

    columns = [*range(len(confusion.labels)), *([-1] if any(pair[1] < 0 for pair in cases) else [])]
    headings = ["", *(clip(labels[column], _MAX_LABEL_WIDTH) for column in columns)]
    grid = [[ConfusionCell((heading, Tone.DIM)) for heading in headings]]
    for expected in sorted({expected for expected, _ in cases}):
        label = ConfusionCell((clip(labels[expected], _MAX_NAME_WIDTH), Tone.PLAIN))
        grid.append([label, *(cell(expected, predicted) for predicted in columns)])
    return f"Expected labels (down) and those of {model} (across)", grid, "<" + ">" * len(columns)


def show_confusion(confusion: Confusion, model: str) -> Document:
    title, rows, align = confusion_table(confusion, model)
    return [line(title, Tone.BOLD), *table([[cell.span for cell in row] for row in rows], align)]
