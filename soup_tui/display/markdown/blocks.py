"""Draws the blocks of a Markdown text as lines, behind the markers of the lists and quotes that hold them."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from markdown_it.token import Token

from soup_tui.display.code import guess_language, highlight_code
from soup_tui.display.document import MIN_TEXT_WIDTH, Span, Styled, Tone, text_of, width_of, wrap_spans
from soup_tui.display.markdown.inline import BLANKS, style_line
from soup_tui.display.markdown.parsing import Piece, line_range, parse
from soup_tui.display.markdown.tables import render_table

_PLAIN_TEXT_NOTE = "⋯ too long to render; the rest is plain text"
_BULLET = "•"
_QUOTE_BAR: Span = ("▎ ", Tone.DIM)
_CODE_BAR: Span = ("│ ", Tone.DIM)
_CONTINUATION: Span = ("↳ ", Tone.DIM)
_MAX_RULE_WIDTH = 200
_HEADING_MARKER = re.compile(r" *(#+|[=-]+ *$)?")
_LANGUAGE = re.compile(r"[\w+#-]*")


@dataclass
class _Container:
    """An open list item or quote: what goes before its next line, and before all the lines after that."""

    marker: Span
    margin: Span
    line: int


def render(text: str, width: int) -> Iterator[Styled]:
    """Yield the lines of a Markdown text lazily. Each is safe to show, and at most this wide."""
    text = text.replace("\r\n", "\n") or "\n"
    end = 0
    for piece in parse(text):
        yield from _PieceRenderer(piece, width).lines()
        end = piece.end
    if end < len(text):
        yield from wrap_spans([(_PLAIN_TEXT_NOTE, Tone.WARN)], width)
        yield from wrap_spans([(text[end:], Tone.PLAIN)], width)


class _PieceRenderer:
    """Draws the tokens of one piece in order, with the blank lines that its source has between them."""

    def __init__(self, piece: Piece, width: int) -> None:
        self._piece = piece
        self._width = width
        self._containers: list[_Container] = []
        self._list_indents: list[int] = []
        self._next_line = 0
        # Beside a plus, a minus may be that of a diff or a sum.
        self._keeps_bullets = any(token.markup == "+" for token in piece.tokens)

    def lines(self) -> Iterator[Styled]:
        tokens = self._piece.tokens
        for index, token in enumerate(tokens):
            if token.map:
                yield from self._blank_lines(token.map[0])
            match token.type:
                case "bullet_list_open" | "ordered_list_open":
                    self._list_indents.append(token.meta["indent"])
                case "bullet_list_close" | "ordered_list_close":
                    self._list_indents.pop()
                case "list_item_open":
                    is_empty = tokens[index + 1].type == "list_item_close"
                    self._containers.append(self._list_item(token, is_empty=is_empty))
                case "blockquote_open":
                    self._containers.append(_Container(_QUOTE_BAR, _QUOTE_BAR, line_range(token)[0]))
                case "list_item_close" | "blockquote_close":
                    # An empty item still shows its marker. The whole reply may be "42.".
                    yield from self._blank_lines(self._containers[-1].line + 1)
                    self._containers.pop()
                case _:
                    yield from self._in_containers(token)
                    self._next_line = line_range(token)[1]
        yield from self._blank_lines(self._piece.lines)

    def _list_item(self, token: Token, *, is_empty: bool) -> _Container:
        is_bullet = not (token.info or is_empty or self._keeps_bullets)
        marker = " " * self._list_indents[-1] + (_BULLET if is_bullet else token.info + token.markup) + " "
        return _Container((marker, Tone.KEY), (" " * len(marker), Tone.PLAIN), line_range(token)[0])

    def _blank_lines(self, stop: int) -> Iterator[Styled]:
        for _ in range(self._next_line, stop):
            yield from self._in_containers(None)
        self._next_line = max(self._next_line, stop)

    def _in_containers(self, token: Token | None) -> Iterator[Styled]:
        """Yield the lines of a block, or one blank line, behind the markers of the open containers."""
        markers = [container.marker for container in self._containers]
        margins = [container.margin for container in self._containers]
        for container in self._containers:
            container.marker = container.margin
        room = self._width - width_of(margins)
        if margins and room < MIN_TEXT_WIDTH:
            # There is no room beside the markers, so they go above the text.
            if markers != margins:
                yield from wrap_spans([span for span in markers if span[0].strip()], self._width)
            markers = margins = []
            room = self._width
        for line in _block_lines(token, room) if token else [[]]:
            yield markers + line
            markers = margins


def _block_lines(token: Token, width: int) -> Iterator[Styled]:
    match token.type:
        case "hr":
            yield [("─" * min(width, _MAX_RULE_WIDTH), Tone.DIM)]
        case "table":
            yield from render_table(token.content, width)
        case "fence":
            yield from _fenced_code(token, width)
        case "indented_code":
            # It gets no bar, so that it lines up with any unindented lines of the same code.
            language = guess_language(token.content)
            spans = highlight_code(token.content, language) if language else [(token.content, Tone.PLAIN)]
            for line in _split_lines(spans):
                yield from _wrap_indented(line, width, is_code=True)
        case _:
            for source in token.content.split("\n"):
                yield from _wrap_indented(_text_line(token.type, source), width, is_code=False)


def _text_line(kind: str, source: str) -> Styled:
    if kind == "verbatim":
        return [(source, Tone.PLAIN)]
    if kind == "heading" and (marker := _HEADING_MARKER.match(source)):
        # The marker stays: it gives the level, and the line may be a comment in unfenced code.
        return [(marker[0], Tone.DIM), *style_line(source[marker.end() :], Tone.HEADING)]
    return style_line(source)


def _fenced_code(token: Token, width: int) -> Iterator[Styled]:
    """Yield code inside a bracket, which stays open if the source has no closing fence."""
    info = token.info.strip(BLANKS)
    code = token.content.removesuffix("\n")
    named = _LANGUAGE.match(info)
    language = named[0] if named and info else guess_language(code)
    yield from wrap_spans([(f"┌ {info}", Tone.DIM)], width)
    bar = [_CODE_BAR] if width >= MIN_TEXT_WIDTH else []
    for line in _split_lines(highlight_code(code, language)) if token.content else ():
        for part in _wrap_indented(line, width - width_of(bar), is_code=True):
            yield bar + part
    start, stop = line_range(token)
    if stop - start > 1 + token.content.count("\n"):
        yield [("└", Tone.DIM)]


def _split_lines(spans: Iterable[Span]) -> Iterator[Styled]:
    line: Styled = []
    for text, tone in spans:
        *complete, rest = text.split("\n")
        for part in complete:
            yield [*line, (part, tone)]
            line = []
        line.append((rest, tone))
    yield line


def _wrap_indented(line: Styled, width: int, *, is_code: bool) -> Iterator[Styled]:
    """Wrap a line under its own indentation. If it may be code, an arrow marks the wrapped part."""
    text = text_of(line)
    indentation = text[: len(text) - len(text.lstrip(BLANKS))].expandtabs(4)
    indent = [(indentation[: width // 3], Tone.PLAIN)]
    if is_code or len(indentation) > 1:
        indent.append(_CONTINUATION)
    return wrap_spans(line, width, indent if width >= MIN_TEXT_WIDTH else [])
