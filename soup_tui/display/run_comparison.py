"""Shows a comparison of runs: their figures, task metrics, settings and rows."""

from collections.abc import Callable, Sequence
from itertools import cycle
from pathlib import PurePath

from soup_tui.display.charts import Series
from soup_tui.display.document import GAP, Block, Document, Span, Styled, Tone, line
from soup_tui.display.evaluation import metric_table
from soup_tui.display.run_charts import CURVE_STYLES, TITLES, Curves
from soup_tui.display.runs import PHASE_SIGNS
from soup_tui.display.tables import table
from soup_tui.engine.core.result import show_rows
from soup_tui.engine.core.text import clip, count, duration
from soup_tui.engine.evaluation.run_comparison.comparison import RunComparison
from soup_tui.engine.evaluation.run_comparison.data_difference import ChangedRows
from soup_tui.engine.evaluation.run_comparison.figures import RunFigures
from soup_tui.engine.evaluation.run_comparison.row_matching import RowChange
from soup_tui.engine.metrics.names import SYMPTOM_NAMES
from soup_tui.engine.training.rows.provenance import short_label

CHANGE_SIGNS: dict[RowChange, Span] = {
    RowChange.ADDED: ("+", Tone.GOOD),
    RowChange.DROPPED: ("-", Tone.BAD),
    RowChange.EDITED: ("~", Tone.WARN),
    RowChange.NOW_HELD_OUT: ("→", Tone.DIM),
    RowChange.NOW_TRAINED: ("←", Tone.DIM),
}
_MAX_NAME_WIDTH = 20
_MAX_VALUE_WIDTH = 24
_MAX_SIDE_WIDTH = 12
_MAX_REASONS = 3
_MAX_REASON_WIDTH = 50
_ABSENT = ("-", Tone.DIM)


def show_comparison(comparison: RunComparison) -> Document:
    sections = [show_figures, show_task_metrics, show_settings, show_data]
    return [block for show in sections if (section := show(comparison)) for block in (GAP, *section)][1:]


def show_figures(comparison: RunComparison) -> Document:
    """A column for each run. Validation figures that cannot be compared with the first's are in brackets."""
    runs = comparison.runs

    def row(label: str, cell: Callable[[RunFigures], str]) -> Styled:
        return [(label, Tone.DIM), *((text, Tone.PLAIN) if (text := cell(run)) else _ABSENT for run in runs)]

    def validation_row(label: str, values: Sequence[float | None]) -> Styled:
        return [(label, Tone.DIM), *map(_validation_cell, runs, values)]

    rows = [
        [("Training", Tone.BOLD), *_names(runs)],
        [("status", Tone.DIM), *((run.phase.value, PHASE_SIGNS[run.phase][1]) for run in runs)],
        row("steps", _steps),
        row("rows trained", lambda run: f"{run.trained_rows:,}" if run.trained_rows else ""),
        row("rows held out", lambda run: f"{run.held_out_rows:,}" if run.trained_rows else ""),
        row("tokens", lambda run: f"{run.tokens:,}" if run.tokens else ""),
        row("time", lambda run: duration(run.seconds) if run.seconds else ""),
        row("last training loss", lambda run: "" if run.loss is None else f"{run.loss:.3f}"),
    ]
    for name in dict.fromkeys(name for run in runs for name in run.validation):
        values = [run.validation.get(name) for run in runs]
        if name not in SYMPTOM_NAMES or any(values):
            rows.append(validation_row(f"validation {TITLES.get(name, name)}", values))
        if name == "loss":
            rows.append(validation_row("best validation loss", [run.best_validation_loss for run in runs]))
    warnings = [
        line(f"[ ] {run.name} is not comparable with {runs[0].name} here: {run.not_comparable}.", Tone.WARN)
        for run in runs
        if run.not_comparable
    ]
    return [*table(rows, "<" + ">" * len(runs)), *warnings]


def _names(runs: Sequence[RunFigures]) -> Styled:
    return [(_shortened(run.name, _MAX_NAME_WIDTH), Tone.BOLD) for run in runs]


def _shortened(name: str, width: int) -> str:
    """Runs' names tend to differ at their ends, so a long one loses its middle."""
    start = width // 3
    return name if len(name) <= width else f"{name[:start]}…{name[start + 1 - width :]}"


def _steps(run: RunFigures) -> str:
    if not run.planned_steps:
        return ""
    return f"{run.steps:,}" if run.steps == run.planned_steps else f"{run.steps:,} of {run.planned_steps:,}"


def _validation_cell(run: RunFigures, value: float | None) -> Span:
    if value is None:
        return _ABSENT
    return (f"[{value:.3f}]", Tone.DIM) if run.not_comparable else (f"{value:.3f}", Tone.PLAIN)


