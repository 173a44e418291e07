"""The pieces of a reply that should parse, and the signs that one is broken on purpose."""

import re
from collections.abc import Collection, Iterator
from typing import NamedTuple

from soup_tui.engine.checks.text_regions import code_blocks

# The parser needs about 100 times its input in memory, and no real reply is near this size.
_MAX_CHARACTERS = 200_000
_MAX_BLOCKS = 100
_CAPTION_CHARACTERS = 200

_CALLED_WRONG = re.compile(
    r"\b(?:(?:syntax|indentation|parse|parsing|json ?decode) ?error|incorrect|wrong|invalid|malformed|broken"
    r"|buggy|mistakes?|typos?|bad|pseudo-? ?code|not (?:be )?(?:valid|work|parse|compile|run|allowed)"
    r"|(?:raises?|causes?|throws?|gives?|get|in) an error|fails?|instead of|missing|forg[eo]t\w*)\b"
    r"|n['’]t (?:work|parse|compile|run)|[❌✗]|错误|伪代码",
    re.IGNORECASE,
)
_CALLED_RIGHT = re.compile(r"\b(?:correct(?:ed)?|fix(?:e[sd])?|should be)\b|正确|修正|修复", re.IGNORECASE)
_ASKS_FOR_BROKEN_CODE = re.compile(
    r"\b(?:with|contain(?:s|ing)?|introduces?|causes?|raises?|examples? of|common) (?:\w+ ){0,3}"
    r"(?:(?:syntax|indentation) ?errors?|bugs?|mistakes?|typos?)\b"
    r"|\b(?:write|give|show|generate|create|example)\b[^.\n]{0,30}\b(?:invalid|malformed|broken|buggy)\b"
    r"|pseudo-? ?code|(?:deliberate|intentional)ly|on purpose|fill[ -]in[ -]the[ -]blank",
    re.IGNORECASE,
)
_STRING = re.compile(r""""(?:[^"\\\n]|\\.)*+"|'(?:[^'\\\n]|\\.)*+'""")
# What a writer puts where the reader is to fill something in, or where something is left out.
_OMISSION = re.compile(
    r"\.\.\.|…|\betc\b|\?\?|<[^\W\d][^<>\n]{0,60}(?<! )>|\{\{ ?[\w.]+ ?\}\}|\{%|\$\{?[A-Za-z]"
)


class Snippet(NamedTuple):
    """Code from a reply. `before` and `after` are the lines of prose next to its fences."""

    code: str
    language: str = ""
    before: str = ""
    after: str = ""


def fenced_snippets(reply: str, languages: Collection[str]) -> Iterator[Snippet]:
    """The blocks in these languages. One that is never closed is a matter for `open_fence`."""
    previous_end = 0
    for _, block in zip(range(_MAX_BLOCKS), code_blocks(reply), strict=False):
        if block.language in languages and block.is_closed and is_parsable_size(block.code):
            before = reply[max(previous_end, block.start - _CAPTION_CHARACTERS) : block.start].strip()
            after = reply[block.end : block.end + _CAPTION_CHARACTERS].strip()
            yield Snippet(block.code, block.language, before.rpartition("\n")[2], after.partition("\n")[0])
        previous_end = block.end


def is_parsable_size(code: str) -> bool:
    return len(code) <= _MAX_CHARACTERS


def is_broken_on_purpose(snippet: Snippet, request: str) -> bool:
    """Whether broken code was asked for, or the reply says that this snippet is wrong."""
    if _ASKS_FOR_BROKEN_CODE.search(request):
        return True
    if _CALLED_RIGHT.search(snippet.before):
        return False
    return is_called_wrong(snippet.before) or is_called_wrong(snippet.after)


def is_called_wrong(remark: str) -> bool:
    return bool(_CALLED_WRONG.search(remark))


def without_strings(line: str) -> str:
    return _STRING.sub('""', line)


def has_omission(code: str) -> bool:
    """Whether code has an ellipsis or a placeholder outside its strings."""
    return bool(_OMISSION.search(without_strings(code)))
