"""Translates the datasets of an Axolotl config, with the prompt that each one's type gives it."""

from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

from soup_tui.engine.core.errors import InputError
from soup_tui.engine.data.locating.locate import is_hub_name
from soup_tui.engine.training.migration.axolotl_prompts import SAME_TEMPLATES, instruction_template
from soup_tui.engine.training.migration.datasets import (
    DatasetEntry,
    column_map,
    local_columns,
    message_map,
    set_training_datasets,
    set_validation_datasets,
    split_name,
)
from soup_tui.engine.training.migration.translator import USES_MODEL_TEMPLATE, ConfigTranslator

_TEXT_TYPES = ("completion", "pretrain")
# No type at all means that the rows are tokenized already.
_UNTEMPLATED_TYPES = (None, "input_output", *_TEXT_TYPES)
_CHAT_TYPES = ("chat_template", "bradley_terry.chat_template")
# The keys that name a dataset's columns, and what those columns mean in data.map.
_COLUMN_KEYS = {
    "field": "text",
    "text_column": "text",
    "field_messages": "messages",
    "field_chosen": "chosen",
    "field_rejected": "rejected",
    "field_system": "system",
    "field_tools": "tools",
}
_SAME = {"roles_to_train": ["assistant"], "train_on_eos": "turn", "train_on_eot": "turn"}
# As a path, these name a reader of the `datasets` library, and data_files names the files.
_READERS = ("json", "csv", "parquet", "arrow", "text")
_DEFAULT_BUFFER_ROWS = 10_000


class _Dataset(NamedTuple):
    """A dataset with its prompt. `template` is None for the model's own, and if it has no use for one."""

    entries: list[DatasetEntry]
    type: object
    template: str | None


def translate_datasets(translator: ConfigTranslator) -> None:
    """Sets the datasets and the chat template, and makes the task pretrain if they are all plain text."""
    is_corpus = "pretraining_dataset" in translator
    key = "pretraining_dataset" if is_corpus else "datasets"
    template = _pop_template(translator, "")
    datasets = _pop_datasets(translator, key, template, "pretrain" if is_corpus else None)
    set_training_datasets(translator, key, [entry for each in datasets for entry in each.entries])
    validation = _pop_datasets(translator, "test_datasets", template, None)
    set_validation_datasets(
        translator, "test_datasets", [entry for each in validation for entry in each.entries]
    )

    if translator.task == "sft" and (is_corpus or all(each.type in _TEXT_TYPES for each in datasets)):
        translator.values["task"] = "pretrain"
    else:
        _set_template(translator, datasets + validation)
    translator.translate_packing("sample_packing")
    if is_corpus and not translator.values.get("training.packing"):
        translator.skip(
            "sample_packing", False, "Axolotl joins documents anyway; set training.packing for that"
        )
    if translator.pop("streaming") or is_corpus:
        translator.values["data.streaming"] = True
        translator.values["data.buffer_size"] = _DEFAULT_BUFFER_ROWS
        translator.translate({"streaming_multipack_buffer_size": "data.buffer_size"})


def _pop_template(translator: ConfigTranslator, prefix: str, inherited: str | None = None) -> str | None:
    name = translator.pop(f"{prefix}chat_template")
    source = translator.pop(f"{prefix}chat_template_jinja")
    if source and name in (None, "jinja"):
        return str(source)
    if name is None:
        return inherited
    if str(name) not in SAME_TEMPLATES and name != "tokenizer_default":
        translator.skip(f"{prefix}chat_template", name, USES_MODEL_TEMPLATE)
    return SAME_TEMPLATES.get(str(name))


def _set_template(translator: ConfigTranslator, datasets: list[_Dataset]) -> None:
    templated = [dataset for dataset in datasets if dataset.type not in _UNTEMPLATED_TYPES]
    if not templated:
        return
    first, *others = templated
    if first.template:
        translator.values["data.chat_template"] = first.template
    if translator.task == "sft" and instruction_template(first.type):
        translator.values["data.tokenize_separately"] = True
    elif not translator.pop("eot_tokens") and translator.task == "sft":
        translator.notes.append(
            "Each reply's end-of-turn token is trained. Without eot_tokens, "
            "Axolotl trains it only if it is EOS."
        )
    for other in others:
        if other.template != first.template:
            reason = f"a run has one chat template, so it gets the prompt of {first.entries[0].name}"
            translator.skip(f"{other.entries[0].name} (type)", other.type, reason)


