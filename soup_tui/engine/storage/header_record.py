"""Recognises a first record that describes its file instead of being one of its rows.

The candidates files of `best-of-n` have one, as soup-tui writes them and as Soup does.
"""

from typing import NamedTuple

from soup_tui.engine.core.findings import RowError
from soup_tui.engine.core.records import decode
from soup_tui.engine.storage.scanners import FileLayout, Index, scanner_for

CANDIDATES_SCHEMA = "soup-tui.best_of_n.candidates"
_SOUP_CANDIDATES_KEY = "_best_of_n_candidates"
# Both headers hold these bytes, so no other file has its first record parsed.
_SIGN = b"best_of_n"


class HeaderRecord(NamedTuple):
    """A header's bytes, the offset at which the rows begin, and how many row numbers come before them."""

    raw: bytes
    end: int
    numbers: int


def find_header_record(head: bytes, layout: FileLayout, start: int) -> HeaderRecord | None:
    """Return a file's header, given its first bytes and the offset at which its records start."""
    if _SIGN not in head:
        return None
    index = Index(start)
    scanner_for(index, layout).feed(head[start:], start)
    if len(index.bounds) < 2:
        return None
    raw = head[start : index.bounds[1]].strip(b" \t\r\n,")
    try:
        record = decode(raw)
    except RowError:
        return None
    is_ours = record.get("schema") == CANDIDATES_SCHEMA and "prompt_count" in record
    if not is_ours and list(record) != [_SOUP_CANDIDATES_KEY]:
        return None
    return HeaderRecord(raw, index.bounds[1], 1 + index.blanks.count(0))
