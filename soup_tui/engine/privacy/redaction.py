"""Replaces personal data with placeholders, anywhere in a record.

A value that is found once is replaced everywhere, because a tool call repeats a phone number without the cue
words that revealed it. By default these functions guard against leaks, and so take look-alikes too.
"""

from collections.abc import Collection, Iterable, Mapping
from typing import Any

from soup_tui.engine.core.records import Record
from soup_tui.engine.privacy.hits import KINDS, Confidence
from soup_tui.engine.privacy.replacing import Replacer, embedded_json
from soup_tui.engine.privacy.search import Field, fields_of

# Each value that was found, with its kind.
Found = Mapping[str, str]


def values_in(
    value: Any, kinds: Collection[str] = KINDS, minimum: Confidence = Confidence.RESERVED
) -> dict[str, str]:
    """Return the personal data in a JSON value, as each piece of text with its kind."""
    return values_of_fields(fields_of(value), kinds, minimum)


def values_of_fields(fields: Iterable[Field], kinds: Collection[str], minimum: Confidence) -> dict[str, str]:
    found = {}
    for field in fields:
        for hit in field.hits(minimum):
            if hit.kind in kinds:
                found[field.text[hit.start : hit.end]] = hit.kind
        # Embedded JSON is redacted after it is decoded, and its values are then spelled without escapes.
        if "\\" in field.text and (embedded := embedded_json(field.text)) is not None:
            found |= values_in(embedded, kinds, minimum)
    return found


def without(value: Any, found: Found) -> Any:
    """Return a JSON value with placeholders for the personal data in `found`."""
    return Replacer(found).in_value(value) if found else value


def redacted(text: str, kinds: Collection[str] = KINDS) -> str:
    """Return a text with placeholders for its personal data."""
    return str(without(text, values_in(text, kinds)))


def redact(
    record: Record | None, kinds: Collection[str] = KINDS, minimum: Confidence = Confidence.RESERVED
) -> Record | None:
    """Return a record with placeholders for its personal data, or None if it has none.

    Every field is redacted, since metadata and tool calls leak as much as messages do.
    """
    changed: Record | None = without(record, values_in(record, kinds, minimum))
    return None if changed == record else changed
