"""What a kind of step provides. The kinds themselves are in steps/."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from soup_tui.engine.data.dataset import Dataset
from soup_tui.engine.inference.model_options import ProviderOptions
from soup_tui.engine.pipelines.context import StepContext, StepOutput
from soup_tui.engine.pipelines.definition import PipelineStep


@dataclass(frozen=True, kw_only=True)
class PreparedStep:
    """A step whose config has been checked, and which is ready to run."""

    run: Callable[[StepContext], StepOutput]
    # Whatever decides its result besides its config and input rows, such as the digest of its code.
    version: object = None
    takes_rows: bool = True
    # For a step that brings a dataset into the pipeline.
    open_source: Callable[[], Dataset] | None = None
    # Whether it transforms each row on its own, and so can be incremental.
    is_row_wise: bool = False
    # For a step that calls a model: turns the pipeline's choice of model into the step's own.
    model_options: Callable[[ProviderOptions], ProviderOptions] | None = None
    # Whether it is an operation that is given the pipeline's choice of model as its own options.
    inherits_model: bool = False
    # The user's files that its config names.
    inputs: Sequence[Path] = ()
    outputs: Sequence[Path] = ()
    # Whether its config allows it to replace existing outputs.
    may_overwrite: bool = False


@dataclass(frozen=True)
class StepKind:
    """A kind of step. `prepare` checks a step's config, so that a mistake shows before anything runs."""

    name: str
    prepare: Callable[[PipelineStep], PreparedStep]
    runs_python: bool = False
