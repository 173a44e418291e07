import threading

import pytest

from soup_tui.engine.data.row import example_of
from soup_tui.screens.dialogs.chat import ChatDialog
from tests.servers import Raw

TOOL = {"type": "function", "function": {"name": "get_weather", "parameters": {"type": "object"}}}
CALL = {"id": "x1", "function": {"name": "get_weather", "arguments": '{"city": "Oslo"}'}}
ROW = {
    "messages": [
        {"role": "system", "content": "Be [b]brief[/b]."},
        {"role": "user", "content": "Weather?"},
        {"role": "assistant", "content": "Cold."},
    ],
    "tools": [TOOL],
}


def answer(asked):
    """The model "caller" looks up the weather, and any other never stops."""
    if asked.body["model"] != "caller":
        return f"{asked.body['model']} on {asked.text}", "length"
    if asked.text == "Weather?":
        return Raw(200, {"choices": [{"message": {"tool_calls": [CALL]}}]})
    return f"It is {asked.text}."


async def open_chat(user, server, start=None):
    await user.app.push_screen(dialog := ChatDialog(f"{server.url}/talker", f"{server.url}/caller", start))
    await replied(user, dialog)
    return dialog


async def replied(user, dialog):
    await user.pilot.pause()
    await user.until(lambda: not dialog.background.busy)


def last_request(server, model):
    return [asked.body for asked in server.asked if asked.body["model"] == model][-1]


@pytest.mark.slow
async def test_a_chat_from_a_row_takes_a_tools_result_and_keeps_two_histories(use, chats, serve):
    server = serve(answer)
    example = example_of(ROW)
    async with use(chats) as user:
        dialog = await open_chat(user, server, (example, example.turns[:-1]))
        for text in (
            "Be [b]brief[/b].",
            '→ get_weather {"city": "Oslo"}',
            "never stopped",
            "result of get_weather",
        ):
            assert text in user.text

        await user.enter("3")
        await replied(user, dialog)
        assert "It is 3." in dialog.panes[1].text
        await user.enter("ok")
        await replied(user, dialog)
        talker, caller = (last_request(server, model)["messages"] for model in ("talker", "caller"))
        assert [each["content"] for each in talker[1:]] == ["Weather?", "talker on Weather?", "ok"]
        assert [each["content"] for each in caller[3:]] == ["3", "It is 3.", "ok"]
        assert caller[3]["tool_call_id"] == "x1"

        await user.press("ctrl+r")
        await replied(user, dialog)
        assert last_request(server, "caller")["temperature"] > 0
        await user.press("ctrl+z")
        assert (dialog.field.text, "It is ok." in user.text, "It is 3." in user.text) == ("ok", False, True)
        await user.press("ctrl+l")
        assert ("Weather?" in user.text, "Be [b]brief[/b]." in user.text) == (False, True)


@pytest.mark.slow
async def test_a_chat_is_set_up_stopped_and_survives_a_failure(use, chats, serve):
    release = threading.Event()

    def slow_or_missing(asked):
        if asked.text == "slow":
            release.wait(30)
        return Raw(404, {"error": "unknown"}) if asked.body["model"] == "talker" else answer(asked)

    server = serve(slow_or_missing)
    async with use(chats) as user:
        dialog = await open_chat(user, server)
        await user.enter("hi")
        await replied(user, dialog)
        assert "has no model talker" in dialog.panes[0].text

        await user.press("ctrl+s")
        setup = user.screen
        setup.model_fields[0].value = f"{server.url}/other"
        setup.system.text = "Be kind."
        setup.variables.text = "{"
        await user.press("ctrl+s")
        assert "not valid JSON" in user.text
        setup.variables.text = '{"enable_thinking": false}'
        await user.press("ctrl+s")
        await replied(user, dialog)
        request = last_request(server, "other")
        assert [message["content"] for message in request["messages"]] == ["Be kind.", "hi"]
        assert request["chat_template_kwargs"] == {"enable_thinking": False}

        await user.enter("slow")
        await user.press("escape")
        release.set()
        assert "you stopped it" in dialog.panes[1].text
        await user.press("escape")
        assert user.screen is not dialog
