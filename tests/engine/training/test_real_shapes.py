"""Random weights in the shapes of an 8B dense model and of a MoE. On a CPU they are shrunk."""

import re
import shutil
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import pytest

from soup_tui import engine
from tests.support import sums, write
from tests.training import built, config, losses, trained

pytestmark = [pytest.mark.gpu, pytest.mark.slow]


@pytest.fixture(scope="module")
def on_gpu():
    import torch

    return torch.cuda.is_available()


@pytest.fixture(scope="module", params=["dense", "moe"])
def model(request, tmp_path_factory, on_gpu):
    from benchmarks.trainers.random_models import save_random_model

    folder = tmp_path_factory.mktemp(request.param)
    yield save_random_model(request.param, folder, is_tiny=not on_gpu)
    shutil.rmtree(folder)


@pytest.fixture(autouse=True)
def empty_device():
    from soup_tui.engine.training.trainer.batch_runner import free_device_memory

    free_device_memory()


def settings(model, kind, on_gpu, output="output", **training):
    from benchmarks.trainers.random_models import write_rows

    data = {"train": write_rows(kind, 40, is_tiny=not on_gpu)}
    training = {"effective_batch_size": 16, "max_steps": 4, "lr": 1e-3, "processes": 1} | training
    return {"base": model, "data": data, "output": output, "training": training}


def gradient_of(given):
    import torch

    from soup_tui.engine.training.trainer.batch_runner import free_device_memory

    free_device_memory()
    trainer = built(given).trainer
    outcomes, _ = trainer.accumulate_gradients(next(trainer.all_batches()))
    gradient = torch.cat([weight.grad.flatten() for weight in trainer.optimization.parameters])
    return sorted((each.row.row, each.row.loss) for each in outcomes), gradient


def test_shared_prefixes_and_fast_kernels_give_the_gradient_of_plain_rows(model, on_gpu):
    import torch

    plain = {"share_prefixes": False, "batch_size": 1}
    plain_losses, plain_gradient = gradient_of(settings(model, "tools", on_gpu, "plain", **plain))
    row_losses, gradient = gradient_of(settings(model, "tools", on_gpu, torch_compile=on_gpu))
    assert dict(row_losses) == pytest.approx(dict(plain_losses), rel=0.01)
    assert torch.cosine_similarity(gradient, plain_gradient, dim=0) > 0.97


def test_a_run_that_runs_out_of_memory_steps_down_and_learns(model, on_gpu, monkeypatch):
    import torch

    from soup_tui.engine.training.trainer.language_learner import LanguageLearner

    if on_gpu:
        # As if another program took the memory after the plan was made.
        weights = sum(path.stat().st_size for path in Path(model).glob("*.safetensors"))
        torch.cuda.set_per_process_memory_fraction((weights + 6e9) / torch.cuda.mem_get_info()[1])
    else:
        losses_of = LanguageLearner.losses

        def within_limit(learner, samples, items, kl):
            if sum(sum(item.lengths) for item in items) > 200:
                torch.empty(1 << 58, dtype=torch.uint8)
            return losses_of(learner, samples, items, kl)

        monkeypatch.setattr(LanguageLearner, "losses", within_limit)
    try:
        run = trained(settings(model, "chats", on_gpu, torch_compile=on_gpu))
    finally:
        if on_gpu:
            torch.cuda.set_per_process_memory_fraction(1.0)
    assert run.state().phase == "finished"
    assert sum("Memory ran out" in note for note in run.state().notes) == 1
    before, *_, after = losses(run, "eval_loss")
    assert after < before


@pytest.mark.parametrize(
    "training",
    [{"precision": "fp16"}, {"use_liger": True}, {"optimizer": "paged_adamw_8bit"}],
)
def test_what_only_a_gpu_has_trains_like_fp32(tiny_model, on_gpu, training):
    if not on_gpu:
        pytest.skip("Needs a GPU")
    for key, package in (("use_liger", "liger_kernel"), ("optimizer", "bitsandbytes")):
        if key in training and not find_spec(package):
            pytest.skip(f"Needs {package}")
    write(sums(24))
    # In a process of its own, as Liger changes transformers' classes for good.
    run = engine.train(config(tiny_model, processes=1, **training))
    plain = trained(config(tiny_model, processes=1) | {"output": "plain"})
    assert run.wait().phase == "finished", run.log_tail()
    # fp16 skips its first steps, until its loss scale is low enough.
    assert losses(run)[-1] == pytest.approx(losses(plain)[-1], abs=0.5 if "precision" in training else 0.05)


def test_planning_a_run_takes_no_gpu_memory(on_gpu):
    if not on_gpu:
        pytest.skip("Needs a GPU")
    script = (
        "import torch; from soup_tui.engine.training.trainer.hardware import detect_machine;"
        "print(detect_machine().free_memory > 0, torch._C._cuda_hasPrimaryContext(0))"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True).split() == ["True", "False"]


def test_the_gpu_benchmark_runs_on_a_cpu_and_trl_gets_the_same_losses(on_gpu):
    if on_gpu:
        pytest.skip("On a GPU it runs at full size, as python -m benchmarks.gpu")
    root = Path(__file__).parents[3]
    printed = subprocess.check_output([sys.executable, "-m", "benchmarks.gpu"], text=True, cwd=root)
    differences = [float(figure) for figure in re.findall(r"at most (\S+) apart", printed)]
    # A CPU with bf16 instructions trains in bf16, whose rounding shows in the fourth decimal.
    tolerance = 0.0005 if "'precision': 'bf16'" in printed else 0
    assert differences == pytest.approx([0] * 4, abs=tolerance)
