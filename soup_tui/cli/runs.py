"""`soup-tui runs`: what has been trained, and what is still going."""

from soup_tui.cli.parser import Parser
from soup_tui.cli.terminal import note, show
from soup_tui.display.document import Block, Tone, line
from soup_tui.display.runs import PHASES, standing
from soup_tui.engine.errors import SoupError
from soup_tui.engine.training.run import Phase, Run, find_run, list_runs

_INTERRUPTED = 130


def main(arguments: list[str]) -> int:
    parser = Parser(
        "soup-tui runs", "List training runs, follow one to its end, or stop one with a checkpoint."
    )
    parser.add_argument("action", nargs="?", choices=("list", "follow", "stop"), default="list")
    parser.add_argument("run", nargs="?", metavar="RUN", help="The run's name or folder.")
    given = parser.parse_args(arguments)
    if (given.action == "list") != (given.run is None):
        parser.error("follow and stop take one run, and list takes none")
    if given.action == "list":
        if not (runs := list_runs()):
            note("There are no runs yet; `soup-tui train` starts one.")
        show([_entry(run) for run in runs])
        return 0
    run = find_run(given.run)
    if given.action == "follow":
        return follow(run, stop_on_interrupt=False)
    run.stop()
    show([line(run.wait().message)])
    return 0


def _entry(run: Run) -> Block:
    state = run.state()
    sign, tone = PHASES[state.phase]
    detail = (
        state.message if state.phase in (Phase.FAILED, Phase.PREPARING) else standing(state, run.metrics())
    )
    body = [(state.name, Tone.BOLD), (f"  {detail}\n", Tone.PLAIN), (str(run.folder), Tone.DIM)]
    return Block(body, [(f"{sign} {state.phase}".ljust(12), tone)])


def follow(run: Run, *, stop_on_interrupt: bool) -> int:
    printer = _Printer(run)
    try:
        printer.print_to_the_end()
    except KeyboardInterrupt:
        if stop_on_interrupt:
            run.stop()
            note("Stopping with a checkpoint after this step. Ctrl-C again leaves it to do so alone.")
            printer.print_to_the_end()
        return _INTERRUPTED
    return 0


class _Printer:
    def __init__(self, run: Run) -> None:
        self._run = run
        self._said: set[str] = set()
        self._metrics = len(run.metrics())

    def print_to_the_end(self) -> None:
        for state in self._run.follow():
            stage = state.message.rstrip(" 0123456789%") if state.phase.is_live else ""
            for text in (*state.notes, stage):
                if text not in self._said:
                    self._said.add(text)
                    note(text)
            metrics = self._run.metrics()
            for end in range(self._metrics + 1, len(metrics) + 1):
                note(standing(state, metrics[:end]), Tone.PLAIN)
            self._metrics = len(metrics)
        if state.phase is Phase.FAILED:
            error = SoupError(state.message)
            error.exit_code = state.exit_code
            raise error
        show([line(state.message, Tone.BOLD)])
