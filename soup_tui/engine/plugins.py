"""Finds what the modules of a package declare, so that adding one is adding a file."""

from importlib import import_module
from pkgutil import iter_modules
from typing import TypeVar

T = TypeVar("T")


def declared(package: str, kind: type[T]) -> list[T]:
    modules = (
        import_module(f"{package}.{each.name}") for each in iter_modules(import_module(package).__path__)
    )
    return list(
        {
            id(value): value
            for module in modules
            for value in vars(module).values()
            if isinstance(value, kind)
        }.values()
    )
