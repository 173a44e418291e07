"""The dialog that edits a row as a conversation."""

import pytest
from textual import events

from soup_tui import engine
from soup_tui.screens.dialogs.edit import EditDialog
from tests.engine.annotation.test_row_draft import AGENT, call
from tests.engine.formats.test_dialects import message
from tests.support import chat, pair, write


def type_ahead(user, *keys):
    """Send keys at once, as a slow connection does."""
    for name in keys:
        user.app.post_message(events.Key(name, name if len(name) == 1 else None))


async def click(user, text, **options):
    lines = user.text.split("\n")
    y = next(index for index, line in enumerate(lines) if text in line)
    await user.pilot.click(offset=(lines[y].index(text) + 1, y), **options)
    await user.settle()


async def test_turns_are_added_moved_masked_and_deleted(use):
    async with use(path := write([chat("Q", "A", "R", "B", id=7)])) as user:
        await user.press("e", "escape")
        assert "a add  A above  d delete  K up  J down  r role  t train  R think  c call" in user.text
        await user.press("A", "S", "escape", "j", "j", "t")
        assert "3 assistant    (not trained) A" in user.text
        await user.press("j", "d", "a", "T", "escape", "K", "ctrl+s")
    turns = [("system", "S"), ("user", "Q"), ("assistant", "A"), ("user", "T"), ("assistant", "B")]
    messages = [message(*turn) for turn in turns]
    messages[2]["train"] = False
    assert engine.open(path)[0] == {"messages": messages, "id": 7}


async def test_keys_that_are_typed_ahead_reach_their_own_fields(use):
    async with use(path := write([chat("Q", "A")])) as user:
        await user.press("e")
        type_ahead(user, "1", "tab", "2", "escape", "a", "d", "r", "escape", "a", "t", "ctrl+s")
        await user.until(lambda: not isinstance(user.screen, EditDialog))
    assert engine.open(path)[0] == chat("1Q", "2A", "dr", "t")


@pytest.mark.slow
async def test_arguments_must_be_json_and_are_checked_against_the_tool(use):
    async with use(path := write([AGENT])) as user:
        await user.press("e", "tab", "tab", "tab")
        assert "ferry(port: string, seats?: integer)" in user.text
        await user.press("f7", "{", "tab", "ctrl+s")
        assert "This is not valid JSON" in user.text
        assert user.screen.editor.text == "{"
        await user.press("}")
        await user.until(lambda: "'port' is a required property" in user.text)
        await user.press("ctrl+s")
        assert "Press ctrl+s again to save anyway" in user.text
        assert engine.open(path)[0] == AGENT
        await user.press("ctrl+s")
    assert engine.open(path)[0]["messages"][1]["tool_calls"] == [call("ferry", {})]


async def test_an_invalid_field_can_be_given_up(use):
    async with use(write([AGENT])) as user:
        await user.press("e", "tab", "tab", "tab", "x", "escape", "j", "enter", "escape", "escape")
        assert not isinstance(user.screen, EditDialog)
        assert user.bench.row.record == AGENT


async def test_no_number_of_escapes_loses_an_edit(use):
    async with use(path := write([chat("Q", "A")])) as user:
        await user.press("e", "x", *["escape"] * 6)
        assert "unsaved changes" in user.text
        await user.press("j", "enter")
        assert engine.open(path)[0] == chat("xQ", "A")
        await user.press("e", "y", "escape", "escape", "G", "enter")
        assert not isinstance(user.screen, EditDialog)
    assert engine.open(path)[0] == chat("xQ", "A")


async def test_a_pair_is_edited_with_the_mouse(use):
    async with use(path := write([pair("Question", "Better", "Worse")])) as user:
        await user.press("e")
        await click(user, "Worse", times=2)
        await user.press("!")
        await click(user, "Better")
        await click(user, "R think")
        await user.press("H")
        await click(user, "ctrl+s save")
    assert engine.open(path)[0] == {
        "prompt": [message("user", "Question")],
        "chosen": [message("assistant", "Better", reasoning_content="H")],
        "rejected": [message("assistant", "!Worse")],
    }


async def test_edits_carry_over_to_the_json_and_back(use):
    async with use(path := write([{"prompt": "Q", "completion": "A", "label": True}])) as user:
        await user.press("e", "escape", "G", "t", "ctrl+t")
        assert '"label": false' in user.text
        await user.press("down", "end", "left", "left", "?", "ctrl+t")
        assert "1 user         Q?" in user.text
        await user.press("ctrl+s")
    assert engine.open(path)[0] == {"prompt": "Q?", "completion": "A", "label": False}


async def test_a_change_that_is_not_possible_says_why(use):
    async with use(write([chat("Q", "A")])) as user:
        await user.press("e", "escape", "c")
        assert "Only the assistant's turns have tool calls." in user.text


async def test_windows_line_ends_survive(use):
    async with use(path := write([chat("a\r\nb", "A")])) as user:
        await user.press("e", "x", "enter", "ctrl+s")
    assert engine.open(path)[0] == chat("x\r\na\r\nb", "A")


async def test_a_long_conversation_is_edited_although_one_turn_is_too_long(use):
    texts = ["long " * 300_000, *(f"turn {number}" for number in range(2, 501))]
    async with use(path := write([chat(*texts)])) as user:
        await user.press("e", "x")
        assert "too long to edit here" in user.text
        await user.press("shift+tab", "end", "!", "ctrl+s")
    assert engine.open(path)[0] == chat(*texts[:-1], "turn 500!")
