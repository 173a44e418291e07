"""An operation that was started from a form is never lost without the user knowing, and nor is the form."""

import threading
from pathlib import Path

import pytest
from textual.events import Key

from soup_tui import engine
from soup_tui.engine.command.catalog import load_operation
from soup_tui.engine.core.errors import SoupError
from tests.support import read, sums, write

pytestmark = pytest.mark.slow


class Gate:
    """Holds an export of the dataset back until it is opened, and then lets it run or fail."""

    def __init__(self, function):
        self._function = function
        self._is_open = threading.Event()
        self._error = None

    def __call__(self, data, options, progress):
        while not self._is_open.wait(0.005):
            progress.update("waiting", 0, 0)
        if self._error:
            raise self._error
        return self._function(data, options, progress)

    def open(self, error=None):
        self._error = error
        self._is_open.set()


@pytest.fixture
def gate(monkeypatch, in_threads):
    export = load_operation("export")
    gate = Gate(export._function)
    monkeypatch.setattr(export, "_function", gate)
    yield gate
    gate.open(SoupError("The test is over."))


async def start_export(user, output="first.jsonl"):
    await user.pilot.press("x")
    user.screen.form.fill({"output": output})
    await user.pilot.press("enter")
    await user.pilot.pause()


async def test_a_second_run_is_refused_and_the_first_goes_on(use, gate):
    async with use(write(sums(3))) as user:
        await start_export(user)
        await start_export(user, "second.jsonl")
        assert "export is still running. Wait for it, or press ctrl+x" in user.text
        gate.open()
        await user.settle()
    assert read("first.jsonl") == sums(3)
    assert not Path("second.jsonl").exists()


async def test_the_refusal_stays_in_sight_after_keys_that_were_typed_ahead(use, gate):
    async with use(write(sums(3))) as user:
        await start_export(user)
        for name in ("x", "down", "up", *"b.jsonl", "enter"):
            user.app.post_message(Key(name, name if len(name) == 1 else None))
        await user.until(lambda: "export is still running" in user.text, seconds=10)
        await user.pilot.pause(0.1)
        assert "export is still running" in user.text


async def test_the_title_shows_the_stage_and_the_key_that_cancels(use, gate):
    async with use(write(sums(3))) as user:
        await start_export(user)
        await user.until(lambda: "waiting…  ctrl+x cancel" in user.text, seconds=10)
        assert "0%" not in user.text
        await user.pilot.press("ctrl+x")
        await user.press("enter")
        assert user.toasts == ["Cancelled export."]
        await user.press("x")
        assert user.screen.form.values["output"] == "first.jsonl"
    assert not Path("first.jsonl").exists()


async def test_quitting_asks_first(use, gate):
    async with use(write(sums(3))) as user:
        await start_export(user)
        await user.pilot.press("q", "ctrl+q")
        assert "Still running: export." in user.text
        await user.pilot.press("escape")
        assert (user.screen.TAB, user.bench.operations.commands) == ("browse", ["export"])
        await user.pilot.press("q", "enter")
        assert user.app.return_code == 0


async def test_it_goes_on_when_another_dataset_is_opened(use, gate):
    async with use(write(sums(3))) as user:
        await start_export(user)
        await user.app.open(engine.open(write(sums(1), "other.jsonl")))
        assert user.bench.operations.commands == ["export"]
        gate.open()
        await user.settle()
    assert read("first.jsonl") == sums(3)


async def test_the_user_is_told_if_a_change_to_the_file_cancels_it(use, gate):
    async with use(write(sums(3))) as user:
        await start_export(user)
        write(sums(5))
        user.bench.poll()
        await user.settle()
        assert "export was cancelled, because the file changed on disk." in user.toasts


@pytest.mark.parametrize("has_left", [False, True])
async def test_a_form_comes_back_with_its_values_and_the_error_until_it_succeeds(use, gate, has_left):
    async with use(write(sums(3))) as user:
        await start_export(user)
        if has_left:
            await user.pilot.press("8")
        gate.open(SoupError("The disk is full."))
        await user.settle()
        if has_left:
            assert (user.screen.TAB, user.toasts) == ("tools", ["The disk is full."])
            user.app.clear_notifications()
            await user.press("x")
        assert "The disk is full." in user.text
        gate.open()
        await user.press("enter", "x")
        assert read("first.jsonl") == sums(3)
        assert user.screen.form.values["output"] != "first.jsonl"


async def test_ctrl_c_names_the_key_that_quits(use):
    async with use(write(sums(1))) as user:
        await user.press("ctrl+c")
        assert user.toasts == ["Press q to quit."]


async def test_the_note_on_followed_decisions_takes_one_line(use):
    engine.open(write(sums(9), "a folder with a long name/and another/data.jsonl")).drop([2], "wrong")
    async with use(write([row | {"n": 1} for row in sums(9)], "new/other.jsonl")) as user:
        assert user.toasts == ["Decisions on …/and another/data.jsonl have followed their rows here."]
