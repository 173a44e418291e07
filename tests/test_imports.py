import subprocess
import sys

import pytest

from tests.support import sums, write


def modules_after(code):
    listing = "print(*{name.partition('.')[0] for name in sys.modules})"
    program = f"import sys\n{code}\n{listing}"
    return set(
        subprocess.run(
            [sys.executable, "-c", program], capture_output=True, text=True, check=True
        ).stdout.split()
    )


def test_importing_the_engine_loads_no_heavy_library():
    assert not modules_after("from soup_tui import engine") & {
        "textual",
        "torch",
        "transformers",
        "numpy",
        "rich",
    }


def test_reading_and_dedup_need_neither_the_interface_nor_a_model():
    write(sums(3))
    loaded = modules_after("from soup_tui import engine\nengine.dedup(engine.open('data.jsonl'))")
    assert not loaded & {"textual", "torch", "transformers"}


@pytest.mark.parametrize(
    "screen", ["browse", "health", "masks", "review", "dedup", "train", "evaluate", "tools"]
)
def test_no_screen_imports_a_model_library(screen):
    assert not modules_after(f"import soup_tui.app, soup_tui.screens.{screen}") & {
        "torch",
        "transformers",
        "trl",
    }
