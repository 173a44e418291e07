"""run.json, in which a run's process says how far it is and how it ended."""

from enum import StrEnum

import msgspec

from soup_tui.engine.training.plan import Plan, TrainingWorkload
from soup_tui.engine.training.runs.sources import DataSource

VERSION = 1
_STEP_DOWN_NOTE = "Memory ran out, so the run stepped down to"


class Phase(StrEnum):
    QUEUED = "queued"
    PREPARING = "preparing"
    TRAINING = "training"
    FINISHED = "finished"
    STOPPED = "stopped"
    FAILED = "failed"

    @property
    def is_live(self) -> bool:
        return self in (Phase.QUEUED, Phase.PREPARING, Phase.TRAINING)


class SlurmJob(msgspec.Struct, kw_only=True):
    """The latest job of a run. It is `submitted` if `train --slurm` wrote its script."""

    id: str
    submitted: bool


class InputDigests(msgspec.Struct, kw_only=True):
    """Digests of what a run in a Slurm job began with, by which a later job knows it for the same run."""

    config: str
    data: str


class RunState(msgspec.Struct, kw_only=True):
    """The contents of run.json.

    `stage` is what a live run is doing. `message` is that with its progress, or how the run ended.
    `notes` say what was trained on and left out, and `saved` names the files of the finished model.
    """

    version: int = VERSION
    name: str
    started: float
    host: str = ""
    slurm: SlurmJob | None = None
    inputs: InputDigests | None = None
    phase: Phase = Phase.PREPARING
    message: str = "starting"
    stage: str = ""
    exit_code: int = 0
    steps: int = 0
    rows: int = 0
    fingerprint: str = ""
    # A hash of a sample of the base model's weights.
    base_weights: str = ""
    sources: list[DataSource] = []
    notes: list[str] = []
    findings: list[dict[str, object]] = []
    libraries: dict[str, str] = {}
    workload: TrainingWorkload = msgspec.field(default_factory=TrainingWorkload)
    plan: Plan | None = None
    # Whether the run has failed for lack of memory, and `plan` has been changed to need less.
    can_retry: bool = False
    best_step: int | None = None
    best_eval_loss: float | None = None
    saved: list[str] = []

    def step_down(self, plan: Plan) -> None:
        """Go on with a plan that needs less memory."""
        self.plan = plan
        self.notes = [note for note in self.notes if not note.startswith(_STEP_DOWN_NOTE)]
        self.notes.append(f"{_STEP_DOWN_NOTE} {plan.describe_savings()}.")

    def set_stage(self, stage: str, fraction: float = 0) -> None:
        percent = round(fraction * 100)
        self.stage = stage
        self.message = f"{stage} {percent}%" if percent else stage

    def end(self, phase: Phase, message: str, exit_code: int = 0) -> None:
        self.phase = phase
        self.message = message
        self.stage = ""
        self.exit_code = exit_code
