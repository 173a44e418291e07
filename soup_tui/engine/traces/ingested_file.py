"""Reads an earlier output of `ingest`, and gives the keys by which a new export's calls find their rows."""

from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from soup_tui.engine.annotation.reply_pairs import comparable_messages
from soup_tui.engine.core.errors import InputError
from soup_tui.engine.core.json_spelling import respelled
from soup_tui.engine.core.progress import Progress
from soup_tui.engine.core.records import Record
from soup_tui.engine.core.wording import option_name
from soup_tui.engine.curation.identity import digest
from soup_tui.engine.curation.matching import has_unique_trace_id
from soup_tui.engine.curation.trace_edits import PSEUDONYM_FIELDS, is_redacted, pseudonyms_in
from soup_tui.engine.data.dataset import Dataset
from soup_tui.engine.data.history.store import stored_provenance
from soup_tui.engine.data.row import Batch, decode_or_none
from soup_tui.engine.inference.reply_checkpoint import digest as json_digest
from soup_tui.engine.storage import file_types
from soup_tui.engine.storage.open_options import OpenOptions
from soup_tui.engine.traces.events import timestamp
from soup_tui.engine.traces.parsing import SHAPE_ERRORS, id_text
from soup_tui.engine.traces.personal_data import personal_data, without_personal_data
from soup_tui.engine.traces.pseudonyms import is_derived_id, is_of_other_key


class MatchKeys(NamedTuple):
    """The digests by which two rows are known to be the same call, from the surest to the least sure."""

    exact: int
    loose: int | None = None
    without_user: int | None = None


def match_keys(row: Record) -> MatchKeys:
    """Return the keys of a row that `ingest` made."""
    trace_id = row["trace_id"]
    metadata = row["metadata"]
    messages = json_digest(comparable_messages(row["messages"]))
    call = [trace_id, metadata.get("choice")]
    # Another program may have saved the file again, with the times spelled its way.
    time = timestamp(row["time"])
    if not trace_id or is_derived_id(trace_id):
        asked_by = [metadata.get(name) for name in PSEUDONYM_FIELDS]
        return MatchKeys(_key(call), _key([messages, time, asked_by]), _key([messages, time]))
    if has_unique_trace_id(row):
        # An application may log all the calls of a request under one id, so that alone is not enough.
        return MatchKeys(_key([call, messages]), _key([call, time]) if time else None)
    return MatchKeys(_key([call, messages, time]))


def _key(value: object) -> int:
    return digest(ascii(value).encode())


class StoredCall(NamedTuple):
    """One row of the file. `redacted` is its line without personal data, if it had any of `pii_kinds`."""

    number: int
    exact: int
    loose: int | None
    id: str | None
    trace: str | None
    time: str | None
    redacted: bytes | None
    pii_kinds: str


class StoredBatch(NamedTuple):
    """Some rows, the distinct values of their scores, and those whose pseudonyms are of another key."""

    calls: list[StoredCall]
    scores: set[tuple[str, Any]]
    of_other_key: list[int]


def _read_batch(key: bytes | None, redacts: bool, batch: Batch) -> StoredBatch:
    """A row that `ingest` did not make is passed over."""
    stored = StoredBatch([], set(), [])
    for number, raw in zip(batch.slice.numbers, batch.raws(), strict=True):
        row = decode_or_none(raw) or {}
        with suppress(*SHAPE_ERRORS):
            pii_kinds = personal_data(row, for_redaction=True) if redacts else frozenset()
            if key and pii_kinds:
                row = without_personal_data(row, key)
            keys = match_keys(row)
            exact, loose = keys.exact, keys.loose
            has_other_key = key and any(is_of_other_key(name, key) for name in pseudonyms_in(row).values())
            if has_other_key:
                stored.of_other_key.append(number)
            if keys.loose and keys.without_user and (has_other_key or not row["trace_id"]):
                # The same call has another id now, and perhaps another pseudonym.
                exact, loose = keys.loose, keys.without_user
            stored.scores.update(
                each for each in row["feedback"].items() if isinstance(each[1], str | int | float)
            )
            ids = id_text(row["trace_id"]), id_text(row["metadata"].get("trace")), timestamp(row["time"])
            redacted = respelled(raw, row) if pii_kinds else None
            stored.calls.append(StoredCall(number, exact, loose, *ids, redacted, " ".join(pii_kinds)))
    return stored


class IngestedFile:
    """The file that `ingest --append` adds to. `data` is None while it has no rows."""

    def __init__(self, path: Path) -> None:
        file_type = file_types.for_name(path.name)
        if not file_type or file_type.name != "jsonl":
            raise InputError(f"{option_name('append', True)} needs an output in JSON Lines, and not {path}.")
        self.path = path
        has_rows = path.exists() and path.stat().st_size
        self.data = Dataset([str(path)], OpenOptions(raw=True, format="none")) if has_rows else None
        provenance = stored_provenance(path)
        last_step = provenance.steps[-1] if provenance and provenance.steps else None
        # None if the file has been changed since, or has come without its history.
        self._was_redacted = None
        if last_step and last_step.operation == "ingest":
            self._was_redacted = bool(last_step.settings.get("redact"))

    def is_redacted(self, progress: Progress) -> bool:
        """Return whether the file's history says that it is redacted or, without one, its rows do."""
        if self.data is None or self._was_redacted is not None:
            return bool(self._was_redacted)
        has_placeholder = has_personal_data = False
        for batch in self.data.batches(progress):
            for row in filter(None, map(decode_or_none, batch.raws())):
                if pseudonyms_in(row):
                    return True
                has_placeholder = has_placeholder or is_redacted(row)
                has_personal_data = has_personal_data or bool(personal_data(row, for_redaction=True))
        # Beside personal data, a text such as [EMAIL] is only a template's.
        return has_placeholder and not has_personal_data

    def batches(self, key: bytes | None, progress: Progress) -> Iterator[StoredBatch]:
        """Yield the file's calls. With a `key` they are redacted, unless they are known to be already."""
        if self.data is None:
            return
        read = partial(_read_batch, key, bool(key) and not self._was_redacted)
        calls = 0
        for batch in self.data.map(read, "reading earlier calls", progress, cost=2):
            calls += len(batch.calls)
            yield batch
        if not calls:
            raise InputError(f"{self.path} holds no row that ingest wrote, so nothing was added to it.")
