"""The dry run of a submission: an ordinary one, with the batch script and Slurm's answer to it."""

from dataclasses import dataclass, field, fields

from soup_tui.engine.core.progress import SILENT, Progress
from soup_tui.engine.runtime import slurm
from soup_tui.engine.training.preflight import DryRun, dry_run
from soup_tui.engine.training.runs.batch_script import batch_script
from soup_tui.engine.training.runs.run import Run
from soup_tui.engine.training.soup_yaml import ConfigSource, as_config


@dataclass(frozen=True, kw_only=True)
class SlurmDryRun(DryRun):
    """What a run would train on and need, and the batch script that would be submitted for it."""

    script: str = field(repr=False)

    def to_json(self) -> dict[str, object]:
        return super().to_json() | {"script": self.script}


def slurm_dry_run(config: ConfigSource, progress: Progress = SILENT) -> SlurmDryRun:
    """Report what `train` would submit to Slurm. If Slurm would refuse the job, this raises its reason."""
    config = as_config(config)
    script = batch_script(Run(config.output), config)
    notes = ["This plan is for this machine. The job makes its own, for the hardware that it gets."]
    if slurm.is_installed():
        estimate = slurm.check_submission(script.text, script.arguments)
        notes.append(f"Slurm would accept the job. {estimate}")
    else:
        notes.append("Slurm's sbatch is not on the PATH, so it has not checked the script.")
    result = dry_run(config, progress)
    values = {each.name: getattr(result, each.name) for each in fields(result)}
    values["notes"] = [*result.notes, *notes]
    values["exhibits"] = [*result.exhibits, "\n".join(notes), script.text.rstrip()]
    return SlurmDryRun(**values, script=script.text)
