"""Shows a row that is being edited, with one line for each of its fields."""

from soup_tui.display.cells import padded
from soup_tui.display.conversation import NOT_TRAINED, ROLE_NAMES, ROLE_TONES, SIDE_NAMES, as_json
from soup_tui.display.document import Span, Styled, Tone, single_line
from soup_tui.engine.annotation.drafts.field_text import needs_json
from soup_tui.engine.annotation.drafts.fields import Field, FieldKind
from soup_tui.engine.annotation.drafts.problems import parameters_of
from soup_tui.engine.annotation.drafts.row_draft import RowDraft
from soup_tui.engine.formats.example import Kind, Role, ToolCall
from soup_tui.engine.formats.tool_definitions import tool_name

_NAME_WIDTH = 12
_LONGEST_NAME = 28
_SECTION_WIDTH = 10
_TONES = {
    FieldKind.REASONING: Tone.REASONING,
    FieldKind.CALL: Tone.CODE,
    FieldKind.ARGUMENTS: Tone.CODE,
    FieldKind.MEDIA: Tone.ACCENT,
    FieldKind.TOOLS: Tone.DIM,
}


def field_line(draft: RowDraft, field: Field, problem: str) -> Styled:
    """Return a field's line: where it is, what it is, and how its value begins."""
    name, tone = _name(draft, field)
    if field.section and field.kind is not FieldKind.TURN:
        name = f"  {name}"
    # A row with no format has names such as "dialog 12 · speaker".
    width = _NAME_WIDTH if field.section else min(max(_NAME_WIDTH, len(name) + 1), _LONGEST_NAME)
    return [
        _place(draft, field),
        *single_line([(name, tone)], width),
        (" ", Tone.PLAIN),
        *_preview(draft, field, problem),
    ]


def field_title(draft: RowDraft, field: Field) -> str:
    """Return what the text area that holds a field is called, such as "turn 3 · arguments"."""
    words = [_name(draft, field)[0]]
    if field.section:
        words.insert(0, _section_name(draft, field) or f"turn {field.turn + 1}")
    if draft.is_json:
        is_escaped = isinstance(draft.value(field), str)
        words.append("as a JSON string, since it has control characters" if is_escaped else "JSON")
    return " · ".join(words)


def field_note(draft: RowDraft, field: Field, problem: str) -> Span:
    """Return what is wrong with a field's tool call, or else what the row's tools allow there."""
    if problem:
        return problem, Tone.WARN
    example, turn = draft.example, draft.turn(field)
    if example and example.tools and field.kind is FieldKind.CALL:
        return f"Tools: {', '.join(filter(None, map(tool_name, example.tools)))}", Tone.DIM
    part = turn.parts[field.part] if turn and field.part is not None else None
    if example and isinstance(part, ToolCall) and (parameters := parameters_of(example, part.name)):
        described = (
            f"{name}{'' if is_required else '?'}: {type_name or 'any'}"
            for name, type_name, is_required in parameters
        )
        return f"{part.name}({', '.join(described)})", Tone.DIM
    return "", Tone.DIM


def _section_name(draft: RowDraft, field: Field) -> str:
    example = draft.example
    if not example or not example.chosen or not field.section:
        return ""
    chosen, rejected = SIDE_NAMES.get(example.kind, ("chosen", "rejected"))
    return {"turns": "prompt", "chosen": chosen, "rejected": rejected}[field.section]


def _place(draft: RowDraft, field: Field) -> Span:
    """Return the number of a turn, or in a pair the name of the side that it begins."""
    example = draft.example
    if example is None:
        return "", Tone.DIM
    is_turn = field.kind is FieldKind.TURN
    if example.chosen:
        is_named = is_turn and (field.turn == 0 or example.kind is Kind.CANDIDATES)
        return padded(_section_name(draft, field) if is_named else "", _SECTION_WIDTH), Tone.BOLD
    digits = len(str(len(example.turns)))
    return f"{field.turn + 1 if is_turn else '':>{digits}} ", Tone.DIM


def _name(draft: RowDraft, field: Field) -> Span:
    turn = draft.turn(field)
    if not draft.example or not turn or field.kind is not FieldKind.TURN:
        return field.name, Tone.DIM
    return ROLE_NAMES.get(draft.example.kind, {}).get(turn.role, turn.role), ROLE_TONES[turn.role]


def _preview(draft: RowDraft, field: Field, problem: str) -> Styled:
    value = draft.value(field)
    if field.kind is FieldKind.LABEL:
        return [("good", Tone.GOOD) if value else ("bad", Tone.BAD)]
    spans: Styled = []
    turn = draft.turn(field)
    if turn and field.kind is FieldKind.TURN:
        if turn.role is Role.ASSISTANT and not turn.is_trained_reply:
            spans.append(NOT_TRAINED)
        if not value and len(turn.parts) <= (field.part is not None):
            spans.append(("(empty)", Tone.WARN))
    if field.kind is FieldKind.ARGUMENTS and problem:
        spans.append(("(invalid) ", Tone.BAD))
    text = as_json(value) if needs_json(value) else value
    return [*spans, (text, _TONES.get(field.kind, Tone.PLAIN))]
