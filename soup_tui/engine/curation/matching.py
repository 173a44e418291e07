"""Finds the rows of decisions that were made on another version of a file, or on another file."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import combinations

import numpy as np

from soup_tui.engine.core.decision import Step, Verb, is_swap
from soup_tui.engine.core.progress import Progress
from soup_tui.engine.core.records import Record
from soup_tui.engine.curation.copy_numbering import Numbering, is_drop_among_others, number_copies
from soup_tui.engine.curation.database import Entry, SourceVersion, StoredDecision
from soup_tui.engine.curation.earlier_reading import MESSAGES_VERSION
from soup_tui.engine.curation.edits import Edit
from soup_tui.engine.curation.identity import ExampleHasher, Identity, Reading, RecordHasher
from soup_tui.engine.curation.row_digests import Digests, RowDigests, are_similar, sketch_of
from soup_tui.engine.curation.row_states import ALREADY_APPLIED, LOST, NO_ROW, IntArray
from soup_tui.engine.formats.reader import Reader

_ROWS_TO_GUESS_FROM = 8
_MAX_COLUMNS_TO_GUESS = 32
_SHORTEST_UNIQUE_TRACE_ID = 12

# The positions of each decision, by its id.
Matches = dict[int, list[int]]


class DigestIndex:
    """An index from each of some wanted digests to the positions that have it."""

    def __init__(self, digests: IntArray, wanted: Iterable[int]) -> None:
        positions = np.flatnonzero(np.isin(digests, np.fromiter(wanted, np.int64)))
        self._positions: dict[int, list[int]] = {}
        for key, position in zip(digests[positions].tolist(), positions.tolist(), strict=True):
            self._positions.setdefault(key, []).append(position)

    def __getitem__(self, digest: int) -> list[int]:
        return self._positions.get(digest, [])


@dataclass(frozen=True)
class DecisionMatcher:
    """Matches decisions to the rows of the file's current version, as it is read now."""

    rows: RowDigests
    hasher: ExampleHasher
    version: SourceVersion

    def hasher_for(self, reading: Reading) -> ExampleHasher:
        """Return a hasher that reads rows as they were read when a decision was made.

        A new column or mapping can turn a row into another example, as a label makes a chat a KTO row.
        """
        current = self.version.reading
        added = reading.added_in(current)
        is_same = not added and (reading.format, reading.mapping) == (current.format, current.mapping)
        is_same = is_same and reading.reads_reasoning == current.reads_reasoning
        shares_columns = not set(reading.columns).isdisjoint(current.columns)
        if shares_columns and not is_same:
            return ExampleHasher(reading.reader, added, reading.messages_version)
        return replace(self.hasher, messages_version=reading.messages_version)

    def _hashers_to_try(self, decisions: Sequence[StoredDecision]) -> list[ExampleHasher]:
        readings = {decision.version.reading for decision in decisions}
        hashers = [self.hasher, *map(self.hasher_for, readings)]
        # A row that could not be read was identified by its columns, and a later release may now read it.
        for reading in {decision.version.reading for decision in decisions if not decision.entry.fields}:
            if reading.messages_version < MESSAGES_VERSION:
                hashers.append(ExampleHasher(Reader(), reading.added_in(self.version.reading)))
        return list(dict.fromkeys(hashers))

    def locate(
        self, decisions: Sequence[StoredDecision], steps: Mapping[int, Step], progress: Progress
    ) -> Matches:
        """Find each decision's rows: by trace id, else by example, else by the result of an edit."""
        matches: Matches = {decision.id: [NO_ROW] for decision in decisions if decision.entry.has_no_row}

        def unmatched(candidates: Sequence[StoredDecision]) -> list[StoredDecision]:
            return [decision for decision in candidates if decision.id not in matches]

        from_version_1 = [decision for decision in unmatched(decisions) if decision.entry.exact is None]
        remaining = [decision for decision in unmatched(decisions) if decision.entry.exact is not None]
        if from_version_1:
            matches |= self._by_record(from_version_1, progress)
        if remaining:
            digests = self.rows.of_all(self.hasher, progress)
            traced = [decision for decision in remaining if decision.entry.trace]
            by_trace = self._by_trace(traced, digests, progress)
            matches |= by_trace
            for hasher in self._hashers_to_try(remaining):
                remaining = unmatched(remaining)
                if remaining:
                    matches |= self._match_by_content(remaining, hasher, progress)
            matches |= self._by_result(unmatched(remaining), steps, digests)
            if by_trace or not _has_new_ids(traced, matches):
                _leave_out_other_calls(traced, matches, digests.traces)
        return {decision.id: matches.get(decision.id, [LOST]) for decision in decisions}

    def _by_trace(self, decisions: Sequence[StoredDecision], digests: Digests, progress: Progress) -> Matches:
        digest_index = DigestIndex(digests.traces, (decision.entry.trace for decision in decisions))
        matches: Matches = {}
        with_other_text: dict[int, list[StoredDecision]] = {}
        for decision in decisions:
            entry = decision.entry
            rows = digest_index[entry.trace]
            same_text = [row for row in rows if digests.examples[row] == entry.example]
            # Overlapping exports that were concatenated have a call more than once.
            if same_text and (len(rows) == 1 or not is_drop_among_others(decision)):
                matches[decision.id] = same_text
            elif len(rows) == 1:
                with_other_text.setdefault(rows[0], []).append(decision)
        for row in self._same_calls(with_other_text, progress):
            for decision in with_other_text[row]:
                entry = decision.entry
                has_edit = entry.edit and Edit.of(entry).result == digests.examples[row]
                # The file may have the swap already, and another would undo it.
                is_done = has_edit or is_swap(entry.verb, entry.reason)
                matches[decision.id] = [ALREADY_APPLIED] if is_done else [row]
        return matches

    def _same_calls(self, decisions: Mapping[int, list[StoredDecision]], progress: Progress) -> list[int]:
        """Of rows that have the trace id of these decisions but other text, return those of the same call.

        A log that numbers its calls may start again, so a short id also needs similar words.
        """
        rows = np.array(sorted(decisions), np.int64)
        same = []
        for row, raw in zip(rows.tolist(), self.rows.read(rows, progress), strict=True):
            entries = [decision.entry for decision in decisions[row]]
            sketches = [entry.sketch for entry in entries if entry.sketch]
            if has_unique_trace_id(self.hasher.read(raw)[0] or {}) or not sketches:
                same.append(row)
                continue
            is_edited_form = any(
                entry.edit and Edit.of(entry).result == self.hasher.digests(raw)[0] for entry in entries
            )
            current = sketch_of(self.hasher.texts(raw))
            if is_edited_form or any(are_similar(sketch, current) for sketch in sketches):
                same.append(row)
        return same

    def _match_by_content(
        self, decisions: Sequence[StoredDecision], hasher: ExampleHasher, progress: Progress
    ) -> Matches:
        """Find each decision's rows by their content. A row's copies are told apart by their order."""
        examples = self.rows.of_all(hasher, progress).examples
        groups = group_by_example(decisions)
        digest_index = DigestIndex(examples, groups)
        matches: Matches = {}
        with_copies = {}
        for example, group in groups.items():
            rows = digest_index[example]
            # The usual case: the row is unique, and was unique when it was decided.
            if len(rows) == 1 and all(
                decision.entry.copy == 0 and decision.entry.copies in (1, None) for decision in group
            ):
                matches.update((decision.id, rows) for decision in group)
            elif rows:
                with_copies[example] = rows
        for numbering in self.number_copies(with_copies, groups, hasher, progress).values():
            # A decided copy that is no longer in the file needs nothing more done to it.
            matches.update(
                (decision_id, rows or [ALREADY_APPLIED]) for decision_id, rows in numbering.matches.items()
            )
        return matches

    def number_copies(
        self,
        copies: Mapping[int, list[int]],
        decisions: Mapping[int, list[StoredDecision]],
        hasher: ExampleHasher,
        progress: Progress,
    ) -> dict[int, Numbering]:
        """Number the copies of each example, given their positions and the decisions on that example."""
        wanted: defaultdict[Reading, list[int]] = defaultdict(list)
        for example, rows in copies.items():
            group = decisions.get(example, ())
            for reading in {
                decision.version.reading for decision in group if decision.version.stamp != self.version.stamp
            }:
                wanted[reading] += rows
        described = {
            reading: self.rows.describe(
                np.unique(rows), hasher, progress, new_fields=reading.added_in(self.version.reading)
            )
            for reading, rows in wanted.items()
        }

        def describe(row: int, reading: Reading) -> Identity:
            return described[reading][row].identity

        return {
            example: number_copies(rows, decisions.get(example, []), self.version.stamp, describe)
            for example, rows in copies.items()
        }

    def _by_result(
        self, decisions: Sequence[StoredDecision], steps: Mapping[int, Step], digests: Digests
    ) -> Matches:
        """Match rows that the file now has in their edited form, as when an export has replaced it."""
        results = {
            decision.id: Edit.of(decision.entry).result for decision in decisions if decision.entry.edit
        }
        digest_index = DigestIndex(digests.examples, results.values())
        matches: Matches = {}
        for group in group_by_row(decisions).values():
            ordered = sorted(group, key=lambda decision: steps[decision.step].order)
            edits_in_file = [
                edit for edit in ordered if edit.id in results and digest_index[results[edit.id]]
            ]
            if not edits_in_file:
                continue
            latest = edits_in_file[-1]
            rows = digest_index[results[latest.id]]
            for decision in group:
                entry = decision.entry
                is_in_file = (
                    entry.verb is Verb.EDIT and steps[decision.step].order <= steps[latest.step].order
                )
                if is_in_file or is_swap(entry.verb, entry.reason):
                    matches[decision.id] = [ALREADY_APPLIED]
                else:
                    matches[decision.id] = [rows[min(entry.copy, len(rows) - 1)]]
        return matches

    def _by_record(self, decisions: Sequence[StoredDecision], progress: Progress) -> Matches:
        """Match version 1 decisions, which have only the digest of their whole record."""
        matches: Matches = {}
        for digests in self._record_digests(decisions, progress):
            remaining = [decision for decision in decisions if decision.id not in matches]
            digest_index = DigestIndex(digests.examples, (decision.entry.example for decision in remaining))
            for decision in remaining:
                rows = digest_index[decision.entry.example]
                copy = decision.entry.copy
                old_position = decision.entry.position
                # Version 1 left a copy's number open until a scan had counted it.
                if copy < 0 and rows:
                    matches[decision.id] = [old_position if old_position in rows else rows[0]]
                elif 0 <= copy < len(rows):
                    matches[decision.id] = [rows[copy]]
                elif rows:
                    matches[decision.id] = [ALREADY_APPLIED]
            if len(matches) == len(decisions):
                break
        return matches

    def _record_digests(self, decisions: Sequence[StoredDecision], progress: Progress) -> Iterator[Digests]:
        """Yield the rows' digests in each form that version 1 may have seen them in."""
        for hasher in self._record_hashers(decisions, progress):
            yield self.rows.of_all(hasher, progress)
        if verbatim := self.rows.of_verbatim_records(progress):
            yield verbatim

    def _record_hashers(
        self, decisions: Sequence[StoredDecision], progress: Progress
    ) -> Iterator[RecordHasher]:
        """Yield the hashers to try on version 1 decisions.

        Version 1 did not store the columns, so those added since are guessed from rows that have not moved.
        """
        yield RecordHasher()
        rows = len(self.rows.of_all(RecordHasher(), progress).examples)
        expected_digests = {
            decision.entry.position: decision.entry.example
            for decision in decisions
            if 0 <= decision.entry.position < rows
        }
        positions = np.array(sorted(expected_digests)[:_ROWS_TO_GUESS_FROM], np.int64)
        found: dict[RecordHasher, None] = {}
        for position, raw in zip(positions.tolist(), self.rows.read(positions, progress), strict=True):
            record, example = self.hasher.read(raw)
            names = [name.strip().lower() for name in (example.extra if example else record or {})]
            names = names[-_MAX_COLUMNS_TO_GUESS:]
            guesses = [
                *combinations(names, 1),
                *combinations(names, 2),
                *(names[start:] for start in range(len(names) + 1)),
            ]
            hashers = (
                RecordHasher(frozenset(added), ignores_nulls)
                for ignores_nulls in (False, True)
                for added in guesses
            )
            for hasher in hashers:
                if hasher.digests(raw)[0] == expected_digests[position]:
                    found[hasher] = None
                    break
        yield from found


