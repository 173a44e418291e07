"""Shows an operation's result as a report."""

from collections.abc import Sequence
from functools import singledispatch

from soup_tui.display.charts import bar_line
from soup_tui.display.conversation import gist, show_action, show_decisions, show_row
from soup_tui.display.diff import show_difference
from soup_tui.display.document import GAP, Block, Document, Span, Tone, labelled, line, truncated
from soup_tui.display.evidence import show_edit, show_row_evidence
from soup_tui.display.groups import show_groups
from soup_tui.display.masks import LEGEND, show_mask, token_counts
from soup_tui.display.pipelines import show_graph
from soup_tui.display.provenance import show_provenance
from soup_tui.display.review import show_length_bias
from soup_tui.display.review_status import show_model_status, show_review_status
from soup_tui.display.row_difference import show_row_change
from soup_tui.display.selection import show_first_picks, show_group_shares
from soup_tui.display.topics import example_lines, topic_line, topic_plot
from soup_tui.engine.annotation.status import ModelStatus, ReviewStatus
from soup_tui.engine.command.journal.history import NumberedActions
from soup_tui.engine.command.journal.relink import Candidate
from soup_tui.engine.command.step_states import Graph
from soup_tui.engine.core.evidence import Evidence
from soup_tui.engine.core.findings import Finding, Severity
from soup_tui.engine.core.provenance import Provenance
from soup_tui.engine.core.result import Result, show_fact, show_rows
from soup_tui.engine.core.text import clip
from soup_tui.engine.data.bulk_batches import RowDifference
from soup_tui.engine.data.columns import Ranking
from soup_tui.engine.data.row import Edited, Row
from soup_tui.engine.duplicates.comparison import Comparison
from soup_tui.engine.duplicates.contamination.index import Overlap
from soup_tui.engine.masking.encoded import Preview
from soup_tui.engine.quality.preference_checks import LengthBias
from soup_tui.engine.query.distribution import Distribution
from soup_tui.engine.query.groups import Groups
from soup_tui.engine.selection.subsets.exhibits import FirstPicks, GroupShares
from soup_tui.engine.selection.topics import TopicMap

_CHART_WIDTH = 66
_TOPIC_MAP_HEIGHT = 14
_PREVIEW_WIDTH = 60
_EXAMPLE_WIDTH = 78
_MAX_OVERLAP_CHARACTERS = 1000
_SEVERITY_TONES = {Severity.OK: Tone.GOOD, Severity.MINOR: Tone.WARN, Severity.MAJOR: Tone.BAD}


def severity_label(severity: Severity) -> Span:
    return severity.name.ljust(6), _SEVERITY_TONES[severity]


def show_finding(finding: Finding) -> Block:
    """Show a finding's severity, check, message, rows and fix."""
    noun = "row" if len(finding.rows) == 1 else "rows"
    rows = f"  ({noun} {show_rows(finding.rows)})" if finding.rows else ""
    body = [(f"{finding.check}  ", Tone.BOLD), (finding.message, Tone.PLAIN), (rows, Tone.DIM)]
    remedies = []
    if finding.fix:
        remedies.append(finding.fix.label)
    if finding.advice:
        remedies.append(finding.advice)
    if remedies:
        body.append((f"\nfix: {', or '.join(remedies)}", Tone.DIM))
    return Block(body, [severity_label(finding.severity)])


def _show_with_evidence(finding: Finding) -> Document:
    evidence = [block for each in finding.evidence for block in show_row_evidence(each)]
    return [show_finding(finding), *evidence, GAP] if evidence else [show_finding(finding)]


def show_result(result: Result) -> Document:
    """Show a result's facts, findings and exhibits, and then its summary."""
    return [*_show_details(result), line(result.summary, _summary_tone(result))]


def show_result_summary_first(result: Result, next_steps: Sequence[Block] = ()) -> Document:
    """Show a result in a view that starts at its top: the verdict and `next_steps`, and then the rest."""
    verdict, _, rest = result.summary.partition("\n")
    document = [line(verdict, _summary_tone(result)), GAP, *next_steps, *_show_details(result)]
    return [*document, line(rest)] if rest else document[:-1]


def _summary_tone(result: Result) -> Tone:
    return Tone.BAD if result.exit_code else Tone.BOLD


def _show_details(result: Result) -> Document:
    """The facts, the findings and each exhibit, with a gap after each."""
    facts = {
        name.replace("_", " "): value for name, value in result.facts().items() if value not in (None, {})
    }
    gutter = max(map(len, facts)) + 2
    sections = [
        [
            labelled(name, show_fact(value), gutter=gutter)
            for name, value in facts.items()
            if name != "rows" or (value and len(facts) > 1)
        ],
        [block for finding in result.findings for block in _show_with_evidence(finding)],
        *map(show_exhibit, result.exhibits),
    ]
    document: Document = []
    for section in filter(None, sections):
        document += section if section[-1] is GAP else [*section, GAP]
    return document


