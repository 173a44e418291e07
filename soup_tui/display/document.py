"""Styled text and its wrapping. Text is never parsed as markup, and `wrap` makes all of it safe to show."""

from bisect import bisect_right
from collections.abc import Iterator, Sequence
from contextlib import suppress
from enum import StrEnum
from itertools import accumulate, islice, pairwise
from typing import TYPE_CHECKING, NamedTuple, Protocol

from rich.cells import cell_len

from soup_tui.display.cells import drawable, drawable_line, fitting_length, padded
from soup_tui.engine.core.text import revealed

if TYPE_CHECKING:
    from regex import Pattern

_MAX_BLOCK_CHARACTERS = 2_000_000
# Labels and indents give way when they would leave the text less room than this.
MIN_TEXT_WIDTH = 8
_TAB = "    "
_WIDEST_CHARACTER = 2
# Combining marks take no room, so a line of endless ones is cut by its length instead.
_MAX_CHARACTERS_PER_CELL = 8
_MAX_HIGHLIGHTS = 5000
_HIGHLIGHT_TIMEOUT_SECONDS = 0.02
# The usual width of the labels to the left of the text, such as roles.
GUTTER = 11


class Tone(StrEnum):
    """A semantic style: what a piece of text means. Each front end decides how the tones look."""

    PLAIN = "plain"
    DIM = "dim"
    BOLD = "bold"
    ACCENT = "accent"
    GOOD = "good"
    WARN = "warn"
    BAD = "bad"
    USER = "user"
    ASSISTANT = "assistant"
    REASONING = "reasoning"
    CODE = "code"
    HEADING = "heading"
    ITALIC = "italic"
    BOLD_ITALIC = "bold-italic"
    INLINE_CODE = "inline-code"
    LINK = "link"
    HIT = "hit"
    KEY = "key"
    CURRENT = "current"
    ADDED = "added"
    REMOVED = "removed"
    TRAINED = "trained"
    TRAINED_ALT = "trained-alt"
    MASKED = "masked"
    MASKED_ALT = "masked-alt"
    TRAINED_SPECIAL = "trained-special"
    MASKED_SPECIAL = "masked-special"
    CUT = "cut"
    LOSS_LOW = "loss-low"
    LOSS_MEDIUM = "loss-medium"
    LOSS_HIGH = "loss-high"
    LOSS_VERY_HIGH = "loss-very-high"


# A piece of text in one tone, and a sequence of such pieces.
Span = tuple[str, Tone]
Styled = list[Span]


class Layout(Protocol):
    """Content that arranges itself once the width is known, such as Markdown with its tables."""

    def lines(self, width: int) -> Iterator[Styled]:
        """Yield at least one line. Each is safe to show and at most this wide, as those of `wrap` are."""


class Block(NamedTuple):
    """A paragraph, with an optional label to its left. Wrapped lines are indented past the label.

    A `layout` is drawn in place of the body, which then holds the same content as plain text.
    """

    body: Sequence[Span]
    label: Sequence[Span] = ()
    layout: Layout | None = None


Document = list[Block]
# An empty line between blocks.
GAP = Block([])


def line(text: str, tone: Tone = Tone.PLAIN) -> Block:
    """Make a paragraph in one tone."""
    return Block([(text, tone)])


def labelled(label: str, text: str, tone: Tone = Tone.PLAIN, *, gutter: int = GUTTER) -> Block:
    """Make a paragraph with a dim label, which is padded to the width `gutter`."""
    return Block([(text, tone)], [(padded(label, gutter - 1) + " ", Tone.DIM)])


def width_of(spans: Sequence[Span]) -> int:
    """Return the number of terminal cells that the spans take."""
    return sum(cell_len(text) for text, _ in spans)


def single_line(spans: Sequence[Span], width: int) -> Styled:
    """Fit the spans on one safe line of exactly this width, by padding or by cutting with an ellipsis."""
    fitted: Styled = []
    room = max(width, 0)
    # The slice is enough for any line, and saves sanitising megabytes.
    limit = _MAX_CHARACTERS_PER_CELL * (room + 2)
    for whole, tone in spans:
        text = drawable_line(whole[:limit])
        if cell_len(text) > room or len(whole) > limit:
            kept = text[: fitting_length(text, room - 1)] if room > 2 else ""
            ellipsis = "…" if room else ""
            fitted += [(kept, tone), (ellipsis, tone)]
            break
        fitted.append((text, tone))
        room -= cell_len(text)
    return [*fitted, (" " * (width - width_of(fitted)), Tone.PLAIN)]


