"""Runs a synthesis command's requests, writes its rows and reports on them."""

from collections.abc import Callable, Iterable, Sequence
from contextlib import closing
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import chain, islice
from pathlib import Path
from typing import Any

from soup_tui.engine.core.errors import InputError, SoupError
from soup_tui.engine.core.progress import Progress
from soup_tui.engine.core.record_spool import RecordSpool
from soup_tui.engine.core.records import Record
from soup_tui.engine.core.result import Result
from soup_tui.engine.core.text import count
from soup_tui.engine.core.wording import option_name
from soup_tui.engine.data.data_loss import require_readable
from soup_tui.engine.data.dataset import Dataset
from soup_tui.engine.data.history.recording import note_writer
from soup_tui.engine.data.output import WriteOptions, Written, check_target, write
from soup_tui.engine.data.output_chunks import of_lines
from soup_tui.engine.data.row import Row
from soup_tui.engine.inference.reply_checkpoint import ReplyCheckpoint
from soup_tui.engine.inference.request_errors import UNANSWERED
from soup_tui.engine.inference.request_runner import Item, RequestRunner, Stop, Workload
from soup_tui.engine.inference.runner_contexts import stop_on_signals
from soup_tui.engine.synthesis.options import SynthesisOptions

_MAX_ITEMS_PER_TRIAL_ROW = 4


@dataclass(frozen=True, kw_only=True)
class SynthesisResult(Result):
    """`rows` counts the items that were processed, and `reused` the replies taken from the checkpoint."""

    kept: int = 0
    failed: int = 0
    requests: int = 0
    reused: int | None = None
    tokens: dict[str, int] = field(default_factory=dict)
    output: str | None = None
    stopped: Stop | None = field(default=None, repr=False)

    @property
    def was_stopped(self) -> bool:
        return self.stopped is not None

    @property
    def exit_code(self) -> int:
        return self.stopped.exit_code if self.stopped else super().exit_code

    def to_json(self) -> Record:
        return super().to_json() | {"stopped": self.stopped and self.stopped.reason}


def synthesize(
    workload: Workload[Any],
    options: SynthesisOptions,
    output: Path,
    progress: Progress,
    *,
    source: Dataset | None = None,
    write_rows: Callable[[RecordSpool, WriteOptions], Written] | None = None,
    on_row: Callable[[RecordSpool], None] = lambda _: None,
    stop_files: Sequence[Path] = (),
    on_start: Callable[[RequestRunner], None] = lambda _: None,
    has_new_rows: Callable[[], bool] = lambda: True,
    shown_rows: Callable[[Record], Iterable[Record]] = lambda record: [record],
) -> SynthesisResult:
    """Run a workload and write its rows to `output`, or hand them to `write_rows`.

    `source` is the dataset that the items come from. It and the output are checked before the first
    request, so that nothing is paid for which could not be written. If `write_rows` writes other rows
    than the workload's records, `shown_rows` gives those that a trial or a running job shows for each record.
    `has_new_rows` is for a workload that also copies rows, which alone are not worth writing.
    """
    if options.plan_only:
        return _estimate(workload)
    write_options = options.write_options(output)
    check_target(source, output, write_options)
    if source is not None and not options.allow_loss:
        require_readable(source, progress)
    if options.trial:
        workload = _limit_to_trial(workload, options.trial)
    if progress.on_partial:
        progress = replace(progress, on_partial=partial(_show_partial, progress, shown_rows))

    with (
        resumable_runner(workload, options, output, progress, stop_files) as runner,
        closing(RecordSpool()) as spool,
    ):
        on_start(runner)
        with stop_on_signals(runner):
            for record in chain.from_iterable(runner.rows()):
                spool.add(record)
                on_row(spool)
        if not spool.rows or not has_new_rows():
            _finish(runner, options, is_written=False)
            raise no_rows_error(runner, advice=_resume_advice(runner, is_written=False))
        if options.trial:
            written = _show_trial(chain.from_iterable(map(shown_rows, spool)))
        elif write_rows:
            written = write_rows(spool, write_options)
        else:
            written = write(None, {output: of_lines(spool.lines())}, write_options)
        _finish(runner, options, is_written=written.passed)
    return _report(runner, written)


def _finish(runner: RequestRunner, options: SynthesisOptions, *, is_written: bool) -> None:
    if options.trial:
        runner.checkpoint.finish_trial()
    elif not runner.stopped:
        runner.checkpoint.finish(is_written=is_written)


