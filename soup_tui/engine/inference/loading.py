"""The model loader: language models, adapters, classifiers, reward models and embedding models.

`load_model` and `load_sentence_transformer` return a fresh model, for training. The `cached_` functions
return one that is ready for inference, and that stays in memory for the next call.
"""

import os
from collections.abc import Hashable, Iterator
from contextlib import contextmanager
from enum import Enum
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from soup_tui.engine.core.errors import InputError, first_line
from soup_tui.engine.core.files import version_of
from soup_tui.engine.inference.adapter_files import ADAPTER_CONFIG
from soup_tui.engine.inference.model_ref import ModelRef
from soup_tui.engine.masking.settings import masker_for
from soup_tui.engine.masking.tokenizer import load_tokenizer, model_location

if TYPE_CHECKING:
    from sentence_transformers import SentenceTransformer
    from transformers import PreTrainedConfig, PreTrainedModel

    from soup_tui.engine.inference.adaptable_model import AdaptableModel
    from soup_tui.engine.inference.architecture import ModelClass
    from soup_tui.engine.inference.sequence_scorer import SequenceScorer
    from soup_tui.engine.masking.masker import Masker

AUTO_DEVICE = "auto"
# Enough to keep a base model and its fine-tuned version loaded together. An adapter shares its base.
_CACHED_MODELS = 2


class ModelKind(Enum):
    """What a model is loaded as. The values are used in messages."""

    CAUSAL = "a causal language model"
    CLASSIFIER = "a classifier"
    TOKEN_CLASSIFIER = "a token classifier"
    REWARD = "a reward model"
    EMBEDDING = "an embedding model"


class LanguageModel(NamedTuple):
    """A causal language model that is ready for inference, with the Masker that encodes its inputs."""

    model: "PreTrainedModel"
    masker: "Masker"
    scorer: "SequenceScorer"


def resolve_device(device: str) -> str:
    """The device itself or, for "auto", the GPU if there is one."""
    import torch

    if device != AUTO_DEVICE:
        return device
    return "cuda" if torch.cuda.is_available() else "cpu"


def load_model_config(name: str, kind: ModelKind = ModelKind.CAUSAL) -> "PreTrainedConfig":
    from transformers import AutoConfig

    with _explain_failure(kind, name, errors=(OSError, ValueError)):
        return AutoConfig.from_pretrained(model_location(name), trust_remote_code=False)


def load_model(
    name: str, vocabulary: int = 0, *, scores: bool = False, tuned: Path | None = None, **options: object
) -> "PreTrainedModel":
    """Load a causal language model or, with `scores`, a reward model whose head may be new.

    Its embeddings are resized if they hold fewer than `vocabulary` tokens. `tuned` is the folder of any
    weights that are to be loaded on top of it. `options` go to `from_pretrained`.
    """
    if scores:
        model = _from_pretrained(ModelKind.REWARD, name, None, num_labels=1, **options).model
    else:
        model = _from_pretrained(ModelKind.CAUSAL, name, tuned, **options).model
    for layer in model.modules():
        # bitsandbytes would repack such a layer into a form that cannot be trained.
        if hasattr(layer, "support_avx512bf16_for_cpu"):
            layer.support_avx512bf16_for_cpu = False
    if vocabulary > len(model.get_input_embeddings().weight):
        model.resize_token_embeddings(vocabulary)
    return model


def load_on_meta(name: str, *, scores: bool = False, tuned: Path | None = None) -> "PreTrainedModel":
    """The model that `load_model` would give, from its config alone: no weights are read or downloaded."""
    from soup_tui.engine.inference.architecture import build_on_meta

    kind = ModelKind.REWARD if scores else ModelKind.CAUSAL
    _keep_hub_kernels_optional()
    config = load_model_config(name, kind)
    if scores:
        config.num_labels = 1
    with _explain_failure(kind, name, errors=(ValueError, ImportError)):
        return build_on_meta(_model_class(kind, config, tuned), config)


def load_sentence_transformer(name: str, device: str) -> "SentenceTransformer":
    """Load an embedding model onto a device."""
    from sentence_transformers import SentenceTransformer

    # For "auto" the library chooses, as it also supports accelerators other than CUDA.
    chosen_device = None if device == AUTO_DEVICE else device
    _keep_hub_kernels_optional()
    with _explain_failure(ModelKind.EMBEDDING, name, chosen_device):
        return SentenceTransformer(model_location(name), device=chosen_device, trust_remote_code=False)


def stop_ids(model: "PreTrainedModel") -> list[int]:
    """The EOS token ids in the model's generation config."""
    eos = model.generation_config.eos_token_id if model.can_generate() else None
    return [eos] if isinstance(eos, int) else list(eos or ())


def cached_language_model(model_ref: ModelRef, device: str = AUTO_DEVICE) -> LanguageModel:
    """A causal language model. It is valid until the next call, which may switch its adapter.

    An adapter is never merged, as half precision would round much of it away.
    """
    masker = masker_for(model_ref.settings)
    name = model_ref.settings.model
    adapter = None
    if model_ref.weights and (model_ref.weights / ADAPTER_CONFIG).exists():
        adapter = model_ref.weights
    elif model_ref.weights:
        name = str(model_ref.weights)
    device = resolve_device(device)
    base = _cached_base(name, device, len(masker.tokenizer), None, _weights_version(name))
    if adapter and not base.fits(adapter):
        base = _cached_base(name, device, len(masker.tokenizer), adapter, _weights_version(name))
    with _explain_failure(ModelKind.CAUSAL, str(adapter or name), device):
        base.use(adapter)
    return LanguageModel(base.model, masker, base.scorer)


