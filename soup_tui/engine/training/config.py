"""The keys of soup.yaml, and how they constrain each other. A task's own keys are in its file."""

from dataclasses import dataclass, field, fields, replace
from pathlib import Path
from typing import Any, Literal

from soup_tui.engine.core.errors import InputError
from soup_tui.engine.core.options import option, parameters, values_of
from soup_tui.engine.masking.settings import MaskOptions, MaskSettings
from soup_tui.engine.metrics.names import canonical_name, check_metric_names
from soup_tui.engine.storage.open_options import OpenOptions
from soup_tui.engine.training.slurm_options import SlurmOptions
from soup_tui.engine.training.tasks.base import Hyperparameters, Task
from soup_tui.engine.training.tasks.registry import (
    DEFAULT_TASK,
    TASK_SPECIFIC_KEYS,
    TASKS,
    AllTaskOptions,
    TaskName,
)

BlockingCheck = Literal[
    "eos_in_labels", "bos_duplication", "truncation_risk", "rows_left_out", "damaged_file"
]
Optimizer = Literal[
    "adamw_torch", "adafactor", "sgd", "adamw_bnb_8bit", "paged_adamw_8bit", "paged_adamw_32bit"
]
Scheduler = Literal["cosine", "linear", "constant", "constant_with_warmup", "polynomial", "inverse_sqrt"]
BITSANDBYTES_FORMATS = ("4bit", "8bit")
AUTO_METRICS = "auto"
TrackerName = Literal["tensorboard", "wandb", "mlflow", "trackio"]


@dataclass(frozen=True, kw_only=True)
class Interleave:
    """The `data.interleave:` section."""

    strategy: Literal["concat", "under", "over", "probs"] | None = option(
        "How datasets are mixed: concatenated, undersampled, oversampled, or by probs.", None
    )
    probs: tuple[float, ...] = option("Each dataset's share of the rows.", (), minimum=0)


@dataclass(frozen=True, kw_only=True)
class _Datasets:
    """The keys that come first in `data:`."""

    train: tuple[str, ...] = option("The dataset, or several. Its curated view is trained.", positional=True)
    val_split: float = option(
        "The share of rows held out for validation, sampled by training.seed.", 0.1, minimum=0, maximum=0.5
    )
    group_by: str | None = option("Hold out rows with the same value of this field together.", None)
    validation: tuple[str, ...] = option("Datasets to validate on, instead of val_split.", ())


@dataclass(frozen=True, kw_only=True)
class DataConfig(OpenOptions, MaskOptions, _Datasets):
    """The `data:` section."""

    streaming: bool = option("With max_steps, read no more of a dataset than the run needs.", False)
    buffer_size: int | None = option(
        "Train in the stream's order, through a shuffle buffer of this many rows.", None, minimum=1
    )
    shards: int | None = option(
        "Train without shuffling, taking rows from this many shards in turn.", None, minimum=1
    )
    replay: str | None = option("A dataset to mix in, so that the model does not forget it.", None)
    replay_ratio: float = option("The replay dataset's share of an epoch.", 0.1, minimum=0, maximum=0.5)
    replay_seed: int | None = option(
        "The seed that samples the replay rows; by default, training.seed.", None, minimum=0
    )
    prompt_strategy: str | None = option("A module:function that rewrites each record, or drops it.", None)
    tokenized_path: Path | None = option(
        "A token cache from the preprocess command. It must match the data and settings.", None
    )
    allow: tuple[BlockingCheck, ...] = option("Train despite these MAJOR findings.", ())
    interleave: Interleave = field(default_factory=Interleave)

    def __post_init__(self) -> None:
        super().__post_init__()
        strategy = self.interleave.strategy
        probs = self.interleave.probs
        if strategy and len(self.train) < 2:
            raise InputError("data.interleave needs a list of datasets in data.train.")
        if probs and strategy != "probs":
            raise InputError("data.interleave.probs needs data.interleave.strategy: probs.")
        if strategy == "probs" and (len(probs) != len(self.train) or not any(probs)):
            raise InputError(
                f"data.interleave.probs needs a share for each of the {len(self.train)} datasets."
            )
        if self.group_by and (self.validation or not self.val_split):
            raise InputError("data.group_by has no effect unless data.val_split holds rows out. Remove it.")
        if self.buffer_size and not self.streaming:
            raise InputError("data.buffer_size needs data.streaming: true.")
        has_replay_settings = self.replay_ratio != DataConfig.replay_ratio or self.replay_seed is not None
        if has_replay_settings and not self.replay:
            raise InputError("data.replay_ratio and data.replay_seed need a dataset in data.replay.")

    @property
    def is_trained_in_order(self) -> bool:
        """Whether the prepared order takes the place of a shuffle in each epoch."""
        return bool(self.buffer_size or self.shards)

    @property
    def open_options(self) -> OpenOptions:
        """How to open the training datasets."""
        options = replace(OpenOptions(**_inherited_values(self, OpenOptions)), streaming=True)
        # With a cache, Soup's format says where the tokens come from, and not what the dataset holds.
        if self.tokenized_path and self.format == "pre_tokenized":
            return replace(options, format="auto")
        return options


