import asyncio
import contextlib
import re
import shutil
import time
from functools import partial
from itertools import count
from pathlib import Path
from types import SimpleNamespace

import pytest

from soup_tui import engine
from soup_tui.app import SoupApp
from soup_tui.engine.bundles import bundle_file
from soup_tui.engine.curation import dataset_journal as curation
from soup_tui.engine.training.runs.registry import register_run
from soup_tui.screens.background import BackgroundWork
from tests.evaluation import WORDS, script_replies

SNAPSHOTS = Path(__file__).parents[2] / "snapshots"


class User:
    """Presses keys and waits for what they started, as a person would."""

    def __init__(self, pilot, updating):
        self.pilot = pilot
        self.app = pilot.app
        self._updating = updating

    @property
    def screen(self):
        return self.app.screen

    @property
    def bench(self):
        return self.app.bench

    @property
    def text(self):
        return "\n".join(strip.text for strip in self.screen._compositor.render_strips())

    @property
    def toasts(self):
        return [toast.message for toast in self.app._notifications]

    async def until(self, condition, seconds=120):
        deadline = time.monotonic() + seconds
        while not condition():
            assert time.monotonic() < deadline, self.text
            await asyncio.sleep(0.02)
        await self.pilot.pause()

    @property
    def _is_busy(self):
        return self.bench and (self.bench.background.busy or self.bench.operations.commands)

    async def settle(self):
        await self.pilot.pause()
        while self._is_busy:
            await self.until(lambda: not self._is_busy)

    async def press(self, *keys):
        for key in keys:
            await self.pilot.press(key)
            await self.settle()

    async def enter(self, text):
        await self.pilot.press(*text)
        await self.press("enter")

    async def choose(self, key, entry):
        """Open a menu with this key, and pick the entry that starts with this text."""
        await self.press(key)
        index = next(index for index, name in enumerate(self.screen.names) if name.startswith(entry))
        await self.press(*"j" * index, "enter")

    async def matches_snapshot(self, name):
        for bar in self.screen.query("KeyBar"):
            bar.clear()
        if self.bench:
            self.bench.changed()  # Or a progress bar may linger, behind a dialog too.
        await self.settle()
        picture = self.app.export_screenshot(simplify=True)
        # Without the web font's address, and with ids that do not depend on the content.
        picture = re.sub(
            r"terminal-\d+", "terminal", re.sub(r"\s*@font-face \{.*?\}", "", picture, flags=re.DOTALL)
        )
        path = SNAPSHOTS / f"{name}.svg"
        if self._updating:
            path.write_text(picture, "utf-8")
        same = path.read_text("utf-8") == picture
        assert same, f"{path.name} differs; `make snapshots` accepts this:\n{self.text}"


@pytest.fixture
def use(request, monkeypatch):
    """`async with use(path) as user` runs the app."""
    monkeypatch.setattr(curation, "time", SimpleNamespace(time=count(1_800_000_000, 0.001).__next__))

    @contextlib.asynccontextmanager
    async def run(path, size=(80, 24), **settings):
        app = SoupApp(None if path is None else engine.open(path), settings)
        async with app.run_test(size=size) as pilot:
            user = User(pilot, request.config.getoption("--update-snapshots"))
            await user.settle()
            yield user

    return run


@pytest.fixture
def chats():
    return Path(shutil.copy(bundle_file("chat"), "chat.jsonl"))


@pytest.fixture
def pairs():
    return Path(shutil.copy(bundle_file("pairs"), "pairs.jsonl"))


@pytest.fixture
def in_threads(monkeypatch):
    """Work that would have a child process runs in a thread, where the test's patches hold."""

    def start(self, name, function, arguments, *callbacks, **keywords):
        self.start(name, partial(function, *arguments), *callbacks, **keywords)

    monkeypatch.setattr(BackgroundWork, "start_in_child", start)


@pytest.fixture
def evaluated(classifier_run, monkeypatch, in_threads):
    """An evaluated run, which has learned the tools, and takes plums for birds."""
    register_run(classifier_run)
    script_replies(monkeypatch, tuned={"plum": "bird"}, base=dict.fromkeys(WORDS["tool"], "no idea"))
    engine.evaluate("run", metric="accuracy,f1")
    return classifier_run
