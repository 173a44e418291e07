"""Shows how a dataset's files were made: their sources, and each step since."""

from soup_tui.display.document import Block, Document, Styled, Tone, line
from soup_tui.engine.core.provenance import DataSource, DataStep, Provenance
from soup_tui.engine.core.text import count
from soup_tui.engine.data.history import wording

_INDENT = [("  ", Tone.PLAIN)]
_DETAIL_INDENT = [("    ", Tone.PLAIN)]


def show_provenance(provenance: Provenance) -> Document:
    document = []
    if provenance.sources:
        document.append(line("Sources", Tone.BOLD))
        document += [Block(_show_source(source), _INDENT) for source in provenance.sources]
    document.append(line("Made by", Tone.BOLD))
    for step in provenance.steps:
        document.append(Block(_show_step(step), _INDENT))
        if settings := wording.describe_settings(step):
            document.append(Block([(settings, Tone.DIM)], _DETAIL_INDENT))
        document += [
            Block([(change, Tone.PLAIN)], _DETAIL_INDENT) for change in wording.describe_changes(step)
        ]
    if provenance.is_abridged:
        document.append(line(wording.ABRIDGED_NOTE, Tone.DIM))
    return document


def _show_source(source: DataSource) -> Styled:
    facts = [] if source.rows is None else [count(source.rows, "row")]
    if source.license:
        facts.append(f"licence {wording.describe_license(source)}")
    return [(source.name, Tone.PLAIN), (f"  {' · '.join(facts)}", Tone.DIM)]


def _show_step(step: DataStep) -> Styled:
    rows = count(step.rows_out or 0, "row")
    if step.rows_in not in (None, step.rows_out):
        rows = f"{step.rows_in:,} → {rows}"
    return [
        (step.operation, Tone.BOLD),
        (f"  {wording.describe_files(step)}", Tone.PLAIN),
        (f"  {rows}", Tone.DIM),
    ]
