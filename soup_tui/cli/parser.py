"""argparse, with flags derived from declared options."""

import argparse
from typing import Any, NoReturn, TypeVar

from soup_tui.engine.errors import InputError
from soup_tui.engine.options import build, parameters

T = TypeVar("T")


class Parser(argparse.ArgumentParser):
    def __init__(self, prog: str, description: str, **keywords: Any) -> None:
        formatter = argparse.RawDescriptionHelpFormatter
        super().__init__(
            prog, description=description, formatter_class=formatter, allow_abbrev=False, **keywords
        )

    def error(self, message: str) -> NoReturn:
        raise InputError(f"{message[0].upper()}{message[1:]}; see `{self.prog} --help`.")

    def add_options(self, model: type) -> None:
        for parameter in parameters(model):
            flags = [*filter(None, [parameter.short]), parameter.flag]
            shown = "" if parameter.default is False else parameter.show(parameter.default)
            about = (parameter.about + (f" Default: {shown}." if shown else "")).replace("%", "%%")
            keywords: dict[str, Any]
            if parameter.is_switch:
                keywords = {"action": argparse.BooleanOptionalAction if parameter.default else "store_true"}
            else:
                metavar = "|".join(parameter.choices) or parameter.name.rpartition("_")[2].upper()
                keywords = {"required": parameter.required, "metavar": metavar}
            self.add_argument(*flags, dest=parameter.name, default=argparse.SUPPRESS, help=about, **keywords)


def options_from(given: argparse.Namespace, model: type[T]) -> T:
    names = {parameter.name for parameter in parameters(model)}
    return build(model, {name: value for name, value in vars(given).items() if name in names})


def listing(title: str, entries: dict[str, str]) -> str:
    width = max(map(len, entries)) + 2
    return "\n".join([f"{title}:", *(f"  {name.ljust(width)}{about}" for name, about in entries.items())])
