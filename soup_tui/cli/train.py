"""`soup-tui train`: start a detached run, and follow it."""

import argparse
from functools import partial
from pathlib import Path

from soup_tui.cli.parser import Parser, options_from
from soup_tui.cli.reporting import notify_webhooks, print_result, run_and_notify
from soup_tui.cli.runs import follow, print_outcome
from soup_tui.cli.terminal import note, show
from soup_tui.display.document import line
from soup_tui.engine.runtime.lock import Lock
from soup_tui.engine.runtime.ray_cluster import on_ray
from soup_tui.engine.runtime.webhooks import Webhooks
from soup_tui.engine.training.config import Config
from soup_tui.engine.training.preflight import dry_run
from soup_tui.engine.training.runs.external_launcher import is_under_launcher, train_under_launcher
from soup_tui.engine.training.runs.launch import claim_for_resume, claim_new, spawn
from soup_tui.engine.training.runs.registry import find_run
from soup_tui.engine.training.runs.run import Run
from soup_tui.engine.training.soup_yaml import load_config

# Flags that override keys of the config. A resumed run takes none of them.
_OVERRIDES = {
    "name": "experiment_name",
    "raw": "data.raw",
    "workspace": "data.workspace",
    "processes": "training.processes",
}


def parser() -> Parser:
    command = Parser(
        "soup-tui train",
        "Train on the curated view, as a detached process.\n"
        "Ctrl-C stops the run with a checkpoint. A lost connection does not stop it.",
    )
    command.add_argument("path", nargs="?", metavar="CONFIG", help="The config. Default: soup.yaml.")
    command.add_argument("-c", "--config", help="The config, as a flag.")
    command.add_argument("-n", "--name", help="The run's name.")
    command.add_argument("-o", "--output", help="The run's folder, instead of the config's.")
    command.add_argument(
        "--processes", "--gpus", metavar="N", help="Data-parallel processes. Default: one for each GPU."
    )
    command.add_argument("--raw", action="store_true", default=None, help="Ignore the journal of decisions.")
    command.add_argument("--workspace", help="The folder that holds the journal.")
    command.add_argument("--detach", action="store_true", help="Return at once.")
    command.add_argument("--json", action="store_true", help="Print the outcome as one JSON object.")
    command.add_argument(
        "-y", "--yes", action="store_true", help="Start without asking, which is the default."
    )
    command.add_options(Webhooks)
    mode = command.add_mutually_exclusive_group()
    mode.add_argument(
        "-f",
        "--force",
        action="store_true",
        help="Replace the run in the output folder, once the new one has a model.",
    )
    mode.add_argument(
        "--dry-run", action="store_true", help="Report rows, tokens, steps and memory, without training."
    )
    mode.add_argument(
        "--resume",
        metavar="RUN|auto",
        help="Resume a run from its last checkpoint; auto is the config's output.",
    )
    command.add_ray()
    return command


def _parse(arguments: list[str]) -> argparse.Namespace:
    args = parser().parse_args(arguments)
    if args.path and args.config:
        parser().error("name the config once, as an argument or with --config")
    if args.resume and any(getattr(args, flag) for flag in _OVERRIDES):
        parser().error("a resumed run keeps its settings; remove --name, --raw, --workspace and --processes")
    if is_under_launcher() and (args.detach or args.processes):
        parser().error("torchrun or accelerate manages the processes; remove --detach and --processes")
    return args


def _load_config(args: argparse.Namespace) -> Config:
    keys = _OVERRIDES | {"output": "output"}
    overrides = {key: getattr(args, flag) for flag, key in keys.items() if getattr(args, flag)}
    return load_config(Path(args.path or args.config or "soup.yaml"), overrides)


def _claim(args: argparse.Namespace) -> tuple[Run, Lock]:
    if not args.resume:
        return claim_new(_load_config(args), force=args.force)
    run = Run(_load_config(args).output) if args.resume == "auto" else find_run(args.resume)
    return claim_for_resume(run)


def main(arguments: list[str]) -> int:
    args = _parse(arguments)
    with on_ray(args.ray):
        return _train(args)


def _train(args: argparse.Namespace) -> int:
    webhooks = options_from(args, Webhooks)
    webhooks.check()
    if args.dry_run:
        return print_result(
            run_and_notify("dry run", webhooks, partial(dry_run, _load_config(args))), as_json=args.json
        )
    if is_under_launcher():
        ended = train_under_launcher(partial(_claim, args))
        if ended:
            notify_webhooks(webhooks, ended.webhook_message())
            print_outcome(ended, as_json=args.json)
        return 0
    run = spawn(*_claim(args), webhooks)
    if not args.detach:
        return follow(run, stop_on_interrupt=True, as_json=args.json)
    if args.json:
        print_outcome(run, as_json=True)
    else:
        show([line(str(run.folder))])
        note("The run has started. `soup-tui runs` shows its progress.")
    return 0
