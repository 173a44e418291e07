"""Migrates an Axolotl YAML config."""

from pathlib import Path

from soup_tui.engine.core.yaml_file import read_yaml
from soup_tui.engine.training.migration.axolotl_datasets import translate_datasets
from soup_tui.engine.training.migration.lora import (
    set_full_finetuning,
    set_quantization,
    translate_lora,
    translate_target_modules,
)
from soup_tui.engine.training.migration.run_options import TRACKERS, translate_report_to
from soup_tui.engine.training.migration.trainer_arguments import (
    SEVERAL_GPUS,
    assign_warmup_steps,
    translate_trainer_arguments,
)
from soup_tui.engine.training.migration.translator import (
    MERGE_ADAPTER_FIRST,
    ONLY_LORA_OR_FULL,
    ONLY_TEXT,
    ORPO_TRAINS_REPLY,
    ConfigTranslator,
    UnsupportedSettingError,
)

_TASK_OF_RL = {None: "sft", "dpo": "dpo", "ipo": "ipo", "kto": "kto", "orpo": "orpo", "simpo": "simpo"}
_TASK_OF_DPO_LOSS = {"sigmoid": "dpo", "ipo": "ipo"}
_ADAPTERS = (None, "", "lora", "qlora")
_KEYS = {
    "base_model": "base",
    "sequence_len": "data.max_length",
    "val_set_size": "data.val_split",
    "tokens": "data.add_new_tokens",
    "num_epochs": "training.epochs",
    "micro_batch_size": "training.batch_size",
    "lr_scheduler": "training.scheduler",
}
_LORA_KEYS = {
    "lora_r": "r",
    "lora_alpha": "alpha",
    "lora_dropout": "dropout",
    "peft_use_dora": "use_dora",
    "peft_use_rslora": "use_rslora",
}
_MEDIA_KEYS = ("processor_type", "image_size", "is_multimodal")
_DEFAULTS = {
    "output": Path("model-out"),
    "data.max_length": 512,
    "training.epochs": 1,
    "training.batch_size": 1,
    "training.scheduler": "cosine",
}
_DEFAULT_WARMUP = {"training.warmup_ratio": 0.03, "training.max_warmup_steps": 100}
_SAME = {
    "gptq": False,
    "kto_desirable_weight": 1,
    "kto_undesirable_weight": 1,
    "load_in_4bit": False,
    "load_in_8bit": False,
    "lora_fan_in_fan_out": False,
    "num_labels": 1,
    "shuffle_merged_datasets": True,
    "train_on_inputs": False,
}
_HARMLESS = (
    "*_attention",
    "activation_offloading",
    "auto_resume_from_checkpoints",
    "cut_cross_entropy",
    "dataset_prepared_path",
    "dataset_processes",
    "evals_per_epoch",
    "experimental_skip_move_to_device",
    "experts_implementation",
    "hf_use_auth_token",
    "flash_attn_*",
    "liger_*",
    "lora_*_kernel",
    "loss_watchdog_*",
    "model_type",
    "pad_to_sequence_len",
    "saves_per_epoch",
    "special_tokens.pad_token",
    "strict",
    "tiled_mlp",
    "tokenizer_type",
)
# Naming a tracker's project turns it on.
_PROJECT_KEYS = {
    "wandb": "wandb_project",
    "mlflow": "mlflow_experiment_name",
    "trackio": "trackio_project_name",
}


def read(path: Path) -> ConfigTranslator:
    translator = ConfigTranslator(read_yaml(path))
    translator.values["task"] = _pop_task(translator)
    translator.translate(_KEYS)
    translate_datasets(translator)
    _translate_long_rows(translator)
    _translate_adapter(translator)
    _translate_loss(translator)
    _translate_total_batch_size(translator)
    _translate_plugins(translator)
    _translate_trackers(translator)

    if "learning_rate" not in translator:
        translator.skip("learning_rate", "not set", "Axolotl needs one, so transformers' default is used")
    if translator.peek("bf16") is False:
        translator.values["training.precision"] = "fp32"
    _translate_warmup(translator)
    translate_trainer_arguments(translator, _DEFAULTS, optimizer_key="optimizer")
    if "training.early_stopping_patience" in translator.values:  # Axolotl then always saves the best step.
        translator.values["training.load_best_model_at_end"] = True
    translator.notes.append(SEVERAL_GPUS.format(tool="Axolotl"))

    translator.expand("special_tokens")
    translator.pop_matching(_SAME)
    translator.pop_harmless(_HARMLESS)
    translator.finish()
    return translator


