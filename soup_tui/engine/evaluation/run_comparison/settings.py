"""The settings and library versions that differ between runs."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from soup_tui.engine.core.options import OptionValues, values_of
from soup_tui.engine.core.records import Record
from soup_tui.engine.core.url_credentials import without_credentials
from soup_tui.engine.evaluation.run_comparison.compared_run import ComparedRun
from soup_tui.engine.training.plan import migrated
from soup_tui.engine.training.tasks.registry import TASK_SPECIFIC_KEYS

# These say where things are kept or who ran them, and have no bearing on the model.
_NOISE = ("output", "experiment_name", "slurm.", "data.author", "data.workspace", "training.report_to")
# The keys of `training:` for which the plan says what auto came to.
_PLANNED = (
    "effective_batch_size",
    "batch_size",
    "precision",
    "quantization",
    "gradient_checkpointing",
    "processes",
    "fsdp",
    "torch_compile",
)


class SettingDifference(NamedTuple):
    """A setting's value in each run, in JSON's types. It is None where it is not set or has no effect."""

    name: str
    values: list[object]

    def to_json(self) -> Record:
        return self._asdict()


def setting_differences(runs: Sequence[ComparedRun]) -> list[SettingDifference]:
    settings = list(map(resolved_settings, runs))
    # What auto came to is used only if it is known for all, or it would differ from another run's auto.
    for resolve in (_planned_settings, _detected_format):
        resolved = list(map(resolve, runs))
        if all(resolved):
            settings = [given | own for given, own in zip(settings, resolved, strict=True)]
    return [each for each in _differences(settings) if not each.name.startswith(_NOISE)]


def library_differences(runs: Sequence[ComparedRun]) -> list[SettingDifference]:
    """A run that did not record a library's version does not differ in it."""
    differences = _differences([run.state.libraries for run in runs])
    return [each for each in differences if len(set(each.values) - {None}) > 1]


def resolved_settings(run: ComparedRun) -> OptionValues:
    """The run's settings, with the defaults that depend on other settings filled in."""
    config = run.config
    training = config.training
    values = values_of(config)
    values |= {f"training.{name}": value for name, value in config.hyperparameters._asdict().items()}
    values["training.load_best_model_at_end"] = training.saves_best_model
    values["training.metric_for_best_model"] = training.best_model_metric or "loss"
    values["data.train_on_responses_only"] = config.data.train_on_responses_only is not False
    if config.data.replay and config.data.replay_seed is None:
        values["data.replay_seed"] = training.seed

    without_effect = TASK_SPECIFIC_KEYS - config.training_task.config_keys()
    if training.max_steps:
        without_effect |= {"training.epochs"}
    if not training.lora.r:
        without_effect |= {name for name in values if name.startswith("training.lora.")} - {"training.lora.r"}
    return values | dict.fromkeys(without_effect)


def _planned_settings(run: ComparedRun) -> OptionValues:
    if not run.state.plan:
        return {}
    plan = migrated(run.state.plan, run.config, run.state.workload)
    return {f"training.{name}": getattr(plan, name) for name in _PLANNED} | {"device": plan.device}


def _detected_format(run: ComparedRun) -> OptionValues:
    if not run.rows or run.config.data.prompt_strategy:
        return {}
    copies = (data for datasets in run.rows.copies.values() for data in datasets.values())
    return {"data.format": tuple(sorted({data.format.name for data in copies if data.format}))}


def _differences(settings: Sequence[Mapping[str, object]]) -> list[SettingDifference]:
    names = dict.fromkeys(name for own in settings for name in own)
    rows = (SettingDifference(name, [_as_json(own.get(name)) for own in settings]) for name in names)
    # A switch that is off is no different from one that has no effect.
    return [row for row in rows if len({repr(None if value is False else value) for value in row.values}) > 1]


def _as_json(value: object) -> object:
    if isinstance(value, tuple):
        items = list(map(_as_json, value))
        return items[0] if len(items) == 1 else items or None
    return without_credentials(str(value)) if isinstance(value, str | Path) else value
