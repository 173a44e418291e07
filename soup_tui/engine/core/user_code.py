"""Loads the user's own Python, which runs with the user's rights."""

import hashlib
import importlib.util
import sys
from functools import cache
from operator import attrgetter
from pathlib import Path
from types import ModuleType
from typing import Any, NamedTuple

from soup_tui.engine.core.errors import InputError, explain


class Loaded(NamedTuple):
    """An object imported from the user's code. `version` is a hash of its module's source."""

    value: Any
    version: str


@cache
def _execute(module: str, path: str, source: bytes) -> ModuleType:
    """Run a module from its source, because Python's import caches would hide a recent edit."""
    spec = importlib.util.spec_from_file_location(module, path)
    assert spec
    loaded = importlib.util.module_from_spec(spec)
    sys.modules[module] = loaded
    exec(compile(source, path, "exec"), vars(loaded))
    return loaded


def load(name: str) -> Loaded:
    """Import the object that `module:name` or `path/file.py:name` refers to.

    The module may be in the current folder.
    """
    _make_importable(Path.cwd())
    module, _, attribute = name.rpartition(":" if ":" in name else ".")
    try:
        loaded, source = _import_file(module) if module.endswith(".py") else _import_module(module)
        return Loaded(attrgetter(attribute)(loaded), hashlib.sha256(source).hexdigest())
    except (Exception, SystemExit) as error:  # Importing runs the user's code.
        raise InputError(f"{name} cannot be imported: {explain(error)}") from error


def _make_importable(folder: Path) -> None:
    # Last, so that a module in the user's folder never shadows an installed one.
    if str(folder) not in sys.path:
        sys.path.append(str(folder))
    importlib.invalidate_caches()


def _import_module(module: str) -> tuple[ModuleType, bytes]:
    spec = importlib.util.find_spec(module)
    if not spec:
        raise InputError(f"there is no module {module} here.")
    path = Path(spec.origin or "")
    source = path.read_bytes() if path.suffix == ".py" else b""
    is_local = source and path.is_relative_to(Path.cwd()) and "site-packages" not in path.parts
    return _execute(module, str(path), source) if is_local else importlib.import_module(module), source


def _import_file(file: str) -> tuple[ModuleType, bytes]:
    path = Path(file).expanduser().resolve()
    source = path.read_bytes()
    _make_importable(path.parent)
    # Under its own name, a file such as json.py would replace the installed module.
    return _execute(f"_user_file_{path.stem}", str(path), source), source


def load_function(name: str) -> Loaded:
    loaded = load(name)
    if not callable(loaded.value):
        raise InputError(f"{name} is not a function; write module:function.")
    return loaded
