"""Copies the small files of a model, from its folder or from the Hub."""

import json
import shutil
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from soup_tui.engine.inference.model_version import local_folder
from soup_tui.engine.masking.tokenizer import model_location

MODEL_CONFIG = "config.json"
# What a server needs to load a multimodal model, even for text.
PROCESSOR_FILES = ("preprocessor_config.json", "processor_config.json", "video_preprocessor_config.json")


def is_hub_model(model: str) -> bool:
    """Whether a name is one on the Hub. A run stores the path of a local base in full."""
    return not model.startswith(("/", ".", "~")) and not Path(model).exists()


def find_model_file(model: str, name: str, *, download: bool = True) -> Path | None:
    """The file, downloaded if need be, or None if the model has none or it cannot be had."""
    from transformers.utils import cached_file

    with suppress(OSError):
        if path := cached_file(model_location(model), name, local_files_only=not download):
            return Path(path)
    return None


def multimodal_class(model: str) -> str | None:
    """The class of a multimodal model that has been downloaded, or None for a model of text alone."""
    path = find_model_file(model, MODEL_CONFIG, download=False)
    config = json.loads(path.read_bytes()) if path else {}
    return next(iter(config.get("architectures") or ()), None) if "text_config" in config else None


def is_sequence_classifier(model: str) -> bool:
    """Whether a model gives scores for a whole text, as a reward model does, and predicts no tokens."""
    # Looking in the folder first saves importing transformers.
    folder = local_folder(model)
    path = folder / MODEL_CONFIG if folder else find_model_file(model, MODEL_CONFIG)
    return path is not None and path.exists() and b"ForSequenceClassification" in path.read_bytes()


def copy_model_files(model: str, names: Iterable[str], folder: Path) -> None:
    """Copy those of the named files that the model has."""
    for name in names:
        if path := find_model_file(model, name):
            shutil.copyfile(path, folder / name)
