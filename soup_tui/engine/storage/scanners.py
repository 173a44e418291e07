"""Builds the offset index: finds where records begin, block by block, without parsing them."""

from array import array
from enum import StrEnum

import numpy as np

from soup_tui.engine.core.records import BOM, blank_escapes

_NEWLINE, _QUOTE, _COMMA, _BRACE = b'\n",{'


class FileLayout(StrEnum):
    """How a JSON file holds its records: one a line, in an array, or as consecutive indented objects."""

    LINES = "jsonl"
    ARRAY = "json"
    OBJECTS = "indented json"


class Index:
    """The byte offsets of records: record `i` lies between `bounds[i]` and `bounds[i + 1]`.

    It takes eight bytes of memory a row.
    """

    def __init__(self, start: int) -> None:
        self.bounds = array("q", [start])
        # For each blank line or header, how many records come before it. Row numbers are line numbers.
        self.blanks = array("q")
        # Whether the last record stands for the missing end of a JSON array.
        self.is_truncated = False


class LineScanner:
    """Indexes JSONL. A blank line becomes the leading white space of the record after it."""

    def __init__(self, index: Index) -> None:
        self._index = index
        self._partial_line_has_text = False

    def feed(self, block: bytes, offset: int) -> None:
        """Record where each line of this block ends, unless it is blank."""
        data = np.frombuffer(block, np.uint8)
        ends = np.flatnonzero(data == _NEWLINE) + 1
        if len(ends):
            starts = np.concatenate([[0], ends[:-1]])
            # A line that starts with { cannot be blank, so few lines have to be looked at.
            blank = [
                line
                for line in np.flatnonzero(data[starts] != _BRACE).tolist()
                if not block[starts[line] : ends[line]].strip()
                and not (line == 0 and self._partial_line_has_text)
            ]
            records_before = len(self._index.bounds) - 1
            self._index.blanks.extend(
                records_before + line - blanks_before for blanks_before, line in enumerate(blank)
            )
            record_ends = np.delete(ends, blank) if blank else ends
            self._index.bounds.frombytes((record_ends + offset).tobytes())
            self._partial_line_has_text = False
            block = block[ends[-1] :]
        self._partial_line_has_text = self._partial_line_has_text or bool(block.strip())

    def finish(self, size: int) -> None:
        if self._partial_line_has_text:
            self._index.bounds.append(size)


class BracketScanner:
    """Indexes the items of one JSON array, or consecutive objects that each span several lines."""

    _STRUCTURAL = bytes(byte in b'\n",[]{}' for byte in range(256))
    _DEPTH_CHANGE = np.array([(byte in b"[{") - (byte in b"]}") for byte in range(256)], np.int8)

    def __init__(self, index: Index, layout: FileLayout) -> None:
        self._index = index
        self._in_array = layout is FileLayout.ARRAY
        self._depth = 0
        self._in_string = False
        self._escaped = False
        # Where the last two characters other than white space lie.
        self._last_text = [-1, -1]
        self._closed_at = -1
        self._last_byte = b""

    @property
    def is_closed(self) -> bool:
        """Whether the bracket before the first block has been closed."""
        return self._depth < 0

    def feed(self, block: bytes, offset: int) -> None:
        if self._escaped and block[:1] in b'\\"':  # The previous block ended inside an escape.
            block = b"_" + block[1:]
        block = blank_escapes(block)
        self._escaped = block.endswith(b"\\")
        text = block.rstrip()
        self._last_text += [offset + len(part) - 1 for part in (text[:-1].rstrip(), text) if part]
        del self._last_text[:-2]
        self._last_byte = text[-1:] or self._last_byte
        positions = np.flatnonzero(np.frombuffer(block.translate(self._STRUCTURAL), np.bool_))
        if not len(positions):
            return
        marks = np.frombuffer(block, np.uint8)[positions]
        # No string spans lines, so counting quotes afresh on each line confines a missing one to its row.
        quotes = np.cumsum(marks == _QUOTE, dtype=np.int32) + self._in_string
        quoted = (quotes - np.maximum.accumulate(np.where(marks == _NEWLINE, quotes, 0))) & 1 == 1
        self._in_string = bool(quoted[-1])
        positions = positions[~quoted] + offset
        marks = marks[~quoted]
        if not len(positions):
            return
        depth_changes = self._DEPTH_CHANGE[marks]
        depths = np.cumsum(depth_changes, dtype=np.int32) + self._depth
        self._depth = int(depths[-1])
        if self._in_array:
            ends = positions[(marks == _COMMA) & (depths == 0)]
            if marks[depth_changes != 0][-1:].tobytes() == b"]":
                self._closed_at = int(positions[depth_changes != 0][-1])
        else:
            ends = positions[(depth_changes < 0) & (depths == 0)]
        self._index.bounds.frombytes((ends + 1).tobytes())

    def finish(self, size: int) -> None:
        start = self._index.bounds[-1]
        next_to_last, last = self._last_text
        if self._in_array and self._closed_at == last and self._depth < 0:
            if next_to_last >= start:
                self._index.bounds.append(last)
        elif self._in_array and self._depth >= 0:
            if self._depth == 0 and last >= start and self._last_byte == b"}":
                self._index.bounds.append(last + 1)
            self._index.is_truncated = True
            self._index.bounds.append(size)
        elif last >= start or self._in_array:
            # What is left of a file that was cut short becomes a row, so that it gets reported.
            self._index.bounds.append(size)


def scanner_for(index: Index, layout: FileLayout) -> LineScanner | BracketScanner:
    return LineScanner(index) if layout is FileLayout.LINES else BracketScanner(index, layout)


def find_layout(head: bytes) -> tuple[FileLayout, int]:
    """Detect a file's layout from its first bytes. Return it with the offset where the records start."""
    start = len(BOM) if head.startswith(BOM) else 0
    text = head[start:].lstrip()
    first_line, _, rest = (part.strip() for part in text.partition(b"\n"))
    # A title such as "[draft]" above JSONL rows does not open an array.
    if text.startswith(b"[") and not (rest and first_line.endswith(b"]") and rest[:1] not in b",]"):
        return FileLayout.ARRAY, len(head) - len(text) + 1
    if text.startswith(b"{") and rest.startswith(b'"'):
        return FileLayout.OBJECTS, start
    return FileLayout.LINES, start
