"""Parses an export's records into rows, scores and prompts.

This needs only one record at a time, so it runs on all cores. `joining` then links the results.
"""

from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from hashlib import blake2b
from typing import Any, NamedTuple

import numpy as np

from soup_tui.engine.annotation.reply_pairs import comparable_messages
from soup_tui.engine.core.errors import InputError
from soup_tui.engine.core.findings import RowError
from soup_tui.engine.core.records import NO_CONVERSATION, Record, encode, original_text
from soup_tui.engine.core.wording import option_name
from soup_tui.engine.curation.review_index import among
from soup_tui.engine.curation.row_states import IntArray
from soup_tui.engine.data.row import Batch
from soup_tui.engine.formats.api.fields import LogFields, normalised_key
from soup_tui.engine.formats.api.requests import read_request
from soup_tui.engine.inference.reply_checkpoint import digest as json_digest
from soup_tui.engine.traces import sources
from soup_tui.engine.traces.conversations import rows_of
from soup_tui.engine.traces.events import Call, Event, Prompt, Score, timestamp
from soup_tui.engine.traces.personal_data import personal_data, without_personal_data
from soup_tui.engine.traces.pseudonyms import is_derived_id
from soup_tui.engine.traces.sources.logs import is_ingested
from soup_tui.engine.traces.thumbs import as_value

_NOT_A_CALL = "it is not a record of a model call"
_MALFORMED = "its fields are not in the shape that its source documents"
# What a source's reader raises when a field has an unexpected type.
SHAPE_ERRORS = (TypeError, ValueError, LookupError, AttributeError)
_HINT_CHARACTERS = 300


class ParsedCall(NamedTuple):
    """The outcome of parsing one call: a row as a JSON `line`, a `skip_reason`, or a `pending_call`.

    A pending call, with its source's name, still needs the prompt that another record holds. `hint` is an
    excerpt that helps the user recognise a skipped record.
    """

    number: int
    line: bytes = b""
    skip_reason: str = ""
    hint: str = ""
    pii_kinds: frozenset[str] = frozenset()
    signal: str | None = None
    pending_call: tuple[Call, str] | None = None
    is_one_of_several: bool = False
    # For a record that could not even be read.
    failed_check: str = ""
    # The digest of a call that has no id, which stands in `line` until an id has been made of it.
    provisional_id: str = ""
    # If true, `number` is a row of an earlier output, and `line` has only the feedback that came for it.
    is_earlier: bool = False


class CallKeys(NamedTuple):
    """The keys by which scores and duplicates are matched to one item of a ParsedBatch."""

    item_index: int
    digest: int
    id: str | None
    trace: str | None
    time: str | None
    is_summary: bool


class ParsedScore(NamedTuple):
    """One value of a score. It has a row `number` only if it is a record of its own."""

    number: int | None
    digest: int | None
    call: str | None
    trace: str | None
    name: str
    value: Any
    time: str | None


class ParsedBatch(NamedTuple):
    """Everything that was parsed from a batch of records. `decided` has the rows that have decisions."""

    items: list[ParsedCall]
    call_keys: list[CallKeys]
    scores: list[ParsedScore]
    prompts: list[tuple[int, Prompt]]
    sources: set[str]
    decided: set[int]


def id_text(value: object) -> str | None:
    return None if value in (None, "") else str(value).encode(errors="replace").decode()


def _content_digest(row: Record) -> str:
    """Return the digest of what tells a call from others, none of which changes when feedback arrives."""
    links = [row["metadata"].get(name) for name in ("trace", "session", "user")]
    return json_digest([comparable_messages(row["messages"]), row["time"], links])


def _parse_score(number: int | None, digest: int | None, score: Score) -> list[ParsedScore]:
    """Return one ParsedScore for each of a score's values. Only the first stands for the record."""
    values = score.value if isinstance(score.value, list) and score.value else [score.value]
    call = id_text(score.call)
    trace = id_text(score.trace)
    return [
        ParsedScore(
            None if index else number, digest, call, trace, score.name, as_value(value), timestamp(score.time)
        )
        for index, value in enumerate(values)
    ]


