"""`soup-tui data VERB`: every operation's command, derived from its declaration."""

import json
from collections.abc import Callable
from functools import partial
from pathlib import Path

from soup_tui.cli.parser import Parser, listing, options_from
from soup_tui.cli.terminal import is_interactive, note, progress_bar, show
from soup_tui.engine import operations
from soup_tui.engine.data.dataset import Dataset
from soup_tui.engine.data.open_options import OpenOptions
from soup_tui.engine.errors import InputError, explain, suggestion
from soup_tui.engine.net.webhooks import Webhooks
from soup_tui.engine.result import Result
from soup_tui.engine.work.progress import Progress


def main(arguments: list[str]) -> int:
    verbs = {operations.verb(name): name for name in operations.names()}
    for words in (2, 1):  # `canary insert` is the operation canary_insert.
        if len(arguments) >= words and (verb := "-".join(arguments[:words])) in verbs:
            return run(verbs[verb], arguments[words:])
    if arguments and not arguments[0].startswith("-"):
        raise InputError(f"There is no command `data {arguments[0]}`{suggestion(arguments[0], verbs)}")
    summaries = {
        verb: operations.load(name).summary
        for verb, name in verbs.items()
        if name not in operations.TOP_LEVEL
    }
    parser = Parser("soup-tui data", listing("verbs", summaries), usage="soup-tui data VERB PATH [options]")
    parser.parse_args(arguments)
    parser.print_help()
    return InputError.exit_code


def run(name: str, arguments: list[str]) -> int:
    operation = operations.load(name)
    parser = Parser(operation.invocation, operation.description)
    parser.add_options(operation.options, positionals=not operation.takes_data)
    if hasattr(operation.options, "from_yaml"):
        parser.add_argument(
            "-c", "--config", dest="yaml", metavar="FILE", help="Options in YAML, which flags override."
        )
    parser.add_argument("--json", action="store_true", help="Print the result as one JSON object.")
    if operation.can_detach:
        parser.add_argument("--detach", action="store_true", help="Return at once; see `soup-tui jobs`.")
    parser.add_options(Webhooks)
    if operation.takes_data:
        parser.add_dataset(getattr(operation.options, "INPUT_FLAGS", ()))
    given = parser.parse_intermixed_args(arguments)
    (hooks := options_from(given, Webhooks)).check()
    stored = {}
    if getattr(given, "yaml", None):
        from soup_tui.engine.yaml_file import read_yaml

        stored = operation.options.from_yaml(read_yaml(Path(given.yaml)))
    for last in (each.name for each in operation.parameters if each.positional and operation.takes_data):
        if last not in given and given.paths[1 - len(given.input[:1]) :]:  # It follows the dataset's paths.
            setattr(given, last, given.paths.pop())
    listed = stored.pop("input", None) or []
    options, data = options_from(given, operation.options, stored), None
    if operation.takes_data:
        if not (
            names := [*given.paths, *given.input]
            or list(map(str, listed if isinstance(listed, list) else [listed]))
        ):
            parser.error("name a dataset")
        data = Dataset(names, options_from(given, OpenOptions))
        if operation.name == "review" and options.sample is None and not given.json and is_interactive():
            from soup_tui.app import SoupApp

            (app := SoupApp(data, open_options=data.options, tab="review")).run()
            return app.return_code or 0
        with progress_bar() as progress:
            data.curation.refresh(progress)
        for text in data.notes():
            note(text)
    if getattr(given, "detach", False):
        from soup_tui.engine.work.detached import detach

        name = detach(operation, data, options, hooks).name
        print(json.dumps({"job": name}) if given.json else name)
        note(f"It has started; `soup-tui jobs show {name}` says how it is going.")
        return 0
    return report(
        announced(operation.command, hooks, partial(operation.run, data, options)), as_json=given.json
    )


def post(hooks: Webhooks, text: str) -> None:
    for fault in hooks.post(text):
        note(fault)


def announced(title: str, hooks: Webhooks, work: Callable[[Progress], Result]) -> Result:
    """Do the work under a progress bar, and tell the webhooks how it ended."""
    try:
        with progress_bar() as progress:
            result = work(progress)
    except Exception as error:
        post(hooks, f"{title} failed: {explain(error)}")
        raise
    post(hooks, f"{title} {'failed' if result.exit_code else 'finished'}: {result.summary}")
    return result


def report(result: Result, *, as_json: bool) -> int:
    if as_json:
        print(json.dumps(result.to_json()))
    else:
        from soup_tui.display.report import show_result

        show(show_result(result))
    return result.exit_code
