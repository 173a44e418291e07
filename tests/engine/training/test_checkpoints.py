import pytest

from soup_tui import engine
from soup_tui.engine.masking.settings import MaskOptions
from soup_tui.engine.training.runs.process import train_until_it_fits
from soup_tui.engine.training.trained_model import find_model
from tests.support import chat, sums, write
from tests.training import config, losses, ready, trained

pytestmark = pytest.mark.slow


def overfitting(model, **training):
    """The held-out reply only starts like the trained ones, so its loss falls and then rises."""
    write([chat(f"What is {n}?", "It is so, yes.") for n in range(8)])
    write([chat("What is 9?", "It is 18 or 81!")], "held.jsonl")
    return config(
        model, data={"validation": "held.jsonl"}, lora={"r": 0}, max_steps=30, eval_steps=2, **training
    )


def checkpoint_steps(run):
    return sorted(int(path.name.partition("-")[2]) for path in run.checkpoints_folder.glob("checkpoint-*"))


def weights(folder):
    from safetensors.torch import load_file

    return load_file(folder / "model.safetensors")["lm_head.weight"].tolist()


def test_the_best_checkpoint_is_kept_beside_the_last(tiny_model):
    run = trained(overfitting(tiny_model, save_steps=5))
    state = run.state()
    assert state.best_eval_loss == min(losses(run, "eval_loss")[1:]) < losses(run, "eval_loss")[-1]
    assert checkpoint_steps(run) == [state.best_step, 25, 30]
    assert weights(run.folder) == weights(run.last_checkpoint())
    best = run.checkpoints_folder / f"checkpoint-{state.best_step}"
    assert find_model(None, str(best), MaskOptions()).weights == best


def test_early_stopping_ends_the_run_and_saves_the_best_step(tiny_model):
    run = trained(overfitting(tiny_model, early_stopping_patience=2))
    state = run.state()
    assert (state.phase, state.steps) == ("finished", state.best_step + 4)
    assert weights(run.folder) == weights(run.checkpoints_folder / f"checkpoint-{state.best_step}")


def test_reference_log_probabilities_are_computed_once(tiny_model, monkeypatch):
    from soup_tui.engine.training.trainer.language_learner import LanguageLearner
    from tests.training import PAIRS

    scored = []
    log_probs = LanguageLearner._log_probs
    monkeypatch.setattr(
        LanguageLearner, "_log_probs", lambda self, items: scored.extend(items) or log_probs(self, items)
    )
    write(PAIRS[:8])
    run = trained(config(tiny_model, "dpo", {"val_split": 0}, max_steps=None, epochs=3))
    assert (len(scored), losses(run)[0]) == (8, pytest.approx(0.6931, abs=1e-4))


def test_a_run_starts_again_with_the_smaller_plan_that_a_failure_leaves(tiny_model, monkeypatch):
    from dataclasses import replace

    import torch

    from soup_tui.engine.training.trainer import language_learner

    set_up_model = language_learner.set_up_model

    def fail_at_first(config, plan, *others):
        if not plan.gradient_checkpointing:
            torch.empty(1 << 58, dtype=torch.uint8)
        return set_up_model(config, plan, *others)

    monkeypatch.setattr("signal.signal", lambda *_: None)
    monkeypatch.setattr(language_learner, "set_up_model", fail_at_first)
    # The plans that need a restart, with FSDP or in 4bit, are only chosen for GPUs.
    monkeypatch.setattr(
        "soup_tui.engine.training.runs.process.plan_for_restart",
        lambda _config, plan, *_, **__: replace(plan, gradient_checkpointing=True),
    )
    write(sums(8))
    run, *_, lock = ready(config(tiny_model, max_steps=2))
    with lock:
        assert train_until_it_fits(run)
    assert (run.state().phase, run.state().plan.gradient_checkpointing) == ("finished", True)


def test_a_stored_full_fine_tune_opens_with_the_adapter_defaults_of_its_release(tiny_model):
    write(sums(8))
    run, *_, lock = ready(config(tiny_model, lora={"r": 0}))
    lock.close()
    run.config_file.write_text(run.config_file.read_text().replace("alpha: 32", "alpha: 16"))
    assert engine.Run(run.folder).config().training.lora.r == 0
