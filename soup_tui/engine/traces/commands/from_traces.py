"""The `data from-traces` command: builds DPO pairs or KTO rows from the feedback and verdicts on traces."""

from collections.abc import Iterable, Iterator
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from soup_tui.engine.annotation.reply_pairs import RatedReply, ReplyPairs
from soup_tui.engine.annotation.training_rows import NothingToWriteError, TrainingRows
from soup_tui.engine.command.operation import Operation
from soup_tui.engine.core.errors import InputError, SoupError
from soup_tui.engine.core.findings import Finding, Severity
from soup_tui.engine.core.options import given_among, option
from soup_tui.engine.core.progress import Progress
from soup_tui.engine.core.record_spool import RecordSpool
from soup_tui.engine.core.records import Record, decode, encode
from soup_tui.engine.core.text import count
from soup_tui.engine.core.wording import option_name
from soup_tui.engine.data.dataset import Dataset
from soup_tui.engine.data.disputes import disputes
from soup_tui.engine.data.output import check_target, output_option, write
from soup_tui.engine.data.output_chunks import of_lines
from soup_tui.engine.formats.message_reading import read_turns
from soup_tui.engine.inference.judge import JudgeOptions, judge_for
from soup_tui.engine.inference.judge_parsing import MAX_SCORE, MIN_SCORE
from soup_tui.engine.inference.model_options import RequestLimits
from soup_tui.engine.inference.request_runner import Requester, SkipItemError, Workload
from soup_tui.engine.inference.runner_contexts import temporary_runner
from soup_tui.engine.traces import sources
from soup_tui.engine.traces.exports import parsed_batches, trace_records
from soup_tui.engine.traces.joining import TraceJoiner
from soup_tui.engine.traces.pairing import PAIR_UP, REGENERATION, SIGNALS, USER_EDIT, VERDICT, TraceRater
from soup_tui.engine.traces.parsing import TraceParser
from soup_tui.engine.traces.personal_data import personal_data, without_personal_data
from soup_tui.engine.traces.report import TraceOptions, TraceReport, TracesResult
from soup_tui.engine.traces.thumbs import DOWN, UP

# A redacted record carries its kinds of personal data under this key until it is written.
_PII_KEY = ""


@dataclass(frozen=True, kw_only=True)
class _JudgeFilterOptions(RequestLimits, JudgeOptions):
    min_confidence: float = option(
        "The least margin by which the judge must prefer the chosen reply, from 0 to 1.",
        0.7,
        minimum=0,
        maximum=1,
    )


@dataclass(frozen=True, kw_only=True)
class _PairOptions:
    signal: str = option(
        "What shows a preference: thumbs_up (with any verdicts), verdict, regeneration or user_edit.",
        "thumbs_up",
    )
    to: Literal["dpo", "kto"] = option(
        "The output: dpo for chosen and rejected pairs, or kto for labelled replies.",
        "dpo",
        aliases=("--task",),
    )
    output: Path | None = output_option("prefs.jsonl")
    source: str | None = option(
        "langchain, openai, soup-serve or a source of ingest; by default, detected.",
        None,
        aliases=("--format",),
    )
    judge: bool = option("Keep only the pairs with which a model agrees.", False)


@dataclass(frozen=True, kw_only=True)
class FromTracesOptions(_JudgeFilterOptions, TraceOptions, _PairOptions):
    def __post_init__(self) -> None:
        if self.canonical_signal not in SIGNALS:
            raise InputError(
                f"{option_name('signal')} must be thumbs_up, verdict, regeneration or user_edit."
            )
        if self.source:
            sources.named(self.source)
        if not self.judge and (unused := given_among(self, _JudgeFilterOptions)):
            raise InputError(f"{option_name(unused[0])} applies only with {option_name('judge', True)}.")
        if self.judge and self.is_unpaired:
            raise InputError(
                "A judge compares pairs, but KTO rows from thumbs and verdicts are unpaired. "
                f"Leave out {option_name('judge', True)}, or give {option_name('to', 'dpo')}."
            )

    @property
    def canonical_signal(self) -> str:
        """The signal's name, with variants such as "regenerations" or "user-edit" normalised."""
        name = self.signal.strip().lower().replace("-", "_").removesuffix("s")
        return "regeneration" if name == "regenerated" else name

    @property
    def is_unpaired(self) -> bool:
        return self.to == "kto" and self.canonical_signal in (UP, VERDICT)


