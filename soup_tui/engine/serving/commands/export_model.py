"""`export`: writes a run's model for a server, with the prompt and stop tokens that it was trained with."""

from dataclasses import dataclass, field
from pathlib import Path

from soup_tui.engine.command.operation import Operation
from soup_tui.engine.core.findings import worst_first
from soup_tui.engine.core.progress import Progress
from soup_tui.engine.core.records import Record
from soup_tui.engine.core.result import Result, show_names
from soup_tui.engine.core.text import clip
from soup_tui.engine.publishing.hub import check_can_push
from soup_tui.engine.serving.export_folder import ExportFolder
from soup_tui.engine.serving.options import ExportModelOptions
from soup_tui.engine.training.merging.report import MergeReport

_BYTES_PER_MEGABYTE = 1e6
_SHOWN_PROMPT_LENGTH = 200


@dataclass(frozen=True, kw_only=True)
class ExportModelResult(Result):
    """`rows` were measured after merging, with the losses in `merge`.

    `commands` serve the export, and `verify_options` are those with which `verify` then checks that server.
    """

    format: str
    output: str
    weights: str
    size: str
    url: str | None
    files: list[str] = field(repr=False)
    merge: MergeReport | None = field(repr=False)
    commands: list[str] = field(repr=False)
    verify_options: dict[str, str] = field(repr=False)
    notes: list[str] = field(repr=False)

    def facts(self) -> Record:
        return {name: value for name, value in super().facts().items() if name != "rows"}

    def to_json(self) -> Record:
        losses = ("base_loss", "tuned_loss", "merged_loss", "kept_gain")
        details = ("rows", "files", "commands", "verify_options", "notes", "summary")
        return (
            super().to_json()
            | {name: getattr(self.merge, name, None) for name in losses}
            | {name: getattr(self, name) for name in details}
        )


@Operation
def export_model(options: ExportModelOptions, progress: Progress) -> ExportModelResult:
    """The export has the chat template, template variables, system prompt and stop tokens that were trained,
    and a model card. It has no training rows, logs or local paths. An adapter is merged one tensor at a time,
    and the result is measured on held-out rows.
    """
    # Imported here, as they need transformers, and a form or a help page needs only the options.
    from soup_tui.engine.serving.export_card import describe_weights, write_card
    from soup_tui.engine.serving.export_source import ExportSource
    from soup_tui.engine.serving.formats import FORMATS

    source = ExportSource(options, progress)
    path = options.output or Path(f"{source.name}-{options.format}")
    if str(path).startswith("-"):  # The commands that serve it would take it for a flag.
        path = path.absolute()
    # A later run may take the same name.
    run = options.run if Path(options.run).exists() else str(source.run.folder)
    folder = ExportFolder(path, source.folders, force=options.force)
    export = FORMATS[options.format](source, options)
    repo = check_can_push(options.push, "model", not options.public) if options.push else None
    with folder.writing() as drafts:
        export.write(drafts)
        write_card(export, drafts.files, repo)

    files = folder.files()
    summary = f"Exported {run} to {path}."
    pushed = options.push_files(repo, "model", files, progress, summary) if repo else None
    notes = [*source.model.notes, describe_weights(export), *export.written.notes]
    if source.has_system_prompt:
        system_prompt = clip(source.prompt_format.system_prompt or "", _SHOWN_PROMPT_LENGTH)
        notes.append(f"Its default system prompt is the one that all training rows share: {system_prompt}")
    if folder.set_aside:
        notes.append(
            f"What was in the way was not an export's, and is now in {show_names(folder.set_aside)}."
        )
    notes = list(filter(None, notes))
    commands = export.commands(path)
    verify_options = {
        "run": run,
        "provider": export.provider,
        "base_url": export.base_url,
        "model": export.served_name(path),
    }
    exhibits = ["\n".join(notes)] if notes else []
    if commands:
        exhibits += [
            "\n".join(["To serve it:", *commands]),
            f"Then, to check the server:\n{_verify_command(**verify_options)}",
        ]
    megabytes = sum(file.stat().st_size for file in files.values()) / _BYTES_PER_MEGABYTE
    return ExportModelResult(
        rows=export.written.merge.rows if export.written.merge else 0,
        summary=f"{summary} {pushed.summary}" if pushed else summary,
        findings=worst_first([*source.findings, *export.written.findings]),
        exhibits=exhibits,
        format=options.format,
        output=str(path),
        weights=export.written.weight_type or "adapter",
        size=f"{megabytes:,.1f} MB",
        url=pushed.url if pushed else None,
        files=list(files),
        merge=export.written.merge,
        commands=commands,
        verify_options=verify_options if commands else {},
        notes=notes,
    )


def _verify_command(run: str, provider: str, base_url: str, model: str) -> str:
    from soup_tui.engine.serving.formats import shell_command

    return shell_command(
        [["soup-tui", "verify", run], ["--provider", provider], ["--base-url", base_url], ["-m", model]]
    )
