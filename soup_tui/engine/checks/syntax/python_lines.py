"""What a single line of would-be Python looks like, for lines that the parser refuses."""

import re

from soup_tui.engine.checks.syntax.snippets import without_strings

BLOCK_STARTS = ("def ", "class ", "@", "else", "elif ", "except", "finally", "case ")

_ASSIGNMENT_OR_CALL = r"[A-Za-z_][\w.]*+(?:\(|(?:\[[^\n=]*|(?:, ?[\w.]++)++|: [\w\[\], |]++)? ?[-+*/%|&]?=)"
# The first line of a program, after any comments.
OPENING = re.compile(
    r"\s*+(?:#.*+\s++)*+"
    r"(?:(?P<only_python>def \w++\(.*\)(?: ?->.*)?: *+\r?\n|from [\w.]++ import )"
    rf"|(?:async )?def \w|class \w++ ?[:(\n]|import \w|@\w|(?:for|while|if|with) .*[:)] *+\r?\n|try:"
    rf"|for \w++ in |{_ASSIGNMENT_OR_CALL})"
)
_STATEMENT = re.compile(
    r"\s*+(?:(?:def|class|import|from|return|async|await|raise|assert|print|else|elif|try|except|finally)\b"
    rf"|(?:for|while|if|with)\b.*(?:[:(=<>\[]| in \S++\s*$)|[)\]}}]|/[/*]|{_ASSIGNMENT_OR_CALL})"
)
# The middle of a block, of a chain of calls or of a dictionary, or a lone decorator.
FRAGMENT_START = re.compile(r"""\s|(?:else|elif|except|finally|case)\b|\.\w|["'].*["']\s*:|[)\]}]""")
# A function as a reference manual shows it.
SIGNATURE = re.compile(
    r"@.*|(?:async def|def|class) [\w.]++(?:\(.*\))?(?: ?->.*)?:?\s*"
    r"|[\w.]++\((?=.*(?:\[, |,\] |, [*/][,)]|\w: \w|\) ?->|\*\w++, \w++=)).*\)(?: ?->.*)?\s*"
)
# Four plain words in a row, or a call with its result after an arrow.
_PROSE = re.compile(
    r"(?:\b(?!(?:and|as|else|for|from|if|import|in|is|not|or)\b)[^\W\d_]++ ){3}[^\W\d_]|\) ?[=-]+> [^:]*$"
)
_STRING_OR_COMMENT_START = re.compile(r"""["'#]|/[/*]""")
_SESSION_OR_DIFF = re.compile(
    r"\s*+(?:>>>|In \[\d*\]:|Traceback \(|\$ |\w++ = [!%]\w)|%%|@@ |[-+](?:\s|def |import )"
)
_ANOTHER_LANGUAGE = re.compile(
    r"\s*+(?:end\s*$|(?:var|let|const|function|func|fn|public|private|void|package|cdef|cpdef) ++[\w{]"
    r"|def \w++\((?:int|double|float|long) \w|.*\bcimport |#include|console\.log|puts "
    r"|import .* from [\"']|import [\w.*]++;|.*(?:\)|=>|else) ?\{\s*$)"
)
_PYTHON_2 = re.compile(
    r"(?:^|:)\s*+(?:print|exec)(?: ++[^\s(=]|[\"'])|\b(?:except|raise) [\w.(), ]+, ?[\w\"]|<>|`.+`"
    r"|\b(?:0[0-7]++|\d++L|0x[\da-fA-F]++L)\b|\bur\"|\blambda \("
)
# Type parameters and aliases, lazy imports, template strings, and unpacking in a comprehension.
_NEWER_SYNTAX = re.compile(
    r"\s*+(?:type \w++(?:\[.*\])? ?=|(?:async def|def|class) \w++\[|lazy (?:import|from) )"
    r"|.*(?:\br?tr?\"|[\[({]\*++[\w.]++(?:\(\))? for )"
)
# Since Python 3.12, a field of an f-string may hold any quotes, backslashes and line breaks.
_NEWER_F_STRING = re.compile(r"""\b[rR]?[fF][rR]?["'].*\{(?:[^{}]*["'\\][^{}]*[{}]|[^{}"']*$)""")
_BLANK_TO_FILL = re.compile(r"[=(,]\s*+#|\breturn #|[\[{][A-Za-z]++(?: [A-Za-z]++)++[\]}]")


def is_statement(line: str) -> bool:
    """Whether a line is meant as Python. A comment in C's style counts, since that is a common mistake."""
    code = _STRING_OR_COMMENT_START.split(line, maxsplit=1)[0]
    return bool(_STATEMENT.match(line)) and not _PROSE.search(code)


def is_foreign(line: str) -> bool:
    """Whether a line shows that its snippet is a session, a diff or another language."""
    return bool(_SESSION_OR_DIFF.match(line) or _ANOTHER_LANGUAGE.match(line))


def is_of_another_version(line: str) -> bool:
    """Whether a line is Python 2, or newer than the oldest interpreter that may be doing the parsing."""
    code, _ = split_comment(line)
    return bool(_PYTHON_2.search(code) or _NEWER_SYNTAX.match(code) or _NEWER_F_STRING.search(line))


def has_blank_to_fill(line: str) -> bool:
    """Whether a comment or some bracketed words stand for a value, as in `key = # your key`."""
    return bool(_BLANK_TO_FILL.search(without_strings(line)))


def split_comment(line: str) -> tuple[str, str]:
    """A line's code, with its strings emptied, and its comment."""
    code, _, comment = without_strings(line).partition("#")
    return code, comment
