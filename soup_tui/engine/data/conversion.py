"""Converts a row to another format, and finds what that loses by reading the new row back."""

from collections.abc import Callable

from msgspec.structs import replace

from soup_tui.engine.core.errors import InputError
from soup_tui.engine.core.findings import LOSS, Issue, RowError, Tally
from soup_tui.engine.core.records import Record, encode
from soup_tui.engine.core.text import clip
from soup_tui.engine.data.data_loss import leave_out_unreadable
from soup_tui.engine.data.output_chunks import changed_line
from soup_tui.engine.data.row import Row
from soup_tui.engine.formats.branches import UNREAD_MESSAGES
from soup_tui.engine.formats.builtin import Format, detect_format, format_named
from soup_tui.engine.formats.example import Example, Kind, Media, Role, Text, ToolCall, Turn
from soup_tui.engine.formats.fields import Fields, plain_name
from soup_tui.engine.formats.markup.parsing import without_markup
from soup_tui.engine.formats.preferences.sides import further_turn_issues
from soup_tui.engine.formats.provider_messages import NO_PARAMETERS
from soup_tui.engine.formats.tool_definitions import tool_name
from soup_tui.engine.formats.tool_results import with_call_ids
from soup_tui.engine.formats.turn_joining import with_earlier_steps_masked
from soup_tui.engine.storage.file_types import Line

_DIALOGUES = (Kind.CHAT, Kind.COMPLETION, Kind.LABELLED, Kind.PREFERENCE)
# For each kind, the other kinds that it can be made from.
_SOURCE_KINDS = {
    Kind.CHAT: (*_DIALOGUES, Kind.ASR),
    Kind.COMPLETION: _DIALOGUES,
    Kind.TEXT: (*_DIALOGUES, Kind.SEGMENTS),
    Kind.PROMPT: _DIALOGUES,
    Kind.LABELLED: (Kind.PREFERENCE,),
    Kind.SEGMENTS: (Kind.COMPLETION, Kind.TEXT),
}


def _per_turn(value: Callable[[Turn], object]) -> Callable[[Example], object]:
    """Return a function that collects a value from each turn of an example that has one."""
    return lambda example: [found for turn in example.all_turns if (found := value(turn))]


def _texts_of(role: Role) -> Callable[[Example], object]:
    return _per_turn(lambda turn: turn.role is role and turn.text)


def _part_details(turn: Turn) -> object:
    return [part.extra for part in turn.parts if part.extra]


def _part_flags(turn: Turn) -> object:
    return [part.text for part in turn.parts if isinstance(part, Text) and part.train is False]


def _media_with_offsets(turn: Turn) -> object:
    """Return each media part with the number of text characters that come before it."""
    media = []
    offset = 0
    for part in turn.parts:
        if isinstance(part, Text):
            offset += len(part.text)
        elif isinstance(part, Media):
            media.append((part.kind, part.source, offset))
    return media


def _tool_definitions(example: Example) -> object:
    """Return the tools. An empty field, or a schema of no parameters, says nothing and is left out."""
    return [
        {key: value for key, value in tool["function"].items() if value and value != NO_PARAMETERS}
        if tool_name(tool)
        else tool
        for tool in example.tools
    ]


def _tool_calls(turn: Turn) -> object:
    return [(call.name, encode(call.arguments), call.id) for call in turn.parts if isinstance(call, ToolCall)]


# What a conversion can lose, by its name in messages. Each is compared before and after.
_ASPECTS: dict[str, Callable[[Example], object]] = {
    "system text": _texts_of(Role.SYSTEM),
    "some of the user's turns": _texts_of(Role.USER),
    "some of the replies": _texts_of(Role.ASSISTANT),
    "tool calls": _per_turn(_tool_calls),
    "tool results": _texts_of(Role.TOOL),
    "tool definitions": _tool_definitions,
    "reasoning": _per_turn(lambda turn: turn.reasoning),
    "media": _per_turn(_media_with_offsets),
    "loss flags": _per_turn(lambda turn: turn.train is not None and (turn.text, turn.train)),
    "loss flags on parts of a message": _per_turn(_part_flags),
    "template variables": lambda example: example.template_kwargs,
    "documents": lambda example: example.documents,
    "fields inside messages": _per_turn(lambda turn: _non_null(turn.extra)),
    "details of message parts": _per_turn(_part_details),
    "the label": lambda example: (example.label, example.score, example.step_labels),
}


# Plain text keeps the words of these aspects, and loses only their roles.
_TEXT_BY_ROLE = ("system text", "some of the user's turns", "some of the replies", "tool results")


def _non_null(fields: Record) -> Record:
    return {key: value for key, value in fields.items() if value is not None}


def target_format(name: str, source: Format) -> Format:
    """Return the format with this name, or raise if rows of the source format cannot be converted to it."""
    target = format_named(name)
    if target.write is None:
        instead = (
            "dpo holds the same pairs" if target.kind is Kind.PREFERENCE else "convert to chatml instead"
        )
        raise InputError(f"{target.name} can be read but not written; {instead}.")
    if source.kind is not target.kind and source.kind not in _SOURCE_KINDS.get(target.kind, ()):
        raise InputError(
            f"{source.name} holds {source.kind} rows, which cannot be converted to the {target.kind} rows "
            f"that {target.name} needs. Choose a format of the same kind."
        )
    return target


