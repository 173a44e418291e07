"""The `migrate` command: translates an Axolotl, LLaMA-Factory or Unsloth config to soup.yaml."""

from dataclasses import dataclass, field
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from soup_tui.engine.command.operation import Operation
from soup_tui.engine.core.errors import InputError, SoupError
from soup_tui.engine.core.findings import Finding, Severity
from soup_tui.engine.core.options import build, option, parameters, values_of
from soup_tui.engine.core.progress import Progress
from soup_tui.engine.core.records import Record
from soup_tui.engine.core.result import Result
from soup_tui.engine.core.staging import staged
from soup_tui.engine.core.text import count

if TYPE_CHECKING:
    from soup_tui.engine.training.migration.translator import ConfigTranslator


@dataclass(frozen=True, kw_only=True)
class MigrateOptions:
    input: Path = option("The other tool's config or notebook.", positional=True, role="input")
    tool: Literal["llamafactory", "axolotl", "unsloth"] = option(
        "The tool that the config is for.", aliases=("--from",)
    )
    output: Path = option("The config to write.", Path("soup.yaml"), short="-o", role="output")
    dry_run: bool = option("Show the config, and write nothing.", False, purpose="dry_run")
    force: bool = option(
        "Replace the output if it exists.", False, short="-f", aliases=("--yes", "-y"), purpose="overwrite"
    )


@dataclass(frozen=True, kw_only=True)
class MigrateResult(Result):
    output: str | None
    config: str = field(repr=False)

    def facts(self) -> Record:
        return {"rows": self.rows}

    def to_json(self) -> Record:
        return super().to_json() | {"output": self.output, "config": self.config}


@Operation
def migrate(options: MigrateOptions, progress: Progress) -> MigrateResult:
    from soup_tui.engine.training.config import Config
    from soup_tui.engine.training.soup_yaml import dump

    translator: ConfigTranslator = import_module(f"soup_tui.engine.training.migration.{options.tool}").read(
        options.input
    )
    if "base" not in translator.values:
        raise InputError(f"{options.input} names no model. Check that it is a config for {options.tool}.")
    try:
        values = values_of(build(Config, translator.values))
    except InputError as error:
        raise SoupError(f"{options.input} cannot be migrated: {error}") from error
    # A value that equals soup-tui's default is written too, so that the run stays the same if that changes.
    text = dump({key.name: values[key.name] for key in parameters(Config) if key.name in translator.values})
    if options.dry_run:
        outcome = "Nothing was written."
    else:
        with staged(options.output) as file:
            file.write(text.encode())
        outcome = f"Wrote {options.output}."
    return MigrateResult(
        rows=0,
        summary=f"{outcome} {_describe_differences(translator)}",
        findings=_findings(translator),
        exhibits=[text.rstrip()],
        output=None if options.dry_run else str(options.output),
        config=text,
    )


def _describe_differences(translator: "ConfigTranslator") -> str:
    if translator.differences:
        return f"{count(len(translator.differences), 'setting')} could not be carried over."
    return "Every setting that affects training on one GPU was carried over."


def _findings(translator: "ConfigTranslator") -> list[Finding]:
    """A finding for each difference that has a reason, one for all the others, and then the notes."""
    differences = translator.differences
    messages = [f"{setting} ({reason})" for setting, reason in differences if reason]
    if unknown := [setting for setting, reason in differences if not reason]:
        messages.append("\n".join(["these have no counterpart:", *unknown]))
    notes = list(translator.notes)
    if translator.harmless:
        notes.append(f"Left out, with no effect on what is learned: {', '.join(translator.harmless)}.")
    return [
        *(Finding("not_carried", Severity.MINOR, message) for message in messages),
        *(Finding("not_carried", Severity.OK, note) for note in notes),
    ]
