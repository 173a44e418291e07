"""Puts any text into a card as text: scrubbed of what is private, and never read as Markdown or HTML."""

import re
from collections.abc import Iterable, Sequence

from soup_tui.engine.core.text import safe
from soup_tui.engine.privacy.scrubbing import scrubbed

_MARKUP = re.compile(
    r"[\\`*\[\]|#~$]"
    r"|(?<![^\W_])_|_(?![^\W_])"  # Inside a word, an underscore means nothing.
    r"|:(?=//)|(?<=www)\."  # These would become links.
    r"|^[-+=]|(?<=^\d)[.)](?= )|(?<=^\d\d)[.)](?= )"  # These would begin a list.
)
_ENTITIES = str.maketrans({"&": "&amp;", "<": "&lt;", ">": "&gt;"})


def text(value: object) -> str:
    """Return a value as one line of plain text, for a heading, a paragraph or a table's cell."""
    return escaped(str(value) if isinstance(value, int | float) else scrubbed(str(value)))


def escaped(public_text: str) -> str:
    """Do what `text` does, for a text that is known to hold nothing private."""
    one_line = safe(" ".join(public_text.split()))
    return _MARKUP.sub(r"\\\g<0>", one_line).translate(_ENTITIES)


def code_block(content: str, language: str = "") -> str:
    """Return a fenced block that nothing in `content` can end. The content is not scrubbed."""
    longest = max(map(len, re.findall("`+", content)), default=0)
    fence = "`" * max(longest + 1, 3)
    return f"{fence}{language}\n{safe(content).rstrip()}\n{fence}"


def table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    """Return a table. Its cells are Markdown, so pass users' values through `text`."""
    lines = [header, ["---"] * len(header), *rows]
    return "\n".join(f"| {' | '.join(cells)} |" for cells in lines)
