"""Migrates an Unsloth notebook or script. Its code is parsed and never run."""

from pathlib import Path

from soup_tui.engine.core.errors import InputError
from soup_tui.engine.training.migration.lora import (
    set_full_finetuning,
    set_quantization,
    translate_lora,
    translate_target_modules,
)
from soup_tui.engine.training.migration.static_calls import StaticCall, StaticCode, Unevaluated, read_code
from soup_tui.engine.training.migration.trainer_arguments import translate_trainer_arguments
from soup_tui.engine.training.migration.translator import (
    ONLY_TEXT,
    ORPO_TRAINS_REPLY,
    ConfigTranslator,
    UnsupportedSettingError,
)
from soup_tui.engine.training.migration.unsloth_datasets import report_computed_rows, translate_dataset

# Trainer classes are named here without the suffix "Trainer".
_TASK_OF_TRAINER = {
    "SFT": "sft",
    "Unsloth": "pretrain",
    "Reward": "reward_model",
    "KTO": "kto",
    "ORPO": "orpo",
}
# For these trainers, loss_type decides the task.
_TASK_OF_LOSS = {"DPO": {"sigmoid": "dpo", "ipo": "ipo"}, "CPO": {"simpo": "simpo"}}
_LORA_KEYS = {
    "lora.r": "r",
    "lora.lora_alpha": "alpha",
    "lora.lora_dropout": "dropout",
    "lora.use_rslora": "use_rslora",
    "lora.use_dora": "use_dora",
}
_DEFAULT_TARGETS = ("q_proj", "k_proj", "v_proj", "o_proj", "gate_proj", "up_proj", "down_proj")
# These arguments are objects that are passed from one call to the next.
_OBJECT_ARGUMENTS = (0, "model", "ref_model", "tokenizer", "processing_class", "train_dataset", "args")
# Notebooks compute these from the hardware, as soup-tui does.
_PRECISION_ARGUMENTS = ("bf16", "fp16")
# Unsloth replaces these defaults in TRL's config classes, but not in transformers' TrainingArguments.
_PATCHED_DEFAULTS = {
    "training.batch_size": 4,
    "training.gradient_accumulation_steps": 2,
    "training.optimizer": "adamw_bnb_8bit",
    "training.warmup_ratio": 0.1,
    "training.weight_decay": 0.001,
    "training.seed": 3407,
}
_DEFAULT_MODEL_LENGTH = 2048
_DEFAULT_PAIR_LENGTH = 1024
_SAME = {
    "lora.bias": "none",
    "lora.finetune_attention_modules": True,
    "lora.finetune_language_layers": True,
    "lora.finetune_mlp_modules": True,
    "lora.finetune_vision_layers": False,
    "lora.task_type": "CAUSAL_LM",
    "model.load_in_4bit": False,
    "model.load_in_8bit": False,
    "model.trust_remote_code": False,
    "trainer.desirable_weight": 1,
    "trainer.loss_type": "nll",
    "trainer.undesirable_weight": 1,
}
_HARMLESS = (
    "*.token",
    "dataset.num_proc",
    "lora.max_seq_length",
    "lora.random_state",
    "model.attn_implementation",
    "model.device_map",
    "model.fast_inference",
    "model.gpu_memory_utilization",
    "model.max_lora_rank",
    "model.offload_embedding",
    "model.unsloth_*",
    "model.use_gradient_checkpointing",
    "trainer.padding_free",
)


def read(path: Path) -> ConfigTranslator:
    code = read_code(path)
    translator = ConfigTranslator({})
    for number in code.invalid_cells:
        translator.skip("code cell", number, "it is not valid Python")
    loader, trainer = _find_loader_and_trainer(path, code)
    trainer_name = trainer.name.rpartition(".")[2].removesuffix("Trainer")
    if trainer_name not in _TASK_OF_TRAINER and trainer_name not in _TASK_OF_LOSS:
        raise UnsupportedSettingError("trainer", trainer.name)
    adapter = code.first_call("get_peft_model")
    arguments = code.first_call("TrainingArguments", f"{trainer_name}Config")
    _add_arguments(translator, "model", loader, "model_name", "max_seq_length")
    _add_arguments(translator, "lora", adapter, "model", "r")
    _add_arguments(translator, "trainer", trainer)
    _add_arguments(translator, "trainer", arguments)
    _add_arguments(translator, "dataset", code.first_call("load_dataset"), "path", "name")

    if trainer_name in _TASK_OF_LOSS:
        task = translator.pop_task("trainer.loss_type", _TASK_OF_LOSS[trainer_name], "sigmoid")
    else:
        task = _TASK_OF_TRAINER[trainer_name]
    translator.values["task"] = task
    translator.translate({"model.model_name": "base"})
    translator.translate_packing("trainer.packing")
    _translate_max_length(translator)
    translate_dataset(translator, code)
    report_computed_rows(translator, trainer)
    if translator.pop("model.full_finetuning") or not adapter:
        set_full_finetuning(translator)
    else:
        _translate_adapter(translator, adapter)
    _translate_loss(translator, code)
    is_unpatched = arguments is not None and arguments.name.rpartition(".")[2] == "TrainingArguments"
    translate_trainer_arguments(translator, {} if is_unpatched else _PATCHED_DEFAULTS, prefix="trainer.")

    translator.pop_matching(_SAME)
    translator.pop_harmless(_HARMLESS)
    translator.finish()
    return translator


