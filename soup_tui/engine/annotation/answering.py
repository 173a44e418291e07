"""Turns a reviewer's answers about a row into decisions."""

from collections.abc import Sequence

from msgspec.structs import replace

from soup_tui.engine.annotation.form import Field, Values, as_sheet, values_in
from soup_tui.engine.core.answer_sheet import AnswerSheet
from soup_tui.engine.core.decision import Change, Proposal, Verb
from soup_tui.engine.data.derived_columns import VERDICT
from soup_tui.engine.data.proposals import propose_verdict
from soup_tui.engine.data.row import Row
from soup_tui.engine.data.row_review import RowReview


def own_values(review: RowReview, reviewer: str) -> Values:
    """Return what a reviewer has answered on a row so far."""
    answers = tuple(review.answers.get(reviewer, {}).values())
    return values_in(AnswerSheet(review.verdicts.get(reviewer, ""), answers))


def unanswered(fields: Sequence[Field], values: Values) -> list[Field]:
    return [field for field in fields if field.question.required and field.column not in values]


def propose_answers(
    row: Row, fields: Sequence[Field], values: Values, *, finishes: bool, settles: bool = False
) -> Proposal:
    """Propose a reviewer's values for some of a row's fields. With `finishes`, the row is then reviewed."""
    sheet = as_sheet(fields, values)
    # A verdict may be given even if the rubric asks for none.
    verdict = str(values.get(VERDICT, sheet.verdict))
    changes = list(propose_verdict(row, verdict, settles=settles).changes) if verdict else []
    # Even an empty sheet shows that the reviewer has begun on the rubric, and is not done with a verdict.
    changes.append(Change(row.number, Verb.ANSWER, replace(sheet, verdict="").to_json()))
    if finishes:
        changes.append(Change(row.number, Verb.FINISH))
    # The answers themselves stay out of the label, which other reviewers see in the history.
    return Proposal(f"answer row {row.number:,}: {', '.join(values) or 'done'}", changes)


def as_arguments(fields: Sequence[Field], values: Values) -> list[str]:
    """Return values as `data review-answer` takes them."""
    given = ((field.column, values[field.column]) for field in fields if field.column in values)
    return [
        f"{column}={','.join(value) or 'none' if isinstance(value, tuple) else value}"
        for column, value in given
    ]


def propose_confirming(row: Row, fields: Sequence[Field], suggestion: AnswerSheet, own: Values) -> Proposal:
    """Propose that a model's answers become the reviewer's, where they have not given their own."""
    values = {name: value for name, value in values_in(suggestion).items() if name not in own}
    if VERDICT in own:
        # A preference is a verdict too, and would replace theirs.
        values = {
            name: value
            for name, value in values.items()
            if name not in {each.column for each in fields if each.gives_verdict}
        }
    if all(field.question.type == "verdict" for field in fields) and VERDICT in values:
        answers = propose_verdict(row, suggestion.verdict)
    else:
        answers = propose_answers(row, fields, values, finishes=True)
    acceptance = Change(row.number, Verb.ACCEPT, suggestion.to_json())
    return Proposal(f"accept the suggestion on row {row.number:,}", [acceptance, *answers.changes])