def truncated(spans: Sequence[Span], width: int) -> Styled:
    """Fit the spans on one line as `single_line` does, but without padding."""
    return single_line(spans, width)[:-1]


def text_of(spans: Sequence[Span]) -> str:
    return "".join(text for text, _ in spans)


def wrap(document: Document, width: int) -> Iterator[Styled]:
    """Wrap a document lazily into safe lines of at most this width."""
    for block in document:
        label = [(drawable_line(text), tone) for text, tone in block.label]
        gutter = width_of(label)
        if label and width - gutter < MIN_TEXT_WIDTH:
            # There is no room beside the label, so it goes above the text.
            yield truncated([(text.rstrip() + " ", tone) for text, tone in label if text.strip()], width)
            label = []
            gutter = 0
        room = max(width - gutter, _WIDEST_CHARACTER)
        for body in block.layout.lines(room) if block.layout else wrap_spans(block.body, room):
            yield label + body
            label = [(" " * gutter, Tone.PLAIN)]


def drawable_spans(spans: Sequence[Span]) -> Styled:
    """Return the spans as they are drawn: safe to show, and with spaces for tabs."""
    return [(drawable(text).replace("\t", _TAB), tone) for text, tone in _clipped(spans)]


def wrap_spans(body: Sequence[Span], width: int, hanging_indent: Sequence[Span] = ()) -> Iterator[Styled]:
    """Wrap text lazily into safe lines. Every line but the first begins with `hanging_indent`."""
    spans = drawable_spans(body)
    text = text_of(spans)
    indent: Sequence[Span] = ()
    room = width
    span_ends = list(accumulate(len(text) for text, _ in spans))
    start = 0
    while True:
        end, next_start = _line_end(text, start, room)
        pieces = list(indent)
        index = bisect_right(span_ends, start)
        while start < end:
            stop = min(end, span_ends[index])
            # A line that was cut by its length may end inside an emoji.
            pieces.append((drawable(text[start:stop]), spans[index][1]))
            start = stop
            index += 1
        yield pieces
        start = next_start
        if start >= len(text):
            return
        if hanging_indent and not indent:
            indent = hanging_indent
            room = width - width_of(indent)


def _clipped(body: Sequence[Span]) -> Iterator[Span]:
    room = _MAX_BLOCK_CHARACTERS
    for text, tone in body:
        yield text[:room], tone
        room -= len(text)
        if room < 0:
            yield f"\n… only the first {_MAX_BLOCK_CHARACTERS:,} characters are shown", Tone.WARN
            return


def _line_end(text: str, start: int, width: int) -> tuple[int, int]:
    """Return where the line that begins at `start` ends, and where the next one begins."""
    limit = start + _MAX_CHARACTERS_PER_CELL * width
    newline_at = text.find("\n", start, limit)
    ahead = text[start : limit if newline_at < 0 else newline_at]
    fits = ahead[: fitting_length(ahead, width)]
    if len(fits) == len(ahead):
        end = start + len(fits)
        return end, end + 1 if text.startswith("\n", end) else end
    if ahead[len(fits)] == " ":
        return start + len(fits), start + len(fits) + 1
    # A word that fills most of a line, such as Chinese or a URL, is broken where the line ends.
    space = fits.rfind(" ") + 1
    end = start + (space if space > len(fits) // 2 else len(fits))
    return end, end


def highlight(spans: Sequence[Span], pattern: "Pattern[str] | None") -> Styled:
    """Highlight a pattern's matches, even across spans. A slow pattern gets only its first matches marked."""
    if pattern is None:
        return list(spans)
    # The starts and ends of the matches alternate, so text after an odd number of them is in a match.
    boundaries: list[int] = []
    with suppress(TimeoutError):
        matches = pattern.finditer(
            text_of(spans), 0, _MAX_BLOCK_CHARACTERS, timeout=_HIGHLIGHT_TIMEOUT_SECONDS
        )
        for match in islice(matches, _MAX_HIGHLIGHTS):
            boundaries += match.span()
    highlighted: Styled = []
    offset = 0
    for text, tone in spans:
        first = bisect_right(boundaries, offset)
        last = bisect_right(boundaries, offset + len(text))
        cuts = [0, *(boundary - offset for boundary in boundaries[first:last]), len(text)]
        for boundaries_passed, (start, end) in enumerate(pairwise(cuts), first):
            if end > start:
                piece = text[start:end]
                is_match = boundaries_passed % 2 == 1
                highlighted.append((revealed(piece), Tone.HIT) if is_match else (piece, tone))
        offset += len(text)
    return highlighted
