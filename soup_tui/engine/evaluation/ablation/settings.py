"""The training settings of an ablation's short runs, from the user's config."""

from dataclasses import fields
from pathlib import Path
from typing import get_args

from soup_tui.engine.core.errors import InputError
from soup_tui.engine.core.options import build, stored_values
from soup_tui.engine.core.records import Record
from soup_tui.engine.core.wording import option_name
from soup_tui.engine.data.dataset import Dataset
from soup_tui.engine.formats.column_mapping import as_argument
from soup_tui.engine.storage.open_options import OpenOptions
from soup_tui.engine.training.config import BlockingCheck, Config
from soup_tui.engine.training.runs.registry import find_run
from soup_tui.engine.training.soup_yaml import read_values
from soup_tui.engine.training.tasks.registry import tasks_for

_DEFAULT_CONFIG = Path("soup.yaml")
# What says where the rows come from, or belongs to a run that is watched and kept.
_DATA_KEYS = (
    *(field.name for field in fields(OpenOptions)),
    *("validation", "group_by", "tokenized_path", "buffer_size", "shards", "interleave"),
)
_TRAINING_KEYS = (
    *("eval_metrics", "eval_rows", "metric_for_best_model", "early_stopping_patience"),
    *("load_best_model_at_end", "report_to", "fsdp"),
)
_LEFT_OUT = {
    *(f"data.{key}" for key in _DATA_KEYS),
    *(f"training.{key}" for key in _TRAINING_KEYS),
    *("slurm", "output", "experiment_name"),
}


def users_config(data: Dataset, path: Path | None, run: str | None, model: str | None) -> Config:
    """The config of a run, of a file or of soup.yaml, or else the defaults, with this dataset."""
    settings: Record = {}
    if run:
        settings = stored_values(find_run(run).config())
    elif path or _DEFAULT_CONFIG.exists():
        settings = read_values(path or _DEFAULT_CONFIG)
    elif tasks := tasks_for(data.require_format().kind):
        settings["task"] = tasks[0]
    if model:
        settings["base"] = model
    if "base" not in settings:
        raise InputError(
            f"An ablation trains a model, and none is named. Give {option_name('model')}, "
            f"a config with {option_name('base_yaml')}, or a run to take the settings from."
        )
    return build(Config, {"data.train": data.name} | settings)


def short_run_settings(config: Config, data: Dataset) -> Record:
    """The settings that all the runs share. Each adds its file of rows, its steps and its seed."""
    settings = {
        name: value
        for name, value in stored_values(config).items()
        if not {name, name.partition(".")[0], name.rpartition(".")[0]} & _LEFT_OUT
    }
    return settings | {
        "data.val_split": 0,
        "data.format": data.require_format().name,
        "data.map": as_argument(data.reader.mapping),
        "data.raw": True,
        "data.streaming": False,
        "training.processes": 1,
    }


def with_schedule(settings: Record, steps: int, effective_batch_size: int) -> Record:
    """Every arm takes the same steps of the same size, however many rows it has."""
    left_out = ("training.epochs", "training.gradient_accumulation_steps")
    return {name: value for name, value in settings.items() if name not in left_out} | {
        "training.max_steps": steps,
        "training.effective_batch_size": effective_batch_size,
        # The change may be what mended the data, and the arms without it must train all the same.
        "data.allow": list(get_args(BlockingCheck)),
    }
