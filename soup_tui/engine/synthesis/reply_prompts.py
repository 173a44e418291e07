"""Splits a row into the conversation that a teacher replies to, the row's own reply, and its columns."""

from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import chain, count

from soup_tui.engine.core.errors import InputError
from soup_tui.engine.core.findings import Finding, RowError, Severity
from soup_tui.engine.core.json_spelling import SpelledRecord
from soup_tui.engine.core.records import Record
from soup_tui.engine.data.dataset import Dataset
from soup_tui.engine.data.row import Row
from soup_tui.engine.formats.builtin.prompts import PROMPTS_ONLY
from soup_tui.engine.formats.example import Example, Kind, Role, Turns, text_turn
from soup_tui.engine.formats.fields import Fields
from soup_tui.engine.formats.markup.parsing import without_markup
from soup_tui.engine.formats.message_writing import as_chatml
from soup_tui.engine.formats.reader import Reader, reader_for
from soup_tui.engine.formats.reference_columns import is_reference_name
from soup_tui.engine.formats.turn_columns import MESSAGE_COLUMNS, read_prompt
from soup_tui.engine.formats.turn_joining import split_at_reply
from soup_tui.engine.formats.unread_fields import unread_text_issues
from soup_tui.engine.formats.usability import is_empty
from soup_tui.engine.inference.request_runner import SkipItemError

# The column for a reply that the teacher's has replaced. If it is taken, the next is original_reply_2.
ORIGINAL_REPLY = "original_reply"


@dataclass(frozen=True, kw_only=True)
class Prompt:
    """A row, split at the reply that is asked for. Only `context` is ever sent to a model."""

    row: Row
    # The turns before the reply, with the row's tools, documents and template variables.
    context: Example
    # The row's own reply or, of a pair, the chosen one. It is empty if the row has none.
    own_reply: Turns
    # The whole row.
    example: Example

    @property
    def good_reply(self) -> Turns:
        """The row's own reply, unless it is labelled bad or flagged as not to be trained."""
        is_trained = any(turn.is_trained_reply for turn in self.own_reply)
        return self.own_reply if is_trained and self.example.label is not False else ()

    @property
    def trains_earlier_replies(self) -> bool:
        """Whether the replies within the context are there to be trained, as in a chat and not in a pair."""
        if self.example.kind is Kind.PROMPT:
            return bool(Fields(self.row.record or {}).find(*MESSAGE_COLUMNS))
        return self.example.kind is Kind.CHAT

    @property
    def other_columns(self) -> SpelledRecord:
        """The columns that are no part of the conversation."""
        return SpelledRecord(self.example.extra, self.row.raw)

    @property
    def columns_beside_new_reply(self) -> SpelledRecord:
        """The other columns, and the row's own reply: under a name such as `answer`, or as ORIGINAL_REPLY."""
        record = self.row.record or {}
        references = {name: value for name, value in record.items() if is_reference_name(name)}
        columns = self.other_columns | references
        is_among_references = any(
            self.own_reply == (text_turn(Role.ASSISTANT, value),)
            for value in references.values()
            if isinstance(value, str)
        )
        if not self.own_reply or is_among_references:
            return columns
        names = chain([ORIGINAL_REPLY], (f"{ORIGINAL_REPLY}_{number}" for number in count(2)))
        free_name = next(name for name in names if columns.get(name) in (None, ""))
        return columns | {free_name: as_chatml(self.own_reply)}


class PromptReader:
    """Reads the rows of one dataset as prompts."""

    def __init__(self, data: Dataset) -> None:
        # Beside a prompt, an unknown column may be a reply, so no format is detected. Here none is needed.
        is_unrecognized = data.format is None and any(map(_has_prompt, data.sample()))
        if not is_unrecognized:
            data.require_format()
        self._reader = data.reader
        if is_unrecognized:
            self._reader = reader_for(
                data.sample(), PROMPTS_ONLY.name, data.reader.mapping, data.reader.media_dir
            )
        self.findings = _unread_text_findings(self._reader, data.sample())
        if is_unrecognized and self.findings:
            raise InputError(self.findings[0].message)

    def read(self, row: Row) -> Prompt:
        """Split a row. Raises SkipItemError if it cannot be read, or is of a kind that has no prompt."""
        try:
            example = without_markup(self._example_of(row))
        except RowError as error:
            raise SkipItemError(str(error)) from None
        turns, own_reply = _split(example)
        context = Example(
            Kind.PROMPT,
            turns,
            tools=example.tools,
            template_kwargs=example.template_kwargs,
            documents=example.documents,
        )
        if all(map(is_empty, own_reply)):
            own_reply = ()
        return Prompt(row=row, context=context, own_reply=own_reply, example=example)

    def _example_of(self, row: Row) -> Example:
        if row.record is None:
            raise RowError(row.issues[0].check, row.issues[0].reason)
        try:
            return self._reader.read(row.record)
        except RowError:
            # A file may mix prompts with answered rows, though it has the format of only one of the two.
            own_format = self._reader.own_format(row.record)
            if own_format is None and _has_prompt(row.record):
                own_format = PROMPTS_ONLY
            if own_format is None:
                raise
            return replace(self._reader, format=own_format).read(row.record)


def _has_prompt(record: Record) -> bool:
    try:
        return bool(read_prompt(Fields(record)))
    except RowError:
        return False


def _unread_text_findings(reader: Reader, sample: list[Record]) -> list[Finding]:
    """A finding if a column seems to be part of the prompt, as a question's choices are, and is not sent."""
    if reader.unread_text is None:
        return []
    for record in sample:
        with suppress(RowError):
            for issue in unread_text_issues(reader.read(record), reader.mapping, reader.unread_text):
                return [Finding(issue.check, Severity.MAJOR, f"In most rows, {issue.reason}.")]
    return []


def _split(example: Example) -> tuple[Turns, Turns]:
    """The turns to reply to, and the row's own reply to them."""
    if example.joined:
        raise SkipItemError("its replies continue its text, so it has no separate prompt")
    if example.kind is Kind.TEXT:
        return (text_turn(Role.USER, example.turns[0].text),), ()
    if example.kind is Kind.PREFERENCE:
        return example.turns, example.chosen
    if example.kind in (Kind.PROMPT, Kind.CANDIDATES):
        return example.turns, ()
    if example.kind is Kind.LABELLED:
        return split_at_reply(example.turns)
    if example.kind not in (Kind.CHAT, Kind.COMPLETION):
        raise SkipItemError(f"{example.kind} rows have no prompt to reply to")
    others = (index for index, turn in enumerate(example.turns) if turn.role is not Role.ASSISTANT)
    reply_start = max(others, default=-1) + 1
    return example.turns[:reply_start], example.turns[reply_start:]
