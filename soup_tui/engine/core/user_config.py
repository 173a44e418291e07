"""The user's config file, which holds the app's theme and keymap and the saved LLM providers."""

from typing import Any

from soup_tui.engine.core.errors import InputError, require_known_version, suggestion
from soup_tui.engine.core.files import config_file

VERSION = 1
_SETTINGS = ("version", "theme", "keys", "providers")


def read_config() -> dict[str, Any]:
    """The file's settings, or none if there is no file. Whatever uses a setting checks its value."""
    path = config_file()
    if not path.is_file():
        return {}
    from soup_tui.engine.core.yaml_file import read_yaml

    config = read_yaml(path, may_be_empty=True)
    version = config.get("version", VERSION)
    if not isinstance(version, int):
        raise InputError(f"In {path}, version must be a whole number, such as {VERSION}.")
    require_known_version(path, version, VERSION)
    for name in config:
        if name not in _SETTINGS:
            raise InputError(f"{path} has no setting {name}{suggestion(str(name), _SETTINGS)}")
    return config
