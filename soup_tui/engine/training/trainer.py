"""TRL's trainers over the masker's tokens. They are given no text, so they cannot relabel it."""

import math
import time
from functools import partial
from pathlib import Path
from typing import Any

import msgspec
import torch
from datasets import Dataset
from peft import LoraConfig
from torch.nn.utils.rnn import pad_sequence
from transformers import AutoModelForCausalLM, TrainerCallback
from trl import DPOConfig, DPOTrainer, SFTConfig, SFTTrainer

from soup_tui.engine.errors import CancelledError, InputError, SoupError, first_line
from soup_tui.engine.masking.encoded import IGNORED
from soup_tui.engine.masking.settings import masker_for
from soup_tui.engine.training.config import Config
from soup_tui.engine.training.run import Metric, Phase, Run, RunState


class _PairTrainer(DPOTrainer):  # type: ignore[misc]
    def _prepare_dataset(self, dataset: Any, *_: Any) -> Any:
        # Unlike SFTConfig, DPOConfig has no switch for data that is already tokenized.
        return dataset


def _collate(padding: int, rows: list[dict[str, Any]]) -> dict[str, Any]:
    """Pad on the right. Of pairs, all chosen sides come first, as DPOTrainer expects."""
    sides = ("",) if rows[0]["rejected_input_ids"] is None else ("", "rejected_")

    def stack(column: str, filler: int) -> Any:
        sequences = [torch.tensor(row[side + column]) for side in sides for row in rows]
        return pad_sequence(sequences, batch_first=True, padding_value=filler)

    ids, labels = stack("input_ids", -1), stack("labels", IGNORED)
    # The padding token is often the end token too, so attention goes by position rather than by id.
    batch = {"input_ids": ids.masked_fill(ids < 0, padding), "attention_mask": (ids >= 0).long()}
    return batch | (
        {"labels": labels} if len(sides) == 1 else {"completion_mask": (labels != IGNORED).long()}
    )


def _load_model(base: str, dtype: Any) -> Any:
    try:
        return AutoModelForCausalLM.from_pretrained(base, dtype=dtype, trust_remote_code=False)
    except (OSError, ValueError) as error:
        raise InputError(
            f"{base} cannot be loaded as a causal language model: {first_line(error)}"
        ) from error


def _arguments(config: Config, folder: Path, *, validates: bool) -> dict[str, Any]:
    training, cuda = config.training, torch.cuda.is_available()
    batch_size = 1 if training.batch_size == "auto" else training.batch_size
    return {
        "output_dir": str(folder),
        "num_train_epochs": training.epochs,
        "max_steps": training.max_steps or -1,
        "learning_rate": training.lr,
        "per_device_train_batch_size": batch_size,
        "per_device_eval_batch_size": batch_size,
        "gradient_accumulation_steps": training.gradient_accumulation_steps,
        "optim": "adamw_torch",
        "lr_scheduler_type": training.scheduler,
        "warmup_steps": training.warmup_ratio,  # A value under 1 is a share.
        "weight_decay": training.weight_decay,
        "max_grad_norm": training.max_grad_norm,
        "activation_checkpointing": training.gradient_checkpointing,
        "logging_steps": training.logging_steps,
        "logging_nan_inf_filter": False,
        "save_steps": training.save_steps,
        "save_total_limit": 2,
        "eval_strategy": "steps" if validates and training.eval_steps else "no",
        "eval_steps": training.eval_steps,
        "seed": training.seed,
        "bf16": cuda and torch.cuda.is_bf16_supported(including_emulation=False),
        "dataloader_pin_memory": cuda,
        "max_length": None,
        "pad_to_multiple_of": None,
        "remove_unused_columns": False,
        "report_to": "none",
        "disable_tqdm": True,
    }


