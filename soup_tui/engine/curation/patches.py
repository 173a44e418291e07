"""A patch: the difference between two records, which is far smaller than the second of them.

A patch is JSON that mirrors the record, so it still applies once a file has other columns, spacing or
escapes. Journals store patches, so what each form means must never change; docs/formats.md lists them.
"""

import json
from collections.abc import Iterator
from functools import cached_property
from itertools import chain
from typing import Any

import msgspec
from msgspec import Raw
from rapidfuzz.distance import Levenshtein

from soup_tui.engine.core.json_spelling import respelled
from soup_tui.engine.core.records import Record, decode, encode

_Path = list[str | int]
# A piece of a new text: a literal, [start, end] of the text that it replaces, or [start, end, path].
_Piece = str | list[Any]

# A reference to a shorter run of characters would take more room than the characters.
_MIN_COPIED_CHARACTERS = 12
# New text of this length may have been moved from elsewhere in the record.
_MIN_MOVED_CHARACTERS = 40
# Aligning two texts takes time in proportion to the product of their lengths.
_MAX_ALIGNED_CHARACTERS = 200_000
# How far ahead a list is searched for an item, after others were removed.
_MAX_SKIPPED_ITEMS = 64

_encode = msgspec.json.Encoder().encode
_decode = msgspec.json.Decoder().decode
_decode_members = msgspec.json.Decoder(dict[str, Raw]).decode
_decode_items = msgspec.json.Decoder(list[Raw]).decode


def make_patch(old: Record, new: Record) -> bytes | None:
    """Return the patch that turns one record into another, on one line, or None if they are the same."""
    patch = _Differ(old).difference(old, new)
    if patch is None:
        return None
    try:
        return _encode(patch)
    except UnicodeEncodeError:  # Half of a surrogate pair.
        return encode(patch)


def differs(old: Record, new: Record) -> bool:
    """Return whether `make_patch` would give a patch, without the work of aligning their texts."""
    return _Differ(old, compares_texts=False).difference(old, new) is not None


def rewritten(source: bytes, old: Record, new: Record) -> bytes:
    """Return what a patch from `old` to `new` would make of their source, without the work of storing it."""
    return _apply(source, _Differ(old, compares_texts=False).difference(old, new))


def apply_patch(source: bytes, patch: bytes) -> bytes:
    """Return a record's line with a patch applied. The values that it leaves alone keep their spelling."""
    try:
        return _apply(source, _decode(patch))
    except msgspec.DecodeError:  # Half of a surrogate pair.
        return _apply(source, json.loads(patch))


def _apply(source: bytes, patch: Any) -> bytes:
    try:
        # Only the objects and lists on the way to a change are decoded.
        root = Raw(source)
        return msgspec.json.format(_encode(_patched(root, patch, root)), indent=0)
    except ValueError:  # NaN or half of a surrogate pair, which only Python's reader accepts.
        record = decode(source)
        return respelled(source, _patched(record, patch, record))


class _Differ:
    """Finds the patch for each value of one record."""

    def __init__(self, root: Record, *, compares_texts: bool = True) -> None:
        self._root = root
        self._compares_texts = compares_texts

    def difference(self, old: Any, new: Any) -> Any:
        """Return the patch for a value, or None if it has not changed."""
        if old is new:
            return None
        if isinstance(new, str):
            return None if old == new else self._text(old if isinstance(old, str) else "", new)
        if isinstance(new, dict):
            return self._object(old if isinstance(old, dict) else None, new)
        if isinstance(new, list):
            return self._list(old if isinstance(old, list) else None, new)
        # Python finds 1, 1.0 and True equal, but JSON does not.
        return None if type(old) is type(new) and old == new else ["value", new]

    def _whole(self, new: Any) -> Any:
        """Return the patch for a value that replaces none."""
        return self.difference(..., new)

    def _object(self, old: Record | None, new: Record) -> Any:
        if old is None:
            return ["new object", {name: self._whole(value) for name, value in new.items()}]
        if list(old) == list(new):
            changes = {
                name: patch
                for name, value in new.items()
                if value is not old[name] and (patch := self.difference(old[name], value)) is not None
            }
            return changes or None
        removed = [name for name in old if name not in new]
        members = []
        for name, value in new.items():
            renamed = (other for other in removed if self._is_same(old[other], value))
            source = name if name in old else next(renamed, None)
            patch = self._whole(value) if source is None else self.difference(old[source], value)
            members.append([name, source, patch])
        return ["object", members, removed]

    def _is_same(self, old: Any, new: Any) -> bool:
        return old == new and self.difference(old, new) is None

    def _list(self, old: list[Any] | None, new: list[Any]) -> Any:
        if old is None:
            return ["new list", *map(self._whole, new)]
        items: list[Any] = []
        sources = range(len(old)) if len(old) == len(new) else _aligned(old, new)
        for source, item in zip(sources, new, strict=True):
            if source is None:
                items.append([None, self._whole(item)])
            elif (patch := self.difference(old[source], item)) is None:
                items.append(source)
            else:
                items.append([source, patch])
        return None if items == list(range(len(old))) else ["list", *items]

    def _text(self, old: str, new: str) -> Any:
        if not self._compares_texts:
            return ["value", new]
        pieces: list[_Piece] = []
        done = 0
        if min(len(old), len(new)) >= _MIN_COPIED_CHARACTERS and len(new) <= _MAX_ALIGNED_CHARACTERS:
            for start, new_start, size in Levenshtein.editops(old, new).as_matching_blocks():
                if size >= _MIN_COPIED_CHARACTERS:
                    pieces += self._moved_or_literal(new[done:new_start])
                    pieces.append([start, start + size])
                    done = new_start + size
        return ["text", *pieces, *self._moved_or_literal(new[done:])]

    def _moved_or_literal(self, text: str) -> list[_Piece]:
        """Refer to the record's other texts where this repeats them, as when two turns are merged."""
        pieces: list[_Piece] = []
        if len(text) >= _MIN_MOVED_CHARACTERS:
            for path, other in self._long_texts:
                if (start := other.find(text)) >= 0:
                    return [*pieces, [start, start + len(text), path]]
                if (start := text.find(other)) >= 0:
                    pieces += [text[:start], [0, len(other), path]]
                    text = text[start + len(other) :]
                    if len(text) < _MIN_MOVED_CHARACTERS:
                        break
        return [piece for piece in (*pieces, text) if piece]

    @cached_property
    def _long_texts(self) -> list[tuple[_Path, str]]:
        return list(_long_texts(self._root, []))


