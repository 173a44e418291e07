"""`data review-status`: the state of a review, for whoever leads it."""

from dataclasses import dataclass, field

from soup_tui.engine.annotation.rubric import rubric_of
from soup_tui.engine.annotation.status import ReviewStatus, status_of
from soup_tui.engine.command.operation import Operation
from soup_tui.engine.core.progress import Progress
from soup_tui.engine.core.records import Record
from soup_tui.engine.core.result import Result
from soup_tui.engine.core.text import count
from soup_tui.engine.data.dataset import Dataset
from soup_tui.engine.data.disputes import disputes


@dataclass(frozen=True, kw_only=True)
class ReviewStatusOptions:
    pass


@dataclass(frozen=True, kw_only=True)
class ReviewStatusResult(Result):
    status: ReviewStatus = field(repr=False)
    rubric: str | None = None

    def to_json(self) -> Record:
        return super().to_json() | self.status.to_json()


def progress_summary(status: ReviewStatus) -> str:
    return f"{status.reviewed:,} of {count(status.rows, 'row')} have been reviewed."


@Operation
def review_status(data: Dataset, options: ReviewStatusOptions, progress: Progress) -> ReviewStatusResult:
    """Agreement on each question is Krippendorff's alpha. A model's suggestions are compared with the
    people's answers, for each level of its confidence.
    """
    rubric = rubric_of(data)
    data.load(progress)
    status = status_of(data)
    return ReviewStatusResult(
        rows=status.rows,
        summary=progress_summary(status),
        findings=disputes(data),
        exhibits=[status],
        status=status,
        rubric=", ".join(question.name for question in rubric) or None,
    )
