"""Reads the user's theme and keymap from the config file, which docs/app.md describes."""

from collections.abc import Mapping
from functools import cache
from pathlib import Path
from typing import NamedTuple

from soup_tui.engine.core.errors import InputError
from soup_tui.engine.core.files import config_file
from soup_tui.engine.core.user_config import read_config

# The actions whose documented name in the config differs from their label in the key bar.
_CONFIG_NAMES = {"keep both": "spare", "submit": "go", "confirm": "go ahead", "change": "all matches"}


class Preferences(NamedTuple):
    """The settings in the user's config. `keys` maps an action's config name to comma-separated keys."""

    theme: str | None = None
    keys: Mapping[str, str] = {}


def config_name(label: object) -> str:
    """Return the name that an action has in the config, from its label or any spelling of that name."""
    name = str(label).lower().replace("_", " ").replace("-", " ")
    return _CONFIG_NAMES.get(name, name)


@cache
def preferences() -> Preferences:
    """Read and validate the user's config, once."""
    config = read_config()
    theme = str(config["theme"]) if config.get("theme") else None
    return Preferences(theme, _parse_keymap(config.get("keys") or {}, config_file()))


def _parse_keymap(keymap: object, path: Path) -> dict[str, str]:
    if not isinstance(keymap, dict):
        raise InputError(f"In {path}, keys must map each action to its keys, as in `drop: x`.")
    parsed = {}
    for label, keys in keymap.items():
        if keys in (None, "", []):
            raise InputError(f"In {path}, {label} has no key. Give it one, or remove the line.")
        names = keys if isinstance(keys, list) else str(keys).split(",")
        parsed[config_name(label)] = ",".join(str(name).strip() for name in names)
    return parsed
