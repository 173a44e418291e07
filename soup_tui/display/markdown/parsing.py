"""Finds the blocks of a Markdown text with markdown-it, a piece at a time, and keeps their source text."""

import re
from collections.abc import Iterator
from functools import cache
from typing import NamedTuple

from markdown_it import MarkdownIt, rules_block
from markdown_it.parser_block import RuleFuncBlockType
from markdown_it.rules_block import StateBlock
from markdown_it.token import Token

# The sizes of a piece, in lines and characters. The larger is for a block that does not fit in the smaller.
_PIECE_SIZES = ((60, 4_000), (400, 24_000))
# What follows is left as plain text, so that jumping to the end of a huge text stays quick.
_MAX_PARSED_CHARACTERS = 100_000
# A list takes two levels. markdown-it would silently drop whatever is nested deeper than its own limit.
_MAX_LEVEL = 12
_QUOTE_MARKER = re.compile(r">(\s|$)")
# LaTeX formulas, and the comments of unfenced code.
_VERBATIM_OPENING = re.compile(r"\$\$|\\\[|\\begin\{|/\*")
_VERBATIM_CLOSING = re.compile(r"\$\$|\\\]|\\end\{|\*/")
_INTERRUPTS = ["paragraph", "blockquote", "list"]


class Piece(NamedTuple):
    """Consecutive blocks, with how many lines they take and the offset in the text at which they end."""

    tokens: list[Token]
    lines: int
    end: int


def parse(text: str) -> Iterator[Piece]:
    """Parse a text lazily. The pieces stop short of its end if it, or one of its blocks, is too long."""
    start = 0
    while start < min(len(text), _MAX_PARSED_CHARACTERS):
        for max_lines, max_characters in _PIECE_SIZES:
            lines = text[start : start + max_characters].split("\n", max_lines)
            is_last = len(lines) <= max_lines and start + max_characters >= len(text)
            if not is_last or not lines[-1]:
                lines.pop()
            tokens = _tokens(lines)
            # The last block may go on past these lines, so it is left for the next piece.
            cut = None if is_last else _last_block(tokens)
            if is_last or cut:
                break
        if cut:
            del lines[line_range(tokens[cut])[0] :]
            del tokens[cut:]
        start += sum(map(len, lines)) + len(lines)
        yield Piece(tokens, len(lines), start)
        if not cut:
            return


def line_range(token: Token) -> list[int]:
    """Return a block's first line within its piece, and the line after its last."""
    assert token.map
    return token.map


def _last_block(tokens: list[Token]) -> int | None:
    """Return the index of the last outermost block or list item, unless that begins on the first line."""
    for index, token in reversed(list(enumerate(tokens))):
        if token.map and token.level == (token.type == "list_item_open"):
            return index if token.map[0] else None
    return None


def _tokens(lines: list[str]) -> list[Token]:
    # Only the block stage is run. The others would replace characters, and resolve escapes and entities.
    parser = _parser()
    return parser.block.parse("\n".join([*lines, ""]), parser, {}, []) or []


@cache
def _parser() -> MarkdownIt:
    parser = MarkdownIt("commonmark").enable("table").disable(["reference", "html_block"])
    ruler = parser.block.ruler
    ruler.before("table", "too_deep", _too_deep)
    ruler.before("fence", "verbatim", _verbatim, {"alt": _INTERRUPTS})
    ruler.at("table", _table, {"alt": ["paragraph"]})
    ruler.at("blockquote", _quote, {"alt": _INTERRUPTS})
    ruler.at("list", _list, {"alt": ["paragraph", "blockquote"]})
    ruler.at("heading", _as_source("heading", rules_block.heading), {"alt": ["paragraph", "blockquote"]})
    ruler.at("lheading", _as_source("heading", rules_block.lheading))
    ruler.at("code", _as_source("indented_code", rules_block.code))
    ruler.at("paragraph", _paragraph)
    return parser


def _push_source(state: StateBlock, kind: str, start: int, end: int) -> None:
    """Add one token that holds these lines as they were written, less the markers of lists and quotes."""
    token = state.push(kind, "", 0)
    token.content = state.getLines(start, end, state.blkIndent, False)
    token.map = [start, end]
    state.line = end


def _as_source(kind: str, rule: RuleFuncBlockType) -> RuleFuncBlockType:
    """Make a rule give its block's source in place of its own tokens, whose text is trimmed."""

    def keeping_source(state: StateBlock, start: int, end: int, silent: bool) -> bool:
        first = len(state.tokens)
        matches = rule(state, start, end, silent)
        if matches and not silent:
            del state.tokens[first:]
            _push_source(state, kind, start, state.line)
        return matches

    return keeping_source


_paragraph = _as_source("paragraph", rules_block.paragraph)


def _line(state: StateBlock, number: int) -> str:
    return state.src[state.bMarks[number] + state.tShift[number] : state.eMarks[number]]


def _following_lines(state: StateBlock, start: int, end: int) -> Iterator[str]:
    """Yield the lines from `start` up to a blank one, or to the end of the list item that they are in."""
    for number in range(start, end):
        if state.isEmpty(number) or state.sCount[number] < state.blkIndent:
            return
        yield _line(state, number)


def _too_deep(state: StateBlock, start: int, end: int, silent: bool) -> bool:
    return state.level >= _MAX_LEVEL and _paragraph(state, start, end, silent)


def _quote(state: StateBlock, start: int, end: int, silent: bool) -> bool:
    """Match a quote only if a space follows its marker, which `>>>` and `>=` lack."""
    is_marked = _QUOTE_MARKER.match(_line(state, start))
    return bool(is_marked) and rules_block.blockquote(state, start, end, silent)


def _list(state: StateBlock, start: int, end: int, silent: bool) -> bool:
    """Match a list and note its indentation, which matters in YAML."""
    first = len(state.tokens)
    matches = rules_block.list_block(state, start, end, silent)
    if matches and not silent:
        state.tokens[first].meta["indent"] = state.sCount[start] - state.blkIndent
    return matches


def _table(state: StateBlock, start: int, end: int, silent: bool) -> bool:
    """Match a table and keep its rows whole. markdown-it would drop the cells that have no heading."""
    matches = rules_block.table(state, start, end, True)
    if matches and not silent:
        stop = start + 2
        for row in _following_lines(state, stop, end):
            if "|" not in row:
                break
            stop += 1
        _push_source(state, "table", start, stop)
    return matches


def _verbatim(state: StateBlock, start: int, end: int, silent: bool) -> bool:
    """Match a formula or comment of several lines, in which a leading - or * is no list marker."""
    first_line = _line(state, start)
    opening = _VERBATIM_OPENING.match(first_line)
    if not opening or _VERBATIM_CLOSING.search(first_line, opening.end()):
        return False
    if not silent:
        stop = start + 1
        for line in _following_lines(state, stop, end):
            stop += 1
            if _VERBATIM_CLOSING.search(line):
                break
        _push_source(state, "verbatim", start, stop)
    return True
