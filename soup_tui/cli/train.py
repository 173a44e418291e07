"""`soup-tui train`: start a detached run, and follow it."""

import tempfile
from pathlib import Path

from soup_tui.cli.parser import Parser
from soup_tui.cli.runs import follow
from soup_tui.cli.terminal import note, progress_bar, show
from soup_tui.display.document import line
from soup_tui.engine.training.config import Config, load_config
from soup_tui.engine.training.launch import open_data, resume, train
from soup_tui.engine.training.run import Run


def main(arguments: list[str]) -> int:
    parser = Parser(
        "soup-tui train",
        "Train a LoRA adapter on the curated view, as a detached process.\n"
        "Ctrl-C stops the run with a checkpoint. A lost connection does not stop it.",
    )
    parser.add_argument("path", nargs="?", metavar="CONFIG", help="The config. Default: soup.yaml.")
    parser.add_argument("-c", "--config", help="The config, as a flag.")
    parser.add_argument("-n", "--name", help="The run's name.")
    parser.add_argument("-o", "--output", help="The run's folder, instead of the config's.")
    parser.add_argument("--raw", action="store_true", default=None, help="Ignore the journal of decisions.")
    parser.add_argument("--workspace", help="The folder that holds the journal.")
    parser.add_argument("--detach", action="store_true", help="Return at once.")
    parser.add_argument(
        "-y", "--yes", action="store_true", help="Start without asking, which is the default."
    )
    how = parser.add_mutually_exclusive_group()
    how.add_argument("-f", "--force", action="store_true", help="Replace the run in the output folder.")
    how.add_argument("--dry-run", action="store_true", help="Mask the data and report, without training.")
    how.add_argument("--resume", metavar="FOLDER|auto", help="Go on with a run; auto is the config's output.")
    given = parser.parse_args(arguments)
    if given.path and given.config:
        parser.error("name one config")
    if given.resume and (given.name or given.raw or given.workspace):
        parser.error("a resumed run keeps its name and its data")

    def config() -> Config:
        flags = {
            "experiment_name": given.name,
            "output": given.output,
            "data.raw": given.raw,
            "data.workspace": given.workspace,
        }
        path = Path(given.path or given.config or "soup.yaml")
        return load_config(path, {name: value for name, value in flags.items() if value is not None})

    if given.dry_run:
        return _dry_run(config())
    if given.resume:
        run = resume(Run(config().output if given.resume == "auto" else given.resume))
    else:
        run = train(config(), force=given.force)
    if not given.detach:
        return follow(run, stop_on_interrupt=True)
    show([line(str(run.folder))])
    note("The run has started; `soup-tui runs` shows how it is going.")
    return 0


def _dry_run(config: Config) -> int:
    from soup_tui.engine.training.tokens import prepare

    with tempfile.TemporaryDirectory() as folder, progress_bar() as progress:
        prepared = prepare(open_data(config), config, Path(folder), progress)
    show([line(text) for text in prepared.notes])
    return 0
