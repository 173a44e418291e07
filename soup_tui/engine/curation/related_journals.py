"""Gives a file the decisions that were made on its rows under another name, folder or file type.

Decisions follow rows as if they had been stored in the file: it gets those that were made before it was
written. So a copy has its original's decisions, and a test set that was there all along has none of the
training set's.
"""

import math
import os
import time
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

import numpy as np

from soup_tui.engine.core.decision import REMOVING_VERBS, Step, Verb, is_swap
from soup_tui.engine.core.errors import InputError
from soup_tui.engine.core.lineage import lineage_of
from soup_tui.engine.core.progress import Progress
from soup_tui.engine.curation.catalog import SAMPLING_MASK, Catalog, CatalogEntry, file_digest
from soup_tui.engine.curation.database import JournalDatabase, StoredDecision
from soup_tui.engine.curation.file_journal import FileJournal, committed_steps
from soup_tui.engine.curation.identity import ExampleHasher, Reading, RecordHasher
from soup_tui.engine.curation.location import catalog_file
from soup_tui.engine.curation.matching import has_unique_trace_id
from soup_tui.engine.curation.row_digests import digests_of
from soup_tui.engine.curation.row_states import LOST
from soup_tui.engine.curation.snapshots import new_snapshot
from soup_tui.engine.curation.steps_in_force import History
from soup_tui.engine.curation.unmatched import with_changed_rows
from soup_tui.engine.storage.open_options import OpenOptions
from soup_tui.engine.storage.origins import MAX_FETCHED_UNASKED, RemoteFile
from soup_tui.engine.storage.source import Source

# A quick search looks up the first rows of each file, from a budget that they share, and a few from all over.
_PROBED_ROWS = 2048
_MIN_PROBED_ROWS = 256
_SPREAD_ROWS = 256
# From this many rows, a thorough search looks up only the digests that the catalog's sampling keeps.
_MIN_ROWS_SAMPLED = 1 << 18
_MAX_BYTES_SEARCHED_WHOLE = 2 << 30
# A file's times come from a clock that ticks a hundred times a second at worst.
_SECONDS_PER_TICK = 0.011


def register(file_journals: Sequence[FileJournal]) -> None:
    """Add journals to the catalog, after decisions were saved or another account's were read."""
    # A workspace stays where it is, so it is indexed only when it has other journals to search.
    file_journals = [file_journal for file_journal in file_journals if not file_journal.location.workspace]
    if not file_journals:
        return
    with Catalog(None) as catalog:
        for is_shared in (True, False):
            paths = []
            for file_journal in file_journals:
                if file_journal.location.is_shared == is_shared and (path := file_journal.database.file):
                    paths.append((path, file_journal.part.origin.home))
            catalog.register(paths, back_up=is_shared)


def wait_for_next_tick(saved: float) -> None:
    """Wait for the file system's clock to pass `saved`, so that a copy made next counts as later."""
    time.sleep(max(saved + _SECONDS_PER_TICK - time.time(), 0))


def follow(
    file_journals: Sequence[FileJournal], options: OpenOptions, progress: Progress, *, thoroughly: bool
) -> None:
    """Find related journals by a sample of each file's rows or, `thoroughly`, by all of them, and merge them
    in.
    """
    origins = [file_journal.part.origin for file_journal in file_journals]
    size = sum(origin.size for origin in origins)
    is_costly = size > MAX_FETCHED_UNASKED and any(isinstance(origin, RemoteFile) for origin in origins)
    if is_costly or (thoroughly and size > _MAX_BYTES_SEARCHED_WHOLE):
        return
    neighbours = list(_neighbours(file_journals))
    workspace = file_journals[0].location.workspace
    if not neighbours and (workspace or not os.access(catalog_file(), os.R_OK)):
        return
    with Catalog(workspace) as catalog:
        catalog.register(neighbours, back_up=False)
        search = _Search(catalog, options, progress, len(file_journals), thoroughly=thoroughly)
        for file_journal in file_journals:
            search.for_file(file_journal)
        catalog.save_searches(search.completed)


