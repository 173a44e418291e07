"""Searches every part of a record: its texts, its numbers and the names of its fields."""

from collections.abc import Iterator
from functools import lru_cache
from typing import Any, NamedTuple

from soup_tui.engine.privacy.detection import find_pii
from soup_tui.engine.privacy.detectors.context import cue
from soup_tui.engine.privacy.hits import Confidence, Hit

# Shorter texts and smaller numbers cannot be any of the kinds that patterns find.
MIN_CHARACTERS = 6
_MIN_NUMBER = 10**6
# Numbers of this size may be cards, which need no cue word.
_CARD_SIZED = range(10**13, 10**16)
_TELLING_KEY = cue(
    r"(?:tele|cell)?phones?|phonenumber|tel|mobile|fax|whatsapp|contact[ _]?(?:number|no)|ssn"
    r"|social[ _]?security|cards?|cc|ip|version|(?:api)?key|token|secret|password|id"
)
_MAX_LABELLED_CHARACTERS = 300


class Field(NamedTuple):
    """A text of a record. `label` is its key, where that says what it is, as "phone" does."""

    path: str
    text: str
    label: str = ""

    def hits(self, minimum: Confidence = Confidence.RESERVED) -> list[Hit]:
        if len(self.text) < MIN_CHARACTERS:
            return []
        if not self.label:
            return find_pii(self.text, minimum)
        prefix = f"{self.label}: "
        return [
            hit._replace(start=hit.start - len(prefix), end=hit.end - len(prefix))
            for hit in find_pii(prefix + self.text, minimum)
            if hit.start >= len(prefix)
        ]


def fields_of(value: Any, path: str = "", key: str = "") -> Iterator[Field]:
    """Yield all that could be personal data in a JSON value. The items of a list share its key."""
    if isinstance(value, str):
        is_one_value = len(value) <= _MAX_LABELLED_CHARACTERS and "\n" not in value
        yield Field(path, value, _label(key) if is_one_value else "")
    elif isinstance(value, dict):
        for name, item in value.items():
            item_path = f"{path}.{name}" if path else name
            if "@" in name:
                # A path is shown in reports, so it must not repeat the address.
                item_path = f"{path}.*" if path else "*"
                yield Field(item_path, name)
            yield from fields_of(item, item_path, name)
    elif isinstance(value, list):
        for index, item in enumerate(value):
            yield from fields_of(item, f"{path}.{index}" if path else str(index), key)
    elif (digits := digits_of(value)) and (_label(key) or int(digits) in _CARD_SIZED):
        yield Field(path, digits, key)


def digits_of(value: object) -> str:
    """The digits of a large whole number, which pandas may have turned into a float, or an empty string."""
    if type(value) is float and value.is_integer():
        value = int(value)
    return str(value) if type(value) is int and _MIN_NUMBER <= value < 10**19 else ""


@lru_cache(maxsize=1024)
def _label(key: str) -> str:
    return key if _TELLING_KEY.search(key) else ""
