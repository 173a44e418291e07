"""Builds SFT rows and preference pairs from a conversation, its new replies and its row's other columns."""

from array import array
from collections import defaultdict

from msgspec.structs import replace

from soup_tui.engine.core.findings import Finding, Severity
from soup_tui.engine.core.json_spelling import SpelledRecord
from soup_tui.engine.core.records import Record
from soup_tui.engine.core.text import clip
from soup_tui.engine.data.conversion import keeps_meaning
from soup_tui.engine.formats.builtin import Format
from soup_tui.engine.formats.builtin.chats import CHATML
from soup_tui.engine.formats.builtin.dpo import DPO
from soup_tui.engine.formats.example import Example, Kind, Role, Turn, Turns
from soup_tui.engine.formats.fields import Fields, plain_name
from soup_tui.engine.formats.flat_copies import refreshed
from soup_tui.engine.formats.usability import is_empty

# Holds the columns that would change what is trained if they stood beside the new reply.
SOURCE_COLUMNS = "_source_columns"


class RowBuilder:
    """Builds the rows of one command, and remembers which columns it had to move."""

    def __init__(self) -> None:
        self._rows_by_moved_column: defaultdict[str, array[int]] = defaultdict(lambda: array("q"))

    def sft_row(
        self, number: int, context: Example, reply: Turns, columns: SpelledRecord, *, train_history: bool
    ) -> SpelledRecord:
        """A conversation that ends in `reply`. `number` is that of the source row."""
        # An empty reply that is trained would make the whole row unusable.
        history = [
            turn if train_history and not is_empty(turn) else turn.untrained() for turn in context.turns
        ]
        record = CHATML.write_example(replace(context, kind=Kind.CHAT, turns=(*history, *reply)))
        row = self._with_columns(number, record, CHATML, columns)
        return row | refreshed(row)

    def pair_row(
        self,
        number: int,
        context: Example,
        replies: tuple[Turn, Turn],
        columns: SpelledRecord,
        *,
        as_text: bool = False,
    ) -> SpelledRecord:
        """A pair of the chosen and the rejected reply: as messages or, with `as_text`, as `pair_texts`."""
        chosen, rejected = replies
        record = DPO.write_example(
            replace(context, kind=Kind.PREFERENCE, chosen=(chosen,), rejected=(rejected,))
        )
        if as_text:
            record = pair_texts(context, replies) or record
        return self._with_columns(number, record, DPO, columns)

    def findings(self) -> list[Finding]:
        return [
            Finding.of_rows(
                "moved_column",
                Severity.MINOR,
                f"the column {clip(name, 40)} would change what is trained, so it is under {SOURCE_COLUMNS}",
                sorted(set(rows)),
            )
            for name, rows in self._rows_by_moved_column.items()
        ]

    def _with_columns(
        self, number: int, record: Record, row_format: Format, columns: SpelledRecord
    ) -> SpelledRecord:
        """Add the columns. One such as `label` or `reasoning` would be taken for the new reply's own."""
        example = row_format.read_example(Fields(record))
        kept = {name: value for name, value in columns.items() if plain_name(name) not in record}
        if not keeps_meaning(record | kept, example, row_format):
            candidates, kept = kept, {}
            for name, value in candidates.items():
                if keeps_meaning(record | kept | {name: value}, example, row_format):
                    kept[name] = value
        moved = {name: value for name, value in columns.items() if name not in kept and value is not None}
        row = SpelledRecord(record | kept, columns.original)
        if not moved:
            return row
        for name in moved:
            self._rows_by_moved_column[name].append(number)
        earlier = columns.get(SOURCE_COLUMNS)
        # The source's line is put under the same name, so that the moved values keep their spelling too.
        original = b'{"%b": %b, %b' % (SOURCE_COLUMNS.encode(), columns.original, _members(columns.original))
        moved = earlier | moved if isinstance(earlier, dict) else moved
        return SpelledRecord(row | {SOURCE_COLUMNS: moved}, original)


def _members(json_object: bytes) -> bytes:
    """The text of a JSON object after its opening brace."""
    return json_object.partition(b"{")[2]


def pair_texts(context: Example, replies: tuple[Turn, Turn]) -> Record | None:
    """A pair as three strings, or None if they could not hold all of it."""
    chosen, rejected = map(_plain_text, replies)
    texts = {"prompt": plain_prompt(context), "chosen": chosen, "rejected": rejected}
    return None if None in texts.values() else texts


def plain_prompt(context: Example) -> str | None:
    """The text of a context that is nothing but one message of the user's, or else None."""
    is_plain = not (context.tools or context.documents or context.template_kwargs)
    if is_plain and len(context.turns) == 1 and context.turns[0].role is Role.USER:
        return _plain_text(context.turns[0])
    return None


def _plain_text(turn: Turn) -> str | None:
    return None if turn.reasoning or turn.calls or turn.extra else turn.text
