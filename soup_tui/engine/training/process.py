"""The detached process of a run. Whatever happens to it ends up in run.json."""

import signal
import sys
import traceback
from importlib.metadata import version

from soup_tui import __version__
from soup_tui.engine.errors import CancelledError, SoupError, explain
from soup_tui.engine.training.config import Config, load_config
from soup_tui.engine.training.launch import open_data
from soup_tui.engine.training.run import Phase, Run, RunState
from soup_tui.engine.training.tokens import prepare
from soup_tui.engine.work.progress import Progress, Status

_LIBRARIES = ("torch", "transformers", "trl", "peft", "tokenizers")


def _prepare(run: Run, state: RunState, config: Config) -> None:
    def report(status: Status) -> None:
        if (message := f"{status.stage} {status.fraction:.0%}") != state.message:
            state.message = message
            run.save(state)

    progress = Progress(report, is_cancelled=run.stop_file.exists)
    prepared = prepare(open_data(config), config, run.tokens_folder, progress)
    state.rows, state.fingerprint, state.notes = prepared.rows, prepared.fingerprint, prepared.notes
    state.findings = [finding.to_json() for finding in prepared.findings]
    state.libraries = {"soup-tui": __version__} | {name: version(name) for name in _LIBRARIES}


def _work(run: Run, state: RunState) -> None:
    config = load_config(run.config_file)
    if not state.fingerprint:
        _prepare(run, state, config)
    state.message = "loading the model"
    run.save(state)

    from soup_tui.engine.training.trainer import fit

    fit(run, state, config)


def main(folder: str) -> None:
    run = Run(folder)
    # A scheduler's or a shutdown's signal also ends the run with a checkpoint.
    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, lambda *_: run.stop_file.touch())
    state = run.state()
    try:
        _work(run, state)
    except CancelledError:
        state.phase, state.message = Phase.STOPPED, "Stopped before the first step."
    except Exception as error:  # noqa: BLE001 - nobody is attached, so the cause goes into the run's state
        traceback.print_exc()
        state.phase, state.message = Phase.FAILED, explain(error)
        state.exit_code = error.exit_code if isinstance(error, SoupError) else 1
    run.save(state)


if __name__ == "__main__":
    main(sys.argv[1])
