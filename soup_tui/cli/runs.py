"""`soup-tui runs`: list or compare training runs, or show, follow, stop or resume one, or show its rows."""

import argparse
import re

from soup_tui.cli.detached import add_action_and_name, add_json_flag, parse_action_and_name, print_json
from soup_tui.cli.parser import Parser
from soup_tui.cli.terminal import note, progress_bar, show
from soup_tui.display.document import Tone, line
from soup_tui.display.runs import progress_line, run_entry, show_run
from soup_tui.engine.core.errors import SoupError
from soup_tui.engine.training.runs.metrics import MetricsReader, latest
from soup_tui.engine.training.runs.registry import find_run, list_runs
from soup_tui.engine.training.runs.run import Run
from soup_tui.engine.training.runs.state import Phase

_INTERRUPTED_EXIT_CODE = 130
_DEFAULT_TOP = 20
_STEPS = re.compile(r"(\d{1,9})(?:-(\d{1,9}))?")


def parser() -> Parser:
    command = Parser(
        "soup-tui runs",
        "List training runs, or show, follow, stop or resume one, or show the rows that it trained. "
        "`soup-tui runs compare RUN RUN ...` puts several side by side, and has its own options.",
    )
    add_action_and_name(
        command, ("show", "follow", "stop", "resume", "rows", "compare"), "run", "The run's name or folder."
    )
    command.add_argument("--detach", action="store_true", help="With stop or resume, return at once.")
    command.add_argument(
        "--step", type=_steps, metavar="N[-M]", help="With rows, the steps. Default: each row's latest loss."
    )
    command.add_argument(
        "--top", type=int, metavar="N", help=f"With rows, how many, by highest loss. Default: {_DEFAULT_TOP}."
    )
    command.add_argument(
        "--data", action="append", metavar="PATH", help="With rows, where to look for data that has moved."
    )
    add_json_flag(command)
    return command


def _steps(text: str) -> range:
    match = _STEPS.fullmatch(text.replace(",", ""))
    steps = range(int(match[1]), int(match[2] or match[1]) + 1) if match else None
    if not steps:
        raise argparse.ArgumentTypeError("give a step, such as 120, or a range, such as 111-120")
    return steps


def main(arguments: list[str]) -> int:
    action = next((word for word in arguments if not word.startswith("-")), None)
    if action == "compare":
        from soup_tui.cli.operation_command import run_operation

        position = arguments.index(action)
        return run_operation("compare_runs", arguments[:position] + arguments[position + 1 :])
    args = parse_action_and_name(parser(), arguments, "run")
    if args.detach and args.action not in ("stop", "resume"):
        parser().error("--detach is for stop and resume only")
    if args.action != "rows" and (args.step or args.data or args.top is not None):
        parser().error("--step, --top and --data are for rows only")
    if args.top is not None and args.top < 1:
        parser().error("--top must be at least 1")
    if args.action == "list":
        _list(as_json=args.json)
        return 0
    run = find_run(args.name)
    # A replacement that has failed is no reason to hide the run whose model is there.
    replacement = run.replacement
    if replacement and (args.action == "follow" or replacement.is_alive()):
        run = replacement
    if args.action == "follow":
        return follow(run, stop_on_interrupt=False, as_json=args.json)
    if args.action == "rows":
        _show_rows(run, args)
        return 0
    if args.action == "stop":
        run.stop()
        state = run.state() if args.detach else run.wait()
        document = [line("The run will stop after this step." if state.phase.is_live else state.message)]
    elif args.action == "resume":
        from soup_tui.engine.training.runs.launch import resume

        run = resume(run)
        if not args.detach:
            return follow(run, stop_on_interrupt=True, as_json=args.json)
        document = [line(str(run.folder))]
    elif args.json:
        print_json(run.to_json() | {"spikes": [spike.to_json() for spike in run.history().spikes]})
        return 0
    else:
        document = show_run(run)
    if args.json:
        print_json(run.to_json())
    else:
        show(document)
    return 0


def _list(*, as_json: bool) -> None:
    runs = list_runs()
    if not runs:
        note("There are no runs yet. `soup-tui train` starts one.")
    if as_json:
        print_json({"runs": [run.to_json() for run in runs]})
    else:
        show([run_entry(run) for run in runs])


def _show_rows(run: Run, args: argparse.Namespace) -> None:
    from soup_tui.display.trained_rows import show_trained_rows
    from soup_tui.engine.data.dataset import open_dataset

    places = [open_dataset(name) for name in args.data or ()]
    with progress_bar() as progress:
        rows = run.rows(args.step, args.top or _DEFAULT_TOP, look_in=places, progress=progress)
    if args.json:
        print_json({"rows": len(rows), "findings": [], "row_losses": [row.to_json() for row in rows]})
        return
    show(show_trained_rows(rows))
    if not places and any(row.found.data is None for row in rows):
        note("If the data has moved, name its new place with --data.")


def follow(run: Run, *, stop_on_interrupt: bool, as_json: bool) -> int:
    """Print a run's progress until it ends, and return the command's exit code."""
    printer = _ProgressPrinter(run)
    exit_code = 0
    try:
        printer.print_until_ended()
    except KeyboardInterrupt:
        exit_code = _INTERRUPTED_EXIT_CODE
        if not stop_on_interrupt:
            return exit_code
        run.stop()
        note("Stopping with a checkpoint after this step. Press Ctrl-C again to leave without waiting.")
        printer.print_until_ended()
    print_outcome(run, as_json=as_json)
    return exit_code


def print_outcome(run: Run, *, as_json: bool) -> None:
    """Print how a run ended. A failure is raised, with the run's exit code."""
    state = run.state()
    if as_json:
        print_json(run.to_json())
    if state.phase is Phase.FAILED:
        error = SoupError(state.message)
        error.exit_code = state.exit_code
        raise error
    if not as_json:
        show([line(state.message, Tone.BOLD)])


class _ProgressPrinter:
    """Prints each of a run's notes and stages once, and a line for each new metric."""

    def __init__(self, run: Run) -> None:
        self._run = run
        self._printed: set[str] = set()
        self._reader = MetricsReader()
        self._reader.skip_to_end(run.metrics_file)
        self._latest = run.latest_metrics()
        self._last_metric_time = max((metric.time for metric in self._latest), default=0.0)

    def print_until_ended(self) -> None:
        for state in self._run.follow():
            for text in (*state.notes, state.stage):
                if text and text not in self._printed:
                    self._printed.add(text)
                    note(text)
            metrics, is_from_start = self._reader.read_new(self._run.metrics_file)
            if is_from_start:
                self._latest = []
            for metric in metrics:
                self._latest = latest([*self._latest, metric])
                if metric.time > self._last_metric_time:
                    same_kind = [each for each in self._latest if each.is_validation == metric.is_validation]
                    note(progress_line(state, same_kind), Tone.PLAIN)
                    self._last_metric_time = metric.time
