"""The operations. A module here declares one, under the module's name, and it appears everywhere."""

from importlib import import_module
from pkgutil import iter_modules
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from soup_tui.engine.operation import Operation

# Those whose command has no `data` before it.
TOP_LEVEL = ("build", "expect", "ingest", "migrate", "prune_prompt")
_VERBS = {"ingest_documents": "ingest"}


def verb(name: str) -> str:
    return _VERBS.get(name, name.replace("_", "-"))


def names() -> list[str]:
    return [module.name for module in iter_modules(__path__)]


def load(name: str) -> "Operation[Any]":
    operation: Operation[Any] = getattr(import_module(f"{__name__}.{name}"), name)
    return operation
