"""Edits the text in a record and leaves its dialect, its other fields and their order alone."""

from collections.abc import Callable, Collection

from msgspec.structs import replace

from soup_tui.engine.core.findings import RowError
from soup_tui.engine.core.records import Record, map_texts
from soup_tui.engine.data.row import Row
from soup_tui.engine.formats.editing.texts import pieces_of as pieces_of
from soup_tui.engine.formats.example import Example, Part, Reasoning, Role, Text, Turns
from soup_tui.engine.formats.record_editing import record_for

Edit = Callable[[str], str]


def rewrite(row: Row, edit: Edit, roles: Collection[Role] = ()) -> Record | None:
    """The row's record with its messages edited, or None if nothing changes or the edit cannot be exact.

    With `roles`, only the messages of those roles are edited, and not their reasoning.
    """
    record, example = row.record, row.example
    if record is None:
        return None
    if example is None:
        edited = record if roles else map_texts(record, edit)
        return None if edited == record else dict(edited)
    wanted = _edit_example(example, edit, roles)
    try:
        return None if wanted == example else record_for(row.reader, record, example, wanted)
    except RowError:
        return None


def _edit_example(example: Example, edit: Edit, roles: Collection[Role]) -> Example:
    def edit_part(part: Part) -> Part:
        if isinstance(part, Text) and part.input_at:
            instruction, context = map(edit, pieces_of(part))
            return replace(
                part,
                text="\n".join(filter(None, (instruction, context))),
                input_at=len(instruction) + 1 if instruction else 0,
            )
        if isinstance(part, Text) or (isinstance(part, Reasoning) and not roles):
            return replace(part, text=edit(part.text))
        return part

    def edit_turns(turns: Turns) -> Turns:
        return tuple(
            replace(turn, parts=tuple(map(edit_part, turn.parts)))
            if not roles or turn.role in roles
            else turn
            for turn in turns
        )

    return replace(
        example,
        turns=edit_turns(example.turns),
        chosen=edit_turns(example.chosen),
        rejected=edit_turns(example.rejected),
    )
