"""Shows what a row has in the saved columns: values, their reasons and the spans that they quote."""

from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING

from soup_tui.display.document import Block, Document, Styled, Tone
from soup_tui.engine.core.text import clip
from soup_tui.engine.data.columns import Cell

if TYPE_CHECKING:
    from regex import Pattern

_MAX_VALUE_CHARACTERS = 400
_MAX_QUOTE_CHARACTERS = 80
# A longer text gets a line of its own.
_MAX_SHARED_LINE_CHARACTERS = 40
_SYMBOL = ("▪ ", Tone.ACCENT)


def show_value(value: object, decimals: int = 2) -> str:
    """Format a column's value. A float that would show as 0.00, or at great length, gets an exponent."""
    if value is None:
        return ""
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, float):
        is_extreme = 0 < abs(value) < 0.5 * 10**-decimals or abs(value) >= 1e9
        return f"{value:.0e}" if is_extreme else f"{value:.{decimals}f}"
    return str(value)


def show_cells(cells: Mapping[str, Cell], outdated: Sequence[str] = ()) -> Document:
    """Show a row's saved columns. Short values share a line, and one that has a reason gets its own."""
    shared: Styled = []
    blocks = []
    for name, cell in cells.items():
        if cell.value is None and not cell.reason:
            continue
        value = clip(show_value(cell.value), _MAX_VALUE_CHARACTERS) or "(none)"
        spans: Styled = [(f"{name} ", Tone.DIM), (value, Tone.BOLD)]
        if cell.reason:
            spans.append((f" · {cell.reason}", Tone.PLAIN))
        if cell.quote:
            # Its place in a long row may be out of sight.
            spans.append((f" “{clip(' '.join(cell.quote.split()), _MAX_QUOTE_CHARACTERS)}”", Tone.DIM))
        if cell.reason or cell.quote or len(value) > _MAX_SHARED_LINE_CHARACTERS:
            blocks.append(Block(spans, [_SYMBOL]))
        else:
            shared += [(" · ", Tone.DIM), *spans] if shared else spans
    if outdated:
        note = f"no {', '.join(outdated)} since the row was edited"
        blocks.append(Block([(note, Tone.DIM)], [_SYMBOL]))
    return [Block(shared, [_SYMBOL]), *blocks] if shared else blocks


def quote_pattern(quotes: Iterable[str]) -> "Pattern[str] | None":
    """Return a pattern for any of the quotes, in any letter case and however its words are spaced."""
    words_by_quote = [quote.split() for quote in sorted(quotes, key=len, reverse=True) if quote.strip()]
    if not words_by_quote:
        return None
    import regex

    alternatives = (r"\s+".join(map(regex.escape, words)) for words in words_by_quote)
    return regex.compile("|".join(alternatives), regex.IGNORECASE)
