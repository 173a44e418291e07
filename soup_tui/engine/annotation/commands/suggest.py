"""`data suggest`: an LLM judge pre-labels rows with the reviewers' rubric. Its answers have no effect."""

import time
from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass, field, replace
from functools import partial

import msgspec

from soup_tui.engine.annotation import agreement
from soup_tui.engine.annotation.judge_form import JudgeForm
from soup_tui.engine.annotation.queue import queue_positions
from soup_tui.engine.annotation.rubric import VERDICT_ONLY, guidelines, rubric_digest, rubric_of
from soup_tui.engine.annotation.status import ModelStatus, model_status
from soup_tui.engine.command.operation import Operation
from soup_tui.engine.command.traits import DetachableOptions
from soup_tui.engine.core.answer_sheet import AnswerSheet
from soup_tui.engine.core.decision import Change, Proposal, Verb
from soup_tui.engine.core.errors import InputError, SoupError
from soup_tui.engine.core.findings import Finding, Severity
from soup_tui.engine.core.options import narrowed, option
from soup_tui.engine.core.progress import Progress
from soup_tui.engine.core.records import Record
from soup_tui.engine.core.text import count
from soup_tui.engine.core.wording import command_name, option_name
from soup_tui.engine.data.dataset import Dataset
from soup_tui.engine.data.proposals import as_in_source
from soup_tui.engine.data.review_columns import reviews_of
from soup_tui.engine.data.row import Row
from soup_tui.engine.inference.client import Client
from soup_tui.engine.inference.model_options import ProviderOptions, RequestLimits
from soup_tui.engine.inference.request_runner import Requester, RequestRunner, SkipItemError, Workload
from soup_tui.engine.inference.runner_contexts import stop_on_signals, temporary_runner
from soup_tui.engine.inference.structured_output import with_reply_schemas
from soup_tui.engine.query.select import Query
from soup_tui.engine.synthesis.running import SynthesisResult

# As for assignments: more would slow every key press on the Review screen.
MAX_ROWS = 100_000
_ORDERS = (False, True)
# Each save is a step in the history, and a process that is killed loses the replies since the last one.
_SECONDS_BETWEEN_SAVES = 10


@dataclass(frozen=True, kw_only=True)
class SuggestOptions(RequestLimits, Query, ProviderOptions, DetachableOptions):
    temperature: float | None = option("The sampling temperature; by default, 0.", None, minimum=0, maximum=2)
    max_characters: int = option("The most of one row that the model is shown.", 24_000, minimum=1000)
    structured_output: bool = option("Have the server enforce the JSON schema of the reply.", True)
    dry_run: bool = option(
        "Count the requests, without sending any.", False, aliases=("--plan-only",), purpose="dry_run"
    )

    @property
    def is_quick(self) -> bool:
        return self.dry_run


@dataclass(frozen=True, kw_only=True)
class SuggestResult(SynthesisResult):
    """`reused` rows already had this model's suggestion for the same rubric."""

    kept: int = field(default=0, repr=False)
    suggested: int = 0
    agreement: ModelStatus | None = field(default=None, repr=False)


class _Suggester:
    """Asks one model about rows, and saves its answers in the journal under its own name."""

    def __init__(self, data: Dataset, options: SuggestOptions, client: Client) -> None:
        self._options = options
        self._client = client
        self._rubric = rubric_of(data) or VERDICT_ONLY
        self._guidelines = guidelines(data)
        self.digest = rubric_digest(self._rubric, self._guidelines)
        # So that they are in no person's undo history.
        self._data = data.reopened(author=f"model:{client.label}")
        self._shortened: list[int] = []
        self._without_confidence: list[int] = []
        # Each suggestion, after the row as the model saw it.
        self._unsaved: list[tuple[Row, AnswerSheet]] = []

    def answer(self, row: Row, ask: Requester) -> list[Record]:
        example = as_in_source(row)
        form = example and JudgeForm(self._rubric, self._guidelines, example, self._options.max_characters)
        if not form or not form.fields(is_reversed=False):
            raise SkipItemError("it cannot be read, or no question of the rubric applies to it")
        if form.is_shortened:
            self._shortened.append(row.number)
        passes = []
        for is_reversed in _ORDERS:
            request = replace(
                form.request(is_reversed=is_reversed), temperature=self._options.temperature or 0
            )
            passes.append(ask(self._client, request, partial(form.read, is_reversed=is_reversed)))
        sheet = msgspec.structs.replace(form.combine(*passes), model=self._client.label, rubric=self.digest)
        if sheet.confidence is None:
            self._without_confidence.append(row.number)
        self._unsaved.append((row, sheet))
        return [
            {
                "prompt": f"row {row.number:,}",
                "completion": f"{sheet.confidence or 0:.0%} sure · {sheet.reason}",
            }
        ]

    def run(self, runner: RequestRunner) -> None:
        last_save = time.monotonic()
        try:
            for _ in runner.rows():
                if time.monotonic() - last_save > _SECONDS_BETWEEN_SAVES:
                    self._save()
                    last_save = time.monotonic()
        finally:
            self._save()
            self._data.journal.settle()

    def findings(self) -> list[Finding]:
        too_long = f"longer than {self._options.max_characters:,} characters, so judged without its middle"
        doubts = [
            ("too_long", too_long, self._shortened),
            ("no_confidence", "the model stated no confidence, which counts as 0", self._without_confidence),
        ]
        return [
            Finding.of_rows(check, Severity.MINOR, reason, sorted(rows))
            for check, reason, rows in doubts
            if rows
        ]

    def _save(self) -> None:
        # Request threads may be appending meanwhile.
        answered = self._unsaved[:]
        del self._unsaved[: len(answered)]
        self._data.journal.refresh()
        # A reviewer may have edited a row while the model was reading it.
        changes = [
            Change(row.number, Verb.SUGGEST, sheet.to_json())
            for row, sheet in answered
            if as_in_source(self._data.row_at(row.position)) == as_in_source(row)
        ]
        if changes:
            self._data.apply(
                Proposal(f"suggest answers for {count(len(changes), 'row')}", changes), quickly=True
            )