def _reshape(example: Example, kind: Kind) -> tuple[list[Example], list[str]]:
    """Convert an example to one or two of another kind. Also return the names of what that loses."""
    # No format can say that a pair is tied, so the converted row would be trained as a sound one.
    if blocking := [issue for issue in example.issues if issue.blocking]:
        raise RowError(LOSS, blocking[0].reason)
    if example.kind is kind:
        return [example], []
    if example.kind not in _SOURCE_KINDS.get(kind, ()):
        raise RowError(LOSS, f"it is of the kind {example.kind}")
    if example.kind is Kind.PREFERENCE:
        if mismatch := further_turn_issues(example.chosen, example.rejected):
            raise RowError(LOSS, mismatch[0].reason)
        # Assistant turns in a pair's prompt are only context, so they are not trained on.
        if kind is Kind.LABELLED:
            prompt = with_earlier_steps_masked(example.turns)
        else:
            prompt = tuple(turn.untrained() for turn in example.turns)
        chosen_example, rejected_example = (
            replace(example, turns=prompt + side, chosen=(), rejected=(), joined=False)
            for side in (example.chosen, example.rejected)
        )
        if kind is Kind.LABELLED:
            return [replace(chosen_example, label=True), replace(rejected_example, label=False)], []
        if kind is Kind.PROMPT:
            return [_as_prompt(chosen_example)], ["the rejected reply", "the reply"]
        return [chosen_example], ["the rejected reply"]
    if kind is Kind.PROMPT:
        return [_as_prompt(example)], ["the reply"]
    if example.label is False:
        raise RowError(LOSS, "its reply is labelled bad, and would be trained as a good one")
    return [example], []


def _as_prompt(example: Example) -> Example:
    last_user_turn = max(
        (index for index, turn in enumerate(example.turns) if turn.role is Role.USER), default=-1
    )
    return replace(example, turns=example.turns[: last_user_turn + 1])


def _write(example: Example, target: Format) -> tuple[Record, list[str]]:
    """Write an example as a record of the target format. Also return the names of what that loses."""
    assert target.write
    record = target.write_example(example)
    read_back = target.read_example(Fields(record))
    before = _with_links(example)
    after = _with_links(read_back)
    lost = [name for name, aspect in _ASPECTS.items() if aspect(after) != aspect(before)]
    if target.kind is Kind.TEXT and example.kind is not Kind.TEXT:
        lost = ["who says what", *(name for name in lost if name not in _TEXT_BY_ROLE)]
    elif not lost and _role_sequence(read_back) != _role_sequence(example):
        lost = ["the order of turns"]
    others = {key: value for key, value in example.extra.items() if plain_name(key) not in record}
    if target.has_fixed_schema:
        others = {}
    elif not keeps_meaning(record | others, read_back, target):
        others = {
            key: value
            for key, value in others.items()
            if keeps_meaning(record | {key: value}, read_back, target)
        }
    lost += [f"the field {clip(key, 40)}" for key in _non_null(example.extra) if key not in others]
    return record | others, lost


def _with_links(example: Example) -> Example:
    """Fill in the ids and names that link calls and results. A format that requires them loses nothing."""
    return replace(example, turns=with_call_ids(example.turns))


def _role_sequence(example: Example) -> list[Role]:
    return [turn.role for turn in example.all_turns if turn.role is not Role.SYSTEM or turn.text]


def keeps_meaning(record: Record, read_back: Example, target: Format) -> bool:
    """Return whether a record with extra fields still reads as the same example.

    An extra field named system or label, for instance, would change it.
    """
    try:
        detected = detect_format(Fields(record))
        # A chat that lacks its reply looks like a prompt, but is read in the format of its file.
        if detected is not None and detected.kind not in (target.kind, Kind.PROMPT):
            return False
        # The reference answer is one of the extra fields.
        example = target.read_example(Fields(record))
        return replace(example, extra=read_back.extra, reference=read_back.reference) == read_back
    except RowError:
        return False


def converted(example: Example, target: Format) -> tuple[list[Record], list[str]]:
    """Return an example's records in the target format, and the names of what they lose."""
    keeps_markup = target.kind in (Kind.TEXT, Kind.COMPLETION, Kind.SEGMENTS)
    examples, lost = _reshape(example if keeps_markup else without_markup(example), target.kind)
    written = [_write(each, target) for each in examples]
    return [record for record, _ in written], lost + [name for _, names in written for name in names]


def convert_row(target: Format, row: Row, tally: Tally) -> list[Line]:
    """Return a row's lines in the target format, and count in the tally whatever is lost."""
    if row.record is None:
        leave_out_unreadable(row, tally)
        return []
    try:
        if row.example is None:
            raise RowError(LOSS, row.issues[0].reason)
        records, lost = converted(row.example, target)
    except RowError as error:
        tally.leave_out(row.number, [Issue(LOSS, str(error))])
        return []
    losses = [Issue(LOSS, f"{target.name} cannot hold {name}") for name in lost]
    tally.add(row.number, losses + [issue for issue in row.example.issues if issue.check == UNREAD_MESSAGES])
    # Preserving the JSON spelling is slow, and only matters for values such as floats.
    if all(isinstance(value, str | int) for value in row.example.extra.values()):
        return [(row.number, encode(record)) for record in records]
    return [changed_line(row, record) for record in records]
