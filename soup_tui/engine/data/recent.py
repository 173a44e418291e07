"""The datasets that were opened lately. The list is a cache, so failing to keep it is no error."""

import contextlib
import json
from pathlib import Path

from soup_tui.engine.files import cache_folder, staged

_MOST = 20


def recent_datasets() -> list[str]:
    try:
        return [
            name for name in json.loads((cache_folder() / "recent.json").read_bytes()) if Path(name).exists()
        ]
    except (OSError, ValueError, TypeError):
        return []


def remember_dataset(name: str) -> None:
    names = list(dict.fromkeys([name, *recent_datasets()]))[:_MOST]
    with contextlib.suppress(OSError), staged(cache_folder() / "recent.json") as file:
        file.write(json.dumps(names).encode())
