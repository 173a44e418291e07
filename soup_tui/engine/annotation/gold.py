"""Finds the rows whose right answers are known: from a field of the data, or from a trusted reviewer."""

from collections.abc import Sequence
from functools import partial

from msgspec.structs import replace

from soup_tui.engine.annotation.form import as_sheet, expected, fields_for, parse_value
from soup_tui.engine.annotation.rubric import VERDICT_ONLY, Rubric
from soup_tui.engine.core.answer_sheet import AnswerSheet
from soup_tui.engine.core.decision import Verb
from soup_tui.engine.core.errors import InputError, suggestion
from soup_tui.engine.core.progress import Progress
from soup_tui.engine.core.text import clip
from soup_tui.engine.core.wording import option_name
from soup_tui.engine.data.dataset import Dataset
from soup_tui.engine.data.derived_columns import VERDICT
from soup_tui.engine.data.proposals import as_in_source
from soup_tui.engine.data.review_columns import reviews_of
from soup_tui.engine.data.row import Batch, Row
from soup_tui.engine.formats.column_mapping import lookup

_MAX_VALUE_CHARACTERS = 40


def gold_from_reviewer(data: Dataset, reviewer: str) -> dict[int, AnswerSheet]:
    """Return, by position, the answers on each row that this reviewer has completed."""
    completed = data.journal.reviews.completed(reviewer).tolist()
    if not completed:
        known = [name for name in data.journal.authors() if len(data.journal.reviews.completed(name))]
        raise InputError(f"{reviewer} has reviewed no row of {data.name}{suggestion(reviewer, known)}")
    reviews = reviews_of(data.journal, Verb.JUDGE, Verb.RULE, Verb.ANSWER)
    sheets = {}
    for position in completed:
        review = reviews[position]
        answers = tuple(each for each in review.answers.get(reviewer, {}).values() if each.type != "text")
        verdict = review.ruling or review.verdicts.get(reviewer, "")
        sheets[position] = AnswerSheet(verdict, answers, source=reviewer)
    return sheets


def gold_from_fields(
    data: Dataset, rubric: Rubric, given: Sequence[str], progress: Progress
) -> dict[int, AnswerSheet]:
    """Return, by position, the answers that the rows' own fields hold. Each is given as [QUESTION=]FIELD."""
    sources = {}
    for text in given:
        question, _, name = text.rpartition("=")
        sources[question.strip().lower() or VERDICT] = name.strip()
    questions = rubric if any(each.type == "verdict" for each in rubric) else (*rubric, *VERDICT_ONLY)
    # A pair's verdict is asked for on its own only where there is no preference.
    questions = tuple(each for each in questions if each.type != "preference")
    sheets: dict[int, AnswerSheet] = {}
    for found in data.map(partial(_read_batch, questions, sources), "reading known answers", progress):
        sheets |= found
    if not sheets:
        name = next(iter(sources.values()))
        raise InputError(f"No row has a known answer in the field {name}{suggestion(name, data.columns)}")
    return sheets


def _read_batch(rubric: Rubric, sources: dict[str, str], batch: Batch) -> dict[int, AnswerSheet]:
    sheets = {row.position: _read_row(rubric, sources, row) for row in batch.with_dropped()}
    return {position: sheet for position, sheet in sheets.items() if sheet}


def _read_row(rubric: Rubric, sources: dict[str, str], row: Row) -> AnswerSheet | None:
    cells = {column: lookup(row.record, name) for column, name in sources.items()}
    cells = {column: cell for column, cell in cells.items() if cell not in (None, "")}
    example = as_in_source(row) if cells else None
    if not example:
        return None
    fields = {field.column: field for field in fields_for(rubric, example)}
    values = {}
    for column, cell in cells.items():
        if column not in fields:
            raise InputError(
                f"Row {row.number:,} has no question {column}. "
                f"Give {option_name('gold_field')} as QUESTION=FIELD, with one of: {', '.join(fields)}."
            )
        value = parse_value(fields[column], cell)
        if value is None:
            raise InputError(
                f"In row {row.number:,}, {sources[column]} is “{clip(str(cell), _MAX_VALUE_CHARACTERS)}”, "
                f"but the answer to {column} is {expected(fields[column])}."
            )
        values[column] = value
    return replace(as_sheet(fields.values(), values), fields=tuple(sources.values()))