def _aligned(old: list[Any], new: list[Any]) -> Iterator[int | None]:
    """Yield the index of the old item that each new one probably comes from, or None if it is new.

    That is an equal item or else, since a message may have been edited too, the next one of the same role.
    """
    start = 0
    for item in new:
        nearby = range(start, min(start + _MAX_SKIPPED_ITEMS, len(old)))
        equal = (index for index in nearby if old[index] == item)
        alike = (index for index in nearby if _role_of(old[index]) == _role_of(item))
        source = next(chain(equal, alike), None)
        if source is not None:
            start = source + 1
        yield source


def _role_of(item: Any) -> object:
    return item.get("role") or item.get("from") if isinstance(item, dict) else None


def _long_texts(value: Any, path: _Path) -> Iterator[tuple[_Path, str]]:
    for key, item in value.items() if isinstance(value, dict) else enumerate(value):
        if isinstance(item, dict | list):
            yield from _long_texts(item, [*path, key])
        elif isinstance(item, str) and len(item) >= _MIN_MOVED_CHARACTERS:
            yield [*path, key], item


def _patched(old: Any, patch: Any, root: Any) -> Any:
    """Apply a patch to a value, which may still be undecoded JSON."""
    if patch is None:
        return old
    if isinstance(patch, dict):
        members = _members(old)
        return members | {name: _patched(members.get(name), change, root) for name, change in patch.items()}
    form, *details = patch
    if form == "text":
        return "".join([_piece_text(piece, old, root) for piece in details])
    if form == "list":
        items = _items(old)
        return [_patched_item(item, items, root) for item in details]
    if form == "new list":
        return [_patched(None, item, root) for item in details]
    if form == "object":
        return _patched_object(old, details[0], details[1], root)
    if form == "new object":
        return {name: _patched(None, value, root) for name, value in details[0].items()}
    return details[0]


def _patched_item(item: Any, items: list[Any], root: Any) -> Any:
    if isinstance(item, int):
        return items[item]
    source, patch = item
    return _patched(None if source is None else items[source], patch, root)


def _patched_object(old: Any, members: list[Any], removed: list[str], root: Any) -> Record:
    before = _members(old)
    after = {name: _patched(before.get(source), patch, root) for name, source, patch in members}
    # These are the columns that the file has gained since the patch was made.
    return after | {
        name: value for name, value in before.items() if name not in after and name not in removed
    }


def _piece_text(piece: _Piece, old: Any, root: Any) -> str:
    if isinstance(piece, str):
        return piece
    start, end, *path = piece
    if path:
        old = root
        for key in path[0]:
            old = _members(old)[key] if isinstance(key, str) else _items(old)[key]
    text: str = _decode(old) if isinstance(old, Raw) else old
    return text[start:end]


def _members(value: Any) -> dict[str, Any]:
    return _decode_members(value) if isinstance(value, Raw) else value


def _items(value: Any) -> list[Any]:
    return _decode_items(value) if isinstance(value, Raw) else value
