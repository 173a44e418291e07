"""Migrates a LLaMA-Factory YAML config."""

from pathlib import Path

from soup_tui.engine.core.yaml_file import read_yaml
from soup_tui.engine.training.migration.llamafactory_datasets import translate_datasets
from soup_tui.engine.training.migration.lora import (
    set_full_finetuning,
    translate_lora,
    translate_target_modules,
)
from soup_tui.engine.training.migration.trainer_arguments import SEVERAL_GPUS, translate_trainer_arguments
from soup_tui.engine.training.migration.translator import (
    MERGE_ADAPTER_FIRST,
    ONLY_LORA_OR_FULL,
    PACKS_WHOLE_ROWS,
    USES_ALL_ROWS,
    USES_MODEL_TEMPLATE,
    ConfigTranslator,
    UnsupportedSettingError,
)

_STAGES = {"sft": "sft", "pt": "pretrain", "rm": "reward_model", "dpo": "dpo", "kto": "kto"}
_PREFERENCE_LOSSES = {"sigmoid": "dpo", "ipo": "ipo", "orpo": "orpo", "simpo": "simpo"}
_KEYS = {
    "model_name_or_path": "base",
    "model": "base",
    "cutoff_len": "data.max_length",
    "val_size": "data.val_split",
    "mask_history": "data.mask_history",
    "micro_batch_size": "training.batch_size",
    "add_tokens": "data.add_new_tokens",
    "add_special_tokens": "data.new_special_tokens",
}
_LORA_KEYS = {
    "lora_rank": "r",
    "lora_alpha": "alpha",
    "lora_dropout": "dropout",
    "use_dora": "use_dora",
    "use_rslora": "use_rslora",
}
_NOT_TRAINING = {
    "export_dir": "this config merges a model and does not train one",
    "do_predict": "this config runs prediction and not training",
}
_DEFAULTS = {"data.max_length": 2048}
_SAME = {
    "disable_shuffling": False,
    "double_quantization": True,
    "dpo_label_smoothing": 0,
    "kto_chosen_weight": 1,
    "kto_rejected_weight": 1,
    "mix_strategy": "concat",
    "model_revision": "main",
    "pref_ftx": 0,
    "quantization_type": "nf4",
    "train_on_prompt": False,
}
_HARMLESS = (
    "cache_dir",
    "disable_gradient_checkpointing",
    "do_eval",
    "flash_attn",
    "include_num_input_tokens_seen",
    "overwrite_cache",
    "plot_loss",
    "preprocessing_*",
    "ray_*",
    "use_unsloth*",
)


def read(path: Path) -> ConfigTranslator:
    translator = ConfigTranslator(read_yaml(path))
    _reject_unsupported(translator)
    task = translator.pop_task("stage", _STAGES, "sft")
    if task == "dpo":
        task = translator.pop_task("pref_loss", _PREFERENCE_LOSSES, "sigmoid")
    translator.values["task"] = task
    translator.translate(_KEYS)
    translate_datasets(translator, path)
    translator.skip_if_present("max_samples", USES_ALL_ROWS)
    _translate_adapter(translator)
    translator.translate_preference_loss("pref_beta", default_cpo_alpha=0)
    if task == "sft" and translator.pop("train_on_prompt"):
        translator.values["data.train_on_responses_only"] = False
    translate_trainer_arguments(translator, _DEFAULTS)
    if "training.early_stopping_patience" in translator.values:
        translator.set_defaults({"training.load_best_model_at_end": False})
    _translate_packing_and_truncation(translator)
    if task == "pretrain":
        translator.pop_harmless(["template"])
    translator.skip_if_present("template", USES_MODEL_TEMPLATE)
    translator.notes.append(SEVERAL_GPUS.format(tool="LLaMA-Factory"))

    translator.pop_matching(_SAME)
    translator.pop_harmless(_HARMLESS)
    translator.finish()
    return translator


def _reject_unsupported(translator: ConfigTranslator) -> None:
    translator.reject_if_present(
        "train_dataset",
        "it is in LLaMA-Factory's v1 form, where the command and not the config names the task",
    )
    if not translator.pop("do_train", False):
        for key, reason in _NOT_TRAINING.items():
            value = translator.pop(key)
            if value:
                raise UnsupportedSettingError(key, value, reason)
    translator.reject_if_present("adapter_name_or_path", MERGE_ADAPTER_FIRST)


def _translate_adapter(translator: ConfigTranslator) -> None:
    finetuning_type = translator.pop("finetuning_type", "lora")
    if finetuning_type not in ("lora", "full"):
        raise UnsupportedSettingError("finetuning_type", finetuning_type, ONLY_LORA_OR_FULL)
    if finetuning_type == "full":
        set_full_finetuning(translator)
        translator.pop_harmless(["lora_*"])
        return
    translate_lora(translator, _LORA_KEYS, rank=8, alpha=None)
    translate_target_modules(translator, "lora_target", translator.pop("lora_target", "all"))
    method = translator.pop("quantization_method", "bnb")
    if method not in ("bnb", "bitsandbytes"):
        translator.skip("quantization_method", method, "bitsandbytes is used instead")
    translator.values["training.quantization"] = "none"
    translator.translate({"quantization_bit": "training.quantization"}, lambda bits: f"{bits}bit")


def _translate_packing_and_truncation(translator: ConfigTranslator) -> None:
    is_pretraining = translator.task == "pretrain"
    if translator.pop("neat_packing") and translator.task == "sft":
        translator.pop("packing")
        translator.values["training.packing"] = True
    else:
        translator.translate_packing("packing", default=is_pretraining)
        if translator.values.get("training.packing"):
            translator.skip("packing", True, PACKS_WHOLE_ROWS)

    length = translator.values["data.max_length"]
    if not is_pretraining:
        reason = "a longer row loses its end, where LLaMA-Factory shortens both its prompt and its reply"
        translator.skip("cutoff_len", length, reason)
    elif not translator.values.get("training.packing"):
        translator.skip("cutoff_len", length, "a longer document is split, where LLaMA-Factory truncates it")
