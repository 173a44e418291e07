"""Translates the settings for experiment trackers, early stopping and faster or sharded training."""

from typing import get_args

from soup_tui.engine.training.config import TrackerName
from soup_tui.engine.training.migration.translator import ConfigTranslator
from soup_tui.engine.training.plan import SHARDABLE_OPTIMIZERS

TRACKERS: tuple[str, ...] = get_args(TrackerName)
# Here and below, the keys are Trainer's or Axolotl's, and then LLaMA-Factory's.
_SPEEDUPS = {
    "torch_compile": "training.torch_compile",
    "use_liger_kernel": "training.use_liger",
    "enable_liger_kernel": "training.use_liger",
}
_BEST_MODEL_KEYS = {
    "load_best_model_at_end": "training.load_best_model_at_end",
    "early_stopping_patience": "training.early_stopping_patience",
    "early_stopping_steps": "training.early_stopping_patience",
}


def translate_report_to(translator: ConfigTranslator, key: str, names: object) -> None:
    listed = [str(name) for name in (names if isinstance(names, list | tuple) else [names]) if name]
    if known := [name for name in listed if name in TRACKERS]:
        translator.assign(key, known, "training.report_to")
    translator.harmless += [f"{key}: {name}" for name in listed if name not in (*TRACKERS, "none")]


def translate_speedups(translator: ConfigTranslator, prefix: str) -> None:
    for key, target in _SPEEDUPS.items():
        value = translator.pop(prefix + key)
        if isinstance(value, bool):
            translator.values[target] = value
    translator.pop_harmless(["torch_compile_*"], prefix)
    # The two speed up the same layers, and do not work together.
    if translator.values.get("training.use_liger") and translator.values.pop("training.torch_compile", None):
        translator.harmless.append("torch_compile")


def translate_sharding(translator: ConfigTranslator, prefix: str) -> None:
    """Turns FSDP on if the source does. The optimizer and the quantization must be translated already."""
    translator.skip_if_present(
        f"{prefix}deepspeed", "FSDP is used instead, if the model does not fit one GPU"
    )
    settings = [translator.pop(prefix + key) for key in ("fsdp", "fsdp_config")]
    translator.pop_harmless(["fsdp_*"], prefix)
    if not any(settings):
        return
    optimizer = translator.values["training.optimizer"]
    if translator.values["training.quantization"] != "none":
        translator.skip(
            "fsdp", True, "quantized weights cannot be sharded, so each GPU holds the whole model"
        )
    elif optimizer not in SHARDABLE_OPTIMIZERS:
        translator.skip("fsdp", True, f"{optimizer} cannot be sharded, so each GPU holds the whole model")
    else:
        translator.values["training.fsdp"] = True


def translate_best_model(translator: ConfigTranslator, prefix: str) -> None:
    """Translates early stopping and the choice of the saved step, which both go by the validation loss."""
    values = translator.values
    if not values["data.val_split"] and "data.validation" not in values:
        translator.pop_matching({"load_best_model_at_end": False}, prefix)
        return
    translator.translate({prefix + key: target for key, target in _BEST_MODEL_KEYS.items()})
    if translator.peek(f"{prefix}metric_for_best_model") in ("loss", "eval_loss"):
        translator.pop(f"{prefix}metric_for_best_model")
    translator.pop_matching({"greater_is_better": False}, prefix)
    uses_validation = any(values.get(target) for target in _BEST_MODEL_KEYS.values())
    if uses_validation and "training.eval_steps" not in values:
        reason = "the best step is looked for once an epoch; set training.eval_steps to validate more often"
        translator.skip("eval_steps", "not a number of steps", reason)
