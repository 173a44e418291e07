"""Opens the training, validation and replay datasets that a config names."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

from soup_tui.engine.core.errors import InputError
from soup_tui.engine.data.dataset import Dataset
from soup_tui.engine.data.locating.locate import is_hub_name, locate
from soup_tui.engine.data.locating.split_names import Split
from soup_tui.engine.formats.example import Kind
from soup_tui.engine.storage.open_options import OpenOptions
from soup_tui.engine.training.config import Config
from soup_tui.engine.training.tasks.registry import tasks_for


def open_training(config: Config) -> list[Dataset]:
    """All of `data.train` as one dataset, or one dataset for each name if they are interleaved."""
    names = config.data.train
    groups = [(name,) for name in names] if config.data.interleave.strategy else [names]
    return [_open_train_split(group, config.data.open_options) for group in groups]


def open_validation(config: Config) -> list[Dataset]:
    """The datasets in `data.validation` or else, if all training datasets have them, their own splits."""
    data = config.data
    if data.validation:
        return [open_like_training(name, config) for name in data.validation]
    if not data.val_split or data.split:
        return []
    splits = [_open_split([name], data.open_options, "validation") for name in data.train]
    found = [split for split in splits if split is not None]
    return found if len(found) == len(splits) else []


def open_replay(config: Config) -> list[Dataset]:
    """The dataset in `data.replay`, if there is one."""
    if not config.data.replay:
        return []
    return [_open_train_split([config.data.replay], _options_for_other_datasets(config))]


def open_all(config: Config) -> list[Dataset]:
    return [*open_training(config), *open_validation(config), *open_replay(config)]


def require_trainable_kind(data: Dataset, config: Config) -> None:
    """Raise InputError unless the config's task trains on the dataset's kind of row."""
    kind = data.require_format().kind
    if kind in config.training_task.kinds:
        return
    suitable = tasks_for(kind)
    if not suitable and kind is Kind.PROMPT:
        raise InputError(
            f"{data.name} holds prompt rows, which no task trains on. "
            "If a column holds their replies, set data.map: [response=COLUMN]."
        )
    if not suitable:
        raise InputError(f"{data.name} holds {kind} rows, which no task trains on. Choose another dataset.")
    raise InputError(
        f"{data.name} holds {kind} rows, which need task: {' or '.join(suitable)}, not {config.task}."
    )


def _open_split(names: Sequence[str], options: OpenOptions, split: Split) -> Dataset | None:
    notes: list[str] = []
    origins = locate(names, options, notes, split)
    return Dataset(names, options, origins, notes=notes) if origins else None


def _open_train_split(names: Sequence[str], options: OpenOptions) -> Dataset:
    data = _open_split(names, options, "train")
    assert data is not None
    return data


def open_like_training(name: str, config: Config) -> Dataset:
    """Open a validation dataset with the training data's column mapping, if it has those columns."""
    options = _options_for_other_datasets(config)
    if config.data.encoding and not _reads_as_utf8(name, options):
        options = replace(options, encoding=config.data.encoding)
    if mapping := config.data.open_options.map:
        with suppress(InputError):
            return _open_named_validation(name, replace(options, map=mapping))
    return _open_named_validation(name, options)


def _reads_as_utf8(name: str, options: OpenOptions) -> bool:
    """Return whether a dataset needs no encoding, in which case the training data's would garble it."""
    try:
        return not _open_named_validation(name, options).encoding_advice()
    except InputError:
        return False


def _open_named_validation(name: str, options: OpenOptions) -> Dataset:
    # A Hub dataset keeps its default split, which may be its only one.
    split = None if is_hub_name(name) else _open_split([name], options, "validation")
    return Dataset([name], options) if split is None else split


def _options_for_other_datasets(config: Config) -> OpenOptions:
    """The config's options without those that describe the training data alone."""
    unset: dict[str, Any] = dict.fromkeys(("subset", "split", "revision", "sheet", "json_field", "encoding"))
    return replace(config.data.open_options, format="auto", map=(), **unset)
