"""`export`: writes a run's model for a server, with the prompt and stop tokens that it was trained with."""

from dataclasses import dataclass, field
from pathlib import Path

from soup_tui.engine.command.operation import Operation
from soup_tui.engine.core.findings import worst_first
from soup_tui.engine.core.progress import Progress
from soup_tui.engine.core.result import Result
from soup_tui.engine.serving.export_folder import ExportFolder
from soup_tui.engine.serving.export_source import ExportSource
from soup_tui.engine.serving.formats import FORMATS
from soup_tui.engine.serving.options import ExportModelOptions


@dataclass(frozen=True, kw_only=True)
class ExportModelResult(Result):
    output: str
    commands: list[str] = field(repr=False)


@Operation
def export_model(options: ExportModelOptions, progress: Progress) -> ExportModelResult:
    """It holds no training rows, logs or local paths."""
    source = ExportSource(options, progress)
    path = options.output or Path(f"{source.name}-{options.format}")
    folder = ExportFolder(path, source.folders, force=options.force)
    writer = FORMATS[options.format](source, options)
    with folder.writing() as drafts:
        writer.write(drafts)
    commands = writer.commands(path)
    return ExportModelResult(
        rows=0,
        summary=f"Exported {source.model.name} to {path}.",
        findings=worst_first([*source.findings, *writer.written.findings]),
        exhibits=[*writer.written.notes, *commands],
        output=str(path),
        commands=commands,
    )
