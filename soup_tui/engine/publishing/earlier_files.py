"""Decides what becomes of the files that a repository already has, when new ones are pushed."""

import re
from collections.abc import Collection
from typing import NamedTuple

from soup_tui.engine.core.card_file import README
from soup_tui.engine.data.locating.split_names import files_by_split
from soup_tui.engine.publishing.kept_card import loaded_files

# What transformers or PEFT would load from a repository's top folder.
_WEIGHTS = re.compile(
    r"(model|pytorch_model|adapter_model)(-\d+-of-\d+)?\.(safetensors|bin)(\.index\.json)?|adapter_config\.json"
)
_ROWS = re.compile(r"(?!dataset_infos?\.json).*\.(jsonl?|parquet|arrow|csv|tsv)(\.\w+)?")


class EarlierFiles(NamedTuple):
    """The files in a repository that a push does not replace.

    `stale` ones are from an earlier push, and would be taken for part of this one. `left` ones are from an
    earlier push too, and stand alone. `conflicting` ones would be loaded with or instead of the new weights,
    but are not ours to remove.
    """

    stale: list[str]
    left: list[str]
    conflicting: list[str]


def sort_earlier_files(
    existing: Collection[str], ours: Collection[str], new: Collection[str]
) -> EarlierFiles:
    """Sort a repository's `existing` files, of which soup-tui pushed `ours`."""
    has_weights = any(map(_WEIGHTS.fullmatch, new))
    is_only_gguf = not has_weights and any(name.endswith(".gguf") for name in new)
    result = EarlierFiles([], [], [])
    for name in sorted(set(existing) - set(new) - {README}):
        if name not in ours:
            if has_weights and _WEIGHTS.fullmatch(name):
                result.conflicting.append(name)
        elif is_only_gguf or name.endswith(".gguf"):
            # A GGUF file is whole by itself, and a repository often has one for each quantisation.
            result.left.append(name)
        else:
            result.stale.append(name)
    return result


def lost_weights(stale: Collection[str], new: Collection[str]) -> list[str]:
    """Return the stale weights that have no successor: a whole model's beside an adapter, or the reverse."""

    def is_adapter(name: str) -> bool:
        return name.rpartition("/")[2].startswith("adapter_")

    def weights(names: Collection[str]) -> list[str]:
        return [name for name in names if _WEIGHTS.fullmatch(name.rpartition("/")[2])]

    new_kinds = set(map(is_adapter, weights(new)))
    return [name for name in weights(stale) if is_adapter(name) not in new_kinds]


def served_splits(files: Collection[str], card: str) -> dict[str, list[str]]:
    """Return the files of each split that `datasets` loads from a repository with this card."""
    splits = loaded_files(card, files)
    if splits is None:
        splits = {
            str(split): names for split, names in files_by_split(list(filter(_ROWS.fullmatch, files))).items()
        }
    return {split: names for split, names in splits.items() if names}
