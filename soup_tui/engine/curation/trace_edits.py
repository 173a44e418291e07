"""Carries the edit of a trace over to a later ingest of it, which may be redacted or have late feedback."""

import re

from soup_tui.engine.core.records import Record, encode
from soup_tui.engine.curation.identity import columns_digest
from soup_tui.engine.formats import flat_copies
from soup_tui.engine.privacy.hits import KINDS, placeholder
from soup_tui.engine.privacy.redaction import redact, values_in, without

_PLACEHOLDER = re.compile("|".join(re.escape(placeholder(kind)) for kind in KINDS).encode())
_PSEUDONYM = re.compile(r"(user|session|context|call|derived)_[0-9a-f]{16,20}")
_UNSTABLE_COLUMNS = (*flat_copies.NAMES, "signal", "feedback")
# The metadata that a redaction gives pseudonyms.
PSEUDONYM_FIELDS = ("user", "session", "context")


def stable_digest(columns: Record) -> int:
    """Return a digest of some of a trace's columns that neither redaction nor feedback changes."""
    stable = {name: value for name, value in columns.items() if name not in _UNSTABLE_COLUMNS}
    if isinstance(metadata := stable.get("metadata"), dict):
        stable["metadata"] = {name: value for name, value in metadata.items() if name not in PSEUDONYM_FIELDS}
    return columns_digest(redact(stable) or stable)


def with_late_feedback(record: Record, edited: Record) -> Record:
    """Return `edited` with the signal and the numeric scores of `record`. Its comments stay as edited."""
    late = {"signal": record["signal"]} if "signal" in edited else {}
    if isinstance(record.get("feedback"), dict) and isinstance(edited.get("feedback"), dict):
        scores = {name: value for name, value in record["feedback"].items() if isinstance(value, int | float)}
        late["feedback"] = edited["feedback"] | scores
    return edited | late


def without_redacted(record: Record, edited: Record) -> Record:
    """If `record` has been redacted, redact the personal data that `edited` has and it lacks."""
    if not is_redacted(record):
        return edited
    if isinstance(edited.get("metadata"), dict):
        edited = edited | {"metadata": edited["metadata"] | pseudonyms_in(record)}
    kept = values_in(record)
    return dict(
        without(edited, {value: kind for value, kind in values_in(edited).items() if value not in kept})
    )


def is_pseudonym(value: object) -> bool:
    return isinstance(value, str) and bool(_PSEUDONYM.fullmatch(value))


def pseudonyms_in(record: Record) -> dict[str, str]:
    metadata = record.get("metadata")
    if not isinstance(metadata, dict):
        return {}
    return {name: metadata[name] for name in PSEUDONYM_FIELDS if is_pseudonym(metadata.get(name))}


def is_redacted(record: Record) -> bool:
    """Return whether a record has a pseudonym, or the placeholder of any kind of personal data."""
    return bool(pseudonyms_in(record) or _PLACEHOLDER.search(encode(record)))
