"""Finds JSON in a reply that does not parse, unless it is only an illustration."""

import json
import re
from collections.abc import Iterator

from soup_tui.engine.checks.faults import Fault
from soup_tui.engine.checks.requests import request_of
from soup_tui.engine.checks.sample import Sample
from soup_tui.engine.checks.syntax.snippets import (
    Snippet,
    fenced_snippets,
    has_omission,
    is_broken_on_purpose,
    is_parsable_size,
    without_strings,
)

_LABELS = ("json", "jsonl", "ndjson", "")
# An object, or a list of objects or strings. Other text in brackets is more often prose or a link.
_OPENING = re.compile(r"""[\s\[]*+(?:\{\s*+(?:["']|\w++\s*+:)|["'])""")
_NAMES_JSON = re.compile(r"(?<![a-z.])json(?![a-z5]|\.\w)", re.IGNORECASE)
_NAMES_ANOTHER_NOTATION = re.compile(
    r"\b(?:python|javascript|typescript|js|ruby|php|dict|dictionary|yaml|json5|mongo\w*)\b", re.IGNORECASE
)
_BETWEEN_VALUES = re.compile(r"[\s,]*+")
# Comments, type names in place of values, alternatives, and constructors such as MongoDB's ObjectId().
_ILLUSTRATION = re.compile(
    r"//|/\*|#|\| *+[\"\w]|\" or \"|\b[A-Z]\w++\(|\"\?:"
    r"|[:\[] *+(?i:str|string|int|integer|float|number|bool|boolean|object|array|list|any|date|value\d?)\b"
)
_NEARBY_CHARACTERS = 200
_SHOWN_CHARACTERS = 40
# Numbers stay as text, since Python refuses to convert a very long one.
_DECODER = json.JSONDecoder(parse_int=str)


def json_faults(sample: Sample) -> Iterator[Fault]:
    for reply in sample.replies:
        for snippet in _snippets(reply, sample):
            code = snippet.code.strip()
            error = _decode_error(code)
            if error is None or _is_illustration(code, error.pos):
                continue
            request = request_of(sample)
            if _is_quoted(code, request) or is_broken_on_purpose(snippet, request):
                continue
            cause = error.msg.removesuffix(" at").removesuffix(" starting")
            explanation = f"The JSON parser says of line {error.lineno}: {cause[0].lower()}{cause[1:]}."
            yield Fault(_text_at(code, error.pos), explanation)


def _snippets(reply: str, sample: Sample) -> Iterator[Snippet]:
    if "```" in reply:
        for snippet in fenced_snippets(reply, _LABELS):
            is_labelled = snippet.language and snippet.code.lstrip().startswith(("{", "["))
            if is_labelled or _is_unlabelled_json(snippet.code, sample):
                yield snippet
    elif _is_unlabelled_json(reply, sample) and is_parsable_size(reply):
        yield Snippet(reply)


def _is_unlabelled_json(text: str, sample: Sample) -> bool:
    if not text.lstrip().startswith(("{", "[")) or not _OPENING.match(text):
        return False
    request = request_of(sample)
    return bool(_NAMES_JSON.search(request)) and not _NAMES_ANOTHER_NOTATION.search(request)


def _decode_error(code: str) -> json.JSONDecodeError | None:
    """The first error in a series of values, as in JSON Lines. Prose may follow them."""
    position = 0
    while code.startswith(("{", "[", "}", "]"), position):
        try:
            _, position = _DECODER.raw_decode(code, position)
        except json.JSONDecodeError as error:
            return error
        except RecursionError:
            break
        if gap := _BETWEEN_VALUES.match(code, position):
            position = gap.end()
    return None


def _is_illustration(code: str, position: int) -> bool:
    """Whether the error's line or the one before it has what writers put in JSON that is only shown."""
    start = max(position - _NEARBY_CHARACTERS, 0)
    line_start = code.rfind("\n", 0, position) + 1
    previous_start = code.rfind("\n", 0, max(line_start - 1, 0)) + 1
    # Strings are recognised from the start of a line, however long it is.
    before = without_strings(code[previous_start:position])[start - position :]
    after = code[position : position + _NEARBY_CHARACTERS].partition("\n")[0]
    nearby = before + without_strings(after)
    return has_omission(nearby) or bool(_ILLUSTRATION.search(nearby))


def _is_quoted(code: str, request: str) -> bool:
    return "".join(code.split()) in "".join(request.split())


def _text_at(code: str, position: int) -> str:
    """The part of the error's line that is around it."""
    position = min(position, len(code) - 1)
    before = code[max(position - _SHOWN_CHARACTERS, 0) : position].rpartition("\n")[2]
    after = code[position : position + _SHOWN_CHARACTERS].partition("\n")[0]
    return (before + after).strip()
