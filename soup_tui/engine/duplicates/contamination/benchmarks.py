"""Opens benchmarks, and reads their questions."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from soup_tui.engine.core.errors import InputError, SoupError, suggestion
from soup_tui.engine.core.records import Record
from soup_tui.engine.core.wording import option_name
from soup_tui.engine.data.dataset import Dataset, open_dataset
from soup_tui.engine.data.row import Row
from soup_tui.engine.duplicates.rule import field_text
from soup_tui.engine.formats.column_mapping import lookup
from soup_tui.engine.formats.example import Role

# The Hub name and config of each benchmark.
BENCHMARKS = {
    "mmlu": ("cais/mmlu", "all"),
    "gsm8k": ("openai/gsm8k", "main"),
    "humaneval": ("openai/openai_humaneval", None),
}
_QUESTION_FIELDS = ("question", "prompt", "problem", "query", "column_1")
_CHOICES_FIELDS = ("choices", "options")
_CHOICE_COLUMNS = "ABCDEFGHIJ"
_CHOICE_LABEL = re.compile(r"^\(?[A-J](?:\)|\. )")
_LETTER_OR_DIGIT = re.compile(r"[^\W_]")


class Question(NamedTuple):
    """A benchmark's question, with its choices if it is a multiple-choice question."""

    benchmark: str
    row: int
    text: str
    choices: tuple[str, ...]


def open_benchmark(name: str) -> Dataset:
    """Opens the test split of one of BENCHMARKS from the Hub."""
    if name.lower() not in BENCHMARKS:
        raise InputError(
            f"There is no benchmark {name} among {', '.join(BENCHMARKS)}{suggestion(name, BENCHMARKS)} "
            f"For any other test set, use {option_name('benchmark_file')}."
        )
    hub_name, subset = BENCHMARKS[name.lower()]
    try:
        return open_dataset(hub_name, subset=subset, split="test", raw=True)
    except SoupError as error:
        raise SoupError(
            f"The benchmark {name} cannot be loaded, so nothing was checked: "
            f"{error} Give a local copy with {option_name('benchmark_file')}."
        ) from error


def read_questions(data: Dataset, name: str, field: str | None) -> Iterator[Question]:
    """Yields the questions of the benchmark `name`, from `field` or from wherever they are detected."""
    for row in data.rows():
        if row.record is None:
            raise InputError(
                f"Row {row.number:,} of the benchmark {name} cannot be read: {row.issues[0].reason}. "
                "Fix or remove that row."
            )
        text = _question_text(row, field)
        if text is None:
            raise InputError(
                f"Row {row.number:,} of the benchmark {name} has no question. "
                f"Name the field that holds it with {option_name('benchmark_field')}."
            )
        if _LETTER_OR_DIGIT.search(text):
            yield Question(name, row.number, text, _choices(row.record))


def _question_text(row: Row, field: str | None) -> str | None:
    if field:
        value = lookup(row.record, field)
        return None if value is None else field_text(value)
    if row.reader.format:
        return _first_text(row) or _named_question(row)
    # Without a format, reading an example means detecting one for each row, which is slow.
    return _named_question(row) or _first_text(row)


def _first_text(row: Row) -> str | None:
    if row.example is None:
        return None
    return row.example.text_of(Role.USER) or row.example.text_of(Role.ASSISTANT) or None


def _named_question(row: Row) -> str | None:
    if row.record and isinstance(row.record.get("column_1"), str):
        return field_text(row.record["column_1"])
    values = (lookup(row.record, name) for name in _QUESTION_FIELDS)
    return next((field_text(value) for value in values if value is not None), None)


def _choices(record: Record) -> tuple[str, ...]:
    choices: object
    # MMLU's CSV files have no header. Their columns are the question, the choices and the answer.
    if "column_5" in record:
        choices = list(record.values())[1:-1]
    elif "A" in record and "B" in record:
        choices = [record[name] for name in _CHOICE_COLUMNS if name in record]
    else:
        choices = next(filter(None, (lookup(record, name) for name in _CHOICES_FIELDS)), None)
    if isinstance(choices, dict):
        # ARC has parallel lists of labels and texts, and MedQA maps each label to its text.
        choices = choices.get("text") or list(choices.values())
    if not isinstance(choices, list):
        return ()
    texts = (_CHOICE_LABEL.sub("", field_text(choice)) for choice in choices if choice is not None)
    return tuple(filter(_LETTER_OR_DIGIT.search, texts))
