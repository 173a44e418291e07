"""Which weights to question: a base model, or a run's."""

from dataclasses import dataclass, fields, replace
from pathlib import Path

from soup_tui.engine.errors import InputError, require_extra
from soup_tui.engine.masking.settings import MaskOptions, MaskSettings
from soup_tui.engine.training.run import Run, find_run
from soup_tui.engine.training.soup_yaml import load_config


@dataclass(frozen=True)
class Subject:
    """`settings.model` is the base. `weights` holds an adapter for it, or a whole model."""

    name: str
    settings: MaskSettings
    weights: Path | None = None
    is_chat: bool = True

    @property
    def untuned(self) -> "Subject":
        return replace(self, name=self.settings.model.rstrip("/").rpartition("/")[2], weights=None)


def subject_of(run: Run) -> Subject:
    """One that has not finished is taken at its last checkpoint."""
    config, state = load_config(run.config_file), run.state()
    if config.task in ("reward_model", "embedding"):
        raise InputError(f"{state.name} is a {config.task} run, whose model predicts no tokens.")
    if not (weights := run.folder if state.saved else run.last_checkpoint()):
        raise InputError(f"{state.name} has saved no weights yet.")
    settings = replace(config.mask_settings, max_length=config.data.max_length)
    return Subject(state.name, settings, weights, config.task != "pretrain")


def subject_named(name: str) -> Subject:
    """A Hub name, a model's folder or a run's."""
    run = Run(Path(name).expanduser())
    return subject_of(run) if run.state_file.exists() else Subject(name, MaskSettings(model=name))


def find_subject(model: str | None, tuned: str | None, options: MaskOptions) -> Subject:
    """`tuned` is a run, which knows its base and how it was masked, or any adapter for `model`."""
    require_extra("train", "A model's loss", "torch", "peft")
    given = {
        each.name: value
        for each in fields(MaskOptions)
        if (value := getattr(options, each.name)) != each.default
    }
    folder = Path(tuned or "").expanduser()
    if tuned and (Run(folder).state_file.exists() or not (folder / "adapter_config.json").exists()):
        subject = subject_of(find_run(tuned))
        return replace(subject, settings=replace(subject.settings, **given))
    if not model:
        raise InputError("Name the adapter's base model too." if tuned else "Name a model, or a run.")
    base = Subject("", MaskSettings(model=model, **given)).untuned
    return replace(base, name=folder.name, weights=folder.absolute()) if tuned else base
