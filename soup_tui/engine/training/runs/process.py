"""The main program of a run's process. However it ends, it records that in run.json."""

import faulthandler
import gc
import signal
import sys
import traceback
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from importlib.metadata import version

from soup_tui.engine.core.errors import CancelledError, GateError, SoupError, is_out_of_memory
from soup_tui.engine.core.permissions import keep_as_private_as
from soup_tui.engine.core.progress import Progress, Status
from soup_tui.engine.runtime.child_process import collect_rarely, python_command
from soup_tui.engine.runtime.lock import Lock, inherited_descriptor
from soup_tui.engine.runtime.process_group import ProcessGroup, rendezvous_on_loopback
from soup_tui.engine.runtime.signals import on_stop_signal
from soup_tui.engine.runtime.webhooks import Webhooks
from soup_tui.engine.training.config import Config
from soup_tui.engine.training.plan import migrated, plan_for_restart
from soup_tui.engine.training.preflight import preflight
from soup_tui.engine.training.runs.failures import explain_error
from soup_tui.engine.training.runs.run import Run
from soup_tui.engine.training.runs.state import Phase, RunState
from soup_tui.engine.training.runs.time_limit import watch_time_limit
from soup_tui.version import __version__

_LIBRARIES = ("torch", "transformers", "peft", "accelerate", "tokenizers", "sentence-transformers")
_WORKER_FLAG = "--worker"


def prepare_run(run: Run, state: RunState, config: Config, processes: int | None = None) -> None:
    """Prepare the rows and make the plan, unless an earlier attempt did."""
    watch_time_limit(run, config.slurm)
    if state.plan is None:
        _run_preflight(run, state, config, processes)
    else:
        # The effective batch size is settled, so any number of processes gives the same steps.
        plan = migrated(state.plan, config, state.workload)
        state.plan = replace(plan, processes=processes or plan.processes)
        if state.plan.fsdp and state.plan.processes == 1:
            raise SoupError("The run's model is sharded. Resume it with several processes.")
    state.can_retry = False
    state.set_stage("loading the model")
    run.save(state)


def _run_preflight(run: Run, state: RunState, config: Config, processes: int | None) -> None:
    def report(status: Status) -> None:
        previous = state.message
        state.set_stage(status.stage, status.fraction)
        if state.message != previous:
            run.save(state)

    progress = Progress(report, is_cancelled=run.stop_requested)
    try:
        prepared, plan = preflight(config, run.tokens_folder, progress, processes)
    except SoupError:
        # A scheduler's signal also reaches the processes that tokenize, and ends them.
        if run.stop_requested():
            raise CancelledError from None
        raise
    state.rows = prepared.rows
    state.fingerprint = prepared.fingerprint
    state.sources = prepared.sources
    state.workload = prepared.workload
    state.findings = [finding.to_json() for finding in prepared.findings]
    state.libraries = {"soup-tui": __version__} | {name: version(name) for name in _LIBRARIES}
    state.notes = list(prepared.notes)
    for finding in prepared.findings:
        label = "Left out" if finding.fix else "Note"
        state.notes.append(f"{label}, {finding.message}.")
    if plan is None:
        raise GateError(prepared.refusal)
    state.plan = plan
    state.steps = plan.steps
    state.notes.append(plan.describe(config))


def train_in_process(run: Run, state: RunState, config: Config) -> None:
    """Train in the calling process, which imports torch for it."""
    from soup_tui.engine.training.trainer.training_loop import train_and_save

    train_and_save(run, state, config)


def _train_in_workers(run: Run, processes: int) -> None:
    worker = python_command(__spec__.name, str(run.working_folder), _WORKER_FLAG)
    with rendezvous_on_loopback(processes) as rendezvous:
        # The workers hold the lock too, so the folder stays locked while they save, even if this one dies.
        ProcessGroup(worker, rendezvous, range(processes), pass_fds=[inherited_descriptor()]).wait()


def _prepare_and_train(run: Run, state: RunState, config: Config) -> None:
    prepare_run(run, state, config)
    if state.plan and state.plan.processes > 1:
        _train_in_workers(run, state.plan.processes)
    else:
        train_in_process(run, state, config)


def record_failures(run: Run, work: Callable[[Run, RunState, Config], None]) -> bool:
    """Call `work`, and return whether it succeeded. If it did not, run.json says why."""
    # A scheduler's or a shutdown's signal also ends the run with a checkpoint.
    on_stop_signal(lambda received: run.interrupt(received.name))
    signal.signal(signal.SIGINT, lambda *_: run.stop_file.touch())
    keep_as_private_as(run.config_file)
    state = run.stored_state()
    config = None
    try:
        config = run.config()
        work(run, state, config)
    except CancelledError:
        run.free_reserved_space()
        step = "next" if run.last_checkpoint() else "first"
        state.end(Phase.STOPPED, f"Stopped before the {step} step.")
    except Exception as error:  # noqa: BLE001 - nobody is attached, so the cause goes into the run's state
        # Explained first, while a full disk is still full.
        message = explain_error(error, run.folder, config, state.plan)
        run.free_reserved_space()
        with suppress(OSError), run.log_file.open("a") as log:
            traceback.print_exc(file=log)
        if not run.stored_state().phase.is_live:  # Another worker failed first, and knows why.
            return False
        if config and state.plan and is_out_of_memory(error):
            has_checkpoint = run.last_checkpoint() is not None
            if smaller := plan_for_restart(config, state.plan, state.workload, has_checkpoint=has_checkpoint):
                state.step_down(smaller)
                state.can_retry = True
                message = f"Out of memory. Resuming goes on with {smaller.describe_savings()}."
        state.end(Phase.FAILED, message, error.exit_code if isinstance(error, SoupError) else 1)
    else:
        return True
    run.save(state)
    return False


def train_until_it_fits(run: Run) -> bool:
    """Train, and start again for as long as a lack of memory leaves a smaller plan to try."""
    while True:
        succeeded = record_failures(run, _prepare_and_train)
        state = run.stored_state()
        if not state.can_retry:
            return succeeded
        state.can_retry = False
        state.phase = Phase.PREPARING
        state.exit_code = 0
        run.save(state)
        run.reserve_space()
        gc.collect()  # The failed attempt's model is held in reference cycles.


def _main() -> int:
    collect_rarely()
    faulthandler.enable()
    run = Run(sys.argv[1])
    lock = run.end_if_lock_is_lost(Lock.inherited())
    if _WORKER_FLAG in sys.argv[2:]:
        succeeded = record_failures(run, train_in_process)
    else:
        with lock:
            succeeded = train_until_it_fits(run)
            for problem in Webhooks().post(run.webhook_message()):
                print(problem)
    return 0 if succeeded else 1


if __name__ == "__main__":
    sys.exit(_main())
