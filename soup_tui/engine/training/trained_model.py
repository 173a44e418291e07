"""Finds the weights that a run has saved, to load them for inference."""

from dataclasses import fields, replace
from pathlib import Path

from soup_tui.engine.core.errors import InputError, require_extra
from soup_tui.engine.inference.adapter_files import ADAPTER_CONFIG
from soup_tui.engine.inference.model_ref import ModelRef
from soup_tui.engine.masking.settings import MaskOptions, MaskSettings
from soup_tui.engine.masking.tokenizer import CHAT_TEMPLATE_FILE
from soup_tui.engine.metrics.case import Output
from soup_tui.engine.training.runs.registry import find_run
from soup_tui.engine.training.runs.run import CHECKPOINT_STATE_FILE, Run


def model_of_run(run: Run, checkpoint: Path | None = None) -> ModelRef:
    """The same as `saved_model`, for a run whose model can be prompted."""
    task = run.config().training_task
    if not task.generates_text:
        raise InputError(
            f"{run.state().name} is a run of task: {task.name}, whose model predicts no tokens. "
            "Choose another run."
        )
    return saved_model(run, checkpoint)


def saved_model(run: Run, checkpoint: Path | None = None) -> ModelRef:
    """One of a run's checkpoints, or else its model or, if the run has not finished, its last checkpoint."""
    config = run.config()
    state = run.state()
    weights = checkpoint or (run.folder if state.saved else run.last_checkpoint())
    if weights is None:
        if state.phase.is_live:
            raise InputError(f"{state.name} has saved no weights yet. Wait for its first checkpoint.")
        raise InputError(
            f"{state.name} has saved no weights, as it {state.phase} before its first checkpoint."
        )
    if state.plan and state.plan.fsdp and not any(weights.glob("*.safetensors")):
        raise InputError(f"The weights in {weights} are in shards. Wait for the run to save its model.")
    if Output.RANKS in config.training_task.outputs and weights != run.folder:
        raise InputError(
            f"The checkpoints of {state.name} are only for resuming. Use the run once it has finished."
        )
    settings = _with_saved_template(config.inference_settings, weights)
    return ModelRef(state.name, settings, weights, config.training_task.uses_chat_template)


def _with_saved_template(settings: MaskSettings, weights: Path) -> MaskSettings:
    """A template that the run took from a file or from another model may have changed or gone since."""
    saved = weights / CHAT_TEMPLATE_FILE
    if not settings.chat_template or not saved.exists():
        return settings
    return replace(settings, chat_template=saved.read_text("utf-8"))


def checkpoint_named(name: str) -> Path | None:
    """The folder, if this is the path of a run's checkpoint."""
    folder = Path(name).expanduser()
    enclosing_run = Run(folder.resolve().parent.parent)
    is_checkpoint = (folder / CHECKPOINT_STATE_FILE).exists() and enclosing_run.state_file.exists()
    return folder.absolute() if is_checkpoint else None


def model_in_folder(name: str) -> ModelRef | None:
    """The model of the run in this folder, or None if it is not a run's folder."""
    run = Run(Path(name).expanduser())
    return model_of_run(run) if run.state_file.exists() else None


def find_model(model: str | None, tuned: str | None, options: MaskOptions) -> ModelRef:
    """A base model, a run's model, or an adapter, with any mask options that differ from the defaults.

    `tuned` is a run or its checkpoint, which know their base and mask settings, or an adapter for `model`.
    """
    require_extra("train", "A model's loss", "torch", "peft")
    overrides = {
        field.name: getattr(options, field.name)
        for field in fields(MaskOptions)
        if getattr(options, field.name) != field.default
    }
    folder = Path(tuned or "").expanduser()
    checkpoint = checkpoint_named(tuned or "")
    is_in_run = checkpoint or Run(folder).state_file.exists()
    if tuned and (is_in_run or not (folder / ADAPTER_CONFIG).exists()):
        trained = model_of_run(find_run(tuned), checkpoint)
        return replace(trained, settings=replace(trained.settings, **overrides))
    if not model:
        raise InputError("Name the adapter's base model too." if tuned else "Name a model, or a run.")
    base = ModelRef("", MaskSettings(model=model, **overrides)).untuned
    return replace(base, name=folder.name, weights=folder.absolute()) if tuned else base