@dataclass(frozen=True, kw_only=True)
class LoraConfig:
    """The `training.lora:` section."""

    r: int = option("The LoRA rank; 0 means full fine-tuning.", 16, minimum=0)
    alpha: int = option("The LoRA alpha. The adapter is scaled by alpha / r.", 32, minimum=1)
    dropout: float = option("Dropout on the adapter's input.", 0.0, minimum=0, maximum=0.9)
    target_modules: tuple[str, ...] = option(
        "The layers to adapt; auto is the language model's linear layers, without routed experts.", ("auto",)
    )
    use_dora: bool = option("Use weight-decomposed LoRA (DoRA).", False)
    use_rslora: bool = option("Use rank-stabilized LoRA, which scales by alpha / sqrt(r).", False)

    def __post_init__(self) -> None:
        changed = [key for key in fields(self) if key.name != "r" and getattr(self, key.name) != key.default]
        if changed and not self.r:
            raise InputError("training.lora.r: 0 means full fine-tuning. Remove the other lora keys.")


@dataclass(frozen=True, kw_only=True)
class _CommonTrainingOptions:
    """The keys of `training:` that belong to no single task."""

    epochs: float | None = option("Passes over the data; by default, the task's own.", None, minimum=0.001)
    max_steps: int | None = option("Train this many steps, instead of a number of epochs.", None, minimum=1)
    lr: float | None = option(
        "The peak learning rate; by default, the task's own for LoRA or full fine-tuning.", None, minimum=0
    )
    effective_batch_size: int | None = option(
        "Rows in one optimizer step; by default, batch_size × gradient_accumulation_steps.", None, minimum=1
    )
    batch_size: int | Literal["auto"] = option(
        "The most rows in one forward pass on a device; auto fits them to its memory.", "auto", minimum=1
    )
    gradient_accumulation_steps: int | None = option(
        "Batches in one optimizer step; by default, 4, or 1 for an embedding model.", None, minimum=1
    )
    packing: bool = option("Pack rows into sequences of max_length, with no attention between rows.", False)
    precision: Literal["auto", "bf16", "fp16", "fp32"] = option(
        "The compute precision; auto is bf16 where the hardware has it.", "auto"
    )
    quantization: Literal["auto", "4bit", "8bit", "none"] = option(
        "Quantize the frozen weights (QLoRA); auto is 4bit if they would not fit the GPU.", "auto"
    )
    gradient_checkpointing: bool | None = option(
        "Save memory by recomputing activations; by default, only if needed.", None
    )
    processes: int | None = option("Data-parallel processes; by default, one for each GPU.", None, minimum=1)
    fsdp: bool | None = option(
        "Shard the model between the processes (FSDP2); by default, only if it would not fit one GPU.", None
    )
    share_prefixes: bool = option(
        "Compute what a batch's sequences have in common at their start once.", True
    )
    use_liger: bool = option(
        "Use Liger's GPU kernels, from the liger extra, in place of torch.compile.", False
    )
    torch_compile: bool | None = option(
        "Compile the model's RMS norms; by default, for a long run on a GPU.", None
    )
    optimizer: Optimizer = option("The optimizer. The 8-bit and paged ones save GPU memory.", "adamw_torch")
    scheduler: Scheduler = option("The learning-rate schedule.", "cosine")
    warmup_ratio: float = option(
        "The share of steps for the learning-rate warm-up.", 0.03, minimum=0, maximum=0.5
    )
    warmup_steps: int | None = option("The warm-up in steps, instead of warmup_ratio.", None, minimum=0)
    max_warmup_steps: int | None = option("The most steps that the warm-up may take.", None, minimum=1)
    weight_decay: float = option("The optimizer's weight decay.", 0.01, minimum=0)
    max_grad_norm: float = option("Gradients are clipped to this norm.", 1.0, minimum=0)
    logging_steps: int = option("Steps between logged training losses.", 1, minimum=1)
    report_to: tuple[TrackerName, ...] = option("Experiment trackers to send the metrics to.", ())
    save_steps: int = option("Steps between checkpoints.", 100, minimum=1)
    eval_steps: int | None = option(
        "Steps between validation losses; by default, one epoch.", None, minimum=1
    )
    eval_metrics: tuple[str, ...] = option(
        "Metrics to compute at each validation, as `eval` does; auto is those that suit the rows.", ()
    )
    eval_rows: int = option("The most held-out rows on which those metrics are computed.", 200, minimum=1)
    metric_for_best_model: str | None = option(
        "The metric that says which step is best; by default, the validation loss.", None
    )
    early_stopping_patience: int | None = option(
        "Stop after this many validations in a row with no new best step.", None, minimum=1
    )
    load_best_model_at_end: bool | None = option(
        "Save the best step as the result; by default, with early stopping or metric_for_best_model.",
        None,
    )
    seed: int = option(
        "The seed of the validation sample, the shuffle and the adapter.", 42, minimum=0, maximum=2**32 - 1
    )
    merge: bool | None = option(
        "Merge the adapter into the saved weights; by default, only if it could not be loaded alone.", None
    )