@dataclass(frozen=True)
class TraceParser:
    """Parses batches of an export's records.

    Without a `source`, each record's source is detected. With a `key` for pseudonyms, personal data is
    redacted. The rows at the ascending positions in `also_reads` are read even if they are dropped.
    """

    source: str | None = None
    key: bytes | None = field(default=None, repr=False)
    score: str | None = None
    finds_personal_data: bool = True
    keeps_hints: bool = False
    derives_ids: bool = False
    also_reads: IntArray = field(default_factory=lambda: np.empty(0, np.int64))

    def __call__(self, batch: Batch) -> ParsedBatch:
        parsed = ParsedBatch([], [], [], [], set(), set())
        positions = np.arange(batch.slice.start, batch.slice.start + len(batch.slice.numbers))
        for row, is_wanted in zip(batch.with_dropped(), among(positions, self.also_reads), strict=True):
            if row.state:
                if row.dropped and not is_wanted:
                    continue
                parsed.decided.add(row.number)
            if row.record is None:
                hint = original_text(row.raw[:_HINT_CHARACTERS])
                check, reason, _ = row.issues[0]
                failed_check = "" if check == NO_CONVERSATION else check
                parsed.items.append(
                    ParsedCall(row.number, skip_reason=reason, hint=hint, failed_check=failed_check)
                )
            else:
                self._add(parsed, row.number, row.record)
        return parsed

    def parse_records(self, records: Iterable[tuple[int, Record]]) -> ParsedBatch:
        parsed = ParsedBatch([], [], [], [], set(), set())
        for number, record in records:
            self._add(parsed, number, record)
        return parsed

    def _add(self, parsed: ParsedBatch, number: int, record: Record) -> None:
        named_source = self.source and sources.named(self.source)
        for entry, detected in sources.recognised(LogFields(record)):
            if named_source and detected and detected is not named_source and detected.is_export:
                raise InputError(
                    f"Record {number:,} is from {detected.name}, not {named_source.name}; "
                    f"leave out {option_name('source')} to have it detected."
                )
            is_ingested_row = is_ingested(entry)
            source = detected if is_ingested_row or not named_source else named_source
            name = str(entry.first("source") if is_ingested_row else source and source.name)
            try:
                events: list[Event] = list(source.read(entry)) if source else [Call(skip_reason=_NOT_A_CALL)]
            except SHAPE_ERRORS:
                events = [Call(skip_reason=_MALFORMED)]
            if source:
                parsed.sources.add(name)
            for event in events:
                if isinstance(event, Score):
                    parsed.scores.extend(_parse_score(None if event.is_embedded else number, None, event))
                elif isinstance(event, Prompt):
                    parsed.prompts.append((number, event))
                else:
                    value = entry.first(normalised_key(self.score)) if self.score else None
                    if self.score and isinstance(value, str | int | float):
                        event.feedback = {self.score: value} | event.feedback
                    self._add_call(parsed, number, event, name)

    def _add_call(self, parsed: ParsedBatch, number: int, call: Call, source: str) -> None:
        if call.prompt_key is None:
            results = self.build_rows(number, call, source)
        else:
            results = [(ParsedCall(number, pending_call=(call, source)), {})]
        for item, row in results:
            if not item.skip_reason:
                # Only an id shows that a call is in the export twice, rather than made twice.
                call_id = id_text(row.get("trace_id", call.id))
                content = [
                    call_id if call_id and not is_derived_id(call_id) else (number, len(parsed.items)),
                    row.get("messages", call.output),
                    row.get("time"),
                ]
                digest = int.from_bytes(blake2b(ascii(content).encode(), digest_size=7).digest())
                keys = CallKeys(
                    len(parsed.items), digest, call_id, id_text(call.trace), row.get("time"), call.is_summary
                )
                parsed.call_keys.append(keys)
                for name, value in call.feedback.items():
                    parsed.scores.extend(_parse_score(None, digest, Score(name=name, value=value)))
            parsed.items.append(item)

    def build_rows(self, number: int, call: Call, source: str) -> list[tuple[ParsedCall, Record]]:
        """Return each of a call's rows, both parsed and as a record, or else one skipped item."""
        reason = call.skip_reason
        if not reason:
            try:
                return [self._item(number, call, row) for row in rows_of(call, source)]
            except RowError as error:
                reason = error.issue.reason
            except SHAPE_ERRORS:
                reason = _MALFORMED
        return [(self._skipped(number, call, reason), {})]

    def _skipped(self, number: int, call: Call, reason: str) -> ParsedCall:
        last_prompt = ""
        if self.keeps_hints:
            with suppress(RowError, *SHAPE_ERRORS):
                turns, _ = read_request(call.input)
                last_prompt = turns[-1].text
        return ParsedCall(
            number, skip_reason=reason, hint=f"{last_prompt[:_HINT_CHARACTERS]}  {call.id or ''}".strip()
        )

    def _item(self, number: int, call: Call, row: Record) -> tuple[ParsedCall, Record]:
        searched = {key: row.get(key) for key in ("messages", "tools", "metadata", "trace_id")}
        pii_kinds = (
            personal_data(searched, for_redaction=bool(self.key)) if self.finds_personal_data else frozenset()
        )
        written = without_personal_data(row, self.key) if pii_kinds and self.key else row
        provisional_id = _content_digest(row) if self.derives_ids and not row["trace_id"] else ""
        item = ParsedCall(
            number,
            encode(written | {"trace_id": provisional_id} if provisional_id else written),
            provisional_id=provisional_id,
            pii_kinds=pii_kinds,
            signal=call.signal,
            is_one_of_several="choice" in row["metadata"],
        )
        return item, row
