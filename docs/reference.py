"""Writes reference.md from the declarations of the commands, soup.yaml and the keys."""

import argparse
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from soup_tui.cli.completion import parser_of
from soup_tui.cli.main import COMMANDS
from soup_tui.cli.parser import Parser
from soup_tui.engine.command.catalog import data_verbs
from soup_tui.engine.core.options import parameters
from soup_tui.engine.training.config import Config
from soup_tui.screens.keymap import default_keys
from soup_tui.widgets.keys import spell

PAGE = Path(__file__).with_suffix(".md")
# An option that at least this many commands have is described once, under "Shared options".
_MIN_USES_TO_SHARE = 4


class OptionRow(NamedTuple):
    usage: str
    meaning: str
    # Its first long flag, or a positional's placeholder.
    name: str


def _table_line(cells: Sequence[str]) -> str:
    escaped = (re.sub(r"([|<])", r"\\\1", cell) for cell in cells)
    return f"| {' | '.join(escaped)} |"


def _table(heading: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    return "\n".join(map(_table_line, [heading, ["---"] * len(heading), *rows]))


def _option_table(options: Iterable[OptionRow]) -> str:
    return _table(["Option", "Meaning"], ([option.usage, option.meaning] for option in options))


def _option_row(argument: argparse.Action) -> OptionRow:
    flags = argument.option_strings
    placeholder = str(argument.metavar or "|".join(argument.choices or ()) or argument.dest.upper())
    usage = ", ".join(flags)
    if argument.nargs != 0:
        usage = f"{usage} {placeholder}".strip()
    meaning = (argument.help or "").replace("%%", "%")
    if flags and argument.required:
        meaning += " Required."
    name = next((flag for flag in flags if flag.startswith("--")), placeholder)
    return OptionRow(f"`{usage}`", meaning, name)


def _command_section(parser: Parser, shared: Sequence[OptionRow]) -> Iterator[str]:
    yield f"## {parser.prog}"
    yield (parser.description or "").partition("\n\ncommands:")[0]
    options = [_option_row(argument) for argument in parser.arguments]
    if own := [option for option in options if option not in shared]:
        yield _option_table(own)
    if shared_names := [f"`{option.name}`" for option in options if option in shared]:
        yield f"[Shared](#shared-options): {' '.join(shared_names)}"


def _settings_table() -> str:
    rows = ([f"`{each.name}`", each.show(each.default), each.help] for each in parameters(Config))
    return _table(["Key", "Default", "Meaning"], rows)


def _keys_table() -> str:
    rows = (
        [action, " ".join(f"`{spell(key)}`" for key in keys.split(","))]
        for action, keys in default_keys().items()
    )
    return _table(["Action", "Keys"], rows)


def page() -> str:
    parsers = [parser_of([])]
    parsers += [parser_of([command]) for command in COMMANDS if command != "data"]
    parsers.append(parser_of(["runs", "compare"]))
    parsers += [parser_of(["data", verb]) for verb in data_verbs()]
    uses = Counter(_option_row(argument) for parser in parsers for argument in parser.arguments)
    shared = [option for option, times in uses.items() if times >= _MIN_USES_TO_SHARE]

    parts = ["# Command reference", "`make docs` writes this page from the declarations."]
    for parser in parsers:
        parts += _command_section(parser, shared)
    parts += ["## Shared options", _option_table(shared)]
    parts += ["## soup.yaml", _settings_table()]
    parts += [
        "## Keys",
        "The actions that [the config](app.md#your-own-keys-and-theme) can name.",
        _keys_table(),
    ]
    return "\n\n".join(parts) + "\n"


if __name__ == "__main__":
    PAGE.write_text(page(), "utf-8")
