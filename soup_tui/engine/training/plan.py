"""Decides what a config leaves on auto. What a step trains is settled first, and without the machine."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from importlib.util import find_spec
from typing import NamedTuple

from soup_tui.engine.core.errors import InputError
from soup_tui.engine.core.text import count
from soup_tui.engine.training.config import BITSANDBYTES_FORMATS, Config
from soup_tui.engine.training.memory import ModelShape, estimate_memory

_USABLE_MEMORY_SHARE = 0.85
# A micro-batch has room for its longest sequence and this many tokens. More would be no faster.
_EFFICIENT_TOKENS = {"cuda": 8192, "mps": 2048, "cpu": 1024}
# Below this, gradient checkpointing costs less speed than a smaller micro-batch would.
_MIN_MICRO_BATCH_TOKENS = 512
# Tokens times parameters. An H100 takes about two minutes over this, and compiling about 15 seconds.
_WORK_WORTH_COMPILING = 1e16
# Others keep state that cannot be split between processes.
SHARDABLE_OPTIMIZERS = ("adamw_torch", "sgd")


class Machine(NamedTuple):
    """The hardware to plan for. `free_memory` is that of one device, in bytes."""

    device: str = "cpu"
    device_count: int = 1
    free_memory: float = math.inf
    has_bf16: bool = False


@dataclass
class TrainingWorkload:
    """The size of one epoch, as stored in run.json.

    `sequences` counts what a batch counts: rows, pairs, packs or pieces of documents. `longest_sample` is the
    tokens of the longest of those, and `longest` of the longest part that must be computed at once.
    """

    rows: int = 0
    validation_rows: int = 0
    sequences: int = 0
    tokens: int = 0
    trained_tokens: int = 0
    longest: int = 0
    longest_sample: int = 0
    embedding_loss: str = ""


@dataclass(frozen=True)
class Plan:
    """The settings that a run trains with, as stored in run.json.

    A micro-batch has at most `batch_size` samples and `micro_batch_tokens` tokens. `memory` estimates one
    process's bytes, and `prefix_saving` the share of tokens that shared prefixes save.
    """

    device: str
    processes: int
    precision: str
    quantization: str
    batch_size: int
    gradient_checkpointing: bool
    steps: int = 0
    memory: int = 0
    effective_batch_size: int = 0
    micro_batch_tokens: int = 0
    fsdp: bool = False
    torch_compile: bool = False
    prefix_saving: float = 0.0
    stored_quantization: str | None = None

    def describe(self, config: Config) -> str:
        if not config.training.lora.r:
            method = "full fine-tuning"
        elif self.quantization == "none":
            method = "LoRA"
        else:
            method = f"QLoRA in {self.quantization}"
        devices = f"{self.processes} × {self.device}" if self.processes > 1 else self.device
        facts = [
            count(self.steps, "step"),
            f"effective batch size {self.effective_batch_size:,}",
            f"learning rate {config.hyperparameters.lr:g}",
            method,
            f"{self.precision} on {devices}",
        ]
        if self.fsdp:
            facts.append("FSDP")
        if self.gradient_checkpointing:
            facts.append("gradient checkpointing")
        if self.torch_compile:
            facts.append("torch.compile")
        if self.memory:
            facts.append(f"about {self.memory / 1e9:.1f} GB of memory")
        return ", ".join(facts) + "."

    def describe_savings(self) -> str:
        """How it limits its memory."""
        facts = [f"micro-batches of {self.micro_batch_tokens:,} tokens"]
        if self.gradient_checkpointing:
            facts.append("gradient checkpointing")
        if self.fsdp:
            facts.append("FSDP")
        if self.quantization != "none":
            facts.append(f"weights in {self.quantization}")
        return ", ".join(facts)


def migrated(plan: Plan, config: Config, workload: TrainingWorkload) -> Plan:
    """A stored plan with every field. In version 1, the batch size per device implied the rest."""
    if plan.effective_batch_size:
        return plan
    accumulation_steps = config.hyperparameters.gradient_accumulation_steps
    return replace(
        plan,
        effective_batch_size=plan.batch_size * accumulation_steps * plan.processes,
        micro_batch_tokens=plan.batch_size * workload.longest,
    )


def make_plan(
    config: Config,
    machine: Machine,
    shape: ModelShape,
    workload: TrainingWorkload,
    launched: int | None = None,
) -> Plan:
    """The fastest settings that fit in memory or, if none do, those that need the least.

    `launched` is the number of processes, if a launcher has started them.
    """
    training = config.training
    if training.optimizer.startswith("paged") and machine.device != "cuda":
        raise InputError(f"training.optimizer: {training.optimizer} needs a CUDA GPU. Use adamw_torch.")
    if training.use_liger and machine.device != "cuda":
        raise InputError("training.use_liger needs a CUDA GPU. Remove it.")
    if training.gradient_checkpointing and not shape.can_checkpoint:
        raise InputError(f"{config.base} does not support training.gradient_checkpointing. Remove it.")
    task = config.training_task
    sizes = task.batch_sizes(workload, launched or training.processes or 1)
    processes = launched or _choose_processes(config, machine, sizes.effective)
    samples_per_process = min(sizes.micro, math.ceil(sizes.effective / processes))
    fastest = Plan(
        device=machine.device,
        processes=processes,
        precision=_choose_precision(config, machine),
        quantization=_least_quantization(config, shape.stored_quantization),
        batch_size=sizes.micro,
        gradient_checkpointing=bool(training.gradient_checkpointing),
        effective_batch_size=sizes.effective,
        micro_batch_tokens=min(
            _EFFICIENT_TOKENS[machine.device] + workload.longest,
            samples_per_process * workload.longest_sample,
        ),
        fsdp=bool(training.fsdp),
        stored_quantization=shape.stored_quantization,
    )
    if fastest.fsdp and (obstacle := _obstacle_to_sharding(config, fastest)):
        raise InputError(f"training.fsdp {obstacle}")
    budget = machine.free_memory * _USABLE_MEMORY_SHARE
    if machine.device == "cpu":  # The processes share it.
        budget /= processes
    candidates = list(_candidates(config, fastest, shape, workload))
    estimates = [estimate_memory(config, plan, shape, workload) for plan in candidates]
    memory = next((estimate for estimate in estimates if estimate <= budget), min(estimates))
    plan = candidates[estimates.index(memory)]
    steps = training.max_steps or math.ceil(
        config.hyperparameters.epochs * task.steps_per_epoch(workload, plan)
    )
    plan = replace(plan, steps=steps, memory=memory if shape.parameters else 0)
    return replace(plan, torch_compile=_should_compile(config, plan, shape, workload))


def _should_compile(config: Config, plan: Plan, shape: ModelShape, workload: TrainingWorkload) -> bool:
    training = config.training
    if (
        training.torch_compile is not None
        or "training.torch_compile" not in config.training_task.config_keys()
    ):
        return bool(training.torch_compile)
    tokens = plan.steps * plan.effective_batch_size * workload.tokens / max(workload.sequences, 1)
    is_long = tokens * shape.parameters / plan.processes > _WORK_WORTH_COMPILING
    is_plain = plan.quantization == "none" and not plan.fsdp and not training.use_liger
    return plan.device == "cuda" and is_long and is_plain


def _choose_processes(config: Config, machine: Machine, effective_batch_size: int) -> int:
    processes = config.training.processes or min(machine.device_count, effective_batch_size)
    if machine.device != "cpu" and processes > machine.device_count:
        raise InputError(
            f"training.processes is {processes}, but this machine has {count(machine.device_count, 'GPU')}. "
            "Lower it or remove it."
        )
    return processes


def _choose_precision(config: Config, machine: Machine) -> str:
    precision = config.training.precision
    if precision == "fp16" and machine.device != "cuda":
        raise InputError("training.precision: fp16 needs a CUDA GPU. Use auto.")
    if precision != "auto":
        return precision
    if machine.has_bf16:
        return "bf16"
    return "fp16" if machine.device == "cuda" else "fp32"


def _least_quantization(config: Config, stored: str | None) -> str:
    training = config.training
    if stored in BITSANDBYTES_FORMATS:
        if training.quantization not in ("auto", stored) or not training.lora.r:
            raise InputError(
                f"{config.base} is stored in {stored}, so it can only train an adapter in {stored}. Set "
                "training.lora.r above 0 and remove training.quantization, or name the unquantized model."
            )
        return stored
    if stored and training.is_quantized:
        raise InputError(
            f"{config.base} is stored in {stored}, which cannot be turned into {training.quantization}. "
            "Remove training.quantization, or name an unquantized model."
        )
    return training.quantization if training.is_quantized else "none"


def _obstacle_to_sharding(config: Config, plan: Plan) -> str | None:
    if plan.processes == 1:
        return "needs several processes. Set training.processes, or remove it."
    if plan.quantization != "none":
        return f"cannot shard weights in {plan.quantization}. Remove one of the two."
    if config.training.optimizer not in SHARDABLE_OPTIMIZERS:
        return f"needs training.optimizer: {' or '.join(SHARDABLE_OPTIMIZERS)}."
    if "training.fsdp" not in config.training_task.config_keys():
        return f"is not supported for task: {config.task}."
    return None


def _candidates(
    config: Config, fastest: Plan, shape: ModelShape, workload: TrainingWorkload
) -> Iterator[Plan]:
    """Every plan that the config allows, fastest first."""
    weights: Plan | None = fastest
    while weights:
        plan: Plan | None = weights
        while plan and (shape.can_checkpoint or not plan.gradient_checkpointing):
            yield plan
            smaller = with_smaller_batches(config, plan, workload)
            if smaller and smaller.gradient_checkpointing != plan.gradient_checkpointing:
                smaller = replace(smaller, micro_batch_tokens=fastest.micro_batch_tokens)
            plan = smaller
        weights = with_smaller_weights(config, weights)


def with_smaller_batches(config: Config, plan: Plan, workload: TrainingWorkload) -> Plan | None:
    """The next way to keep fewer activations, if there is one. It needs no reloading."""
    fewest_tokens = max(workload.longest, _MIN_MICRO_BATCH_TOKENS)
    if plan.micro_batch_tokens > fewest_tokens:
        return replace(plan, micro_batch_tokens=max(plan.micro_batch_tokens * 2 // 3, fewest_tokens))
    if not plan.gradient_checkpointing and config.training.gradient_checkpointing is None:
        return replace(plan, gradient_checkpointing=True)
    if plan.micro_batch_tokens > workload.longest:
        return replace(plan, micro_batch_tokens=workload.longest)
    return None


def with_smaller_weights(config: Config, plan: Plan) -> Plan | None:
    """The next way to give the weights less of a GPU, if there is one: sharding, and then quantization."""
    if plan.device != "cuda":
        return None
    plan = replace(plan, torch_compile=bool(config.training.torch_compile))
    if config.training.fsdp is None and not plan.fsdp and not _obstacle_to_sharding(config, plan):
        return replace(plan, fsdp=True)
    may_quantize = config.training.quantization == "auto" and not config.training.fsdp
    if may_quantize and _can_quantize(config, plan):
        return replace(plan, quantization="4bit", fsdp=False)
    return None


def plan_for_restart(
    config: Config, plan: Plan, workload: TrainingWorkload, *, has_checkpoint: bool
) -> Plan | None:
    """What a run can still try with new processes, once memory has run out.

    Unless the model is sharded, the run has already tried smaller micro-batches by itself.
    """
    smaller = with_smaller_batches(config, plan, workload) if plan.fsdp else None
    # A checkpoint holds the weights in the form in which they were trained.
    if smaller is None and not has_checkpoint:
        smaller = with_smaller_weights(config, plan)
    return smaller if smaller and has_libraries_for(config, smaller) else None


def _can_quantize(config: Config, plan: Plan) -> bool:
    return (
        plan.device == "cuda"
        and plan.quantization == "none"
        and plan.stored_quantization is None
        and config.training.lora.r > 0
        and config.training_task.supports_quantization
    )


def has_libraries_for(config: Config, plan: Plan) -> bool:
    needs_bitsandbytes = plan.quantization != "none" or config.training.optimizer.endswith("bit")
    return not needs_bitsandbytes or find_spec("bitsandbytes") is not None


def memory_advice(config: Config, plan: Plan) -> str:
    """The ways to save memory that the plan does not use yet, as a clause."""
    changes = []
    if plan.batch_size > config.training_task.min_batch_size:
        changes.append(f"lower training.batch_size from {plan.batch_size}")
    if not plan.gradient_checkpointing:
        changes.append("set training.gradient_checkpointing: true")
    if _can_quantize(config, plan):
        changes.append("set training.quantization: 4bit")
    if not config.training.lora.r:
        changes.append("train an adapter with training.lora.r: 16")
    changes.append("lower data.max_length")
    return ", or ".join(changes)
