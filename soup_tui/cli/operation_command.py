"""Runs any operation as a command, which is derived from the operation's declaration."""

import json
import sys
from argparse import Namespace
from contextlib import redirect_stdout
from pathlib import Path

from soup_tui.cli.parser import CONFIG_FILE, Parser, options_from
from soup_tui.cli.reporting import print_result, run_and_notify
from soup_tui.cli.terminal import is_interactive, note, progress_bar
from soup_tui.engine.command.catalog import load_operation
from soup_tui.engine.command.operation import Operation
from soup_tui.engine.command.traits import YamlOptions
from soup_tui.engine.core.options import parameters, stored_values
from soup_tui.engine.core.progress import Progress
from soup_tui.engine.core.result import Result
from soup_tui.engine.data.dataset import Dataset
from soup_tui.engine.data.reading_notes import reading_notes
from soup_tui.engine.runtime.ray_cluster import ADDRESS, on_ray
from soup_tui.engine.runtime.webhooks import Webhooks
from soup_tui.engine.storage.open_options import OpenOptions


def operation_parser(operation: Operation[Result]) -> Parser:
    parser = Parser(operation.invocation, operation.description)
    parser.add_options(operation.options, positionals=not operation.takes_data)
    if issubclass(operation.options, YamlOptions):
        parser.add_argument(
            "-c", "--config", dest=CONFIG_FILE, metavar="FILE", help="Options in YAML, which flags override."
        )
    parser.add_argument("--json", action="store_true", help="Print the result as one JSON object.")
    if operation.can_detach:
        parser.add_argument(
            "--detach", action="store_true", help="Run in the background; see `soup-tui jobs`."
        )
    parser.add_options(Webhooks)
    parser.add_ray()
    if operation.takes_data:
        parser.add_dataset(operation.traits.input_aliases)
    return parser


def _separate_dataset_paths(operation: Operation[Result], given: Namespace) -> None:
    """Correct the two cases in which argparse cannot tell which words are the dataset's paths."""
    # In `--ray train.jsonl`, the word after the flag is the dataset and not an address.
    if given.ray and not ADDRESS.fullmatch(given.ray) and not given.paths:
        given.paths = [given.ray]
        given.ray = "auto"
    # A positional option follows the dataset's paths, so it was parsed as the last of them.
    paths_needed = 0 if given.input else 1
    for parameter in operation.parameters:
        if parameter.positional and parameter.name not in given and len(given.paths) > paths_needed:
            setattr(given, parameter.name, given.paths.pop())


def _read_config(operation: Operation[Result], given: Namespace) -> dict[str, object]:
    path = vars(given).get(CONFIG_FILE)
    if not path or not issubclass(operation.options, YamlOptions):
        return {}
    from soup_tui.engine.core.yaml_file import read_yaml

    return operation.options.from_yaml(read_yaml(Path(path)))


def _open_dataset(
    operation: Operation[Result], parser: Parser, given: Namespace, configured: object
) -> Dataset:
    """Open the dataset that the arguments name, or else the one that the config file names."""
    names = [*given.paths, *given.input]
    if not names and configured:
        names = [str(name) for name in configured] if isinstance(configured, list) else [str(configured)]
    if not names:
        for parameter in parameters(operation.options):
            value = vars(given).get(parameter.name)
            if parameter.when_bare and value not in (None, parameter.when_bare):
                parser.error(f"name a dataset before {parameter.flag}, which took {value} as its value")
        parser.error("name a dataset")
    # An operation's own option outranks one of the same name for its dataset, as best-of-n's --revision does.
    own = {parameter.name for parameter in parameters(operation.options)}
    for_dataset = Namespace(**{name: value for name, value in vars(given).items() if name not in own})
    return Dataset(names, options_from(for_dataset, OpenOptions))


def _open_screen(data: Dataset, screen: str) -> int:
    from soup_tui.app import SoupApp

    app = SoupApp(data, open_options=data.options, tab=screen)
    app.run()
    return app.return_code or 0


def _print_reading_notes(data: Dataset) -> None:
    with progress_bar() as progress:
        data.unmatched(progress)  # The notes need it, and after a change to the file it takes a scan.
    for text in reading_notes(data):
        note(text)


def run_operation(name: str, arguments: list[str]) -> int:
    operation = load_operation(name)
    parser = operation_parser(operation)
    given = parser.parse(arguments)
    if operation.takes_data:
        _separate_dataset_paths(operation, given)
    webhooks = options_from(given, Webhooks)
    webhooks.check()
    config = _read_config(operation, given)
    configured_dataset = config.pop("input", None)
    options: object = options_from(given, operation.options, config)

    data = None
    if operation.takes_data:
        data = _open_dataset(operation, parser, given, configured_dataset)
        screen = operation.traits.screen
        if screen and not stored_values(options) and not given.json and is_interactive():
            return _open_screen(data, screen)
        _print_reading_notes(data)

    if operation.can_detach and given.detach:
        from soup_tui.engine.command.jobs import detach

        with on_ray(given.ray):
            job = detach(operation, data, options, webhooks)
        print(json.dumps({"job": job.name}) if given.json else job.name)
        note(f"The job has started. `soup-tui jobs show {job.name}` shows its progress.")
        return 0

    def work(progress: Progress) -> Result:
        with redirect_stdout(sys.stderr), on_ray(given.ray):  # Libraries print, and stdout is for results.
            result: Result = operation.run(data, options, progress)
        return result

    return print_result(run_and_notify(operation.command, webhooks, work), as_json=given.json)
