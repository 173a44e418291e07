"""An operation in a detached process, which outlives the terminal. docs/formats.md describes its folder."""

import pickle
import shutil
import sys
import tempfile
import time
from pathlib import Path
from typing import Any, Literal

import msgspec

from soup_tui.engine.command.catalog import load_operation
from soup_tui.engine.command.operation import Operation
from soup_tui.engine.command.step_states import Graph
from soup_tui.engine.core.errors import InputError, SoupError, explain
from soup_tui.engine.core.files import data_folder
from soup_tui.engine.core.options import build, stored_values
from soup_tui.engine.core.progress import Progress, Status
from soup_tui.engine.core.result import Result
from soup_tui.engine.data.dataset import Dataset, open_dataset
from soup_tui.engine.runtime.child_process import hide_torch
from soup_tui.engine.runtime.detached_process import DetachedProcess
from soup_tui.engine.runtime.lock import Lock
from soup_tui.engine.runtime.signals import on_stop_signal
from soup_tui.engine.runtime.webhooks import Webhooks

VERSION = 1
_LATEST_ROWS_KEPT = 8
_SECONDS_BETWEEN_SAVES = 0.4
_JOBS_NAMED_IN_ERROR = 5


class JobState(msgspec.Struct, kw_only=True):
    """The contents of job.json.

    `names` and `opening` open the dataset, and `values` are the operation's options without any secret.
    `message` is what the job is doing, or how it ended. `rows` are the latest that it made.
    """

    version: int = VERSION
    operation: str
    command: str
    directory: str
    names: tuple[str, ...]
    opening: dict[str, Any]
    values: dict[str, Any]
    started: float
    phase: Literal["running", "finished", "stopped", "failed"] = "running"
    message: str = "starting"
    fraction: float = 0
    output: str | None = None
    findings: list[str] = []
    details: list[str] = []
    rows: list[dict[str, Any]] = []
    graph: Graph | None = None


class DetachedJob(DetachedProcess[JobState]):
    """A job, whose name is its command and a serial number, such as generate-3."""

    @property
    def name(self) -> str:
        return self.folder.name

    @property
    def number(self) -> int:
        return int(self.name.rpartition("-")[2])

    @property
    def state_file(self) -> Path:
        return self.folder / "job.json"

    @property
    def log_file(self) -> Path:
        return self.folder / "job.log"

    def stored_state(self) -> JobState:
        try:
            return msgspec.json.decode(self.state_file.read_bytes(), type=JobState)
        except (OSError, ValueError):
            others = [job.name for job in list_jobs() if job.name != self.name][:_JOBS_NAMED_IN_ERROR]
            advice = f"The latest jobs are {', '.join(others)}." if others else "No job has been started."
            raise InputError(f"There is no job {self.name}. {advice}") from None

    def _encode_state(self, state: JobState) -> bytes:
        return msgspec.json.encode(state)

    def _mark_dead(self, state: JobState) -> None:
        if state.phase == "running":
            state.phase = "failed"
            state.message = "The job's process died. The replies so far are saved, so it can be resumed."

    def resume(self) -> None:
        """Start the job again. An API key that was given as an option must now be in the environment."""
        state = self.state()
        state.values = load_operation(state.operation).values_to_resume(state.values)
        self.launch(state, None, Webhooks())

    def forget(self) -> None:
        """Delete the job's folder. Its output stays."""
        if self.is_alive():
            raise InputError(f"{self.name} is still running. Stop it first.")
        shutil.rmtree(self.folder)

    def launch(
        self, state: JobState, arguments: tuple[Dataset | None, object] | None, webhooks: Webhooks
    ) -> None:
        """Start the process on a dataset and options. Without them, it builds both from the state."""
        lock = self.try_lock()
        if lock is None:
            raise InputError(f"{self.name} is still running. Wait for it, or stop it first.")
        self.clear_stop_request()
        self.save(
            msgspec.structs.replace(state, phase="running", message="starting", findings=[], details=[])
        )
        with tempfile.TemporaryFile() as stdin:  # A file with no name, as the options may hold an API key.
            pickle.dump(arguments, stdin)
            stdin.seek(0)
            self.spawn(__spec__.name, lock, webhooks.variables(), stdin=stdin, directory=state.directory)


