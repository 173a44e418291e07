"""Settings that only change how a step is computed must give the same losses and gradients."""

import math
import shutil

import pytest

from soup_tui import engine
from tests.support import chat, pair, write
from tests.training import built, config, losses, trained, wait_for_step

pytestmark = pytest.mark.gpu

SYSTEM = {"role": "system", "content": "Answer in as few words as you can."}
CHATS = [
    {"messages": [SYSTEM, *chat(f"What is {n}?", "It is so. " * (n % 4 + 1), "And?", f"{n}.")["messages"]]}
    for n in range(12)
]
PAIRS = [pair(f"What is {n} plus {n}?", f"It is {2 * n}.", "No idea. " * (n % 3 + 1)) for n in range(12)]
CASES = {
    "sft": ("sft", CHATS, {}),
    "per_reply": ("sft", CHATS, {"sequence_per_reply": True}),
    **{task: (task, PAIRS, {}) for task in ("dpo", "ipo", "kto", "orpo", "simpo", "reward_model")},
}
PLAIN = {"share_prefixes": False, "batch_size": 1}


def settings(model, case, output, **training):
    task, rows, data = CASES[case]
    write(rows)
    defaults = {
        "effective_batch_size": 6,
        "gradient_accumulation_steps": None,
        "batch_size": "auto",
        "max_steps": 3,
    }
    return config(model, task, data | {"val_split": 0.25}, **defaults | training) | {"output": output}


def first_step(given):
    """The losses and the gradient of one batch, away from the start, where a new adapter has almost none."""
    import torch

    trainer = built(given).trainer
    generator = torch.Generator().manual_seed(0)
    weights = trainer.optimization.parameters
    with torch.no_grad():
        for weight in weights:
            weight += torch.randn(weight.shape, generator=generator).to(weight) * 0.05
    outcomes, _ = trainer.accumulate_gradients(next(trainer.all_batches()))
    return sorted(outcome.row.loss for outcome in outcomes), torch.cat(
        [each.grad.flatten() for each in weights]
    )


@pytest.mark.parametrize("case", CASES)
def test_prefix_sharing_and_any_split_give_the_plain_loss_and_gradients(tiny_model, case):
    plain_losses, plain_gradient = first_step(settings(tiny_model, case, "plain", **PLAIN))
    for name, split in {"whole": {}, "by_four": {"batch_size": 4, "gradient_checkpointing": True}}.items():
        row_losses, gradient = first_step(settings(tiny_model, case, name, **split))
        assert row_losses == pytest.approx(plain_losses, rel=1e-3)
        assert (gradient - plain_gradient).norm() < 1e-4 * plain_gradient.norm()


def test_the_fused_adapter_has_pefts_loss_and_gradients(tiny_model, monkeypatch):
    fused_losses, fused_gradient = first_step(settings(tiny_model, "sft", "fused"))
    monkeypatch.setattr(
        "soup_tui.engine.training.trainer.acceleration.fuse_lora_layers", lambda *_, **__: None
    )
    row_losses, gradient = first_step(settings(tiny_model, "sft", "peft"))
    assert row_losses == pytest.approx(fused_losses, rel=1e-4)
    assert (gradient - fused_gradient).norm() < 1e-4 * gradient.norm()


@pytest.mark.slow
def test_compiled_layers_have_the_plain_loss_and_gradients(tiny_model):
    if not shutil.which("c++"):
        pytest.skip("Needs a C++ compiler")
    plain_losses, plain_gradient = first_step(settings(tiny_model, "sft", "plain"))
    faster = {"torch_compile": True, "gradient_checkpointing": True}
    row_losses, gradient = first_step(settings(tiny_model, "sft", "compiled", **faster))
    assert row_losses == pytest.approx(plain_losses, rel=1e-4)
    assert (gradient - plain_gradient).norm() < 1e-3 * plain_gradient.norm()


@pytest.mark.parametrize("batch_size", [1, 3])
def test_validation_loss_is_that_of_data_loss_at_step_0_and_at_the_end(tiny_model, batch_size):
    write(CHATS[:5], "held.jsonl")
    write(CHATS[5:])
    run = trained(config(tiny_model, data={"validation": "held.jsonl"}, batch_size=batch_size, max_steps=2))
    validated = [(metric.step, metric.eval_loss) for metric in run.metrics() if metric.eval_loss]
    from soup_tui.engine.inference.row_loss import row_losses
    from soup_tui.engine.training.trained_model import model_of_run

    tuned = model_of_run(run)
    scored = [
        row_losses(model, engine.open("held.jsonl"), engine.Progress()) for model in (tuned.untuned, tuned)
    ]
    before, after = (each.summed_losses.sum() / each.trained_tokens.sum() for each in scored)
    assert [validated[0], validated[-1]] == [
        (0, pytest.approx(before, abs=1e-4)),
        (2, pytest.approx(after, abs=1e-4)),
    ]


