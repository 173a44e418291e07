"""Shows the state of a review as tables: its reviewers, their agreement, and each model's record."""

from collections.abc import Sequence

from soup_tui.display.document import GAP, Block, Document, Span, Tone, line
from soup_tui.display.tables import table
from soup_tui.engine.annotation.agreement import Agreement, QuestionAgreement
from soup_tui.engine.annotation.status import ModelStatus, ReviewerStatus, ReviewStatus
from soup_tui.engine.core.text import count

# Krippendorff's own guidance: rely on 0.8 or more, and draw only tentative conclusions from 0.667.
_RELIABLE_ALPHA = 0.8
_TENTATIVE_ALPHA = 0.667
_MIN_ITEMS = 10
_NOTHING = "–"


def _table(headings: Sequence[str], rows: Sequence[Sequence[str | Span]], align: str) -> Document:
    cells = [[(cell, Tone.PLAIN) if isinstance(cell, str) else cell for cell in row] for row in rows]
    return table([[(heading, Tone.DIM) for heading in headings], *cells], align) if rows else []


def _share(part: int, whole: int) -> str:
    return f"{part / whole:.0%} of {whole:,}" if whole else _NOTHING


def _reviewer_row(reviewer: ReviewerStatus) -> list[str]:
    return [
        reviewer.name,
        f"{reviewer.reviewed:,}",
        f"{reviewer.assigned - reviewer.open:,} of {reviewer.assigned:,}" if reviewer.assigned else _NOTHING,
        f"{reviewer.rows_per_hour:,.0f}" if reviewer.rows_per_hour else _NOTHING,
        _share(reviewer.gold_correct, reviewer.gold_answers),
    ]


def _reliability(alpha: float | None, items: int) -> Span:
    if items < _MIN_ITEMS:
        return "too few to tell", Tone.DIM
    if alpha is None:
        return "every answer is the same", Tone.DIM
    if alpha >= _RELIABLE_ALPHA:
        return "reliable", Tone.GOOD
    return ("tentative", Tone.WARN) if alpha >= _TENTATIVE_ALPHA else ("unreliable", Tone.BAD)


def _question_table(questions: Sequence[QuestionAgreement]) -> Document:
    rows = [
        (
            name,
            f"{items:,}",
            f"{share:.0%}",
            _NOTHING if alpha is None else f"{alpha:.2f}",
            _reliability(alpha, items),
        )
        for name, items, share, alpha in questions
    ]
    return _table(("question", "items", "same answer", "alpha", ""), rows, "<>>><")


def _show_pair(pair: Agreement) -> Block:
    kappa = "" if pair.kappa is None else f", kappa {pair.kappa:.2f}"
    return line(
        f"{pair.first} and {pair.second} agree on {pair.share:.0%} of {count(pair.rows, 'row')}{kappa}"
    )


def show_model_status(model: ModelStatus) -> Document:
    counts = [count(model.suggested, "suggestion")]
    if model.confirmed:
        counts.append(f"{model.confirmed:,} accepted one at a time")
    if model.accepted_in_bulk:
        counts.append(f"{model.accepted_in_bulk:,} accepted in bulk")
    bands = [
        (f"{band.min_confidence:g} or more", _share(band.agreeing, band.compared), f"{band.pending:,}")
        for band in model.bands
    ]
    questions = _question_table(model.questions) or [
        line("People have reviewed none of its rows yet.", Tone.DIM)
    ]
    return [
        line(f"The model {model.name} against the people", Tone.BOLD),
        line(", ".join(counts), Tone.DIM),
        *questions,
        GAP,
        *_table(("confidence", "people agree on", "not reviewed"), bands, "<>>"),
    ]


def show_review_status(status: ReviewStatus) -> Document:
    headings = "reviewer", "reviewed", "of assigned", "rows/hour", "known answers right"
    agreement = [*_question_table(status.questions), *map(_show_pair, status.pairs)]
    sections = [
        _table(headings, list(map(_reviewer_row, status.reviewers)), "<>>>>"),
        [line("Agreement among reviewers", Tone.BOLD), *agreement] if agreement else [],
        *map(show_model_status, status.models),
    ]
    return [block for section in sections if section for block in (GAP, *section)][1:]
