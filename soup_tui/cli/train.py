"""`soup-tui train`: start a detached run, and follow it."""

import argparse
import os
import time
from functools import partial
from pathlib import Path

from soup_tui.cli.parser import Parser, options_from
from soup_tui.cli.reporting import notify_webhooks, print_result, run_and_notify
from soup_tui.cli.runs import follow, print_outcome
from soup_tui.cli.slurm import add_slurm_flags, run_task_workers, slurm_overrides
from soup_tui.cli.terminal import note, show
from soup_tui.display.document import line
from soup_tui.engine.core.options import stored_values
from soup_tui.engine.runtime import slurm
from soup_tui.engine.runtime.lock import Lock
from soup_tui.engine.runtime.ray_cluster import on_ray
from soup_tui.engine.runtime.signals import defer_stop_signals, on_stop_signal
from soup_tui.engine.runtime.slurm_step import current_task
from soup_tui.engine.runtime.webhooks import Webhooks
from soup_tui.engine.training.config import Config
from soup_tui.engine.training.preflight import dry_run
from soup_tui.engine.training.runs.external_launcher import is_under_launcher, train_under_launcher
from soup_tui.engine.training.runs.in_job import claim_new_or_continue, wait_for_submitter
from soup_tui.engine.training.runs.launch import (
    AlreadyFinishedError,
    claim_for_resume,
    claim_new,
    resume,
    spawn,
    start_new,
)
from soup_tui.engine.training.runs.registry import find_run
from soup_tui.engine.training.runs.run import Run
from soup_tui.engine.training.runs.slurm_dry_run import slurm_dry_run
from soup_tui.engine.training.runs.submit import with_overrides
from soup_tui.engine.training.runs.time_limit import should_requeue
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
    add_slurm_flags(command)
    return command


def _parse(arguments: list[str]) -> argparse.Namespace:
    args = parser().parse_args(arguments)
    if args.path and args.config:
        parser().error("name the config once, as an argument or with --config")
    if args.resume and any(getattr(args, flag) for flag in _OVERRIDES):
        parser().error("a resumed run keeps its settings; remove --name, --raw, --workspace and --processes")
    if is_under_launcher() and args.processes not in (None, os.environ["WORLD_SIZE"]):
        parser().error("torchrun or accelerate manages the processes; remove --processes")
    if (is_under_launcher() or current_task()) and (args.detach or args.slurm):
        parser().error("torchrun, accelerate or srun manages the processes; remove --detach and --slurm")
    slurm_overrides(args)
    return args


def _load_config(args: argparse.Namespace) -> Config:
    keys = _OVERRIDES | {"output": "output"}
    overrides = {key: getattr(args, flag) for flag, key in keys.items() if getattr(args, flag)}
    return load_config(Path(args.path or args.config or "soup.yaml"), overrides)


def _run_to_resume(args: argparse.Namespace) -> Run:
    return Run(_load_config(args).output) if args.resume == "auto" else find_run(args.resume)


def _claim(args: argparse.Namespace) -> tuple[Run, Lock]:
    """Claim the run for the processes that a launcher or a Slurm job has started."""
    if not slurm.current_job():
        if args.resume:
            return claim_for_resume(_run_to_resume(args))
        return claim_new(_load_config(args), force=args.force)
    run = _run_to_resume(args) if args.resume else None
    # A job's script may say --resume auto from its first submission on.
    if run and run.state_file.exists():
        wait_for_submitter(run)
        return claim_for_resume(run)
    return claim_new_or_continue(_load_config(args), force=args.force)


def _start(args: argparse.Namespace, webhooks: Webhooks) -> Run:
    """Start the run's process on this machine, or submit it."""
    if slurm.current_job() and not args.slurm:
        return spawn(*_claim(args), webhooks)
    overrides = slurm_overrides(args)
    if not args.resume:
        submission = overrides if args.slurm else False
        return start_new(_load_config(args), force=args.force, slurm=submission, webhooks=webhooks)
    if args.slurm and args.resume == "auto":
        overrides = stored_values(_load_config(args).slurm) | overrides
    return resume(_run_to_resume(args), slurm=overrides if args.slurm else args.slurm, webhooks=webhooks)


def main(arguments: list[str]) -> int:
    args = _parse(arguments)
    webhooks = options_from(args, Webhooks)
    webhooks.check()
    with on_ray(args.ray):
        if args.dry_run:
            return _dry_run(args, webhooks)
        if slurm.current_job() and not args.slurm:
            return _train_in_job(args, arguments, webhooks)
        if is_under_launcher():
            _train_under_launcher(args, webhooks)
            return 0
        run = _start(args, webhooks)
        if args.slurm and not args.detach:
            note("Ctrl-C stops the run, or cancels its job. A lost connection does not.")
        return _follow_or_detach(run, args)


def _dry_run(args: argparse.Namespace, webhooks: Webhooks) -> int:
    config = with_overrides(_load_config(args), slurm_overrides(args))
    work = partial(slurm_dry_run if args.slurm else dry_run, config)
    return print_result(run_and_notify("dry run", webhooks, work), as_json=args.json)


def _train_under_launcher(args: argparse.Namespace, webhooks: Webhooks) -> Run | None:
    ended = train_under_launcher(partial(_claim, args))
    if ended:
        notify_webhooks(webhooks, ended.webhook_message())
        print_outcome(ended, as_json=args.json)
    return ended


def _follow_or_detach(run: Run, args: argparse.Namespace) -> int:
    if not args.detach:
        return follow(run, stop_on_interrupt=True, as_json=args.json)
    if args.json:
        print_outcome(run, as_json=True)
    else:
        show([line(str(run.folder))])
        job = run.stored_state().slurm
        if job is None:
            note("The run has started. `soup-tui runs` shows its progress.")
        elif job.id == slurm.current_job():
            note("The run has started, and will be killed when this Slurm job ends. Wait for it in the job.")
        else:
            note(f"The run was submitted as Slurm job {job.id}. `soup-tui runs` shows its progress.")
    return 0


def _train_in_job(args: argparse.Namespace, arguments: list[str], webhooks: Webhooks) -> int:
    """Train inside a Slurm job, which ends with this process. So it must outlive Slurm's signals."""
    started = time.time()
    defer_stop_signals()
    task = None if is_under_launcher() else current_task()
    if task:
        processes = task.count_processes(_wanted_processes(args))
        if processes > 1:
            return run_task_workers(task, processes, arguments)
        os.environ.update(task.variables())
    try:
        run = _train_under_launcher(args, webhooks) if is_under_launcher() else _start(args, webhooks)
    except AlreadyFinishedError as finished:
        note(str(finished))
        return 0
    if run is None:
        return 0
    if not is_under_launcher():
        on_stop_signal(lambda received: run.interrupt(received.name))
        exit_code = _follow_or_detach(run, args)
        if exit_code or args.detach:
            return exit_code
    if should_requeue(run, started):
        note("Putting the job back in the queue.")
        slurm.requeue(slurm.current_job())
    return run.state().exit_code


def _wanted_processes(args: argparse.Namespace) -> int | None:
    is_named = args.resume and args.resume != "auto"
    config = find_run(args.resume).config() if is_named else _load_config(args)
    return config.training.processes