def show_task_metrics(comparison: RunComparison) -> Document:
    metrics = comparison.task_metrics
    if metrics is None:
        return []
    document = [line(f"Task metrics on {count(metrics.rows, 'row')}: {metrics.name}", Tone.BOLD)]
    for scorecard in metrics.scorecards:
        entries = [
            (metric.name, metric)
            for metric in scorecard.metrics
            if not metric.is_symptom or metric.base or metric.tuned
        ]
        base, tuned = (
            _shortened(name, _MAX_SIDE_WIDTH) for name in (scorecard.base_name, scorecard.tuned_name)
        )
        # Its columns name the runs, so the table needs no title.
        document += metric_table("", entries, (base, tuned))[1:]
    if metrics.unevaluated:
        amount = "Some answers" if metrics.scorecards else "The answers"
        document.append(line(f"{amount} of {', '.join(metrics.unevaluated)} are not cached.", Tone.WARN))
    places = [f"{source}: {show_rows(numbers)}" for source, numbers in metrics.row_numbers.items()]
    return [*document, *(line(text, Tone.DIM) for text in [f"Rows of {'; '.join(places)}.", *metrics.notes])]


def show_settings(comparison: RunComparison) -> Document:
    runs = comparison.runs
    rows = []
    for title, differences in (("Settings", comparison.settings), ("Libraries", comparison.libraries)):
        if differences:
            rows.append([(f"{title} that differ", Tone.BOLD), *_names(runs)])
            rows += [[(name, Tone.DIM), *_setting_cells(values)] for name, values in differences]
    same = [] if comparison.settings else [line("No setting differs.", Tone.BOLD)]
    return [*same, *table(rows, "<" + ">" * len(runs))]


def _setting_cells(values: Sequence[object]) -> Styled:
    """A path is cut to the end that tells it from the others."""
    lists = [value if isinstance(value, list) else [value] for value in values]
    names = [item for items in lists for item in items if isinstance(item, str)]

    def spell(item: object) -> str:
        if isinstance(item, str):
            return short_label(item, names) if PurePath(item).is_absolute() else item
        return str(item).lower()

    texts = [", ".join(map(spell, items)) for items in lists]
    shortened = [_shortened(text, _MAX_VALUE_WIDTH) for text in texts]
    if len(set(shortened)) == len(set(texts)):  # Or what was cut is what differs.
        texts = shortened
    return [
        _ABSENT if value is None else (text, Tone.PLAIN) for value, text in zip(values, texts, strict=True)
    ]


def show_data(comparison: RunComparison) -> Document:
    document = []
    for difference in comparison.data:
        title = f"Rows of {difference.name} against {comparison.runs[0].name}"
        document.append(Block([(title, Tone.BOLD), (f"  {difference.unchanged:,} the same", Tone.DIM)]))
        for rows in filter(len, difference.changes.values()):
            places = [
                f"{source}: {show_rows(own, 5)}" for source, own in rows.side.numbers_by_source().items()
            ]
            details = "\n".join(filter(None, [describe_reasons(rows), "; ".join(places)]))
            document.append(Block([(details, Tone.DIM)], count_label(rows)))
    return document


def count_label(rows: ChangedRows) -> Styled:
    sign, tone = CHANGE_SIGNS[rows.change]
    return [(f"{sign} ", tone), (f"{len(rows):>7,} ", Tone.BOLD), (f"{rows.change.label:<14}", Tone.PLAIN)]


def describe_reasons(rows: ChangedRows) -> str:
    commonest = list(rows.reason_counts().items())[:_MAX_REASONS]
    texts = [f"{clip(reason, _MAX_REASON_WIDTH)} ({times:,})" for reason, times in commonest]
    others = len(rows) - sum(times for _, times in commonest)
    return " · ".join([*texts, f"{others:,} more"] if texts and others else texts)


def figures_to_chart(runs: Sequence[RunFigures]) -> list[str]:
    names = dict.fromkeys(name.removeprefix("eval_") for run in runs for name in run.curves)
    return ["loss", *(name for name in names if name != "loss" and name not in SYMPTOM_NAMES)]


def overlaid_curves(runs: Sequence[RunFigures], figure: str) -> Curves:
    """Each run's figure in training as a line and, if it is comparable, in validation as markers."""
    curves = Curves([], [])
    for run, (marker, tone) in zip(runs, cycle(CURVE_STYLES)):
        curves.series.append(Series(run.curves.get(figure, []), tone))
        if not run.not_comparable:
            curves.series.append(Series(run.curves.get(f"eval_{figure}", []), tone, marker))
        curves.legend.append((f"{marker} {_shortened(run.name, _MAX_NAME_WIDTH)}  ", tone))
    return curves
