"""Faster kernels for a model that is about to be trained. None of them changes what it computes."""

from importlib.util import find_spec

from transformers import PreTrainedModel

from soup_tui.engine.inference.architecture import language_model, transformer_layers
from soup_tui.engine.training.config import Config
from soup_tui.engine.training.plan import Plan, TrainingWorkload
from soup_tui.engine.training.trainer.fused_lora import fuse_lora_layers


def accelerate_model(
    model: PreTrainedModel, config: Config, plan: Plan, workload: TrainingWorkload
) -> list[str]:
    """Change the model in place, and return notes on what is used."""
    import torch

    notes = []
    fuse_lora_layers(model, uses_autocast=plan.precision != "fp32")
    if plan.device == "cuda":
        # It would build a graph for every new sequence length, and keep them all.
        torch.backends.cuda.enable_cudnn_sdp(False)
    if config.training.use_liger and find_spec("liger_kernel"):
        from liger_kernel.transformers import _apply_liger_kernel_to_instance

        _apply_liger_kernel_to_instance(model=model, cross_entropy=False, fused_linear_cross_entropy=False)
        notes.append("Using Liger kernels.")
    if config.training.torch_compile:
        for layer in transformer_layers(language_model(model)):
            layer.compile(dynamic=True)
    return notes
