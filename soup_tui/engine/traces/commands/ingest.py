"""The `ingest` command: turns a trace export, or a pull from Langfuse, into a chat dataset."""

import itertools
from collections.abc import Iterable, Iterator
from contextlib import closing
from dataclasses import dataclass, replace
from pathlib import Path

from soup_tui.engine.annotation.training_rows import NothingToWriteError
from soup_tui.engine.command.operation import Operation
from soup_tui.engine.core.errors import InputError
from soup_tui.engine.core.findings import Finding, Severity
from soup_tui.engine.core.lineage import lineage_of
from soup_tui.engine.core.options import given_among, option
from soup_tui.engine.core.output_guard import claim, guarding
from soup_tui.engine.core.progress import Progress
from soup_tui.engine.core.text import count
from soup_tui.engine.core.wording import option_name
from soup_tui.engine.data.dataset import Dataset
from soup_tui.engine.data.history.recording import note_input, note_outputs
from soup_tui.engine.data.output import WriteOptions, Written, check_target, output_option, write
from soup_tui.engine.data.output_chunks import Piece, of_lines
from soup_tui.engine.data.reading_notes import curation_summary
from soup_tui.engine.storage.open_options import OpenOptions, encoding_option
from soup_tui.engine.traces import sources
from soup_tui.engine.traces.appending import Appender
from soup_tui.engine.traces.exports import parsed_batches, trace_records
from soup_tui.engine.traces.ingested_file import IngestedFile
from soup_tui.engine.traces.joining import EarlierCall, TraceJoiner
from soup_tui.engine.traces.parsing import ParsedBatch, ParsedCall, TraceParser
from soup_tui.engine.traces.pseudonyms import DERIVED_ID, PseudonymKey, pseudonym
from soup_tui.engine.traces.report import AppendResult, TraceOptions, TraceReport, TracesResult


@dataclass(frozen=True, kw_only=True)
class _PullOptions:
    since: str = option("How far back to pull, such as 30m, 24h or 7d.", "7d")
    max_pages: int = option("Fail if there are more pages of 100 than this.", 100, minimum=1, maximum=10_000)
    allow_private_host: bool = option("Let the pull reach a private or loopback address.", False)


@dataclass(frozen=True, kw_only=True)
class _LogOptions:
    logs: tuple[str, ...] = option(
        "The export's files, or folders of them.", (), positional=True, aliases=("--input",), role="input"
    )
    source: str | None = option(
        "langfuse, langsmith, helicone, openpipe, otel, openai-stored or soup-serve; by default, detected.",
        None,
    )
    output: Path | None = output_option("traces.jsonl")
    encoding: str | None = encoding_option()
    pull: bool = option("Fetch from Langfuse, with the keys in the environment.", False)
    append: bool = option(
        "Add only the new calls to the output, and update the feedback of those that it has.",
        False,
        purpose="append",
    )
    workspace: Path | None = option(
        "The folder with the key for pseudonyms, and the journals; by default, .soup-tui beside the output.",
        None,
        role="folder",
    )


@dataclass(frozen=True, kw_only=True)
class IngestOptions(_PullOptions, TraceOptions, _LogOptions):
    def __post_init__(self) -> None:
        logs = option_name("logs")
        pull = option_name("pull", True)
        if self.pull == bool(self.logs):
            raise InputError(f"Give either {logs} with an export's files, or {pull}.")
        source = sources.named(self.source).name if self.source else "langfuse"
        if self.pull and source != "langfuse":
            raise InputError(f"Only langfuse can be pulled; export from {source}, and give {logs}.")
        if self.append and self.force:
            raise InputError(
                f"Give either {option_name('append', True)} to add to the output, "
                f"or {option_name('force', True)} to replace it."
            )
        if self.pull and self.encoding:
            raise InputError(f"{option_name('encoding')} applies only with {logs}.")
        if not self.pull and (unused := given_among(self, _PullOptions)):
            raise InputError(f"{option_name(unused[0])} applies only with {pull}.")


def _pulled_batches(
    options: IngestOptions, parser: TraceParser, findings: list[Finding], progress: Progress
) -> Iterator[ParsedBatch]:
    """Parse each page from Langfuse, and afterwards add the client's findings to `findings`."""
    from soup_tui.engine.traces.langfuse_client import LangfuseClient

    client = LangfuseClient(
        options.since, options.max_pages, progress, allow_private=options.allow_private_host
    )

    def batches() -> Iterator[ParsedBatch]:
        numbers = itertools.count(1)
        for page in client.pages():
            yield parser.parse_records((next(numbers), record) for record in page)
        findings.extend(client.findings)

    return batches()


def _open_logs(options: IngestOptions) -> Dataset | None:
    """Open the logs, with their journal only if someone has made decisions on these very files.

    A new export would otherwise inherit last week's review, and lose its bad replies and the originals of its
    edits on the way in. Those decisions reach the output's rows by themselves.
    """
    if not options.logs:
        return None
    data = Dataset(options.logs, OpenOptions(encoding=options.encoding, workspace=options.workspace))
    steps = (step for each in data.journal.file_journals for step in each.database.steps())
    if any(not step.followed for step in steps):
        return data
    return Dataset(data.names, replace(data.options, raw=True), data.origins, data.reader)


