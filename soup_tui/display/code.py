"""Syntax highlighting for fenced code blocks and for JSON."""

import re
from collections.abc import Iterator
from functools import cache
from typing import TYPE_CHECKING

from soup_tui.display.document import Span, Styled, Tone

if TYPE_CHECKING:
    from pygments.lexer import Lexer

_CODE_BLOCK = re.compile(
    r"^( {0,8}```+ ?([\w+#-]{0,20})[^\n`]{0,80}\n)(.*?)(^ {0,8}```+|\Z)", re.DOTALL | re.MULTILINE
)
# Some lexers are slow on long or odd input, and this runs between a key press and the redraw.
_MAX_CODE_CHARACTERS = 8000
# Several take quadratic time on one line, so highlighting stops at a line as long as this.
_LONG_LINE = re.compile(r"^.{500}", re.MULTILINE)
_MAX_JSON_CHARACTERS = 160_000
_TOKEN_TONES = {
    "Keyword": Tone.ACCENT,
    "Operator.Word": Tone.ACCENT,
    "Comment": Tone.REASONING,
    "Literal.String": Tone.GOOD,
    "Literal.Number": Tone.WARN,
    "Name.Function": Tone.USER,
    "Name.Class": Tone.USER,
    "Name.Tag": Tone.USER,
    "Name.Builtin": Tone.KEY,
}
# Signs of the commonest kinds of code. Pygments' own guess loads every lexer, which takes seconds.
_LANGUAGE_SIGNS = {
    "python": re.compile(
        r"^ *(def \w+\(|class \w.*:$|import [\w.]+$|from [\w.]+ import |print\()", re.MULTILINE
    ),
    "json": re.compile(r'\A[\s\[]*\{\s*"'),
    "html": re.compile(r"\A\s*<[!a-z]"),
    "sql": re.compile(r"\A\s*(SELECT|INSERT|UPDATE|CREATE) "),
    # It also does for the other languages with braces.
    "java": re.compile(r"(\);|\) ?\{)$", re.MULTILINE),
}
_MAX_GUESSED_CHARACTERS = 1000
_JSON_TOKEN = re.compile(r'(?P<string>"[^"\\]*(?:\\.[^"\\]*)*")(?P<colon>:)?|-?\d[\d.eE+-]*|true|false|null')


def highlight_code_blocks(text: str) -> Styled:
    """Highlight the fenced code blocks of a text, and leave the prose plain."""
    if "```" not in text:
        return [(text, Tone.PLAIN)]
    spans: Styled = []
    offset = 0
    for block in _CODE_BLOCK.finditer(text, 0, _MAX_CODE_CHARACTERS):
        opening, language, code, closing = block.groups()
        spans += [
            (text[offset : block.start()], Tone.PLAIN),
            (opening, Tone.DIM),
            *highlight_code(code, language),
            (closing, Tone.DIM),
        ]
        offset = block.end()
    return [*spans, (text[offset:], Tone.PLAIN)]


def guess_language(code: str) -> str:
    """Return the language in which to highlight code that names none, or "" if it may not be code at all."""
    head = code[:_MAX_GUESSED_CHARACTERS]
    return next((language for language, sign in _LANGUAGE_SIGNS.items() if sign.search(head)), "")


def highlight_code(code: str, language: str) -> Iterator[Span]:
    """Highlight code lazily. The spans always add up to the code, whatever the lexer makes of it."""
    lexer_name = _lexer_names().get(language.lower()) if language else None
    if not lexer_name:
        yield code, Tone.CODE
        return
    long_line = _LONG_LINE.search(code, 0, _MAX_CODE_CHARACTERS)
    head = code[: long_line.start() if long_line else _MAX_CODE_CHARACTERS]
    offset = 0
    for _, token_type, text in _lexer(lexer_name).get_tokens_unprocessed(head):
        if not code.startswith(text, offset):
            break
        yield text, _token_tone(token_type)
        offset += len(text)
    if offset < len(code):
        yield code[offset:], Tone.PLAIN


@cache
def _lexer_names() -> dict[str, str]:
    """Map each alias of a built-in lexer to its first. Any other name makes pygments search for plugins."""
    from pygments.lexers import get_all_lexers

    return {alias: aliases[0] for _, aliases, *_ in get_all_lexers(plugins=False) for alias in aliases}


@cache
def _lexer(name: str) -> "Lexer":
    from pygments.lexers import get_lexer_by_name

    return get_lexer_by_name(name)


@cache
def _token_tone(token_type: object) -> Tone:
    for name, tone in _TOKEN_TONES.items():
        if str(token_type).startswith(f"Token.{name}"):
            return tone
    return Tone.PLAIN


def highlight_json(text: str) -> Styled:
    """Give the keys, strings, other values and punctuation of JSON text each their own tone."""
    spans: Styled = []
    offset = 0
    for token in _JSON_TOKEN.finditer(text, 0, _MAX_JSON_CHARACTERS):
        if token["colon"]:
            tone = Tone.USER
        elif token["string"]:
            tone = Tone.PLAIN
        else:
            tone = Tone.WARN
        spans += [(text[offset : token.start()], Tone.DIM), (token[0], tone)]
        offset = token.end()
    return [*spans, (text[offset:], Tone.PLAIN)]
