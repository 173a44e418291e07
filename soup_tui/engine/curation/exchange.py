"""Decisions as JSONL, to carry from one copy of a dataset to another. docs/formats.md describes the lines."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

import msgspec
import numpy as np

from soup_tui.engine.curation.curation import Curation
from soup_tui.engine.curation.decision import Step, Verb
from soup_tui.engine.curation.journal import Entry
from soup_tui.engine.data.records import decode, encode
from soup_tui.engine.work.progress import Progress

VERSION = 1


class Line(msgspec.Struct, kw_only=True):
    version: int
    file: str
    row: int
    digest: str
    copy: int
    verb: Verb
    reason: str
    author: str
    time: float
    label: str
    record: dict[str, Any] | None = None


def exported(curation: Curation, progress: Progress) -> Iterator[Line]:
    curation.refresh(progress)
    curation.settle(progress)
    for book in curation.books:
        for identifier, step_id, position in book.in_force()[["id", "step", "position"]].tolist():
            entry, step = book.journal.entry(identifier), book.history.steps[step_id]
            book.reach(position + 1)
            yield Line(
                version=VERSION,
                file=book.part.origin.name,
                row=book.part.number(position) if position >= 0 else 0,
                digest=entry.digest.to_bytes(8, signed=True).hex(),
                copy=entry.copy or 0,
                verb=entry.verb,
                reason=entry.reason,
                author=step.author,
                time=step.time,
                label=step.label,
                record=decode(entry.record) if entry.record else None,
            )


def take_in(curation: Curation, lines: Sequence[Line], progress: Progress) -> tuple[int, list[Line]]:
    """Add the lines that are new, under their own authors.

    Return how many, and those whose rows are not here.
    """
    curation.check_writable()
    curation.refresh(progress)
    added, unplaced, names = 0, list(lines), {book.part.origin.name for book in curation.books}
    for book in curation.books:
        # A file that was renamed is still found, by its rows.
        wanted = [line for line in unplaced if line.file == book.part.origin.name or line.file not in names]
        if not wanted:
            continue
        digests = np.array(
            [int.from_bytes(bytes.fromhex(line.digest), signed=True) for line in wanted], np.int64
        )
        copies = np.array([line.copy for line in wanted], np.int64)
        positions = book.identities.locate(digests, copies, np.zeros_like(copies), progress).tolist()
        known = {(step.author, step.time) for step in book.history.steps.values()}
        steps: defaultdict[Step, list[Entry]] = defaultdict(list)
        for line, digest, position in zip(wanted, digests.tolist(), positions, strict=True):
            if position >= 0 and (line.author, line.time) not in known:
                entry = Entry(
                    digest,
                    line.copy,
                    position,
                    line.verb,
                    line.reason,
                    None if line.record is None else encode(line.record),
                )
                steps[Step(0, "decide", None, line.label, line.author, line.time, book.stamp)].append(entry)
                added += 1
        book.journal.append_all(steps.items())
        placed = {id(line) for line, position in zip(wanted, positions, strict=True) if position >= 0}
        unplaced = [line for line in unplaced if id(line) not in placed]
    curation.refresh(progress)
    return added, unplaced
