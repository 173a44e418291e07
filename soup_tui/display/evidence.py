"""Shows the rows behind a finding, and previews its fix."""

import re
from collections.abc import Iterator

from rapidfuzz.distance import Indel
from rich.cells import cell_len

from soup_tui.display.cells import padded
from soup_tui.display.conversation import show_row
from soup_tui.display.diff import inline
from soup_tui.display.document import GAP, Block, Document, Styled, Tone, line
from soup_tui.engine.core.decision import Proposal
from soup_tui.engine.core.evidence import Evidence, Excerpt
from soup_tui.engine.core.findings import Finding
from soup_tui.engine.core.records import leaves
from soup_tui.engine.core.text import revealed
from soup_tui.engine.data.dataset import Dataset
from soup_tui.engine.data.row import Edited
from soup_tui.engine.quality.evidence import evidence_of

_MAX_WHOLE_ROWS = 3
_MAX_EXCERPTS = 20
_MAX_PREVIEWS = 20
_CONTEXT_CHARACTERS = 70
_LABEL_CELLS = 6
_MAX_PATH_CHARACTERS = 24


def _one_line(text: str) -> str:
    return text.replace("\n", "↵")


def _excerpt_spans(excerpt: Excerpt) -> Styled:
    """The offending text is in brackets too, for output without colours."""
    _, before, hit, after = excerpt
    marked: Styled = [("⟦", Tone.DIM), (_one_line(revealed(hit)), Tone.HIT), ("⟧", Tone.DIM)] if hit else []
    return [(_one_line(before), Tone.PLAIN), *marked, (_one_line(after), Tone.PLAIN)]


def show_row_evidence(evidence: Evidence, *, is_current: bool = False) -> Document:
    """Show a row's excerpts beside its number, and under them what is wrong."""
    labels = [excerpt.label for excerpt in evidence.excerpts]
    width = max(_LABEL_CELLS, *map(cell_len, labels))
    bodies = [_excerpt_spans(excerpt) for excerpt in evidence.excerpts]
    if evidence.explanation:
        labels.append("why")
        bodies.append([(_one_line(evidence.explanation), Tone.WARN)])
    number = f"{'▌' if is_current else ' '}{evidence.row:>6,} "
    gutter = (number, Tone.KEY if is_current else Tone.DIM)
    blocks = []
    for label, body in zip(labels, bodies, strict=True):
        blocks.append(Block(body, [gutter, (padded(label, width) + " ", Tone.DIM)]))
        gutter = (" " * len(number), Tone.DIM)
    return blocks


def _and_more(total: int, shown: int) -> Document:
    return [line(f"and {total - shown:,} more", Tone.DIM)] if total > shown else []


def show_evidence(data: Dataset, finding: Finding, current: int = 0) -> Document:
    """Show a finding with its rows from index `current` on: whole if they are few, or else as excerpts."""
    blocks = [line(finding.message)]
    if finding.advice:
        blocks.append(line(finding.advice[0].upper() + finding.advice[1:] + ".", Tone.DIM))
    are_whole = not finding.marks and len(finding.rows) <= _MAX_WHOLE_ROWS
    for index, number in enumerate(finding.rows[current : current + _MAX_EXCERPTS]):
        row = data.row(number)
        if index or are_whole:
            blocks.append(GAP)
        if are_whole:
            explanation = finding.explain(row) if finding.explain else ""
            title = [(f"row {number:,}  ", Tone.BOLD), (_one_line(explanation), Tone.WARN)]
            blocks += [Block(title), *show_row(row)]
        else:
            evidence = evidence_of(finding, row, _CONTEXT_CHARACTERS)
            blocks += show_row_evidence(evidence, is_current=index == 0 and len(finding.rows) > 1)
    return [*blocks, *_and_more(len(finding.rows) - current, _MAX_EXCERPTS)]


def show_edit(edited: Edited) -> Document:
    """Show each text that an edit changes as a word diff, with invisible characters spelt out."""
    before = list(leaves(edited.row.record))
    after = list(leaves(edited.record))
    # List indices are ignored, so that removing one message does not shift all the others.
    keys = ([(re.sub(r"\d+", "", path), text) for path, text in side] for side in (before, after))
    changes: dict[str, dict[str, str]] = {}
    for edit in Indel.editops(*keys):
        path, text = after[edit.dest_pos] if edit.tag == "insert" else before[edit.src_pos]
        changes.setdefault(path, {})[edit.tag] = revealed(text)
    blocks = [line(f"row {edited.row.number:,}", Tone.BOLD)]
    for path, texts in changes.items():
        diff = inline(texts.get("delete", ""), texts.get("insert", ""))
        blocks.append(Block(diff, [(f"{path[-_MAX_PATH_CHARACTERS:]}  ", Tone.DIM)]))
    return blocks


def _previews(data: Dataset, finding: Finding, fix: Proposal) -> Iterator[Block]:
    for change in fix.changes[:_MAX_PREVIEWS]:
        row = data.row(change.row)
        if not fix.repair:
            blocks = show_row_evidence(evidence_of(finding, row, _CONTEXT_CHARACTERS))
            for index, block in enumerate(blocks):
                yield block._replace(label=[(" " if index else "✗", Tone.BAD), *block.label])
        elif record := fix.repair(row):
            yield from (*show_edit(Edited(row, record)), GAP)


def show_fix(data: Dataset, finding: Finding, fix: Proposal) -> Document:
    """Preview the first rows that a fix would drop or edit."""
    return [*_previews(data, finding, fix), *_and_more(len(fix.changes), _MAX_PREVIEWS)]