def test_a_conversations_replies_are_one_row_in_one_step(tiny_model):
    run = trained(settings(tiny_model, "per_reply", "output", max_steps=None, epochs=1))
    state = run.state()
    assert (state.workload.rows, state.steps, state.plan.prefix_saving > 0.3) == (9, 2, True)


def sigmoid(value):
    return 1 / (1 + math.exp(-value))


def log_odds(log_prob):
    return log_prob - math.log(1 - math.exp(log_prob))


@pytest.mark.parametrize(
    ("task", "training", "expected"),
    [
        ("dpo", {}, -math.log(sigmoid(0.1 * (2 + 3)))),
        ("ipo", {}, (2 / 4 + 3 / 5 - 1 / 0.2) ** 2),
        ("simpo", {"cpo_alpha": 0.5}, -math.log(sigmoid(2 * (-1 + 2) - 0.5)) + 0.5),
        ("orpo", {}, 1 - 0.1 * math.log(sigmoid(log_odds(-1) - log_odds(-2)))),
        ("kto", {}, (2 - sigmoid(0.1 * (2 - 0.5)) - sigmoid(0.1 * (0.5 + 3))) / 2),
        ("reward_model", {}, -math.log(sigmoid(6))),
    ],
)
def test_each_pair_loss_is_its_papers(task, training, expected):
    """The sides have log-probabilities of -4 and -10, over 4 and 5 tokens. The base gave -6 and -7."""
    import torch

    from soup_tui.engine.training.batching import Item
    from soup_tui.engine.training.soup_yaml import load_config
    from soup_tui.engine.training.tasks.base import SequenceScores

    scores = SequenceScores(*torch.tensor([[-4.0, -10], [4, 5], [-6, -7]]))
    item = Item(samples=(0,), rows=(), lengths=(4, 5), sequences=(None, None), desirable=(True, False))
    result = load_config(config("any", task, **training)).training_task.losses(scores, [item], 0.5)
    assert (result.values.item(), result.margins.item() > 0) == (pytest.approx(expected, rel=1e-5), True)


def weights_of(run):
    import torch
    from safetensors.torch import load_file

    [path] = run.folder.glob("*.safetensors")
    return torch.cat([weight.flatten() for _, weight in sorted(load_file(path).items())])


@pytest.mark.slow
@pytest.mark.parametrize(
    ("case", "rank", "fsdp"),
    [("sft", 0, True), ("dpo", 4, True), ("reward_model", 4, True), ("kto", 4, False)],
)
def test_two_processes_give_the_plain_runs_losses_gradients_and_weights(
    tiny_model, two_devices, case, rank, fsdp
):
    # Plain SGD moves the weights by the gradient itself, where Adam would hide its scale.
    common = {"lora": {"r": rank}, "optimizer": "sgd", "lr": 0.1, "effective_batch_size": 4, "max_steps": 4}
    plain = trained(settings(tiny_model, case, "plain", **PLAIN, **common))
    run = engine.train(settings(tiny_model, case, "two", processes=2, fsdp=fsdp, batch_size=1, **common))
    assert run.wait().phase == "finished", run.log_tail()
    for name in ("loss", "eval_loss", "grad_norm"):
        assert losses(run, name) == pytest.approx(losses(plain, name), rel=1e-3)
    assert (weights_of(run) - weights_of(plain)).abs().max() < 1e-5


@pytest.mark.slow
def test_a_sharded_run_resumes_from_its_shards_and_loads_as_usual(tiny_model, two_devices):
    from transformers import AutoModelForCausalLM

    common = {"lora": {"r": 0}, "lr": 0.001, "max_steps": 40}
    run = engine.train(settings(tiny_model, "sft", "sharded", processes=2, fsdp=True, **common))
    wait_for_step(run, 1)
    run.stop()
    assert run.wait().phase == "stopped", run.log_tail()
    assert [path.name for path in run.last_checkpoint().glob("*.safetensors")] == []
    assert len(list(run.last_checkpoint().glob("shards/*.distcp"))) == 2
    assert engine.resume(run).wait().phase == "finished", run.log_tail()
    plain = trained(settings(tiny_model, "sft", "plain", **common))
    assert losses(run) == pytest.approx(losses(plain), abs=1e-3)
    assert AutoModelForCausalLM.from_pretrained(run.folder).num_parameters() == len(weights_of(plain))
