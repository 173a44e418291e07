"""The operations. A module here declares one, under the module's name, and it appears everywhere."""

from importlib import import_module
from pathlib import Path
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


def verbs() -> dict[str, str]:
    """The name of the operation behind each word that may follow `data`."""
    return {verb(name): name for name in names() if name not in TOP_LEVEL}


def named_by(words: list[str]) -> tuple[str, list[str]] | None:
    """The operation that these words begin with, and the other words. `canary insert` is canary_insert."""
    known = {verb(name): name for name in TOP_LEVEL} | verbs()
    found = (
        (known.get("-".join(words[:length])), words[length:]) for length in (2, 1) if len(words) >= length
    )
    return next(((name, rest) for name, rest in found if name), None)


def summary(name: str) -> str:
    """The first line of its docstring, read without importing it, as all of them would take a second."""
    source = Path(__file__).with_name(f"{name}.py").read_text("utf-8")
    return source.partition("\n@Operation\n")[2].split('"""')[1].partition("\n")[0]
