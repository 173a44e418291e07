"""soup.yaml: the keys that are honoured, and a refusal by name for the rest."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, fields, replace
from pathlib import Path
from typing import Any, Literal

import yaml

from soup_tui.engine.data.dataset import Dataset
from soup_tui.engine.data.open_options import OpenOptions
from soup_tui.engine.errors import InputError, suggestion
from soup_tui.engine.masking.settings import MaskOptions, MaskSettings
from soup_tui.engine.options import build, option, parameters, values_of
from soup_tui.engine.yaml_file import read_yaml

_UNSET_DATA = (
    "replay replay_ratio replay_seed interleave buffer_size shards image_dir audio_dir prompt_strategy"
)
_UNSET_TRAINING = (
    "kto_beta orpo_beta bco_beta grpo_beta ipo_tau simpo_gamma num_generations reward_fn embedding_loss"
)
# Soup keys that we hold with their kin.
_MOVED = {"training.train_on_eot": "data.train_on_eot"}
# Soup keys that are not built yet. Each is accepted only with the value that says what we do anyway.
_FIXED: dict[str, Any] = {
    "modality": "text",
    "backend": "transformers",
    "training.quantization": "none",
    "training.optimizer": "adamw_torch",
    **{f"training.{key}": False for key in ("packing", "multipack", "use_flash_attn")},
    **{f"data.{key}": None for key in _UNSET_DATA.split()},
    **{f"training.{key}": None for key in _UNSET_TRAINING.split()},
}


@dataclass(frozen=True, kw_only=True)
class _Split:
    train: tuple[str, ...] = option("The dataset, or several; the curated view is trained.", positional=True)
    val_split: float = option("The share of rows held out, from the end.", 0.1, least=0, most=0.5)


@dataclass(frozen=True, kw_only=True)
class DataConfig(OpenOptions, MaskOptions, _Split):
    tokenized_path: Path | None = option("A cache made by `data preprocess`, which must match.", None)

    def open(self) -> Dataset:
        # With a cache, Soup's format says where the tokens come from, and not what the dataset holds.
        is_cached = self.tokenized_path and self.format == "pre_tokenized"
        options = OpenOptions(**_shared(self, OpenOptions))
        return Dataset(self.train, replace(options, format="auto") if is_cached else options)


@dataclass(frozen=True, kw_only=True)
class LoraConfig:
    r: int = option("The adapter's rank.", 64, least=1)
    alpha: int = option("The adapter's scale is alpha over r.", 16, least=1)
    dropout: float = option("Dropout on the adapter's input.", 0.05, least=0, most=0.9)
    target_modules: tuple[str, ...] = option("The layers to adapt; auto is every linear one.", ("auto",))
    use_dora: bool = option("Use weight-decomposed LoRA.", False)
    use_rslora: bool = option("Scale by the square root of the rank.", False)


@dataclass(frozen=True, kw_only=True)
class TrainingConfig:
    epochs: float = option("Passes over the data.", 3, least=0.001)
    max_steps: int | None = option("Train this many steps, whatever the epochs.", None, least=1)
    lr: float = option("The peak learning rate.", 2e-5, least=0)
    batch_size: int | Literal["auto"] = option("Rows in one forward pass; auto is 1.", "auto", least=1)
    gradient_accumulation_steps: int = option("Batches in one step.", 4, least=1)
    scheduler: Literal["cosine", "linear", "constant", "constant_with_warmup"] = option(
        "How the learning rate falls.", "cosine"
    )
    warmup_ratio: float = option("The share of steps over which it rises.", 0.03, least=0, most=0.5)
    weight_decay: float = option("AdamW's weight decay.", 0.01, least=0)
    max_grad_norm: float = option("Gradients are clipped to this norm.", 1.0, least=0)
    dpo_beta: float = option("How closely DPO keeps to the base model.", 0.1, least=0.0001)
    gradient_checkpointing: bool = option("Save memory by computing activations twice.", False)
    logging_steps: int = option("Steps between points of the loss curve.", 1, least=1)
    save_steps: int = option("Steps between checkpoints.", 100, least=1)
    eval_steps: int | None = option("Steps between validations; one always ends the run.", None, least=1)
    seed: int = option("The seed of the shuffle and the adapter.", 42, least=0, most=2**32 - 1)
    lora: LoraConfig = field(default_factory=LoraConfig)


@dataclass(frozen=True, kw_only=True)
class Config:
    base: str = option("The model to tune: a Hub name or a folder.")
    task: Literal["sft", "dpo"] = option("sft learns replies; dpo learns from pairs.", "sft")
    output: Path = option("The run's folder, where the adapter is saved.", Path("output"))
    experiment_name: str = option("The run's name; by default, its folder's.", "")
    data: DataConfig
    training: TrainingConfig = field(default_factory=TrainingConfig)

    @property
    def mask_settings(self) -> MaskSettings:
        return MaskSettings(model=self.base, **_shared(self.data, MaskOptions))


def _shared(options: object, base: type) -> dict[str, Any]:
    return {each.name: getattr(options, each.name) for each in fields(base)}


def read_values(path: Path) -> dict[str, Any]:
    """A YAML file's settings, under dotted names."""
    return flatten(read_yaml(path))


def flatten(document: Mapping[str, Any]) -> dict[str, Any]:
    known = [parameter.name for parameter in parameters(Config)]

    def walk(mapping: Mapping[str, Any], prefix: str) -> Iterator[tuple[str, Any]]:
        for key, value in mapping.items():
            name = _MOVED.get(f"{prefix}{key}", f"{prefix}{key}")
            if name in known:
                yield name, value
            elif any(each.startswith(name + ".") for each in known):
                if not isinstance(value, Mapping | None):
                    raise InputError(f"{name} must hold keys of its own, not {value!r}.")
                yield from walk(value or {}, name + ".")
            elif name not in _FIXED:
                raise InputError(f"soup.yaml has no key {name}{suggestion(name, [*known, *_FIXED])}")
            elif value not in (None, _FIXED[name]):
                raise InputError(f"{name}: {value} is not supported; remove it.")

    return dict(walk(document, ""))


def load_config(source: Path | Mapping[str, Any], overrides: Mapping[str, Any] | None = None) -> Config:
    return build(
        Config, (read_values(source) if isinstance(source, Path) else flatten(source)) | dict(overrides or {})
    )


def to_yaml(config: Config, *, defaults: bool) -> str:
    document: dict[str, Any] = {}
    values = values_of(config)
    for parameter in parameters(Config):
        value = values[parameter.name]
        if defaults or value != parameter.default:
            *sections, key = parameter.name.split(".")
            section = document
            for name in sections:
                section = section.setdefault(name, {})
            section[key] = str(value) if isinstance(value, Path) else value
    return yaml.safe_dump(document, sort_keys=False, allow_unicode=True)
