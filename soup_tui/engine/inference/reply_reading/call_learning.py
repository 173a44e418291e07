"""Learns a template's markup for tool calls, from what it writes around the words of probe calls."""

import json
import re
from collections.abc import Callable, Sequence
from typing import NamedTuple

from soup_tui.engine.core.records import Record
from soup_tui.engine.inference.reply_reading.json_calls import (
    OBJECTS_START,
    JsonCallReader,
    calls_in,
    json_end,
)
from soup_tui.engine.inference.reply_reading.markup import CallMarkup, CallReader
from soup_tui.engine.inference.reply_reading.paired_calls import Delimiters, PairedCallReader
from soup_tui.engine.inference.reply_reading.patterns import (
    NAME,
    PROBE_NAME,
    TAG,
    next_markup,
    pattern_of,
    shared_start,
    without_last_tag,
)
from soup_tui.engine.inference.reply_reading.probes import KEYS

_NUMBERS = dict(zip(KEYS, (7351, 7352), strict=True))
_STRINGS = dict(zip(KEYS, ("QqValueA", "QqValueB"), strict=True))
_TWO_LINES = "QqLineA\nQqLineB"

# Takes the arguments of each call, and gives the rendered reply without any reasoning markup.
RenderCalls = Callable[[Sequence[Record]], str]


class _Surroundings(NamedTuple):
    """The markup before the first call, at the end of each, and from there to the next call or the end."""

    opener: str
    closer: str
    separator: str | None
    terminator: str = ""


def learn_call_markup(render: RenderCalls, other_markup: str) -> CallMarkup | None:
    """How a template writes calls, or None if it does not. `other_markup` is a reply that has no calls."""
    text = _render_twice(render, _NUMBERS)
    if PROBE_NAME not in text or not all(key in text for key in KEYS):
        return None

    json_spans = _json_spans(text)
    reader: CallReader
    if not json_spans:
        around = _surroundings(text, _spans_from_name(text, str(_NUMBERS[KEYS[1]])))
        reader = PairedCallReader(_delimiters(render, text, around.closer))
    elif PROBE_NAME in text[slice(*json_spans[0])]:
        around = _surroundings(text, json_spans)
        reader = JsonCallReader(next_markup(around.closer))
    else:
        around = _surroundings(text, [(text.rfind(PROBE_NAME, 0, start), end) for start, end in json_spans])
        after_name = text[: json_spans[0][0]].rpartition(PROBE_NAME)[2]
        header = re.compile(rf"{NAME}\s*+{pattern_of(after_name)}(?=\s*+\{{)")
        reader = JsonCallReader(next_markup(around.closer), header)

    tags = [tag for tag in TAG.findall(without_last_tag(text) + around.closer) if tag not in other_markup]
    separator = None if around.separator is None else next_markup(around.separator)
    opener = re.compile(pattern_of(_without_leading_tags(around.opener, other_markup)))
    return CallMarkup(opener, reader, separator, tuple(dict.fromkeys(tags)), next_markup(around.terminator))


def _without_leading_tags(opener: str, other_markup: str) -> str:
    """An opener without the tags of an empty answer, which some templates write before a call."""
    opener = opener.lstrip()
    while (tag := TAG.match(opener)) and tag[0] in other_markup:
        opener = opener[tag.end() :].lstrip()
    return opener


def _render_twice(render: RenderCalls, arguments: Record) -> str:
    """Two parallel calls, or one if the template allows no more."""
    return render([arguments, arguments]) or render([arguments])


def _json_spans(text: str) -> list[tuple[int, int]]:
    """Where each JSON value is that holds whole calls, or else the arguments of one."""
    spans = []
    position = 0
    while opening := OBJECTS_START.search(text, position):
        end = json_end(text, opening.start())
        value = text[opening.start() : end] if end else "null"
        if end and (calls_in(value) or json.loads(value) == _NUMBERS):
            spans.append((opening.start(), end))
            position = end
        else:
            position = opening.start() + 1
    return spans


def _spans_from_name(text: str, last_value: str) -> list[tuple[int, int]]:
    """Each call from its name to its last value. A template may also name the function earlier."""
    ends = [found.end() for found in re.finditer(last_value, text)]
    return [(text.rfind(PROBE_NAME, 0, end), end) for end in ends]


def _surroundings(text: str, spans: list[tuple[int, int]]) -> _Surroundings:
    opener = text[: spans[0][0]]
    after_last = text[spans[-1][1] :]
    if len(spans) == 1:
        return _Surroundings(opener, without_last_tag(after_last), None)
    between = text[spans[0][1] : spans[-1][0]]
    closer_end = shared_start(between, after_last)
    terminator = without_last_tag(after_last[shared_start(after_last, between) :])
    return _Surroundings(opener, between[:closer_end], between[closer_end:], terminator)


def _delimiters(render: RenderCalls, numbers: str, closer: str) -> Delimiters:
    """The markup around keys and values. `numbers` is a rendering whose arguments are numbers."""
    strings = render([_STRINGS])
    first_number = str(_NUMBERS[KEYS[0]])
    before_next_key = _between(numbers, first_number, KEYS[1])

    no_arguments = _render_twice(render, {})
    names = [found.span() for found in re.finditer(PROBE_NAME, no_arguments)]
    names_per_call = numbers.partition(KEYS[0])[0].count(PROBE_NAME)
    last_names = names[names_per_call - 1 :: names_per_call] if names_per_call else []
    return Delimiters(
        before_first_key=_between(numbers, PROBE_NAME, KEYS[0]),
        before_value=_between(numbers, KEYS[0], first_number),
        before_next_key=before_next_key,
        closer=closer,
        closer_without_arguments=_surroundings(no_arguments, last_names).closer if last_names else closer,
        before_string=_between(strings, KEYS[0], _STRINGS[KEYS[0]]),
        after_string=_between(strings, _STRINGS[KEYS[0]], KEYS[1]).removesuffix(before_next_key),
        escapes_strings=_TWO_LINES not in render([{KEYS[0]: _TWO_LINES}]),
    )


def _between(text: str, first: str, second: str) -> str:
    """What precedes the first occurrence of `second`, back to the nearest `first`."""
    return text.partition(second)[0].rpartition(first)[2]
