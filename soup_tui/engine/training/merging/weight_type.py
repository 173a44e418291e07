"""Writes a tuned model in its base's type or, if rounding to that undoes part of the training, in fp32.

fp16 is never chosen for a base in another type, although it has three more bits than bf16. A server computes
in the type of the weights, and no sample of rows can show that a model's activations never overflow in fp16.
"""

from dataclasses import dataclass, replace
from importlib.util import find_spec
from pathlib import Path

import torch

from soup_tui.engine.core.errors import is_out_of_memory
from soup_tui.engine.core.progress import Progress
from soup_tui.engine.core.text import count
from soup_tui.engine.training.merging.adapter import MergedWeights
from soup_tui.engine.training.merging.loss_meter import MIN_KEPT_GAIN, Comparison, LossMeter
from soup_tui.engine.training.merging.model_weights import ModelWeights
from soup_tui.engine.training.merging.qlora import QloraWeights
from soup_tui.engine.training.merging.report import MergeReport, WeightType
from soup_tui.engine.training.merging.tuned_model import TunedModel
from soup_tui.engine.training.plan import Plan
from soup_tui.engine.training.rows.samples import Samples
from soup_tui.engine.training.tasks.token_task import TokenTask

_DTYPES: dict[WeightType, torch.dtype] = {
    "bf16": torch.bfloat16,
    "fp16": torch.float16,
    "fp32": torch.float32,
}
_WEIGHT_TYPES = {dtype: name for name, dtype in _DTYPES.items()}


@dataclass(frozen=True)
class Measurement:
    """Where and on what a run's loss is measured."""

    task: TokenTask
    plan: Plan
    samples: Samples
    is_held_out: bool
    device: torch.device


def write_measured(
    model: TunedModel,
    folder: Path,
    weight_type: WeightType | None,
    measurement: Measurement,
    progress: Progress,
) -> MergeReport:
    """With no `weight_type`, one is chosen. A GPU that is too full to measure on gives way to the CPU."""
    try:
        return _write_measured(model, folder, weight_type, measurement, progress)
    except RuntimeError as error:
        if measurement.device.type == "cpu" or not is_out_of_memory(error):
            raise
    return _write_measured(
        model, folder, weight_type, replace(measurement, device=torch.device("cpu")), progress
    )


def _write_measured(
    model: TunedModel,
    folder: Path,
    weight_type: WeightType | None,
    measurement: Measurement,
    progress: Progress,
) -> MergeReport:
    meter = LossMeter(
        measurement.task, measurement.samples, model.skeleton, model.base, measurement.device, progress
    )

    def write_and_compare(chosen: WeightType) -> Comparison:
        model.write(folder, _DTYPES[chosen], progress)
        return meter.compare(model.tuned, ModelWeights(str(folder), model.skeleton.model))

    chosen = weight_type or _WEIGHT_TYPES[model.base_dtype]
    comparison = write_and_compare(chosen)
    notes = []
    if chosen != "fp32" and comparison.kept_gain < MIN_KEPT_GAIN:
        if weight_type:
            notes.append(f"Rounding to {chosen} undoes part of the training, which fp32 would keep.")
        else:
            kept = f"{comparison.kept_gain:.1%} of the gain in loss"
            notes.append(f"Saved in fp32, as {chosen} would keep only {kept}.")
            chosen = "fp32"
            comparison = write_and_compare(chosen)
    notes += _notes_on_qlora(model, measurement.plan, meter, comparison)
    return MergeReport(
        weight_type=chosen,
        rows=comparison.rows,
        is_held_out=measurement.is_held_out,
        base_loss=comparison.base_loss,
        tuned_loss=comparison.tuned_loss,
        merged_loss=comparison.merged_loss,
        kept_gain=comparison.kept_gain,
        notes=(*notes, *_notes_on_types(model, chosen)),
    )


def write_unmeasured(
    model: TunedModel, folder: Path, weight_type: WeightType | None, reason: str, progress: Progress
) -> MergeReport:
    """With no `weight_type`, nothing is rounded. `reason` says why the loss cannot be measured."""
    chosen = weight_type or _WEIGHT_TYPES[model.exact_dtype]
    model.write(folder, _DTYPES[chosen], progress)
    note = f"The loss was not measured, as {reason}."
    return MergeReport(weight_type=chosen, notes=(note, *_notes_on_types(model, chosen)))


def _notes_on_qlora(model: TunedModel, plan: Plan, meter: LossMeter, comparison: Comparison) -> list[str]:
    if plan.stored_quantization or plan.quantization == "none" or not isinstance(model.tuned, MergedWeights):
        return []
    note = f"The adapter was trained on {plan.quantization} weights, and is merged into the unquantized ones."
    if not find_spec("bitsandbytes"):
        return [note]
    quantized = QloraWeights(model.base, model.skeleton.model, plan.quantization)
    as_trained = meter.loss(model.tuned.on_base(quantized), comparison.batches, reference=quantized)
    figures = f"{as_trained:.4f} as trained and {comparison.merged_loss:.4f} merged"
    return [f"{note} On {count(comparison.rows, 'row')}, its loss is {figures}."]


def _notes_on_types(model: TunedModel, chosen: WeightType) -> list[str]:
    notes = []
    if chosen == "fp16" and model.base_dtype != torch.float16:
        notes.append(
            f"The base is in {_WEIGHT_TYPES[model.base_dtype]}, and some such models overflow when a server "
            "computes in fp16. Check its replies."
        )
    if method := model.base.quantization:
        notes.append(
            f"The base is stored in {method}. The merged weights are not quantized, so they are larger."
        )
    if not model.base.is_streamed:
        notes.append("The base is in PyTorch's oldest format, so each of its files was held whole in memory.")
    return notes
