"""The kinds of step that a transform is made of, and how several are chained."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial

from soup_tui.engine.core.findings import Issue, RowError
from soup_tui.engine.core.json_spelling import is_same_json
from soup_tui.engine.core.records import Record
from soup_tui.engine.data.bulk_batches import NOT_TRANSFORMED, TRANSFORM_WARNING, Outcome, refused, unreadable
from soup_tui.engine.data.conversion import converted
from soup_tui.engine.data.row import Batch, Row
from soup_tui.engine.formats.builtin import format_named
from soup_tui.engine.formats.example import Example, Kind
from soup_tui.engine.formats.fields import Fields
from soup_tui.engine.formats.reader import Reader
from soup_tui.engine.formats.record_editing import record_for
from soup_tui.engine.formats.turn_columns import MESSAGE_COLUMNS
from soup_tui.engine.formats.usability import issues_of
from soup_tui.engine.query.columns import Columns
from soup_tui.engine.transforms.columns import computed_values, set_columns

Step = Callable[[Batch, list[Row]], Iterable[Outcome]]
ExampleChange = Callable[[Example], Example]
RecordChange = Callable[[Record], Record]

# Making SFT rows is meant to leave these behind.
_INTENDED_LOSSES = ("the rejected reply", "the label")


def _each_row(change: Callable[[Row], Outcome | None], _: Batch, rows: list[Row]) -> Iterator[Outcome]:
    for row in rows:
        try:
            outcome = change(row)
        except RowError as error:
            outcome = refused(row, error)
        if outcome:
            yield outcome


def record_step(change: RecordChange) -> Step:
    return partial(_each_row, partial(_change_record, change))


def _change_record(change: RecordChange, row: Row) -> Outcome | None:
    if row.record is None:
        return unreadable(row)
    record = change(row.record)
    return None if is_same_json(record, row.record) else Outcome(row, [record])


def example_step(
    changes: Sequence[ExampleChange],
    *,
    split: Callable[[Example], list[Example]] | None = None,
    without_example: RecordChange | None = None,
) -> Step:
    """A step that changes each row's example. `without_example` is for the rows that are in no format."""
    return partial(_each_row, partial(_change_example, changes, split, without_example))


def _change_example(
    changes: Sequence[ExampleChange],
    split: Callable[[Example], list[Example]] | None,
    without_example: RecordChange | None,
    row: Row,
) -> Outcome | None:
    before = after = row.example
    if before is None or after is None:
        return _change_record(without_example, row) if without_example else unreadable(row)
    for change in changes:
        after = change(after)
    examples = split(after) if split else [after]
    if examples == [before]:
        return None
    assert row.record is not None
    records = [record_for(row.reader, row.record, before, example) for example in examples]
    return Outcome(row, records, _new_problems(before, examples))


def _new_problems(before: Example, examples: list[Example]) -> list[Issue]:
    """Warn of what a change breaks, as when it leaves a reply empty."""
    problems = [issue for example in examples for issue in issues_of(example)]
    if not problems:
        return []
    known = {issue.check for issue in issues_of(before)}
    return [
        Issue(TRANSFORM_WARNING, f"after this change, {issue.reason}", blocking=False)
        for issue in problems
        if issue.check not in known
    ]


def to_chat_step() -> Step:
    return partial(_each_row, _to_chat)


def _to_chat(row: Row) -> Outcome | None:
    example = row.example
    if example is None or row.record is None:
        return unreadable(row)
    if example.kind is Kind.CHAT and Fields(row.record).find(*MESSAGE_COLUMNS):
        return None
    if example.label is False:
        return Outcome(row, [])
    records, lost = converted(example, format_named("chatml"))
    if unintended := [name for name in lost if name not in _INTENDED_LOSSES]:
        raise RowError(NOT_TRANSFORMED, f"a chat would not hold {unintended[0]}")
    return Outcome(row, records)


def compute_step(name: str, expression: str, columns: Columns) -> Step:
    return partial(_compute, name, expression, columns)


def _compute(
    name: str, expression: str, columns: Columns, batch: Batch, rows: list[Row]
) -> Iterator[Outcome]:
    values = computed_values(expression, columns, batch, rows) if rows else ()
    for row, value in zip(rows, values, strict=True):
        yield from record_step(partial(set_columns, {name: value}))(batch, [row])


def chained(steps: Sequence[Step]) -> Step:
    return steps[0] if len(steps) == 1 else partial(_run_in_turn, steps)


def _run_in_turn(steps: Sequence[Step], batch: Batch, rows: list[Row]) -> Iterator[Outcome]:
    """Give each step the rows that the one before it made. A row that any step refuses is left as it was."""
    issues: dict[int, list[Issue]] = {row.position: [] for row in rows}
    current = rows
    for step in steps:
        made: dict[int, list[Row]] = {}
        for row, records, row_issues in step(batch, current):
            issues[row.position] += row_issues
            if records is not None:
                made[id(row)] = [_as_next_row(row, record) for record in records]
        current = [new for row in current for new in made.get(id(row), [row])]

    results: dict[int, list[Row]] = {row.position: [] for row in rows}
    for row in current:
        results[row.position].append(row)
    for row in rows:
        result = results[row.position]
        is_refused = any(issue.blocking for issue in issues[row.position])
        is_same = len(result) == 1 and (result[0] is row or repr(result[0].record) == repr(row.record))
        records = None if is_refused or is_same else [each.record or {} for each in result]
        if records is not None or issues[row.position]:
            yield Outcome(row, records, issues[row.position])


def _as_next_row(row: Row, record: Record) -> Row:
    """Read a record as its dataset does or, if a step has changed its format, in its new one."""
    changed = row.with_record(record)
    return changed if changed.example else row.with_record(record, Reader())