def build_trainer(config: Config, run: Run) -> Any:
    masker = masker_for(config.mask_settings)
    tokenizer = masker.tokenizer
    # Saved with the adapter, so that inference uses the template that was trained with.
    tokenizer.chat_template = masker.template or tokenizer.chat_template
    validation = run.tokens_folder / "validation.arrow"
    arguments = _arguments(config, run.checkpoints_folder, validates=validation.exists())
    lora = config.training.lora
    shared = {
        "model": _load_model(config.base, torch.bfloat16 if arguments["bf16"] else torch.float32),
        "processing_class": tokenizer,
        "data_collator": partial(_collate, tokenizer.pad_token_id or tokenizer.eos_token_id or 0),
        "train_dataset": Dataset.from_file(str(run.tokens_folder / "train.arrow")),
        "eval_dataset": Dataset.from_file(str(validation)) if validation.exists() else None,
        "peft_config": LoraConfig(
            task_type="CAUSAL_LM",
            r=lora.r,
            lora_alpha=lora.alpha,
            lora_dropout=lora.dropout,
            target_modules="all-linear" if lora.target_modules == ("auto",) else list(lora.target_modules),
            use_dora=lora.use_dora,
            use_rslora=lora.use_rslora,
        ),
    }
    if config.task == "dpo":
        return _PairTrainer(args=DPOConfig(beta=config.training.dpo_beta, **arguments), **shared)
    return SFTTrainer(args=SFTConfig(dataset_kwargs={"skip_prepare_dataset": True}, **arguments), **shared)


class _Reporter(TrainerCallback):  # type: ignore[misc]
    """Writes the metrics, and stops the trainer when asked."""

    def __init__(self, run: Run, state: RunState) -> None:
        self._run, self._state = run, state

    def on_train_begin(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        # Steps past the checkpoint that a run resumes from are about to be taken again.
        earlier = [metric for metric in self._run.metrics() if metric.step <= state.global_step]
        self._run.metrics_file.write_bytes(msgspec.json.Encoder().encode_lines(earlier))
        self._state.phase, self._state.message, self._state.steps = (
            Phase.TRAINING,
            "training",
            state.max_steps,
        )
        self._run.save(self._state)

    def on_step_end(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        if self._run.stop_file.exists():
            control.should_save = control.should_training_stop = True
        control.should_log |= control.should_training_stop

    def on_log(self, args: Any, state: Any, control: Any, logs: dict[str, float], **_: Any) -> None:
        if not math.isfinite(logs.get("loss", 0)):
            raise SoupError(
                f"The loss stopped being a number at step {state.global_step}; lower training.lr."
            )
        if "loss" in logs or "eval_loss" in logs:
            values = logs.get("loss"), logs.get("eval_loss"), logs.get("learning_rate")
            with self._run.metrics_file.open("ab") as file:
                file.write(msgspec.json.encode(Metric(state.global_step, time.time(), *values)) + b"\n")


def _last_checkpoint(run: Run) -> str | None:
    # The trainer's state is written last, so a checkpoint that has it is whole.
    whole = [path.parent for path in run.checkpoints_folder.glob("checkpoint-*/trainer_state.json")]
    return max(map(str, whole), key=lambda path: int(path.rpartition("-")[2]), default=None)


def fit(run: Run, state: RunState, config: Config) -> None:
    """Train, and leave the outcome in `state`."""
    trainer = build_trainer(config, run)
    trainer.add_callback(_Reporter(run, state))
    if run.stop_file.exists():
        raise CancelledError
    try:
        trainer.train(resume_from_checkpoint=_last_checkpoint(run))
    except torch.OutOfMemoryError as error:
        advice = "lower training.batch_size or data.max_length, or set training.gradient_checkpointing"
        raise SoupError(f"Out of memory: {advice}.") from error
    step = trainer.state.global_step
    if step < trainer.state.max_steps:
        state.phase, state.message = (
            Phase.STOPPED,
            f"Stopped at step {step:,}, with a checkpoint to resume from.",
        )
        return
    trainer.save_model(str(run.folder))
    if trainer.eval_dataset is not None and not any(m.step == step and m.eval_loss for m in run.metrics()):
        state.message = "validating"
        run.save(state)
        trainer.evaluate()
    state.phase, state.message = Phase.FINISHED, f"The adapter is in {run.folder}."
