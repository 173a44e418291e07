"""Shows a rubric's current question with its number keys, and a model's suggestion."""

from collections.abc import Collection, Sequence

from soup_tui.display.document import Block, Document, Styled, Tone, truncated
from soup_tui.engine.annotation.form import Field, Option, Values, values_in
from soup_tui.engine.core.answer_sheet import AnswerSheet, Value
from soup_tui.engine.core.text import clip

_MAX_TEXT_CHARACTERS = 40
_MAX_REASON_WIDTH = 150
_SUGGESTED = "◇"
# Keeps an option on one line with its key.
_NO_BREAK_SPACE = "\u00a0"


def _field_name(field: Field) -> str:
    name = field.question.name
    return f"{name} ({field.subject.name})" if field.subject.name else name


def describe_values(fields: Sequence[Field], values: Values) -> str:
    """Such as "helpful 4 · safe yes"."""
    given = (field for field in fields if field.column in values)
    return " · ".join(
        f"{_field_name(field)} {clip(field.label_of(values[field.column]), _MAX_TEXT_CHARACTERS)}"
        for field in given
    )


def _as_collection(value: Value | None) -> Collection[Value | None]:
    return value if isinstance(value, tuple) else [value]


def _show_option(option: Option, *, is_picked: bool, is_suggested: bool) -> Styled:
    # A rating of 10 is on the key 0.
    label = option.label if option.key == str(option.value) else option.label or str(option.value)
    text = f" {label}".rstrip().replace(" ", _NO_BREAK_SPACE)
    return [
        ("✓" if is_picked else "", Tone.GOOD),
        (f"[{option.key}]", Tone.KEY),
        (text, Tone.GOOD if is_picked else Tone.PLAIN),
        (_SUGGESTED if is_suggested else "", Tone.ACCENT),
        ("  ", Tone.PLAIN),
    ]


def show_question(field: Field, own: Value | None, suggestion: AnswerSheet | None) -> Document:
    """Show a question and its options, with marks on the reviewer's own answer and on the model's."""
    subject = [(f"▸ {field.subject.name}", Tone.CURRENT), (" ", Tone.PLAIN)] if field.subject.name else []
    suggested = values_in(suggestion).get(field.column) if suggestion else None
    options = [
        span
        for option in field.options
        if option.key
        for span in _show_option(
            option,
            is_picked=option.value in _as_collection(own),
            is_suggested=option.value in _as_collection(suggested),
        )
    ]
    if field.question.type == "text":
        enter = "type an answer" if field.question.required else "type an answer, or leave it empty"
    elif field.question.type == "multiple":
        enter = "done"
    elif own is not None:
        enter = "keep"
    else:
        enter = "" if field.question.required else "skip"
    if enter:
        options += [("[enter]", Tone.KEY), (f" {enter}".replace(" ", _NO_BREAK_SPACE), Tone.DIM)]
    return [Block([*subject, (field.question.text, Tone.BOLD)]), Block(options)]


def show_suggestion(fields: Sequence[Field], suggestion: AnswerSheet) -> Document:
    answers = describe_values(
        [each for each in fields if each.question.type != "text"], values_in(suggestion)
    )
    credit = f"model {suggestion.model}, {suggestion.confidence or 0:.0%} sure: "
    blocks = [Block([(credit, Tone.DIM), (answers, Tone.ACCENT)], [(f"{_SUGGESTED} ", Tone.ACCENT)])]
    if suggestion.reason:
        blocks.append(
            Block(truncated([(suggestion.reason, Tone.DIM)], _MAX_REASON_WIDTH), [("  ", Tone.PLAIN)])
        )
    return blocks
