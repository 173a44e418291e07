"""The `data answer` command: a teacher model replies to each prompt, with optional rejection sampling."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from soup_tui.engine.command.operation import Operation
from soup_tui.engine.core.output_guard import claim
from soup_tui.engine.core.progress import Progress
from soup_tui.engine.core.record_spool import RecordSpool
from soup_tui.engine.core.records import Record, decode
from soup_tui.engine.core.text import count
from soup_tui.engine.data.columns import column_name, save_column
from soup_tui.engine.data.dataset import Dataset
from soup_tui.engine.data.output import WriteOptions, Written, beside, check_target, write
from soup_tui.engine.data.output_chunks import Piece, of_lines
from soup_tui.engine.inference.client import Client
from soup_tui.engine.inference.request_runner import Workload
from soup_tui.engine.synthesis import provenance_fields
from soup_tui.engine.synthesis.answer_options import AnswerOptions
from soup_tui.engine.synthesis.answer_plan import AnswerPlan
from soup_tui.engine.synthesis.answering import PAIRS, ROWS, Answerer, lines_of
from soup_tui.engine.synthesis.running import SynthesisResult, synthesize
from soup_tui.engine.synthesis.teacher import Teacher


@dataclass(frozen=True, kw_only=True)
class AnswerResult(SynthesisResult):
    """`kept` counts the rows written. `pass_rate` is the mean over the prompts that were graded."""

    pairs: int | None = None
    pass_rate: float | None = None
    # The input's saved column of pass rates.
    column: str | None = None


class _Outputs:
    """Writes the rows and the pairs as one set of files, and counts each."""

    def __init__(self, data: Dataset, rows_file: Path, pairs_file: Path | None) -> None:
        self._data = data
        self._files = {ROWS: rows_file} | ({PAIRS: pairs_file} if pairs_file else {})
        self.counts = Counter[str]()

    def write(self, outcomes: RecordSpool, options: WriteOptions) -> Written:
        pieces = {path: self._pieces(outcomes, key) for key, path in self._files.items()}
        # Given the dataset, a Parquet output keeps the types of its columns.
        written = write(self._data, pieces, options)
        if not written.passed:
            self.counts.clear()
            return written
        return replace(written, output=str(self._files[ROWS]))

    def _pieces(self, outcomes: RecordSpool, key: str) -> Iterator[Piece]:
        for lines, tally in of_lines(lines_of(outcomes, key)):
            self.counts[key] += len(lines)
            yield lines, tally


def _shown_rows(outcome: Record) -> list[Record]:
    return list(map(decode, lines_of([outcome], ROWS)))[:1]


def _with_pass_rates(result: AnswerResult, rates: NDArray[np.float64], column: str | None) -> AnswerResult:
    graded = rates[~np.isnan(rates)]
    summary = (
        f"{result.summary} The pass rate is {graded.mean():.0%}, and {np.count_nonzero(graded):,} "
        f"of {count(len(graded), 'prompt')} passed at least once."
    )
    if column and not graded.all():
        summary += f' Find the others in the input with the filter "{column} = 0".'
    return replace(result, summary=summary, pass_rate=float(graded.mean()), column=column)


@Operation
def answer(data: Dataset, options: AnswerOptions, progress: Progress) -> AnswerResult:
    """The teacher gets each conversation whole, with its system prompt and tools. A reply that a row has
    already is never sent: it is the reference that the metric compares with.
    """
    output = options.output or beside(data, "_answered")
    write_options = options.write_options(output)
    claim(output, options.emit_pairs, force=write_options.force or options.plan_only)
    if options.emit_pairs:
        check_target(data, options.emit_pairs, replace(write_options, force=True))
    provenance_fields.require_storable(provenance_fields.ANSWER, options, output, options.emit_pairs)
    column = column_name(options.column) if options.keep_if and not options.trial else None

    teacher = Teacher(Client(options, options), keep_refusals=options.keep_refusals)
    plan = AnswerPlan(data, options, teacher, progress)
    answerer = Answerer(data, options, teacher, plan)
    # A trial is there to show the teacher's replies, and an estimate to count them.
    with_copies = not options.is_quick
    workload = Workload(
        items=plan.prompts(with_copies=with_copies),
        total=plan.asked + (plan.copied if with_copies else 0),
        work=answerer.sample,
        rejection_reason=answerer.select,
        clients=[teacher.client],
        requests=plan.asked * options.n,
        seed=options.seed,
        key=answerer.occurrence,
    )
    outputs = _Outputs(data, output, options.emit_pairs)
    try:
        synthesis = synthesize(
            workload,
            options,
            output,
            progress,
            source=data,
            write_rows=outputs.write,
            on_start=teacher.attach,
            has_new_rows=lambda: answerer.has_new_rows,
            shown_rows=_shown_rows,
        )
    finally:
        # The pass rates are worth having even if no reply passed, and so nothing was written.
        graded = np.flatnonzero(~np.isnan(answerer.pass_rates))
        if column and len(graded):
            save_column(data, column, graded, answerer.pass_rates[graded])

    findings = [
        *answerer.findings(),
        # The answerer reports the same rows, with their numbers.
        *(finding for finding in synthesis.findings if finding.check != "left_out"),
        *teacher.findings(),
        *(plan.grader.findings() if plan.grader else []),
        *plan.findings(),
    ]
    result = replace(AnswerResult(**vars(synthesis)), findings=findings)
    if not options.is_quick:
        pairs = outputs.counts[PAIRS] if options.emit_pairs else None
        result = replace(result, rows=len(data), kept=outputs.counts[ROWS], pairs=pairs)
    elif len(graded):
        result = replace(result, kept=int(np.count_nonzero(answerer.pass_rates[graded])))
    return _with_pass_rates(result, answerer.pass_rates, column) if len(graded) else result
