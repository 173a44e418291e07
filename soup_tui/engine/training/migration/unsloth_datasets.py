"""Translates the dataset of an Unsloth notebook, and names the code that changes its rows."""

from contextlib import suppress

from soup_tui.engine.masking.instruction_templates import InstructionPrompt
from soup_tui.engine.training.migration.datasets import (
    DatasetEntry,
    column_map,
    set_training_datasets,
    split_name,
)
from soup_tui.engine.training.migration.static_calls import StaticCall, StaticCode
from soup_tui.engine.training.migration.translator import ConfigTranslator

# The calls that choose or rewrite rows, or replace the chat template.
_ROW_CHANGING_CALLS = (
    ".map",
    ".filter",
    ".select",
    ".train_test_split",
    "concatenate_datasets",
    "interleave_datasets",
    "get_chat_template",
    "to_sharegpt",
)


def translate_dataset(translator: ConfigTranslator, code: StaticCode) -> None:
    """Sets the dataset, from the arguments of load_dataset that were added as the section `dataset`."""
    names = _pop_dataset_names(translator)
    subset = translator.pop("dataset.name")
    revision = translator.pop("dataset.revision")
    split = split_name(translator, "dataset.split", translator.pop("dataset.split"))
    text_column = translator.pop("trainer.dataset_text_field")
    # A column that the code computes is not in the dataset.
    is_stored = text_column and not code.first_call(".map")
    mapping = column_map(names[0], {"text": text_column} if is_stored else {})
    entries = [DatasetEntry(name, subset, split, mapping, revision) for name in names]
    set_training_datasets(translator, "dataset", entries)

    template = "the model's chat template"
    if variable := _translate_alpaca_prompt(translator, code):
        template = f"{variable}, filled with the instruction, input and output,"
    later_datasets = [call for call in code.calls if call.name.endswith("load_dataset")][1:]
    for call in code.calls:
        arguments = ", ".join(value for value in call.arguments.values() if isinstance(value, str))
        if call in later_datasets:
            translator.skip(call.name, arguments, "only the first dataset is used; add others to data.train")
        elif call.name.endswith(_ROW_CHANGING_CALLS) or call.name == "apply_chat_template":
            reason = (
                f"code is not run: the format is detected, and {template} is used; see data.prompt_strategy"
            )
            translator.skip(call.name, arguments or "...", reason)


def report_computed_rows(translator: ConfigTranslator, trainer: StaticCall) -> None:
    """Reports training rows that come from the notebook's own code, if no call has been reported for that."""
    source = str(trainer.arguments.get("train_dataset", ""))
    known_calls = ("load_dataset", "standardize_", *_ROW_CHANGING_CALLS)
    if source and not any(name in source for name in known_calls):
        translator.skip("train_dataset", source, "code is not run, so the rows are used as they are loaded")


def _pop_dataset_names(translator: ConfigTranslator) -> list[str]:
    files = translator.pop("dataset.data_files")
    path = translator.pop("dataset.path")
    if isinstance(files, dict):
        files = files.get("train")
    if files and "/" in str(path):
        translator.skip(
            "dataset.data_files", files, "the whole split is used; download the files to name them"
        )
    elif files:
        return list(map(str, files)) if isinstance(files, list) else [str(files)]
    if path:
        return [str(path)]
    translator.skip("dataset", "unknown", "no load_dataset call names it; put its path in data.train")
    return ["train.jsonl"]


def _translate_alpaca_prompt(translator: ConfigTranslator, code: StaticCode) -> str | None:
    """Makes the chat template of a prompt with places for Alpaca's three fields, and returns its name."""
    if translator.task != "sft" or not code.first_call(".map") or code.first_call("get_chat_template"):
        return None
    for variable, text in code.variables.items():
        if type(text) is str and text.count("{}") == 3 and text.endswith("{}"):
            prompt = text.removesuffix("{}").replace("{}", "{instruction}", 1).replace("{}", "{input}", 1)
            with suppress(ValueError):
                translator.values["data.chat_template"] = InstructionPrompt(prompt, prompt).chat_template()
                return variable
    return None
