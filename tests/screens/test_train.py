import shutil
from pathlib import Path

from soup_tui import engine
from soup_tui.engine.training.config import load_config
from tests.support import CASES, sums, write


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
        assert "step 3/3" in user.text
        assert "1 dropped" in user.screen.standing.text
    assert Path("output/adapter_model.safetensors").exists()


async def test_a_run_shows_its_loss_curve(use):
    engine.Run(shutil.copytree(CASES.with_name("stored") / "run-1", "output")).register()
    async with use(write(sums(3)), size=(100, 30), base="HuggingFaceTB/SmolLM2-135M-Instruct") as user:
        await user.press("6")
        assert "┤" in user.text
        await user.matches_snapshot("train")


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
    async with use(write(sums(3)), base="any") as user:
        await user.press("6")
        user.screen.form.focus_field("data.max_length")
        await user.press("9", "9", "escape", "w", "enter")
        assert user.bench.mask_settings.max_length == 99
    assert load_config(Path("soup.yaml")).mask_settings.max_length == 99
