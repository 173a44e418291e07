"""A training run as it is seen from outside its process: the files in its folder, and its state."""

import errno
import json
import os
import time
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

import msgspec

from soup_tui.engine.core.errors import InputError, require_known_version
from soup_tui.engine.core.options import build
from soup_tui.engine.core.progress import SILENT, Progress
from soup_tui.engine.core.staging import staged
from soup_tui.engine.runtime import slurm
from soup_tui.engine.runtime.detached_process import POLL_SECONDS, DetachedProcess
from soup_tui.engine.runtime.lock import Lock, holder
from soup_tui.engine.runtime.process_group import has_lost_supervisor
from soup_tui.engine.training.config import Config
from soup_tui.engine.training.runs.failures import explain_death
from soup_tui.engine.training.runs.history import History, HistoryReader
from soup_tui.engine.training.runs.metrics import MetricsLine, read_latest, tokens_per_second
from soup_tui.engine.training.runs.slurm_job import (
    describe_end,
    describe_interruption,
    describe_wait,
    is_awaiting_job,
)
from soup_tui.engine.training.runs.state import VERSION, Phase, RunState
from soup_tui.engine.training.soup_yaml import read_values

if TYPE_CHECKING:
    import polars

    from soup_tui.engine.data.dataset import Dataset
    from soup_tui.engine.training.runs.row_losses import TrainedRow

# Written last, so that it marks a checkpoint as complete.
CHECKPOINT_STATE_FILE = "trainer_state.json"
_CONFIG_NAME = "run.yaml"
_REPLACEMENT_NAME = ".next"
_RESERVED_BYTES = 1 << 17
_STATE_READ_ATTEMPTS = 20


def checkpoint_step(checkpoint: Path) -> int:
    return int(checkpoint.name.rpartition("-")[2])


