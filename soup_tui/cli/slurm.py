"""The parts of `soup-tui train` that concern Slurm: its flags, its dry run, and srun's tasks."""

import argparse

from soup_tui.cli.parser import Parser
from soup_tui.engine.core.errors import InputError
from soup_tui.engine.core.options import parameters
from soup_tui.engine.core.wording import option_name
from soup_tui.engine.runtime.child_process import python_command
from soup_tui.engine.runtime.process_group import ProcessGroup
from soup_tui.engine.runtime.signals import on_stop_signal
from soup_tui.engine.runtime.slurm_step import SrunTask
from soup_tui.engine.training.slurm_options import SlurmOptions

_PREFIX = "slurm."


def add_slurm_flags(command: Parser) -> None:
    group = command.add_argument_group("Slurm; each of these is also a key of the config's slurm section")
    group.add_argument(
        "--slurm",
        action=argparse.BooleanOptionalAction,
        help="Submit the run as a Slurm job. A run that was submitted is also resumed that way.",
    )
    for parameter in parameters(SlurmOptions):
        name = _PREFIX + parameter.name
        if parameter.is_switch:
            action = argparse.BooleanOptionalAction
            group.add_argument(parameter.flag, dest=name, action=action, help=parameter.help)
        else:
            group.add_argument(
                parameter.flag,
                dest=name,
                action="append" if parameter.many else "store",
                metavar="N" if parameter.minimum is not None else "VALUE",
                help=parameter.help,
            )


def slurm_overrides(args: argparse.Namespace) -> dict[str, object]:
    """The keys of the `slurm:` section that flags set."""
    overrides = {}
    for parameter in parameters(SlurmOptions):
        value = getattr(args, _PREFIX + parameter.name)
        if value is not None:
            overrides[parameter.name] = parameter.parse(value, parameter.flag)
    if overrides and not args.slurm:
        flag = option_name(next(iter(overrides)))
        raise InputError(f"{flag} is for a run that is submitted to Slurm. Add --slurm, or remove it.")
    return overrides


def run_task_workers(task: SrunTask, processes: int, arguments: list[str]) -> int:
    """As the one task on a node, run this same command once for each of its processes."""
    first_rank = task.rank * processes
    group = ProcessGroup(
        python_command("soup_tui", "train", *arguments),
        task.rendezvous(task.tasks * processes),
        range(first_rank, first_rank + processes),
    )
    on_stop_signal(group.send_signal)
    exit_code = group.wait()
    return exit_code if exit_code >= 0 else 1