def _jobs_folder() -> Path:
    return data_folder() / "jobs"


def find_job(name: str) -> DetachedJob:
    job = DetachedJob(_jobs_folder() / Path(name).name)
    job.stored_state()  # Raises if there is no such job.
    return job


def list_jobs() -> list[DetachedJob]:
    """This user's jobs, newest first."""
    jobs = [DetachedJob(path.parent) for path in _jobs_folder().glob("*/job.json")]
    return sorted(jobs, key=lambda job: -job.number)


def detach(
    operation: Operation[Any], data: Dataset | None, options: object, hooks: Webhooks | None = None
) -> DetachedJob:
    """Start an operation as a new job, and return at once."""
    if not operation.takes_data:
        data = None
    number = max((job.number for job in list_jobs()), default=0) + 1
    job = DetachedJob(_jobs_folder() / f"{operation.command}-{number}")
    job.folder.mkdir(parents=True, exist_ok=True, mode=0o700)
    state = JobState(
        operation=operation.name,
        command=operation.command_line(data, options),
        directory=str(Path.cwd()),
        names=() if data is None else data.names,
        opening={} if data is None else stored_values(data.options),
        values=stored_values(options),
        started=time.time(),
    )
    job.launch(state, (data, options), hooks or Webhooks())
    return job


def _saving_progress(job: DetachedJob, state: JobState) -> Progress:
    """A Progress that puts what the operation reports into the state, and saves that now and then."""
    next_save = 0.0

    def record(update: object) -> None:
        nonlocal next_save
        if isinstance(update, Status):
            state.message, state.fraction = update
        elif isinstance(update, Graph):
            state.graph = update
            next_save = 0
        elif isinstance(update, dict):
            state.rows = [update, *state.rows][:_LATEST_ROWS_KEPT]
        if time.monotonic() > next_save:
            job.save(state)
            next_save = time.monotonic() + _SECONDS_BETWEEN_SAVES

    return Progress(record, record, job.stop_requested)


def _run_operation(job: DetachedJob, state: JobState) -> Result:
    operation = load_operation(state.operation)
    arguments = pickle.load(sys.stdin.buffer)
    if arguments:
        data, options = arguments
    else:
        data = open_dataset(state.names, **state.opening) if state.names else None
        options = build(operation.options, state.values)
    result: Result = operation.run(data, options, _saving_progress(job, state))
    return result


def _record_result(state: JobState, result: Result) -> None:
    state.details = result.details()
    if result.exit_code:
        state.phase = "failed"
    elif result.was_stopped:
        state.phase = "stopped"
    else:
        state.phase = "finished"
    state.message = result.summary
    state.findings = [finding.message for finding in result.findings]
    state.output = str(Path(result.output).absolute()) if result.output else None


def _main() -> None:
    hide_torch()
    job = DetachedJob(Path(sys.argv[1]))
    on_stop_signal(lambda _: job.stop_file.touch())
    with job.end_if_lock_is_lost(Lock.inherited()):
        _run_to_end(job)


def _run_to_end(job: DetachedJob) -> None:
    state = job.stored_state()
    try:
        _record_result(state, _run_operation(job, state))
    except Exception as error:  # noqa: BLE001 - nobody is attached, so the cause goes into the state
        was_stopped = isinstance(error, SoupError) and job.stop_requested()
        state.phase = "stopped" if was_stopped else "failed"
        state.message = explain(error)
    job.save(state)
    for problem in Webhooks().post(f"{job.name} {state.phase}: {state.message}"):
        print(problem)


if __name__ == "__main__":
    _main()
