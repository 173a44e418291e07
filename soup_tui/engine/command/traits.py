"""What an operation declares, so that front ends, jobs and pipelines need not know it by name.

There are four places to declare something, and nothing else is inferred:

- `Traits`, in the operation's catalog entry, for what holds on every run;
- an option's `role` and `purpose` (core/options.py), for what that one option does;
- the base classes here, for a set of options that can run detached or be read from YAML;
- `output` and `was_stopped` on the result (core/result.py).
"""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from types import MappingProxyType
from typing import NamedTuple


class Traits(NamedTuple):
    """How front ends and pipelines treat an operation."""

    # Other flags for the dataset, beside --input.
    input_aliases: tuple[str, ...] = ()
    # The screen that the command opens instead, when it is run in a terminal with none of its options.
    screen: str | None = None
    # The action that the app runs for it, in place of opening its form.
    app_action: str | None = None
    # Whether its model is the one being fine-tuned, so that a form starts from the app's model settings.
    uses_training_model: bool = False
    # A form suggests DATASET.TAG.jsonl as a required output, or as any if this is set. By default the tag is
    # the operation's name.
    output_tag: str | None = None
    # Whether a pipeline can run it as a step.
    is_pipeline_step: bool = True
    # Whether a recipe can make its decisions on another file by running it again, given a filter or `apply`.
    is_repeatable: bool = True
    # Option values that a pipeline step starts from.
    step_defaults: Mapping[str, object] = MappingProxyType({})
    # The step's name in an exported recipe, where {option} is that option's value. By default, its own name.
    step_name: str | None = None


class DetachableOptions(ABC):
    """The options of an operation that may run for hours, and so can run as a detached job."""

    @property
    @abstractmethod
    def is_quick(self) -> bool:
        """Whether this run is short enough to wait for, as a dry run is."""


class YamlOptions(ABC):
    """Options that can also be given in a YAML config file."""

    @staticmethod
    @abstractmethod
    def from_yaml(document: Mapping[str, object]) -> dict[str, object]:
        """Translate the file's keys into option names. The key `input` names the dataset."""
