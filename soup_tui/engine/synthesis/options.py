"""The options that every synthesis command has."""

from dataclasses import dataclass, fields
from pathlib import Path
from typing import ClassVar

from soup_tui.engine.command.traits import DetachableOptions
from soup_tui.engine.core.options import is_set, parameters, values_of
from soup_tui.engine.core.output_guard import default_checkpoint_path
from soup_tui.engine.data.output import WriteOptions
from soup_tui.engine.inference.model_options import ProviderOptions, ResumableOptions


@dataclass(frozen=True, kw_only=True)
class SynthesisOptions(ResumableOptions, ProviderOptions, WriteOptions, DetachableOptions):
    # Whether a saved reply is found by its request alone, so that one checkpoint serves any input.
    resumes_any_input: ClassVar[bool] = False

    @property
    def is_quick(self) -> bool:
        return is_set(self, "dry_run", "trial", "offline")

    def settings_to_resume(self) -> dict[str, object]:
        """The options that must be the same to resume. Files are compared by content, in Workload.inputs."""
        may_change = {"device"}
        may_change |= {field.name for field in (*fields(ResumableOptions), *fields(WriteOptions))}
        for parameter in parameters(type(self)):
            if parameter.secret or Path in parameter.types:
                may_change.add(parameter.name)
        return {name: value for name, value in values_of(self).items() if name not in may_change}

    def checkpoint_path(self, output: Path) -> Path:
        return self.checkpoint or default_checkpoint_path(output)

    def write_options(self, output: Path) -> WriteOptions:
        """How to write the output. A resumed command may replace what it wrote when it stopped."""
        is_resumed = self.resume and self.checkpoint_path(output).exists()
        return WriteOptions(force=self.force or is_resumed, allow_loss=self.allow_loss)
