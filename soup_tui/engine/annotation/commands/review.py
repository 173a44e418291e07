"""`data review` without its screen: how far the review has got, the agreement, and a sample of rows."""

from dataclasses import dataclass, field

from soup_tui.engine.annotation.agreement import Agreement
from soup_tui.engine.annotation.commands.review_status import progress_summary
from soup_tui.engine.annotation.status import status_of
from soup_tui.engine.command.operation import Operation
from soup_tui.engine.core.options import option
from soup_tui.engine.core.progress import Progress
from soup_tui.engine.core.records import Record
from soup_tui.engine.core.result import Result
from soup_tui.engine.data.dataset import Dataset
from soup_tui.engine.data.disputes import disputes
from soup_tui.engine.data.row import Row

_DEFAULT_SAMPLE = 10


@dataclass(frozen=True, kw_only=True)
class ReviewOptions:
    sample: int | None = option(
        f"Print this many rows, rather than open the screen; by default, {_DEFAULT_SAMPLE}.", None, minimum=0
    )


@dataclass(frozen=True, kw_only=True)
class ReviewResult(Result):
    reviewed: int
    reviewers: dict[str, int]
    agreement: list[Agreement] = field(repr=False)

    def to_json(self) -> Record:
        sample = [{"row": row.number, "record": row.record} for row in self.exhibits if isinstance(row, Row)]
        return super().to_json() | {
            "agreement": [pair._asdict() for pair in self.agreement],
            "sample": sample,
        }


@Operation
def review(data: Dataset, options: ReviewOptions, progress: Progress) -> ReviewResult:
    data.require_format()
    data.load(progress)
    status = status_of(data)
    sample_size = _DEFAULT_SAMPLE if options.sample is None else options.sample
    return ReviewResult(
        rows=len(data.index),
        summary=progress_summary(status),
        findings=disputes(data),
        exhibits=[*data.evenly(sample_size), status],
        reviewed=status.reviewed,
        reviewers={each.name: each.reviewed for each in status.reviewers if each.reviewed},
        agreement=status.pairs,
    )