class Run(DetachedProcess[RunState]):
    """A training run, whose model is saved in `folder`.

    A run that is to replace the one in its folder keeps its own files in `.next` until it has a model.
    The two share the folder's lock and stop file.
    """

    def __init__(self, folder: str | os.PathLike[str]) -> None:
        self._path = Path(folder).resolve()
        super().__init__(self._path.parent if self._path.name == _REPLACEMENT_NAME else self._path)
        self._history = HistoryReader()

    def __repr__(self) -> str:
        return f"<Run {self.folder}>"

    def __fspath__(self) -> str:
        """A run can be given wherever its folder can."""
        return str(self._path)

    # Files

    @property
    def working_folder(self) -> Path:
        """The folder of its state, tokens and checkpoints: `folder`, or `.next` for a replacement."""
        if self._path != self.folder and (self._path / _CONFIG_NAME).exists():
            return self._path
        return self.folder

    @property
    def state_file(self) -> Path:
        return self.working_folder / "run.json"

    @property
    def config_file(self) -> Path:
        return self.working_folder / _CONFIG_NAME

    @property
    def metrics_file(self) -> Path:
        return self.working_folder / "metrics.jsonl"

    @property
    def row_losses_file(self) -> Path:
        return self.working_folder / "row_losses.bin"

    @property
    def trackers_folder(self) -> Path:
        """What experiment trackers keep on disk. It outlasts a run that is replaced, as a server's would."""
        return self.folder / "trackers"

    @property
    def reviews_folder(self) -> Path:
        """Replies under blind review, with people's verdicts, which outlast a run that is replaced."""
        return self.folder / "reviews"

    @property
    def log_file(self) -> Path:
        return self.working_folder / "train.log"

    @property
    def tokens_folder(self) -> Path:
        return self.working_folder / "tokens"

    @property
    def checkpoints_folder(self) -> Path:
        return self.working_folder / "checkpoints"

    @property
    def evaluations_folder(self) -> Path:
        return self.working_folder / "evaluations"

    @property
    def reserve_file(self) -> Path:
        return self.folder / ".reserve"

    @property
    def script_file(self) -> Path:
        return self.folder / "job.sbatch"

    @property
    def slurm_log_file(self) -> Path:
        return self.folder / "slurm.log"

    @property
    def working_files(self) -> list[Path]:
        """All its files and folders but the model's."""
        return [
            self.tokens_folder,
            self.checkpoints_folder,
            self.evaluations_folder,
            self.metrics_file,
            self.row_losses_file,
            self.log_file,
            self.config_file,
            self.state_file,
        ]

    def config(self) -> Config:
        """The settings that the run began with."""
        values = read_values(self.config_file)
        if values.get("training.lora.r") == 0:
            # The file has every key, and these hold the defaults of the release that wrote it.
            values = {name: value for name, value in values.items() if not name.startswith("training.lora.")}
            values["training.lora.r"] = 0
        return build(Config, values)

    def last_checkpoint(self) -> Path | None:
        """The latest checkpoint that was written to its end."""
        states = self.checkpoints_folder.glob(f"checkpoint-*/{CHECKPOINT_STATE_FILE}")
        complete = [path.parent for path in states if path.read_bytes().rstrip().endswith(b"\n}")]
        return max(complete, key=checkpoint_step, default=None)

    def reserve_space(self) -> None:
        """Hold back some disk space, so that the run can still report a full disk."""
        with staged(self.reserve_file) as file:
            file.write(os.urandom(_RESERVED_BYTES))  # Zeros take no space on a disk that compresses.

    def free_reserved_space(self) -> None:
        self.reserve_file.unlink(missing_ok=True)

    # Metrics and row losses

    def history(self) -> History:
        """Its curves and spikes. Each call reads only the lines that are new."""
        return self._history.read(self.metrics_file)

    def metrics(self) -> list[MetricsLine]:
        return list(self.history().metrics)

    def latest_metrics(self) -> list[MetricsLine]:
        """Its last few lines and its last validation, which are quick to read however long the run is."""
        return read_latest(self.metrics_file)

    def row_losses(self, step: int | range | None = None) -> "polars.DataFrame":
        """The `step`, `source`, `row`, `loss` and `weight` of each row, every time that it was trained."""
        from soup_tui.engine.training.runs.row_losses import row_loss_table

        return row_loss_table(self, step)

    def rows(
        self,
        step: int | range | None = None,
        top: int | None = 20,
        *,
        look_in: "Sequence[Dataset]" = (),
        progress: Progress = SILENT,
    ) -> "list[TrainedRow]":
        """The rows with the highest loss, and their text. `look_in` has data that has moved since."""
        from soup_tui.engine.training.runs.row_losses import highest_loss_rows

        return highest_loss_rows(self, step, top, look_in, progress)

    # Replacement

    @property
    def is_replacement(self) -> bool:
        return self.working_folder != self.folder

    @property
    def replacement_folder(self) -> Path:
        return self.folder / _REPLACEMENT_NAME

    @property
    def replacement(self) -> "Run | None":
        """The run that is to take this one's place, whether it is running, stopped or failed."""
        run = Run(self.replacement_folder)
        return run if run.is_replacement else None

    # The process

    def is_alive(self) -> bool:
        """Whether it has a process, or a Slurm job that is to start one."""
        # While there is a replacement, it is the one that holds the lock.
        is_latest = self.is_replacement or not self.replacement
        return is_latest and (self.is_locked() or self._awaited_job() is not None)

    def _awaited_job(self) -> str | None:
        """The id of the Slurm job that is to start a process in the folder, if there is one."""
        latest = self.replacement or self
        with suppress(InputError):
            state = latest.stored_state()
            if state.slurm and is_awaiting_job(state, was_interrupted=bool(self.interruption(state))):
                return state.slurm.id
        return None

    def stop(self) -> None:
        """Ask the run to end with a checkpoint or, if it is queued, cancel its job. This returns at once."""
        job = None if self.is_locked() else self._awaited_job()
        lock = self.try_lock() if job else None
        if job and lock:
            with lock:
                (self.replacement or self)._cancel(job)
        else:
            super().stop()

    def _cancel(self, job: str) -> None:
        slurm.cancel(job)
        state = self.stored_state()
        if state.phase.is_live:
            state.end(Phase.STOPPED, f"Slurm job {job} was cancelled.")
            self.save(state)
        self.clear_stop_request()
        self.free_reserved_space()

    def interrupt(self, cause: str) -> None:
        """Stop the run because of a signal or a time limit, unless somebody has already asked it to."""
        with suppress(FileExistsError), self.stop_file.open("x") as file:
            file.write(f"{slurm.current_job()} {cause}")

    def interruption(self, state: RunState) -> str:
        """What interrupted a stopped run in its Slurm job, or an empty string if it was asked to stop."""
        if state.slurm and state.phase is Phase.STOPPED:
            with suppress(OSError):
                job, _, cause = self.stop_file.read_text(errors="replace").partition(" ")
                return cause if job == state.slurm.id else ""
        return ""

    def should_stop(self) -> bool:
        """Whether training is to end after this step: on request, or as the supervising process has died."""
        return self.stop_requested() or has_lost_supervisor()

    def claim(self) -> Lock:
        """Create the folder and take its lock, to hand on to the training process."""
        if self.is_locked():
            owner = holder(self.lock_file)
            where = f", on {owner.host}" if owner and not owner.is_on_this_machine else ""
            raise InputError(
                f"A run is still going in {self.folder}{where}. Stop it, or choose another output."
            )
        job = self._awaited_job()
        # A folder that was copied off its cluster would otherwise stay queued for ever.
        if job and slurm.is_installed():
            raise InputError(
                f"The run in {self.folder} has Slurm job {job} in the queue. Stop it, "
                "or choose another output."
            )
        self.folder.mkdir(parents=True, exist_ok=True)
        lock = self.try_lock()
        if lock is None:
            raise InputError(f"Another run has just started in {self.folder}. Choose another output.")
        return lock

    def follow(self, interval: float = POLL_SECONDS) -> Iterator[RunState]:
        """Yield the state until the process has ended. A running replacement is followed instead."""
        replacement = self.replacement
        if replacement and not self.is_replacement and replacement.is_alive():
            return replacement.follow(interval)
        return super().follow(interval)

    # State

    def state(self) -> RunState:
        state = super().state()
        cause = self.interruption(state)
        if cause:
            describe_interruption(state, cause)
        if state.slurm and not self.is_locked() and self._awaited_job() == state.slurm.id:
            describe_wait(state)
        return state

    def stored_state(self) -> RunState:
        try:
            stored = json.loads(self._read_state_file())
            require_known_version(f"The run in {self.folder}", stored["version"], VERSION)
            return msgspec.convert(stored, RunState)
        except (OSError, ValueError, KeyError, TypeError):
            raise InputError(f"{self.folder} is not a run's folder: it has no readable run.json.") from None

    def _read_state_file(self) -> bytes:
        for _ in range(_STATE_READ_ATTEMPTS):
            try:
                return self.state_file.read_bytes()
            except OSError as error:
                # While a replacement takes over the folder, there is for an instant no such file. And on
                # NFS, a file goes stale if another machine replaces it while it is being read.
                if error.errno != errno.ESTALE and not self.replacement_folder.exists():
                    break
            time.sleep(0.01)
        return self.state_file.read_bytes()

    def _encode_state(self, state: RunState) -> bytes:
        # Unlike msgspec, json can write a path that is not valid UTF-8.
        return json.dumps(msgspec.to_builtins(state)).encode()

    def _mark_dead(self, state: RunState) -> None:
        if state.phase.is_live and not describe_end(state, self.slurm_log_file):
            cause = explain_death(self.folder, self.state_file, self.config_file, self.log_tail(), state)
            state.end(Phase.FAILED, cause, exit_code=1)

    def webhook_message(self) -> str:
        """How the run ended, in one line."""
        state = self.state()
        phase = Phase.FAILED if state.phase.is_live else state.phase
        return f"run {state.name} {phase}: {state.message}"

    def to_json(self) -> dict[str, object]:
        """The state, with the latest step and figures."""
        metrics = self.latest_metrics()
        report: dict[str, object] = msgspec.to_builtins(self.state())
        for metric in metrics:
            report |= {"step": metric.step} | metric.figures()
            if metric.eval_source_loss:
                report["eval_source_loss"] = metric.eval_source_loss
        return report | {"folder": str(self.folder), "tokens_per_second": tokens_per_second(metrics)}
