"""The result of a command that gives each row a score."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from soup_tui.engine.core.findings import Finding
from soup_tui.engine.core.result import Result
from soup_tui.engine.data.columns import Ranking
from soup_tui.engine.data.dataset import Dataset
from soup_tui.engine.data.output import Written
from soup_tui.engine.quality.measuring import Measured

_WORST_ROWS_SHOWN = 5


@dataclass(frozen=True, kw_only=True)
class ScoreResult(Result):
    """Scores for each row. They are also kept as a `column`, for filters, sorting and Review's queues."""

    method: str
    mean: float | None
    column: str
    output: str | None
    measured: Measured = field(repr=False)

    def to_json(self) -> dict[str, object]:
        return super().to_json() | {"values": self.measured.to_json(self.column)}


def save_and_report(
    data: Dataset,
    measured: Measured,
    written: Written,
    *,
    column: str,
    method: str,
    summary: str,
    findings: Sequence[Finding] = (),
    high_is_bad: bool = False,
    passed: bool = True,
) -> ScoreResult:
    """Save the scores as a column, and return a result that shows the worst rows."""
    measured.save(data, column)
    is_scored = np.isfinite(measured.values)
    scores = measured.values[is_scored]
    numbers = measured.numbers[is_scored]
    worst = np.argsort(-scores if high_is_bad else scores, kind="stable")[:_WORST_ROWS_SHOWN]
    ranking = Ranking(column, [(float(scores[index]), data.row(int(numbers[index]))) for index in worst])
    return ScoreResult(
        rows=len(measured.values),
        summary=summary + written.summary,
        findings=[*findings, *written.findings],
        exhibits=[ranking],
        passed=passed and written.passed,
        method=method,
        mean=float(scores.mean()) if len(scores) else None,
        column=column,
        output=written.output,
        measured=measured,
    )
