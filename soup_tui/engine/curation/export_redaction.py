"""Redacts, in exported reasons and earlier edits, the text that an edit has removed from a row."""

import re
from collections.abc import Iterable, Sequence

import numpy as np

from soup_tui.engine.core.decision import State
from soup_tui.engine.core.progress import Progress
from soup_tui.engine.core.records import Record, decode, leaves, map_texts
from soup_tui.engine.curation.database import StoredDecision
from soup_tui.engine.curation.dataset_journal import DatasetJournal
from soup_tui.engine.curation.edits import Edit, taken_out
from soup_tui.engine.curation.file_journal import FileJournal
from soup_tui.engine.curation.identity import ExampleHasher
from soup_tui.engine.curation.matching import group_by_row
from soup_tui.engine.formats.example import Role
from soup_tui.engine.privacy.redaction import values_in, without

_WORD = re.compile(r"\w+")
# A withheld word is written as its index among the source row's words, between two private-use characters.
_OPEN = "\ue000"
_CLOSE = "\ue001"
_REFERENCE = re.compile(rf"{_OPEN}(\d{{1,9}}){_CLOSE}")


class Withholder:
    """Removes from reasons, labels and edits whatever has been redacted from a dataset."""

    def __init__(self, journal: DatasetJournal, progress: Progress) -> None:
        self._journal = journal
        self._progress = progress
        # Each value with its kind, under its longest word, so that a text is not searched for all of them.
        self._removed: dict[str, dict[str, str]] = {}
        self._removed_normalized: set[str] = set()
        edited = journal.row_states.where(State.EDITED)
        for file_journal in journal.file_journals:
            if not len(file_journal.decisions):
                continue
            start = file_journal.rows.start(progress)
            journal.source.reach(start + int(file_journal.decisions["position"].max()) + 1)
            positions = edited[(edited >= start) & (edited < start + len(file_journal.part))] - start
            for position, source in zip(
                positions.tolist(), file_journal.rows.read(positions, progress), strict=True
            ):
                for value, kind in taken_out(source, journal.edited(start + position, source)).items():
                    self._removed.setdefault(max(_WORD.findall(value), key=len, default=""), {})[value] = kind
                    self._removed_normalized.add(_normalized(value))

    def text(self, text: str) -> str:
        """Return a reason, note or query with placeholders for personal data that was redacted in any row."""
        found = {
            value: kind for word in _WORD.findall(text) for value, kind in self._removed.get(word, {}).items()
        }
        if self._removed:
            typed = values_in(text).items()
            found |= {value: kind for value, kind in typed if _normalized(value) in self._removed_normalized}
        return str(without(text, found))

    def records(
        self, file_journal: FileJournal, decisions: Sequence[StoredDecision], positions: dict[int, int]
    ) -> dict[int, tuple[Record, bool]]:
        """Return, by id, each edit's record as it may be exported, and whether words are withheld from it.

        An edit that a later one has replaced comes into force again if that is undone, so it must be exported
        too. The words that the row no longer has are then written as references to the source row, which only
        a copy of the dataset can resolve.
        """
        records = {}
        for edits in group_by_row(edit for edit in decisions if edit.entry.record).values():
            in_force = [edit for edit in edits if edit.step not in file_journal.history.inactive_ids]
            latest = max(in_force, key=lambda edit: file_journal.history.parts[edit.step].order, default=None)
            for edit in edits:
                record = decode(edit.entry.record or b"")
                position = positions[edit.id]
                if latest is None or len(edits) == 1:
                    records[edit.id] = record, False
                elif position >= 0:
                    [source] = file_journal.rows.read(np.array([position]), self._progress)
                    curated = self._journal.edited(file_journal.rows.start(self._progress) + position, source)
                    records[edit.id] = _withhold_removed_words(
                        record, edit, source, decode(curated), file_journal.matcher.hasher
                    )
                elif edit is latest:
                    records[edit.id] = record, False
        return records


def _normalized(value: str) -> str:
    return "".join(filter(str.isalnum, value.casefold()))


def _withhold_removed_words(
    record: Record, edit: StoredDecision, source: bytes, curated: Record, hasher: ExampleHasher
) -> tuple[Record, bool]:
    """Replace the words that the curated row no longer has with references, and return whether any were."""
    edited_columns = Edit.of(edit.entry).columns if edit.entry.edit else record.keys()
    current = {
        name: value if name in edited_columns else curated[name]
        for name, value in record.items()
        if name in edited_columns or name in curated
    }
    kept = _words(text for _, text in leaves(curated))
    word_indexes = {
        word: index for index, word in enumerate(_source_words(source, hasher)) if word not in kept
    }

    def reference(word: re.Match[str]) -> str:
        return f"{_OPEN}{word_indexes[word[0]]}{_CLOSE}" if word[0] in word_indexes else word[0]

    masked = {
        name: value
        if value == curated.get(name)
        else map_texts(value, lambda text: _WORD.sub(reference, text))
        for name, value in current.items()
    }
    # Personal data that a user typed in, and redacted later, is in no source row to refer to.
    allowed = values_in(curated)
    typed = {value: kind for value, kind in values_in(masked).items() if value not in allowed}
    return dict(without(masked, typed)), masked != current


def restore_withheld_words(record: Record, source: bytes, hasher: ExampleHasher) -> Record:
    """Replace the references in an imported edit with the source row's words."""
    words = _source_words(source, hasher)

    def word(reference: re.Match[str]) -> str:
        return words[int(reference[1])] if int(reference[1]) < len(words) else reference[0]

    return dict(map_texts(record, lambda text: _REFERENCE.sub(word, text)))


def _source_words(source: bytes, hasher: ExampleHasher) -> list[str]:
    """Return a row's distinct words in sorted order, which is the same in every format."""
    _, example = hasher.read(source)
    system = [example.text_of(Role.SYSTEM)] if example else []
    words = _words([*system, *hasher.texts(source)])
    details = [list(example.documents), example.template_kwargs, example.reference] if example else []
    # These come last, so that the indexes in files that were exported without them keep their meaning.
    return sorted(words) + sorted(_words(text for _, text in leaves(details)) - words)


def _words(texts: Iterable[str]) -> set[str]:
    return {word for text in texts for word in _WORD.findall(text)}
