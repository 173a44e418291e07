"""Translates LLaMA-Factory's datasets, from the dataset_info.json that their names refer to."""

import json
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from soup_tui.engine.core.errors import InputError
from soup_tui.engine.training.migration.datasets import (
    DatasetEntry,
    column_map,
    local_columns,
    message_map,
    set_training_datasets,
    set_validation_datasets,
    split_name,
)
from soup_tui.engine.training.migration.translator import ONLY_TEXT, ConfigTranslator, UnsupportedSettingError

_MIX_STRATEGIES = {"concat": "concat", "interleave_under": "under", "interleave_over": "over"}
# The column meanings and tags that data.map calls by another name.
_COLUMN_MEANINGS = {"query": "input", "kto_tag": "label"}
_TAG_MEANINGS = {
    "role_tag": "role_key",
    "content_tag": "content_key",
    "system_tag": "system_role",
    "user_tag": "user_role",
    "assistant_tag": "assistant_role",
    "function_tag": "call_role",
    "observation_tag": "tool_role",
}
# LLaMA-Factory reads these columns only if the dataset's entry names them.
_OPTIONAL_COLUMNS = ("input", "system", "history", "tools")
_UNSUPPORTED_KEYS = ("folder", "num_samples", "script_url")
_MEDIA_COLUMNS = ("images", "videos", "audios")
_DEFAULT_BUFFER_ROWS = 16_384


def translate_datasets(translator: ConfigTranslator, config_path: Path) -> None:
    dataset_dir = str(translator.pop("dataset_dir", "data"))
    folder, dataset_info = _find_dataset_info(config_path, dataset_dir)

    def pop_datasets(key: str) -> list[DatasetEntry]:
        listed = translator.pop(key, [])
        if not isinstance(listed, list):
            listed = str(listed).split(",")
        names = [str(name).strip() for name in listed]
        if dataset_dir == "ONLINE":  # Each name is then a Hub dataset's.
            return list(map(DatasetEntry, names))
        return [_dataset(translator, name, folder, _as_mapping(dataset_info.get(name))) for name in names]

    set_training_datasets(translator, "dataset", pop_datasets("dataset"))
    set_validation_datasets(translator, "eval_dataset", pop_datasets("eval_dataset"))
    if "data.interleave.strategy" in translator.values:
        _translate_mixing(translator)
    if translator.pop("streaming"):
        translator.values["data.streaming"] = True
        translator.values["data.buffer_size"] = _DEFAULT_BUFFER_ROWS
        translator.translate({"buffer_size": "data.buffer_size"})


def _translate_mixing(translator: ConfigTranslator) -> None:
    strategy = str(translator.pop("mix_strategy", "concat"))
    translator.assign("mix_strategy", _MIX_STRATEGIES.get(strategy, strategy), "data.interleave.strategy")
    if strategy == "concat":
        translator.pop_harmless(["interleave_probs"])
    translator.translate({"interleave_probs": "data.interleave.probs"})
    if "data.interleave.probs" in translator.values:
        translator.values["data.interleave.strategy"] = "probs"
        reason = "the shares are kept, but an epoch has as many rows as all the datasets together"
        translator.skip("mix_strategy", strategy, reason)


def _find_dataset_info(config_path: Path, dataset_dir: str) -> tuple[Path, dict[str, Any]]:
    """Returns the folder and content of dataset_info.json, which is empty if there is no such file.

    It is looked for from the working directory, and then from each folder above the config.
    """
    folders = [Path(dataset_dir)]
    for parent in config_path.absolute().parents:
        folders += [parent / dataset_dir, parent]
    for folder in folders:
        path = folder / "dataset_info.json"
        if os.path.isfile(path):  # noqa: PTH113 - Path.is_file raises on a name that is too long
            try:
                return folder, dict(json.loads(path.read_bytes()))
            except (ValueError, TypeError):
                raise InputError(f"{path} is not a JSON object. Fix it, and migrate again.") from None
    return Path(dataset_dir), {}


def _as_mapping(value: object) -> Mapping[str, Any]:
    return value if isinstance(value, Mapping) else {}


def _dataset(translator: ConfigTranslator, name: str, folder: Path, info: Mapping[str, Any]) -> DatasetEntry:
    """Translates a dataset's entry in dataset_info.json."""
    if remote := info.get("hf_hub_url") or info.get("cloud_file_name"):
        location = str(remote)
    elif info.get("file_name"):
        location = str(folder / str(info["file_name"]))
    else:
        translator.skip("dataset", name, "no dataset_info.json says where it is; put its path in data.train")
        return DatasetEntry(name)
    if any(column in _MEDIA_COLUMNS for column in _as_mapping(info.get("columns"))):
        raise UnsupportedSettingError("dataset", name, f"it has images, audio or video, and {ONLY_TEXT}")
    for key in _UNSUPPORTED_KEYS:
        if key in info:
            translator.skip(f"{name}.{key}", info[key])
    tags = _as_mapping(info.get("tags"))
    speakers = message_map({meaning: tags.get(tag) for tag, meaning in _TAG_MEANINGS.items()})
    return DatasetEntry(
        name=location,
        subset=info.get("subset"),
        split=split_name(translator, f"{name}.split", info.get("split")),
        map=_column_map(location, info, translator.task) + speakers,
    )


def _column_map(location: str, info: Mapping[str, Any], task: str) -> list[str]:
    named = _as_mapping(info.get("columns"))
    columns = {_COLUMN_MEANINGS.get(meaning, meaning): column for meaning, column in named.items() if column}
    if task == "pretrain":
        return column_map(location, {"text": columns.get("prompt", "instruction")})
    if info.get("formatting", "alpaca") == "alpaca":
        defaults = {"prompt": "instruction"}
        if not info.get("ranking"):
            defaults["response"] = "output"
        # An entry that names any column is given no input unless it names that too.
        if not named and "input" in local_columns(location):
            defaults["input"] = "input"
        columns = defaults | columns
    return column_map(location, columns, unread=_OPTIONAL_COLUMNS)
