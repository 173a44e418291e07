"""Writes a merged model's config.json: its base's as published, with only the changes that it needs.

`save_pretrained` would rewrite it for the installed transformers. That moves `rope_theta` into
`rope_parameters`, for one, which older versions and Ollama's converter ignore without a word.
"""

import json
from pathlib import Path

import torch

from soup_tui.engine.core.records import Record
from soup_tui.engine.inference.model_files import MODEL_CONFIG, find_model_file
from soup_tui.engine.training.merging.skeleton import Skeleton

# A local path, a quantization that has been undone, and pointers to files that are not copied.
_DROPPED_KEYS = ("_name_or_path", "name_or_path", "quantization_config", "auto_map", "transformers_weights")
# transformers 5 reads the first, and most other programs the second.
_DTYPE_KEYS = ("dtype", "torch_dtype")


def write_model_config(base: str, skeleton: Skeleton, dtype: torch.dtype, folder: Path) -> None:
    path = find_model_file(base, MODEL_CONFIG)
    assert path, "The skeleton was built from it."
    dtype_settings = dict.fromkeys(_DTYPE_KEYS, str(dtype).removeprefix("torch."))
    config = _cleaned(json.loads(path.read_bytes()), dtype_settings) | dtype_settings

    changes = skeleton.changed_settings
    _text_section(config, skeleton).update(changes)
    # A multimodal config may repeat a setting of its language model.
    config.update({key: value for key, value in changes.items() if key in config})
    if skeleton.was_untied:
        config["tie_word_embeddings"] = False
    if skeleton.has_score_head:
        config.pop("num_labels", None)
        config["architectures"] = [type(skeleton.model).__name__]
        config["id2label"] = skeleton.model.config.id2label
        config["label2id"] = skeleton.model.config.label2id
    (folder / MODEL_CONFIG).write_text(json.dumps(config, indent=2) + "\n")


def _cleaned(section: Record, dtype_settings: dict[str, str]) -> Record:
    cleaned = {
        key: _cleaned(value, dtype_settings) if isinstance(value, dict) else value
        for key, value in section.items()
        if key not in _DROPPED_KEYS
    }
    states_dtype = any(cleaned.get(key) for key in _DTYPE_KEYS)
    return cleaned | dtype_settings if states_dtype else cleaned


def _text_section(config: Record, skeleton: Skeleton) -> Record:
    """The part with the language model's settings, which is all of it unless the model is multimodal."""
    loaded = skeleton.model.config
    keys = [key for key in loaded.sub_configs if getattr(loaded, key, None) is loaded.get_text_config()]
    # A text-only class has no sub-configs, even if it was loaded from a multimodal checkpoint.
    for key in [*keys, "text_config"]:
        section = config.get(key)
        if isinstance(section, dict):
            return section
    return config
