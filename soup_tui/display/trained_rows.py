"""Shows the rows that a run trained, with their losses."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from soup_tui.display.conversation import badge, gist, show_row
from soup_tui.display.document import GAP, Block, Document, Styled, Tone, line, single_line

if TYPE_CHECKING:
    from soup_tui.engine.training.runs.row_losses import TrainedRow

_MAX_PLACE_WIDTH = 28


def _place(trained: "TrainedRow") -> str:
    return f"{trained.source}:{trained.row}"


def place_width(rows: Sequence["TrainedRow"]) -> int:
    return min(max(len(_place(trained)) for trained in rows), _MAX_PLACE_WIDTH)


def trained_row_line(trained: "TrainedRow", place_cells: int) -> Styled:
    """A row in a list: its loss, its state, where it is from, and its first prompt and reply."""
    row = trained.found.row
    symbol, tone = badge(row) if row else ("?", Tone.WARN)
    spans: Styled = [(f"{trained.loss:7.3f} ", Tone.BOLD), (f"{symbol} ", tone)]
    # A long name loses its start, and never the row's number.
    place = _place(trained)
    if len(place) > place_cells:
        place = "…" + place[1 - place_cells :]
    spans += [*single_line([(place, Tone.DIM)], place_cells), ("  ", Tone.PLAIN)]
    if row is None:
        return [*spans, ("not found", Tone.WARN)]
    prompt, reply = gist(row)
    return [*spans, (prompt, Tone.DIM if row.dropped else Tone.PLAIN), (f"  {reply}", Tone.DIM)]


def show_trained_row(trained: "TrainedRow") -> Document:
    """A row's loss, what has become of the row since, and its text."""
    found = trained.found
    facts = f"  row {trained.row:,} of {trained.source} · step {trained.step:,} · weight {trained.weight:,}"
    document = [Block([(f"loss {trained.loss:.3f}", Tone.BOLD), (facts, Tone.DIM)])]
    if found.note:
        document.append(line(found.note, Tone.WARN))
    row = found.row
    if row and found.data is not None:
        document += show_row(row, found.data.journal.decisions(row.position))
    return document


def show_trained_rows(rows: Sequence["TrainedRow"]) -> Document:
    return [block for trained in rows for block in (GAP, *show_trained_row(trained))][1:]
