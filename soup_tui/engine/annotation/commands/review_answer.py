"""`data review-answer`: saves a reviewer's answers to the rubric, as the Review screen does."""

from dataclasses import dataclass

from soup_tui.engine.annotation.answering import own_values, propose_answers, unanswered
from soup_tui.engine.annotation.form import Field, Values, expected, fields_for, parse_value
from soup_tui.engine.annotation.rubric import rubric_of
from soup_tui.engine.command.operation import Operation
from soup_tui.engine.core.decision import Change, Proposal
from soup_tui.engine.core.errors import InputError
from soup_tui.engine.core.options import option
from soup_tui.engine.core.progress import Progress
from soup_tui.engine.core.result import Result, show_names
from soup_tui.engine.core.text import count
from soup_tui.engine.core.wording import option_name
from soup_tui.engine.data.dataset import Dataset
from soup_tui.engine.data.proposals import as_in_source
from soup_tui.engine.data.row_review import RowReview


@dataclass(frozen=True, kw_only=True)
class ReviewAnswerOptions:
    rows: tuple[int, ...] = option("Row numbers, with commas between them.", minimum=1, purpose="row_numbers")
    answers: tuple[str, ...] = option("The answers as COLUMN=VALUE, such as helpful=4,safe=yes.", pairs=True)


def _parse(answers: tuple[str, ...], fields: list[Field], number: int) -> Values:
    by_column = {field.column: field for field in fields}
    values = {}
    for answer in answers:
        name, has_value, given = answer.partition("=")
        column = name.strip().lower()
        if not has_value or column not in by_column:
            raise InputError(
                f"Give {option_name('answers')} as COLUMN=VALUE. "
                f"The columns of row {number:,} are: {', '.join(by_column) or 'none'}."
            )
        value = parse_value(by_column[column], given)
        if value is None:
            raise InputError(f"The answer to {column} is {expected(by_column[column])}, not {given.strip()}.")
        values[column] = value
    return values


@Operation
def review_answer(data: Dataset, options: ReviewAnswerOptions, progress: Progress) -> Result:
    """A row counts as reviewed once its required questions are answered. Chosen and rejected are the sides
    that the source file has.
    """
    rubric = rubric_of(data)
    if not rubric:
        raise InputError(f"{data.name} has no rubric. Write its questions in RUBRIC.yaml, beside it.")
    changes: list[Change] = []
    missing: dict[str, None] = {}
    numbers = list(dict.fromkeys(options.rows))
    for number in numbers:
        row = data.row(number)
        example = as_in_source(row)
        fields = fields_for(rubric, example) if example else []
        values = _parse(options.answers, fields, number)
        earlier = own_values(RowReview.of(data.journal.decisions(row.position)), data.journal.author)
        open_fields = unanswered(fields, earlier | values)
        missing |= dict.fromkeys(field.column for field in open_fields)
        changes += propose_answers(row, fields, values, finishes=not open_fields).changes
    data.apply(Proposal(f"answer {count(len(numbers), 'row')}", changes), progress)
    summary = f"Saved the answers on {count(len(numbers), 'row')}."
    if missing:
        summary += f" Still to answer: {show_names(list(missing))}."
    return Result(rows=len(numbers), summary=summary)
