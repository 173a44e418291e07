"""Translates another tool's datasets: where they are, and what their columns and messages are called."""

from collections.abc import Iterable, Mapping
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from soup_tui.engine.core.errors import InputError, SoupError
from soup_tui.engine.data.dataset import open_dataset
from soup_tui.engine.data.locating.locate import is_hub_name
from soup_tui.engine.formats.column_mapping import IGNORE, MESSAGE_ROLES
from soup_tui.engine.formats.message_reading import CALL_ROLES, read_simple_message
from soup_tui.engine.training.migration.translator import USES_ALL_ROWS, ConfigTranslator

_SAMPLE_ROWS = 100
# The names that are recognised without a data.map, besides the meaning's own.
_USUAL_NAMES = {
    "prompt": ("instruction",),
    "response": ("output",),
    "messages": ("conversations",),
    "role_key": ("role", "from"),
    "content_key": ("content", "value"),
}


class DatasetEntry(NamedTuple):
    """One dataset of the other tool's config. The fields after `name` match soup.yaml's `data` keys."""

    name: str
    subset: object = None
    split: str | None = None
    map: list[str] | None = None
    revision: object = None


def set_training_datasets(translator: ConfigTranslator, key: str, datasets: list[DatasetEntry]) -> None:
    """Sets data.train. A subset, split or column map is migrated only if all the datasets share it."""
    if not datasets:
        raise InputError(f"The config names no dataset. Add one under {key}, and migrate it again.")
    names = list(dict.fromkeys(dataset.name for dataset in datasets))
    translator.values["data.train"] = tuple(names)
    if len(names) < len(datasets):
        translator.skip(key, ", ".join(names), "a dataset that is listed twice is trained on once")
    if len(names) > 1:
        translator.values["data.interleave.strategy"] = "concat"
    for option in DatasetEntry._fields[1:]:
        values = [getattr(dataset, option) or None for dataset in datasets]
        if all(value == values[0] for value in values):
            if values[0]:
                translator.assign(f"{key} ({option})", values[0], f"data.{option}")
            continue
        for dataset, value in zip(datasets, values, strict=True):
            if value:
                reason = f"all datasets share one data.{option}; convert this one to a file of its own first"
                translator.skip(f"{dataset.name} ({option})", value, reason)


def set_validation_datasets(translator: ConfigTranslator, key: str, datasets: list[DatasetEntry]) -> None:
    """Sets data.validation, which names whole datasets.

    With another split, the training rows would be used.
    """
    names = []
    for dataset in datasets:
        has_other_map = dataset.map and tuple(dataset.map) != translator.values.get("data.map")
        if dataset.split or dataset.subset or dataset.revision or has_other_map:
            reason = (
                "data.validation has no split, subset or columns of its own; "
                "convert those rows to a file, and name that"
            )
            translator.skip(key, dataset.name, reason)
        else:
            names.append(dataset.name)
    if names:
        translator.values["data.validation"] = tuple(names)


def split_name(translator: ConfigTranslator, key: str, split: object) -> str | None:
    """Returns a split's name without any slice such as [:500], or None for the default, train."""
    first, plus, _ = str(split or "train").partition("+")
    name, bracket, _ = first.strip().partition("[")
    if plus:
        translator.skip(key, split, f"only one split is read, so all of {name} is used")
    elif bracket:
        translator.skip(key, split, USES_ALL_ROWS)
    return None if name == "train" else name


def column_map(location: str, columns: Mapping[str, object], *, unread: Iterable[str] = ()) -> list[str]:
    """The data.map with which only these columns are read. It is empty if they are read so anyway.

    `unread` are the columns that soup-tui would read and the other tool would not, if the dataset has them.
    """
    is_renamed = not all(_is_usual(meaning, column) for meaning, column in columns.items())
    entries = [f"{meaning}={column}" for meaning, column in columns.items()] if is_renamed else []
    ignored = [column for column in unread if column not in columns.values() and column not in columns]
    present = local_columns(location) if ignored else set()
    return entries + [f"{IGNORE}={column}" for column in ignored if column in present]


def message_map(names: Mapping[str, object]) -> list[str]:
    """The entries of data.map for those keys and speakers of the messages that have unusual names."""
    return [f"{meaning}={name}" for meaning, name in names.items() if name and not _is_usual(meaning, name)]


def _is_usual(meaning: str, name: object) -> bool:
    if meaning == "call_role":
        return name in CALL_ROLES
    if meaning in MESSAGE_ROLES:
        turn = read_simple_message({"role": name, "content": ""})
        return turn is not None and turn.role == MESSAGE_ROLES[meaning]
    return name == meaning or name in _USUAL_NAMES.get(meaning, ())


def local_columns(location: str) -> set[str]:
    """The columns that hold something in a dataset's first rows. Nothing is downloaded to find them."""
    try:
        if is_hub_name(location) or not Path(location).exists():
            return set()
        rows = islice(open_dataset(location, raw=True).rows(), _SAMPLE_ROWS)
        return {column for row in rows for column, value in (row.record or {}).items() if value}
    except (SoupError, OSError, ValueError):
        return set()
