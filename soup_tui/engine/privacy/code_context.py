"""Reads from the rest of its line whether a value stands in code, where a bare placeholder would break it."""

import re

# Only this much of a line is read, so that a text of one huge line takes linear time.
_WINDOW = 400
_ESCAPED = re.compile(r"\\.")
_STRING = re.compile(r"\"[^\"]*\"|(?<!\w)[bfru]?'[^']*'")
_OPEN_STRING_OR_COMMENT = re.compile(r"\"|(?<!\w)[bfru]?'|#|//|/\*")

_AFTER_ESCAPED_KEY = re.compile(r'(\\+")\s*:\s*\[?\Z')
_AFTER_KEY = re.compile(r"[\"']\s*:\s*\[?\Z")
_AFTER_ASSIGNMENT = re.compile(r"[\w\]] (?:[=!:]?=|=>|<-) \Z|(?:\A\s*|[(,] ?)\w+=\Z|\breturn \Z")
# Within the brackets of a call, a list or an object.
_IN_BRACKETS = re.compile(r"(?:\w\(|[\[{]|VALUES \(|= \()(?:[^()\[\]{}]*[,:])?\s*\Z", re.IGNORECASE)
_END_OF_VALUE = re.compile(r"[ \t]*(?:[,;)\]}:\n#]|//|\Z|(?:WHERE|AND|OR|and|or|if|else)\b)")

_BEFORE_IDENTIFIER = re.compile(
    r"(?:\A|[`;{])\s*(?:(?:public|private|export|abstract|async) )*"
    r"(?:class|def|function|struct|interface|enum|import|package|namespace|using) \Z"
    r"|\A\s*from [\w.]+ import (?:\w+, )*\Z|[=(] ?new \Z|(?:[a-z_]{2}|\))\.\Z|::\Z"
)
_AFTER_IDENTIFIER = re.compile(r"\((?![A-Z][a-z]+\)|\d{4})|\.[a-z_]\w*\b|::| import \w| = ")
_CODE_LINE = re.compile(r"\w\(|\w = [\w\[({]|;\s*\Z")


def quote_for_number(text: str, start: int, end: int) -> str:
    """The quote that a placeholder needs to replace a number in code or JSON. In prose it needs none."""
    if not _END_OF_VALUE.match(text, end):
        return ""
    line = _line_before(text, start)
    if escaped := _AFTER_ESCAPED_KEY.search(line):
        return escaped[1]
    if _AFTER_KEY.search(line):
        return '"'
    code = _outside_strings(line)
    if code is not None and (_AFTER_ASSIGNMENT.search(code) or _IN_BRACKETS.search(code)):
        return "'" if "'" in line and '"' not in line else '"'
    is_alone_in_list = not line.strip() and text[max(start - _WINDOW, 0) : start].rstrip().endswith(
        ("[", ",")
    )
    return '"' if is_alone_in_list and line else ""


def is_identifier(text: str, start: int, end: int) -> bool:
    """Whether a word is a name in code, such as a class's, and not the content of a string or a comment."""
    if not text[start:end].isidentifier():
        return False
    code = _outside_strings(_line_before(text, start))
    if code is None:
        return False
    if _BEFORE_IDENTIFIER.search(code) or _AFTER_IDENTIFIER.match(text, end):
        return True
    is_operand = code.rstrip().endswith(("(", ",", "=", "[")) and _END_OF_VALUE.match(text, end)
    return bool(is_operand and _CODE_LINE.search(code + text[start:end]))


def _line_before(text: str, start: int) -> str:
    return text[max(start - _WINDOW, 0) : start].rpartition("\n")[2]


def _outside_strings(line: str) -> str | None:
    """The start of a line with its strings blanked, or None if it ends within a string or a comment."""
    code = _STRING.sub("_", _ESCAPED.sub("", line))
    return None if _OPEN_STRING_OR_COMMENT.search(code) else code