def _pop_datasets(
    translator: ConfigTranslator, key: str, template: str | None, default_type: str | None
) -> list[_Dataset]:
    listed = translator.pop(key, [])
    datasets = []
    for index, settings in enumerate(listed if isinstance(listed, list) else [listed]):
        section = f"{key}[{index}]"
        translator.add_section(section, settings if isinstance(settings, dict) else {"path": settings})
        dataset_type = translator.pop(f"{section}.type", default_type)
        own_template = _pop_template(translator, f"{section}.", template)
        entries = _pop_entries(translator, section, dataset_type)
        datasets.append(
            _Dataset(entries, dataset_type, _template_of(translator, section, dataset_type, own_template))
        )
        translator.pop_matching(_SAME, f"{section}.")
    return datasets


def _template_of(
    translator: ConfigTranslator, section: str, dataset_type: object, chat: str | None
) -> str | None:
    """The template that a dataset's type asks for. `chat` is the one that the config gives conversations."""
    if dataset_type in _UNTEMPLATED_TYPES or str(dataset_type).startswith(_CHAT_TYPES):
        return chat
    if translator.task == "sft" and (template := instruction_template(dataset_type)):
        return template
    # Types such as llama3.ultra write the markup of the template that they are named after.
    template = SAME_TEMPLATES.get(str(dataset_type).partition(".")[0], chat)
    reason = (
        "its own prompt is not reproduced: the format is detected, and the chat template is applied; "
        "see data.map and data.prompt_strategy"
    )
    translator.skip(f"{section}.type", dataset_type, reason)
    return template


def _pop_entries(translator: ConfigTranslator, section: str, dataset_type: object) -> list[DatasetEntry]:
    """The dataset in a section, or one for each of its data_files."""
    locations = _pop_locations(translator, section)
    columns = {}
    for key, meaning in _COLUMN_KEYS.items():
        if column := translator.pop(f"{section}.{key}"):
            columns[meaning] = column
    if isinstance(dataset_type, Mapping) and translator.task == "sft":
        columns |= _custom_columns(translator, section, dataset_type, locations[0])
    mapping = column_map(locations[0], columns, unread=["history"]) + _pop_message_map(translator, section)
    subset = translator.pop(f"{section}.name")
    revision = translator.pop(f"{section}.revision")
    split = split_name(translator, f"{section}.split", translator.pop(f"{section}.split"))
    return [DatasetEntry(location, subset, split, mapping, revision) for location in locations]


def _pop_locations(translator: ConfigTranslator, section: str) -> list[str]:
    path = str(translator.pop(f"{section}.path") or "")
    if not path:
        raise InputError(f"{section} has no path. Add one, and migrate the config again.")
    translator.pop(f"{section}.ds_type")  # A file's type is detected.
    files = translator.pop(f"{section}.data_files")
    if not files:
        return [path]
    if path not in _READERS and is_hub_name(path):
        translator.skip(
            f"{section}.data_files", files, "the whole split is used; download the files to name them"
        )
        return [path]
    return [str(Path(str(file))) for file in (files if isinstance(files, list) else [files])]


def _custom_columns(
    translator: ConfigTranslator, section: str, settings: Mapping[str, object], location: str
) -> dict[str, object]:
    """The columns of a dataset type that the config defines itself."""
    columns = {
        "prompt": settings.get("field_instruction") or "instruction",
        "response": settings.get("field_output") or "output",
    }
    present = local_columns(location)
    if settings.get("field_input") or "input" in present:
        columns["input"] = settings.get("field_input") or "input"
    system_column = str(settings.get("field_system") or "system")
    if settings.get("field_system") or system_column in present:
        reason = "a row's own system prompt is left out, and only system_prompt is written"
        translator.skip(f"{section}.type.field_system", system_column, reason)
    return columns


def _pop_message_map(translator: ConfigTranslator, section: str) -> list[str]:
    names = {}
    translator.expand(f"{section}.message_property_mappings")
    for field in ("role", "content"):
        older_name = translator.pop(f"{section}.message_field_{field}")
        names[f"{field}_key"] = translator.pop(f"{section}.message_property_mappings.{field}", older_name)
    entries = message_map(names)

    translator.expand(f"{section}.roles")
    for role in ("system", "user", "assistant", "tool"):
        key = f"{section}.roles.{role}"
        speakers = translator.pop(key, [])
        listed = speakers if isinstance(speakers, list) else [speakers]
        unusual = [entry for speaker in listed for entry in message_map({f"{role}_role": speaker})]
        entries += unusual[:1]
        if unusual[1:]:
            translator.skip(key, speakers, "only one unusual name can be mapped to a role")
    return entries
