import pytest

from soup_tui import engine
from tests.recording import record, spiky_run, step
from tests.support import write


@pytest.mark.slow
async def test_one_key_opens_the_rows_behind_a_spike_where_they_can_be_dropped(use, tiny_model):
    spiky_run(tiny_model)
    async with use("math.jsonl") as user:
        await user.press("6", "enter")
        assert "rows of step 20, highest loss first" in user.text
        assert "code question 3?" in user.screen.detail.text
        await user.press("d", "d")
        assert [row.found.row.dropped for row in engine.Run("output").rows(20)] == [True, True]
        await user.press("escape", "u")
        assert "undone in math.jsonl" in user.text
    assert len(engine.open("math.jsonl")) == 10
    assert engine.open("code.jsonl").decisions(3)[0].reason == "loss 9.000 at step 20 of output"


@pytest.mark.slow
async def test_the_cursor_moves_along_the_curve_and_between_spikes(use, tiny_model):
    spiky_run(tiny_model)
    async with use("math.jsonl") as user:
        await user.press("6")
        chart = user.screen.runs.chart
        visited = []
        for key in ("left", "right", "comma", "n", "n", "N", "full_stop", "escape", "n"):
            await user.press(key)
            visited.append(chart.cursor_step)
        assert visited == [40, 40, 39, 20, 30, 20, 21, None, 20]
        assert "gradient norm 12.000" in user.text
        await user.press("f")
        assert "◆ code.jsonl  ▲ math.jsonl" in user.text
        await user.pilot.click(chart, offset=(9, 3))
        assert "loss by source · step 1 " in user.text


@pytest.mark.slow
async def test_the_chart_follows_a_resume_and_a_lost_row_is_not_dropped(use, tiny_model):
    run = spiky_run(tiny_model)
    write([{"text": "Something else."}] * 10, "code.jsonl")
    async with use("math.jsonl") as user:
        await user.press("6", "enter", "d")
        assert "code.jsonl has changed" in user.screen.detail.text
        assert "was not found" in user.toasts[-1]
        await user.press("escape")
        record(run, step(11), first_step=10)
        await user.until(lambda: "step 11/40" in user.text)
        assert "spike" not in user.screen.runs.details.text
    assert len(engine.open("code.jsonl")) == 10
