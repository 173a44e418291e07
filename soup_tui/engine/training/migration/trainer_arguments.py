"""Translates the arguments of transformers' Trainer, which all three tools pass on."""

from collections.abc import Mapping

from soup_tui.engine.training.migration.run_options import (
    translate_best_model,
    translate_report_to,
    translate_sharding,
    translate_speedups,
)
from soup_tui.engine.training.migration.translator import ConfigTranslator

_SAME_NAMES = (
    "gradient_accumulation_steps",
    "warmup_ratio",
    "weight_decay",
    "max_grad_norm",
    "seed",
)
_KEYS = {
    "output_dir": "output",
    "run_name": "experiment_name",
    "learning_rate": "training.lr",
    "num_train_epochs": "training.epochs",
    "per_device_train_batch_size": "training.batch_size",
    "lr_scheduler_type": "training.scheduler",
    **{key: f"training.{key}" for key in _SAME_NAMES},
}
_INTERVALS = ("logging_steps", "save_steps", "eval_steps")
_OPTIMIZERS = {"adamw_torch_fused": "adamw_torch", "adamw": "adamw_torch", "adamw_8bit": "adamw_bnb_8bit"}
# torchao's optimizers, which quantize their state in another way than bitsandbytes.
_SIMILAR_OPTIMIZERS = dict.fromkeys(("adamw_torch_8bit", "adamw_torch_4bit"), "adamw_bnb_8bit")
# Every default that changes what is learned is written out, even if soup-tui's own is the same today.
_DEFAULTS = {
    "data.val_split": 0,
    "training.epochs": 3,
    "training.lr": 5e-5,
    "training.batch_size": 8,
    "training.gradient_accumulation_steps": 1,
    "training.optimizer": "adamw_torch",
    "training.scheduler": "linear",
    "training.warmup_ratio": 0,
    "training.weight_decay": 0,
    "training.max_grad_norm": 1,
    "training.seed": 42,
}
# Where the first of these keys is set, the second has no effect.
_OVERRIDES = {"training.max_steps": "training.epochs", "training.warmup_steps": "training.warmup_ratio"}
_SAME = {
    "adam_beta1": 0.9,
    "adam_beta2": 0.999,
    "adam_epsilon": 1e-8,
    "group_by_length": False,
    "trust_remote_code": False,
}
_HARMLESS = (
    "*_hub_token",
    "attn_implementation",
    "dataloader_*",
    "dataset_num_proc",
    "ddp_*",
    "debug",
    "device_map",
    "eval_*",
    "evaluation_strategy",
    "gradient_checkpointing_kwargs",
    "logging_*",
    "low_cpu_mem_usage",
    "overwrite_output_dir",
    "per_device_eval_batch_size",
    "remove_unused_columns",
    "save_*",
    "swanlab_*",
    "tf32",
    "use_swanlab",
)
SEVERAL_GPUS = (
    "On several GPUs, {tool} multiplies the batch size by their number. "
    "Set training.processes to that number to do the same."
)


def translate_trainer_arguments(
    translator: ConfigTranslator,
    tool_defaults: Mapping[str, object],
    *,
    prefix: str = "",
    optimizer_key: str = "optim",
) -> None:
    """Translates the arguments, and writes out the defaults: the tool's own, or else Trainer's."""
    translator.translate({prefix + key: target for key, target in _KEYS.items()})
    # Any other value than false names a way to do it.
    translator.translate({f"{prefix}gradient_checkpointing": "training.gradient_checkpointing"}, bool)
    _translate_optimizer(translator, prefix + optimizer_key)
    _translate_precision(translator, prefix)
    _translate_intervals(translator, prefix)
    translate_report_to(translator, f"{prefix}report_to", translator.pop(f"{prefix}report_to"))
    _translate_max_steps(translator, f"{prefix}max_steps")
    if f"{prefix}warmup_steps" in translator:
        assign_warmup_steps(translator, f"{prefix}warmup_steps", translator.pop(f"{prefix}warmup_steps"))
    translator.set_defaults(_DEFAULTS | dict(tool_defaults))
    for key, overridden in _OVERRIDES.items():
        if key in translator.values:
            del translator.values[overridden]
    translate_speedups(translator, prefix)
    translate_sharding(translator, prefix)
    translate_best_model(translator, prefix)
    translator.pop_matching(_SAME, prefix)
    translator.skip_if_present(
        f"{prefix}trust_remote_code", "a model's own code is never run, which matters only if it has some"
    )
    translator.pop_harmless(_HARMLESS, prefix)


def _translate_optimizer(translator: ConfigTranslator, key: str) -> None:
    if key not in translator:
        return
    name = str(translator.pop(key))
    if name in _SIMILAR_OPTIMIZERS:
        translator.skip(key, name, f"{_SIMILAR_OPTIMIZERS[name]} is used instead")
    translator.assign(key, (_OPTIMIZERS | _SIMILAR_OPTIMIZERS).get(name, name), "training.optimizer")


def _translate_precision(translator: ConfigTranslator, prefix: str) -> None:
    """Precision is left at auto for bf16, which that picks wherever the hardware supports it."""
    bf16 = translator.pop(f"{prefix}bf16")
    fp16 = translator.pop(f"{prefix}fp16")
    if fp16 is True and not bf16:
        translator.values["training.precision"] = "fp16"


def _translate_intervals(translator: ConfigTranslator, prefix: str) -> None:
    for name in _INTERVALS:
        key = prefix + name
        steps = translator.pop(key)
        if _is_share(steps) or steps == 0:
            translator.harmless.append(key)
        elif steps is not None:
            translator.assign(key, steps, f"training.{name}")


def _translate_max_steps(translator: ConfigTranslator, key: str) -> None:
    max_steps = translator.pop(key, -1)
    if max_steps not in (-1, 0):  # These mean "not set".
        translator.assign(key, max_steps, "training.max_steps")


def assign_warmup_steps(translator: ConfigTranslator, key: str, steps: object) -> None:
    """Sets the warm-up from Trainer's warmup_steps, which may be a share. 0 gives way to any warmup_ratio."""
    if steps == 0:
        translator.set_defaults({"training.warmup_ratio": 0})
    else:
        translator.assign(
            key, steps, "training.warmup_ratio" if _is_share(steps) else "training.warmup_steps"
        )


def _is_share(steps: object) -> bool:
    """Whether a number of steps is a share of the whole run, as Trainer reads one below 1."""
    return isinstance(steps, float) and 0 < steps < 1