def _resume_advice(runner: RequestRunner, *, is_written: bool) -> str:
    """What running the job again would do with its replies, if there is a reason to run it again."""
    resume = option_name("resume", True)
    if not is_written and not len(runner.checkpoint):
        return ""
    if runner.stopped:
        return f"Continue with {resume}."
    if not is_written:
        return (
            f"The replies are saved in {runner.checkpoint.path}, and {resume} reuses them. "
            "To sample new ones, delete that file."
        )
    if UNANSWERED & runner.failures.keys():
        return f"To retry the requests that got no reply, use {resume}."
    return ""


def resumable_runner(
    workload: Workload[Any],
    options: SynthesisOptions,
    output: Path,
    progress: Progress,
    stop_files: Sequence[Path] = (),
) -> RequestRunner:
    """A runner whose checkpoint and stop file are beside the output, unless the options name others."""
    for client in workload.clients:
        client.check_key()
    note_writer(workload.clients[0].label)  # Any other is a judge.
    path = options.checkpoint_path(output)
    if path.resolve() == output.resolve():
        raise InputError(
            f"The checkpoint and the output are the same file. Name another with {option_name('checkpoint')}."
        )
    models = [client.identity for client in workload.clients]
    settings = options.settings_to_resume() | dict(workload.inputs) | {"models": models}
    checkpoint = ReplyCheckpoint(
        path, settings, resume=options.resume, force=options.force, is_trial=bool(options.trial)
    )
    default_stop_file = output.with_name(f"{output.name}.stop")
    if options.resume:
        default_stop_file.unlink(missing_ok=True)
    stop_files = [options.stop_file or default_stop_file, *stop_files]
    return RequestRunner(workload, options, checkpoint, stop_files, progress)


def no_rows_error(runner: RequestRunner, advice: str = "") -> SoupError:
    """The error for a runner that kept no row, with its commonest failures and reasons to leave a row out."""
    sentences = ["No rows were generated, so nothing was written."]
    if runner.stopped:
        sentences.append(runner.stopped.reason)
    failures = [finding for finding in runner.findings() if finding.check != "left_out"]
    left_out = [finding for finding in runner.findings() if finding.check == "left_out"]
    sentences += [f"{finding.message.rstrip('.')}." for finding in (*failures[:2], *left_out[:2])]
    error = SoupError(" ".join([*sentences, advice]).strip())
    if runner.stopped and runner.stopped.exit_code:
        error.exit_code = runner.stopped.exit_code
    return error


def _estimate(workload: Workload[Item]) -> SynthesisResult:
    requests = workload.requests or workload.total
    provider = workload.clients[0].provider.name
    return SynthesisResult(
        rows=workload.target or workload.total,
        summary=f"This would send about {count(requests, 'request')} to {provider}. None was sent.",
        requests=requests,
    )


def _limit_to_trial(workload: Workload[Item], rows: int) -> Workload[Item]:
    items = min(workload.total, rows * _MAX_ITEMS_PER_TRIAL_ROW)
    target = min(rows, workload.target or rows)
    return replace(workload, items=islice(workload.items, items), total=items, target=target)


def _show_partial(
    progress: Progress, shown_rows: Callable[[Record], Iterable[Record]], record: Record
) -> None:
    for row in shown_rows(record):
        progress.partial(row)


def _show_trial(rows: Iterable[Record]) -> Written:
    return Written(
        rows=0,
        summary=f"This was a trial. Run it with {option_name('resume', True)} to reuse these replies.",
        exhibits=[Row.of(record, number) for number, record in enumerate(rows, 1)],
        written=0,
        output=None,
    )


def _report(runner: RequestRunner, written: Written) -> SynthesisResult:
    failed = runner.failures.total()
    reused = runner.checkpoint.reused
    target = runner.workload.target
    sentences = []
    if runner.stopped:
        sentences.append(runner.stopped.reason)
    if failed:
        sentences.append(f"{failed:,} of {count(runner.requests + reused, 'request')} failed.")
    if target and runner.kept < target:
        sentences.append(f"Only {runner.kept:,} of the {target:,} rows were generated.")
    sentences.append(written.summary)
    if advice := _resume_advice(runner, is_written=written.passed):
        sentences.append(advice)
    return SynthesisResult(
        rows=runner.done,
        summary=" ".join(sentences),
        findings=[*runner.findings(), *written.findings],
        exhibits=written.exhibits,
        passed=written.passed,
        kept=runner.kept,
        failed=failed,
        requests=runner.requests,
        reused=reused or None,
        tokens=runner.checkpoint.usage_of_run._asdict(),
        output=written.output,
        stopped=runner.stopped,
    )
