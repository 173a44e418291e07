"""Faster kernels for a model that is about to be trained. None of them changes what it computes."""

import torch
from transformers import PreTrainedModel

from soup_tui.engine.inference.architecture import language_model, language_modules
from soup_tui.engine.training.config import Config
from soup_tui.engine.training.plan import Plan
from soup_tui.engine.training.trainer.fused_lora import fuse_lora_layers
from soup_tui.engine.training.trainer.lora import fused_experts


def accelerate_model(model: PreTrainedModel, config: Config, plan: Plan) -> None:
    fuse_lora_layers(model, uses_autocast=plan.precision != "fp32")
    # It would build a graph for every new sequence length, and keep them all.
    torch.backends.cuda.enable_cudnn_sdp(False)
    if config.training.use_liger:
        _apply_liger(model)
    if plan.torch_compile:
        _compile_norms(model, is_optional=config.training.torch_compile is None)


def _apply_liger(model: PreTrainedModel) -> None:
    from liger_kernel.transformers import _apply_liger_kernel_to_instance

    # The loss is ours. Liger's kernel for experts tunes itself for minutes before its first step.
    options = {"cross_entropy": False, "fused_linear_cross_entropy": False}
    if fused_experts(language_modules(model)):
        options["swiglu"] = False
    _apply_liger_kernel_to_instance(model=model, **options)


def _compile_norms(model: PreTrainedModel, *, is_optional: bool) -> None:
    """Norms are most of a layer's elementwise work, and all compile to a few kernels in seconds.

    Whole layers take minutes, and torch 2.11 compiles the fused LoRA function to zero gradients.
    """
    # Compiling needs a C compiler, without which a run that did not ask for it goes on uncompiled.
    torch._dynamo.config.suppress_errors = is_optional
    for module in language_model(model).modules():
        if type(module).__name__.endswith("RMSNorm"):
            module.compile(dynamic=True)
