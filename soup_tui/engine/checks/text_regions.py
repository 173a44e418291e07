"""Tells the code and the quotations in a text from its prose, so that a check knows what it is looking at."""

import re
from collections.abc import Iterator
from typing import NamedTuple

# A fence is tried only from the first backtick of a run, or a long run would take quadratic time.
_FENCED = re.compile(
    r"(?<!`)(?P<fence>`{3,}+)(?P<info>[^`\n]*+)\n(?P<code>.*?)(?:(?P<close>^[ \t]*+(?P=fence)`*+)|\Z)",
    re.DOTALL | re.MULTILINE,
)
_CODE_OR_LINK = re.compile(r"```.*?(?:```|\Z)|`[^`\n]{1,200}`|https?://\S+", re.DOTALL)
_QUOTATION = re.compile(
    r'"[^"\n]{1,400}"|“[^“”\n]{1,400}”|«[^«»\n]{1,400}»|「[^「」\n]{1,400}」|^>.*', re.MULTILINE
)
# What prose seldom has: braces, tags, operators, a call, a comment, a table's bar or a keyword of SQL.
_CODE_SIGN = re.compile(
    r"[{}|=_\\]|</?\w|->|::|\w\(|\w\[|\w\.[a-z]{2,}\b|;\s*$|^\s*(?://|#|/\*|\*/|--|\$ |>>>)"
    r"|\b(?:SELECT|FROM|WHERE|INSERT|UPDATE|ORDER BY)\b|^(?:import|from|def|class|return|print) "
)
_LIST_ITEM = re.compile(r"\s*(?:[-*•–+]|\(?\w{1,3}[.)])\s")


class CodeBlock(NamedTuple):
    """A fenced block. `language` is the first word after the fence, in lower case, and may be empty."""

    language: str
    code: str
    start: int
    end: int
    is_closed: bool


def code_blocks(text: str) -> Iterator[CodeBlock]:
    if "```" not in text:
        return
    for match in _FENCED.finditer(text):
        language, _, _ = match["info"].strip().lower().partition(" ")
        yield CodeBlock(language, match["code"], match.start(), match.end(), bool(match["close"]))


def prose_of(text: str) -> str:
    """The text without its fenced code, inline code and links."""
    return _CODE_OR_LINK.sub("", text)


def own_words(text: str) -> str:
    """The prose without its quotations: what the writer says in their own voice."""
    return _QUOTATION.sub("", prose_of(text))


def is_code_line(line: str) -> bool:
    """Whether a line outside any fence looks like code, markup, a formula or a row of a table."""
    is_indented = line.startswith(("\t", "  ")) and not is_list_item(line)
    return is_indented or bool(_CODE_SIGN.search(line))


def is_list_item(line: str) -> bool:
    return bool(_LIST_ITEM.match(line))


def running_text(text: str) -> str:
    """The writer's own words, without the lines that look like unfenced code."""
    return "\n".join(line for line in own_words(text).splitlines() if not is_code_line(line))
