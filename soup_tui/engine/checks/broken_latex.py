"""Restores LaTeX commands whose backslash was read as an escape sequence.

A program that read "\\frac" in that way left a form feed and "rac".
"""

import re

_ESCAPE_LETTERS = dict(zip("\x07\x08\x0c\x0b\r\t", "abfvrt", strict=True))
_BROKEN_COMMAND = re.compile(
    "\x07(?=lpha|ngle|pprox|rc(?:sin|cos|tan)|(?:st|leph)(?![a-z]))"
    "|\x08(?=oxed|egin|inom|ullet|oldsymbol|ig(?:cup|cap|[glr]?(?![a-z]))|(?:eta|ar|mod|ot|f)(?![a-z]))"
    "|\x0c(?=rac(?![a-z])|orall)|\x0b(?=ec[{ ]|ar(?:phi|epsilon|theta)|dots|(?:ee|ert)(?![a-z]))"
    "|\r(?=ight(?:arrow|[)\\]|\\\\.])|floor|ceil|angle)|\t(?=ext(?:bf|it|rm|tt)?\\{|(?:frac|ilde)\\{)"
    # A cell of a table or a line may begin with these, so they count only in a formula.
    "|(?P<ambiguous>\r(?=(?:ho|m|ight|brace)(?![a-z]))"
    "|\t(?=(?:imes|heta|au|an|anh|o|op|riangle|herefore|ext)(?![a-z])))"
)
_REACH = 200
_IN_BRACKETS = re.compile(r"\\[(\[](?:(?!\\[)\]]).)*\Z")
# No word begins like this, so an operand before it is enough of a sign.
_AFTER_OPERAND = re.compile(r"(?<=[ (=])\t(?:imes|heta)|(?<=\d)\times ?\d")


def broken_latex(text: str) -> list[str]:
    """The control characters that stand for the start of a LaTeX command."""
    return [match[0] for match in _BROKEN_COMMAND.finditer(text) if _is_command(match)]


def with_latex_restored(text: str) -> str:
    def restore(match: re.Match[str]) -> str:
        return "\\" + _ESCAPE_LETTERS[match[0]] if _is_command(match) else match[0]

    return _BROKEN_COMMAND.sub(restore, text)


def _is_command(match: re.Match[str]) -> bool:
    text = match.string
    position = match.start()
    if not match["ambiguous"] or _AFTER_OPERAND.match(text, position):
        return True
    before = text[max(position - _REACH, 0) : position].rpartition("\n")[2]
    after = text[position : position + _REACH].partition("\n")[0]
    # A closing dollar sign follows its formula directly, and one that opens a price does not.
    is_in_dollars = before.replace("$$", "$").count("$") % 2 and re.search(r"\S\$(?!\d)", after)
    return bool(is_in_dollars or _IN_BRACKETS.search(before))