def _kto_rows(pair: Record) -> Iterator[Record]:
    """Split a preference pair into two labelled rows."""
    shared = {key: value for key, value in pair.items() if not key.startswith(("chosen", "rejected"))}
    of_chosen = dict(pair["provenance"])
    provenances = {"rejected": of_chosen.pop("rejected", of_chosen), "chosen": of_chosen}
    for side in ("chosen", "rejected"):
        yield shared | {
            "completion": pair[side],
            "label": side == "chosen",
            "trace_id": pair[f"{side}_trace_id"],
            "provenance": provenances[side],
        }


def _judged(
    pairs: Iterable[Record], options: FromTracesOptions, findings: list[Finding], progress: Progress
) -> Iterator[Record]:
    """Yield the pairs whose chosen reply the judge prefers clearly enough, and add its findings."""
    judge = judge_for(None, options, options)

    def work(pair: Record, ask: Requester) -> list[Record]:
        prompt, *sides = (read_turns(pair[key], key) for key in ("prompt", "chosen", "rejected"))
        chosen, rejected = (judge.score(ask, prompt, side) for side in sides)
        confidence = round((chosen - rejected) / (MAX_SCORE - MIN_SCORE), 4)
        if confidence < options.min_confidence:
            raise SkipItemError("the judge is not confident enough of the pair")
        return [pair | {"judge_confidence": confidence}]

    with closing(RecordSpool()) as spool:
        for pair in pairs:
            spool.add(pair)
        workload = Workload(items=spool, total=spool.rows, work=work, clients=[judge.client])
        with temporary_runner(workload, options, progress) as runner:
            yield from (row for rows in runner.rows() for row in rows)
    findings += runner.findings()
    if runner.stopped:
        raise SoupError(f"The judge could not finish, so nothing was written. {runner.stopped.reason}")


def _redacted(records: Iterable[Record]) -> Iterator[Record]:
    """Redact records, and drop a pair whose sides become equal.

    This comes after pairing, since prompts that differ only in an address are different prompts, and before
    a judge sees the records.
    """
    for record in records:
        clean = without_personal_data(record)
        if "chosen" not in clean or clean["chosen"] != clean["rejected"]:
            yield clean | {_PII_KEY: sorted(personal_data(record, for_redaction=True))}


class _Preferences:
    """Collects the rated replies of traces, and gives the output's records.

    `anonymous` counts the regeneration pairs whose user is unknown.
    """

    def __init__(self, data: Dataset, options: FromTracesOptions) -> None:
        self._rows = TrainingRows(data)
        self._options = options
        self.rater = TraceRater(data, options.canonical_signal)
        self._pairs = ReplyPairs()
        self._labelled = RecordSpool()
        self.with_signal = 0
        self.anonymous = 0

    def add(self, number: int, row: Record) -> None:
        rated = self.rater.rate(number, row)
        if rated is None:
            return
        self.with_signal += 1
        if not self._options.is_unpaired:
            self._pairs.add(rated)
        elif rated.original:
            for record in _kto_rows(self._pair(*rated.corrected_pair())):
                self._labelled.add(record)
        else:
            self._labelled.add(self._kto_row(rated))

    def _kto_row(self, rated: RatedReply) -> Record:
        thumb = UP if rated.thumb > 0 else DOWN
        return rated.context | {
            "completion": rated.reply,
            "label": rated.vote > 0,
            "trace_id": rated.details.id,
            "signal": VERDICT if rated.verdict else thumb,
            "provenance": self._rows.provenance(rated.position),
        }

    def _pair(self, chosen: RatedReply, rejected: RatedReply) -> Record:
        return self._rows.pair(chosen, rejected) | {
            "chosen_trace_id": chosen.details.id,
            "rejected_trace_id": rejected.details.id,
            "signal": self.rater.signal_of(chosen, rejected),
        }

    def records(self) -> Iterator[Record]:
        """Yield labelled replies if they need no pairing, and otherwise pairs."""
        yield from self._labelled
        signal = self._options.canonical_signal
        for chosen, rejected in self._pairs.pairs(PAIR_UP[signal]):
            if signal == REGENERATION and not (chosen.details.user or chosen.details.replaces):
                self.anonymous += 1
            yield self._pair(chosen, rejected)

    def close(self) -> None:
        self._pairs.close()
        self._labelled.close()


