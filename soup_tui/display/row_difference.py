"""Shows what a bulk change does to a row."""

from collections.abc import Iterator
from itertools import zip_longest

from rapidfuzz.distance import Indel

from soup_tui.display.diff import inline
from soup_tui.display.document import Block, Document, Tone, line
from soup_tui.engine.core.records import Record, encode
from soup_tui.engine.core.text import clip, count, revealed
from soup_tui.engine.data.bulk_batches import RowDifference
from soup_tui.engine.data.row import Row
from soup_tui.engine.formats.example import Example, Turns
from soup_tui.engine.formats.tool_definitions import tool_name

# A piece of a row: its label, and its text.
_Piece = tuple[str, str]

_MAX_LABEL_WIDTH = 18
_MAX_PARTS_SHOWN = 3
_MAX_CONTEXT_CHARACTERS = 70


def show_row_change(difference: RowDifference) -> Document:
    """Show only what changes in a row or, if it becomes several, the end of each of those."""
    before, after = difference
    title = f"row {before.number:,}"
    if not after:
        return [line(f"{title} is dropped", Tone.BAD), *_last_turns(before)]
    if len(after) == 1:
        return [line(title, Tone.BOLD), *_differences(before, after[0])]
    document = [line(f"{title} becomes {count(len(after), 'row')}", Tone.BOLD)]
    for number, row in enumerate(after[:_MAX_PARTS_SHOWN], 1):
        turns = f", {count(len(row.example.turns), 'turn')}" if row.example else ""
        document += [line(f"part {number}{turns}", Tone.DIM), *_last_turns(row)]
    return document


def _last_turns(row: Row) -> Document:
    pieces = list(_turn_pieces(row.example.turns + row.example.chosen)) if row.example else []
    shown = pieces[-2:] or _column_pieces(row.record or {})[:2]
    return [
        Block([(clip(" ".join(text.split()), _MAX_CONTEXT_CHARACTERS), Tone.PLAIN)], _label(label))
        for label, text in shown
    ]


def _label(text: str) -> list[tuple[str, Tone]]:
    return [(f"{clip(text, _MAX_LABEL_WIDTH):<10} ", Tone.DIM)]


def _differences(before: Row, after: Row) -> Document:
    """Compare the two as conversations where that shows the change, and otherwise column by column."""
    old_record = before.record or {}
    new_record = after.record or {}
    blocks = []
    if before.example and after.example and before.example.kind is after.example.kind:
        blocks = _compared(_example_pieces(before.example), _example_pieces(after.example))
    blocks = blocks or _compared(_column_pieces(old_record), _column_pieces(new_record))
    return blocks or [line("only the order or the types of its values change", Tone.DIM)]


def _compared(before: list[_Piece], after: list[_Piece]) -> Document:
    """Align two rows by the pieces that they share, and pair those between by their labels."""
    blocks = []
    old_start = new_start = 0
    for same in Indel.editops(before, after).as_matching_blocks():
        removed = before[old_start : same.a]
        added = after[new_start : same.b]
        old_start = same.a + same.size
        new_start = same.b + same.size
        labels = ([label for label, _ in side] for side in (removed, added))
        for span in Indel.opcodes(*labels):
            sides = removed[span.src_start : span.src_end], added[span.dest_start : span.dest_end]
            blocks += [_piece_difference(span.tag, *pair) for pair in zip_longest(*sides, fillvalue=("", ""))]
    return blocks


def _piece_difference(tag: str, old: _Piece, new: _Piece) -> Block:
    old_text, new_text = revealed(old[1]), revealed(new[1])
    if old_text.split() == new_text.split():  # A diff of words would show nothing.
        old_text, new_text = (text.replace(" ", "· ").replace("\n", "↵ ") for text in (old_text, new_text))
    sign = {"insert": "+", "delete": "-"}.get(tag, "")
    return Block(inline(old_text, new_text), _label(sign + (new[0] or old[0])))


def _turn_pieces(turns: Turns, side: str = "") -> Iterator[_Piece]:
    for turn in turns:
        label = side or turn.role.value
        if turn.reasoning:
            yield "reasoning", turn.reasoning
        if turn.text or not turn.calls:
            yield label, turn.text
        for call in turn.calls:
            yield "call", f"{call.name} {_as_text(call.arguments)}"


def _example_pieces(example: Example) -> list[_Piece]:
    return [
        *(("tool list", tool_name(tool) or _as_text(tool)) for tool in example.tools),
        *_turn_pieces(example.turns),
        *_turn_pieces(example.chosen, "chosen"),
        *_turn_pieces(example.rejected, "rejected"),
        *_column_pieces(example.extra),
    ]


def _column_pieces(record: Record) -> list[_Piece]:
    return [(name, _as_text(value)) for name, value in record.items()]


def _as_text(value: object) -> str:
    return value if isinstance(value, str) else encode(value).decode()
