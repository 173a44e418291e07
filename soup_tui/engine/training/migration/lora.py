"""Translates LoRA's settings, which all three tools pass on to PEFT under names of their own."""

from collections.abc import Mapping

from soup_tui.engine.training.migration.translator import ConfigTranslator

ALL_LINEAR = ("auto",)
_TARGET_MODULES = "training.lora.target_modules"


def set_full_finetuning(translator: ConfigTranslator) -> None:
    translator.values["training.lora.r"] = 0
    translator.values["training.quantization"] = "none"


def translate_lora(
    translator: ConfigTranslator, keys: Mapping[str, str], *, rank: int, alpha: int | None
) -> None:
    """Translates `keys` to keys of training.lora, given the tool's defaults.

    No `alpha` means twice the rank.
    """
    translator.values["training.lora.r"] = rank
    translator.values["training.lora.dropout"] = 0
    translator.translate({key: f"training.lora.{target}" for key, target in keys.items()})
    if not translator.values["training.lora.r"]:
        rank_key = next(key for key, target in keys.items() if target == "r")
        translator.skip(rank_key, 0, f"a LoRA rank must be above 0, so it is {rank}")
        translator.values["training.lora.r"] = rank
    translator.set_defaults({"training.lora.alpha": alpha or 2 * translator.values["training.lora.r"]})


def translate_target_modules(translator: ConfigTranslator, key: str, modules: object) -> None:
    """Sets LoRA's target modules. A regular expression is skipped."""
    translator.values[_TARGET_MODULES] = ALL_LINEAR
    names = modules.replace(",", " ").split() if isinstance(modules, str) else modules
    if not isinstance(names, list | tuple) or not all(map(_is_module_name, names)):
        translator.skip(key, modules, "target modules must be plain names, so LoRA adapts every linear layer")
    elif names and list(names) not in (["all"], ["all-linear"]):
        translator.assign(key, names, _TARGET_MODULES)


def set_quantization(translator: ConfigTranslator, *, in_4bit: bool, in_8bit: bool) -> None:
    if in_8bit:
        translator.values["training.quantization"] = "8bit"
    else:
        translator.values["training.quantization"] = "4bit" if in_4bit else "none"


def _is_module_name(name: object) -> bool:
    return isinstance(name, str) and name.replace(".", "").replace("-", "").isidentifier()