def _neighbours(file_journals: Sequence[FileJournal]) -> Iterator[tuple[Path, Path | None]]:
    """Yield the other journals in the same folders, each with its data file if that is known.

    They may be missing from the catalog, because another account or another machine wrote them.
    """
    locations = [file_journal.location for file_journal in file_journals]
    dataset_paths = {path for location in locations for path in (location.path, location.beside)}
    for folder in {location.beside.parent for location in locations if location.beside}:
        for path in folder.glob("*.sqlite"):
            if path not in dataset_paths:
                yield path, folder.parent / path.stem
    if workspace := locations[0].workspace:
        yield from ((path, None) for path in workspace.glob("*.sqlite") if path not in dataset_paths)


class _Search:
    """One search of the catalog for the journals that are related to a dataset's files."""

    def __init__(
        self, catalog: Catalog, options: OpenOptions, progress: Progress, files: int, *, thoroughly: bool
    ) -> None:
        self._catalog = catalog
        self._options = options
        self._progress = progress
        self._thoroughly = thoroughly
        self._probed_rows = max(_PROBED_ROWS // files, _MIN_PROBED_ROWS)
        self._journal_ids, self._start_times = np.array(catalog.start_times()).reshape(-1, 2).T
        self._readings = catalog.readings()
        # The highest journal id that each file version has now been compared with.
        self.completed: dict[str, int] = {}

    def for_file(self, file_journal: FileJournal) -> None:
        """Merge into one file's journal what the journals that it has not yet been compared with have."""
        location = file_journal.location
        written_at = _write_time(file_journal)
        latest_id = int(self._journal_ids[self._start_times < written_at].max(initial=0))
        key = f"{file_journal.part.stamp} {location.path} {self._thoroughly}".encode(
            errors="replace"
        ).decode()
        searched_id = self._catalog.last_searched(key)
        if latest_id <= searched_id or file_journal.history.is_unlinked or not file_journal.part.origin.size:
            return
        file_paths = (location.path, location.other_path)
        file_version = file_journal.matcher.version.file
        # Under its old name, a renamed file already received all the decisions that were meant for it.
        same_file = self._catalog.with_digests([file_digest(file_version)]) if file_version else []
        renamed = [entry for entry in same_file if entry.path in file_paths or entry.database()]
        applied = self._applied_steps(file_journal)
        for entry in renamed or self._catalog.with_digests(self._digests(file_journal)):
            if entry.path in file_paths or entry.id <= searched_id:
                continue
            database = entry.database()
            if not database:
                continue
            if renamed and (entry.is_orphaned or not entry.source):
                merge_journal(file_journal, database, _display_name(entry), self._progress)
            else:
                _merge_related(file_journal, entry, database, written_at, applied, self._progress)
        # Rows in memory have no write time, so later decisions count too and the search is never complete.
        if written_at < math.inf:
            self.completed[key] = latest_id

    def _applied_steps(self, file_journal: FileJournal) -> set[str]:
        """If soup-tui wrote this file, return the uids of the steps that were applied to its rows then."""
        home = file_journal.part.origin.home
        lineage = lineage_of(home) if home else None
        if lineage is None or lineage.is_raw:
            return set()
        applied: set[str] = set()
        for entry in self._catalog.of_files([*lineage.sources, *lineage.ancestors]):
            if database := entry.database():
                applied.update(step.uid for step in database.steps() if step.saved <= lineage.time)
        return applied

    def _digests(self, file_journal: FileJournal) -> Iterator[int]:
        """Yield the digests by which to look a file up in the catalog."""
        matcher = file_journal.matcher
        hashers: dict[ExampleHasher | RecordHasher, None] = {matcher.hasher: None}
        for reading in self._readings:
            if reading == Reading():  # Version 1 stored no reading.
                hashers[RecordHasher()] = None
            elif set(reading.columns) <= set(matcher.version.reading.columns):
                hashers[matcher.hasher_for(reading)] = None
        if self._thoroughly:
            for digests in file_journal.rows.of_all(matcher.hasher, self._progress):
                is_sampled = (digests & SAMPLING_MASK == 0) | (len(digests) < _MIN_ROWS_SAMPLED)
                yield from digests[(digests != 0) & is_sampled].tolist()
            return
        with suppress(InputError):  # An empty file among others is not an error.
            # The file is opened on its own, so that the files before it need not be indexed.
            origin = file_journal.part.origin
            source = Source(origin.name, [origin], self._options)
            probes = source.parts[0].probes(_SPREAD_ROWS)
            for hasher in hashers:
                for rows in source.slices(0, self._probed_rows):
                    yield from np.concatenate(digests_of(hasher, rows)).tolist()
                for raw in probes:
                    yield from hasher.digests(raw)


def _write_time(file_journal: FileJournal) -> float:
    """Return when a file was written, or infinity if it is not on disk.

    This uses the inode's change time, because cp -p, rsync and gzip all preserve the modification time.
    """
    times = []
    for path in file_journal.part.origin.paths:
        with suppress(OSError):
            status = path.stat()
            # Lustre and older file systems round down to whole seconds.
            is_rounded = status.st_ctime_ns % 10**9 == 0
            times.append(status.st_ctime + 1 if is_rounded else status.st_ctime)
    return max(times, default=math.inf)


def merge_journal(
    file_journal: FileJournal, database: JournalDatabase, followed: str | None, progress: Progress
) -> bool:
    """Merge in everything from another journal of this same file. Return whether any of it was new."""
    steps = committed_steps(database)
    ids = {step.id for step in steps}
    return _append_missing(
        file_journal,
        database,
        steps,
        [decision for decision in database.stored() if decision.step in ids],
        followed,
        progress,
    )


def _merge_related(
    file_journal: FileJournal,
    catalog_entry: CatalogEntry,
    database: JournalDatabase,
    written_at: float,
    applied: set[str],
    progress: Progress,
) -> None:
    """Merge in another file's decisions, if that file proves to be related to this one.

    Only steps saved before `written_at` count. The drops, edits and swaps of the `applied` steps are skipped.
    """
    history = History()
    history.add(step for step in committed_steps(database) if step.saved < written_at)
    history.commit(lambda _: False)
    listed = {step.uid for step in history.listed()}
    parts = {part_id: step for part_id, step in history.parts.items() if step.uid in listed}
    decisions = [decision for decision in database.stored() if decision.step in parts]
    wanted = [
        decision
        for decision in decisions
        if not (parts[decision.step].uid in applied and _is_applied_in_output(decision))
    ]
    if not wanted or not file_journal.missing([*parts.values(), *history.reversals.values()], wanted)[0]:
        return
    in_force = [decision for decision in decisions if decision.step not in history.inactive_ids]
    if not _is_related(file_journal, catalog_entry, database, in_force or decisions, progress):
        return
    matches = file_journal.matcher.locate(wanted, parts, progress)
    lost = [decision for decision in wanted if matches[decision.id] == [LOST]]
    removals = [
        decision
        for decision in lost
        if decision.entry.verb in REMOVING_VERBS and decision.step not in history.inactive_ids
    ]
    # Decisions on rows that are clearly not in this file are not copied, since they may hold private text.
    maybe_changed = {
        decision.entry.example
        for decision, _ in with_changed_rows(file_journal, database, removals, progress)
    }
    taken = [decision for decision in wanted if matches[decision.id][0] >= 0 or decision.entry.has_no_row]
    taken += [decision for decision in lost if decision.entry.example in maybe_changed]
    steps = [parts[part_id] for part_id in sorted({decision.step for decision in taken})]
    steps += [history.reversals[uid] for uid in {step.uid for step in steps} & history.reversals.keys()]
    # The other file's snapshots show which of the rows that are not here have changed.
    needs_snapshots = maybe_changed or any(decision.entry.verb is Verb.PATCH for decision in taken)
    _append_missing(
        file_journal,
        database if needs_snapshots else None,
        steps,
        taken,
        _display_name(catalog_entry),
        progress,
    )


def _is_applied_in_output(decision: StoredDecision) -> bool:
    """Return whether an output has this decision built in, as it does drops, edits and swaps."""
    entry = decision.entry
    return entry.verb in (Verb.DROP, Verb.EDIT, Verb.PATCH) or is_swap(entry.verb, entry.reason)


def _shares_a_trace(
    file_journal: FileJournal, decisions: Sequence[StoredDecision], progress: Progress
) -> bool:
    """Return whether the file has a trace that one of these decisions is on.

    Logs that number their calls share short ids by chance, so a short id also needs the same text.
    """
    examples_by_trace = {
        decision.entry.trace: decision.entry.example for decision in decisions if decision.entry.trace
    }
    if not examples_by_trace:
        return False
    hasher = file_journal.matcher.hasher
    digests = file_journal.rows.of_all(hasher, progress)
    positions = np.flatnonzero(np.isin(digests.traces, list(examples_by_trace)))
    for position, raw in zip(positions.tolist(), file_journal.rows.read(positions, progress), strict=True):
        record, _ = hasher.read(raw)
        has_same_text = examples_by_trace[int(digests.traces[position])] == digests.examples[position]
        if has_same_text or has_unique_trace_id(record or {}):
            return True
    return False


def _is_related(
    file_journal: FileJournal,
    catalog_entry: CatalogEntry,
    database: JournalDatabase,
    decisions: Sequence[StoredDecision],
    progress: Progress,
) -> bool:
    """Return whether this file and the rows that another journal kept overlap by half of the smaller set,
    or have a decided trace in common.

    Dropped rows do not count, since a row may have been dropped there precisely because it is here. A trace
    counts if a person dropped it, or if the files share a kept row too.
    """
    matcher = file_journal.matcher
    versions = database.versions()
    rules = {step.id for step in database.steps() if step.repeat}
    dropped_by_rule = {
        decision.entry.trace
        for decision in decisions
        if decision.entry.verb is Verb.DROP and decision.step in rules
    }
    others = [decision for decision in decisions if decision.entry.trace not in dropped_by_rule]
    if _shares_a_trace(file_journal, others, progress):
        return True
    shares_a_trace = bool(dropped_by_rule) and _shares_a_trace(file_journal, decisions, progress)
    entries = (decision.entry for decision in decisions)
    dropped_rows = {(entry.example, entry.copy) for entry in entries if entry.verb is Verb.DROP}
    dropped = Counter(example for example, _ in dropped_rows)
    snapshot_ids = database.snapshot_ids()
    for version_id in snapshot_ids:
        examples, copies = np.unique(database.snapshot(version_id), return_counts=True)
        with_drops = np.flatnonzero(np.isin(examples, list(dropped)))
        copies[with_drops] -= np.array(
            [dropped[example] for example in examples[with_drops].tolist()], np.int64
        )
        reading = versions[version_id].reading
        any_kept = (copies > 0).any()
        kept = examples[copies > 0] if any_kept or reading.among_others else examples
        for hasher in dict.fromkeys([matcher.hasher, matcher.hasher_for(reading)]):
            current = np.unique(file_journal.rows.of_all(hasher, progress).examples)
            shared = int(np.isin(kept, current, assume_unique=True).sum())
            # If every row was dropped, only a file with much the same rows is the same dataset.
            size = min(len(kept), len(current)) if any_kept else max(len(kept), len(current))
            if shared and (2 * shared >= size or (shares_a_trace and any_kept)):
                return True
    if snapshot_ids or not catalog_entry.is_orphaned:
        return False
    # A version 1 journal, or one that was closed before it was settled, knows only the decided rows.
    steps = {step.id: step for step in database.steps()}
    on_rows = [decision for decision in decisions if not decision.entry.has_no_row]
    is_found = [positions[0] != LOST for positions in matcher.locate(on_rows, steps, progress).values()]
    return any(is_found) and 2 * sum(is_found) >= len(is_found)


def _append_missing(
    file_journal: FileJournal,
    snapshots_from: JournalDatabase | None,
    steps: Sequence[Step],
    decisions: Sequence[StoredDecision],
    followed: str | None,
    progress: Progress,
) -> bool:
    """Append the steps and decisions that the file's journal lacks, and return whether there were any."""
    new_steps, _ = file_journal.missing(
        (step._replace(followed=step.followed or followed) for step in steps), decisions
    )
    if not new_steps:
        return False
    snapshots = []
    if snapshots_from:
        versions = snapshots_from.versions()
        for version_id in reversed(snapshots_from.snapshot_ids()):
            snapshots.append((versions[version_id], snapshots_from.snapshot(version_id)))
    file_journal.database.append(new_steps, [*snapshots, *new_snapshot(file_journal, progress)])
    file_journal.read_new_steps(progress)
    file_journal.commit({})
    return True


def _display_name(catalog_entry: CatalogEntry) -> str:
    return os.fsencode(catalog_entry.source or catalog_entry.path).decode(errors="replace")
