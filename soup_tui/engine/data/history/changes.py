"""Boils a step's changes and options down to a few lines without personal data, secrets or paths."""

import os
import re
from collections import Counter
from collections.abc import Iterable, Mapping

from soup_tui.engine.core.decision import Verb
from soup_tui.engine.core.provenance import ChangeCount, Setting
from soup_tui.engine.core.text import clip, safe
from soup_tui.engine.privacy.scrubbing import public_name, scrubbed

_MAX_REASONS = 12
_MAX_SETTINGS = 30
_MAX_TEXT_CHARACTERS = 160
# A text is scrubbed before it is cut to length, which could hide part of a key from the detector.
_MAX_SCRUBBED_CHARACTERS = 5000
# An operation declares its secrets, but the config of a user's own pipeline step cannot.
_SECRET_NAME = re.compile(r"password|secret|credential|(^|_)(key|token|salt)$", re.IGNORECASE)
_ROW_REFERENCE = re.compile(r"\b(row|question) \d[\d,]*")
_GENERAL_REFERENCES = {"row": "another row", "question": "a question"}


def summed(changes: Iterable[ChangeCount]) -> tuple[ChangeCount, ...]:
    """Add up the changes that have the same verb and reason, and put the commonest first."""
    totals: Counter[tuple[Verb, str]] = Counter()
    for change in changes:
        totals[change.verb, change.reason] += change.rows
    return tuple(ChangeCount(verb, reason, rows) for (verb, reason), rows in totals.most_common())


def general_reason(reason: str) -> str:
    """Make one reason of "copy of row 3" and "copy of row 8"."""
    return _ROW_REFERENCE.sub(lambda match: _GENERAL_REFERENCES[match[1]], reason)


def summarized(counts: Mapping[tuple[Verb, str], int]) -> tuple[ChangeCount, ...]:
    """Return the commonest reasons with their counts."""
    changes = summed(
        ChangeCount(verb, general_reason(reason), rows) for (verb, reason), rows in counts.items()
    )
    listed = [ChangeCount(each.verb, short_text(each.reason), each.rows) for each in changes[:_MAX_REASONS]]
    others = [ChangeCount(each.verb, "other reasons", each.rows) for each in changes[_MAX_REASONS:]]
    return (*summed(listed), *summed(others))


def short_text(text: str) -> str:
    one_line = " ".join(text[:_MAX_SCRUBBED_CHARACTERS].split())
    return clip(safe(scrubbed(one_line)), _MAX_TEXT_CHARACTERS)


def as_settings(values: Mapping[str, object]) -> dict[str, Setting]:
    """Return option values as numbers and short texts. Nested settings, such as a schema, are left out."""
    settings: dict[str, Setting] = {}
    for name, value in list(values.items())[:_MAX_SETTINGS]:
        if _SECRET_NAME.search(str(name)):
            continue
        if isinstance(value, bool | int | float):
            settings[short_text(str(name))] = value
        elif isinstance(value, str | os.PathLike | list | tuple):
            items = value if isinstance(value, list | tuple) else [value]
            names = (public_name(str(item)[:_MAX_SCRUBBED_CHARACTERS]) for item in items[:_MAX_SETTINGS])
            settings[short_text(str(name))] = short_text(",".join(names))
    return settings
