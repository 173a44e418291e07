"""What a run does before it loads any weights: prepare the rows and make the plan. A dry run stops there."""

import tempfile
from dataclasses import dataclass, field, replace
from importlib.util import find_spec
from pathlib import Path

from soup_tui.engine.core.errors import InputError, require_extra
from soup_tui.engine.core.findings import Finding, Severity, worst_first
from soup_tui.engine.core.progress import SILENT, Progress
from soup_tui.engine.core.result import Result
from soup_tui.engine.runtime.child_process import Child, show_torch
from soup_tui.engine.training.config import Config
from soup_tui.engine.training.memory import ModelShape
from soup_tui.engine.training.plan import Machine, Plan, has_libraries_for, make_plan, memory_advice
from soup_tui.engine.training.rows.preparation import TRAIN_FILE, PreparedRows, prepare
from soup_tui.engine.training.rows.samples import Samples
from soup_tui.engine.training.soup_yaml import ConfigSource, as_config
from soup_tui.engine.training.trackers.builtin import require_trackers

_SAVING_WORTH_A_NOTE = 0.005


@dataclass(frozen=True, kw_only=True)
class DryRun(Result):
    """What a run would train on and need. The tokens are those of one epoch."""

    to_train: int | None = None
    to_validate: int | None = None
    tokens: int | None = None
    trained_tokens: int | None = None
    trained_share: float | None = None
    steps: int | None = None
    prefix_saving: float | None = None
    memory_gb: float | None = None
    notes: list[str] = field(default_factory=list, repr=False)
    plan: Plan | None = field(default=None, repr=False)

    def to_json(self) -> dict[str, object]:
        plan = vars(self.plan) if self.plan else None
        return super().to_json() | {"notes": self.notes, "plan": plan, "summary": self.summary}


def preflight(
    config: Config, folder: Path, progress: Progress, processes: int | None = None
) -> tuple[PreparedRows, Plan | None]:
    """Write the run's rows to the folder, and plan the run. There is no plan if a check blocks it."""
    require_trackers(config.training.report_to)
    show_torch()
    progress.update("loading the libraries", 0, 1)
    # Without torch, a dry run still counts the rows and steps.
    has_torch = find_spec("torch") is not None
    machine = Machine()
    if has_torch:
        from soup_tui.engine.training.trainer.hardware import detect_machine

        machine = detect_machine(config.training.processes)
    prepared = prepare(config, folder, progress, processes or config.training.processes or 1)
    if prepared.refusal:
        return prepared, None
    _require_validation_if_needed(config, prepared)
    task = config.training_task
    samples = Samples(folder / TRAIN_FILE)
    shape = task.inspect_model(samples) if has_torch else ModelShape()
    plan = make_plan(config, machine, shape, prepared.workload, processes)
    if has_torch and not has_libraries_for(config, plan):
        require_extra("qlora", "Training with quantized weights or optimizer", "bitsandbytes")
    if config.training.computes_metrics:
        prepared.notes.append(_check_metrics(config, folder, plan))
    if config.training.share_prefixes and shape.can_share_prefixes:
        plan = replace(plan, prefix_saving=round(task.prefix_saving(samples, plan), 3))
    if plan.prefix_saving >= _SAVING_WORTH_A_NOTE:
        prepared.notes.append(
            f"Shared prefixes are computed once, which saves {plan.prefix_saving:.0%} of the tokens."
        )
    if plan.memory > machine.free_memory:
        message = (
            f"the run may need {plan.memory / 1e9:.1f} GB, and {machine.free_memory / 1e9:.1f} GB are free"
        )
        prepared.findings.append(
            Finding("memory", Severity.MINOR, message, advice=memory_advice(config, plan))
        )
    return prepared, plan


def _require_validation_if_needed(config: Config, prepared: PreparedRows) -> None:
    keys = ("early_stopping_patience", "eval_metrics", "metric_for_best_model", "load_best_model_at_end")
    key = next((key for key in keys if getattr(config.training, key)), None)
    if key and not prepared.workload.validation_rows:
        raise InputError(
            f"training.{key} needs a validation loss, and no row is held out. "
            "Raise data.val_split, or set data.validation."
        )


def _check_metrics(config: Config, folder: Path, plan: Plan) -> str:
    """Raise InputError unless the metrics can be computed, and return a note on them."""
    from soup_tui.engine.training.held_out_metrics import HeldOutMetrics

    if plan.fsdp:
        raise InputError(
            "A sharded model cannot generate while it is trained. Remove training.eval_metrics and "
            "training.metric_for_best_model, and evaluate the saved model with `soup-tui eval`."
        )
    names = ["loss", *(metric.name for metric in HeldOutMetrics(config, folder).metrics)]
    return f"Each validation measures {', '.join(names)}."


def dry_run_in_process(config: Config, progress: Progress) -> DryRun:
    """A dry run in the calling process, which imports torch for it."""
    with tempfile.TemporaryDirectory() as folder:
        prepared, plan = preflight(config, Path(folder), progress)
    findings = worst_first(prepared.findings)
    if plan is None:
        return DryRun(
            rows=prepared.rows,
            summary=prepared.refusal,
            findings=findings,
            notes=prepared.notes,
            passed=False,
        )
    workload = prepared.workload
    return DryRun(
        rows=prepared.rows,
        summary=plan.describe(config),
        findings=findings,
        notes=prepared.notes,
        exhibits=["\n".join(prepared.notes)],
        to_train=workload.rows,
        to_validate=workload.validation_rows,
        tokens=workload.tokens,
        trained_tokens=workload.trained_tokens,
        trained_share=round(workload.trained_tokens / workload.tokens, 3),
        steps=plan.steps,
        prefix_saving=plan.prefix_saving,
        memory_gb=round(plan.memory / 1e9, 1) or None,
        plan=plan,
    )


def dry_run(config: ConfigSource, progress: Progress = SILENT) -> DryRun:
    """Report what a run would train on and need, from a soup.yaml or a dict like one."""
    with Child() as child:
        return child.call(dry_run_in_process, as_config(config), progress=progress)
