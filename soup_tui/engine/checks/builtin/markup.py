"""Checks for text that is already in a chat template's markup, and the fix that parses it into messages."""

from soup_tui.engine.checks.check import Check, Repair, Stage
from soup_tui.engine.checks.sample import Sample
from soup_tui.engine.core.findings import RowError
from soup_tui.engine.core.records import Record
from soup_tui.engine.formats.builtin import writer_for
from soup_tui.engine.formats.example import Kind
from soup_tui.engine.formats.markup.parsing import without_markup

_FORMAT_NAMES = {Kind.CHAT: "chatml", Kind.PREFERENCE: "dpo", Kind.LABELLED: "kto", Kind.PROMPT: "prompts"}


def _parse_into_messages(sample: Sample) -> Record | None:
    if sample.example is None:
        return None
    try:
        parsed = without_markup(sample.example)
    except RowError:
        return None
    if parsed is sample.example:
        return None
    record = writer_for(_FORMAT_NAMES[parsed.kind])(parsed)
    for name, value in parsed.extra.items():
        # A column such as `label` or `system` would change how the messages are read.
        is_read = name in record or not _stays_unread(sample, record | {name: value}, name)
        record[f"original_{name}" if is_read else name] = value
    return record


def _stays_unread(sample: Sample, record: Record, name: str) -> bool:
    try:
        return name in sample.row.reader.read(record).extra
    except RowError:
        return False


CHECKS = (
    Check(
        "chat_markup",
        "the text is already in a chat template's markup",
        Stage.READING,
        also_in=(Stage.DOCTOR,),
        repair=Repair("parse the markup into messages", _parse_into_messages),
        advice="parse it into messages with `soup-tui data validate FILE --fix chat_markup`",
    ),
    Check(
        "broken_markup",
        "the text is in a chat template's markup that cannot be parsed into messages",
        Stage.READING,
        also_in=(Stage.DOCTOR,),
        advice="repair the markup, so that each turn is opened and closed",
    ),
)
