"""Estimates the memory that a plan needs. On a GPU, a run then tries its worst batch to be sure."""

from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    from soup_tui.engine.training.config import Config
    from soup_tui.engine.training.plan import Plan, TrainingWorkload

_LIBRARY_BYTES = 1e9
# Measured on a CPU, whose allocator keeps much of what is freed.
_CPU_ALLOCATOR_OVERHEAD = 1.2
_QUANTIZED_WEIGHT_BYTES = {"4bit": 0.56, "8bit": 1.05}
# A trained weight has a gradient and the optimizer's two moments, all in fp32.
_TRAINED_WEIGHT_BYTES = 16
# Bytes kept for the backward pass, for each input and output of a linear layer, per byte of precision.
_ACTIVATION_FACTOR = 1.6
# Layers that carry a state along the sequence keep more than their linear layers suggest.
_RECURRENT_FACTOR = 2
# Eager attention keeps its scores and their softmax, which is in fp32.
_ATTENTION_SCORE_BYTES = 10
# Gradient checkpointing keeps about two layers' activations, and this share for the layers' inputs.
_CHECKPOINTED_LAYERS = 2
_CHECKPOINTED_INPUT_SHARE = 0.03
# The logits, and a copy for any scale or soft cap.
_LOGIT_COPIES = 2
# FSDP holds this many layers whole at a time, with their gradients.
_UNSHARDED_LAYERS = 4


class ModelShape(NamedTuple):
    """The sizes of a model that decide its memory, and what it supports.

    `linear_width` sums the inputs and outputs of the linear layers and experts that one token passes through,
    without the head. `eager_heads` counts the attention heads of all layers, if they keep all their scores.
    """

    parameters: int = 0
    linear_parameters: int = 0
    linear_width: int = 0
    adapter_parameters: int = 0
    layers: int = 1
    vocab_size: int = 0
    eager_heads: int = 0
    is_recurrent: bool = False
    can_share_prefixes: bool = False
    can_checkpoint: bool = True
    stored_quantization: str | None = None


def estimate_memory(config: "Config", plan: "Plan", shape: ModelShape, workload: "TrainingWorkload") -> int:
    """The bytes that one process needs at its peak."""
    value_bytes = 4 if plan.precision == "fp32" else 2
    token_bytes = shape.linear_width * value_bytes * _ACTIVATION_FACTOR
    if shape.is_recurrent:
        token_bytes *= _RECURRENT_FACTOR
    token_bytes += shape.eager_heads * workload.longest * _ATTENTION_SCORE_BYTES
    if plan.gradient_checkpointing:
        token_bytes *= min(_CHECKPOINTED_LAYERS / shape.layers + _CHECKPOINTED_INPUT_SHARE, 1)
    if config.training_task.generates_text:
        trained_share = workload.trained_tokens / max(workload.tokens, 1)
        token_bytes += trained_share * shape.vocab_size * value_bytes * _LOGIT_COPIES
    overhead = _CPU_ALLOCATOR_OVERHEAD if plan.device == "cpu" else 1
    activations = plan.micro_batch_tokens * token_bytes * overhead
    return int(_weight_bytes(config, plan, shape, value_bytes) + activations + _LIBRARY_BYTES)


def _weight_bytes(config: "Config", plan: "Plan", shape: ModelShape, value_bytes: int) -> float:
    """The memory of the model's weights, gradients and optimizer state."""
    if config.training.lora.r:
        linear_bytes = _QUANTIZED_WEIGHT_BYTES.get(plan.quantization, value_bytes)
        frozen = shape.parameters * value_bytes + shape.linear_parameters * (linear_bytes - value_bytes)
        total = frozen + _TRAINED_WEIGHT_BYTES * shape.adapter_parameters
    else:
        has_autocast_copy = plan.precision != "fp32" and not plan.fsdp
        total = (_TRAINED_WEIGHT_BYTES + (value_bytes if has_autocast_copy else 0)) * shape.parameters
    if not plan.fsdp:
        return total
    unsharded_share = min(_UNSHARDED_LAYERS / shape.layers, 1)
    return total / plan.processes + unsharded_share * shape.parameters * value_bytes