def _find_loader_and_trainer(path: Path, code: StaticCode) -> tuple[StaticCall, StaticCall]:
    """Returns the call that loads the model, and the call that creates the trainer."""
    loaders = (call for call in code.calls if call.name.startswith("Fast"))
    loader = next((call for call in loaders if call.name.endswith(".from_pretrained")), None)
    trainer = code.first_call("Trainer")
    if not loader or not trainer:
        missing = "trainer" if loader else "FastLanguageModel.from_pretrained call"
        raise InputError(
            f"{path} has no {missing}. It must be called at the top level, outside any function."
        )
    if loader.name.startswith("FastVision"):
        raise UnsupportedSettingError("model", loader.name, ONLY_TEXT)
    return loader, trainer


def _add_arguments(
    translator: ConfigTranslator, section: str, call: StaticCall | None, *positional: str
) -> None:
    """Adds a call's arguments to the source settings. `positional` are the names of its first parameters."""
    name_of: dict[int | str, str] = dict(enumerate(positional))
    for position, value in call.arguments.items() if call else ():
        key = name_of.get(position, position)
        if key in _OBJECT_ARGUMENTS:
            continue
        if not isinstance(value, Unevaluated) or key == "token":
            translator.add_section(section, {key: value})
        elif key not in _PRECISION_ARGUMENTS:
            translator.skip(f"{section}.{key}", value, "its value is known only when the code runs")


def _translate_max_length(translator: ConfigTranslator) -> None:
    """Unsloth's SFT trainer takes the model's length over max_length.

    The other trainers use only max_length.
    """
    if translator.task not in ("sft", "pretrain"):
        translator.values["data.max_length"] = _DEFAULT_PAIR_LENGTH
        translator.translate({"trainer.max_length": "data.max_length"})
        translator.pop_harmless(["model.max_seq_length"])
        return
    translator.values["data.max_length"] = _DEFAULT_MODEL_LENGTH
    translator.translate({"model.max_seq_length": "data.max_length"})
    model_length = translator.values["data.max_length"]
    translator.translate({"trainer.max_seq_length": "data.max_length"})
    translator.values["data.max_length"] = min(translator.values["data.max_length"], model_length)
    translator.pop_matching({"trainer.max_length": translator.values["data.max_length"]})
    translator.skip_if_present(
        "trainer.max_length", "Unsloth uses max_seq_length instead, and so does this run"
    )
    if translator.task == "pretrain":
        translator.skip(
            "max_seq_length", model_length, "a longer document is split, where Unsloth truncates it"
        )


def _translate_adapter(translator: ConfigTranslator, adapter: StaticCall) -> None:
    translate_lora(translator, _LORA_KEYS, rank=16, alpha=16)
    default_targets = _DEFAULT_TARGETS if adapter.name.startswith("FastLanguageModel") else "all"
    key = "lora.target_modules"
    translate_target_modules(translator, key, translator.pop(key, default_targets))
    translator.translate({"lora.use_gradient_checkpointing": "training.gradient_checkpointing"}, bool)
    in_16bit = translator.pop("model.load_in_16bit")
    in_4bit = translator.pop("model.load_in_4bit", True) and not in_16bit
    set_quantization(translator, in_4bit=bool(in_4bit), in_8bit=bool(translator.pop("model.load_in_8bit")))


def _translate_loss(translator: ConfigTranslator, code: StaticCode) -> None:
    translator.translate_preference_loss("beta", prefix="trainer.", default_cpo_alpha=1)
    if translator.task == "orpo":
        translator.skip("trainer", "ORPOTrainer", ORPO_TRAINS_REPLY)
    if translator.task != "sft":
        return
    masks_prompts = [
        translator.pop(f"trainer.{key}") for key in ("assistant_only_loss", "completion_only_loss")
    ]
    if not any(masks_prompts) and not code.first_call("train_on_responses_only"):
        translator.values["data.train_on_responses_only"] = False
        translator.notes.append(
            "Prompts are trained too, as nothing in the code masks them. TRL does mask those of rows with a "
            "prompt and a completion: for such rows, remove data.train_on_responses_only."
        )
