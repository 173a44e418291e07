from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from soup_tui.engine.curation.decision import State
from soup_tui.engine.data.dataset import Dataset
from soup_tui.engine.data.row import Row
from soup_tui.engine.findings import Finding, Severity
from soup_tui.engine.operation import Operation
from soup_tui.engine.options import option
from soup_tui.engine.result import Result
from soup_tui.engine.reviewing.verdicts import Agreement, agreements, reviewers
from soup_tui.engine.text import count
from soup_tui.engine.work.progress import Progress


@dataclass(frozen=True, kw_only=True)
class ReviewOptions:
    sample: int | None = option(
        "Print this many rows, rather than open the screen; by default, 10.", None, least=0
    )


@dataclass(frozen=True, kw_only=True)
class ReviewResult(Result):
    reviewed: int
    reviewers: dict[str, int]
    agreement: list[Agreement] = field(repr=False)

    def to_json(self) -> dict[str, Any]:
        shown = [
            {"row": each.number, "record": each.record} for each in self.exhibits if isinstance(each, Row)
        ]
        return super().to_json() | {"agreement": [each._asdict() for each in self.agreement], "sample": shown}


def guidelines(data: Dataset) -> str:
    """NAME.guidelines.md or GUIDELINES.md beside the dataset."""
    home = data.source.parts[0].origin.home or Path(data.name)
    paths = (
        home.with_name(name) for name in (f"{home.name.partition('.')[0]}.guidelines.md", "GUIDELINES.md")
    )
    return next((path.read_text("utf-8-sig", "replace") for path in paths if path.is_file()), "")


def disputes(data: Dataset) -> list[Finding]:
    rows = [data.row_at(position).number for position in data.curation.ledger.where(State.DISPUTED).tolist()]
    message = f"{count(len(rows), 'row')}: reviewers disagree, so it is held out until one settles it"
    return [Finding("disagreement", Severity.MINOR, message, rows)] if rows else []


@Operation
def review(data: Dataset, options: ReviewOptions, progress: Progress) -> ReviewResult:
    """Open the Review screen or, without a terminal, print some rows and how the review stands."""
    data.require_format()
    data.load(progress)
    reviewed, agreed = len(data.curation.ledger.judged), agreements(data)
    return ReviewResult(
        rows=len(data.source),
        summary=f"{reviewed:,} of {count(len(data.source), 'row')} have been reviewed.",
        findings=disputes(data),
        exhibits=[*data.evenly(10 if options.sample is None else options.sample), *agreed],
        reviewed=reviewed,
        reviewers=reviewers(data),
        agreement=agreed,
    )
