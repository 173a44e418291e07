"""Turns a piece of a template's markup into a regular expression that tolerates other white space."""

import re

# What a probe reply calls its function and its calls' ids. In a pattern they stand for any name or id.
PROBE_NAME = "QqFunction"
PROBE_ID = "QqCallId0"

# A function's name, which real datasets write with dots, dashes and even spaces.
NAME = r'\s*+(?P<name>[^\n<>{}"]{1,200}?)'
TAG = re.compile(r"<[^<>\n=\s][^<>\n=]{0,60}>|\[/?[A-Z_ ]{4,}\]|\[\|\w+\|\]")
# Markup is compared in these units, so that <think> and <tool_call> have no common prefix.
_UNIT = re.compile(rf"{TAG.pattern}|\w+|\S")


def pattern_of(markup: str) -> str:
    """A pattern for this markup, without any white space at its ends."""
    return r"\s*+".join(map(_unit_pattern, _UNIT.findall(markup)))


def next_markup(markup: str) -> re.Pattern[str]:
    """A pattern for this markup after any white space."""
    return re.compile(rf"\s*+{pattern_of(markup)}")


def _unit_pattern(unit: str) -> str:
    if unit in (PROBE_NAME, PROBE_ID):
        return r"[\w.:-]{1,200}"
    # A number in a call's markup is its position among the calls.
    return r"\d+" if unit.isdigit() else re.escape(unit)


def shared_start(text: str, other: str) -> int:
    """The offset in `text` up to which the two have the same units."""
    end = 0
    for unit, other_unit in zip(_UNIT.finditer(text), _UNIT.findall(other), strict=False):
        if unit[0] != other_unit:
            break
        end = unit.end()
    return end


def without_last_tag(markup: str) -> str:
    """The end of a rendered reply without its stop token, which a generated reply does not include."""
    tags = list(TAG.finditer(markup))
    return markup[: tags[-1].start()] if tags else markup


def is_in_code(text: str, start: int, position: int) -> bool:
    """Whether a position is inside backticks that opened after `start`, where markup is only mentioned."""
    return text.count("`", start, position) % 2 == 1