@singledispatch
def show_exhibit(exhibit: object) -> Document:
    """Show a value that a result attaches, such as a row or a chart. Each type registers its own function."""
    # An evaluation's types are registered apart, as importing them would slow every other command's report.
    from soup_tui.display.evaluation import show_evaluation_exhibit

    return show_evaluation_exhibit(exhibit)


@show_exhibit.register
def _(row: Row) -> Document:
    return [line(f"row {row.number:,}", Tone.BOLD), *show_row(row)]


@show_exhibit.register
def _(difference: RowDifference) -> Document:
    return show_row_change(difference)


@show_exhibit.register
def _(candidate: Candidate) -> Document:
    row, decision, record = candidate
    title = line(f"row {row.number:,} may be the row that this decision was about:", Tone.BOLD)
    shown = show_row(row) if record is None else show_edit(Edited(row, record))[1:]
    return [title, *show_decisions([decision]), *shown]


@show_exhibit.register
def _(preview: Preview) -> Document:
    counts = f" · {token_counts(preview.sides[0])}" if len(preview.sides) == 1 else ""
    return [Block([(f"row {preview.row:,}{counts}   ", Tone.BOLD), *LEGEND]), *show_mask(preview)]


@show_exhibit.register
def _(comparison: Comparison) -> Document:
    match, row, keeper = comparison
    title = line(f"row {match.row:,} is {match.relation}", Tone.BOLD)
    if row.example and keeper.example:
        return [title, *show_difference(keeper.example, row.example)]
    return [title]


@show_exhibit.register
def _(distribution: Distribution) -> Document:
    bars = [Block(bar_line(distribution.bins, bucket, _CHART_WIDTH)) for bucket in distribution.bins]
    return [Block([(distribution.column, Tone.BOLD), (f"  {distribution.note}".rstrip(), Tone.DIM)]), *bars]


@show_exhibit.register
def _(provenance: Provenance) -> Document:
    return show_provenance(provenance)


@show_exhibit.register
def _(history: NumberedActions) -> Document:
    return [Block(show_action(action), [(f"{number:>4}  ", Tone.BOLD)]) for number, action in history.actions]


@show_exhibit.register
def _(topic_map: TopicMap) -> Document:
    lines = [
        *topic_plot(topic_map.topics, None, _CHART_WIDTH, _TOPIC_MAP_HEIGHT),
        [],
    ]
    for topic in topic_map.topics:
        lines += [topic_line(topic), *example_lines(topic, _EXAMPLE_WIDTH)[: topic_map.examples]]
    return list(map(Block, lines))


@show_exhibit.register
def _(overlap: Overlap) -> Document:
    title = (
        f"row {overlap.row:,} contains {int(overlap.share * 100)}% of question "
        f"{overlap.benchmark_row:,} of {overlap.benchmark}"
    )
    return [
        line(title, Tone.BOLD),
        line(f"question: {clip(overlap.question, _MAX_OVERLAP_CHARACTERS)}"),
        line(f"row:      {clip(overlap.span, _MAX_OVERLAP_CHARACTERS)}", Tone.WARN),
    ]


@show_exhibit.register
def _(bias: LengthBias) -> Document:
    return show_length_bias(bias)


@show_exhibit.register
def _(text: str) -> Document:
    return [line(text)]


@show_exhibit.register
def _(ranking: Ranking) -> Document:
    blocks = [line(f"{ranking.column:>7} {'row':>7}", Tone.DIM)]
    for index, (score, row) in enumerate(ranking.rows):
        preview = truncated([(" → ".join(filter(None, gist(row))), Tone.PLAIN)], _PREVIEW_WIDTH)
        figures = f"{score:7.2f} {row.number:>7,}  "
        blocks.append(Block([(figures, Tone.BOLD), *preview]))
        if ranking.reasons:
            blocks.append(labelled("", ranking.reasons[index], Tone.DIM, gutter=len(figures)))
    return blocks


show_exhibit.register(Edited, show_edit)
show_exhibit.register(ModelStatus, show_model_status)
show_exhibit.register(ReviewStatus, show_review_status)
show_exhibit.register(Evidence, show_row_evidence)
show_exhibit.register(FirstPicks, show_first_picks)
show_exhibit.register(Graph, show_graph)
show_exhibit.register(Groups, show_groups)
show_exhibit.register(GroupShares, show_group_shares)
