"""Seeded keys, clicks and resizes on every screen. SOUP_TUI_ROUNDS asks for more seeds."""

import os
import random
import re
from pathlib import Path

import pytest

from soup_tui import engine
from soup_tui.engine.core.errors import SoupError
from soup_tui.screens import background, train
from soup_tui.screens.base import TABS
from soup_tui.screens.dialogs.dialog import Dialog
from soup_tui.screens.operation_form import OperationForm
from tests.support import CASES, TRACES, sums, write

pytestmark = pytest.mark.slow

ROUNDS = int(os.environ.get("SOUP_TUI_ROUNDS", "1"))
STEPS = 25
SIZES = [(80, 24), (200, 60), (40, 12), (110, 30), (24, 8)]
TYPED = ["enter", "escape", "tab", "down", "up", "pagedown", "end", "backspace", "left", "right", *"a1-['%é"]
# These leave the app, or start what would outlast the test.
AVOIDED = (
    "app.quit",
    "quit",
    "edit_outside",
    "by_meaning",
    "app.pick_dataset",
    "start",
    "dry_run",
    "chat",
    "help_quit",
)


def emptied():
    engine.open(path := write(sums(3))).drop([1, 2, 3])
    return path


def copied(path):
    Path(path.name).write_bytes(path.read_bytes())
    return path.name


DATASETS = {
    "all dropped": emptied,
    "one row": lambda: write(sums(1)),
    "no format": lambda: write([{"frage": "[/b]\x1b[2J", "zahl": n, "liste": [None]} for n in range(5)]),
    "broken": lambda: write(
        [*(CASES / "b04_nan_and_broken_line.jsonl").read_text().splitlines(), "[]", {"messages": []}]
    ),
    "candidates": lambda: write([{"prompt": "Hi?", "responses": ["A.", "", "C." * 900]}] * 3),
    "traces": lambda: copied(TRACES / "otel_genai.jsonl"),
}


@pytest.mark.parametrize("seed", range(ROUNDS))
@pytest.mark.parametrize("name", [*DATASETS, "chats", "pairs", "evaluated"])
@pytest.mark.usefixtures("hub")  # Random keys may fill in a form that pushes.
async def test_no_keys_crash_any_screen(name, seed, use, request, monkeypatch, tiny_tokenizer):
    path = DATASETS[name]() if name in DATASETS else request.getfixturevalue(name)
    tabs = TABS
    if name == "evaluated":
        path = "data.jsonl"
        tabs = ["evaluate"] * 2
    rng = random.Random(f"{name} {seed}")
    unexpected = []

    def explain(error):
        is_expected = isinstance(error, SoupError | OSError) and not re.match(r"\w+Error: ", str(error))
        if not is_expected:
            unexpected.append(error)
        return str(error)

    def open_form(form, values, real=OperationForm.open):
        operation = form._operation
        is_light = not {each.name for each in operation.parameters} & {
            "provider",
            "device",
            "pull",
            "benchmarks",
        }
        return real(form, values) if is_light and operation.takes_data else None

    monkeypatch.setattr(background, "explain", explain)
    monkeypatch.setattr(OperationForm, "open", open_form)
    monkeypatch.setattr(train.TrainScreen, "action_start", lambda _: None)
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    async with use(
        path, rng.choice(SIZES), **({"base": tiny_tokenizer} if rng.random() < 0.7 else {})
    ) as user:
        user.bench.embedding = {"embed_model": "tfidf"}
        for tab in tabs:
            while len(user.app.screen_stack) > 2:
                await user.app.pop_screen()
            await user.app.action_show(tab)
            await user.settle()
            for _ in range(STEPS):
                bound = user.screen.active_bindings
                screen_keys = [
                    key
                    for key, each in bound.items()
                    if each.binding.id and "app.show" not in each.binding.action
                ]
                key = rng.choice(
                    TYPED
                    if not screen_keys or rng.random() < (0.7 if isinstance(user.screen, Dialog) else 0.2)
                    else screen_keys
                )
                if (chance := rng.random()) < 0.04:
                    await user.pilot.resize_terminal(*rng.choice(SIZES))
                elif chance < 0.1:
                    await user.pilot.click(
                        offset=(
                            rng.randrange(user.app.size.width),
                            rng.randrange(2, user.app.size.height - 1),
                        )
                    )
                elif key not in bound or bound[key].binding.action not in AVOIDED:
                    await user.pilot.press(key)
                if name == "evaluated":  # Its dialogs open only once their work is done.
                    await user.settle()
            assert user.app.is_running
    if unexpected:
        raise unexpected[0]
