"""Recovers the names and places that a redaction removed, by comparing a record with its redacted form.

No pattern finds them, and what is exported later must not bring them back.
"""

import re

from soup_tui.engine.core.records import Record, leaves
from soup_tui.engine.privacy.hits import ALL_KINDS, MODEL_KINDS, placeholder
from soup_tui.engine.privacy.replacing import embedded_json

_PLACEHOLDER = re.compile(rf"\[({'|'.join(ALL_KINDS).upper()})\]")
_WORD = re.compile(r"\w+")


def removed_names(source: Record, curated: Record) -> dict[str, str]:
    """Return each value that a placeholder of a token classifier's kinds stands for, with that kind."""
    marks = [placeholder(kind) for kind in MODEL_KINDS]
    edited = _texts(curated)
    redacted = {path: text for path, text in edited.items() if any(mark in text for mark in marks)}
    if not redacted:
        return {}
    originals = _texts(source)
    removed: dict[str, str] = {}
    for path, text in redacted.items():
        original = originals.get(path, "")
        replaced = _replaced(original, text)
        if replaced is None:
            # The text was edited as well, so any capitalised word that the row has lost may be a name.
            kept = {word for each in edited.values() for word in _WORD.findall(each)}
            replaced = {
                word: "name" for word in _WORD.findall(original) if word not in kept and not word.islower()
            }
        removed |= replaced
    return removed


def _texts(record: object, path: str = "") -> dict[str, str]:
    texts: dict[str, str] = {}
    for text_path, text in leaves(record, path):
        embedded = embedded_json(text)
        texts |= {text_path: text} if embedded is None else _texts(embedded, text_path)
    return texts


def _replaced(original: str, redacted: str) -> dict[str, str] | None:
    """What the placeholders stand for, or None if the texts differ in more than those."""
    first, *rest = _PLACEHOLDER.split(redacted)
    if not original.startswith(first):
        return None
    values = {}
    position = len(first)
    for index in range(0, len(rest), 2):
        kind = rest[index].lower()
        following = rest[index + 1]
        is_last = index + 2 == len(rest)
        end = len(original) - len(following) if is_last else original.find(following, position + 1)
        if end <= position or not original.startswith(following, end):
            return None
        value = original[position:end]
        if kind in MODEL_KINDS and value != placeholder(kind) and _WORD.search(value):
            values[value] = kind
        position = end + len(following)
    return values