def _why_nothing(signal: str, *, has_signal: bool) -> str:
    """Return why no row was written, and what would give some."""
    if signal == REGENERATION:
        return "No regenerated reply differs from an earlier one without thumbs or verdicts against it."
    if signal == USER_EDIT:
        return "No edit differs from its reply."
    if has_signal:
        return f"No prompt has both a good and a bad reply; {option_name('to', 'kto')} needs no pairs."
    if signal == VERDICT:
        return "Give verdicts on the Review screen first."
    return (
        f"If a score holds the ratings, name it with {option_name('score')}; "
        f"{option_name('signal', REGENERATION)} needs no ratings."
    )


@Operation
def from_traces(data: Dataset, options: FromTracesOptions, progress: Progress) -> TracesResult:
    """Two replies are paired only when all that came before them is the same. Reviewers' verdicts overrule
    thumbs, and a reply that a reviewer corrected is paired with its original.
    """
    output = options.output or Path("prefs.jsonl")
    check_target(data, output, options)
    signal = options.canonical_signal
    traces = trace_records(data)
    report = TraceReport(options)
    findings: list[Finding] = []

    def lines() -> Iterator[bytes]:
        records = preferences.records()
        if options.redact:
            records = _redacted(records)
        if options.judge:
            records = _judged(records, options, findings, progress)
        splits_pairs = options.to == "kto" and not options.is_unpaired
        for record in records:
            pii_kinds = frozenset(record.pop(_PII_KEY, ()))
            rows = _kto_rows(record) if splits_pairs else [record]
            for row in rows:
                report.count_written(pii_kinds or personal_data(row, for_redaction=False))
                yield encode(row)
        if not report.written:
            raise NothingToWriteError

    with closing(_Preferences(traces, options)) as preferences:
        judged_bad = preferences.rater.judged_bad()
        parser = TraceParser(
            options.source, score=options.score, finds_personal_data=False, also_reads=judged_bad
        )
        joiner = TraceJoiner(parser, options.score)
        for item in joiner.items(parsed_batches(traces, parser, progress), progress):
            if item.skip_reason:
                report.skip(item)
            else:
                report.usable += 1
                preferences.add(item.number, decode(item.line))
        try:
            written = None if report.refusal else write(None, {output: of_lines(lines())}, options)
        except NothingToWriteError:
            written = None
    summary = f"Read {count(report.usable, 'conversation')}"
    if signal == REGENERATION:
        summary += "."
    else:
        summary += f", {preferences.with_signal:,} of them {'edited' if signal == USER_EDIT else 'rated'}."
    if not written and not report.refusal:
        reason = _why_nothing(signal, has_signal=bool(preferences.with_signal))
        summary += " The judge kept no pair." if findings else f" {reason}"
    if preferences.anonymous:
        message = (
            f"{count(preferences.anonymous, 'pair')}: no session or user shows that one person asked twice"
        )
        findings.append(Finding("regeneration", Severity.MINOR, message))
    return report.result(written, joiner.sources, summary, joiner.joined, [*findings, *disputes(data)])
