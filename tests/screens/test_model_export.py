from pathlib import Path

import pytest

from soup_tui.engine.training.runs.registry import register_run

pytestmark = pytest.mark.slow


@pytest.mark.parametrize("screen", ["6", "7"])
async def test_a_run_is_exported_and_its_server_is_offered_for_checking(
    use, classifier_run, inline_models, in_threads, screen
):
    register_run(classifier_run)
    async with use("data.jsonl") as user:
        await user.press(screen, "X", "enter")
        assert "transformers serve run-merged" in user.text
        assert Path("run-merged/model.safetensors").exists()
        await user.press("y")
        assert user.app.clipboard == "transformers serve run-merged"
        await user.press("V")
        assert "localhost:8000" in user.text
        await user.press("escape", "V")
        assert "run-merged" in user.text
