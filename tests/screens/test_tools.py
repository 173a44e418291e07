import pytest

from soup_tui.engine import operations
from tests.support import chat, sums, write


async def test_a_tool_runs_from_its_generated_form(use):
    async with use(write([*sums(3), chat("Q")])) as user:
        await user.press("7", "G")
        await user.matches_snapshot("tools")
        await user.press("enter", "down")
        await user.enter("2")
        assert "must be a number from 0 to 1" in user.text
        await user.press("backspace", "enter")
        assert "Usable: 3 of 4 rows." in user.text


@pytest.mark.parametrize("name", operations.names())
async def test_every_operation_has_a_form(use, name):
    async with use(write(sums(1))) as user:
        user.screen.action_operate(name)
        await user.settle()
        assert list(user.screen.form.fields) == [each.name for each in operations.load(name).parameters]
