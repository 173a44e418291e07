"""What Jinja does with a filter or a function, written in Go's template language, which has none of them."""

import calendar
import re
from enum import StrEnum
from itertools import product

from soup_tui.engine.masking.sentinels import END_THINK, THINK
from soup_tui.engine.serving.ollama.go.syntax import Actions, actions, first_of, loop, quoted, when
from soup_tui.engine.serving.ollama.go.values import HTML_ESCAPES

JSON_INDENTS = (None, 2, 4)
# The characters that Python's str.strip removes. U+3000 is the last.
_WHITE_SPACE = "".join(filter(str.isspace, map(chr, range(0x3001))))
# Ollama's currentDate is written as 2026-01-31.
_DATE_NUMBERS = {"%Y": "0 4", "%y": "2 4", "%m": "5 7", "%d": "8 10"}
_MONTH_NAMES = {"%b": calendar.month_abbr, "%B": calendar.month_name}


class Strip(StrEnum):
    """What is removed from one end of a text."""

    NOTHING = "nothing"
    NEWLINES = "newlines"
    WHITE_SPACE = "white space"


def write_stripped(text: str, left: Strip, right: Strip) -> Actions:
    if left is right is Strip.NOTHING:
        return [text]
    return [f"template {quoted(_strip_name(left, right))} {text}"]


def write_json(compact_json: str, indent: int | None = None) -> Actions:
    """Writes Go's JSON as Jinja's tojson would have written it."""
    return [f"template {quoted(_tojson_name(indent))} {compact_json}"]


def write_date(date_format: str) -> Actions:
    """Writes today's date as strftime does. A directive that Ollama has no value for is left as it is."""
    written: Actions = []
    for part in filter(None, re.split("(%.)", date_format)):
        if part in _DATE_NUMBERS:
            written.append(f"slice (currentDate) {_DATE_NUMBERS[part]}")
        elif part in _MONTH_NAMES:
            written.append(f"template {quoted(part)} (slice (currentDate) {_DATE_NUMBERS['%m']})")
        else:
            written.append(quoted(part))
    return written


def split_think_block() -> Actions:
    """Moves a think block from $content to $thinking, and sets $hasThinkBlock."""
    return actions(f"""
        $hasThinkBlock := false
        if eq $role "assistant"
          range $offset := len $message.Content
            $rest := slice $message.Content $offset
            if {_starts_with("$rest", END_THINK)}
              $hasThinkBlock = true
              $thinking = slice $message.Content 0 $offset
              $content = slice $rest {len(END_THINK)}
            end
          end
          if and $hasThinkBlock ({_starts_with("$thinking", THINK)})
            $thinking = slice $thinking {len(THINK)}
          end
        end
    """)


def _starts_with(text: str, prefix: str) -> str:
    return f"and (ge (len {text}) {len(prefix)}) (eq (slice {text} 0 {len(prefix)}) {quoted(prefix)})"


def definitions() -> dict[str, Actions]:
    """The named templates that the functions above may call."""
    named = {_strip_name(left, right): _strip(left, right) for left, right in product(Strip, Strip)}
    named |= {_tojson_name(indent): _tojson(indent) for indent in JSON_INDENTS}
    for directive, names in _MONTH_NAMES.items():
        named[directive] = first_of((f'eq $ "{month:02}"', [quoted(names[month])]) for month in range(1, 13))
    return named


def _strip_name(left: Strip, right: Strip) -> str:
    return f"strip {left}" if left is right else f"strip {left} on the left and {right} on the right"


def _strip(left: Strip, right: Strip) -> Actions:
    # Go has no subtraction, but this is the length of the text less the width.
    cut = "(len (slice $text $width))"
    return [
        "$text := $",
        *_strip_end(left, edge="slice $text 0 $width", rest="slice $text $width"),
        *_strip_end(right, edge=f"slice $text {cut}", rest=f"slice $text 0 {cut}"),
        "$text",
    ]


def _strip_end(strip: Strip, edge: str, rest: str) -> Actions:
    """White space is up to three bytes wide."""
    if strip is Strip.NOTHING:
        return []
    characters = " ".join(map(quoted, _WHITE_SPACE if strip is Strip.WHITE_SPACE else "\n"))
    return actions(f"""
        range len $text
          $length := len $text
          range $width := 4
            if and (ge (len $text) $width) (eq ({edge}) {characters})
              $text = {rest}
            end
          end
          if eq (len $text) $length
            break
          end
        end
    """)


def _tojson_name(indent: int | None) -> str:
    return f"tojson with indent {indent}" if indent else "tojson"


def _tojson(indent: int | None) -> Actions:
    """Copies compact JSON byte by byte, with white space added and Go's escapes for HTML undone."""
    unescaped = [(f"eq $escape {quoted(code)}", [quoted(text)]) for text, code in HTML_ESCAPES.items()]
    is_complete = 'or (eq (len $escape) 6) (and (eq (len $escape) 2) (not (eq $byte "u")))'
    in_escape = [
        "$escape = print $escape $byte",
        *when(is_complete, [*first_of(unescaped, ["$escape"]), '$escape = ""']),
    ]
    branches = [
        (r'or $escape (eq $byte "\\")', in_escape),
        (r'eq $byte "\""', ["$inString = not $inString", "$byte"]),
        ("$inString", ["$byte"]),
        ('eq $byte ":"', ['": "']),
    ]
    state = ["$inString := false", '$escape := ""']
    if indent:
        state += ['$newline := "\\n"', "$isEmpty := false"]
        branches += _indenting(" " * indent)
    else:
        branches.append(('eq $byte ","', ['", "']))
    each_byte = ["$byte := slice (slice $ $offset) 0 1", *first_of(branches, ["$byte"])]
    return [*state, *loop("$offset := len $", each_byte)]


def _indenting(spaces: str) -> list[tuple[str, Actions]]:
    opening = actions(f"""
        $byte
        $isEmpty = eq (slice (slice $ $offset) 0 2) "{{}}" "[]"
        if not $isEmpty
          $newline = print $newline "{spaces}"
          $newline
        end
    """)
    closing = actions(f"""
        if not $isEmpty
          $newline = print "\\n" (slice $newline {len(spaces) + 1})
          $newline
        end
        $isEmpty = false
        $byte
    """)
    return [
        ('eq $byte ","', ['print "," $newline']),
        ('eq $byte "{" "["', opening),
        ('eq $byte "}" "]"', closing),
    ]
