"""The trackers that `training.report_to` can name. Each takes its server and login from its own variables."""

import os
import re
from collections.abc import Iterable, Sequence
from importlib.util import find_spec
from pathlib import Path
from typing import ClassVar

from soup_tui.engine.core.errors import SoupError
from soup_tui.engine.training.config import TrackerName
from soup_tui.engine.training.trackers.base import DEFAULT_PROJECT, Address, Point, TrackedRun, Tracker

_MILLISECONDS = 1000
_NOT_IN_MLFLOW_NAMES = re.compile(r"[^/\w.\- ]")


class TensorBoard(Tracker):
    package = "tensorboard"

    def open(self, run: TrackedRun, address: Address) -> Address:
        from tensorboard.summary.writer.event_file_writer import EventFileWriter

        self._writer = EventFileWriter(str(run.folder))
        self._has_marked_start = False
        return {}

    def log(self, points: Sequence[Point]) -> None:
        from tensorboard.compat.proto.event_pb2 import Event, SessionLog
        from tensorboard.compat.proto.summary_pb2 import Summary

        for step, time, values in points:
            if "train/loss" in values and not self._has_marked_start:
                # TensorBoard then forgets the steps from here on, which a resumed run takes again.
                start = SessionLog(status=SessionLog.START)
                self._writer.add_event(Event(wall_time=time, step=step, session_log=start))
                self._has_marked_start = True
            summary = Summary(
                value=[Summary.Value(tag=name, simple_value=value) for name, value in values.items()]
            )
            self._writer.add_event(Event(wall_time=time, step=step, summary=summary))
        self._writer.flush()

    def finish(self) -> None:
        self._writer.close()


class WeightsAndBiases(Tracker):
    package = "wandb"
    default_variables: ClassVar = {"WANDB_ERROR_REPORTING": "false"}

    def open(self, run: TrackedRun, address: Address) -> Address:
        import wandb

        self._run = wandb.init(
            id=run.id,
            name=run.name,
            resume="allow",
            project=address.get("project") or os.environ.get("WANDB_PROJECT") or DEFAULT_PROJECT,
            entity=address.get("entity") or None,
            dir=os.environ.get("WANDB_DIR") or run.folder,
            config=run.settings,
            # By default it would also upload the console, the command line and the state of the git checkout.
            settings=wandb.Settings(
                quiet=True,
                console="off",
                save_code=False,
                disable_git=True,
                x_disable_meta=True,
                x_save_requirements=False,
            ),
        )
        # Its own step may only rise, and so would lose the steps that a resumed run takes again.
        self._run.define_metric("*", step_metric="train/global_step")
        return {"project": self._run.project, "entity": self._run.entity or ""}

    def log(self, points: Sequence[Point]) -> None:
        for point in points:
            self._run.log(point.values | {"train/global_step": point.step})

    def finish(self) -> None:
        self._run.finish()


class MLflow(Tracker):
    package = "mlflow"
    default_variables: ClassVar = {"MLFLOW_DISABLE_TELEMETRY": "true"}

    def open(self, run: TrackedRun, address: Address) -> Address:
        import mlflow
        from mlflow.entities import Param

        store = address.get("store") or _local_store(mlflow.get_tracking_uri())
        self._client = mlflow.MlflowClient(store or None)
        self._run_id = address.get("run_id")
        if self._run_id:
            self._client.update_run(self._run_id, status="RUNNING")
            return address
        name = os.environ.get("MLFLOW_EXPERIMENT_NAME") or DEFAULT_PROJECT
        experiment_id = os.environ.get("MLFLOW_EXPERIMENT_ID")
        if not experiment_id:
            experiment = self._client.get_experiment_by_name(name)
            experiment_id = experiment.experiment_id if experiment else self._client.create_experiment(name)
        self._run_id = self._client.create_run(experiment_id, run_name=run.name).info.run_id
        self._client.log_batch(
            self._run_id, params=[Param(key, str(value)) for key, value in run.settings.items()]
        )
        return {"run_id": str(self._run_id), "store": store}

    def log(self, points: Sequence[Point]) -> None:
        from mlflow.entities import Metric

        metrics = [
            Metric(_NOT_IN_MLFLOW_NAMES.sub("_", name), value, int(time * _MILLISECONDS), step)
            for step, time, values in points
            for name, value in values.items()
        ]
        self._client.log_batch(self._run_id, metrics=metrics)

    def finish(self) -> None:
        self._client.set_terminated(self._run_id)


def _local_store(uri: str) -> str:
    """An MLflow store on this machine, as a URI that is right from any folder. A server's is not kept."""
    if uri.startswith("sqlite:///"):
        return f"sqlite:///{Path(uri.removeprefix('sqlite:///')).absolute()}"
    if uri.startswith("file:") or not (":" in uri or uri.startswith("databricks")):
        return uri if uri.startswith("file:/") else str(Path(uri.removeprefix("file:")).absolute())
    return ""


class Trackio(Tracker):
    package = "trackio"

    def open(self, run: TrackedRun, address: Address) -> Address:
        import trackio

        project = address.get("project") or os.environ.get("TRACKIO_PROJECT") or DEFAULT_PROJECT
        # It resumes a run by its name, which many of ours share.
        name = f"{run.name}-{run.id}"
        self._run = trackio.init(project, name=name, config=run.settings, resume="allow", embed=False)
        return {"project": project}

    def log(self, points: Sequence[Point]) -> None:
        for point in points:
            self._run.log(point.values, step=point.step)

    def finish(self) -> None:
        self._run.finish()


TRACKERS: dict[str, type[Tracker]] = {
    "tensorboard": TensorBoard,
    "wandb": WeightsAndBiases,
    "mlflow": MLflow,
    "trackio": Trackio,
}


def require_trackers(names: Iterable[TrackerName]) -> None:
    """Check that these trackers are installed, without importing them."""
    for name in names:
        package = TRACKERS[name].package
        spec = find_spec(package)
        # A folder with the package's name, such as the wandb/ that it writes, is found too, but has no
        # origin.
        if spec is None or spec.origin is None:
            raise SoupError(
                f"training.report_to: {name} needs the {package} package. "
                f"Run `pip install {package}`, or remove it from training.report_to."
            )