class _Ingestion:
    """One run of `ingest`."""

    def __init__(self, options: IngestOptions, output: Path, progress: Progress) -> None:
        self._options = options
        self._output = output
        self._progress = progress
        self.data = _open_logs(options)
        self._write_options = WriteOptions(
            force=options.force or options.append, allow_loss=options.allow_loss
        )
        check_target(self.data, output, self._write_options)
        self._key = PseudonymKey(output, options.workspace)
        self._report = TraceReport(options, is_appending=options.append)
        self._findings: list[Finding] = []
        source = "langfuse" if options.pull else options.source
        secret = self._key.secret if options.redact else None
        self._parser = TraceParser(source, secret, options.score, derives_ids=True)
        self._joiner = TraceJoiner(self._parser, options.score)

    def _rows(self, earlier: Iterable[EarlierCall] = ()) -> Iterator[ParsedCall]:
        if self.data is None:
            batches = _pulled_batches(self._options, self._parser, self._findings, self._progress)
        else:
            batches = parsed_batches(trace_records(self.data), self._parser, self._progress)
        for item in self._joiner.items(batches, self._progress, earlier):
            if item.skip_reason:
                self._report.skip(item)
                continue
            if not item.is_earlier:
                self._report.usable += 1
            yield self._with_id(item)

    def _with_id(self, item: ParsedCall) -> ParsedCall:
        """Give a call that has no id one for decisions to follow. It is keyed, as its text is private."""
        will_be_refused = self._joiner.has_unreadable and not self._options.allow_loss
        if not item.provisional_id or will_be_refused:
            return item
        derived_id = pseudonym(DERIVED_ID, item.provisional_id, self._key.secret)
        return item._replace(line=item.line.replace(item.provisional_id.encode(), derived_id.encode()))

    def _write(self, pieces: Iterable[Piece], earlier_sources: Iterable[Path] = ()) -> Written | None:
        is_raw = self.data is not None and self.data.options.raw
        try:
            with guarding([], sources=earlier_sources, is_raw=is_raw):
                return write(None, {self._output: pieces}, self._write_options)
        except NothingToWriteError:
            return None

    def _result(self, written: Written | None, outcome: str = "") -> TracesResult:
        report = self._report
        skipped = count(report.skipped.total(), "record")
        summary = f"Found {count(report.usable, 'conversation')}, and skipped {skipped}. {outcome}".strip()
        if self.data is not None and (curated := curation_summary(self.data)):
            summary = f"Curated view of {self.data.name}: {curated}. {summary}"
        return report.result(written, self._joiner.sources, summary, self._joiner.joined, self._findings)

    def replace(self) -> TracesResult:
        """Write the export's calls as the whole output."""

        def lines() -> Iterator[bytes]:
            for item in self._rows():
                self._report.count_written(item.pii_kinds)
                yield item.line
            if not self._report.usable or self._report.refusal:
                raise NothingToWriteError

        return self._result(self._write(of_lines(lines())))

    def append(self, earlier: IngestedFile) -> AppendResult:
        """Add the export's new calls to the output, and update the feedback of those that it has."""
        with closing(Appender(self._joiner.thumbs, self._report)) as appender:
            appender.load(earlier.batches(self._parser.key, self._progress))
            if rows := appender.of_other_key:
                message = (
                    f"{count(len(rows), 'row')} of the output: its pseudonyms were not made with "
                    f"{self._key.path}, so it is not paired with new calls of the same user or prompt"
                )
                self._findings.append(Finding("pseudonyms", Severity.MINOR, message, rows))
            for item in self._rows(appender.earlier_calls()):
                appender.add(item)

            def pieces() -> Iterator[Piece]:
                yield from appender.pieces(earlier.data, self._progress)
                if not (appender.added or appender.updated):
                    raise NothingToWriteError

            written = None if self._report.refusal else self._write_over(earlier, pieces())
        if self._report.refusal or (written and not written.passed):
            cause = f"Some lines of {self._output} itself are broken." if written else ""
            return AppendResult(**vars(self._result(written, cause)), added=0, updated=0, unchanged=0)
        added, updated, unchanged = appender.added, appender.updated, appender.unchanged
        outcome = f"Added {count(added, 'row')}, updated {updated:,} and left {unchanged:,} unchanged."
        result = self._result(written, outcome)
        return AppendResult(**vars(result), added=added, updated=updated, unchanged=unchanged)

    def _write_over(self, earlier: IngestedFile, pieces: Iterable[Piece]) -> Written | None:
        """Replace the output, so that its history goes on from that of the earlier one."""
        if earlier.data is None:
            return self._write(pieces)
        # The earlier history is found by the file's content, so it is read before that changes.
        note_input(earlier.data)
        lineage = lineage_of(self._output)
        written = self._write(pieces, sorted(lineage.source_paths) if lineage else ())
        if written and written.passed:
            inputs = [earlier.data] if self.data is None else [earlier.data, self.data]
            note_outputs(inputs, {self._output: written.written})
        return written


@Operation
def ingest(options: IngestOptions, progress: Progress) -> TracesResult:
    """Prompts or scores that come in another file are joined. Personal data is always looked for."""
    output = options.output or Path("traces.jsonl")
    if not options.append:
        return _Ingestion(options, output, progress).replace()
    # The claim comes before the reading, so that of two appends that race the second changes nothing.
    claim(output, force=True)
    earlier = IngestedFile(output)
    if options.redact or not earlier.is_redacted(progress):
        return _Ingestion(options, output, progress).append(earlier)
    # As a run of its own, so that the history says that it redacted.
    result: TracesResult = ingest.run(None, replace(options, redact=True), progress)
    return replace(result, summary=f"{output} is redacted, so what is added to it is too. {result.summary}")
