"""Two small model-written datasets, seeded with faults. docs/app.md lists the faults."""

import shutil
from pathlib import Path

from soup_tui.engine.files import data_folder

NAMES = ("chat", "pairs")
MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"


def install(*, reset: bool = False) -> dict[str, Path]:
    """Copy the datasets to the user's data folder, so that decisions never land in the package."""
    folder = data_folder() / "demo"
    if reset:
        shutil.rmtree(folder / ".soup-tui", ignore_errors=True)
    folder.mkdir(parents=True, exist_ok=True)
    paths = {name: folder / f"{name}.jsonl" for name in NAMES}
    for path in paths.values():
        bundled = Path(__file__).with_name(path.name).read_bytes()
        if not path.exists() or path.read_bytes() != bundled:
            path.write_bytes(bundled)
    return paths
