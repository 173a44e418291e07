"""Styles the emphasis, code and links within one line of Markdown.

The rules are stricter than CommonMark's, where `2*3*4`, `__init__`, `f[i](x)` and LaTeX lose characters.
Every pattern stops at the next marker of its own kind, so that no line takes quadratic time.
"""

import re

from soup_tui.display.document import Styled, Tone

# What may be trimmed. A bare `strip` would also remove control characters, which have to be shown.
BLANKS = " \t"
# Emphasis begins and ends at the edge of a word. Chinese has no spaces, so bold may touch its characters.
_BEFORE_BOLD = r"(?<![A-Za-z0-9_*\\/)\]}.])"
_AFTER_BOLD = r"(?![A-Za-z0-9*])"
_BEFORE_ITALIC = r"""(?<![^\s(\["'“‘—])"""
_AFTER_ITALIC = r"""(?![^\s)\].,:;!?"'”’—])"""
_MARKUP = re.compile(
    "|".join(
        [
            r"(?<![`\\])``(?!`)(?P<long_code>(?:[^`]|`(?!`))++)``(?!`)",
            r"(?<![`\\])`(?P<code>[^`]++)`(?!`)",
            # Formulas and URLs are matched only so that nothing inside them is taken for markup.
            r"\$\$[^$]++\$\$|\$(?!\s)[^$`]++(?<!\s)\$(?!\d)",
            r"\\\((?:[^\\]|\\[^()])*+\\\)|\\\[(?:[^\\]|\\[^\[\]])*+\\\]",
            r"https?://[^\s`*]++",
            r"(?<![A-Za-z0-9_\])\\])(?P<image>!?)\[(?P<text>[^\[\]]++)\]"
            r"\((?P<target>(?:https?://|mailto:|www\.|\.{0,2}/|#)(?:[^()\[\]]|\([^()]*+\))*+)\)",
            rf"{_BEFORE_BOLD}\*\*\*(?!\s)(?P<bold_italic>[^*]++)(?<![\s\\])\*\*\*{_AFTER_BOLD}",
            rf"{_BEFORE_BOLD}\*\*(?![\s*/,)])(?P<bold>(?:[^*]|\*(?!\*))++)(?<![\s\\/])\*\*{_AFTER_BOLD}",
            rf"""{_BEFORE_ITALIC}\*(?=[\w"“(])(?P<italic>[^*]++)(?<![\s\\/(])\*{_AFTER_ITALIC}""",
            # A single word between underscores is more often an identifier.
            rf"{_BEFORE_ITALIC}__(?P<underscored_bold>[^\W_]++ [^_]++)(?<![\s\\])__{_AFTER_ITALIC}",
            rf"{_BEFORE_ITALIC}_(?P<underscored_italic>[^\W_]++ [^_]++)(?<![\s\\])_{_AFTER_ITALIC}",
        ]
    )
)
_MAY_HAVE_MARKUP = re.compile(r"[`*_\[]")
# An assignment, or a line that ends as only code does. Its backticks and asterisks belong to the code.
_UNFENCED_CODE = re.compile(r"^\s*+(?:(?:const|let|var) )?[\w.]++ ?=|^\s*+return [`*]|(?:\);|\{)$")
_EMPHASIS_TONES = {
    "bold_italic": Tone.BOLD_ITALIC,
    "bold": Tone.BOLD,
    "italic": Tone.ITALIC,
    "underscored_bold": Tone.BOLD,
    "underscored_italic": Tone.ITALIC,
}


def style_line(line: str, tone: Tone = Tone.PLAIN) -> Styled:
    """Style one line of Markdown, whose ordinary text has the given tone."""
    if not _MAY_HAVE_MARKUP.search(line) or _UNFENCED_CODE.search(line):
        return [(line, tone)]
    return _styled(line, tone)


def _styled(text: str, tone: Tone) -> Styled:
    spans: Styled = []
    offset = 0
    for match in _MARKUP.finditer(text):
        if replacement := _replacement(match, tone):
            spans += [(text[offset : match.start()], tone), *replacement]
            offset = match.end()
    spans.append((text[offset:], tone))
    return [span for span in spans if span[0]]


def _replacement(match: re.Match[str], tone: Tone) -> Styled | None:
    """Return the spans for a piece of markup, or None if it stays as it was written."""
    kind = match.lastgroup
    if kind is None:
        return None
    inner = match[kind]
    if kind == "target":
        return [(match["image"], Tone.DIM), *_styled(match["text"], Tone.LINK), (f" ({inner})", Tone.DIM)]
    if kind not in _EMPHASIS_TONES:
        return [(inner, Tone.INLINE_CODE)] if inner.strip() else None
    emphasis = _EMPHASIS_TONES[kind]
    # As in `(*pointer)* 2`. Bold is spared this test, because it often holds a number such as "1)".
    if emphasis is Tone.ITALIC and inner.count("(") != inner.count(")"):
        return None
    return _styled(inner, _combined(tone, emphasis))


def _combined(outer: Tone, emphasis: Tone) -> Tone:
    if outer in (Tone.PLAIN, emphasis):
        return emphasis
    return Tone.BOLD_ITALIC if outer in _EMPHASIS_TONES.values() else outer