@dataclass(frozen=True, kw_only=True)
class TrainingConfig(AllTaskOptions, _CommonTrainingOptions):
    """The `training:` section."""

    lora: LoraConfig = field(default_factory=LoraConfig)

    def __post_init__(self) -> None:
        if not self.lora.r and self.is_quantized:
            raise InputError(
                f"Weights in {self.quantization} cannot be trained. "
                "Set training.lora.r above 0, or remove training.quantization."
            )
        if not self.lora.r and self.merge is False:
            raise InputError(
                "training.merge: false needs an adapter. Set training.lora.r above 0, or remove the key."
            )
        if self.use_liger and self.torch_compile:
            raise InputError(
                "training.use_liger and training.torch_compile speed up the same layers. Keep one."
            )
        if self.effective_batch_size and self.gradient_accumulation_steps:
            raise InputError(
                "training.effective_batch_size and training.gradient_accumulation_steps both set the rows in "
                "a step. Remove one."
            )
        check_metric_names(name for name in self.eval_metrics if name != AUTO_METRICS)
        if not self.computes_metrics and self.eval_rows != TrainingConfig.eval_rows:
            raise InputError("training.eval_rows needs training.eval_metrics.")

    @property
    def best_model_metric(self) -> str | None:
        """The name of the metric that picks the best step, or None if the validation loss does."""
        name = canonical_name((self.metric_for_best_model or "loss").removeprefix("eval_"))
        return None if name == "loss" else name

    @property
    def computes_metrics(self) -> bool:
        return bool(self.eval_metrics or self.best_model_metric)

    @property
    def saves_best_model(self) -> bool:
        if self.load_best_model_at_end is None:
            return self.early_stopping_patience is not None or self.metric_for_best_model is not None
        return self.load_best_model_at_end

    @property
    def is_quantized(self) -> bool:
        """Whether quantization is asked for. With auto, the plan decides."""
        return self.quantization in BITSANDBYTES_FORMATS


@dataclass(frozen=True, kw_only=True)
class Config:
    """A whole soup.yaml."""

    base: str = option("The model to fine-tune: a Hub name or a folder.")
    task: TaskName = option("The training objective, which must suit the dataset's rows.", DEFAULT_TASK)
    output: Path = option("The run's folder, where the model is saved.", Path("output"))
    experiment_name: str = option("The run's name; by default, its folder's.", "")
    data: DataConfig
    training: TrainingConfig = field(default_factory=TrainingConfig)
    slurm: SlurmOptions = field(default_factory=SlurmOptions)

    def __post_init__(self) -> None:
        self._refuse_keys_of_other_tasks()
        self.training_task.validate_config()

    def _refuse_keys_of_other_tasks(self) -> None:
        values = values_of(self)
        if self.data.train_on_responses_only:  # Soup's default, which people write out for any task.
            values["data.train_on_responses_only"] = None
        unread_keys = TASK_SPECIFIC_KEYS - self.training_task.config_keys()
        for key in parameters(Config):
            if key.name in unread_keys and values[key.name] != key.default:
                raise InputError(f"{key.name} has no effect on task: {self.task}. Remove it.")

    @property
    def training_task(self) -> Task:
        """The task that `task` names, bound to this config."""
        return TASKS[self.task](self)

    @property
    def hyperparameters(self) -> Hyperparameters:
        """The settings whose defaults depend on the task, with those defaults filled in."""
        training = self.training
        defaults = self.training_task.default_hyperparameters()
        given = {name: getattr(training, name) for name in Hyperparameters._fields}
        return defaults._replace(**{name: value for name, value in given.items() if value is not None})

    @property
    def mask_settings(self) -> MaskSettings:
        values = _inherited_values(self.data, MaskOptions)
        values.update(self.training_task.mask_overrides)
        return MaskSettings(model=self.base, **values)

    @property
    def inference_settings(self) -> MaskSettings:
        """The same, but a long document is truncated where training would split it."""
        return replace(self.mask_settings, max_length=self.data.max_length)


def _inherited_values(options: object, base: type) -> dict[str, Any]:
    """The values of the fields that `options` inherits from the dataclass `base`."""
    return {key.name: getattr(options, key.name) for key in fields(base)}
