"""The main program of a tracker's process. It follows metrics.jsonl until its standard input is closed.

The training process only appends to that file, so no tracker can slow it, and a tracker that was down catches
up. Nothing is sent but the figures, the sources' labels and the hyperparameters.
"""

import hashlib
import os
import re
import signal
import sys
import threading
from pathlib import Path

import msgspec

from soup_tui.engine.core.errors import explain, require_known_version
from soup_tui.engine.core.options import values_of
from soup_tui.engine.core.staging import staged
from soup_tui.engine.core.url_credentials import without_credentials
from soup_tui.engine.training.runs.metrics import MetricsLine, MetricsReader
from soup_tui.engine.training.runs.run import Run
from soup_tui.engine.training.trackers.base import Address, Point, TrackedRun, Tracker
from soup_tui.engine.training.trackers.builtin import TRACKERS

VERSION = 1
_SECONDS_BETWEEN_SENDS = 2
# A tracker that has not sent its last points this long after the training ended is given up on.
_SECONDS_TO_FINISH = 60
_ID_LENGTH = 8
_MAX_ERROR_CHARACTERS = 300


class _Progress(msgspec.Struct):
    """A tracker's file in the run's folder. `sent_until` is the time of the last line that it was sent."""

    version: int = VERSION
    address: Address = {}
    sent_until: float = 0.0


def describe(run: Run) -> TrackedRun:
    state = run.stored_state()
    config = run.config()
    run_id = hashlib.sha256(ascii((state.name, state.started)).encode()).hexdigest()[:_ID_LENGTH]
    # The data section is left out, as it can hold prompts and addresses.
    defaults = {f"training.{name}": value for name, value in config.hyperparameters._asdict().items()}
    settings = {
        name: ",".join(value) if isinstance(value, tuple) else value
        for name, value in (values_of(config) | defaults).items()
        if value is not None and (name.startswith("training.") or name in ("base", "task"))
    }
    return TrackedRun(id=run_id, name=state.name, folder=run.trackers_folder / run_id, settings=settings)


def as_point(metric: MetricsLine) -> Point:
    section = "eval" if metric.is_validation else "train"
    values = {name.removeprefix("eval_"): value for name, value in metric.figures().items()}
    if "lr" in values:
        values["learning_rate"] = values.pop("lr")  # As transformers names it, which dashboards expect.
    if metric.seconds:
        values["tokens_per_second"] = metric.tokens / metric.seconds
    for label, loss in (metric.source_loss or metric.eval_source_loss).items():
        values[f"source_loss/{label.replace('/', '_')}"] = loss
    return Point(metric.step, metric.time, {f"{section}/{name}": value for name, value in values.items()})


def send_metrics(run: Run, tracker: Tracker, has_ended: threading.Event) -> None:
    """Send the lines that the tracker has not had, and then each new one until the training has ended."""
    tracked = describe(run)
    path = tracked.folder / f"{tracker.package}.json"
    progress = _Progress()
    if path.exists():
        progress = msgspec.json.decode(path.read_bytes(), type=_Progress)
        require_known_version(path, progress.version, VERSION)
    tracked.folder.mkdir(parents=True, exist_ok=True)
    progress.address = tracker.open(tracked, progress.address)
    _save(path, progress)
    reader = MetricsReader()
    is_last_pass = False
    while not is_last_pass:
        is_last_pass = has_ended.wait(_SECONDS_BETWEEN_SENDS)
        metrics, _ = reader.read_new(run.metrics_file)
        unsent = [metric for metric in metrics if metric.time > progress.sent_until]
        if unsent:
            tracker.log(list(map(as_point, unsent)))
            progress.sent_until = unsent[-1].time
            _save(path, progress)
    tracker.finish()


def _save(path: Path, progress: _Progress) -> None:
    with staged(path) as file:
        file.write(msgspec.json.encode(progress))


def _wait_for_end(name: str, has_ended: threading.Event) -> None:
    # The pipe closes too if the training process is killed, so this process never outlives it for long.
    os.read(0, 1)
    has_ended.set()
    threading.Event().wait(_SECONDS_TO_FINISH)
    print(f"Reporting to {name} did not finish in {_SECONDS_TO_FINISH} seconds, and was stopped.", flush=True)
    os.killpg(os.getpid(), signal.SIGKILL)  # With any helper processes, as wandb has.


def _main() -> int:
    folder, name = sys.argv[1:]
    tracker = TRACKERS[name]()
    for variable, value in tracker.default_variables.items():
        os.environ.setdefault(variable, value)
    has_ended = threading.Event()
    threading.Thread(target=_wait_for_end, args=(name, has_ended), daemon=True).start()
    try:
        send_metrics(Run(folder), tracker, has_ended)
    except Exception as error:  # noqa: BLE001 - each library has errors of its own
        cause = re.sub(r"\w+://\S+", lambda url: without_credentials(url[0]), explain(error))
        print(f"Reporting to {name} failed: {cause[:_MAX_ERROR_CHARACTERS]}", flush=True)
        # A library's exit handler could wait on the server that has just failed.
        os._exit(1)
    return 0


if __name__ == "__main__":
    sys.exit(_main())
