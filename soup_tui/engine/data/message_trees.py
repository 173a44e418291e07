"""Opens a table of OpenAssistant messages, one a row, as the trees that they form."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from soup_tui.engine.core.decision import State
from soup_tui.engine.core.errors import GateError
from soup_tui.engine.core.records import Record
from soup_tui.engine.core.text import count
from soup_tui.engine.core.wording import command_name, option_name
from soup_tui.engine.data.dataset import Dataset
from soup_tui.engine.data.openers import Opener
from soup_tui.engine.data.tree_nesting import nested_trees, with_standard_names
from soup_tui.engine.formats.builtin import detect_format, format_named
from soup_tui.engine.formats.example import Kind
from soup_tui.engine.formats.fields import Fields
from soup_tui.engine.formats.reader import Reader
from soup_tui.engine.storage.open_options import OpenOptions
from soup_tui.engine.storage.origins import Origin, fingerprint

# Increase this whenever the same messages would give different rows.
_CONVERSION_VERSION = 1


@dataclass(frozen=True, kw_only=True)
class MessageTrees(Origin):
    """Files of messages, converted to one nested tree a row. Every message is in exactly one tree."""

    files: tuple[Origin, ...]
    # What the journal changes in single messages, such as "2 dropped".
    curation: str

    def convert(self, options: OpenOptions) -> Iterator[tuple[bytes, float]]:
        batches = _messages(self.files, options).batches()
        return nested_trees(row for batch in batches for row in batch.with_dropped())

    def require_matched(self, options: OpenOptions) -> None:
        if unmatched := _messages(self.files, options).unmatched():
            raise GateError(
                f"{self.name} has changed, and {count(len(unmatched), 'decision')} on single messages can no "
                f"longer be matched. Run {command_name('data relink')} with "
                f"{option_name('format', 'plaintext')}."
            )

    @property
    def note(self) -> str:
        curation = f" ({self.curation})" if self.curation else ""
        return (
            f"Reading OpenAssistant messages{curation} as one tree a row; "
            f"{option_name('format', 'plaintext')} shows the messages."
        )

    @property
    def paths(self) -> list[Path]:
        return [path for file in self.files for path in file.paths]

    def has_changed(self) -> bool:
        return any(file.has_changed() for file in self.files)


def _messages(files: Sequence[Origin], options: OpenOptions) -> Dataset:
    """Open the messages themselves, with any decisions that were made on single messages."""
    return Dataset((), options, files, Reader(format_named("plaintext")))


def _is_message(record: Record) -> bool:
    fields = Fields(with_standard_names(record))
    if not (fields.find("message_id") and fields.find("role") and fields.find("text", "content")):
        return False
    # A row that also has its whole conversation, in other columns, is read as that.
    own_format = detect_format(fields)
    return own_format is None or own_format.kind is Kind.TEXT


def _curation(messages: Dataset) -> str:
    counts = {"dropped": messages.journal.dropped, "edited": messages.journal.positions_in(State.EDITED)}
    return ", ".join(f"{len(positions):,} {what}" for what, positions in counts.items() if len(positions))


def _as_trees(origins: Sequence[Origin], sample: list[Record], options: OpenOptions) -> MessageTrees | None:
    messages = [with_standard_names(record) for record in sample if _is_message(record)]
    # A file that is sorted by depth starts with roots, which may lack the column.
    is_linked = any("parent_id" in message or "message_tree_id" in message for message in messages)
    if not is_linked or len(messages) * 2 <= len(sample):
        return None
    curated = _messages(origins, options)
    first = origins[0]
    stamps = [origin.stamp for origin in origins]
    return MessageTrees(
        name=first.name,
        key=first.key,
        stamp=fingerprint(stamps, curated.decisions_digest(), _CONVERSION_VERSION),
        size=sum(origin.size for origin in origins),
        home=first.home,
        section=first.section,
        files=tuple(origins),
        curation=_curation(curated),
    )


OPENER = Opener(_is_message, _as_trees, formats=("auto", "oasst"))
