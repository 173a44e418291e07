"""Copies the small files of a model, from its folder or from the Hub."""

import shutil
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from soup_tui.engine.masking.tokenizer import model_location

# What a server needs to load a multimodal model, even for text.
PROCESSOR_FILES = ("preprocessor_config.json", "processor_config.json", "video_preprocessor_config.json")


def find_model_file(model: str, name: str) -> Path | None:
    """The file, downloaded if need be, or None if the model has none or it cannot be had."""
    from transformers.utils import cached_file

    with suppress(OSError):
        if path := cached_file(model_location(model), name):
            return Path(path)
    return None


def copy_model_files(model: str, names: Iterable[str], folder: Path) -> None:
    """Copy those of the named files that the model has."""
    for name in names:
        if path := find_model_file(model, name):
            shutil.copyfile(path, folder / name)
