"""Replaces given values with placeholders, so that the code and the JSON around them stay valid."""

import json
import re
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from soup_tui.engine.core.json_spelling import respelled
from soup_tui.engine.core.records import encode, too_deep
from soup_tui.engine.privacy.code_context import is_identifier, quote_for_number
from soup_tui.engine.privacy.detection import is_data_uri
from soup_tui.engine.privacy.hits import MODEL_KINDS, placeholder
from soup_tui.engine.privacy.search import digits_of

# A letter or digit of a script that puts spaces between its words.
_WORD_CHARACTER = re.compile(r"[^\W\u0e00-\u0eff\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af]")
_ESCAPE_BEFORE = re.compile(r"(?:\\[nrt]|\\u[0-9a-fA-F]{4}|%[0-9A-Fa-f]{2})\Z")
_LONGEST_ESCAPE = 6
_ZERO_FRACTION = re.compile(r"\.0\b")
# A row could not be read if a name took the place of one of these.
_STRUCTURAL_KEYS = ("role", "type")


class Replacer:
    """Replaces values, the longest first. It compiles no pattern, since each row has other values."""

    def __init__(self, found: Mapping[str, str]) -> None:
        self._found = dict(sorted(found.items(), key=lambda item: -len(item[0])))
        # A word that is a name in one place may be a key in another.
        self._in_keys = {value: kind for value, kind in self._found.items() if kind not in MODEL_KINDS}

    def in_value(self, value: Any) -> Any:
        if isinstance(value, dict):
            return self._in_object(value)
        if isinstance(value, list):
            return list(map(self.in_value, value))
        if isinstance(value, str):
            return self._in_text(value)
        kind = self._found.get(digits_of(value))
        return placeholder(kind) if kind else value

    def _in_object(self, members: dict[str, Any]) -> dict[str, Any]:
        changed: dict[str, Any] = {}
        for name, item in members.items():
            new_name = _replace_all(name, self._in_keys)
            if new_name != name and (new_name in changed or new_name in members):
                # Two addresses that were keys must not become one.
                new_name += f" {len(changed) + 1}"
            if name in _STRUCTURAL_KEYS and isinstance(item, str):
                changed[new_name] = _replace_all(item, self._in_keys)
            else:
                changed[new_name] = self.in_value(item)
        return changed

    def _in_text(self, text: str) -> str:
        if is_data_uri(text):
            return text
        if (embedded := embedded_json(text)) is None:
            return _replace_all(text, self._found)
        if (changed := self.in_value(embedded)) == embedded:
            return text
        if isinstance(changed, dict):
            return respelled(text.encode(errors="backslashreplace"), changed).decode()
        return encode(changed).decode()


def embedded_json(text: str) -> Any:
    """Return the JSON object or array that a text consists of, or None."""
    if text.lstrip().startswith(("{", "[")) and not too_deep(text.encode(errors="replace")):
        with suppress(ValueError):
            value = json.loads(text)
            encode(value)  # Refuses NaN.
            return value
    return None


def _replace_all(text: str, found: Mapping[str, str]) -> str:
    for value, kind in found.items():
        if value in text:
            text = _replace(text, value, kind)
    return text


def _replace(text: str, value: str, kind: str) -> str:
    pieces: list[str] = []
    copied = 0
    end = 0
    while (start := text.find(value, end)) >= 0:
        end = start + len(value)
        if _is_part_of_more(text, start, end, kind):
            continue
        if value.isdigit() and _ZERO_FRACTION.match(text, end):
            end += len(".0")
        quote = quote_for_number(text, start, end) if value.isdigit() else ""
        pieces += (text[copied:start], quote, placeholder(kind), quote)
        copied = end
    return "".join(pieces) + text[copied:]


def _is_part_of_more(text: str, start: int, end: int, kind: str) -> bool:
    """Whether an occurrence is only a piece of a longer number or, for a name, of a word or an identifier."""
    follows_escape = _ESCAPE_BEFORE.search(text, max(start - _LONGEST_ESCAPE, 0), start)
    previous = "" if follows_escape else text[start - 1 : start]
    edges = ((previous, text[start]), (text[end : end + 1], text[end - 1]))
    if kind not in MODEL_KINDS:
        is_fraction = previous == "." and text[start - 2 : start - 1].isdigit() and text[start].isdigit()
        return is_fraction or any(outer.isdigit() and inner.isdigit() for outer, inner in edges)
    is_in_word = any(_WORD_CHARACTER.match(outer) and _WORD_CHARACTER.match(inner) for outer, inner in edges)
    is_placeholder = text[start - 1 : start] == "[" and text[start:end].lower() in MODEL_KINDS
    return is_in_word or is_placeholder or is_identifier(text, start, end)
