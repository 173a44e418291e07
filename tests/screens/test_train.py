import shutil
from pathlib import Path

import pytest

from soup_tui import engine
from soup_tui.engine.data.columns import load_cell
from soup_tui.engine.training.runs.registry import register_run
from soup_tui.engine.training.soup_yaml import load_config
from tests.support import CASES, SMOLLM2, chat, sums, write
from tests.training import config, trained


@pytest.mark.slow
async def test_a_run_started_from_the_form_outlives_the_app(use, tiny_model):
    async with use(path := write(sums(12)), base=tiny_model) as user:
        await user.press("d", "6")
        user.screen.form.focus_field("training.max_steps")
        await user.press("3", "ctrl+s")
    [run] = engine.runs()
    assert run.is_alive()
    async with use(path) as user:
        await user.press("6")
        await user.until(lambda: "finished" in user.text)
        assert all(text in user.text for text in ("step 3/3", "tokens/s", "step 3  loss"))
        assert "1 dropped" in user.screen.runs.details.text
    assert Path("output/adapter_model.safetensors").exists()


def stored_run(name):
    run = engine.Run(shutil.copytree(CASES.with_name("stored") / "run-1", name))
    run.state_file.write_text(run.state_file.read_text().replace('"name": "output"', f'"name": "{name}"'))
    register_run(run)
    return run


@pytest.mark.slow
async def test_the_cursor_follows_only_a_run_that_was_started_here(use, monkeypatch):
    stored_run("first")
    monkeypatch.setattr(engine, "train", lambda _: stored_run("mine"))
    async with use(write(sums(3)), base="any") as user:
        await user.press("6")
        runs = user.screen.runs
        stored_run("elsewhere")
        user.screen.on_screen_resume()
        await user.until(lambda: len(runs.runs) == 2)
        assert [each.state.name for each in runs.runs] == ["elsewhere", "first"]
        assert runs.selected.state.name == "first"
        await user.press("e", "ctrl+s")
        await user.until(lambda: runs.selected.state.name == "mine", seconds=10)


async def test_runs_share_a_chart(use):
    for name, scale in (("first", "1"), ("second", "0.")):
        run = stored_run(name)
        run.metrics_file.write_text(
            run.metrics_file.read_text().replace('loss":1.', f'loss":{scale.rstrip(".")}.')
        )
    async with use(write(sums(3))) as user:
        await user.press("6", "space", "j")
        assert "▲ second  ◆ first" in user.text
        await user.matches_snapshot("train")


@pytest.mark.slow
async def test_the_yaml_follows_the_form_and_a_dry_run_shows_what_would_spoil_the_run(use, tiny_model):
    async with use(write([chat("Q", "long " * 30)] * 3), base=SMOLLM2) as user:
        await user.press("6")
        user.screen.form.focus_field("data.max_length")
        await user.press("6", "4")
        assert "max_length: 64" in user.screen.settings.yaml.text
        await user.matches_snapshot("train-settings")
        user.screen.form.fields["base"].value = tiny_model
        await user.press("escape", "d")
        assert "Training is blocked" in user.screen.settings.preflight.text


async def test_the_form_shows_the_defaults_of_its_task(use):
    async with use(write(sums(3))) as user:
        await user.press("6")
        for rank in (16, 0):
            user.screen.form.fields["training.lora.r"].value = str(rank)
            expected = load_config(
                {"base": "any", "data": {"train": "any"}, "training": {"lora": {"r": rank}}}
            )
            await user.until(lambda: f" {expected.hyperparameters.lr:g} " in user.text, seconds=5)  # noqa: B023


async def test_a_bad_setting_is_explained_and_starts_nothing(use):
    async with use(write(sums(3))) as user:
        await user.press("6", "s")
        assert user.toasts == ["Name the model to tune as base."]
        await user.pilot.press(*"any")
        user.screen.form.focus_field("training.lr")
        await user.press("x", "ctrl+s")
        assert "training.lr must be a number" in user.toasts[-1]
    assert engine.runs() == []


async def test_the_form_shares_its_settings_with_masks_and_writes_them(use):
    async with use(write(sums(3)), base="any", **{"training.report_to": ["wandb", "mlflow"]}) as user:
        await user.press("6")
        user.screen.form.focus_field("data.max_length")
        await user.press("9", "9", "escape", "w", "enter")
        assert user.bench.mask_settings.max_length == 99
    assert load_config(Path("soup.yaml")).mask_settings.max_length == 99
    assert load_config(Path("soup.yaml")).training.report_to == ("wandb", "mlflow")


@pytest.mark.slow
async def test_a_run_answers_prompts_and_points_back_at_its_rows(use, tiny_model):
    path = write([*(chat(f"What is {n}?", "It is") for n in range(12)), chat("Odd?", "zq#vx!!")])
    trained(config(tiny_model, max_steps=30, lora={"r": 0}))
    async with use(path) as user:
        await user.press("6", "p")
        await user.enter("Why?")
        await user.until(lambda: all(len(side.entries) == 2 for side in user.screen.chat.sides))
        base, tuned = (side.turns[-1].text for side in user.screen.chat.sides)
        assert (tuned, base != tuned) == ("It is", True)
        assert "never stopped" not in user.screen.panes[1].text
        await user.press("escape", "L", "enter", "escape", "4", "Q", "G", "enter")
        assert user.bench.row.number == 13
        await user.press("1")
        loss = load_cell(user.bench.data, "loss", 12).value
        assert f"{loss:.2f}  Odd?" in user.text
        await user.press("3", "L", "j", "enter")
        heat = [token.loss for token in user.screen.detail.tokens if token.status == "trained"]
        assert abs(sum(heat) / len(heat) - loss) < 1e-3
