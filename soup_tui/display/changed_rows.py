"""Shows the rows that differ between two runs."""

from soup_tui.display.conversation import gist, show_example, show_row
from soup_tui.display.diff import inline
from soup_tui.display.document import GAP, Block, Document, Styled, Tone, labelled, text_of
from soup_tui.engine.core.text import revealed
from soup_tui.engine.data.row import Row
from soup_tui.engine.evaluation.run_comparison.data_difference import ChangedRows
from soup_tui.engine.evaluation.run_comparison.row_matching import RowChange
from soup_tui.engine.evaluation.run_comparison.run_side import RunSide


def changed_row_line(rows: ChangedRows, index: int) -> Styled:
    source, number = rows.side.origin(index)
    prompt, reply = gist(rows.side.row(index))
    place = f"{source}:{number}" if len(rows.side.sources) > 1 else f"{number:>7,}"
    return [(f"{place}  ", Tone.DIM), (prompt, Tone.PLAIN), (f"  {reply}", Tone.DIM)]


def show_changed_row(rows: ChangedRows, index: int) -> Document:
    """Where each run had the row, why it changed, and its text or, for an edit, the difference."""
    document = [_show_place(side, index) for side in (rows.before, rows.after) if side]
    if reason := rows.reasons.get(index):
        document.append(labelled("reason", reason, Tone.WARN))
    if rows.change is RowChange.EDITED and rows.before and rows.after:
        return [*document, GAP, *show_row_difference(rows.before.row(index), rows.after.row(index))]
    return [*document, GAP, *show_row(rows.side.row(index))]


def _show_place(side: RunSide, index: int) -> Block:
    source, number = side.origin(index)
    facts = f"  row {number:,} of {source} · {side.use(index).replace('-', ' ')}"
    return Block([(side.name, Tone.BOLD), (facts, Tone.DIM)])


def show_row_difference(before: Row, after: Row) -> Document:
    """Each turn and field of two versions of a row, with what changed in it, whatever their formats."""
    old = _parts(before)
    new = _parts(after)
    document = []
    for key, block in (old | new).items():
        old_text, new_text = (text_of(parts[key].body) if key in parts else "" for parts in (old, new))
        if old_text != new_text and old_text.split() == new_text.split():
            # A diff of words would show nothing.
            old_text, new_text = (
                revealed(text).replace(" ", "·").replace("\n", "↵") for text in (old_text, new_text)
            )
        document.append(Block(inline(old_text, new_text), block.label))
    if before.example and after.example and before.example.tools != after.example.tools:
        document.append(
            Block(inline(str(before.example.tools), str(after.example.tools)), labelled("tools", "").label)
        )
    return document


def _parts(row: Row) -> dict[tuple[str, int], Block]:
    """The blocks that show a row, by their label and by how many before them have it."""
    parts: dict[tuple[str, int], Block] = {}
    for block in show_example(row.example) if row.example else show_row(row):
        label = text_of(block.label).strip()
        if block != GAP:
            parts[label, sum(label == other for other, _ in parts)] = block
    return parts
