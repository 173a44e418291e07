"""Finds and redacts personal data in rows made from traces."""

from functools import lru_cache
from itertools import repeat
from typing import Any

from soup_tui.engine.annotation.reply_pairs import comparable_messages
from soup_tui.engine.core.records import Record
from soup_tui.engine.curation.trace_edits import is_pseudonym
from soup_tui.engine.formats.flat_copies import NAMES as FLAT_COPIES
from soup_tui.engine.formats.flat_copies import flat_copies
from soup_tui.engine.formats.message_reading import read_turns
from soup_tui.engine.privacy.detection import find_pii
from soup_tui.engine.privacy.hits import Confidence, placeholder
from soup_tui.engine.privacy.redaction import redact, redacted
from soup_tui.engine.traces.pseudonyms import pseudonym

_MAX_CACHED_CHARACTERS = 20_000
# Shorter texts and smaller numbers cannot be any of the kinds of personal data that are detected.
_MIN_CHARACTERS = 6
_MIN_NUMBER = 10**6


def personal_data(row: Record, *, for_redaction: bool) -> frozenset[str]:
    """Return the kinds of personal data that occur anywhere in the row.

    Traces come from real users, so doubtful values count too. A redaction removes even the reserved ones,
    since a private address tells of the network that the traces come from.
    """
    minimum = Confidence.RESERVED if for_redaction else Confidence.DOUBTFUL
    kinds: set[str] = set()
    for text in _collect_texts(row, []):
        kinds |= (_cached_kinds_in if len(text) < _MAX_CACHED_CHARACTERS else _kinds_in)(text, minimum)
    return frozenset(kinds)


def without_personal_data(row: Record, key: bytes = b"") -> Record:
    """Return the row with placeholders for its personal data.

    Redaction could make different calls, users, sessions or prompts look the same, and so be paired. To
    prevent that, each one that was redacted gets a pseudonym under `key`.
    """
    if "messages" not in row:
        return dict(_redacted(row))
    # A reply may repeat a phone number without the cue words that revealed it in the prompt.
    messages = redact({"messages": row["messages"]}) or {}
    clean: Record = _redacted(row | dict.fromkeys(FLAT_COPIES) | messages)
    for name in ("user", "session"):
        original = row["metadata"].get(name)
        if original != clean["metadata"].get(name):
            clean["metadata"][name] = pseudonym(name, original, key)
    # An id may be made from an address. All ids share a prefix, so that those which were equal stay so.
    if row.get("trace_id") != clean.get("trace_id"):
        clean["trace_id"] = pseudonym("call", row["trace_id"], key)
    for name in ("trace", "regenerated_from"):
        if row["metadata"].get(name) != clean["metadata"].get(name):
            clean["metadata"][name] = pseudonym("call", row["metadata"][name], key)
    context = comparable_messages(row["messages"][:-1])
    if context != comparable_messages(clean["messages"][:-1]):
        clean["metadata"]["context"] = pseudonym("context", context, key)
    return clean | flat_copies(read_turns(clean["messages"], "messages"))


def _is_trace_id(key: str, value: str) -> bool:
    """Return whether this is a trace id. Among a million random ids, a few would pass for card numbers."""
    return key.endswith(("trace", "trace_id")) and "@" not in value


def _searchable_text(key: str, value: object) -> str:
    """Return the text to search for a scalar value, which is empty if it needs no search."""
    if type(value) is int and value > _MIN_NUMBER:
        # A tool may be given a card or a phone as a number, and then the key is the only cue.
        return f"{key.replace('_', ' ')} {value}"
    return value if isinstance(value, str) and not (_is_trace_id(key, value) or is_pseudonym(value)) else ""


def _collect_texts(value: Any, texts: list[str]) -> list[str]:
    """Append every searchable text in a list or an object to `texts`, and return that."""
    items = value.items() if isinstance(value, dict) else zip(repeat(""), value)
    for key, item in items:
        if "@" in key:
            texts.append(key)
        if isinstance(item, dict | list):
            _collect_texts(item, texts)
        elif len(text := _searchable_text(key, item)) >= _MIN_CHARACTERS:
            texts.append(text)
    return texts


def _redacted(value: Any, key: str = "") -> Any:
    if isinstance(value, dict):
        return {redacted(name): _redacted(item, name) for name, item in value.items()}
    if isinstance(value, list):
        return list(map(_redacted, value))
    text = _searchable_text(key, value)
    hits = find_pii(text)
    if not hits:
        return value
    return redacted(text) if isinstance(value, str) else placeholder(hits[0].kind)


def _kinds_in(text: str, minimum: Confidence) -> frozenset[str]:
    return frozenset(hit.kind for hit in find_pii(text, minimum))


# Most calls share their system prompt and their tools.
_cached_kinds_in = lru_cache(256)(_kinds_in)