def has_unique_trace_id(record: Record) -> bool:
    """Return whether a row's trace id is too long for another log to have it by chance."""
    return len(str(record.get("trace_id") or "")) >= _SHORTEST_UNIQUE_TRACE_ID


def is_other_call(entry: Entry, trace: int) -> bool:
    """Return whether a row with this trace digest is another call than the one that was decided on."""
    return bool(entry.trace and trace and trace != entry.trace)


def _has_new_ids(traced: Sequence[StoredDecision], matches: Matches) -> bool:
    """Given that no trace id was found, return whether the file has the same calls under other ids."""
    found = sum(matches.get(decision.id, [LOST])[0] >= 0 for decision in traced)
    return 2 * found >= len(traced)


def _leave_out_other_calls(traced: Sequence[StoredDecision], matches: Matches, traces: IntArray) -> None:
    """Remove the matches with rows that have the same text as a decided call, but are other calls."""
    for decision in traced:
        rows = matches.get(decision.id, ())
        own = [row for row in rows if row < 0 or not is_other_call(decision.entry, traces[row])]
        matches[decision.id] = own or [LOST]


def group_by_example(decisions: Iterable[StoredDecision]) -> dict[int, list[StoredDecision]]:
    groups: dict[int, list[StoredDecision]] = {}
    for decision in decisions:
        groups.setdefault(decision.entry.example, []).append(decision)
    return groups


def group_by_row(decisions: Iterable[StoredDecision]) -> dict[tuple[int, int], list[StoredDecision]]:
    """Group decisions by the example digest and the copy number of their row."""
    groups: dict[tuple[int, int], list[StoredDecision]] = {}
    for decision in decisions:
        groups.setdefault((decision.entry.example, decision.entry.copy), []).append(decision)
    return groups
