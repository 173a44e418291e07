import json
from pathlib import Path

import pytest
from textual.events import Key

from soup_tui.engine.command.catalog import load_operation, operation_names
from tests.servers import example_about
from tests.support import chat, read, sums, write


async def fill(user, tool, **values):
    await user.press("8", "slash")
    await user.enter(tool)
    await user.press("enter")
    user.screen.form.fill(values)
    await user.press("enter")


async def test_a_tool_runs_from_its_generated_form(use):
    async with use(write([*sums(3), chat("Q")])) as user:
        await user.press("8", "G", "k")
        await user.matches_snapshot("tools")
        await user.press("enter", "down")
        await user.enter("2")
        assert "must be a number from 0 to 1" in user.text
        await user.press("backspace", "enter")
        assert "Usable: 3 of 4 rows." in user.text


@pytest.mark.parametrize(
    "name", [name for name in operation_names() if not load_operation(name).traits.app_action]
)
async def test_every_operation_has_a_form(use, name):
    async with use(write(sums(1))) as user:
        user.screen.action_operate(name)
        await user.settle()
        assert list(user.screen.form.fields) == [each.name for each in load_operation(name).parameters]


@pytest.mark.slow
async def test_a_generation_is_tried_then_detached_then_opened(use, chats, serve):
    recipe = json.dumps({"template": "Prompt {variant}", "axes": {"a": ["t"], "b": ["u"]}})
    async with use(chats) as user:
        await fill(
            user,
            "generate",
            recipe=recipe,
            count=20,
            **(server := serve(example_about)).options(api_key="sk-1"),
        )
        assert "3 rows took 45 tokens" in user.text
        assert "sk-1" not in user.bench.command
        await user.press("enter")
        await user.until(lambda: "· finished" in user.text)
        assert len(server.asked) == 20
        await user.press("enter")
        await user.until(lambda: user.screen.TAB == "browse" and "generated.jsonl" in user.text)


@pytest.mark.slow
async def test_what_was_done_in_the_app_runs_as_a_pipeline(use):
    write([*sums(3), *sums(2)])
    async with use("data.jsonl") as user:
        await user.press("down", "down", "d", "5", "a", "8", "p", "enter", "escape")
        assert "kind: dedup" in Path("curation.yaml").read_text()
        await fill(user, "recipe", file="curation.yaml", execute=True, output="out")
        await user.until(lambda: "· finished" in user.text)
        await user.matches_snapshot("pipeline")
        assert read("out/curated.jsonl") == sums(2)


async def test_a_tool_with_no_options_is_described_and_runs(use):
    async with use(write(sums(1))) as user:
        await user.press("8", "slash", *"decisions-unlink", "enter")
        assert "soup-tui data decisions-unlink" in user.text
        await user.press("enter", "down", "enter")
        await user.until(lambda: "No decision on data.jsonl" in user.text)


async def test_editing_keys_keep_their_order_among_keys_that_are_typed_ahead(use):
    async with use(write(sums(1))) as user:
        user.screen.operate("evaluate", {"run": "old"})
        await user.settle()
        user.screen.form.focus_field("run")
        await user.settle()
        for name in ("end", "ctrl+u", "r", "u", "x", "backspace", "n"):
            user.app.post_message(Key(name, name if len(name) == 1 else None))
        await user.press("b")
        assert user.screen.form.values["run"] == "runb"


async def test_keys_that_are_typed_ahead_of_a_tab_reach_their_own_fields(use):
    async with use(write(sums(1))) as user:
        user.screen.operate("select", {})
        await user.settle()
        first, second, *_ = user.screen.form.fields
        user.screen.form.focus_field(first)
        await user.settle()
        for name in ("5", "tab", "7"):
            user.app.post_message(Key(name, name if len(name) == 1 else None))
        await user.press("0")
        assert (user.screen.form.values[first], user.screen.form.values[second]) == ("5", "70")
