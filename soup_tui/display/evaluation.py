"""Shows a scorecard: each metric with its interval, the breakdowns and the confusion table."""

from collections import Counter
from collections.abc import Sequence
from functools import singledispatch

from soup_tui.display.document import GAP, Document, Styled, Tone, line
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


@show_evaluation_exhibit.register
def _(comparison: RunComparison) -> Document:
    from soup_tui.display.run_comparison import show_comparison  # It imports this module.

    return show_comparison(comparison)


@show_evaluation_exhibit.register
def show_ablation(scorecard: AblationScorecard) -> Document:
    document: Document = []
    for arm, metrics in scorecard.against.items():
        entries = [(metric.name, metric) for metric in metrics]
        document += [GAP, *metric_table(f"With it, against {arm.description}", entries, (arm, "with"))]
    return document[1:]


@show_evaluation_exhibit.register
def show_scorecard(scorecard: Scorecard) -> Document:
    main = scorecard.main
    better, worse, same = scorecard.changes()
    size = count(scorecard.rows, "row")
    if len(scorecard.cases) > scorecard.rows:
        size += f", {count(len(scorecard.cases), 'reply', 'replies')}"
    absent = [each.name for each in scorecard.metrics[1:] if each.is_symptom and each.base == each.tuned == 0]
    entries = [(metric.name, metric) for metric in scorecard.metrics if metric.name not in absent]
    document = [
        *metric_table(f"{scorecard.name}, {size}", entries),
        *([line(f"Found in no reply: {', '.join(absent)}.", Tone.DIM)] if absent else []),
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


def show_confusion(confusion: Confusion, model: str) -> Document:
    """A grid of expected against predicted labels or, if they are many, the commonest mistakes."""
    labels = [*confusion.labels, _NO_LABEL]
    pairs = zip(confusion.expected, confusion.predicted, strict=True)
    cells = Counter((expected, predicted) for expected, predicted in pairs if expected >= 0)
    if len(confusion.labels) > _MAX_LABELS_IN_GRID:
        mistakes = [(pair, cases) for pair, cases in cells.most_common() if pair[0] != pair[1]]
        rows = [
            [(f"{cases:,}", Tone.BAD), (f"{labels[expected]} → {labels[predicted]}", Tone.PLAIN)]
            for (expected, predicted), cases in mistakes[:_MAX_MISTAKES]
        ]
        return [line(f"Commonest mistakes of {model}: expected → predicted", Tone.BOLD), *table(rows, "><")]

    columns = [*range(len(confusion.labels)), *([-1] if any(pair[1] < 0 for pair in cells) else [])]
    grid = [[("", Tone.DIM), *((clip(labels[column], _MAX_LABEL_WIDTH), Tone.DIM) for column in columns)]]
    for expected in sorted({expected for expected, _ in cells}):
        row = [(clip(labels[expected], _MAX_NAME_WIDTH), Tone.PLAIN)]
        for predicted in columns:
            cases = cells[expected, predicted]
            tone = Tone.GOOD if predicted == expected else Tone.BAD
            row.append((f"{cases:,}", tone) if cases else ("·", Tone.DIM))
        grid.append(row)
    title = line(f"Expected labels (down) and those of {model} (across)", Tone.BOLD)
    return [title, *table(grid, "<" + ">" * len(columns))]