def _pop_task(translator: ConfigTranslator) -> str:
    if translator.pop("process_reward_model"):
        raise UnsupportedSettingError("process_reward_model", "true")
    for key in _MEDIA_KEYS:
        translator.reject_if_present(key, ONLY_TEXT)
    translator.reject_if_present("lora_model_dir", MERGE_ADAPTER_FIRST)
    if translator.pop("reward_model"):
        return "reward_model"
    task = translator.pop_task("rl", _TASK_OF_RL)
    return translator.pop_task("dpo_loss_type", _TASK_OF_DPO_LOSS, "sigmoid") if task == "dpo" else task


def _translate_long_rows(translator: ConfigTranslator) -> None:
    strategy = str(translator.pop("excess_length_strategy", "drop")).lower()
    if translator.task == "pretrain":  # Both tools split a long document.
        return
    translator.values["data.drop_long_rows"] = strategy != "truncate"
    if strategy not in ("drop", "truncate"):
        translator.skip("excess_length_strategy", strategy, "long rows are left out, and the run counts them")


def _translate_adapter(translator: ConfigTranslator) -> None:
    adapter = translator.pop("adapter")
    if adapter not in _ADAPTERS:
        raise UnsupportedSettingError("adapter", adapter, ONLY_LORA_OR_FULL)
    if not adapter:
        set_full_finetuning(translator)
        translator.pop_harmless(["lora_*"])
        return
    for key in ("lora_r", "lora_alpha"):
        if key not in translator:
            translator.skip(key, "not set", "Axolotl needs one, so PEFT's default of 8 is used")
    translate_lora(translator, _LORA_KEYS, rank=8, alpha=8)
    _translate_targets(translator)
    in_4bit = bool(translator.pop("load_in_4bit")) or adapter == "qlora"
    set_quantization(translator, in_4bit=in_4bit, in_8bit=bool(translator.pop("load_in_8bit")))


def _translate_targets(translator: ConfigTranslator) -> None:
    key = "lora_target_modules"
    listed = translator.pop(key)
    if translator.pop("lora_target_linear"):
        if "embed" in str(listed) or "lm_head" in str(listed):
            translator.skip(key, listed, "every linear layer is adapted, but not the embeddings or the head")
        listed = "all"
    elif not listed:
        translator.skip(key, "not set", "every linear layer is adapted")
    translate_target_modules(translator, key, listed or "all")


def _translate_loss(translator: ConfigTranslator) -> None:
    translator.expand("trl")
    translator.translate_preference_loss("orpo_alpha", "dpo_beta", "rl_beta", "trl.beta", default_cpo_alpha=1)
    if translator.task == "orpo":
        translator.skip("rl", "orpo", ORPO_TRAINS_REPLY)
    if translator.task == "pretrain":
        translator.pop("train_on_inputs")
    elif translator.task == "sft" and translator.pop("train_on_inputs"):
        translator.values["data.train_on_responses_only"] = False


def _translate_total_batch_size(translator: ConfigTranslator) -> None:
    """Axolotl's batch_size is the rows of one step on one GPU, and is given in place of the accumulation."""
    if "gradient_accumulation_steps" not in translator:
        micro_batch = translator.values.get("training.batch_size", 1)
        translator.translate(
            {"batch_size": "training.gradient_accumulation_steps"},
            lambda rows: rows // micro_batch if isinstance(rows, int) and micro_batch != "auto" else rows,
        )


def _translate_plugins(translator: ConfigTranslator) -> None:
    plugins = translator.pop("plugins", [])
    for plugin in map(str, plugins if isinstance(plugins, list) else [plugins]):
        if plugin.endswith(".LigerPlugin"):
            translator.values["training.use_liger"] = True
        elif plugin.endswith(".CutCrossEntropyPlugin"):
            translator.harmless.append(plugin.rpartition(".")[2])
        else:
            translator.skip("plugins", plugin)


def _translate_trackers(translator: ConfigTranslator) -> None:
    names = []
    for name in TRACKERS:
        has_project = name in _PROJECT_KEYS and translator.peek(_PROJECT_KEYS[name])
        if translator.pop(f"use_{name}") or has_project:
            names.append(name)
    translate_report_to(translator, "report_to", names)
    translator.pop_harmless(f"{name}_*" for name in (*TRACKERS, "comet"))


def _translate_warmup(translator: ConfigTranslator) -> None:
    """Unlike Trainer, Axolotl lets warmup_steps of 0 override a ratio, and makes two steps of one."""
    steps = translator.pop("warmup_steps")
    if steps is not None:
        translator.pop("warmup_ratio")
        assign_warmup_steps(translator, "warmup_steps", 2 if steps == 1 else steps)
    elif "warmup_ratio" not in translator:
        translator.set_defaults(_DEFAULT_WARMUP)
