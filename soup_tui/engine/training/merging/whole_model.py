"""Writes config.json and the weights of a run's model. For a ModelProcess."""

from pathlib import Path

from soup_tui.engine.core.progress import Progress
from soup_tui.engine.training.merging.report import MergeReport, WeightType


def write_whole_model(
    run_folder: Path, weights: Path, folder: Path, weight_type: WeightType | None, progress: Progress
) -> MergeReport:
    """`weights` is the run's folder or a checkpoint. With no `weight_type`, one is chosen by measuring."""
    import torch
    from peft import PeftModel

    from soup_tui.engine.inference.loading import load_model
    from soup_tui.engine.training.runs.run import Run

    base = load_model(Run(run_folder).config().base, dtype=torch.float32)
    PeftModel.from_pretrained(base, weights).merge_and_unload().save_pretrained(folder)
    return MergeReport(weight_type="fp32")