def load_reward_model(model_ref: ModelRef, device: str = AUTO_DEVICE) -> "PreTrainedModel":
    """A reward model for inference. A run's may be an adapter, which has the head."""
    weights = model_ref.weights
    if not weights or not (weights / ADAPTER_CONFIG).exists():
        return cached_model(ModelKind.REWARD, str(weights or model_ref.settings.model), device)

    from peft import PeftModel

    base = load_model(model_ref.settings.model, len(masker_for(model_ref.settings).tokenizer), scores=True)
    base.config.get_text_config().pad_token_id = load_tokenizer(str(weights)).pad_token_id
    return PeftModel.from_pretrained(base, weights).get_base_model().to(resolve_device(device)).eval()


def cached_model(kind: ModelKind, name: str, device: str = AUTO_DEVICE) -> "PreTrainedModel":
    """A classifier or a reward model, whose head must be trained."""
    return _load_for_inference(kind, name, device, _weights_version(name))


def cached_embedding_model(name: str, device: str = AUTO_DEVICE) -> "SentenceTransformer":
    """A sentence-transformers model."""
    return _load_for_inference(ModelKind.EMBEDDING, name, device, _weights_version(name))


def _weights_version(name: str) -> Hashable:
    """What changes when a run is trained again into a folder whose model is in memory."""
    return frozenset(map(version_of, Path(model_location(name)).glob("*.safetensors")))


# The versions are only part of the cache keys.
@lru_cache(maxsize=_CACHED_MODELS)
def _cached_base(
    name: str, device: str, vocabulary: int, tuned: Path | None, _version: Hashable
) -> "AdaptableModel":
    import torch

    from soup_tui.engine.inference.adaptable_model import AdaptableModel

    with _explain_failure(ModelKind.CAUSAL, name, device, errors=(AssertionError, RuntimeError)):
        dtype = torch.float32 if device == "cpu" else "auto"
        model = load_model(name, vocabulary, tuned=tuned, dtype=dtype, device_map={"": torch.device(device)})
    return AdaptableModel(model)


@lru_cache(maxsize=_CACHED_MODELS)
def _load_for_inference(
    kind: ModelKind, name: str, device: str, _version: Hashable
) -> "PreTrainedModel | SentenceTransformer":
    if kind is ModelKind.EMBEDDING:
        return load_sentence_transformer(name, device)
    device = resolve_device(device)
    model = _load_with_trained_head(kind, name)
    with _explain_failure(kind, name, device):
        return model.to(device).eval()


def _load_with_trained_head(kind: ModelKind, name: str) -> "PreTrainedModel":
    """Load a classifier or a reward model. transformers would give any other model a random head."""
    model, has_untrained_weights = _from_pretrained(kind, name)
    if has_untrained_weights:
        raise InputError(
            f"{name} is not {kind.value}: it has no trained head. Name a model that was trained as one."
        )
    if kind is ModelKind.REWARD and model.config.num_labels > 2:
        raise InputError(
            f"{name} is not {kind.value}: its head has {model.config.num_labels} outputs. "
            "Name a model that gives one score."
        )
    return model


class _Pretrained(NamedTuple):
    model: "PreTrainedModel"
    has_untrained_weights: bool


def _model_class(kind: ModelKind, config: "PreTrainedConfig", tuned: Path | None = None) -> "ModelClass":
    from transformers import AutoModelForSequenceClassification, AutoModelForTokenClassification

    from soup_tui.engine.inference.architecture import causal_class

    if kind is ModelKind.TOKEN_CLASSIFIER:
        return AutoModelForTokenClassification
    return causal_class(config, tuned) if kind is ModelKind.CAUSAL else AutoModelForSequenceClassification


def _from_pretrained(kind: ModelKind, name: str, tuned: Path | None = None, **options: object) -> _Pretrained:
    from soup_tui.engine.inference.architecture import dequantizing_options

    _keep_hub_kernels_optional()
    config = load_model_config(name, kind)
    options = dequantizing_options(config) | options
    # Other errors, such as running out of memory, are not the fault of the name and must keep their type.
    with _explain_failure(kind, name, errors=(OSError, ValueError)):
        model, report = _model_class(kind, config, tuned).from_pretrained(
            model_location(name), output_loading_info=True, trust_remote_code=False, **options
        )
    return _Pretrained(model, bool(report["missing_keys"]))


def _keep_hub_kernels_optional() -> None:
    """On a GPU, transformers would download kernels and run them, and fail on a host that is offline."""
    os.environ.setdefault("USE_HUB_KERNELS", "0")


@contextmanager
def _explain_failure(
    kind: ModelKind, name: str, device: str | None = None, errors: tuple[type[Exception], ...] = (Exception,)
) -> Iterator[None]:
    """Turn a library's loading error, which may be anything from OSError to AssertionError, into ours."""
    try:
        yield
    except errors as error:
        where = f" on device {device}" if device else ""
        advice = "Check the model's name or folder" + (", and the device." if device else ".")
        cause = first_line(error).rstrip(".")
        raise InputError(f"{name} cannot be loaded as {kind.value}{where}: {cause}. {advice}") from error
