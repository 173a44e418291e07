"""Decides what becomes of the files that a repository already has, when new ones are pushed."""

import re
from collections.abc import Collection
from typing import NamedTuple

from soup_tui.engine.core.card_file import README

# What transformers or PEFT would load from a repository's top folder.
_WEIGHTS = re.compile(
    r"(model|pytorch_model|adapter_model)(-\d+-of-\d+)?\.(safetensors|bin)(\.index\.json)?|adapter_config\.json"
)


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
