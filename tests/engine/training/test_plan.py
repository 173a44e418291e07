from dataclasses import replace

import pytest

from soup_tui.engine.training.memory import ModelShape
from soup_tui.engine.training.plan import Machine, TrainingWorkload, make_plan, plan_for_restart
from soup_tui.engine.training.soup_yaml import load_config, to_yaml

LLAMA_8B = ModelShape(8_030_000_000, 6_980_000_000, 2_620_000, 42_000_000, 32, 128_256)
WORKLOAD = TrainingWorkload(
    sequences=50_000, tokens=20_000_000, trained_tokens=10_000_000, longest=2048, longest_sample=2048
)
MACHINES = [
    Machine(),
    Machine("cuda", 1, 15e9),
    Machine("cuda", 1, 80e9, True),
    Machine("cuda", 8, 80e9, True),
]


def settings(task="sft", **training):
    return load_config({"base": "m", "task": task, "data": {"train": "t"}, "training": training})


def plan(machine, workload=WORKLOAD, launched=None, **training):
    return make_plan(settings(**training), machine, LLAMA_8B, workload, launched)


@pytest.mark.parametrize(
    ("training", "rows", "effective"),
    [
        ({}, 50_000, 16),
        ({}, 300, 8),
        ({}, 64, 4),
        ({"gradient_accumulation_steps": 8}, 64, 8),
        ({"batch_size": 2}, 50_000, 8),
        ({"batch_size": 2, "effective_batch_size": 6}, 50_000, 6),
        ({"task": "embedding"}, 50_000, 32),
    ],
)
def test_the_effective_batch_size_is_the_same_on_every_machine(training, rows, effective):
    plans = [plan(machine, replace(WORKLOAD, sequences=rows), **training) for machine in MACHINES]
    assert {(each.effective_batch_size, each.steps) for each in plans} == {(effective, plans[0].steps)}


def test_only_a_batch_size_per_device_is_multiplied_by_named_processes():
    assert plan(Machine(), processes=2).effective_batch_size == 16
    assert plan(Machine(), processes=2, batch_size=3).effective_batch_size == 24
    assert plan(Machine(), launched=2, batch_size=3).effective_batch_size == 24


def test_defaults_give_way_to_less_memory_one_at_a_time():
    def choices(machine, **training):
        found = plan(machine, **training)
        return found.precision, found.gradient_checkpointing, found.fsdp, found.quantization

    assert choices(Machine("cuda", 1, 80e9, True)) == ("bf16", False, False, "none")
    assert choices(Machine("cuda", 1, 32e9, True)) == ("bf16", True, False, "none")
    assert choices(Machine("cuda", 4, 15e9)) == ("fp16", True, True, "none")
    assert choices(Machine("cuda", 1, 15e9)) == ("fp16", True, False, "4bit")
    assert choices(Machine("cuda", 8, 80e9, True), lora={"r": 0}) == ("bf16", False, True, "none")
    assert choices(Machine()) == ("fp32", False, False, "none")


def test_a_run_changes_how_its_weights_are_held_only_before_its_first_checkpoint():
    first = plan(Machine("cuda", 2, 80e9, True))
    sharded = plan_for_restart(settings(), first, WORKLOAD, has_checkpoint=False)
    assert (first.fsdp, sharded.fsdp) == (False, True)
    assert plan_for_restart(settings(), first, WORKLOAD, has_checkpoint=True) is None
    smaller = plan_for_restart(settings(), sharded, WORKLOAD, has_checkpoint=True)
    assert smaller.micro_batch_tokens < sharded.micro_batch_tokens


def test_the_learning_rate_follows_the_task_and_the_method_unless_it_is_given():
    lora, full, dpo = (
        each.hyperparameters.lr for each in (settings(), settings(lora={"r": 0}), settings("dpo"))
    )
    assert (lora > 5 * full, lora > dpo, settings(lr=0.5).hyperparameters.lr) == (True, True, 0.5)
    assert f"lr: {lora}" in to_yaml(settings(), defaults=True)
    assert "lr:" not in to_yaml(settings(), defaults=False)
