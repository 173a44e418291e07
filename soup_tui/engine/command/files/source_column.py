"""Adds to each merged row a column that names its source."""

from collections import Counter
from collections.abc import Sequence

from soup_tui.engine.core.errors import InputError
from soup_tui.engine.core.json_spelling import respelled
from soup_tui.engine.core.records import Record, decode, encode
from soup_tui.engine.core.wording import option_name
from soup_tui.engine.data.history.sources import folder_name, hub_name, source_name
from soup_tui.engine.data.row import Row
from soup_tui.engine.storage.origins import Origin


def source_labels(origins: Sequence[Origin]) -> list[str]:
    """Label each file by its name, and by its folder's too if another has that name. Hub shards share one."""
    names = list(map(source_name, origins))
    uses = Counter(names)
    labels: list[str] = []
    seen: Counter[str] = Counter()
    for origin, name in zip(origins, names, strict=True):
        if uses[name] == 1 or hub_name(origin):
            labels.append(name)
            continue
        label = f"{folder_name(origin)}/{name}"
        seen[label] += 1
        labels.append(label if seen[label] == 1 else f"{label} ({seen[label]})")
    return labels


def with_source(line: bytes, column: str, label: str) -> bytes:
    """Return a row's JSON with the column added last, and its other bytes unchanged."""
    record = decode(line)
    if record.get(column) is not None:
        raise InputError(
            f"A row of {label} already has the field {column}, so nothing was written. "
            f"Give {option_name('source_column')} another name."
        )
    if column in record or not record:
        return respelled(line, record | {column: label})
    return b"%b, %b: %b}" % (line.rstrip()[:-1], encode(column), encode(label))


def check_is_metadata(column: str, record: Record) -> None:
    """Refuse a name, such as system or input, under which the label would become part of the example."""
    if record.get(column) is None and _trained_content(record) != _trained_content(
        record | {column: "label"}
    ):
        raise InputError(
            f"A field named {column} would be read as part of each example. "
            f"Give {option_name('source_column')} another name, such as source."
        )


def _trained_content(record: Record) -> object:
    example = Row.of(record).example
    return example and (list(example.all_turns), example.tools, example.label, example.reference)
