"""Lays out an evaluation as a page in which every metric, count, group and cell leads to its rows."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from soup_tui.display.document import Block, Span, Styled, Tone, line, width_of
from soup_tui.display.evaluation import CHANGE_TONES, confusion_table, interval_bar, metric_cells
from soup_tui.display.links import Link, beside, linked_table, linked_text
from soup_tui.display.report import severity_label
from soup_tui.display.tables import table
from soup_tui.engine.core.findings import Finding, Severity
from soup_tui.engine.core.text import clip, count
from soup_tui.engine.evaluation.blind_review import WinRate
from soup_tui.engine.evaluation.commands.evaluate import EvalResult
from soup_tui.engine.evaluation.outcomes import CaseSelection, Outcome, cases_with
from soup_tui.engine.evaluation.scorecard import CaseResult, Group, Scorecard
from soup_tui.engine.evaluation.verdict import summarize, verdict_change
from soup_tui.engine.metrics.comparison import Change, MetricComparison

Lines = list[list[Link[CaseSelection]]]

OUTCOME_SIGNS: dict[Outcome, Span] = {
    Outcome.WORSE: ("▼", Tone.BAD),
    Outcome.WRONG: ("✗", Tone.WARN),
    Outcome.BETTER: ("▲", Tone.GOOD),
    Outcome.SAME: ("=", Tone.DIM),
}
_VERDICT_SIGNS = {Change.BETTER: "▲ ", Change.WORSE: "▼ ", Change.UNCLEAR: "≈ "}
_TWO_COLUMNS_FROM = 170
_COLUMN_GAP = 4
_MAX_NAME_WIDTH = 20
_MIN_BAR_WIDTH = 7
_MAX_BAR_WIDTH = 31
_BAR_LEGEND = "worse│better"


@dataclass(frozen=True)
class ScorecardPage:
    """The counts and groups of the `chosen` scorecard are those of the chosen metric."""

    result: EvalResult
    chosen: CaseSelection
    win_rate: WinRate | None
    has_gate: bool = False

    def lines(self, width: int) -> Lines:
        result = self.result
        has_details = result.scorecard.confusion or result.scorecard.breakdowns
        column = width // 2 if has_details and width >= _TWO_COLUMNS_FROM else 0
        left_width = column - _COLUMN_GAP if column else width
        overview = self._overview(result.scorecard, left_width)
        major, minor = (self._findings(severity, left_width) for severity in (Severity.MAJOR, Severity.MINOR))
        details = self._details(result.scorecard, width - column)
        if column:
            lines = beside(_joined([overview, major + minor]), details, column)
        else:
            lines = _joined([overview, major, details, minor])
        guard: Lines = []
        if result.guard:
            heading = f"Guard against forgetting: {result.guard.name}, {count(result.guard.rows, 'row')}"
            guard = linked_text([line(heading, Tone.BOLD)], width)
            guard += self._overview(result.guard, left_width)
        return _joined([lines, guard, linked_text([line(note, Tone.DIM) for note in result.notes], width)])

    def _everything(self, scorecard: Scorecard) -> CaseSelection:
        metric = self.chosen.metric if self.chosen.scorecard is scorecard else scorecard.main
        return CaseSelection(scorecard, metric)

    def _overview(self, scorecard: Scorecard, width: int) -> Lines:
        change = verdict_change(scorecard)
        verdict = Block([(summarize(scorecard), Tone.BOLD)], [(_VERDICT_SIGNS[change], CHANGE_TONES[change])])
        absent = [each for each in scorecard.metrics if each.is_absent_symptom]
        entries = [
            (metric.name, metric, CaseSelection(scorecard, metric))
            for metric in scorecard.metrics
            if metric not in absent
        ]
        footnotes = []
        if absent:
            names = ", ".join(metric.name for metric in absent)
            footnotes.append(Block([(f"no reply shows: {names}", Tone.DIM)], [("✓ ", Tone.GOOD)]))
        everything = self._everything(scorecard)
        if scorecard.unleaked:
            entries += _group_entries([scorecard.unleaked], everything)
        if self.win_rate and scorecard is self.result.scorecard:
            reviewed = replace(everything, group="reviewed blind", among=self.win_rate.wins.keys())
            entries.append(("blind review", self.win_rate.comparison, reviewed))
            text = (
                f"win rate in {count(len(self.win_rate.wins), 'reviewed pair')}: {self.win_rate.describe()}"
            )
            footnotes.append(Block([(text, Tone.PLAIN)], [("◆ ", Tone.ACCENT)]))
        metrics = _comparisons("", entries, width) + linked_text(footnotes, width)
        headline: Lines = linked_text([verdict], width)
        if self.has_gate and scorecard is self.result.scorecard:
            headline += linked_text([self._gate()], width)
        return _joined([headline + metrics, [_counts(everything)]])

    def _gate(self) -> Block:
        if failures := self.result.failures:
            return Block([(f"The gate failed: {'; '.join(failures)}.", Tone.BAD)], [("✗ ", Tone.BAD)])
        return Block([("The gate passed.", Tone.GOOD)], [("✓ ", Tone.GOOD)])

    def _findings(self, severity: Severity, width: int) -> Lines:
        lines: Lines = []
        for finding in (each for each in self.result.findings if each.severity is severity):
            advice = f"; {finding.advice}" if finding.advice else ""
            body = [(finding.message, Tone.PLAIN), (advice, Tone.DIM)]
            lines += linked_text(
                [Block(body, [severity_label(finding.severity)])], width, self._rows_of(finding)
            )
        return lines

    def _rows_of(self, finding: Finding) -> CaseSelection | None:
        numbers = set(finding.rows)

        def is_meant(case: CaseResult) -> bool:
            if finding.check == "cut_off":
                return any(each.reply and not each.reply.stopped for each in (case.base, case.tuned))
            return case.number in numbers and (case.is_leaked or finding.check != "leak")

        for scorecard in filter(None, (self.result.scorecard, self.result.guard)):
            if among := [index for index, case in enumerate(scorecard.cases) if is_meant(case)]:
                return replace(
                    self._everything(scorecard), group=finding.check.replace("_", " "), among=among
                )
        return None

    def _details(self, scorecard: Scorecard, width: int) -> Lines:
        everything = self._everything(scorecard)
        sections = [
            _comparisons(f"by {column}", _group_entries(groups, everything, f"{column} "), width)
            for column, groups in scorecard.breakdowns.items()
        ]
        return _joined([*sections, _confusion(everything, width)])


def _joined(sections: Sequence[Lines]) -> Lines:
    return [links for section in sections if section for links in ([], *section)][1:]


def _group_entries(
    groups: Sequence[Group], everything: CaseSelection, prefix: str = ""
) -> list[tuple[str, MetricComparison, CaseSelection]]:
    return [
        (group.name, metric, replace(everything, group=prefix + group.name, among=group.cases))
        for group in groups
        if (metric := group.metric(everything.metric.name))
    ]


def _comparisons(
    title: str, entries: Sequence[tuple[str, MetricComparison, CaseSelection]], width: int
) -> Lines:
    """A line for each comparison, with its interval as a bar if there is room."""
    if not entries:
        return []
    metrics = [metric for _, metric, _ in entries]
    heading = f"{metrics[0].name} {title}" if title else ""
    rows = [[(text, Tone.DIM) for text in ("", "rows", "base", "tuned", "change", "95% interval", "")]]
    rows += [
        [(clip(name, _MAX_NAME_WIDTH), Tone.PLAIN), *metric_cells(metric)] for name, metric, _ in entries
    ]
    align = "<>>>>><"
    if {metric.rows for metric in metrics} == {entries[0][2].scorecard.rows}:
        # The title has that number, and the bars can use the room.
        rows = [[name, *figures] for name, _, *figures in rows]
        align = "<>>>><"
    first, *texts = (list(block.body) for block in table(rows, align))
    column = max(map(width_of, [first, *texts])) + 1
    bar_width = min(width - column, _MAX_BAR_WIDTH)

    def with_bar(spans: Styled, bar: Styled) -> Styled:
        return (
            [*spans, (" " * (column - width_of(spans)), Tone.PLAIN), *bar]
            if bar_width >= _MIN_BAR_WIDTH
            else spans
        )

    legend = " " * ((bar_width - 1) // 2 - _BAR_LEGEND.index("│")) + _BAR_LEGEND
    lines: Lines = linked_text([line(heading, Tone.BOLD)], width) if heading else []
    lines.append([Link(with_bar(first, [(legend, Tone.DIM)] if bar_width > len(_BAR_LEGEND) else []))])
    for spans, (_, metric, target) in zip(texts, entries, strict=True):
        lines.append([Link(with_bar(spans, interval_bar(metric, metrics, bar_width)), target)])
    return lines


def _counts(everything: CaseSelection) -> list[Link[CaseSelection]]:
    metric = everything.metric
    links = [Link[CaseSelection]([(f"{metric.name}:", Tone.DIM)])]
    for outcome, (sign, tone) in OUTCOME_SIGNS.items():
        cases = len(cases_with(outcome, everything.scorecard, metric))
        text = f"{sign} {cases:,} {outcome.label(metric)}"
        target = replace(everything, outcome=outcome) if cases else None
        links += [Link([("  ", Tone.PLAIN)]), Link([(text, tone if cases else Tone.DIM)], target)]
    return links


def _confusion(everything: CaseSelection, width: int) -> Lines:
    scorecard = everything.scorecard
    if not scorecard.confusion:
        return []
    title, rows, align = confusion_table(scorecard.confusion[1], scorecard.tuned_name)
    cells = [
        [
            (cell.span, replace(everything, group=cell.name, among=cell.cases) if cell.cases else None)
            for cell in row
        ]
        for row in rows
    ]
    heading: Lines = linked_text([line(title, Tone.BOLD)], width)
    return heading + linked_table(cells, align)
