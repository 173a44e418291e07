"""`blind-review`: prepares a run's replies for people to compare, and turns their verdicts into results."""

import shlex
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from soup_tui.engine.command.operation import Operation
from soup_tui.engine.core.errors import InputError
from soup_tui.engine.core.findings import Finding, Severity, Tally
from soup_tui.engine.core.options import option
from soup_tui.engine.core.progress import Progress
from soup_tui.engine.core.records import Record
from soup_tui.engine.core.result import Result
from soup_tui.engine.core.text import count
from soup_tui.engine.data.dataset import Dataset
from soup_tui.engine.data.output import WriteOptions, Written, write
from soup_tui.engine.data.output_chunks import at_positions
from soup_tui.engine.data.row import Row
from soup_tui.engine.evaluation.blind_review import BlindReview, WinRate
from soup_tui.engine.evaluation.commands.evaluate import evaluate, latest_or_default
from soup_tui.engine.storage.file_types import Line
from soup_tui.engine.training.runs.run import Run

_SPENT = "a model that trains on these pairs has seen the evaluated prompts, and will score too well on them"


@dataclass(frozen=True, kw_only=True)
class BlindReviewOptions:
    run: str = option("The run: its name, its folder or one of its checkpoints.", positional=True)
    output: Path | None = option(
        "Write the pairs that have a winner to this file, for task: dpo.", None, short="-o", role="output"
    )
    force: bool = option("Replace that file if it exists.", False, short="-f", purpose="overwrite")


@dataclass(frozen=True, kw_only=True)
class BlindReviewResult(Result):
    """`file` has the `pairs` of replies that differ.

    `win_rate` is the tuned model's, among the `reviewed`.
    """

    file: str
    pairs: int
    reviewed: int
    output: str | None
    win_rate: WinRate | None = field(repr=False)

    def to_json(self) -> Record:
        rate = self.win_rate
        low, high = (rate and rate.interval) or (None, None)
        return super().to_json() | {"win_rate": rate and rate.comparison.tuned, "low": low, "high": high}


def _trainable_row(row: Row, tally: Tally) -> list[Line]:
    if not row.usable:
        tally.leave_out(row.number, [issue for issue in row.issues if issue.blocking])
        return []
    tally.add(row.number, ())
    return [(row.number, row.raw)]


def _write_pairs(data: Dataset, path: Path, progress: Progress, *, force: bool) -> Written:
    """The curated view has each winner as chosen, and neither ties nor disagreements."""
    data.load(progress)
    decided = np.setdiff1d(data.journal.judged, data.journal.dropped)
    if not len(decided):
        raise InputError("No pair has a winner yet. Review some first.")
    pieces = at_positions(data, decided, progress, _trainable_row)
    return write(None, {path: pieces}, WriteOptions(force=force, allow_loss=True))


@Operation
def blind_review(options: BlindReviewOptions, progress: Progress) -> BlindReviewResult:
    """The replies are those of the run's latest evaluation, apart from any that both models share. They are
    written once as pairs, in a random order and with no model's name. Judge them on the Evaluate screen or
    with `data review`, and run this again for the win rate.
    """
    evaluation = evaluate.run(None, latest_or_default(options.run), progress)
    review = BlindReview(Run(evaluation.run), evaluation.scorecard)
    data = review.open()
    win_rate = review.win_rate()
    reviewed = len(win_rate.wins) if win_rate else 0
    sentences = []
    if win_rate:
        sentences.append(
            f"In {count(reviewed, 'pair')} of replies that differ, the win rate of {evaluation.tuned} "
            f"against {evaluation.base} is {win_rate.describe()}."
        )
    if reviewed < len(review):
        command = f"soup-tui data review {shlex.quote(str(review.path))}"
        sentences.append(f"To review the {count(len(review) - reviewed, 'open pair')}: {command}")

    findings = []
    if options.output:
        written = _write_pairs(data, options.output, progress, force=options.force)
        advice = "evaluate that model on other rows"
        findings = [Finding("spent_rows", Severity.MINOR, _SPENT, advice=advice), *written.findings]
        sentences.insert(0, written.summary)
    return BlindReviewResult(
        rows=evaluation.rows,
        summary=" ".join(sentences),
        findings=findings,
        file=str(review.path),
        pairs=len(review),
        reviewed=reviewed,
        output=str(options.output) if options.output else None,
        win_rate=win_rate,
    )
