"""Writes config.json and the weights of a run's model. For a ModelProcess."""

import shutil
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

from soup_tui.engine.core.errors import InputError
from soup_tui.engine.core.progress import Progress
from soup_tui.engine.inference.adapter_files import ADAPTER_CONFIG
from soup_tui.engine.inference.loading import AUTO_DEVICE, resolve_device
from soup_tui.engine.inference.model_version import differs_from_sample
from soup_tui.engine.training.merging.report import MergeReport, WeightType
from soup_tui.engine.training.runs.run import Run
from soup_tui.engine.training.tasks.token_task import TokenTask

if TYPE_CHECKING:
    from soup_tui.engine.training.merging.tuned_model import TunedModel

# Where a run keeps its adapter beside merged weights.
ADAPTER_FOLDER = "adapter"


def write_whole_model(
    run_folder: Path, weights: Path, folder: Path, weight_type: WeightType | None, progress: Progress
) -> MergeReport:
    """`weights` is the run's folder or a checkpoint. With no `weight_type`, one is chosen by measuring."""
    run = Run(run_folder)
    task = run.config().training_task
    folder.mkdir(exist_ok=True)
    if not isinstance(task, TokenTask):
        return _copy_embedding_model(run, folder, weight_type)

    import torch

    from soup_tui.engine.training.merging.weight_type import Measurement, write_measured, write_unmeasured
    from soup_tui.engine.training.rows.preparation import TRAIN_FILE, VALIDATION_FILE
    from soup_tui.engine.training.rows.samples import Samples

    progress.update("reading the base model", 0, 1)
    model = _open_model(run, weights, has_score_head=not task.generates_text)
    if model.base.source == str(weights):
        reason = "the base model that the run was trained on is missing or has changed"
        return write_unmeasured(model, folder, weight_type, reason, progress)
    is_held_out = (run.tokens_folder / VALIDATION_FILE).exists()
    rows_file = run.tokens_folder / (VALIDATION_FILE if is_held_out else TRAIN_FILE)
    plan = run.stored_state().plan
    if plan is None or not rows_file.exists():
        return write_unmeasured(model, folder, weight_type, "the run's tokens have been removed", progress)
    device = torch.device(resolve_device(AUTO_DEVICE))
    measurement = Measurement(task, plan, Samples(rows_file), is_held_out, device)
    return write_measured(model, folder, weight_type, measurement, progress)


def _open_model(run: Run, weights: Path, *, has_score_head: bool) -> "TunedModel":
    """The weights with their base. Whole weights stand in for a base that is gone or has changed."""
    from soup_tui.engine.training.merging.tuned_model import TunedModel

    base = run.config().base
    if (weights / ADAPTER_CONFIG).exists():
        return TunedModel(base, weights, has_score_head=has_score_head)
    # Merged weights have been rounded, and the adapter that is kept beside them has not.
    adapter = weights / ADAPTER_FOLDER
    exact_weights = adapter if (adapter / ADAPTER_CONFIG).exists() else weights
    with suppress(InputError):
        model = TunedModel(base, exact_weights, has_score_head=has_score_head)
        if not differs_from_sample(base, run.stored_state().base_weights):
            return model
    return TunedModel(str(weights), weights, has_score_head=has_score_head)


def _copy_embedding_model(run: Run, folder: Path, weight_type: WeightType | None) -> MergeReport:
    """The run has saved a whole sentence-transformers folder."""
    if weight_type not in (None, "fp32"):
        raise InputError(
            f"An embedding model is exported as it was saved, in fp32, and not in {weight_type}."
        )
    # Names are cut to their last part, so that an edited run.json cannot reach outside the folder.
    names = {Path(name).name for name in run.stored_state().saved} - {ADAPTER_FOLDER, "README.md", "", ".."}
    for name in sorted(names):
        source = run.folder / name
        if not source.exists():
            raise InputError(f"{source} is part of the run's model, and is missing. Restore it.")
        # File by file, so that none takes its permissions along.
        for path in [source, *sorted(source.rglob("*"))]:
            target = folder / path.relative_to(run.folder)
            if path.is_dir():
                target.mkdir(exist_ok=True)
            else:
                shutil.copyfile(path, target)
    return MergeReport(weight_type="fp32")
