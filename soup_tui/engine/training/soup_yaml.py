"""Reads and writes soup.yaml. A key of Soup's that is not supported is refused by name."""

import json
import os
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import yaml

from soup_tui.engine.core.errors import InputError, suggestion
from soup_tui.engine.core.key_values import parse_key_values
from soup_tui.engine.core.options import build, parameters, values_of
from soup_tui.engine.core.yaml_file import read_yaml
from soup_tui.engine.training.config import Config

# What the Python API takes as a config: one that is loaded, a soup.yaml's path, or a dict like that file.
ConfigSource = Config | str | os.PathLike[str] | Mapping[str, object]

_SYNONYMS = {
    "training.train_on_eot": "data.train_on_eot",
    "training.multipack": "training.packing",
    "data.interleave": "data.interleave.strategy",
}
# What transformers, TRL and PEFT call the same settings, for the message about an unknown key.
_LIBRARY_NAMES = {
    "model": "base",
    "model_name": "base",
    "model_name_or_path": "base",
    "base_model": "base",
    "dataset": "data.train",
    "output_dir": "output",
    "learning_rate": "training.lr",
    "num_train_epochs": "training.epochs",
    "per_device_train_batch_size": "training.batch_size",
    "use_liger_kernel": "training.use_liger",
    "max_seq_length": "data.max_length",
    "lora_r": "training.lora.r",
    "lora_alpha": "training.lora.alpha",
    "lora_dropout": "training.lora.dropout",
}
# Each is accepted only with Soup's default, which says what we do anyway.
_UNSUPPORTED: dict[str, object] = {
    "modality": "text",
    "backend": "transformers",
    "training.use_flash_attn": False,
    "training.bco_beta": 0.1,
    "training.grpo_beta": 0.1,
    "training.num_generations": 4,
    "training.reward_fn": "accuracy",
    "data.image_dir": False,
    "data.audio_dir": False,
    "data.video_dir": False,
    "data.video_fps": False,
    "data.video_maxlen": False,
    "data.image_min_pixels": False,
    "data.image_max_pixels": False,
    "data.image_resize_algorithm": False,
    "data.eval_on_each_dataset": False,
    "data.resize_vocab": False,
    "data.split_thinking": False,
}


def read_values(path: Path) -> dict[str, Any]:
    """A YAML file's settings, under dotted names."""
    return flatten(read_yaml(path))


def flatten(document: Mapping[str, object]) -> dict[str, Any]:
    """Nested settings under dotted names, with synonyms replaced."""
    known = [parameter.name for parameter in parameters(Config)]
    # Where a key and its synonym are both given, the one that is set comes last and wins.
    return dict(sorted(_walk(document, "", known), key=lambda item: bool(item[1])))


def _walk(section: Mapping[str, object], prefix: str, known: list[str]) -> Iterator[tuple[str, object]]:
    for key, value in section.items():
        name = f"{prefix}{key}"
        if name in _SYNONYMS and not isinstance(value, Mapping):
            if value:
                yield _SYNONYMS[name], value
        elif name in known:
            yield name, value
        elif any(known_name.startswith(name + ".") for known_name in known):
            if isinstance(value, Mapping):
                yield from _walk(value, name + ".", known)
            elif value is not None:
                raise InputError(f"{name} is a section, so it must hold keys of its own, not {value!r}.")
        elif name not in _UNSUPPORTED:
            raise InputError(f"soup.yaml has no key {name}{_suggest_key(name, known)}")
        elif value not in (None, _UNSUPPORTED[name]):
            raise InputError(f"{name}: {value} is not supported. Remove it.")


def _suggest_key(name: str, known: list[str]) -> str:
    """The end of the error for an unknown key: the same key in another section, or else a similar one."""
    last_part = name.rpartition(".")[2]
    if last_part in _LIBRARY_NAMES:
        return f"; did you mean {_LIBRARY_NAMES[last_part]}?"
    for known_name in known:
        if known_name.rpartition(".")[2] == last_part:
            return f"; did you mean {known_name}?"
    return suggestion(name, [*known, *_SYNONYMS])


def load_config(source: Path | Mapping[str, object], overrides: Mapping[str, object] | None = None) -> Config:
    """The config in a file or a nested dict. `overrides` have dotted names."""
    values = read_values(source) if isinstance(source, Path) else flatten(source)
    return build(Config, values | dict(overrides or {}))


def as_config(source: ConfigSource) -> Config:
    if isinstance(source, Config):
        return source
    return load_config(source if isinstance(source, Mapping) else Path(source))


def to_yaml(config: Config, *, defaults: bool) -> str:
    """The config as a soup.yaml, with or without the keys that have their defaults."""
    values = values_of(config)
    if defaults:
        values |= {f"training.{name}": value for name, value in config.hyperparameters._asdict().items()}
        if config.training.effective_batch_size:
            values["training.gradient_accumulation_steps"] = None
    keys = [key for key in parameters(Config) if defaults or values[key.name] != key.default]
    return dump({key.name: values[key.name] for key in keys})


def dump(values: Mapping[str, object]) -> str:
    """Values under dotted names, as nested YAML."""
    document: dict[str, Any] = {}
    for name, value in values.items():
        *section_names, key = name.split(".")
        section = document
        for section_name in section_names:
            section = section.setdefault(section_name, {})
        if name == "data.train" and isinstance(value, tuple) and len(value) == 1:
            value = value[0]
        if (
            name == "data.chat_template_kwargs"
            and isinstance(value, str)
            and (text := parse_key_values(value))
        ):
            value = json.loads(text)
        section[key] = str(value) if isinstance(value, Path) else value
    return yaml.safe_dump(document, sort_keys=False, allow_unicode=True)
