"""`soup-tui data VERB`: every operation's command, derived from its declaration."""

import json
from pathlib import Path
from typing import Any

from soup_tui.cli.parser import Parser, listing, options_from
from soup_tui.cli.terminal import note, progress_bar, show
from soup_tui.display.report import show_result
from soup_tui.engine import operations
from soup_tui.engine.data.dataset import Dataset
from soup_tui.engine.data.open_options import OpenOptions
from soup_tui.engine.errors import InputError, suggestion
from soup_tui.engine.operation import Operation

GATE_FAILED = 2


def main(arguments: list[str]) -> int:
    verbs = {name.replace("_", "-"): name for name in operations.names()}
    if arguments and arguments[0] in verbs:
        return _run(operations.load(verbs[arguments[0]]), arguments[1:])
    if arguments and not arguments[0].startswith("-"):
        raise InputError(f"There is no command `data {arguments[0]}`{suggestion(arguments[0], verbs)}")
    summaries = {verb: operations.load(name).summary for verb, name in verbs.items()}
    parser = Parser("soup-tui data", listing("verbs", summaries), usage="soup-tui data VERB PATH [options]")
    parser.parse_args(arguments)
    parser.print_help()
    return InputError.exit_code


def _run(operation: Operation[Any, Any], arguments: list[str]) -> int:
    parser = Parser(f"soup-tui data {operation.command}", operation.description)
    parser.add_argument("path", nargs="?", metavar="PATH", help="The dataset.")
    parser.add_options(operation.options)
    parser.add_options(OpenOptions)
    parser.add_argument("--input", metavar="PATH", help="The dataset, as a flag.")
    parser.add_argument("--json", action="store_true", help="Print the result as one JSON object.")
    given = parser.parse_args(arguments)
    if (given.path is None) == (given.input is None):
        parser.error("name one dataset")
    options = options_from(given, operation.options)
    data = Dataset(Path(given.path or given.input or "").expanduser(), options_from(given, OpenOptions))
    with progress_bar() as progress:
        data.load(progress)
    note(data.view_note())
    with progress_bar() as progress:
        result = operation.run(data, options, progress)
    if given.json:
        print(json.dumps(result.to_json()))
    else:
        show(show_result(result))
    return 0 if result.passed else GATE_FAILED
