"""Opens a trace export as a dataset of the conversations that it holds."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from soup_tui.engine.core.errors import InputError
from soup_tui.engine.core.progress import SILENT, Progress
from soup_tui.engine.core.records import NO_CONVERSATION, Record, broken_line
from soup_tui.engine.core.wording import command_name, option_name
from soup_tui.engine.data.dataset import Dataset
from soup_tui.engine.data.openers import Opener
from soup_tui.engine.data.reading_notes import curated_view_note
from soup_tui.engine.data.row import Batch, Row
from soup_tui.engine.formats.api.fields import LogFields
from soup_tui.engine.formats.reader import Reader
from soup_tui.engine.storage.open_options import OpenOptions
from soup_tui.engine.storage.origins import Origin, fingerprint
from soup_tui.engine.storage.source import Source
from soup_tui.engine.traces.joining import TraceJoiner
from soup_tui.engine.traces.parsing import ParsedBatch, TraceParser
from soup_tui.engine.traces.sources import recognised

# Increase this whenever the same export would give different rows.
_CONVERSION_VERSION = 4
# A larger export is joined only within each batch, so that it opens at once.
_MAX_JOINED_BYTES = 4 << 20
_RECORDS_PER_BATCH = 512
_SAMPLE_RECORDS = 20
_SAMPLE_FILES = 8


@dataclass(frozen=True, kw_only=True)
class TraceExport(Origin):
    """An export's files, converted to conversations.

    A record that gives no conversation becomes a broken row, which says why. If the export `is_joined`,
    scores and prompts are matched across all of it, and otherwise only within each batch.
    """

    files: tuple[Origin, ...]
    source: str
    is_joined: bool

    def records(self, options: OpenOptions) -> Dataset:
        """Return the export's own records as a dataset."""
        return Dataset((), replace(options, raw=True), self.files, Reader())

    def convert(self, options: OpenOptions) -> Iterator[tuple[bytes, float]]:
        parser = TraceParser(finds_personal_data=False, keeps_hints=True)
        batches = self.records(options).batches(rows=_RECORDS_PER_BATCH)
        if self.is_joined:
            yield from ((line, 1.0) for line in _joined_lines(parser, batches))
        else:
            yield from ((line, batch.done) for batch in batches for line in _joined_lines(parser, [batch]))

    @property
    def note(self) -> str:
        note = (
            f"Reading {self.source} traces as conversations; "
            f"{option_name('format', 'none')} shows the raw records."
        )
        if not self.is_joined:
            note += f" Only {command_name('ingest')} joins scores that lie far from their calls."
        return note

    @property
    def paths(self) -> list[Path]:
        return [path for file in self.files for path in file.paths]

    def has_changed(self) -> bool:
        return any(file.has_changed() for file in self.files)


def _joined_lines(parser: TraceParser, batches: Iterable[Batch]) -> Iterator[bytes]:
    for item in TraceJoiner(parser).items(map(parser, batches), SILENT):
        if item.skip_reason:
            check = item.failed_check or NO_CONVERSATION
            yield broken_line(check, item.skip_reason, item.hint.encode(errors="replace"))
        else:
            yield item.line + b"\n"


def _first_records(origin: Origin, options: OpenOptions) -> Iterator[Record]:
    with suppress(InputError):  # One empty file among others is not an error.
        for rows in Source(origin.name, [origin], options).slices(0, _SAMPLE_RECORDS):
            yield from filter(None, (Row(0, 0, raw, Reader()).record for raw in rows.read()))


def as_export(origins: Sequence[Origin], sample: list[Record], options: OpenOptions) -> TraceExport | None:
    """Return the files as an export, if they come from a tracing service and hold some conversation."""
    detected = [source for record in sample[:_SAMPLE_RECORDS] for _, source in recognised(LogFields(record))]
    if (
        "instruction" in sample[0]
        or not detected
        or not all(source and source.is_export for source in detected)
    ):
        return None
    # The first file may hold nothing but prompts or scores.
    others = (record for origin in origins[1:][-_SAMPLE_FILES:] for record in _first_records(origin, options))
    parsed = TraceParser(finds_personal_data=False).parse_records(enumerate([*sample, *others]))
    if not any(item.line or (item.pending_call and parsed.prompts) for item in parsed.items):
        return None
    first = origins[0]
    size = sum(origin.size for origin in origins)
    return TraceExport(
        name=first.name,
        key=first.key,
        stamp=fingerprint([origin.stamp for origin in origins], _CONVERSION_VERSION),
        size=size,
        home=first.home,
        section=first.section,
        files=tuple(origins),
        source=", ".join(sorted(parsed.sources)),
        # Prompts that were logged apart from their replies need the full join, whatever the size.
        is_joined=size <= _MAX_JOINED_BYTES or bool(parsed.prompts),
    )


def _is_trace(record: Record) -> bool:
    return any(source for _, source in recognised(LogFields(record)))


OPENER = Opener(_is_trace, as_export)


def trace_records(data: Dataset) -> Dataset:
    """Return what is to be parsed: an export's own records, or its conversations if those were curated."""
    origin = data.origins[0]
    if isinstance(origin, TraceExport) and not curated_view_note(data) and not len(data.journal.judged):
        return origin.records(data.options)
    return data


def parsed_batches(records: Dataset, parser: TraceParser, progress: Progress) -> Iterator[ParsedBatch]:
    return records.map(parser, "reading traces", progress, cost=4)
