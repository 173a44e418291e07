"""The settings that a model card lists: those that shaped the model, and none that holds a path or text."""

from dataclasses import fields

from soup_tui.engine.core.options import parameters, values_of
from soup_tui.engine.masking.named_templates import template_names
from soup_tui.engine.masking.settings import MaskOptions
from soup_tui.engine.training.config import Config
from soup_tui.engine.training.runs.state import RunState

_ALWAYS_LISTED = ("training.optimizer", "training.scheduler", "training.seed")
_LORA_LISTED = ("training.lora.r", "training.lora.alpha")
# These are listed with the values that the run settled on, or change nothing in the model.
_NOT_LISTED = {
    f"training.{name}"
    for name in (
        *("lr", "epochs", "max_steps", "effective_batch_size", "batch_size", "gradient_accumulation_steps"),
        *("precision", "quantization", "logging_steps", "save_steps", "report_to", "merge"),
    )
}


def settings_rows(config: Config, state: RunState) -> list[tuple[str, object]]:
    """Each setting under its key in soup.yaml: the main ones, and any other that is not at its default."""
    rows: list[tuple[str, object]] = [
        ("task", config.task),
        ("training.lr", f"{config.hyperparameters.lr:g}"),
    ]
    if config.training.max_steps:
        rows.append(("training.max_steps", config.training.max_steps))
    else:
        rows.append(("training.epochs", f"{config.hyperparameters.epochs:g}"))
    if plan := state.plan:
        if plan.effective_batch_size:
            rows.append(("training.effective_batch_size", plan.effective_batch_size))
        rows += [("training.precision", plan.precision), ("training.quantization", plan.quantization)]

    task_keys = [f"training.{key.name}" for key in fields(config.training_task.options)]
    listed = {*_ALWAYS_LISTED, *task_keys, *(_LORA_LISTED if config.training.lora.r else ())}
    if config.training_task.generates_text:  # An embedding model has a limit of its own.
        listed.add("data.max_length")
    mask_keys = {f"data.{key.name}" for key in fields(MaskOptions)}
    values = values_of(config)
    for key in parameters(Config):
        shapes_model = key.name in mask_keys or (
            key.name.startswith("training.") and key.name not in _NOT_LISTED
        )
        if key.name in listed or (shapes_model and values[key.name] != key.default):
            rows.append((key.name, _shown(key.name, values[key.name], config)))
    return rows


def _shown(name: str, value: object, config: Config) -> object:
    if name == "data.chat_template":
        return value if value in template_names() else "its own, in chat_template.jinja"
    if name == "data.chat_template_kwargs":
        variables = config.mask_settings.template_variables
        # Text could be anything, such as a document or a person's name.
        return ", ".join(
            f"{key}={_shown(key, item, config)}" if isinstance(item, int | float) else key
            for key, item in variables.items()
        )
    if isinstance(value, bool):
        return str(value).lower()
    return ", ".join(map(str, value)) if isinstance(value, tuple) else value