def _positions(data: Dataset, options: SuggestOptions, progress: Progress) -> list[int]:
    """Rows that reviewers found bad are included, since the model is compared with them there too."""
    query = replace(narrowed(options, Query), limit=None)
    positions = queue_positions(data, query, progress)[: options.limit]
    if len(positions) > MAX_ROWS:
        raise InputError(
            f"{len(positions):,} rows match, and at most {MAX_ROWS:,} can get suggestions at once. "
            f"Choose some with {option_name('limit')} or {option_name('where')}."
        )
    return list(positions.tolist())


@Operation
def suggest(data: Dataset, options: SuggestOptions, progress: Progress) -> SuggestResult:
    """The model answers the rubric or, without one, gives a verdict. It sees each row twice, in opposite
    orders. Its answers count for nothing until they are accepted, on the Review screen or with `data accept`.
    Running it again asks only about rows that are new or edited.
    """
    data.require_format()
    data.load(progress)
    data.journal.check_writable()
    positions = _positions(data, options, progress)
    with closing(Client(options, options)) as client:
        if options.structured_output:
            client.provider = with_reply_schemas(client.provider)
        suggester = _Suggester(data, options, client)
        done = {
            position
            for position, review in reviews_of(data.journal, Verb.SUGGEST).items()
            if (sheet := review.suggestions.get(client.label)) and sheet.rubric == suggester.digest
        }
        pending = [position for position in positions if position not in done]
        reused = len(positions) - len(pending)
        requests = len(pending) * len(_ORDERS)
        if options.dry_run or not pending:
            summary = f"Asking {client.label} would take {count(requests, 'request')}. Nothing was sent."
            if not pending:
                summary = (
                    f"{client.label} has already answered for these rows." if reused else "No row matches."
                )
            return SuggestResult(
                rows=len(positions), summary=summary, requests=requests, reused=reused or None
            )
        rows: Iterator[Row] = map(data.row_at, pending)
        workload = Workload(
            items=rows, total=len(pending), work=suggester.answer, clients=[client], requests=requests
        )
        with temporary_runner(workload, options, progress) as runner, stop_on_signals(runner):
            suggester.run(runner)
    findings = runner.findings()
    if not runner.kept:
        causes = (
            [runner.stopped.reason]
            if runner.stopped
            else [f"{each.message.rstrip('.')}." for each in findings[:1]]
        )
        error = SoupError(" ".join(["No row got a suggestion.", *causes]))
        error.exit_code = (runner.stopped and runner.stopped.exit_code) or error.exit_code
        raise error
    findings += suggester.findings()
    status = model_status(data, agreement.all_reviews(data), client.label)
    summary = f"{client.label} suggested answers for {count(runner.kept, 'row')}."
    if runner.stopped:
        summary = f"{runner.stopped.reason} {summary} Run it again to continue."
    return SuggestResult(
        rows=len(positions),
        summary=f"{summary} They have no effect until they are accepted, "
        f"in Review or with {command_name('data accept')}.",
        findings=findings,
        exhibits=[status],
        kept=runner.kept,
        suggested=runner.kept,
        failed=runner.failures.total(),
        requests=runner.requests,
        reused=reused or None,
        tokens=runner.checkpoint.usage._asdict(),
        stopped=runner.stopped,
        agreement=status,
    )
